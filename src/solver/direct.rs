//! The stand-in for a method such as FBP, whose answer is the start.

use super::{Progress, Solver};
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::{Real, Result};

pub struct Direct<T>(pub Field<T>);

impl<T: Real> Solver<T> for Direct<T> {
    fn point_mut(&mut self) -> &mut Field<T> {
        &mut self.0
    }

    fn solution(&self) -> &Field<T> {
        &self.0
    }

    fn begin(&mut self, _: &mut Objective<T>) -> Result<()> {
        Ok(())
    }

    fn step(&mut self, _: &mut Objective<T>) -> Result<Progress> {
        Ok(Progress::Converged)
    }
}

impl<T: Real> State<T> for Direct<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("x", &mut self.0);
    }
}
