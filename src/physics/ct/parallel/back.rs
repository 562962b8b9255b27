//! Back projection: neighbouring voxels of a row in the lanes, summing views in registers.

use ndarray::{ArrayView3, ArrayViewMut3, Axis, s};

use super::View;
use super::window::{Comb, GATHER, ONE, TWO, fixed, neighbours};
use crate::simd::{Floats, Kernel, MAX_LANES, Simd, prefetch};

/// Sums held in registers: rows times slices, at most.
pub const TILE: usize = 8;
/// Views in one sweep over the voxels; their windows stay in the first-level cache.
const SWEEP: usize = 32;

pub struct Back<'a> {
    pub views: &'a [View],
    /// (view, slice, bin), for up to four slices.
    pub sinogram: ArrayView3<'a, f32>,
    pub first_row: usize,
    /// (slice, row, column)
    pub band: ArrayViewMut3<'a, f32>,
}

/// One view's scaled bins, copied with zeros wherever a voxel of the band misses the detector.
/// Positions are fixed-point indices into the copy of the whole sweep.
struct Shadow {
    origin: i64,
    across: i64,
    down: i64,
    /// Between slices in the copy.
    stride: usize,
    /// Bins that a voxel touches, over two.
    pairs: usize,
    half_width: f32,
    /// For one pair, the weights are max(0, rise - (1 + fraction)) and max(0, (1 + fraction) - fall).
    rise: f32,
    fall: f32,
    comb: Comb,
}

impl Kernel for Back<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        match self.band.shape()[0] {
            1 => self.project::<S, 1, TILE>(simd),
            2 => self.project::<S, 2, { TILE / 2 }>(simd),
            3 => self.project::<S, 3, { TILE / 4 }>(simd),
            _ => self.project::<S, 4, { TILE / 4 }>(simd),
        }
    }
}

impl Back<'_> {
    #[inline(always)]
    fn project<S: Simd, const SLICES: usize, const ROWS: usize>(&mut self, simd: S) {
        let (_, rows, columns) = self.band.dim();
        let (mut bins, mut shadows) = (Vec::new(), Vec::new());
        for first in (0..self.views.len()).step_by(SWEEP) {
            bins.clear();
            shadows.clear();
            for view in first..self.views.len().min(first + SWEEP) {
                shadows.push(self.shadow::<S>(view, &mut bins));
            }
            let is_narrow = shadows.iter().all(|shadow| shadow.pairs == 1 && shadow.comb.window == ONE);
            let mut slices: Vec<_> = self
                .band
                .axis_iter_mut(Axis(0))
                .map(|slice| slice.into_slice().expect("a band is whole rows"))
                .collect();
            for row in (0..rows).step_by(ROWS) {
                for column in (0..columns).step_by(S::LANES) {
                    let mut tile = [[simd.splat(0.0); SLICES]; ROWS];
                    if is_narrow {
                        for shadow in &shadows {
                            shadow.add_narrow(simd, &bins, shadow.at(row, column), &mut tile);
                        }
                    } else {
                        for shadow in &shadows {
                            match shadow.comb.window {
                                GATHER => shadow.add_wide::<S, SLICES, ROWS, GATHER>(
                                    simd,
                                    &bins,
                                    shadow.at(row, column),
                                    &mut tile,
                                ),
                                _ => shadow.add_wide::<S, SLICES, ROWS, TWO>(
                                    simd,
                                    &bins,
                                    shadow.at(row, column),
                                    &mut tile,
                                ),
                            }
                        }
                    }
                    for (row, sums) in (row..rows).zip(tile) {
                        for (voxels, sum) in slices.iter_mut().zip(sums) {
                            // With few views the sums are soon done, and would wait for memory.
                            prefetch(voxels.as_ptr().wrapping_add((row + ROWS) * columns + column));
                            add_into(simd, &mut voxels[row * columns + column..(row + 1) * columns], sum);
                        }
                    }
                }
            }
        }
    }

    /// Appends a view's copy to `bins`.
    #[inline(always)]
    fn shadow<S: Simd>(&self, index: usize, bins: &mut Vec<f32>) -> Shadow {
        let view = self.views[index];
        let (slices, rows, columns) = self.band.dim();
        let comb = Comb::new::<S>(view.across);
        let pairs = (view.half_width - 1e-9).ceil().max(1.0) as usize;
        let origin = view.origin + view.down * self.first_row as f64;
        // Tiles overhang the band, and a window overhangs a tile.
        let reach = [view.across * (columns + S::LANES) as f64, view.down * (rows + TILE) as f64];
        let low = (origin + reach[0].min(0.0) + reach[1].min(0.0)) as isize - pairs as isize - 2;
        let stride = (reach[0].abs() + reach[1].abs()) as usize + 2 * pairs + 2 * S::LANES + 6;
        let start = bins.len();
        bins.resize(start + slices * stride, 0.0);
        let scale = (view.weight / view.half_width) as f32;
        for (slice, copy) in bins[start..].chunks_mut(stride).enumerate() {
            let row = self.sinogram.slice(s![index, slice, ..]).to_slice().expect("bins are adjacent");
            let (copy, row) = (
                copy.get_mut((-low).max(0) as usize..).unwrap_or_default(),
                row.get(low.max(0) as usize..).unwrap_or_default(),
            );
            copy.iter_mut().zip(row).for_each(|(copy, bin)| *copy = scale * bin);
        }
        Shadow {
            origin: fixed(origin + comb.lowest - low as f64) + ((start as i64) << 32),
            across: fixed(view.across),
            down: fixed(view.down),
            stride,
            pairs,
            half_width: view.half_width as f32,
            rise: (1.0 + view.half_width) as f32,
            fall: (2.0 - view.half_width) as f32,
            comb,
        }
    }
}

