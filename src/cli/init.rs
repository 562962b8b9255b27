//! `resolvent init`

use std::path::PathBuf;

use super::answer;
use crate::Result;
use crate::parallel::Comm;
use crate::physics::{KINDS, registration};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(KINDS.iter().map(|kind| kind.name)))]
    kind: String,
    /// A data file to fill the config in from [default: a built-in phantom]
    data: Option<PathBuf>,
}

impl Arguments {
    pub fn execute(&self, comm: &Comm) -> Result<u8> {
        answer(comm, &comm.on_root(|| (registration(&self.kind)?.template)(self.data.as_deref()))?);
        Ok(0)
    }
}
