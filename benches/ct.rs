//! Parallel-beam CT against ASTRA, SciPy and FINUFFT.

mod support;

use resolvent::physics::ct::parallel::{Geometry, Projector};
use resolvent::simd::Level;
use support::cli::{Folder, relative_error};
use support::{best_of, peer, row, wanted};

const PYTHON: &str = "RESOLVENT_PYTHON";

/// Seconds for one forward and one back projection of `subset` of the views, evenly spread.
fn project(side: usize, slices: usize, views: usize, subset: usize) -> f64 {
    let angles = (0..views).map(|view| std::f64::consts::PI * view as f64 / views as f64).collect();
    let geometry = Geometry {
        shape: [side; 2],
        spacing: [1.0; 2],
        bins: side,
        pixel_size: 1.0,
        centre: (side - 1) as f64 / 2.0,
        angles,
    };
    let projector = Projector::new(&geometry, Level::current());
    let views: Vec<_> = (0..views).step_by(views / subset).collect();
    let volume: Vec<_> = (0..slices * side * side).map(|i| (i as f32).sin()).collect();
    let (mut sinogram, mut back) = (vec![0.0; subset * slices * side], volume.clone());
    let forward = best_of(10, || projector.forward(&volume, &views, &mut sinogram));
    let adjoint = best_of(10, || projector.back(&views, &sinogram, &mut back));
    let updates = (volume.len() * subset) as f64 / 1e9;
    eprintln!(
        "{side}^2 x {slices}, {subset} views: forward {:.1} GUPS, back {:.1} GUPS",
        updates / forward,
        updates / adjoint
    );
    forward + adjoint
}

fn projectors() {
    let cases = [
        ("projector 634^2, 800 views", (634, 1, 800, 800), "ASTRA", "astra-linear par2d 1", 20.0),
        ("projector 634^2, 800 views", (634, 1, 800, 800), "FINUFFT", "finufft par2d 5", 1.0),
        ("projector 634^2, 16 views", (634, 1, 800, 16), "SciPy CSR", "csr-linear par2d/50 10", 6.0),
        ("projector 256^2 x 64, 360 views", (256, 64, 360, 360), "FINUFFT", "finufft par3d 2", 6.0),
    ];
    for (case, (side, slices, views, subset), name, arguments, target) in
        cases.into_iter().filter(|case| wanted(case.0))
    {
        let theirs = peer(PYTHON, "ct.py", arguments).first().and_then(|run| run["wall_s"].as_f64());
        row(case, project(side, slices, views, subset), name, theirs, target);
    }
}

/// The whole command, from start to exit, for as many passes as reach the peer's optimum.
fn solve() {
    let folder = Folder::with_job(
        r#"problem = { kind = "ct", data = "sinogram.npy", angles_deg = "angles.npy", centre = 73.5 }
           regulariser = [{ kind = "tv", weight = 0.1 }]
           solution.lower = 0
           stop.tolerance = 0
           parallel.threads = 1"#,
    );
    let runs = peer(PYTHON, "ct.py", &format!("solve {}", folder.path("").display()));
    let Some(theirs) = runs.iter().filter_map(|run| run["cpu_s"].as_f64()).reduce(f64::min) else { return };
    let passes =
        folder.solve(1, "solution.reference=optimum.npy output.history_every=1 stop.below.error=1e-3").last("passes");
    let ours = best_of(5, || drop(folder.succeed(1, &format!("run job.toml --restart stop.passes={passes}"))));
    let optimum = resolvent::formats::open(&folder.path("optimum.npy"), None).unwrap().read_all::<f64>().unwrap();
    assert!(relative_error(&folder.open("job.result.h5").solution(), &optimum) < 1e-3);
    row(
        &format!("solve the tooth to 1e-3, in {passes:.0} passes"),
        ours,
        "tuned SPDHG on SciPy CSR",
        Some(theirs),
        5.0,
    );
}

/// Seconds for a step of gradient descent, leaving out set-up.
fn ranks() {
    let folder = Folder::with_job(
        r#"problem = { kind = "ct", angles_deg = { start = 0, step = 0.225, count = 800 }, detector_shape = [634] }
           simulate.truth = "shepp-logan"
           solution.shape = [634, 634]
           solver.method = "ista"
           stop = { passes = 30, tolerance = 0 }
           output = { history_every = 10, metrics = [] }
           parallel.threads = 1"#,
    );
    let [one, two] = [1, 2].map(|ranks| {
        let seconds = folder.solve(ranks, "").values("history/seconds");
        seconds.array_windows().map(|[start, end]| (end - start) / 10.0).fold(f64::INFINITY, f64::min)
    });
    row("ranks: a full gradient step at 634^2 on 2", two, "1 rank", Some(one), 1.8);
}

fn main() {
    resolvent::parallel::threads::start(1);
    support::header();
    projectors();
    if wanted("solve") {
        solve();
    }
    if wanted("ranks") && cfg!(feature = "mpi") {
        ranks();
    }
}
