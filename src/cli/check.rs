//! `resolvent check`

use std::num::NonZero;

use super::{ConfigArguments, answer};
use crate::parallel::Comm;
use crate::train::Trainer;
use crate::{Error, Result, job, tune};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// The number of ranks to estimate the memory for
    #[arg(long)]
    ranks: Option<NonZero<usize>>,
    /// Also run the adjoint and Taylor tests
    #[arg(long)]
    derivatives: bool,
}

impl Arguments {
    pub fn execute(&self, comm: &Comm) -> Result<u8> {
        let ranks = self.ranks.map_or(comm.size(), usize::from);
        let mut config = self.config.load(comm)?;
        let has_data = config.has("problem.data") || config.has("simulate.truth");
        if config.has("tune") {
            let (line, first_example) = tune::plan(&config, comm)?;
            answer(comm, &line);
            // A config may leave its data to the examples, and a key that has no default to the tuning.
            if !has_data || job::Settings::read(&config.clone()).is_err() {
                config = first_example;
            }
        }
        if config.has("train") {
            let trainer = Trainer::new(&config.clone(), comm).map_err(|error| config.place(error))?;
            answer(comm, &trainer.plan().join("\n"));
            if !has_data {
                return Ok(0);
            }
        }
        let findings = job::check(&config, comm, ranks, self.derivatives)?;
        let [root, other] = findings.memory.map(|bytes| bytes as f64 / 1e6);
        let mut lines = findings.plan;
        lines.push(match ranks {
            1 => format!("memory on 1 rank: {root:.0} MB"),
            _ => format!(
                "memory on {ranks} ranks, {} split: {root:.0} MB on rank 0, {other:.0} MB on each other",
                format!("{:?}", findings.split).to_lowercase()
            ),
        });
        if let Some(derivatives) = &findings.derivatives {
            lines.extend(
                derivatives.adjoint_gap.map(|gap| format!("adjoint gap: {gap:.1e} (should be at rounding level)")),
            );
            lines.extend(
                derivatives
                    .taylor_order
                    .map(|order| format!("order of the Taylor remainder: {order:.2} (should be 2)")),
            );
        }
        answer(comm, &lines.join("\n"));
        if findings.derivatives.is_some_and(|derivatives| !derivatives.pass()) {
            Err(Error::run("the derivative tests failed"))
        } else {
            Ok(0)
        }
    }
}
