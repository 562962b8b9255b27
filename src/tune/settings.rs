//! The `[tune]` table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Config, positive};
use crate::formats::ArraySpec;
use crate::{Result, require};

const MOST_EXAMPLES: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// A Gaussian process proposes trials, and unpromising ones are stopped early. It suits any problem.
    #[default]
    Bayesian,
    /// Every combination of evenly spaced values.
    Grid,
    /// Bilevel learning by a trust region on interpolated residuals (Ehrhardt and Roberts, 2021).
    DerivativeFree,
    /// Bilevel learning by L-BFGS on inexact gradients. It scales to a sampling pattern of any size.
    Hypergradient,
}

impl Method {
    pub fn is_bilevel(self) -> bool {
        matches!(self, Self::DerivativeFree | Self::Hypergradient)
    }
}

/// One key to learn.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    /// A dotted key that takes a number. `problem.sample_weights` and `loss.weights` are learned entry by entry.
    pub key: String,
    /// The least value.
    pub lower: f64,
    /// The greatest value.
    pub upper: f64,
    /// Search in the logarithm. By default, if the range spans two decades and `odds` is not set.
    pub log: Option<bool>,
    /// Where to start. By default, the config's own value if it is in the range.
    pub start: Option<f64>,
    /// The key takes whole numbers.
    #[serde(default)]
    pub integer: bool,
    /// Search for t in the range, and give the key t / (1 - t).
    #[serde(default)]
    pub odds: bool,
    /// A pattern's shape, which broadcasts as in NumPy: `[256, 1]` learns whole lines. By default, every sample.
    pub shape: Option<Vec<usize>>,
    /// The values that a grid takes: by default 9.
    pub points: Option<usize>,
}

/// One pair of data and truth.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    /// In place of `problem.data`. Without it, `[simulate]` makes the data from the reference.
    pub data: Option<ArraySpec>,
    /// What the solution should be.
    pub reference: Option<ArraySpec>,
    /// Any other key of `[problem]` that differs between the examples.
    #[serde(flatten)]
    pub problem: BTreeMap<String, ArraySpec>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list such as [{ data = \"a.h5\", reference = \"a.npy\" }], or a count")]
