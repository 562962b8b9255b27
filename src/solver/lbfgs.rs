//! Limited-memory BFGS (Liu and Nocedal, 1989), with bounds by two-metric projection, and an l1
//! term taken one orthant at a time (Andrew and Gao, 2007).

use super::line_search::{Line, Point, verdict};
use super::metric::Metric;
use super::{Progress, Solver};
use crate::estimator::Estimator;
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::{Real, Result};

/// The quasi-Newton step is taken in the entries that no bound holds. One sample serves a step's
/// line search and its curvature pair. Holds 2 `memory` + 6 solutions.
pub struct Lbfgs<T> {
    estimator: Box<dyn Estimator<T>>,
    metric: Metric<T>,
    current: Point<T>,
    trial: Point<T>,
    direction: Field<T>,
    /// 1 where an entry may move, else 0.
    free: Field<T>,
    /// Changes of x and of the gradient, newest first; the first `stored` are valid.
    pairs: Vec<[Field<T>; 2]>,
    stored: usize,
    steps: usize,
    /// The free gradient's largest norm in this stage.
    largest_norm: f64,
}

impl<T: Real> Lbfgs<T> {
    pub fn new(objective: &Objective<T>, estimator: Box<dyn Estimator<T>>, metric: Metric<T>, memory: usize) -> Self {
        let field = || objective.declared();
        let (current, trial) = (Point::new(objective), Point::new(objective));
        Self {
            estimator,
            metric,
            current,
            trial,
            direction: field(),
            free: field(),
            pairs: vec![[field(), field()]; memory],
            stored: 0,
            steps: 0,
            largest_norm: 0.0,
        }
    }

    /// The two-loop recursion on the free entries. Returns whether any pair was of use.
    fn find_direction(&mut self) -> bool {
        let Self { direction: d, free, metric, trial: Point { x: scratch, .. }, .. } = self;
        let free = &*free;
        let add_free = |d: &mut Field<T>, factor: f64, v: &Field<T>| {
            let factor = T::of(factor);
            d.update([v, free], move |d, [v, free]| d + factor * free * v);
        };
        d.update([&self.current.gradient, free], |_, [g, free]| -free * g);
        let mut used = Vec::new();
        for [s, y] in &self.pairs[..self.stored] {
            let curvature = Field::sum([s, y, free], |[s, y, free]| (free * s).wide() * y.wide());
            if curvature > 0.0 {
                let alpha = s.dot(d) / curvature;
                add_free(d, -alpha, y);
                used.push((s, y, curvature, alpha));
            }
        }
        metric.apply(d);
        let scale = used.first().map_or(1.0, |&(_, y, curvature, _)| {
            scratch.update([y, free], |_, [y, free]| free * y);
            metric.apply(scratch);
            curvature / Field::sum([scratch, y, free], |[scaled, y, free]| (free * scaled).wide() * y.wide())
        });
        d.update([free], move |d, [free]| T::of(scale * d.wide()) * free);
        for &(s, y, curvature, alpha) in used.iter().rev() {
            add_free(d, alpha - y.dot(d) / curvature, s);
        }
        !used.is_empty()
    }

    /// With no curvature known: the step that would halve the objective if it were linear, but for
    /// a nonlinear model one that changes no entry by more than 2 % of the largest.
    fn guess_step(&self, objective: &mut Objective<T>) -> f64 {
        let halving =
            0.5 * self.current.value.abs().max(f64::MIN_POSITIVE) / self.current.gradient.dot(&self.direction).abs();
        let gentle = 0.02 * self.current.x.max_modulus() / self.direction.max_modulus();
        if gentle > 0.0 && !objective.data.model.is_linear() { halving.min(gentle) } else { halving }
    }

    fn accept(&mut self) {
        let (new, old) = (&self.trial, &self.current);
        if Field::sum([&new.x, &old.x, new.smooth_gradient(), old.smooth_gradient()], |[x, x0, g, g0]| {
            (x - x0).wide() * (g - g0).wide()
        }) > 0.0
        {
            self.pairs.rotate_right(1);
            self.pairs[0][0].set_step(&new.x, -1.0, &old.x);
            self.pairs[0][1].set_step(new.smooth_gradient(), -1.0, old.smooth_gradient());
            self.stored = self.pairs.len().min(self.stored + 1);
        }
        std::mem::swap(&mut self.current, &mut self.trial);
    }
}

impl<T: Real> Solver<T> for Lbfgs<T> {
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
        self.forget();
        (self.steps, self.largest_norm) = (0, 0.0);
        self.metric.begin(objective, &self.current.x)
    }

    fn forget(&mut self) {
        (self.stored, self.current.value) = (0, f64::NAN);
    }

    fn step(&mut self, objective: &mut Objective<T>) -> Result<Progress> {
        let norm =
            self.current.redraw(objective, &mut *self.estimator, &mut self.metric, self.steps, &mut self.free)?;
        self.steps += 1;
        self.largest_norm = self.largest_norm.max(norm);
        // If the search fails along the quasi-Newton direction, it gets one more try downhill.
        for _ in (0..2).take_while(|_| norm > 0.0) {
            let has_curvature = self.find_direction();
            let first_step = if has_curvature { 1.0 } else { self.guess_step(objective) };
            let line =
                Line { from: &self.current, direction: &self.direction, first_step, may_lengthen: !has_curvature };
            if line.search(objective, &mut *self.estimator, &mut self.trial)? {
                self.accept();
                return Ok(Progress::Continue);
            }
            self.stored = 0;
            if !has_curvature {
                break;
            }
        }
        Ok(verdict::<T>(self.estimator.is_exact(), norm, self.largest_norm))
    }

    fn is_settled(&self) -> bool {
        self.estimator.is_exact()
    }

    fn value(&self) -> Option<f64> {
        self.current.exact_value(&*self.estimator)
    }
}

impl<T: Real> State<T> for Lbfgs<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        self.current.declare(ledger);
        self.trial.declare_scratch(ledger);
        ledger.scratch("direction", &mut self.direction);
        ledger.scratch("free", &mut self.free);
        for (age, [s, y]) in self.pairs.iter_mut().enumerate() {
            ledger.field(&format!("s_{age}"), s);
            ledger.field(&format!("y_{age}"), y);
        }
        ledger.count("stored", &mut self.stored);
        ledger.count("steps", &mut self.steps);
        // Checkpoints have it under this name.
        ledger.number("first_norm", &mut self.largest_norm);
        ledger.part("estimator", &mut *self.estimator);
        ledger.part("metric", &mut self.metric);
    }
}
