//! Truncated Newton on a subsampled Gauss-Newton matrix (Byrd, Chin, Neveitt and Nocedal, 2011).
//! For the logistic and multinomial losses that matrix is the Fisher information.

use rand::seq::IndexedRandom;

use super::conjugate_gradient::ConjugateGradient;
use super::line_search::{Line, Point, verdict};
use super::metric::Metric;
use super::{Progress, Solver};
use crate::estimator::Estimator;
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::random::generator;
use crate::{Real, Result};

pub struct NewtonSettings {
    /// Of the gradient's blocks, for the matrix.
    pub fraction: f64,
    pub inner_iterations: usize,
    pub seed: u64,
}

/// Solves (H + damping) d = -g roughly, in the entries that no bound holds, and searches along d.
/// A sample of H misses some directions altogether, so the damping follows how well the quadratic
/// model foretold each step, as in Levenberg and Marquardt's method. Holds nine solutions.
pub struct NewtonCg<T> {
    settings: NewtonSettings,
    estimator: Box<dyn Estimator<T>>,
    metric: Metric<T>,
    current: Point<T>,
    trial: Point<T>,
    direction: Field<T>,
    free: Field<T>,
    solve: ConjugateGradient<T>,
    damping: f64,
    largest_norm: f64,
    steps: usize,
}

impl<T: Real> NewtonCg<T> {
    pub fn new(
        objective: &Objective<T>,
        estimator: Box<dyn Estimator<T>>,
        metric: Metric<T>,
        settings: NewtonSettings,
    ) -> Self {
        let (current, trial, solve) = (Point::new(objective), Point::new(objective), ConjugateGradient::new(objective));
        let (direction, free) = (objective.declared(), objective.declared());
        Self {
            settings,
            estimator,
            metric,
            current,
            trial,
            direction,
            free,
            solve,
            damping: 0.0,
            largest_norm: 0.0,
            steps: 0,
        }
    }

    /// Sets the direction, and returns the damped matrix's curvature along it.
    fn find_direction(&mut self, objective: &mut Objective<T>, norm: f64) -> Result<f64> {
        let Self { current, direction, free, solve, metric, trial: Point { x: masked, .. }, .. } = self;
        let batch = self.estimator.blocks();
        let size = (self.settings.fraction * batch.len() as f64).ceil() as usize;
        let mut sample: Vec<_> =
            batch.sample(&mut generator(self.settings.seed, "curvature", self.steps as u64), size).copied().collect();
        sample.sort_unstable();
        let (scale, damping) = (objective.data.stage.len() as f64 / size as f64, T::of(self.damping));
        let wanted = norm * (norm / self.largest_norm).sqrt().clamp(0.01, 0.3);
        solve.residual.update([&current.gradient, free], |_, [g, free]| -free * g);
        solve.restart();
        direction.fill(0.0);
        for _ in 0..self.settings.inner_iterations {
            let has_moved = solve.iterate(direction, metric, |v, out| {
                masked.update([v, free], |_, [v, free]| free * v);
                objective.data.gauss_newton(&current.x, masked, &sample, out)?;
                out.scale(scale);
                objective.penalty.add_curvature(&current.x, masked, out);
                out.update([masked, free], move |out, [v, free]| free * (out + damping * v));
                Ok(())
            })?;
            if !has_moved || solve.residual.norm() < wanted {
                break;
            }
        }
        if direction.norm() == 0.0 {
            direction.copy_from(&solve.residual);
        }
        direction.update([free], |d, [free]| free * d);
        Ok(-current.gradient.dot(direction) / direction.dot(direction))
    }
}

impl<T: Real> Solver<T> for NewtonCg<T> {
    fn point_mut(&mut self) -> &mut Field<T> {
        &mut self.current.x
    }

    fn solution(&self) -> &Field<T> {
        &self.current.x
    }

    fn enter(&mut self, objective: &Objective<T>) {
        self.estimator.enter(&objective.data);
    }

    fn begin(&mut self, objective: &mut Objective<T>) -> Result<()> {
        (self.current.value, self.damping, self.largest_norm, self.steps) = (f64::NAN, 0.0, 0.0, 0);
        self.metric.begin(objective, &self.current.x)
    }

    fn forget(&mut self) {
        self.current.value = f64::NAN;
    }

    fn step(&mut self, objective: &mut Objective<T>) -> Result<Progress> {
        let norm =
            self.current.redraw(objective, &mut *self.estimator, &mut self.metric, self.steps, &mut self.free)?;
        self.steps += 1;
        self.largest_norm = self.largest_norm.max(norm);
        if norm == 0.0 {
            return Ok(verdict::<T>(self.estimator.is_exact(), norm, self.largest_norm));
        }
        let curvature = self.find_direction(objective, norm)?;
        let line = Line { from: &self.current, direction: &self.direction, first_step: 1.0, may_lengthen: false };
        if !line.search(objective, &mut *self.estimator, &mut self.trial)? {
            return Ok(verdict::<T>(self.estimator.is_exact(), norm, self.largest_norm));
        }
        // The slope that is left at the new point, over the slope at the old: 0 if the model was right.
        let overshoot = self.trial.gradient.dot(&self.direction) / -self.current.gradient.dot(&self.direction);
        let was_cut = self.trial.x.distance(&self.current.x) < 0.55 * self.direction.norm();
        if was_cut || overshoot > 0.5 {
            self.damping = (2.0 * self.damping).max(0.5 * curvature);
        } else if overshoot < 0.1 {
            self.damping /= 2.0;
        }
        std::mem::swap(&mut self.current, &mut self.trial);
        Ok(Progress::Continue)
    }

    fn is_settled(&self) -> bool {
        self.estimator.is_exact()
    }

    fn value(&self) -> Option<f64> {
        self.current.exact_value(&*self.estimator)
    }
}

impl<T: Real> State<T> for NewtonCg<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        self.current.declare(ledger);
        self.trial.declare_scratch(ledger);
        self.solve.declare_scratch(ledger);
        ledger.scratch("direction", &mut self.direction);
        ledger.scratch("free", &mut self.free);
        ledger.number("damping", &mut self.damping);
        ledger.number("largest_norm", &mut self.largest_norm);
        ledger.count("steps", &mut self.steps);
        ledger.part("estimator", &mut *self.estimator);
        ledger.part("metric", &mut self.metric);
    }
}
