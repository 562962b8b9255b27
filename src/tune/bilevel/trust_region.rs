//! Inexact derivative-free least squares (Ehrhardt and Roberts, 2021): the residuals are interpolated linearly
//! through one more point than there are parameters, and Gauss-Newton steps are taken in a box around the best.

use std::rc::Rc;

use faer::Mat;
use faer::linalg::solvers::DenseSolveCore;

use super::lower::{Lower, Point};
use super::{ERROR_SHARE, MOST_RADIUS, Upper, add_scaled, difference, dot, moved, reach};
use crate::tune::file::{Loader, Saver};
use crate::tune::study::Study;
use crate::{Result, require};

/// A step is good, and very good, if it gains these shares of what was predicted.
const GOOD: f64 = 0.1;
const VERY_GOOD: f64 = 0.7;
/// A point further than this many radii away says too little about the box.
const STALE: f64 = 2.01;
/// The box is stretched by at most this factor along an axis, and to at most this share of the range.
const MOST_STRETCH: (f64, f64) = (30.0, 0.1);

#[derive(Clone)]
pub struct TrustRegion {
    /// The best first.
    points: Vec<Rc<Point>>,
    radius: f64,
    /// The box's half-width along each axis, in radii; empty until there is a model.
    stretch: Vec<f64>,
    first_radius: f64,
    last_radius: f64,
    /// The last step was not good, so either the model or the radius is wrong.
    is_in_doubt: bool,
}

/// The linear functions that are 1 at one of the other points, and 0 at the best and the rest.
struct Lagrange(Vec<Vec<f64>>);

impl Lagrange {
    /// None if the points lie in one plane.
    fn new(points: &[Rc<Point>]) -> Option<Self> {
        let n = points.len() - 1;
        let inverse = Mat::from_fn(n, n, |row, column| points[row + 1].at[column] - points[0].at[column])
            .partial_piv_lu()
            .inverse();
        let gradients: Vec<_> = (0..n).map(|point| inverse.col_as_slice(point).to_vec()).collect();
        gradients.iter().flatten().all(|entry| entry.abs() < 1e12).then_some(Self(gradients))
    }

    fn at(&self, step: &[f64]) -> Vec<f64> {
        self.0.iter().map(|gradient| dot(gradient, step)).collect()
    }

    /// The gradient of the linear function that differs from its value at the best point by `changes` at the others.
    fn gradient(&self, changes: &[f64]) -> Vec<f64> {
        let mut total = vec![0.0; changes.len()];
        self.0.iter().zip(changes).for_each(|(gradient, &change)| add_scaled(&mut total, change, gradient));
        total
    }
}

/// g's + s'Hs / 2
struct Model {
    gradient: Vec<f64>,
    hessian: Vec<Vec<f64>>,
}

impl Model {
    fn new(points: &[Rc<Point>], lagrange: &Lagrange, lower: &Lower<'_>) -> Self {
        let (best, others, n) = (&points[0], &points[1..], points.len() - 1);
        let vectors =
            others.iter().map(|other| difference(&other.residuals, &best.residuals)).chain([best.residuals.clone()]);
        let products = lower.products(&vectors.collect::<Vec<_>>());
        // Each row is J' times one of the vectors.
        let rows: Vec<_> = products.chunks(n + 1).map(|row| lagrange.gradient(&row[..n])).collect();
        let column = |axis: usize| rows[..n].iter().map(|row| 2.0 * row[axis]).collect::<Vec<_>>();
        let mut hessian: Vec<_> = (0..n).map(|axis| lagrange.gradient(&column(axis))).collect();
        let mut gradient = lower.l1_gradient(&best.at);
        add_scaled(&mut gradient, 2.0, &rows[n]);
        // The condition number is interpolated in its logarithm, in which it is nearly linear.
        let penalty = lower.penalties.condition * best.condition.powi(2);
        let slope =
            lagrange.gradient(&others.iter().map(|other| (other.condition / best.condition).ln()).collect::<Vec<_>>());
        add_scaled(&mut gradient, 2.0 * penalty, &slope);
        hessian.iter_mut().zip(&slope).for_each(|(row, own)| add_scaled(row, 4.0 * penalty * own, &slope));
        Self { gradient, hessian }
    }

    fn decrease(&self, step: &[f64]) -> f64 {
        -dot(&self.gradient, step)
            - self.hessian.iter().zip(step).map(|(row, own)| own * dot(row, step)).sum::<f64>() / 2.0
    }

