//! Detector columns that lean a little from z, as on a tilted detector or in laminography.
//!
//! The rays of a column lie in one plane, which cuts each plane of voxels in a straight line. A
//! vector of them therefore reads only a few neighbouring lines of voxels, each through a window.

use std::ops::Range;

use super::cone::Patch;
use super::geometry::step;
use super::line::{PAD, Window, is_near, lanes, taps_under};
use super::tile::Tile;
use super::view::{Track, between};
use crate::simd::{Floats, Simd};

/// Past this many voxels sideways for each slice, gathering is as fast.
const MOST_LEAN: f64 = 0.8;
/// The most that the rays' pace along their axis may change from one row to the next.
const MOST_BEND: f64 = 0.005;

/// One column's rays in one tile. In plane k, row `first_row + r` is at the height
/// z = (`height`(k) + r `pitch`(k)) / (1 + r `bend`), and at `side`(k) + z `lean` on the other axis.
pub struct Leaning {
    axis: usize,
    planes: Range<usize>,
    first_row: usize,
    /// From `first_row`.
    rows: Range<usize>,
    /// Each is a value in plane 0, and a step from plane to plane.
    height: [f32; 2],
    pitch: [f32; 2],
    side: [f32; 2],
    bend: f32,
    lean: f32,
    taps: usize,
}

#[inline(always)]
fn at([start, slope]: [f32; 2], plane: usize) -> f32 {
    start + plane as i32 as f32 * slope
}

/// The whole part of a number, held from 0 to `limit`.
#[inline(always)]
fn whole(value: f32, limit: f32) -> usize {
    let value = if value > 0.0 { value } else { 0.0 };
    // SAFETY: it is from 0 to the limit, which is a tile's side, and so fits an `i32`.
    unsafe { if value < limit { value } else { limit }.to_int_unchecked::<i32>() as usize }
}

impl Leaning {
    /// `None` unless the column's rays all step along x or all along y, and windows hold them.
    #[inline(always)]
    pub fn new<S: Simd>(tile: &Tile, patch: &Patch<'_>, column: usize) -> Option<Self> {
        let (view, first_row, column) = (patch.view, patch.rows.start, column as f64);
        let origin = step(view.origin.at(first_row as f64, column), -1.0, tile.corner());
        let (ray, shift, turn) = (view.direction.at(first_row as f64, column), view.origin.down, view.direction.down);
        let axis = usize::from(ray[1].abs() >= ray[0].abs());
        let (pace, last_ray) = (1.0 / ray[axis], step(ray, (patch.rows.len() - 1) as f64, turn));
        let (bend, leads) = (turn[axis] * pace, |ray: [f64; 3]| {
            ray[axis] * pace >= (ray[1 - axis].abs().max(ray[2].abs()) * pace).abs()
        });
        if !(leads(ray) && leads(last_ray) && bend.abs() <= MOST_BEND) {
            return None;
        }
        // The numerator of a coordinate: its part for row 0, and for each row.
        let numerator = |c: usize| {
            let per_row = shift[c] + origin[c] * bend - (origin[axis] * turn[c] + shift[axis] * ray[c]) * pace;
            ([origin[c] - origin[axis] * ray[c] * pace, ray[c] * pace], [per_row, turn[c] * pace])
        };
        let ((height, pitch), (side, side_pitch)) = (numerator(2), numerator(1 - axis));
        let lean = (side_pitch[0] - side[0] * bend) / (pitch[0] - height[0] * bend);
        let side = [side[0] - lean * height[0], side[1] - lean * height[1]];
        let top = tile.depth() as f64;
        let widest = Track { axis, start: side[0] + (-lean).max(lean * top), slope: side[1] };
        let spread = (lean.abs().min(MOST_LEAN) * (top + 1.0)) as usize + 1;
        let planes = widest.planes(tile.shape[1 - axis] + spread, tile.shape[axis]);
        let (mut rows, mut least, mut most) = ([0.0; 4], f64::MAX, 0f64);
        for (corner, row) in rows.iter_mut().enumerate() {
            let (k, z) = ([planes.start as f64, planes.end as f64 - 1.0][corner % 2], [-1.0, top][corner / 2]);
            let rise = pitch[0] + k * pitch[1] - z * bend;
            *row = (z - height[0] - k * height[1]) / rise;
            let spacing = rise / (1.0 + *row * bend) * (pitch[0] - height[0] * bend).signum();
            (least, most) = (least.min(spacing), most.max(spacing));
        }
        let (margin, last) = (1.0 + 4.0 * bend.abs(), (S::LANES - 1) as f64);
        let (half_width, span) = ((margin / least) as f32, (most * last * (1.0 + 3.0 * last * bend.abs())) as f32);
        let taps = taps_under(half_width);
        let fits = least > 0.0 && taps <= 4 && is_near::<S>(half_width * last as f32, taps) && is_near::<S>(span, 2);
        let narrow = |pair: [f64; 2]| [pair[0] as f32, pair[1] as f32];
        (fits && lean.abs() <= MOST_LEAN).then(|| Self {
            axis,
            planes,
            first_row,
            rows: between(rows, patch.rows.len()),
            height: narrow(height),
            pitch: narrow(pitch),
            side: narrow(side),
            bend: bend as f32,
            lean: lean as f32,
            taps,
        })
    }

