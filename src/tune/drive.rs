//! Tuning a config: reading the examples, claiming the output, and deciding whether to resume it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::examples::{Examples, Facts};
use super::running::Run;
use super::settings::{Method, TuneSettings};
use super::space::Space;
use super::study::{Crew, Learner, Study, Task, Watch};
use super::{bilevel, search, tuned};
use crate::config::Config;
use crate::error::Blame;
use crate::job::identity::{self, Identity};
use crate::job::output::Output;
use crate::job::{Observer, Options, Replace, Settings, StopReason};
use crate::parallel::Comm;
use crate::{Error, Result, require};

/// Changing these keys continues the same tuning.
const CONTINUING: [&str; 3] = ["tune.trials", "tune.target", "tune.groups"];
/// The most trials that a Bayesian search runs side by side by default: each knows nothing of the others.
const MOST_SIDE_BY_SIDE: usize = 8;

/// How a tuning ended.
pub struct Tuned {
    pub reason: StopReason,
    pub file: PathBuf,
    /// The config with the learned values. It is written once the tuning has finished.
    pub config: PathBuf,
    /// The file already held the finished tuning, and was left as it was.
    pub was_finished: bool,
    pub trials: usize,
    /// The work, the best score and each learned value, in words.
    pub summary: Vec<String>,
}

/// Tunes a config, or resumes its tuning, as `resolvent tune` does. Collective.
pub fn tune(config: &Config, comm: &Comm, options: Options, observer: &mut dyn Observer) -> Result<Tuned> {
    open(config, comm, options, observer).map_err(|error| config.place(error))
}

/// Reads every example, as `resolvent check` does. It returns what the log says of the tuning, and
/// the first example's config. Collective.
pub fn plan(given: &Config, comm: &Comm) -> Result<(String, Config)> {
    let config = &given.clone();
    let attempt = || {
        let (own, parts) = read(config)?;
        let (_, space, examples) = &parts;
        let first = examples.config(0, space, &first_point(config, space));
        let (task, facts) = prepare(config, &own, parts, comm)?;
        learner(&task, &facts)?;
        Ok((format!("tuning by {}; examples: {}", task.metric, task.examples.count()), first))
    };
    attempt().map_err(|error| config.place(error))
}

/// The `[tune]` table, its parameters and its examples.
type Parts = (TuneSettings, Space, Examples);

/// The settings of the tuning itself, and its parts.
fn read(config: &Config) -> Result<(Settings, Parts)> {
    let settings = TuneSettings::read(config)?;
    let space = Space::new(&settings)?;
    let examples = Examples::new(config, &settings, &space)?;
    let first = examples.config(0, &space, &first_point(config, &space));
    first.remove("output");
    config.get("output").into_iter().for_each(|output| first.record("output", output));
    let mut own = Settings::read(&first)?;
    // Exports are for the runs of the tuned config.
    (own.output.export, own.output.stream) = (Vec::new(), None);
    Ok((own, (settings, space, examples)))
}

/// The config's own values, and the middle of the range where it has none.
fn first_point(config: &Config, space: &Space) -> Vec<f64> {
    space.given_start(config).into_iter().map(|start| start.unwrap_or(0.5)).collect()
}

