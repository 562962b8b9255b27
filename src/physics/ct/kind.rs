//! What CT adds to a job: phantoms, FBP, defaults, and the geometry of simulated data.

use super::fbp::{Fbp, Filter};
use super::parallel::Geometry;
use super::phantom;
use super::stack::Resampling;
use crate::config::Config;
use crate::field::{Data, Field};
use crate::formats::h5;
use crate::loss::scale::ScaleRule;
use crate::physics::{Fit, Kind, Model};
use crate::{Result, require};

pub struct Ct {
    pub geometry: Geometry,
    pub rows: usize,
    /// The result's shape, and its spacing.
    pub grid: (Vec<usize>, Vec<f64>),
    pub filter: Filter,
    pub truncated: bool,
}

impl Kind<f32> for Ct {
    fn knows(&self, name: &str) -> bool {
        super::BUILT_IN.contains(&name)
    }

    fn phantom(&mut self, name: &str, x: &mut Field<f32>) -> Result<()> {
        require!(phantom::NAMES.contains(&name), "`{name}` is not a built-in phantom");
        phantom::draw(&phantom::shepp_logan(), x);
        Ok(())
    }

    fn direct(&mut self, name: &str, model: &mut Model<f32>, fit: Fit<'_, f32>, x: &mut Field<f32>) -> Result<()> {
        require!(name == "fbp", "ct has no method `{name}`");
        let (shape, spacing) = &self.grid;
        let fbp = Fbp {
            geometry: &self.geometry,
            filter: self.filter,
            truncated: self.truncated,
            robust: fit.loss.scale().is_some() || !fit.loss.traits().smooth,
            rows_to_slices: Resampling::between(
                (self.rows, self.geometry.pixel_size),
                (super::slices(shape), spacing[0]),
            ),
        };
        model.distribute([], &model.all_blocks(), Some(x), |_, [], views, volume| {
            fbp.add(&fit.data.observed, views, volume.unwrap_or_default());
            Ok(())
        })
    }

    fn suggest(&mut self, config: &Config, _: &mut Model<f32>, data: &Data<f32>) -> Result<ScaleRule> {
        let Geometry { spacing: [dy, dx], pixel_size, bins, .. } = self.geometry;
        // In each view a voxel has weights of about its width in about (width / pixel) bins.
        let rows_per_slice = if self.rows > 1 { self.grid.1[0] / pixel_size } else { 1.0 };
        let column_norm =
            (self.geometry.angles.len() as f64 * rows_per_slice * (dx * dy).powf(1.5) / pixel_size).sqrt();
        super::defaults::suggest(config, data, bins, column_norm)
    }

    fn write_geometry(&self, file: &hdf5::File) -> Result<()> {
        let group = file.create_group("geometry")?;
        let angles_deg: Vec<_> = self.geometry.angles.iter().map(|angle| angle.to_degrees()).collect();
        h5::write(&group, "angles_deg", &[angles_deg.len()], &angles_deg)?;
        h5::set_text(&group, "beam", "parallel")?;
        h5::set(&group, "pixel_size", self.geometry.pixel_size)?;
        h5::set(&group, "centre", self.geometry.centre)?;
        h5::set_list(&group, "solution_shape", &self.grid.0)?;
        h5::set_list(&group, "solution_spacing", &self.grid.1)
    }
}
