//! Opening a scan: what its file supplies, with the config's keys on top.

use std::path::{Path, PathBuf};

use super::series;
use super::settings::{Beam, Settings};
use crate::config::{Auto, Config};
use crate::error::{Blame, InFile};
use crate::formats::dxchange::Exchange;
use crate::formats::{Array, ArraySpec, dxchange, extension, h5, mat, nexus, xtekct};
use crate::{Error, Result, refuse, require};

const DATA: &str = "problem.data";

#[derive(Default)]
pub struct Scan {
    /// (view, column) or (view, row, column): counts if there are flats or air columns, else line integrals.
    pub data: Option<Array>,
    pub flats: Option<Array>,
    pub darks: Option<Array>,
    pub angles_deg: Option<Vec<f64>>,
    pub vectors: Option<Array>,
    /// The config's keys, and the file's values for those that it leaves out.
    pub settings: Settings,
    /// The shape and spacing that simulated data were made from.
    pub grid: Option<(Vec<usize>, Vec<f64>)>,
    /// The file's lengths are in this unit.
    pub unit: Option<&'static str>,
    /// Why a header's frames are not there. It can still lend its geometry to a simulation.
    pub missing: Option<Error>,
    /// The file's format says that the frames are counts.
    pub holds_counts: bool,
}

/// Counts are large and brightest in the air at both ends of a row, where line integrals are least.
fn looks_like_counts(data: &Array) -> bool {
    let mut row: Vec<_> = data.shape().iter().map(|len| len / 2..len / 2 + 1).collect();
    row[data.shape().len() - 1] = 0..data.shape()[data.shape().len() - 1];
    let Ok(values) = data.read_raw::<f64>(&row) else { return false };
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let end = values.len().div_ceil(20);
    mean(&values[..end]).min(mean(&values[values.len() - end..])) > mean(&values).max(100.0)
}

impl Scan {
    pub fn open(config: &Config) -> Result<Self> {
        let mut given: Settings = config.read_without("problem", &["kind"])?;
        let open =
            |spec: &Option<ArraySpec>, key| spec.as_ref().map(|spec| series::open(config, key, spec, &[])).transpose();
        let (flats, darks) = (open(&given.flats, "problem.flats")?, open(&given.darks, "problem.darks")?);
        let others: Vec<_> = flats.iter().chain(&darks).flat_map(|array| array.files.clone()).collect();
        let has_angles = given.angles_deg.is_some() || given.vectors.is_some();
        let from_file = given.data.as_ref().map(|spec| Self::from_file(config, spec, &others, has_angles));
        let mut scan = from_file.transpose().at(DATA)?.unwrap_or_default();
        scan.data.iter().flat_map(|data| &data.files).for_each(|path| config.note_input(DATA, path));
        (scan.flats, scan.darks) = (flats.or(scan.flats), darks.or(scan.darks));
        if let Some(spec) = &given.angles_deg {
            let angles = spec.open(config, "problem.angles_deg")?.read_list().at("problem.angles_deg")?;
            let span = angles.iter().fold(0.0, |span: f64, angle| span.max((angle - angles[0]).abs()));
            require!(
                angles.len() < 8 || span >= 7.0 || spec.0.get("scale").is_some(),
                at "problem.angles_deg", "spans only {span:.2}, which looks like radians; convert them with \
                {{ file = \"...\", scale = 57.29577951308232 }}, or if they are degrees write scale = 1"
            );
            scan.angles_deg = Some(angles);
        }
        if let Some(spec) = &given.vectors {
            scan.vectors = Some(spec.open(config, "problem.vectors")?);
        }

        let stated = &mut scan.settings;
        given.beam = given.beam.or(stated.beam);
        given.detector_shape = given.detector_shape.or(stated.detector_shape.take());
        if given.pixel_size.is_some_and(|size| Some(size) != stated.pixel_size) {
            scan.unit = None;
        }
        if given.beam() == Beam::Parallel {
            (stated.source_to_axis, stated.source_to_detector, stated.axis_offset) = (None, None, None);
        }
        if scan.vectors.is_none() {
            given.centre = given.centre.or(stated.centre);
            for ((_, given), (_, stated)) in given.orbit_numbers().into_iter().zip(stated.orbit_numbers()) {
                *given = given.or(*stated);
            }
        }
        scan.settings = given;
        Ok(scan)
    }

    /// Whether the frames are counts that can be turned into line integrals.
    pub fn has_open_beam(&self) -> bool {
        self.flats.is_some() || self.settings.air_columns.is_some()
    }

    /// Refuses frames that cannot become line integrals.
    pub fn validate(&self, simulating: bool) -> Result<()> {
        let Some(data) = &self.data else {
            if let (Some(error), false) = (&self.missing, simulating) {
                return Err(error.clone().at(DATA));
            }
            require!(simulating, at DATA, "is missing; name a scan, or add a [simulate] table");
            let Some(key) = self.settings.preparation_key() else { return Ok(()) };
            refuse!(at format!("problem.{key}"), "applies to stored frames, and there is no problem.data");
        };
        require!(
            matches!(data.shape().len(), 2 | 3) && data.components() == 1,
            at DATA, "{} must be real, as (view, column) or (view, row, column); its shape is {:?}", data.name, data.shape()
        );
        let is_scaled = self.settings.data.as_ref().is_some_and(|spec| spec.0.get("scale").is_some());
        require!(
            simulating || self.has_open_beam() || !(self.holds_counts || self.darks.is_some() || (!is_scaled && looks_like_counts(data))),
            at DATA, "{0} holds counts but there are no flats: give problem.flats (frames, or the count in air) or \
            problem.air_columns, or if it holds line integrals write data = {{ file = \"{0}\", scale = 1 }}", data.name
        );
        Ok(())
    }

