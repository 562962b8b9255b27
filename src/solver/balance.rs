//! The balance between a primal-dual method's two step sizes.
//!
//! With steps in proportion to 1 / g and g, the error bound is g |x - x*|^2 + |y - y*|^2 / g, which
//! is least at g = |y - y*| / |x - x*|. The distances moved lately stand in for the unknown
//! ones, as in PDLP (Applegate and others, 2021). Changes die away, so convergence is kept.

use crate::Real;
use crate::field::{Field, Ledger, State, sketch_distance};
use crate::objective::Penalty;

/// The exponent of the first correction, and the factor by which it fades with each one.
const PULL: f64 = 0.3;
const FADE: f64 = 0.98;
/// Movement is measured over at least this many steps.
const LEAST_STEPS: usize = 8;

pub struct Balance {
    pub value: f64,
    is_adaptive: bool,
    /// Sketches of x and of the regularisers' duals at the start of the window.
    primal_anchor: Vec<f64>,
    dual_anchor: Vec<f64>,
    /// The squared steps of the data's dual since then.
    data_moved: f64,
    corrections: usize,
}

impl Balance {
    pub fn new(given: Option<f64>) -> Self {
        Self {
            value: given.unwrap_or(1.0),
            is_adaptive: given.is_none(),
            primal_anchor: Vec::new(),
            dual_anchor: Vec::new(),
            data_moved: 0.0,
            corrections: 0,
        }
    }

    pub fn begin<T: Real>(&mut self, x: &Field<T>, penalty: &mut Penalty<T>, guess: f64) {
        (self.primal_anchor, self.dual_anchor, self.data_moved, self.corrections) =
            (x.sketch(), penalty.dual_sketch(), 0.0, 0);
        if self.is_adaptive {
            self.value = guess;
        }
    }

    /// Takes the squared step of the data's dual, and says whether a window has ended with it.
    pub fn is_due(&mut self, squared: f64, steps: usize, subsets: usize) -> bool {
        let rounds = LEAST_STEPS.div_ceil(subsets);
        self.data_moved += rounds as f64 * squared;
        self.is_adaptive && steps.is_multiple_of(rounds * subsets)
    }

    /// The weights turn distances in x, and in the regularisers' duals, into ones in the metrics of
    /// their steps at a balance of 1.
    pub fn correct<T: Real>(&mut self, x: &Field<T>, primal_weight: f64, penalty: &mut Penalty<T>, dual_weight: f64) {
        let (primal, dual) = (x.sketch(), penalty.dual_sketch());
        let dual_moved = self.data_moved.sqrt().hypot(dual_weight * sketch_distance(&dual, &self.dual_anchor));
        let ratio = dual_moved / (primal_weight * sketch_distance(&primal, &self.primal_anchor));
        if ratio > 0.0 {
            self.value *= (ratio / self.value).clamp(0.1, 10.0).powf(PULL * FADE.powi(self.corrections as i32));
        }
        (self.primal_anchor, self.dual_anchor, self.data_moved) = (primal, dual, 0.0);
        self.corrections += 1;
    }
}

impl<T: Real> State<T> for Balance {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.number("value", &mut self.value);
        ledger.numbers("primal_anchor", &mut self.primal_anchor);
        ledger.numbers("dual_anchor", &mut self.dual_anchor);
        ledger.number("data_moved", &mut self.data_moved);
        ledger.count("corrections", &mut self.corrections);
    }
}
