//! Forward models. A physics predicts blocks of data and pulls derivatives back; it knows nothing
//! of solvers, and under the data split nothing of ranks.

mod boxcar;
pub mod crf;
pub mod ct;
mod defaults;
pub mod denoise;
pub mod emission;
mod linear;
mod model;
pub mod mri;
pub mod pet;
pub mod phantom;
mod problem;
mod registry;
pub mod regression;
pub mod seismic;
mod setup;
pub mod spect;

use std::ops::Range;

pub use linear::{BATCH_ENTRIES, Fused, Linear};
pub use model::Model;
pub use problem::{AnyProblem, Attachment, Contents, Description, Kind, Plain, Problem};
pub use registry::{KINDS, Registration, registration};
pub use setup::{Setup, SolutionSettings};

use crate::field::Data;
use crate::loss::Loss;
use crate::random::Generator;
use crate::{Real, Result, refuse};

/// The data that a prediction is measured against, and how.
#[derive(Clone, Copy)]
pub struct Fit<'a, T> {
    pub data: &'a Data<T>,
    pub loss: &'a dyn Loss<T>,
}

/// Takes some blocks and their predictions, one after another, and overwrites the predictions with
/// what is to be pulled back: the loss's derivative, or its change since a snapshot.
pub type Respond<'a, T> = &'a mut dyn FnMut(&[usize], &mut [T]);

/// A forward model F. A linear one implements [`Linear`] instead, and gets this from [`Fused`].
///
/// Under the data split `x` is the whole solution and `blocks` are this rank's, perhaps none. Under
/// the slab split `x` is this rank's slab, every rank gets all the blocks, and predictions are this
/// rank's pieces of them. Blocks come in increasing order. Outputs in solution space are added to.
pub trait Physics<T: Real> {
    /// Predicts `blocks`, in as many batches as suit, hands each batch to `respond`, and adds the
    /// Jacobian's transpose times the response to `gradient`. It is one call so that a physics can
    /// keep factors and wavefields between the two halves.
    fn evaluate(
        &mut self,
        x: &[T],
        blocks: &[usize],
        fit: Fit<'_, T>,
        respond: Respond<'_, T>,
        gradient: Option<&mut [T]>,
    ) -> Result<()>;

    /// Adds J' C J `direction` to `out`, where J is the Jacobian at `x` and C is [`Loss::curve`].
    fn gauss_newton(
        &mut self,
        _x: &[T],
        _direction: &[T],
        _blocks: &[usize],
        _fit: Fit<'_, T>,
        _out: &mut [T],
    ) -> Result<()> {
        refuse!("this physics has no Jacobian product; use solver.method = \"lbfgs\", or solver.step_rule = \"armijo\"")
    }

    /// The separate forward and adjoint operators, if F is linear.
    fn linear(&mut self) -> Option<&mut dyn Linear<T>> {
        None
    }

    /// Adds a cheap stand-in for the diagonal of the Gauss-Newton matrix to `out`.
    fn curvature_diagonal(&mut self, _x: &[T], _blocks: &[usize], _fit: Fit<'_, T>, _out: &mut [T]) -> Result<()> {
        refuse!(at "solver.preconditioner", "this kind of problem has no pseudo-Hessian")
    }

    /// Announces a new sample, the `draw`-th of the run, to a physics that is itself random.
    /// `None` asks for the exact model again, as monitoring does.
    fn redraw(&mut self, _draw: Option<u64>) {}

    /// Draws `size` of `blocks` in a way that shares costly set-up, in place of a plain random
    /// draw. Each block must be equally likely, and the draw must not depend on the rank.
    fn sample(&self, _blocks: Range<usize>, _size: usize, _random: &mut Generator) -> Option<Vec<usize>> {
        None
    }
}
