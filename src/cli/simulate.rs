//! `resolvent simulate`

use super::WritingArguments;
use crate::parallel::Comm;
use crate::{Result, job};

pub(super) fn execute(arguments: &WritingArguments, comm: &Comm) -> Result<u8> {
    let file = job::simulate(&arguments.config.load(comm)?, comm, arguments.replace.choice())?;
    tracing::info!("wrote {}", file.display());
    Ok(0)
}
