//! Preconditioners for emission tomography.

use super::metric::Metric;
use super::{Context, SolverSettings};
use crate::objective::Objective;
use crate::{Real, Result, refuse};

/// The values of `solver.preconditioner` that this file builds.
pub const NAMES: [&str; 2] = ["em", "emission"];

pub fn metric<T: Real>(
    name: &str,
    _settings: &mut SolverSettings,
    _objective: &mut Objective<T>,
    _context: &Context<'_>,
) -> Result<Metric<T>> {
    refuse!(at "solver.preconditioner", "{name} is not supported yet")
}
