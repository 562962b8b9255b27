//! `resolvent sweep`

use std::path::PathBuf;
use std::time::Instant;

use super::progress::Signalled;
use super::{ReplaceArguments, answer};
use crate::Result;
use crate::job::{Observer, Sweep};
use crate::parallel::Comm;

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file
    config: PathBuf,
    /// Keys with their values, such as subsets.count=10,20,50; a key with one value is an override
    #[arg(required = true, value_name = "KEY=A,B,C")]
    axes: Vec<String>,
    #[command(flatten)]
    replace: ReplaceArguments,
}

struct Signals(Signalled);

impl Observer for Signals {
    fn interrupts(&mut self) -> bool {
        self.0.load(std::sync::atomic::Ordering::Relaxed)
    }
}

/// This task's place in its Slurm array, and the number of places from the array's first to its last.
fn array_task() -> (usize, usize) {
    let variable = |name: &str| std::env::var(format!("SLURM_ARRAY_TASK_{name}")).ok()?.parse::<usize>().ok();
    let (Some(id), Some(first), Some(last)) = (variable("ID"), variable("MIN"), variable("MAX")) else { return (0, 1) };
    let step = variable("STEP").unwrap_or(1).max(1);
    (id.saturating_sub(first) / step, last.saturating_sub(first) / step + 1)
}

impl Arguments {
    pub fn execute(&self, comm: &Comm, started: Instant, signalled: Signalled) -> Result<u8> {
        let (sweep, task) = (comm.agree(Sweep::plan(&self.config, &self.axes))?, array_task());
        let status = sweep.execute(comm, task, self.replace.options(started), &mut Signals(signalled))?;
        comm.on_root(|| {
            let rows = sweep.rows();
            let table = sweep.table(&rows, |number| {
                if number == 0.0 || (0.1..1e4).contains(&number.abs()) {
                    format!("{number:.4}")
                } else {
                    format!("{number:.4e}")
                }
            });
            let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let widths: Vec<_> = (0..table[0].len()).map(width).collect();
            let line = |row: &Vec<String>| {
                row.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}")).collect::<Vec<_>>().join("  ")
            };
            answer(comm, &table.iter().map(line).collect::<Vec<_>>().join("\n"));
            for row in &rows {
                row.error.iter().for_each(|error| tracing::error!("{} failed: {error}", row.values.join(", ")));
            }
            sweep.summarise(&rows, task.0)
        })?;
        tracing::info!("the results, table.csv and report.html are in {}", sweep.folder.display());
        Ok(status)
    }
}
