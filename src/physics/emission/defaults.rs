//! What a PET or SPECT config gets when it says nothing.

use super::start;
use crate::config::Config;
use crate::field::{Data, Field};
use crate::physics::Model;
use crate::{Result, require};

const PRIOR: &str = "relative-difference";
/// The mild prior's weight, in standard deviations of the noise in one voxel's gradient.
const MILD_PRIOR: f64 = 0.6;
/// The prior's epsilon, as a fraction of the OSEM start's peak.
const EPSILON: f64 = 1e-3;

fn is_osem(config: &Config) -> bool {
    config.word("solver.method").as_deref() == Some("osem")
}

fn has_prox(config: &Config) -> bool {
    config.regulariser_kinds().iter().any(|kind| kind != PRIOR)
}

/// The number of subsets for this many views; one that divides them if there is one nearby.
pub fn subsets(config: &Config, views: usize, has_background: bool) -> usize {
    let (wanted, views_in_each) = match config.word("solver.preconditioner").as_deref() {
        _ if is_osem(config) => (12, 7),
        Some("petric") => (25, 1),
        _ if has_prox(config) => (64, 2),
        // Without a background, a few views can hold a line whose curvature dwarfs the others'.
        _ if !has_background => (25, 4),
        _ => (128, 1),
    };
    let count = wanted.min(views / views_in_each).max(1);
    let divisors = (count.div_ceil(2)..=count * 3 / 2).filter(|&divisor| views.is_multiple_of(divisor));
    divisors.min_by_key(|divisor| divisor.abs_diff(count)).unwrap_or(count)
}

/// Records the defaults, and returns the OSEM start if they needed it.
pub fn suggest(config: &Config, model: &mut Model<f32>, data: &Data<f32>) -> Result<Option<Field<f32>>> {
    config.default("solution.lower", 0.0);
    if config.word("loss.kind").as_deref() != Some("poisson") {
        return Ok(None);
    }
    let is_em = is_osem(config) || config.word("solver.preconditioner").as_deref() == Some("em");
    config.default("solution.initial", if is_em { "uniform" } else { "osem" });
    if is_osem(config) {
        config.default("subsets.sampling", "herman-meyer");
        // Unregularised, OSEM is stopped early: after some 36 updates.
        config.default("stop.passes", (36.0 / config.read::<f64>("subsets.count")?).ceil());
    }
    let comm = &data.layout().comm;
    require!(comm.any(data.observed.local().iter().any(|&count| count > 0.0)), at "problem.data", "holds no counts");

    let mut osem = None;
    if config.wants_mild_regulariser() {
        let x = osem.insert(start::osem(model, data)?);
        let noise = start::gradient_noise(model, data, x)?;
        let neighbours = 3usize.pow(x.grid().shape.iter().filter(|&&side| side > 1).count() as u32) - 1;
        config.record_mild_regulariser(PRIOR, MILD_PRIOR * noise * 26.0 / neighbours.max(1) as f64, noise);
    }
    let kinds = config.regulariser_kinds();
    for key in
        (0..kinds.len()).filter(|&index| kinds[index] == PRIOR).map(|index| format!("regulariser.{index}.epsilon"))
    {
        if !config.has(&key) {
            let x = osem.take().map_or_else(|| start::osem(model, data), Ok)?;
            config.record(&key, EPSILON * osem.insert(x).max_entry());
        }
    }
    choose_solver(config);
    Ok(osem)
}

/// SVRG in the emission metric if all is smooth. With TV and its kin the general choice, SPDHG, is faster.
fn choose_solver(config: &Config) {
    let is_baseline = config.word("solver.preconditioner").as_deref() == Some("petric");
    if !config.names_solver() && (!has_prox(config) || is_baseline) {
        config.record("solver.method", "ista");
        config.record("solver.gradient", "svrg");
    }
    let (method, gradient) = (config.word("solver.method"), config.word("solver.gradient"));
    let is_stochastic = gradient.as_deref().is_some_and(|name| !matches!(name, "full" | "growing-batch"));
    if matches!(method.as_deref(), None | Some("ista" | "fista" | "lbfgs")) && (is_stochastic || !has_prox(config)) {
        config.default("solver.preconditioner", "emission");
        if is_stochastic {
            config.default("solver.method", "ista");
        }
        if gradient.as_deref() == Some("svrg") && !is_baseline {
            config.default("solver.snapshot_every", 1.0);
        }
    }
}
