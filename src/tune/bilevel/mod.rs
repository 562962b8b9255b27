//! Bilevel learning: the least, over the parameters, of the examples' squared errors at the minimisers of their
//! objectives. Those are smooth and strongly convex, so |gradient| / mu bounds a solution's distance from its
//! minimiser, and each is solved only as far as the next decision needs. The groups of ranks share the examples.

mod hypergradient;
mod inner;
mod lower;
mod pair;
mod trust_region;

use self::hypergradient::Descent;
use self::lower::{Lower, Point};
use self::trust_region::TrustRegion;
use super::examples::Facts;
use super::file::{Loader, Saver};
use super::settings::Method;
use super::study::{Best, Learner, Study, Task, Trial};
use crate::{Result, refuse, require};

/// A decision is taken once the errors are under this share of the decrease that is predicted.
const ERROR_SHARE: f64 = 0.05;
/// The first step and the longest, as shares of each range.
const FIRST_RADIUS: f64 = 0.05;
const MOST_RADIUS: f64 = 0.25;
/// The derivative-free method holds a solution of every example for each parameter.
const MOST_INTERPOLATED: usize = 256;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    crate::simd::sum_over([a, b], |[a, b]| a * b)
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// `target += factor * source`
fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    crate::simd::update(target, [source], move |own, [other]| own + factor * other);
}

/// The largest size among the entries.
fn reach(step: &[f64]) -> f64 {
    step.iter().fold(0.0, |most, entry| most.max(entry.abs()))
}

/// A point moved along a direction, and kept in the unit cube.
fn moved(point: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
    point.iter().zip(direction).map(|(at, step)| (at + length * step).clamp(0.0, 1.0)).collect()
}

/// The metric that is asked for, or the first that applies.
pub fn choose_metric(asked: Option<&str>, examples: &[Facts]) -> Result<String> {
    let has_references = examples.iter().all(|facts| facts.has_reference);
    let is_smooth = |name: &String| name == "test_log_loss" || name == "test_rmse";
    let has_tests = examples.iter().all(|facts| facts.metrics.iter().any(is_smooth));
    match asked {
        None | Some("error" | "complex-error") if has_references => Ok(asked.unwrap_or("error").into()),
        None | Some("test") if has_tests => Ok("test".into()),
        None | Some("error" | "complex-error" | "test") => refuse!(
            "bilevel learning needs a reference for every example, or for `test` a regression's problem.test; without them, use the method bayesian with held-out"
        ),
        Some(name) => refuse!(
            "bilevel learning needs a sum of squares: error, complex-error or test. The method bayesian takes `{name}`"
        ),
    }
}

/// The method, and its usual number of trials.
pub fn learner<'a>(task: &'a Task, facts: &[Facts]) -> Result<(Box<dyn Learner + 'a>, usize)> {
    let (dimension, radius) = (task.space.dimension(), task.settings.radius.unwrap_or(FIRST_RADIUS));
    if task.settings.method == Method::Hypergradient {
        let method = Descent::new(radius, task.settings.tolerance.unwrap_or(1e-5));
        return Ok((Box::new(Bilevel { lower: Lower::new(task, facts)?, method }), 200));
    }
    require!(dimension <= MOST_INTERPOLATED, at "tune.method", "derivative-free takes at most {MOST_INTERPOLATED} parameters, and these are {dimension}; use hypergradient");
    let method = TrustRegion::new(radius, task.settings.tolerance.unwrap_or(1e-3));
    Ok((Box::new(Bilevel { lower: Lower::new(task, facts)?, method }), 50 * (dimension + 1)))
}

/// The state of a method for the upper level. It is cheap to copy, so that a step can be abandoned.
trait Upper: Clone {
    fn step(&mut self, lower: &mut Lower<'_>, study: &mut Study<'_>) -> Result<()>;

    fn is_done(&self) -> bool;

    fn current(&self) -> Option<&Point>;

    fn save(&self, lower: &Lower<'_>, saver: &Saver<'_>) -> Result<()>;

    fn restore(&mut self, lower: &mut Lower<'_>, loader: &Loader) -> Result<()>;
}

struct Bilevel<'a, U> {
    lower: Lower<'a>,
    method: U,
}

impl<U: Upper> Learner for Bilevel<'_, U> {
    fn step(&mut self, study: &mut Study<'_>) -> Result<()> {
        let mut next = self.method.clone();
        next.step(&mut self.lower, study)?;
        self.method = next;
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.method.is_done()
    }

    fn best(&self) -> Option<Best> {
        let Point { at, loss, error, trial, .. } = self.method.current()?;
        Some(Best { point: at.clone(), score: *loss, trial: *trial, error: Some(*error) })
    }

    fn save(&self, saver: &Saver<'_>) -> Result<()> {
        self.method.save(&self.lower, saver)
    }

    fn restore(&mut self, loader: &Loader, _: &[Trial]) -> Result<()> {
        self.method.restore(&mut self.lower, loader)
    }
}
