//! The image as the projectors read it: one column of z after another, so that lines which differ
//! only in z share their transaxial weights and fill a vector.

use super::Volume;
use crate::parallel::threads;
use crate::simd::{Kernel, Level, MAX_LANES, Simd, update};

/// Columns of zeros on each side of the image, so that interpolation needs no test at the edge.
pub const BORDER: usize = 2;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([f32; MAX_LANES]);

/// Zeroed floats that start on a cache line.
#[derive(Default)]
pub struct Aligned(Vec<CacheLine>);

impl Aligned {
    pub fn new(len: usize) -> Self {
        Self(vec![CacheLine([0.0; MAX_LANES]); len.div_ceil(MAX_LANES)])
    }
}

impl std::ops::Deref for Aligned {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        // SAFETY: a cache line is exactly `MAX_LANES` floats, with no padding.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() * MAX_LANES) }
    }
}

impl std::ops::DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len() * MAX_LANES) }
    }
}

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
        threads::each(image.len(), rows, |(y, row)| self.level.run(FillRow { layout: self, image, y, row }));
    }

    /// Adds the transpose of [`Columns::fill`], of the sum of `parts`, to `image`, and zeroes the parts.
    pub fn drain(&self, parts: &mut [Aligned], image: &mut [f32]) {
        let [_, height, width] = self.volume.shape;
        let mut tasks: Vec<_> =
            (0..height).map(|y| DrainRow { layout: self, y, parts: Vec::new(), lines: Vec::new() }).collect();
        let entries = image.len();
        image.chunks_mut(width).enumerate().for_each(|(line, values)| tasks[line % height].lines.push(values));
        for part in parts {
            let (before, rest) = part.split_at_mut(BORDER * self.strides()[0]);
            let (rows, after) = rest.split_at_mut(height * self.strides()[0]);
            before.fill(0.0);
            after.fill(0.0);
            tasks.iter_mut().zip(rows.chunks_mut(self.strides()[0])).for_each(|(task, row)| task.parts.push(row));
        }
        threads::each(entries, tasks.into_iter(), |task| self.level.run(task));
    }
}

struct FillRow<'a> {
    layout: &'a Columns,
    image: &'a [f32],
    y: usize,
    row: &'a mut [f32],
}

impl Kernel for FillRow<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Columns { volume, depth, weights, .. } = self.layout;
        let ([_, height, width], seen) = (volume.shape, volume.seen(self.y));
        let pitch = seen.len().next_multiple_of(MAX_LANES);
        let mut lines = vec![0.0; depth * pitch];
        for &(entry, plane, weight) in weights {
            let source = &self.image[(plane * height + self.y) * width + seen.start..];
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
                    simd.store(&mut self.row[(BORDER + seen.start + x + lane) * depth + z..], vector);
                }
            }
        }
    }
}

struct DrainRow<'a> {
    layout: &'a Columns,
    y: usize,
    parts: Vec<&'a mut [f32]>,
    /// This row of each plane.
    lines: Vec<&'a mut [f32]>,
}

impl Kernel for DrainRow<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let Columns { volume, depth, weights, .. } = self.layout;
        let Some((row, others)) = self.parts.split_first_mut() else { return };
        for other in others {
            update(row, [other], |sum, [value]| sum + value);
            other.fill(0.0);
        }
        let seen = volume.seen(self.y);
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
            update(&mut self.lines[plane][seen.clone()], [&lines[entry * pitch..]], move |sum, [value]| {
                sum + weight * value
            });
        }
    }
}
