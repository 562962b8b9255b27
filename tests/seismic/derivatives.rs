//! The gradient, the Gauss-Newton product, source estimates, mixing and sampling.

use rand::RngExt;
use resolvent::field::{DataField, Field};
use resolvent::job::Job;
use resolvent::random::generator;

use crate::small_job;
use crate::support::relative_error;

const VARIANTS: [&str; 5] = [
    "",
    "problem.free_surface=true problem.quality_factor=30 problem.density=faulted solution.spacing=[30,40]",
    "problem.towed=true problem.receivers_m.x={first=-900,last=-60,count=25} problem.min_offset_m=100 problem.ricker_hz=5",
    "problem.source=estimate problem.ricker_hz=5 problem.trace_weights={first=0,last=2,count=40}",
    "problem.source=estimate loss.kind=student-t simulate.outliers=0.05",
];

/// The start, and a rough change of some m/s that reaches the edges too.
fn start_and_change(job: &Job<f32>, seed: u64) -> [Field<f32>; 2] {
    let (x, mut random) = (job.solver.solution().clone(), generator(seed, "change", 0));
    let mut change = x.zeros_like();
    change.local_mut().fill_with(|| random.random_range(-3.0..5.0));
    [x, change]
}

fn moved(x: &Field<f32>, step: f64, change: &Field<f32>) -> Field<f32> {
    let mut moved = x.clone();
    moved.add_scaled(step, change);
    moved
}

#[test]
fn the_gradient_matches_finite_differences() {
    for variant in VARIANTS {
        let mut job = small_job(variant);
        let ([x, change], term) = (start_and_change(&job, 0), &mut job.objective.data);
        let (blocks, mut gradient) = (term.blocks(), x.zeros_like());
        term.evaluate(&x, &blocks, Some(&mut gradient)).unwrap();
        // A longer step makes a shot's Student-t source estimate jump to another of its minima.
        let [ahead, behind] = [0.2, -0.2].map(|step| term.evaluate(&moved(&x, step, &change), &blocks, None).unwrap());
        let ratio = (ahead - behind) / (0.4 * gradient.dot(&change));
        assert!((ratio - 1.0).abs() < 5e-3, "{variant}: {ratio}");
    }
}

#[test]
fn the_gauss_newton_product_is_the_jacobian_squared() {
    for variant in &VARIANTS[..3] {
        let mut job = small_job(variant);
        let ([x, one], [_, other], term) =
            (start_and_change(&job, 0), start_and_change(&job, 1), &mut job.objective.data);
        let (blocks, mut product) = (term.blocks(), x.zeros_like());
        term.gauss_newton(&x, &one, &blocks, &mut product).unwrap();
        let [a, b] = [&one, &other].map(|change| {
            let mut predictions = [0; 2].map(|_| DataField::zeros(&term.layout()));
            for (step, out) in [0.5, -0.5].into_iter().zip(&mut predictions) {
                term.predict(&moved(&x, step, change), &blocks, out).unwrap();
            }
            predictions[0].local().iter().zip(predictions[1].local()).map(|(a, b)| f64::from(a - b)).collect::<Vec<_>>()
        });
        let ratio = product.dot(&other) / a.iter().zip(&b).map(|(a, b)| a * b).sum::<f64>();
        assert!((ratio - 1.0).abs() < 5e-3, "{variant}: {ratio}");
    }
}

/// Where the residual is zero the Gauss-Newton matrix is the Hessian, even with the source projected out.
#[test]
fn the_gauss_newton_product_allows_for_the_estimated_source() {
    let mut job = small_job(&format!("{} solution.initial=faulted", VARIANTS[3]));
    let ([x, change], term) = (start_and_change(&job, 0), &mut job.objective.data);
    let (blocks, mut product) = (term.blocks(), x.zeros_like());
    term.gauss_newton(&x, &change, &blocks, &mut product).unwrap();
    let [ahead, behind] = [0.5, -0.5].map(|step| {
        let mut gradient = x.zeros_like();
        term.evaluate(&moved(&x, step, &change), &blocks, Some(&mut gradient)).unwrap();
        gradient
    });
    let error = relative_error(moved(&ahead, -1.0, &behind).local(), product.local());
    assert!(error < 5e-3, "{error}");
}

#[test]
fn mixed_gradients_average_to_the_full_one() {
    for mixing in ["rademacher", "gaussian"] {
        let mut job = small_job(&format!(
            "problem.mixing={mixing} problem.ricker_hz=5 problem.trace_weights={{first=1,last=2,count=40}}"
        ));
        let (x, term) = (job.solver.solution(), &mut job.objective.data);
        let (blocks, [mut full, mut one, mut mean]) = (term.blocks(), [0; 3].map(|_| x.zeros_like()));
        term.evaluate(x, &blocks, Some(&mut full)).unwrap();
        for draw in 0..400 {
            term.model.physics().redraw(Some(draw));
            term.evaluate(x, &blocks, Some(&mut one)).unwrap();
            mean.add_scaled(1.0 / 400.0, &one);
        }
        let [single, averaged] = [one, mean].map(|gradient| relative_error(gradient.local(), full.local()));
        assert!(single > 0.1 && averaged < 0.12 * single, "{mixing}: {single} falls to {averaged}");
    }
}

#[test]
fn a_sample_takes_few_frequencies_and_every_block_equally_often() {
    let mut job = small_job("problem.frequencies_hz=[3,4,5,6] problem.shots_per_frequency=6");
    let mut counts = [0; 72];
    for draw in 0..8000 {
        let mut blocks = job.objective.data.model.physics().sample(0..72, 9, &mut generator(0, "", draw)).unwrap();
        blocks.sort();
        blocks.dedup();
        assert_eq!((blocks.len(), blocks.chunk_by(|a, b| a / 18 == b / 18).count()), (9, 2));
        blocks.into_iter().for_each(|block| counts[block] += 1);
    }
    assert!(counts.iter().all(|count| (880..1120).contains(count)), "{counts:?}");
}
