//! The image as the projectors read it: one column of z after another, so that lines which differ
//! only in z share their transaxial weights and fill a vector.

use super::Volume;
use crate::parallel::threads;
use crate::simd::{Aligned, Level, MAX_LANES, Simd, dispatch, update};

/// Columns of zeros on each side of the image, so that interpolation needs no test at the edge.
pub const BORDER: usize = 2;

/// An entry of a column is the image's mean over a slab of z.
#[derive(Clone, Copy)]
pub struct Slab {
    pub centre_mm: f64,
    pub width_mm: f64,
}

pub struct Columns {
    pub volume: Volume,
    /// Entries in a column, a whole number of the widest vectors.
    pub depth: usize,
    /// (entry, plane, weight)
    weights: Vec<(usize, usize, f32)>,
    pub level: Level,
}

impl Columns {
    pub fn new(volume: &Volume, slabs: &[Slab], level: Level) -> Self {
        let mut weights = Vec::new();
        for (entry, slab) in slabs.iter().enumerate() {
            for plane in 0..volume.shape[0] {
                let apart = volume.position(0, plane) - slab.centre_mm;
                let half = volume.spacing[0] / 2.0;
                let overlap = (apart + half).min(slab.width_mm / 2.0) - (apart - half).max(-slab.width_mm / 2.0);
                let weight = if volume.is_flat { 1.0 } else { overlap / slab.width_mm };
                // Headers round their spacings, which must not leak into a neighbouring plane.
                weights.extend((weight > 1e-4).then_some((entry, plane, weight as f32)));
            }
        }
        Self { volume: volume.clone(), depth: slabs.len().next_multiple_of(MAX_LANES), weights, level }
    }

    /// Entries from a column to the next in y, and in x.
    pub fn strides(&self) -> [usize; 2] {
        [(self.volume.shape[2] + 2 * BORDER) * self.depth, self.depth]
    }

    /// Entries in all the columns, the border included.
    pub fn entries(&self) -> usize {
        (self.volume.shape[1] + 2 * BORDER) * self.strides()[0]
    }

    /// Overwrites all but the border of `columns`. Voxels outside the field of view count as zero.
    pub fn fill(&self, image: &[f32], columns: &mut [f32]) {
        let rows = columns.chunks_mut(self.strides()[0]).skip(BORDER).take(self.volume.shape[1]).enumerate();
        threads::each(image.len(), rows, |(y, row)| dispatch!(self.level, |simd| fill_row(simd, self, image, y, row)));
    }

    /// Adds the transpose of [`Columns::fill`], of the sum of `parts`, to `image`, and zeroes the parts.
    pub fn drain(&self, parts: &mut [Aligned], image: &mut [f32]) {
        let [_, height, width] = self.volume.shape;
        let mut tasks: Vec<_> = (0..height).map(|_| (Vec::new(), Vec::new())).collect();
        let entries = image.len();
        image.chunks_mut(width).enumerate().for_each(|(line, values)| tasks[line % height].1.push(values));
        for part in parts {
            let (before, rest) = part.split_at_mut(BORDER * self.strides()[0]);
            let (rows, after) = rest.split_at_mut(height * self.strides()[0]);
            before.fill(0.0);
            after.fill(0.0);
            tasks.iter_mut().zip(rows.chunks_mut(self.strides()[0])).for_each(|(task, row)| task.0.push(row));
        }
        threads::each(entries, tasks.into_iter().enumerate(), |(y, (parts, planes))| {
            dispatch!(self.level, |simd| drain_row(simd, self, y, parts, planes));
        });
    }
}

#[inline(always)]
fn fill_row<S: Simd>(simd: S, layout: &Columns, image: &[f32], y: usize, row: &mut [f32]) {
    let Columns { volume, depth, weights, .. } = layout;
    let ([_, height, width], seen) = (volume.shape, volume.seen(y));
    let pitch = seen.len().next_multiple_of(MAX_LANES);
    let mut lines = vec![0.0; depth * pitch];
    for &(entry, plane, weight) in weights {
        let source = &image[(plane * height + y) * width + seen.start..];
        update(&mut lines[entry * pitch..][..seen.len()], [source], move |sum, [value]| sum + weight * value);
    }
    for x in (0..seen.len()).step_by(S::LANES) {
        for z in (0..*depth).step_by(S::LANES) {
            let mut square = [simd.splat(0.0); MAX_LANES];
            for (lane, vector) in square.iter_mut().enumerate().take(S::LANES) {
                *vector = simd.load(&lines[(z + lane) * pitch + x..]);
            }
            simd.transpose(&mut square);
            for (lane, &vector) in square.iter().enumerate().take(S::LANES.min(seen.len() - x)) {
                simd.store(&mut row[(BORDER + seen.start + x + lane) * depth + z..], vector);
            }
        }
    }
}

/// `parts` and `planes` hold row `y` of each part and of each plane of the image.
#[inline(always)]
fn drain_row<S: Simd>(simd: S, layout: &Columns, y: usize, mut parts: Vec<&mut [f32]>, mut planes: Vec<&mut [f32]>) {
    let Columns { volume, depth, weights, .. } = layout;
    let Some((row, others)) = parts.split_first_mut() else { return };
    for other in others {
        update(row, [other], |sum, [value]| sum + value);
        other.fill(0.0);
    }
    let seen = volume.seen(y);
    let pitch = seen.len().next_multiple_of(MAX_LANES);
    let mut lines = vec![0.0; depth * pitch];
    for x in (0..seen.len()).step_by(S::LANES) {
        for z in (0..*depth).step_by(S::LANES) {
            let mut square = [simd.splat(0.0); MAX_LANES];
            for (lane, vector) in square.iter_mut().enumerate().take(S::LANES.min(seen.len() - x)) {
                *vector = simd.load(&row[(BORDER + seen.start + x + lane) * depth + z..]);
            }
            simd.transpose(&mut square);
            for (lane, &vector) in square.iter().enumerate().take(S::LANES) {
                simd.store(&mut lines[(z + lane) * pitch + x..], vector);
            }
        }
    }
    row.fill(0.0);
    for &(entry, plane, weight) in weights {
        update(&mut planes[plane][seen.clone()], [&lines[entry * pitch..]], move |sum, [value]| sum + weight * value);
    }
}
