//! A projected line search for L-BFGS and Newton-CG.

use super::Progress;
use super::metric::Metric;
use crate::estimator::Estimator;
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::simd::update;
use crate::{Real, Result};

const SUFFICIENT_DECREASE: f64 = 1e-4;
/// A first step is lengthened while the slope keeps this fraction of its steepness.
const CURVATURE: f64 = 0.9;
const MOST_TRIALS: usize = 20;

/// The entries that an l1 term applies to.
fn penalised<T: Real>(field: &mut Field<T>) -> &mut [T] {
    let len = field.grid().penalised();
    &mut field.local_mut()[..len]
}

/// A solution with the objective and its gradient there, on the estimator's current draw.
pub struct Point<T> {
    pub x: Field<T>,
    /// With an l1 term, the subgradient that is nearest to zero.
    pub gradient: Field<T>,
    /// With an l1 term, the gradient of the rest.
    smooth: Option<Field<T>>,
    /// NaN until it is evaluated.
    pub value: f64,
}

impl<T: Real> Point<T> {
    pub fn new(objective: &Objective<T>) -> Self {
        let smooth = (objective.penalty.pointwise_weights()[0] > 0.0).then(|| objective.declared());
        Self { x: objective.declared(), gradient: objective.declared(), smooth, value: f64::NAN }
    }

    /// The gradient that curvature is learnt from.
    pub fn smooth_gradient(&self) -> &Field<T> {
        self.smooth.as_ref().unwrap_or(&self.gradient)
    }

    pub fn evaluate(&mut self, objective: &mut Objective<T>, estimator: &mut dyn Estimator<T>) -> Result<()> {
        self.value = estimator.evaluate(&mut objective.data, &self.x, &mut self.gradient)?
            + objective.penalty.smooth_value(&self.x);
        objective.penalty.add_gradient(&self.x, &mut self.gradient);
        if let Some(smooth) = &mut self.smooth {
            smooth.copy_from(&self.gradient);
            let weight = T::of(objective.penalty.pointwise_weights()[0]);
            update(penalised(&mut self.gradient), [self.x.local()], |g, [x]| {
                if x == T::zero() { g - g.at_least(-weight).at_most(weight) } else { g + weight * x.signum() }
            });
        }
        Ok(())
    }

    /// The objective, if it is known on all the data.
    pub fn exact_value(&self, estimator: &dyn Estimator<T>) -> Option<f64> {
        Some(self.value).filter(|value| !value.is_nan() && estimator.is_exact())
    }

    /// Starts step number `steps`: draws a sample, evaluates on it unless that is done, marks the
    /// entries that may move, and returns the gradient's norm over them.
    pub fn redraw(
        &mut self,
        objective: &mut Objective<T>,
        estimator: &mut dyn Estimator<T>,
        metric: &mut Metric<T>,
        steps: usize,
        free: &mut Field<T>,
    ) -> Result<f64> {
        let is_evaluated = self.exact_value(estimator).is_some();
        estimator.draw(&mut objective.data);
        metric.refresh(objective, &self.x, estimator.blocks(), steps)?;
        if !is_evaluated {
            self.evaluate(objective, estimator)?;
        }
        objective.penalty.bounds.mark_free(&self.x, &self.gradient, free);
        if self.smooth.is_some() {
            update(penalised(free), [self.x.local(), self.gradient.local()], |free, [x, g]| {
                if x == T::zero() && g == T::zero() { T::zero() } else { free }
            });
        }
        Ok(Field::sum([&self.gradient, free], |[g, free]| (free * g).wide().powi(2)).sqrt())
    }

    /// Declares a point that does not outlive a step.
    pub fn declare_scratch<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.scratch("trial", &mut self.x);
        ledger.scratch("trial_gradient", &mut self.gradient);
        self.smooth.iter_mut().for_each(|smooth| ledger.scratch("trial_smooth_gradient", smooth));
    }
}

impl<T: Real> State<T> for Point<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("x", &mut self.x);
        ledger.field("gradient", &mut self.gradient);
        self.smooth.iter_mut().for_each(|smooth| ledger.field("smooth_gradient", smooth));
        ledger.number("value", &mut self.value);
    }
}

pub struct Line<'a, T> {
    pub from: &'a Point<T>,
    pub direction: &'a Field<T>,
    pub first_step: f64,
    /// The first step is a guess, and may be far too short.
    pub may_lengthen: bool,
}

impl<T: Real> Line<'_, T> {
    /// Looks along the projection of x + t d onto the bounds, and returns whether `trial` holds an
    /// acceptable point. Where the decrease is lost in rounding, the slopes at both ends stand in
    /// for it, as in Hager and Zhang's approximate Wolfe test (2005).
    pub fn search(
        &self,
        objective: &mut Objective<T>,
        estimator: &mut dyn Estimator<T>,
        trial: &mut Point<T>,
    ) -> Result<bool> {
        let (from, mut step, mut may_lengthen) = (self.from, self.first_step, self.may_lengthen);
        let rounding = 16.0 * T::epsilon().wide() * from.value.abs();
        for trials in 1..=MOST_TRIALS {
            trial.x.set_step(&from.x, step, self.direction);
            if from.smooth.is_some() {
                // An entry stops at zero, and leaves it only downhill, so the l1 term stays linear.
                update(penalised(&mut trial.x), [from.x.local(), from.gradient.local()], |new, [old, g]| {
                    let side = if old == T::zero() { -g } else { old };
                    if (new > T::zero()) == (side > T::zero()) { new } else { T::zero() }
                });
            }
            objective.penalty.bounds.project(&mut trial.x);
            let slope = |gradient: &Field<T>, x: &Field<T>| {
                Field::sum([gradient, x, &from.x], |[g, new, old]| g.wide() * (new - old).wide())
            };
            let before = slope(&from.gradient, &trial.x);
            if before == 0.0 {
                break;
            }
            if before > 0.0 {
                step /= 4.0;
                continue;
            }
            trial.evaluate(objective, estimator)?;
            let (after, change) = (slope(&trial.gradient, &trial.x), trial.value - from.value);
            let is_lower =
                if change.abs() > rounding { change <= SUFFICIENT_DECREASE * before } else { after <= -0.8 * before };
            if is_lower && may_lengthen && after < CURVATURE * before && trials < MOST_TRIALS / 2 {
                step *= (before / (before - after)).abs().clamp(4.0, 100.0);
            } else if is_lower {
                return Ok(true);
            } else {
                // The minimum of the parabola through both values and the first slope.
                let fraction = -before / (2.0 * (change - before));
                step *= if fraction.is_finite() { fraction.clamp(0.02, 0.5) } else { 0.1 };
                may_lengthen = false;
            }
        }
        Ok(false)
    }
}

/// What a failed search means, given the gradient's norm now and at its largest in this stage.
/// A sample may have no descent left while the whole does.
pub fn verdict<T: Real>(is_exact: bool, norm: f64, largest_norm: f64) -> Progress {
    match is_exact {
        false => Progress::Continue,
        true if norm <= T::epsilon().wide().powf(0.25) * largest_norm => Progress::Converged,
        true => Progress::Stuck,
    }
}
