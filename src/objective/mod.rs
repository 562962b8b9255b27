//! What is minimised: a data term plus a penalty.

mod bounds;
mod data_term;
mod penalty;
pub mod spectrum;

pub use bounds::Bounds;
pub use data_term::DataTerm;
pub use penalty::{Penalty, Term};

use crate::field::{Field, Ledger, State};
use crate::network::levels;
use crate::regulariser::Regulariser;
use crate::{Real, Result};

pub struct Objective<T> {
    pub data: DataTerm<T>,
    pub penalty: Penalty<T>,
}

impl<T: Real> Objective<T> {
    /// A solution's worth of state, with the regularisers' channels and no memory yet.
    pub fn declared(&self) -> Field<T> {
        Field::declared(self.data.model.grid(), self.penalty.channels())
    }

    pub fn value(&mut self, x: &Field<T>) -> Result<f64> {
        Ok(self.data.evaluate(x, &self.data.blocks(), None)? + self.penalty.value(x))
    }

    /// Puts each learned regulariser in this problem's units, or refuses it if its images were far
    /// brighter or darker than the solution is. Collective.
    pub fn suit_learned_terms(&mut self) -> Result<()> {
        let DataTerm { model, data, loss, .. } = &mut self.data;
        for (index, term) in self.penalty.terms.iter_mut().enumerate() {
            if let Regulariser::Smooth(smooth) = &mut term.regulariser
                && let (Some(card), true) = (smooth.card(), model.is_linear())
            {
                let levels = levels(model, data)?;
                card.check_level(levels.solution, &format!("regulariser.{index}"))?;
                smooth.suit(levels, loss.traits().name == "poisson");
            }
        }
        Ok(())
    }

    /// Does set-up or monitoring, whose work does not count as passes.
    pub fn uncounted<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let passes = self.data.passes;
        let result = work(self);
        self.data.passes = passes;
        result
    }
}

impl<T: Real> State<T> for Objective<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.number("passes", &mut self.data.passes);
        ledger.part("penalty", &mut self.penalty);
    }
}
