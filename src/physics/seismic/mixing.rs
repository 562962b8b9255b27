//! Random source mixing (Krebs and others, 2009; Haber, Chung and Herrmann, 2012).
//!
//! A block stands for all the shots of its frequency fired at once, with random strengths of mean 0
//! and variance 1 / shots. Its squared residual then has the mean of the shots' own as its
//! expectation, provided that they share their receivers and weights.

use num_complex::Complex32;
use rand::RngExt;
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::survey::Survey;
use crate::config::Config;
use crate::field::{Data, DataField};
use crate::random::generator;
use crate::{Result, require};

const KEY: &str = "problem.mixing";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mixing {
    Rademacher,
    Gaussian,
}

impl Mixing {
    /// Refuses the settings under which mixing is biased, or would never be used.
    pub fn check(config: &Config, survey: &Survey, estimates_source: bool) -> Result<()> {
        let loss = config.word("loss.kind").unwrap_or("least-squares".into());
        require!(loss == "least-squares", at KEY, "is biased with the {loss} loss, since an outlier reaches every mixture; leave it out, and sample shots with solver.gradient = \"growing-batch\"");
        require!(survey.receivers.iter().all(|shot| *shot == survey.receivers[0]), at KEY, "is biased when the receivers differ by shot, as they do here through the geometry, offset limits or dead traces");
        require!(!estimates_source, at KEY, "is biased when the source is estimated for each shot; set problem.source = \"unit\"");
        config.default("solver.gradient", "growing-batch");
        let gradient = config.word("solver.gradient").unwrap_or_default();
        require!(matches!(gradient.as_str(), "sgd" | "growing-batch"), at KEY, "needs solver.gradient = \"growing-batch\" or \"sgd\", not {gradient}");
        Ok(())
    }

    /// Each shot's strength in a block's mixture.
    pub fn strengths(self, seed: u64, draw: u64, block: usize, shots: usize) -> Vec<f32> {
        let mut random = generator(generator(seed, "mixing", draw).random(), "", block as u64);
        let mut strength = || match self {
            Self::Rademacher => f32::from(random.random::<bool>()) * 2.0 - 1.0,
            Self::Gaussian => random.sample(StandardNormal),
        };
        (0..shots).map(|_| strength() / (shots as f32).sqrt()).collect()
    }
}

/// All the shots' blocks at one frequency, on every rank. Collective.
pub fn gather(field: &DataField<f32>, frequency: usize, shots: usize) -> Vec<f32> {
    let len = field.layout().block_len(0);
    let mut all = vec![0.0; shots * len];
    for (shot, values) in all.chunks_mut(len).enumerate() {
        let own = field.block(frequency * shots + shot);
        values[..own.len()].copy_from_slice(own);
    }
    field.layout().comm.sum_all(&mut all);
    all
}

/// Every shot's data at each frequency that this rank has a block of. Collective.
pub fn share_data(data: &Data<f32>, shots: usize) -> Result<Vec<Vec<f32>>> {
    let (layout, len) = (data.layout(), data.layout().block_len(0));
    let share = |frequency: usize| {
        let weights = data.weights.as_ref().map_or(Vec::new(), |weights| gather(weights, frequency, shots));
        require!(weights.chunks(len).all(|shot| *shot == weights[..len]), at KEY, "is biased when the weights differ by shot");
        let all = gather(&data.observed, frequency, shots);
        require!(all.iter().enumerate().all(|(i, value)| value.is_nan() == all[i % len].is_nan()), at KEY, "is biased when the missing data differ by shot");
        let is_needed = (0..shots).any(|shot| !layout.piece(frequency * shots + shot).is_empty());
        Ok(if is_needed { all } else { Vec::new() })
    };
    (0..layout.blocks() / shots).map(share).collect()
}

/// Shifts a mixture's traces so that their residual against one shot's data is their residual
/// against the mixed data. The loss then needs to know nothing of mixing.
pub fn shift(traces: &mut [Complex32], strengths: &[f32], all: &[f32], shot: usize) {
    let traces: &mut [f32] = bytemuck::cast_slice_mut(traces);
    for (data, strength) in all.chunks(traces.len()).zip(strengths) {
        crate::simd::update(traces, [data], |trace, [datum]| trace - strength * datum);
    }
    crate::simd::update(traces, [&all[shot * traces.len()..]], |trace, [datum]| trace + datum);
}
