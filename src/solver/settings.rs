//! The `[solver]` table.

use serde::{Deserialize, Serialize};

use super::step_rule::Rule;
use crate::config::{Config, PerAxis, positive};
use crate::estimator::{Gradient, GrowthSettings};
use crate::formats::ArraySpec;
use crate::{Result, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

/// A key that the method does not use is left out of the recorded config.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SolverSettings {
    pub method: Option<Method>,
    pub gradient: Option<Gradient>,
    pub step_rule: Option<Rule>,
    /// The step, or the first step, in place of the automatic one.
    pub step: Option<f64>,
    /// Multiplies the automatic step.
    pub step_scale: Option<f64>,
    /// A decreasing step is the first over 1 + decay x passes.
    pub decay: Option<f64>,
    /// A name, or a positive array: the diagonal that multiplies the gradient.
    pub preconditioner: Option<ArraySpec>,
    /// The fraction of its peak that is added to a pseudo-Hessian before it is inverted.
    pub damping: Option<f64>,
    /// The standard deviation of a Gaussian that smooths search directions, in the spacing's unit.
    pub smoothing: Option<PerAxis>,
    /// Return an average of the iterates, weighted toward the later ones.
    pub average: Option<bool>,
    /// Dual steps in each prox of TV and its kin.
    pub prox_iterations: Option<usize>,
    /// Passes over the subsets between SVRG's snapshots.
    pub snapshot_every: Option<f64>,
    pub batch: Option<GrowthSettings>,
    /// L-BFGS's curvature pairs.
    pub memory: Option<usize>,
    /// The dual step over the primal one, as a square root, in place of the adaptive balance.
    pub balance: Option<f64>,
    /// Split Bregman's weight on its splits.
    pub coupling: Option<f64>,
    /// Conjugate gradient iterations in a step of Newton-CG or split Bregman, at most.
    pub inner_iterations: Option<usize>,
    /// The fraction of the gradient's blocks that Newton-CG takes its matrix from.
    pub curvature_fraction: Option<f64>,
}

impl SolverSettings {
    pub fn read(config: &Config) -> Result<Self> {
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
