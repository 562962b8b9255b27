//! MRI against BART, SigPy and FINUFFT.

mod support;

use std::f32::consts::PI;
use std::sync::Arc;

use num_complex::Complex32;
use resolvent::physics::Linear;
use resolvent::physics::mri::encoding::{Encoding, Sites};
use resolvent::physics::mri::gridding::Window;
use resolvent::physics::mri::sense::{Frame, Sense};
use resolvent::physics::mri::wide::to_strips;
use support::cli::{Folder, relative_error};
use support::{best_of, peer, row, wanted};

const PYTHON: &str = "RESOLVENT_PYTHON";
/// The peer script's target, and its weights.
const TARGET_ERROR: f64 = 0.075;
const PENALTIES: [(&str, &str); 3] = [
    ("wavelet", r#"regulariser=[{kind="wavelet",weight=0.01,shifts=2}]"#),
    ("tv", r#"regulariser=[{kind="tv",weight=0.01}]"#),
    ("both", r#"regulariser=[{kind="wavelet",weight=0.005},{kind="tv",weight=0.005}]"#),
];

/// The whole command, from start to exit, for as many passes as reach the faster peer's error.
fn reconstruct(size: &str, penalty: &str, regulariser: &str) {
    let folder = Folder::with_job(
        r#"problem = { kind = "mri", data = "kspace.cfl", coil_maps = "maps.cfl" }
           stop.tolerance = 0
           output.history_every = 1000
           parallel.threads = 1"#,
    );
    // A volume takes the peers minutes, so they get one count of iterations and set the error.
    let (peers, runs) = match size {
        "2d" => (format!("bart/{penalty} sigpy/{penalty}"), 5),
        _ => (format!("bart/{penalty} sigpy/{penalty} --iterations 10"), 2),
    };
    let results = peer(PYTHON, "mri.py", &format!("{size} {peers} --folder {}", folder.path("").display()));
    results.iter().for_each(|run| eprintln!("{run}"));
    let number = |run: &serde_json::Value, key: &str| run[key].as_f64().unwrap();
    let target = results.iter().map(|run| number(run, "error")).fold(f64::INFINITY, f64::min);
    let target = if size == "2d" { TARGET_ERROR } else { target };
    let reached = results.iter().filter(|run| size != "2d" || number(run, "error") <= target);
    let Some(fastest) = reached.min_by(|a, b| number(a, "wall_s").total_cmp(&number(b, "wall_s"))) else { return };
    let truth = resolvent::formats::open(&folder.path("truth.npy"), None).unwrap().read_all::<f64>().unwrap();
    let overrides = |passes: usize| format!("{regulariser} stop.passes={passes}");
    let error = |passes: usize| relative_error(&folder.solve(1, &overrides(passes)).solution(), &truth);
    let Some(passes) = [5, 7, 9, 12, 15, 20, 30, 50].into_iter().find(|&passes| error(passes) <= target) else {
        return println!("| {size} {penalty} | does not reach {target} | | | 5x, **missed** |");
    };
    let ours = best_of(runs, || drop(folder.succeed(1, &format!("run job.toml --restart {}", overrides(passes)))));
    let case = format!("{size} {penalty}, {passes} passes to {target}");
    row(&case, ours, fastest["case"].as_str().unwrap(), Some(number(fastest, "wall_s")), 5.0);
}

/// The peer's 402 spokes of 512 samples. Unlike it, this also multiplies by coil maps and sums.
fn radial() {
    resolvent::parallel::threads::start(1);
    let point = |index: usize| {
        let (sin, cos) = ((index / 512) as f32 * PI * (5f32.sqrt() - 1.0) / 2.0).sin_cos();
        [0.0, cos, sin].map(|along| along * ((index % 512) as f32 / 2.0 - 128.0))
    };
    let encoding = Encoding::new([1, 256, 256], Sites::Free((0..402 * 512).map(point).collect()), Window { width: 4 });
    let maps = vec![to_strips(&vec![Complex32::ONE; 256 * 256], 256); 8];
    let mut sense = Sense::new(vec![Frame { encoding: Arc::new(encoding), maps: Arc::new(maps) }]);
    let image: Vec<_> = (0..2 * 256 * 256).map(|i| (i as f32).sin()).collect();
    let (coils, mut samples, mut back) = (Vec::from_iter(0..8), vec![0.0; 8 * 2 * 402 * 512], image.clone());
    let ours = best_of(5, || sense.forward(&image, &coils, &mut samples))
        + best_of(5, || sense.adjoint(&coils, &samples, &mut back));
    let theirs = peer(PYTHON, "mri.py", "nufft").iter().filter_map(|run| run["wall_s"].as_f64()).reduce(|a, b| a + b);
    row("radial, forward + adjoint at 1e-3", ours, "FINUFFT", theirs, 2.0);
}

fn main() {
    support::header();
    for (size, penalties) in [("2d", &PENALTIES[..]), ("3d", &PENALTIES[..1])] {
        for (penalty, regulariser) in penalties.iter().filter(|(penalty, _)| wanted(&format!("{size} {penalty}"))) {
            reconstruct(size, penalty, regulariser);
        }
    }
    if wanted("radial") {
        radial();
    }
}
