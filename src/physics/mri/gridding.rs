//! Kaiser-Bessel interpolation between a twice oversampled k-space grid and samples anywhere
//! (Beatty, Nishimura and Pauly, 2005).

use std::f64::consts::PI;

use num_complex::Complex32;

use super::wide::{WIDTH, Wide};
use crate::simd::vectorised;

/// Each window's width in grid points, and the relative l2 error that it stays below.
pub const ACCURACIES: [(usize, f64); 3] = [(4, 1e-3), (6, 2e-5), (8, 2e-6)];
/// Entries of the window's table for each grid point.
const TABLE_STEPS: usize = 2048;
/// Samples are visited in tiles of this many grid points a side, which stay in cache.
const TILE: u32 = 32;
const DENSITY_ITERATIONS: usize = 20;

/// The oversampled grid for an image: a length that transforms quickly and holds whole groups.
pub fn oversampled(shape: [usize; 3]) -> [usize; 3] {
    let is_smooth = |&len: &usize| {
        let without = |len: usize, factor: usize| {
            (0..32).fold(len, |len, _| if len.is_multiple_of(factor) { len / factor } else { len })
        };
        [2, 3, 5].into_iter().fold(len, without) == 1
    };
    let padded = |len: usize| (2 * len..).filter(|len| len.is_multiple_of(WIDTH)).find(is_smooth).unwrap_or(len);
    [if shape[0] == 1 { 1 } else { padded(shape[0]) }, padded(shape[1]), padded(shape[2])]
}

/// I0(beta sqrt(1 - (2 t / width)^2)), scaled to an area of 1.
#[derive(Clone, Copy)]
pub struct Window {
    pub width: usize,
}

impl Window {
    fn beta(self) -> f64 {
        PI * ((0.75 * self.width as f64).powi(2) - 0.8).sqrt()
    }

    /// Its Fourier transform, at a frequency in cycles for each grid point.
    pub fn spectrum(self, frequency: f64) -> f64 {
        let root = (self.beta().powi(2) - (PI * self.width as f64 * frequency).powi(2)).sqrt();
        (root.sinh() / root) / (self.beta().sinh() / self.beta())
    }

    /// Its values from one end to just past the other.
    fn table(self) -> Vec<f32> {
        let (steps, beta) = (self.width * TABLE_STEPS, self.beta());
        let value = |step: usize| {
            let quarter_square = beta * beta * (1.0 - (2.0 * step as f64 / steps as f64 - 1.0).powi(2)) / 4.0;
            let bessel = (1..40).rev().fold(1.0, |tail, k| 1.0 + tail * quarter_square / f64::from(k * k));
            (bessel * beta / (self.width as f64 * beta.sinh())) as f32
        };
        (0..steps + 2).map(value).collect()
    }
}

/// The grid is stored as (x, z, y), since a group has y in its lanes. Each row repeats its start
/// after its end, so that a window is always one run of memory.
pub struct Gridding {
    padded: [usize; 3],
    width: usize,
    /// For each sample in the order of visiting: its number, and its window's corner as (z, y, x).
    corners: Vec<(u32, [u32; 3])>,
    /// Its weights along x, y and, in a volume, z.
    weights: Vec<f32>,
}

/// Calls a method with its window's width, twice that, and its depth along z, as constants.
macro_rules! for_window {
    ($gridding:ident.$method:ident($($argument:expr),+)) => {
        match ($gridding.width, $gridding.padded[0]) {
            (4, 1) => $gridding.$method::<4, 8, 1>($($argument),+),
            (4, _) => $gridding.$method::<4, 8, 4>($($argument),+),
            (6, 1) => $gridding.$method::<6, 12, 1>($($argument),+),
            (6, _) => $gridding.$method::<6, 12, 6>($($argument),+),
            (_, 1) => $gridding.$method::<8, 16, 1>($($argument),+),
            _ => $gridding.$method::<8, 16, 8>($($argument),+),
        }
    };
}

impl Gridding {
    /// `points` are (z, y, x), in cycles across the image.
    pub fn new(shape: [usize; 3], points: &[[f32; 3]], window: Window) -> Self {
        let (padded, width, table) = (oversampled(shape), window.width, window.table());
        let edge = |sample: u32, axis: usize| {
            f64::from(points[sample as usize][axis]) * padded[axis] as f64 / shape[axis] as f64 - width as f64 / 2.0
        };
        let corner = |sample: u32| {
            [0, 1, 2].map(|axis| (edge(sample, axis).ceil() as i64).rem_euclid(padded[axis] as i64) as u32)
        };
        let mut corners: Vec<_> = (0..points.len() as u32).map(|sample| (sample, corner(sample))).collect();
        corners.sort_by_key(|(_, [z, y, x])| [x / TILE, z / TILE, y / TILE]);
        let axes = &[2, 1, 0][..2 + usize::from(padded[0] > 1)];
        let mut weights = Vec::with_capacity(points.len() * axes.len() * width);
        for &(sample, _) in &corners {
            for &axis in axes {
                let edge = edge(sample, axis);
                let step = (edge.ceil() - edge) * TABLE_STEPS as f64;
                let (first, fraction) = (step as usize, (step - (step as usize) as f64) as f32);
                let at = |i: usize| table[i] + fraction * (table[i + 1] - table[i]);
                weights.extend((0..width).map(|point| at(first + point * TABLE_STEPS)));
            }
        }
        Self { padded, width, corners, weights }
    }

    /// Entries between rows.
    fn pitch(&self) -> usize {
        self.padded[1] + WIDTH / 2
    }

    pub fn grid_len(&self) -> usize {
        self.padded[2] * self.padded[0] * self.pitch()
    }

