//! Largest eigenvalues by the power method, which is where automatic step sizes come from.

use super::DataTerm;
use crate::field::Field;
use crate::loss::LeastSquares;
use crate::physics::Fit;
use crate::{Real, Result};

/// The power method approaches from below.
const MARGIN: f64 = 1.03;
const ITERATIONS: std::ops::RangeInclusive<usize> = 4..=25;

/// The largest eigenvalue of M H, for a positive semi-definite H given as `apply(v, out)` and a
/// diagonal `metric` M. It takes two more solutions' worth of memory while it runs.
pub fn largest_eigenvalue<T: Real>(
    like: &Field<T>,
    metric: Option<&Field<T>>,
    mut apply: impl FnMut(&Field<T>, &mut Field<T>) -> Result<()>,
) -> Result<f64> {
    let (mut vector, mut image) = (like.zeros_like(), like.zeros_like());
    // Tomography's leading eigenvector is nearly flat; the signs reach those that are not.
    image.fill_signs(0);
    image.update([], |sign, []| T::one() + T::of(0.5) * sign);
    let mut estimate = 0.0;
    for iteration in 1..=*ITERATIONS.end() {
        let norm = match metric {
            Some(metric) => Field::sum([&image, metric], |[h, m]| h.wide() * h.wide() * m.wide()).sqrt(),
            None => image.norm(),
        };
        let has_settled = iteration > *ITERATIONS.start() && norm < 1.003 * estimate;
        if iteration > 1 {
            estimate = norm;
        }
        if has_settled || !norm.is_normal() {
            break;
        }
        match metric {
            Some(metric) => vector.update([&image, metric], move |_, [h, m]| T::of(h.wide() * m.wide() / norm)),
            None => vector.update([&image], move |_, [h]| T::of(h.wide() / norm)),
        }
        apply(&vector, &mut image)?;
    }
    Ok(MARGIN * estimate)
}

impl<T: Real> DataTerm<T> {
    /// The largest eigenvalue of M A' W A over `blocks`, where W is the data's weights.
    pub fn norm_squared(&mut self, x: &Field<T>, blocks: &[usize], metric: Option<&Field<T>>) -> Result<f64> {
        if metric.is_none()
            && self.data.weights.is_none()
            && self.model.physics().linear().is_some_and(|operator| operator.is_identity())
        {
            return Ok(MARGIN);
        }
        let fit = Fit { data: &self.data, loss: &LeastSquares };
        largest_eigenvalue(x, metric, |direction, out| self.model.gauss_newton(x, direction, blocks, fit, out))
    }

    /// The Lipschitz constant of the gradient on `blocks`, in the metric. It holds everywhere for a
    /// linear physics and a loss of bounded curvature, and otherwise near `x`.
    pub fn lipschitz(&mut self, x: &Field<T>, blocks: &[usize], metric: Option<&Field<T>>) -> Result<f64> {
        if let (Some(bound), true) = (self.loss.traits().curvature_bound, self.model.is_linear()) {
            return Ok(bound * self.norm_squared(x, blocks, metric)?);
        }
        let (model, fit) = self.model_and_fit();
        largest_eigenvalue(x, metric, |direction, out| model.gauss_newton(x, direction, blocks, fit, out))
    }
}
