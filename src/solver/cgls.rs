//! Conjugate gradients for least squares (Hestenes and Stiefel, 1952), with an optional l2 term.

use super::conjugate_gradient::ConjugateGradient;
use super::metric::Metric;
use super::{Progress, Solver};
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::{Real, Result};

/// The residual is recomputed from the data whenever it has fallen by this factor, before the
/// rounding that its recurrence gathers can matter.
const TRUSTED_FALL: f64 = 1e-3;

/// Solves (A' W A + l2) x = A' W d at one pass a step. Holds four solutions.
pub struct Cgls<T> {
    metric: Metric<T>,
    x: Field<T>,
    solve: ConjugateGradient<T>,
    /// The residual's norm when it was last recomputed; infinite if it must be now.
    checked_norm: f64,
}

impl<T: Real> Cgls<T> {
    pub fn new(objective: &Objective<T>, metric: Metric<T>) -> Self {
        Self { metric, x: objective.declared(), solve: ConjugateGradient::new(objective), checked_norm: f64::INFINITY }
    }
}

impl<T: Real> Solver<T> for Cgls<T> {
    fn point_mut(&mut self) -> &mut Field<T> {
        &mut self.x
    }

    fn solution(&self) -> &Field<T> {
        &self.x
    }

    fn begin(&mut self, objective: &mut Objective<T>) -> Result<()> {
        self.forget();
        self.metric.begin(objective, &self.x)
    }

    fn forget(&mut self) {
        self.checked_norm = f64::INFINITY;
        self.solve.restart();
    }

    fn step(&mut self, objective: &mut Objective<T>) -> Result<Progress> {
        let (blocks, residual) = (objective.data.blocks(), &mut self.solve.residual);
        if residual.norm() < TRUSTED_FALL * self.checked_norm {
            objective.data.evaluate(&self.x, &blocks, Some(residual))?;
            objective.penalty.add_gradient(&self.x, residual);
            residual.scale(-1.0);
            // If the true residual has not followed the recurrence down, it is at rounding level.
            if residual.norm() > 0.1 * std::mem::replace(&mut self.checked_norm, residual.norm()) {
                return Ok(Progress::Converged);
            }
        }
        let has_moved = self.solve.iterate(&mut self.x, &self.metric, |v, out| {
            // The objective is quadratic, so its curvature is the same at any point.
            objective.data.gauss_newton(v, v, &blocks, out)?;
            objective.penalty.add_curvature(v, v, out);
            Ok(())
        })?;
        Ok(if has_moved { Progress::Continue } else { Progress::Converged })
    }
}

impl<T: Real> State<T> for Cgls<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("x", &mut self.x);
        ledger.number("checked_norm", &mut self.checked_norm);
        ledger.part("solve", &mut self.solve);
        ledger.part("metric", &mut self.metric);
    }
}
