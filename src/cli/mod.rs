//! The command line: one file a command, and the only code that prints. Only rank 0 does.

mod apply;
mod check;
mod completions;
mod init;
mod progress;
mod report;
mod run;
mod schema;
mod simulate;
mod sweep;
mod train;
mod tune;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Args, Parser, Subcommand};

use crate::Result;
use crate::config::Config;
use crate::error::Fault;
use crate::job::{Options, Replace};
use crate::parallel::{Comm, World, queue};

/// An MPI-parallel solver for large inverse problems.
///
/// The same command works alone, under mpirun and under srun. Exit status: 0 finished,
/// 75 checkpointed (run it again), 1 failed, 2 bad config or input.
#[derive(Parser)]
#[command(name = "resolvent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Solve, into STEM.result.h5. Given again, it resumes
    Run(WritingArguments),
    /// Apply the forward model to simulate.truth, into STEM.data.h5
    Simulate(WritingArguments),
    /// Read every input, and print the problem and the memory per rank
    Check(check::Arguments),
    /// Run every combination of some values, into STEM.sweep/
    Sweep(sweep::Arguments),
    /// Learn parameters from examples, into STEM.tune.h5 and STEM.tuned.toml
    Tune(WritingArguments),
    /// Train a regulariser or a network, into STEM.train.h5 and STEM.safetensors
    Train(WritingArguments),
    /// Draw results as one HTML page, or as a PNG
    Report(report::Arguments),
    /// Apply a fitted regression or CRF to new data
    Apply(apply::Arguments),
    /// Print a commented config that runs
    Init(init::Arguments),
    /// Print the config's JSON Schema, for editors
    Schema(schema::Arguments),
    /// Print a shell's completion script
    Completions(completions::Arguments),
}

#[derive(Args)]
struct ConfigArguments {
    /// A TOML file
    config: PathBuf,
    /// Changes to it, such as solver.gradient=saga or regulariser.0.weight=1e-3
    #[arg(value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

impl ConfigArguments {
    fn load(&self, comm: &Comm) -> Result<Config> {
        comm.agree(Config::load(&self.config, &self.overrides))
    }
}

#[derive(Args)]
struct ReplaceArguments {
    /// Replace an output that holds a different run; still resume the same one
    #[arg(long)]
    overwrite: bool,
    /// Discard whatever the output holds
    #[arg(long)]
    restart: bool,
}

// Of a command that turns a config into one output file.
#[derive(Args)]
struct WritingArguments {
    #[command(flatten)]
    config: ConfigArguments,
    #[command(flatten)]
    replace: ReplaceArguments,
}

impl ReplaceArguments {
    fn choice(&self) -> Replace {
        match self {
            // Else each requeue would discard what the one before it had done.
            Self { restart: true, .. } if queue::is_requeued() => Replace::Different,
            Self { restart: true, .. } => Replace::Always,
            Self { overwrite: true, .. } => Replace::Different,
            _ => Replace::Never,
        }
    }

    fn options(&self, started: Instant) -> Options {
        Options { replace: self.choice(), started }
    }
}

/// STEM.`ending` in the working directory, for STEM.result.h5.
fn named_after(result: &Path, ending: &str) -> PathBuf {
    let stem = result.file_stem().unwrap_or_default().to_string_lossy();
    format!("{}.{ending}", stem.trim_end_matches(".result")).into()
}

/// Prints a command's answer from rank 0. A reader that has gone, such as `head`, is no error.
fn answer(comm: &Comm, text: &str) {
    if comm.is_root() {
        let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
    }
}

pub fn main() -> ExitCode {
    let started = Instant::now();
    // Outputs are replaced whole and need none of HDF5's locks, which fail on many cluster file
    // systems, and while a notebook has the file open for writing.
    const LOCKING: &str = "HDF5_USE_FILE_LOCKING";
    if std::env::var_os(LOCKING).is_none() {
        // SAFETY: the process has no other thread yet.
        unsafe { std::env::set_var(LOCKING, "FALSE") };
    }
    let parsed = Cli::try_parse();
    // Before MPI starts, so that an early signal already means "checkpoint" and not "die".
    let signalled = matches!(
        parsed,
        Ok(Cli { command: Command::Run(_) | Command::Sweep(_) | Command::Tune(_) | Command::Train(_) })
    )
    .then(progress::catch_signals)
    .unwrap_or_default();
    let world = World::join();
    let comm = world.as_ref().map_or(Comm::solo(), |world| world.comm().clone());
    let cli = match parsed {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = comm.is_root().then(|| usage.print());
            return ExitCode::from(usage.exit_code() as u8);
        }
    };
    if comm.is_root() {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .without_time()
            .with_target(false)
            .with_level(false)
            .init();
    }
    let outcome = world.as_ref().map_err(Clone::clone).and_then(|_| match cli.command {
        Command::Run(arguments) => run::execute(&arguments, &comm, started, signalled),
        Command::Simulate(arguments) => simulate::execute(&arguments, &comm),
        Command::Sweep(arguments) => arguments.execute(&comm, started, signalled),
        Command::Tune(arguments) => tune::execute(&arguments, &comm, started, signalled),
        Command::Train(arguments) => train::execute(&arguments, &comm, started, signalled),
        Command::Check(arguments) => arguments.execute(&comm),
        Command::Report(arguments) => arguments.execute(&comm),
        Command::Apply(arguments) => arguments.execute(&comm),
        Command::Init(arguments) => arguments.execute(&comm),
        Command::Schema(arguments) => arguments.execute(&comm),
        Command::Completions(arguments) => arguments.execute(&comm),
    });
    ExitCode::from(outcome.unwrap_or_else(|error| {
        tracing::error!("error: {error}");
        if error.fault == Fault::Input { 2 } else { 1 }
    }))
}
