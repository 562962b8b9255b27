//! Seismic inversion: one evaluation against MUMPS, two ranks against one, and inversions of the
//! Marmousi and Overthrust models. It needs `RESOLVENT_DATA`; `RESOLVENT_MUMPS_PYTHON` names a
//! Python that has python-mumps.

mod support;

use std::path::Path;

use resolvent::config::Config;
use resolvent::field::blur;
use resolvent::formats::raw;
use resolvent::job::{Job, Settings};
use resolvent::parallel::Comm;
use resolvent::physics::{AnyProblem, seismic};
use support::cli::{Folder, Output, rank_counts};
use support::{best_of, header, peer, row, wanted};

/// The peer's problem: 151 sources and a receiver on every node, one cell deep, and a layer of 20 cells.
fn timing_config(models: &Path, is_large: bool) -> String {
    let (slice, spacing, nodes) = if is_large { (":", 7.5, 1601) } else { ("::2, 600:1201:2", 15.0, 301) };
    let (file, last) = (models.join("marmousi_vp_1601x401.f32"), spacing * f64::from(nodes - 1));
    format!(
        "regulariser = []
         [problem]
         kind = 'seismic'
         frequencies_hz = [9.5, 10, 10.5, 11, 11.5, 12]
         sources_m = {{ x = {{ first = 0, last = {last}, count = 151 }}, z = {spacing} }}
         receivers_m = {{ x = {{ first = 0, last = {last}, count = {nodes} }}, z = {spacing} }}
         absorbing_cells = 20
         [simulate]
         truth = 2000
         [solution]
         spacing = {spacing}
         initial = {{ file = {file:?}, shape = [1601, 401], dtype = '<f4', transpose = true, slice = '{slice}', scale = 1000 }}
         [solver]
         preconditioner = 'none'
         [parallel]
         threads = 1"
    )
}

/// Seconds for the misfit and gradient at a model that has not been factorised.
fn evaluation(config: &str, runs: usize) -> f64 {
    let config = Config::parse(config, Path::new("bench.toml"), &[]).unwrap();
    let problem = Settings::read(&config).unwrap().problem(&config, &Comm::solo(), true, seismic::REGISTRATION.build);
    let AnyProblem::Single(problem) = problem.unwrap() else { unreachable!() };
    let mut job = Job::new(&config, problem).unwrap();
    job.start().unwrap();
    let (mut x, term) = (job.solver.solution().clone(), &mut job.objective.data);
    let mut gradient = x.zeros_like();
    best_of(runs, || {
        x.scale(1.0001);
        term.evaluate(&x, &term.blocks(), Some(&mut gradient)).unwrap();
    })
}

fn speed(models: &Path) {
    header();
    for (grid, shape, runs, repeats) in [("small", "201 x 301", 4, 2), ("large", "401 x 1601", 2, 1)] {
        if wanted(&format!("speed-{grid}")) {
            let ours = evaluation(&timing_config(models, grid == "large"), runs);
            let arguments = format!("mumps-sparse --dtype complex64 --grid {grid} --repeats {repeats}");
            let theirs = peer("RESOLVENT_MUMPS_PYTHON", "helmholtz.py", &arguments);
            let theirs = theirs.first().and_then(|report| report["evaluation_cpu_s"].as_f64());
            row(&format!("Misfit and gradient, {shape}"), ours, "MUMPS", theirs, 5.0);
            let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
            status
                .lines()
                .filter_map(|line| line.strip_prefix("VmHWM:"))
                .for_each(|peak| println!("| Peak memory | {} | | | |", peak.trim()));
        }
    }
    for &ranks in rank_counts(&[2]).iter().filter(|_| wanted("speed-ranks")) {
        let folder = Folder::with_job(&timing_config(models, false));
        let [one, two] = [1, ranks].map(|ranks| {
            let result = folder.solve(ranks, "stop.passes=6");
            let [seconds, passes] = ["seconds", "passes"].map(|name| result.values(&format!("history/{name}")));
            (result.last("seconds") - seconds[1]) / (result.last("passes") - passes[1])
        });
        row("A pass of L-BFGS on 2 ranks, 201 x 301", two, "1 rank", Some(one), 1.8);
    }
}

fn ratio(result: &Output) -> f64 {
    result.last("error") / result.values("history/error")[0]
}

