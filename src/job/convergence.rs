//! Estimating the relative distance to the optimum from how the solution moves.
//!
//! Take the distances a and b that it moved over the last two equal spans of the run. If the error
//! shrinks by the factor r = b / a in each span, then b r / (1 - r) of it is left. The spans are a
//! fixed fraction of the run so far, so they average out noise and follow a slowing rate.

use crate::Real;
use crate::field::{Field, Ledger, State, sketch_distance};

/// Looks are this factor apart in passes, once that is more than one pass.
const SPACING: f64 = 1.05;
/// A span is this many looks.
const SPAN: usize = 4;
/// A factor nearer 1 than this says little, and is taken as this.
const SLOWEST: f64 = 0.9;

#[derive(Default)]
pub struct Convergence {
    /// The sketches of the latest looks, oldest first.
    sketches: Vec<f64>,
    due: f64,
    /// 0 until there is an estimate.
    estimate: f64,
}

impl Convergence {
    /// The objective has changed.
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    pub fn distance(&self) -> Option<f64> {
        Some(self.estimate).filter(|&estimate| estimate != 0.0)
    }

    /// Looks at the solution if it is time to. `passes` count from the start of the stage. Collective.
    pub fn look<T: Real>(&mut self, x: &Field<T>, passes: f64, is_at_rest: bool) {
        if passes < self.due {
            return;
        }
        self.due = (SPACING * passes).max(passes + 0.9);
        let sketch = x.sketch();
        let len = sketch.len();
        self.sketches.extend(&sketch);
        self.sketches.drain(..self.sketches.len().saturating_sub((2 * SPAN + 1) * len));
        let looks: Vec<_> = self.sketches.chunks(len).rev().collect();
        let span = (looks.len() - 1) / 2;
        let size = contrast(x);
        if !size.is_finite() {
            self.estimate = f64::INFINITY;
        } else if span >= 3 {
            let (recent, earlier) =
                (sketch_distance(looks[0], looks[span]), sketch_distance(looks[span], looks[2 * span]));
            let factor = (recent / earlier).min(SLOWEST);
            // Never less than the last span's move: a solver that pauses, circles or is jostled by
            // noise shows a small factor that says nothing of what is left.
            let left = recent * (factor / (1.0 - factor)).max(1.0);
            self.estimate = match left {
                0.0 if is_at_rest => f64::MIN_POSITIVE,
                0.0 => 0.0,
                _ => (left / size).min(f64::MAX),
            };
        }
    }
}

/// What a distance is relative to: the norm about the mean, since a pedestal under a picture, or
/// the background of a velocity model, does not make its detail any nearer.
fn contrast<T: Real>(x: &Field<T>) -> f64 {
    let (energy, total) = (x.dot(x), Field::sum([x], |[entry]| entry.wide()));
    if energy.is_finite() { (energy - total * total / x.global_len() as f64).max(1e-8 * energy).sqrt() } else { energy }
}

impl<T: Real> State<T> for Convergence {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.numbers("sketches", &mut self.sketches);
        ledger.number("due", &mut self.due);
        ledger.number("estimate", &mut self.estimate);
    }
}
