//! Bilevel learning, against closed forms, the paper's figures, and searches of the library's own solvers.

use crate::support::{Folder, data, rank_counts};
use crate::{LEN, Shrinkage, WEIGHT, assert_near, dot, shipped, tune};

const METHODS: [&str; 2] = ["tune.method=derivative-free", "tune.method=hypergradient"];

#[test]
fn the_weight_of_l2_is_the_closed_forms() {
    let Shrinkage { folder, truths, data } = Shrinkage::new();
    let optimum = dot(&data, &data) / dot(&data, &truths) - 1.0;
    let least = dot(&truths, &truths) - dot(&data, &truths).powi(2) / dot(&data, &data);
    let options = ["tune.residuals=signal", "tune.inner=gradient-descent", "tune.accuracy={iterations=3}"];
    let mut cases: Vec<_> = options.map(|option| (1, format!("{} {option}", METHODS[0]))).into();
    for method in METHODS {
        cases.push((1, method.into()));
        cases.extend(rank_counts(&[3]).iter().map(|&ranks| (ranks, format!("{method} tune.groups=2"))));
    }
    for (ranks, overrides) in cases {
        let result = tune(&folder, ranks, &format!("{WEIGHT}=0.01 {overrides}"));
        assert_near(result.best(WEIGHT), optimum, 0.02);
        assert_near(result.score(), least, 1e-4);
    }
}

/// With weights t / (1 - t) and l2 of weight 1, each entry of the solution is t times its datum.
#[test]
fn a_pattern_with_an_l1_penalty_is_the_closed_forms() {
    let Shrinkage { folder, truths, data } = Shrinkage::new();
    let pattern = "tune.parameters.0={key='loss.weights',lower=0.001,upper=0.99,odds=true} tune.penalty.l1=0.8";
    let column = |values: &[f64], entry: usize| values.iter().copied().skip(entry).step_by(LEN).collect::<Vec<_>>();
    let on_ranks = rank_counts(&[2]).iter().map(|&ranks| (ranks, METHODS[1]));
    for (ranks, method) in METHODS.map(|method| (1, method)).into_iter().chain(on_ranks) {
        let result = tune(&folder, ranks, &format!("{method} {pattern} tune.groups=1 tune.tolerance=1e-6"));
        let (weights, kept) = (result.values("best/loss.weights"), result.values("pattern/kept"));
        for entry in 0..LEN {
            let (data, truth) = (column(&data, entry), column(&truths, entry));
            let optimum = ((dot(&data, &truth) - 0.4) / dot(&data, &data)).clamp(0.001, 0.99);
            assert!((weights[entry] / (1.0 + weights[entry]) - optimum).abs() < 0.01, "{method}: {weights:?}");
            assert!(optimum > 0.001 || kept[entry] == 0.0);
        }
        assert!(kept.contains(&0.0) && kept.contains(&1.0));
        folder.succeed(1, "run job.tuned.toml problem.data=data0.npy --restart");
        for ((x, weight), datum) in folder.open("job.tuned.result.h5").solution().iter().zip(weights).zip(&data) {
            assert!((x - datum * weight / (1.0 + weight)).abs() < 0.01);
        }
    }
}

/// A grid of the config's own solver shares nothing with bilevel learning but the objective.
#[test]
fn both_methods_find_the_grids_best_for_keys_of_any_table() {
    let folder = Folder::with_job(
        "problem = { kind = 'denoise', precision = 'double' }
        simulate = { truth = 'shepp-logan', noise_std = 0.1, outliers = 0.05 }
        solution = { shape = [16, 16], lower = 0.0 }
        loss = { kind = 'huber', scale = 0.1 }
        regulariser = [{ kind = 'tv', weight = 0.04, smoothing = 0.02 }, { kind = 'l2', weight = 0.02 }]
        stop = { passes = 2000, tolerance = 1e-6 }
        parallel.threads = 1
        tune.metric = 'error'",
    );
    for key in [WEIGHT, "loss.scale"] {
        let range = format!("tune.parameters=[{{key='{key}',lower=0.005,upper=0.5,points=41}}]");
        let best = tune(&folder, 1, &format!("{range} tune.method=grid")).best(key);
        assert!((0.006..0.4).contains(&best));
        for method in METHODS {
            assert_near(tune(&folder, 1, &format!("{range} {method}")).best(key), best, 0.1);
        }
    }
}

#[test]
fn the_papers_signals_give_its_losses_in_half_its_iterations() {
    let Some(path) = data("fit/boxes10.npy") else { return };
    let folder = shipped("tune-denoise");
    let examples = |count: usize| {
        let file = path.with_file_name(format!("boxes{count}.npy"));
        let row = |part: usize, i: usize| format!("{{file={file:?},slice='{part},{i}'}}");
        let pairs: Vec<_> = (0..count).map(|i| format!("{{data={},reference={}}}", row(1, i), row(0, i))).collect();
        format!("solution={{}} tune.examples=[{}]", pairs.join(","))
    };
    let alone = format!(
        "{} regulariser.0.smoothing=1e-3 regulariser.1.weight=1e-3 tune.penalty={{}} \
         tune.parameters=[{{key='{WEIGHT}',lower=1e-7,upper=1e7}}]",
        examples(10)
    );
    let result = tune(&folder, 1, &alone);
    assert_near(result.score(), 1.3716, 1e-3);
    assert_near(result.best(WEIGHT).log10(), -0.31, 0.05);
    assert!(result.iterations() <= 92_876.0 / 2.0);
    let result = tune(&folder, 1, &examples(20));
    assert!((2.8268..2.85).contains(&result.score()) && result.iterations() <= 226_992.0 / 2.0);
    assert!((2.8268..2.828).contains(&tune(&folder, 1, &format!("{} {}", examples(20), METHODS[1])).score()));
}

#[test]
fn the_logistic_weight_does_not_depend_on_the_start_and_is_the_least_test_loss() {
    let (folder, small) = (shipped("tune-regression"), "problem.generated.features=30 problem.generated.rows=150");
    for loss in ["loss.kind=logistic", "loss.kind=multinomial problem.generated.classes=3"] {
        let expected = tune(&folder, 1, &format!("{small} {loss} tune.method=bayesian tune.trials=20"));
        for (method, start) in METHODS.into_iter().flat_map(|method| [(method, 1e-2), (method, 1e4)]) {
            let result = tune(&folder, 1, &format!("{small} {loss} {method} {WEIGHT}={start}"));
            assert_near(result.best(WEIGHT), expected.best(WEIGHT), 0.1);
            assert_near(result.score() / 2000.0, expected.score(), 1e-3);
        }
    }
}

#[test]
fn the_lines_of_a_two_dimensional_scan_are_learned_alike_by_both_methods() {
    let folder = shipped("tune-sampling");
    let lines = "solution.shape=[8,8] problem.coils=2 tune.examples=3 tune.parameters.0.shape=[8,1] tune.trials=400 \
                 tune.metric=error regulariser.1.weight=0.01";
    let [free, descent] = METHODS.map(|method| tune(&folder, 1, &format!("{lines} {method}")));
    assert_near(descent.score(), free.score(), 0.01);
    assert!(descent.score() < 0.7 * descent.values("trials/score")[0]);
    assert_eq!(descent.array("best/problem.sample_weights").shape(), [8, 8]);
    folder.succeed(1, "run job.tuned.toml");
}
