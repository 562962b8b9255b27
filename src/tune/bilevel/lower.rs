//! The lower level as a whole: every example solved at a point, and the loss there with a bound on its error.

use std::ops::Range;
use std::rc::Rc;

use super::inner::Goal;
use super::pair::{self, Pair};
use super::{dot, moved};
use crate::field::Run;
use crate::tune::examples::Facts;
use crate::tune::file::{Layout, Loader, Saver};
use crate::tune::settings::{Accuracy, Penalties, Residuals};
use crate::tune::study::{Status, Study, Task, Trial};
use crate::{Result, require};

const MOST_ITERATIONS: usize = 10_000;

/// The examples' solutions at some parameters.
pub struct Point {
    pub at: Vec<f64>,
    pub trial: usize,
    /// This rank's entries of its examples, one after another.
    pub solutions: Vec<f64>,
    /// For every example, a bound on its solution's distance from the minimiser.
    distances: Vec<f64>,
    /// This rank's share of the residuals.
    pub residuals: Vec<f64>,
    /// L / mu, of the worst example.
    pub condition: f64,
    /// With the penalties.
    pub loss: f64,
    /// A bound on the loss's error, and its growth with the distances.
    pub error: f64,
    slope: f64,
}

struct Member {
    example: usize,
    pair: Box<dyn Pair>,
    /// Its place in [`Point::solutions`].
    entries: Range<usize>,
}

/// Its methods are collective.
pub struct Lower<'a> {
    pub task: &'a Task,
    pub penalties: Penalties,
    members: Vec<Member>,
    /// The point that the members are at, and the condition number there.
    tuned: (Vec<f64>, f64),
    /// Of [`Point::solutions`].
    pub layout: Layout,
    /// The config's initial solutions.
    pub initial: Vec<f64>,
    /// The references' largest entry.
    unit: f64,
}

impl<'a> Lower<'a> {
    pub fn new(task: &'a Task, facts: &[Facts]) -> Result<Self> {
        let (start, crew) = (&task.starts[0], &task.crew);
        let pairs = crew.share_of(facts.len()).map(|example| Ok((example, pair::make(task, example, start)?)));
        let before = |example: usize| facts[..example].iter().map(|facts| facts.unknowns).sum::<usize>();
        let (mut members, mut initial, mut runs, mut unit) = (Vec::new(), Vec::new(), Vec::new(), 0.0f64);
        for (example, pair) in crew.world.agree(pairs.collect::<Result<Vec<_>>>())? {
            let ((values, own), first) = (pair.start(), initial.len());
            runs.extend(own.iter().map(|run| Run {
                global: before(example) + run.global,
                local: first + run.local,
                len: run.len,
            }));
            initial.extend(values);
            unit = unit.max(pair.unit());
            members.push(Member { example, pair, entries: first..initial.len() });
        }
        let (layout, unit) = (Layout { len: before(facts.len()), runs }, crew.world.max(unit));
        let penalties = task.settings.penalty.unwrap_or_default();
        let mut lower = Self { task, penalties, members, tuned: (Vec::new(), 0.0), layout, initial, unit };
        lower.retune(start).map(|_| lower)
    }

    /// Moves every example to a point, and returns the condition number there.
    pub fn retune(&mut self, at: &[f64]) -> Result<f64> {
        let (task, numbers) = (self.task, self.task.space.numbers.len());
        if self.tuned.0 == at {
            return Ok(self.tuned.1);
        }
        let is_new = !task.space.changes_only_regularisers() && self.tuned.0.get(..numbers) != Some(&at[..numbers]);
        self.tuned.0.clear();
        let worst = self.members.iter_mut().try_fold(0.0f64, |worst, Member { example, pair, entries }| {
            if is_new {
                *pair = pair::make(task, *example, at)?;
                require!(!task.crew.group.any(pair.start().0.len() != entries.len()), at "tune.parameters", "bilevel learning needs the solution to keep its size");
            }
            pair.retune(task, at).map(|[lipschitz, mu]| worst.max(lipschitz / mu))
        });
        self.tuned = (at.to_vec(), task.crew.world.max(task.crew.world.agree(worst)?));
        Ok(self.tuned.1)
    }

    /// The coordinates that the l1 penalty falls on.
    fn penalised(&self) -> Range<usize> {
        let space = &self.task.space;
        (if space.pattern.is_some() { space.numbers.len() } else { 0 })..space.dimension()
    }

    /// The penalties at a point, which need no solve.
    pub fn penalty(&mut self, at: &[f64]) -> Result<f64> {
        let size: f64 = self.penalised().map(|i| self.task.space.range(i).entry(at[i]).abs()).sum();
        let condition = if self.penalties.condition > 0.0 { self.retune(at)? } else { 0.0 };
        Ok(self.penalties.l1 * size + self.penalties.condition * condition.powi(2))
    }

