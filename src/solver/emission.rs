//! Preconditioners for emission tomography, which are proportional to the image.

use super::metric::{Metric, Preconditioner, sensitivity};
use super::{Context, Method, SolverSettings};
use crate::estimator::{Gradient, Sampling, svrg_round};
use crate::field::{DataField, Field, Ledger, Split, State, blur};
use crate::objective::Objective;
use crate::physics::emission::FWHM_PER_DEVIATION;
use crate::regulariser::Regulariser;
use crate::simd::sum_over;
use crate::{Real, Result, require};

/// The values of `solver.preconditioner` that this file builds.
pub const NAMES: [&str; 3] = ["em", "petric", "emission"];

const KEY: &str = "solver.preconditioner";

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
    let subsets = if gradient == Gradient::Full { 1 } else { context.subsets.count.unwrap_or(1) };
    let sensitivity = objective.declared();
    if name == "petric" {
        require!(objective.data.model.grid().split == Split::Data, at KEY, "petric needs parallel.split = \"data\"");
        return Ok(Metric::new(objective, Petric { subsets, sensitivity }));
    }
    let has_prox = objective.penalty.find(|regulariser| !matches!(regulariser, Regulariser::Smooth(_))).is_some();
    let steps = match gradient {
        Gradient::Full | Gradient::GrowingBatch => Steps::Searched,
        Gradient::Sgd => Steps::Falling,
        Gradient::Svrg if !has_prox => {
            let round = svrg_round(*settings.snapshot_every.get_or_insert(2.0), subsets);
            Steps::Sawtooth { round, peak: (LONGEST_STEP / true_fraction(objective)).min(HIGHEST_PEAK) }
        }
        Gradient::Svrg | Gradient::Lsvrg | Gradient::Saga | Gradient::Sag => Steps::Constant,
    };
    Ok(Metric::new(
        objective,
        Emission { steps, subsets, has_prox, sensitivity, lifted: objective.declared(), ceiling: objective.declared() },
    ))
}

/// The share of the counts that the image must explain, and not the background.
fn true_fraction<T: Real>(objective: &Objective<T>) -> f64 {
    let data = &objective.data.data;
    let total = |values: &DataField<T>| {
        let fitted = |[value, count]: [T; 2]| if count.is_nan() { 0.0 } else { value.wide() };
        data.layout().comm.sum(sum_over([values.local(), data.observed.local()], fitted))
    };
    (1.0 - data.offset.as_ref().map_or(0.0, total) / total(&data.observed)).max(0.01)
}

/// Sets `diagonal` to x / (`share` sensitivity + `factor` H x), where H is the diagonal of the
/// prior's Hessian at x.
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

fn measure_sensitivity<T: Real>(objective: &mut Objective<T>, x: &Field<T>, out: &mut Field<T>) -> Result<()> {
    require!(x.max_entry() > 0.0, at "solution.initial", "the preconditioner is proportional to the solution, so it cannot start from zero");
    sensitivity(objective, &objective.data.blocks(), true, out)
}

/// The entry that won the PETRIC challenge in 2024: x_s / (A'1 + 1.5 H(x_s) x_s), where x_s is x
/// smoothed by 5 mm, renewed in the first four passes over the subsets, with a fixed ladder of steps.
struct Petric<T> {
    subsets: usize,
    sensitivity: Field<T>,
}

impl<T: Real> Preconditioner<T> for Petric<T> {
    fn begin(&mut self, objective: &mut Objective<T>, x: &Field<T>, diagonal: &mut Field<T>) -> Result<()> {
        measure_sensitivity(objective, x, &mut self.sensitivity)?;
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
        if step.is_multiple_of(self.subsets) && step < 4 * self.subsets {
            let (grid, mut smooth) = (x.grid(), x.clone());
            let deviations: Vec<_> = grid.spacing.iter().map(|mm| 5.0 / FWHM_PER_DEVIATION / mm).collect();
            blur::gaussian(smooth.unknowns_mut(), &grid.shape, &deviations);
            // So that a voxel at zero can leave it.
            let lift = T::of(1e-6 * smooth.max_entry());
            smooth.update([], move |x, []| x + lift);
            divide(objective, &smooth, &self.sensitivity, [1.0, 1.5], diagonal);
        }
        Ok(())
    }

    fn natural_step(&self, step: usize) -> Option<f64> {
        let ladder = [(10, 3.0), (100, 2.0), (200, 1.5), (300, 1.0)];
        Some(ladder.into_iter().find(|&(end, _)| step < end).map_or(0.5, |(_, size)| size))
    }
}

impl<T: Real> State<T> for Petric<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("sensitivity", &mut self.sensitivity);
    }
}

/// In this metric the data's largest curvature is about the true fraction of the counts, and a step
/// is stable below 2 over the curvature.
const LONGEST_STEP: f64 = 1.8;
const HIGHEST_PEAK: f64 = 3.0;
/// The prior's curvature is at most twice its diagonal, so this leaves it stable at such a step.
const PRIOR_FACTOR: f64 = 5.0;
/// Rounds after which the sawtooth's peak fades as 1 / round, down to a quarter.
const BOLD_ROUNDS: f64 = 4.0;
/// The fraction of the image's mean that is added to it, so that a voxel at zero can leave it. A
/// prox converges as slowly as the metric is uneven, so with one it is the second figure.
const LIFTS: [f64; 2] = [0.01, 0.3];