    /// The lines of voxels that a plane's samples between two heights touch: each one's place on
    /// the other axis, and where it starts in the store.
    #[inline(always)]
    fn lines(&self, tile: &Tile, plane: usize, [low, high]: [f32; 2]) -> impl Iterator<Item = (f32, usize)> + use<> {
        let (side, len) = (at(self.side, plane), tile.shape[1 - self.axis] as i32 as f32);
        let (low, high) = if self.lean < 0.0 { (high, low) } else { (low, high) };
        let (start, stride) = (tile.first() + plane * tile.strides[self.axis], tile.strides[1 - self.axis]);
        let lines = whole(side + self.lean * low, len)..whole(side + self.lean * high + 2.0, len);
        lines.map(move |line| (line as i32 as f32, start + line * stride))
    }

    /// Adds the tile's projection to the column's pixels.
    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, tile: &Tile, pixels: &mut [f32]) {
        let (zero, one, top, voxels) = (simd.splat(0.0), simd.splat(1.0), tile.shape[2] as f32, &tile.store[..]);
        for row in self.rows.clone().step_by(S::LANES) {
            let rows = lanes(simd) + simd.splat(row as f32);
            let scale = one / rows.mul_add(simd.splat(self.bend), one);
            let start = rows.mul_add(simd.splat(self.pitch[0]), simd.splat(self.height[0])) * scale;
            let slope = rows.mul_add(simd.splat(self.pitch[1]), simd.splat(self.height[1])) * scale;
            let end = |row: f32| [0, 1].map(|i| (self.height[i] + row * self.pitch[i]) / (1.0 + row * self.bend));
            let mut ends = [end(row as f32), end((row + S::LANES - 1) as f32)];
            if at(ends[0], self.planes.start) > at(ends[1], self.planes.start) {
                ends.swap(0, 1);
            }
            let pixels = &mut pixels[self.first_row + row..];
            let mut sum = simd.load(pixels);
            for plane in self.planes.clone() {
                let heights = [at(ends[0], plane), at(ends[1], plane)];
                let z = simd.splat(plane as i32 as f32).mul_add(slope, start).max(zero - one).min(simd.splat(top));
                let side = z.mul_add(simd.splat(self.lean), simd.splat(at(self.side, plane)));
                // The window starts `first` entries after the zero that lies below the line.
                let (first, floor) = (whole(heights[0] + 0.95, top + 1.0), z.floor());
                let index = simd.truncate(floor) + simd.splat_integer(1 - first as i32);
                for (place, line) in self.lines(tile, plane, heights) {
                    let window = &voxels[line + first - 1..][..2 * S::LANES];
                    let (low, high) = (simd.load(window), simd.load(&window[S::LANES..]));
                    let below = simd.permute_pair(low, high, index);
                    let value =
                        (z - floor).mul_add(simd.permute_pair(low, high, index + simd.splat_integer(1)) - below, below);
                    sum = (one - (side - simd.splat(place)).abs()).max(zero).mul_add(value, sum);
                }
            }
            simd.store(pixels, sum);
        }
    }

    /// The transpose. `pixels` has the zeros before and after the column.
    #[inline(always)]
    pub fn back<S: Simd>(&self, simd: S, pixels: &[f32], tile: &mut Tile) {
        match self.taps {
            2 => self.spread::<S, 2>(simd, pixels, tile),
            3 => self.spread::<S, 3>(simd, pixels, tile),
            _ => self.spread::<S, 4>(simd, pixels, tile),
        }
    }

    /// Each slice finds the rows that pass within a voxel of it, and gives their values to the lines beside them.
    #[inline(always)]
    fn spread<S: Simd, const TAPS: usize>(&self, simd: S, pixels: &[f32], tile: &mut Tile) {
        let (zero, one, bend) = (simd.splat(0.0), simd.splat(1.0), simd.splat(self.bend));
        for plane in self.planes.clone() {
            let (height, pitch, side) = (at(self.height, plane), at(self.pitch, plane), at(self.side, plane));
            for slice in (0..tile.shape[2]).step_by(S::LANES) {
                let bottom = slice as i32 as f32;
                let z = lanes(simd) + simd.splat(bottom);
                let rise = z.neg_mul_add(bend, simd.splat(pitch));
                let level = (z - simd.splat(height)) / rise;
                let lowest = if pitch > bottom * self.bend { bottom } else { bottom + (S::LANES - 1) as f32 };
                let lowest = (lowest - height) / (pitch - lowest * self.bend);
                let window = Window::<S, true>::new(simd, pixels, (PAD + self.first_row) as i32, lowest, TAPS);
                let first = (level - simd.splat(TAPS as f32 / 2.0 - 1.0)).floor();
                let mut terms = [(zero, zero); TAPS];
                for (tap, term) in terms.iter_mut().enumerate() {
                    let row = first + simd.splat(tap as f32);
                    let above = (row - level) * rise / row.mul_add(bend, one);
                    let value = (one - above.abs()).max(zero) * window.at(simd, simd.truncate(row));
                    *term = (value, (z + above).mul_add(simd.splat(self.lean), simd.splat(side)));
                }
                for (place, line) in self.lines(tile, plane, [bottom - 1.0, bottom + S::LANES as f32]) {
                    let voxels = &mut tile.store[line + slice..];
                    let mut sum = simd.load(voxels);
                    for (value, side) in terms {
                        sum = (one - (side - simd.splat(place)).abs()).max(zero).mul_add(value, sum);
                    }
                    simd.store(voxels, sum);
                }
            }
        }
    }
}
