//! One subset's gradient over its probability. With cyclic sampling it is the incremental gradient.

use super::{Estimator, Subsets, subset_lipschitz};
use crate::field::{Field, Ledger, State};
use crate::objective::DataTerm;
use crate::{Real, Result};

pub struct Sgd {
    subsets: Subsets,
    drawn: usize,
}

impl Sgd {
    pub fn new(subsets: Subsets) -> Self {
        Self { subsets, drawn: 0 }
    }
}

impl<T: Real> Estimator<T> for Sgd {
    fn enter(&mut self, term: &DataTerm<T>) {
        self.subsets.enter(term.stage.clone());
    }

    fn draw(&mut self, term: &mut DataTerm<T>) {
        self.drawn = self.subsets.draw();
        term.model.physics().redraw(Some(self.subsets.draws() as u64));
    }

    fn blocks(&self) -> &[usize] {
        self.subsets.blocks(self.drawn)
    }

    fn evaluate(&mut self, term: &mut DataTerm<T>, x: &Field<T>, gradient: &mut Field<T>) -> Result<f64> {
        let scale = Estimator::<T>::scale(self);
        let value = term.evaluate(x, self.subsets.blocks(self.drawn), Some(gradient))?;
        gradient.scale(scale);
        Ok(scale * value)
    }

    fn scale(&self) -> f64 {
        1.0 / self.subsets.probability(self.drawn)
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn lipschitz(&mut self, term: &mut DataTerm<T>, x: &Field<T>, metric: Option<&Field<T>>) -> Result<f64> {
        subset_lipschitz(&mut self.subsets, term, x, metric)
    }

    fn round(&self) -> usize {
        self.subsets.count()
    }
}

impl<T: Real> State<T> for Sgd {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.part("subsets", &mut self.subsets);
    }
}
