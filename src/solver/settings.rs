//! The `[solver]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::step_rule::Rule;
use crate::config::{Config, PerAxis, positive};
use crate::estimator::{Gradient, GrowthSettings};
use crate::formats::ArraySpec;
use crate::{Result, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Ista,
    Fista,
    Pd3o,
    Lbfgs,
    NewtonCg,
    Cgls,
    Pdhg,
    Spdhg,
    Ladmm,
    SplitBregman,
    Sirt,
    OsSirt,
    Kaczmarz,
    Osem,
    Fbp,
    ZeroFilled,
    /// A reconstruction network that `resolvent train` made.
    Network,
}

/// A key that the method does not use is left out of the recorded config.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SolverSettings {
    /// The algorithm. By default, the fastest for the problem.
    pub method: Option<Method>,
    /// How the data term's gradient is estimated.
    pub gradient: Option<Gradient>,
    /// The default is `decreasing` for SGD, `armijo` where the curvature L is unknown, and else `constant`.
    pub step_rule: Option<Rule>,
    /// The step, or the first step, in place of the automatic one.
    pub step: Option<f64>,
    /// Multiplies the automatic step.
    pub step_scale: Option<f64>,
    /// A decreasing step is the first over 1 + decay x passes.
    pub decay: Option<f64>,
    /// The diagonal that multiplies the gradient: `"sensitivity"`, `"adaptive-sensitivity"`,
    /// `"pseudo-hessian"`, `"em"`, `"petric"`, `"emission"`, `"none"`, or a positive array.
    pub preconditioner: Option<ArraySpec>,
    /// The fraction of its peak that is added to a pseudo-Hessian before it is inverted.
    pub damping: Option<f64>,
    /// The standard deviation of a Gaussian that smooths the directions of L-BFGS, Newton-CG or CGLS, in the
    /// spacing's unit.
    pub smoothing: Option<PerAxis>,
    /// Return an average of the iterates, weighted toward the later ones.
    pub average: Option<bool>,
    /// Warm-started dual steps in each prox of TV and its kin: 1, or 5 under full-gradient FISTA (30 for TGV).
    pub prox_iterations: Option<usize>,
    /// Passes over the subsets between SVRG's snapshots: by default 2, or 1 for PET and SPECT.
    pub snapshot_every: Option<f64>,
    /// How a growing batch grows.
    pub batch: Option<GrowthSettings>,
    /// L-BFGS's curvature pairs: by default 10.
    pub memory: Option<usize>,
    /// The dual step over the primal one, as a square root, in place of the adaptive balance.
    pub balance: Option<f64>,
    /// Split Bregman's weight on its splits.
    pub coupling: Option<f64>,
    /// The most conjugate gradient iterations in a step: by default 20 in Newton-CG, and 4 in split Bregman.
    pub inner_iterations: Option<usize>,
    /// The fraction of the gradient's blocks that Newton-CG takes its matrix from: by default a fifth, but at
    /// least 32 blocks.
    pub curvature_fraction: Option<f64>,
    /// The safetensors file of an `lpd`, `lpg`, `unet` or `uar`.
    pub weights: Option<String>,
    /// How many times as bright as that network's training images the solution is.
    pub scale: Option<f64>,
}

impl SolverSettings {
    pub fn read(config: &Config) -> Result<Self> {
        if config.has("solver.weights") {
            config.default("solver.method", Method::Network);
        }
        let settings: Self = config.read("solver")?;
        let Self { step, step_scale, decay, damping, snapshot_every, balance, .. } = settings;
        let numbers = [
            ("step", step),
            ("step_scale", step_scale),
            ("decay", decay),
            ("damping", damping),
            ("snapshot_every", snapshot_every),
            ("balance", balance),
            ("coupling", settings.coupling),
            ("curvature_fraction", settings.curvature_fraction),
        ];
        for (name, value) in numbers {
            value.map(|value| positive(&format!("solver.{name}"), value)).transpose()?;
        }
        for (name, count) in [
            ("prox_iterations", settings.prox_iterations),
            ("memory", settings.memory),
            ("inner_iterations", settings.inner_iterations),
        ] {
            require!(count.is_none_or(|count| (1..=1000).contains(&count)), at format!("solver.{name}"), "must be from 1 to 1000");
        }
        require!(settings.curvature_fraction.is_none_or(|fraction| fraction <= 1.0), at "solver.curvature_fraction", "must be at most 1");
        Ok(settings)
    }
}
