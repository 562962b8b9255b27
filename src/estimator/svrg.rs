//! SVRG (Johnson and Zhang, 2013) and its loopless form (Kovalev, Horvath and Richtarik, 2020).

use rand::RngExt;

use super::memory::Memory;
use super::{Estimator, Subsets, subset_lipschitz};
use crate::field::{Field, Ledger, State};
use crate::objective::{DataTerm, Objective};
use crate::random::generator;
use crate::{Real, Result};

/// The steps from one snapshot to the next, with the one that takes it.
pub fn svrg_round(snapshot_every: f64, subsets: usize) -> usize {
    1 + ((snapshot_every * subsets as f64).round() as usize).max(1)
}

/// (subset's gradient - its gradient at the snapshot) / p + the snapshot's full gradient. The step
/// that takes a snapshot uses it as its gradient. Holds one solution and one table.
pub struct Svrg<T> {
    subsets: Subsets,
    memory: Memory<T>,
    /// Passes over the subsets between snapshots; for the loopless form, on average.
    snapshot_every: f64,
    loopless: bool,
    /// Steps taken in this stage.
    steps: usize,
    all_blocks: Vec<usize>,
    /// `None` on a snapshot step.
    drawn: Option<usize>,
}

impl<T: Real> Svrg<T> {
    pub fn new(objective: &mut Objective<T>, subsets: Subsets, snapshot_every: f64, loopless: bool) -> Self {
        Self {
            memory: Memory::new(objective, &subsets),
            subsets,
            snapshot_every,
            loopless,
            steps: 0,
            all_blocks: Vec::new(),
            drawn: None,
        }
    }
}

impl<T: Real> Estimator<T> for Svrg<T> {
    fn enter(&mut self, term: &DataTerm<T>) {
        self.subsets.enter(term.stage.clone());
        (self.all_blocks, self.steps) = (term.blocks(), 0);
    }

    fn draw(&mut self, _: &mut DataTerm<T>) {
        let is_due = match self.loopless {
            true => {
                self.steps == 0
                    || generator(self.subsets.seed, "snapshot", self.steps as u64).random_range(0..self.round()) == 0
            }
            false => self.steps.is_multiple_of(self.round()),
        };
        self.drawn = (!is_due).then(|| self.subsets.draw());
        self.steps += 1;
    }

    fn blocks(&self) -> &[usize] {
        self.drawn.map_or(&self.all_blocks, |subset| self.subsets.blocks(subset))
    }

    fn evaluate(&mut self, term: &mut DataTerm<T>, x: &Field<T>, gradient: &mut Field<T>) -> Result<f64> {
        let Some(subset) = self.drawn else {
            let value = self.memory.snapshot(term, x, &self.subsets)?;
            gradient.copy_from(&self.memory.total);
            return Ok(value);
        };
        let value = self.memory.change(term, x, (subset, self.subsets.blocks(subset)), false, gradient)?;
        let scale = T::of(self.scale());
        gradient.update([&self.memory.total], move |change, [total]| total + scale * change);
        Ok(self.scale() * value)
    }

    fn scale(&self) -> f64 {
        self.drawn.map_or(1.0, |subset| 1.0 / self.subsets.probability(subset))
    }

    fn is_exact(&self) -> bool {
        self.drawn.is_none()
    }

    fn lipschitz(&mut self, term: &mut DataTerm<T>, x: &Field<T>, metric: Option<&Field<T>>) -> Result<f64> {
        subset_lipschitz(&mut self.subsets, term, x, metric)
    }

    fn round(&self) -> usize {
        svrg_round(self.snapshot_every, self.subsets.count())
    }
}

impl<T: Real> State<T> for Svrg<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.count("steps", &mut self.steps);
        ledger.part("subsets", &mut self.subsets);
        ledger.part("memory", &mut self.memory);
    }
}
