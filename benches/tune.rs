//! The work that learning parameters takes, in inner iterations, and the quality of what is learned.

mod support;

use std::path::Path;

use rand::RngExt;
use rand::seq::SliceRandom;
use resolvent::formats::{self, h5};
use resolvent::random::generator;
use support::cli::{Folder, data, project};
use support::{peer, wanted};

const WEIGHT: &str = "regulariser.0.weight";
const FIXED: &str = "tune.accuracy={iterations=2000}";
const HYPERGRADIENT: &str = "tune.method=hypergradient";

struct Tuned {
    score: f64,
    iterations: f64,
    weight: f64,
}

fn tune(folder: &Folder, overrides: &str) -> Tuned {
    folder.succeed(1, &format!("tune job.toml --restart parallel.threads=1 {overrides}"));
    let result = folder.open("job.tune.h5");
    Tuned {
        score: h5::number_attribute(&result.0.group("best").unwrap(), "score").unwrap(),
        iterations: result.values("trials/iterations").iter().sum(),
        weight: result.0.dataset(&format!("best/{WEIGHT}")).map_or(f64::NAN, |weight| weight.read_scalar().unwrap()),
    }
}

/// Learns by a bilevel method, and then finds the loss of the answer by solves that are as good as exact.
fn learn(folder: &Folder, overrides: &str) -> Tuned {
    let learned = tune(folder, overrides);
    std::fs::rename(folder.path("job.tune.h5"), folder.path("learned.h5")).unwrap();
    let exactly = "tune.start_from=learned.h5 tune.trials=1 tune.inner=fista tune.accuracy={distance=1e-7}";
    Tuned { score: tune(folder, &format!("{overrides} {exactly}")).score, ..learned }
}

fn shipped(name: &str) -> Folder {
    Folder::with_job(&std::fs::read_to_string(project(&format!("configs/{name}.toml"))).unwrap())
}

fn row(case: &str, ours: &str, other: &str, target: Option<(&str, bool)>) {
    let (target, is_met) = target.unwrap_or(("", true));
    println!("| {case} | {ours} | {other} | {target}{} |", if is_met { "" } else { ", **missed**" });
}

fn loss_and_work(tuned: &Tuned) -> String {
    format!("{:.5} in {}", tuned.score, tuned.iterations)
}

fn boxes() {
    for count in [10, 20] {
        let Some(file) = data(&format!("fit/boxes{count}.npy")) else { return };
        let signal = |part: usize, i: usize| format!("{{file={file:?},slice='{part},{i}'}}");
        let pairs: Vec<_> =
            (0..count).map(|i| format!("{{data={},reference={}}}", signal(1, i), signal(0, i))).collect();
        let (folder, mut problem) =
            (shipped("tune-denoise"), format!("solution={{}} tune.examples=[{}]", pairs.join(",")));
        let dfols = peer("DFOLS_PYTHON", "tune.py", &format!("dfols {} 2000", file.display()));
        let dfols = dfols
            .first()
            .map_or("skipped".into(), |own| format!("{:.5} in {}", own["loss"].as_f64().unwrap(), own["iterations"]));
        if count == 10 {
            problem += " regulariser.0.smoothing=1e-3 regulariser.1.weight=1e-3 tune.penalty={}";
            let ours = learn(&folder, &format!("{problem} tune.parameters=[{{key='{WEIGHT}',lower=1e-7,upper=1e7}}]"));
            let text = format!("{}, log10 alpha {:.3}", loss_and_work(&ours), ours.weight.log10());
            let is_met = ours.score <= 1.001 * 1.3716 && ours.iterations <= 92_876.0 / 2.0;
            row("10 signals, alpha", &text, &format!("DFO-LS: {dfols}"), Some(("1.3730 in 46438", is_met)));
            continue;
        }
        let ours = learn(&folder, &problem);
        let is_met = ours.score <= 2.85 && ours.iterations <= 226_992.0 / 2.0;
        row(
            "20 signals, all three",
            &loss_and_work(&ours),
            &format!("DFO-LS: {dfols}"),
            Some(("2.85 in 113496", is_met)),
        );
        let ours = learn(&folder, &format!("{problem} {HYPERGRADIENT}"));
        row("the same, by hypergradients", &loss_and_work(&ours), "", Some(("2.828", ours.score <= 2.828)));
        for option in ["tune.residuals=signal", "tune.inner=gradient-descent", FIXED] {
            row(
                &format!("the same, `{option}`"),
                &loss_and_work(&learn(&folder, &format!("{problem} {option}"))),
                "",
                None,
            );
        }
    }
}