pub enum Listed {
    Count(usize),
    Each(Vec<Example>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Inner {
    /// FISTA for strongly convex problems.
    #[default]
    Fista,
    /// Gradient descent.
    GradientDescent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Accuracy {
    /// Only as accurate as the next decision needs.
    #[default]
    Dynamic,
    /// This many iterations in every solve.
    Iterations(usize),
    /// Every solve goes on until it is within this distance of its optimum.
    Distance(f64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Residuals {
    /// One for each entry of each example.
    #[default]
    Pixel,
    /// One for each example: its error's norm.
    Signal,
}

/// The `[tune.penalty]` table: terms added to the loss of bilevel learning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Penalties {
    /// The weight on the sum of a pattern's entries or, with no pattern, of the parameters' sizes.
    pub l1: f64,
    /// The weight on the inner problem's squared condition number, (L / mu)^2.
    pub condition: f64,
}

/// The `[tune]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TuneSettings {
    /// How to learn.
    pub method: Method,
    /// What to learn.
    pub parameters: Vec<Parameter>,
    /// The pairs to learn from, or how many to simulate, each with its own seed. By default, the config's own.
    pub examples: Option<Listed>,
    /// What a search scores: `ssim`, `psnr`, `error`, `nrmse`, `mae`, a `test_` column of the history, or
    /// `held-out`. Bilevel learning takes `error`, `complex-error` or `test`. By default, the first that applies.
    pub metric: Option<String>,
    /// A mask of the solution, outside which the metric does not look.
    pub region: Option<ArraySpec>,
    /// The most trials, over all resumes.
    pub trials: Option<usize>,
    /// Stop once the best score is this good.
    pub target: Option<f64>,
    /// The groups of ranks, each of which takes its own trials or examples. By default, as many as have work.
    pub groups: Option<usize>,
    /// An earlier tuning's file, whose best values are tried first.
    pub start_from: Option<String>,
    /// Stop a search's unpromising trials early. It is the default of `bayesian`.
    pub prune: Option<bool>,
    /// Start each trial of a search from the best trial's solution. It suits solves that run to convergence.
    pub warm_start: Option<bool>,
    /// The solver of bilevel learning's inner problems.
    pub inner: Option<Inner>,
    /// How accurately they are solved: `"dynamic"`, `{ iterations = 2000 }` or `{ distance = 1e-6 }`.
    pub accuracy: Option<Accuracy>,
    /// The most iterations in one inner solve: by default 10,000.
    pub inner_iterations: Option<usize>,
    /// What `derivative-free` interpolates.
    pub residuals: Option<Residuals>,
    /// Bilevel learning's first step, as a share of each range: by default 0.05.
    pub radius: Option<f64>,
    /// The radius at which `derivative-free` stops (1e-3), or the relative gain at which `hypergradient` does (1e-5).
    pub tolerance: Option<f64>,
    /// Terms added to bilevel learning's loss.
    pub penalty: Option<Penalties>,
}

impl TuneSettings {
    pub fn read(config: &Config) -> Result<Self> {
        let settings: Self = config.read("tune")?;
        require!(!settings.parameters.is_empty(), at "tune.parameters", "is missing; write [tune] with parameters = [{{ key = \"regulariser.0.weight\", lower = 1e-4, upper = 1 }}]");
        let for_search = ["prune", "warm_start"];
        let for_bilevel = ["inner", "accuracy", "inner_iterations", "residuals", "radius", "tolerance", "penalty"];
        let (foreign, owners) = match settings.method {
            Method::Bayesian | Method::Grid => (&for_bilevel[..], "derivative-free and hypergradient"),
            _ => (&for_search[..], "bayesian and grid"),
        };
        for key in foreign.iter().map(|name| format!("tune.{name}")) {
            require!(!config.has(&key), at key, "applies only to the methods {owners}");
        }
        require!(settings.method != Method::Hypergradient || settings.residuals.is_none(), at "tune.residuals", "applies only to derivative-free");
        require!(settings.method != Method::Grid || settings.start_from.is_none(), at "tune.start_from", "does not apply to a grid");
        require!(settings.prune.zip(settings.warm_start) != Some((true, true)), at "tune.prune", "compares trials step by step, so they cannot have a warm_start");
        require!((1..=MOST_EXAMPLES).contains(&settings.example_count()), at "tune.examples", "must number from 1 to {MOST_EXAMPLES}");
        let fixed = if let Some(Accuracy::Iterations(count)) = settings.accuracy { Some(count) } else { None };
        let counts = [
            ("trials", settings.trials),
            ("groups", settings.groups),
            ("inner_iterations", settings.inner_iterations),
            ("accuracy", fixed),
        ];
        for (name, count) in counts {
            require!(count != Some(0), at format!("tune.{name}"), "must be at least 1");
        }
        let distance = if let Some(Accuracy::Distance(distance)) = settings.accuracy { Some(distance) } else { None };
        for (name, value) in [("radius", settings.radius), ("tolerance", settings.tolerance), ("accuracy", distance)] {
            value.map(|value| positive(&format!("tune.{name}"), value)).transpose()?;
        }
        require!(settings.radius <= Some(0.5), at "tune.radius", "is a share of each range, and at most 0.5");
        let Penalties { l1, condition } = settings.penalty.unwrap_or_default();
        require!(l1 >= 0.0 && condition >= 0.0 && (l1 + condition).is_finite(), at "tune.penalty", "its weights must not be negative");
        Ok(settings)
    }

    pub fn prunes(&self) -> bool {
        self.prune.unwrap_or(self.method == Method::Bayesian && self.warm_start != Some(true))
    }

    pub fn example_count(&self) -> usize {
        match &self.examples {
            None => 1,
            Some(Listed::Count(count)) => *count,
            Some(Listed::Each(examples)) => examples.len(),
        }
    }
}
