//! The `[problem]` table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gridding::{ACCURACIES, Window};
use super::sampling::{Radial, Undersample};
use super::{BUILT_IN_MAPS, espirit};
use crate::config::Config;
use crate::formats::{Array, ArraySpec};
use crate::{Error, Result, require};

pub const MAX_COILS: usize = 1024;

/// What an axis of an array of k-space counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Axis {
    Frame,
    Coil,
    #[serde(alias = "z", alias = "y", alias = "x")]
    Sample,
}

/// What tells the frames of an ISMRMRD file apart, slowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Counter {
    Slice,
    Contrast,
    Set,
    Repetition,
    Phase,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// An ISMRMRD, fastMRI or BART file, or centred k-space as (coil, y, x) or (coil, z, y, x), zero where
    /// nothing was sampled.
    pub data: Option<ArraySpec>,
    /// An array's axes, such as `["frame", "coil", "y", "x"]`, where they are not the usual ones of its format.
    pub axes: Option<Vec<Axis>>,
    /// Keeps the frames of an ISMRMRD file that have these counters, as in `{ slice = 3 }`.
    pub select: BTreeMap<Counter, u16>,
    /// Counters whose readouts make one frame together, as averages do.
    pub merge: Vec<Counter>,
    /// An array as (coil, image) or (frame, coil, image); `"espirit"`, the default; or `"birdcage"`, the
    /// default of a simulation.
    pub coil_maps: Option<ArraySpec>,
    /// How ESPIRiT finds the maps.
    pub espirit: espirit::Settings,
    /// How many to simulate, when neither data nor maps say: by default 8.
    pub coils: Option<usize>,
    /// A noise scan, as (coil, sample). By default, the file's.
    pub noise: Option<ArraySpec>,
    /// Decorrelates the coils by the noise scan. It keeps the mean variance, and mixes given maps too.
    pub whiten: bool,
    /// Compresses each slice's coils to this many principal components.
    pub virtual_coils: Option<usize>,
    /// Discards samples. The full root-sum-of-squares then becomes the reference.
    pub undersample: Option<Undersample>,
    /// Non-zero at the points of k-space that are kept. It broadcasts as in NumPy.
    pub mask: Option<ArraySpec>,
    /// A weight for each point of k-space, the same in every coil. It broadcasts as in NumPy.
    pub sample_weights: Option<ArraySpec>,
    /// (kx, ky) or (kx, ky, kz) on its last axis, in cycles across the image, like BART's. By default, the
    /// file's.
    pub trajectory: Option<ArraySpec>,
    /// Golden-angle spokes, in place of a `trajectory`.
    pub radial: Option<Radial>,
    /// The NUFFT's relative l2 error on random data: at most 1e-3, 2e-5 or 2e-6.
    pub nufft_tolerance: f64,
    /// Weights the fit by the density compensation. It converges much faster, and changes the optimum.
    pub density_weighting: bool,
    /// Off the grid, applies A'WA as a convolution wherever a solver asks for least squares' curvature.
    pub toeplitz: bool,
    /// Keeps the data as whole grids, with the unsampled points left out of the fit, as learning a pattern does.
    pub dense: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data: None,
            axes: None,
            select: BTreeMap::new(),
            merge: Vec::new(),
            coil_maps: None,
            espirit: espirit::Settings::default(),
            coils: None,
            noise: None,
            whiten: true,
            virtual_coils: None,
            undersample: None,
            mask: None,
            sample_weights: None,
            trajectory: None,
            radial: None,
            nufft_tolerance: ACCURACIES[0].1,
            density_weighting: false,
            toeplitz: true,
            dense: false,
        }
    }
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self> {
        let settings: Self = config.read_without("problem", &["kind"])?;
        settings.espirit.validate()?;
        settings.window()?;
        require!(settings.coils.is_none_or(|coils| (1..=MAX_COILS).contains(&coils)), at "problem.coils", "must be from 1 to {MAX_COILS}");
        require!(settings.trajectory.is_none() || settings.radial.is_none(), at "problem.radial", "cannot be given with problem.trajectory");
        Ok(settings)
    }

    /// The array that `coil_maps` gives, unless it names a method.
    pub fn given_maps(&self, config: &Config) -> Result<Option<Array>> {
        let spec =
            self.coil_maps.as_ref().filter(|spec| !spec.word().is_some_and(|word| BUILT_IN_MAPS.contains(&word)));
        spec.map(|spec| spec.open(config, "problem.coil_maps")).transpose()
    }

    /// The narrowest window that meets the tolerance.
    pub fn window(&self) -> Result<Window> {
        let width =
            ACCURACIES.iter().find(|(_, error)| *error <= self.nufft_tolerance).map(|&(width, _)| Window { width });
        width.ok_or_else(|| {
            Error::input(format!("single precision reaches only {:e}", ACCURACIES[2].1)).at("problem.nufft_tolerance")
        })
    }
}
