//! The linear model of a fit: this rank's rows of features, times the weights, plus the intercepts.

use std::ops::Range;
use std::rc::Rc;

use super::matrix::Matrix;
use crate::Result;
use crate::field::DataLayout;
use crate::parallel::threads;
use crate::physics::{Fit, Fused, Linear, Physics, Respond};
use crate::simd::update;

/// Blocks are joined into runs of about this many stored entries, which stay in the second-level
/// cache from the forward product to the adjoint.
const RUN_ENTRIES: usize = 1 << 16;

/// The weights are (feature, output), and the intercepts are their last row.
pub struct Design {
    matrix: Matrix,
    outputs: usize,
    has_intercept: bool,
    /// Each block's rows of the matrix; none if another rank has it.
    block_rows: Vec<Range<usize>>,
    /// Entries after each block's scores that belong to the caller.
    gap: usize,
    /// The sums of all threads but the first.
    partial: Vec<Vec<f64>>,
}

/// Blocks that are next to each other in memory, as places in a list of blocks, the matrix and a batch.
struct Run {
    blocks: Range<usize>,
    rows: Range<usize>,
    batch: Range<usize>,
}

impl Design {
    /// `matrix` holds this rank's blocks of `layout`, in order.
    pub fn new(matrix: Matrix, outputs: usize, has_intercept: bool, layout: &DataLayout, gap: usize) -> Self {
        let mut end = 0;
        let rows = |block: usize| {
            let start = end;
            end += layout.piece(block).len().saturating_sub(gap) / outputs;
            start..end
        };
        let block_rows = (0..layout.blocks()).map(rows).collect();
        Self { matrix, outputs, has_intercept, block_rows, gap, partial: Vec::new() }
    }

    /// The diagonal of A'A over this rank's rows.
    pub fn diagonal(&self) -> Vec<f64> {
        let squares =
            self.matrix.column_squares().into_iter().chain(self.has_intercept.then_some(self.matrix.rows() as f64));
        squares.flat_map(|square| std::iter::repeat_n(square, self.outputs)).collect()
    }

    fn runs(&self, blocks: &[usize]) -> Vec<Run> {
        let (mut runs, mut start) = (Vec::<Run>::new(), 0);
        for (turn, &block) in blocks.iter().enumerate() {
            let rows = self.block_rows[block].clone();
            let end = start + rows.len() * self.outputs + self.gap;
            match runs.last_mut() {
                Some(run)
                    if self.gap == 0
                        && run.rows.end == rows.start
                        && self.matrix.entries(run.rows.clone()) < RUN_ENTRIES =>
                {
                    (run.blocks.end, run.rows.end, run.batch.end) = (turn + 1, rows.end, end);
                }
                _ => runs.push(Run { blocks: turn..turn + 1, rows, batch: start..end }),
            }
            start = end;
        }
        runs
    }

    fn work(&self, runs: &[Run]) -> usize {
        runs.iter().map(|run| self.matrix.entries(run.rows.clone())).sum::<usize>() * self.outputs.div_ceil(4)
    }

    fn pull_back(&self, run: &Run, scores: &[f64], out: &mut [f64]) {
        let len = (self.matrix.columns() + usize::from(self.has_intercept)) * self.outputs;
        pull_back(&self.matrix, run.rows.clone(), self.outputs, scores, &mut out[..len]);
    }
}

/// Adds the transpose of [`score`] to `out`.
pub fn pull_back(matrix: &Matrix, rows: Range<usize>, outputs: usize, scores: &[f64], out: &mut [f64]) {
    matrix.add_transposed(rows.clone(), outputs, scores, out);
    for (output, sum) in out[matrix.columns() * outputs..].iter_mut().enumerate() {
        *sum += scores[..rows.len() * outputs].iter().skip(output).step_by(outputs).sum::<f64>();
    }
}

