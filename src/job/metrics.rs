//! Measures of a solution, alone and against a reference.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ssim::ssim;
use crate::Real;
use crate::field::{Field, Grid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// |x - reference| / |reference|
    Error,
    /// The mean absolute error.
    Mae,
    /// The root mean square error over the reference's range.
    Nrmse,
    /// In dB, with the reference's range as the peak.
    Psnr,
    Ssim,
    Mean,
    Std,
    Min,
    Max,
}

impl Metric {
    pub fn needs_reference(self) -> bool {
        matches!(self, Self::Error | Self::Mae | Self::Nrmse | Self::Psnr | Self::Ssim)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// This rank's part of the result; for a complex one, its modulus.
pub fn moduli<T: Real>(field: &Field<T>) -> impl Iterator<Item = T> {
    let (mut parts, is_complex) = (field.visible(), field.grid().components == 2);
    std::iter::from_fn(move || if is_complex { Some(parts.next()?.hypot(parts.next()?)) } else { parts.next() })
}

pub fn picture<T: Real>(field: &Field<T>) -> Vec<T> {
    let mut values = Vec::with_capacity(field.grid().local_voxels());
    values.extend(moduli(field));
    values
}

fn extremes(values: impl Iterator<Item = f64>, grid: &Grid) -> (f64, f64) {
    let (low, high) =
        values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)));
    (-grid.comm.max(-low), grid.comm.max(high))
}

/// Scales a magnitude image to fit the reference, since its own scale is arbitrary. Collective.
pub fn fit_scale<T: Real>(x: &mut [T], reference: &[T], grid: &Grid) {
    let dot = |other: &[T]| grid.comm.sum(crate::simd::sum_over([x, other], |[a, b]| a.wide() * b.wide()));
    let scale = Some(dot(reference) / dot(x)).filter(|scale| scale.is_finite()).unwrap_or(1.0);
    x.iter_mut().for_each(|value| *value = T::of(scale * value.wide()));
}

/// The metrics of a [`picture`], where `inside` holds or else everywhere. Collective.
pub fn measure<T: Real>(
    metrics: &[Metric],
    grid: &Grid,
    x: &[T],
    reference: Option<&[T]>,
    inside: Option<&[bool]>,
) -> Vec<f64> {
    let reference = reference.unwrap_or(x);
    let pairs =
        || (0..x.len()).filter(|&i| inside.is_none_or(|inside| inside[i])).map(|i| (x[i].wide(), reference[i].wide()));
    let mut sums = [0.0; 5];
    for (x, truth) in pairs() {
        sums.iter_mut()
            .zip([1.0, x, (x - truth).abs(), (x - truth).powi(2), truth * truth])
            .for_each(|(sum, term)| *sum += term);
    }
    grid.comm.sum_all(&mut sums);
    let [count, total, absolute, squared, energy] = sums;
    let (black, white) = extremes(reference.iter().map(|value| value.wide()), grid);
    let (mean, relative_rmse) = (total / count, (squared / count).sqrt() / (white - black));
    let value = |metric: &Metric| match metric {
        Metric::Error => (squared / energy).sqrt(),
        Metric::Mae => absolute / count,
        Metric::Nrmse => relative_rmse,
        Metric::Psnr => -20.0 * relative_rmse.log10(),
        Metric::Ssim => ssim(grid, x, reference, white - black, inside),
        Metric::Mean => mean,
        Metric::Std => (grid.comm.sum(pairs().map(|(x, _)| (x - mean).powi(2)).sum()) / count).sqrt(),
        Metric::Min => extremes(pairs().map(|(x, _)| x), grid).0,
        Metric::Max => extremes(pairs().map(|(x, _)| x), grid).1,
    };
    metrics.iter().map(value).collect()
}
