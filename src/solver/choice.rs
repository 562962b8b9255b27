//! From settings to a solver: the default for each problem, and the combinations that are wrong.

use super::direct::Direct;
use super::lbfgs::Lbfgs;
use super::metric::{self, Metric};
use super::momentum::Momentum;
use super::proximal_gradient::ProximalGradient;
use super::spdhg::Spdhg;
use super::step_rule::{Rule, StepRule};
use super::{Method, Solver, SolverSettings};
use crate::config::Config;
use crate::estimator::{Estimator, Full, Gradient, GrowingBatch, Saga, Sampling, Sgd, SubsetSettings, Subsets, Svrg};
use crate::formats::ArraySpec;
use crate::objective::Objective;
use crate::{Real, Result, refuse, require};

/// What a solver is built from, beside its own settings.
pub struct Context<'a> {
    pub config: &'a Config,
    pub subsets: &'a SubsetSettings,
    pub seed: u64,
    pub alike_blocks: bool,
}

impl Context<'_> {
    /// The subsets, with this sampling unless the config names another.
    pub fn subsets(&self, sampling: Sampling) -> Subsets {
        let subsets = Subsets::new(self.subsets, sampling, self.seed, self.alike_blocks);
        self.config.record("subsets.sampling", subsets.sampling);
        subsets
    }
}

impl Method {
    pub fn name(self) -> String {
        toml::Value::try_from(self).ok().and_then(|value| Some(value.as_str()?.to_owned())).unwrap_or_default()
    }

    /// A method that the kind of problem carries out in one go.
    pub fn is_direct(self) -> bool {
        matches!(self, Self::Fbp | Self::ZeroFilled)
    }

    /// The gradient estimators that it can use, its default first.
    fn gradients(self) -> &'static [Gradient] {
        use Gradient::*;
        match self {
            Self::Ista | Self::Fista => &[Full, Sgd, Sag, Saga, Svrg, Lsvrg, GrowingBatch],
            Self::Lbfgs => &[Full, GrowingBatch],
            Self::Osem => &[Sgd],
            Self::Pdhg | Self::Fbp | Self::ZeroFilled => &[Full],
            Self::Spdhg => &[],
        }
    }
}

/// Fills in the method and the gradient, where the config and the kind of problem have not.
pub fn complete<T: Real>(settings: &mut SolverSettings, objective: &mut Objective<T>, subsets: usize) -> Method {
    let loss = objective.data.loss.traits();
    let is_linear = objective.data.model.is_linear();
    let is_smooth = loss.smooth && objective.penalty.non_smooth().is_none();
    let method = *settings.method.get_or_insert_with(|| match settings.gradient {
        Some(Gradient::Full | Gradient::GrowingBatch) if is_smooth => Method::Lbfgs,
        Some(Gradient::Full) if !loss.smooth => Method::Pdhg,
        Some(Gradient::Sgd) => Method::Ista,
        Some(_) => Method::Fista,
        None if is_smooth && (!is_linear || subsets == 1) => Method::Lbfgs,
        None if is_linear && loss.has_conjugate && subsets == 1 => Method::Pdhg,
        None if is_linear && loss.has_conjugate => Method::Spdhg,
        None => {
            settings.gradient = Some(if is_linear && subsets > 1 { Gradient::Svrg } else { Gradient::Full });
            Method::Fista
        }
    });
    settings.gradient = settings.gradient.or(method.gradients().first().copied());
    method
}

fn check<T: Real>(method: Method, settings: &SolverSettings, objective: &mut Objective<T>) -> Result<()> {
    let (name, loss) = (method.name(), objective.data.loss.traits());
    if let Some(gradient) = settings.gradient.filter(|gradient| !method.gradients().contains(gradient)) {
        let reason = match (method, gradient) {
            (Method::Lbfgs, _) => {
                "needs one sample for its line search and curvature pairs: use gradient = \"growing-batch\""
            }
            (Method::Pdhg, _) => "takes no gradient estimate: its stochastic form is method = \"spdhg\"",
            _ => "takes no gradient estimate: leave solver.gradient out",
        };
        refuse!(at "solver.gradient", "{name} {reason}, or keep this gradient with method = \"fista\"");
    }
    if matches!(method, Method::Pdhg | Method::Spdhg) {
        require!(objective.data.model.is_linear(), at "solver.method", "{name} needs a linear forward model; use lbfgs or fista");
        require!(loss.convex, at "solver.method", "{name} needs a convex loss, and {} is not; use fista with gradient = \"svrg\", or the huber loss", loss.name);
        require!(loss.has_conjugate, at "solver.method", "{name} needs the loss's conjugate prox, which {} lacks; use lbfgs or fista", loss.name);
    } else if !method.is_direct() {
        require!(loss.smooth, at "solver.method", "{name} needs the loss's gradient, and {} has none; use pdhg or spdhg, or the huber loss", loss.name);
    }
    if let (Method::Lbfgs, Some(regulariser)) = (method, objective.penalty.non_smooth()) {
        let cure = if regulariser == "tv" { "give it a `smoothing`, or use" } else { "use" };
        refuse!(at "solver.method", "{name} needs gradients, and the regulariser {regulariser} has none; {cure} fista");
    }
    Ok(())
}

