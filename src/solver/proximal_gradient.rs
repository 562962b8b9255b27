//! ISTA, FISTA and PD3O, under any gradient estimator.

use super::metric::Metric;
use super::momentum::Momentum;
use super::prox_accuracy::ProxAccuracy;
use super::step_rule::{Rule, StepRule};
use super::{Progress, Solver};
use crate::estimator::Estimator;
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::{Real, Result};

const MOST_HALVINGS: usize = 50;

/// x <- prox[t R](x - t D g), where g estimates the smooth part's gradient and D is the metric.
/// Holds two solutions, and two more to backtrack.
pub struct ProximalGradient<T> {
    estimator: Box<dyn Estimator<T>>,
    metric: Metric<T>,
    rule: StepRule<T>,
    momentum: Option<Momentum<T>>,
    accuracy: Option<ProxAccuracy>,
    x: Field<T>,
    gradient: Field<T>,
    /// The point whose prox is taken, and the trial solution.
    search: Option<[Field<T>; 2]>,
    average: Option<Field<T>>,
    /// For PD3O, the last step's x - t D g.
    last_point: Option<Field<T>>,
    steps: usize,
}

impl<T: Real> ProximalGradient<T> {
    pub fn new(
        objective: &Objective<T>,
        estimator: Box<dyn Estimator<T>>,
        metric: Metric<T>,
        rule: StepRule<T>,
        momentum: Option<Momentum<T>>,
        averages: bool,
    ) -> Self {
        let field = || objective.declared();
        let search = matches!(rule.rule, Rule::Armijo | Rule::BarzilaiBorwein).then(|| [field(), field()]);
        Self {
            estimator,
            metric,
            rule,
            momentum,
            x: field(),
            gradient: field(),
            search,
            average: averages.then(field),
            last_point: None,
            accuracy: None,
            steps: 0,
        }
    }

    /// Lets the prox's iterations grow from their number now; see [`ProxAccuracy`].
    pub fn with_watched_prox(self, objective: &Objective<T>) -> Self {
        Self { accuracy: Some(ProxAccuracy::new(objective.penalty.prox_iterations)), ..self }
    }

    /// Makes it PD3O (Yan, 2018), which has one dual step in place of the prox's iterations, at
    /// x + the change in x - t D g. Holds one more solution.
    pub fn with_pd3o(self, objective: &Objective<T>) -> Self {
        Self { last_point: Some(objective.declared()), ..self }
    }

    /// Takes the step, and spoils the gradient.
    fn advance(&mut self, objective: &mut Objective<T>, step: f64) {
        descend(&mut self.gradient, &self.x, step, &self.metric);
        let (penalty, metric) = (&mut objective.penalty, self.metric.diagonal());
        let Some(last) = &mut self.last_point else { return penalty.prox(&self.gradient, step, metric, &mut self.x) };
        if self.steps > 0 {
            last.update([&self.x, &self.gradient], |last, [x, point]| x + (point - last));
            let dual_step = penalty.dual_step(step, metric);
            penalty.ascend(dual_step, last);
        }
        penalty.descend(&self.gradient, step, metric, &mut self.x);
        std::mem::swap(last, &mut self.gradient);
    }

    /// Halves the step until it is acceptable. `value` is the sampled function's, at x.
    fn backtrack(&mut self, objective: &mut Objective<T>, mut step: f64, value: f64) -> Result<Progress> {
        let Self { x, gradient, metric, rule, estimator, search: Some([point, trial]), .. } = self else {
            return Ok(Progress::Continue);
        };
        let value = value + objective.penalty.smooth_value(x);
        for halvings in 0..MOST_HALVINGS {
            point.copy_from(gradient);
            descend(point, x, step, metric);
            objective.penalty.prox(point, step, metric.diagonal(), trial);
            let model_gap = metric.distance_squared(trial, x) / (2.0 * step);
            let reached = estimator.value(&mut objective.data, trial)?;
            let excess = match rule.rule {
                Rule::Armijo => {
                    let slope = Field::sum([gradient, trial, x], |[g, new, old]| g.wide() * (new - old).wide());
                    reached + objective.penalty.smooth_value(trial) - (value + slope + model_gap)
                }
                _ => reached + objective.penalty.value(trial) - (rule.ceiling() - 1e-4 * model_gap),
            };
            let rounding = 4.0 * T::epsilon().wide() * value.abs();
            if excess <= rounding {
                std::mem::swap(x, trial);
                // Only a clear pass earns a longer step: within rounding, the test says nothing.
                rule.rescale(if halvings == 0 && excess < -0.5 * model_gap && model_gap > 10.0 * rounding {
                    1.5
                } else {
                    1.0
                });
                return Ok(Progress::Continue);
            }
            rule.rescale(0.5);
            step /= 2.0;
        }
        Ok(Progress::Stuck)
    }
}

