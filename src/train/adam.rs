//! Adam (Kingma and Ba, 2015), projected onto the parameters' ranges, on a cosine schedule.

use std::f64::consts::PI;

use crate::network::Parameter;
use crate::simd::{sum_over, update, vectorised};

const DECAYS: [f32; 2] = [0.9, 0.99];
/// The share of the steps over which the learning rate rises.
const WARM_UP: f64 = 0.03;
/// A gradient is cut to this many times the usual length, so that one bad sample cannot undo the rest.
const CLIP: f64 = 3.0;

pub struct Adam {
    /// Running means of the gradient, and of its square.
    pub moments: [Vec<f32>; 2],
}

/// The learning rate of step `step`, from 0, as a share of its peak.
pub fn schedule(step: usize, steps: usize) -> f64 {
    ((step + 1) as f64 / (WARM_UP * steps as f64)).min(1.0) * (1.0 + (PI * step as f64 / steps as f64).cos()) / 2.0
}

impl Adam {
    pub fn new(count: usize) -> Self {
        Self { moments: [vec![0.0; count], vec![0.0; count]] }
    }

    pub fn step(&mut self, parameters: &mut [Parameter], gradient: &[f32], step: usize, rate: f64) {
        let [mean, square] = &mut self.moments;
        let weight = |moment: usize, steps: usize| 1.0 - f64::from(DECAYS[moment]).powf(steps as f64);
        let usual = sum_over([&square[..]], |[square]| square.into()) / weight(1, step);
        let clip = (CLIP * (usual / sum_over([gradient], |[slope]| f64::from(slope).powi(2))).sqrt()).min(1.0);
        let clip = if usual > 0.0 { clip as f32 } else { 1.0 };
        let rate = (rate * weight(1, step + 1).sqrt() / weight(0, step + 1)) as f32;
        vectorised(
            #[inline(always)]
            || {
                update(mean, [gradient], |mean, [slope]| DECAYS[0] * mean + (1.0 - DECAYS[0]) * clip * slope);
                update(square, [gradient], |square, [slope]| {
                    DECAYS[1] * square + (1.0 - DECAYS[1]) * (clip * slope).powi(2)
                });
                let mut first = 0;
                for Parameter { values, range, pace, .. } in parameters {
                    let (length, low, high) = (rate * *pace, *range.start(), *range.end());
                    update(values, [&mean[first..], &square[first..]], |value, [mean, square]| {
                        (value - length * mean / (square.sqrt() + 1e-12)).max(low).min(high)
                    });
                    first += values.len();
                }
            },
        );
    }
}
