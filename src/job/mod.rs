//! A config becomes a problem and a solver, and one loop runs them: stop, record, checkpoint.

mod assemble;
mod auto_weight;
mod check;
pub(crate) mod checkpoint;
mod clock;
mod convergence;
mod drive;
mod held_out;
pub(crate) mod identity;
mod lock;
mod memory;
pub(crate) mod metrics;
mod monitor;
pub(crate) mod output;
pub(crate) mod result_file;
mod resume;
mod reuse;
mod run;
mod running;
mod scale_fit;
mod settings;
mod simulate;
mod spread;
mod ssim;
mod start;
mod stream;
pub mod sweep;
mod weight_search;

pub use crate::formats::history::History;
pub use assemble::Job;
pub use auto_weight::AutoWeightSettings;
pub use check::{Derivatives, Findings, check};
pub(crate) use clock::Clock;
pub(crate) use convergence::Convergence;
pub use drive::{Observer, Quiet, StopReason};
pub use held_out::HeldOut;
pub use output::Replace;
pub use reuse::Blank;
pub use run::{Options, Outcome, run, run_with};
pub use settings::{Interval, OutputSettings, ParallelSettings, Settings, StopSettings, registered};
pub use simulate::{SimulateSettings, simulate};
pub use ssim::ssim;
pub use sweep::Sweep;

/// Runs `work` with the log off: a sweep or a tuning makes too many jobs for each to have its say.
pub(crate) fn quietly<R>(work: impl FnOnce() -> R) -> R {
    tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), work)
}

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
