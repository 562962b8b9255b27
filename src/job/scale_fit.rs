//! Following a [`ScaleRule`] through a run.

use crate::field::{Field, Ledger, State};
use crate::loss::scale::ScaleRule;
use crate::objective::DataTerm;
use crate::{Real, Result};

/// A scale that would shrink by less than this is left alone, so that it settles.
const SETTLED: f64 = 0.95;

pub struct ScaleFit {
    rule: ScaleRule,
    pub scale: f64,
    /// The passes at which to look again, and the gap to the look after that.
    due: f64,
    gap: f64,
}

impl ScaleFit {
    pub fn new(rule: ScaleRule) -> Self {
        Self { rule, scale: 1.0, due: 0.0, gap: 1.0 }
    }

    fn measure<T: Real>(&self, term: &mut DataTerm<T>, x: &Field<T>) -> Result<f64> {
        Ok((self.rule.factor * term.residual_deviation(x)?).max(self.rule.noise))
    }

    /// Fits the scale afresh, at the start of a stage.
    pub fn begin<T: Real>(&mut self, term: &mut DataTerm<T>, x: &Field<T>) -> Result<()> {
        // A physics may use the loss in predicting. Until there is a scale, that is least squares.
        term.loss.set_scale(1e18);
        self.scale = Some(self.measure(term, x)?).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        term.loss.set_scale(self.scale);
        (self.due, self.gap) = (term.passes + 1.0, 1.0);
        Ok(())
    }

    /// Shrinks the scale if it is time to, and returns whether it changed. Each look that changes
    /// nothing doubles the wait for the next.
    pub fn refit<T: Real>(&mut self, term: &mut DataTerm<T>, x: &Field<T>) -> Result<bool> {
        if term.passes < self.due || self.rule.shrink >= 1.0 || self.rule.noise > SETTLED * self.scale {
            return Ok(false);
        }
        let scale = self.measure(term, x)?.max(self.rule.shrink.powf(self.gap) * self.scale);
        let changes = scale < SETTLED * self.scale;
        if changes {
            self.scale = scale;
            term.loss.set_scale(scale);
        }
        self.gap = if changes { 1.0 } else { 2.0 * self.gap };
        self.due = term.passes + self.gap;
        Ok(changes)
    }
}

impl<T: Real> State<T> for ScaleFit {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.number("scale", &mut self.scale);
        ledger.number("due", &mut self.due);
        ledger.number("gap", &mut self.gap);
    }
}
