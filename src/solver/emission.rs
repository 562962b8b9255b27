//! Preconditioners for emission tomography, which are proportional to the image.

use super::metric::{Metric, Preconditioner, sensitivity};
use super::{Context, Method, SolverSettings};
use crate::estimator::{Gradient, Sampling};
use crate::field::{Field, Ledger, State, blur};
use crate::objective::Objective;
use crate::physics::emission::FWHM_PER_DEVIATION;
use crate::{Real, Result, require};

/// The values of `solver.preconditioner` that this file builds.
pub const NAMES: [&str; 3] = ["em", "petric", "emission"];

const KEY: &str = "solver.preconditioner";

fn tun(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

pub fn metric<T: Real>(
    name: &str,
    settings: &mut SolverSettings,
    objective: &mut Objective<T>,
    context: &Context<'_>,
) -> Result<Metric<T>> {
    let is_poisson = objective.data.loss.traits().name == "poisson" && objective.data.model.is_linear();
    require!(is_poisson, at KEY, "{name} needs the poisson loss and a linear forward model");
    require!(objective.penalty.bounds.lower >= 0.0, at KEY, "{name} is proportional to the solution, so it needs solution.lower = 0");
    require!(context.subsets.sampling != Some(Sampling::Importance), at "subsets.sampling", "the {name} preconditioner takes all subsets as alike; use shuffle");
    let gradient = settings.gradient.unwrap_or(Gradient::Full);
    if name == "em" {
        require!(settings.method != Some(Method::Lbfgs), at KEY, "em changes at every step, which lbfgs cannot follow; use \"emission\"");
        let blocks = 0..objective.data.layout().blocks();
        let members = if gradient == Gradient::Sgd {
            context.subsets.members(blocks, context.seed)
        } else {
            vec![blocks.collect()]
        };
        let sensitivities = vec![objective.declared(); members.len()];
        return Ok(Metric::new(objective, Em { members, sensitivities, is_measured: false }));
    }
    require!(objective.data.model.grid().split == crate::field::Split::Data, at KEY, "{name} needs parallel.split = \"data\"");
    let subsets = if gradient == Gradient::Full { 1 } else { context.subsets.count.unwrap_or(1) };
    let has_natural_step = name == "petric" || !matches!(gradient, Gradient::Full | Gradient::GrowingBatch);
    let rule = Smoothed {
        is_petric: name == "petric",
        has_natural_step,
        subsets,
        sensitivity: objective.declared(),
        smooth: objective.declared(),
    };
    Ok(Metric::new(objective, rule))
}

/// Adds x times the diagonal of the prior's Hessian at x, times `factor`, to the sensitivity, and
/// sets `diagonal` to x over that.
fn divide<T: Real>(
    objective: &mut Objective<T>,
    x: &Field<T>,
    sensitivity: &Field<T>,
    [share, factor]: [f64; 2],
    diagonal: &mut Field<T>,
) {
    diagonal.fill(0.0);
    objective.penalty.add_curvature_diagonal(x, diagonal);
    let (share, factor) = (T::of(share), T::of(factor));
    diagonal.update([x, sensitivity], move |hessian, [x, sensitivity]| {
        let curvature = share * sensitivity + factor * hessian * x;
        if curvature > T::zero() { x / curvature } else { T::zero() }
    });
    // A regulariser's own channels move as the image does.
    let len = diagonal.grid().local_voxels();
    let (image, others) = diagonal.local_mut().split_at_mut(len);
    others.chunks_mut(len.max(1)).for_each(|channel| channel.copy_from_slice(image));
}

/// x / A'1 with a step of 1 is MLEM. With each subset's own A'1 it is OSEM, and holds a solution for
/// each subset.
struct Em<T> {
    members: Vec<Vec<usize>>,
    sensitivities: Vec<Field<T>>,
    /// They are measured again on a resume, which keeps them out of the checkpoint.
    is_measured: bool,
}

impl<T: Real> Preconditioner<T> for Em<T> {
    fn begin(&mut self, objective: &mut Objective<T>, x: &Field<T>, diagonal: &mut Field<T>) -> Result<()> {
        require!(x.max_entry() > 0.0, at "solution.initial", "em multiplies the solution, so it cannot start from zero");
        self.is_measured = false;
        self.refresh(objective, x, &[], 0, diagonal)
    }

    fn refresh(
        &mut self,
        objective: &mut Objective<T>,
        x: &Field<T>,
        blocks: &[usize],
        _: usize,
        diagonal: &mut Field<T>,
    ) -> Result<()> {
        if !std::mem::replace(&mut self.is_measured, true) {
            for (members, out) in self.members.iter().zip(&mut self.sensitivities) {
                objective.uncounted(|objective| sensitivity(objective, members, true, out))?;
            }
        }
        let subset = self.members.iter().position(|members| members == blocks).unwrap_or(0);
        // The estimator has multiplied the subset's gradient by their number.
        divide(objective, x, &self.sensitivities[subset], [self.members.len() as f64, 1.0], diagonal);
        Ok(())
    }

    fn natural_step(&self, _: usize) -> Option<f64> {
        Some(1.0)
    }
}

impl<T: Real> State<T> for Em<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        self.sensitivities.iter_mut().for_each(|field| ledger.scratch("sensitivity", field));
    }
}

