//! Where the sources and receivers are.

use serde::Deserialize;

use super::mesh::{Position, Region};
use super::settings::Settings;
use crate::config::Config;
use crate::error::Blame;
use crate::formats::ArraySpec;
use crate::{Result, refuse, require};

const MOST_TRACES: usize = 1 << 28;

#[derive(Clone)]
pub struct Survey {
    pub sources: Vec<Position>,
    /// For each shot, the same number of channels; `None` for one that is absent or left out.
    pub receivers: Vec<Vec<Option<Position>>>,
}

/// Positions as two lists, either of which may be one number.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    x: ArraySpec,
    z: ArraySpec,
}

/// One list of positions, or one for each shot.
fn positions(config: &Config, key: &str, spec: &ArraySpec) -> Result<Vec<Vec<Position>>> {
    if spec.0.get("x").or(spec.0.get("z")).is_some() {
        let Line { x, z } = config.read(key)?;
        let [x, z] =
            [(x, "x"), (z, "z")].map(|(spec, axis)| spec.open(config, &format!("{key}.{axis}"))?.read_list().at(key));
        let (x, z) = (x?, z?);
        require!(x.len() == z.len() || x.len() == 1 || z.len() == 1, at key, "has {} values of x and {} of z", x.len(), z.len());
        return Ok(vec![(0..x.len().max(z.len())).map(|i| [x[i % x.len()], z[i % z.len()]]).collect()]);
    }
    let array = spec.open(config, key)?;
    let (&[.., count, 2] | &[count @ 2], 1, ..4) = (array.shape(), array.components(), array.shape().len()) else {
        refuse!(at key, "must be rows of x and z, or a table such as {{ x = {{ first = 0, last = 900, count = 10 }}, z = 20 }}, but its shape is {:?}", array.shape());
    };
    let values = array.read_all::<f64>().at(key)?;
    Ok(values.as_chunks().0.chunks(count).map(<[Position]>::to_vec).collect())
}

impl Survey {
    /// The survey that the config gives, with what it leaves out taken from the data file.
    pub fn new(config: &Config, settings: &Settings, stored: Option<Self>) -> Result<Self> {
        let given =
            |key: &str, spec: &Option<ArraySpec>| spec.as_ref().map(|spec| positions(config, key, spec)).transpose();
        let sources = match (given("problem.sources_m", &settings.sources_m)?, &stored) {
            (Some(lists), _) => lists.concat(),
            (None, Some(stored)) => stored.sources.clone(),
            (None, None) => {
                refuse!(at "problem.sources_m", "is needed, as no data file gives the sources; for example {{ x = {{ first = 0, last = 900, count = 10 }}, z = 20 }}")
            }
        };
        let receivers = match (given("problem.receivers_m", &settings.receivers_m)?, stored) {
            (Some(lists), _) => {
                require!(lists.len() == 1 || lists.len() == sources.len(), at "problem.receivers_m", "has receivers for {} shots, but there are {} sources", lists.len(), sources.len());
                require!(sources.len() * lists[0].len() <= MOST_TRACES, at "problem.receivers_m", "makes more than {MOST_TRACES} traces");
                let shot = |(source, list): (&Position, &Vec<Position>)| {
                    list.iter().map(|&[x, z]| Some([if settings.towed { source[0] + x } else { x }, z])).collect()
                };
                sources.iter().zip(lists.iter().cycle()).map(shot).collect()
            }
            (None, Some(stored)) => {
                require!(!settings.towed, at "problem.towed", "needs problem.receivers_m");
                require!(stored.receivers.len() == sources.len(), at "problem.sources_m", "has {} sources, but the data have {} shots", sources.len(), stored.receivers.len());
                stored.receivers
            }
            (None, None) => refuse!(at "problem.receivers_m", "is needed, as no data file gives the receivers"),
        };
        Ok(Self { sources, receivers })
    }

    pub fn channels(&self) -> usize {
        self.receivers[0].len()
    }

    pub fn traces(&self) -> usize {
        self.receivers.iter().flatten().flatten().count()
    }

    /// The position of every receiver of every shot, and of every source.
    pub fn places(&self) -> impl Iterator<Item = &Position> {
        self.receivers.iter().flatten().flatten().chain(&self.sources)
    }

    /// The channel and the position of each of a shot's receivers that is not left out.
    pub fn live(&self, shot: usize) -> impl Iterator<Item = (usize, Position)> {
        self.receivers[shot].iter().enumerate().filter_map(|(channel, place)| Some((channel, (*place)?)))
    }

    /// Leaves out each trace for which `is_kept(shot, channel, receiver)` does not hold.
    pub fn retain(&mut self, is_kept: impl Fn(usize, usize, Position) -> bool) {
        for (shot, receivers) in self.receivers.iter_mut().enumerate() {
            for (channel, receiver) in receivers.iter_mut().enumerate() {
                *receiver = receiver.filter(|&place| is_kept(shot, channel, place));
            }
        }
    }

    /// Applies the offset limits, drops the part of a streamer that is off the grid, and refuses
    /// any other position that is.
    pub fn fit_to(&mut self, region: &Region, settings: &Settings) -> Result<()> {
        let (sources, [[top, bottom], [left, right]]) = (self.sources.clone(), [0, 1].map(|axis| region.span(axis)));
        let offsets = settings.min_offset_m.unwrap_or(0.0)..=settings.max_offset_m.unwrap_or(f64::INFINITY);
        self.retain(|shot, _, [x, _]| {
            offsets.contains(&(x - sources[shot][0]).abs()) && (!settings.towed || region.contains([x, top]))
        });
        let check = |key: &str, is_given: bool, name: &dyn Fn() -> String, [x, z]: Position| {
            let (key, hint) = if is_given {
                (key, "")
            } else {
                ("problem.data", "; see solution.origin_m, and problem.headers for SEG-Y")
            };
            require!(region.contains([x, z]), at key, "{} at x = {x} m, z = {z} m is outside the grid, which spans x from {left} to {right} m and z from {top} to {bottom} m{hint}", name());
            require!(!region.free_surface || region.cells([x, z])[0] > 1e-6, at key, "{} lies on the free surface, where the pressure is zero; give it a depth", name());
            Ok(())
        };
        for (shot, &source) in sources.iter().enumerate() {
            check("problem.sources_m", settings.sources_m.is_some(), &|| format!("source {shot}"), source)?;
        }
        for shot in 0..sources.len() {
            for (channel, place) in self.live(shot) {
                check(
                    "problem.receivers_m",
                    settings.receivers_m.is_some(),
                    &|| format!("receiver {channel} of shot {shot}"),
                    place,
                )?;
            }
        }
        require!(self.traces() > 0, at "problem", "no trace is left: all are dead, off the grid or outside the offset limits");
        Ok(())
    }
}
