//! A direct solver for complex symmetric nine-point systems on a rectangle.
//!
//! Geometric nested dissection (George, 1973) gives a tree of dense fronts. They are factorised in
//! double precision and stored in single precision, in which many right-hand sides are solved at
//! once. Fronts that touch neither the absorbing layer nor attenuation are real, and cost a quarter
//! as much to factorise and half as much to apply.

mod factor;
mod product;
mod refine;
mod sweep;
mod tree;

use num_complex::Complex64;

pub use factor::{Factor, Scratch};
pub use refine::TOLERANCE;
pub use sweep::{BATCH, Wavefield};
pub use tree::{NONE, Rectangle, Tree};

use crate::Real;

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

/// A buffer that starts on a cache line, and only grows.
#[derive(Default)]
struct Aligned<T>(Vec<T>);

impl<T: Real> Aligned<T> {
    const LINE: usize = 64;

    /// `len` entries. They keep their values unless the buffer has to grow.
    fn room(&mut self, len: usize) -> &mut [T] {
        if self.0.len() < len + Self::LINE {
            self.0 = vec![T::zero(); len + Self::LINE];
        }
        &mut self.values_mut()[..len]
    }

    #[inline(always)]
    fn values(&self) -> &[T] {
        &self.0[self.0.as_ptr().align_offset(Self::LINE)..]
    }

    #[inline(always)]
    fn values_mut(&mut self) -> &mut [T] {
        let start = self.0.as_ptr().align_offset(Self::LINE);
        &mut self.0[start..]
    }
}
