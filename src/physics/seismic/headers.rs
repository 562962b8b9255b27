//! A survey from the trace headers of SEG-Y or SU shot records.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::survey::Survey;
use crate::error::Blame;
use crate::formats::segy::{Field, Header, Traces};
use crate::{Result, require};

/// The `[problem.headers]` table. Each is a sum of fields, such as `"sdepth - selev"`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HeaderSettings {
    /// Traces with the same value and the same source position are one shot.
    pub shot: String,
    /// The source's position along the line.
    pub source_x: String,
    /// The source's depth.
    pub source_z: String,
    /// The receiver's position along the line.
    pub receiver_x: String,
    /// The receiver's depth.
    pub receiver_z: String,
}

impl Default for HeaderSettings {
    fn default() -> Self {
        let [shot, source_x, source_z, receiver_x, receiver_z] =
            ["fldr", "sx", "sdepth - selev", "gx", "-gelev"].map(String::from);
        Self { shot, source_x, source_z, receiver_x, receiver_z }
    }
}

/// Fields with their signs.
struct Sum(Vec<(f64, Field)>);

impl Sum {
    fn parse(name: &str, text: &str) -> Result<Self> {
        let terms = text.replace(' ', "").replace('-', "+-");
        let term =
            |term: &str| Ok((if term.starts_with('-') { -1.0 } else { 1.0 }, term.trim_start_matches('-').parse()?));
        let terms: Result<_> = terms.strip_prefix('+').unwrap_or(&terms).split('+').map(term).collect();
        terms.map(Self).at(&format!("problem.headers.{name}"))
    }

    fn of(&self, header: &Header) -> f64 {
        self.0.iter().fold(0.0, |sum, &(sign, field)| sum + sign * header.value(field))
    }
}

/// The survey, and for each shot its traces' numbers in the file.
pub fn survey(traces: &Traces, settings: &HeaderSettings) -> Result<(Survey, Vec<Vec<usize>>)> {
    let HeaderSettings { shot, source_x, source_z, receiver_x, receiver_z } = settings;
    let shot = Sum::parse("shot", shot)?;
    let source = [Sum::parse("source_x", source_x)?, Sum::parse("source_z", source_z)?];
    let receiver = [Sum::parse("receiver_x", receiver_x)?, Sum::parse("receiver_z", receiver_z)?];
    let (mut survey, mut numbers, mut known) =
        (Survey { sources: Vec::new(), receivers: Vec::new() }, Vec::new(), HashMap::new());
    let (mut along, mut across) = (0f64, 0f64);
    for number in 0..traces.count {
        let header = traces.header(number)?;
        if !header.is_live() {
            continue;
        }
        require!(!header.has_angles(), "trace {number} gives its coordinates as angles; project them to metres");
        let [source, receiver] = [&source, &receiver].map(|sums| sums.each_ref().map(|sum| sum.of(&header)));
        let index = *known.entry([shot.of(&header), source[0], source[1]].map(f64::to_bits)).or_insert(numbers.len());
        if index == numbers.len() {
            survey.sources.push(source);
            survey.receivers.push(Vec::new());
            numbers.push(Vec::new());
        }
        survey.receivers[index].push(Some(receiver));
        numbers[index].push(number);
        along = along.max((receiver[0] - source[0]).abs());
        across = across.max((header.value(Field::RECEIVER_Y) - header.value(Field::SOURCE_Y)).abs());
    }
    require!(!numbers.is_empty(), "every trace is marked as dead or auxiliary");
    require!(
        across <= 0.2 * along || receiver_x != "gx",
        "sources and receivers lie up to {across} m apart in y and {along} m in x, so the line does not run along x; name other fields in problem.headers"
    );
    let has_offsets = survey
        .receivers
        .iter()
        .zip(&survey.sources)
        .any(|(shot, source)| shot.iter().any(|place| *place != Some(*source)));
    require!(
        has_offsets,
        "the trace headers put every receiver on its source; name other fields in problem.headers, or give problem.sources_m and problem.receivers_m"
    );
    let channels = numbers.iter().map(Vec::len).max().unwrap_or(0);
    require!(
        channels * numbers.len() <= (100 * traces.count).max(1 << 20),
        "one shot has {channels} traces and most have very few; check problem.headers.shot"
    );
    survey.receivers.iter_mut().for_each(|shot| shot.resize(channels, None));
    Ok((survey, numbers))
}
