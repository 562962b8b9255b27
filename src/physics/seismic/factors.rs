//! The factors of the latest model, kept while there is room.
//!
//! A line search's accepted point is evaluated again on the next batch, and Gauss-Newton products
//! and subsets of one snapshot all share a model, so they factorise nothing.

use num_complex::Complex32;

use super::direct::{DETUNINGS, Factor, Scratch, Stencil, Tree};
use super::helmholtz::Medium;

/// One frequency's matrix, ready to solve with.
#[derive(Default)]
pub struct Operator {
    /// Zero once the model has changed.
    hertz: f64,
    /// Which of [`DETUNINGS`] the factor has.
    detuning: usize,
    pub factor: Factor,
    /// See [`Medium::assemble`].
    pub slopes: Vec<Complex32>,
    /// See [`super::helmholtz::Weights::mass`].
    pub mass: [f32; 3],
}

#[derive(Default)]
pub struct Factors {
    velocity: Vec<f32>,
    kept: Vec<Operator>,
    most: usize,
    stencil: Stencil,
    scratch: Scratch,
}

impl Factors {
    /// Keeps at most this many.
    pub fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn bytes_each(tree: &Tree) -> usize {
        tree.factor_bytes() + tree.nodes() * size_of::<Complex32>()
    }

    /// The matrix, and the fronts on the way to the root.
    pub fn scratch_bytes(tree: &Tree) -> usize {
        80 * tree.nodes() + 400 * tree.shape[0].min(tree.shape[1]).pow(2)
    }

    pub fn get(&mut self, medium: &Medium, velocity: &[f32], hertz: f64) -> &Operator {
        if self.velocity != velocity {
            velocity.clone_into(&mut self.velocity);
            self.kept.iter_mut().for_each(|operator| operator.hertz = 0.0);
        }
        let find = |hertz: f64| self.kept.iter().position(|operator| operator.hertz == hertz);
        if let Some(index) = find(hertz) {
            return &self.kept[index];
        }
        // Frequencies come round in a cycle, so when there is no room it is best to replace the newest.
        let index = find(0.0).unwrap_or(self.kept.len().min(self.most - 1));
        self.kept.resize_with(self.kept.len().max(index + 1), Operator::default);
        self.factorise(medium, index, hertz, 0);
        &self.kept[index]
    }

    /// Factorises the latest model again at a frequency whose solve has failed. Returns false if no
    /// way of doing so is left.
    pub fn detune_otherwise(&mut self, medium: &Medium, hertz: f64) -> bool {
        let can = |operator: &Operator| operator.hertz == hertz && operator.detuning + 1 < DETUNINGS.len();
        let Some(index) = self.kept.iter().position(can) else { return false };
        self.factorise(medium, index, hertz, self.kept[index].detuning + 1);
        true
    }

    fn factorise(&mut self, medium: &Medium, index: usize, hertz: f64, detuning: usize) {
        let operator = &mut self.kept[index];
        medium.assemble(&self.velocity, hertz, &mut self.stencil, &mut operator.slopes);
        operator.factor.compute(&medium.mesh.tree, &self.stencil, DETUNINGS[detuning], &mut self.scratch);
        (operator.hertz, operator.detuning, operator.mass) = (hertz, detuning, medium.weights(hertz).mass());
    }
}