/// Reads every example, and makes the choices that depend on them.
fn prepare(config: &Config, own: &Settings, parts: Parts, comm: &Comm) -> Result<(Task, Vec<Facts>)> {
    let (settings, mut space, examples) = parts;
    let useful = match settings.method {
        Method::Bayesian => MOST_SIDE_BY_SIDE,
        Method::Grid => search::grid_size(&space)?,
        _ => examples.count(),
    };
    let wanted = settings.groups.unwrap_or(useful);
    let crew = Crew::new(comm, if settings.method == Method::Bayesian { wanted } else { wanted.min(useful) });
    own.start_threads(comm);
    let facts = examples.survey(config, &space, &first_point(config, &space), &crew)?;
    space.shape_pattern(&facts[0].data_shape, &facts[0].sample_shape)?;
    let mut starts = Vec::new();
    if let Some(path) = &settings.start_from {
        let earlier = config.input("tune.start_from", path).and_then(|path| space.earlier_best(&path));
        starts.push(comm.agree(earlier).at("tune.start_from")?);
    }
    let has_start = settings.method.is_bilevel() || space.given_start(config).iter().any(Option::is_some);
    starts.extend(has_start.then(|| first_point(config, &space)));
    let choose = if settings.method.is_bilevel() { bilevel::choose_metric } else { search::choose_metric };
    let metric = choose(settings.metric.as_deref(), &facts).at("tune.metric")?;
    let looks_at_solution = !metric.starts_with("test") && metric != "held-out";
    require!(settings.region.is_none() || looks_at_solution, at "tune.region", "the metric {metric} looks at data, not at the solution");
    examples.measure(Some(if settings.method.is_bilevel() { "" } else { &metric }));
    Ok((Task { settings, space, examples, crew, metric, seed: own.seed, starts }, facts))
}

/// The method, and its usual number of trials.
fn learner<'a>(task: &'a Task, facts: &[Facts]) -> Result<(Box<dyn Learner + 'a>, usize)> {
    if task.settings.method.is_bilevel() { bilevel::learner(task, facts) } else { search::learner(task) }
}

fn open(given: &Config, comm: &Comm, options: Options, observer: &mut dyn Observer) -> Result<Tuned> {
    let config = &given.clone();
    let (own, parts) = read(config)?;
    let output = Output::claim(config, &own.output, ".tune.h5", comm)?;
    let tuned_path = tuned::path(&output.path);
    comm.on_root(|| tuned::check(&tuned_path, config, options.replace != Replace::Never))?;

    let mut identity = Identity::of(config, "tune");
    identity.keys.retain(|key, _| !CONTINUING.contains(&key.as_str()));
    // Where a trial stops is a part of what it measures.
    for key in ["stop.passes", "stop.tolerance"].into_iter().filter(|_| !parts.0.method.is_bilevel()) {
        identity.keys.extend(config.optional::<f64>(key)?.map(|value| (key.to_owned(), value.to_string())));
    }
    let found = output.find(&identity, options.replace, comm)?;
    let (task, facts) = prepare(config, &own, parts, comm)?;
    output.check::<f32>(config, &crate::physics::Plain, false, comm)?;
    identity.inputs = identity::inputs(config, comm)?;
    let earlier = output.resumable(found, &identity, options.replace)?;

    let (learner, usual_budget) = learner(&task, &facts)?;
    let budget = task.settings.trials.unwrap_or(usual_budget);
    config.record(
        "tune",
        TuneSettings { metric: Some(task.metric.clone()), trials: Some(budget), ..task.settings.clone() },
    );
    let watch = Watch { observer, deadline: None, gap: (Duration::ZERO, Instant::now()), halted: None };
    let study = Study { trials: Vec::new(), budget, watch };
    let mut run = Run { task: &task, learner, study, config, output: &output, identity: &identity };
    if earlier.is_some() {
        run.restore().map_err(|cause| output.failure_to_resume(cause))?;
    }
    let recorded = run.finished().filter(|reason| earlier.as_deref() == Some(reason.name()));
    let (was_finished, reason) = (recorded.is_some(), recorded.map_or_else(|| run.go(&own, options), Ok)?);
    let best = run.learner.best();
    if reason.exit_status() == 0 {
        let best =
            best.as_ref().ok_or_else(|| Error::run(format!("every trial failed; see {}", output.path.display())))?;
        let write = || tuned::write(&output.path, given, &task, &facts[0], best);
        comm.on_root(|| if was_finished && tuned_path.exists() { Ok(()) } else { write() })?;
    }
    let (trials, summary) = (run.study.trials.len(), run.summary());
    Ok(Tuned { reason, file: output.path.clone(), config: tuned_path, was_finished, trials, summary })
}
