//! What a file from `simulate` holds beside its counts, which makes it a whole `problem.data`.

use toml::Table;

use super::{Extent, Placement};
use crate::config::Config;
use crate::error::InFile;
use crate::formats::interfile::{Geometry, Header};
use crate::formats::{Array, h5};
use crate::{Result, refuse};

/// The keys of `[problem]` that shape the model and are not arrays.
const MODEL_KEYS: [&str; 4] = ["resolution_fwhm_mm", "length_unit", "field_of_view", "collimator"];
/// m, with PET's attenuation in it.
pub const FACTORS: &str = "multiplicative";
/// m additive + background.
pub const OFFSET: &str = "background";
/// SPECT's map, on the grid of the truth.
pub const ATTENUATION: &str = "geometry/attenuation";

pub struct Simulated {
    file: hdf5::File,
    pub geometry: Geometry,
    /// The grid of the truth.
    pub extent: Extent,
}

/// Those of the config's [`MODEL_KEYS`] that it has.
pub fn model_keys(config: &Config) -> Table {
    MODEL_KEYS.iter().filter_map(|&name| Some((name.to_owned(), config.get(&format!("problem.{name}"))?))).collect()
}

pub fn write(
    file: &hdf5::File,
    geometry: &Geometry,
    placement: &Placement,
    model: &Table,
    attenuation: Option<&[f32]>,
) -> Result<()> {
    let group = file.create_group("geometry")?;
    h5::set_text(&group, "interfile", &geometry.header_text(""))?;
    h5::set_text(&group, "model", &model.to_string())?;
    h5::set_list(&group, "solution_shape", &placement.grid.shape)?;
    h5::set_list(&group, "solution_spacing", &placement.grid.spacing)?;
    attenuation.map(|map| h5::write(file, ATTENUATION, &placement.grid.shape, map)).transpose()?;
    h5::set_list(&group, "offset_mm", &placement.offset)
}

impl Simulated {
    /// Opens the file that `counts` are in, if `simulate` wrote it, and makes its model the config's default.
    pub fn open(config: &Config, counts: &Array) -> Result<Option<Self>> {
        let Some(path) = counts.files.first().filter(|path| h5::is_hdf5(path)) else { return Ok(None) };
        let file = h5::open(path)?;
        let Ok(group) = file.group("geometry") else { return Ok(None) };
        let Some(header) = h5::text_attribute(&group, "interfile") else { return Ok(None) };
        let geometry = Geometry::read(&Header::parse(&header, path)?)?;
        let model: Table = h5::text_attribute(&group, "model").unwrap_or_default().parse().reading(path)?;
        for (name, value) in model.iter().filter(|(name, _)| MODEL_KEYS.contains(&name.as_str())) {
            config.default(&format!("problem.{name}"), value);
        }
        let list = |name: &str| group.attr(name)?.read_raw::<f64>();
        let Ok(offset) = list("offset_mm")?.try_into() else { refuse!("/geometry's offset_mm must be three numbers") };
        let extent =
            Extent { shape: group.attr("solution_shape")?.read_raw()?, spacing: list("solution_spacing")?, offset };
        Ok(Some(Self { file, geometry, extent }))
    }

    /// The array called [`FACTORS`], [`OFFSET`] or [`ATTENUATION`], if the simulation had one.
    pub fn array(&self, name: &str) -> Result<Option<Array>> {
        self.file.dataset(name).ok().map(h5::array).transpose()
    }
}
