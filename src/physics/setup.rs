//! What a kind of problem is given to build itself from.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Auto, Config, PerAxis};
use crate::error::Blame;
use crate::field::{Grid, Split};
use crate::formats::{Array, ArraySpec, checked_len};
use crate::parallel::{Comm, available_bytes};
use crate::{Result, require};

/// The `[solution]` table.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SolutionSettings {
    /// Slowest axis first. By default from `initial`, or else from the data.
    pub shape: Option<Vec<usize>>,
    /// The distance between neighbouring entries.
    pub spacing: Option<PerAxis>,
    /// CT: voxels a side that are solved for and then cropped; by default, as many as the sample needs.
    pub padding: Option<Auto<usize>>,
    /// Seismic: the first node's x and z.
    pub origin_m: Option<PerAxis>,
    /// A number, an array, or a method's name such as `"fbp"`.
    pub initial: Option<ArraySpec>,
    /// A bound below every entry.
    pub lower: Option<f64>,
    /// A bound above every entry.
    pub upper: Option<f64>,
    /// A mask of entries that keep their initial value.
    pub fixed: Option<ArraySpec>,
    /// The truth, for the error, PSNR and SSIM in the history.
    pub reference: Option<ArraySpec>,
}

/// Takes the number of blocks and the kind's preferred number of subsets, and gives each block's rank.
pub type Deal<'a> = &'a dyn Fn(usize, usize) -> Result<Vec<usize>>;

/// Building is collective. A failure on some ranks only must go through [`Comm::agree`] before the
/// next collective call; the job does so for the builder's own result.
pub struct Setup<'a> {
    pub config: &'a Config,
    pub comm: &'a Comm,
    pub seed: u64,
    /// The data will come from `[simulate]`; any in a file only lend their geometry.
    pub simulating: bool,
    pub solution: SolutionSettings,
    /// `parallel.split`, if it is given.
    pub split: Option<Split>,
    /// Spreads every subset over all the ranks.
    pub deal: Deal<'a>,
}

impl Setup<'_> {
    /// The array that `solution.initial` or else `simulate.truth` names, unless it is a number or
    /// one of the `built_in` names.
    pub fn model_array(&self, built_in: &[&str]) -> Result<Option<Array>> {
        let keys = ["solution.initial", "simulate.truth"];
        for key in &keys[..1 + usize::from(self.simulating)] {
            match self.config.optional::<ArraySpec>(key)? {
                Some(spec) if spec.number().is_none() && !spec.word().is_some_and(|word| built_in.contains(&word)) => {
                    return spec.open(self.config, key).map(Some);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// `solution.shape`, or else the shape of [`Setup::model_array`].
    pub fn solution_shape(&self, built_in: &[&str]) -> Result<Option<Vec<usize>>> {
        match &self.solution.shape {
            Some(shape) => checked_len(shape).at("solution.shape").map(|_| Some(shape.clone())),
            None => Ok(self.model_array(built_in)?.map(|array| array.shape().to_vec())),
        }
    }

    /// A real grid under the data split, with `solution.spacing` or else `spacing`. Records both.
    pub fn grid(&self, shape: &[usize], spacing: PerAxis) -> Result<Grid> {
        require!((1..=3).contains(&shape.len()), at "solution.shape", "{shape:?} must have one to three axes");
        checked_len(shape).at("solution.shape")?;
        let spacing = self.solution.spacing.clone().unwrap_or(spacing).positive("solution.spacing", shape.len())?;
        self.config.record("solution.shape", shape);
        self.config.record("solution.spacing", &spacing);
        Ok(Grid { spacing, ..Grid::new(shape, self.comm) })
    }

    /// Refuses, before a kind allocates them, this many single-precision arrays on one rank. The job
    /// checks all the rest once it knows its solver. It may fail on some ranks only.
    pub fn require_room(&self, arrays: f64, shape: &[usize]) -> Result<()> {
        let (needed, available) = (4.0 * arrays * checked_len(shape)? as f64, available_bytes(1).unwrap_or(usize::MAX));
        require!(
            needed <= available as f64,
            at "solution.shape",
            "{shape:?} needs at least {:.1} GB on this node, which has {:.1} GB",
            needed / 1e9,
            available as f64 / 1e9
        );
        Ok(())
    }
}
