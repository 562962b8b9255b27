//! Split Bregman (Goldstein and Osher, 2009), which is ADMM on the splits z = K x.

use super::conjugate_gradient::ConjugateGradient;
use super::metric::Metric;
use super::{Progress, Solver};
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::{Real, Result};

/// The automatic coupling makes the shrinkage threshold this fraction of the solution's peak.
const THRESHOLD: f64 = 0.05;
/// The peak is read off the first few iterates.
const SETTLING_STEPS: usize = 3;

/// With the Bregman variables scaled to duals p, and coupling r, the split variables drop out:
///
/// ```text
/// p+ = prox[r h*](p + r K x)          (A' W A + r K' K) (x+ - x) = -(grad f(x) + K' (2 p+ - p))
/// ```
///
/// A few conjugate gradient iterations solve the system. The l1 and l2 terms and the bounds make
/// one more split, with K the identity. Holds six solutions, two more for that, and each dual twice.
pub struct SplitBregman<T> {
    metric: Metric<T>,
    x: Field<T>,
    change: Field<T>,
    /// K' p
    pull: Field<T>,
    solve: ConjugateGradient<T>,
    /// The last split's dual, and its z, which keeps the bounds and so is the solution.
    pointwise: Option<[Field<T>; 2]>,
    given: Option<f64>,
    coupling: f64,
    /// The data term's largest curvature.
    lipschitz: f64,
    inner_iterations: usize,
    steps: usize,
}

impl<T: Real> SplitBregman<T> {
    pub fn new(
        objective: &mut Objective<T>,
        metric: Metric<T>,
        coupling: Option<f64>,
        inner_iterations: usize,
    ) -> Self {
        objective.penalty.keep_spare_duals();
        let field = || objective.declared();
        let pointwise = (objective.penalty.bounds.any() || objective.penalty.pointwise_weights() != [0.0; 2])
            .then(|| [field(), field()]);
        let solve = ConjugateGradient::new(objective);
        Self {
            metric,
            x: field(),
            change: field(),
            pull: field(),
            solve,
            pointwise,
            given: coupling,
            coupling: 0.0,
            lipschitz: 0.0,
            inner_iterations,
            steps: 0,
        }
    }

    fn automatic_coupling(&self, objective: &Objective<T>) -> f64 {
        let weights = objective.penalty.terms.iter().filter(|term| term.name != "l2").map(|term| term.weight);
        let from_threshold = Some(weights.fold(0.0, f64::max) / (THRESHOLD * self.x.max_modulus()))
            .filter(|coupling| coupling.is_normal());
        let l2 = objective.penalty.pointwise_weights()[1];
        from_threshold
            .unwrap_or(0.0)
            .max(0.1 * (l2 * self.lipschitz).sqrt())
            .clamp(1e-3 * self.lipschitz, 100.0 * self.lipschitz)
    }
}

impl<T: Real> Solver<T> for SplitBregman<T> {
    fn point_mut(&mut self) -> &mut Field<T> {
        &mut self.x
    }

    fn solution(&self) -> &Field<T> {
        self.pointwise.as_ref().map_or(&self.x, |[_, feasible]| feasible)
    }

    fn begin(&mut self, objective: &mut Objective<T>) -> Result<()> {
        self.steps = 0;
        self.pointwise.iter_mut().for_each(|[_, feasible]| feasible.copy_from(&self.x));
        if self.given.is_none() {
            self.lipschitz = objective.data.lipschitz(&self.x, &objective.data.blocks(), None)?;
        }
        self.metric.begin(objective, &self.x)
    }

    fn step(&mut self, objective: &mut Objective<T>) -> Result<Progress> {
        if self.steps < SETTLING_STEPS {
            self.coupling = self.given.unwrap_or_else(|| self.automatic_coupling(objective));
        }
        self.steps += 1;
        let Self { x, change, pull, solve, coupling, .. } = self;
        let (blocks, r) = (objective.data.blocks(), T::of(*coupling));
        objective.data.evaluate(x, &blocks, Some(&mut solve.residual))?;
        objective.penalty.add_gradient(x, &mut solve.residual);
        objective.penalty.pull_duals(change);
        solve.residual.update([change, pull], |g, [new, old]| old - g - (new + new));
        std::mem::swap(pull, change);
        if let Some([dual, feasible]) = &self.pointwise {
            solve.residual.update([dual, x, feasible], move |b, [dual, x, z]| b - dual - r * (x - z));
        }

        solve.restart();
        change.fill(0.0);
        for _ in 0..self.inner_iterations {
            solve.iterate(change, &self.metric, |v, out| {
                objective.data.gauss_newton(x, v, &blocks, out)?;
                objective.penalty.add_curvature(x, v, out);
                objective.penalty.add_normal(v, *coupling, out);
                self.pointwise.iter().for_each(|_| out.add_scaled(*coupling, v));
                Ok(())
            })?;
        }
        x.add_scaled(1.0, change);

        objective.penalty.ascend(*coupling, x);
        if let Some([dual, feasible]) = &mut self.pointwise {
            change.set_step(x, 1.0 / *coupling, dual);
            objective.penalty.pointwise_prox(change, 1.0 / *coupling, feasible);
            dual.update([x, feasible], move |dual, [x, z]| dual + r * (x - z));
        }
        Ok(Progress::Continue)
    }
}

impl<T: Real> State<T> for SplitBregman<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("x", &mut self.x);
        ledger.field("pull", &mut self.pull);
        ledger.scratch("change", &mut self.change);
        self.solve.declare_scratch(ledger);
        if let Some([dual, feasible]) = &mut self.pointwise {
            ledger.field("pointwise_dual", dual);
            ledger.field("feasible", feasible);
        }
        ledger.number("coupling", &mut self.coupling);
        ledger.number("lipschitz", &mut self.lipschitz);
        ledger.count("steps", &mut self.steps);
        ledger.part("metric", &mut self.metric);
    }
}