/// Overwrites the gradient g with x - step D g.
fn descend<T: Real>(gradient: &mut Field<T>, x: &Field<T>, step: f64, metric: &Metric<T>) {
    let step = T::of(step);
    match metric.diagonal() {
        Some(diagonal) => gradient.update([x, diagonal], move |g, [x, d]| x - step * d * g),
        None => gradient.update([x], move |g, [x]| x - step * g),
    }
}

impl<T: Real> Solver<T> for ProximalGradient<T> {
    fn point_mut(&mut self) -> &mut Field<T> {
        &mut self.x
    }

    fn solution(&self) -> &Field<T> {
        self.average.as_ref().unwrap_or(&self.x)
    }

    fn enter(&mut self, objective: &Objective<T>) {
        self.estimator.enter(&objective.data);
    }

    fn begin(&mut self, objective: &mut Objective<T>) -> Result<()> {
        self.steps = 0;
        self.forget();
        self.momentum.iter_mut().for_each(Momentum::reset);
        self.average.iter_mut().for_each(|average| average.copy_from(&self.x));
        self.metric.begin(objective, &self.x)?;
        self.rule.begin(objective, &mut *self.estimator, &self.metric, &self.x)
    }

    fn forget(&mut self) {
        self.rule.forget();
        self.accuracy.iter_mut().for_each(ProxAccuracy::forget);
    }

    fn step(&mut self, objective: &mut Objective<T>) -> Result<Progress> {
        let (round, is_settled) = (self.estimator.round(), self.is_settled());
        if let Some(accuracy) = &mut self.accuracy
            && accuracy.watch(objective, &self.x, self.steps, round, is_settled)?
        {
            self.momentum.iter_mut().for_each(Momentum::reset);
        }
        if let Some(momentum) = self.momentum.as_mut().filter(|_| self.steps.is_multiple_of(round)) {
            momentum.extrapolate(&mut self.x);
            // A Poisson loss or a wave equation means nothing outside the bounds.
            if objective.data.loss.traits().curvature_bound.is_none() || !objective.data.model.is_linear() {
                objective.penalty.bounds.project(&mut self.x);
            }
        }
        self.estimator.draw(&mut objective.data);
        self.metric.refresh(objective, &self.x, self.estimator.blocks(), self.steps)?;
        let value = self.estimator.evaluate(&mut objective.data, &self.x, &mut self.gradient)?;
        objective.penalty.add_gradient(&self.x, &mut self.gradient);
        if self.estimator.is_exact() && self.rule.watches_objective() {
            self.rule.learn(
                &self.metric,
                &self.x,
                &self.gradient,
                value + objective.penalty.value(&self.x),
                self.steps,
            );
        }
        let step = self.rule.next(&self.metric, &self.x, &self.gradient, self.steps, self.steps as f64 / round as f64);
        let mut progress = Progress::Continue;
        if self.rule.rule == Rule::Armijo || (self.rule.rule == Rule::BarzilaiBorwein && round == 1) {
            progress = self.backtrack(objective, step, value)?;
        } else {
            self.metric.limit(&self.x, step, &mut self.gradient);
            self.advance(objective, step);
        }
        self.steps += 1;
        if let Some(average) = &mut self.average {
            // Polynomial-decay averaging (Shamir and Zhang, 2013).
            let weight = T::of(4.0 / (self.steps + 3) as f64);
            average.update([&self.x], move |average, [x]| average + weight * (x - average));
        }
        Ok(progress)
    }

    fn is_settled(&self) -> bool {
        let round = self.estimator.round();
        if round == 1 { self.estimator.scale() == 1.0 } else { self.steps.is_multiple_of(round) }
    }
}

impl<T: Real> State<T> for ProximalGradient<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("x", &mut self.x);
        ledger.scratch("gradient", &mut self.gradient);
        ledger.count("steps", &mut self.steps);
        ledger.part("estimator", &mut *self.estimator);
        ledger.part("metric", &mut self.metric);
        ledger.part("step_rule", &mut self.rule);
        self.momentum.iter_mut().for_each(|momentum| ledger.part("momentum", momentum));
        self.accuracy.iter_mut().for_each(|accuracy| ledger.part("prox_accuracy", accuracy));
        self.average.iter_mut().for_each(|average| ledger.field("average", average));
        self.last_point.iter_mut().for_each(|last| ledger.field("last_point", last));
        self.search.iter_mut().flatten().for_each(|field| ledger.scratch("search", field));
    }
}
