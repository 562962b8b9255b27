//! The blur of a parallel-hole collimator, which widens with the distance from it.
//!
//! Variances add, so the wide blur of a far layer is a narrow one applied many times. Activity is
//! sorted into bands, each one step of variance further than the last, and the bands are summed from
//! far to near with one three-point blur between each two.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::formats::interfile::Camera;
use crate::simd::update;

/// The `[problem.collimator]` table: a Gaussian of standard deviation `sigma_mm + slope x distance`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Collimator {
    /// The blur's standard deviation at the camera.
    pub sigma_mm: f64,
    /// Its growth for each mm from the camera.
    pub slope: f64,
}

impl Collimator {
    pub fn deviation_mm(&self, distance_mm: f64) -> f64 {
        self.sigma_mm + self.slope * distance_mm.max(0.0)
    }

    /// The most that any view blurs a point within `reach_mm` of the axis.
    pub fn widest_deviation_mm(&self, camera: &Camera, reach_mm: f64) -> f64 {
        self.deviation_mm(camera.radii_mm.iter().copied().fold(0.0, f64::max) + reach_mm)
    }
}

/// A detector with a margin all round, stored as one column of rows after another.
pub struct Diffusion {
    /// In mm^2. It is a third of the finer pixel's square, at which the three-point kernel also has
    /// a Gaussian's fourth moment.
    pub step_variance: f64,
    /// Bins, and rows, on each side that hold what strays off the detector and may come back.
    pub margins: [usize; 2],
    /// Entries in a column, and in all.
    pub pitch: usize,
    pub len: usize,
    /// The outer weight of the kernel across the bins, and along the rows.
    sides: [f32; 2],
}

impl Diffusion {
    /// `depth` is the entries of an image's column, no fewer than the rows.
    pub fn new(camera: &Camera, depth: usize, widest_deviation_mm: f64) -> Self {
        let pixel = [camera.bin_mm, camera.row_mm];
        let step_variance = pixel[0].min(pixel[1]).powi(2) / 3.0;
        let margins = pixel.map(|mm| (2.0 * widest_deviation_mm / mm).ceil() as usize + 1);
        let pitch = depth + 2 * margins[1];
        let sides = pixel.map(|mm| (step_variance / (2.0 * mm * mm)) as f32);
        Self { step_variance, margins, pitch, len: (camera.bins + 2 * margins[0]) * pitch, sides }
    }

    /// Blurs by one step, with zeros beyond the margins. It is its own transpose.
    #[inline(always)]
    pub fn step(&self, detector: &mut [f32], padded: &mut Vec<f32>) {
        let blur = |side: f32| {
            move |value: f32, [before, after]: [f32; 2]| (1.0 - 2.0 * side) * value + side * (before + after)
        };
        padded.resize(self.len + 2 * self.pitch, 0.0);
        padded[self.pitch..][..self.len].copy_from_slice(detector);
        update(detector, [&padded[..], &padded[2 * self.pitch..]], blur(self.sides[0]));
        // Each column's two ends stay zero, so that all can be blurred as one line.
        padded[self.pitch..][..self.len].copy_from_slice(detector);
        update(detector, [&padded[self.pitch - 1..], &padded[self.pitch + 1..]], blur(self.sides[1]));
        for column in detector.chunks_exact_mut(self.pitch) {
            (column[0], column[self.pitch - 1]) = (0.0, 0.0);
        }
    }
}
