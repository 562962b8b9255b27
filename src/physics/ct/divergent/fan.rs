//! Rays that stay in their slice. Forward, the lanes are neighbouring rays; back, they are
//! neighbouring voxels, each of which reads the detector through a triangle, so neither scatters.

use super::geometry::{Geometry, step};
use super::line::{Lines, PAD, Window, is_near, lanes, taps_under, triangle};
use super::transpose::{AddTransposed, matrix, matrix_mut};
use super::view::{Track, View};
use crate::parallel::threads;
use crate::simd::{Floats, Kernel, Level, MAX_LANES, Simd};

/// Rows of voxels in one task of a back projection; a tile has half as many rows as lanes.
const BAND: usize = MAX_LANES / 2;
/// Views in one sweep over the voxels; their rows stay in the second-level cache.
const SWEEP: usize = 32;

/// The projector of a stack of slices, each with a detector row of its own.
pub struct Fan {
    shape: [usize; 2],
    bins: usize,
    views: Vec<View>,
    level: Level,
    /// A slice as [`Lines`]: its columns, and its rows.
    lines: [Vec<f32>; 2],
}

impl Fan {
    /// `geometry` is one slice and one row, at z = 0.
    pub fn new(geometry: &Geometry, level: Level) -> Self {
        let [_, rows, columns] = geometry.shape;
        Self {
            shape: [rows, columns],
            bins: geometry.detector[1],
            views: geometry.views(),
            level,
            lines: [vec![], vec![]],
        }
    }

    /// Projects a (slice, row, column) `volume` into a (view, slice, bin) `sinogram`.
    pub fn forward(&mut self, volume: &[f32], views: &[usize], sinogram: &mut [f32]) {
        let ([rows, columns], level) = (self.shape, self.level);
        let (slices, strides) = (volume.len() / (rows * columns), self.shape.map(|len| len + 1 + PAD));
        for (index, slice) in volume.chunks(rows * columns).enumerate() {
            let [by_column, by_row] = &mut self.lines;
            by_column.clear();
            by_column.resize(columns * strides[0], 0.0);
            by_row.resize(rows * strides[1], 0.0);
            let from = matrix(slice, self.shape, columns);
            level.run(AddTransposed { from, to: matrix_mut(&mut by_column[1..], [columns, rows], strides[0]) });
            matrix_mut(&mut by_row[1..], self.shape, strides[1]).assign(&from);
            let lines =
                [0, 1].map(|axis| Lines { values: &self.lines[axis], stride: strides[axis], len: self.shape[axis] });
            let tasks = sinogram.chunks_mut(slices * self.bins).zip(views).map(|(frame, &view)| Forward {
                lines,
                view: &self.views[view],
                bins: &mut frame[index * self.bins..][..self.bins],
            });
            threads::each(slice.len() * views.len() / 2, tasks, |task| level.run(task));
        }
    }

    /// Adds the transpose of [`Fan::forward`] to `volume`.
    pub fn back(&self, views: &[usize], sinogram: &[f32], volume: &mut [f32]) {
        self.sweep::<true>(views, sinogram, volume);
    }

    /// Adds to each voxel the value where it falls on the detector, over its squared depth, as FBP needs.
    pub fn interpolate(&self, views: &[usize], sinogram: &[f32], volume: &mut [f32]) {
        self.sweep::<false>(views, sinogram, volume);
    }

    fn sweep<const MATCHED: bool>(&self, views: &[usize], sinogram: &[f32], volume: &mut [f32]) {
        let [rows, columns] = self.shape;
        let frame_len = volume.len() / (rows * columns) * self.bins;
        for (views, frames) in views.chunks(SWEEP).zip(sinogram.chunks(SWEEP * frame_len)) {
            let mut shadows: Vec<_> = views.iter().map(|&view| Shadow::new(&self.views[view], self.bins)).collect();
            for (index, slice) in volume.chunks_mut(rows * columns).enumerate() {
                for (shadow, frame) in shadows.iter_mut().zip(frames.chunks(frame_len)) {
                    let values = &mut shadow.values[PAD..][..self.bins];
                    values.copy_from_slice(&frame[index * self.bins..][..self.bins]);
                    if MATCHED {
                        shadow.view.scale_by_lengths(0, values);
                    }
                }
                let bands = slice.chunks_mut(BAND * columns).zip((0..).step_by(BAND));
                let tasks =
                    bands.map(|(band, first_row)| Back::<MATCHED> { shadows: &shadows, band, first_row, columns });
                threads::each(rows * columns * views.len() / 2, tasks, |task| self.level.run(task));
            }
        }
    }
}

