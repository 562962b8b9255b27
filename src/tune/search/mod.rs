//! Searching by trials of the config's own solver: on a grid, or by Bayesian optimisation with pruning
//! (Di Biase, Prieto and Botnar, 2023). Each step gives every group of ranks one trial.

mod process;
mod propose;
mod trial;

use self::trial::{Bench, Outcome};
use super::examples::{Facts, REGION};
use super::file::{Loader, Saver};
use super::settings::Method;
use super::space::Space;
use super::study::{Best, Learner, Status, Study, Task, Trial};
use crate::{Result, refuse, require};

const GRID_POINTS: usize = 9;
const MOST_GRID_POINTS: usize = 1_000_000;
/// A Gaussian process learns little from a few hundred trials in more dimensions than this.
const MOST_PARAMETERS: usize = 20;

/// The metric that is asked for, or the first that applies.
pub fn choose_metric(asked: Option<&str>, examples: &[Facts]) -> Result<String> {
    let is_shared = |name: &&str| examples.iter().all(|facts| facts.metrics.iter().any(|own| own == name));
    let usual = ["ssim", "test_log_loss", "test_rmse", "test_f1", "test_accuracy", "test_error"];
    let Some(name) = asked else {
        let has_any = examples.iter().any(|facts| facts.has_reference);
        require!(
            !has_any || is_shared(&"ssim"),
            "only some examples have a reference; give each one, or ask for held-out"
        );
        return Ok(usual.into_iter().find(is_shared).unwrap_or("held-out").into());
    };
    let compares = ["ssim", "psnr", "error", "nrmse", "mae"];
    if name == "held-out" || (is_shared(&name) && (compares.contains(&name) || name.starts_with("test_"))) {
        return Ok(name.into());
    }
    require!(!compares.contains(&name), "{name} needs a reference for every example; without one, use held-out");
    let own = examples[0].metrics.iter().map(String::as_str).filter(|name| name.starts_with("test_"));
    let known: Vec<_> = compares.into_iter().chain(own).chain(["held-out"]).collect();
    refuse!("unknown metric `{name}`, expected one of {}", known.join(", "))
}

/// The coordinates that a grid takes on each axis.
fn grid_axes(space: &Space) -> Vec<Vec<f64>> {
    let axis = |range: &super::settings::Parameter| {
        let points = range.points.unwrap_or(GRID_POINTS).min(MOST_GRID_POINTS + 1);
        let mut axis: Vec<_> = (0..points).map(|point| point as f64 / (points - 1) as f64).collect();
        axis.dedup_by_key(|coordinate| range.entry(*coordinate));
        axis
    };
    space.numbers.iter().map(axis).collect()
}

pub fn grid_size(space: &Space) -> Result<usize> {
    let size = grid_axes(space).iter().fold(1usize, |size, axis| size.saturating_mul(axis.len()));
    require!(size <= MOST_GRID_POINTS, at "tune.parameters", "the grid is past the limit of {MOST_GRID_POINTS} points");
    Ok(size)
}

/// The search, and its usual number of trials.
pub fn learner(task: &Task) -> Result<(Box<dyn Learner + '_>, usize)> {
    let (settings, dimension) = (&task.settings, task.space.dimension());
    require!(dimension <= MOST_PARAMETERS, at "tune.parameters", "a search takes at most {MOST_PARAMETERS} keys");
    let is_grid = settings.method == Method::Grid;
    let column = if settings.region.is_some() { format!("{}_{REGION}", task.metric) } else { task.metric.clone() };
    let search =
        Search { task, bench: Bench::new(task, column), tried: Vec::new(), solutions: Vec::new(), is_exhausted: false };
    Ok((Box::new(search), if is_grid { grid_size(&task.space)? } else { 10 + 20 * dimension }))
}

struct Tried {
    point: Vec<f64>,
    status: Status,
    /// The loss at each look, the last being where the trial ended. A loss is the score, with the sign
    /// that makes less better.
    curve: Vec<f64>,
}

impl Tried {
    fn loss(&self) -> f64 {
        self.curve.last().copied().unwrap_or(f64::NAN)
    }

    /// The loss at a look, which after its end stays as it was.
    fn at(&self, look: usize) -> f64 {
        self.curve.get(look).copied().unwrap_or(self.loss())
    }

    /// How far the loss had yet to travel at a look. Under too heavy a weight it falls past its end and comes back.
    fn left_after(&self, look: usize) -> f64 {
        self.curve.array_windows().skip(look).map(|[before, after]| (after - before).abs()).sum()
    }
}

