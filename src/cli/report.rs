//! `resolvent report`

use std::path::PathBuf;

use super::named_after;
use crate::parallel::Comm;
use crate::{Result, report};

#[derive(clap::Args)]
pub struct Arguments {
    /// Result files; several are overlaid
    #[arg(required = true, value_name = "RESULT.h5")]
    results: Vec<PathBuf>,
    /// An .html or .png file [default: STEM.report.html, after the first result]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Arguments {
    pub fn execute(&self, comm: &Comm) -> Result<u8> {
        let path = self.output.clone().unwrap_or_else(|| named_after(&self.results[0], "report.html"));
        comm.on_root(|| report::write(&self.results, &path))?;
        tracing::info!("wrote {}", path.display());
        Ok(0)
    }
}
