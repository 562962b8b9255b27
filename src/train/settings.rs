//! The `[train]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Config, positive};
use crate::formats::ArraySpec;
use crate::network::{CriticSettings, Family, NetworkSettings, RidgeSettings};
use crate::{Result, require};

const MAX_STEPS: usize = 1_000_000_000;
const MAX_COUNT: usize = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TrainSettings {
    /// What to train.
    pub model: Family,
    /// Clean images in the solution's units: an array as (image, y, x), a folder, a pattern, or `"ellipses"`.
    pub images: Option<ArraySpec>,
    /// Images to validate on. By default the last tenth of `images` is held out.
    pub validation: Option<ArraySpec>,
    /// The most validation images that are used.
    pub validation_count: usize,
    /// Measured data sets, one after another, that `ar`, `acr` and `uar` use in place of simulated ones.
    pub data: Option<ArraySpec>,
    /// Flip and transpose the images at random.
    pub augment: bool,
    /// Steps of Adam. The default depends on the model.
    pub steps: Option<usize>,
    /// Images in a step, which the ranks share.
    pub batch: usize,
    /// Its peak: it rises briefly, and then falls to zero as a cosine. The default depends on the model.
    pub learning_rate: Option<f64>,
    /// The weight of a critic's gradient penalty.
    pub gradient_penalty: f64,
    /// The critic's weight against the data's misfit in `uar`. At 1 its gradient is as large as the noise's.
    pub critic_weight: f64,
    /// The most passes in which a ridge regulariser reconstructs each image.
    pub inner_passes: usize,
    /// The `stop.tolerance` of that reconstruction.
    pub inner_tolerance: f64,
    /// The conjugate gradient iterations that differentiate that reconstruction.
    pub adjoint_passes: usize,
    /// The sizes of `crr` and `wcrr`.
    pub ridge: RidgeSettings,
    /// The sizes of `ar` and `acr`, and of the critic of `uar`.
    pub critic: CriticSettings,
    /// The sizes of `lpd`, `lpg` and `unet`, and of the generator of `uar`.
    pub network: NetworkSettings,
}

impl Default for TrainSettings {
    fn default() -> Self {
        Self {
            model: Family::default(),
            images: None,
            validation: None,
            validation_count: 4,
            data: None,
            augment: true,
            steps: None,
            batch: 2,
            learning_rate: None,
            gradient_penalty: 10.0,
            critic_weight: 1.0,
            inner_passes: 60,
            inner_tolerance: 1e-3,
            adjoint_passes: 8,
            ridge: RidgeSettings::default(),
            critic: CriticSettings::default(),
            network: NetworkSettings::default(),
        }
    }
}

impl TrainSettings {
    /// Reads the table, and records it with its defaults.
    pub fn read(config: &Config) -> Result<Self> {
        let mut settings: Self = config.read("train")?;
        require!(settings.images.is_some(), at "train.images", "is missing; name clean images, or \"ellipses\" for built-in ones");
        let is_ridge = matches!(settings.model, Family::Crr | Family::Wcrr);
        let steps = *settings.steps.get_or_insert(if is_ridge { 400 } else { 2000 });
        positive("train.learning_rate", *settings.learning_rate.get_or_insert(if is_ridge { 3e-3 } else { 2e-3 }))?;
        positive("train.gradient_penalty", settings.gradient_penalty)?;
        positive("train.critic_weight", settings.critic_weight)?;
        require!(settings.inner_tolerance >= 0.0, at "train.inner_tolerance", "must not be negative");
        for (name, count, most) in [
            ("steps", steps, MAX_STEPS),
            ("batch", settings.batch, MAX_COUNT),
            ("validation_count", settings.validation_count, MAX_COUNT),
            ("inner_passes", settings.inner_passes, MAX_COUNT),
            ("adjoint_passes", settings.adjoint_passes, MAX_COUNT),
        ] {
            require!((1..=most).contains(&count), at format!("train.{name}"), "must be from 1 to {most}");
        }
        require!(
            settings.data.is_none() || matches!(settings.model, Family::Ar | Family::Acr | Family::Uar),
            at "train.data", "{} learns from pairs, which it simulates from the images; only ar, acr and uar take unpaired data",
            settings.model.name()
        );
        config.record("train", &settings);
        Ok(settings)
    }

    pub fn step_count(&self) -> usize {
        self.steps.unwrap_or_default()
    }
}
