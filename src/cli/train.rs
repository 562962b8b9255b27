//! `resolvent train`

use std::time::Instant;

use super::WritingArguments;
use super::progress::{Progress, Signalled};
use crate::job::StopReason;
use crate::parallel::Comm;
use crate::{Result, train};

pub(super) fn execute(arguments: &WritingArguments, comm: &Comm, started: Instant, signalled: Signalled) -> Result<u8> {
    let options = arguments.replace.options(started);
    let (outcome, weights) =
        train::train(&arguments.config.load(comm)?, comm, options, &mut Progress::new(comm, signalled))?;
    let (file, weights) = (outcome.file.display(), weights.display());
    match outcome.reason {
        StopReason::Passes if outcome.was_finished => {
            tracing::info!("{file} already holds the finished training; --restart discards it")
        }
        StopReason::Passes => tracing::info!("wrote {file}, and the weights to {weights}"),
        StopReason::NonFinite => tracing::error!(
            "error: the training loss is no longer finite; lower train.learning_rate. {file} holds the last good step"
        ),
        reason => tracing::info!("checkpointed ({}) in {file}; the same command resumes", reason.name()),
    }
    Ok(outcome.reason.exit_status())
}
