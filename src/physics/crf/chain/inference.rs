//! Inference on a chain. Scores are (token, label), and transitions are (from, to).

use std::ops::Range;

use crate::field::Datum;
use crate::loss::logistic::{SMOOTH_CONVEX, exp_negative, lower_rows};
use crate::loss::{Loss, Traits};
use crate::physics::regression::best;
use crate::simd::{sum_over, update, vectorised};

/// The best labelling of one sentence.
pub fn viterbi(scores: &[f64], transitions: &[f64], labels: usize) -> Vec<usize> {
    let (mut totals, mut back, mut arrivals) = (scores.to_vec(), vec![0; scores.len()], vec![0.0; labels]);
    for start in (labels..scores.len()).step_by(labels) {
        for to in 0..labels {
            (0..labels)
                .for_each(|from| arrivals[from] = totals[start - labels + from] + transitions[from * labels + to]);
            back[start + to] = best(&arrivals);
            totals[start + to] += arrivals[back[start + to]];
        }
    }
    let mut path = vec![best(&totals[scores.len() - labels..]); scores.len() / labels];
    for token in (1..path.len()).rev() {
        path[token - 1] = back[token * labels + path[token]];
    }
    path
}

/// Replaces a block's scores and transitions by their exponentials over the largest, and returns
/// what that takes from the logarithm of the partition function.
#[inline(always)]
fn exponentiate(block: &mut [f64], labels: usize, sentences: usize) -> f64 {
    let (scores, transitions) = block.split_at_mut(block.len() - labels * labels);
    let links = (scores.len() / labels - sentences) as f64;
    let shift = lower_rows(scores, labels) + links * lower_rows(transitions, labels * labels);
    update(block, [], |score, []| exp_negative(score));
    shift
}

/// The forward recursion: `filtered[t]` becomes the distribution of label t given the tokens up to
/// it, and `factors[t]` is divided by the sum that made it one. Returns the sum of their logarithms.
#[inline(always)]
fn filter(factors: &mut [f64], links: &[f64], labels: usize, filtered: &mut [f64]) -> f64 {
    let (mut logarithm, mut product) = (0.0, 1.0);
    let mut previous: Option<&[f64]> = None;
    for (factors, own) in factors.chunks_exact_mut(labels).zip(filtered.chunks_exact_mut(labels)) {
        own.fill(if previous.is_some() { 0.0 } else { 1.0 });
        for (share, links) in previous.unwrap_or_default().iter().zip(links.chunks_exact(labels)) {
            own.iter_mut().zip(links).for_each(|(own, link)| *own += share * link);
        }
        let sum: f64 = own.iter().zip(&*factors).map(|(own, factor)| own * factor).sum();
        let scale = sum.recip();
        for (own, factor) in own.iter_mut().zip(factors) {
            *own = *own * *factor * scale;
            *factor *= scale;
        }
        product *= sum;
        if !(1e-100..1e100).contains(&product) {
            (logarithm, product) = (logarithm + product.ln(), 1.0);
        }
        previous = Some(own);
    }
    logarithm + product.ln()
}

/// The backward recursion, after [`filter`]: `factors[t]` becomes the marginals of label t, and
/// `pairs` gains those of each pair of neighbours, over their link. `beliefs` is scratch, of two entries a label.
#[inline(always)]
fn smooth(factors: &mut [f64], links: &[f64], labels: usize, filtered: &[f64], pairs: &mut [f64], beliefs: &mut [f64]) {
    let (later, ahead) = beliefs[..2 * labels].split_at_mut(labels);
    later.fill(1.0);
    for token in (0..factors.len() / labels).rev() {
        let (factors, own) = (&mut factors[token * labels..][..labels], &filtered[token * labels..][..labels]);
        for label in 0..labels {
            ahead[label] = factors[label] * later[label];
            factors[label] = own[label] * later[label];
        }
        let Some(before) = token.checked_sub(1).map(|before| &filtered[before * labels..][..labels]) else { break };
        for from in 0..labels {
            let (links, pairs) = (&links[from * labels..][..labels], &mut pairs[from * labels..][..labels]);
            later[from] = links.iter().zip(&*ahead).map(|(link, ahead)| link * ahead).sum();
            pairs.iter_mut().zip(&*ahead).for_each(|(pair, ahead)| *pair += before[from] * ahead);
        }
    }
}

