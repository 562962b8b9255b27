//! `weight = "auto"`: choosing weights with no ground truth, by solving for a few of them.
//!
//! Each solve starts from the last one's solution. Positions are in decades from the first guess.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HeldOut, Job};
use crate::config::positive;
use crate::{Error, Real, Result, require};

/// The relative weight that the search starts from.
pub const FIRST_GUESS: f64 = 1e-2;
/// The search goes no further from it than this, in steps of `STRIDE`.
const REACH: [f64; 2] = [-6.0, 3.0];
const STRIDE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// The weight that best predicts a random share of the data from the rest.
    HeldOut,
    /// The weight whose residuals are as large as the noise (Morozov).
    Discrepancy,
    /// The corner of the curve of the penalty against the misfit, in logarithms (Hansen).
    LCurve,
}

/// The `[auto_weight]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AutoWeightSettings {
    /// How `weight = "auto"` is chosen.
    pub rule: Rule,
    /// The share of the data that is held out, here and by `tune.metric = "held-out"`.
    pub held_out: f64,
    /// The noise's standard deviation, for the discrepancy principle. By default it is estimated.
    pub noise_std: Option<f64>,
    /// `stop.tolerance` for the trial solves.
    pub tolerance: f64,
}

impl Default for AutoWeightSettings {
    fn default() -> Self {
        Self { rule: Rule::HeldOut, held_out: 0.1, noise_std: None, tolerance: 5e-3 }
    }
}

impl AutoWeightSettings {
    pub fn validate(&self) -> Result<()> {
        require!(self.held_out > 0.0 && self.held_out < 1.0, at "auto_weight.held_out", "must lie between 0 and 1");
        require!(self.tolerance >= 0.0, at "auto_weight.tolerance", "must not be negative");
        self.noise_std.map(|noise| positive("auto_weight.noise_std", noise)).transpose().map(drop)
    }
}

/// The terms whose weights are yet to be chosen, and the kind's estimate of the noise, or 0.
pub struct Automatic {
    pub terms: Vec<usize>,
    pub noise: f64,
}

type Curve<'a> = &'a mut dyn FnMut(f64) -> Result<f64>;

/// Walks downhill from 0 to a bracket, halves it, and returns the vertex of the parabola through it.
fn lowest(curve: Curve<'_>) -> Result<f64> {
    let mut known = vec![(0.0, curve(0.0)?)];
    let best = |known: &[(f64, f64)]| known.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    for stride in [-STRIDE, STRIDE, -STRIDE / 2.0, STRIDE / 2.0] {
        let (mut at, mut least) = best(&known);
        while (REACH[0]..=REACH[1]).contains(&(at + stride)) && known.iter().all(|(seen, _)| *seen != at + stride) {
            at += stride;
            let value = Some(curve(at)?).filter(|value| !value.is_nan()).unwrap_or(f64::INFINITY);
            known.push((at, value));
            // Weights so heavy that they all flatten the solution score alike, and the way out is down.
            let slack = if stride == -STRIDE { 1e-3 * least.abs() } else { 0.0 };
            if value >= least + slack {
                break;
            }
            least = least.min(value);
        }
    }
    let (at, middle) = best(&known);
    let beside = |offset: f64| known.iter().find(|(seen, _)| *seen == at + offset).map_or(f64::NAN, |point| point.1);
    let (left, right) = (beside(-STRIDE / 2.0), beside(STRIDE / 2.0));
    let shift = STRIDE / 4.0 * (left - right) / (left - 2.0 * middle + right);
    Ok(if shift.is_finite() { at + shift } else { at })
}

/// Where a rising curve crosses zero, or the end of the reach if it does not.
fn crossing(curve: Curve<'_>) -> Result<f64> {
    let mut near = (0.0, curve(0.0)?);
    let stride = -STRIDE.copysign(near.1);
    while (REACH[0]..=REACH[1]).contains(&(near.0 + stride)) {
        let mut far = (near.0 + stride, curve(near.0 + stride)?);
        if (far.1 < 0.0) != (near.1 < 0.0) {
            for _ in 0..2 {
                let middle = (near.0 + far.0) / 2.0;
                let middle = (middle, curve(middle)?);
                *if (middle.1 < 0.0) == (near.1 < 0.0) { &mut near } else { &mut far } = middle;
            }
            return Ok(near.0 + (far.0 - near.0) * near.1 / (near.1 - far.1));
        }
        near = far;
    }
    Ok(near.0)
}

/// Where a curve of (position, log misfit, log penalty), from heavy weights to light, bends most sharply around
/// the origin. Points that bunch up are dropped first, since the solves' errors would set their curvature.
fn corner(mut points: Vec<[f64; 3]>) -> Option<f64> {
    let apart = |a: &[f64; 3], b: &[f64; 3]| (a[1] - b[1]).hypot(a[2] - b[2]);
    points.dedup_by(|next, last| apart(next, last) < 0.1);
    let bends = points.windows(3).map(|three| {
        let [a, b, c] = [&three[0], &three[1], &three[2]];
        let turn = (b[2] - a[2]) * (c[1] - b[1]) - (b[1] - a[1]) * (c[2] - b[2]);
        (b[0], 2.0 * turn / (apart(a, b) * apart(b, c) * apart(a, c)))
    });
    bends.filter(|bend| bend.1 > 0.1).max_by(|a, b| a.1.total_cmp(&b.1)).map(|bend| bend.0)
}

