//! Negative log-likelihoods of class labels, given scores.

use super::{Loss, RUN, Traits, over_runs};
use crate::Real;
use crate::field::Datum;
use crate::simd::{sum_over, update, vectorised};

pub const SMOOTH_CONVEX: Traits =
    Traits { name: "", convex: true, smooth: true, quadratic: false, has_conjugate: false, curvature_bound: None };

/// The polynomial with these coefficients, lowest first, as two halves that run side by side.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let (square, mut even, mut odd) = (x * x, coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        (even, odd) = (even * square + coefficients[2 * pair], odd * square + coefficients[2 * pair + 1]);
    }
    even + x * odd
}

/// exp(x) for x <= 0, to rounding, in a form that vectorises. It stops falling at x = -300, so that
/// a product of two never underflows.
#[inline(always)]
pub fn exp_negative(x: f64) -> f64 {
    const INVERSE_FACTORIALS: [f64; 14] = {
        let (mut terms, mut k) = ([1.0; 14], 1);
        while k < terms.len() {
            terms[k] = terms[k - 1] / k as f64;
            k += 1;
        }
        terms
    };
    // Adding this leaves the nearest integer, plus the exponent's bias, in the lowest bits.
    const ROUNDER: f64 = (3u64 << 51) as f64 + 1023.0;
    // ln 2 in two parts, of which the first times any exponent is exact.
    const LN_2: [f64; 2] = [0.693_145_751_953_125, 1.428_606_820_309_417_3e-6];
    let x = x.at_least(-300.0);
    let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
    let exponent = shifted - ROUNDER;
    polynomial(&INVERSE_FACTORIALS, x - exponent * LN_2[0] - exponent * LN_2[1])
        * f64::from_bits(shifted.to_bits() << 52)
}

/// ln(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x)).
#[inline(always)]
fn ln_1p_unit(x: f64) -> f64 {
    const ODD_RECIPROCALS: [f64; 16] = {
        let (mut terms, mut k) = ([0.0; 16], 0);
        while k < terms.len() {
            terms[k] = 2.0 / (2 * k + 1) as f64;
            k += 1;
        }
        terms
    };
    let s = x / (2.0 + x);
    s * polynomial(&ODD_RECIPROCALS, s * s)
}

