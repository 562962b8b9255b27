//! Estimates of the data term's gradient. Any of them serves any gradient solver.

mod full;
mod growing_batch;
mod memory;
mod saga;
mod sgd;
mod subsets;
mod svrg;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use full::Full;
pub use growing_batch::{Draw, GrowingBatch, Growth, GrowthSettings};
pub use saga::Saga;
pub use sgd::Sgd;
pub use subsets::{Partition, Sampling, SubsetSettings, Subsets};
pub use svrg::{Svrg, svrg_round};

use crate::field::{Field, State};
use crate::objective::DataTerm;
use crate::{Real, Result};

/// The values of `solver.gradient`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Gradient {
    Full,
    Sgd,
    Sag,
    Saga,
    Svrg,
    Lsvrg,
    GrowingBatch,
}

/// Methods that take the data term are collective.
pub trait Estimator<T: Real>: State<T> {
    /// Takes up the data term's current stage. On a resume it comes before the state is restored.
    fn enter(&mut self, term: &DataTerm<T>);

    /// Draws the sample for the next step.
    fn draw(&mut self, term: &mut DataTerm<T>);

    /// The blocks of the current draw.
    fn blocks(&self) -> &[usize];

    /// Estimates the gradient at `x` from the current draw, and returns the value of the function
    /// that was sampled. An estimator with a memory learns from it, so call it once a draw.
    fn evaluate(&mut self, term: &mut DataTerm<T>, x: &Field<T>, gradient: &mut Field<T>) -> Result<f64>;

    /// The factor that makes the loss on [`Estimator::blocks`] an estimate of the whole.
    fn scale(&self) -> f64;

    /// Whether the current draw is the true data term.
    fn is_exact(&self) -> bool;

    /// A constant L for which the step 1 / L is safe.
    fn lipschitz(&mut self, term: &mut DataTerm<T>, x: &Field<T>, metric: Option<&Field<T>>) -> Result<f64>;

    /// Steps in one round of the data. Momentum is applied between rounds.
    fn round(&self) -> usize {
        1
    }

    /// The sampled function alone, for line searches.
    fn value(&mut self, term: &mut DataTerm<T>, x: &Field<T>) -> Result<f64> {
        Ok(self.scale() * term.evaluate(x, self.blocks(), None)?)
    }
}

/// Measures the subsets, and returns the largest curvature of an unbiased estimate from one.
fn subset_lipschitz<T: Real>(
    subsets: &mut Subsets,
    term: &mut DataTerm<T>,
    x: &Field<T>,
    metric: Option<&Field<T>>,
) -> Result<f64> {
    subsets.measure(|blocks| term.lipschitz(x, blocks, metric))?;
    Ok(subsets.largest_scaled_curvature())
}
