//! Dense rows times a narrow table of weights.
//!
//! General matrix products pad the few outputs to whole vectors. Here the vectors run along the
//! features, and a tile of sums stays in registers.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::simd::vectorised;
use crate::{Result, require};

const LANES: usize = 8;
/// A tile is this many rows, or vectors of one row, by up to `OUTPUTS` outputs.
const TILE: usize = 4;
const OUTPUTS: usize = 5;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Vector([f64; LANES]);

// SAFETY: it is eight `f64` with no padding, and any bits are a valid `f64`.
unsafe impl Zeroable for Vector {}
// SAFETY: as above.
unsafe impl Pod for Vector {}

impl Vector {
    #[inline(always)]
    fn add_product(&mut self, a: Self, b: Self) {
        for lane in 0..LANES {
            self.0[lane] += a.0[lane] * b.0[lane];
        }
    }
}

/// Row-major, with each row padded by zeros to whole vectors.
pub struct Dense {
    columns: usize,
    vectors: Vec<Vector>,
}

/// Calls `$kernel::<COUNT, $tile>` for a count of outputs that is known only at run time.
macro_rules! for_outputs {
    ($count:expr, $tile:expr, $kernel:ident $arguments:tt) => {
        match $count {
            1 => $kernel::<1, $tile> $arguments,
            2 => $kernel::<2, $tile> $arguments,
            3 => $kernel::<3, $tile> $arguments,
            4 => $kernel::<4, $tile> $arguments,
            _ => $kernel::<OUTPUTS, $tile> $arguments,
        }
    };
}

impl Dense {
    /// A matrix with no rows yet, and room for `rows`.
    pub fn with_room(rows: usize, columns: usize) -> Result<Self> {
        let mut vectors = Vec::new();
        let fits = vectors.try_reserve_exact(rows * columns.div_ceil(LANES)).is_ok();
        require!(fits, "{rows} rows of {columns} features do not fit in memory; use more ranks");
        Ok(Self { columns, vectors })
    }

    /// Adds rows from values in row-major order.
    pub fn push_rows(&mut self, values: &[f64]) {
        for row in values.chunks_exact(self.columns) {
            let start = self.vectors.len();
            self.vectors.resize(start + self.stride(), Vector::zeroed());
            cast_slice_mut(&mut self.vectors[start..])[..row.len()].copy_from_slice(row);
        }
    }

    fn stride(&self) -> usize {
        self.columns.div_ceil(LANES)
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.vectors.chunks_exact(self.stride()).map(|row| &cast_slice(row)[..self.columns])
    }

    /// See [`super::matrix::Matrix::multiply`].
    pub fn multiply(&self, rows: Range<usize>, outputs: usize, weights: &[f64], scores: &mut [f64]) {
        let stride = self.stride();
        let mut transposed = vec![Vector::zeroed(); outputs * stride];
        for (output, line) in transposed.chunks_exact_mut(stride).enumerate() {
            let own = weights.chunks_exact(outputs).map(|feature| feature[output]);
            cast_slice_mut::<_, f64>(line).iter_mut().zip(own).for_each(|(entry, weight)| *entry = weight);
        }
        let mut row = 0;
        while row < rows.len() {
            let (lines, is_whole) = (&self.vectors[(rows.start + row) * stride..], row + TILE <= rows.len());
            for first in (0..outputs).step_by(OUTPUTS) {
                let (weights, scores) = (&transposed[first * stride..], &mut scores[row * outputs + first..]);
                match is_whole {
                    true => for_outputs!(outputs - first, TILE, dots(lines, weights, stride, scores, outputs)),
                    false => for_outputs!(outputs - first, 1, dots(lines, weights, stride, scores, outputs)),
                }
            }
            row += if is_whole { TILE } else { 1 };
        }
    }

    /// See [`super::matrix::Matrix::add_transposed`].
    pub fn add_transposed(&self, rows: Range<usize>, outputs: usize, scores: &[f64], weights: &mut [f64]) {
        let (stride, mut vector) = (self.stride(), 0);
        let lines = &self.vectors[rows.start * stride..rows.end * stride];
        while vector < stride {
            let (is_whole, weights) = (vector + TILE <= stride, &mut weights[vector * LANES * outputs..]);
            for first in (0..outputs).step_by(OUTPUTS) {
                let corner = Corner { vector, first, stride, outputs };
                match is_whole {
                    true => for_outputs!(outputs - first, TILE, outer_products(lines, scores, corner, weights)),
                    false => for_outputs!(outputs - first, 1, outer_products(lines, scores, corner, weights)),
                }
            }
            vector += if is_whole { TILE } else { 1 };
        }
    }
}

/// The first `ROWS` lines times the first `COUNT` lines of weights, into a table of `outputs` columns.
fn dots<const COUNT: usize, const ROWS: usize>(
    lines: &[Vector],
    weights: &[Vector],
    stride: usize,
    scores: &mut [f64],
    outputs: usize,
) {
    let sums = vectorised(
        #[inline(always)]
        move || {
            let lines: [_; ROWS] = from_fn(|row| &lines[row * stride..][..stride]);
            let weights: [_; COUNT] = from_fn(|output| &weights[output * stride..][..stride]);
            let mut sums = [[Vector::zeroed(); COUNT]; ROWS];
            for vector in 0..stride {
                for (sums, line) in sums.iter_mut().zip(&lines) {
                    for (sum, weights) in sums.iter_mut().zip(&weights) {
                        sum.add_product(line[vector], weights[vector]);
                    }
                }
            }
            sums
        },
    );
    for (sums, scores) in sums.iter().zip(scores.chunks_mut(outputs)) {
        sums.iter().zip(scores).for_each(|(sum, score)| *score = sum.0.iter().sum());
    }
}

/// Where a tile begins in a row and among the outputs, and the lengths of both.
#[derive(Clone, Copy)]
struct Corner {
    vector: usize,
    first: usize,
    stride: usize,
    outputs: usize,
}

/// Sums `VECTORS` of each line times `COUNT` of its scores into the weights of those features.
fn outer_products<const COUNT: usize, const VECTORS: usize>(
    lines: &[Vector],
    scores: &[f64],
    corner: Corner,
    weights: &mut [f64],
) {
    let sums = vectorised(
        #[inline(always)]
        move || {
            let mut sums = [[Vector::zeroed(); COUNT]; VECTORS];
            for (line, scores) in lines.chunks_exact(corner.stride).zip(scores.chunks_exact(corner.outputs)) {
                let (line, scores) = (&line[corner.vector..][..VECTORS], &scores[corner.first..][..COUNT]);
                for (sums, &features) in sums.iter_mut().zip(line) {
                    for (sum, &score) in sums.iter_mut().zip(scores) {
                        sum.add_product(features, Vector([score; LANES]));
                    }
                }
            }
            sums
        },
    );
    for (feature, weights) in weights.chunks_exact_mut(corner.outputs).take(VECTORS * LANES).enumerate() {
        let own = sums[feature / LANES].iter().map(|sum| sum.0[feature % LANES]);
        weights[corner.first..].iter_mut().zip(own).for_each(|(weight, sum)| *weight += sum);
    }
}
