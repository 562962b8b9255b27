//! Filtered back projection for parallel beams (Kak and Slaney, chapter 3).

use std::f64::consts::PI;
use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};
use serde::{Deserialize, Serialize};

use super::parallel::{Geometry, Projector};
use super::sinogram::{despeckle, fill_gaps};
use super::stack::Resampling;
use crate::field::DataField;
use crate::parallel::threads;
use crate::simd::Level;

/// Views filtered and back-projected together.
const BATCH: usize = 32;

/// The window on the ramp filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Filter {
    Ramp,
    #[default]
    SheppLogan,
    Hann,
}

pub struct Fbp<'a> {
    pub geometry: &'a Geometry,
    pub filter: Filter,
    /// The sample is wider than the detector, so rows do not fall to zero at their ends.
    pub truncated: bool,
    /// Outliers are expected.
    pub robust: bool,
    pub rows_to_slices: Option<Resampling>,
}

/// The angle that each view stands for: half the gaps to its neighbours, over half a turn. A gap
/// far wider than the others is a missing wedge, which its edge views must not stand for.
fn angular_weights(angles: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = angles.iter().map(|angle| angle.rem_euclid(PI)).zip(0..).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0));
    let next = |i: usize| order.get(i + 1).map_or(order[0].0 + PI, |view| view.0);
    let gaps: Vec<_> = (0..order.len()).map(|i| next(i) - order[i].0).collect();
    let mut sorted = gaps.clone();
    sorted.sort_by(f64::total_cmp);
    let limit = sorted.iter().rev().nth(1).filter(|&&second| second > 1e-9).map_or(PI, |second| 3.0 * second);
    let mut weights = vec![0.0; angles.len()];
    for (i, gap) in gaps.iter().enumerate() {
        let half = if *gap > limit { limit / 6.0 } else { gap / 2.0 };
        weights[order[i].1] += half;
        weights[order[(i + 1) % order.len()].1] += half;
    }
    weights
}

/// The band-limited ramp, sampled in space so that it leaves no offset, and windowed.
struct Ramp {
    response: Vec<f32>,
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
}

impl Ramp {
    /// `cutoff` is the highest frequency kept, in cycles a bin.
    fn new(width: usize, pixel_size: f64, filter: Filter, cutoff: f64) -> Self {
        let len = (2 * width).next_power_of_two();
        let mut planner = FftPlanner::new();
        let (forward, inverse) = (planner.plan_fft_forward(len), planner.plan_fft_inverse(len));
        let tap = |i: usize| match i.min(len - i) {
            0 => 0.25,
            n if n % 2 == 1 => -(PI * n as f64).powi(-2),
            _ => 0.0,
        };
        let mut spectrum: Vec<_> = (0..len).map(|i| Complex32::from(tap(i) as f32)).collect();
        forward.process(&mut spectrum);
        let window = |i: usize| {
            let phase = PI / 2.0 * i.min(len - i) as f64 / (len as f64 * cutoff);
            match filter {
                _ if phase > PI / 2.0 + 1e-9 => 0.0,
                Filter::SheppLogan if phase > 0.0 => phase.sin() / phase,
                Filter::Hann => phase.cos().powi(2),
                _ => 1.0,
            }
        };
        let response =
            spectrum.iter().enumerate().map(|(i, z)| z.re * (window(i) / (len as f64 * pixel_size)) as f32).collect();
        Self { response, forward, inverse }
    }

    /// Filters rows of `width` in place, two at a time as the parts of one complex signal.
    fn apply(&self, rows: &mut [f32], width: usize) {
        let mut signal = vec![Complex32::ZERO; self.response.len()];
        let mut scratch =
            vec![Complex32::ZERO; self.forward.get_inplace_scratch_len().max(self.inverse.get_inplace_scratch_len())];
        for pair in rows.chunks_mut(2 * width) {
            let (first, second) = pair.split_at_mut(width);
            signal.fill(Complex32::ZERO);
            signal.iter_mut().zip(&*first).for_each(|(z, value)| z.re = *value);
            signal.iter_mut().zip(&*second).for_each(|(z, value)| z.im = *value);
            self.forward.process_with_scratch(&mut signal, &mut scratch);
            signal.iter_mut().zip(&self.response).for_each(|(z, gain)| *z *= gain);
            self.inverse.process_with_scratch(&mut signal, &mut scratch);
            first.iter_mut().zip(&signal).for_each(|(value, z)| *value = z.re);
            second.iter_mut().zip(&signal).for_each(|(value, z)| *value = z.im);
        }
    }
}

impl Fbp<'_> {
    /// Adds the share of `views` to `volume`.
    pub fn add(&self, sinogram: &DataField<f32>, views: &[usize], volume: &mut [f32]) {
        let Geometry { shape, spacing, bins, pixel_size, centre, .. } = *self.geometry;
        // The filtered rows reach past the detector, and voxels in the corners need those tails.
        let radius = (shape[0] as f64 * spacing[0]).hypot(shape[1] as f64 * spacing[1]) / (2.0 * pixel_size);
        let needed = (radius - centre.min(bins as f64 - centre)).clamp(0.0, 2.0 * bins as f64) as usize + 1;
        let extra = if self.truncated { needed.max(bins / 4) } else { needed };
        let width = bins + 2 * extra;
        let projector = Projector::interpolating(
            &Geometry { bins: width, centre: centre + extra as f64, ..self.geometry.clone() },
            Level::current(),
        );
        let ramp = Ramp::new(width, pixel_size, self.filter, 0.5 * (pixel_size / spacing[0].min(spacing[1])).min(1.0));
        let weights = angular_weights(&self.geometry.angles);
        let slices = volume.len() / (shape[0] * shape[1]);
        for views in views.chunks(BATCH) {
            let mut filtered = vec![0.0; views.len() * slices * width];
            let frames = views.iter().map(|&view| (sinogram.block(view), weights[view] as f32));
            threads::each(
                8 * filtered.len(),
                filtered.chunks_mut(slices * width).zip(frames),
                |(rows, (frame, weight))| {
                    for (row, measured) in rows.chunks_mut(width).zip(self.clean(frame, slices).chunks(bins)) {
                        self.extend(measured, weight, row);
                    }
                },
            );
            threads::each(64 * filtered.len(), filtered.chunks_mut(16 * width), |rows| ramp.apply(rows, width));
            projector.back(views, &filtered, volume);
        }
    }

    /// A frame with no gaps or outliers, with one row for each slice.
    fn clean(&self, frame: &[f32], slices: usize) -> Vec<f32> {
        let bins = self.geometry.bins;
        let mut frame = frame.to_vec();
        for row in frame.chunks_mut(bins) {
            fill_gaps(row);
            if self.robust {
                despeckle(row);
            }
        }
        let Some(resampling) = &self.rows_to_slices else { return frame };
        let mut resampled = vec![0.0; slices * bins];
        resampling.apply(&frame, bins, false, &mut resampled);
        resampled
    }

    /// Puts the weighted row in the middle of a wider one. A truncated row falls smoothly to zero.
    fn extend(&self, measured: &[f32], weight: f32, row: &mut [f32]) {
        let (bins, extra) = (measured.len(), (row.len() - measured.len()) / 2);
        row[extra..].iter_mut().zip(measured).for_each(|(out, value)| *out = weight * value);
        let taper = if self.truncated { bins / 4 } else { 0 };
        for step in 1..=taper {
            let fall = (PI / 2.0 * step as f64 / taper as f64).cos() as f32;
            row[extra - step] = fall * row[extra];
            row[extra + bins - 1 + step] = fall * row[extra + bins - 1];
        }
    }
}
