//! The examples, each as a config of its own, and the jobs that are made from them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toml::Value;

use super::settings::{Example, Listed, TuneSettings};
use super::space::{PATTERNS, Space, assign};
use super::study::Crew;
use crate::config::Config;
use crate::field::Field;
use crate::job::metrics::Metric;
use crate::job::{Job, Settings, quietly, registered};
use crate::parallel::Comm;
use crate::physics::{AnyProblem, Problem};
use crate::{Error, Real, Result, require};

/// The name of `tune.region` among a job's regions.
pub const REGION: &str = "tune";

/// A job in the precision that suits it, with what its solution should be.
pub enum AnyJob {
    Single(Job<f32>, Option<Field<f32>>),
    Double(Job<f64>, Option<Field<f64>>),
}

/// What an example turned out to be.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    /// The files that it read, by key.
    pub inputs: BTreeMap<String, Vec<PathBuf>>,
    /// The metrics that its job has.
    pub metrics: Vec<String>,
    pub has_reference: bool,
    pub data_shape: Vec<usize>,
    /// The shape of one coil's frame.
    pub sample_shape: Vec<usize>,
    /// The real numbers in its solution.
    pub unknowns: usize,
}

pub struct Examples {
    configs: Vec<Config>,
    are_listed: bool,
}

/// The value at `key`, with the file that it names, if any, as an absolute path.
pub fn anchored(config: &Config, key: &str, mut value: Value) -> Value {
    let slot = if value.is_table() { value.get_mut("file") } else { Some(&mut value) };
    if let Some(Value::String(text)) = slot {
        let file = text.rsplit_once(':').map_or(text.as_str(), |(file, _)| file);
        // Anything else is a built-in name.
        if text.contains(['.', '/', '*']) || config.locate(key, file).exists() {
            *text = std::path::absolute(config.locate(key, text)).unwrap_or_default().to_string_lossy().into_owned();
        }
    }
    value
}

impl Examples {
    pub fn new(given: &Config, settings: &TuneSettings, space: &Space) -> Result<Self> {
        let base = given.clone();
        ["tune", "output", "parallel.split"].iter().for_each(|key| base.remove(key));
        // A kind's validation takes the solution as the kind holds it.
        base.record("parallel.spread", false);
        if let Some(region) = &settings.region {
            base.record(&format!("output.regions.{REGION}"), anchored(given, "tune.region", region.0.clone()));
        }
        if let Some(pattern) = &space.pattern {
            let is_mri = base.word("problem.kind").is_some_and(|kind| kind == "mri");
            require!(is_mri || pattern.range.key != PATTERNS[0], at "tune.parameters", "only mri has {}; learn {}", PATTERNS[0], PATTERNS[1]);
            base.remove(&pattern.range.key);
            is_mri.then(|| base.record("problem.dense", true));
        }
        if settings.method.is_bilevel() && base.word("problem.kind").is_some_and(|kind| kind == "denoise") {
            base.default("problem.precision", "double");
        }
        let is_simulated = base.has("simulate") && !base.has("problem.data");
        let examples = match &settings.examples {
            Some(Listed::Each(examples)) => examples.clone(),
            _ => vec![Example::default(); settings.example_count()],
        };
        let are_listed = matches!(settings.examples, Some(Listed::Each(_)));
        require!(are_listed || is_simulated || examples.len() == 1, at "tune.examples", "a count needs [simulate] and no problem.data, or all the examples would be the same");
        let seed = base.optional::<u64>("seed")?.unwrap_or(0);
        let configure = |(index, Example { data, reference, problem }): (usize, Example)| {
            let config = base.clone();
            let is_simulated = is_simulated && data.is_none();
            let truth = if is_simulated { "simulate.truth" } else { "solution.reference" };
            if is_simulated {
                config.record("seed", seed.wrapping_add(index as u64) & (u64::MAX >> 1));
            } else if data.is_some() {
                // Another example's truth says nothing of these data.
                ["simulate", "solution.reference"].iter().for_each(|key| config.remove(key));
            }
            if reference.is_some() {
                config.remove("solution.reference");
            }
            let own = problem.into_iter().chain(data.map(|data| ("data".into(), data)));
            let own = own.map(|(name, spec)| (format!("problem.{name}"), name, spec));
            for (key, name, spec) in own.chain(reference.map(|spec| (truth.into(), "reference".into(), spec))) {
                assign(&config, &key, anchored(given, &format!("tune.examples.{index}.{name}"), spec.0));
            }
            config
        };
        let examples = Self { configs: examples.into_iter().enumerate().map(configure).collect(), are_listed };
        examples.measure(settings.metric.as_deref().filter(|name| matches!(*name, "mae" | "nrmse")));
        examples.check_ranges(space)?;
        Ok(examples)
    }

    /// Has the jobs measure just this, if it is one of the metrics that a job may leave out.
    pub fn measure(&self, metric: Option<&str>) {
        let Some(name) = metric else { return };
        let metrics: Vec<Metric> = Value::from(name).try_into().into_iter().collect();
        self.configs.iter().for_each(|config| config.record("output.metrics", &metrics));
    }

