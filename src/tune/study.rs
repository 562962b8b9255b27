//! What every method shares: the groups of ranks, the watch for a reason to stop, and the list of trials.

use std::time::{Duration, Instant};

use super::examples::Examples;
use super::file::{Loader, Saver};
use super::settings::TuneSettings;
use super::space::Space;
use crate::job::{Observer, StopReason};
use crate::parallel::Comm;
use crate::{Error, Result};

/// The ranks, in groups that each run jobs of their own.
pub struct Crew {
    pub world: Comm,
    pub group: Comm,
    pub index: usize,
    pub groups: usize,
}

impl Crew {
    /// Collective.
    pub fn new(world: &Comm, wanted: usize) -> Self {
        let groups = wanted.min(world.size());
        let index = world.rank() * groups / world.size();
        Self { world: world.clone(), group: world.split(index), index, groups }
    }

    /// The first rank of a group.
    pub fn leader(&self, group: usize) -> usize {
        (group * self.world.size()).div_ceil(self.groups)
    }

    /// This group's items.
    pub fn share_of(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        (self.index..count).step_by(self.groups)
    }

    /// A group's numbers, exactly, on every rank.
    pub fn numbers_from(&self, group: usize, mut numbers: Vec<f64>) -> Vec<f64> {
        numbers.resize(self.world.share(self.leader(group), numbers.len()), 0.0);
        self.world.broadcast(self.leader(group), &mut numbers);
        numbers
    }

    /// The sums over the groups of numbers that all the ranks of each one know.
    pub fn total(&self, numbers: &mut [f64]) {
        if !self.group.is_root() {
            numbers.fill(0.0);
        }
        self.world.sum_all(numbers);
    }
}

/// Listens for a signal and for the end of the wall time, from inside the solves.
pub struct Watch<'a> {
    pub observer: &'a mut dyn Observer,
    /// When to stop, once this invocation has done a step.
    pub deadline: Option<Instant>,
    /// The longest time between two polls, and the last of them.
    pub gap: (Duration, Instant),
    pub halted: Option<StopReason>,
}

impl Watch<'_> {
    /// Fails if any rank of `comm` has a reason to stop. The step is then abandoned. Collective.
    pub fn poll(&mut self, comm: &Comm) -> Result<()> {
        let now = Instant::now();
        self.gap = (self.gap.0.max(now - self.gap.1), now);
        let is_late = self.deadline.is_some_and(|deadline| now + 2 * self.gap.0 >= deadline);
        let wishes = [self.observer.interrupts(), is_late];
        if !comm.any(wishes != [false; 2]) {
            return Ok(());
        }
        self.halted = Some(if comm.any(wishes[0]) { StopReason::Signal } else { StopReason::WallTime });
        Err(Error::run("interrupted"))
    }

    /// Why any group stopped, if one did. Collective.
    pub fn reason(&self, world: &Comm) -> Option<StopReason> {
        [StopReason::Signal, StopReason::WallTime].into_iter().find(|&reason| world.any(self.halted == Some(reason)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Finished,
    Pruned,
    Failed,
}

impl Status {
    pub const ALL: [Self; 3] = [Self::Finished, Self::Pruned, Self::Failed];

    pub fn name(self) -> &'static str {
        ["finished", "pruned", "failed"][self as usize]
    }
}

#[derive(Clone)]
pub struct Trial {
    /// Of the keys that take a number.
    pub values: Vec<f64>,
    pub status: Status,
    /// The metric where the trial ended.
    pub score: f64,
    /// Inner iterations, summed over the examples.
    pub iterations: f64,
    /// Since the tuning began, over all resumes.
    pub seconds: f64,
}

/// The best that a method has found.
pub struct Best {
    pub point: Vec<f64>,
    pub score: f64,
    pub trial: usize,
    /// A bound on the score's error from inexact solves, for the methods that have one.
    pub error: Option<f64>,
}

/// What is being tuned, and on which ranks. It does not change.
pub struct Task {
    pub settings: TuneSettings,
    pub space: Space,
    pub examples: Examples,
    pub crew: Crew,
    pub metric: String,
    pub seed: u64,
    /// The points to try first.
    pub starts: Vec<Vec<f64>>,
}

impl Task {
    /// Multiplies the metric into something to minimise.
    pub fn sign(&self) -> f64 {
        let rises = ["ssim", "psnr", "accuracy", "r2", "f1", "precision", "recall"];
        if rises.iter().any(|name| self.metric.ends_with(name)) { -1.0 } else { 1.0 }
    }
}

/// What a step adds to, and is interrupted through.
pub struct Study<'a> {
    pub trials: Vec<Trial>,
    /// The most trials.
    pub budget: usize,
    pub watch: Watch<'a>,
}

/// A method of tuning. All its calls are collective, and every rank comes to the same decisions.
pub trait Learner {
    /// Adds some trials. A step that fails, as an interrupted one does, must leave the state as it was.
    fn step(&mut self, study: &mut Study<'_>) -> Result<()>;

    /// Whether there is nothing more to try.
    fn is_done(&self) -> bool;

    fn best(&self) -> Option<Best>;

    fn save(&self, saver: &Saver<'_>) -> Result<()>;

    fn restore(&mut self, loader: &Loader, trials: &[Trial]) -> Result<()>;
}
