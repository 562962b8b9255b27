//! From settings to a solver: the default for each problem, and the combinations that are wrong.

use super::direct::Direct;
use super::metric::{self, Metric};
use super::momentum::Momentum;
use super::newton_cg::NewtonSettings;
use super::proximal_gradient::ProximalGradient;
use super::step_rule::{Rule, StepRule};
use super::{Method, Solver, SolverSettings, cgls, lbfgs, network, newton_cg, spdhg, split_bregman, validity};
use crate::config::Config;
use crate::estimator::{Estimator, Full, Gradient, GrowingBatch, Saga, Sampling, Sgd, SubsetSettings, Subsets, Svrg};
use crate::field::DataField;
use crate::formats::ArraySpec;
use crate::objective::Objective;
use crate::physics::Description;
use crate::simd::update;
use crate::{Real, Result};

/// What a solver is built from, beside its own settings.
pub struct Context<'a> {
    pub config: &'a Config,
    pub subsets: &'a SubsetSettings,
    pub seed: u64,
    pub description: &'a Description,
}

impl Context<'_> {
    /// The subsets, with this sampling unless the config names another.
    pub fn subsets(&self, sampling: Sampling) -> Subsets {
        let subsets = Subsets::new(self.subsets, sampling, self.seed, self.description.alike_blocks);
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
}

/// Fills in the method and the gradient, where the config and the kind of problem have not.
pub fn complete<T: Real>(settings: &mut SolverSettings, objective: &mut Objective<T>, subsets: usize) -> Method {
    let loss = objective.data.loss.traits();
    let is_linear = objective.data.model.is_linear();
    let is_smooth = loss.smooth && objective.penalty.non_smooth().is_none();
    // A learned regulariser costs more than all the data do, so small steps on subsets are a waste.
    let is_learned = objective.penalty.has_learned_term();
    let method = *settings.method.get_or_insert_with(|| match settings.gradient {
        Some(Gradient::Full | Gradient::GrowingBatch) if is_smooth => Method::Lbfgs,
        Some(Gradient::Full) if !loss.smooth => Method::Pdhg,
        Some(Gradient::Sgd) => Method::Ista,
        Some(_) => Method::Fista,
        None if is_smooth && (!is_linear || subsets == 1 || is_learned) => Method::Lbfgs,
        None if is_linear && loss.has_conjugate && subsets == 1 => Method::Pdhg,
        None if is_linear && loss.has_conjugate => Method::Spdhg,
        None => {
            settings.gradient = Some(if is_linear && subsets > 1 { Gradient::Svrg } else { Gradient::Full });
            Method::Fista
        }
    });
    settings.gradient = settings.gradient.or(validity::gradients(method).first().copied());
    method
}

/// Weights each datum by one over its row's sum, which makes least squares SIRT's objective.
fn weight_by_rows<T: Real>(objective: &mut Objective<T>) -> Result<()> {
    let (mut ones, mut sums) = (objective.declared(), DataField::zeros(&objective.data.layout()));
    ones.allocate();
    ones.fill(1.0);
    objective.uncounted(|objective| objective.data.predict(&ones, &objective.data.model.all_blocks(), &mut sums))?;
    update(sums.local_mut(), [], |sum, []| if sum > T::zero() { sum.recip() } else { T::zero() });
    objective
        .data
        .data
        .weights
        .iter()
        .for_each(|own| update(sums.local_mut(), [own.local()], |weight, [own]| weight * own));
    objective.data.data.weights = Some(sums);
    Ok(())
}

/// Fills in the settings that make ISTA one of the classical methods.
fn specialise<T: Real>(method: Method, settings: &mut SolverSettings, objective: &mut Objective<T>) -> Result<()> {
    if matches!(method, Method::OsSirt | Method::Kaczmarz | Method::Sirt | Method::Pd3o)
        && settings.decay.is_none()
        && settings.gradient != Some(Gradient::GrowingBatch)
        && (method, settings.gradient) != (Method::Pd3o, Some(Gradient::Sgd))
    {
        settings.step_rule.get_or_insert(Rule::Constant);
    }
    match method {
        Method::Osem => drop(settings.preconditioner.get_or_insert(ArraySpec("em".into()))),
        Method::Sirt | Method::OsSirt => {
            // With both scalings the largest curvature is 1.
            let is_classical = settings.gradient == Some(Gradient::Full)
                && objective.data.data.weights.is_none()
                && !objective.penalty.has_smooth_part();
            settings.step =
                settings
                    .step
                    .or((is_classical && settings.preconditioner.is_none() && settings.step_scale.is_none())
                        .then_some(1.0));
            settings.preconditioner.get_or_insert(ArraySpec("sensitivity".into()));
            weight_by_rows(objective)?;
        }
        _ => {}
    }
    Ok(())
}

