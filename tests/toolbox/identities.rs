//! What theory says must hold between the methods.

use resolvent::estimator::{
    Draw, Estimator, GrowingBatch, GrowthSettings, Partition, Sampling, Sgd, SubsetSettings, Subsets,
};
use resolvent::field::{DataField, Field, Ledger};

use crate::support::{Folder, relative_error};
use crate::{job, started};

fn after_steps(overrides: &str, steps: usize) -> Vec<f32> {
    let mut job = started(overrides);
    (0..steps).for_each(|_| assert!(job.step().unwrap()));
    job.solver.solution().unknowns().to_vec()
}

#[test]
fn saga_with_one_subset_is_ista() {
    let ista = "solver.method=ista regulariser=[{kind='tv',weight=1}] subsets.count=1";
    let difference = relative_error(&after_steps(&format!("{ista} solver.gradient=saga"), 20), &after_steps(ista, 20));
    assert!(difference < 1e-5, "{difference:e}");
}

#[test]
fn preconditioned_ista_is_sirt() {
    // SIRT as textbooks have it: x += C A' R (d - A x), with inverse column sums C and row sums R.
    let mut plain = started("solver.method=ista");
    let (term, mut x) = (&mut plain.objective.data, plain.solver.solution().zeros_like());
    let (blocks, mut rows, mut columns, mut update) =
        (term.blocks(), DataField::zeros(&term.layout()), x.zeros_like(), x.zeros_like());
    update.fill(1.0);
    term.predict(&update, &blocks, &mut rows).unwrap();
    rows.local_mut().iter_mut().for_each(|sum| *sum = if *sum > 0.0 { sum.recip() } else { 0.0 });
    term.adjoint(&blocks, &mut columns, |_, _, ones| ones.fill(1.0)).unwrap();
    for _ in 0..10 {
        term.evaluate_with(&x, &blocks, Some(&mut update), |block, r| {
            r.iter_mut().zip(rows.block(block)).for_each(|(r, row)| *r *= row)
        })
        .unwrap();
        x.update([&update, &columns], |x, [g, sum]| x - g / sum);
    }

    let folder = Folder::default();
    folder.write_array("rows.npy", &[50, 24], rows.local().iter().map(|&weight| weight.into()).collect());
    let ista = format!(
        "solver.method=ista solver.preconditioner=sensitivity solver.step=1 loss.weights={}",
        folder.path("rows.npy").display()
    );
    for method in ["solver.method=sirt", &ista] {
        assert!(relative_error(&after_steps(method, 10), x.unknowns()) < 1e-5, "{method}");
    }
}

#[test]
fn a_batch_has_the_gradient_error_that_theory_gives() {
    let mut job = started("solver.method=ista solution.initial=0.3");
    let (objective, x) = (&mut job.objective, job.solver.solution());
    let (m, mut full, mut estimate) = (50.0, x.zeros_like(), x.zeros_like());
    objective.data.evaluate(x, &objective.data.blocks(), Some(&mut full)).unwrap();
    let mut squares = 0.0;
    for block in 0..50 {
        objective.data.evaluate(x, &[block], Some(&mut estimate)).unwrap();
        estimate.scale(m);
        squares += estimate.distance(&full).powi(2);
    }
    for s in [5.0, 30.0] {
        let laws = [
            (Draw::WithReplacement, squares / m / s),
            (Draw::WithoutReplacement, squares / (m - 1.0) * (m - s) / (m * s)),
        ];
        for (draw, expected) in laws {
            let mut batch = GrowingBatch::new(
                objective,
                &GrowthSettings { initial: Some(s as usize), draw, ..Default::default() },
                0,
            );
            Ledger::of(&mut batch).allocate();
            let mut error = |_| {
                batch.enter(&objective.data);
                batch.draw(&mut objective.data);
                batch.evaluate(&mut objective.data, x, &mut estimate).unwrap();
                estimate.distance(&full).powi(2)
            };
            let measured = (0..2000).map(&mut error).sum::<f64>() / 2000.0;
            assert!((measured / expected - 1.0).abs() < 0.05, "{draw:?}, {s}: {measured} against {expected}");
        }
    }
}

#[test]
fn unequal_subsets_give_unbiased_gradients() {
    let mut job = started("solver.method=ista solution.initial=0.3");
    let (term, x) = (&mut job.objective.data, job.solver.solution());
    let [mut full, mut estimate]: [Field<f32>; 2] = [x.zeros_like(), x.zeros_like()];
    term.evaluate(x, &term.blocks(), Some(&mut full)).unwrap();
    // 50 blocks in 30 subsets of one or two. Rules that visit each in turn are exact after a round.
    let exact = [Sampling::Cyclic, Sampling::Shuffle, Sampling::ShuffleOnce, Sampling::HermanMeyer]
        .map(|rule| (rule, 30, 1e-5));
    for (sampling, draws, tolerance) in
        exact.into_iter().chain([Sampling::Uniform, Sampling::Importance].map(|rule| (rule, 20_000, 0.02)))
    {
        for partition in [Partition::Contiguous, Partition::Staggered, Partition::Random] {
            let settings = SubsetSettings { count: Some(30), partition, sampling: Some(sampling) };
            let (mut sgd, mut mean) = (Sgd::new(Subsets::new(&settings, sampling, 1, false)), x.zeros_like());
            sgd.enter(term);
            sgd.lipschitz(term, x, None).unwrap();
            for _ in 0..draws {
                sgd.draw(term);
                sgd.evaluate(term, x, &mut estimate).unwrap();
                mean.add_scaled(1.0 / f64::from(draws), &estimate);
            }
            assert!(mean.distance(&full) < tolerance * full.norm(), "{sampling:?}, {partition:?}");
        }
    }
}

#[test]
fn the_herman_meyer_order_reverses_the_digits() {
    let mut subsets =
        Subsets::new(&SubsetSettings { count: Some(12), ..Default::default() }, Sampling::HermanMeyer, 0, false);
    subsets.enter(0..12);
    assert_eq!((0..12).map(|_| subsets.draw()).collect::<Vec<_>>(), [0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11]);
}

#[test]
fn every_subset_is_spread_over_all_ranks() {
    let settings = SubsetSettings { count: Some(8), ..Default::default() };
    let owners = settings.deal(64, 4, 0);
    for subset in settings.members(0..64, 0) {
        assert!((0..4).all(|rank| subset.iter().filter(|&&block| owners[block] == rank).count() == 2));
    }
}

#[test]
fn sagas_memory_does_not_grow_with_the_subsets() {
    let bytes = |count: usize| {
        Ledger::of(&mut job(&format!("solver.method=ista solver.gradient=saga subsets.count={count}")).unwrap()).bytes()
    };
    assert_eq!(bytes(2), bytes(50));
    assert_eq!(bytes(50), (3 * 16 * 16 * 4, 50 * 24 * 4));
}

#[test]
fn rescaling_the_data_under_a_relative_weight_only_rescales_the_solution() {
    for kind in ["tv", "l1", "l2"] {
        let solve = |scale: f32| {
            let overrides = format!(
                "problem.data={{file='@data/noisy',scale={scale:e}}} regulariser=[{{kind='{kind}',relative_weight=1e-3}}]"
            );
            after_steps(&overrides, 300).iter().map(|value| value / scale).collect::<Vec<_>>()
        };
        assert!(
            relative_error(&solve(1e12), &solve(1.0)) < 1e-4 && relative_error(&solve(1e-12), &solve(1.0)) < 1e-4,
            "{kind}"
        );
    }
}
