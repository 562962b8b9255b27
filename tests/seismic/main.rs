//! Seismic full-waveform inversion, from the solver up to the command line.

#[path = "../support/mod.rs"]
mod support;

mod derivatives;
mod inversion;
mod refusals;
mod segy;
mod solver;
mod waves;

use std::path::Path;

use num_complex::Complex64;
use resolvent::config::Config;
use resolvent::job::{Job, Settings};
use resolvent::parallel::Comm;
use resolvent::physics::{AnyProblem, seismic};

/// A small inversion of the built-in earth, with sources and receivers off the grid.
const SMALL: &str = r#"
[problem]
kind = "seismic"
frequencies_hz = [4, 7]
sources_m = { x = { first = 55, last = 1500, count = 18 }, z = 33 }
receivers_m = { x = { first = 12, last = 1590, count = 40 }, z = 47 }
absorbing_cells = 8
[simulate]
truth = "faulted"
[solution]
shape = [21, 41]
spacing = 40.0
initial = "trend"
[stop]
passes = 6
[parallel]
threads = 1
"#;

/// [`SMALL`] with these overrides, started and ready to evaluate.
fn small_job(overrides: &str) -> Job<f32> {
    let overrides: Vec<_> = overrides.split_whitespace().map(String::from).collect();
    let config = Config::parse(SMALL, Path::new("job.toml"), &overrides).unwrap();
    let problem = Settings::read(&config).unwrap().problem(&config, &Comm::solo(), true, seismic::REGISTRATION.build);
    let AnyProblem::Single(problem) = problem.unwrap() else { panic!("seismic problems are in single precision") };
    let mut job = Job::new(&config, problem).unwrap();
    job.start().unwrap();
    job
}

fn complex(pairs: &[f64]) -> Vec<Complex64> {
    bytemuck::cast_slice(pairs).to_vec()
}

fn complex_error(a: &[Complex64], b: &[Complex64]) -> f64 {
    support::relative_error::<f64, f64>(bytemuck::cast_slice(a), bytemuck::cast_slice(b))
}

/// The model's error at the end of a run, over that at its start.
fn error_ratio(result: &support::Output) -> f64 {
    result.last("error") / result.values("history/error")[0]
}
