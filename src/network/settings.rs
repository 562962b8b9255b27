//! The sizes of each architecture, as `[train]` gives them and a file of weights records them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::convolution::SIDES;
use crate::config::positive;
use crate::{Result, require};

const MAX_WIDTH: usize = 1024;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    /// A weakly convex ridge regulariser.
    #[default]
    Wcrr,
    /// A convex ridge regulariser.
    Crr,
    /// An adversarial regulariser.
    Ar,
    /// An adversarial convex regulariser.
    Acr,
    /// Learned primal-dual.
    Lpd,
    /// Learned proximal gradient.
    Lpg,
    /// A U-Net on the direct reconstruction.
    Unet,
    /// Learned primal-dual, trained without pairs against an adversarial regulariser.
    Uar,
}

impl Family {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The sizes of `crr` and `wcrr`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RidgeSettings {
    /// The channels after each convolution.
    pub widths: Vec<usize>,
    /// The side of each filter: 3, 5 or 7.
    pub kernel: usize,
    /// Where the potentials stop being quadratic, as a fraction of the images' peak.
    pub first_knot: f64,
}

impl Default for RidgeSettings {
    fn default() -> Self {
        Self { widths: vec![8, 48], kernel: 5, first_knot: 0.005 }
    }
}

/// The sizes of `ar` and `acr`, and of the critic of `uar`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CriticSettings {
    /// Convolutions, one after another.
    pub layers: usize,
    /// The channels after each.
    pub width: usize,
    /// The side of each filter: 3, 5 or 7.
    pub kernel: usize,
    /// Half the width over which an activation bends, as a fraction of the images' peak.
    pub smoothing: f64,
    /// The filters in the l1 bank of `acr`.
    pub filters: usize,
    /// Their side: 3, 5 or 7.
    pub filter_kernel: usize,
    /// The weight of the l2 term of `acr`.
    pub l2: f64,
}

impl Default for CriticSettings {
    fn default() -> Self {
        Self { layers: 4, width: 16, kernel: 3, smoothing: 0.02, filters: 16, filter_kernel: 5, l2: 1e-3 }
    }
}

/// The sizes of `lpd`, `lpg` and `unet`, and of the generator of `uar`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct NetworkSettings {
    /// Unrolled iterations.
    pub stages: usize,
    /// Convolutions in each block of a stage.
    pub layers: usize,
    /// The channels between them, and at the top level of `unet`.
    pub width: usize,
    /// The side of each filter: 3, 5 or 7.
    pub kernel: usize,
    /// Pictures that `lpd` carries from stage to stage.
    pub primal_channels: usize,
    /// Arrays of the data's shape that it carries.
    pub dual_channels: usize,
    /// The resolutions of `unet`.
    pub levels: usize,
}

impl Default for NetworkSettings {
    fn default() -> Self {
        Self { stages: 10, layers: 3, width: 32, kernel: 3, primal_channels: 5, dual_channels: 5, levels: 4 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Architecture {
    pub model: Family,
    pub ridge: RidgeSettings,
    pub critic: CriticSettings,
    pub network: NetworkSettings,
    /// The parts of an entry of the solution, and of the data: 1 if it is real and 2 if complex.
    pub components: [usize; 2],
}

impl Architecture {
    pub(super) fn validate(&self) -> Result<()> {
        let Self { ridge, critic, network, .. } = self;
        require!(self.components.iter().all(|parts| (1..=2).contains(parts)), "an entry is real or complex");
        let counts = [
            ("ridge.widths", ridge.widths.len(), MAX_DEPTH),
            ("critic.layers", critic.layers, MAX_DEPTH),
            ("critic.width", critic.width, MAX_WIDTH),
            ("critic.filters", critic.filters, MAX_WIDTH),
            ("network.stages", network.stages, MAX_DEPTH),
            ("network.layers", network.layers, MAX_DEPTH),
            ("network.width", network.width, MAX_WIDTH),
            ("network.primal_channels", network.primal_channels, MAX_DEPTH),
            ("network.dual_channels", network.dual_channels, MAX_DEPTH),
            ("network.levels", network.levels, 8),
        ];
        for (key, count, most) in
            counts.into_iter().chain(ridge.widths.iter().map(|&width| ("ridge.widths", width, MAX_WIDTH)))
        {
            require!((1..=most).contains(&count), at format!("train.{key}"), "must be from 1 to {most}, not {count}");
        }
        for (key, side) in [
            ("ridge.kernel", ridge.kernel),
            ("critic.kernel", critic.kernel),
            ("critic.filter_kernel", critic.filter_kernel),
            ("network.kernel", network.kernel),
        ] {
            require!(SIDES.contains(&side), at format!("train.{key}"), "must be 3, 5 or 7, not {side}");
        }
        positive("train.ridge.first_knot", ridge.first_knot)?;
        positive("train.critic.smoothing", critic.smoothing)?;
        require!(critic.l2 >= 0.0 && critic.l2.is_finite(), at "train.critic.l2", "must not be negative");
        Ok(())
    }
}