/// Takes the scores of some sentences and then the transitions, and overwrites them with the labels'
/// marginals and the expected count of each transition. Returns the log partition function.
pub fn forward_backward(block: &mut [f64], labels: usize, lengths: &[usize]) -> f64 {
    /// `FIXED` is the count of labels, so that short loops unroll, or 0 for any count.
    fn run<const FIXED: usize>(block: &mut [f64], labels: usize, lengths: &[usize]) -> f64 {
        vectorised(
            #[inline(always)]
            || {
                let labels = if FIXED > 0 { FIXED } else { labels };
                let mut total = exponentiate(block, labels, lengths.len());
                let (mut rest, links) = block.split_at_mut(block.len() - labels * labels);
                let mut filtered = vec![0.0; labels * lengths.iter().max().unwrap_or(&0)];
                let (mut pairs, mut beliefs) = (vec![0.0; labels * labels], vec![0.0; 2 * labels]);
                for len in lengths {
                    let factors = rest.split_off_mut(..len * labels).expect("the block covers its sentences");
                    total += filter(factors, links, labels, &mut filtered);
                    smooth(factors, links, labels, &filtered, &mut pairs, &mut beliefs);
                }
                update(links, [&pairs], |link, [pair]| link * pair);
                total
            },
        )
    }
    match labels {
        2 => run::<2>(block, labels, lengths),
        3 => run::<3>(block, labels, lengths),
        4 => run::<4>(block, labels, lengths),
        _ => run::<0>(block, labels, lengths),
    }
}

/// Overwrites `direction` with the Hessian of the log partition function times it, which is the
/// covariance of each feature with the score S that `direction` gives a labelling.
fn covariance(mut block: Vec<f64>, labels: usize, lengths: &[usize], direction: &mut [f64]) {
    exponentiate(&mut block, labels, lengths.len());
    let split = block.len() - labels * labels;
    let ((factors, links), (scores, transitions)) = (block.split_at_mut(split), direction.split_at_mut(split));
    let (moves, mut start) = (transitions.to_vec(), 0);
    transitions.fill(0.0);
    for len in lengths.iter().map(|len| len * labels) {
        let (factors, scores) = (&mut factors[start..][..len], &mut scores[start..][..len]);
        let mut filtered = vec![0.0; len];
        filter(factors, links, labels, &mut filtered);
        // Each forward and backward message has a twin, which is it times the expected part of S.
        let mut so_far: Vec<_> = filtered.iter().zip(&*scores).map(|(share, score)| share * score).collect();
        let steps = |token: Range<usize>| {
            token.flat_map(move |at| {
                (0..labels).map(move |from| (at, at - at % labels - labels + from, from * labels + at % labels))
            })
        };
        for (at, before, link) in steps(labels..len) {
            so_far[at] += (so_far[before] + filtered[before] * moves[link]) * links[link] * factors[at];
        }
        let mean: f64 = so_far[len - labels..].iter().sum();
        let (mut later, mut to_come) = (vec![0.0; len], vec![0.0; len]);
        later[len - labels..].fill(1.0);
        for (at, before, link) in steps(labels..len).rev() {
            let weight = links[link] * factors[at];
            let ahead = weight * (to_come[at] + later[at] * (moves[link] + scores[at]));
            transitions[link] +=
                filtered[before] * ahead + (so_far[before] - mean * filtered[before]) * weight * later[at];
            later[before] += weight * later[at];
            to_come[before] += ahead;
        }
        (0..len)
            .for_each(|at| scores[at] = (so_far[at] - mean * filtered[at]) * later[at] + filtered[at] * to_come[at]);
        start += len;
    }
}

/// The negative log-likelihood of labelled sentences: log Z less the labelling's own score. A block's
/// observations mark each token's label, and then count its transitions.
pub struct Likelihood {
    pub labels: usize,
    /// The length of each block's sentences.
    pub lengths: Vec<Vec<usize>>,
}

impl Loss<f64> for Likelihood {
    fn derive(&self, datum: Datum<'_, f64>, prediction: &mut [f64]) -> f64 {
        let own = sum_over([prediction, datum.observed], |[score, count]| score * count);
        let partition = forward_backward(prediction, self.labels, &self.lengths[datum.block]);
        update(prediction, [datum.observed], |expected, [count]| expected - count);
        partition - own
    }

    fn curve(&self, datum: Datum<'_, f64>, prediction: &[f64], direction: &mut [f64]) {
        covariance(prediction.to_vec(), self.labels, &self.lengths[datum.block], direction);
    }

    fn traits(&self) -> Traits {
        Traits { name: "a chain's negative log-likelihood", ..SMOOTH_CONVEX }
    }
}
