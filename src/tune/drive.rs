//! The loop of a tuning: resume or start, step, checkpoint, stop.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::examples::{Examples, Facts};
use super::file::{self, Loader, Saver};
use super::settings::{Method, TuneSettings};
use super::space::Space;
use super::study::{Crew, Learner, Status, Study, Task, Watch};
use super::{bilevel, search, tuned};
use crate::config::Config;
use crate::error::Blame;
use crate::formats::h5;
use crate::job::identity::{self, Found, Identity};
use crate::job::output::Output;
use crate::job::result_file::write_header;
use crate::job::{Interval, Observer, Options, Replace, Settings, StopReason, refusal};
use crate::parallel::Comm;
use crate::report::short;
use crate::{Error, Result, require};

/// Changing these keys continues the same tuning.
const CONTINUING: [&str; 3] = ["tune.trials", "tune.target", "tune.groups"];
/// The most trials that a Bayesian search runs side by side by default: each knows nothing of the others.
const MOST_SIDE_BY_SIDE: usize = 8;
/// Past this many trials, the log has a line a second.
const ALL_LOGGED: usize = 100;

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

/// Reads every example, and makes the choices that depend on them.
fn prepare(
    config: &Config,
    own: &Settings,
    parts: (TuneSettings, Space, Examples),
    comm: &Comm,
) -> Result<(Task, Vec<Facts>)> {
    let (settings, mut space, examples) = parts;
    let useful = match settings.method {
        Method::Bayesian => MOST_SIDE_BY_SIDE,
        Method::Grid => search::grid_size(&space)?,
        _ => examples.count(),
    };
    let wanted = settings.groups.unwrap_or(useful);
    let crew = Crew::new(comm, if settings.method == Method::Bayesian { wanted } else { wanted.min(useful) });
    own.start_threads(comm);
    let middle = |given: Vec<Option<f64>>| given.into_iter().map(|start| start.unwrap_or(0.5)).collect::<Vec<_>>();
    let facts = examples.survey(config, &space, &middle(space.given_start(config)), &crew)?;
    space.shape_pattern(&facts[0].data_shape, &facts[0].sample_shape)?;
    let mut starts = Vec::new();
    if let Some(path) = &settings.start_from {
        let earlier = config.input("tune.start_from", path).and_then(|path| space.earlier_best(&path));
        starts.push(comm.agree(earlier).at("tune.start_from")?);
    }
    let given = space.given_start(config);
    starts.extend((settings.method.is_bilevel() || given.iter().any(Option::is_some)).then(|| middle(given)));
    let choose = if settings.method.is_bilevel() { bilevel::choose_metric } else { search::choose_metric };
    let metric = choose(settings.metric.as_deref(), &facts).at("tune.metric")?;
    let looks_at_solution = !metric.starts_with("test") && metric != "held-out";
    require!(settings.region.is_none() || looks_at_solution, at "tune.region", "the metric {metric} looks at data, not at the solution");
    examples.measure(Some(if settings.method.is_bilevel() { "" } else { &metric }));
    Ok((Task { settings, space, examples, crew, metric, seed: own.seed, starts }, facts))
}

