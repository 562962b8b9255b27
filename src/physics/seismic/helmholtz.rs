//! The nine-point matrix of -div(b grad u) - b (omega / v)^2 u, with buoyancy b, times a cell's area.
//!
//! It is A = K - (P D + D P) / 2. The stiffness K averages each second difference across the other
//! axis, P spreads the mass over five points (Jo, Shin and Suh, 1996), and the diagonal D holds the
//! velocity. Time goes as exp(i omega t), so the absorbing layer stretches by 1 - i sigma / omega.

use std::f64::consts::{FRAC_PI_2, TAU};

use num_complex::{Complex32, Complex64};

use super::direct::Stencil;
use super::mesh::{Mesh, Position};
use super::small_system;

/// The layer's reflection at normal incidence for the fastest wave, before discretisation.
const REFLECTION: f64 = 1e-4;

/// All that the matrix depends on but the velocity and the frequency.
pub struct Medium {
    pub mesh: Mesh,
    /// The slowest and fastest velocity that the stencil and the layer are tuned for.
    pub tuned_for: [f64; 2],
    /// For each entry of the solution, over its mean.
    pub density: Option<Vec<f64>>,
    pub quality: Option<Vec<f64>>,
}

/// One frequency's stencil.
#[derive(Clone, Copy, Default)]
pub struct Weights {
    /// The share of a second difference that each parallel line beside it takes.
    across: f64,
    /// The mass at the centre, and at each neighbour along z and along x.
    mass: [f64; 3],
}

impl Weights {
    pub fn mass(&self) -> [f32; 3] {
        self.mass.map(|weight| weight as f32)
    }
}

impl Medium {
    /// Fits the weights so that plane waves of the tuned velocities, in every direction, have the
    /// right wavenumber. With Z and X = 4 sin^2(k h / 2) on each axis, the scheme's symbol
    /// Z / dz^2 + X / dx^2 - across Z X (1 / dz^2 + 1 / dx^2) - k^2 (1 - mass_z Z - mass_x X)
    /// is linear in them. Fitting each frequency alone, and any cell shape, leaves far less
    /// dispersion than one set of weights for all.
    pub fn weights(&self, hertz: f64) -> Weights {
        const STEPS: usize = 12;
        let [dz, dx] = self.mesh.region.spacing;
        let coarsest = dz.max(dx);
        let most = (1.03 * TAU * hertz / self.tuned_for[0]).clamp(0.1 / coarsest, TAU / 3.0 / coarsest);
        let least = 0.85 * most * self.tuned_for[0] / self.tuned_for[1];
        let (mut matrix, mut values) = ([0.0; 9], [0.0; 3]);
        for sample in 0..STEPS * STEPS {
            let [size, turn] = [sample / STEPS, sample % STEPS].map(|step| (step as f64 + 0.5) / STEPS as f64);
            let (k, (sine, cosine)) = (least + size * (most - least), (turn * FRAC_PI_2).sin_cos());
            let [z, x] = [sine * dz, cosine * dx].map(|step| 4.0 * (k * step / 2.0).sin().powi(2));
            let terms = [-z * x * (dz.powi(-2) + dx.powi(-2)) / (k * k), z, x];
            let target = 1.0 - (z / (dz * dz) + x / (dx * dx)) / (k * k);
            (0..9).for_each(|i| matrix[i] += terms[i / 3] * terms[i % 3]);
            (0..3).for_each(|i| values[i] += terms[i] * target);
        }
        small_system::solve(&mut matrix, &mut values);
        let [across, along_z, along_x] = values;
        Weights { across, mass: [1.0 - 2.0 * (along_z + along_x), along_z, along_x] }
    }

    /// The stretch in each cell along an axis; cell i lies before node i.
    fn stretches(&self, axis: usize, omega: f64) -> Vec<Complex64> {
        let region = &self.mesh.region;
        let (layer, first) = (region.layer as f64, region.first()[axis] as f64);
        let peak = -1.5 * self.tuned_for[1] * REFLECTION.ln() / (layer * region.spacing[axis]);
        let stretch = |cell: usize| {
            let place = cell as f64 - 0.5 - first;
            let depth = (-place).max(place - (region.shape[axis] - 1) as f64).max(0.0) / layer;
            Complex64::new(1.0, -peak * depth * depth / omega)
        };
        (0..=region.padded()[axis]).map(stretch).collect()
    }

