//! Preconditioned conjugate gradients, for the solvers that have a linear system inside.

use super::metric::Metric;
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::{Real, Result};

/// Solves H d = b for a positive semi-definite H. Holds three solutions.
pub struct ConjugateGradient<T> {
    /// b - H d. Set it, then call [`ConjugateGradient::restart`].
    pub residual: Field<T>,
    search: Field<T>,
    image: Field<T>,
    /// The residual's squared norm in the metric at the last iteration; 0 before the first.
    energy: f64,
}

impl<T: Real> ConjugateGradient<T> {
    pub fn new(objective: &Objective<T>) -> Self {
        Self { residual: objective.declared(), search: objective.declared(), image: objective.declared(), energy: 0.0 }
    }

    pub fn restart(&mut self) {
        self.energy = 0.0;
        self.search.fill(0.0);
    }

    /// Improves `d` by one iteration, given `apply(v, out)` for H. Returns false if nothing is left
    /// to gain: the residual is zero, or H has no curvature along the search direction.
    pub fn iterate(
        &mut self,
        d: &mut Field<T>,
        metric: &Metric<T>,
        apply: impl FnOnce(&Field<T>, &mut Field<T>) -> Result<()>,
    ) -> Result<bool> {
        self.image.copy_from(&self.residual);
        metric.apply(&mut self.image);
        let energy = self.residual.dot(&self.image);
        if energy <= 0.0 {
            return Ok(false);
        }
        let beta = T::of(if self.energy > 0.0 { energy / self.energy } else { 0.0 });
        self.search.update([&self.image], move |search, [downhill]| downhill + beta * search);
        self.energy = energy;
        apply(&self.search, &mut self.image)?;
        let curvature = self.search.dot(&self.image);
        if curvature <= 0.0 {
            return Ok(false);
        }
        // The exact line search, which stays safe when the residual has been recomputed.
        let alpha = self.search.dot(&self.residual) / curvature;
        d.add_scaled(alpha, &self.search);
        self.residual.add_scaled(-alpha, &self.image);
        Ok(true)
    }

    /// Declares a solve that does not outlive a step.
    pub fn declare_scratch<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        for field in [&mut self.residual, &mut self.search, &mut self.image] {
            ledger.scratch("conjugate_gradient", field);
        }
    }
}

impl<T: Real> State<T> for ConjugateGradient<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("residual", &mut self.residual);
        ledger.field("search", &mut self.search);
        ledger.scratch("image", &mut self.image);
        ledger.number("energy", &mut self.energy);
    }
}
