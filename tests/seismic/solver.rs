//! The direct solver against banded Gaussian elimination in double precision.

use num_complex::{Complex32, Complex64};
use rand::RngExt;
use resolvent::physics::seismic::direct::{DETUNINGS, Factor, NONE, POINTS, Scratch, Stencil, Tree, Wavefield};
use resolvent::physics::seismic::helmholtz::Medium;
use resolvent::physics::seismic::mesh::{Mesh, Region};
use resolvent::random::generator;

use crate::complex_error;
use crate::support::Folder;

/// Solves for a unit source at each of these nodes, with no use of the dissection.
fn banded(tree: &Tree, stencil: &Stencil, sources: &[usize]) -> Vec<Vec<Complex64>> {
    let (nodes, nx) = (tree.nodes(), tree.shape[1]);
    let band = nx + 2;
    let mut upper = vec![Complex64::ZERO; nodes * band];
    for node in 0..nodes {
        for point in (4..9).filter(|&point| tree.row_beside(node, POINTS[point]) != NONE) {
            upper[node * band + (POINTS[point][0] * nx as isize + POINTS[point][1]) as usize] =
                stencil.entry(node, point);
        }
    }
    let reach = |k: usize| 1..band.min(nodes - k);
    for k in 0..nodes {
        let (done, rest) = upper.split_at_mut((k + 1) * band);
        let pivot = &done[k * band..];
        for i in reach(k) {
            let factor = pivot[i] / pivot[0];
            rest[(i - 1) * band..].iter_mut().zip(&pivot[i..]).for_each(|(entry, above)| *entry -= factor * above);
        }
    }
    let solve = |&source: &usize| {
        let mut u = vec![Complex64::ZERO; nodes];
        u[source] = Complex64::ONE;
        for k in 0..nodes {
            let scaled = u[k] / upper[k * band];
            reach(k).for_each(|i| u[k + i] -= upper[k * band + i] * scaled);
        }
        for k in (0..nodes).rev() {
            u[k] = (u[k] - reach(k).map(|i| upper[k * band + i] * u[k + i]).sum::<Complex64>()) / upper[k * band];
        }
        u
    };
    sources.iter().map(solve).collect()
}

/// The worst error of wavefields from sources all over the grid, and the corrections that they took.
fn compare(medium: &Medium, velocity: &[f32], hertz: f64, lanes: usize) -> (f64, usize) {
    let (tree, mut stencil, mut factor) = (&medium.mesh.tree, Stencil::default(), Factor::default());
    medium.assemble(velocity, hertz, &mut stencil, &mut Vec::new());
    let (region, mut field) = (&medium.mesh.region, Wavefield::default());
    let node = |lane: usize| {
        let [z, x] = [0, 1].map(|axis| 1 + lane * [37, 53][axis] % (region.shape[axis] - 1));
        z.saturating_add_signed(region.first()[0]) * tree.shape[1] + x + region.layer
    };
    let sources: Vec<_> = (0..lanes).map(node).collect();
    let attempt = |detuning| {
        factor.compute(tree, &stencil, detuning, &mut Scratch::default());
        field.clear(tree, lanes);
        for (lane, &node) in sources.iter().enumerate() {
            field.add_source(tree, tree.row_of[node], lane, Complex32::ONE);
        }
        factor.solve(tree, &mut field, &mut Wavefield::default(), None).ok()
    };
    let corrections = DETUNINGS.into_iter().find_map(attempt).unwrap();
    let error = |(lane, exact): (usize, &Vec<Complex64>)| {
        let ours = tree.row_of.iter().map(|&row| field.get(row, lane));
        complex_error(&ours.map(|z| Complex64::new(z.re.into(), z.im.into())).collect::<Vec<_>>(), exact)
    };
    (banded(tree, &stencil, &sources).iter().enumerate().map(error).max_by(f64::total_cmp).unwrap(), corrections)
}

