//! Views whose detector columns are parallel to z, as on a circle or a helix.
//!
//! The rays of one column share a track, so in each plane they read the same two lines of voxels.
//! Those are blended once, and what is left is to resample one line between slices and rows.

use std::ops::Range;

use super::cone::{Back, Forward, Patch};
use super::line::{Lines, PAD, Window, is_near, lanes, taps_under, triangle};
use super::tile::Tile;
use super::view::{Track, between};
use crate::simd::{Aligned, Floats, Kernel, MAX_LANES, Simd};

/// One column's rays in one tile. In plane k, row `rows.start + r` is at the height
/// `height[0] + k height[1] + r (pitch[0] + k pitch[1])`.
struct Sheet {
    track: Track,
    planes: Range<usize>,
    rows: Range<usize>,
    height: [f64; 2],
    pitch: [f64; 2],
}

impl Sheet {
    #[inline(always)]
    fn new(tile: &Tile, patch: &Patch<'_>, column: usize) -> Option<Self> {
        let (view, corner, mut track) = (patch.view, tile.corner(), patch.view.track(column));
        let axis = track.axis;
        track.start += corner[axis] * track.slope - corner[1 - axis];
        let planes = track.planes(tile.shape[1 - axis], tile.shape[axis]);
        if planes.is_empty() {
            return None;
        }
        let (origin, direction) = (view.origin.at(0.0, column as f64), view.direction.at(0.0, column as f64));
        let pace = 1.0 / direction[axis];
        let reached = (corner[axis] - origin[axis]) * pace;
        let height = [origin[2] - corner[2] + reached * direction[2], pace * direction[2]];
        let pitch = [view.origin.down[2] + reached * view.direction.down[2], pace * view.direction.down[2]];
        let row_at = |z: f64, k: usize| (z - height[0] - k as f64 * height[1]) / (pitch[0] + k as f64 * pitch[1]);
        let (top, first, last) = (tile.shape[2] as f64, planes.start, planes.end - 1);
        let ends = [row_at(-1.0, first), row_at(top, first), row_at(-1.0, last), row_at(top, last)];
        let rows = between(ends, patch.rows.end);
        let skipped = rows.start as f64;
        let height = [height[0] + skipped * pitch[0], height[1] + skipped * pitch[1]];
        (!rows.is_empty()).then_some(Self { track, planes, rows, height, pitch })
    }

    /// Where the two lines of voxels start in the tile's store, and the second one's weight.
    #[inline(always)]
    fn lines(&self, tile: &Tile, plane: usize) -> (usize, usize, f32) {
        let Track { axis, start, slope } = self.track;
        let (position, side) = (start + 1.0 + plane as i32 as f64 * slope, tile.strides[1 - axis]);
        let line = (position as i32).clamp(0, tile.shape[1 - axis] as i32);
        let second = tile.first() + plane * tile.strides[axis] + line as usize * side;
        (second - side, second, (position - f64::from(line)) as f32)
    }
}

