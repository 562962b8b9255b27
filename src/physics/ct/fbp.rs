//! Filtered back projection for parallel and fan beams (Kak and Slaney, chapter 3), and for cone
//! beams (Feldkamp, Davis and Kress, J. Opt. Soc. Am. A 1, 1984).

use std::f64::consts::PI;
use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::divergent::{Cone, Fan, Pose, Rays, dot, norm};
use super::orbit::Orbit;
use super::parallel::{Geometry, Projector};
use super::redundancy::Redundancy;
use super::repair::{despeckle, fill_gaps};
use super::rig::Rig;
use super::split::Share;
use super::stack::Resampling;
use crate::field::{DataField, Grid};
use crate::parallel::threads;
use crate::simd::Level;

/// The most views, and entries, that are filtered and back-projected together.
const BATCH: usize = 32;
const BATCH_ENTRIES: usize = 1 << 24;

/// The window on the ramp filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Filter {
    Ramp,
    #[default]
    SheppLogan,
    Hann,
}

pub(super) struct Fbp<'a> {
    pub rig: &'a Rig,
    pub orbit: &'a Orbit,
    pub grid: &'a Grid,
    pub share: &'a Share,
    pub filter: Filter,
    /// The sample is wider than the detector, so rows do not fall to zero at their ends.
    pub truncated: bool,
    /// Outliers are expected.
    pub robust: bool,
}

/// Adds the filtered frames of some views to a volume.
type BackProjection = Box<dyn FnMut(&[usize], &[f32], &mut [f32])>;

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
    /// Adds the share of `views` to this rank's `volume`. Collective under the slab split.
    pub fn add(&self, sinogram: &DataField<f32>, views: &[usize], volume: &mut [f32]) {
        let (orbit, [rows, bins]) = (self.orbit, self.rig.detector);
        let geometry = self.rig.geometry(self.grid);
        let ([_, height, breadth], [_, dy, dx]) = (geometry.shape, geometry.spacing);
        // The filtered rows reach past the detector, and voxels in the corners need those tails.
        let radius = (height as f64 * dy).hypot(breadth as f64 * dx) / 2.0;
        let spread = orbit.source.map_or(1.0, |[to_axis, _]| (1.0 - (radius / to_axis).powi(2)).max(0.01).sqrt());
        let beyond = radius / (spread * orbit.pitch()) - orbit.centre.min(bins as f64 - orbit.centre);
        let needed = beyond.clamp(0.0, 2.0 * bins as f64) as usize + 2;
        let extra = if self.truncated { needed.max(bins / 4) } else { needed };
        let width = bins + 2 * extra;
        let ramp = Ramp::new(width, orbit.pixel_size, self.filter, 0.5 * (orbit.pitch() / dy.min(dx)).min(1.0));
        let (redundancy, mut back) = (Redundancy::new(orbit, extra), self.back_projection(extra));
        let (own, mut reached) = (self.share.own_rows.clone(), Vec::new());
        for views in views.chunks((BATCH_ENTRIES / (rows * width)).clamp(1, BATCH)) {
            let mut filtered = vec![0.0; views.len() * own.len() * width];
            let frames = views.iter().map(|&view| (view, sinogram.block(view)));
            let (poses, cleaning) = (&self.rig.poses, [self.robust, self.truncated]);
            let first_row = (!self.rig.is_flat).then_some(own.start);
            threads::each(
                8 * filtered.len(),
                filtered.chunks_mut(own.len() * width).zip(frames),
                |(rows, (view, frame))| {
                    let weights = redundancy.weights(view);
                    for (index, (row, measured)) in rows.chunks_mut(width).zip(frame.chunks(bins)).enumerate() {
                        extend(measured, cleaning, row);
                        row.iter_mut().zip(&weights).for_each(|(value, weight)| *value *= weight);
                        slant(&poses[view], orbit, first_row.map_or(0, |first| first + index), extra, row);
                    }
                },
            );
            threads::each(64 * filtered.len(), filtered.chunks_mut(16 * width), |rows| ramp.apply(rows, width));
            match &self.share.exchange {
                Some(exchange) => back(views, exchange.spread(&filtered, width, &mut reached), volume),
                None => back(views, &filtered, volume),
            }
        }
    }

    /// For frames of the rows that this rank's slices reach, with `extra` more columns at each end.
    fn back_projection(&self, extra: usize) -> BackProjection {
        let (Share { slices, rows, .. }, level) = (self.share, Level::current());
        let (geometry, width) = (self.rig.geometry(self.grid).widened(extra), self.rig.detector[1] + 2 * extra);
        if !self.rig.is_flat {
            let mut cone = Cone::new(&geometry.part(slices.clone(), rows.clone()), level);
            return Box::new(move |views, frames, volume| cone.interpolate(views, frames, volume));
        }
        let mut back: BackProjection = if let Some(flat) = self.rig.parallel(self.grid) {
            let projector =
                Projector::interpolating(&Geometry { bins: width, centre: flat.centre + extra as f64, ..flat }, level);
            Box::new(move |views, frames, volume| projector.back(views, frames, volume))
        } else {
            let fan = Fan::new(&geometry, level);
            Box::new(move |views, frames, volume| fan.interpolate(views, frames, volume))
        };
        let [slice_axis, row_axis] = super::stack::axes(self.rig, self.grid);
        let Some(resampling) = Resampling::between(row_axis, slice_axis) else { return back };
        let (resampling, count) = (resampling.part(rows, slices), slices.len());
        Box::new(move |views, frames, volume| {
            let mut by_slice = vec![0.0; views.len() * count * width];
            resampling.apply(frames, width, false, &mut by_slice);
            back(views, &by_slice, volume);
        })
    }
}

/// Puts a row, with no gaps or outliers, in the middle of a wider one. A truncated row falls smoothly to zero.
fn extend(measured: &[f32], [robust, truncated]: [bool; 2], row: &mut [f32]) {
    let (bins, extra) = (measured.len(), (row.len() - measured.len()) / 2);
    let middle = &mut row[extra..][..bins];
    middle.copy_from_slice(measured);
    fill_gaps(middle);
    if robust {
        despeckle(middle);
    }
    let taper = if truncated { bins / 4 } else { 0 };
    for step in 1..=taper {
        let fall = (PI / 2.0 * step as f64 / taper as f64).cos() as f32;
        row[extra - step] = fall * row[extra];
        row[extra + bins - 1 + step] = fall * row[extra + bins - 1];
    }
}

/// Multiplies a widened row by the speed at which the source sweeps across each ray, over the
/// source's distance from the detector. In a cone, that is the cosine weight over the magnification.
fn slant(pose: &Pose, orbit: &Orbit, row: usize, extra: usize, values: &mut [f32]) {
    let (Rays::From([x, y, _]), Some([_, to_detector])) = (pose.rays, orbit.source) else {
        let cosine = orbit.axis_tilt_deg.to_radians().cos() as f32;
        return values.iter_mut().for_each(|value| *value *= cosine);
    };
    for (column, value) in values.iter_mut().enumerate() {
        let ray = pose.direction(row as f64, column as f64 - extra as f64);
        *value *= (-dot([x, y, 0.0], ray) / (norm(ray) * to_detector)) as f32;
    }
}