    pub fn l1_gradient(&self, at: &[f64]) -> Vec<f64> {
        let slope = |i: usize| {
            let (range, weight) =
                (self.task.space.range(i), if self.penalised().contains(&i) { self.penalties.l1 } else { 0.0 });
            weight * range.entry(at[i]).signum() * range.entry_slope(at[i])
        };
        (0..at.len()).map(slope).collect()
    }

    /// Shortens a step until the penalty alone no longer rules it out. The solve would be slow there, as well as vain.
    pub fn shorten(&mut self, from: &Point, direction: &[f64], mut length: f64) -> Result<f64> {
        while self.penalties.condition > 0.0
            && length > 1e-6
            && self.penalty(&moved(&from.at, length, direction))? > from.loss + from.error
        {
            length /= 2.0;
        }
        Ok(length)
    }

    fn goal(&self, distance: f64) -> Goal {
        let settings = &self.task.settings;
        let most = settings.inner_iterations.unwrap_or(MOST_ITERATIONS);
        let (distance, iterations) = match settings.accuracy.unwrap_or_default() {
            Accuracy::Dynamic => (distance.max(f64::MIN_POSITIVE), most),
            Accuracy::Distance(distance) => (distance, most),
            Accuracy::Iterations(iterations) => (0.0, iterations),
        };
        Goal { distance, iterations, solver: settings.inner.unwrap_or_default() }
    }

    /// Sums the groups' iterations into the last trial.
    fn spend(&self, iterations: Result<usize>, study: &mut Study<'_>) -> Result<()> {
        let mut total = [self.task.crew.world.agree(iterations)? as f64];
        self.task.crew.total(&mut total);
        study.trials.last_mut().into_iter().for_each(|trial| trial.iterations += total[0]);
        Ok(())
    }

    /// Solves on from `solutions`, wherever `distances` do not yet meet the goal.
    fn solve(
        &mut self,
        at: &[f64],
        trial: usize,
        (mut solutions, distances): (Vec<f64>, &[f64]),
        goal: Goal,
        study: &mut Study<'_>,
    ) -> Result<Rc<Point>> {
        self.retune(at)?;
        let mut reached = vec![0.0; distances.len()];
        let iterations = self.members.iter_mut().map(|Member { example, pair, entries }| {
            let mut iterations = 0;
            reached[*example] = distances[*example];
            if reached[*example] > goal.distance {
                (reached[*example], iterations) =
                    pair.solve(&mut solutions[entries.clone()], goal, &mut study.watch)?;
            }
            Ok(iterations)
        });
        let iterations = iterations.sum();
        self.spend(iterations, study)?;
        self.task.crew.total(&mut reached);
        let point = self.assess(at, trial, solutions, reached)?;
        // An earlier trial keeps its score, so that abandoning a step need restore only the last.
        if trial + 1 == study.trials.len() {
            study.trials[trial].score = point.loss;
        }
        Ok(point)
    }

    /// A new trial, from a guess at its solutions, to the accuracy that suits steps of this length:
    /// a distance of 10 radius^2.
    pub fn evaluate(&mut self, at: &[f64], guess: Vec<f64>, radius: f64, study: &mut Study<'_>) -> Result<Rc<Point>> {
        let (values, trial) = (self.task.space.values(at), study.trials.len());
        study.trials.push(Trial { values, status: Status::Finished, score: f64::NAN, iterations: 0.0, seconds: 0.0 });
        let unknown = vec![f64::INFINITY; self.task.examples.count()];
        self.solve(at, trial, (guess, &unknown), self.goal(10.0 * radius * radius * self.unit), study)
    }

    /// Solves on until the loss's error is under `error`, unless the accuracy is fixed.
    pub fn tighten(&mut self, point: &mut Rc<Point>, error: f64, study: &mut Study<'_>) -> Result<()> {
        if point.error > error && self.task.settings.accuracy.unwrap_or_default() == Accuracy::Dynamic {
            let second_order = (0.1 * error / point.distances.len() as f64).sqrt();
            let goal = self.goal((0.9 * error / point.slope).min(second_order));
            *point = self.solve(&point.at, point.trial, (point.solutions.clone(), &point.distances), goal, study)?;
        }
        Ok(())
    }

