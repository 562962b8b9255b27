//! One trial: every example is solved in step with the others, and scored now and then.

use super::Tried;
use crate::job::{Blank, HeldOut, Job, StopReason, quietly};
use crate::tune::examples::AnyJob;
use crate::tune::study::{Status, Task, Watch};
use crate::{Error, Real, Result};

/// Looks are this factor apart in rounds, once that is more than one round.
const SPACING: f64 = 1.33;
/// A trial is credited with this many more gains like its last.
const HOPED_GAINS: f64 = 3.0;

/// A job of either precision.
trait Contestant {
    /// Starts again with these weights, from a whole solution if there is one.
    fn restart(&mut self, weights: &[(usize, f64)], start: Option<&Vec<f64>>) -> Result<()>;

    /// Steps through one pass, or one step if that is longer, and returns the steps: 0 once the job has finished.
    fn round(&mut self, watch: &mut Watch<'_>) -> Result<usize>;

    fn is_finished(&self) -> bool;

    fn score(&mut self, column: &str) -> Result<f64>;

    /// The whole solution, on the first rank of the group.
    fn solution(&self) -> Vec<f64>;
}

struct Entered<T> {
    job: Job<T>,
    blank: Blank,
    held_out: Option<HeldOut<T>>,
}

fn enter<T: Real>(mut job: Job<T>, holds_out: bool) -> Result<Box<dyn Contestant>> {
    let held_out = holds_out.then(|| job.hold_out()).transpose()?;
    Ok(Box::new(Entered { blank: job.blank(), job, held_out }))
}

impl<T: Real> Contestant for Entered<T> {
    fn restart(&mut self, weights: &[(usize, f64)], start: Option<&Vec<f64>>) -> Result<()> {
        let job = &mut self.job;
        job.rewind(&self.blank);
        weights.iter().for_each(|&(term, weight)| job.set_weight(term, weight));
        let (grid, runs) = (job.solver.solution().grid().clone(), job.solver.solution().runs());
        let len = grid.components * grid.voxels();
        // A key such as `solution.padding` may have changed the solution's size.
        let share = start.filter(|whole| whole.len() == len).map(|whole| {
            let own = runs.iter().filter(|run| run.global < len).flat_map(|run| &whole[run.global..][..run.len]);
            own.map(|&value| T::of(value)).collect::<Vec<_>>()
        });
        quietly(|| job.begin(share.as_deref()))?;
        // The start fixes the scale at which a robust loss judges every trial.
        self.held_out.iter_mut().try_for_each(|held_out| held_out.loss(job).map(drop))
    }

    fn round(&mut self, watch: &mut Watch<'_>) -> Result<usize> {
        let (job, mut steps) = (&mut self.job, 0);
        let (comm, end) = (job.solver.solution().grid().comm.clone(), job.passes() + 1.0 - 1e-6);
        while job.finished().is_none() && job.passes() < end {
            watch.poll(&comm)?;
            if !job.step()? {
                return Err(Error::run("the line search failed far from a solution"));
            }
            steps += 1;
        }
        if job.finished() == Some(StopReason::NonFinite) { Err(Error::run("the solver diverged")) } else { Ok(steps) }
    }

    fn is_finished(&self) -> bool {
        self.job.finished().is_some()
    }

    fn score(&mut self, column: &str) -> Result<f64> {
        match &mut self.held_out {
            Some(held_out) => held_out.loss(&mut self.job),
            None => Ok(self.job.metrics()?.iter().find(|(name, _)| name == column).map_or(f64::NAN, |row| row.1)),
        }
    }

