//! `resolvent apply`

use crate::parallel::Comm;
use crate::{Result, refuse};

#[derive(clap::Args)]
pub struct Arguments {}

impl Arguments {
    pub fn execute(&self, _comm: &Comm) -> Result<u8> {
        refuse!("apply is not supported yet")
    }
}