    fn from_file(config: &Config, spec: &ArraySpec, others: &[PathBuf], has_angles: bool) -> Result<Self> {
        if let Some(path) = spec.word().map(|word| config.locate(DATA, word)).filter(|path| path.is_file()) {
            config.note_input(DATA, &path);
            let scan = match &*extension(&path) {
                "xtekct" => Some(Self::nikon(&path)?),
                "mat" => Self::helsinki(&path)?,
                _ if h5::is_hdf5(&path) => Self::hdf5(&path, has_angles)?,
                _ => None,
            };
            if let Some(scan) = scan {
                return Ok(scan);
            }
        }
        let data = series::open(config, DATA, spec, others)?;
        Ok(Self { holds_counts: data.white.is_some(), data: Some(data), ..Self::default() })
    }

    fn hdf5(path: &Path, has_angles: bool) -> Result<Option<Self>> {
        let file = h5::open(path)?;
        if let (Ok(geometry), Ok(data)) = (file.group("geometry"), file.dataset("data"))
            && geometry.attr("solution_shape").is_ok()
        {
            return Self::simulated(h5::array(data)?, &geometry).map(Some).reading(path);
        }
        let exchange = dxchange::read(&file)?.map_or_else(|| nexus::read(&file), |exchange| Ok(Some(exchange)))?;
        let Some(Exchange { data, flats, darks, angles_deg, pixel_size_mm }) = exchange else { return Ok(None) };
        Ok(Some(Self {
            data: Some(data),
            flats,
            darks,
            angles_deg: angles_deg.filter(|_| !has_angles).transpose()?,
            settings: Settings { pixel_size: pixel_size_mm, ..Settings::default() },
            unit: pixel_size_mm.map(|_| "mm"),
            holds_counts: true,
            ..Self::default()
        }))
    }

    /// What `resolvent simulate` wrote.
    fn simulated(data: Array, geometry: &hdf5::Group) -> Result<Self> {
        let beam = h5::text_attribute(geometry, "beam").unwrap_or_default();
        let mut settings = Settings {
            beam: Beam::ALL.into_iter().find(|known| known.name() == beam),
            centre: h5::number_attribute(geometry, "centre").map(Auto::Given),
            ..Settings::default()
        };
        settings.orbit_numbers().into_iter().for_each(|(key, value)| *value = h5::number_attribute(geometry, key));
        let array = |name: &str| geometry.dataset(name).ok().map(h5::array).transpose();
        Ok(Self {
            data: Some(data),
            angles_deg: array("angles_deg")?.map(|angles| angles.read_list()).transpose()?,
            vectors: array("vectors")?,
            grid: Some((geometry.attr("solution_shape")?.read_raw()?, geometry.attr("solution_spacing")?.read_raw()?)),
            settings,
            ..Self::default()
        })
    }

    /// A struct with `sinogram` and `parameters`, as the University of Helsinki's scanner gives.
    fn helsinki(path: &Path) -> Result<Option<Self>> {
        let mut variables = mat::variables(path)?;
        let mut names = variables.keys().filter_map(|name| name.strip_suffix("parameters.angles"));
        let Some(name) = names.find(|name| variables.contains_key(&format!("{name}sinogram"))).map(String::from) else {
            return Ok(None);
        };
        let data = variables.remove(&format!("{name}sinogram"));
        require!(data.iter().all(|data| data.shape().len() == 2), "{}:{name}sinogram is not one slice", path.display());
        let list = |key: &str| variables.get(&format!("{name}parameters.{key}")).map(Array::read_list).transpose();
        let number = |key: &str| list(key).map(|list| list.map(|list| list[0]));
        let settings = Settings {
            beam: Some(Beam::Fan),
            pixel_size: number("pixelSizePost")?.or(number("pixelSize")?),
            source_to_axis: number("distanceSourceOrigin")?,
            source_to_detector: number("distanceSourceDetector")?,
            ..Settings::default()
        };
        Ok(Some(Self { data, angles_deg: list("angles")?, settings, unit: Some("mm"), ..Self::default() }))
    }

    fn nikon(path: &Path) -> Result<Self> {
        let header = xtekct::read(path)?;
        let (views, pattern) = (header.angles_deg.len(), header.folder.join(format!("{}*.tif", header.prefix)));
        let is_view = |file: &PathBuf| {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            stem.strip_prefix(&header.prefix).is_some_and(|number| number.parse::<usize>().is_ok())
        };
        let data = series::in_folder(&header.folder).and_then(|mut files| {
            files.retain(is_view);
            // The scanner may repeat the first view at the end.
            require!(
                (views..=views + 1).contains(&files.len()),
                "{} lists {views} views, but {} files match {}",
                path.display(),
                files.len(),
                pattern.display()
            );
            files.truncate(views);
            series::stack(files, &pattern)
        });
        let settings = Settings {
            beam: Some(Beam::Cone),
            detector_shape: Some(header.detector.to_vec()),
            pixel_size: Some(header.pixel_size),
            centre: header.centre.map(Auto::Given),
            centre_row: Some(header.centre_row),
            source_to_axis: Some(header.source_to_axis),
            source_to_detector: Some(header.source_to_detector),
            axis_offset: Some(header.axis_offset),
            detector_tilt_deg: Some(header.detector_tilt_deg),
            axis_tilt_deg: Some(header.axis_tilt_deg),
            ..Settings::default()
        };
        Ok(Self {
            missing: data.as_ref().err().cloned(),
            data: data.ok(),
            flats: Some(Array::from_values(&[1], 1, vec![header.white_level])?),
            angles_deg: Some(header.angles_deg),
            settings,
            unit: Some("mm"),
            holds_counts: true,
            ..Self::default()
        })
    }
}
