//! The tables that belong to the job, and the early reading of all the others.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::auto_weight::AutoWeightSettings;
use super::simulate::SimulateSettings;
use crate::config::{Config, Duration, positive};
use crate::error::Blame;
use crate::estimator::SubsetSettings;
use crate::field::Split;
use crate::formats::ArraySpec;
use crate::loss::LossSettings;
use crate::parallel::{Comm, threads};
use crate::physics::{AnyProblem, KINDS, Setup, SolutionSettings, registration};
use crate::regulariser::RegulariserSettings;
use crate::solver::SolverSettings;
use crate::{Result, refuse, require};

/// Changing these tables continues the same run.
pub const CONTINUING: [&str; 3] = ["stop", "parallel", "output"];

const MAX_THREADS: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct StopSettings {
    /// The most passes in each stage, over all resumes. 0 only evaluates the start. Some kinds have another
    /// default.
    pub passes: f64,
    /// Stop at this estimated distance to the optimum, relative to the solution's norm about its mean. 0 turns
    /// the test off.
    pub tolerance: f64,
    /// The longest that one invocation may take. It stops early enough to checkpoint.
    pub wall_time: Option<Duration>,
    /// Stop once any of these columns of the history is below its value, as in `{ error = 0.05 }`.
    pub below: BTreeMap<String, f64>,
    /// Stop once any of these columns of the history is above its value, as in `{ psnr = 35 }`.
    pub above: BTreeMap<String, f64>,
}

impl Default for StopSettings {
    fn default() -> Self {
        Self { passes: 200.0, tolerance: 1e-3, wall_time: None, below: BTreeMap::new(), above: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ParallelSettings {
    /// How the job is divided between ranks. By default, whichever is faster and fits in memory.
    pub split: Option<Split>,
    /// Under the data split, whether the ranks also share the solution and its regulariser, where they can. By default they do.
    pub spread: Option<bool>,
    /// Threads on each rank. By default, its share of the cores.
    pub threads: Option<usize>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a duration such as \"10m\", or a number of passes")]
pub enum Interval {
    Time(Duration),
    Passes(f64),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OutputSettings {
    /// The result, in place of STEM.result.h5.
    pub file: Option<String>,
    /// The solution, or for `simulate` the data, in other formats, by extension.
    pub export: Vec<String>,
    /// The time, or the passes, between checkpoints.
    pub checkpoint_every: Interval,
    /// Passes between rows of the history. By default the gap is a fifth of the passes so far.
    pub history_every: Option<f64>,
    /// Columns of the history, beside the objective.
    pub metrics: Option<Vec<super::metrics::Metric>>,
    /// Masks, in each of which the metrics are taken again.
    pub regions: BTreeMap<String, ArraySpec>,
    /// A JSON Lines file that gains each row of the history as it is made.
    pub stream: Option<String>,
    /// Passes between saved iterates.
    pub save_every: Option<f64>,
}

impl Default for OutputSettings {
    fn default() -> Self {
        let checkpoint_every = Interval::Time(Duration(std::time::Duration::from_secs(600)));
        Self {
            file: None,
            export: Vec::new(),
            checkpoint_every,
            history_every: None,
            metrics: None,
            regions: BTreeMap::new(),
            stream: None,
            save_every: None,
        }
    }
}

/// A whole config. The tables that are read elsewhere are listed so that no other is let through.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub seed: u64,
    problem: IgnoredAny,
    loss: IgnoredAny,
    regulariser: IgnoredAny,
    pub solution: SolutionSettings,
    subsets: SubsetSettings,
    solver: IgnoredAny,
    train: IgnoredAny,
    pub simulate: Option<SimulateSettings>,
    pub stop: StopSettings,
    pub parallel: ParallelSettings,
    pub output: OutputSettings,
    pub auto_weight: AutoWeightSettings,
    tune: IgnoredAny,
}

impl Settings {
    /// Reads every table but `[problem]`, so that a slip in one shows before any data are read.
    pub fn read(config: &Config) -> Result<Self> {
        let settings: Self = config.read("")?;
        LossSettings::read(config)?;
        SolverSettings::read(config)?;
        RegulariserSettings::read_all(config)?;
        settings.simulate.as_ref().map(SimulateSettings::validate).transpose()?;
        settings.auto_weight.validate()?;
        let Self { stop, output, solution, .. } = &settings;
        require!(stop.passes >= 0.0, at "stop.passes", "must not be negative");
        require!(stop.tolerance >= 0.0, at "stop.tolerance", "must not be negative");
        let checkpoint_passes =
            if let Interval::Passes(passes) = output.checkpoint_every { Some(passes) } else { None };
        for (key, passes) in [
            ("checkpoint_every", checkpoint_passes),
            ("history_every", output.history_every),
            ("save_every", output.save_every),
        ] {
            passes.map(|passes| positive(&format!("output.{key}"), passes)).transpose()?;
        }
        let (lower, upper) = (solution.lower.unwrap_or(f64::NEG_INFINITY), solution.upper.unwrap_or(f64::INFINITY));
        require!(lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY, at "solution.lower", "no number lies between lower, {lower}, and upper, {upper}");
        require!(settings.parallel.threads.is_none_or(|threads| (1..=MAX_THREADS).contains(&threads)), at "parallel.threads", "must be from 1 to {MAX_THREADS}");
        crate::simd::Level::requested()?;
        Ok(settings)
    }

    /// Sizes the thread pool, unless that has been done. Collective.
    pub fn start_threads(&self, comm: &Comm) {
        let share = threads::fair_share(comm);
        threads::start(self.parallel.threads.unwrap_or(share));
    }

    /// Builds the problem with `build`. `simulating` says where its data will come from. Collective.
    pub fn problem<P>(
        &self,
        config: &Config,
        comm: &Comm,
        simulating: bool,
        build: impl FnOnce(&Setup<'_>) -> Result<P>,
    ) -> Result<P> {
        self.start_threads(comm);
        let is_kaczmarz = config.word("solver.method").is_some_and(|method| method == "kaczmarz");
        let deal = |blocks: usize, preferred: usize| {
            Ok(SubsetSettings::read(config, blocks, if is_kaczmarz { blocks } else { preferred })?.deal(
                blocks,
                comm.size(),
                self.seed,
            ))
        };
        comm.agree(build(&Setup {
            config,
            comm,
            seed: self.seed,
            simulating,
            solution: self.solution.clone(),
            split: self.parallel.split,
            deal: &deal,
        }))
    }

    /// Whether `run` takes its data from `[simulate]`.
    pub fn stands_in_for_data(&self, config: &Config) -> bool {
        self.simulate.is_some() && !config.has("problem.data")
    }
}

/// Builds the kind of problem that `problem.kind` names.
pub fn registered(setup: &Setup<'_>) -> Result<AnyProblem> {
    let config = setup.config;
    let Some(name) = config.optional::<String>("problem.kind")? else {
        refuse!(at "problem.kind", "is missing; `resolvent init ct` prints a config to start from");
    };
    let kind = registration(&name).at("problem.kind")?;
    for key in KINDS.iter().flat_map(|other| other.own_keys).filter(|key| !kind.own_keys.contains(key)) {
        require!(!config.has(key), at key, "does not apply to a {name} problem");
    }
    require!(setup.simulating || config.has("problem.data"), at "problem.data", "is missing; name a data file, or add a [simulate] table with a `truth`");
    (kind.build)(setup)
}
