//! What PET and SPECT share. A block is a view, and the mean of the counts is
//! m (A x + additive) + background.

pub mod columns;
mod defaults;
mod grid;
mod kind;
mod operator;
pub mod phantom;
mod scan;
mod settings;
mod simulated;
mod start;
pub mod template;
mod volume;

use std::rc::Rc;

pub use self::grid::{Extent, Placement};
pub use self::operator::{Operator, ViewProjector};
pub use self::scan::Scan;
pub use self::settings::{FieldOfView, LengthUnit, Sampling, Settings};
pub use self::volume::Volume;
use super::{AnyProblem, Model, Problem, Setup};
use crate::config::Config;
use crate::field::{Data, DataField, DataLayout, Split};
use crate::formats::interfile::{Geometry, Modality};
use crate::simd::update;
use crate::{Result, require};

pub const FWHM_PER_DEVIATION: f64 = 2.354_820_045;
/// The starts that `solution.initial` can name.
const STARTS: [&str; 2] = ["osem", "uniform"];

/// What a modality has made of the config, from which the rest is the same for both.
pub struct Acquisition {
    pub settings: Settings,
    pub scan: Scan,
    pub placement: Placement,
    pub summary: String,
    /// The map that is inside A, as in SPECT.
    pub attenuation: Option<Vec<f32>>,
}

impl Acquisition {
    /// Shares the views between the ranks.
    pub fn deal(&self, setup: &Setup<'_>) -> Result<Rc<DataLayout>> {
        require!(setup.split != Some(Split::Slab), at "parallel.split", "PET and SPECT share their views between ranks: use \"data\"");
        let shape = self.scan.geometry.shape();
        let Settings { additive, background, .. } = &self.settings;
        let has_background =
            additive.is_some() || background.is_some() || self.scan.stored(simulated::OFFSET)?.is_some();
        let owners = (setup.deal)(shape[0], defaults::subsets(setup.config, shape[0], has_background))?;
        Ok(DataLayout::from_owners(&vec![shape[1..].iter().product(); shape[0]], &owners, 1, setup.comm))
    }

    /// The factors m that the config gives as an array. A simulated file's serve if it gives no part of m.
    pub fn given_factors(&self, config: &Config, layout: &Rc<DataLayout>) -> Result<Option<DataField<f32>>> {
        let key = if self.settings.efficiency.is_some() { "problem.efficiency" } else { "problem.multiplicative" };
        let is_in_factors = self.settings.attenuation.is_some() && self.attenuation.is_none();
        self.scan.term(config, key, self.scan.stored(simulated::FACTORS)?.filter(|_| !is_in_factors), layout, true)
    }

    /// Reads the counts and the additive terms, and joins them to the operator.
    pub fn into_problem(
        self,
        setup: &Setup<'_>,
        layout: &Rc<DataLayout>,
        mut operator: Operator,
    ) -> Result<AnyProblem> {
        let (config, Self { settings, scan, placement, summary, attenuation }) = (setup.config, self);
        operator.blur = settings.resolution_fwhm_mm.as_ref().map(|widths| placement.deviations(widths)).transpose()?;
        let mut data = Data::new(scan.counts(layout, setup.simulating)?);
        data.offset = offset(config, &scan, layout, operator.factors.as_ref())?;
        let left_out = operator.factors.as_ref().map_or(0.0, |factors| leave_out_dead_bins(&mut data, factors));
        let factor_bytes = operator.factors.as_ref().map_or(0, |factors| size_of_val(factors.local()));
        let workspace_bytes = operator.workspace_bytes() + factor_bytes;
        config.default("loss.kind", "poisson");

        let factors = operator.factors.as_ref().filter(|_| setup.simulating).cloned();
        let mut problem = Problem::new(Model::linear(operator, &placement.grid, layout), data);
        let description = &mut problem.description;
        description.summary = vec![summary];
        description.summary.extend(
            (left_out > 0.0)
                .then(|| format!("{left_out} bins with no efficiency and no background are left out of the fit")),
        );
        let unit = if settings.length_unit == LengthUnit::Voxel { "voxel" } else { "mm" };
        (description.units, description.axis_units) = (format!("counts/{unit}"), "mm".into());
        description.coordinates = placement.coordinates();
        (description.data_shape, description.alike_blocks) = (scan.geometry.shape(), true);
        description.sensors = (scan.geometry.modality() == Modality::Spect).then(|| layout.block_len(0));
        description.workspace_bytes = workspace_bytes;
        problem.kind = Box::new(kind::Emission {
            geometry: scan.geometry,
            placement,
            osem: None,
            model: simulated::model_keys(config),
            factors,
            attenuation,
        });
        Ok(AnyProblem::Single(problem))
    }
}

/// m additive + background; or a simulated file's, if the config gives neither term.
fn offset(
    config: &Config,
    scan: &Scan,
    layout: &Rc<DataLayout>,
    factors: Option<&DataField<f32>>,
) -> Result<Option<DataField<f32>>> {
    let additive = scan.term(config, "problem.additive", None, layout, false)?;
    let stored = scan.stored(simulated::OFFSET)?.filter(|_| additive.is_none());
    let background = scan.term(config, "problem.background", stored, layout, false)?;
    let Some(mut offset) = additive else { return Ok(background) };
    if let Some(factors) = factors {
        layout
            .local_blocks()
            .into_iter()
            .for_each(|view| operator::multiply(offset.block_mut(view), factors.block(view)));
    }
    background.iter().for_each(|background| update(offset.local_mut(), [background.local()], |sum, [term]| sum + term));
    Ok(Some(offset))
}

/// Bins whose mean is zero whatever the image say nothing of it. Returns their number.
fn leave_out_dead_bins(data: &mut Data<f32>, factors: &DataField<f32>) -> f64 {
    let mut count = 0usize;
    for view in data.layout().local_blocks() {
        let offset = data.offset.as_ref().map(|offset| offset.block(view));
        let bins = data.observed.block_mut(view).iter_mut().zip(factors.block(view).iter().cycle());
        for (bin, (observed, &factor)) in bins.enumerate() {
            if factor == 0.0 && offset.is_none_or(|offset| offset[bin] == 0.0) {
                *observed = f32::NAN;
                count += 1;
            }
        }
    }
    data.layout().comm.sum(count as f64)
}

/// Whether a word names a phantom or a start, and so is not a file.
fn is_built_in(word: &str) -> bool {
    STARTS.contains(&word) || phantom::NAMES.contains(&word)
}

fn kind_name(geometry: &Geometry) -> &'static str {
    if geometry.modality() == Modality::Pet { "pet" } else { "spect" }
}
