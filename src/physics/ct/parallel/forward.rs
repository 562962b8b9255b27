//! Forward projection: neighbouring rays in the lanes, stepping through a strip of lines.
//!
//! A line is a row of voxels for steep rays and a column for shallow ones. Each strip is copied,
//! with zeros at both ends, into a buffer that stays in cache while every view crosses it.

use ndarray::{ArrayViewMut3, s};

use super::View;
use super::window::{Comb, GATHER, ONE, TWO, fixed, neighbours};
use crate::simd::{Floats, Kernel, MAX_LANES, Simd, prefetch};

/// Lines in a strip.
const LINES: usize = 16;

pub struct Forward<'a> {
    /// Up to four slices.
    pub slices: &'a [f32],
    pub shape: [usize; 2],
    pub views: &'a [View],
    pub sinogram: ArrayViewMut3<'a, f32>,
}

/// The rays of one view: bin j crosses line l at `origin + per_bin j + per_line l`.
struct Rays {
    view: usize,
    origin: f64,
    per_bin: f64,
    per_line: f64,
    comb: Comb,
}

/// `LINES` lines of each slice, as (line, slice, position), each with `pad` zeros at both ends.
struct Strip {
    values: Vec<f32>,
    len: usize,
    pad: usize,
    stride: usize,
}

impl Kernel for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        match self.sinogram.shape()[1] {
            1 => self.project::<S, 1>(simd),
            2 => self.project::<S, 2>(simd),
            3 => self.project::<S, 3>(simd),
            _ => self.project::<S, 4>(simd),
        }
    }
}

