//! Every solver with every estimator and regulariser, against optima from CVXPY.

use crate::support::{Folder, rank_counts, relative_error};
use crate::{base_config, fixture_values, job, started};

const BOX: &str = "solution.lower=0 solution.upper=1.1";
const TV: &str = "regulariser=[{kind='tv',weight=1}]";
const SMOOTHED: &str = "regulariser=[{kind='tv',weight=1,smoothing=0.1}]";

/// The problems that `make_optima.py` solves, by the name of their optimum.
fn problems() -> Vec<(&'static str, String)> {
    let haar = "kind='wavelet',family='haar',levels=2";
    vec![
        ("l2", "regulariser=[{kind='l2',weight=5}]".into()),
        ("bounds", format!("regulariser=[{{kind='l2',weight=5}}] {BOX}")),
        ("l1", "regulariser=[{kind='l1',weight=3},{kind='l2',weight=2}]".into()),
        ("tv", TV.into()),
        ("smoothed", format!("{SMOOTHED} {BOX}")),
        ("anisotropic", format!("regulariser=[{{kind='tv',weight=1,isotropic=false}}] {BOX}")),
        ("tgv", "regulariser=[{kind='tgv',weight=1}]".into()),
        ("wavelet", format!("regulariser=[{{{haar},weight=2}},{{kind='l2',weight=2}}]")),
        (
            "several",
            format!(
                "regulariser=[{{kind='tv',weight=0.5}},{{{haar},weight=1}},{{kind='l1',weight=1}},{{kind='l2',weight=1}}] {BOX}"
            ),
        ),
        ("weights", format!("{SMOOTHED} loss.weights=@data/weights")),
        ("huber", format!("{SMOOTHED} {BOX} loss.kind=huber loss.scale=0.2")),
        ("absolute", format!("regulariser=[{{kind='tv',weight=4}}] {BOX} loss.kind=l1")),
        (
            "poisson",
            format!("{SMOOTHED} loss.kind=poisson problem.data=@data/counts solution.lower=0.1 solution.initial=0.5"),
        ),
    ]
}

const GRADIENTS: [&str; 7] = ["full", "sgd", "sag", "saga", "svrg", "lsvrg", "growing-batch"];
const METHODS: [&str; 10] =
    ["ista", "fista", "pd3o", "lbfgs", "newton-cg", "cgls", "pdhg", "ladmm", "split-bregman", "spdhg"];

/// Every method with every gradient, valid or not.
fn solvers() -> Vec<String> {
    let pairs = METHODS
        .iter()
        .flat_map(|method| GRADIENTS.map(|gradient| format!("solver.method={method} solver.gradient={gradient}")));
    pairs.chain(["solver.method=spdhg".into()]).collect()
}

/// The mathematics of which combinations work, stated apart from the program's own rules.
fn is_valid(solver: &str, problem: &str) -> bool {
    let word = |key: &str| solver.split(' ').find_map(|item| item.strip_prefix(key)).unwrap_or_default();
    let (method, gradient) = (word("solver.method="), word("solver.gradient="));
    let is_smooth = ["l2", "bounds", "smoothed", "weights", "huber", "poisson"].contains(&problem);
    match method {
        "ista" | "fista" => problem != "absolute",
        "pd3o" => problem != "absolute" && gradient != "growing-batch",
        "lbfgs" if problem == "l1" => ["full", "growing-batch"].contains(&gradient),
        "lbfgs" | "newton-cg" => is_smooth && ["full", "growing-batch"].contains(&gradient),
        "cgls" => problem == "l2" && gradient == "full",
        "pdhg" | "ladmm" => gradient == "full",
        "split-bregman" => gradient == "full" && !["absolute", "poisson"].contains(&problem),
        _ => gradient.is_empty(),
    }
}

/// The passes that it takes to come within `tolerance` of an optimum, or the distance left at `ceiling`.
fn passes_to(overrides: &str, optimum: &str, tolerance: f64, ceiling: f64) -> Result<f64, f64> {
    let (mut job, optimum) = (started(&format!("{overrides} stop.passes={ceiling}")), fixture_values(optimum));
    loop {
        let distance = relative_error(job.solver.solution().unknowns(), &optimum);
        if distance < tolerance {
            return Ok(job.passes());
        }
        if job.finished().is_some() || !job.step().unwrap() {
            return Err(distance);
        }
    }
}