struct Smoothed<T> {
    is_petric: bool,
    has_natural_step: bool,
    subsets: usize,
    sensitivity: Field<T>,
    smooth: Field<T>,
}

impl<T: Real> Preconditioner<T> for Smoothed<T> {
    fn begin(&mut self, objective: &mut Objective<T>, x: &Field<T>, diagonal: &mut Field<T>) -> Result<()> {
        require!(x.max_entry() > 0.0, at "solution.initial", "the preconditioner is proportional to the solution, so it cannot start from zero");
        sensitivity(objective, &objective.data.blocks(), true, &mut self.sensitivity)?;
        self.refresh(objective, x, &[], 0, diagonal)
    }

    fn refresh(
        &mut self,
        objective: &mut Objective<T>,
        x: &Field<T>,
        _: &[usize],
        step: usize,
        diagonal: &mut Field<T>,
    ) -> Result<()> {
        let (fwhm, floor, factor, due) = if self.is_petric {
            (5.0, 1e-6, 1.5, step.is_multiple_of(self.subsets) && step < 4 * self.subsets)
        } else {
            (
                tun("FWHM", 5.0),
                tun("FLOOR", 1e-3),
                tun("HF", 1.5),
                step.is_multiple_of(tun("EVERY", self.subsets as f64) as usize)
                    && (step as f64) < tun("UNTIL", 4.0) * self.subsets as f64,
            )
        };
        if !due || (step > 0 && !self.has_natural_step) {
            return Ok(());
        }
        let grid = x.grid();
        let deviations: Vec<_> = grid.spacing.iter().map(|step| fwhm / FWHM_PER_DEVIATION / step).collect();
        self.smooth.copy_from(x);
        blur::gaussian(self.smooth.unknowns_mut(), &grid.shape, &deviations);
        let floor = T::of(floor * self.smooth.max_entry());
        self.smooth.update([], move |x, []| x + floor);
        divide(objective, &self.smooth, &self.sensitivity, [1.0, factor], diagonal);
        Ok(())
    }

    fn natural_step(&self, step: usize) -> Option<f64> {
        if self.is_petric {
            return Some(
                [(10, 3.0), (100, 2.0), (200, 1.5), (300, 1.0)]
                    .iter()
                    .find(|(end, _)| step < *end)
                    .map_or(0.5, |(_, size)| *size),
            );
        }
        self.has_natural_step.then(|| {
            tun("S1", 1.0)
                + (tun("S0", 1.0) - tun("S1", 1.0)) * (-(step as f64) / self.subsets as f64 / tun("TAU", 1.0)).exp()
        })
    }
}

impl<T: Real> State<T> for Smoothed<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("sensitivity", &mut self.sensitivity);
        ledger.scratch("smooth", &mut self.smooth);
    }
}
