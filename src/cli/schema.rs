//! `resolvent schema`

use super::answer;
use crate::parallel::Comm;
use crate::{Result, schema};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the config reference instead
    #[arg(long)]
    markdown: bool,
}

impl Arguments {
    pub fn execute(&self, comm: &Comm) -> Result<u8> {
        answer(comm, &if self.markdown { schema::markdown() } else { format!("{:#}", schema::json()) });
        Ok(0)
    }
}
