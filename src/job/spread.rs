//! Whether the data split spreads the solution over the ranks.
//!
//! On rank 0 alone, the regulariser and the solver's sweeps are serial, and with small subsets they are two
//! fifths of a step. In slabs they are shared, for somewhat more traffic.

use super::Settings;
use crate::Result;
use crate::config::Config;
use crate::field::Grid;
use crate::solver::SolverSettings;

/// The regularisers that work in slabs, and cost enough to be worth it.
const COSTLY: [&str; 4] = ["tv", "tgv", "wavelet", "relative-difference"];
const CHEAP: [&str; 2] = ["l1", "l2"];

/// It does not depend on the ranks, so that `check` can tell for any number.
pub fn is_wanted(config: &Config, settings: &Settings, grid: &Grid) -> Result<bool> {
    let kinds = config.regulariser_kinds();
    let count = |among: &[&str]| kinds.iter().filter(|kind| among.contains(&kind.as_str())).count();
    let needs_whole = SolverSettings::read(config)?.smoothing.is_some()
        || config.word("solver.preconditioner").is_some_and(|name| name == "petric");
    Ok(settings.parallel.spread.unwrap_or(true)
        && grid.shape.len() > 1
        && count(&COSTLY) > 0
        && count(&COSTLY) + count(&CHEAP) == kinds.len()
        && !needs_whole)
}