struct Forward<'a> {
    lines: [Lines<'a>; 2],
    view: &'a View,
    bins: &'a mut [f32],
}

impl Kernel for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let tracks: Vec<Track> = (0..self.bins.len()).map(|bin| self.view.track(bin)).collect();
        let mut done = 0;
        for packet in tracks.chunk_by(|a, b| a.axis == b.axis).flat_map(|alike| alike.chunks(S::LANES)) {
            let (lines, count) = (&self.lines[packet[0].axis], self.lines[1 - packet[0].axis].len);
            let (mut starts, mut slopes, mut sums) = ([0.0; MAX_LANES], [0.0; MAX_LANES], [0.0; MAX_LANES]);
            let (mut first, mut end) = (count, 0);
            for lane in 0..S::LANES {
                let track = packet[lane.min(packet.len() - 1)];
                (starts[lane], slopes[lane]) = ((track.start + 1.0) as f32, track.slope as f32);
                let planes = track.planes(lines.len, count);
                if !planes.is_empty() {
                    (first, end) = (first.min(planes.start), end.max(planes.end));
                }
            }
            if first < end {
                let ends = [[starts[0], slopes[0]], [starts[S::LANES - 1], slopes[S::LANES - 1]]];
                simd.store(&mut sums, lines.sum(simd, first..end, [simd.load(&starts), simd.load(&slopes)], ends));
            }
            self.bins[done..][..packet.len()].copy_from_slice(&sums[..packet.len()]);
            done += packet.len();
        }
        self.view.scale_by_lengths(0, self.bins);
    }
}

/// One view's row. A voxel that falls on bin u lies depth `steepness[j]` |j - u| voxels from ray j,
/// along the line in which that ray interpolates.
struct Shadow<'a> {
    view: &'a View,
    values: Vec<f32>,
    steepness: Vec<f32>,
    /// The widest triangle's half-width, at depth 1.
    half_width: f32,
}

impl<'a> Shadow<'a> {
    fn new(view: &'a View, bins: usize) -> Self {
        let (ray, across) = (view.direction.corner, step(view.origin.across, 1.0, view.direction.across));
        let area = (ray[0] * across[1] - ray[1] * across[0]).abs();
        let pace = |bin: usize| {
            let [x, y, _] = view.direction.at(0.0, bin as f64);
            x.abs().max(y.abs())
        };
        let steepness = (0..bins + 2 * PAD).map(|i| (area / pace(i.clamp(PAD, PAD + bins - 1) - PAD)) as f32).collect();
        Self {
            view,
            values: vec![0.0; bins + 2 * PAD],
            steepness,
            half_width: (pace(0).max(pace(bins - 1)) / area) as f32,
        }
    }
}

struct Back<'a, const MATCHED: bool> {
    shadows: &'a [Shadow<'a>],
    band: &'a mut [f32],
    first_row: usize,
    columns: usize,
}

/// Where a tile falls in one view, from entry `origin` of its row: the position times the depth,
/// and the depth, each at the first voxel, for each column and for each row.
#[derive(Clone, Copy)]
struct Placed {
    origin: i32,
    scaled: [f32; 3],
    depth: [f32; 3],
    /// The highest position; the lowest is from 0 to 1.
    span: f32,
    /// Of the widest triangle that reaches it.
    half_width: f32,
}

impl<const MATCHED: bool> Kernel for Back<'_, MATCHED> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (height, columns) = (S::LANES / 2, self.columns);
        let (mut tiles, mut places) = (Vec::new(), Vec::new());
        for (rows, row) in self.band.chunks_mut(height * columns).zip((self.first_row..).step_by(height)) {
            tiles.clear();
            tiles.resize(columns.div_ceil(S::LANES), [simd.splat(0.0); BAND]);
            for shadow in self.shadows {
                shadow.place::<S>([row, row + rows.len() / columns - 1], columns, &mut places);
                for (sums, placed) in tiles.iter_mut().zip(&places) {
                    let taps = if MATCHED { taps_under(placed.half_width) } else { 2 };
                    match (is_near::<S>(placed.span, taps), taps) {
                        (true, 2) => Self::add_tile::<S, true>(simd, shadow, placed, 2, sums),
                        (true, 3) => Self::add_tile::<S, true>(simd, shadow, placed, 3, sums),
                        (true, _) => Self::add_tile::<S, true>(simd, shadow, placed, taps, sums),
                        (false, _) => Self::add_tile::<S, false>(simd, shadow, placed, taps, sums),
                    }
                }
            }
            for (index, voxels) in rows.chunks_mut(columns).enumerate() {
                for (voxels, sums) in voxels.chunks_mut(S::LANES).zip(&tiles) {
                    let mut terms = [0.0; MAX_LANES];
                    simd.store(&mut terms, sums[index]);
                    voxels.iter_mut().zip(terms).for_each(|(voxel, term)| *voxel += term);
                }
            }
        }
    }
}

