//! `weight = "auto"`: choosing weights with no ground truth, by solving for a few of them.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::weight_search::{Curve, REACH, STRIDE, corner, crossing, lowest};
use super::{Blank, Job};
use crate::config::positive;
use crate::field::DataField;
use crate::random::generator;
use crate::{Error, Real, Result, require};

/// The relative weight that the search starts from.
pub const FIRST_GUESS: f64 = 1e-2;
/// A trial solve may take this many passes even if the run may not, since the choice outlasts a change of `[stop]`.
const LEAST_PASSES: f64 = 20.0;
/// The size of the change of each datum that measures the degrees of freedom, in deviations of the noise.
const PROBE: f64 = 0.1;
/// Few data get several probes, until those have this many entries in all.
const PROBED_ENTRIES: usize = 1 << 12;
const MOST_PROBES: usize = 16;
/// With fewer degrees of freedom than this left in the residual, a probe cannot count them.
const FEWEST_UNFOLLOWED: f64 = 200.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// The weight that best predicts a random share of the data from the rest.
    HeldOut,
    /// Generalised cross-validation, with the degrees of freedom from a random probe (Girard).
    Gcv,
    /// The weight whose residuals are as large as the noise (Morozov).
    Discrepancy,
    /// The corner of the curve of the penalty against the misfit, in logarithms (Hansen).
    LCurve,
}

/// The `[auto_weight]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AutoWeightSettings {
    /// How `weight = "auto"` is chosen. By default `gcv` for denoising by least squares, and else `held-out`.
    pub rule: Option<Rule>,
    /// The share of the data that is held out, here and by `tune.metric = "held-out"`.
    pub held_out: f64,
    /// The noise's standard deviation, for `discrepancy` and for the size of `gcv`'s probe. By default it is estimated.
    pub noise_std: Option<f64>,
    /// `stop.tolerance` for the trial solves.
    pub tolerance: f64,
}

