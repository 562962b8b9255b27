//! The one loop: resume or start, step, record, checkpoint, stop.

use std::path::PathBuf;
use std::time::Instant;

use super::identity::{self, Found, Identity};
use super::output::{self, Output, Replace};
use super::result_file::{Times, write_solution};
use super::settings::{CONTINUING, Interval, registered};
use super::stream::Stream;
use super::{History, Job, Observer, Settings, StopReason, in_either_precision};
use crate::config::Config;
use crate::error::InFile;
use crate::field::Ledger;
use crate::formats::h5;
use crate::parallel::Comm;
use crate::physics::{AnyProblem, Setup};
use crate::timing::{self, Phase, time};
use crate::{Error, Real, Result};

/// The bytes a second that a checkpoint is assumed to manage, until one has been timed.
const ASSUMED_DISK_SPEED: f64 = 50e6;

#[derive(Clone, Copy)]
pub struct Options {
    pub replace: Replace,
    /// When `stop.wall_time` began.
    pub started: Instant,
}

impl Default for Options {
    fn default() -> Self {
        Self { replace: Replace::Never, started: Instant::now() }
    }
}

pub struct Outcome {
    pub reason: StopReason,
    pub file: PathBuf,
    pub history: History,
    /// The file already held the finished run, and was left as it was.
    pub was_finished: bool,
}

/// Runs a config, or resumes it, as `resolvent run` does. Collective.
pub fn run(config: &Config, comm: &Comm, options: Options, observer: &mut dyn Observer) -> Result<Outcome> {
    run_with(config, comm, options, observer, registered)
}

