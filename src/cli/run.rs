//! `resolvent run`

use std::time::Instant;

use super::WritingArguments;
use super::progress::{Progress, Signalled};
use crate::Result;
use crate::job::{self, StopReason};
use crate::parallel::Comm;

pub(super) fn execute(arguments: &WritingArguments, comm: &Comm, started: Instant, signalled: Signalled) -> Result<u8> {
    let options = arguments.replace.options(started);
    let config = arguments.config.load(comm)?;
    let outcome = job::run(&config, comm, options, &mut Progress::new(comm, signalled))?;
    let (file, passes) = (outcome.file.display(), outcome.history.last("passes").unwrap_or(0.0));
    match outcome.reason {
        reason if outcome.was_finished => tracing::info!(
            "{file} already holds the finished run ({}); change [stop] to go on, or pass --restart",
            reason.name()
        ),
        StopReason::Converged => tracing::info!("converged after {passes:.1} passes; wrote {file}"),
        StopReason::Passes => tracing::info!("stopped at the limit of passes, {passes:.1}; wrote {file}"),
        StopReason::NonFinite => tracing::error!(
            "error: the objective is no longer finite after {passes:.1} passes, so the steps are too long or the data too large; \
                 {file} holds the last checkpoint, if there was one"
        ),
        StopReason::LineSearch => tracing::error!(
            "error: the line search failed far from a solution after {passes:.1} passes; wrote {file}. `resolvent check --derivatives` tests the gradient"
        ),
        reason => tracing::info!(
            "checkpointed ({}) after {passes:.1} passes in {file}; the same command resumes",
            reason.name()
        ),
    }
    let objectives = outcome.history.column("objective").filter(|_| outcome.history.column("stage").is_none());
    if let Some([first, .., last]) = objectives
            && *last > 10.0 * first.abs()
            // A network does not minimise the objective.
            && !config.has("solver.weights")
    {
        tracing::warn!(
            "warning: the objective rose from {first:.3e} to {last:.3e}, so the solution is worse than the start"
        );
    }
    Ok(outcome.reason.exit_status())
}
