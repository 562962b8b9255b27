//! What SAGA and SVRG remember: each subset's gradient at some earlier point, and their sum.

use super::Subsets;
use crate::field::{DataField, Field, Ledger, State};
use crate::objective::{DataTerm, Objective};
use crate::simd::update;
use crate::{Real, Result};

enum Table<T> {
    /// For a linear physics, the loss's derivative. Pulling back its change gives the gradient's
    /// change exactly, and it is the size of the data however many subsets there are.
    Derivatives(DataField<T>),
    Gradients(Vec<Field<T>>),
}

pub struct Memory<T> {
    table: Table<T>,
    pub total: Field<T>,
}

impl<T: Real> Memory<T> {
    /// It starts as zeros, which is as unbiased as any other start and costs no pass.
    pub fn new(objective: &mut Objective<T>, subsets: &Subsets) -> Self {
        let table = match objective.data.model.is_linear() {
            true => Table::Derivatives(DataField::declared(objective.data.model.layout())),
            false => Table::Gradients(vec![objective.declared(); subsets.most()]),
        };
        Self { table, total: objective.declared() }
    }

    pub fn clear(&mut self) {
        self.total.fill(0.0);
        match &mut self.table {
            Table::Derivatives(derivatives) => derivatives.local_mut().fill(T::zero()),
            Table::Gradients(gradients) => gradients.iter_mut().for_each(|gradient| gradient.fill(0.0)),
        }
    }

    /// Sets `change` to the subset's gradient at `x` less the remembered one, and returns its loss.
    /// With `replace` the table takes the new gradient, and the caller must add `change` to `total`.
    pub fn change(
        &mut self,
        term: &mut DataTerm<T>,
        x: &Field<T>,
        (subset, blocks): (usize, &[usize]),
        replace: bool,
        change: &mut Field<T>,
    ) -> Result<f64> {
        match &mut self.table {
            Table::Derivatives(derivatives) => term.evaluate_with(x, blocks, Some(change), |block, new| {
                if replace {
                    new.iter_mut()
                        .zip(derivatives.block_mut(block))
                        .for_each(|(new, old)| (*new, *old) = (*new - *old, *new));
                } else {
                    update(new, [derivatives.block(block)], |new, [old]| new - old);
                }
            }),
            Table::Gradients(gradients) => {
                let value = term.evaluate(x, blocks, Some(change))?;
                change.add_scaled(-1.0, &gradients[subset]);
                if replace {
                    gradients[subset].add_scaled(1.0, change);
                }
                Ok(value)
            }
        }
    }

    /// Remembers every subset's gradient at `x`, and returns the whole loss.
    pub fn snapshot(&mut self, term: &mut DataTerm<T>, x: &Field<T>, subsets: &Subsets) -> Result<f64> {
        match &mut self.table {
            Table::Derivatives(derivatives) => {
                term.evaluate_with(x, &term.blocks(), Some(&mut self.total), |block, new| {
                    derivatives.block_mut(block).copy_from_slice(new)
                })
            }
            Table::Gradients(gradients) => {
                self.total.fill(0.0);
                let mut value = 0.0;
                for (subset, gradient) in gradients[..subsets.count()].iter_mut().enumerate() {
                    value += term.evaluate(x, subsets.blocks(subset), Some(gradient))?;
                    self.total.add_scaled(1.0, gradient);
                }
                Ok(value)
            }
        }
    }

    /// Sums the table afresh, to shed the rounding that `total` gathers from its updates.
    pub fn resum(&mut self, term: &mut DataTerm<T>) -> Result<()> {
        match &self.table {
            Table::Derivatives(derivatives) => term.adjoint(&term.blocks(), &mut self.total, |_, block, piece| {
                piece.copy_from_slice(derivatives.block(block))
            }),
            Table::Gradients(gradients) => {
                self.total.fill(0.0);
                gradients.iter().for_each(|gradient| self.total.add_scaled(1.0, gradient));
                Ok(())
            }
        }
    }
}

impl<T: Real> State<T> for Memory<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("total", &mut self.total);
        match &mut self.table {
            Table::Derivatives(derivatives) => ledger.data("derivatives", derivatives),
            Table::Gradients(gradients) => gradients
                .iter_mut()
                .enumerate()
                .for_each(|(i, gradient)| ledger.field(&format!("gradient_{i}"), gradient)),
        }
    }
}
