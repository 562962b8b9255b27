//! A physics spread over the ranks.

use std::rc::Rc;

use super::linear::batches;
use super::{Fit, Fused, Linear, Physics, Respond};
use crate::field::{DataField, DataLayout, Field, Grid, Split};
use crate::simd::Aligned;
use crate::timing::{Phase, time};
use crate::{Error, Real, Result};

/// Applies a [`Physics`] to distributed fields. Under the data split it broadcasts the solution,
/// gives each rank its own blocks and sums the results where the solution is held: on rank 0, or after
/// [`Model::spread`] in slabs. Every method is collective, takes the same blocks on every rank, and overwrites its output.
pub struct Model<T> {
    physics: Box<dyn Physics<T>>,
    /// The grid of the fields that it takes, and that which the physics and its kind were built on.
    grid: Rc<Grid>,
    built_grid: Rc<Grid>,
    layout: Rc<DataLayout>,
    /// Whole solutions, for ranks that do not hold a whole field: up to two inputs, and an output.
    inputs: [Aligned<T>; 2],
    output: Aligned<T>,
    incoming: Vec<T>,
    batch: Aligned<T>,
}

impl<T: Real> Model<T> {
    pub fn new(physics: impl Physics<T> + 'static, grid: &Rc<Grid>, layout: &Rc<DataLayout>) -> Self {
        Self {
            physics: Box::new(physics),
            grid: grid.clone(),
            built_grid: grid.clone(),
            layout: layout.clone(),
            inputs: Default::default(),
            output: Aligned::default(),
            incoming: Vec::new(),
            batch: Aligned::default(),
        }
    }

    pub fn linear(operator: impl Linear<T> + 'static, grid: &Rc<Grid>, layout: &Rc<DataLayout>) -> Self {
        Self::new(Fused::new(operator, layout), grid, layout)
    }

    pub fn grid(&self) -> &Rc<Grid> {
        &self.grid
    }

    pub fn built_grid(&self) -> &Rc<Grid> {
        &self.built_grid
    }

    /// From now on takes fields in slabs, so that the ranks share the regulariser and the solver's own
    /// work. The physics still sees whole solutions.
    pub fn spread(&mut self) {
        self.grid = Rc::new(Grid { split: Split::Slab, ..Grid::clone(&self.grid) });
    }

