//! What a network learns: named arrays, how each starts, and the range that it must stay in.

use std::ops::RangeInclusive;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Tensor, Var};
use crate::random::generator;

pub const UNBOUNDED: RangeInclusive<f32> = f32::MIN..=f32::MAX;

#[derive(Clone, Copy)]
pub enum Start {
    Constant(f32),
    /// Gaussian filters that keep the size of white noise, times this gain.
    Random(f32),
    /// The same, with most of each filter near its middle.
    Narrow(f32),
    /// The same, with each filter summing to zero.
    Balanced(f32),
    /// Random non-negative filters that average their input.
    Averaging,
}

pub struct Parameter {
    pub name: String,
    /// As it is saved: filters are (output, input, row, column).
    pub shape: Vec<usize>,
    /// Empty until the network is initialised or loaded.
    pub values: Vec<f32>,
    pub range: RangeInclusive<f32>,
    /// Multiplies the learning rate.
    pub pace: f32,
    start: Start,
}

impl Parameter {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn initialise(&mut self, seed: u64) {
        let mut random = generator(seed, &self.name, 0);
        let (side, fan_in) = (self.shape[self.shape.len() - 1], self.count() / self.shape[0]);
        let gain = match self.start {
            Start::Constant(value) => return self.values = vec![value; self.count()],
            Start::Averaging => {
                return self.values = (0..self.count()).map(|_| 2.0 * random.random::<f32>() / fan_in as f32).collect();
            }
            Start::Random(gain) | Start::Narrow(gain) | Start::Balanced(gain) => gain,
        };
        self.values = (0..self.count()).map(|_| random.sample(StandardNormal)).collect();
        for filter in self.values.chunks_mut(side * side) {
            let mean = filter.iter().sum::<f32>() / filter.len() as f32;
            for (tap, value) in filter.iter_mut().enumerate() {
                let distance_squared = [tap / side, tap % side].map(|at| at.abs_diff(side / 2).pow(2) as f32);
                match self.start {
                    Start::Narrow(_) => *value *= (-1.5 * (distance_squared[0] + distance_squared[1])).exp(),
                    Start::Balanced(_) => *value -= mean,
                    _ => {}
                }
            }
        }
        for output in self.values.chunks_mut(fan_in) {
            let norm = output.iter().map(|value| value * value).sum::<f32>().sqrt();
            output.iter_mut().for_each(|value| *value *= gain / norm);
        }
    }

    pub(super) fn leaf(&self, is_tracked: bool) -> Var {
        let (outer, inner) = (self.shape[0], self.shape.get(1).copied().unwrap_or(1));
        Var::leaf(
            Tensor::collect([outer, inner, self.count() / (outer * inner)], self.values.iter().copied()),
            is_tracked,
        )
    }
}

/// A convolution's parameters, by their places in the network's list.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub filters: usize,
    bias: Option<usize>,
}

impl Layer {
    /// See [`Var::convolve`].
    pub fn apply(self, leaves: &[Var], x: &Var, leak: f32) -> Var {
        x.convolve(&leaves[self.filters], self.bias.map(|bias| &leaves[bias]), leak)
    }

    pub fn back(self, leaves: &[Var], pulled: &Var) -> Var {
        pulled.convolve_back(&leaves[self.filters])
    }
}

/// The list of parameters, as an architecture declares it.
#[derive(Default)]
pub(super) struct Declared(pub Vec<Parameter>);

impl Declared {
    pub fn array(
        &mut self,
        name: String,
        shape: &[usize],
        start: Start,
        range: RangeInclusive<f32>,
        pace: f32,
    ) -> usize {
        self.0.push(Parameter { name, shape: shape.to_vec(), values: Vec::new(), range, pace, start });
        self.0.len() - 1
    }

    /// A layer with no bias. Filters that start as averages stay non-negative.
    pub fn filters(&mut self, name: &str, [inputs, outputs]: [usize; 2], side: usize, start: Start) -> Layer {
        let (range, pace) = match start {
            Start::Averaging => (0.0..=f32::MAX, ((inputs * side * side) as f32).sqrt().recip()),
            _ => (UNBOUNDED, 1.0),
        };
        let filters = self.array(format!("{name}.weight"), &[outputs, inputs, side, side], start, range, pace);
        Layer { filters, bias: None }
    }

    pub fn layer(&mut self, name: &str, channels: [usize; 2], side: usize, start: Start) -> Layer {
        let layer = self.filters(name, channels, side, start);
        let bias = self.array(format!("{name}.bias"), &channels[1..], Start::Constant(0.0), UNBOUNDED, 1.0);
        Layer { bias: Some(bias), ..layer }
    }
}
