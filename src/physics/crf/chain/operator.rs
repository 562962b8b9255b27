//! From a chain's weights to its scores. The weights are some entries of a table that has a column
//! for each label, a row for each attribute, and then a row for each previous label.

use std::rc::Rc;

use crate::field::DataLayout;
use crate::physics::Linear;
use crate::physics::regression::design::Design;
use crate::simd::update;

/// Sets the table's entries at `places`, which are in increasing order, to the weights.
pub fn spread(weights: &[f64], places: &[u32], table: &mut [f64]) {
    places.iter().zip(weights).for_each(|(&place, &weight)| table[place as usize] = weight);
}

/// Predicts for each block its tokens' scores and then the transitions, so that the model is linear
/// and all the inference is in the loss.
pub struct Operator {
    design: Design,
    layout: Rc<DataLayout>,
    places: Rc<[u32]>,
    /// The table's entries before the transitions.
    split: usize,
    table: Vec<f64>,
    gradient: Vec<f64>,
}

impl Operator {
    pub fn new(design: Design, layout: &Rc<DataLayout>, places: &Rc<[u32]>, [attributes, labels]: [usize; 2]) -> Self {
        let table = vec![0.0; (attributes + labels) * labels];
        Self {
            design,
            layout: layout.clone(),
            places: places.clone(),
            split: attributes * labels,
            gradient: table.clone(),
            table,
        }
    }
}

impl Linear<f64> for Operator {
    fn forward(&mut self, x: &[f64], blocks: &[usize], batch: &mut [f64]) {
        spread(x, &self.places, &mut self.table);
        let (states, transitions) = self.table.split_at(self.split);
        self.design.forward(states, blocks, batch);
        for (_, piece) in self.layout.cut(blocks, batch) {
            let start = piece.len() - transitions.len();
            piece[start..].copy_from_slice(transitions);
        }
    }

    fn adjoint(&mut self, blocks: &[usize], batch: &[f64], out: &mut [f64]) {
        self.gradient.fill(0.0);
        let (states, transitions) = self.gradient.split_at_mut(self.split);
        self.design.adjoint(blocks, batch, states);
        let mut end = 0;
        for &block in blocks {
            end += self.layout.block_len(block);
            update(transitions, [&batch[end - transitions.len()..]], |sum, [term]| sum + term);
        }
        out.iter_mut().zip(self.places.iter()).for_each(|(sum, &place)| *sum += self.gradient[place as usize]);
    }
}
