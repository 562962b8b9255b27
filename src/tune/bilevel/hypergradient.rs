//! Projected L-BFGS on inexact hypergradients. The solves' accuracy follows the decrease that each step predicts,
//! so it is loose at first and tight only near the end.

use std::rc::Rc;

use super::lower::{Lower, Point};
use super::{ERROR_SHARE, MOST_RADIUS, Upper, add_scaled, difference, dot, moved, reach};
use crate::tune::file::{Loader, Saver};
use crate::tune::study::Study;
use crate::{Result, require};

const MEMORY: usize = 10;
/// A step must gain this share of what its slope predicts, within this many tries.
const SUFFICIENT: f64 = 1e-3;
const TRIES: usize = 5;
/// It stops after this many steps in a row that gain less than the tolerance.
const PATIENCE: usize = 3;

#[derive(Clone)]
pub struct Descent {
    point: Option<Rc<Point>>,
    /// At the point; empty until it is known.
    gradient: Vec<f64>,
    /// The Hessians' inverses times the losses' gradients, spread as the solutions are.
    adjoints: Vec<f64>,
    /// Each of the latest steps, followed by its change of gradient.
    pairs: Vec<Vec<f64>>,
    /// The length of a step that has no curvature to go by.
    radius: f64,
    /// The decrease that the next step is expected to bring.
    expected: f64,
    idle_steps: usize,
    tolerance: f64,
}

impl Descent {
    pub fn new(radius: f64, tolerance: f64) -> Self {
        let (gradient, adjoints, pairs) = Default::default();
        Self { point: None, gradient, adjoints, pairs, radius, expected: 0.0, idle_steps: 0, tolerance }
    }

    /// The two-loop recursion, on the coordinates that no bound holds.
    fn direction(&self, at: &[f64]) -> Vec<f64> {
        let is_held = |i: usize| (at[i] <= 0.0 && self.gradient[i] > 0.0) || (at[i] >= 1.0 && self.gradient[i] < 0.0);
        let free = |vector: &[f64]| (0..at.len()).map(|i| if is_held(i) { 0.0 } else { vector[i] }).collect::<Vec<_>>();
        let pairs = self.pairs.chunks(2).map(|pair| (free(&pair[0]), free(&pair[1])));
        let pairs: Vec<_> = pairs.filter(|(s, y)| dot(s, y) > 1e-8 * (dot(s, s) * dot(y, y)).sqrt()).collect();
        let (mut direction, mut shares) = (free(&self.gradient), Vec::new());
        for (s, y) in pairs.iter().rev() {
            shares.push(dot(s, &direction) / dot(s, y));
            add_scaled(&mut direction, -shares[shares.len() - 1], y);
        }
        let scale = pairs.last().map_or(self.radius / reach(&direction).max(1e-300), |(s, y)| dot(s, y) / dot(y, y));
        direction.iter_mut().for_each(|entry| *entry *= scale);
        for ((s, y), share) in pairs.iter().zip(shares.into_iter().rev()) {
            let correction = share - dot(y, &direction) / dot(s, y);
            add_scaled(&mut direction, correction, s);
        }
        direction.into_iter().map(|entry| -entry).collect()
    }

    /// Finds the gradient, accurately enough for a step of the expected gain.
    fn differentiate(&mut self, point: &mut Rc<Point>, lower: &mut Lower<'_>, study: &mut Study<'_>) -> Result<()> {
        lower.tighten(point, ERROR_SHARE * self.expected, study)?;
        let tolerance = 0.03 * (self.expected / point.loss).sqrt().min(1.0);
        self.gradient = lower.hypergradient(point, &mut self.adjoints, tolerance, study)?;
        require!(self.gradient.iter().all(|slope| slope.is_finite()), at "tune.parameters", "the hypergradient is not finite");
        Ok(())
    }