    /// Where a group's sixteen lines start at each frequency along x.
    fn starts(&self, group: usize) -> impl Iterator<Item = usize> {
        let (line, rows) = (group * WIDTH, self.padded[1]);
        (line / rows * self.pitch() + line % rows..).step_by(self.padded[0] * self.pitch())
    }

    /// Copies a group into the grid. `places` says where the group has each frequency along x.
    pub fn put(&self, index: usize, group: &[Wide], places: &[usize], grid: &mut [Complex32]) {
        vectorised(
            #[inline(always)]
            || {
                for (start, &place) in self.starts(index).zip(places) {
                    let values: [_; WIDTH] = std::array::from_fn(|lane| group[place].get(lane));
                    grid[start..][..WIDTH].copy_from_slice(&values);
                }
            },
        );
    }

    /// The reverse of [`Gridding::put`].
    pub fn take(&self, index: usize, group: &mut [Wide], places: &[usize], grid: &[Complex32]) {
        vectorised(
            #[inline(always)]
            || {
                for (start, &place) in self.starts(index).zip(places) {
                    let values = &grid[start..][..WIDTH];
                    group[place] = Wide([
                        std::array::from_fn(|lane| values[lane].re),
                        std::array::from_fn(|lane| values[lane].im),
                    ]);
                }
            },
        );
    }

    pub fn interpolate(&self, grid: &mut [Complex32], samples: &mut [Complex32]) {
        grid.chunks_mut(self.pitch()).for_each(|row| row.copy_within(..self.width, self.padded[1]));
        for_window!(self.gather(bytemuck::cast_slice(grid), samples));
    }

    /// Overwrites the grid with the adjoint of [`Gridding::interpolate`].
    pub fn spread(&self, samples: &[Complex32], grid: &mut [Complex32]) {
        grid.fill(Complex32::ZERO);
        for_window!(self.scatter(samples, bytemuck::cast_slice_mut(grid)));
        for row in grid.chunks_mut(self.pitch()) {
            let (start, repeat) = row.split_at_mut(self.padded[1]);
            start.iter_mut().zip(repeat).for_each(|(value, more)| *value += *more);
        }
    }

    /// Calls `visit(the first real number of a row, its weight)` on each row of a sample's window.
    #[inline(always)]
    fn rows<const W: usize, const DEPTH: usize>(
        &self,
        corner: [u32; 3],
        weights: &[f32],
        mut visit: impl FnMut(usize, f32),
    ) {
        let ([z, y, x], [planes, _, columns]) = (corner.map(|index| index as usize), self.padded);
        let wrap = |index: usize, len: usize| if index < len { index } else { index - len };
        for i in 0..W {
            for j in 0..DEPTH {
                let (row, weight) = match DEPTH {
                    1 => (wrap(x + i, columns), weights[i]),
                    _ => (wrap(x + i, columns) * planes + wrap(z + j, planes), weights[i] * weights[2 * W + j]),
                };
                visit(2 * (row * self.pitch() + y), weight);
            }
        }
    }

    fn gather<const W: usize, const RUN: usize, const DEPTH: usize>(&self, grid: &[f32], samples: &mut [Complex32]) {
        vectorised(
            #[inline(always)]
            || {
                for (&(sample, corner), weights) in
                    self.corners.iter().zip(self.weights.chunks_exact(W * DEPTH.min(2) + W))
                {
                    let mut sums = [0.0; RUN];
                    self.rows::<W, DEPTH>(
                        corner,
                        weights,
                        #[inline(always)]
                        |start, weight| {
                            let row = &grid[start..][..RUN];
                            sums = std::array::from_fn(|i| sums[i] + weight * row[i]);
                        },
                    );
                    // Summed from memory, or the compiler narrows the loop above to pairs.
                    let sums = std::hint::black_box(sums);
                    samples[sample as usize] =
                        (0..W).map(|i| Complex32::new(sums[2 * i], sums[2 * i + 1]) * weights[W + i]).sum();
                }
            },
        );
    }

    fn scatter<const W: usize, const RUN: usize, const DEPTH: usize>(&self, samples: &[Complex32], grid: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                for (&(sample, corner), weights) in
                    self.corners.iter().zip(self.weights.chunks_exact(W * DEPTH.min(2) + W))
                {
                    let parts = [samples[sample as usize].re, samples[sample as usize].im];
                    let run: [f32; RUN] = std::array::from_fn(|i| parts[i % 2] * weights[W + i / 2]);
                    self.rows::<W, DEPTH>(
                        corner,
                        weights,
                        #[inline(always)]
                        |start, weight| {
                            let row = &mut grid[start..][..RUN];
                            let sums: [f32; RUN] = std::array::from_fn(|i| row[i] + weight * run[i]);
                            row.copy_from_slice(&sums);
                        },
                    );
                }
            },
        );
    }

    /// The area of k-space that each sample stands for, by Pipe and Menon's iteration (1999). A
    /// Cartesian sample's would be 1.
    pub fn areas(&self, shape: [usize; 3]) -> Vec<f32> {
        let mut grid = vec![Complex32::ZERO; self.grid_len()];
        let mut areas = vec![Complex32::ONE; self.corners.len()];
        let mut blurred = areas.clone();
        for _ in 0..DENSITY_ITERATIONS {
            self.spread(&areas, &mut grid);
            self.interpolate(&mut grid, &mut blurred);
            areas.iter_mut().zip(&blurred).for_each(|(area, blurred)| area.re /= blurred.re);
        }
        let cell: f32 = (0..3).map(|axis| shape[axis] as f32 / self.padded[axis] as f32).product();
        areas.iter().map(|area| area.re * cell).collect()
    }
}