    /// Reads the config at both ends of every range, so that a slip shows before any data are read.
    fn check_ranges(&self, space: &Space) -> Result<()> {
        for coordinate in [0.0, 1.0] {
            let config = self.config(0, space, &vec![coordinate; space.numbers.len()]);
            for range in &space.numbers {
                require!(config.has(&range.key), at "tune.parameters", "the config has no place for {}", range.key);
            }
            Settings::read(&config).map_err(|error| self.explain(0, space, error))?;
            for key in (0..).map(|term| format!("regulariser.{term}")).take_while(|key| config.has(key)) {
                require!(config.word(&format!("{key}.weight")).is_none(), at key, "its weight cannot be automatic in a tuning; list it in tune.parameters, or give a number");
            }
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.configs.len()
    }

    pub fn is_imaging(&self) -> bool {
        !matches!(self.configs[0].word("problem.kind").as_deref(), Some("regression" | "crf"))
    }

    pub fn config(&self, index: usize, space: &Space, point: &[f64]) -> Config {
        let config = self.configs[index].clone();
        space.apply(&config, point);
        config
    }

    /// Blames the place in `[tune]` that a job's key came from.
    fn explain(&self, index: usize, space: &Space, mut error: Error) -> Error {
        let Some(key) = error.key.clone() else { return error };
        if space.numbers.iter().any(|range| range.key == key) {
            let hint = if error.message.contains("floating point") {
                "; if it takes whole numbers, add integer = true"
            } else {
                ""
            };
            (error.message, error.key) = (format!("{key}: {}{hint}", error.message), Some("tune.parameters".into()));
        } else if key.starts_with("output.regions") {
            error.key = Some("tune.region".into());
        } else if key == "output.metrics" {
            error.key = Some("tune.metric".into());
        } else if self.are_listed && ["problem.data", "solution.reference", "simulate.truth"].contains(&key.as_str()) {
            let name = if key == "problem.data" { "data" } else { "reference" };
            error.key = Some(format!("tune.examples.{index}.{name}"));
        } else if self.are_listed {
            error.message += &format!(" (in example {index})");
        }
        error
    }

    /// An example's job at a point, which has not started. Collective over `group`.
    pub fn job(&self, index: usize, space: &Space, point: &[f64], group: &Comm) -> Result<AnyJob> {
        fn assemble<T: Real>(config: &Config, problem: Problem<T>, group: &Comm) -> Result<(Job<T>, Option<Field<T>>)> {
            group.agree(Job::with_reference(config, problem))
        }
        let config = &self.config(index, space, point);
        let build = || {
            let settings = Settings::read(config)?;
            match settings.problem(config, group, settings.stands_in_for_data(config), registered)? {
                AnyProblem::Single(problem) => {
                    assemble(config, problem, group).map(|(job, own)| AnyJob::Single(job, own))
                }
                AnyProblem::Double(problem) => {
                    assemble(config, problem, group).map(|(job, own)| AnyJob::Double(job, own))
                }
            }
        };
        quietly(build).map_err(|error| self.explain(index, space, error))
    }

    /// Makes and starts every example once, and notes their files as inputs of `config`. Collective.
    pub fn survey(&self, config: &Config, space: &Space, point: &[f64], crew: &Crew) -> Result<Vec<Facts>> {
        fn learn<T: Real>(mut job: Job<T>, has_reference: bool) -> Result<Facts> {
            quietly(|| job.start())?;
            let (grid, data_shape) = (job.objective.data.model.grid().clone(), job.description.data_shape.clone());
            let leading = 1 + usize::from(job.description.axes.first() == Some(&"frame"));
            Ok(Facts {
                metrics: job.metrics()?.into_iter().map(|(name, _)| name).collect(),
                inputs: job.config.inputs(),
                has_reference,
                sample_shape: data_shape.get(leading..).unwrap_or_default().to_vec(),
                data_shape,
                unknowns: grid.components * grid.voxels(),
            })
        }
        let examine = |index: usize| match self.job(index, space, point, &crew.group)? {
            AnyJob::Single(job, reference) => learn(job, reference.is_some()),
            AnyJob::Double(job, reference) => learn(job, reference.is_some()),
        };
        let own: Vec<_> = crew.world.agree(crew.share_of(self.count()).map(examine).collect())?;
        let shares: Vec<_> = (0..crew.groups).map(|group| crew.world.share(crew.leader(group), own.clone())).collect();
        let all: Vec<Facts> =
            (0..self.count()).map(|index| shares[index % crew.groups][index / crew.groups].clone()).collect();
        for (index, facts) in all.iter().enumerate() {
            for (key, paths) in &facts.inputs {
                let key = if self.are_listed {
                    format!("example {index}'s {key}")
                } else {
                    key.replace("output.regions.tune", "tune.region")
                };
                paths.iter().for_each(|path| config.note_input(&key, path));
            }
        }
        Ok(all)
    }
}
