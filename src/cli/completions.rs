//! `resolvent completions`

use clap::CommandFactory;

use super::{Cli, answer};
use crate::Result;
use crate::parallel::Comm;

#[derive(clap::Args)]
pub struct Arguments {
    shell: clap_complete::Shell,
}

impl Arguments {
    pub fn execute(&self, comm: &Comm) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "resolvent", &mut script);
        answer(comm, &String::from_utf8_lossy(&script));
        Ok(0)
    }
}
