//! What CT adds to a job: phantoms, FBP, defaults, and the geometry of simulated data.

use std::rc::Rc;

use super::fbp::{Fbp, Filter};
use super::rig::Rig;
use super::split::Share;
use crate::config::Config;
use crate::field::{Data, Field, Grid};
use crate::formats::h5;
use crate::loss::scale::ScaleRule;
use crate::physics::{Fit, Kind, Model, phantom};
use crate::{Result, refuse, require};

pub struct Ct {
    pub rig: Rig,
    pub grid: Rc<Grid>,
    pub share: Share,
    pub filter: Filter,
    pub truncated: bool,
}

/// Turns weights that are the open beam's counts into the counts behind the sample.
pub fn weight_by_transmission(data: &mut Data<f32>) {
    let Some(weights) = &mut data.weights else { return };
    let passed = |open: f32, [line]: [f32; 1]| if line.is_nan() { 0.0 } else { open * (-line.max(-1.0)).exp() };
    crate::simd::update(weights.local_mut(), [data.observed.local()], passed);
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
        let Self { rig, grid, share, filter, truncated } = &*self;
        let Some(orbit) = &rig.orbit else {
            refuse!(
                "fbp needs a circular scan, given by problem.angles_deg; geometry vectors need an iterative method"
            );
        };
        let robust = fit.loss.scale().is_some() || !fit.loss.traits().smooth;
        let fbp = Fbp { rig, orbit, grid, share, filter: *filter, truncated: *truncated, robust };
        model.distribute([], &model.all_blocks(), Some(x), |_, [], views, volume| {
            fbp.add(&fit.data.observed, views, volume.unwrap_or_default());
            Ok(())
        })
    }

    fn after_simulation(&mut self, data: &mut Data<f32>) -> Result<()> {
        weight_by_transmission(data);
        Ok(())
    }

    fn suggest(&mut self, config: &Config, _: &mut Model<f32>, data: &Data<f32>) -> Result<ScaleRule> {
        let (rig, spacing) = (&self.rig, &self.grid.spacing);
        let ([rows, bins], area) = (rig.detector, spacing[spacing.len() - 2] * spacing[spacing.len() - 1]);
        // In each view a voxel has weights of about its width in about (width / pixel) bins.
        let rows_per_slice = if rows > 1 { spacing[0] / rig.pitch } else { 1.0 };
        let column_norm = (rig.poses.len() as f64 * rows_per_slice * area.powf(1.5) / rig.pitch).sqrt();
        if rig.orbit.is_none() {
            config.default("solution.initial", 0.0);
        }
        super::defaults::suggest(config, data, bins, column_norm)
    }

    fn write_geometry(&self, file: &hdf5::File) -> Result<()> {
        let group = file.create_group("geometry")?;
        self.rig.write(&group)?;
        h5::set_list(&group, "solution_shape", &self.grid.visible_shape())?;
        h5::set_list(&group, "solution_spacing", &self.grid.spacing)
    }
}
