//! The data: shot records, a file that `simulate` wrote, or a bare complex array.

use std::f64::consts::TAU;

use num_complex::{Complex32, Complex64};

use super::headers;
use super::settings::{Frequencies, Settings};
use super::simulated::{Simulated, read_geometry};
use super::spectra::Phasor;
use super::survey::Survey;
use crate::config::Config;
use crate::error::{Blame, InFile};
use crate::field::DataField;
use crate::formats::segy::{self, Traces};
use crate::formats::{Array, h5};
use crate::real::narrow;
use crate::{Result, refuse, require};

const KEY: &str = "problem.data";

pub enum Values {
    /// A file, and each shot's traces in it.
    Records(Traces, Vec<Vec<usize>>),
    /// (frequency, source, receiver)
    Spectra(Array),
}

#[derive(Default)]
pub struct Records {
    pub values: Option<Values>,
    pub survey: Option<Survey>,
    pub simulated: Option<Simulated>,
}

impl Records {
    pub fn open(config: &Config, settings: &Settings) -> Result<Self> {
        let Some(spec) = &settings.data else { return Ok(Self::default()) };
        if let Some(name) = spec.word().filter(|name| segy::is_named(name.as_ref())) {
            let path = config.input(KEY, name)?;
            let traces = Traces::open(&path).at(KEY)?;
            require!(traces.interval > 0.0, at KEY, "{} gives no sample interval", path.display());
            if settings.sources_m.is_some() && settings.receivers_m.is_some() {
                return Ok(Self { values: Some(Values::Records(traces, Vec::new())), ..Self::default() });
            }
            let (survey, numbers) = headers::survey(&traces, &settings.headers.clone().unwrap_or_default()).at(KEY)?;
            return Ok(Self { values: Some(Values::Records(traces, numbers)), survey: Some(survey), simulated: None });
        }
        require!(settings.headers.is_none(), at "problem.headers", "only SEG-Y and SU data have headers");
        let array = spec.open(config, KEY)?;
        require!(array.components() == 2 && array.shape().len() == 3, at KEY, "{} must be shot records, or a complex array of (frequency, source, receiver), but it is {} with shape {:?}", array.name, ["real", "complex"][array.components() - 1], array.shape());
        let mut records = Self::default();
        if let Some(path) = array.files.first().filter(|path| spec.word().is_some() && h5::is_hdf5(path))
            && let Ok(group) = h5::open(path)?.group("geometry")
        {
            let (survey, simulated) = read_geometry(&group).reading(path).at(KEY)?;
            (records.survey, records.simulated) = (Some(survey), Some(simulated));
        }
        Ok(Self { values: Some(Values::Spectra(array)), ..records })
    }

    /// Checks the data against the survey, and leaves out the traces that the file lacks or marks dead.
    pub fn match_survey(&mut self, survey: &mut Survey) -> Result<()> {
        let (shots, channels) = (survey.sources.len(), survey.channels());
        match &mut self.values {
            Some(Values::Records(traces, numbers)) => {
                if numbers.is_empty() {
                    require!(traces.count == shots * channels, at KEY, "has {} traces, but the config gives {shots} shots of {channels} receivers", traces.count);
                    *numbers = (0..shots).map(|shot| (shot * channels..(shot + 1) * channels).collect()).collect();
                    let live: Vec<_> =
                        (0..traces.count).map(|number| Ok(traces.header(number)?.is_live())).collect::<Result<_>>()?;
                    survey.retain(|shot, channel, _| live[shot * channels + channel]);
                } else if self.survey.as_ref().is_some_and(|stored| stored.receivers != survey.receivers) {
                    require!(numbers.iter().all(|shot| shot.len() == channels), at "problem.receivers_m", "gives {channels} receivers, but not every shot has that many live traces; give problem.sources_m too");
                }
            }
            Some(Values::Spectra(array)) => {
                require!(array.shape()[1..] == [shots, channels], at KEY, "{} has shape {:?}, but there are {shots} sources and {channels} receivers", array.name, array.shape());
                if let Some(stored) =
                    self.survey.as_ref().filter(|stored| stored.sources.len() == shots && stored.channels() == channels)
                {
                    survey.retain(|shot, channel, _| stored.receivers[shot][channel].is_some());
                }
            }
            None => {}
        }
        Ok(())
    }