/// The middle 256^2 of a picture, from 0 to 1, as a config names it.
fn middle(path: &Path) -> String {
    let cuts: Vec<_> = formats::open(path, None)
        .unwrap()
        .shape()
        .iter()
        .map(|len| format!("{}:{}", len / 2 - 128, len / 2 + 128))
        .collect();
    format!("{{file={path:?},slice='{}',scale={}}}", cuts.join(","), 1.0 / 255.0)
}

fn kodak() {
    let Some(pictures) = data("images/kodak") else { return };
    let folder = shipped("tune-denoise");
    let problem = |count: usize| {
        let pairs: Vec<_> = (1..=count)
            .map(|i| format!("{{reference={}}}", middle(&pictures.join(format!("kodim{i:02}.png")))))
            .collect();
        format!("solution={{}} regulariser.0.boundary=free tune.penalty={{}} tune.examples=[{}]", pairs.join(","))
    };
    let all = tune(&folder, &problem(24));
    let text = format!("alpha {:.4}, {}", all.weight, loss_and_work(&all));
    row("24 Kodak crops, all three", &text, "", Some(("alpha near 0.07", (all.weight - 0.07).abs() < 0.007)));
    let [dynamic, fixed] = ["", FIXED].map(|accuracy| tune(&folder, &format!("{} {accuracy}", problem(4))));
    let ratio = fixed.iterations / dynamic.iterations;
    let other = format!("fixed: {}, {ratio:.1}x", loss_and_work(&fixed));
    row(
        "the first 4",
        &loss_and_work(&dynamic),
        &other,
        Some(("10x", ratio >= 10.0 && dynamic.score < 1.001 * fixed.score)),
    );
}

/// The mean squared error over new examples of a scan of just the samples that are kept.
fn error_with(folder: &Folder, problem: &str, shape: &[usize], kept: &[f64]) -> f64 {
    folder.write_array("mask.npy", shape, kept.to_vec());
    let range =
        format!("tune.parameters=[{{key='{WEIGHT}',lower=1e-3,upper=1}}] tune.penalty={{}} tune.tolerance=1e-3");
    tune(folder, &format!("{problem} problem.mask=mask.npy seed=1000 tune.examples=30 {range}")).score / 30.0
}

/// Compares the pattern that has just been learned with others of its size: as it is, and then as a plain mask,
/// with the best TV weight for each. Only the second tells a good choice of samples from a good scale of weights.
fn compare_pattern(folder: &Folder, problem: &str) {
    std::fs::rename(folder.path("job.tune.h5"), folder.path("pattern.h5")).unwrap();
    let result = folder.open("pattern.h5");
    let (kept, shape) = (result.values("pattern/kept"), result.array("pattern/kept").shape().to_vec());
    let (count, side) = (kept.iter().sum::<f64>() as usize, shape[0]);
    let offset = |entry: usize, axis: u32| (entry / side.pow(axis) % side).abs_diff(side / 2);
    let comparisons = [
        ("on 30 new examples, at the TV weight 0.01", "tune.trials=1 tune.accuracy={distance=1e-3}", true),
        ("as a mask, at each one's best TV weight", "", false),
    ];
    for (case, options, is_weighted) in comparisons {
        let problem = format!("{problem} {options}");
        let weights = if is_weighted { "problem.sample_weights=pattern.h5:/pattern/weights" } else { "" };
        let learned = error_with(folder, &format!("{problem} {weights}"), &shape, &kept);
        let mut order: Vec<_> = (0..kept.len()).collect();
        order.sort_by_key(|&entry| (0..shape.len() as u32).map(|axis| offset(entry, axis).pow(2)).sum::<usize>());
        let error_of_first = |order: &[usize]| {
            let mut mask = vec![0.0; order.len()];
            order[..count].iter().for_each(|&entry| mask[entry] = 1.0);
            error_with(folder, &problem, &shape, &mask)
        };
        let low_pass = error_of_first(&order);
        // Each random pattern keeps the centre, without which it would have no chance.
        let random = (0..5).map(|draw| {
            order[1..].shuffle(&mut generator(0, "pattern", draw));
            error_of_first(&order)
        });
        let random = random.fold(f64::INFINITY, f64::min);
        let others = format!("low-pass: {low_pass:.4}; best of 5 random: {random:.4}");
        let ours = format!("{count} of {} kept: {learned:.4}", kept.len());
        row(case, &ours, &others, Some(("the least", learned < low_pass.min(random))));
    }
}

