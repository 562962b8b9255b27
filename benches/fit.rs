//! Regression and CRFs against liblinear, scikit-learn and CRFsuite, on one core.
//!
//! Our seconds run from the end of set-up, which reads the data, and include monitoring.

#[path = "../tests/fit/problems.rs"]
mod problems;
#[path = "support/mod.rs"]
mod timing;

use problems::{A9A, CONLL, HOUSING, MNIST, Public};
use serde_json::Value;
use timing::cli::{self as support, Folder, Output, project};
use timing::{header, peer, row, wanted};

const TARGETS: [f64; 2] = [1e-3, 1e-6];
/// Where Debian's dataset-fashion-mnist puts it.
const FASHION_FOLDER: &str = "/usr/share/datasets/fashion-mnist";
/// Its optimum is taken to be where our run converges.
const FASHION: Public = Public {
    config: "kind = 'regression'\ndata = '@/train-images-idx3-ubyte.gz'\nlabels = '@/train-labels-idx1-ubyte.gz'
intercept = false\n[loss]\nkind = 'multinomial'",
    weight: 60.0,
    optimum: f64::NAN,
};

/// The passes and the seconds at the first row where `column` passes the test.
fn reach(output: &Output, column: &str, test: impl Fn(f64) -> bool) -> (f64, f64) {
    let (passes, seconds) = (output.values("history/passes"), output.values("history/seconds"));
    let row = output.values(&format!("history/{column}")).into_iter().position(test);
    row.map_or((f64::INFINITY, f64::INFINITY), |row| (passes[row], seconds[row] - seconds[0]))
}

/// The quickest of the peers' runs that pass the test.
fn fastest(runs: &[Value], test: impl Fn(&Value) -> bool) -> (&str, Option<f64>) {
    let timed = runs.iter().filter(|run| test(run)).filter_map(|run| run["peer"].as_str().zip(run["wall_s"].as_f64()));
    timed.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(("peers", None), |(name, seconds)| (name, Some(seconds)))
}

fn logistic(name: &str, problem: &Public, case: &str) {
    let Some(folder) = problem.folder() else { return };
    let (output, peers) = (folder.solve(1, "output.history_every=1"), peer("RESOLVENT_PYTHON", "fit.py", case));
    for target in TARGETS {
        let (passes, ours) = reach(&output, "objective", |objective| problem.gap(objective) <= target);
        let (peer_name, theirs) = fastest(&peers, |run| run["target"] == target && run["reached"] == true);
        row(&format!("{name} to {target:e}, {passes} passes"), ours, peer_name, theirs, 2.0);
    }
}

fn fashion() {
    if !std::path::Path::new(FASHION_FOLDER).exists() {
        return eprintln!("skipped: install dataset-fashion-mnist");
    }
    let folder = FASHION.folder_with(FASHION_FOLDER);
    let output = folder.solve(1, "output.history_every=1");
    let best = output.last("objective");
    for target in TARGETS {
        let (passes, seconds) = reach(&output, "objective", |objective| objective / best - 1.0 <= target);
        println!("| Fashion-MNIST to {target:e} of {:.8}, {passes} passes | {seconds:.2} s | | | |", best / 6e4);
    }
}

fn chunking() {
    let Some(folder) = CONLL.folder() else { return };
    let (output, peers) = (folder.solve(1, "output.history_every=1"), peer("RESOLVENT_PYTHON", "fit.py", "crf"));
    let (peer_name, theirs) = fastest(&peers, |run| run["f1"].as_f64() >= Some(93.9));
    // F1 wavers, so the row that counts is the one after which it never falls back.
    let (scores, passes) = (output.values("history/test_f1"), output.values("history/passes"));
    let last_below = scores.iter().rposition(|&f1| f1 < 0.939).map_or(0.0, |row| passes[row]);
    for (how, (passes, ours)) in [
        ("first at", reach(&output, "test_f1", |f1| f1 >= 0.939)),
        ("staying at", reach(&output, "passes", |passes| passes > last_below)),
    ] {
        row(&format!("CoNLL-2000 {how} F1 93.9, {passes} passes"), ours, peer_name, theirs, 3.0);
    }
    let (passes, seconds) = reach(&output, "passes", |passes| passes == output.last("passes"));
    let (f1, loss, setup) =
        (100.0 * output.last("test_f1"), output.last("objective"), output.values("history/seconds")[0]);
    println!(
        "| CoNLL-2000 to the end, {passes} passes: F1 {f1:.2}, loss {loss:.2}, after {setup:.2} s of set-up | {seconds:.2} s | | | |"
    );
}

/// The gap to the optimum after some passes, early and late. SGD gets the best of its steps for each.
fn race(name: &str, folder: &Folder, optimum: f64, passes: [f64; 2], subsets: usize) {
    let gaps = |solver: &str| {
        let overrides =
            format!("solver.gradient={solver} stop.passes={} stop.tolerance=0 output.history_every=1", passes[1]);
        let output = folder.solve(1, &overrides);
        let (done, objectives) = (output.values("history/passes"), output.values("history/objective"));
        // A row comes with the first step that ends at or after a whole pass.
        passes.map(|passes| objectives[done.partition_point(|&done| done < passes + 0.99) - 1] / optimum - 1.0)
    };
    let steps = [1.0, 10.0, 100.0].map(|scale| gaps(&format!("sgd solver.step_scale={scale} subsets.count={subsets}")));
    let (full, growing) = (gaps("full"), gaps("growing-batch"));
    for (turn, passes) in passes.iter().enumerate() {
        let sgd = steps.iter().map(|gaps| gaps[turn]).fold(f64::INFINITY, f64::min);
        println!("| {name} | {passes} | {:.1e} | {:.1e} | {sgd:.1e} |", full[turn], growing[turn]);
    }
}

fn main() {
    header();
    if let Some(folder) = wanted("housing").then(|| HOUSING.folder()).flatten() {
        println!(
            "| Housing ridge, as a mean | {:.9} | {:.8} | | 1e-8 |",
            folder.solve(1, "").last("objective") / 404.0,
            HOUSING.optimum / 404.0
        );
    }
    let cases: [(&str, fn()); 4] = [
        ("a9a", || logistic("a9a", &A9A, "binary")),
        ("mnist", || logistic("MNIST-10k", &MNIST, "multinomial")),
        ("fashion", fashion),
        ("conll", chunking),
    ];
    cases.iter().filter(|(name, _)| wanted(name)).for_each(|(_, case)| case());
    if wanted("race") {
        println!("\n| Gap | Passes | Full L-BFGS | Growing batch | Best SGD |\n| --- | --- | --- | --- | --- |");
        // A step on the chain sweeps all its weights, so it gets fewer.
        for (name, problem, subsets) in [("a9a", A9A, 128), ("MNIST-10k", MNIST, 128), ("CoNLL-2000", CONLL, 16)] {
            problem.folder().iter().for_each(|folder| race(name, folder, problem.optimum, [5.0, 100.0], subsets));
        }
        let folder = Folder::with_job(&std::fs::read_to_string(project("configs/crf-grid.toml")).unwrap());
        let optimum = folder.solve(1, "stop.tolerance=1e-7").last("objective");
        race("Grid CRF", &folder, optimum, [1.0, 5.0], 128);
    }
}
