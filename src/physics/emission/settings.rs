//! The keys of `[problem]` that PET and SPECT share, and the rays that they ask for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Volume;
use crate::config::{Config, PerAxis};
use crate::formats::ArraySpec;
use crate::{Result, require};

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
