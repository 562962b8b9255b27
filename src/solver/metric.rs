//! Preconditioners. The prox is taken in the same metric, so the optimum does not move.

use super::{Context, SolverSettings, emission};
use crate::field::{Field, Ledger, Split, State, blur};
use crate::objective::Objective;
use crate::{Real, Result, require};

const KEY: &str = "solver.preconditioner";

/// A rule for the diagonal that multiplies the gradient.
pub trait Preconditioner<T: Real>: State<T> {
    /// Sets the diagonal for a stage that starts at `x`. No entry may be negative. Collective.
    fn begin(&mut self, objective: &mut Objective<T>, x: &Field<T>, diagonal: &mut Field<T>) -> Result<()>;

    /// Updates the diagonal before a step on `blocks`, the `step`-th of the stage from 0.
    fn refresh(
        &mut self,
        _objective: &mut Objective<T>,
        _x: &Field<T>,
        _blocks: &[usize],
        _step: usize,
        _diagonal: &mut Field<T>,
    ) -> Result<()> {
        Ok(())
    }

    /// The step that goes with the diagonal, if it has one and so needs no power method.
    fn natural_step(&self, _step: usize) -> Option<f64> {
        None
    }

    /// Whether a natural step is halved, as any other is, when the objective rises.
    fn heeds_objective(&self) -> bool {
        false
    }

    /// May shorten entries of the gradient, but not change their signs, before a step of this
    /// length from `x`. The optimum then stays a fixed point.
    fn limit(&self, _x: &Field<T>, _diagonal: &Field<T>, _step: f64, _gradient: &mut Field<T>) {}
}

/// The identity, or a diagonal D; for L-BFGS, perhaps with a smoothing S, as D^1/2 S S D^1/2.
pub struct Metric<T> {
    rule: Option<(Box<dyn Preconditioner<T>>, Field<T>)>,
    /// Standard deviations in voxels.
    smoothing: Option<Vec<f64>>,
}

impl<T: Real> Metric<T> {
    pub fn new(objective: &Objective<T>, rule: impl Preconditioner<T> + 'static) -> Self {
        Self { rule: Some((Box::new(rule), objective.declared())), smoothing: None }
    }

    pub fn identity() -> Self {
        Self { rule: None, smoothing: None }
    }

    pub fn diagonal(&self) -> Option<&Field<T>> {
        self.rule.as_ref().map(|(_, diagonal)| diagonal)
    }

    pub fn natural_step(&self, step: usize) -> Option<f64> {
        self.rule.as_ref()?.0.natural_step(step)
    }

    pub fn heeds_objective(&self) -> bool {
        self.rule.as_ref().is_none_or(|(rule, _)| rule.natural_step(0).is_none() || rule.heeds_objective())
    }

    pub fn limit(&self, x: &Field<T>, step: f64, gradient: &mut Field<T>) {
        self.rule.iter().for_each(|(rule, diagonal)| rule.limit(x, diagonal, step, gradient));
    }

    pub fn refresh(&mut self, objective: &mut Objective<T>, x: &Field<T>, blocks: &[usize], step: usize) -> Result<()> {
        self.rule.as_mut().map_or(Ok(()), |(rule, diagonal)| rule.refresh(objective, x, blocks, step, diagonal))
    }

    /// Set-up for a stage that starts at `x`.
    pub fn begin(&mut self, objective: &mut Objective<T>, x: &Field<T>) -> Result<()> {
        self.rule.as_mut().map_or(Ok(()), |(rule, diagonal)| rule.begin(objective, x, diagonal))
    }

    /// Multiplies a gradient by the metric.
    pub fn apply(&self, v: &mut Field<T>) {
        let Some(deviations) = &self.smoothing else {
            return self.diagonal().into_iter().for_each(|diagonal| v.update([diagonal], |v, [d]| d * v));
        };
        let shape = v.grid().shape.clone();
        let root = |v: &mut Field<T>| {
            self.diagonal().into_iter().for_each(|diagonal| v.update([diagonal], |v, [d]| d.sqrt() * v))
        };
        root(v);
        // Twice at 1 / sqrt 2 of the width, which is positive definite even with a cut kernel.
        let halves: Vec<_> = deviations.iter().map(|deviation| deviation / 2f64.sqrt()).collect();
        (0..2).for_each(|_| blur::gaussian(v.local_mut(), &shape, &halves));
        root(v);
    }

