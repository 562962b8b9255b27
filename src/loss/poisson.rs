//! The Poisson negative log-likelihood, m - d + d log(d / m), of the mean m = F + offset.

use super::{Loss, Traits, over_runs};
use crate::Real;
use crate::field::Datum;
use crate::simd::{sum_over, update, vectorised};

/// Where the mean falls below this fraction of the count, the term goes on as its second-order
/// Taylor polynomial. It then stays finite and convex at a mean of zero, and as the threshold is
/// relative to the count, no small true value is erased.
const KNEE: f64 = 1e-6;

pub struct Poisson;

/// The logarithm of a positive normal number, in arithmetic that the compiler vectorises. With the
/// mantissa m between 1 / sqrt 2 and sqrt 2, it is the series of 2 atanh((m - 1) / (m + 1)).
#[inline(always)]
fn logarithm(value: f64) -> f64 {
    let exponent = value.to_bits().wrapping_sub(std::f64::consts::FRAC_1_SQRT_2.to_bits()) as i64 >> 52;
    let mantissa = f64::from_bits(value.to_bits().wrapping_sub((exponent << 52) as u64));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = [19.0, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0]
        .iter()
        .fold(0.0, |sum, odd| sum * (ratio * ratio) + 2.0 / odd);
    ratio * series + f64::from(exponent as i32) * std::f64::consts::LN_2
}

#[inline(always)]
fn value(mean: f64, count: f64) -> f64 {
    let ratio = mean / count;
    let at = ratio.at_least(KNEE);
    let below = (ratio - at) * (1.0 / KNEE);
    let term = mean - count - count * (logarithm(at) + below - below * below / 2.0);
    if count > 0.0 {
        term
    } else if count.is_nan() {
        0.0
    } else {
        mean
    }
}

#[inline(always)]
fn derivative<T: Real>(mean: T, count: T) -> T {
    let at = mean.at_least(T::of(KNEE) * count);
    let slope = T::one() - count / at * (T::of(2.0) - mean / at);
    if count > T::zero() {
        slope
    } else if count.is_nan() {
        T::zero()
    } else {
        T::one()
    }
}

impl<T: Real> Loss<T> for Poisson {
    fn derive(&self, datum: Datum<'_, T>, prediction: &mut [T]) -> f64 {
        over_runs(datum, |run, [counts, weights, offsets]| {
            vectorised(
                #[inline(always)]
                || {
                    let f = &mut prediction[run];
                    let total = sum_over([f, counts, weights, offsets], |[f, d, w, offset]| {
                        w.wide() * value((f + offset).wide(), d.wide())
                    });
                    update(f, [counts, weights, offsets], |f, [d, w, offset]| w * derivative(f + offset, d));
                    total
                },
            )
        })
    }

    /// The Hessian, d / m^2.
    fn curve(&self, datum: Datum<'_, T>, prediction: &[T], direction: &mut [T]) {
        over_runs(datum, |run, [counts, weights, offsets]| {
            update(
                &mut direction[run.clone()],
                [&prediction[run], counts, weights, offsets],
                |v, [f, d, w, offset]| {
                    let at = (f + offset).at_least(T::of(KNEE) * d);
                    if d > T::zero() { w * d / at / at * v } else { T::zero() }
                },
            );
            0.0
        });
    }

    /// The smaller root of (z - y) (w - y) = step w d, where z = dual + step offset.
    fn conjugate_prox(&self, datum: Datum<'_, T>, steps: &[T], dual: &mut [T]) {
        over_runs(datum, |run, [counts, weights, offsets]| {
            vectorised(
                #[inline(always)]
                || {
                    update(
                        &mut dual[run.clone()],
                        [counts, weights, offsets, &steps[run]],
                        |y, [d, w, offset, step]| {
                            let z = y + step * offset;
                            let root = (z + w - ((z - w) * (z - w) + T::of(4.0) * step * w * d).sqrt()) / T::of(2.0);
                            if d.is_nan() || w == T::zero() { T::zero() } else { root }
                        },
                    );
                    0.0
                },
            )
        });
    }

    fn traits(&self) -> Traits {
        Traits {
            name: "poisson",
            convex: true,
            smooth: true,
            quadratic: false,
            has_conjugate: true,
            curvature_bound: None,
        }
    }
}