    /// Widens the box along the axes that move the residuals least, by the root of the ratio of the Jacobian's
    /// columns. In a cube, a weight that is fading to nothing creeps at the pace of the most delicate one.
    fn stretch(&self, radius: f64) -> Vec<f64> {
        let diagonal: Vec<_> = self.hessian.iter().enumerate().map(|(i, row)| row[i].max(1e-300)).collect();
        let (peak, most) = (reach(&diagonal), (MOST_STRETCH.1 / radius).clamp(1.0, MOST_STRETCH.0));
        diagonal.iter().map(|own| (peak / own).powf(0.25).min(most)).collect()
    }

    /// The best step within the box and the cube, by coordinate descent.
    fn step(&self, from: &[f64], radius: f64, stretch: &[f64]) -> Vec<f64> {
        let mut step = vec![0.0; from.len()];
        for _ in 0..300 {
            let before = step.clone();
            for (i, row) in self.hessian.iter().enumerate() {
                let free = step[i] - (self.gradient[i] + dot(row, &step)) / row[i].max(1e-300);
                let width = radius * stretch[i];
                step[i] = free.clamp(-width.min(from[i]), width.min(1.0 - from[i]));
            }
            if reach(&difference(&step, &before)) < 1e-5 * radius {
                break;
            }
        }
        step
    }
}

/// The place of the first largest value.
fn largest(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().min_by(|a, b| b.1.total_cmp(&a.1)).map_or(0, |(place, _)| place)
}

impl TrustRegion {
    pub fn new(first_radius: f64, last_radius: f64) -> Self {
        let (points, stretch) = Default::default();
        Self { points, stretch, radius: first_radius, first_radius, last_radius, is_in_doubt: false }
    }

    /// Adds the start, or the next of its neighbours along an axis, on the side that is cheaper to solve.
    fn surround(&mut self, lower: &mut Lower<'_>, study: &mut Study<'_>) -> Result<()> {
        let (at, guess) = match self.points.first() {
            None => (lower.task.starts[0].clone(), lower.initial.clone()),
            Some(first) => {
                let (axis, mut sides) = (self.points.len() - 1, Vec::new());
                for step in [self.radius, -self.radius] {
                    let mut at = first.at.clone();
                    at[axis] += step;
                    if (0.0..=1.0).contains(&at[axis]) {
                        sides.push((lower.retune(&at)?, at));
                    }
                }
                (sides.swap_remove(largest(sides.iter().map(|side| -side.0))).1, first.solutions.clone())
            }
        };
        self.points.push(lower.evaluate(&at, guess, self.radius, study)?);
        if self.points.len() > at.len() {
            let best = largest(self.points.iter().map(|point| -point.loss));
            self.points.swap(0, best);
        }
        Ok(())
    }

    /// Solves at a step from the best point, starting from the interpolated solutions unless that reaches far out.
    fn evaluate(
        &self,
        step: &[f64],
        lagrange: &Lagrange,
        lower: &mut Lower<'_>,
        study: &mut Study<'_>,
    ) -> Result<Rc<Point>> {
        let (best, shares) = (&self.points[0], lagrange.at(step));
        let mut guess = best.solutions.clone();
        if reach(&shares) < 3.0 {
            add_scaled(&mut guess, -shares.iter().sum::<f64>(), &best.solutions);
            self.points[1..]
                .iter()
                .zip(shares)
                .for_each(|(other, share)| add_scaled(&mut guess, share, &other.solutions));
        }
        lower.evaluate(&moved(&best.at, 1.0, step), guess, self.radius, study)
    }

    /// The radius of the box that a step just fits in.
    fn length(&self, step: &[f64]) -> f64 {
        step.iter().zip(&self.stretch).fold(0.0, |most, (entry, stretch)| most.max(entry.abs() / stretch))
    }

    fn distances(&self, from: &[f64]) -> impl Iterator<Item = f64> {
        self.points.iter().map(move |point| self.length(&difference(&point.at, from)))
    }

    /// Replaces the stalest point by the one in the box that spreads the points best; with none stale, shrinks the box.
    fn repair(&mut self, lagrange: &Lagrange, lower: &mut Lower<'_>, study: &mut Study<'_>) -> Result<()> {
        let best = self.points[0].clone();
        let stalest = largest(self.distances(&best.at));
        self.is_in_doubt = false;
        if self.distances(&best.at).all(|distance| distance <= STALE * self.radius) {
            self.radius /= 2.0;
            return Ok(());
        }
        let (rise, slope) = (&lagrange.0[stalest - 1], Model::new(&self.points, lagrange, lower).gradient);
        let direction: Vec<_> =
            rise.iter().zip(&self.stretch).map(|(rise, stretch)| rise * stretch * stretch).collect();
        let length = self.radius / self.length(&direction);
        let steps = [length, -length].map(|length| difference(&moved(&best.at, length, &direction), &best.at));
        let merit = |step: &Vec<f64>| dot(step, rise).abs() * if dot(step, &slope) < 0.0 { 1.01 } else { 1.0 };
        let point = self.evaluate(&steps[largest(steps.iter().map(merit))], lagrange, lower, study)?;
        let is_better = point.loss + point.error < best.loss - best.error;
        self.points[stalest] = point;
        self.points.swap(0, if is_better { stalest } else { 0 });
        Ok(())
    }

