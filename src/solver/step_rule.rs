//! Step sizes for the proximal gradient method.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::metric::Metric;
use crate::estimator::Estimator;
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::objective::spectrum::largest_eigenvalue;
use crate::{Real, Result};

/// Objectives that a Barzilai-Borwein step is compared with (Grippo, Lampariello and Lucidi, 1986).
const MEMORY: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// 1 / L. Where L holds only near the start, the step is halved whenever the objective rises.
    Constant,
    /// The first step over 1 + `decay` x passes.
    Decreasing,
    /// Backtracking until the quadratic model lies above the sampled function.
    Armijo,
    /// s's / s'y between exact gradients; for SVRG, over the steps between them (Tan and others, 2016).
    BarzilaiBorwein,
}

pub struct StepRule<T> {
    pub rule: Rule,
    given: Option<f64>,
    scale: f64,
    decay: f64,
    /// The automatic step rests on the curvature at the start alone.
    is_local: bool,
    step: f64,
    /// 1 / L, or the given step.
    safe: f64,
    /// The latest exact objectives.
    values: Vec<f64>,
    /// The last point with an exact gradient, that gradient, and the step count there.
    last_exact: Option<(Field<T>, Field<T>, usize)>,
}

impl<T: Real> StepRule<T> {
    pub fn new(
        objective: &Objective<T>,
        rule: Rule,
        given: Option<f64>,
        scale: f64,
        decay: f64,
        is_local: bool,
    ) -> Self {
        let last_exact = (rule == Rule::BarzilaiBorwein).then(|| (objective.declared(), objective.declared(), 0));
        Self { rule, given, scale, decay, is_local, step: 0.0, safe: 0.0, values: Vec::new(), last_exact }
    }

    pub fn begin(
        &mut self,
        objective: &mut Objective<T>,
        estimator: &mut dyn Estimator<T>,
        metric: &Metric<T>,
        x: &Field<T>,
    ) -> Result<()> {
        let needs_no_curvature =
            metric.natural_step(0).is_some() || (self.rule == Rule::Armijo && !objective.data.model.is_linear());
        self.safe = match self.given {
            Some(step) => step,
            None if needs_no_curvature => self.scale,
            None => {
                self.scale
                    / (estimator.lipschitz(&mut objective.data, x, metric.diagonal())?
                        + penalty_lipschitz(objective, x, metric.diagonal())?)
            }
        };
        self.step = if self.given.is_none() && needs_no_curvature && metric.natural_step(0).is_none() {
            0.0
        } else {
            self.safe
        };
        self.forget();
        Ok(())
    }

    pub fn forget(&mut self) {
        self.values.clear();
    }

    /// Whether [`StepRule::learn`] wants the objective at points where the gradient is exact.
    pub fn watches_objective(&self) -> bool {
        self.rule == Rule::BarzilaiBorwein || (self.is_local && self.given.is_none() && self.rule == Rule::Constant)
    }

    /// Learns from the exact objective and gradient at `x`, at step number `steps`.
    pub fn learn(&mut self, metric: &Metric<T>, x: &Field<T>, gradient: &Field<T>, value: f64, steps: usize) {
        if self.values.last().is_some_and(|last| value > last + 1e-3 * last.abs()) && metric.heeds_objective() {
            (self.safe, self.step) = (self.safe / 2.0, self.step / 2.0);
        }
        if let Some((last_x, last_gradient, last_steps)) = &mut self.last_exact {
            let curvature =
                Field::sum([x, last_x, gradient, last_gradient], |[x, x0, g, g0]| (x - x0).wide() * (g - g0).wide());
            if !self.values.is_empty() && curvature > 0.0 {
                let between = (steps - *last_steps) as f64;
                let ceiling = if between > 1.0 { 1.5 * self.safe } else { f64::INFINITY };
                self.step = (metric.distance_squared(x, last_x) / curvature / between).clamp(self.safe / 2.0, ceiling);
            }
            last_x.copy_from(x);
            last_gradient.copy_from(gradient);
            *last_steps = steps;
        }
        self.values.push(value);
        self.values.drain(..self.values.len().saturating_sub(MEMORY));
    }

    /// The step to try, after `steps` steps that made this many `rounds` of the data.
    pub fn next(&mut self, metric: &Metric<T>, x: &Field<T>, gradient: &Field<T>, steps: usize, rounds: f64) -> f64 {
        if self.step == 0.0 {
            self.step = self.scale * first_step(x, gradient, metric);
        }
        self.step * metric.natural_step(steps).filter(|_| self.given.is_none()).unwrap_or(1.0)
            / (1.0 + self.decay * rounds)
    }

    /// The objective that a Barzilai-Borwein step must not exceed.
    pub fn ceiling(&self) -> f64 {
        self.values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    pub fn rescale(&mut self, factor: f64) {
        self.step *= factor;
    }
}

/// With no curvature known, the step that changes no entry by more than 5 % of the largest.
fn first_step<T: Real>(x: &Field<T>, gradient: &Field<T>, metric: &Metric<T>) -> f64 {
    let mut direction = gradient.clone();
    metric.apply(&mut direction);
    let size = Some(x.max_modulus()).filter(|size| *size > 0.0).unwrap_or(1.0);
    0.05 * size / direction.max_modulus().max(f64::MIN_POSITIVE)
}

/// The largest curvature of the penalty's smooth part at `x`, in the metric.
pub fn penalty_lipschitz<T: Real>(
    objective: &mut Objective<T>,
    x: &Field<T>,
    metric: Option<&Field<T>>,
) -> Result<f64> {
    if !objective.penalty.has_smooth_part() {
        return Ok(0.0);
    }
    // A learned regulariser is steepest where the picture is flat, as it may become after a noisy start.
    let flat = objective.penalty.has_learned_term().then(|| x.zeros_like());
    std::iter::once(x).chain(&flat).try_fold(0.0, |most: f64, x| {
        let largest = largest_eigenvalue(x, metric, |direction, out| {
            out.fill(0.0);
            objective.penalty.add_curvature(x, direction, out);
            Ok(())
        });
        Ok(most.max(largest?))
    })
}

impl<T: Real> State<T> for StepRule<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.number("step", &mut self.step);
        ledger.number("safe", &mut self.safe);
        ledger.numbers("values", &mut self.values);
        if let Some((x, gradient, steps)) = &mut self.last_exact {
            ledger.field("x", x);
            ledger.field("gradient", gradient);
            ledger.count("steps", steps);
        }
    }
}
