//! The initial solution, and the choices that depend on it.

use super::Settings;
use crate::config::Config;
use crate::error::Blame;
use crate::field::Field;
use crate::formats::ArraySpec;
use crate::loss::LeastSquares;
use crate::objective::{Bounds, DataTerm, Objective};
use crate::physics::{Fit, Kind};
use crate::solver::Method;
use crate::{Real, Result};

/// The initial solution, made at most once however many choices depend on it.
pub struct Start<'a, T> {
    pub config: &'a Config,
    pub kind: &'a mut dyn Kind<T>,
    pub direct: Option<Method>,
    pub made: Option<Field<T>>,
}

impl<T: Real> Start<'_, T> {
    pub fn take(&mut self, objective: &mut Objective<T>) -> Result<Field<T>> {
        if let Some(made) = self.made.take() {
            return Ok(made);
        }
        let grid = objective.data.model.grid().clone();
        let key = if self.direct.is_some() { "solver.method" } else { "solution.initial" };
        self.config.default("solution.initial", 0.0);
        let spec: ArraySpec = self.config.read(key)?;
        let Some(name) = spec.word().filter(|name| self.direct.is_some() || self.kind.knows(name)) else {
            return spec.field(self.config, key, &grid);
        };
        let (model, fit) = objective.data.model_and_fit();
        let mut x = Field::zeros(model.built_grid(), grid.components);
        model.as_built(|model| self.kind.direct(name, model, fit, &mut x)).at(key)?;
        Ok(x.moved_to(&grid))
    }

    pub fn bounds(&mut self, settings: &Settings, objective: &mut Objective<T>) -> Result<Bounds<T>> {
        let (solution, grid) = (&settings.solution, objective.data.model.grid().clone());
        let mut bounds = Bounds::read(solution, &grid)?;
        // A start that is a file is opened now, so that it is checked and counts as an input.
        let is_file = solution
            .initial
            .as_ref()
            .is_some_and(|spec| spec.number().is_none() && !spec.word().is_some_and(|name| self.kind.knows(name)));
        if is_file || solution.fixed.is_some() {
            self.made = Some(self.take(objective)?);
        }
        if let (Some(spec), Some(initial)) = (&solution.fixed, &self.made) {
            let mut fixed = spec.mask(self.config, "solution.fixed", &grid)?;
            fixed.update([initial], |inside, [value]| if inside == T::zero() { T::nan() } else { value });
            bounds.fixed = Some(fixed);
        }
        Ok(bounds)
    }

    /// What a relative weight is a fraction of: the data term's curvature, or its gradient's peak.
    /// A robust loss counts as least squares, which it equals for small residuals.
    pub fn unit_weight(&mut self, objective: &mut Objective<T>, is_quadratic: bool) -> Result<f64> {
        let initial = self.take(objective)?;
        let (mut x, mut gradient) = (initial.zeros_like(), initial.zeros_like());
        if !objective.data.model.is_linear() {
            x.copy_from(&initial);
        }
        self.made = Some(initial);
        objective.uncounted(|objective| {
            let term = &mut objective.data;
            let blocks = term.blocks();
            if term.loss.traits().name == "poisson" {
                match_counts(term, &mut x)?;
            }
            if is_quadratic {
                return term.lipschitz(&x, &blocks, None);
            }
            let is_robust = term.loss.scale().is_some();
            term.round_trip(&x, &blocks, Some(&mut gradient), |Fit { data, loss }, block, prediction| {
                if is_robust { &LeastSquares } else { loss }.derive(data.block(block), prediction)
            })?;
            let penalised = gradient.grid().penalised();
            gradient.local_mut()[penalised..].fill(T::zero());
            Ok(gradient.max_modulus())
        })
    }
}

/// Sets `x` to the uniform image whose predicted counts total the measured ones.
fn match_counts<T: Real>(term: &mut DataTerm<T>, x: &mut Field<T>) -> Result<()> {
    x.fill(1.0);
    let mut counts = [0.0; 2];
    let predicted = term.round_trip(x, &term.blocks(), None, |fit, block, prediction| {
        let datum = fit.data.block(block);
        let fitted = || (0..prediction.len()).filter(|&i| !datum.observed[i].is_nan());
        counts[0] += fitted().map(|i| datum.observed[i].wide()).sum::<f64>();
        counts[1] += datum.offset.map_or(0.0, |offset| fitted().map(|i| offset[i].wide()).sum());
        fitted().map(|i| prediction[i].wide()).sum()
    })?;
    x.grid().comm.sum_all(&mut counts);
    x.fill((counts[0] - counts[1]).max(0.01 * counts[0]) / predicted);
    Ok(())
}