impl Default for AutoWeightSettings {
    fn default() -> Self {
        Self { rule: None, held_out: 0.1, noise_std: None, tolerance: 5e-3 }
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

impl<T: Real> Job<T> {
    /// Gives each automatic term its weight, and leaves the job as it was before. Collective.
    pub(super) fn choose_weights(&mut self) -> Result<()> {
        let (terms, blank) = (std::mem::take(&mut self.automatic.terms), self.blank());
        let AutoWeightSettings { rule, tolerance, .. } = self.settings.auto_weight;
        // A pixel that is held out is filled in from its neighbours, which smooths by itself and so favours light weights.
        let suits_gcv =
            self.is_denoising() && self.objective.data.loss.traits().quadratic && self.automatic.noise > 0.0;
        let rule = rule.unwrap_or(if suits_gcv { Rule::Gcv } else { Rule::HeldOut });
        self.config.record("auto_weight.rule", rule);
        for &term in &terms {
            require!(self.objective.penalty.terms[term].weight.is_normal(), at format!("regulariser.{term}.weight"), "cannot be chosen, as the data are all zero");
        }
        let own = self.settings.stop.clone();
        (self.settings.stop.tolerance, self.settings.stop.passes) = (tolerance, own.passes.max(LEAST_PASSES));
        tracing::info!("choosing the weight by the rule {}", self.config.word("auto_weight.rule").unwrap_or_default());
        match rule {
            Rule::HeldOut => self.choose_by_held_out(&terms)?,
            Rule::Gcv => self.choose_by_gcv(&terms, &blank)?,
            Rule::Discrepancy => self.choose_by_discrepancy(&terms)?,
            Rule::LCurve => self.choose_by_corner(&terms)?,
        }
        self.settings.stop = own;
        for term in terms.into_iter().map(|term| &self.objective.penalty.terms[term]) {
            tracing::info!("chose the {} weight {:.3e}", term.name, term.weight);
        }
        self.rewind(&blank);
        Ok(())
    }

    fn is_denoising(&mut self) -> bool {
        self.objective.data.model.physics().linear().is_some_and(|operator| operator.is_identity())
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

    /// Solves from the last solution.
    fn solve_again(&mut self) -> Result<&mut Self> {
        self.solver.forget();
        self.begin_stage(0)?;
        while self.finished().is_none() && self.step()? {}
        Ok(self)
    }

    /// Moves all the weights together to the lowest point of `judge`, and then each alone.
    fn minimise(&mut self, terms: &[usize], judge: &mut dyn FnMut(&mut Self) -> Result<f64>) -> Result<()> {
        let mut moves = std::iter::once(terms).chain(terms.chunks(1).filter(|_| terms.len() > 1));
        moves.try_for_each(|moved| self.scale_weights(moved, &mut lowest, judge))
    }

    fn choose_by_held_out(&mut self, terms: &[usize]) -> Result<()> {
        let mut held_out = self.hold_out()?;
        self.begin(None)?;
        self.minimise(terms, &mut |job| held_out.loss(job.solve_again()?))?;
        held_out.restore(self);
        Ok(())
    }

    /// The noise that is given, or else `estimate`.
    fn noise(&self, estimate: f64) -> Result<f64> {
        let noise = self.settings.auto_weight.noise_std.unwrap_or(estimate);
        require!(noise > 0.0, at "auto_weight.noise_std", "is missing, and the noise of these data cannot be estimated");
        self.config.record("auto_weight.noise_std", noise);
        Ok(noise)
    }

    /// Minimises |r|^2 / (1 - f)^2, where f is the share of a small change of the data that the prediction follows.
    /// All the solves start afresh and take the same steps, so that f is that of the solver as it ran.
    fn choose_by_gcv(&mut self, terms: &[usize], blank: &Blank) -> Result<()> {
        require!(self.objective.data.loss.traits().quadratic, at "auto_weight.rule", "gcv needs least squares; use held-out");
        let (size, layout) = (PROBE * self.noise(self.automatic.noise)?, self.objective.data.layout());
        let count = PROBED_ENTRIES.div_ceil(layout.global_len()).min(MOST_PROBES);
        let mut moved: Vec<_> = (0..count).map(|index| self.moved_data(size, index)).collect();
        self.discard_start();
        // Among light weights the score is mostly the probe's own noise, with false dips, so the search
        // comes from the heavy side. A denoising weight of the noise's size is there, or near the best.
        if self.is_denoising() {
            for &term in terms {
                self.set_weight(term, self.objective.penalty.terms[term].weight.max(size / PROBE));
            }
        }
        let least_unfollowed = (FEWEST_UNFOLLOWED / layout.global_len() as f64).clamp(0.02, 0.3);
        self.minimise(terms, &mut |job| {
            let (prediction, steps) = (job.predict_afresh(blank, None)?, job.position.iteration);
            let (square, mut sums) = (job.mean_square(false)?, [0.0; 2]);
            for data in &mut moved {
                std::mem::swap(&mut job.objective.data.data.observed, data);
                let response = job.predict_afresh(blank, Some(steps));
                std::mem::swap(&mut job.objective.data.data.observed, data);
                let (response, observed) = (response?, &job.objective.data.data.observed);
                let change =
                    |to: &DataField<T>, from: &DataField<T>, i: usize| (to.local()[i] - from.local()[i]).wide();
                for i in (0..data.local().len()).filter(|&i| !data.local()[i].is_nan()) {
                    let probe = change(data, observed, i);
                    sums = [sums[0] + probe * change(&response, &prediction, i), sums[1] + probe * probe];
                }
            }
            let unfollowed = 1.0 - layout.comm.sum(sums[0]) / layout.comm.sum(sums[1]);
            // Near a perfect fit the ratio is all rounding, so there the curve only points to heavier weights.
            let weight = job.objective.penalty.terms[terms[0]].weight;
            Ok(if unfollowed > least_unfollowed { square / unfollowed.powi(2) } else { 1e100 / weight })
        })
    }

    /// The data, each moved up or down by `size`.
    fn moved_data(&self, size: f64, index: usize) -> DataField<T> {
        let stream = generator(self.settings.seed, "probe", index as u64).random();
        let mut data = self.objective.data.data.observed.clone();
        for run in data.runs() {
            for (value, entry) in data.local_mut()[run.local..][..run.len].iter_mut().zip(run.global..) {
                *value += T::of(if generator(stream, "", entry as u64).random() { size } else { -size });
            }
        }
        data
    }

    /// The prediction after a new solve of so many steps, or to its end.
    fn predict_afresh(&mut self, blank: &Blank, steps: Option<usize>) -> Result<DataField<T>> {
        self.rewind(blank);
        self.begin(None)?;
        while steps.map_or(self.finished().is_none(), |steps| self.position.iteration < steps) && self.step()? {}
        let term = &mut self.objective.data;
        let mut prediction = DataField::zeros(&term.layout());
        term.predict(self.solver.solution(), &term.blocks(), &mut prediction).map(|()| prediction)
    }

    fn choose_by_discrepancy(&mut self, terms: &[usize]) -> Result<()> {
        let is_poisson = self.objective.data.loss.traits().name == "poisson";
        let variance = self.noise(if is_poisson { 1.0 } else { self.automatic.noise })?.powi(2);
        self.begin(None)?;
        self.scale_weights(terms, &mut crossing, &mut |job| {
            Ok((job.solve_again()?.mean_square(is_poisson)? / variance).ln())
        })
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
            job.solve_again()?;
            let (objective, x) = (&mut job.objective, job.solver.solution());
            penalty.set((objective.penalty.value(x) / objective.penalty.terms[terms[0]].weight).ln());
            objective.data.evaluate(x, &objective.data.blocks(), None)
        })
    }
}
