//! What an MRI config gets when it says nothing.

use super::encoding::Encoding;
use crate::config::Config;
use crate::field::{Data, Grid};
use crate::loss::scale::{Magnitudes, ScaleRule};

/// The mild wavelet weight, in standard deviations of the noise that reaches one voxel's gradient.
const MILD_WAVELET: f64 = 0.5;
const MILD_SHIFTS: usize = 4;
/// The noise is estimated from this share of the samples, the farthest from the centre.
const OUTER_SHARE: f64 = 0.1;

pub struct Hints {
    /// The most that the maps' squares add up to at a voxel. On the grid it bounds |A|^2.
    pub gain: f64,
    pub is_on_grid: bool,
    /// The root mean square of the noise scan, if there is one.
    pub noise: Option<f64>,
}

/// The noise's standard deviation, and the sum of one coil's weights. Signal that is left in the
/// outer samples counts as noise, so clean data are still regularised against aliasing. Collective.
fn noise_and_weight(encodings: &[&Encoding], data: &Data<f32>) -> (f64, f64) {
    let (mut magnitudes, mut weight, mut start) = (Magnitudes::default(), 0.0, 0);
    let (coils, comm) = (data.layout().local_blocks(), &data.layout().comm);
    for Encoding { shape, sites, .. } in encodings.iter().filter(|_| !coils.is_empty()) {
        let radius = |sample: usize| {
            sites.frequency(sample, *shape).iter().zip(shape).map(|(k, &len)| (k / len as f32).powi(2)).sum::<f32>()
        };
        let is_fitted = |sample: &usize| !data.observed.block(coils[0])[2 * (start + sample)].is_nan();
        let mut ranked: Vec<_> = (0..sites.count())
            .filter(is_fitted)
            .map(|sample| (radius(sample).to_bits(), 2 * (start + sample)))
            .collect();
        let inner = ((1.0 - OUTER_SHARE) * ranked.len() as f64) as usize;
        ranked.select_nth_unstable(inner);
        for datum in coils.iter().map(|&coil| data.block(coil)) {
            ranked[inner..]
                .iter()
                .for_each(|&(_, at)| magnitudes.add(datum.observed[at].hypot(datum.observed[at + 1]).into()));
            weight += ranked
                .iter()
                .map(|&(_, at)| datum.weights.map_or(1.0, |weights| f64::from(weights[at]).powi(2)))
                .sum::<f64>();
        }
        start += sites.count();
    }
    // The median modulus of complex Gaussian noise is sqrt(ln 2) deviations.
    (magnitudes.quantile(0.5, comm) / std::f64::consts::LN_2.sqrt(), comm.sum(weight) / data.layout().blocks() as f64)
}

pub fn suggest(
    config: &Config,
    hints: &Hints,
    encodings: &[&Encoding],
    is_stack: bool,
    grid: &Grid,
    data: &Data<f32>,
) -> ScaleRule {
    let loss = config.word("loss.kind").unwrap_or("least-squares".into());
    let mut rule = ScaleRule::default();
    if config.wants_mild_regulariser() || loss != "least-squares" || config.has("auto_weight") {
        let (noise, weight) = noise_and_weight(encodings, data);
        let noise = hints.noise.map_or(noise, |measured| measured.min(noise));
        rule.noise = noise;
        if config.wants_mild_regulariser() {
            config.record_mild_regulariser(
                "wavelet",
                MILD_WAVELET * noise * (hints.gain * weight / grid.voxels() as f64).sqrt(),
                noise,
            );
            config.record("regulariser.0.shifts", MILD_SHIFTS);
        }
    }
    let kinds = config.regulariser_kinds();
    for (index, kind) in kinds.iter().enumerate() {
        if is_stack && ["wavelet", "tv", "tgv"].contains(&kind.as_str()) {
            config.default(&format!("regulariser.{index}.axes"), [1, 2]);
        }
    }
    let is_split = kinds.iter().any(|kind| !["l2", "learned"].contains(&kind.as_str()));
    if !config.names_solver() && is_split && hints.is_on_grid && loss != "l1" {
        config.record("solver.method", "fista");
        // A pass costs little more than a dual step here, so long inner loops do not pay.
        config.default("solver.prox_iterations", if kinds.len() == 1 && kinds[0] == "wavelet" { 1 } else { 2 });
    }
    // The bound on |A|^2 saves a power method that would take as long as the solve. It leaves out
    // the curvature of a regulariser that is differentiated.
    let has_smooth_part = kinds.iter().any(|kind| ["learned", "relative-difference"].contains(&kind.as_str()));
    let is_plain =
        ["step", "step_rule", "step_scale", "preconditioner"].iter().all(|key| !config.has(&format!("solver.{key}")));
    let is_full = config.word("solver.gradient").is_none_or(|gradient| gradient == "full");
    if config.word("solver.method").as_deref() == Some("fista")
        && hints.is_on_grid
        && is_plain
        && !has_smooth_part
        && is_full
        && data.weights.is_none()
    {
        config.record("solver.step", hints.gain.recip());
    }
    if !hints.is_on_grid {
        config.default("solution.initial", "coil-combined");
    }
    rule
}