    /// Lends the model, to a kind, as one that takes fields on [`Model::built_grid`].
    pub fn as_built<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let grid = std::mem::replace(&mut self.grid, self.built_grid.clone());
        let result = work(self);
        self.grid = grid;
        result
    }

    pub fn layout(&self) -> &Rc<DataLayout> {
        &self.layout
    }

    pub fn physics(&mut self) -> &mut dyn Physics<T> {
        &mut *self.physics
    }

    pub fn is_linear(&mut self) -> bool {
        self.physics.linear().is_some()
    }

    pub fn all_blocks(&self) -> Vec<usize> {
        (0..self.layout.blocks()).collect()
    }

    /// Runs `work(physics, inputs, this rank's blocks, output)` on every rank; the output starts at zero.
    pub fn distribute<const N: usize>(
        &mut self,
        inputs: [&Field<T>; N],
        blocks: &[usize],
        mut output: Option<&mut Field<T>>,
        work: impl FnOnce(&mut dyn Physics<T>, [&[T]; N], &[usize], Option<&mut [T]>) -> Result<()>,
    ) -> Result<()> {
        let comm = &self.grid.comm;
        if let Some(output) = &mut output {
            output.fill(0.0);
        }
        let mut output = output.map(Field::unknowns_mut);
        let mut inputs = inputs.map(Field::unknowns);
        if self.built_grid.split == Split::Slab || comm.size() == 1 {
            return comm.agree(time(Phase::Physics, || work(&mut *self.physics, inputs, blocks, output)));
        }
        let (grid, len) = (&*self.grid, self.grid.components * self.grid.voxels());
        let holds_all = comm.is_root() && grid.holders() == 1;
        time(Phase::Communication, || {
            for (input, copy) in inputs.iter_mut().zip(&mut self.inputs) {
                if holds_all {
                    comm.broadcast_from_root(input);
                } else {
                    let copy = copy.room(len);
                    make_whole(grid, input, copy);
                    *input = copy;
                }
            }
        });
        let held = output.take_if(|_| !holds_all);
        if held.is_some() {
            output.insert(self.output.room(len)).fill(T::zero());
        }
        let own: Vec<_> = blocks.iter().copied().filter(|&block| !self.layout.piece(block).is_empty()).collect();
        let outcome = time(Phase::Physics, || work(&mut *self.physics, inputs, &own, output.as_deref_mut()));
        time(Phase::Communication, || {
            comm.agree(outcome)?;
            match (output, held) {
                (Some(whole), Some(held)) if grid.holders() > 1 => sum_to_slabs(grid, whole, held, &mut self.incoming),
                (Some(whole), _) => comm.sum_to_root(whole),
                _ => {}
            }
            Ok(())
        })
    }

    /// See [`Physics::evaluate`].
    pub fn evaluate(
        &mut self,
        x: &Field<T>,
        blocks: &[usize],
        fit: Fit<'_, T>,
        respond: Respond<'_, T>,
        gradient: Option<&mut Field<T>>,
    ) -> Result<()> {
        self.distribute([x], blocks, gradient, |physics, [x], blocks, gradient| {
            physics.evaluate(x, blocks, fit, respond, gradient)
        })
    }

    /// Writes F(x) into the given blocks of `out`.
    pub fn predict(&mut self, x: &Field<T>, blocks: &[usize], fit: Fit<'_, T>, out: &mut DataField<T>) -> Result<()> {
        let layout = self.layout.clone();
        let mut keep = |blocks: &[usize], batch: &mut [T]| {
            layout.cut(blocks, batch).for_each(|(block, piece)| out.block_mut(block).copy_from_slice(piece))
        };
        self.evaluate(x, blocks, fit, &mut keep, None)
    }

    /// `out = A[blocks]' y` for a linear physics, where `fill(block, piece)` writes y's pieces.
    pub fn adjoint(
        &mut self,
        blocks: &[usize],
        fill: &mut dyn FnMut(usize, &mut [T]),
        out: &mut Field<T>,
    ) -> Result<()> {
        let (layout, mut buffer) = (self.layout.clone(), std::mem::take(&mut self.batch));
        let outcome = self.distribute([], blocks, Some(out), |physics, [], blocks, out| {
            let (Some(operator), Some(out)) = (physics.linear(), out) else {
                return Err(Error::input("this needs a linear forward model"));
            };
            for blocks in batches(&layout, blocks) {
                let batch = buffer.room(layout.batch_len(blocks));
                layout.cut(blocks, batch).for_each(|(block, piece)| fill(block, piece));
                operator.adjoint(blocks, batch, out);
            }
            Ok(())
        });
        self.batch = buffer;
        outcome
    }

    /// See [`Physics::gauss_newton`].
    pub fn gauss_newton(
        &mut self,
        x: &Field<T>,
        direction: &Field<T>,
        blocks: &[usize],
        fit: Fit<'_, T>,
        out: &mut Field<T>,
    ) -> Result<()> {
        // Then the matrix is the same everywhere, and the point need not travel.
        if self.is_linear() && fit.loss.traits().quadratic {
            return self.distribute([direction], blocks, Some(out), |physics, [direction], blocks, out| {
                physics.gauss_newton(direction, direction, blocks, fit, out.unwrap_or_default())
            });
        }
        self.distribute([x, direction], blocks, Some(out), |physics, [x, direction], blocks, out| {
            physics.gauss_newton(x, direction, blocks, fit, out.unwrap_or_default())
        })
    }

    /// See [`Physics::curvature_diagonal`].
    pub fn curvature_diagonal(
        &mut self,
        x: &Field<T>,
        blocks: &[usize],
        fit: Fit<'_, T>,
        out: &mut Field<T>,
    ) -> Result<()> {
        self.distribute([x], blocks, Some(out), |physics, [x], blocks, out| {
            physics.curvature_diagonal(x, blocks, fit, out.unwrap_or_default())
        })
    }
}

/// Fills `whole` from the parts that the ranks hold. Collective.
fn make_whole<T: Real>(grid: &Grid, held: &[T], whole: &mut [T]) {
    if grid.holders() == 1 {
        return grid.comm.broadcast(0, whole);
    }
    let (first, len) = (grid.voxels_before(grid.comm.rank()), grid.local_voxels());
    for (component, whole) in whole.chunks_mut(grid.voxels()).enumerate() {
        whole[first..][..len].copy_from_slice(&held[component * len..][..len]);
        grid.comm.gather_shares(whole, &|rank| grid.voxels_before(rank));
    }
}

/// Sets `held` to this rank's slab of the sum of every rank's `whole`. Collective.
fn sum_to_slabs<T: Real>(grid: &Grid, whole: &mut [T], held: &mut [T], buffer: &mut Vec<T>) {
    let (first, len) = (grid.voxels_before(grid.comm.rank()), grid.local_voxels());
    for (component, whole) in whole.chunks_mut(grid.voxels()).enumerate() {
        grid.comm.sum_to_shares(whole, &|rank| grid.voxels_before(rank), buffer);
        held[component * len..][..len].copy_from_slice(&whole[first..][..len]);
    }
}
