//! Linear forward models.

use std::rc::Rc;

use super::{Fit, Physics, Respond};
use crate::field::DataLayout;
use crate::simd::Aligned;
use crate::{Real, Result};

/// Blocks are predicted in batches of at most this many entries, or one block, to bound memory.
pub const BATCH_ENTRIES: usize = 1 << 25;

/// A matrix A in blocks of rows. Arguments are as for [`Physics`]; a batch is this rank's pieces of
/// `blocks`, one after another.
pub trait Linear<T: Real> {
    /// `batch = A[blocks] x`
    fn forward(&mut self, x: &[T], blocks: &[usize], batch: &mut [T]);
    /// `out += A[blocks]' batch`
    fn adjoint(&mut self, blocks: &[usize], batch: &[T], out: &mut [T]);

    /// Whether A is the identity. Its norm then needs no measuring, and its blocks share no work, so
    /// they are taken one at a time, while they are in cache.
    fn is_identity(&self) -> bool {
        false
    }

    /// `out += A[blocks]' respond(A[blocks] x)`, for an operator that can do both halves in one
    /// sweep over its memory. `batch` is scratch.
    fn round_trip(&mut self, x: &[T], blocks: &[usize], batch: &mut [T], respond: Respond<'_, T>, out: &mut [T]) {
        self.forward(x, blocks, batch);
        respond(blocks, batch);
        self.adjoint(blocks, batch, out);
    }
}

/// Cuts `blocks` into batches, in the same way on every rank of a slab split.
pub(super) fn batches<'a>(layout: &DataLayout, mut blocks: &'a [usize]) -> impl Iterator<Item = &'a [usize]> {
    std::iter::from_fn(move || {
        let mut entries = layout.block_len(*blocks.first()?);
        let fits = |&&block: &&usize| {
            entries += layout.block_len(block);
            entries <= BATCH_ENTRIES
        };
        let count = 1 + blocks[1..].iter().take_while(fits).count();
        blocks.split_off(..count)
    })
}

/// The [`Physics`] of a [`Linear`] operator.
pub struct Fused<T> {
    operator: Box<dyn Linear<T>>,
    layout: Rc<DataLayout>,
    batch: Aligned<T>,
    prediction: Aligned<T>,
}

impl<T: Real> Fused<T> {
    pub fn new(operator: impl Linear<T> + 'static, layout: &Rc<DataLayout>) -> Self {
        Self {
            operator: Box::new(operator),
            layout: layout.clone(),
            batch: Aligned::default(),
            prediction: Aligned::default(),
        }
    }
}

impl<T: Real> Physics<T> for Fused<T> {
    fn evaluate(
        &mut self,
        x: &[T],
        blocks: &[usize],
        _: Fit<'_, T>,
        respond: Respond<'_, T>,
        mut gradient: Option<&mut [T]>,
    ) -> Result<()> {
        let most = if self.operator.is_identity() { 1 } else { usize::MAX };
        for blocks in batches(&self.layout, blocks).flat_map(|batch| batch.chunks(most)) {
            let batch = self.batch.room(self.layout.batch_len(blocks));
            if let Some(gradient) = &mut gradient {
                self.operator.round_trip(x, blocks, batch, respond, gradient);
            } else {
                self.operator.forward(x, blocks, batch);
                respond(blocks, batch);
            }
        }
        Ok(())
    }

    fn gauss_newton(
        &mut self,
        x: &[T],
        direction: &[T],
        blocks: &[usize],
        fit: Fit<'_, T>,
        out: &mut [T],
    ) -> Result<()> {
        for blocks in batches(&self.layout, blocks) {
            let len = self.layout.batch_len(blocks);
            let (batch, prediction) = (self.batch.room(len), self.prediction.room(len));
            if !fit.loss.traits().quadratic {
                self.operator.forward(x, blocks, prediction);
            }
            self.operator.forward(direction, blocks, batch);
            for ((block, piece), (_, at)) in self.layout.cut(blocks, batch).zip(self.layout.cut(blocks, prediction)) {
                fit.loss.curve(fit.data.block(block), at, piece);
            }
            self.operator.adjoint(blocks, batch, out);
        }
        Ok(())
    }

    fn linear(&mut self) -> Option<&mut dyn Linear<T>> {
        Some(&mut *self.operator)
    }
}
