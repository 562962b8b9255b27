//! The one loop: resume or start, step, record, checkpoint, stop.

use std::time::Instant;

use super::identity::Identity;
use super::output::{self, Output, Replace};
use super::result_file::{Times, write_solution};
use super::stream::Stream;
use super::{Clock, Job, Observer, Options, Outcome, StopReason};
use crate::error::InFile;
use crate::field::Ledger;
use crate::formats::h5;
use crate::parallel::Comm;
use crate::timing::{Phase, time};
use crate::{Real, Result};

/// The bytes a second that a checkpoint is assumed to manage, until one has been timed.
const ASSUMED_DISK_SPEED: f64 = 50e6;
/// A run whose objective is this many times its stage's first is diverging.
const DIVERGING: f64 = 10.0;

pub struct Run<'a, T> {
    job: Job<T>,
    comm: &'a Comm,
    output: &'a Output,
    identity: &'a Identity,
    observer: &'a mut dyn Observer,
    clock: Clock,
    replace: Replace,
    /// When this run's own seconds began, which in a sweep is later than the clock did.
    began: Instant,
    /// Seconds in earlier invocations.
    seconds_before: f64,
    times: Times,
    stream: Option<Stream>,
    /// Whether the output holds a checkpoint of this run.
    is_saved: bool,
}

impl<'a, T: Real> Run<'a, T> {
    pub fn new(
        mut job: Job<T>,
        comm: &'a Comm,
        output: &'a Output,
        identity: &'a Identity,
        options: Options,
        began: Instant,
        observer: &'a mut dyn Observer,
    ) -> Self {
        let (solution, data) = Ledger::of(&mut job).bytes();
        let (times, save_seconds) = (Times::default(), (solution + data) as f64 / ASSUMED_DISK_SPEED);
        Self {
            job,
            comm,
            output,
            identity,
            observer,
            clock: Clock::new(options.started, 0.0, save_seconds),
            replace: options.replace,
            began,
            seconds_before: 0.0,
            times,
            stream: None,
            is_saved: false,
        }
    }

    /// `earlier` is the `stop_reason` of the file to resume from, if there is one.
    pub fn go(mut self, earlier: Option<&str>) -> Result<Outcome> {
        self.job.plan().iter().for_each(|line| tracing::info!("{line}"));
        self.job.check_memory()?;
        let path = &self.output.path;
        let stream = self.output.stream().filter(|_| self.comm.is_root());
        self.stream = self.comm.agree(stream.map(|path| Stream::create(path, self.replace)).transpose())?;
        if earlier.is_some() {
            let restored =
                time(Phase::Setup, || h5::open(path).and_then(|file| self.job.restore(&file, &mut self.times)));
            self.comm.agree(restored.map_err(|cause| self.output.failure_to_resume(cause)))?;
            self.seconds_before = self.job.history().last("seconds").unwrap_or(0.0);
            self.is_saved = true;
        } else {
            time(Phase::Setup, || self.job.start())?;
            self.comm.on_root(|| self.output.clear_iterates())?;
        }

        let was_finished =
            self.job.finished().is_some_and(|reason| reason.exit_status() == 0 && earlier == Some(reason.name()));
        if earlier.is_some() && !was_finished {
            tracing::info!("resuming {} after {:.1} passes", path.display(), self.job.passes());
        }
        let mut reason = self.advance()?;
        if !was_finished {
            reason = self.finish(reason)?;
        }
        self.follow(self.job.history().rows())?;
        if reason.exit_status() == 0 {
            self.comm.on_root(|| self.output.export(&*self.job.kind, &self.job.description, false))?;
        }
        Ok(Outcome { reason, file: path.clone(), history: self.job.history().clone(), was_finished })
    }

