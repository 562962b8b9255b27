//! The `[problem]` table.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::headers::HeaderSettings;
use super::mixing::Mixing;
use crate::config::{Config, positive};
use crate::error::Blame;
use crate::formats::ArraySpec;
use crate::{Result, require};

const MOST_FREQUENCIES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// Known: an impulse, or the wavelet that `ricker_hz` names.
    Unit,
    /// One complex number for each shot and frequency, fitted under the loss.
    Estimate,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// SEG-Y or SU shot records, a file from `simulate`, or a complex array (frequency, source, receiver) in
    /// which NaN is missing.
    pub data: Option<ArraySpec>,
    /// The SEG-Y fields that give the geometry. Each is a sum of SU's field names, or of the first bytes of
    /// four-byte fields.
    pub headers: Option<HeaderSettings>,
    /// An array, or a list of them for stages. By default, a simulated file's.
    pub frequencies_hz: Option<ArraySpec>,
    /// Rows of x and z, or `{ x = ARRAY, z = 20 }`. By default, the file's.
    pub sources_m: Option<ArraySpec>,
    /// As `sources_m`, or (source, receiver, 2). By default, the file's.
    pub receivers_m: Option<ArraySpec>,
    /// The receivers' x is counted from each shot's source, as a towed streamer's is. Those off the grid are
    /// dropped.
    pub towed: bool,
    /// Traces nearer to their source than this, horizontally, are left out.
    pub min_offset_m: Option<f64>,
    /// Traces further from their source than this, horizontally, are left out.
    pub max_offset_m: Option<f64>,
    /// An array of (source, receiver) or (receiver). `loss.weights` takes one for every frequency too.
    pub trace_weights: Option<ArraySpec>,
    /// The default is `estimate` for measured data.
    pub source: Option<Source>,
    /// The known, or simulated, source is a Ricker wavelet of this peak, delayed by 1.5 periods. By default, an
    /// impulse.
    pub ricker_hz: Option<f64>,
    /// Each block of a stochastic gradient fires all the shots at once, with random weights.
    pub mixing: Option<Mixing>,
    /// Pressure is zero on the first row. By default the top absorbs, as the other sides do.
    pub free_surface: Option<bool>,
    /// A number or an array (z, x), which stays fixed. By default a simulated file's, or else uniform.
    pub density: Option<ArraySpec>,
    /// Q: a number or an array (z, x), which stays fixed. By default a simulated file's, or else no
    /// attenuation.
    pub quality_factor: Option<ArraySpec>,
    /// The width of the absorbing layer, which lies outside the model: by default 16.
    pub absorbing_cells: Option<usize>,
    /// The slowest and the fastest velocity, which the stencil and the absorbing layer are tuned for. By
    /// default, the start's.
    pub tuned_velocities: Option<[f64; 2]>,
    /// Shots that a growing batch takes at one frequency before it adds another: by default 16.
    pub shots_per_frequency: Option<usize>,
    /// What a rank may spend on kept factors and its threads' wavefields: by default 1.5. It always takes one
    /// of each.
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

    /// The most frequencies in a stage.
    pub fn longest_stage(&self) -> usize {
        self.stages.iter().map(Range::len).max().unwrap_or(1)
    }

    pub fn lowest(&self) -> f64 {
        self.hertz.iter().copied().fold(f64::INFINITY, f64::min)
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
