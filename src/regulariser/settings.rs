//! The `[[regulariser]]` tables.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::tv::{self, TgvSettings, TvSettings};
use super::{Regulariser, learned, relative_difference, wavelet};
use crate::config::{Auto, Config, Keys, positive};
use crate::field::Grid;
use crate::{Real, Result, refuse, require};

#[derive(Clone, Copy, Debug)]
pub enum Weight {
    Absolute(f64),
    /// A fraction of the data term's gradient or, for l2, of its curvature.
    Relative(f64),
    /// Chosen from the data before the run starts.
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    /// Half the squared norm.
    L2,
    /// The sum of the moduli.
    L1,
    /// Total variation.
    Tv,
    /// Total generalised variation, of second order.
    Tgv,
    /// The relative difference prior of PETRIC.
    RelativeDifference,
    /// The l1 norm of orthogonal wavelet coefficients.
    Wavelet,
    /// One that `resolvent train` made.
    Learned,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoSettings {}

#[derive(Clone, Debug)]
enum Details {
    L2,
    L1,
    Tv(TvSettings),
    Tgv(TgvSettings),
    RelativeDifference(relative_difference::Settings),
    Wavelet(wavelet::Settings),
    Learned(learned::Settings),
}

#[derive(Clone, Debug)]
pub struct RegulariserSettings {
    /// `regulariser.N`
    pub key: String,
    pub name: String,
    pub weight: Weight,
    details: Details,
}

/// Reads a table's own keys, and records their defaults.
fn details<S: Serialize + DeserializeOwned>(config: &Config, key: &str) -> Result<S> {
    let settings = config.read_without(key, &["kind", "weight", "relative_weight"])?;
    config.record(key, &settings);
    Ok(settings)
}

impl RegulariserSettings {
    /// The keys of one table, for the schema, without the two weights.
    pub fn keys() -> Keys {
        Keys::for_each("kind", |kind| match kind {
            Kind::L2 | Kind::L1 => Keys::of::<NoSettings>(),
            Kind::Tv => Keys::of::<TvSettings>(),
            Kind::Tgv => Keys::of::<TgvSettings>(),
            Kind::RelativeDifference => Keys::of::<relative_difference::Settings>(),
            Kind::Learned => Keys::of::<learned::Settings>(),
            Kind::Wavelet => Keys::of::<wavelet::Settings>(),
        })
    }

    pub fn read_all(config: &Config) -> Result<Vec<Self>> {
        let count = match config.get("regulariser") {
            None => 0,
            Some(toml::Value::Array(tables)) => tables.len(),
            Some(_) => {
                refuse!(at "regulariser", "is a list: write [[regulariser]], with two brackets, or regulariser.0.KEY on the command line")
            }
        };
        (0..count).map(|index| Self::read(config, format!("regulariser.{index}"))).collect()
    }

    fn read(config: &Config, key: String) -> Result<Self> {
        let at = |name: &str| format!("{key}.{name}");
        require!(config.has(&at("kind")), at key, "needs a `kind`, such as \"tv\"");
        let details = match config.read(&at("kind"))? {
            Kind::L2 => details(config, &key).map(|NoSettings {}| Details::L2)?,
            Kind::L1 => details(config, &key).map(|NoSettings {}| Details::L1)?,
            Kind::Tv => Details::Tv(details(config, &key)?),
            Kind::Learned => Details::Learned(details(config, &key)?),
            Kind::Wavelet => Details::Wavelet(details(config, &key)?),
            Kind::RelativeDifference => Details::RelativeDifference(details(config, &key)?),
            Kind::Tgv => Details::Tgv(details(config, &key)?),
        };
        let (weight, value, name) = match (config.optional(&at("weight"))?, config.optional(&at("relative_weight"))?) {
            (Some(Auto::Auto), None) => (Weight::Auto, 0.0, "weight"),
            (Some(Auto::Given(weight)), None) => (Weight::Absolute(weight), weight, "weight"),
            (None, Some(weight)) => (Weight::Relative(weight), weight, "relative_weight"),
            _ => refuse!(at key, "needs one of `weight` and `relative_weight`"),
        };
        require!(value >= 0.0 && value.is_finite(), at at(name), "must not be negative, and is {value}");
        Ok(Self { name: config.read(&at("kind"))?, key, weight, details })
    }

    /// A regulariser that adds channels to the solution takes them from `first_channel` on.
    pub fn build<T: Real>(&self, config: &Config, grid: &Rc<Grid>, first_channel: usize) -> Result<Regulariser<T>> {
        let at = |name: &str| format!("{}.{name}", self.key);
        let is_pointwise = matches!(self.details, Details::L2 | Details::L1);
        require!(is_pointwise || grid.unpenalised == 0, at self.key, "{} needs a solution that is all image, with no intercept", self.name);
        if let Details::Tv(TvSettings { axes: Some(axes), .. }) | Details::Tgv(TgvSettings { axes: Some(axes), .. }) =
            &self.details
        {
            let count = grid.shape.len();
            require!(!axes.is_empty() && axes.iter().all(|&axis| axis < count), at at("axes"), "must list some of the axes 0 to {}", count - 1);
        }
        Ok(match &self.details {
            Details::Wavelet(settings) => wavelet::build(settings, config, &self.key, grid)?,
            Details::RelativeDifference(settings) => relative_difference::build(settings, config, &self.key, grid)?,
            Details::Learned(settings) => learned::build(settings, config, &self.key, grid)?,
            Details::L2 => Regulariser::L2,
            Details::L1 if grid.components == 1 => Regulariser::L1,
            Details::L1 => Regulariser::Analysis(Box::new(tv::moduli(grid))),
            Details::Tv(settings) => Regulariser::Analysis(tv::build(settings, config, &self.key, grid)?),
            Details::Tgv(settings) => {
                positive(&at("ratio"), settings.ratio)?;
                Regulariser::Analysis(Box::new(tv::tgv(grid, settings, first_channel)))
            }
        })
    }
}
