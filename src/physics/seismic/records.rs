//! The data: shot records, a file that `simulate` wrote, or a bare complex array.

use std::f64::consts::TAU;

use num_complex::{Complex32, Complex64};

use super::headers;
use super::mesh::Region;
use super::settings::{Frequencies, Settings};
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

/// What `simulate` stores beside its data.
pub struct Simulated {
    pub frequencies: Frequencies,
    pub region: Region,
    pub has_wavelet: bool,
    /// Those of [`MAPS`] that the earth had, on the region's grid.
    pub maps: Vec<(&'static str, Vec<f64>)>,
}

/// The keys of `[problem]` that describe the earth beside its velocity.
pub const MAPS: [&str; 2] = ["density", "quality_factor"];

impl Simulated {
    /// The stored map of this name, on a grid of this shape.
    pub fn map(&self, name: &str, shape: [usize; 2]) -> Result<Option<Vec<f64>>> {
        let Some((_, values)) = self.maps.iter().find(|(own, _)| *own == name) else { return Ok(None) };
        if values.iter().all(|&value| value == values[0]) {
            return Ok(Some(vec![values[0]; shape[0] * shape[1]]));
        }
        require!(shape == self.region.shape, at format!("problem.{name}"), "is needed: the data were simulated with one of shape {:?}, but the solution has {shape:?}", self.region.shape);
        Ok(Some(values.clone()))
    }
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

/// Writes the group that [`read_geometry`] reads. An absent receiver is NaN.
pub fn write_geometry(file: &hdf5::File, survey: &Survey, simulated: &Simulated) -> Result<()> {
    let (group, Simulated { frequencies, region, has_wavelet, maps }) = (file.create_group("geometry")?, simulated);
    let receivers: Vec<_> =
        survey.receivers.iter().flatten().flat_map(|place| place.unwrap_or([f64::NAN; 2])).collect();
    h5::write(&group, "frequencies_hz", &[frequencies.hertz.len()], &frequencies.hertz)?;
    h5::write(&group, "sources_m", &[survey.sources.len(), 2], survey.sources.as_flattened())?;
    h5::write(&group, "receivers_m", &[survey.sources.len(), survey.channels(), 2], &receivers)?;
    for (name, values) in maps {
        h5::write(&group, name, &region.shape, values)?;
    }
    h5::set_list(&group, "stage_lengths", &frequencies.stages.iter().map(|stage| stage.len()).collect::<Vec<_>>())?;
    h5::set_list(&group, "solution_shape", &region.shape)?;
    h5::set_list(&group, "solution_spacing", &region.spacing)?;
    h5::set_list(&group, "origin_m", &[region.origin[1], region.origin[0]])?;
    h5::set(&group, "free_surface", u8::from(region.free_surface))?;
    h5::set(&group, "has_wavelet", u8::from(*has_wavelet))
}

fn read_geometry(group: &hdf5::Group) -> Result<(Survey, Simulated)> {
    let dataset = |name: &str| h5::array(group.dataset(name)?);
    let (sources, receivers, hertz) =
        (dataset("sources_m")?, dataset("receivers_m")?, dataset("frequencies_hz")?.read_list()?);
    let (&[shots, 2], &[lists, channels, 2]) = (sources.shape(), receivers.shape()) else {
        refuse!("/geometry is not a seismic survey");
    };
    let pair = |name: &str| -> Result<[f64; 2]> {
        group.attr(name)?.read_raw::<f64>()?.try_into().or_else(|_| refuse!("{name} must be two numbers"))
    };
    let (lengths, mut rest) = (group.attr("stage_lengths")?.read_raw::<u16>()?, &hertz[..]);
    let stages: Vec<_> =
        lengths.iter().filter_map(|&len| rest.split_off(..usize::from(len.max(1)))).map(<[f64]>::to_vec).collect();
    require!(shots == lists && rest.is_empty(), "the arrays in /geometry do not agree");
    let receivers = receivers.read_raw::<f64>(&receivers.whole())?;
    let shot =
        |places: &[[f64; 2]]| places.iter().map(|place| Some(*place).filter(|place| !place[0].is_nan())).collect();
    let survey = Survey {
        sources: sources.read_all::<f64>()?.as_chunks().0.to_vec(),
        receivers: receivers.as_chunks().0.chunks(channels).map(shot).collect(),
    };
    let (flag, [x, z]) = (|name: &str| h5::number_attribute(group, name) == Some(1.0), pair("origin_m")?);
    let region = Region {
        shape: pair("solution_shape")?.map(|len| len as usize),
        spacing: pair("solution_spacing")?,
        origin: [z, x],
        layer: 0,
        free_surface: flag("free_surface"),
    };
    let mut maps = Vec::new();
    for name in MAPS.into_iter().filter(|name| group.link_exists(name)) {
        let map = dataset(name)?;
        let values = map.read_all::<f64>()?;
        require!(
            map.shape() == region.shape && values.iter().all(|&value| value > 0.0),
            "/geometry/{name} must be positive, with the solution's shape"
        );
        maps.push((name, values));
    }
    Ok((survey, Simulated { frequencies: Frequencies::new(stages)?, region, has_wavelet: flag("has_wavelet"), maps }))
}
