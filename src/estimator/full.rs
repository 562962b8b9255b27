//! The exact gradient.

use super::Estimator;
use crate::field::{Field, Ledger, State};
use crate::objective::DataTerm;
use crate::{Real, Result};

#[derive(Default)]
pub struct Full {
    blocks: Vec<usize>,
}

impl<T: Real> Estimator<T> for Full {
    fn enter(&mut self, term: &DataTerm<T>) {
        self.blocks = term.blocks();
    }

    fn draw(&mut self, _: &mut DataTerm<T>) {}

    fn blocks(&self) -> &[usize] {
        &self.blocks
    }

    fn evaluate(&mut self, term: &mut DataTerm<T>, x: &Field<T>, gradient: &mut Field<T>) -> Result<f64> {
        term.evaluate(x, &self.blocks, Some(gradient))
    }

    fn scale(&self) -> f64 {
        1.0
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn lipschitz(&mut self, term: &mut DataTerm<T>, x: &Field<T>, metric: Option<&Field<T>>) -> Result<f64> {
        term.lipschitz(x, &self.blocks, metric)
    }
}

impl<T> State<T> for Full {
    fn declare<'a>(&'a mut self, _: &mut Ledger<'a, T>) {}
}