    fn advance(&mut self) -> Result<StopReason> {
        let began = Instant::now();
        self.clock.restart(self.job.passes());
        if self.job.history().rows() == 0 {
            self.record(true)?;
            self.clock.turn_seconds = 4.0 * began.elapsed().as_secs_f64();
        }
        loop {
            if let Some(reason) = self.job.finished() {
                return Ok(reason);
            }
            if let Some(reason) =
                self.clock.interruption(&self.job.settings, self.job.passes(), self.observer, self.comm)
            {
                self.describe_solution()?;
                if reason != StopReason::Running || !self.is_finite() {
                    return Ok(reason);
                }
                if self.is_diverging() {
                    tracing::warn!("warning: the objective is far above its start, so the last checkpoint stays");
                } else {
                    self.save(reason)?;
                }
                self.clock.restart(self.job.passes());
            }
            let (began, passes_before) = (Instant::now(), self.job.passes());
            if !self.job.step()? {
                break;
            }
            self.observer.stepped(self.job.passes(), self.job.pass_limit());
            if self.job.is_row_due() {
                self.record(true)?;
            }
            self.save_iterate(passes_before)?;
            self.clock.turned(began);
        }
        Ok(StopReason::LineSearch)
    }

    fn record(&mut self, stays: bool) -> Result<()> {
        self.job.record(self.seconds_before + self.began.elapsed().as_secs_f64(), stays)?;
        self.observer.recorded(self.job.history());
        self.follow(self.job.monitor.kept_rows)
    }

    fn follow(&mut self, rows: usize) -> Result<()> {
        self.comm.agree(self.stream.as_mut().map_or(Ok(()), |stream| stream.follow(self.job.history(), rows)))
    }

    /// Makes the history's last row that of the current solution, as a checkpoint needs.
    fn describe_solution(&mut self) -> Result<()> {
        if self.job.is_recorded() { Ok(()) } else { self.record(false) }
    }

    fn is_finite(&self) -> bool {
        self.job.history().last("objective").is_some_and(f64::is_finite)
    }

    fn is_diverging(&self) -> bool {
        let history = self.job.history();
        let (objectives, stages) = (history.column("objective").unwrap_or_default(), history.column("stage"));
        let first = stages.and_then(|stages| stages.iter().position(|stage| Some(stage) == stages.last()));
        matches!(objectives[first.unwrap_or(0)..], [first, .., last] if last - first > (DIVERGING - 1.0) * first.abs())
    }

    fn save(&mut self, reason: StopReason) -> Result<()> {
        let began = Instant::now();
        time(Phase::Checkpoint, || {
            self.output.replace(self.comm, |file| self.job.write(file, self.identity, reason, &mut self.times))
        })?;
        (self.is_saved, self.clock.save_seconds) = (true, began.elapsed().as_secs_f64());
        Ok(())
    }

    /// Writes the output, or only marks the last checkpoint if the objective is no longer finite.
    /// That overrules any other reason to stop, and the one that holds is returned.
    fn finish(&mut self, reason: StopReason) -> Result<StopReason> {
        self.describe_solution()?;
        let reason = if self.is_finite() { reason } else { StopReason::NonFinite };
        if reason == StopReason::NonFinite && self.is_saved {
            self.comm.on_root(|| self.output.amend(reason.name()))?;
        } else {
            self.save(reason)?;
        }
        Ok(reason)
    }

    /// Writes the solution to FILE.iterates/ each time the passes cross a multiple of `save_every`.
    fn save_iterate(&mut self, passes_before: f64) -> Result<()> {
        let lap = |passes: f64| self.job.settings.output.save_every.map(|every| (passes / every + 1e-6).floor());
        if lap(self.job.passes()) == lap(passes_before) {
            return Ok(());
        }
        let folder = self.output.iterates();
        self.comm.on_root(|| std::fs::create_dir_all(&folder).writing(&folder))?;
        let path = folder.join(format!("{:07}.h5", self.job.position.iteration));
        time(Phase::Checkpoint, || {
            output::replace(&path, self.comm, |file| {
                write_solution(file, "solution", &self.job.description, self.job.solver.solution())?;
                file.map_or(Ok(()), |file| h5::set(file, "passes", self.job.passes()))
            })
        })
    }
}
