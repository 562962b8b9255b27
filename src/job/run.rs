//! Running a config: claiming the output, and deciding whether the file there is this run's.

use std::path::PathBuf;
use std::time::Instant;

use super::identity::{self, Identity};
use super::output::{Output, Replace};
use super::running::Run;
use super::settings::{CONTINUING, registered};
use super::{History, Job, Observer, Settings, StopReason, in_either_precision};
use crate::config::Config;
use crate::parallel::Comm;
use crate::physics::{AnyProblem, Setup};
use crate::timing::{self, Phase, time};
use crate::{Error, Result};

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
    let mut found = output.find(&identity, options.replace, comm)?;
    // The earlier run's inputs, and why its choices failed, while those are being done without.
    let mut unfit = None;
    // A second turn comes only if the inputs seem to have changed, and the file may be replaced.
    loop {
        let config = &config.clone();
        if let Some(earlier) = &found {
            config.adopt(&earlier.resolved, &CONTINUING)?;
        }
        let settings = Settings::read(config)?;
        let problem = time(Phase::Setup, || settings.problem(config, comm, settings.stands_in_for_data(config), build));
        // The recorded choices may not suit inputs that have changed.
        let mut reconsider = |error: Error| match (found.take(), options.replace) {
            (Some(earlier), Replace::Different) => Ok(Some((earlier.inputs, error))),
            _ => Err(error),
        };
        let problem = match problem {
            Ok(problem) => problem,
            Err(error) => {
                unfit = reconsider(error)?;
                continue;
            }
        };
        in_either_precision!(problem, problem => {
            let job = match time(Phase::Setup, || comm.agree(Job::new(config, problem))) {
                Ok(job) => job,
                Err(error) => {
                    unfit = reconsider(error)?;
                    continue;
                }
            };
            output.check(config, &*job.kind, false, comm)?;
            identity.inputs = time(Phase::Setup, || identity::inputs(config, comm))?;
            // With the same inputs the failure was a passing one, and no reason to discard the run.
            if let Some((_, error)) = unfit.take().filter(|(inputs, _)| *inputs == identity.inputs) {
                return Err(error);
            }
            let has_adopted = found.is_some();
            let earlier = output.resumable(found.take(), &identity, options.replace)?;
            if has_adopted && earlier.is_none() {
                continue;
            }
            return Run::new(job, comm, &output, &identity, options, began, observer).go(earlier.as_deref());
        })
    }
}
