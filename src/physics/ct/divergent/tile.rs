//! The cone kernels' working copies, in which z and the detector's rows are the fastest axes.

use ndarray::{ArrayView2, ArrayView3, ArrayViewMut3, Axis, s};

use super::line::PAD;
use super::transpose::{AddTransposed, matrix, matrix_mut};
use super::view::Voxels;
use crate::simd::{Aligned, Level, MAX_LANES, prefetch_all};

/// The distance between detector columns: the rows, and zeros that two neighbours share. [`PAD`]
/// more zeros lead the first.
pub fn column_stride(rows: usize) -> usize {
    rows.next_multiple_of(MAX_LANES) + PAD
}

/// Fetches the (z, x) plane that lies `pitch` after this one. Its rows are too short and far apart
/// for the processor to follow.
fn fetch_next(plane: ArrayView2<'_, f32>, pitch: isize) {
    for row in plane.rows() {
        prefetch_all(row.as_ptr().wrapping_offset(pitch), row.len() + MAX_LANES - 1);
    }
}

/// A box of the volume that fits in the second-level cache, with a border of zeros. The projection
/// of the volume is the sum of its tiles' projections.
#[derive(Default)]
pub struct Tile {
    pub voxels: Voxels,
    /// Along x, y and z, which is the order of everything here.
    pub shape: [usize; 3],
    pub strides: [usize; 3],
    pub store: Aligned,
}

impl Tile {
    /// The shape, as (z, y, x), of the tiles of a volume with this many slices.
    pub fn shape_for(slices: usize) -> [usize; 3] {
        let depth = slices.div_ceil(slices.div_ceil(160)).next_multiple_of(MAX_LANES);
        let side = if depth <= 32 { 64 } else { 32 };
        [depth, side, side]
    }

    /// Makes this a tile of zeros.
    pub fn reset(&mut self, voxels: &Voxels) {
        (self.voxels, self.shape) = (voxels.clone(), voxels.clone().map(|range| range.len()));
        let line = self.depth() + MAX_LANES;
        self.strides = [line, line * (self.shape[0] + 2), 1];
        self.store.cleared(MAX_LANES + self.strides[1] * (self.shape[1] + 2));
    }

    /// The slices, rounded up to whole vectors.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.shape[2].next_multiple_of(MAX_LANES)
    }

    /// Where the first voxel lies in the store.
    #[inline(always)]
    pub fn first(&self) -> usize {
        MAX_LANES + self.strides[0] + self.strides[1]
    }

    #[inline(always)]
    pub fn corner(&self) -> [f64; 3] {
        [self.voxels[0].start as f64, self.voxels[1].start as f64, self.voxels[2].start as f64]
    }

    pub fn load(&mut self, volume: ArrayView3<'_, f32>, voxels: &Voxels, level: Level) {
        self.reset(voxels);
        let (first, [x, y, z]) = (self.first(), voxels.clone());
        let (part, pitch) = (volume.slice(s![z, y, x]), volume.strides()[1]);
        for (row, from) in part.axis_iter(Axis(1)).enumerate() {
            fetch_next(from, pitch);
            let lines = &mut self.store[first + row * self.strides[1]..];
            level.run(AddTransposed { from, to: matrix_mut(lines, [self.shape[0], self.shape[2]], self.strides[0]) });
        }
    }

    /// Adds the tile to its box of the volume.
    pub fn add_to(&self, mut part: ArrayViewMut3<'_, f32>, level: Level) {
        let pitch = part.strides()[1];
        for (row, to) in part.axis_iter_mut(Axis(1)).enumerate() {
            fetch_next(to.view(), pitch);
            let lines = &self.store[self.first() + row * self.strides[1]..];
            level.run(AddTransposed { from: matrix(lines, [self.shape[0], self.shape[2]], self.strides[0]), to });
        }
    }
}
