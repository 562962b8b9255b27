//! Known optima of public data sets.

#[path = "problems.rs"]
mod problems;

use self::problems::{A9A, CONLL, HOUSING, MNIST, Public};
use crate::objective_at;

/// Default settings stop at the optimum.
fn assert_solved(problem: &Public, tolerance: f64) -> Option<crate::support::Folder> {
    let folder = problem.folder()?;
    let output = folder.solve(1, "");
    assert_eq!(output.text("stop_reason"), "converged");
    assert!(problem.gap(output.last("objective")).abs() < tolerance, "{}", output.last("objective"));
    Some(folder)
}

#[test]
fn housing() {
    assert_solved(&HOUSING, 1e-8 / 14.8);
}

#[test]
fn a9a() {
    let Some(folder) = assert_solved(&A9A, 1e-7) else { return };
    let [full, growing, sgd] = ["full", "growing-batch", "sgd"].map(|gradient| {
        let output = folder.solve(1, &format!("solver.gradient={gradient} stop.passes=60"));
        [5.0, 60.0].map(|passes| objective_at(&output, passes))
    });
    assert!(growing[0] < full[0] && growing[1] < sgd[1], "{full:?} {growing:?} {sgd:?}");
}

#[test]
fn mnist() {
    assert_solved(&MNIST, 1e-6);
}

#[test]
fn conll_noun_phrases() {
    let Some(folder) = assert_solved(&CONLL, 1e-4) else { return };
    assert!(folder.open("job.result.h5").last("test_f1") > 0.939);
}
