//! Dense rows times a narrow table of weights.
//!
//! General matrix products pad the few outputs to whole vectors. Here the vectors run along the
//! features, and a tile of sums stays in registers.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::simd::{Doubles, Level, Simd, dispatch};
use crate::{Result, require};

/// The numbers in the widest vector.
const LANES: usize = 8;
/// A tile is a few rows, or vectors of one row, by up to this many outputs.
const OUTPUTS: usize = 5;
/// Numbers beyond the next tile that are asked for early, which matters when rows are short.
const AHEAD: usize = 512;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Vector([f64; LANES]);

// SAFETY: it is eight `f64` with no padding, and any bits are a valid `f64`.
unsafe impl Zeroable for Vector {}
// SAFETY: as above.
unsafe impl Pod for Vector {}

/// Row-major, with each row padded by zeros to whole vectors.
pub struct Dense {
    columns: usize,
    vectors: Vec<Vector>,
}

/// Calls `$kernel::<_, COUNT, TILE>` for a count of outputs that is known only at run time, with the
/// tallest tile that `$left` fills and the registers hold. Gives that tile's height.
macro_rules! tile {
    ($outputs:expr, $left:expr, $kernel:ident $arguments:tt) => {
        match $left {
            4.. if S::LANES == 2 * LANES => tile!(@ 4, $outputs, $kernel $arguments),
            2.. if S::LANES < 2 * LANES => tile!(@ 2, $outputs, $kernel $arguments),
            _ => tile!(@ 1, $outputs, $kernel $arguments),
        }
    };
    (@ $tile:literal, $outputs:expr, $kernel:ident $arguments:tt) => {{
        match $outputs {
            1 => $kernel::<_, 1, $tile> $arguments,
            2 => $kernel::<_, 2, $tile> $arguments,
            3 => $kernel::<_, 3, $tile> $arguments,
            4 => $kernel::<_, 4, $tile> $arguments,
            _ => $kernel::<_, OUTPUTS, $tile> $arguments,
        }
        $tile
    }};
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
        dispatch!(Level::current(), |simd| forward(simd, self.lines(rows, outputs), cast_slice(&transposed), scores));
    }

    /// See [`super::matrix::Matrix::add_transposed`].
    pub fn add_transposed(&self, rows: Range<usize>, outputs: usize, scores: &[f64], weights: &mut [f64]) {
        dispatch!(Level::current(), |simd| adjoint(simd, self.lines(rows, outputs), scores, weights));
    }

    fn lines(&self, rows: Range<usize>, outputs: usize) -> Lines<'_> {
        let values = cast_slice(&self.vectors[rows.start * self.stride()..rows.end * self.stride()]);
        Lines { values, len: self.stride() * LANES, outputs }
    }
}

/// Padded rows of `len` numbers, each of which has `outputs` scores.
#[derive(Clone, Copy)]
struct Lines<'a> {
    values: &'a [f64],
    len: usize,
    outputs: usize,
}

#[inline(always)]
fn unpack<S: Simd>(simd: S, vector: S::Doubles) -> [f64; LANES] {
    let mut lanes = [0.0; LANES];
    // SAFETY: no vector is wider than `LANES`.
    unsafe { simd.write_doubles(lanes.as_mut_ptr(), vector) };
    lanes
}

/// A tile reads several short rows side by side, which the processor's own prefetcher does not follow.
/// Unlike [`crate::simd::prefetch`], this fetches only as far as the second-level cache.
#[inline(always)]
fn prefetch(_address: *const f64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and is valid at any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// `weights` has a padded row for each output.
#[inline(always)]
fn forward<S: Simd>(simd: S, lines: Lines<'_>, weights: &[f64], scores: &mut [f64]) {
    let (Lines { values, len, outputs }, mut row) = (lines, 0);
    while row * len < values.len() {
        let (lines, mut height) = (Lines { values: &values[row * len..], ..lines }, 0);
        for first in (0..outputs).step_by(OUTPUTS) {
            let (weights, scores) = (&weights[first * len..], &mut scores[row * outputs + first..]);
            height = tile!(outputs - first, lines.values.len() / len, dots(simd, lines, weights, scores));
        }
        row += height;
    }
}

/// The first `ROWS` lines times the first `COUNT` rows of weights.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "counted loops over a tile unroll into registers")]
fn dots<S: Simd, const COUNT: usize, const ROWS: usize>(
    simd: S,
    lines: Lines<'_>,
    weights: &[f64],
    scores: &mut [f64],
) {
    let Lines { values, len, outputs } = lines;
    let (values, weights) = (values[..ROWS * len].as_ptr(), weights[..COUNT * len].as_ptr());
    let mut sums = [[simd.splat_double(0.0); COUNT]; ROWS];
    for start in (0..len).step_by(S::LANES / 2) {
        for row in 0..ROWS {
            prefetch(values.wrapping_add(ROWS * (len + start) + row * S::LANES / 2 + AHEAD));
            for output in 0..COUNT {
                // SAFETY: the slicing above checks for these rows, whose length is whole vectors.
                let (a, w) = unsafe {
                    (
                        simd.read_doubles(values.add(row * len + start)),
                        simd.read_doubles(weights.add(output * len + start)),
                    )
                };
                sums[row][output] = a.mul_add(w, sums[row][output]);
            }
        }
    }
    for (sums, scores) in sums.into_iter().zip(scores.chunks_mut(outputs)) {
        for (sum, score) in sums.into_iter().zip(scores) {
            let [a, b, c, d, e, f, g, h] = unpack(simd, sum);
            *score = ((a + e) + (c + g)) + ((b + f) + (d + h));
        }
    }
}

#[inline(always)]
fn adjoint<S: Simd>(simd: S, lines: Lines<'_>, scores: &[f64], weights: &mut [f64]) {
    let (Lines { len, outputs, .. }, width, mut feature) = (lines, S::LANES / 2, 0);
    while feature * outputs < weights.len() {
        let (weights, mut height) = (&mut weights[feature * outputs..], 0);
        for first in (0..outputs).step_by(OUTPUTS) {
            height = tile!(
                outputs - first,
                (len - feature) / width,
                outer_products(simd, lines, scores, [feature, first], weights)
            );
        }
        feature += height * width;
    }
}

/// Sums `VECTORS` of each line from `feature` on, times `COUNT` of its scores from `first` on, into
/// the weights of those features.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "counted loops over a tile unroll into registers")]
fn outer_products<S: Simd, const COUNT: usize, const VECTORS: usize>(
    simd: S,
    lines: Lines<'_>,
    scores: &[f64],
    [feature, first]: [usize; 2],
    weights: &mut [f64],
) {
    let (width, mut sums) = (S::LANES / 2, [[simd.splat_double(0.0); COUNT]; VECTORS]);
    for (line, scores) in lines.values.chunks_exact(lines.len).zip(scores.chunks_exact(lines.outputs)) {
        let (line, scores) = (line[feature..][..VECTORS * width].as_ptr(), &scores[first..][..COUNT]);
        for vector in 0..VECTORS {
            // SAFETY: the slicing above checks for these vectors.
            let features = unsafe { simd.read_doubles(line.add(vector * width)) };
            for output in 0..COUNT {
                sums[vector][output] = features.mul_add(simd.splat_double(scores[output]), sums[vector][output]);
            }
        }
    }
    for (sums, weights) in sums.into_iter().zip(weights.chunks_mut(width * lines.outputs)) {
        for (output, sum) in sums.into_iter().enumerate() {
            for (weights, term) in weights.chunks_exact_mut(lines.outputs).zip(unpack(simd, sum)) {
                weights[first + output] += term;
            }
        }
    }
}
