//! Solving one job many times, as a search over its weights does, without reading its data again.

use super::Job;
use crate::field::{Entry, Ledger};
use crate::regulariser::{RegulariserSettings, Weight};
use crate::{Real, Result, refuse};

/// A job's small state from before it started. Its arrays start as zeros.
pub struct Blank(Vec<Vec<f64>>);

impl<T: Real> Job<T> {
    /// What [`Job::rewind`] returns to. It is taken before the job starts.
    pub fn blank(&mut self) -> Blank {
        let numbers = |(_, entry): (String, Entry<'_, T>)| match entry {
            Entry::Numbers(numbers) => numbers.clone(),
            Entry::Number(number) => vec![*number],
            Entry::Count(count) => vec![*count as f64],
            Entry::Field(_) | Entry::Scratch(_) | Entry::Constant(_) | Entry::Data(_) => Vec::new(),
        };
        Blank(Ledger::of(self).entries.into_iter().map(numbers).collect())
    }

    /// Forgets all its steps, so that [`Job::begin`] repeats what a new job would do.
    pub fn rewind(&mut self, blank: &Blank) {
        for ((_, entry), saved) in Ledger::of(self).entries.into_iter().zip(&blank.0) {
            match entry {
                Entry::Numbers(numbers) => numbers.clone_from(saved),
                Entry::Number(number) => *number = saved[0],
                Entry::Count(count) => *count = saved[0] as usize,
                Entry::Field(field) | Entry::Scratch(field) => field.fill(0.0),
                Entry::Data(field) => field.local_mut().fill(T::zero()),
                Entry::Constant(_) => {}
            }
        }
        self.monitor.history.truncate(0);
    }

    /// Sets the weight of a regulariser, in the objective and in the recorded config.
    pub fn set_weight(&mut self, term: usize, weight: f64) {
        self.objective.penalty.terms[term].weight = weight;
        self.config.record(&format!("regulariser.{term}.weight"), weight);
    }

    /// Makes the regularisers again from the job's config. Their duals must have kept their shapes. Collective.
    pub fn rebuild_regularisers(&mut self) -> Result<()> {
        let grid = self.objective.data.model.grid().clone();
        for (term, settings) in
            self.objective.penalty.terms.iter_mut().zip(RegulariserSettings::read_all(&self.config)?)
        {
            let Weight::Absolute(weight) = settings.weight else {
                refuse!(at settings.key, "needs a number as its weight")
            };
            (term.weight, term.regulariser) = (weight, settings.build(&self.config, &grid, grid.components)?);
        }
        self.objective.suit_learned_terms()
    }
}