struct Search<'a> {
    task: &'a Task,
    bench: Bench<'a>,
    tried: Vec<Tried>,
    /// The best trial's solution of each example, for warm starts.
    solutions: Vec<Vec<f64>>,
    /// Every point has been tried.
    is_exhausted: bool,
}

fn leader(tried: &[Tried]) -> Option<usize> {
    let finished = (0..tried.len()).filter(|&index| tried[index].status == Status::Finished);
    finished.min_by(|&a, &b| tried[a].loss().total_cmp(&tried[b].loss()))
}

impl Search<'_> {
    /// Up to `count` points that have not been tried.
    fn propose(&self, count: usize) -> Vec<Vec<f64>> {
        let (task, done) = (self.task, self.tried.len());
        if task.settings.method == Method::Bayesian {
            // One rank decides, since processors of different makes round differently.
            let points = if task.crew.world.is_root() { propose::next(task, &self.tried, count) } else { Vec::new() };
            return task
                .crew
                .numbers_from(0, points.concat())
                .chunks(task.space.dimension())
                .map(<[f64]>::to_vec)
                .collect();
        }
        let axes = grid_axes(&task.space);
        let point = |index: usize| {
            let stride = |axis: usize| axes[axis + 1..].iter().map(Vec::len).product::<usize>();
            (0..axes.len()).map(|axis| axes[axis][index / stride(axis) % axes[axis].len()]).collect()
        };
        (done..axes.iter().map(Vec::len).product()).take(count).map(point).collect()
    }
}

impl Learner for Search<'_> {
    fn step(&mut self, study: &mut Study<'_>) -> Result<()> {
        let (task, crew) = (self.task, &self.task.crew);
        let points = self.propose(crew.groups.min(study.budget - self.tried.len()));
        let rival = leader(&self.tried).filter(|_| task.settings.prunes()).map(|index| &self.tried[index]);
        let own =
            points.get(crew.index).map(|point| self.bench.try_out(point, rival, &self.solutions, &mut study.watch));
        let own: Outcome = crew.world.agree(own.transpose())?.unwrap_or_default();

        let first = self.tried.len();
        for (group, point) in points.iter().enumerate() {
            let (status, iterations, error) = crew.world.share(crew.leader(group), own.summary());
            error.iter().for_each(|error| tracing::warn!("warning: trial {} failed: {error}", first + group));
            let curve = crew.numbers_from(group, own.curve.clone());
            let tried = Tried { point: point.clone(), status: Status::ALL[status], curve };
            let (values, score) = (task.space.values(point), task.sign() * tried.loss());
            study.trials.push(Trial {
                values,
                status: tried.status,
                score,
                iterations: iterations as f64,
                seconds: 0.0,
            });
            self.tried.push(tried);
        }
        let winner = leader(&self.tried).and_then(|index| index.checked_sub(first));
        if let Some(group) = winner.filter(|_| task.settings.warm_start == Some(true)) {
            let own = |example: usize| if group == crew.index { self.bench.solution(example) } else { Vec::new() };
            self.solutions = (0..task.examples.count()).map(|example| crew.numbers_from(group, own(example))).collect();
        }
        self.is_exhausted = points.is_empty();
        Ok(())
    }

    fn is_done(&self) -> bool {
        let is_grid = self.task.settings.method == Method::Grid;
        self.is_exhausted || (is_grid && grid_size(&self.task.space).is_ok_and(|size| self.tried.len() >= size))
    }

    fn best(&self) -> Option<Best> {
        let trial = leader(&self.tried)?;
        let tried = &self.tried[trial];
        Some(Best { point: tried.point.clone(), score: self.task.sign() * tried.loss(), trial, error: None })
    }

    fn save(&self, saver: &Saver<'_>) -> Result<()> {
        saver.lists("points", &self.tried.iter().map(|tried| tried.point.clone()).collect::<Vec<_>>())?;
        saver.lists("curves", &self.tried.iter().map(|tried| tried.curve.clone()).collect::<Vec<_>>())?;
        saver.lists("solutions", &self.solutions)?;
        saver.numbers("is_exhausted", &[self.is_exhausted.into()])
    }

    fn restore(&mut self, loader: &Loader, trials: &[Trial]) -> Result<()> {
        let rows = loader.lists("points")?.into_iter().zip(loader.lists("curves")?).zip(trials);
        self.tried = rows.map(|((point, curve), trial)| Tried { point, status: trial.status, curve }).collect();
        let fits = self.tried.iter().all(|tried| tried.point.len() == self.task.space.dimension());
        require!(fits && self.tried.len() == trials.len(), "/checkpoint does not match /trials");
        (self.solutions, self.is_exhausted) = (loader.lists("solutions")?, loader.array("is_exhausted")? == [1.0]);
        Ok(())
    }
}