/// As [`run`], on a problem of the caller's own. The config then needs no `[problem]`.
pub fn run_with(
    config: &Config,
    comm: &Comm,
    options: Options,
    observer: &mut dyn Observer,
    build: impl Fn(&Setup<'_>) -> Result<AnyProblem>,
) -> Result<Outcome> {
    open(config, comm, options, observer, &build).map_err(|error| config.place(error))
}

/// The refusal to replace a file, for a reason that follows its name.
pub(crate) fn refusal(output: &Output, reason: &str) -> Error {
    Error::input(format!("{} {reason}. Pass --overwrite to replace it, or set output.file", output.path.display()))
}

fn open(
    config: &Config,
    comm: &Comm,
    options: Options,
    observer: &mut dyn Observer,
    build: &dyn Fn(&Setup<'_>) -> Result<AnyProblem>,
) -> Result<Outcome> {
    timing::take();
    let began = Instant::now();
    let output = Output::claim(config, &Settings::read(&config.clone())?.output, ".result.h5", comm)?;
    let mut identity = Identity::of(config, "run");
    let mut found = comm.on_root(|| {
        Ok(if options.replace == Replace::Always { Found::Nothing } else { identity.find(&output.path) })
    })?;
    // A second turn comes only if the inputs prove to have changed, and the file may be replaced.
    loop {
        let config = &config.clone();
        match &found {
            Found::Other(reason) if options.replace == Replace::Never => return Err(refusal(&output, reason)),
            Found::Same { resolved, .. } => config.adopt(resolved, &CONTINUING)?,
            _ => {}
        }
        let settings = Settings::read(config)?;
        let problem = time(Phase::Setup, || settings.problem(config, comm, settings.stands_in_for_data(config), build));
        if let (Err(_), Found::Same { .. }, Replace::Different) = (&problem, &found, options.replace) {
            found = Found::Nothing;
            continue;
        }
        in_either_precision!(problem?, problem => {
            let job = time(Phase::Setup, || comm.agree(Job::new(config, problem)))?;
            output.check(config, &*job.kind, false, comm)?;
            identity.inputs = time(Phase::Setup, || identity::inputs(config, comm))?;
            let earlier = match &found {
                Found::Same { inputs, stop_reason, .. } => match identity.changed_inputs(inputs) {
                    None => Some(stop_reason.as_str()),
                    Some(reason) => {
                        found = Found::Other(reason);
                        continue;
                    }
                },
                _ => None,
            };
            return Run::new(job, comm, &output, &identity, options, began, observer).go(earlier);
        })
    }
}

struct Run<'a, T> {
    job: Job<T>,
    comm: &'a Comm,
    output: &'a Output,
    identity: &'a Identity,
    observer: &'a mut dyn Observer,
    started: Instant,
    replace: Replace,
    /// When this run's own seconds began, which in a sweep is later than `started`.
    began: Instant,
    /// Seconds in earlier invocations.
    seconds_before: f64,
    times: Times,
    stream: Option<Stream>,
    /// When the last checkpoint was written and at how many passes, if this run has one.
    saved: Option<(Instant, f64)>,
    /// The longest that a turn of the loop, and a checkpoint, can be expected to take.
    turn_seconds: f64,
    save_seconds: f64,
}

impl<'a, T: Real> Run<'a, T> {
    fn new(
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
            started: options.started,
            replace: options.replace,
            began,
            seconds_before: 0.0,
            times,
            stream: None,
            saved: None,
            turn_seconds: 0.0,
            save_seconds,
        }
    }

    /// `earlier` is the `stop_reason` of the file to resume from, if there is one.
    fn go(mut self, earlier: Option<&str>) -> Result<Outcome> {
        self.job.plan().iter().for_each(|line| tracing::info!("{line}"));
        self.job.check_memory()?;
        let path = &self.output.path;
        let stream = self.output.stream().filter(|_| self.comm.is_root());
        self.stream = self.comm.agree(stream.map(|path| Stream::create(path, self.replace)).transpose())?;
        if earlier.is_some() {
            let restored =
                time(Phase::Setup, || h5::open(path).and_then(|file| self.job.restore(&file, &mut self.times)));
            self.comm.agree(restored.map_err(|error| {
                Error::input(format!("cannot resume from {}: {error}. Pass --restart to discard it", path.display()))
            }))?;
            self.seconds_before = self.job.history().last("seconds").unwrap_or(0.0);
            self.saved = Some((Instant::now(), self.job.passes()));
        } else {
            time(Phase::Setup, || self.job.start())?;
            self.comm.on_root(|| self.output.clear_iterates())?;
        }

        let was_finished =
            self.job.finished().is_some_and(|reason| reason.exit_status() == 0 && earlier == Some(reason.name()));
        if earlier.is_some() && !was_finished {
            tracing::info!("resuming {} after {:.1} passes", path.display(), self.job.passes());
        }
        let reason = self.advance()?;
        if !was_finished {
            self.finish(reason)?;
        }
        self.follow(self.job.history().rows())?;
        if reason.exit_status() == 0 {
            self.comm.on_root(|| self.output.export(&*self.job.kind, &self.job.description, false))?;
        }
        Ok(Outcome { reason, file: path.clone(), history: self.job.history().clone(), was_finished })
    }

    fn advance(&mut self) -> Result<StopReason> {
        let mut timer = (Instant::now(), self.job.passes());
        if self.job.history().rows() == 0 {
            self.record(true)?;
            self.turn_seconds = 4.0 * timer.0.elapsed().as_secs_f64();
        }
        for turn in 0.. {
            if let Some(reason) = self.job.finished() {
                return Ok(reason);
            }
            timer = self.saved.unwrap_or(timer);
            match self.interruption(timer, turn) {
                Some(StopReason::Running) => self.save(StopReason::Running)?,
                Some(reason) => return Ok(reason),
                None => {}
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
            self.turn_seconds = self.turn_seconds.max(began.elapsed().as_secs_f64());
        }
        Ok(StopReason::LineSearch)
    }

    /// Whether any rank wants to stop, or with `Running` to checkpoint. Each invocation gets one
    /// step before the clock can stop it, so that a job that requeues itself moves on. Collective.
    fn interruption(&mut self, (saved_at, saved_passes): (Instant, f64), turn: usize) -> Option<StopReason> {
        let Settings { stop, output, .. } = &self.job.settings;
        let needed = self.started.elapsed().as_secs_f64() + 2.0 * (self.turn_seconds + self.save_seconds);
        let is_checkpoint_due = match output.checkpoint_every {
            Interval::Time(interval) => saved_at.elapsed() >= interval.0,
            Interval::Passes(passes) => self.job.passes() >= saved_passes + passes - 1e-6,
        };
        let wishes = [
            self.observer.interrupts(),
            turn > 0 && stop.wall_time.is_some_and(|limit| needed >= limit.0.as_secs_f64()),
            turn > 0 && is_checkpoint_due,
        ];
        let first = wishes.iter().position(|&wish| wish).unwrap_or(wishes.len());
        [StopReason::Signal, StopReason::WallTime, StopReason::Running]
            .get(self.comm.gather_all(first).into_iter().min()?)
            .copied()
    }

    fn record(&mut self, stays: bool) -> Result<()> {
        self.job.record(self.seconds_before + self.began.elapsed().as_secs_f64(), stays)?;
        self.observer.recorded(self.job.history());
        self.follow(self.job.monitor.kept_rows)
    }

    fn follow(&mut self, rows: usize) -> Result<()> {
        self.comm.agree(self.stream.as_mut().map_or(Ok(()), |stream| stream.follow(self.job.history(), rows)))
    }

    /// Writes the output, unless the objective has stopped being finite and an earlier checkpoint is there.
    fn save(&mut self, reason: StopReason) -> Result<()> {
        let began = Instant::now();
        if !self.job.is_recorded() {
            self.record(false)?;
        }
        if self.saved.is_some() && !self.job.history().last("objective").is_some_and(f64::is_finite) {
            return Ok(());
        }
        time(Phase::Checkpoint, || {
            self.output.replace(self.comm, |file| self.job.write(file, self.identity, reason, &mut self.times))
        })?;
        (self.saved, self.save_seconds) = (Some((Instant::now(), self.job.passes())), began.elapsed().as_secs_f64());
        Ok(())
    }

    fn finish(&mut self, reason: StopReason) -> Result<()> {
        if reason == StopReason::NonFinite && self.saved.is_some() {
            return self.comm.on_root(|| self.output.amend(reason.name()));
        }
        self.save(reason)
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
