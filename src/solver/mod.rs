//! Optimisation methods. Each is one step; the job owns the loop.

mod balance;
mod cgls;
mod choice;
mod conjugate_gradient;
mod direct;
pub mod emission;
mod lbfgs;
mod line_search;
pub mod metric;
mod momentum;
mod network;
mod newton_cg;
mod prox_accuracy;
mod proximal_gradient;
mod settings;
mod spdhg;
mod split_bregman;
mod step_rule;
mod validity;

pub use choice::{Context, build, complete};
pub use conjugate_gradient::ConjugateGradient;
pub use settings::{Method, SolverSettings};

use crate::field::{Field, State};
use crate::objective::Objective;
use crate::{Real, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Continue,
    /// No further step can do better, to rounding.
    Converged,
    /// A line search failed far from a solution.
    Stuck,
}

/// Every rank runs the same steps, and branches only on numbers that all of them share.
pub trait Solver<T: Real>: State<T> {
    /// The point that steps start from, for a job to put the initial solution in.
    fn point_mut(&mut self) -> &mut Field<T>;

    fn solution(&self) -> &Field<T>;

    /// Takes up the objective's current stage. On a resume it comes before the state is restored.
    fn enter(&mut self, _objective: &Objective<T>) {}

    /// Starts afresh from the current point, and measures what the step sizes need.
    fn begin(&mut self, objective: &mut Objective<T>) -> Result<()>;

    /// The loss's scale or a weight has changed: drops cached values and curvature.
    fn forget(&mut self) {}

    fn step(&mut self, objective: &mut Objective<T>) -> Result<Progress>;

    /// Whether a round of steps has just ended on all the data, so that the distance moved since
    /// the last such moment says how near the solution is.
    fn is_settled(&self) -> bool {
        true
    }

    /// Whether nothing moves behind the solution either. A dual variable can still be unwinding
    /// while the solution sits on a bound.
    fn is_at_rest(&self) -> bool {
        true
    }

    /// The objective at the solution, if the last step found it anyway.
    fn value(&self) -> Option<f64> {
        None
    }
}