    fn descend(&mut self, lagrange: &Lagrange, lower: &mut Lower<'_>, study: &mut Study<'_>) -> Result<()> {
        let (model, mut best) = (Model::new(&self.points, lagrange, lower), self.points[0].clone());
        self.stretch = model.stretch(self.radius);
        let mut step = model.step(&best.at, self.radius, &self.stretch);
        let length = lower.shorten(&best, &step, 1.0)?;
        step.iter_mut().for_each(|entry| *entry *= length);
        let predicted = model.decrease(&step);
        // Until the box has had to shrink, even a faint slope is followed: the start may lie on a plateau.
        let faint = if self.radius < self.first_radius { 10.0 * self.last_radius.powi(2) } else { 1e-10 };
        if predicted <= faint * best.loss {
            self.is_in_doubt = true;
            return Ok(());
        }
        let mut trial = self.evaluate(&step, lagrange, lower, study)?;
        if trial.loss - trial.error < best.loss + best.error {
            lower.tighten(&mut best, ERROR_SHARE * predicted, study)?;
            lower.tighten(&mut trial, ERROR_SHARE * predicted, study)?;
        }
        let ratio = (best.loss - trial.loss) / predicted;
        self.points[0] = best;

        // The point to go is the one whose Lagrange function is largest at the new one, and which is far away.
        let mut shares = lagrange.at(&step);
        shares.insert(0, if ratio > 0.0 { 1.0 - shares.iter().sum::<f64>() } else { 0.0 });
        let centre = if ratio > 0.0 { &trial.at } else { &self.points[0].at };
        let merits = self
            .distances(centre)
            .zip(shares)
            .map(|(distance, share)| share.abs() * (distance / self.radius).max(1.0).powi(2));
        let leaving = largest(merits);
        self.points[leaving] = trial;
        self.points.swap(0, if ratio > 0.0 { leaving } else { 0 });

        self.is_in_doubt = ratio <= GOOD;
        if ratio > GOOD {
            let wanted = self.length(&step) * if ratio > VERY_GOOD { 2.0 } else { 1.0 };
            self.radius = wanted.max(self.radius / 2.0).min(MOST_RADIUS.max(self.first_radius));
        }
        Ok(())
    }
}

impl Upper for TrustRegion {
    fn step(&mut self, lower: &mut Lower<'_>, study: &mut Study<'_>) -> Result<()> {
        if self.points.len() <= lower.task.space.dimension() {
            return self.surround(lower, study);
        }
        match Lagrange::new(&self.points) {
            Some(lagrange) if self.is_in_doubt => self.repair(&lagrange, lower, study),
            Some(lagrange) => self.descend(&lagrange, lower, study),
            None => {
                self.points.truncate(1);
                self.surround(lower, study)
            }
        }
    }

    fn is_done(&self) -> bool {
        self.radius < self.last_radius.min(self.first_radius)
    }

    fn current(&self) -> Option<&Point> {
        self.points.first().map(Rc::as_ref)
    }

    fn save(&self, lower: &Lower<'_>, saver: &Saver<'_>) -> Result<()> {
        saver.numbers("region", &[self.points.len() as f64, self.radius, self.is_in_doubt.into()])?;
        saver.numbers("stretch", &self.stretch)?;
        self.points
            .iter()
            .enumerate()
            .try_for_each(|(index, point)| lower.save(&format!("point_{index}"), point, saver))
    }

    fn restore(&mut self, lower: &mut Lower<'_>, loader: &Loader) -> Result<()> {
        let [count, radius, is_in_doubt] = loader.array("region")?;
        (self.radius, self.is_in_doubt, self.stretch) = (radius, is_in_doubt == 1.0, loader.numbers("stretch")?);
        let has_model = self.stretch.len() == lower.task.space.dimension();
        require!(radius <= 0.5 && (has_model || !self.is_in_doubt), "/checkpoint does not match this tuning");
        self.points =
            (0..count as usize).map(|index| lower.load(&format!("point_{index}"), loader)).collect::<Result<_>>()?;
        Ok(())
    }
}
