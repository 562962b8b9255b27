//! Keeping an iterative prox accurate enough for momentum.
//!
//! Momentum builds on each step as if its prox were exact. Under a heavy weight a few dual steps
//! are far from that, and the objective swings for ever. So it is looked at now and then, and the
//! prox gets more iterations whenever it has stayed above its best.

use crate::field::{Field, Ledger, State};
use crate::objective::Objective;
use crate::{Real, Result};

const GROWTH: usize = 3;
const MOST_ITERATIONS: usize = 200;
/// Looks in a row that must be above the best, and by what fraction.
const PATIENCE: usize = 2;
const CLEARLY: f64 = 1e-5;

pub struct ProxAccuracy {
    iterations: usize,
    best: f64,
    misses: usize,
}

impl ProxAccuracy {
    pub fn new(iterations: usize) -> Self {
        Self { iterations, best: f64::INFINITY, misses: 0 }
    }

    pub fn forget(&mut self) {
        (self.best, self.misses) = (f64::INFINITY, 0);
    }

    /// Sets the prox's iterations for the step that follows `steps` others, in rounds of `round`.
    /// Returns whether they have just grown.
    pub fn watch<T: Real>(
        &mut self,
        objective: &mut Objective<T>,
        x: &Field<T>,
        steps: usize,
        round: usize,
        is_settled: bool,
    ) -> Result<bool> {
        if is_settled && steps > 0 && steps.is_multiple_of(if round == 1 { 10 } else { 2 * round }) {
            let value = objective.value(x)?;
            self.misses = if value > self.best + CLEARLY * self.best.abs() { self.misses + 1 } else { 0 };
            self.best = self.best.min(value);
        }
        let grows = self.misses >= PATIENCE;
        if grows {
            self.iterations = (GROWTH * self.iterations).min(MOST_ITERATIONS).max(self.iterations);
            self.forget();
        }
        objective.penalty.prox_iterations = self.iterations;
        Ok(grows)
    }
}

impl<T: Real> State<T> for ProxAccuracy {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.count("iterations", &mut self.iterations);
        ledger.number("best", &mut self.best);
        ledger.count("misses", &mut self.misses);
    }
}
