//! Losses that depend only on the modulus of the residual r = F + offset - d.

use super::{Loss, RUN, Traits, over_runs};
use crate::Real;
use crate::field::Datum;
use crate::simd::{sum_over, update, vectorised};

/// A loss as a function of q = |r|^2.
pub trait Radial: Copy + Sync {
    const TRAITS: Traits;

    fn value(self, q: f64) -> f64;
    /// The derivative with respect to r, over r. It is also the curvature of the least quadratic
    /// that majorises the loss and touches it at r.
    fn slope<T: Real>(self, q: T) -> T;
    /// The conjugate is `softness` |y|^2 / 2 on the ball of this radius.
    fn conjugate(self) -> Conjugate {
        Conjugate { softness: 1.0, radius: f64::INFINITY }
    }
    fn scale_mut(&mut self) -> Option<&mut f64> {
        None
    }
}

pub struct Conjugate {
    softness: f64,
    radius: f64,
}

const SMOOTH: Traits =
    Traits { name: "", convex: true, smooth: true, quadratic: false, has_conjugate: true, curvature_bound: Some(1.0) };

/// |r|^2 / 2
#[derive(Clone, Copy)]
pub struct LeastSquares;

impl Radial for LeastSquares {
    const TRAITS: Traits = Traits { name: "least-squares", quadratic: true, ..SMOOTH };

    #[inline(always)]
    fn value(self, q: f64) -> f64 {
        q / 2.0
    }

    #[inline(always)]
    fn slope<T: Real>(self, _: T) -> T {
        T::one()
    }
}

/// |r|
#[derive(Clone, Copy)]
pub struct L1;

impl Radial for L1 {
    const TRAITS: Traits = Traits { name: "l1", smooth: false, curvature_bound: None, ..SMOOTH };

    #[inline(always)]
    fn value(self, q: f64) -> f64 {
        q.sqrt()
    }

    #[inline(always)]
    fn slope<T: Real>(self, q: T) -> T {
        if q > T::zero() { q.sqrt().recip() } else { T::zero() }
    }

    fn conjugate(self) -> Conjugate {
        Conjugate { softness: 0.0, radius: 1.0 }
    }
}

/// |r|^2 / 2 up to s, then s (|r| - s / 2)
#[derive(Clone, Copy)]
pub struct Huber {
    pub scale: f64,
}

impl Radial for Huber {
    const TRAITS: Traits = Traits { name: "huber", ..SMOOTH };

    #[inline(always)]
    fn value(self, q: f64) -> f64 {
        let inner = q.sqrt().at_most(self.scale);
        inner * (q.sqrt() - inner / 2.0)
    }

    #[inline(always)]
    fn slope<T: Real>(self, q: T) -> T {
        T::of(self.scale) / q.sqrt().at_least(T::of(self.scale))
    }

    fn conjugate(self) -> Conjugate {
        Conjugate { softness: 1.0, radius: self.scale }
    }

    fn scale_mut(&mut self) -> Option<&mut f64> {
        Some(&mut self.scale)
    }
}

/// (nu s^2 / 2) log(1 + |r|^2 / (nu s^2))
#[derive(Clone, Copy)]
pub struct StudentT {
    pub scale: f64,
    pub degrees: f64,
}

impl Radial for StudentT {
    const TRAITS: Traits = Traits { name: "student-t", convex: false, has_conjugate: false, ..SMOOTH };

    #[inline(always)]
    fn value(self, q: f64) -> f64 {
        let width = self.degrees * self.scale * self.scale;
        width / 2.0 * (q / width).ln_1p()
    }

    #[inline(always)]
    fn slope<T: Real>(self, q: T) -> T {
        let width = T::of(self.degrees * self.scale * self.scale);
        width / (width + q)
    }

    fn scale_mut(&mut self) -> Option<&mut f64> {
        Some(&mut self.scale)
    }
}

/// r for one entry; zero if it is left out.
#[inline(always)]
fn residual<T: Real>(prediction: T, [observed, offset]: [T; 2]) -> T {
    if observed.is_nan() { T::zero() } else { prediction + offset - observed }
}

/// The squared modulus of each entry; both parts of a complex one get the same.
#[inline(always)]
fn squared_moduli<'a, T: Real>(values: &[T], components: usize, buffer: &'a mut [T; RUN]) -> &'a [T] {
    let squares = &mut buffer[..values.len()];
    update(squares, [values], |_, [value]| value * value);
    if components == 2 {
        squares.as_chunks_mut().0.iter_mut().for_each(|pair: &mut [T; 2]| *pair = [pair[0] + pair[1]; 2]);
    }
    squares
}

impl<T: Real, R: Radial> Loss<T> for R {
    fn derive(&self, datum: Datum<'_, T>, prediction: &mut [T]) -> f64 {
        let (loss, mut buffer) = (*self, [T::zero(); RUN]);
        let total = over_runs(datum, |run, [observed, weights, offsets]| {
            vectorised(
                #[inline(always)]
                || {
                    let r = &mut prediction[run];
                    update(r, [observed, offsets], residual);
                    let q = squared_moduli(r, datum.components, &mut buffer);
                    update(r, [q, weights], |r, [q, weight]| weight * loss.slope(q) * r);
                    sum_over([q, weights], |[q, weight]| weight.wide() * loss.value(q.wide()))
                },
            )
        });
        total / datum.components as f64
    }

    fn curve(&self, datum: Datum<'_, T>, prediction: &[T], direction: &mut [T]) {
        let (loss, mut residuals, mut buffer) = (*self, [T::zero(); RUN], [T::zero(); RUN]);
        over_runs(datum, |run, [observed, weights, offsets]| {
            let r = &mut residuals[..run.len()];
            update(r, [&prediction[run.clone()], observed, offsets], |_, [f, d, offset]| residual(f, [d, offset]));
            let q = squared_moduli(r, datum.components, &mut buffer);
            update(&mut direction[run], [q, weights, observed], |v, [q, weight, d]| {
                if d.is_nan() { T::zero() } else { weight * loss.slope(q) * v }
            });
            0.0
        });
    }

    /// y <- the projection of w (y + step (offset - d)) / (w + step softness) onto |y| <= w radius.
    fn conjugate_prox(&self, datum: Datum<'_, T>, steps: &[T], dual: &mut [T]) {
        let Conjugate { softness, radius } = self.conjugate();
        let (softness, radius, mut buffer) = (T::of(softness), T::of(radius), [T::zero(); RUN]);
        over_runs(datum, |run, [observed, weights, offsets]| {
            vectorised(
                #[inline(always)]
                || {
                    let (y, steps) = (&mut dual[run.clone()], &steps[run]);
                    update(y, [observed, weights, offsets, steps], move |y, [d, w, offset, step]| {
                        let moved = w * (y + step * (offset - d)) / (w + step * softness);
                        if d.is_nan() || w == T::zero() { T::zero() } else { moved }
                    });
                    if radius.is_finite() {
                        let q = squared_moduli(y, datum.components, &mut buffer);
                        update(
                            y,
                            [q, weights],
                            move |y, [q, w]| if q.sqrt() > w * radius { y * w * radius / q.sqrt() } else { y },
                        );
                    }
                    0.0
                },
            )
        });
    }

    fn traits(&self) -> Traits {
        R::TRAITS
    }

    fn scale(&self) -> Option<f64> {
        { *self }.scale_mut().copied()
    }

    fn set_scale(&mut self, scale: f64) {
        if let Some(own) = self.scale_mut() {
            *own = scale;
        }
    }
}
