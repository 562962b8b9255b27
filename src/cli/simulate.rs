//! `resolvent simulate`

use super::{ConfigArguments, ReplaceArguments};
use crate::parallel::Comm;
use crate::{Result, job};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    #[command(flatten)]
    replace: ReplaceArguments,
}

impl Arguments {
    pub fn execute(&self, comm: &Comm) -> Result<u8> {
        let file = job::simulate(&self.config.load(comm)?, comm, self.replace.choice())?;
        tracing::info!("wrote {}", file.display());
        Ok(0)
    }
}
