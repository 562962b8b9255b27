//! `resolvent report`

use std::path::PathBuf;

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
        let stem = self.results[0].file_stem().unwrap_or_default().to_string_lossy();
        let path =
            self.output.clone().unwrap_or_else(|| format!("{}.report.html", stem.trim_end_matches(".result")).into());
        comm.on_root(|| report::write(&self.results, &path))?;
        tracing::info!("wrote {}", path.display());
        Ok(0)
    }
}
