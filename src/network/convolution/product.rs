//! The matrix product at the heart of a convolution and of its weights' gradient.

use crate::simd::{Floats, Simd};

/// Rows in a tile at most. With [`vectors`] in each, the sums fill three quarters of the registers.
const ROWS: usize = 6;
pub const MAX_VECTORS: usize = 4;

/// Vectors in a row of a tile at most.
pub const fn vectors(lanes: usize) -> usize {
    if lanes >= 16 { MAX_VECTORS } else { 2 }
}

/// For each row r and each place p of a vector:
///
/// ```text
/// out[r out_stride + p] (+)= sum over the steps (a, b) of scalars[a + r ROW_STRIDE] vectors[b + p]
/// ```
///
/// Both offsets of the last step must be the largest.
pub struct Product<'a> {
    pub rows: usize,
    pub steps: &'a [[u32; 2]],
    pub scalars: &'a [f32],
    pub vectors: &'a [f32],
    pub places: &'a [usize],
    pub out: &'a mut [f32],
    pub out_stride: usize,
}

impl Product<'_> {
    #[inline(always)]
    pub fn run<S: Simd, const ROW_STRIDE: usize, const ADDS: bool>(mut self, simd: S) {
        let [a, b] = self.steps[self.steps.len() - 1].map(|offset| offset as usize);
        let reach = self.places[self.places.len() - 1] + S::LANES;
        assert!(a + (self.rows - 1) * ROW_STRIDE < self.scalars.len() && b + reach <= self.vectors.len());
        for places in self.places.chunks(vectors(S::LANES)) {
            match places.len() {
                4 if vectors(S::LANES) == 4 => self.column::<S, ROW_STRIDE, ADDS, 4>(simd, places),
                3 if vectors(S::LANES) == 4 => self.column::<S, ROW_STRIDE, ADDS, 3>(simd, places),
                2 => self.column::<S, ROW_STRIDE, ADDS, 2>(simd, places),
                _ => self.column::<S, ROW_STRIDE, ADDS, 1>(simd, places),
            }
        }
    }

    #[inline(always)]
    fn column<S: Simd, const ROW_STRIDE: usize, const ADDS: bool, const P: usize>(
        &mut self,
        simd: S,
        places: &[usize],
    ) {
        let (places, mut first) = (std::array::from_fn(|index| places[index]), 0);
        for left in (1..=self.rows.div_ceil(ROWS)).rev() {
            let rows = (self.rows - first).div_ceil(left);
            match rows {
                1 => self.tile::<S, ROW_STRIDE, ADDS, 1, P>(simd, first, places),
                2 => self.tile::<S, ROW_STRIDE, ADDS, 2, P>(simd, first, places),
                3 => self.tile::<S, ROW_STRIDE, ADDS, 3, P>(simd, first, places),
                4 => self.tile::<S, ROW_STRIDE, ADDS, 4, P>(simd, first, places),
                5 => self.tile::<S, ROW_STRIDE, ADDS, 5, P>(simd, first, places),
                _ => self.tile::<S, ROW_STRIDE, ADDS, ROWS, P>(simd, first, places),
            }
            first += rows;
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const ROW_STRIDE: usize, const ADDS: bool, const R: usize, const P: usize>(
        &mut self,
        simd: S,
        first: usize,
        places: [usize; P],
    ) {
        let mut sums = [[simd.splat(0.0); P]; R];
        let (scalars, vectors) = (self.scalars[first * ROW_STRIDE..].as_ptr(), self.vectors.as_ptr());
        for &[a, b] in self.steps {
            let mut loaded = [simd.splat(0.0); P];
            for (vector, place) in loaded.iter_mut().zip(places) {
                // SAFETY: `run` checked the farthest step and place.
                *vector = unsafe { simd.read(vectors.add(place).add(b as usize)) };
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `run` checked the farthest step and row.
                let scalar = simd.splat(unsafe { *scalars.add(a as usize + row * ROW_STRIDE) });
                for (sum, vector) in sums.iter_mut().zip(loaded) {
                    *sum = vector.mul_add(scalar, *sum);
                }
            }
        }
        let out = &mut self.out[first * self.out_stride..][..(R - 1) * self.out_stride + places[P - 1] + S::LANES];
        for (row, sums) in sums.into_iter().enumerate() {
            for (sum, place) in sums.into_iter().zip(places) {
                // SAFETY: `out` was cut to hold the last row and place, and places increase.
                unsafe {
                    let target = out.as_mut_ptr().add(row * self.out_stride + place);
                    simd.write(target, if ADDS { sum + simd.read(target) } else { sum });
                }
            }
        }
    }
}