    fn solution(&self) -> Vec<f64> {
        let x = self.job.solver.solution();
        let mut whole = vec![0.0; x.global_len()];
        for run in x.runs() {
            whole[run.global..]
                .iter_mut()
                .zip(&x.local()[run.local..][..run.len])
                .for_each(|(out, own)| *out = own.wide());
        }
        whole.truncate(x.grid().components * x.grid().voxels());
        x.grid().comm.sum_to_root(&mut whole);
        whole
    }
}

#[derive(Default)]
pub struct Outcome {
    pub curve: Vec<f64>,
    iterations: usize,
    is_pruned: bool,
    error: Option<String>,
}

impl Outcome {
    /// Its place in [`Status::ALL`], its iterations, and why it failed.
    pub fn summary(&self) -> (usize, usize, Option<String>) {
        let status = match self {
            Self { error: Some(_), .. } => Status::Failed,
            Self { is_pruned: true, .. } => Status::Pruned,
            _ => Status::Finished,
        };
        (status as usize, self.iterations, self.error.clone())
    }
}

/// Whether a curve lags behind the best one by more than that one has yet to move, even if it goes on catching up
/// as fast as it just did, and would still end behind after several more gains like its last. The best weights often
/// lag at first, which is why a median of the trials will not do.
fn is_hopeless(curve: &[f64], rival: &Tried) -> bool {
    let [.., before, now] = *curve else { return false };
    let look = curve.len() - 1;
    let lag = now - rival.at(look);
    let closing = (before - rival.at(look - 1) - lag).max(0.0);
    lag - closing > rival.left_after(look) && now - HOPED_GAINS * (before - now).max(0.0) > rival.loss()
}

/// A group's jobs, one for each example. They are kept between trials that change only weights.
pub struct Bench<'a> {
    task: &'a Task,
    column: String,
    contestants: Vec<Box<dyn Contestant>>,
}

impl<'a> Bench<'a> {
    pub fn new(task: &'a Task, column: String) -> Self {
        Self { task, column, contestants: Vec::new() }
    }

    /// Runs a trial, which `rival` may prune. A failure is an outcome; only an interruption is an error.
    pub fn try_out(
        &mut self,
        point: &[f64],
        rival: Option<&Tried>,
        starts: &[Vec<f64>],
        watch: &mut Watch<'_>,
    ) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        match self.line_up(point, starts).and_then(|()| self.race(rival, watch, &mut outcome)) {
            Err(error) if watch.halted.is_some() => Err(error),
            Err(error) => {
                self.contestants.clear();
                Ok(Outcome { error: Some(error.to_string()), curve: Vec::new(), ..outcome })
            }
            Ok(()) => Ok(outcome),
        }
    }

    fn line_up(&mut self, point: &[f64], starts: &[Vec<f64>]) -> Result<()> {
        let Task { space, examples, crew, metric, .. } = self.task;
        let weights = space.numbers.iter().zip(space.values(point)).filter_map(|(range, value)| {
            // A regression's preconditioner, and the choice of solver for a term of no weight, depend on the weight.
            let is_free = range.lower > 0.0 && examples.is_imaging();
            range.regulariser().filter(|&(_, name)| name == "weight" && is_free).map(|(term, _)| (term, value))
        });
        let weights: Vec<_> = weights.collect();
        if weights.len() < space.numbers.len() {
            self.contestants.clear();
        }
        for index in self.contestants.len()..examples.count() {
            self.contestants.push(match examples.job(index, space, point, &crew.group)? {
                AnyJob::Single(job, _) => enter(job, metric == "held-out"),
                AnyJob::Double(job, _) => enter(job, metric == "held-out"),
            }?);
        }
        self.contestants.iter_mut().enumerate().try_for_each(|(index, own)| own.restart(&weights, starts.get(index)))
    }

    fn race(&mut self, rival: Option<&Tried>, watch: &mut Watch<'_>, outcome: &mut Outcome) -> Result<()> {
        let wants_curve = self.task.settings.prunes();
        let (mut round, mut due) = (0.0, 1.0);
        loop {
            for contestant in &mut self.contestants {
                outcome.iterations += contestant.round(watch)?;
            }
            round += 1.0;
            let is_over = self.contestants.iter().all(|contestant| contestant.is_finished());
            if !is_over && (round < due || !wants_curve) {
                continue;
            }
            due = (SPACING * round).round().max(round + 1.0);
            let total: Result<f64> = self.contestants.iter_mut().map(|contestant| contestant.score(&self.column)).sum();
            let loss = self.task.sign() * total? / self.contestants.len() as f64;
            if !loss.is_finite() && (is_over || loss.is_nan()) {
                return Err(Error::run(format!("its {} is {}", self.task.metric, self.task.sign() * loss)));
            }
            outcome.curve.push(loss);
            outcome.is_pruned = !is_over && rival.is_some_and(|rival| is_hopeless(&outcome.curve, rival));
            if is_over || outcome.is_pruned {
                return Ok(());
            }
        }
    }

    /// An example's solution in the last trial, on the first rank of the group. Collective over the group.
    pub fn solution(&self, example: usize) -> Vec<f64> {
        self.contestants[example].solution()
    }
}
