//! A batch that grows until it is all the data (Friedlander and Schmidt, 2012): cheap steps far
//! from the solution, and the full gradient's rate near it.

use std::ops::Range;

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Estimator;
use crate::field::{Field, Ledger, State};
use crate::objective::{DataTerm, Objective};
use crate::random::generator;
use crate::{Real, Result};

/// The variance test keeps the gradient's error under this fraction of its norm.
const ERROR_FRACTION: f64 = 0.5;

/// How a batch of s blocks grows after each step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Growth {
    /// s + 1
    Linear,
    /// 1.1 s + 1
    #[default]
    Geometric,
    /// As the norm test of Byrd, Chin, Nocedal and Wu (2012) asks, by at least 1 and at most double.
    Variance,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Draw {
    /// Each block at most once in a batch.
    #[default]
    WithoutReplacement,
    /// Independent draws.
    WithReplacement,
    /// The next s blocks of one fixed order that mixes them well.
    Deterministic,
}

/// The `[solver.batch]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct GrowthSettings {
    /// Blocks in the first batch of each stage: 1, or for seismic problems `problem.shots_per_frequency`.
    pub initial: Option<usize>,
    /// How a batch of s blocks grows after each step. Seismic problems default to `linear`.
    pub growth: Growth,
    /// How a batch's blocks are drawn.
    pub draw: Draw,
}

pub struct GrowingBatch<T> {
    settings: GrowthSettings,
    seed: u64,
    stage: Range<usize>,
    /// The next batch's size, and the current one's.
    size: usize,
    drawn: usize,
    draws: usize,
    /// Blocks drawn so far in this stage.
    used: usize,
    /// Distinct and in order, with how often each was drawn.
    blocks: Vec<usize>,
    repeats: Vec<usize>,
    /// Half the batch's gradient for the variance test, or a repeated block's.
    part: Option<Field<T>>,
    is_tested: bool,
}

impl<T: Real> GrowingBatch<T> {
    pub fn new(objective: &Objective<T>, settings: &GrowthSettings, seed: u64) -> Self {
        let part = (settings.growth == Growth::Variance || settings.draw == Draw::WithReplacement)
            .then(|| objective.declared());
        Self {
            settings: settings.clone(),
            seed,
            stage: 0..0,
            size: 0,
            drawn: 0,
            draws: 0,
            used: 0,
            blocks: Vec::new(),
            repeats: Vec::new(),
            part,
            is_tested: true,
        }
    }

    fn initial(&self) -> usize {
        let least = if self.settings.growth == Growth::Variance { 2 } else { 1 };
        self.settings.initial.unwrap_or(1).max(least).min(self.stage.len())
    }

    fn choose(&self, term: &mut DataTerm<T>) -> Vec<usize> {
        let (first, count) = (self.stage.start, self.stage.len());
        let mut random = generator(self.seed, "batch", self.draws as u64);
        match self.settings.draw {
            _ if self.drawn == count => self.stage.clone().collect(),
            Draw::WithReplacement => (0..self.drawn).map(|_| random.random_range(self.stage.clone())).collect(),
            Draw::WithoutReplacement => {
                term.model.physics().sample(self.stage.clone(), self.drawn, &mut random).unwrap_or_else(|| {
                    rand::seq::index::sample(&mut random, count, self.drawn).iter().map(|index| first + index).collect()
                })
            }
            Draw::Deterministic => {
                // Steps of the golden section visit every block once, and any run of them is well spread.
                let is_coprime = |stride: &usize| {
                    (2..=*stride).all(|factor| !(stride.is_multiple_of(factor) && count.is_multiple_of(factor)))
                };
                let stride = (1..=(0.618 * count as f64).ceil() as usize).rfind(is_coprime).unwrap_or(1);
                (self.used..self.used + self.drawn).map(|turn| first + turn % count * stride % count).collect()
            }
        }
    }

    /// The batch size at which the gradient's error would pass the test, from the gradients of two
    /// halves of the batch. `total` is their sum.
    fn size_for_variance(&self, total: &Field<T>, half: &Field<T>, in_half: usize) -> f64 {
        let (size, count) = (self.drawn as f64, self.stage.len() as f64);
        let (a, b) = (in_half as f64, (self.drawn - in_half) as f64);
        let gap = Field::sum([total, half], move |[total, half]| (half.wide() / a - (total - half).wide() / b).powi(2));
        let variance = gap * a * b / size;
        let allowed = (ERROR_FRACTION * total.norm() / size).powi(2);
        // The error of a mean of s out of m is variance (1 / s - 1 / m).
        1.0 / (allowed / variance + 1.0 / count)
    }
}

