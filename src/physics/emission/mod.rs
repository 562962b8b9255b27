//! What PET and SPECT share. A block is a view, and the mean of the counts is
//! m (A x + additive) + background.

pub mod columns;
mod defaults;
mod grid;
mod kind;
mod operator;
pub mod phantom;
mod scan;
mod simulated;
mod start;
pub mod template;
mod volume;

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::grid::{Extent, Placement};
pub use self::operator::{Operator, ViewProjector};
pub use self::scan::Scan;
pub use self::volume::Volume;
use super::{AnyProblem, Model, Problem, Setup};
use crate::config::{Config, PerAxis};
use crate::field::{Data, DataField, DataLayout, Split};
use crate::formats::ArraySpec;
use crate::formats::interfile::{Geometry, Modality};
use crate::simd::update;
use crate::{Result, require};

pub const FWHM_PER_DEVIATION: f64 = 2.354_820_045;
/// The starts that `solution.initial` can name.
const STARTS: [&str; 2] = ["osem", "uniform"];
const MAX_RAYS: usize = 64;

/// The unit in which a line integral measures length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LengthUnit {
    /// The x spacing, as in STIR.
    #[default]
    Voxel,
    Mm,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FieldOfView {
    /// The widest cylinder inside the image, as in STIR.
    #[default]
    Cylinder,
    Box,
}

/// The `[problem]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// An `.hs` header, a file from `simulate`, or an array in the data's shape.
    pub data: Option<ArraySpec>,
    /// An Interfile header that gives the geometry, when the data do not.
    pub template: Option<String>,
    /// The factor m in m (A x + additive) + background, with everything in it.
    pub multiplicative: Option<ArraySpec>,
    /// The factor m without attenuation. STIR's normalisation factors are its reciprocal.
    pub efficiency: Option<ArraySpec>,
    /// A map in 1/cm, or a built-in phantom. In PET it multiplies `efficiency`, and an `.hv` may have its own
    /// grid. In SPECT it is inside A, on the solution's grid.
    pub attenuation: Option<ArraySpec>,
    /// Randoms and scatter, before m.
    pub additive: Option<ArraySpec>,
    /// Randoms and scatter, after m.
    pub background: Option<ArraySpec>,
    /// A Gaussian blur of the image before it is projected.
    pub resolution_fwhm_mm: Option<PerAxis>,
    /// The unit in which a line integral measures length.
    pub length_unit: LengthUnit,
    /// The part of the image that is projected.
    pub field_of_view: FieldOfView,
    /// By default, a bin's width in voxels, rounded.
    pub rays_per_bin: Option<usize>,
    /// The image's shift in z, y and x from the middle of the scanner. By default, from the image's `first
    /// pixel offset`.
    pub offset_mm: Option<[f64; 3]>,
}

impl Settings {
    /// `own` are the tables that the modality reads itself.
    pub fn read(config: &Config, own: &[&str]) -> Result<Self> {
        let settings: Self = config.read_without("problem", &[&["kind"], own].concat())?;
        require!(settings.rays_per_bin.is_none_or(|rays| (1..=MAX_RAYS).contains(&rays)), at "problem.rays_per_bin", "must be from 1 to {MAX_RAYS}");
        require!(settings.multiplicative.is_none() || settings.efficiency.is_none(), at "problem.efficiency", "cannot be mixed with problem.multiplicative, which already holds it");
        config.record("problem", &settings);
        Ok(settings)
    }

    /// The rays that a bin of this width needs so that it misses no voxel. Records them.
    pub fn sampling(&self, config: &Config, bin_mm: f64, volume: &Volume) -> Sampling {
        let unit_mm = if self.length_unit == LengthUnit::Voxel { volume.spacing[2] } else { 1.0 };
        let rays = self.rays_per_bin.unwrap_or(Sampling::fitting(bin_mm, volume).rays);
        config.record("problem.rays_per_bin", rays);
        Sampling { rays, unit_mm }
    }
}

/// How a bin's value is made of line integrals.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// Evenly spread across the bin, and averaged.
    pub rays: usize,
    pub unit_mm: f64,
}

impl Sampling {
    /// About one ray a voxel, with lengths in mm.
    pub fn fitting(bin_mm: f64, volume: &Volume) -> Self {
        let rays = (bin_mm / volume.spacing[1].min(volume.spacing[2])).round() as usize;
        Self { rays: rays.clamp(1, MAX_RAYS), unit_mm: 1.0 }
    }

    /// From the bin's middle, in bins.
    pub fn ray_position(&self, ray: usize) -> f64 {
        (ray as f64 + 0.5) / self.rays as f64 - 0.5
    }

    pub fn weight_per_mm(&self) -> f64 {
        1.0 / (self.rays as f64 * self.unit_mm)
    }
}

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
