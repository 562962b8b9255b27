//! The source's spectrum: a Ricker wavelet, or estimated for each shot and frequency.

use std::f64::consts::{PI, TAU};

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::{Complex32, Complex64};

use crate::physics::Fit;
use crate::real::{narrow, widen};

const MOST_REWEIGHTINGS: usize = 200;
/// Dead traces give Student-t a second minimum at zero, into which wild data can throw the
/// least-squares estimate. So the first reweightings are those of the convex l1 loss.
const L1_STEPS: usize = 6;
const SETTLED: f64 = 1e-6;

/// The spectrum of a Ricker wavelet of height 1, delayed by 1.5 of its periods so that it is causal.
pub fn ricker(peak_hz: f64, hertz: f64) -> Complex32 {
    let ratio = hertz / peak_hz;
    narrow(Complex64::from_polar(
        2.0 * ratio * ratio / (PI.sqrt() * peak_hz) * (-ratio * ratio).exp(),
        -1.5 * TAU * ratio,
    ))
}

/// The multiple of `unit` nearest to `target` in the weighted norm, given `unit` times the weights.
pub fn projection(weighted: &[Complex32], unit: &[Complex32], target: &[Complex32]) -> Complex64 {
    let (mut overlap, mut energy) = (Complex64::ZERO, 0.0);
    for ((&weighted, &unit), &target) in weighted.iter().zip(unit).zip(target).filter(|(_, target)| !target.re.is_nan())
    {
        overlap += widen(weighted).conj() * widen(target);
        energy += (widen(weighted).conj() * widen(unit)).re;
    }
    if energy > 0.0 { overlap / energy } else { Complex64::ZERO }
}

/// The spectrum that minimises the block's loss, given a unit source's traces: least squares, then
/// reweighted by the loss's majoriser (Aravkin, van Leeuwen and Tu, 2013). At that minimum the
/// misfit's gradient needs no term for the spectrum's own change.
pub fn estimate(fit: Fit<'_, f32>, block: usize, unit: &[Complex32]) -> Complex32 {
    let datum = fit.data.block(block);
    let observed: &[Complex32] = cast_slice(datum.observed);
    // With no residual, every loss weighs the traces as least squares does.
    let (mut prediction, mut plain) = (observed.to_vec(), unit.to_vec());
    fit.loss.curve(datum, datum.observed, cast_slice_mut(&mut plain));
    let (mut spectrum, mut weighted) = (projection(&plain, unit, observed), plain.clone());
    for step in 0..if fit.loss.traits().quadratic { 0 } else { MOST_REWEIGHTINGS } {
        prediction.iter_mut().zip(unit).for_each(|(prediction, unit)| *prediction = narrow(spectrum) * unit);
        if step < L1_STEPS {
            for (i, weighted) in weighted.iter_mut().enumerate() {
                *weighted = plain[i] / (prediction[i] - observed[i]).l1_norm().max(1e-20);
            }
        } else {
            weighted.copy_from_slice(unit);
            fit.loss.curve(datum, cast_slice(&prediction), cast_slice_mut(&mut weighted));
        }
        let last = std::mem::replace(&mut spectrum, projection(&weighted, unit, observed));
        if step >= L1_STEPS && (spectrum - last).norm() <= SETTLED * spectrum.norm() {
            break;
        }
    }
    narrow(spectrum)
}
