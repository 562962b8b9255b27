//! Checking a job without solving it.

use super::settings::registered;
use super::{Job, Settings, in_either_precision};
use crate::config::Config;
use crate::field::{DataField, Split};
use crate::parallel::Comm;
use crate::{Real, Result};

pub struct Findings {
    pub plan: Vec<String>,
    pub split: Split,
    /// Peak bytes on rank 0, and on each other rank.
    pub memory: [usize; 2],
    pub derivatives: Option<Derivatives>,
}

pub struct Derivatives {
    /// |<A x, y> - <x, A' y>| / (|A x| |y|), for a linear physics.
    pub adjoint_gap: Option<f64>,
    /// The order at which the gradient's Taylor remainder falls: 2 if it is right, and 1 if not.
    /// A loss with no gradient has none.
    pub taylor_order: Option<f64>,
}

impl Derivatives {
    pub fn pass(&self) -> bool {
        self.adjoint_gap.is_none_or(|gap| gap < 1e-5) && self.taylor_order.is_none_or(|order| order > 1.7)
    }
}

/// Reads every input and makes every choice, as `resolvent check` does. Collective.
pub fn check(config: &Config, comm: &Comm, ranks: usize, derivatives: bool) -> Result<Findings> {
    let examine = || {
        let settings = Settings::read(config)?;
        in_either_precision!(settings.problem(config, comm, settings.stands_in_for_data(config), registered)?, problem => {
            let mut job = comm.agree(Job::new(config, problem))?;
            let split = settings.parallel.split.unwrap_or((job.description.split_for)(ranks));
            let (plan, memory) = (job.plan(), job.memory(ranks, split));
            Ok(Findings { plan, split, memory, derivatives: derivatives.then(|| job.test_derivatives()).transpose()? })
        })
    };
    examine().map_err(|error| config.place(error))
}

impl<T: Real> Job<T> {
    /// Starts the job, and tests the data term's derivatives there. Collective.
    pub fn test_derivatives(&mut self) -> Result<Derivatives> {
        self.start()?;
        let adjoint_gap = self.objective.data.model.is_linear().then(|| self.adjoint_gap()).transpose()?;
        Ok(Derivatives {
            adjoint_gap,
            taylor_order: self.objective.data.loss.traits().smooth.then(|| self.taylor_order()).transpose()?,
        })
    }

    fn adjoint_gap(&mut self) -> Result<f64> {
        let (term, mut x) = (&mut self.objective.data, self.solver.solution().zeros_like());
        let (blocks, mut pulled, comm) = (term.blocks(), x.zeros_like(), x.grid().comm.clone());
        let (mut pushed, mut y) = (DataField::zeros(&term.layout()), DataField::zeros(&term.layout()));
        x.fill_signs(1);
        term.predict(&x, &blocks, &mut pushed)?;
        x.fill_signs(2);
        term.predict(&x, &blocks, &mut y)?;
        x.fill_signs(1);
        term.adjoint(&blocks, &mut pulled, |_, block, piece| piece.copy_from_slice(y.block(block)))?;
        let dot = |a: &DataField<T>, b: &DataField<T>| {
            comm.sum(crate::simd::sum_over([a.local(), b.local()], |[a, b]| a.wide() * b.wide()))
        };
        Ok((dot(&pushed, &y) - x.dot(&pulled)).abs() / (dot(&pushed, &pushed) * dot(&y, &y)).sqrt())
    }

    /// Halves a step downhill again and again, and takes the order between the last two remainders
    /// that stand clear of rounding.
    fn taylor_order(&mut self) -> Result<f64> {
        let (term, x) = (&mut self.objective.data, self.solver.solution());
        let (blocks, mut gradient, mut moved, mut direction) =
            (term.blocks(), x.zeros_like(), x.zeros_like(), x.zeros_like());
        let value = term.evaluate(x, &blocks, Some(&mut gradient))?;
        direction.fill_signs(1);
        direction.update([&gradient], |sign, [g]| -g * (T::one() + T::of(0.5) * sign));
        let slope = gradient.dot(&direction);
        let gentle = Some(0.02 * x.max_modulus() / direction.max_modulus())
            .filter(|step| *step > 0.0 && !term.model.is_linear());
        let mut step = gentle.unwrap_or(f64::INFINITY).min(value.abs() / slope.abs());
        let mut remainders = Vec::new();
        while remainders.len() < 8 {
            moved.set_step(x, step, &direction);
            let remainder = (term.evaluate(&moved, &blocks, None)? - value - step * slope).abs();
            if remainders.len() >= 2 && remainder < 1e3 * T::epsilon().wide() * value.abs() {
                break;
            }
            remainders.push(remainder);
            step /= 2.0;
        }
        Ok((remainders[remainders.len() - 2] / remainders[remainders.len() - 1]).log2())
    }
}
