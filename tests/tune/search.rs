//! Bayesian search and the grid.

use crate::support::{Folder, rank_counts};
use crate::{LEN, Shrinkage, WEIGHT, assert_near, dot, shipped, tune};

const PICTURE: &str = "
problem.kind = 'denoise'
simulate = { truth = 'shepp-logan', noise_std = 0.1 }
solution.shape = [32, 32]
regulariser = [{ kind = 'tv', weight = 0.1 }]
parallel.threads = 1
[tune]
metric = 'psnr'
trials = 14
parameters = [{ key = 'regulariser.0.weight', lower = 1e-4, upper = 10 }]";

#[test]
fn a_grid_scores_each_point_as_the_closed_form_does() {
    let Shrinkage { folder, truths, data } = Shrinkage::new();
    let error = |weight: f64, (truth, data): (&[f64], &[f64])| {
        let residual: Vec<_> = data.iter().zip(truth).map(|(data, truth)| data / (1.0 + weight) - truth).collect();
        (dot(&residual, &residual) / dot(truth, truth)).sqrt()
    };
    for &ranks in [&[1], rank_counts(&[3])].concat().iter() {
        let result = tune(&folder, ranks, "tune.method=grid tune.parameters.0.points=7 stop.tolerance=0");
        let (weights, scores) = (result.values(&format!("trials/{WEIGHT}")), result.values("trials/score"));
        assert_eq!(weights.len(), 7);
        for (decade, (&weight, score)) in (-3..).zip(weights.iter().zip(scores)) {
            assert_near(weight, 10f64.powi(decade), 1e-12);
            let total: f64 = truths.chunks(LEN).zip(data.chunks(LEN)).map(|pair| error(weight, pair)).sum();
            assert_near(score, total / 3.0, 1e-4);
        }
        assert_eq!((result.best(WEIGHT), result.text("stop_reason").as_str()), (1.0, "converged"));
    }
}

#[test]
fn pruning_beats_the_grid_for_less_work_and_the_tuned_config_repeats_its_score() {
    let (folder, small) = (shipped("tune-mri"), "solution.shape=[48,48] problem.coils=2 parallel.threads=1");
    let grid = tune(&folder, 1, &format!("{small} tune.method=grid"));
    let (score, work) = (grid.score(), grid.iterations());
    let result = tune(&folder, 1, small);
    assert!(result.score() > score - 0.002 && result.iterations() < work / 2.0, "{} {score}", result.score());
    assert!(result.count("pruned") > 5);
    assert_near(result.values(&format!("trials/{WEIGHT}"))[0], 1e-3, 1e-12);
    folder.succeed(1, "run job.tuned.toml");
    assert_eq!(folder.open("job.tuned.result.h5").last("ssim"), result.score());
}

#[test]
fn ranks_warm_starts_and_held_out_data_find_the_same_weight() {
    let folder = Folder::with_job(PICTURE);
    let plain = tune(&folder, 1, "tune.prune=false");
    let shared = rank_counts(&[2, 3]).iter().map(|&ranks| (ranks, "tune.groups=2 tune.warm_start=true"));
    for (ranks, overrides) in [(1, ""), (1, "tune.warm_start=true")].into_iter().chain(shared) {
        assert!((tune(&folder, ranks, overrides).score() - plain.score()).abs() < 0.1, "{ranks} {overrides}");
    }
    let ratio = tune(&folder, 1, "tune.metric=held-out solution.shape=[64,64]").best(WEIGHT) / plain.best(WEIGHT);
    assert!((0.4..2.5).contains(&ratio), "{ratio}");
}

#[test]
fn a_region_is_all_that_the_metric_sees() {
    let folder = Folder::with_job(PICTURE);
    let corner = tune(&folder, 1, "tune.region={slice='0:4,0:4'} tune.method=grid tune.parameters.0.points=4");
    folder.succeed(1, "run job.tuned.toml output.regions.corner={slice='0:4,0:4'}");
    let run = folder.open("job.tuned.result.h5");
    assert_eq!(run.last("psnr_corner"), corner.score());
    assert!(corner.score() > run.last("psnr") + 3.0);
}

#[test]
fn any_numeric_key_of_any_kind_can_be_searched() {
    let scan = Folder::with_job(
        "problem = { kind = 'ct', angles_deg = { start = 0, step = 4, count = 45 }, detector_shape = [48], centre = 25.5 }
        simulate.truth = 'shepp-logan'
        solution.shape = [32, 32]",
    );
    scan.succeed(1, "simulate job.toml");
    scan.write(
        "job.toml",
        "problem = { kind = 'ct', data = 'job.data.h5' }
        solution.reference = 'job.data.h5:/truth'
        solver.method = 'fbp'
        tune = { trials = 15, parameters = [{ key = 'problem.centre', lower = 20, upper = 28 }] }",
    );
    assert_near(tune(&scan, 1, "").best("problem.centre"), 25.5, 0.01);

    // Of the four whole numbers, the first is refused; the search goes on, and ends when it has tried them all.
    let folder = Folder::with_job(PICTURE);
    let levels = "{key='regulariser.0.levels',lower=0,upper=3,integer=true,start=2}";
    let result = tune(&folder, 1, &format!("regulariser.0.kind=wavelet tune.parameters.0={levels} tune.prune=false"));
    assert_eq!((result.count("failed"), result.count("finished")), (1, 3));
    folder.succeed(1, "run job.tuned.toml");
}

#[test]
fn an_earlier_tuning_is_tried_first() {
    let folder = Folder::with_job(PICTURE);
    let earlier = tune(&folder, 1, "");
    folder.succeed(1, "tune job.toml output.file=next.h5 tune.start_from=job.tune.h5 tune.trials=1");
    assert_near(folder.open("next.h5").best(WEIGHT), earlier.best(WEIGHT), 1e-12);
}

#[test]
fn check_reads_every_example_of_a_config_that_has_no_other_data() {
    let folder = Folder::with_job(
        "problem.kind = 'denoise'
        regulariser = [{ kind = 'tv', weight = 0.1 }]
        tune.parameters = [{ key = 'regulariser.0.weight', lower = 1e-3, upper = 1 }]
        tune.examples = [{ data = 'a.npy', reference = 'a.npy' }, { data = 'b.npy', reference = 'a.npy' }]",
    );
    let write = |name: &str| folder.write_array(name, &[16, 16], (0..256).map(|i| f64::from(i % 7)).collect());
    write("a.npy");
    folder.refuse(1, "check job.toml", &["b.npy"]);
    write("b.npy");
    let answer = folder.succeed(1, "check job.toml").stdout;
    assert!(answer.contains("examples: 2") && answer.contains("memory on 1 rank"), "{answer}");
    folder.refuse(1, "check job.toml tune.method=hypergradient", &["smooth"]);
}
