//! Regression and conditional random fields.

#[path = "../support/mod.rs"]
mod support;

mod crf;
mod files;
mod numerics;
mod public;
mod regression;

use support::{Folder, Output, project};

/// A folder with this job and a copy of every fixture.
fn with_fixtures(job: &str) -> Folder {
    let folder = Folder::with_job(job);
    for entry in project("tests/fixtures/fit").read_dir().unwrap().flatten().filter(|entry| entry.path().is_file()) {
        std::fs::copy(entry.path(), folder.path(entry.file_name().to_str().unwrap())).unwrap();
    }
    folder
}

fn shipped(name: &str) -> Folder {
    Folder::with_job(&std::fs::read_to_string(project("configs").join(name)).unwrap())
}

/// What a peer found; see `make_fit_fixtures.py`.
fn answer<V: serde::de::DeserializeOwned>(name: &str) -> V {
    let answers: serde_json::Value = serde_json::from_str(include_str!("../fixtures/fit/answers.json")).unwrap();
    serde_json::from_value(answers[name].clone()).unwrap()
}

fn text(folder: &Folder, name: &str) -> String {
    std::fs::read_to_string(folder.path(name)).unwrap()
}

/// The objective in the last row of the history at or before these passes.
fn objective_at(output: &Output, passes: f64) -> f64 {
    output.values("history/objective")[output.values("history/passes").partition_point(|&done| done <= passes) - 1]
}

/// Stopping half way and resuming gives the same bits, and more ranks or threads the same to rounding.
fn assert_repeatable(folder: &Folder, overrides: &str, score: &str) {
    let overrides = format!("{overrides} stop.tolerance=0");
    let whole = folder.solve(1, &format!("{overrides} parallel.threads=1 stop.passes=6"));
    let (solution, scored) = (whole.solution(), whole.last(score));
    drop(whole);
    for (ranks, threads) in support::rank_counts(&[3]).iter().map(|&ranks| (ranks, 1)).chain([(1, 2)]) {
        let other = folder.solve(ranks, &format!("{overrides} parallel.threads={threads} stop.passes=6"));
        assert!(support::relative_error(&other.solution(), &solution) < 1e-7, "{ranks} ranks of {threads} threads");
        assert!((other.last(score) - scored).abs() < 1e-6);
    }
    folder.solve(1, &format!("{overrides} parallel.threads=1 stop.passes=3"));
    let resumed = folder.succeed(1, &format!("run job.toml {overrides} parallel.threads=1 stop.passes=6"));
    assert!(resumed.stderr.contains("resuming"));
    assert_eq!(folder.open("job.result.h5").solution(), solution);
}