impl<T: Real> Estimator<T> for GrowingBatch<T> {
    fn enter(&mut self, term: &DataTerm<T>) {
        self.stage = term.stage.clone();
        (self.size, self.drawn, self.used) = (self.initial(), 0, 0);
    }

    fn draw(&mut self, term: &mut DataTerm<T>) {
        self.drawn = self.size.min(self.stage.len());
        let mut chosen = self.choose(term);
        chosen.sort_unstable();
        (self.blocks, self.repeats) = chosen.chunk_by(PartialEq::eq).map(|same| (same[0], same.len())).unzip();
        (self.draws, self.used) = (self.draws + 1, self.used + chosen.len());
        self.size = match self.settings.growth {
            Growth::Linear | Growth::Variance => self.drawn + 1,
            Growth::Geometric => (11 * self.drawn).div_ceil(10) + 1,
        };
        self.drawn = chosen.len();
        self.is_tested = self.settings.growth != Growth::Variance || self.is_exact() || self.blocks.len() < self.drawn;
        term.model.physics().redraw((!self.is_exact()).then_some(self.draws as u64));
    }

    fn blocks(&self) -> &[usize] {
        &self.blocks
    }

    fn evaluate(&mut self, term: &mut DataTerm<T>, x: &Field<T>, gradient: &mut Field<T>) -> Result<f64> {
        // The batch as layers: blocks drawn once, twice, and so on, or two halves for the test.
        let is_tested = std::mem::replace(&mut self.is_tested, true);
        let layers = if is_tested {
            self.layers()
        } else {
            [0, 1].map(|half| (1, self.blocks[half..].iter().copied().step_by(2).collect())).to_vec()
        };
        let mut value = 0.0;
        for (index, (times, blocks)) in layers.iter().enumerate() {
            let out = self.part.as_mut().filter(|_| index > 0).unwrap_or(gradient);
            value += *times as f64 * term.evaluate(x, blocks, Some(out))?;
            match &self.part {
                Some(part) if index > 0 => gradient.add_scaled(*times as f64, part),
                _ if *times > 1 => gradient.scale(*times as f64),
                _ => {}
            }
        }
        if let (Some(half), false) = (&self.part, is_tested) {
            self.size = (self.size_for_variance(gradient, half, layers[1].1.len()).ceil() as usize)
                .clamp(self.size, 2 * self.drawn);
        }
        gradient.scale(self.scale());
        Ok(self.scale() * value)
    }

    fn value(&mut self, term: &mut DataTerm<T>, x: &Field<T>) -> Result<f64> {
        let values =
            self.layers().into_iter().map(|(times, blocks)| Ok(times as f64 * term.evaluate(x, &blocks, None)?));
        Ok(self.scale() * values.sum::<Result<f64>>()?)
    }

    fn scale(&self) -> f64 {
        self.stage.len() as f64 / self.drawn as f64
    }

    fn is_exact(&self) -> bool {
        self.drawn == self.stage.len()
    }

    fn lipschitz(&mut self, term: &mut DataTerm<T>, x: &Field<T>, metric: Option<&Field<T>>) -> Result<f64> {
        term.lipschitz(x, &term.blocks(), metric)
    }
}

impl<T> GrowingBatch<T> {
    /// The blocks, grouped by how often they were drawn.
    fn layers(&self) -> Vec<(usize, Vec<usize>)> {
        let layer = |times: usize| {
            (
                times,
                self.blocks
                    .iter()
                    .zip(&self.repeats)
                    .filter(|(_, repeats)| **repeats == times)
                    .map(|(block, _)| *block)
                    .collect::<Vec<_>>(),
            )
        };
        (1..=self.repeats.iter().copied().max().unwrap_or(1))
            .map(layer)
            .filter(|(_, blocks)| !blocks.is_empty())
            .collect()
    }
}

impl<T: Real> State<T> for GrowingBatch<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.count("size", &mut self.size);
        ledger.count("drawn", &mut self.drawn);
        ledger.count("draws", &mut self.draws);
        ledger.count("used", &mut self.used);
        if let Some(part) = &mut self.part {
            ledger.scratch("part", part);
        }
    }
}