impl<T: Real> Job<T> {
    /// Gives each automatic term its weight, and leaves the job as it was before. Collective.
    pub(super) fn choose_weights(&mut self) -> Result<()> {
        let (terms, blank) = (std::mem::take(&mut self.automatic.terms), self.blank());
        let AutoWeightSettings { rule, tolerance, .. } = self.settings.auto_weight;
        for &term in &terms {
            require!(self.objective.penalty.terms[term].weight.is_normal(), at format!("regulariser.{term}.weight"), "cannot be chosen, as the data are all zero");
        }
        let own_tolerance = std::mem::replace(&mut self.settings.stop.tolerance, tolerance);
        match rule {
            Rule::HeldOut => self.choose_by_held_out(&terms)?,
            Rule::Discrepancy => self.choose_by_discrepancy(&terms)?,
            Rule::LCurve => self.choose_by_corner(&terms)?,
        }
        self.settings.stop.tolerance = own_tolerance;
        for term in terms.into_iter().map(|term| &self.objective.penalty.terms[term]) {
            tracing::info!("chose the {} weight {:.3e}, after {:.0} passes", term.name, term.weight, self.passes());
        }
        self.rewind(&blank);
        Ok(())
    }

    /// Scales the weights of `terms` together, to the position that `search` finds on the curve of `judge`.
    fn scale_weights(
        &mut self,
        terms: &[usize],
        search: &mut dyn FnMut(Curve<'_>) -> Result<f64>,
        judge: &mut dyn FnMut(&mut Self) -> Result<f64>,
    ) -> Result<()> {
        let first: Vec<_> = terms.iter().map(|&term| self.objective.penalty.terms[term].weight).collect();
        let place = |job: &mut Self, decades: f64| {
            terms.iter().zip(&first).for_each(|(&term, first)| job.set_weight(term, first * 10f64.powf(decades)));
        };
        let chosen = search(&mut |decades| {
            place(self, decades);
            self.solver.forget();
            self.begin_stage(0)?;
            while self.finished().is_none() && self.step()? {}
            let value = judge(self)?;
            let weight = self.objective.penalty.terms[terms[0]].weight;
            tracing::info!("trying the weight {weight:.3e}: {value:.5e}");
            Ok(value)
        })?;
        if chosen <= REACH[0] || chosen >= REACH[1] {
            tracing::warn!("warning: the automatic weight is at the end of the range that was searched");
        }
        place(self, chosen);
        Ok(())
    }

    /// All the weights move together, and then each alone.
    fn choose_by_held_out(&mut self, terms: &[usize]) -> Result<()> {
        let mut held_out: HeldOut<T> = self.hold_out()?;
        self.begin(None)?;
        for moved in std::iter::once(terms).chain(terms.chunks(1).filter(|_| terms.len() > 1)) {
            self.scale_weights(moved, &mut lowest, &mut |job| held_out.loss(job))?;
        }
        held_out.restore(self);
        Ok(())
    }

    fn choose_by_discrepancy(&mut self, terms: &[usize]) -> Result<()> {
        let is_poisson = self.objective.data.loss.traits().name == "poisson";
        let noise = self.settings.auto_weight.noise_std.unwrap_or(if is_poisson { 1.0 } else { self.automatic.noise });
        require!(noise > 0.0, at "auto_weight.noise_std", "is missing, and the noise of these data cannot be estimated");
        self.config.record("auto_weight.noise_std", noise);
        self.begin(None)?;
        self.scale_weights(terms, &mut crossing, &mut |job| Ok((job.mean_square(is_poisson)? / noise.powi(2)).ln()))
    }

    /// The mean squared modulus of a residual; for counts, in units of their own deviation.
    fn mean_square(&mut self, is_poisson: bool) -> Result<f64> {
        let (term, x, mut count) = (&mut self.objective.data, self.solver.solution(), 0.0);
        let total = term.round_trip(x, &term.blocks(), None, |fit, block, prediction| {
            let (datum, mut total) = (fit.data.block(block), 0.0);
            for (i, observed) in datum.observed.iter().enumerate().filter(|(_, observed)| !observed.is_nan()) {
                let mean = (prediction[i] + datum.offset.map_or(T::zero(), |offset| offset[i])).wide();
                let variance = if is_poisson { mean } else { 1.0 };
                if variance > 0.0 {
                    total += (mean - observed.wide()).powi(2) / variance;
                    count += 1.0 / datum.components as f64;
                }
            }
            total
        })?;
        Ok(total / x.grid().comm.sum(count))
    }

    fn choose_by_corner(&mut self, terms: &[usize]) -> Result<()> {
        self.begin(None)?;
        let penalty = std::cell::Cell::new(0.0);
        let mut search = |misfit: Curve<'_>| {
            let mut points = Vec::new();
            for step in 0..=20 {
                let at = 1.0 - STRIDE / 2.0 * f64::from(step);
                let point = [at, misfit(at)?.ln(), penalty.get()];
                points.extend(point.iter().all(|value| value.is_finite()).then_some(point));
            }
            let error = Error::input("the L-curve of these data has no corner; use held-out");
            corner(points).ok_or(error.at("auto_weight.rule"))
        };
        self.scale_weights(terms, &mut search, &mut |job| {
            let (objective, x) = (&mut job.objective, job.solver.solution());
            penalty.set((objective.penalty.value(x) / objective.penalty.terms[terms[0]].weight).ln());
            objective.data.evaluate(x, &objective.data.blocks(), None)
        })
    }
}
