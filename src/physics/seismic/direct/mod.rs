//! A direct solver for complex symmetric nine-point systems on a rectangle.
//!
//! Geometric nested dissection (George, 1973) gives a tree of dense fronts. They are factorised in
//! double precision and stored in single precision, in which many right-hand sides are solved at
//! once. Fronts that touch neither the absorbing layer nor attenuation are real, and cost a quarter
//! as much to factorise and half as much to apply.

mod dense;
mod factor;
mod product;
mod refine;
mod sweep;
mod tree;

use num_complex::Complex64;

pub use factor::{DETUNINGS, Detuning, Factor, Scratch};
pub use sweep::{BATCH, Wavefield};
pub use tree::{NONE, Rectangle, Tree};

/// Steps in z and x to the nine points. Point `8 - i` is opposite point `i`.
pub const POINTS: [[isize; 2]; 9] = [[-1, -1], [-1, 0], [-1, 1], [0, -1], [0, 0], [0, 1], [1, -1], [1, 0], [1, 1]];

/// A symmetric matrix: for each node, in row-major order, its entries for `POINTS[4..]`.
#[derive(Default)]
pub struct Stencil {
    pub columns: usize,
    pub entries: Vec<[Complex64; 5]>,
}

impl Stencil {
    /// The entry that joins `node` to one of its nine points, which must lie inside the grid.
    #[inline(always)]
    pub fn entry(&self, node: usize, point: usize) -> Complex64 {
        match point {
            4.. => self.entries[node][point - 4],
            3 => self.entries[node - 1][1],
            _ => self.entries[node + point - self.columns - 1][4 - point],
        }
    }
}
