//! Timing Resolvent and a peer in one run, and printing their ratio as a row of a Markdown table.
#![allow(dead_code, reason = "each benchmark uses a part of this")]

#[path = "../../tests/support/mod.rs"]
pub mod cli;

use std::process::Command;
use std::time::Instant;

/// Whether this case was asked for: `cargo bench --bench ct -- subsets` runs those that hold the word.
pub fn wanted(case: &str) -> bool {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    words.is_empty() || words.iter().any(|word| case.contains(word))
}

/// The least wall seconds of several runs.
pub fn best_of(runs: usize, mut work: impl FnMut()) -> f64 {
    let seconds = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..runs).map(seconds).fold(f64::INFINITY, f64::min)
}

/// Runs a script of `benches/peers` on one thread, and returns the JSON objects that it prints.
/// The variable `python` names the interpreter, else `RESOLVENT_PYTHON` does, else it is `python3`.
/// If the peer is not installed, it says so and returns nothing.
pub fn peer(python: &str, script: &str, arguments: &str) -> Vec<serde_json::Value> {
    let interpreter = std::env::var(python).or(std::env::var("RESOLVENT_PYTHON")).unwrap_or("python3".into());
    let mut command = Command::new(interpreter);
    command.arg(cli::project("benches/peers").join(script)).args(arguments.split_whitespace());
    command
        .env_remove("OPENBLAS_CORETYPE")
        .env_remove("OPENBLAS_L2_SIZE")
        .env("OMP_NUM_THREADS", "1")
        .env("OPENBLAS_NUM_THREADS", "1");
    let output = command.output().expect("Python can be started");
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or_default().to_owned();
        eprintln!("peer skipped: {script} {arguments}: {reason}");
    }
    String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

pub fn header() {
    println!("| Case | Resolvent | Peer | Ratio | Target |\n| --- | --- | --- | --- | --- |");
}

/// One row, from seconds. `target` is the least ratio that is wanted.
pub fn row(case: &str, ours: f64, peer_name: &str, theirs: Option<f64>, target: f64) {
    let Some(theirs) = theirs else {
        return println!("| {case} | {ours:.4} s | {peer_name}: skipped | | {target}x |");
    };
    let verdict = if theirs / ours >= target { "" } else { ", **missed**" };
    println!("| {case} | {ours:.4} s | {peer_name}: {theirs:.4} s | {:.2}x | {target}x{verdict} |", theirs / ours);
}
