//! PET and SPECT against STIR and parallelproj, and the default solver against PETRIC's winner.
//! `RESOLVENT_STIR_PYTHON` names the Python that has STIR.

#[path = "../tests/emission/challenge.rs"]
mod challenge;
#[path = "support/mod.rs"]
mod timing;

use std::path::Path;

use challenge::Challenge;
use resolvent::config::Config;
use resolvent::formats::interfile::Modality;
use resolvent::physics::emission::{Operator, Sampling, Volume};
use resolvent::physics::{Linear, pet};
use resolvent::simd::Level;
use support::Folder;
use timing::{best_of, cli as support, peer, row, wanted};

const PET: &str = r#"simulate = { truth = "thorax", counts = 1e8 }
    solution = { shape = [31, 128, 128], spacing = [2.78, 3, 3] }
    subsets.count = 14
    [problem]
    kind = "pet"
    scanner = { rings = 16, detectors_per_ring = 448, bins = 181, radius_mm = 320, ring_spacing_mm = 5.56 }"#;

const SPECT: &str = r#"simulate = { truth = "thorax", counts = 1e7 }
    subsets.count = 6
    [problem]
    kind = "spect"
    attenuation = "thorax"
    collimator = { sigma_mm = 1.466, slope = 0.0163 }
    camera = { views = 60, rows = 32, bins = 64, pixel_mm = 6, radius_mm = 220 }"#;

fn theirs(task: &str) -> Option<f64> {
    peer("RESOLVENT_STIR_PYTHON", "pet.py", task).first()?["seconds"].as_f64()
}

/// Seconds for a pass of OSEM, leaving out set-up as STIR's figure does, but with a share of the monitoring.
fn osem_pass(config: &str, ranks: usize) -> f64 {
    let overrides =
        "solver.method=osem stop={passes=6,tolerance=0} output={history_every=3,metrics=[]} parallel.threads=1";
    let seconds = Folder::with_job(config).solve(ranks, overrides).values("history/seconds");
    seconds.array_windows().map(|[start, end]| (end - start) / 3.0).fold(f64::INFINITY, f64::min)
}

/// Seconds for four views in 27 time bins of 13.3 mm, forward and back, over the whole box of voxels.
fn time_of_flight() -> f64 {
    let timing = ["problem.scanner.tof_bins=27".into(), "problem.scanner.tof_bin_ps=88.73".into()];
    let scanner = pet::scanner::read(&Config::parse(PET, Path::new("bench"), &timing).unwrap()).unwrap();
    let volume = Volume::new(Modality::Pet, [31, 128, 128], [2.78, 3.0, 3.0], [0.0; 3]);
    let mut operator =
        Operator::new(pet::Projector::new(&scanner, &volume, Sampling { rays: 1, unit_mm: 1.0 }, Level::current()));
    let (views, image) = ([3, 59, 115, 171], vec![1.0; 31 * 128 * 128]);
    let (mut sinogram, mut back) = (vec![0.0; 4 * 27 * 256 * 181], image.clone());
    best_of(5, || {
        operator.forward(&image, &views, &mut sinogram);
        operator.adjoint(&views, &sinogram, &mut back);
    })
}

fn challenge() {
    println!("\n| Counts | Default, passes for each seed | Baseline |\n| --- | --- | --- |");
    for (counts, most) in [(1e5, 14), (1e6, 14), (1e7, 40)] {
        let challenges = [1, 2, 3].map(|seed| Challenge::new(counts, seed));
        let [ours, baseline] = [("", 14), ("solver.preconditioner=petric", most)].map(|(solver, most)| {
            let passes = challenges.iter().map(|challenge| challenge.passes(solver, most));
            passes
                .map(|passes| passes.map_or(format!("over {most}"), |passes| passes.to_string()))
                .collect::<Vec<_>>()
                .join(", ")
        });
        println!("| {counts:e} | {ours} | {baseline} |");
    }
}

fn main() {
    resolvent::parallel::threads::start(1);
    timing::header();
    if wanted("osem") {
        row("OSEM pass, 16 rings x 448 crystals, 128^2 x 31", osem_pass(PET, 1), "STIR", theirs("osem"), 10.0);
    }
    if wanted("tof") {
        row("TOF sinogram, forward + back", time_of_flight(), "parallelproj", theirs("tof"), 5.0);
    }
    if wanted("spect") {
        row("SPECT pass, 64^2 x 32, 60 views", osem_pass(SPECT, 1), "STIR", theirs("spect"), 10.0);
    }
    if wanted("ranks") && cfg!(feature = "mpi") {
        row("ranks: that OSEM pass on 2", osem_pass(PET, 2), "1 rank", Some(osem_pass(PET, 1)), 1.8);
    }
    if wanted("petric") {
        challenge();
    }
}
