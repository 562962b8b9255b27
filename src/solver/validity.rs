//! The combinations that are mathematically wrong, each refused with its reason and one that works.

use super::step_rule::Rule;
use super::{Method, SolverSettings};
use crate::estimator::{Gradient, Sampling};
use crate::objective::Objective;
use crate::regulariser::Regulariser;
use crate::{Real, Result, refuse, require};

const METHOD: &str = "solver.method";

/// The gradient estimators that a method can use, its default first.
pub fn gradients(method: Method) -> &'static [Gradient] {
    use Gradient::*;
    match method {
        Method::Ista | Method::Fista | Method::Sirt => &[Full, Sgd, Sag, Saga, Svrg, Lsvrg, GrowingBatch],
        Method::Pd3o => &[Full, Sgd, Sag, Saga, Svrg, Lsvrg],
        Method::Lbfgs | Method::NewtonCg => &[Full, GrowingBatch],
        Method::Osem | Method::OsSirt | Method::Kaczmarz => &[Sgd],
        Method::Cgls | Method::Pdhg | Method::Ladmm | Method::SplitBregman | Method::Fbp | Method::ZeroFilled => {
            &[Full]
        }
        Method::Spdhg | Method::Network => &[],
    }
}

pub fn check<T: Real>(
    method: Method,
    settings: &SolverSettings,
    sampling: Option<Sampling>,
    objective: &mut Objective<T>,
) -> Result<()> {
    check_settings(method, settings)?;
    require!(
        settings.gradient != Some(Gradient::Sag) || matches!(sampling, None | Some(Sampling::Uniform | Sampling::Importance)),
        at "subsets.sampling", "sag diverges unless its subsets are drawn independently; use uniform or importance, or gradient = \"svrg\""
    );
    require!(
        method == Method::Network || (settings.weights.is_none() && settings.scale.is_none()),
        at METHOD, "{} takes no `weights` or `scale`; those are for method = \"network\"", method.name()
    );
    if method.is_direct() || method == Method::Network {
        return Ok(());
    }
    check_data_term(method, objective)?;
    objective.suit_learned_terms()?;
    check_penalty(method, objective)
}

fn check_settings(method: Method, settings: &SolverSettings) -> Result<()> {
    use Method::*;
    let name = method.name();
    if settings.gradient.is_some_and(|gradient| !gradients(method).contains(&gradient)) {
        let reason = match method {
            Lbfgs | NewtonCg => {
                "needs one sample for its line search and its curvature: use gradient = \"growing-batch\""
            }
            Pd3o => "cannot backtrack, as a growing batch needs: use gradient = \"svrg\"",
            Pdhg | Ladmm => "takes no gradient estimate: use its stochastic form, method = \"spdhg\"",
            Cgls | SplitBregman => "solves a linear system on all the data: leave solver.gradient out",
            _ => "has its own way of using the data: leave solver.gradient out",
        };
        refuse!(at "solver.gradient", "{name} {reason}, or keep this gradient and use method = \"fista\"");
    }
    require!(
        settings.smoothing.is_none() || matches!(method, Lbfgs | NewtonCg | Cgls),
        at "solver.smoothing", "would move the optimum of {name}, whose prox needs a diagonal metric; use lbfgs"
    );
    let has_step = matches!(method, Ista | Fista | Pd3o | Sirt | OsSirt | Kaczmarz | Osem);
    let step_keys = [
        ("step", settings.step.is_some()),
        ("step_scale", settings.step_scale.is_some()),
        ("step_rule", settings.step_rule.is_some()),
        ("average", settings.average == Some(true)),
    ];
    for (key, is_given) in step_keys {
        require!(has_step || !is_given, at format!("solver.{key}"), "{name} takes no gradient steps of a set size; leave this out, or use ista or fista");
    }
    let gradient = settings.gradient.unwrap_or(Gradient::Full);
    match settings.step_rule {
        Some(Rule::Armijo)
            if method == Pd3o || !matches!(gradient, Gradient::Full | Gradient::Sgd | Gradient::GrowingBatch) =>
        {
            refuse!(
                at "solver.step_rule",
                "armijo needs a plain prox step along the gradient of the function that it searches; use constant, or ista with gradient = \"growing-batch\""
            )
        }
        Some(Rule::BarzilaiBorwein)
            if method != Ista || !matches!(gradient, Gradient::Full | Gradient::Svrg | Gradient::Lsvrg) =>
        {
            refuse!(
                at "solver.step_rule",
                "barzilai-borwein needs exact gradients from time to time, and no momentum; use ista with gradient = \"full\" or \"svrg\""
            )
        }
        _ => Ok(()),
    }
}

fn check_data_term<T: Real>(method: Method, objective: &mut Objective<T>) -> Result<()> {
    use Method::*;
    let (name, loss) = (method.name(), objective.data.loss.traits());
    let takes_any_model = matches!(method, Ista | Fista | Pd3o | Lbfgs | NewtonCg);
    require!(takes_any_model || objective.data.model.is_linear(), at METHOD, "{name} needs a linear forward model; use lbfgs or fista");
    if matches!(method, Pdhg | Spdhg | Ladmm | SplitBregman) {
        require!(loss.convex, at METHOD, "{name} needs a convex loss, and {} is not; use fista with gradient = \"svrg\", or the huber loss", loss.name);
    }
    match method {
        Pdhg | Spdhg | Ladmm => {
            require!(loss.has_conjugate, at METHOD, "{name} needs the loss's conjugate prox, which {} lacks; use lbfgs or fista", loss.name);
        }
        _ if !loss.smooth && !objective.data.model.is_linear() => {
            refuse!(at METHOD, "a nonlinear model needs the loss's gradient, and {} has none; use the huber loss", loss.name)
        }
        _ if !loss.smooth => {
            refuse!(at METHOD, "{name} needs the loss's gradient, and {} has none; use pdhg or spdhg, or the huber loss", loss.name)
        }
        Cgls | Sirt | OsSirt | Kaczmarz if !loss.quadratic => {
            refuse!(at METHOD, "{name} is a least-squares method, and the loss is {}; use fista or lbfgs", loss.name)
        }
        SplitBregman if loss.curvature_bound.is_none() => {
            refuse!(at METHOD, "{name} needs a loss of bounded curvature, and {} has none; use spdhg", loss.name)
        }
        _ => {}
    }
    Ok(())
}

fn check_penalty<T: Real>(method: Method, objective: &Objective<T>) -> Result<()> {
    let (name, penalty) = (method.name(), &objective.penalty);
    let obstacle = match method {
        Method::Lbfgs => {
            penalty.find(|regulariser| matches!(regulariser, Regulariser::Analysis(term) if term.smoothing() == 0.0))
        }
        Method::NewtonCg => penalty.non_smooth(),
        _ => None,
    };
    if let Some(regulariser) = obstacle {
        let cure = if regulariser == "tv" { "give it a `smoothing`, or use" } else { "use" };
        refuse!(at METHOD, "{name} needs gradients, and the regulariser {regulariser} has none; {cure} fista");
    }
    if method == Method::Cgls {
        if let Some(regulariser) = penalty.find(|regulariser| !matches!(regulariser, Regulariser::L2)) {
            refuse!(at METHOD, "cgls needs a quadratic objective, and the regulariser {regulariser} is not; use split-bregman or fista");
        }
        require!(!penalty.bounds.any(), at METHOD, "cgls cannot keep bounds or fixed entries; use lbfgs");
    }
    Ok(())
}
