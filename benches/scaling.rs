//! Predicts each kind's parallel efficiency from what one machine can measure: the time of a step on
//! one rank, the time of the physics on one rank's share of the blocks, and the traffic of a step on
//! 16 and 64 ranks, which does not depend on their having a core each.

mod support;

use resolvent::Real;
use resolvent::config::Config;
use resolvent::field::{Field, Split};
use resolvent::job::{Settings, registered};
use resolvent::loss::LeastSquares;
use resolvent::parallel::Comm;
use resolvent::physics::{AnyProblem, Fit, Problem};
use resolvent::timing::Phase::{self, Communication, Physics, Regulariser, Solver};
use support::cli::{Folder, Output, project};
use support::{best_of, wanted};

/// The network that is assumed, for each rank: 100 Gbit/s InfiniBand.
const LATENCY_SECONDS: f64 = 2e-6;
const BYTES_A_SECOND: f64 = 1e10;
const RANKS: [usize; 3] = [16, 64, 1024];

/// A name, a shipped config, and what makes it a job that is worth some ranks.
const CASES: [(&str, &str, &str); 11] = [
    ("CT 1024², 1024 views", "ct", "solution.shape=[1024,1024] problem.angles_deg={start=0,step=0.1758,count=1024}"),
    (
        "The same, held on rank 0",
        "ct",
        "solution.shape=[1024,1024] problem.angles_deg={start=0,step=0.1758,count=1024} parallel.spread=false",
    ),
    ("CT 1024 x 96², 100 views", "ct", "solution.shape=[1024,96,96] problem.angles_deg={start=0,step=1.8,count=100}"),
    ("Cone-beam CT 128³, 90 views", "ct-cone", "solution.shape=[128,128,128] problem.pixel_size=0.75"),
    ("PET 31 x 128², 128 views", "pet", "solution.shape=[31,128,128] problem.scanner.rings=16"),
    ("SPECT 32 x 64², 120 views", "spect", ""),
    ("MRI 320², 32 coils", "mri", "solution.shape=[320,320] problem.coils=32"),
    ("Denoising 2048²", "denoise", "solution.shape=[2048,2048]"),
    (
        "Seismic 61 x 161, 16 frequencies, 64 shots",
        "seismic",
        "problem.frequencies_hz={first=3,last=10.5,count=16} problem.sources_m.x.count=64",
    ),
    ("Regression 100,000 x 100", "regression", "problem.generated.rows=100000"),
    ("Grid CRF, 128 images of 64²", "crf-grid", "problem.generated.images=128"),
];

/// A column of `/timing` summed over these phases, for one step.
fn each_step(result: &Output, column: &str, phases: &[Phase]) -> f64 {
    let values = result.values(&format!("timing/{column}"));
    phases.iter().map(|&phase| values[phase as usize]).sum::<f64>() / result.last("iteration")
}

/// For each of [`RANKS`], the split, and the share of one rank's physics that the busiest has left.
/// Under the data split that is timed, so it counts what every rank repeats, such as a factorisation.
fn shares<T: Real>(problem: Problem<T>, passes_a_call: f64, mut level: f64) -> [(Split, f64); 3] {
    let Problem { mut model, data, description, .. } = problem;
    let (grid, stage) = (model.grid().clone(), description.stages[0].clone());
    let blocks: Vec<_> = stage.step_by((1.0 / passes_a_call).round().max(1.0) as usize).collect();
    let (mut x, mut gradient) = (Field::zeros(&grid, grid.components), Field::zeros(&grid, grid.components));
    let mut seconds = |count: usize| {
        best_of(3, || {
            // A new point each time, as in a run, so that nothing is kept from the last.
            level *= 1.001;
            x.fill(level);
            let fit = Fit { data: &data, loss: &LeastSquares };
            model.evaluate(&x, &blocks[..count], fit, &mut |_, _| {}, Some(&mut gradient)).unwrap();
        })
    };
    let whole = seconds(blocks.len());
    RANKS.map(|ranks| match (description.split_for)(ranks) {
        Split::Slab => (Split::Slab, grid.shape[0].div_ceil(ranks) as f64 / grid.shape[0] as f64),
        Split::Data => (Split::Data, {
            let count = blocks.len().div_ceil(ranks);
            // A share that fits in cache may be quicker than its part, which is not counted on.
            (seconds(count) / whole).clamp(count as f64 / blocks.len() as f64, 1.0)
        }),
    })
}

