//! Opening a scan: what its file supplies, with the config's keys on top.

use super::Settings;
use crate::config::Config;
use crate::error::Blame;
use crate::formats::{Array, ArraySpec, dxchange, h5};
use crate::{Result, require};

/// (view, column) or (view, row, column): counts if there are flats, else line integrals.
pub struct Frames {
    pub data: Array,
    pub flats: Option<Array>,
    pub darks: Option<Array>,
}

#[derive(Default)]
pub struct Scan {
    pub frames: Option<Frames>,
    pub angles_deg: Option<Vec<f64>>,
    pub pixel_size: Option<f64>,
    pub centre: Option<f64>,
    /// The shape and spacing that simulated data were made from.
    pub grid: Option<(Vec<usize>, Vec<f64>)>,
    /// The file's format says that the frames are counts.
    holds_counts: bool,
}

impl Scan {
    pub fn open(config: &Config, settings: &Settings) -> Result<Self> {
        let mut scan = settings
            .data
            .as_ref()
            .map(|spec| Self::from_file(config, spec))
            .transpose()
            .at("problem.data")?
            .unwrap_or_default();
        let open = |spec: &Option<ArraySpec>, key| spec.as_ref().map(|spec| spec.open(config, key)).transpose();
        if let Some(angles) = open(&settings.angles_deg, "problem.angles_deg")? {
            scan.angles_deg = Some(angles.read_list().at("problem.angles_deg")?);
        }
        scan.pixel_size = settings.pixel_size.or(scan.pixel_size);
        let Some(frames) = &mut scan.frames else { return Ok(scan) };
        frames.flats = open(&settings.flats, "problem.flats")?.or(frames.flats.take());
        frames.darks = open(&settings.darks, "problem.darks")?.or(frames.darks.take());
        let data = &frames.data;
        data.files.iter().for_each(|path| config.note_input("problem.data", path));
        require!(
            matches!(data.shape().len(), 2 | 3) && data.components() == 1,
            at "problem.data", "{} must be real, as (view, column) or (view, row, column); its shape is {:?}", data.name, data.shape()
        );
        require!(
            frames.flats.is_some() || !(scan.holds_counts || frames.darks.is_some()),
            at "problem.data", "{0} holds counts but there are no flats: give problem.flats, or if it holds line integrals write data = \"{0}\"", data.name
        );
        Ok(scan)
    }

    fn from_file(config: &Config, spec: &ArraySpec) -> Result<Self> {
        let path = spec.word().map(|word| config.locate("problem.data", word)).filter(|path| h5::is_hdf5(path));
        let file = path.as_deref().map(h5::open).transpose()?;
        if let Some(exchange) = file.as_ref().map(dxchange::read).transpose()?.flatten() {
            path.iter().for_each(|path| config.note_input("problem.data", path));
            let frames = Frames { data: exchange.data, flats: exchange.flats, darks: exchange.darks };
            return Ok(Self {
                frames: Some(frames),
                angles_deg: exchange.angles_deg,
                holds_counts: true,
                ..Self::default()
            });
        }
        let frames = Some(Frames { data: spec.open(config, "problem.data")?, flats: None, darks: None });
        let Some(geometry) = file.and_then(|file| file.group("geometry").ok()) else {
            return Ok(Self { frames, ..Self::default() });
        };
        Ok(Self {
            frames,
            angles_deg: Some(h5::array(geometry.dataset("angles_deg")?)?.read_list()?),
            pixel_size: h5::number_attribute(&geometry, "pixel_size"),
            centre: h5::number_attribute(&geometry, "centre"),
            grid: Some((geometry.attr("solution_shape")?.read_raw()?, geometry.attr("solution_spacing")?.read_raw()?)),
            holds_counts: false,
        })
    }
}
