//! The parameters' ranges. Every method works in the unit cube, with the numbers first and a pattern last.

use std::path::Path;

use toml::Value;

use super::settings::{Method, Parameter, TuneSettings};
use crate::config::Config;
use crate::{Result, require};

/// The keys that are learned entry by entry. Both multiply the data's weights.
pub const PATTERNS: [&str; 2] = ["problem.sample_weights", "loss.weights"];
/// Tables that do not change a solution.
const INERT: [&str; 3] = ["tune", "output", "parallel"];

impl Parameter {
    pub fn is_log(&self) -> bool {
        self.log.unwrap_or(!self.odds && self.lower > 0.0 && self.upper >= 100.0 * self.lower)
    }

    /// The point of the range that a coordinate stands for.
    pub fn entry(&self, coordinate: f64) -> f64 {
        let entry = match self.is_log() {
            true => 10f64.powf((1.0 - coordinate) * self.lower.log10() + coordinate * self.upper.log10()),
            false => (1.0 - coordinate) * self.lower + coordinate * self.upper,
        };
        if self.integer { entry.round() } else { entry }.clamp(self.lower, self.upper)
    }

    /// The inverse of [`Parameter::entry`].
    pub fn coordinate(&self, entry: f64) -> f64 {
        match self.is_log() {
            true => (entry / self.lower).ln() / (self.upper / self.lower).ln(),
            false => (entry - self.lower) / (self.upper - self.lower),
        }
    }

    /// The derivative of [`Parameter::entry`].
    pub fn entry_slope(&self, coordinate: f64) -> f64 {
        if self.is_log() { self.entry(coordinate) * (self.upper / self.lower).ln() } else { self.upper - self.lower }
    }

    /// What the key is given.
    pub fn value(&self, coordinate: f64) -> f64 {
        let entry = self.entry(coordinate);
        if self.odds { entry / (1.0 - entry) } else { entry }
    }

    /// The derivative of [`Parameter::value`].
    pub fn value_slope(&self, coordinate: f64) -> f64 {
        self.entry_slope(coordinate) * if self.odds { (1.0 - self.entry(coordinate)).powi(-2) } else { 1.0 }
    }

    /// The inverse of [`Parameter::value`].
    pub fn locate(&self, value: f64) -> f64 {
        self.coordinate(if self.odds { value / (1.0 + value) } else { value })
    }

    pub fn toml(&self, coordinate: f64) -> Value {
        let value = self.value(coordinate);
        if self.integer { Value::Integer(value as i64) } else { Value::Float(value) }
    }

    /// The regulariser that the key belongs to, and the rest of the key.
    pub fn regulariser(&self) -> Option<(usize, &str)> {
        let (index, name) = self.key.strip_prefix("regulariser.")?.split_once('.')?;
        Some((index.parse().ok()?, name))
    }

    fn is_pattern(&self) -> bool {
        PATTERNS.contains(&self.key.as_str())
    }

    fn validate(&self, table: &str, method: Method) -> Result<()> {
        let (at, Self { key, lower, upper, .. }) = (|name: &str| format!("{table}.{name}"), self);
        let is_word = |step: &str| !step.is_empty() && step.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        require!(key.split('.').all(is_word), at at("key"), "`{key}` is not a dotted key such as regulariser.0.weight");
        require!(!INERT.contains(&key.split('.').next().unwrap_or_default()), at at("key"), "`{key}` does not change the solution");
        require!(lower < upper && (upper - lower).is_finite(), at at("lower"), "must be finite and below upper, {upper}");
        require!(!self.is_log() || *lower > 0.0, at at("lower"), "must be positive in a log range");
        require!(!self.odds || (*lower >= 0.0 && *upper < 1.0), at at("odds"), "needs a range within [0, 1)");
        require!(self.start.is_none_or(|start| (lower..=upper).contains(&&start)), at at("start"), "must lie from {lower} to {upper}");
        require!(!self.integer || (lower.fract() == 0.0 && upper.fract() == 0.0), at at("integer"), "needs whole numbers as its bounds");
        require!(!self.integer || !method.is_bilevel(), at at("integer"), "whole numbers need the method bayesian or grid");
        require!(self.points.is_none_or(|points| points >= 2), at at("points"), "must be at least 2");
        require!(self.shape.is_none() || self.is_pattern(), at at("shape"), "applies only to {}", PATTERNS.join(" and "));
        require!(!self.is_pattern() || method.is_bilevel(), at at("key"), "a pattern has too many entries for a search; use the method hypergradient or derivative-free");
        require!(!self.is_pattern() || *lower >= 0.0, at at("lower"), "a weight must not be negative");
        Ok(())
    }
}

/// Sets a key as if the config's file had it, in place of its alternative.
pub fn assign(config: &Config, key: &str, value: Value) {
    for (own, other) in [(".weight", ".relative_weight"), (".relative_weight", ".weight")] {
        key.strip_suffix(own).iter().for_each(|table| config.remove(&format!("{table}{other}")));
    }
    config.remove(key);
    config.record(key, value);
}

