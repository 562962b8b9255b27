//! The balance between a primal-dual method's two step sizes.
//!
//! With steps in proportion to 1 / g and g, the error bound is g |x - x*|^2 + |y - y*|^2 / g, which
//! is least at g = |y - y*| / |x - x*|. The distances moved in a round stand in for the unknown
//! ones, as in PDLP (Applegate and others, 2021). Changes die away, so convergence is kept.

use crate::Real;
use crate::field::{Field, Ledger, State, sketch_distance};

/// The exponent of the first correction, and the factor by which it fades each round.
const PULL: f64 = 0.3;
const FADE: f64 = 0.99;

pub struct Balance {
    pub value: f64,
    is_adaptive: bool,
    /// The sketch of x at the start of the round, and the dual's squared steps since.
    anchor: Vec<f64>,
    dual_moved: f64,
    rounds: usize,
}

impl Balance {
    pub fn new(given: Option<f64>) -> Self {
        Self {
            value: given.unwrap_or(1.0),
            is_adaptive: given.is_none(),
            anchor: Vec::new(),
            dual_moved: 0.0,
            rounds: 0,
        }
    }

    pub fn begin<T: Real>(&mut self, x: &Field<T>, guess: f64) {
        (self.anchor, self.dual_moved, self.rounds) = (x.sketch(), 0.0, 0);
        if self.is_adaptive {
            self.value = guess;
        }
    }

    pub fn add_dual_step(&mut self, squared: f64) {
        self.dual_moved += squared;
    }

    /// `primal_weight` turns a distance in x into one in the metric of the primal step.
    pub fn end_round<T: Real>(&mut self, x: &Field<T>, primal_weight: f64) {
        if !self.is_adaptive {
            return;
        }
        let sketch = x.sketch();
        let ratio = self.dual_moved.sqrt() / (primal_weight * sketch_distance(&sketch, &self.anchor));

        if ratio.is_normal() {
            let pull = PULL * FADE.powi(self.rounds as i32);
            self.value *= (ratio / self.value).clamp(0.1, 10.0).powf(pull);
        }
        (self.anchor, self.dual_moved, self.rounds) = (sketch, 0.0, self.rounds + 1);
    }
}

impl<T: Real> State<T> for Balance {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.number("value", &mut self.value);
        ledger.numbers("anchor", &mut self.anchor);
        ledger.number("dual_moved", &mut self.dual_moved);
        ledger.count("rounds", &mut self.rounds);
    }
}
