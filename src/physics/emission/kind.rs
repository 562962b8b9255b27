//! What PET and SPECT add to a job: phantoms, starts, defaults, and Interfile output.

use std::path::Path;

use super::{Placement, defaults, phantom, simulated, start};
use crate::config::Config;
use crate::field::{Data, DataField, Field};
use crate::formats::interfile::{self, Geometry};
use crate::formats::{Image, extension};
use crate::loss::scale::ScaleRule;
use crate::physics::{Fit, Kind, Model};
use crate::{Result, refuse};

pub struct Emission {
    pub geometry: Geometry,
    pub placement: Placement,
    /// The OSEM start, if a default has already needed it.
    pub osem: Option<Field<f32>>,
    /// What `simulate` stores of the model: its keys, m, and the map that is inside A.
    pub model: toml::Table,
    pub factors: Option<DataField<f32>>,
    pub attenuation: Option<Vec<f32>>,
}

impl Kind<f32> for Emission {
    fn knows(&self, name: &str) -> bool {
        super::is_built_in(name)
    }

    fn phantom(&mut self, name: &str, x: &mut Field<f32>) -> Result<()> {
        let activity = phantom::activity(name, self.placement.volume.shape)?;
        x.local_mut().iter_mut().zip(activity).for_each(|(entry, value)| *entry = value);
        Ok(())
    }

    fn direct(&mut self, name: &str, model: &mut Model<f32>, fit: Fit<'_, f32>, x: &mut Field<f32>) -> Result<()> {
        *x = match name {
            "osem" => self.osem.take().map_or_else(|| start::osem(model, fit.data), Ok)?,
            "uniform" => start::uniform(model, fit.data)?,
            _ => {
                refuse!("{} has no method `{name}`; its starts are osem and uniform", super::kind_name(&self.geometry))
            }
        };
        Ok(())
    }

    fn suggest(&mut self, config: &Config, model: &mut Model<f32>, data: &Data<f32>) -> Result<ScaleRule> {
        self.osem = defaults::suggest(config, model, data)?
            .filter(|_| config.word("solution.initial").as_deref() == Some("osem"));
        Ok(ScaleRule::default())
    }

    fn write_geometry(&self, file: &hdf5::File) -> Result<()> {
        simulated::write(file, &self.geometry, &self.placement, &self.model, self.attenuation.as_deref())
    }

    fn simulated_extras<'a>(&'a self, data: &'a Data<f32>) -> Vec<(&'static str, Vec<usize>, &'a DataField<f32>)> {
        let extra = |(name, field): (_, &'a Option<DataField<f32>>)| {
            let (field, mut shape) = (field.as_ref()?, self.geometry.shape());
            if field.layout().global_len() < data.layout().global_len() {
                // It is the same in every time bin.
                shape.remove(1);
            }
            Some((name, shape, field))
        };
        [(simulated::FACTORS, &self.factors), (simulated::OFFSET, &data.offset)].into_iter().filter_map(extra).collect()
    }

    fn exports(&self, path: &Path, is_data: bool) -> bool {
        extension(path) == if is_data { "hs" } else { "hv" }
    }

    fn export(&self, path: &Path, is_data: bool, image: &Image) -> Result<()> {
        match is_data {
            true => interfile::write_projections(path, &self.geometry, &image.array),
            false => interfile::write_as(self.geometry.modality(), path, image),
        }
    }
}