impl Forward<'_> {
    #[inline(always)]
    fn project<S: Simd, const SLICES: usize>(&mut self, simd: S) {
        let bins = self.sinogram.shape()[2];
        let row_len = bins + S::LANES;
        let mut sums = vec![0.0; self.views.len() * SLICES * row_len];
        for by_columns in [false, true] {
            let mut all_rays = Vec::new();
            for (index, view) in
                self.views.iter().enumerate().filter(|(_, view)| (view.down.abs() > view.across.abs()) == by_columns)
            {
                let (along, between) = if by_columns { (view.down, view.across) } else { (view.across, view.down) };
                all_rays.push(Rays {
                    view: index,
                    origin: -view.origin / along,
                    per_bin: 1.0 / along,
                    per_line: -between / along,
                    comb: Comb::new::<S>(1.0 / along),
                });
            }
            let Some(widest) = all_rays.iter().map(|rays| rays.per_bin.abs()).reduce(f64::max) else { continue };
            let (lines, len) = (self.shape[usize::from(by_columns)], self.shape[usize::from(!by_columns)]);
            // Rays in a vector that touches the strip stray at most this far from it; then a window is read.
            let pad = ((widest * (S::LANES + 1) as f64) as usize + LINES + 2 * S::LANES + 4).next_multiple_of(S::LANES);
            let stride = (len + 2 * pad).next_multiple_of(S::LANES);
            let mut strip = Strip { values: vec![0.0; LINES * SLICES * stride], len, pad, stride };
            for first in (0..lines).step_by(LINES) {
                let count = LINES.min(lines - first);
                self.pack::<S, SLICES>(simd, by_columns, first, count, &mut strip);
                for rays in &all_rays {
                    let sums = &mut sums[rays.view * SLICES * row_len..][..SLICES * row_len];
                    match rays.comb.window {
                        ONE => rays.cross::<S, SLICES, ONE>(simd, &strip, first, count, bins, sums),
                        TWO => rays.cross::<S, SLICES, TWO>(simd, &strip, first, count, bins, sums),
                        _ => rays.cross::<S, SLICES, GATHER>(simd, &strip, first, count, bins, sums),
                    }
                }
            }
        }
        for (index, sums) in sums.chunks(row_len).enumerate() {
            let (view, slice) = (index / SLICES, index % SLICES);
            let weight = self.views[view].weight as f32;
            let row = self.sinogram.slice_mut(s![view, slice, ..]).into_slice().expect("bins are adjacent");
            row.iter_mut().zip(sums).for_each(|(bin, sum)| *bin = weight * sum);
        }
    }

    /// Copies `count` lines, from line `first` on, into the strip.
    #[inline(always)]
    fn pack<S: Simd, const SLICES: usize>(
        &self,
        simd: S,
        by_columns: bool,
        first: usize,
        count: usize,
        strip: &mut Strip,
    ) {
        let [rows, columns] = self.shape;
        let (pad, stride) = (strip.pad, strip.stride);
        for (slice, voxels) in self.slices.chunks(rows * columns).enumerate() {
            let start = |line: usize| (line * SLICES + slice) * stride + pad;
            if !by_columns {
                for line in 0..count {
                    strip.values[start(line)..][..columns]
                        .copy_from_slice(&voxels[(first + line) * columns..][..columns]);
                }
                continue;
            }
            for row in (0..rows).step_by(S::LANES) {
                for line in (0..count).step_by(S::LANES) {
                    // A tile past the last row is zero. One past the last column runs on into the
                    // next row, and fills lines that are not read.
                    let mut tile = [simd.splat(0.0); MAX_LANES];
                    for (lane, values) in tile[..S::LANES].iter_mut().enumerate() {
                        let start = (row + lane) * columns + first + line;
                        *values = load_or_zero(simd, voxels, start);
                        // For the next strip: the processor does not follow a walk down the columns.
                        prefetch(voxels.as_ptr().wrapping_add(start + 2 * LINES - 1));
                    }
                    simd.transpose(&mut tile);
                    for (lane, values) in tile[..S::LANES].iter().enumerate() {
                        simd.store(&mut strip.values[start(line + lane) + row..], *values);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn load_or_zero<S: Simd>(simd: S, values: &[f32], start: usize) -> S::Floats {
    #[cold]
    fn padded(rest: &[f32]) -> [f32; MAX_LANES] {
        std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0))
    }
    match values.get(start..start + S::LANES) {
        Some(whole) => simd.load(whole),
        None if start >= values.len() => simd.splat(0.0),
        None => simd.load(&padded(&values[start..])),
    }
}

impl Rays {
    /// Adds the strip's share of every ray to `sums`, which is (slice, bin) with a vector to spare.
    #[inline(always)]
    fn cross<S: Simd, const SLICES: usize, const WINDOW: usize>(
        &self,
        simd: S,
        strip: &Strip,
        first: usize,
        count: usize,
        bins: usize,
        sums: &mut [f32],
    ) {
        let origin = self.origin + self.per_line * first as f64;
        let drift = self.per_line * (count - 1) as f64;
        let ends = [-1.0 - drift.max(0.0), strip.len as f64 - drift.min(0.0)]
            .map(|position| (position - origin) / self.per_bin);
        let touching = ends[0].min(ends[1]).ceil() as usize..((ends[0].max(ends[1]) + 1.0) as usize).min(bins);
        let per_line = fixed(self.per_line) + (((SLICES * strip.stride) as i64) << 32);
        let per_vector = fixed(self.per_bin * S::LANES as f64);
        let mut entry = fixed(origin + self.per_bin * touching.start as f64 + self.comb.lowest + strip.pad as f64);
        for bin in touching.step_by(S::LANES) {
            let mut totals = [[simd.splat(0.0); 2]; SLICES];
            let mut position = entry;
            for _ in 0..count {
                let (start, index, fraction) = self.comb.place::<S, WINDOW>(simd, position);
                let weights = [simd.splat(2.0) - fraction, fraction - simd.splat(1.0)];
                for (slice, total) in totals.iter_mut().enumerate() {
                    // SAFETY: the first lane touches the strip, so `pad` covers the others and the window.
                    let (before, after) = unsafe {
                        neighbours::<S, WINDOW>(
                            simd,
                            strip.values.as_ptr().offset(start).add(slice * strip.stride),
                            index,
                        )
                    };
                    *total = [before.mul_add(weights[0], total[0]), after.mul_add(weights[1], total[1])];
                }
                position += per_line;
            }
            for (slice, total) in totals.iter().enumerate() {
                let sums = &mut sums[slice * (bins + S::LANES) + bin..];
                simd.store(sums, simd.load(sums) + total[0] + total[1]);
            }
            entry += per_vector;
        }
    }
}