impl Kernel for Forward<'_, true> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { tile, patch, frame } = self;
        let (voxels, depth, mut store) = (&tile.store[..], tile.depth(), Aligned::default());
        let stride = depth + MAX_LANES;
        let blended = store.cleared(MAX_LANES + tile.shape[0].max(tile.shape[1]) * stride + PAD);
        for (column, pixels) in patch.columns.clone().zip(frame.chunks_mut(patch.stride)) {
            let Some(sheet) = Sheet::new(tile, &patch, column) else { continue };
            for plane in sheet.planes.clone() {
                let (first, second, weight) = sheet.lines(tile, plane);
                let pairs =
                    voxels[first..][..depth].chunks_exact(S::LANES).zip(voxels[second..].chunks_exact(S::LANES));
                for ((a, b), out) in pairs.zip(blended[MAX_LANES + plane * stride..].chunks_exact_mut(S::LANES)) {
                    simd.store(out, simd.splat(weight).mul_add(simd.load(b) - simd.load(a), simd.load(a)));
                }
            }
            let lines = Lines { values: &blended[MAX_LANES - 1..], stride, len: tile.shape[2] };
            let (pitch, last) = ([sheet.pitch[0] as f32, sheet.pitch[1] as f32], (S::LANES - 1) as f32);
            for row in (0..sheet.rows.len()).step_by(S::LANES) {
                let start = (1.0 + sheet.height[0] + row as f64 * sheet.pitch[0]) as f32;
                let slope = (sheet.height[1] + row as f64 * sheet.pitch[1]) as f32;
                let rays = [
                    lanes(simd).mul_add(simd.splat(pitch[0]), simd.splat(start)),
                    lanes(simd).mul_add(simd.splat(pitch[1]), simd.splat(slope)),
                ];
                let ends = [[start, slope], [start + last * pitch[0], slope + last * pitch[1]]];
                let pixels = &mut pixels[sheet.rows.start + row..];
                simd.store(pixels, simd.load(pixels) + lines.sum(simd, sheet.planes.clone(), rays, ends));
            }
        }
    }
}

impl Kernel for Back<'_, true> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { tile, patch, frame } = self;
        for (index, column) in patch.columns.clone().enumerate() {
            let Some(sheet) = Sheet::new(tile, &patch, column) else { continue };
            let pixels = &frame[index * patch.stride..][..PAD + patch.stride];
            let pitch = |plane: usize| (sheet.pitch[0] + plane as f64 * sheet.pitch[1]).abs();
            let half_width = (1.0 / pitch(sheet.planes.start).min(pitch(sheet.planes.end - 1))) as f32;
            let taps = taps_under(half_width);
            match (is_near::<S>(half_width * (S::LANES - 1) as f32, taps), taps) {
                (true, 2) => spread::<S, true>(simd, &sheet, pixels, 2, tile),
                (true, 3) => spread::<S, true>(simd, &sheet, pixels, 3, tile),
                (true, _) => spread::<S, true>(simd, &sheet, pixels, taps, tile),
                (false, _) => spread::<S, false>(simd, &sheet, pixels, taps, tile),
            }
        }
    }
}

/// Each slice reads the column through a triangle, and the two lines of voxels share the result.
#[inline(always)]
fn spread<S: Simd, const NEAR: bool>(simd: S, sheet: &Sheet, pixels: &[f32], taps: usize, tile: &mut Tile) {
    let (origin, depth) = ((PAD + sheet.rows.start) as i32, tile.shape[2].next_multiple_of(S::LANES));
    for plane in sheet.planes.clone() {
        let (first, second, weight) = sheet.lines(tile, plane);
        let k = f64::from(plane as i32);
        let pitch = (sheet.pitch[0] + k * sheet.pitch[1]) as f32;
        let (step, steepness) = (1.0 / pitch, simd.splat(pitch.abs()));
        let row = -(sheet.height[0] + k * sheet.height[1]) as f32 * step;
        let (before, after) = tile.store.split_at_mut(second);
        let lines = before[first..][..depth].chunks_exact_mut(S::LANES).zip(after[..depth].chunks_exact_mut(S::LANES));
        let mut rows = lanes(simd).mul_add(simd.splat(step), simd.splat(row));
        let mut lowest = row + if step < 0.0 { step * (S::LANES - 1) as f32 } else { 0.0 };
        for (a, b) in lines {
            let window = Window::<S, NEAR>::new(simd, pixels, origin, lowest, taps);
            let value = triangle(
                simd,
                rows,
                taps,
                #[inline(always)]
                |row| (window.at(simd, row), steepness),
            );
            simd.store(a, value.mul_add(simd.splat(1.0 - weight), simd.load(a)));
            simd.store(b, value.mul_add(simd.splat(weight), simd.load(b)));
            (rows, lowest) = (rows + simd.splat(step * S::LANES as f32), lowest + step * S::LANES as f32);
        }
    }
}
