//! Nesterov's momentum, with the gradient restart of O'Donoghue and Candes (2015).
//!
//! It is applied between rounds of the data. With the full gradient a round is one step, and this
//! is FISTA. With a stochastic gradient it is Allen-Zhu's Katyusha X (2018): momentum on every step
//! would amplify the noise, but a whole round acts like one accurate step.

use crate::Real;
use crate::field::{Field, Ledger, State};
use crate::objective::Objective;

/// Holds two solutions.
pub struct Momentum<T> {
    /// Where the round before the last ended, and where the last one started.
    previous: Field<T>,
    launch: Field<T>,
    /// FISTA's t; 0 before the first round.
    t: f64,
}

impl<T: Real> Momentum<T> {
    pub fn new(objective: &Objective<T>) -> Self {
        Self { previous: objective.declared(), launch: objective.declared(), t: 0.0 }
    }

    pub fn reset(&mut self) {
        self.t = 0.0;
    }

    /// Moves `x`, where a round has ended, to where the next one starts.
    pub fn extrapolate(&mut self, x: &mut Field<T>) {
        let went_uphill =
            || Field::sum([&self.launch, x, &self.previous], |[y, x, old]| (y - x).wide() * (x - old).wide()) > 0.0;
        let t = if self.t == 0.0 || went_uphill() { 1.0 } else { self.t };
        let next = if self.t == 0.0 { 1.0 } else { (1.0 + (1.0 + 4.0 * t * t).sqrt()) / 2.0 };
        let beta = T::of((t - 1.0) / next);
        self.launch.update([x, &self.previous], move |_, [x, old]| x + beta * (x - old));
        std::mem::swap(&mut self.previous, x);
        x.copy_from(&self.launch);
        self.t = next;
    }
}

impl<T: Real> State<T> for Momentum<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("previous", &mut self.previous);
        ledger.field("launch", &mut self.launch);
        ledger.number("t", &mut self.t);
    }
}