fn open(given: &Config, comm: &Comm, options: Options, observer: &mut dyn Observer) -> Result<Tuned> {
    let config = &given.clone();
    let settings = TuneSettings::read(config)?;
    let space = Space::new(&settings)?;
    let examples = Examples::new(config, &settings, &space)?;
    let first = examples.config(0, &space, &vec![0.0; space.numbers.len()]);
    first.remove("output");
    config.get("output").into_iter().for_each(|output| first.record("output", output));
    let mut own = Settings::read(&first)?;
    // Exports are for the runs of the tuned config.
    (own.output.export, own.output.stream) = (Vec::new(), None);
    let output = Output::claim(config, &own.output, ".tune.h5", comm)?;
    let tuned_path = tuned::path(&output.path);
    comm.on_root(|| tuned::check(&tuned_path, config, options.replace != Replace::Never))?;

    let mut identity = Identity::of(config, "tune");
    identity.keys.retain(|key, _| !CONTINUING.contains(&key.as_str()));
    // Where a trial stops is a part of what it measures.
    for key in ["stop.passes", "stop.tolerance"].into_iter().filter(|_| !settings.method.is_bilevel()) {
        identity.keys.extend(config.optional::<f64>(key)?.map(|value| (key.to_owned(), value.to_string())));
    }
    let is_fresh = options.replace == Replace::Always;
    let found = comm.on_root(|| Ok(if is_fresh { Found::Nothing } else { identity.find(&output.path) }))?;
    let refuse =
        |reason: &str| if options.replace == Replace::Never { Err(refusal(&output, reason)) } else { Ok(None) };
    if let Found::Other(reason) = &found {
        refuse(reason)?;
    }
    let (task, facts) = prepare(config, &own, (settings, space, examples), comm)?;
    output.check::<f32>(config, &crate::physics::Plain, false, comm)?;
    identity.inputs = identity::inputs(config, comm)?;
    let earlier = match found {
        Found::Same { inputs, stop_reason, .. } => {
            identity.changed_inputs(&inputs).map_or(Ok(Some(stop_reason)), |reason| refuse(&reason))?
        }
        _ => None,
    };

    let (learner, usual_budget) = match task.settings.method {
        Method::Bayesian | Method::Grid => search::learner(&task)?,
        _ => bilevel::learner(&task, &facts)?,
    };
    let budget = task.settings.trials.unwrap_or(usual_budget);
    config.record(
        "tune",
        TuneSettings { metric: Some(task.metric.clone()), trials: Some(budget), ..task.settings.clone() },
    );
    let watch = Watch { observer, deadline: None, gap: (Duration::ZERO, Instant::now()), halted: None };
    let study = Study { trials: Vec::new(), budget, watch };
    let mut run = Run { task: &task, learner, study, config, output: &output, identity: &identity };
    if earlier.is_some() {
        run.restore().map_err(|error| {
            Error::input(format!("cannot resume from {}: {error}. Pass --restart to discard it", output.path.display()))
        })?;
    }
    let was_finished = run.finished().is_some_and(|reason| earlier.as_deref() == Some(reason.name()));
    let reason = if was_finished { run.finished().unwrap_or(StopReason::Converged) } else { run.go(&own, options)? };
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

struct Run<'a, 'o> {
    task: &'a Task,
    learner: Box<dyn Learner + 'a>,
    study: Study<'o>,
    config: &'a Config,
    output: &'a Output,
    identity: &'a Identity,
}

impl Run<'_, '_> {
    fn finished(&self) -> Option<StopReason> {
        let (sign, best) = (self.task.sign(), self.learner.best());
        let is_good = best
            .zip(self.task.settings.target)
            .is_some_and(|(best, target)| sign * best.score + best.error.unwrap_or(0.0) <= sign * target);
        if is_good || self.learner.is_done() {
            return Some(StopReason::Converged);
        }
        (self.study.trials.len() >= self.study.budget).then_some(StopReason::Passes)
    }

    fn go(&mut self, own: &Settings, options: Options) -> Result<StopReason> {
        let (task, world) = (self.task, &self.task.crew.world);
        let (began, before) = (Instant::now(), self.study.trials.last().map_or(0.0, |trial| trial.seconds));
        tracing::info!(
            "tuning for {} by {}; parameters: {}, examples: {}, groups of ranks: {}",
            task.metric,
            self.config.word("tune.method").unwrap_or_default(),
            task.space.dimension(),
            task.examples.count(),
            task.crew.groups
        );
        if !self.study.trials.is_empty() {
            tracing::info!("resuming {} after {} trials", self.output.path.display(), self.study.trials.len());
        }
        let (mut saved, mut logged, mut save_time) =
            ((began, self.study.trials.len()), began, Duration::from_millis(100));
        let reason = loop {
            if let Some(reason) = self.finished() {
                break reason;
            }
            let (count, last) = (self.study.trials.len(), self.study.trials.last().cloned());
            let outcome = self.study.watch.poll(world).and_then(|()| self.learner.step(&mut self.study));
            if let Err(error) = outcome {
                self.study.trials.truncate(count.saturating_sub(1));
                self.study.trials.extend(last);
                match self.study.watch.reason(world) {
                    Some(reason) => break reason,
                    None if count == 0 => return Err(error),
                    None => {
                        return self
                            .save(StopReason::Running)
                            .and(Err(Error { fault: crate::error::Fault::Run, ..error }));
                    }
                }
            }
            for index in count..self.study.trials.len() {
                self.study.trials[index].seconds = before + began.elapsed().as_secs_f64();
                if index < ALL_LOGGED || logged.elapsed().as_secs() > 0 {
                    self.log(index);
                    logged = Instant::now();
                }
            }
            let is_due = match own.output.checkpoint_every {
                Interval::Time(interval) => saved.0.elapsed() >= interval.0,
                Interval::Passes(trials) => (self.study.trials.len() - saved.1) as f64 >= trials,
            };
            if world.any(is_due) {
                let saving = Instant::now();
                self.save(StopReason::Running)?;
                (saved, save_time) = ((Instant::now(), self.study.trials.len()), saving.elapsed());
            }
            // Each invocation gets one step before the clock can stop it, so that a requeued job moves on.
            let limit = own.stop.wall_time.map(|limit| limit.0.saturating_sub(2 * save_time));
            self.study.watch.deadline = limit.and_then(|limit| options.started.checked_add(limit));
        };
        self.save(reason).map(|()| reason)
    }

    fn log(&self, index: usize) {
        let trial = &self.study.trials[index];
        let values: String = trial.values.iter().map(|value| format!("  {value:9.3e}")).collect();
        let best = self.learner.best().map_or(String::new(), |best| format!("  best {:.6}", best.score));
        tracing::info!(
            "{:8.2} s  trial {index:3}{values}  {} {:.6}  {:8} after {:5} iterations{best}",
            trial.seconds,
            self.task.metric,
            trial.score,
            trial.status.name(),
            trial.iterations
        );
    }

    fn summary(&self) -> Vec<String> {
        let (task, trials) = (self.task, &self.study.trials);
        let count = |status: Status| trials.iter().filter(|trial| trial.status == status).count();
        let counts = Status::ALL.into_iter().filter(|&status| count(status) > 0);
        let counts: String = counts.map(|status| format!("{} {}, ", count(status), status.name())).collect();
        let mut lines = vec![format!(
            "trials: {counts}{} inner iterations",
            trials.iter().fold(0.0, |sum, trial| sum + trial.iterations)
        )];
        let Some(best) = self.learner.best() else { return lines };
        let error = best.error.map_or(String::new(), |error| format!(" +- {error:.1e}"));
        lines.push(format!("best {}: {:.6}{error}, in trial {}", task.metric, best.score, best.trial));
        for (range, &coordinate) in task.space.numbers.iter().zip(&best.point) {
            let note = if (0.005..=0.995).contains(&coordinate) { "" } else { "  # at the end of its range" };
            lines.push(format!("{} = {}{note}", range.key, short(range.value(coordinate))));
        }
        lines.extend(task.space.pattern.iter().map(|pattern| {
            let kept = file::kept(task, &best);
            format!(
                "{}: {} of {} entries kept",
                pattern.range.key,
                kept.iter().filter(|&&kept| kept).count(),
                kept.len()
            )
        }));
        lines
    }

    fn save(&self, reason: StopReason) -> Result<()> {
        let comm = &self.task.crew.world;
        let best = self.learner.best();
        self.output.replace(comm, |file| {
            let describe = |file: &hdf5::File| {
                write_header(file, self.config, self.identity, comm)?;
                let has_failed = reason.exit_status() == 0 && best.is_none();
                h5::set_text(file, "stop_reason", if has_failed { StopReason::NonFinite } else { reason }.name())?;
                file::write_trials(file, self.task, &self.study.trials)?;
                best.iter().try_for_each(|best| file::write_best(file, self.task, best))?;
                Ok(file.create_group("checkpoint")?)
            };
            self.learner.save(&Saver { group: comm.agree(file.map(describe).transpose())?, comm })
        })
    }

    fn restore(&mut self) -> Result<()> {
        let comm = self.task.crew.world.clone();
        let read = |file: hdf5::File| Ok((file::read_trials(&file, self.task)?, file.group("checkpoint")?));
        let group;
        (self.study.trials, group) = comm.agree(h5::open(&self.output.path).and_then(read))?;
        self.learner.restore(&Loader { group, comm }, &self.study.trials)
    }
}