/// For each entry of an array of shape `whole`, the entry of one of shape `part` that broadcasts to it.
pub fn broadcast(part: &[usize], whole: &[usize]) -> Option<Vec<usize>> {
    let indices = ndarray::ArrayD::from_shape_vec(part, (0..part.iter().product()).collect()).ok()?;
    Some(indices.broadcast(whole)?.iter().copied().collect())
}

/// An array of weights on the data.
pub struct Pattern {
    pub range: Parameter,
    /// Empty until [`Space::shape_pattern`].
    pub shape: Vec<usize>,
    /// The shape that its key takes.
    pub whole: Vec<usize>,
}

pub struct Space {
    pub numbers: Vec<Parameter>,
    pub pattern: Option<Pattern>,
}

impl Space {
    pub fn new(settings: &TuneSettings) -> Result<Self> {
        let mut space = Self { numbers: Vec::new(), pattern: None };
        for (index, parameter) in settings.parameters.iter().enumerate() {
            let table = format!("tune.parameters.{index}");
            parameter.validate(&table, settings.method)?;
            let name = |parameter: &Parameter| parameter.key.replace("relative_weight", "weight");
            require!(settings.parameters[..index].iter().all(|other| name(other) != name(parameter)), at table, "{} is listed twice", parameter.key);
            if parameter.is_pattern() {
                require!(space.pattern.is_none(), at table, "only one pattern can be learned");
                space.pattern = Some(Pattern { range: parameter.clone(), shape: Vec::new(), whole: Vec::new() });
            } else {
                space.numbers.push(parameter.clone());
            }
        }
        Ok(space)
    }

    /// Gives the pattern its shape, once the data's are known. `samples` is the shape of one coil's frame.
    pub fn shape_pattern(&mut self, data: &[usize], samples: &[usize]) -> Result<()> {
        let Some(Pattern { range, shape, whole }) = &mut self.pattern else { return Ok(()) };
        *whole = if range.key == PATTERNS[0] { samples } else { data }.to_vec();
        *shape = range.shape.clone().unwrap_or(whole.clone());
        let fits = shape.len() <= whole.len()
            && shape.iter().rev().zip(whole.iter().rev()).all(|(&own, &len)| own == 1 || own == len);
        require!(fits && !shape.is_empty(), at "tune.parameters", "the shape {shape:?} does not stretch to that of {}, {whole:?}", range.key);
        Ok(())
    }

    pub fn dimension(&self) -> usize {
        self.numbers.len() + self.pattern.as_ref().map_or(0, |pattern| pattern.shape.iter().product())
    }

    /// The range of one coordinate.
    pub fn range(&self, coordinate: usize) -> &Parameter {
        self.numbers.get(coordinate).or(self.pattern.as_ref().map(|pattern| &pattern.range)).expect("it is in the cube")
    }

    /// Each coordinate's start, where `start` or the config gives one.
    pub fn given_start(&self, config: &Config) -> Vec<Option<f64>> {
        let start = |range: &Parameter| {
            let own = config.optional(&range.key).ok().flatten().map(|value| range.locate(value));
            range.start.map(|start| range.coordinate(start)).or(own.filter(|own| (0.0..=1.0).contains(own)))
        };
        (0..self.dimension()).map(|coordinate| start(self.range(coordinate))).collect()
    }

    /// The best point of an earlier tuning of the same keys.
    pub fn earlier_best(&self, path: &Path) -> Result<Vec<f64>> {
        let (file, mut point) = (crate::formats::h5::open(path)?, Vec::new());
        let numbers = self.numbers.iter().map(|range| (range, format!("best/{}", range.key), 1));
        let entries = self.dimension() - self.numbers.len();
        for (range, name, len) in
            numbers.chain(self.pattern.iter().map(|own| (&own.range, "pattern/weights".into(), entries)))
        {
            let values = file.dataset(&name).and_then(|dataset| dataset.read_raw::<f64>()).unwrap_or_default();
            require!(values.len() == len, "{} holds no learned {} of this shape", path.display(), range.key);
            point.extend(values.into_iter().map(|value| range.locate(value.max(range.value(0.0))).clamp(0.0, 1.0)));
        }
        Ok(point)
    }

    /// Whether a job can take up a new point by making its regularisers again.
    pub fn changes_only_regularisers(&self) -> bool {
        self.numbers.iter().all(|range| range.regulariser().is_some_and(|(_, name)| name != "relative_weight"))
    }

    /// The values of the keys that take a number.
    pub fn values(&self, point: &[f64]) -> Vec<f64> {
        self.numbers.iter().zip(point).map(|(range, &coordinate)| range.value(coordinate)).collect()
    }

    pub fn apply(&self, config: &Config, point: &[f64]) {
        self.numbers
            .iter()
            .zip(point)
            .for_each(|(range, &coordinate)| assign(config, &range.key, range.toml(coordinate)));
    }

    /// Moves a point to the nearest one whose whole numbers are whole.
    pub fn snap(&self, point: &mut [f64]) {
        for (range, coordinate) in self.numbers.iter().zip(point).filter(|(range, _)| range.integer) {
            *coordinate = range.coordinate(range.entry(*coordinate));
        }
    }
}
