//! `resolvent tune`

use std::time::Instant;

use super::progress::{Progress, Signalled};
use super::{WritingArguments, answer};
use crate::job::StopReason;
use crate::parallel::Comm;
use crate::{Result, tune};

pub(super) fn execute(arguments: &WritingArguments, comm: &Comm, started: Instant, signalled: Signalled) -> Result<u8> {
    let options = arguments.replace.options(started);
    let tuned = tune::tune(&arguments.config.load(comm)?, comm, options, &mut Progress::new(comm, signalled))?;
    let (file, config, trials) = (tuned.file.display(), tuned.config.display(), tuned.trials);
    answer(comm, &tuned.summary.join("\n"));
    match tuned.reason {
        StopReason::Passes if tuned.was_finished => {
            tracing::info!("{file} already holds the finished tuning; raise tune.trials to go on, or pass --restart")
        }
        _ if tuned.was_finished => {
            tracing::info!("{file} already holds the finished tuning; --restart discards it")
        }
        StopReason::Converged => tracing::info!("finished after {trials} trials; wrote {file} and {config}"),
        StopReason::Passes => tracing::info!("stopped at the limit of trials, {trials}; wrote {file} and {config}"),
        reason => {
            tracing::info!("checkpointed ({}) after {trials} trials in {file}; the same command resumes", reason.name())
        }
    }
    Ok(tuned.reason.exit_status())
}
