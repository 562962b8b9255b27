//! Solvers, estimators, regularisers, monitoring and sweeps, on one small CT problem.

#[path = "../support/mod.rs"]
mod support;

mod combinations;
mod denoise;
mod identities;
mod monitoring;
mod sweep;

use resolvent::config::Config;
use resolvent::job::{Job, Settings, registered};
use resolvent::parallel::Comm;
use resolvent::physics::AnyProblem;

/// An array of the fixture, as a config names it.
fn fixture(name: &str) -> String {
    format!("{}:/{name}", support::project("tests/fixtures/toolbox/optima.h5").display())
}

fn fixture_values(name: &str) -> Vec<f64> {
    support::Output(hdf5::File::open(support::project("tests/fixtures/toolbox/optima.h5")).unwrap()).values(name)
}

/// 50 views in 12 subsets, which are thus of unequal size.
fn base_config() -> String {
    format!(
        r#"regulariser = []
           problem = {{ kind = "ct", data = "{}", angles_deg = {{ start = 1, step = 3.6, count = 50 }}, centre = 11.5 }}
           solution = {{ shape = [16, 16], initial = 0, padding = 0 }}
           subsets.count = 12
           stop.tolerance = 0"#,
        fixture("data/noisy")
    )
}

/// The job that the base config gives with these overrides, which blanks part. `@name` is an array
/// of the fixture.
fn job(overrides: &str) -> resolvent::Result<Job<f32>> {
    let overrides: Vec<_> = overrides.split_whitespace().map(|item| item.replace('@', &fixture(""))).collect();
    let config = Config::parse(&base_config(), "job.toml".as_ref(), &overrides)?;
    match Settings::read(&config)?.problem(&config, &Comm::solo(), false, registered)? {
        AnyProblem::Single(problem) => Job::new(&config, problem),
        AnyProblem::Double(_) => panic!("CT runs in single precision"),
    }
}

fn started(overrides: &str) -> Job<f32> {
    let mut job = job(overrides).unwrap();
    job.start().unwrap();
    job
}