impl Shadow<'_> {
    /// Places each tile between two rows of voxels. A tile's corners bound it, and neighbours share theirs.
    #[inline(always)]
    fn place<S: Simd>(&self, rows: [usize; 2], columns: usize, places: &mut Vec<Placed>) {
        let ([_, bins, depths], last) = (self.view.matrix, (self.steepness.len() - 1) as f32);
        let ([_, bin, depth], height) = (self.view.apply([0.0, rows[0] as f64, 0.0]), (rows[1] - rows[0]) as f64);
        let (lesser, greater) =
            (|a: f32, b: f32| if a < b { a } else { b }, |a: f32, b: f32| if a > b { a } else { b });
        let mut before = [0.0; 3];
        places.clear();
        for edge in 0..=columns.div_ceil(S::LANES) {
            let x = f64::from((edge * S::LANES).min(columns - 1) as i32);
            let (top, top_inverse) = (bin + x * bins[0], 1.0 / (depth + x * depths[0]) as f32);
            let inverse = 1.0 / (depth + x * depths[0] + height * depths[1]) as f32;
            let ends = [top as f32 * top_inverse, (top + height * bins[1]) as f32 * inverse];
            let here = [lesser(ends[0], ends[1]), greater(ends[0], ends[1]), greater(top_inverse, inverse)];
            let [low, high, nearness] = std::mem::replace(&mut before, here);
            if edge == 0 {
                continue;
            }
            let (low, high, nearness) = (lesser(low, here[0]), greater(high, here[1]), greater(nearness, here[2]));
            // The steepness has one peak, so it is least at an end of the rays that can reach the tile.
            let steepness = |bin: f32| self.steepness[lesser(bin + PAD as f32, last) as u32 as usize];
            let reach = self.half_width * nearness + 1.0;
            let half_width = nearness / lesser(steepness(low - reach), steepness(high + reach));
            let (x, origin) = (f64::from(((edge - 1) * S::LANES) as i32), greater(lesser(low, 1e6), -1e6).floor());
            let relative = |bin: f64, depth: f64| (bin - f64::from(origin) * depth) as f32;
            let (bin, depth) = (bin + x * bins[0], depth + x * depths[0]);
            places.push(Placed {
                origin: origin as i32 + PAD as i32,
                scaled: [relative(bin, depth), relative(bins[0], depths[0]), relative(bins[1], depths[1])],
                depth: [depth as f32, depths[0] as f32, depths[1] as f32],
                span: high - origin,
                half_width,
            });
        }
    }
}

impl<const MATCHED: bool> Back<'_, MATCHED> {
    #[inline(always)]
    fn add_tile<S: Simd, const NEAR: bool>(
        simd: S,
        shadow: &Shadow<'_>,
        placed: &Placed,
        taps: usize,
        sums: &mut [S::Floats; BAND],
    ) {
        let len = shadow.values.len();
        if placed.origin as f32 + placed.span + (taps as i32 as f32) < 0.0 || placed.origin > (len + taps) as i32 {
            return;
        }
        let values = Window::<S, NEAR>::new(simd, &shadow.values, placed.origin, 0.0, taps);
        let steepness = Window::<S, NEAR>::new(simd, &shadow.steepness[..len], placed.origin, 0.0, taps);
        let mut scaled = lanes(simd).mul_add(simd.splat(placed.scaled[1]), simd.splat(placed.scaled[0]));
        let mut depth = lanes(simd).mul_add(simd.splat(placed.depth[1]), simd.splat(placed.depth[0]));
        for sum in &mut sums[..S::LANES / 2] {
            let value = triangle(
                simd,
                scaled / depth,
                taps,
                #[inline(always)]
                |bin| (values.at(simd, bin), if MATCHED { depth * steepness.at(simd, bin) } else { simd.splat(1.0) }),
            );
            *sum = *sum + if MATCHED { value } else { value / (depth * depth) };
            (scaled, depth) = (scaled + simd.splat(placed.scaled[2]), depth + simd.splat(placed.depth[2]));
        }
    }
}
