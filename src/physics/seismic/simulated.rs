//! The `/geometry` group that `simulate` stores beside its data.

use super::mesh::Region;
use super::settings::Frequencies;
use super::survey::Survey;
use crate::formats::h5;
use crate::{Result, refuse, require};

/// What data are simulated with, apart from the survey and the velocity.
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

pub fn read_geometry(group: &hdf5::Group) -> Result<(Survey, Simulated)> {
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
