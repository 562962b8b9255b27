//! The `[problem]` table.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::headers::HeaderSettings;
use super::mixing::Mixing;
use crate::config::{Config, positive};
use crate::error::Blame;
use crate::formats::ArraySpec;
use crate::{Result, require};

const MOST_FREQUENCIES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// Known: an impulse, or the wavelet that `ricker_hz` names.
    Unit,
    Estimate,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub data: Option<ArraySpec>,
    pub headers: Option<HeaderSettings>,
    /// An array, or a list of them for stages.
    pub frequencies_hz: Option<ArraySpec>,
    /// Rows of x and z, or a table of `x` and `z`.
    pub sources_m: Option<ArraySpec>,
    /// The same, or one such array for each shot.
    pub receivers_m: Option<ArraySpec>,
    /// The receivers' x is counted from each shot's source, as a towed streamer's is.
    pub towed: bool,
    pub min_offset_m: Option<f64>,
    pub max_offset_m: Option<f64>,
    /// An array of (source, receiver).
    pub trace_weights: Option<ArraySpec>,
    pub source: Option<Source>,
    /// The peak frequency of the known, or simulated, wavelet.
    pub ricker_hz: Option<f64>,
    pub mixing: Option<Mixing>,
    pub free_surface: Option<bool>,
    /// Each a number or an array on the solution's grid.
    pub density: Option<ArraySpec>,
    pub quality_factor: Option<ArraySpec>,
    pub absorbing_cells: Option<usize>,
    /// The slowest and the fastest velocity, which the stencil and the absorbing layer are tuned for.
    pub tuned_velocities: Option<[f64; 2]>,
    /// Shots that a growing batch takes at one frequency before it adds another.
    pub shots_per_frequency: Option<usize>,
    /// What a rank may spend on keeping factors, and on its threads' wavefields.
    pub memory_gb: Option<f64>,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self> {
        let settings: Self = config.read_without("problem", &["kind"])?;
        let Self { ricker_hz, max_offset_m, min_offset_m, memory_gb, .. } = settings;
        for (name, value) in [("ricker_hz", ricker_hz), ("max_offset_m", max_offset_m), ("memory_gb", memory_gb)] {
            value.map(|value| positive(&format!("problem.{name}"), value)).transpose()?;
        }
        require!(min_offset_m.is_none_or(|least| (0.0..=max_offset_m.unwrap_or(f64::MAX)).contains(&least)), at "problem.min_offset_m", "must lie between 0 and max_offset_m");
        require!(settings.absorbing_cells.is_none_or(|cells| (5..=500).contains(&cells)), at "problem.absorbing_cells", "must be from 5 to 500");
        require!(settings.shots_per_frequency != Some(0), at "problem.shots_per_frequency", "must be positive");
        require!(settings.tuned_velocities.is_none_or(|[slow, fast]| 0.0 < slow && slow <= fast && fast.is_finite()), at "problem.tuned_velocities", "must be the slowest velocity and then the fastest");
        Ok(settings)
    }

    /// The frequencies that the config names, if it does.
    pub fn frequencies(&self, config: &Config) -> Result<Option<Frequencies>> {
        const KEY: &str = "problem.frequencies_hz";
        let Some(spec) = &self.frequencies_hz else { return Ok(None) };
        let list = |spec: &ArraySpec, key: &str| spec.open(config, key)?.read_list().at(key);
        let stages = match spec.0.as_array().filter(|items| items.iter().any(|item| item.is_array() || item.is_table()))
        {
            Some(items) => {
                let stage = |(i, item): (usize, &toml::Value)| list(&ArraySpec(item.clone()), &format!("{KEY}.{i}"));
                items.iter().enumerate().map(stage).collect::<Result<_>>()?
            }
            None => vec![list(spec, KEY)?],
        };
        Frequencies::new(stages).at(KEY).map(Some)
    }
}

/// The stages' frequencies, one stage after another. Several stages may have the same one.
#[derive(Clone, Debug)]
pub struct Frequencies {
    pub hertz: Vec<f64>,
    pub stages: Vec<Range<usize>>,
}

impl Frequencies {
    pub fn new(lists: Vec<Vec<f64>>) -> Result<Self> {
        let (mut hertz, mut stages) = (Vec::new(), Vec::new());
        for list in lists {
            stages.push(hertz.len()..hertz.len() + list.len());
            hertz.extend(list);
        }
        require!(
            hertz.len() <= MOST_FREQUENCIES,
            "{} frequencies are past the limit of {MOST_FREQUENCIES}",
            hertz.len()
        );
        require!(hertz.iter().all(|&hertz| hertz > 0.0 && hertz.is_finite()), "frequencies must be positive");
        Ok(Self { hertz, stages })
    }

    pub fn highest(&self) -> f64 {
        self.hertz.iter().copied().fold(0.0, f64::max)
    }

    /// Each frequency once, in the order that they first come.
    pub fn distinct(&self) -> Vec<f64> {
        let is_first = |&(i, hertz): &(usize, &f64)| !self.hertz[..i].contains(hertz);
        self.hertz.iter().enumerate().filter(is_first).map(|(_, &hertz)| hertz).collect()
    }
}