/// Makes the solver, with no memory yet, and fills in the settings that it uses.
pub fn build<T: Real>(
    settings: &mut SolverSettings,
    objective: &mut Objective<T>,
    context: &Context<'_>,
) -> Result<Box<dyn Solver<T>>> {
    let method = complete(settings, objective, context.subsets.count.unwrap_or(1));
    check(method, settings, objective)?;
    require!(settings.smoothing.is_none() || method == Method::Lbfgs, at "solver.smoothing", "would move the optimum of a method with a prox; use lbfgs");
    let has_momentum = method == Method::Fista && settings.gradient == Some(Gradient::Full);
    if objective.penalty.norm_squared() > 0.0 && method != Method::Lbfgs {
        objective.penalty.prox_iterations = *settings.prox_iterations.get_or_insert(if has_momentum { 5 } else { 1 });
    }
    Ok(match method {
        Method::Fbp | Method::ZeroFilled => Box::new(Direct(objective.declared())),
        Method::Ista | Method::Fista | Method::Osem => {
            if method == Method::Osem {
                settings.preconditioner.get_or_insert(ArraySpec("em".into()));
            }
            let (estimator, metric) =
                (estimator(settings, objective, context), metric::build(settings, objective, context)?);
            let rule = step_rule(settings, objective, &metric)?;
            let momentum = (method == Method::Fista).then(|| Momentum::new(objective));
            Box::new(ProximalGradient::new(
                objective,
                estimator,
                metric,
                rule,
                momentum,
                *settings.average.get_or_insert(false),
            ))
        }
        Method::Lbfgs => {
            objective.penalty.differentiate_all();
            let (estimator, metric) =
                (estimator(settings, objective, context), metric::build(settings, objective, context)?);
            Box::new(Lbfgs::new(objective, estimator, metric, *settings.memory.get_or_insert(10)))
        }
        Method::Pdhg => Box::new(Spdhg::new(objective, Subsets::whole(), settings)?),
        Method::Spdhg => Box::new(Spdhg::new(objective, context.subsets(Sampling::Shuffle), settings)?),
    })
}

fn estimator<T: Real>(
    settings: &mut SolverSettings,
    objective: &mut Objective<T>,
    context: &Context<'_>,
) -> Box<dyn Estimator<T>> {
    match settings.gradient.unwrap_or(Gradient::Full) {
        Gradient::Full => Box::new(Full::default()),
        Gradient::Sgd => Box::new(Sgd::new(context.subsets(Sampling::Shuffle))),
        // Their tables need independent draws: in a fixed or shuffled order they can diverge.
        gradient @ (Gradient::Sag | Gradient::Saga) => {
            Box::new(Saga::new(objective, context.subsets(Sampling::Uniform), gradient == Gradient::Saga))
        }
        gradient @ (Gradient::Svrg | Gradient::Lsvrg) => {
            let every = *settings.snapshot_every.get_or_insert(2.0);
            Box::new(Svrg::new(objective, context.subsets(Sampling::Shuffle), every, gradient == Gradient::Lsvrg))
        }
        Gradient::GrowingBatch => {
            Box::new(GrowingBatch::new(objective, settings.batch.get_or_insert_default(), context.seed))
        }
    }
}

fn step_rule<T: Real>(
    settings: &mut SolverSettings,
    objective: &mut Objective<T>,
    metric: &Metric<T>,
) -> Result<StepRule<T>> {
    use Gradient::*;
    let gradient = settings.gradient.unwrap_or(Full);
    let is_local = !objective.data.model.is_linear()
        || objective.data.loss.traits().curvature_bound.is_none()
        || objective.penalty.has_smooth_part();
    let rule = *settings.step_rule.get_or_insert(match gradient {
        _ if settings.step.is_some() || metric.natural_step(0).is_some() => Rule::Constant,
        Sgd => Rule::Decreasing,
        GrowingBatch => Rule::Armijo,
        Full if is_local => Rule::Armijo,
        _ => Rule::Constant,
    });
    require!(
        rule != Rule::Armijo || matches!(gradient, Full | Sgd | GrowingBatch),
        at "solver.step_rule", "armijo needs the gradient of the function that it searches, and a variance-reduced estimate is not; use constant, or gradient = \"growing-batch\""
    );
    require!(
        rule != Rule::BarzilaiBorwein || (matches!(gradient, Full | Svrg | Lsvrg) && settings.method == Some(Method::Ista)),
        at "solver.step_rule", "barzilai-borwein needs exact gradients from time to time, and no momentum; use ista with gradient = \"full\" or \"svrg\""
    );
    let decay = if rule == Rule::Decreasing { *settings.decay.get_or_insert(0.1) } else { 0.0 };
    let scale = *settings.step_scale.get_or_insert(1.0);
    Ok(StepRule::new(objective, rule, settings.step, scale, decay, is_local))
}
