//! The solver that a fit gets when its config names none.

use crate::config::Config;

/// The most numbers that L-BFGS's pairs may hold before its own work outweighs a pass.
const MEMORY_ENTRIES: usize = 1 << 19;

/// Adds l2 where the config names neither a solver nor a regulariser: without it, classes that can be
/// told apart exactly have no optimum.
pub fn suggest_l2(config: &Config, weight: f64) {
    if config.wants_mild_regulariser() {
        tracing::info!(
            "no solver or regulariser is named, so adding l2 of weight {weight}; `regulariser = []` asks for none"
        );
        config.record("regulariser.0.kind", "l2");
        config.record("regulariser.0.weight", weight);
    }
}

/// The total weight of the l2 terms that give theirs outright.
pub fn l2_weight(config: &Config) -> f64 {
    let weight = |index: usize| config.optional::<f64>(&format!("regulariser.{index}.weight")).ok().flatten();
    config
        .regulariser_kinds()
        .iter()
        .enumerate()
        .filter(|(_, kind)| *kind == "l2")
        .filter_map(|(index, _)| weight(index))
        .sum()
}

/// L-BFGS for a smooth loss with l1 or l2; any other fit is left to the general choice. With
/// `damping`, it is preconditioned by the columns' norms.
pub fn suggest_solver(config: &Config, unknowns: usize, damping: Option<f64>) {
    let kinds = config.regulariser_kinds();
    let is_pointwise = kinds.iter().all(|kind| kind == "l1" || kind == "l2");
    if !is_pointwise || config.word("loss.kind").is_some_and(|loss| loss == "l1" || loss == "poisson") {
        return;
    }
    if config.word("solver.gradient").is_none_or(|gradient| gradient == "full" || gradient == "growing-batch") {
        config.default("solver.method", "lbfgs");
    }
    let method = config.word("solver.method").unwrap_or_default();
    if method == "lbfgs" {
        config.default("solver.memory", (MEMORY_ENTRIES / unknowns).clamp(10, 40));
    }
    if let Some(damping) = damping.filter(|_| matches!(method.as_str(), "" | "lbfgs" | "fista" | "ista" | "newton-cg"))
    {
        if !config.has("solver.step") {
            config.default("solver.preconditioner", "pseudo-hessian");
        }
        if config.word("solver.preconditioner").is_some_and(|name| name == "pseudo-hessian") {
            config.default("solver.damping", damping);
        }
    }
}
