//! Choosing the next trials: a Latin hypercube at first, and then by expected improvement.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;

use super::process::{Process, Sample};
use super::{Tried, leader};
use crate::random::{Generator, generator};
use crate::tune::study::{Status, Task};

/// The process is fitted to at most this many trials, the best, since its cost grows as their cube.
const MOST_FITTED: usize = 200;
/// The deviation of a pruned trial's estimate, as a share of what the best trial had yet to gain by then.
/// Without it, one slow starter would keep the search out of its whole neighbourhood.
const DOUBT: f64 = 0.2;

/// The first points: the starts, and then one in each slice of every range.
fn design(task: &Task) -> Vec<Vec<f64>> {
    let (dimension, mut random) = (task.space.dimension(), generator(task.seed, "design", 0));
    let count = 2 * dimension + 2;
    let mut points = vec![Vec::new(); count];
    for _ in 0..dimension {
        points.shuffle(&mut random);
        for (slice, point) in points.iter_mut().enumerate() {
            point.push((slice as f64 + random.random::<f64>()) / count as f64);
        }
    }
    points.shuffle(&mut random);
    [task.starts.clone(), points].concat()
}

/// What each trial would have lost, above the best. A pruned trial is taken to gain as much as the best one did
/// from there on, and a failed one to be the worst. Losses past the median are compressed, so that a few
/// terrible trials do not hide the differences between good ones.
fn samples(tried: &[Tried], best: &Tried) -> Vec<Sample> {
    let regret = |own: &Tried| match own.status {
        Status::Finished => own.loss() - best.loss(),
        Status::Pruned => (own.loss() - best.at(own.curve.len() - 1)).max(0.0),
        Status::Failed => f64::NAN,
    };
    let regrets: Vec<_> = tried.iter().map(regret).collect();
    let mut sorted: Vec<_> = regrets.iter().copied().filter(|regret| regret.is_finite()).collect();
    sorted.sort_by(f64::total_cmp);
    let worst = Some(sorted[sorted.len() - 1]).filter(|&worst| worst > 0.0).unwrap_or(1.0);
    let median = sorted[sorted.len() / 2].max(1e-9 * worst);
    let sample = |(own, regret): (&Tried, f64)| {
        let (regret, is_pruned) = (regret.min(worst), own.status == Status::Pruned);
        let doubt = if is_pruned { DOUBT * best.left_after(own.curve.len() - 1) } else { 0.0 };
        let value = if regret > median { median * (1.0 + (regret / median).ln()) } else { regret };
        Sample { point: own.point.clone(), value, noise: (doubt * (median / regret).min(1.0)).powi(2) }
    };
    let mut samples: Vec<_> = tried.iter().zip(regrets).map(sample).collect();
    samples.sort_by(|a, b| a.value.total_cmp(&b.value));
    samples.truncate(MOST_FITTED);
    samples
}

fn near(centre: &[f64], spread: f64, random: &mut Generator) -> Vec<f64> {
    centre.iter().map(|at| (at + spread * random.sample::<f64, _>(StandardNormal)).clamp(0.0, 1.0)).collect()
}

/// Up to `count` points that differ from each other and from all those tried.
pub(super) fn next(task: &Task, tried: &[Tried], count: usize) -> Vec<Vec<f64>> {
    let (dimension, mut random) = (task.space.dimension(), generator(task.seed, "proposal", tried.len() as u64));
    let mut chosen: Vec<Vec<f64>> = Vec::new();
    let admit = |mut point: Vec<f64>, chosen: &[Vec<f64>]| {
        task.space.snap(&mut point);
        let is_same = |other: &Vec<f64>| other.iter().zip(&point).all(|(a, b)| (a - b).abs() < 1e-9);
        (!tried.iter().map(|tried| &tried.point).chain(chosen).any(is_same)).then_some(point)
    };
    for point in design(task) {
        chosen.extend(admit(point, &chosen).filter(|_| chosen.len() < count));
    }
    let best = leader(tried).map(|index| &tried[index]);
    let mut process = best.filter(|_| chosen.len() < count).map(|best| Process::fit(samples(tried, best)));
    let mut believed = 0;
    while chosen.len() < count {
        // Trials that will run beside this one count as having given what the process expects of them.
        for point in &chosen[believed..] {
            process.iter_mut().for_each(|process| process.believe(point));
        }
        believed = chosen.len();
        let most_promising = |candidates: Vec<Vec<f64>>| {
            let admitted = candidates.into_iter().filter_map(|point| admit(point, &chosen));
            let gain = |point: &[f64]| process.as_ref().map_or(0.0, |process| process.expected_improvement(point));
            admitted.map(|point| (gain(&point), point)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, point)| point)
        };
        let mut candidates: Vec<Vec<f64>> =
            (0..250 * dimension).map(|_| (0..dimension).map(|_| random.random()).collect()).collect();
        best.iter()
            .for_each(|best| candidates.extend((0..100 * dimension).map(|_| near(&best.point, 0.05, &mut random))));
        let Some(mut point) = most_promising(candidates) else { break };
        for spread in [0.05, 0.015] {
            let around =
                (0..30 * dimension).map(|_| near(&point, spread, &mut random)).chain([point.clone()]).collect();
            point = most_promising(around).unwrap_or(point);
        }
        chosen.push(point);
    }
    chosen
}