/// `scores = A[rows] weights`, plus the intercepts if the weights go on past the matrix's columns.
pub fn score(matrix: &Matrix, rows: Range<usize>, outputs: usize, weights: &[f64], scores: &mut [f64]) {
    matrix.multiply(rows.clone(), outputs, weights, scores);
    for (output, intercept) in weights[matrix.columns() * outputs..].iter().enumerate() {
        scores[..rows.len() * outputs].iter_mut().skip(output).step_by(outputs).for_each(|score| *score += intercept);
    }
}

impl Linear<f64> for Design {
    fn forward(&mut self, x: &[f64], blocks: &[usize], mut batch: &mut [f64]) {
        let runs = self.runs(blocks);
        let tasks =
            runs.iter().map(|run| (run, batch.split_off_mut(..run.batch.len()).expect("the batch covers its blocks")));
        threads::each(self.work(&runs), tasks, |(run, scores)| {
            score(&self.matrix, run.rows.clone(), self.outputs, x, scores)
        });
    }

    /// Each thread sums a fixed share of the rows, so that a rerun gives the same bits.
    fn adjoint(&mut self, blocks: &[usize], batch: &[f64], out: &mut [f64]) {
        let runs = self.runs(blocks);
        let work = self.work(&runs);
        let parts = threads::count().min(runs.len()).min(work / (RUN_ENTRIES + out.len())).max(1);
        let mut partial = std::mem::take(&mut self.partial);
        partial.resize_with(partial.len().max(parts - 1), || vec![0.0; out.len()]);
        let sums = std::iter::once(&mut *out).chain(partial[..parts - 1].iter_mut().map(Vec::as_mut_slice));
        threads::each(work, sums.enumerate(), |(part, sum)| {
            let own = &runs[crate::parallel::share(runs.len(), part, parts)];
            own.iter().for_each(|run| self.pull_back(run, &batch[run.batch.clone()], sum));
        });
        for sum in &mut partial[..parts - 1] {
            update(out, [&sum[..]], |total, [term]| total + term);
            sum.fill(0.0);
        }
        self.partial = partial;
    }

    fn round_trip(
        &mut self,
        x: &[f64],
        blocks: &[usize],
        batch: &mut [f64],
        respond: Respond<'_, f64>,
        out: &mut [f64],
    ) {
        if threads::count() > 1 {
            self.forward(x, blocks, batch);
            respond(blocks, batch);
            return self.adjoint(blocks, batch, out);
        }
        for run in self.runs(blocks) {
            let scores = &mut batch[..run.batch.len()];
            score(&self.matrix, run.rows.clone(), self.outputs, x, scores);
            respond(&blocks[run.blocks.clone()], scores);
            self.pull_back(&run, scores, out);
        }
    }
}

/// A linear physics whose pseudo-Hessian is the diagonal of A'A.
pub struct WithDiagonal {
    fused: Fused<f64>,
    diagonal: Vec<f64>,
}

impl WithDiagonal {
    /// `diagonal` is over this rank's blocks.
    pub fn new(diagonal: Vec<f64>, operator: impl Linear<f64> + 'static, layout: &Rc<DataLayout>) -> Self {
        Self { fused: Fused::new(operator, layout), diagonal }
    }
}

impl Physics<f64> for WithDiagonal {
    fn evaluate(
        &mut self,
        x: &[f64],
        blocks: &[usize],
        fit: Fit<'_, f64>,
        respond: Respond<'_, f64>,
        gradient: Option<&mut [f64]>,
    ) -> Result<()> {
        self.fused.evaluate(x, blocks, fit, respond, gradient)
    }

    fn gauss_newton(
        &mut self,
        x: &[f64],
        direction: &[f64],
        blocks: &[usize],
        fit: Fit<'_, f64>,
        out: &mut [f64],
    ) -> Result<()> {
        self.fused.gauss_newton(x, direction, blocks, fit, out)
    }

    fn linear(&mut self) -> Option<&mut dyn Linear<f64>> {
        self.fused.linear()
    }

    /// A fit has one stage, so the blocks are all of this rank's.
    fn curvature_diagonal(&mut self, _: &[f64], _: &[usize], _: Fit<'_, f64>, out: &mut [f64]) -> Result<()> {
        update(out, [&self.diagonal], |sum, [term]| sum + term);
        Ok(())
    }
}