    /// Reads this rank's blocks. A trace of nothing but zeros is dead, and is left out.
    pub fn read(&self, frequencies: &Frequencies, survey: &Survey, observed: &mut DataField<f32>) -> Result<()> {
        let (shots, layout) = (survey.sources.len(), observed.layout().clone());
        match &self.values {
            Some(Values::Spectra(array)) => {
                let planes = self.planes(array, frequencies)?;
                for block in layout.local_blocks() {
                    let (plane, shot) = (planes[block / shots], block % shots);
                    let values = array.read_raw::<f32>(&[plane..plane + 1, shot..shot + 1, 0..survey.channels()])?;
                    require!(
                        !values.iter().any(|value| value.is_infinite()),
                        "{} holds an infinity at frequency {plane}, source {shot}",
                        array.name
                    );
                    for (entry, pair) in observed.block_mut(block).chunks_mut(2).zip(values.chunks(2)) {
                        entry.copy_from_slice(if pair[0].is_nan() || pair[1].is_nan() { &[f32::NAN; 2] } else { pair });
                    }
                }
            }
            Some(Values::Records(traces, numbers)) => {
                let (highest, nyquist) = (frequencies.highest(), 0.5 / traces.interval);
                require!(highest < nyquist, at "problem.frequencies_hz", "{highest} Hz is not below the data's Nyquist frequency, {nyquist} Hz");
                let phasors: Vec<_> = frequencies
                    .hertz
                    .iter()
                    .map(|&hertz| Phasor::new(hertz, traces.interval, traces.samples))
                    .collect();
                for (shot, numbers) in numbers.iter().enumerate() {
                    let own: Vec<_> =
                        (0..phasors.len()).filter(|i| !layout.piece(i * shots + shot).is_empty()).collect();
                    for (channel, &number) in numbers
                        .iter()
                        .enumerate()
                        .filter(|&(channel, _)| !own.is_empty() && survey.receivers[shot][channel].is_some())
                    {
                        let (delay, trace) = (traces.header(number)?.delay(), traces.trace(number)?);
                        let is_dead = trace.iter().all(|&sample| sample == 0.0);
                        for &i in &own {
                            let spectrum = narrow(
                                phasors[i].spectrum(&trace) * Complex64::cis(-TAU * frequencies.hertz[i] * delay),
                            );
                            require!(spectrum.is_finite(), "trace {number} holds samples that are not finite");
                            let entries: &mut [Complex32] =
                                bytemuck::cast_slice_mut(observed.block_mut(i * shots + shot));
                            entries[channel] = if is_dead { Complex32::new(f32::NAN, f32::NAN) } else { spectrum };
                        }
                    }
                }
            }
            None => {}
        }
        Ok(())
    }

    /// Where each frequency lies on the array's first axis.
    fn planes(&self, array: &Array, frequencies: &Frequencies) -> Result<Vec<usize>> {
        let count = array.shape()[0];
        let stored = match &self.simulated {
            Some(simulated) => simulated.frequencies.hertz.clone(),
            None if count == frequencies.hertz.len() => frequencies.hertz.clone(),
            None => frequencies.distinct(),
        };
        require!(stored.len() == count, "{} has {count} frequencies, but {} are named", array.name, stored.len());
        if stored == frequencies.hertz {
            return Ok((0..count).collect());
        }
        let plane = |hertz: &f64| match stored.iter().position(|other| (other - hertz).abs() <= 1e-9 * hertz) {
            Some(plane) => Ok(plane),
            None => {
                refuse!(at "problem.frequencies_hz", "{} has no data at {hertz} Hz, only at {stored:?}", array.name)
            }
        };
        frequencies.hertz.iter().map(plane).collect()
    }
}