    /// `|a - b|^2`, weighted by the inverse of the diagonal.
    pub fn distance_squared(&self, a: &Field<T>, b: &Field<T>) -> f64 {
        match self.diagonal() {
            Some(diagonal) => {
                Field::sum(
                    [a, b, diagonal],
                    |[a, b, d]| if d > T::zero() { (a - b).wide().powi(2) / d.wide() } else { 0.0 },
                )
            }
            None => a.distance(b).powi(2),
        }
    }
}

impl<T: Real> State<T> for Metric<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        if let Some((rule, diagonal)) = &mut self.rule {
            ledger.field("diagonal", diagonal);
            rule.declare(ledger);
        }
    }
}

pub fn build<T: Real>(
    settings: &mut SolverSettings,
    objective: &mut Objective<T>,
    context: &Context<'_>,
) -> Result<Metric<T>> {
    let grid = objective.data.model.grid().clone();
    let spec = settings.preconditioner.clone();
    let mut metric = match (&spec, spec.as_ref().and_then(|spec| spec.word())) {
        (None, _) | (_, Some("none")) => Metric::identity(),
        (_, Some(word @ ("sensitivity" | "adaptive-sensitivity"))) => {
            require!(objective.data.model.is_linear(), at KEY, "{word} needs a linear forward model; use pseudo-hessian");
            let adaptive = word != "sensitivity";
            require!(!adaptive || objective.penalty.bounds.lower >= 0.0, at KEY, "{word} is proportional to the solution, so it needs solution.lower = 0");
            let rule = Sensitivity { inverse: adaptive.then(|| objective.declared()) };
            Metric::new(objective, rule)
        }
        (_, Some(name)) if emission::NAMES.contains(&name) => emission::metric(name, settings, objective, context)?,
        (_, Some("pseudo-hessian")) => {
            Metric::new(objective, PseudoHessian { damping: *settings.damping.get_or_insert(1e-3) })
        }
        (Some(spec), _) => {
            let given = spec.field::<T>(context.config, KEY, &grid)?;
            require!(!grid.comm.any(given.visible().step_by(grid.components).any(|entry| entry <= T::zero())), at KEY, "must be positive everywhere");
            Metric::new(objective, Given(given))
        }
    };
    if let Some(smoothing) = &settings.smoothing {
        require!(grid.split == Split::Data, at "solver.smoothing", "needs parallel.split = \"data\"");
        let deviations: Vec<_> = smoothing
            .expand("solver.smoothing", grid.shape.len())?
            .iter()
            .zip(&grid.spacing)
            .map(|(length, step)| length / step)
            .collect();
        require!(deviations.iter().zip(&grid.shape).all(|(deviation, &len)| (0.0..=len as f64).contains(deviation)), at "solver.smoothing", "must lie between 0 and the grid's extent");
        metric.smoothing = Some(deviations);
    }
    Ok(metric)
}

/// Gives entries that the rule left at zero (a margin, an imaginary part, a regulariser's channel)
/// the first channel's value there, or else its largest.
pub fn spread<T: Real>(diagonal: &mut Field<T>) {
    let (largest, len) = (T::of(diagonal.max_entry()), diagonal.grid().local_voxels());
    let (first, rest) = diagonal.local_mut().split_at_mut(len);
    first.iter_mut().filter(|entry| **entry == T::zero()).for_each(|entry| *entry = largest);
    rest.chunks_mut(len.max(1)).for_each(|channel| channel.copy_from_slice(first));
}

/// `out = A[blocks]' 1`, over the entries that are fitted, with their weights if `weighted`.
pub fn sensitivity<T: Real>(
    objective: &mut Objective<T>,
    blocks: &[usize],
    weighted: bool,
    out: &mut Field<T>,
) -> Result<()> {
    objective.data.adjoint(blocks, out, |fit, block, ones| {
        let datum = fit.data.block(block);
        for (i, one) in ones.iter_mut().enumerate() {
            *one = if datum.observed[i].is_nan() {
                T::zero()
            } else {
                datum.weights.filter(|_| weighted).map_or(T::one(), |weights| weights[i])
            };
        }
    })?;
    let negative = Field::sum([out], |[entry]| entry.wide().min(0.0));
    require!(-negative <= 1e-6 * out.max_entry(), at KEY, "sensitivities need a forward model with no negative entries, such as CT or PET");
    Ok(())
}

