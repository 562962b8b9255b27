//! Judging a solution by data that it was not fitted to.

use rand::RngExt;

use super::Job;
use crate::field::DataField;
use crate::random::generator;
use crate::{Real, Result, require};

/// The observations that are kept from the fit, and NaN elsewhere.
pub struct HeldOut<T> {
    observed: DataField<T>,
    count: f64,
    /// A robust loss's scale when it first judged. Later solutions are judged by the same loss.
    scale: Option<f64>,
}

impl<T: Real> Job<T> {
    /// Takes `auto_weight.held_out` of the data out of the fit. The draw does not depend on the ranks. Collective.
    pub fn hold_out(&mut self) -> Result<HeldOut<T>> {
        const KEY: &str = "auto_weight.held_out";
        require!(self.config.word("problem.kind").is_none_or(|kind| kind != "crf"), at KEY, "a CRF's labels cannot be held out one by one; tune on problem.test instead");
        let (data, seed) = (&mut self.objective.data, self.settings.seed);
        // The entries of one datum: a complex number's parts, or a row's classes.
        let width = match data.loss.traits().name {
            "multinomial" => self.description.data_shape[1],
            _ => data.layout().components,
        };
        let (mut observed, mut counts) = (data.data.observed.clone(), [0.0; 2]);
        let stream = generator(seed, "held out", 0).random();
        for run in observed.runs() {
            for entry in 0..run.len {
                let datum = ((run.global + entry) / width) as u64;
                let is_held = generator(stream, "", datum).random_bool(self.settings.auto_weight.held_out);
                let emptied = if is_held { &mut data.data.observed } else { &mut observed };
                let value = std::mem::replace(&mut emptied.local_mut()[run.local + entry], T::nan());
                counts[usize::from(is_held)] += f64::from(!value.is_nan()) / width as f64;
            }
        }
        data.layout().comm.sum_all(&mut counts);
        require!(counts[0] > 0.0 && counts[1] > 0.0, at KEY, "there are too few data to hold this share of them out");
        self.discard_start();
        Ok(HeldOut { observed, count: counts[1], scale: None })
    }
}

impl<T: Real> HeldOut<T> {
    /// The mean loss of the job's solution on a held-out datum. Collective.
    pub fn loss(&mut self, job: &mut Job<T>) -> Result<f64> {
        let (x, fitted_scale) = (job.solver.solution(), job.objective.data.loss.scale());
        self.scale = self.scale.or(fitted_scale);
        job.objective.uncounted(|objective| {
            let term = &mut objective.data;
            std::mem::swap(&mut term.data.observed, &mut self.observed);
            self.scale.iter().for_each(|&scale| term.loss.set_scale(scale));
            let loss = term.evaluate(x, &term.blocks(), None);
            fitted_scale.iter().for_each(|&scale| term.loss.set_scale(scale));
            std::mem::swap(&mut term.data.observed, &mut self.observed);
            Ok(loss? / self.count)
        })
    }

    /// Returns the data to the fit.
    pub fn restore(self, job: &mut Job<T>) {
        let pairs = job.objective.data.data.observed.local_mut().iter_mut().zip(self.observed.local());
        pairs.filter(|(_, held)| !held.is_nan()).for_each(|(observed, held)| *observed = *held);
    }
}
