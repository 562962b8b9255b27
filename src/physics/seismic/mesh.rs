//! The grid that waves are computed on, and points that lie between its nodes.

use std::f64::consts::PI;

use super::direct::{NONE, Tree};

/// Hicks's (2002) window: its half-width in cells, and the Kaiser shape that is best down to four
/// points a wavelength.
const REACH: isize = 4;
const KAISER: f64 = 6.31;

/// A position as x and z, in metres.
pub type Position = [f64; 2];

/// The solution's grid and its edges. Pairs are (z, x), as the solution's axes are.
#[derive(Clone, Debug)]
pub struct Region {
    pub shape: [usize; 2],
    pub spacing: [f64; 2],
    pub origin: [f64; 2],
    /// The absorbing layer's width in cells.
    pub layer: usize,
    pub free_surface: bool,
}

impl Region {
    /// A position in cells from the first node, as (z, x).
    pub fn cells(&self, [x, z]: Position) -> [f64; 2] {
        [(z - self.origin[0]) / self.spacing[0], (x - self.origin[1]) / self.spacing[1]]
    }

    pub fn contains(&self, position: Position) -> bool {
        self.cells(position)
            .iter()
            .zip(self.shape)
            .all(|(cells, len)| (-1e-6..=(len - 1) as f64 + 1e-6).contains(cells))
    }

    /// The first and last node's position on one axis.
    pub fn span(&self, axis: usize) -> [f64; 2] {
        [self.origin[axis], self.origin[axis] + (self.shape[axis] - 1) as f64 * self.spacing[axis]]
    }

    /// The index of the solution's first node among the unknowns. A free surface is not one of them.
    pub fn first(&self) -> [isize; 2] {
        [if self.free_surface { -1 } else { self.layer as isize }, self.layer as isize]
    }

    /// The shape of the unknowns.
    pub fn padded(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.shape[axis] + self.layer).saturating_add_signed(self.first()[axis]))
    }

    /// The entry of the solution that a node takes its earth from: the nearest.
    pub fn nearest(&self, node: [isize; 2]) -> usize {
        let [z, x] =
            [0, 1].map(|axis| (node[axis] - self.first()[axis]).clamp(0, self.shape[axis] as isize - 1) as usize);
        z * self.shape[1] + x
    }
}

/// Weights on rows of a wavefield.
pub type Taps = Vec<(u32, f32)>;

pub struct Mesh {
    pub region: Region,
    pub tree: Tree,
    /// For each row of a wavefield, its entry of the solution, and the rows above, below, left and right.
    pub entry_of: Vec<u32>,
    pub neighbours: Vec<[u32; 4]>,
}

impl Mesh {
    pub fn new(region: Region, attenuates: bool) -> Self {
        let (shape, first) = (region.padded(), region.first());
        // The layer reaches the equations of the two outermost nodes.
        let inner = |axis: usize| {
            let start = if first[axis] < 0 { 0 } else { region.layer + 2 };
            start..if attenuates { 0 } else { shape[axis].saturating_sub(region.layer + 2) }
        };
        let tree = Tree::new(shape, &[inner(0), inner(1)]);
        let nodes = || tree.node_of.iter().map(|&node| node as usize);
        let entry_of =
            nodes().map(|node| region.nearest([node / shape[1], node % shape[1]].map(|i| i as isize)) as u32).collect();
        let neighbours =
            nodes().map(|node| [[-1, 0], [1, 0], [0, -1], [0, 1]].map(|step| tree.row_beside(node, step))).collect();
        Self { region, tree, entry_of, neighbours }
    }

    /// The weights that sample a wavefield at a position. Those above a free surface are mirrored.
    pub fn taps(&self, position: Position) -> Taps {
        let (cells, first, [nz, nx]) = (self.region.cells(position), self.region.first(), self.tree.shape);
        let [along_z, along_x] = [0, 1].map(|axis| windowed_sinc(cells[axis] + first[axis] as f64));
        let mut taps = Vec::new();
        for (z, weight) in along_z {
            let (z, weight) = if self.region.free_surface && z < -1 { (-2 - z, -weight) } else { (z, weight) };
            let inside = along_x.iter().filter(|(x, _)| (0..nz as isize).contains(&z) && (0..nx as isize).contains(x));
            taps.extend(
                inside.map(|&(x, other)| (self.tree.row_of[z as usize * nx + x as usize], (weight * other) as f32)),
            );
        }
        taps
    }

    /// The five rows that the mass matrix joins a row to, with their `weights` (centre, along z, along x).
    #[inline(always)]
    pub fn spread(&self, row: u32, weights: [f32; 3]) -> [(u32, f32); 5] {
        let beside = |side: usize| match self.neighbours[row as usize][side] {
            NONE => (row, 0.0),
            other => (other, weights[1 + side / 2]),
        };
        [(row, weights[0]), beside(0), beside(1), beside(2), beside(3)]
    }
}

/// Nodes near a fractional index, with their weights.
fn windowed_sinc(index: f64) -> Vec<(isize, f64)> {
    if (index - index.round()).abs() < 1e-6 {
        return vec![(index.round() as isize, 1.0)];
    }
    let weight = |gap: f64| {
        let window = bessel_i0(KAISER * (1.0 - (gap / REACH as f64).powi(2)).sqrt()) / bessel_i0(KAISER);
        window * (PI * gap).sin() / (PI * gap)
    };
    let below = index.floor() as isize;
    (below + 1 - REACH..=below + REACH).map(|node| (node, weight(node as f64 - index))).collect()
}

/// By its power series, which has converged after these terms for the window's arguments.
fn bessel_i0(x: f64) -> f64 {
    (1..20).rev().fold(1.0, |tail, k| 1.0 + tail * (x / f64::from(2 * k)).powi(2))
}