    /// With residuals r and a distance d, a squared error is within 2 |r| d + d^2 of the minimiser's.
    fn assess(&mut self, at: &[f64], trial: usize, solutions: Vec<f64>, distances: Vec<f64>) -> Result<Rc<Point>> {
        let (condition, penalty, task) = (self.retune(at)?, self.penalty(at)?, self.task);
        let (mut residuals, mut sums) = (Vec::new(), [0.0; 3]);
        for Member { example, pair, entries } in &mut self.members {
            let (own, distance) = (pair.judge(&solutions[entries.clone()]), distances[*example]);
            let stretch = if own.loss > 0.0 { own.slope.powi(2) / (4.0 * own.loss) } else { 1.0 };
            super::add_scaled(
                &mut sums,
                1.0,
                &[own.loss, own.slope * distance + stretch * distance.powi(2), own.slope],
            );
            match task.settings.residuals.unwrap_or_default() {
                Residuals::Pixel => residuals.extend(own.residuals),
                Residuals::Signal => residuals.extend(task.crew.group.is_root().then(|| own.loss.sqrt())),
            }
        }
        task.crew.total(&mut sums);
        let [loss, error, slope] = sums;
        require!((loss + penalty).is_finite(), at "tune.parameters", "the loss is not finite at {:?}", task.space.values(at));
        Ok(Rc::new(Point {
            at: at.to_vec(),
            trial,
            solutions,
            distances,
            residuals,
            condition,
            loss: loss + penalty,
            error,
            slope,
        }))
    }

    /// The loss's gradient in the parameters, by the implicit function theorem. `adjoints` warm-start the
    /// linear solves, which stop at a residual of `tolerance`.
    pub fn hypergradient(
        &mut self,
        point: &Point,
        adjoints: &mut [f64],
        tolerance: f64,
        study: &mut Study<'_>,
    ) -> Result<Vec<f64>> {
        let (task, x, numbers) = (self.task, &point.solutions, self.task.space.numbers.len());
        self.retune(&point.at)?;
        let (goal, mut gradient) = (self.goal(tolerance), vec![0.0; point.at.len()]);
        let iterations = self.members.iter_mut().map(|Member { pair, entries, .. }| {
            let (x, q) = (&x[entries.clone()], &mut adjoints[entries.clone()]);
            let iterations = pair.adjoint(x, q, goal, &mut study.watch)?;
            if task.space.pattern.is_some() {
                pair.add_pattern_derivative(x, q, &mut gradient[numbers..])?;
            }
            Ok(iterations + 2 * numbers)
        });
        let iterations = iterations.sum();
        self.spend(iterations, study)?;
        task.crew.world.sum_all(&mut gradient);
        (numbers..gradient.len()).for_each(|i| gradient[i] *= -task.space.range(i).value_slope(point.at[i]));

        // A number may enter the objective anywhere, so its derivative is a central difference. No solve is in it.
        let step = 0.1 * task.crew.world.max(self.members[0].pair.epsilon()).cbrt();
        for (i, slope) in gradient.iter_mut().enumerate().take(numbers) {
            let mut side = |sign: f64| -> Result<[f64; 2]> {
                let mut at = point.at.clone();
                at[i] = (at[i] + sign * step).clamp(0.0, 1.0);
                let condition = self.retune(&at)?;
                let pairings = self
                    .members
                    .iter_mut()
                    .map(|Member { pair, entries, .. }| pair.pairing(&x[entries.clone()], &adjoints[entries.clone()]));
                let mut pairing = [task.crew.world.agree(pairings.sum::<Result<f64>>())?];
                task.crew.total(&mut pairing);
                Ok([at[i], self.penalties.condition * condition.powi(2) - pairing[0]])
            };
            let (above, below) = (side(1.0)?, side(-1.0)?);
            *slope = (above[1] - below[1]) / (above[0] - below[0]);
        }
        super::add_scaled(&mut gradient, 1.0, &self.l1_gradient(&point.at));
        Ok(gradient)
    }

    /// The products of every two of some vectors that are spread as the residuals are, row by row.
    pub fn products(&self, vectors: &[Vec<f64>]) -> Vec<f64> {
        let count = vectors.len();
        let mut products = vec![0.0; count * count];
        for (row, column) in (0..count).flat_map(|row| (0..=row).map(move |column| (row, column))) {
            let product = dot(&vectors[row], &vectors[column]);
            (products[row * count + column], products[column * count + row]) = (product, product);
        }
        self.task.crew.world.sum_all(&mut products);
        products
    }

    pub fn save(&self, name: &str, point: &Point, saver: &Saver<'_>) -> Result<()> {
        saver.lists(name, &[point.at.clone(), point.distances.clone(), vec![point.trial as f64]])?;
        saver.spread(&format!("{name}.solutions"), &self.layout, &point.solutions)
    }

    pub fn load(&mut self, name: &str, loader: &Loader) -> Result<Rc<Point>> {
        let lists = loader.lists(name)?;
        let lengths = [self.task.space.dimension(), self.task.examples.count(), 1];
        require!(lists.iter().map(Vec::len).eq(lengths), "{name} does not match this tuning");
        let solutions = loader.spread(&format!("{name}.solutions"), &self.layout)?;
        self.assess(&lists[0], lists[2][0] as usize, solutions, lists[1].clone())
    }
}