fn medium(shape: [usize; 2], layer: usize, free_surface: bool, quality: Option<f64>) -> Medium {
    let region = Region { shape, spacing: [10.0; 2], origin: [0.0; 2], layer, free_surface };
    let quality = quality.map(|quality| vec![quality; shape[0] * shape[1]]);
    Medium { mesh: Mesh::new(region, quality.is_some()), tuned_for: [1500.0, 2000.0], density: None, quality }
}

#[test]
fn any_shape_is_solved() {
    for case in 0..40 {
        let mut random = generator(0, "shapes", case);
        let shape = [random.random_range(4..45), random.random_range(4..45)];
        let medium = medium(shape, random.random_range(5..9), random.random(), (case % 3 == 0).then_some(50.0));
        let velocity: Vec<_> = (0..shape[0] * shape[1]).map(|_| random.random_range(1500.0..2500.0)).collect();
        let (error, _) = compare(&medium, &velocity, random.random_range(2.0..37.0), random.random_range(1..=32));
        assert!(error < 1e-3, "{shape:?}: {error}");
    }
}

#[test]
fn four_points_a_wavelength_without_attenuation() {
    let velocity: Vec<_> = (0..300 * 130).map(|i| 1650.0 + 150.0 * (i as f32 * 0.0484).sin()).collect();
    let (error, corrections) = compare(&medium([300, 130], 16, false, None), &velocity, 37.5, 32);
    println!("error {error:.1e} after {corrections} corrections");
    assert!(error < 1e-3, "{error}");
}

/// In a uniform medium every box of one shape resonates at once. At the frequency that makes a
/// 3 x 3 leaf singular, the solver must detune and refine.
#[test]
fn resonant_boxes_are_refined() {
    let (medium, velocity) = (medium([53, 53], 5, false, None), vec![1500.0; 53 * 53]);
    let lowest_mode = |hertz: f64| {
        let mut stencil = Stencil::default();
        medium.assemble(&velocity, hertz, &mut stencil, &mut Vec::new());
        let shape = |step: isize| if step == 0 { 1.0 } else { 0.5f64.sqrt() };
        (0..9).map(|i| stencil.entry(31 * 63 + 31, i).re * shape(POINTS[i][0]) * shape(POINTS[i][1])).sum::<f64>()
    };
    let (mut low, mut high) = (15.0, 37.0);
    for _ in 0..50 {
        let middle = (low + high) / 2.0;
        *(if lowest_mode(middle) > 0.0 { &mut low } else { &mut high }) = middle;
    }
    for detuning in [0.0, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4, -1e-5, -1e-4, 1e-3] {
        let (error, corrections) = compare(&medium, &velocity, low * (1.0 + detuning), 20);
        println!("{detuning:e}: error {error:.1e} after {corrections} corrections");
        assert!(error < 1e-3 && (detuning != 0.0 || corrections > 0), "{detuning}: {error}, {corrections}");
    }
}

/// Of 2000 such models, these are the two that refinement cannot solve with the first detuning.
#[test]
fn a_solve_that_fails_is_done_again_with_another_factor() {
    for case in [301, 1584] {
        let mut random = generator(0, "rough", case);
        let velocity: Vec<f32> = (0..150 * 200).map(|_| random.random_range(1500.0..2000.0)).collect();
        let hertz: f64 = random.random_range(5.0..37.0);
        let folder = Folder::with_job(&format!(
            "[problem]
             kind = 'seismic'
             frequencies_hz = [{hertz}]
             sources_m = {{ x = {{ first = 10, last = 1900, count = 20 }}, z = {{ first = 1400, last = 10, count = 20 }} }}
             receivers_m = {{ x = {{ first = 10, last = 1900, count = 20 }}, z = 700 }}
             absorbing_cells = 8
             tuned_velocities = [1500, 2000]
             [solution]
             spacing = 10
             [simulate]
             truth = 'rough.npy'"
        ));
        folder.write_array("rough.npy", &[150, 200], velocity.iter().map(|&velocity| velocity.into()).collect());
        folder.succeed(1, "simulate job.toml parallel.threads=2");
        let (error, _) = compare(&medium([150, 200], 8, false, None), &velocity, hertz, 16);
        assert!(error < 1e-3, "{case}: {error}");
    }
}