/// Inverts a diagonal, with a floor of this fraction of its peak.
pub fn invert<T: Real>(diagonal: &mut Field<T>, floor: f64) {
    let floor = T::of(floor * diagonal.max_entry());
    diagonal.update([], move |entry, []| entry.at_least(floor).recip());
}

/// 1 / A'1, or adaptively (x + delta) / A'1 as in EM. The adaptive form is renewed at steps 1, 2, 4
/// and so on up to 256, and then frozen, so that the solver converges.
struct Sensitivity<T> {
    inverse: Option<Field<T>>,
}

impl<T: Real> Preconditioner<T> for Sensitivity<T> {
    fn begin(&mut self, objective: &mut Objective<T>, x: &Field<T>, diagonal: &mut Field<T>) -> Result<()> {
        let inverse = self.inverse.as_mut().unwrap_or(diagonal);
        sensitivity(objective, &objective.data.blocks(), false, inverse)?;
        invert(inverse, 1e-3);
        spread(inverse);
        self.refresh(objective, x, &[], 1, diagonal)
    }

    fn refresh(
        &mut self,
        _: &mut Objective<T>,
        x: &Field<T>,
        _: &[usize],
        step: usize,
        diagonal: &mut Field<T>,
    ) -> Result<()> {
        if let (Some(inverse), true) = (&self.inverse, step.is_power_of_two() && step <= 256) {
            // Scaled to a peak of 1, so that the step measured at the start stays about right.
            let peak = x.max_entry();
            let (gain, delta) = if peak > 0.0 { (T::of(1.0 / peak), T::of(0.01)) } else { (T::zero(), T::one()) };
            diagonal.update([x, inverse], move |_, [x, inverse]| (gain * x.abs() + delta) * inverse);
        }
        Ok(())
    }
}

impl<T: Real> State<T> for Sensitivity<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        self.inverse.iter_mut().for_each(|inverse| ledger.field("inverse_sensitivity", inverse));
    }
}

/// The damped inverse of [`crate::physics::Physics::curvature_diagonal`] at the start of each stage.
struct PseudoHessian {
    damping: f64,
}

impl<T: Real> Preconditioner<T> for PseudoHessian {
    fn begin(&mut self, objective: &mut Objective<T>, x: &Field<T>, diagonal: &mut Field<T>) -> Result<()> {
        let blocks = &objective.data.blocks();
        let (model, fit) = objective.data.model_and_fit();
        model.curvature_diagonal(x, blocks, fit, diagonal)?;
        if let Some(fixed) = &objective.penalty.bounds.fixed {
            crate::simd::update(diagonal.unknowns_mut(), [fixed.local()], |entry, [fixed]| {
                if fixed.is_nan() { entry } else { T::zero() }
            });
        }
        let (peak, damping) = (T::of(diagonal.max_entry()), T::of(self.damping));
        diagonal.update([], move |entry, []| (entry / peak + damping).recip());
        if let Some(fixed) = &objective.penalty.bounds.fixed {
            // A fixed entry never moves, so its curvature must not set the step.
            crate::simd::update(diagonal.unknowns_mut(), [fixed.local()], |entry, [fixed]| {
                if fixed.is_nan() { entry } else { T::of(1e-3) }
            });
        }
        spread(diagonal);
        Ok(())
    }
}

impl<T> State<T> for PseudoHessian {
    fn declare<'a>(&'a mut self, _: &mut Ledger<'a, T>) {}
}

struct Given<T>(Field<T>);

impl<T: Real> Preconditioner<T> for Given<T> {
    fn begin(&mut self, _: &mut Objective<T>, _: &Field<T>, diagonal: &mut Field<T>) -> Result<()> {
        diagonal.unknowns_mut().copy_from_slice(self.0.local());
        spread(diagonal);
        Ok(())
    }
}

impl<T: Real> State<T> for Given<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.constant("given", &self.0);
    }
}