/// Under SVRG, the most that a voxel may grow by in a round, and lose of itself in a step.
const MOST_GROWTH: f64 = 4.0;
const MOST_FALL: f64 = 0.9;

enum Steps {
    /// The solver finds its own, in the metric of the start.
    Searched,
    Constant,
    Falling,
    /// From the peak at each snapshot down to zero at the next. SVRG's noise is nil at a snapshot and
    /// grows with the distance from it, and the short last steps average it out before the next one.
    Sawtooth {
        round: usize,
        peak: f64,
    },
}

/// x / (A'1 + 5 H(x) x), with x lifted off zero, and renewed several times in a pass.
struct Emission<T> {
    steps: Steps,
    subsets: usize,
    has_prox: bool,
    sensitivity: Field<T>,
    lifted: Field<T>,
    /// For SVRG, what no voxel may grow past before the next snapshot.
    ceiling: Field<T>,
}

impl<T: Real> Emission<T> {
    fn renew(&mut self, objective: &mut Objective<T>, x: &Field<T>, diagonal: &mut Field<T>) {
        let mean = Field::sum([x], |[x]| x.wide().abs()) / x.grid().voxels() as f64;
        let lift = T::of(LIFTS[usize::from(self.has_prox)] * mean);
        self.lifted.update([x], move |_, [x]| x.abs() + lift);
        divide(objective, &self.lifted, &self.sensitivity, [1.0, PRIOR_FACTOR], diagonal);
        if self.has_prox {
            // The prox's own step is set by the largest entry, which must not be one that the data barely see.
            let faint = T::of(0.01 * self.sensitivity.max_entry());
            let mut seen = diagonal.clone();
            seen.update([&self.sensitivity], move |entry, [sum]| if sum >= faint { entry } else { T::zero() });
            let largest = T::of(seen.max_entry());
            diagonal.update([], move |entry, []| if entry > T::zero() { entry.at_most(largest) } else { largest });
        }
    }
}

impl<T: Real> Preconditioner<T> for Emission<T> {
    fn begin(&mut self, objective: &mut Objective<T>, x: &Field<T>, diagonal: &mut Field<T>) -> Result<()> {
        measure_sensitivity(objective, x, &mut self.sensitivity)?;
        self.renew(objective, x, diagonal);
        Ok(())
    }

    fn refresh(
        &mut self,
        objective: &mut Objective<T>,
        x: &Field<T>,
        _: &[usize],
        step: usize,
        diagonal: &mut Field<T>,
    ) -> Result<()> {
        if !matches!(self.steps, Steps::Searched) && step.is_multiple_of(self.subsets.div_ceil(6)) {
            self.renew(objective, x, diagonal);
        }
        if matches!(self.steps, Steps::Sawtooth { round, .. } if step.is_multiple_of(round)) {
            let growth = T::of(MOST_GROWTH);
            self.ceiling.update([x, &self.lifted], move |_, [x, lifted]| growth * x.at_least(lifted));
        }
        Ok(())
    }

    /// No voxel more than doubles in a step: a count on a line whose mean is near zero has a
    /// gradient without bound. A prox may need a long step to balance it, and so is left alone.
    fn limit(&self, x: &Field<T>, diagonal: &Field<T>, step: f64, gradient: &mut Field<T>) {
        if !self.has_prox {
            let step = T::of(step);
            gradient.update([x, &self.lifted, diagonal], move |g, [x, lifted, d]| {
                g.at_least(-x.at_least(lifted) / (step * d))
            });
            if let Steps::Sawtooth { .. } = self.steps {
                // One such line in a snapshot would otherwise double its voxels at every step of the round.
                let fall = T::of(MOST_FALL);
                gradient.update([x, &self.ceiling, diagonal], move |g, [x, ceiling, d]| {
                    if d > T::zero() {
                        g.at_least((x - ceiling).at_most(T::zero()) / (step * d)).at_most(fall * x / (step * d))
                    } else {
                        g
                    }
                });
            }
        }
    }

    fn heeds_objective(&self) -> bool {
        true
    }

    fn natural_step(&self, step: usize) -> Option<f64> {
        match self.steps {
            Steps::Searched => None,
            Steps::Constant => Some(0.3),
            Steps::Falling => Some(1.0 / (1.0 + step as f64 / self.subsets as f64)),
            Steps::Sawtooth { round, peak } => {
                let fade = (BOLD_ROUNDS / (step / round + 1) as f64).clamp(0.25, 1.0);
                Some(fade * peak * (1.0 - (step % round) as f64 / round as f64).powf(1.5))
            }
        }
    }
}

impl<T: Real> State<T> for Emission<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("sensitivity", &mut self.sensitivity);
        ledger.field("lifted", &mut self.lifted);
        ledger.field("ceiling", &mut self.ceiling);
    }
}
