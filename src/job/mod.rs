//! A config becomes a problem and a solver, and one loop runs them: stop, record, checkpoint.

mod assemble;
mod check;
mod checkpoint;
mod convergence;
mod drive;

mod identity;
mod memory;
mod metrics;
mod monitor;
mod output;
mod result_file;
mod run;
mod scale_fit;
mod settings;
mod simulate;
mod ssim;
mod start;
mod stream;
pub mod sweep;

pub use crate::formats::history::History;
pub use assemble::Job;
pub use check::{Derivatives, Findings, check};
pub use drive::{Observer, Quiet, StopReason};
pub use output::Replace;
pub use run::{Options, Outcome, run, run_with};
pub use settings::{OutputSettings, ParallelSettings, Settings, StopSettings, registered};
pub use simulate::{SimulateSettings, simulate};
pub use ssim::ssim;
pub use sweep::Sweep;

/// Evaluates `$body` with `$problem` bound to an [`crate::physics::AnyProblem`] of either precision.
macro_rules! in_either_precision {
    ($any:expr, $problem:ident => $body:expr) => {
        match $any {
            crate::physics::AnyProblem::Single($problem) => $body,
            crate::physics::AnyProblem::Double($problem) => $body,
        }
    };
}
use in_either_precision;