/// Bytes and messages in a step on the busiest rank, and whether the ranks share the solution.
fn traffic(folder: &Folder, ranks: usize, overrides: &str) -> ([f64; 2], bool) {
    let log = folder.succeed(ranks, &format!("run job.toml --restart {overrides}")).stderr;
    let (result, phases) = (folder.open("job.result.h5"), [Solver, Physics, Communication, Regulariser]);
    (["bytes", "messages"].map(|column| each_step(&result, column, &phases)), !log.contains("split: data,"))
}

fn main() {
    println!("| Case | Split | Step, ms | Not physics | kB, 16 / 64 | Messages, 16 / 64 | 16 | 64 | 1,024 |");
    println!("|{}", " --- |".repeat(9));
    for (name, shipped, overrides) in CASES.into_iter().filter(|case| wanted(case.0)) {
        let folder = Folder::with_job(&std::fs::read_to_string(project(&format!("configs/{shipped}.toml"))).unwrap());
        let overrides = format!("{overrides} stop.passes=2 stop.tolerance=0 parallel.threads=1 output.metrics=[]");
        let alone = folder.solve(1, &overrides);
        let [physics, rest] =
            [&[Physics][..], &[Solver, Regulariser]].map(|phases| each_step(&alone, "seconds", phases));
        let passes_a_call = alone.last("passes") / alone.values("timing/calls")[Physics as usize];
        let planes = alone.array("solution").shape()[0];

        let words: Vec<_> = overrides.split_whitespace().map(String::from).collect();
        let config = Config::load(&folder.path("job.toml"), &words).unwrap();
        let settings = Settings::read(&config).unwrap();
        let level = if shipped == "seismic" { 2000.0 } else { 0.1 };
        let shares = match settings.problem(&config, &Comm::solo(), settings.stands_in_for_data(&config), registered) {
            Ok(AnyProblem::Single(problem)) => shares(problem, passes_a_call, level),
            Ok(AnyProblem::Double(problem)) => shares(problem, passes_a_call, level),
            Err(error) => panic!("{error}"),
        };
        eprintln!("{name}: physics {physics:.3e} s, the rest {rest:.3e} s, shares {shares:.4?}");

        let split = format!("{:?}", shares[0].0).to_lowercase();
        let overrides = format!("{overrides} parallel.split={split}");
        let [(few, is_shared), (many, _)] = [RANKS[0], RANKS[1]].map(|ranks| traffic(&folder, ranks, &overrides));
        // Traffic is taken to grow with the logarithm of the ranks, and never to fall.
        let most = [0, 1].map(|column| many[column] + 2.0 * (many[column] - few[column]).max(0.0));
        let efficiency = |(index, [bytes, messages]): (usize, [f64; 2])| {
            let (ranks, (split, share)) = (RANKS[index], shares[index]);
            let rest_share = if is_shared { planes.div_ceil(ranks) as f64 / planes as f64 } else { 1.0 };
            let step = physics * share + rest * rest_share + bytes / BYTES_A_SECOND + messages * LATENCY_SECONDS;
            let percent = 100.0 * (physics + rest) / (ranks as f64 * step);
            if split == shares[0].0 { format!("{percent:.1} %") } else { "no slabs".into() }
        };
        println!(
            "| {name} | {split}{} | {:.1} | {:.0} % | {:.0} / {:.0} | {:.0} / {:.0} | {} |",
            if is_shared && split == "data" { ", spread" } else { "" },
            1e3 * (physics + rest),
            100.0 * rest / (physics + rest),
            few[0] / 1e3,
            many[0] / 1e3,
            few[1],
            many[1],
            [few, many, most].into_iter().enumerate().map(efficiency).collect::<Vec<_>>().join(" | "),
        );
    }
}