/// 1 / (1 + exp(-score)), given exp(-|score|).
#[inline(always)]
fn probability_from(score: f64, decay: f64) -> f64 {
    (if score < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
}

/// The probability of the second class.
pub fn sigmoid(score: f64) -> f64 {
    probability_from(score, exp_negative(-score.abs()))
}

/// Subtracts from each row its largest entry, and returns the sum of those.
#[inline(always)]
pub fn lower_rows(scores: &mut [f64], classes: usize) -> f64 {
    let mut total = 0.0;
    for row in scores.chunks_exact_mut(classes) {
        let peak = row.iter().fold(row[0], |peak, &score| peak.at_least(score));
        row.iter_mut().for_each(|score| *score -= peak);
        total += peak;
    }
    total
}

/// Turns each row of scores into probabilities.
pub fn softmax(scores: &mut [f64], classes: usize) {
    lower_rows(scores, classes);
    vectorised(
        #[inline(always)]
        || update(scores, [], |score, []| exp_negative(score)),
    );
    for row in scores.chunks_exact_mut(classes) {
        let scale = row.iter().sum::<f64>().recip();
        row.iter_mut().for_each(|share| *share *= scale);
    }
}

/// log(1 + exp(f)) - d f, for an observation d of 0 or 1.
pub struct Logistic;

impl Loss<f64> for Logistic {
    fn derive(&self, datum: Datum<'_, f64>, prediction: &mut [f64]) -> f64 {
        let mut buffer = [0.0; RUN];
        over_runs(datum, |run, [observed, weights, offsets]| {
            vectorised(
                #[inline(always)]
                || {
                    let (terms, scores) = (&mut buffer[..run.len()], &mut prediction[run]);
                    let (observed, weights) = (&observed[..terms.len()], &weights[..terms.len()]);
                    let (offsets, scores) = (&offsets[..terms.len()], &mut scores[..terms.len()]);
                    for i in 0..terms.len() {
                        let (f, d) = (scores[i] + offsets[i], observed[i]);
                        let (weight, d) = if d.is_nan() { (0.0, 0.0) } else { (weights[i], d) };
                        let decay = exp_negative(-f.abs());
                        terms[i] = weight * (f.at_least(0.0) - d * f + ln_1p_unit(decay));
                        scores[i] = weight * (probability_from(f, decay) - d);
                    }
                    sum_over([&*terms], |[term]| term)
                },
            )
        })
    }

    /// The Hessian, p (1 - p).
    fn curve(&self, datum: Datum<'_, f64>, prediction: &[f64], direction: &mut [f64]) {
        over_runs(datum, |run, [observed, weights, offsets]| {
            vectorised(
                #[inline(always)]
                || {
                    update(
                        &mut direction[run.clone()],
                        [&prediction[run], observed, weights, offsets],
                        #[inline(always)]
                        |v, [f, d, weight, offset]| {
                            let decay = exp_negative(-(f + offset).abs());
                            if d.is_nan() { 0.0 } else { weight * v * decay / ((1.0 + decay) * (1.0 + decay)) }
                        },
                    );
                    0.0
                },
            )
        });
    }

    fn traits(&self) -> Traits {
        Traits { name: "logistic", curvature_bound: Some(0.25), ..SMOOTH_CONVEX }
    }
}

/// log(sum exp(f)) - f[class] for each row of `classes` scores. The observations are 1 at the row's
/// class and 0 elsewhere, and the weight there is the row's.
pub struct Multinomial {
    pub classes: usize,
}

/// An entry's observation times its weight; 0 if it is left out.
fn mass(datum: &Datum<'_, f64>, entry: usize) -> f64 {
    let observed = datum.observed[entry];
    if observed.is_nan() { 0.0 } else { observed * datum.weights.map_or(1.0, |weights| weights[entry]) }
}

fn add_offset(datum: &Datum<'_, f64>, scores: &mut [f64]) {
    datum.offset.into_iter().for_each(|offset| update(scores, [offset], |score, [offset]| score + offset));
}

impl Loss<f64> for Multinomial {
    fn derive(&self, datum: Datum<'_, f64>, prediction: &mut [f64]) -> f64 {
        add_offset(&datum, prediction);
        lower_rows(prediction, self.classes);
        let mut total = -prediction.iter().enumerate().map(|(entry, score)| mass(&datum, entry) * score).sum::<f64>();
        vectorised(
            #[inline(always)]
            || update(prediction, [], |score, []| exp_negative(score)),
        );
        for (row, first) in prediction.chunks_exact_mut(self.classes).zip((0..).step_by(self.classes)) {
            let weight: f64 = (first..first + self.classes).map(|entry| mass(&datum, entry)).sum();
            let sum: f64 = row.iter().sum();
            let scale = weight / sum;
            total += weight * sum.ln();
            row.iter_mut().zip(first..).for_each(|(share, entry)| *share = scale * *share - mass(&datum, entry));
        }
        total
    }

    /// The Hessian, diag(p) - p p'.
    fn curve(&self, datum: Datum<'_, f64>, prediction: &[f64], direction: &mut [f64]) {
        let mut shares = prediction.to_vec();
        add_offset(&datum, &mut shares);
        softmax(&mut shares, self.classes);
        for (row, first) in direction.chunks_exact_mut(self.classes).zip((0..).step_by(self.classes)) {
            let weight: f64 = (first..first + self.classes).map(|entry| mass(&datum, entry)).sum();
            let mean: f64 = row.iter().zip(&shares[first..]).map(|(v, p)| v * p).sum();
            row.iter_mut().zip(&shares[first..]).for_each(|(v, p)| *v = weight * p * (*v - mean));
        }
    }

    fn traits(&self) -> Traits {
        Traits { name: "multinomial", curvature_bound: Some(0.5), ..SMOOTH_CONVEX }
    }
}