/// Makes the solver, with no memory yet, and fills in the settings that it uses.
pub fn build<T: Real>(
    settings: &mut SolverSettings,
    objective: &mut Objective<T>,
    context: &Context<'_>,
) -> Result<Box<dyn Solver<T>>> {
    use Method::*;
    let method = complete(settings, objective, context.subsets.count.unwrap_or(1));
    validity::check(method, settings, context.subsets.sampling, objective)?;
    specialise(method, settings, objective)?;
    if matches!(method, Lbfgs | NewtonCg | Cgls) {
        objective.penalty.differentiate_all();
    } else if objective.penalty.norm_squared() > 0.0 && !matches!(method, Pd3o | Ladmm | SplitBregman) {
        // Momentum and backtracking build on each step as if its prox were exact, and the
        // prox of a regulariser with channels of its own, as TGV is, takes longer to become so.
        let iterations = if objective.penalty.channels() > objective.data.model.grid().components { 30 } else { 5 };
        let is_whole = matches!(settings.gradient, Some(Gradient::Full | Gradient::GrowingBatch));
        let needs_accuracy = is_whole && (method == Fista || matches!(settings.step_rule, Some(Rule::BarzilaiBorwein)));
        objective.penalty.prox_iterations =
            *settings.prox_iterations.get_or_insert(if needs_accuracy { iterations } else { 1 });
    }
    match method {
        Fbp | ZeroFilled => return Ok(Box::new(Direct(objective.declared()))),
        Network => return Ok(Box::new(network::Network::new(settings, objective, context)?)),
        Pdhg | Ladmm => return Ok(Box::new(spdhg::Spdhg::new(objective, Subsets::whole(), settings)?)),
        Spdhg => return Ok(Box::new(spdhg::Spdhg::new(objective, context.subsets(Sampling::Shuffle), settings)?)),
        _ => {}
    }
    let (estimator, metric) = (estimator(settings, objective, context), metric::build(settings, objective, context)?);
    Ok(match method {
        Lbfgs => Box::new(lbfgs::Lbfgs::new(objective, estimator, metric, *settings.memory.get_or_insert(10))),
        Cgls => Box::new(cgls::Cgls::new(objective, metric)),
        NewtonCg => {
            let fraction =
                *settings.curvature_fraction.get_or_insert((32.0 / objective.data.stage.len() as f64).clamp(0.2, 1.0));
            let newton = NewtonSettings {
                fraction,
                inner_iterations: *settings.inner_iterations.get_or_insert(20),
                seed: context.seed,
            };
            Box::new(newton_cg::NewtonCg::new(objective, estimator, metric, newton))
        }
        SplitBregman => Box::new(split_bregman::SplitBregman::new(
            objective,
            metric,
            settings.coupling,
            *settings.inner_iterations.get_or_insert(4),
        )),
        _ => {
            let rule = step_rule(settings, objective, &metric)?;
            let momentum = (method == Fista).then(|| Momentum::new(objective));
            let solver = ProximalGradient::new(
                objective,
                estimator,
                metric,
                rule,
                momentum,
                *settings.average.get_or_insert(false),
            );
            let has_iterative_prox = objective.penalty.norm_squared() > 0.0;
            Box::new(match method {
                Pd3o => solver.with_pd3o(objective),
                // Plain SGD's objective never settles, so it says nothing of the prox.
                Fista if has_iterative_prox && settings.gradient != Some(Gradient::Sgd) => {
                    solver.with_watched_prox(objective)
                }
                _ => solver,
            })
        }
    })
}

fn estimator<T: Real>(
    settings: &mut SolverSettings,
    objective: &mut Objective<T>,
    context: &Context<'_>,
) -> Box<dyn Estimator<T>> {
    match settings.gradient.unwrap_or(Gradient::Full) {
        Gradient::Full => Box::new(Full::default()),
        Gradient::Sgd if settings.method == Some(Method::Kaczmarz) => {
            Box::new(Sgd::new(context.subsets(Sampling::Importance)))
        }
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
        _ if settings.decay.is_some() => Rule::Decreasing,
        _ if settings.step.is_some() || metric.natural_step(0).is_some() => Rule::Constant,
        Sgd => Rule::Decreasing,
        GrowingBatch => Rule::Armijo,
        Full if is_local && settings.method != Some(Method::Pd3o) => Rule::Armijo,
        _ => Rule::Constant,
    });
    let decay = if rule == Rule::Decreasing { *settings.decay.get_or_insert(0.1) } else { 0.0 };
    let scale = *settings.step_scale.get_or_insert(1.0);
    Ok(StepRule::new(objective, rule, settings.step, scale, decay, is_local))
}
