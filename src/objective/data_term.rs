//! A physics and a loss, joined.

use std::ops::Range;
use std::rc::Rc;

use crate::field::{Data, DataField, DataLayout, Field};
use crate::loss::Loss;
use crate::loss::scale::Magnitudes;
use crate::parallel::threads;
use crate::physics::{Fit, Model};
use crate::{Real, Result};

/// The sum of the loss over the blocks of the current stage. Methods are collective.
pub struct DataTerm<T> {
    pub model: Model<T>,
    pub data: Data<T>,
    pub loss: Box<dyn Loss<T>>,
    pub stage: Range<usize>,
    /// Work so far. Predicting the stage's data is half a pass, and pulling them back the other half.
    pub passes: f64,
}

impl<T: Real> DataTerm<T> {
    pub fn new(model: Model<T>, data: Data<T>, loss: Box<dyn Loss<T>>) -> Self {
        Self { stage: 0..model.layout().blocks(), model, data, loss, passes: 0.0 }
    }

    pub fn layout(&self) -> Rc<DataLayout> {
        self.model.layout().clone()
    }

    pub fn blocks(&self) -> Vec<usize> {
        self.stage.clone().collect()
    }

    pub fn model_and_fit(&mut self) -> (&mut Model<T>, Fit<'_, T>) {
        (&mut self.model, Fit { data: &self.data, loss: &*self.loss })
    }

    fn count(&mut self, blocks: &[usize], passes: f64) {
        let layout = self.model.layout();
        let entries: usize = blocks.iter().map(|&block| layout.block_len(block)).sum();
        let all: usize = self.stage.clone().map(|block| layout.block_len(block)).sum();
        self.passes += passes * entries as f64 / all as f64;
    }

    /// Predicts `blocks`, lets `respond(fit, block, piece)` turn each prediction into what is pulled
    /// back into `out`, and returns the sum of what it returns.
    pub fn round_trip(
        &mut self,
        x: &Field<T>,
        blocks: &[usize],
        out: Option<&mut Field<T>>,
        mut respond: impl FnMut(Fit<'_, T>, usize, &mut [T]) -> f64,
    ) -> Result<f64> {
        let layout = self.layout();
        self.batch_trip(x, blocks, out, |fit, blocks, batch| {
            layout.cut(blocks, batch).map(|(block, piece)| respond(fit, block, piece)).sum()
        })
    }

    fn batch_trip(
        &mut self,
        x: &Field<T>,
        blocks: &[usize],
        out: Option<&mut Field<T>>,
        mut respond: impl FnMut(Fit<'_, T>, &[usize], &mut [T]) -> f64,
    ) -> Result<f64> {
        self.count(blocks, if out.is_some() { 1.0 } else { 0.5 });
        let (model, fit) = self.model_and_fit();
        let mut total = 0.0;
        model.evaluate(x, blocks, fit, &mut |blocks, batch| total += respond(fit, blocks, batch), out)?;
        Ok(x.grid().comm.sum(total))
    }

    /// The loss on `blocks`, and its gradient.
    pub fn evaluate(&mut self, x: &Field<T>, blocks: &[usize], gradient: Option<&mut Field<T>>) -> Result<f64> {
        self.evaluate_with(x, blocks, gradient, |_, _| {})
    }

    /// As [`DataTerm::evaluate`], but `adjust(block, derivative)` may change what is pulled back.
    pub fn evaluate_with(
        &mut self,
        x: &Field<T>,
        blocks: &[usize],
        gradient: Option<&mut Field<T>>,
        mut adjust: impl FnMut(usize, &mut [T]),
    ) -> Result<f64> {
        let layout = self.layout();
        self.batch_trip(x, blocks, gradient, |Fit { data, loss }, blocks, batch| {
            let entries = batch.len();
            let pieces = layout.cut(blocks, batch).map(|(block, piece)| (data.block(block), piece));
            let value = threads::sum(entries, pieces, |(datum, piece)| loss.derive(datum, piece));
            layout.cut(blocks, batch).for_each(|(block, piece)| adjust(block, piece));
            value
        })
    }

    /// Writes F(x) into the given blocks of `out`.
    pub fn predict(&mut self, x: &Field<T>, blocks: &[usize], out: &mut DataField<T>) -> Result<()> {
        self.count(blocks, 0.5);
        let (model, fit) = self.model_and_fit();
        model.predict(x, blocks, fit, out)
    }

    /// `out = A[blocks]' y` for a linear physics, where `fill(fit, block, piece)` writes y's pieces.
    pub fn adjoint(
        &mut self,
        blocks: &[usize],
        out: &mut Field<T>,
        mut fill: impl FnMut(Fit<'_, T>, usize, &mut [T]),
    ) -> Result<()> {
        self.count(blocks, 0.5);
        let (model, fit) = self.model_and_fit();
        model.adjoint(blocks, &mut |block, piece| fill(fit, block, piece), out)
    }

    /// The Gauss-Newton matrix of `blocks` at `x`, times `direction`.
    pub fn gauss_newton(
        &mut self,
        x: &Field<T>,
        direction: &Field<T>,
        blocks: &[usize],
        out: &mut Field<T>,
    ) -> Result<()> {
        let needs_prediction = !(self.loss.traits().quadratic && self.model.is_linear());
        self.count(blocks, if needs_prediction { 1.5 } else { 1.0 });
        let (model, fit) = self.model_and_fit();
        model.gauss_newton(x, direction, blocks, fit, out)
    }

    /// A robust standard deviation of the residuals that are fitted.
    pub fn residual_deviation(&mut self, x: &Field<T>) -> Result<f64> {
        let mut magnitudes = Magnitudes::default();
        self.round_trip(x, &self.blocks(), None, |fit, block, prediction| {
            let datum = fit.data.block(block);
            for entry in (0..prediction.len()).step_by(datum.components) {
                let residual = |i: usize| {
                    (prediction[i] + datum.offset.map_or(T::zero(), |offset| offset[i]) - datum.observed[i]).wide()
                };
                if datum.weights.is_none_or(|weights| weights[entry] > T::zero()) {
                    magnitudes.add((entry..entry + datum.components).map(|i| residual(i).powi(2)).sum::<f64>().sqrt());
                }
            }
            0.0
        })?;
        Ok(magnitudes.deviation(&x.grid().comm))
    }
}
