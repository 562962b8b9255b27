//! A piece of a picture that is small enough to convolve in cache, and its copy at the points.

use std::ops::Range;

use super::toom_cook::{self, POINTS, rows_made};
use crate::network::Tensor;
use crate::network::tensor::GUARD;
use crate::simd::{Floats, Integers, MAX_LANES, Simd};

/// Vectors of output in a patch, at one point and in one channel.
pub const CELLS: usize = 8;
/// Between channels in a patch's copy. It is an odd number of cache lines, so they use every set.
pub const STRIDE: usize = (2 * CELLS + 1) * MAX_LANES;

static ZEROS: [f32; STRIDE] = [0.0; STRIDE];

/// Some groups of rows, each of which one transform makes, over a range of columns.
pub struct Patch {
    rows: Range<usize>,
    columns: Range<usize>,
    taps: usize,
    lanes: usize,
}

/// The patches that cover some rows of a picture. Narrow ones are taller.
pub fn cover(rows: Range<usize>, width: usize, taps: usize, lanes: usize) -> Vec<Patch> {
    let mut patches = Vec::new();
    for first in (0..width).step_by(CELLS * lanes) {
        let columns = first..width.min(first + CELLS * lanes);
        let height = CELLS / columns.len().div_ceil(lanes) * rows_made(taps);
        let patch = |row: usize| Patch { rows: row..rows.end.min(row + height), columns: columns.clone(), taps, lanes };
        patches.extend(rows.clone().step_by(height).map(patch));
    }
    patches
}

/// Memory for a patch's copy, as (point, channel, cell).
pub fn copy_for(channels: usize) -> Tensor {
    Tensor::stale([POINTS, channels, STRIDE])
}

impl Patch {
    fn vectors(&self) -> usize {
        self.columns.len().div_ceil(self.lanes)
    }

    /// The vectors in a row of input, which has the columns that the filter reaches too.
    fn input_vectors(&self) -> usize {
        (self.columns.len() + self.taps - 1).div_ceil(self.lanes)
    }

    /// Each group's first row, and its place in a channel of the copy.
    #[inline(always)]
    fn groups(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        self.rows.clone().step_by(rows_made(self.taps)).zip((0..).step_by(self.input_vectors() * self.lanes))
    }

    /// The place of each vector of output, and how many of its lanes lie in the picture.
    pub fn cells(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (width, lanes) = (self.columns.len(), self.lanes);
        self.groups().flat_map(move |(_, place)| {
            (0..width).step_by(lanes).map(move |column| (place + column, lanes.min(width - column)))
        })
    }

    /// Fills `copy` with the input that this patch needs, or if `IS_OUTPUT` with the transposed
    /// transform of its own rows. Whatever lies outside the picture is zero.
    #[inline(always)]
    pub fn spread<S: Simd, const IS_OUTPUT: bool>(&self, simd: S, picture: &Tensor, copy: &mut Tensor) {
        let [channels, height, width] = picture.shape();
        let (reach, rows) = if IS_OUTPUT { (0, rows_made(self.taps)) } else { (self.taps / 2, POINTS) };
        let vectors = if IS_OUTPUT { self.vectors() } else { self.input_vectors() };
        let mut inside = [0; (CELLS + 1) * MAX_LANES];
        let first = reach.saturating_sub(self.columns.start);
        inside[first..(width + reach - self.columns.start).min(vectors * S::LANES)].fill(-1);
        assert_eq!(copy.shape(), [POINTS, channels, STRIDE]);
        let whole = picture.guarded();
        for (top, place) in self.groups() {
            // Where each row starts in the first channel, and how far it is to the next channel's.
            let mut starts = [(ZEROS.as_ptr(), 0); POINTS];
            for (index, start) in starts.iter_mut().enumerate() {
                let row = (top + index).wrapping_sub(reach);
                if index < rows && row < height {
                    let first = GUARD + row * width + self.columns.start - reach;
                    let len = (channels - 1) * picture.plane_len() + vectors * S::LANES;
                    *start = (whole[first..][..len].as_ptr(), picture.plane_len());
                }
            }
            for channel in 0..channels {
                let mut sources = [ZEROS.as_ptr(); POINTS];
                for (source, (start, step)) in sources.iter_mut().zip(starts) {
                    *source = start.wrapping_add(channel * step);
                }
                let target = copy[channel * STRIDE + place..].as_mut_ptr();
                for lane in (0..vectors * S::LANES).step_by(S::LANES) {
                    let (mask, mut values) = (simd.load_integers(&inside[lane..]), [simd.splat(0.0); POINTS]);
                    for (value, source) in values.iter_mut().zip(sources) {
                        // SAFETY: each start was cut to hold `vectors` vectors in every channel, or is the longer `ZEROS`.
                        *value = simd.floats_from_bits(simd.bits_of(unsafe { simd.read(source.add(lane)) }).and(mask));
                    }
                    let points = if IS_OUTPUT {
                        toom_cook::from_output(simd, values, rows)
                    } else {
                        toom_cook::from_input(simd, values)
                    };
                    for (point, value) in points.into_iter().enumerate() {
                        // SAFETY: the groups fit in `STRIDE`, and the copy's shape was checked.
                        unsafe { simd.write(target.add(point * channels * STRIDE + lane), value) };
                    }
                }
            }
        }
    }

    /// Turns one channel of the products into this patch of `band`, which is whole rows from
    /// `first_row` on. It adds `bias`, and multiplies what is negative by `leak`.
    #[inline(always)]
    pub fn collect<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        (products, channel): (&Tensor, usize),
        [bias, leak]: [f32; 2],
        (band, first_row, width): (&mut [f32], usize, usize),
    ) {
        let (between, bias, leak) = (products.plane_len(), simd.splat(bias), simd.splat(leak));
        for (top, place) in self.groups() {
            let source = &products[channel * STRIDE + place..][..(POINTS - 1) * between + self.vectors() * S::LANES];
            let rows = ROWS.min(self.rows.end - top);
            let target = &mut band[(top - first_row) * width..][..rows * width];
            for column in self.columns.clone().step_by(S::LANES) {
                let mut points = [simd.splat(0.0); POINTS];
                for (point, value) in points.iter_mut().enumerate() {
                    // SAFETY: `source` was cut to hold every vector at every point.
                    *value = unsafe { simd.read(source.as_ptr().add(point * between + column - self.columns.start)) };
                }
                let mut made = [bias; ROWS];
                for (row, value) in made.iter_mut().enumerate() {
                    *value = *value + toom_cook::to_output(simd, &points, row, ROWS);
                    *value = value.max(*value * leak);
                }
                if rows == ROWS && column + S::LANES <= width {
                    for (row, value) in made.into_iter().enumerate() {
                        // SAFETY: `target` is `ROWS` whole rows, and the vector ends within one.
                        unsafe { simd.write(target.as_mut_ptr().add(row * width + column), value) };
                    }
                    continue;
                }
                let (mut lanes, len) = ([[0.0; MAX_LANES]; ROWS], S::LANES.min(width - column));
                for (lanes, value) in lanes.iter_mut().zip(made) {
                    simd.store(lanes, value);
                }
                for (row, lanes) in target.chunks_mut(width).zip(&lanes) {
                    row[column..][..len].copy_from_slice(&lanes[..len]);
                }
            }
        }
    }
}