/// Marmousi at 45 m, floored at the speed of water, and a start smoothed by 225 m. The five rows of
/// water are known and fixed, except in `smeared.npy`.
fn marmousi(models: &Path) -> Folder {
    let stored = raw::open(&models.join("marmousi_vp_1601x401.f32"), &[1601, 401], "<f4".parse().unwrap()).unwrap();
    let coarse = stored.transposed().unwrap().strided(&[6, 6]).unwrap();
    let (shape, values) = (coarse.shape(), coarse.read_all::<f64>().unwrap());
    let truth: Vec<_> = values.iter().map(|velocity| (1000.0 * velocity).max(1500.0)).collect();
    let [mut start, mut share] = [truth.clone(), vec![1.0; truth.len()]];
    [&mut start, &mut share].into_iter().for_each(|values| blur::gaussian(values, shape, &[5.0, 5.0]));
    let folder = Folder::with_job(
        "[problem]
         kind = 'seismic'
         frequencies_hz = [2, 3, 4, 5, 6, 7]
         sources_m = { x = { first = 90, last = 11880, count = 64 }, z = 45 }
         receivers_m = { x = { start = 0, step = 45, count = 267 }, z = 45 }
         [simulate]
         truth = 'truth.npy'
         [solution]
         spacing = 45
         initial = 'start.npy'
         lower = 1500
         upper = 4800
         fixed = { slice = '0:5' }
         [stop]
         passes = 50
         tolerance = 0
         [parallel]
         threads = 1",
    );
    start.iter_mut().zip(share).for_each(|(sum, share)| *sum /= share);
    folder.write_array("smeared.npy", shape, start.clone());
    start[..5 * shape[1]].fill(1500.0);
    folder.write_array("start.npy", shape, start);
    folder.write_array("truth.npy", shape, truth);
    folder
}

fn inversions(models: &Path) {
    println!(
        "\n| Case | Error | Over the start's | Passes | Seconds | Target |\n| --- | --- | --- | --- | --- | --- |"
    );
    let report = |case: &str, folder: &Folder, options: &str, target: &str| {
        if wanted(&case.replace(' ', "-")) {
            let _ = std::fs::remove_file(folder.path("job.result.h5"));
            let ran = folder.run(1, &format!("run job.toml {options}"));
            let result = folder.path("job.result.h5").exists().then(|| folder.open("job.result.h5"));
            // A run that diverges may end in a failed line search, and still has a result.
            let (result, case) = match result {
                Some(result) if ran.status == 0 => (result, case.to_owned()),
                Some(result) if result.text("stop_reason") == "line-search" => (result, format!("{case}, **stuck**")),
                _ => panic!("{case} ended with status {}:\n{}", ran.status, ran.stderr),
            };
            let [error, passes, seconds] = ["error", "passes", "seconds"].map(|name| result.last(name));
            println!(
                "| {case} | {:.2} % | {:.3} | {passes:.1} | {seconds:.2} | {target} |",
                100.0 * error,
                ratio(&result)
            );
        }
    };
    let folder = marmousi(models);
    report("Marmousi clean", &folder, "", "0.64");
    for (name, corruption) in [("dead", "simulate.dead=0.5"), ("wild", "simulate.outliers=0.04")] {
        for loss in ["student-t", "huber", "least-squares"] {
            let target = if (name, loss) == ("dead", "student-t") { "0.68" } else { "" };
            report(&format!("Marmousi {name} {loss}"), &folder, &format!("{corruption} loss.kind={loss}"), target);
        }
    }
    report(
        "Marmousi dead SVRG",
        &folder,
        "simulate.dead=0.5 loss.kind=student-t solver.gradient=svrg",
        "within 0.03 of L-BFGS",
    );
    for (case, options, target) in [("clean", "", "0.64"), ("dead", "simulate.dead=0.5 loss.kind=student-t", "0.68")] {
        let options = format!("solution.initial=smeared.npy solution.fixed=0 {options}");
        report(&format!("Marmousi unknown water {case}"), &folder, &options, target);
    }
    let goal = 0.69 * folder.solve(1, "stop.passes=0").last("error");
    let batches = (0..5).map(|seed| ("growing-batch", seed, "a third of the passes, and fewer seconds"));
    for (gradient, seed, target) in [("full", 0, "")].into_iter().chain(batches) {
        let (case, options) =
            (format!("Marmousi race {gradient} seed {seed}"), format!("solver.gradient={gradient} seed={seed}"));
        if wanted(&case.replace(' ', "-")) {
            // Watching for the goal takes time, so the run is timed again without it.
            let passes =
                folder.solve(1, &format!("{options} stop.below.error={goal} output.history_every=0.01")).last("passes");
            report(&case, &folder, &format!("{options} stop.passes={passes} output.history_every=100"), target);
        }
    }
    let model = |name: &str| {
        format!("{{ file = {:?}, shape = [800, 186], dtype = '<f4', transpose = true }}", models.join(name))
    };
    let overthrust = format!(
        "[problem]
         kind = 'seismic'
         frequencies_hz = [[3.5], [5.9], [8.4], [10.8], [13.3], [15.7], [18.2], [20.6]]
         sources_m = {{ x = {{ start = 550, step = 100, count = 190 }}, z = 50 }}
         receivers_m = {{ x = {{ start = 550, step = 50, count = 384 }}, z = 50 }}
         [simulate]
         truth = {}
         [solution]
         spacing = 25
         initial = {}
         lower = 2000
         upper = 7000
         [parallel]
         threads = 1",
        model("overthrust_vp_800x186.f32"),
        model("overthrust_vp_start_800x186.f32")
    );
    report("Overthrust", &Folder::with_job(&overthrust), "", "4.31 %");
}

fn main() {
    if let Some(models) = support::cli::data("seismic") {
        speed(&models);
        inversions(&models);
    }
}
