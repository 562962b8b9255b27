//! Time of flight: how likely a decay at each place on a line is to be counted in each time bin.

use std::ops::Range;

use crate::formats::interfile::TimeOfFlight;
use crate::physics::emission::FWHM_PER_DEVIATION;

/// Half the speed of light.
const MM_PER_PS: f64 = 0.149_896_229;
/// The Gaussian is cut at this many standard deviations, which loses 6e-5 of it.
const CUT: f64 = 4.0;
/// Entries of the table in one standard deviation.
const FINENESS: f64 = 128.0;

/// A Gaussian of the timing resolution, integrated over a bin.
pub struct TimeKernel {
    bins: usize,
    bin_mm: f64,
    deviation_mm: f64,
    /// The Gaussian's integral from -`CUT` on.
    integral: Vec<f32>,
}

/// The weights of a line's steps in each time bin.
#[derive(Default)]
pub struct TimeWeights {
    /// The steps that each bin sees, and where their weights start.
    pub bins: Vec<(Range<usize>, usize)>,
    pub weights: Vec<f32>,
}

impl TimeWeights {
    /// Without time of flight: one bin, that sees every step.
    pub fn set_uniform(&mut self, steps: usize) {
        self.bins.clear();
        self.bins.push((0..steps, 0));
        self.weights.resize(steps, 1.0);
    }
}

impl TimeKernel {
    pub fn new(timing: TimeOfFlight) -> Self {
        let mut integral = vec![0.0];
        for cell in 0..(2.0 * CUT * FINENESS) as usize {
            let middle = (cell as f64 + 0.5) / FINENESS - CUT;
            integral.push(integral[cell] + (-0.5 * middle * middle).exp());
        }
        let total = integral[integral.len() - 1];
        Self {
            bins: timing.bins,
            bin_mm: timing.bin_ps * MM_PER_PS,
            deviation_mm: timing.fwhm_ps * MM_PER_PS / FWHM_PER_DEVIATION,
            integral: integral.iter().map(|sum| (sum / total) as f32).chain([1.0]).collect(),
        }
    }

    #[inline(always)]
    fn integral_to(&self, cell: f32) -> f32 {
        let cell = cell.clamp(0.0, (2.0 * CUT * FINENESS) as f32);
        let (below, above) = (self.integral[cell as u32 as usize], self.integral[cell as u32 as usize + 1]);
        below + (cell - cell.floor()) * (above - below)
    }

    /// The weights of `steps` places that start at `first_mm` and are `step_mm` apart, perhaps backwards.
    #[inline(always)]
    pub fn weigh(&self, first_mm: f64, step_mm: f64, steps: usize, out: &mut TimeWeights) {
        let (reach, cells_per_mm) = (self.bin_mm / 2.0 + CUT * self.deviation_mm, FINENESS / self.deviation_mm);
        let [inner, outer] = [1.0, -1.0].map(|side| (side * self.bin_mm / 2.0 * cells_per_mm + CUT * FINENESS) as f32);
        out.bins.clear();
        out.weights.clear();
        for bin in 0..self.bins {
            let centre = ((bin as f64 - (self.bins / 2) as f64) * self.bin_mm - first_mm) / step_mm;
            let end = ((centre + reach / step_mm.abs() + 1.0) as usize).min(steps);
            let seen = ((centre - reach / step_mm.abs()).ceil() as usize).min(end)..end;
            out.bins.push((seen.clone(), out.weights.len()));
            let (centre, cells_per_step) = (centre as f32, (step_mm.abs() * cells_per_mm) as f32);
            // Taken in the lower tail, where a small weight is not a difference of two numbers near 1.
            let start = out.weights.len();
            out.weights.resize(start + seen.len(), 0.0);
            for (weight, step) in out.weights[start..].iter_mut().zip(seen.start as i32..) {
                let apart = (step as f32 - centre).abs() * cells_per_step;
                *weight = self.integral_to(inner - apart) - self.integral_to(outer - apart);
            }
        }
    }
}