    /// Backtracks to a point that is lower by enough.
    fn search(&self, point: &mut Rc<Point>, lower: &mut Lower<'_>, study: &mut Study<'_>) -> Result<Option<Rc<Point>>> {
        let direction = self.direction(&point.at);
        let mut length = lower.shorten(point, &direction, (MOST_RADIUS / reach(&direction)).min(1.0))?;
        for _ in 0..TRIES {
            let at = moved(&point.at, length, &direction);
            let predicted = -dot(&self.gradient, &difference(&at, &point.at));
            if predicted <= 0.0 || study.trials.len() >= study.budget {
                length /= 4.0;
                continue;
            }
            let mut trial = lower.evaluate(&at, point.solutions.clone(), length * reach(&direction), study)?;
            if trial.loss - trial.error < point.loss + point.error {
                let error = ERROR_SHARE * predicted.max(self.tolerance * point.loss);
                lower.tighten(point, error, study)?;
                lower.tighten(&mut trial, error, study)?;
            }
            let gain = point.loss - trial.loss;
            if gain >= SUFFICIENT * predicted {
                return Ok(Some(trial));
            }
            length *= (predicted / (2.0 * (predicted - gain))).clamp(0.1, 0.5);
        }
        Ok(None)
    }
}

impl Upper for Descent {
    fn step(&mut self, lower: &mut Lower<'_>, study: &mut Study<'_>) -> Result<()> {
        let Some(mut point) = self.point.clone() else {
            let (task, guess) = (lower.task, lower.initial.clone());
            let point = lower.evaluate(&task.starts[0], guess, self.radius, study)?;
            (self.expected, self.adjoints) = (0.1 * point.loss, vec![0.0; point.solutions.len()]);
            self.point = Some(point);
            return Ok(());
        };
        let least = self.tolerance * point.loss;
        if self.gradient.is_empty() {
            self.differentiate(&mut point, lower, study)?;
        } else if let Some(mut next) = self.search(&mut point, lower, study)? {
            let (gain, before) = (point.loss - next.loss, self.gradient.clone());
            self.expected = gain.max(least);
            self.differentiate(&mut next, lower, study)?;
            let pair = [difference(&next.at, &point.at), difference(&self.gradient, &before)];
            // On a plateau or a concave slope, steps must lengthen by themselves.
            let is_speeding_up = dot(&pair[0], &pair[1]) <= 0.0;
            if is_speeding_up {
                self.radius = (2.0 * reach(&pair[0])).min(MOST_RADIUS);
                self.pairs.clear();
            } else {
                self.pairs.extend(pair);
                self.pairs.drain(..self.pairs.len().saturating_sub(2 * MEMORY));
            }
            self.idle_steps = if gain < least && !is_speeding_up { self.idle_steps + 1 } else { 0 };
            point = next;
        } else if study.trials.len() < study.budget {
            // The gradient was too rough, or the curvature wrong.
            (self.expected, self.radius) = ((self.expected / 100.0).max(least), self.radius / 4.0);
            self.idle_steps += 1;
            self.gradient.clear();
            self.pairs.clear();
        }
        self.point = Some(point);
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.idle_steps >= PATIENCE
    }

    fn current(&self) -> Option<&Point> {
        self.point.as_deref()
    }

    fn save(&self, lower: &Lower<'_>, saver: &Saver<'_>) -> Result<()> {
        saver.numbers("descent", &[self.point.is_some().into(), self.radius, self.expected, self.idle_steps as f64])?;
        let Some(point) = &self.point else { return Ok(()) };
        lower.save("point", point, saver)?;
        saver.numbers("gradient", &self.gradient)?;
        saver.lists("pairs", &self.pairs)?;
        saver.spread("adjoints", &lower.layout, &self.adjoints)
    }

    fn restore(&mut self, lower: &mut Lower<'_>, loader: &Loader) -> Result<()> {
        let [has_point, radius, expected, idle_steps] = loader.array("descent")?;
        (self.radius, self.expected, self.idle_steps) = (radius, expected, idle_steps as usize);
        if has_point == 1.0 {
            (self.gradient, self.pairs) = (loader.numbers("gradient")?, loader.lists("pairs")?);
            let fits = |vector: &Vec<f64>| vector.len() == lower.task.space.dimension();
            let is_whole = self.pairs.len().is_multiple_of(2) && self.pairs.iter().all(fits);
            require!(
                is_whole && (self.gradient.is_empty() || fits(&self.gradient)),
                "/checkpoint does not match this tuning"
            );
            (self.point, self.adjoints) =
                (Some(lower.load("point", loader)?), loader.spread("adjoints", &lower.layout)?);
        }
        Ok(())
    }
}