const SIGNAL: &str = "solution.shape=[64] problem={kind='mri'} regulariser.0.boundary=zero";
const TEN_SIGNALS: &str = "tune.examples=10 tune.penalty.l1=0.1 tune.trials=3000 tune.method=derivative-free";

fn pattern_work() {
    let folder = shipped("tune-sampling");
    let [fixed, descent, dynamic] =
        [FIXED, HYPERGRADIENT, ""].map(|option| tune(&folder, &format!("{SIGNAL} {TEN_SIGNALS} {option}")));
    let other = format!("fixed: {}, {:.1}x", loss_and_work(&fixed), fixed.iterations / dynamic.iterations);
    row(
        "MRI pattern of 64",
        &loss_and_work(&dynamic),
        &other,
        Some(("cheaper", dynamic.iterations < fixed.iterations)),
    );
    row("the same, by hypergradients", &loss_and_work(&descent), "", None);
}

fn pattern_quality() {
    let folder = shipped("tune-sampling");
    let cases =
        [("64", SIGNAL, TEN_SIGNALS), ("32^2", "solution.shape=[32,32]", "tune.examples=30 tune.penalty.l1=0.1")];
    for (size, problem, learning) in cases {
        let learned = tune(&folder, &format!("{problem} {learning}"));
        row(&format!("MRI pattern of {size}"), &loss_and_work(&learned), "", None);
        compare_pattern(&folder, problem);
    }
}

fn logistic() {
    let folder = shipped("tune-regression");
    let adult = data("fit/a9a").map(|path| {
        ("a9a", format!("problem={{kind='regression',data={path:?},rows='0:2000',test_rows='2000:12000'}}"))
    });
    for (name, problem) in [("built-in data", String::new())].into_iter().chain(adult) {
        let [low, high] = [1e-3, 1e3].map(|start| tune(&folder, &format!("{problem} {WEIGHT}={start}")));
        let text = |tuned: &Tuned| format!("weight {:.3}, {}", tuned.weight, loss_and_work(tuned));
        let is_met = (low.weight / high.weight - 1.0).abs() < 0.05;
        row(
            &format!("Logistic, {name}"),
            &format!("from 1e-3: {}", text(&low)),
            &format!("from 1e3: {}", text(&high)),
            Some(("within 5 %", is_met)),
        );
    }
}

/// A square picture, averaged down to 128^2 and scaled to a peak of 1.
fn small(path: &Path) -> Vec<f64> {
    let array = formats::open(path, None).unwrap();
    let (side, mut picture) = (array.shape()[0], vec![0.0; 128 * 128]);
    for (i, value) in array.read_all::<f64>().unwrap().into_iter().enumerate() {
        picture[i / side * 128 / side * 128 + i % side * 128 / side] += value;
    }
    let peak = picture.iter().copied().fold(0.0, f64::max);
    picture.into_iter().map(|value| value / peak).collect()
}

/// One coil, noise of 0.02, and the 1 in 2.32 samples for which a random number times the squared radius is least.
fn scan(path: &Path) -> Folder {
    let folder = Folder::with_job(
        "problem = { kind = 'mri', coils = 1, coil_maps = 'ones.npy', mask = 'mask.npy' }\nsimulate = { truth = 'truth.npy', noise_std = 0.02 }",
    );
    let mut random = generator(0, "mask", 0);
    let ranks: Vec<_> = (0..128 * 128)
        .map(|i: i32| random.random::<f64>() * f64::from((i / 128 - 64).pow(2) + (i % 128 - 64).pow(2)))
        .collect();
    let mut sorted = ranks.clone();
    sorted.sort_by(f64::total_cmp);
    folder.write_array(
        "mask.npy",
        &[128, 128],
        ranks.iter().map(|&rank| f64::from(rank <= sorted[(16384.0 / 2.32) as usize])).collect(),
    );
    folder.write_array("ones.npy", &[1, 128, 128], vec![1.0; 128 * 128]);
    folder.write_array("truth.npy", &[128, 128], small(path));
    folder.succeed(1, "simulate job.toml");
    folder.write(
        "job.toml",
        "problem = { kind = 'mri', data = 'job.data.h5' }
        solution = { reference = 'truth.npy', initial = 'coil-combined' }
        regulariser = [{ kind = 'tv' }, { kind = 'wavelet', family = 'db4', levels = 3 }]
        solver = { method = 'split-bregman', coupling = 0.05 }
        stop = { passes = 150, tolerance = 0 }  # 30 iterations
        parallel.threads = 1
        tune.parameters = [
            { key = 'regulariser.0.weight', lower = 1e-12, upper = 0.1, points = 23 },
            { key = 'regulariser.1.weight', lower = 1e-12, upper = 0.1, points = 23 },
        ]",
    );
    folder
}