/// Adds a vector to as much of it as `voxels` has room for.
#[inline(always)]
fn add_into<S: Simd>(simd: S, voxels: &mut [f32], sum: S::Floats) {
    if voxels.len() >= S::LANES {
        return simd.store(voxels, simd.load(voxels) + sum);
    }
    let mut lanes = [0.0; MAX_LANES];
    simd.store(&mut lanes, sum);
    voxels.iter_mut().zip(lanes).for_each(|(voxel, lane)| *voxel += lane);
}

impl Shadow {
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> i64 {
        self.origin + self.down * row as i64 + self.across * column as i64
    }

    /// For voxels no wider than bins, which touch two.
    #[inline(always)]
    fn add_narrow<S: Simd, const SLICES: usize, const ROWS: usize>(
        &self,
        simd: S,
        bins: &[f32],
        mut position: i64,
        tile: &mut [[S::Floats; SLICES]; ROWS],
    ) {
        let (rise, fall, zero) = (simd.splat(self.rise), simd.splat(self.fall), simd.splat(0.0));
        for sums in tile {
            let (start, index, fraction) = self.comb.place::<S, ONE>(simd, position);
            let weights = [(rise - fraction).max(zero), (fraction - fall).max(zero)];
            for (slice, sum) in sums.iter_mut().enumerate() {
                // SAFETY: `shadow` sized the copy for every tile of the band, and a window beyond.
                let (before, after) =
                    unsafe { neighbours::<S, ONE>(simd, bins.as_ptr().offset(start).add(slice * self.stride), index) };
                *sum = after.mul_add(weights[1], before.mul_add(weights[0], *sum));
            }
            position += self.down;
        }
    }

    #[inline(always)]
    fn add_wide<S: Simd, const SLICES: usize, const ROWS: usize, const WINDOW: usize>(
        &self,
        simd: S,
        bins: &[f32],
        mut position: i64,
        tile: &mut [[S::Floats; SLICES]; ROWS],
    ) {
        let (half_width, zero) = (simd.splat(self.half_width), simd.splat(0.0));
        for sums in tile {
            let (start, index, fraction) = self.comb.place::<S, WINDOW>(simd, position);
            for pair in 0..self.pairs as isize {
                let shift = 2 * pair + 1 - self.pairs as isize;
                let distance = fraction - simd.splat((shift + 1) as f32);
                let weights = [
                    (half_width - distance.abs()).max(zero),
                    (half_width - (distance - simd.splat(1.0)).abs()).max(zero),
                ];
                for (slice, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: as in `add_narrow`; the copy also has `pairs` bins to spare at each end.
                    let (before, after) = unsafe {
                        neighbours::<S, WINDOW>(
                            simd,
                            bins.as_ptr().offset(start + shift).add(slice * self.stride),
                            index,
                        )
                    };
                    *sum = after.mul_add(weights[1], before.mul_add(weights[0], *sum));
                }
            }
            position += self.down;
        }
    }
}