/// Runs every case, and reports all the misses together.
fn assert_all_reach(cases: impl IntoIterator<Item = (String, &'static str, f64, f64)>) {
    let mut misses = Vec::new();
    for (overrides, optimum, tolerance, ceiling) in cases {
        match passes_to(&overrides, optimum, tolerance, ceiling) {
            Ok(passes) => println!(
                "{optimum:12} {passes:6.0} of {ceiling:5}  {}",
                overrides.split(" regulariser").next().unwrap()
            ),
            Err(distance) => misses.push(format!("{optimum}: {distance:.1e} away after {ceiling} passes: {overrides}")),
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

/// The distance to reach, and the passes allowed. Plain SGD never settles.
fn goal(solver: &str) -> (f64, f64) {
    let ceilings = [
        ("=lbfgs", 100.0),
        ("=cgls", 50.0),
        ("=newton-cg", 200.0),
        ("=spdhg", 250.0),
        ("=fista", 300.0),
        ("=sa", 400.0),
        ("svrg", 250.0),
    ];
    let ceiling = ceilings.iter().find(|(word, _)| solver.contains(word)).map_or(1500.0, |(_, ceiling)| *ceiling);
    if solver.contains("=sgd") { (3e-2, 200.0) } else { (1e-3, ceiling) }
}

#[test]
fn every_valid_combination_reaches_the_optimum() {
    let problems = problems();
    let cases = solvers().into_iter().flat_map(|solver| {
        let ((tolerance, ceiling), valid) =
            (goal(&solver), problems.iter().filter(|(name, _)| is_valid(&solver, name)).collect::<Vec<_>>());
        valid.into_iter().map(move |(name, problem)| (format!("{solver} {problem}"), *name, tolerance, ceiling))
    });
    assert_all_reach(cases);
}

#[test]
fn every_invalid_combination_is_refused_with_one_that_works() {
    for solver in solvers() {
        for (name, problem) in problems().iter().filter(|(name, _)| !is_valid(&solver, name)) {
            let error = job(&format!("{solver} {problem}"))
                .err()
                .unwrap_or_else(|| panic!("{solver} was let through on {name}"));
            assert!(error.key.unwrap().starts_with("solver.") && error.message.contains("use "), "{}", error.message);
        }
    }
    for method in ["spdhg", "pdhg", "ladmm", "split-bregman"] {
        let error = job(&format!("solver.method={method} loss.kind=student-t")).err().unwrap();
        assert!(error.message.contains("convex") && error.message.contains("use fista"), "{error}");
    }
}

#[test]
fn the_default_solver_reaches_every_optimum_and_its_objective() {
    let file = hdf5::File::open(crate::support::project("tests/fixtures/toolbox/optima.h5")).unwrap();
    for (name, problem) in problems() {
        let mut job = started(&format!("{problem} stop.tolerance=1e-4 stop.passes=2000"));
        while job.finished().is_none() {
            job.step().unwrap();
        }
        let distance = relative_error(job.solver.solution().unknowns(), &fixture_values(name));
        assert!(distance < 3e-4 && job.passes() < 2000.0, "{name}: {distance:.1e} away after {} passes", job.passes());
        let expected: f64 = file.dataset(name).unwrap().attr("objective").unwrap().read_scalar().unwrap();
        let objective = job.objective.value(job.solver.solution()).unwrap();
        assert!((objective / expected - 1.0).abs() < 1e-3, "{name}: {objective} against {expected}");
    }
}

/// Step rules, preconditioners, batches, partitions and orders, none of which may move the optimum.
fn variants() -> Vec<String> {
    let mut variants: Vec<String> = [
        "method=ista step_rule=armijo",
        "method=fista step_rule=armijo",
        "method=ista step_rule=barzilai-borwein",
        "method=ista gradient=svrg step_rule=barzilai-borwein",
        "method=ista gradient=saga step_rule=decreasing decay=0.001",
        "method=ista gradient=svrg average=true",
        "method=fista preconditioner=sensitivity",
        "method=fista gradient=svrg preconditioner=adaptive-sensitivity",
        &format!("method=fista preconditioner={}", ramp()),
        "method=lbfgs preconditioner=sensitivity smoothing=0.5",
        "method=spdhg preconditioner=sensitivity",
        "method=ladmm preconditioner=sensitivity",
        "method=newton-cg curvature_fraction=0.2",
        "method=lbfgs gradient=growing-batch batch.growth=linear",
        "method=lbfgs gradient=growing-batch batch.growth=variance",
        "method=lbfgs gradient=growing-batch batch.draw=deterministic",
        "method=fista gradient=growing-batch batch.draw=with-replacement",
    ]
    .map(|keys| format!("solver.{}", keys.replace(' ', " solver.")))
    .into();
    for sampling in ["cyclic", "uniform", "shuffle", "shuffle-once", "herman-meyer", "importance"] {
        variants.push(format!("solver.method=ista solver.gradient=svrg subsets.sampling={sampling}"));
    }
    for partition in ["contiguous", "random"] {
        variants.push(format!(
            "solver.method=fista solver.gradient=saga subsets.partition={partition} subsets.sampling=importance"
        ));
        variants.push(format!("solver.method=spdhg subsets.partition={partition} subsets.sampling=importance"));
    }
    variants
}

/// A user's diagonal, which varies fourfold.
fn ramp() -> String {
    format!("{:?}", vec![(5..21).collect::<Vec<_>>(); 16]).replace(' ', "")
}

#[test]
fn no_variant_moves_the_optimum() {
    assert_all_reach(
        variants().into_iter().map(|variant| (format!("{variant} {SMOOTHED} {BOX}"), "smoothed", 1e-3, 200.0)),
    );
}

#[test]
fn incremental_gradients_come_near_and_averaging_comes_nearer() {
    let sgd = format!("solver.method=ista solver.gradient=sgd {SMOOTHED} {BOX}");
    assert_all_reach(
        ["cyclic", "uniform"].map(|order| (format!("subsets.sampling={order} {sgd}"), "smoothed", 2e-2, 300.0)),
    );
    let distance = |average| {
        passes_to(
            &format!("{sgd} subsets.sampling=uniform solver.step_rule=constant solver.average={average}"),
            "smoothed",
            0.0,
            100.0,
        )
        .unwrap_err()
    };
    assert!(distance(true) < distance(false), "{} against {}", distance(true), distance(false));
}

#[test]
fn sirt_minimises_row_weighted_least_squares_and_its_kin_solve_consistent_data() {
    let rows = format!("regulariser=[{{kind='tv',weight=0.1}}] {BOX}");
    let consistent = "problem.data=@data/clean solution.lower=0";
    assert_all_reach([
        (format!("solver.method=sirt {rows}"), "rows", 1e-3, 1000.0),
        (format!("solver.method=sirt solver.gradient=svrg {rows}"), "rows", 1e-3, 200.0),
        (format!("solver.method=os-sirt {consistent}"), "truth", 1e-3, 3000.0),
        (format!("solver.method=kaczmarz subsets.count=50 {consistent}"), "truth", 1e-3, 800.0),
    ]);
}

#[test]
fn every_solver_resumes_bit_for_bit_and_agrees_between_ranks() {
    let folder = Folder::with_job(&base_config());
    let valid = solvers().into_iter().filter(|solver| is_valid(solver, "smoothed")).chain(variants());
    let mut cases: Vec<_> = valid.map(|solver| format!("{solver} {SMOOTHED} {BOX}")).collect();
    cases.push("solver.method=cgls".into());
    cases.extend(["sirt", "os-sirt", "kaczmarz"].map(|method| format!("solver.method={method} {TV}")));
    cases.push(format!("loss.kind=student-t {TV}"));
    cases.push("regulariser=[{kind='tgv',relative_weight=1e-3}] solution.initial=fbp".into());
    for case in cases {
        let whole = folder.solve(1, &format!("{case} stop.passes=12"));
        let (solution, objectives) = (whole.solution(), whole.values("history/objective"));
        drop(whole);
        folder.solve(1, &format!("{case} stop.passes=5.3"));
        folder.succeed(1, &format!("run job.toml {case} stop.passes=12"));
        let resumed = folder.open("job.result.h5");
        assert!(
            resumed.solution() == solution && resumed.values("history/objective") == objectives,
            "{case} resumed differently"
        );
        drop(resumed);
        for &ranks in rank_counts(&[3]) {
            let difference =
                relative_error(&folder.solve(ranks, &format!("{case} stop.passes=12")).solution(), &solution);
            assert!(difference < 1e-4, "{case} differs by {difference:.1e} on {ranks} ranks");
        }
    }
}