    /// A unit source's strength, which gives the same near field whatever the density around it.
    pub fn source_strength(&self, position: Position) -> f32 {
        let region = &self.mesh.region;
        let node = [0, 1].map(|axis| region.cells(position)[axis].round() as isize + region.first()[axis]);
        self.density.as_ref().map_or(1.0, |density| density[region.nearest(node)].recip() as f32)
    }

    /// Writes the matrix, and for each row of a wavefield half of D's derivative by the velocity.
    pub fn assemble(&self, velocity: &[f32], hertz: f64, stencil: &mut Stencil, slopes: &mut Vec<Complex32>) {
        let Mesh { region, tree, entry_of, .. } = &self.mesh;
        let ([nz, nx], [dz, dx], omega, weights) = (tree.shape, region.spacing, TAU * hertz, self.weights(hertz));
        let [along_z, along_x] = [0, 1].map(|axis| self.stretches(axis, omega));
        let [over_z, over_x] =
            [&along_z, &along_x].map(|stretches| stretches.iter().map(Complex64::inv).collect::<Vec<_>>());
        slopes.resize(tree.nodes(), Complex32::ZERO);
        // D along a line of nodes, with a zero after it.
        let mut masses = |z: usize| -> Vec<Complex64> {
            let mass = |x: usize| {
                let row = tree.row_of[z * nx + x] as usize;
                let (entry, stretch) =
                    (entry_of[row] as usize, (along_z[z] + along_z[z + 1]) * (along_x[x] + along_x[x + 1]));
                let slowness = f64::from(velocity[entry]).recip();
                let mut mass = stretch * (0.25 * dz * dx * (omega * slowness).powi(2));
                self.density.iter().for_each(|density| mass /= density[entry]);
                self.quality.iter().for_each(|quality| mass *= Complex64::new(1.0, -0.5 / quality[entry]).powi(2));
                slopes[row] = Complex32::new((-slowness * mass.re) as f32, (-slowness * mass.im) as f32);
                mass
            };
            (0..if z < nz { nx } else { 0 }).map(mass).chain(std::iter::repeat(Complex64::ZERO)).take(nx + 1).collect()
        };
        // For a line of cells, what each adds to a corner, an edge along x, an edge along z and a diagonal.
        let (own, other) = (0.5 - weights.across, weights.across);
        let cells = |z: usize| -> Vec<[Complex64; 4]> {
            let cell = |x: usize| {
                // Densities add along the flow, and buoyancies across it.
                let [flow_z, flow_x] = self.density.as_ref().map_or([1.0; 2], |density| {
                    let [a, b, c, d] =
                        [0, 1, 2, 3].map(|i| density[region.nearest([z as isize - i / 2, x as isize - i % 2])]);
                    [(a + c).recip() + (b + d).recip(), (a + b).recip() + (c + d).recip()]
                });
                let x_term = along_z[z] * over_x[x] * (flow_x * dz / dx);
                let z_term = along_x[x] * over_z[z] * (flow_z * dx / dz);
                [
                    own * (x_term + z_term),
                    other * z_term - own * x_term,
                    other * x_term - own * z_term,
                    -other * (x_term + z_term),
                ]
            };
            (0..=nx).map(cell).collect()
        };
        stencil.columns = nx;
        stencil.entries.clear();
        let (mut above, mut here, [centre, mass_z, mass_x]) = (cells(0), masses(0), weights.mass);
        for z in 0..nz {
            let (below, next) = (cells(z + 1), masses(z + 1));
            stencil.entries.extend((0..nx).map(|x| {
                [
                    above[x][0] + above[x + 1][0] + below[x][0] + below[x + 1][0] - centre * here[x],
                    above[x + 1][1] + below[x + 1][1] - 0.5 * mass_x * (here[x] + here[x + 1]),
                    below[x][3],
                    below[x][2] + below[x + 1][2] - 0.5 * mass_z * (here[x] + next[x]),
                    below[x + 1][3],
                ]
            }));
            (above, here) = (below, next);
        }
    }
}