/// The studies that reached the target, and the median of all their iterations.
fn tally(mut studies: Vec<(bool, f64)>) -> (usize, f64) {
    studies.sort_by(|a, b| a.1.total_cmp(&b.1));
    (
        studies.iter().filter(|study| study.0).count(),
        studies.get(4..6).map_or(f64::NAN, |two| (two[0].1 + two[1].1) / 2.0),
    )
}

fn search() {
    for name in ["mr_head.png", "free/camera.png"] {
        let Some(path) = data(&format!("images/{name}")) else { return };
        let folder = scan(&path);
        let target = tune(&folder, "tune.method=grid").score - 0.002;
        let studies = (0..10).map(|seed| tune(&folder, &format!("seed={seed} tune.target={target} tune.trials=100")));
        let (reached, work) = tally(studies.map(|study| (study.score >= target, study.iterations)).collect());
        let arguments =
            format!("optuna {} {} {target}", env!("CARGO_BIN_EXE_resolvent"), folder.path("job.toml").display());
        let studies = peer("OPTUNA_PYTHON", "tune.py", &arguments);
        let optuna =
            tally(studies.iter().map(|own| (own["reached"] == true, own["iterations"].as_f64().unwrap())).collect());
        row(
            &format!("TV + wavelet MRI of {name}, to SSIM {target:.4}"),
            &format!("{reached} of 10, median {work}"),
            &format!("Optuna: {} of 10, median {}, {:.1}x", optuna.0, optuna.1, optuna.1 / work),
            Some(("10 of 10, 2x", reached == 10 && optuna.1 >= 2.0 * work)),
        );
    }
}

fn automatic() {
    let Some(images) = data("images") else { return };
    let problems = [
        ("denoising", "problem={kind='denoise'} simulate.noise_std=0.1"),
        ("CT", "problem={kind='ct',angles_deg={start=0,step=2,count=90}} simulate.noise=0.02 solution.lower=0"),
        ("MRI", "problem={kind='mri',undersample={pattern='poisson-disc',acceleration=4}} simulate.noise_std=0.02"),
    ];
    let folder = Folder::with_job(&format!(
        "regulariser = [{{ kind = 'tv', weight = 'auto' }}]
        solution.shape = [128, 128]
        parallel.threads = 1
        tune = {{ metric = 'psnr', trials = 20, prune = false, parameters = [{{ key = '{WEIGHT}', lower = 1e-4, upper = 100 }}] }}"
    ));
    folder.write_array("head.npy", &[128, 128], small(&images.join("mr_head.png")));
    folder.write_array("camera.npy", &[128, 128], small(&images.join("free/camera.png")));
    for ((kind, problem), truth) in
        problems.into_iter().flat_map(|problem| ["shepp-logan", "head.npy", "camera.npy"].map(|truth| (problem, truth)))
    {
        let problem = format!("{problem} simulate.truth={truth}");
        let best = tune(&folder, &problem).score;
        let gap = |rule: &str| {
            let ran = folder.run(1, &format!("run job.toml --restart {problem} {rule}"));
            (ran.status == 0).then(|| best - folder.open("job.result.h5").last("psnr"))
        };
        let text = |gap: Option<f64>| gap.map_or("none".into(), |gap| format!("{gap:.2} dB"));
        let others = ["held-out", "gcv", "discrepancy", "l-curve"]
            .map(|rule| format!("{rule}: {}", text(gap(&format!("auto_weight.rule={rule}")))));
        let (case, usual) = (format!("Automatic weight, {kind} of {truth}"), gap(""));
        row(&case, &text(usual), &others.join("; "), Some(("1 dB", usual.is_some_and(|gap| gap <= 1.0))));
    }
}

fn main() {
    println!("| Case | Resolvent | Beside | Target |\n| --- | --- | --- | --- |");
    let cases: [(&str, fn()); 7] = [
        ("boxes", boxes),
        ("kodak", kodak),
        ("pattern-work", pattern_work),
        ("pattern-quality", pattern_quality),
        ("logistic", logistic),
        ("search", search),
        ("automatic", automatic),
    ];
    cases.into_iter().filter(|(name, _)| wanted(name)).for_each(|(_, case)| case());
}
