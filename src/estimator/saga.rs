//! SAGA (Defazio, Bach and Lacoste-Julien, 2014) and SAG (Schmidt, Le Roux and Bach, 2017).

use super::memory::Memory;
use super::{Estimator, Subsets, subset_lipschitz};
use crate::field::{Field, Ledger, State};
use crate::objective::{DataTerm, Objective};
use crate::{Real, Result};

/// Passes between fresh sums of the table.
const RESUM_EVERY: usize = 25;

/// SAGA: (new - remembered) / p + the remembered total. SAG: the total with the new gradient in it,
/// which is biased but has less variance. Holds one solution and one table.
pub struct Saga<T> {
    subsets: Subsets,
    memory: Memory<T>,
    unbiased: bool,
    drawn: usize,
}

impl<T: Real> Saga<T> {
    pub fn new(objective: &mut Objective<T>, subsets: Subsets, unbiased: bool) -> Self {
        Self { memory: Memory::new(objective, &subsets), subsets, unbiased, drawn: 0 }
    }
}

impl<T: Real> Estimator<T> for Saga<T> {
    fn enter(&mut self, term: &DataTerm<T>) {
        self.subsets.enter(term.stage.clone());
        self.memory.clear();
    }

    fn draw(&mut self, _: &mut DataTerm<T>) {
        self.drawn = self.subsets.draw();
    }

    fn blocks(&self) -> &[usize] {
        self.subsets.blocks(self.drawn)
    }

    fn evaluate(&mut self, term: &mut DataTerm<T>, x: &Field<T>, gradient: &mut Field<T>) -> Result<f64> {
        if self.subsets.count() > 1 && self.subsets.draws().is_multiple_of(RESUM_EVERY * self.subsets.count()) {
            self.memory.resum(term)?;
        }
        let value = self.memory.change(term, x, (self.drawn, self.subsets.blocks(self.drawn)), true, gradient)?;
        self.memory.total.add_scaled(1.0, gradient);
        let excess = T::of(if self.unbiased { self.scale() - 1.0 } else { 0.0 });
        gradient.update([&self.memory.total], move |change, [total]| total + excess * change);
        Ok(self.scale() * value)
    }

    fn scale(&self) -> f64 {
        1.0 / self.subsets.probability(self.drawn)
    }

    fn is_exact(&self) -> bool {
        self.subsets.count() == 1
    }

    /// The papers' 3 L, falling to L for a single subset, where the estimate is exact.
    fn lipschitz(&mut self, term: &mut DataTerm<T>, x: &Field<T>, metric: Option<&Field<T>>) -> Result<f64> {
        let count = self.subsets.count() as f64;
        Ok(subset_lipschitz(&mut self.subsets, term, x, metric)? * (3.0 - 2.0 / count))
    }

    fn round(&self) -> usize {
        self.subsets.count()
    }
}

impl<T: Real> State<T> for Saga<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.part("subsets", &mut self.subsets);
        ledger.part("memory", &mut self.memory);
    }
}
