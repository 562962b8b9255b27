//! Joseph's projector for a cylindrical scanner.
//!
//! All the lines of one view and radial bin lie in one sheet parallel to the axis. The image is
//! interpolated onto that sheet once, a row of z for each step across the image. The lines of a
//! segment are parallel and evenly spaced, so a vector of them reads consecutive entries of each row,
//! shifted by the segment's slope. Time bins then weigh the same steps.

mod sheet;

use std::f64::consts::PI;

use self::sheet::{Sheet, back, forward};
use super::timing::TimeKernel;
use crate::formats::interfile::Scanner;
use crate::physics::emission::columns::{Columns, Slab};
use crate::physics::emission::{Sampling, ViewProjector, Volume};
use crate::simd::{Level, dispatch};

/// Where a segment's lines lie in a row of the sheet. Heights count half rings from the lowest slab.
struct Comb {
    planes: usize,
    first_plane: usize,
    /// The first line's height at the middle of the scanner.
    height: f32,
    /// The mean ring difference, which is how far a line falls from the middle to its end.
    fall: f32,
    /// Lines a whole ring apart read even or odd heights, so those are stored apart. Height h is
    /// entry `start + (h >> halving) + (h & halving) * odd_offset`.
    start: i32,
    halving: i32,
    odd_offset: i32,
}

pub struct Projector {
    scanner: Scanner,
    columns: Columns,
    sampling: Sampling,
    combs: Vec<Comb>,
    time_kernel: Option<TimeKernel>,
}

/// The distance from the axis of the lines at a radial position, in bins from the first.
pub fn radial_mm(scanner: &Scanner, bin: f64) -> f64 {
    let from_middle = bin - (scanner.bins / 2) as f64;
    match scanner.arc_corrected {
        true => from_middle * scanner.bin_mm,
        false => scanner.radius_mm * (PI * from_middle / scanner.detectors_per_ring as f64).sin(),
    }
}

impl Projector {
    pub fn new(scanner: &Scanner, volume: &Volume, sampling: Sampling, level: Level) -> Self {
        let half_ring = scanner.ring_spacing_mm / 2.0;
        let (mut combs, mut first_plane) = (Vec::new(), 0);
        for segment in &scanner.segments {
            let halving = i32::from(!segment.is_compressed());
            let height = -(((segment.planes - 1) << halving) as f32) / 2.0;
            let fall = (segment.least_difference + segment.greatest_difference) as f32 / 2.0;
            combs.push(Comb { planes: segment.planes, first_plane, height, fall, start: 0, halving, odd_offset: 0 });
            first_plane += segment.planes;
        }
        // A line is as wide as the gap to the next: half a ring if the segment is compressed, else a
        // whole one, which over planes half a ring apart is the weights 1/4, 1/2, 1/4. Interpolating
        // between slabs is exact at any height if their edges are those of the planes.
        let is_whole = |mm: f64| (mm / half_ring - (mm / half_ring).round()).abs() < 1e-3;
        let has_planes_on_rings = (volume.spacing[0] / half_ring - 1.0).abs() < 1e-3 && is_whole(volume.first[0]);
        let mut slabs = Vec::new();
        for halving in [0, 1] {
            let alike = |comb: &Comb| comb.halving == halving;
            let reaches =
                combs.iter().filter(|comb| alike(comb)).map(|comb| (comb.fall.abs() - comb.height).ceil() as i32);
            let Some(reach) = reaches.max() else { continue };
            let top = 2 * reach + i32::from(halving == 1 && has_planes_on_rings);
            for comb in combs.iter_mut().filter(|comb| alike(comb)) {
                (comb.height, comb.start, comb.odd_offset) =
                    (comb.height + top as f32 / 2.0, slabs.len() as i32, reach + 1);
            }
            let heights = (0..=halving).flat_map(|parity| (parity..=top).step_by(1 << halving));
            let width_mm = f64::from(1 << halving) * half_ring;
            slabs.extend(
                heights.map(|height| Slab { centre_mm: f64::from(2 * height - top) / 2.0 * half_ring, width_mm }),
            );
        }
        let (columns, time_kernel) = (Columns::new(volume, &slabs, level), scanner.time_of_flight.map(TimeKernel::new));
        Self { scanner: scanner.clone(), columns, sampling, combs, time_kernel }
    }
}

impl ViewProjector for Projector {
    fn columns(&self) -> &Columns {
        &self.columns
    }

    fn view_len(&self) -> usize {
        self.scanner.time_of_flight.map_or(1, |timing| timing.bins) * self.scanner.planes() * self.scanner.bins
    }

    fn forward(&self, view: usize, columns: &[f32], values: &mut [f32]) {
        dispatch!(self.columns.level, |simd| forward(simd, Sheet::new(self, view), columns, values));
    }

    fn back(&self, view: usize, values: &[f32], columns: &mut [f32]) {
        dispatch!(self.columns.level, |simd| back(simd, Sheet::new(self, view), values, columns));
    }
}
