//! Batches of right-hand sides, and the two sweeps that turn them into wavefields.

use num_complex::Complex32;

use super::product::{Entries, Product, Rows};
use super::{Factor, NONE, Tree};
use crate::simd::{Aligned, MAX_LANES};

/// The most right-hand sides in a batch.
pub const BATCH: usize = 2 * MAX_LANES;

/// A batch of right-hand sides, or their solutions. Each node has a row of `width` real parts and
/// then as many imaginary parts, one lane for each member of the batch.
#[derive(Default)]
pub struct Wavefield {
    buffer: Aligned<f32>,
    width: usize,
    /// The fronts with a source in their box. The others' right-hand sides are zero, whatever
    /// their rows hold, and the forward sweep skips them.
    pub(super) active: Vec<bool>,
}

impl Wavefield {
    pub fn bytes(tree: &Tree) -> usize {
        (tree.nodes() + tree.spare_rows) * 2 * BATCH * size_of::<f32>()
    }

    /// Starts `lanes` right-hand sides, all zero.
    pub fn clear(&mut self, tree: &Tree, lanes: usize) {
        self.width = lanes.next_multiple_of(MAX_LANES);
        self.buffer.room((tree.nodes() + tree.spare_rows) * 2 * BATCH);
        self.active.clear();
        self.active.resize(tree.fronts.len(), false);
    }

    /// Starts right-hand sides that are nowhere zero, and returns all their rows to be overwritten.
    pub fn overwrite(&mut self, tree: &Tree, lanes: usize) -> &mut [f32] {
        self.clear(tree, lanes);
        self.active.fill(true);
        &mut self.buffer[..tree.nodes() * 2 * self.width]
    }

    /// The lanes, with their padding.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn values(&self) -> &[f32] {
        &self.buffer[..]
    }

    pub(super) fn values_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[..]
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &[f32] {
        &self.values()[row as usize * 2 * self.width..][..2 * self.width]
    }

    pub fn get(&self, row: u32, lane: usize) -> Complex32 {
        Complex32::new(self.row(row)[lane], self.row(row)[self.width + lane])
    }

    /// A row of the right-hand sides, to add to.
    #[inline(always)]
    pub fn source_row(&mut self, tree: &Tree, row: u32) -> &mut [f32] {
        let (mut front, len) = (tree.front_of[row as usize], 2 * self.width);
        while front != NONE && !std::mem::replace(&mut self.active[front as usize], true) {
            let rows = &tree.fronts[front as usize].rows;
            self.buffer[rows.start * len..rows.end * len].fill(0.0);
            front = tree.fronts[front as usize].parent;
        }
        &mut self.buffer[row as usize * len..][..len]
    }

    pub fn add_source(&mut self, tree: &Tree, row: u32, lane: usize, value: Complex32) {
        let (width, row) = (self.width, self.source_row(tree, row));
        row[lane] += value.re;
        row[width + lane] += value.im;
    }
}

impl Tree {
    /// Marks the fronts that the backward sweep must visit to reach these rows.
    pub fn paths_to(&self, rows: impl Iterator<Item = u32>) -> Vec<bool> {
        let mut marked = vec![false; self.fronts.len()];
        for row in rows {
            let mut front = self.front_of[row as usize];
            while front != NONE && !std::mem::replace(&mut marked[front as usize], true) {
                front = self.fronts[front as usize].parent;
            }
        }
        marked
    }
}

impl Factor {
    /// Solves in place, with no check. With `wanted`, only those fronts' rows are solved for.
    pub(super) fn sweep(&self, tree: &Tree, field: &mut Wavefield, wanted: Option<&[bool]>) {
        let (width, len) = (field.width, 2 * field.width);
        let values = &mut field.buffer[..(tree.nodes() + tree.spare_rows) * len];
        let factor = &self.values[..tree.stored];
        // A real matrix treats a row's imaginary parts as further columns.
        let multiply = |values: &mut [f32], a: Entries<f32>, parts: usize, from: &[u32], to: &[u32], adds: bool| {
            let first = values.as_mut_ptr();
            let [b, c] = [from, to].map(|index| Rows { first, index, stride: len, imaginary: width });
            // SAFETY: the tree's rows lie in `values` and its fronts in the factor, as checked above,
            // and a front's pivots are neither in its ring nor spare rows.
            unsafe { Product { a, b, c, width: len / parts, is_complex: parts == 2, adds }.compute() };
        };
        // Forward: y[ring] += W' y[pivots]
        for (front, _) in tree.fronts.iter().zip(&field.active).skip(1).rev().filter(|(_, active)| **active) {
            let first = factor[front.offset + front.rows.len() * front.parts..].as_ptr();
            let transposed = Entries { first, down: front.parts, across: front.order() * front.parts, imaginary: 1 };
            multiply(values, transposed, front.parts, &tree.counting[front.rows.clone()], tree.ring(front), true);
        }
        // Backward: x[pivots] = G y[pivots] + W x[ring]
        for (index, front) in
            tree.fronts.iter().enumerate().filter(|(index, _)| wanted.is_none_or(|wanted| wanted[*index]))
        {
            let skipped = if field.active[index] { 0 } else { front.rows.len() };
            if skipped == 0 {
                values.copy_within(front.rows.start * len..front.rows.end * len, tree.nodes() * len);
            }
            let first = factor[front.offset + skipped * front.parts..].as_ptr();
            let rows = Entries { first, down: front.order() * front.parts, across: front.parts, imaginary: 1 };
            let (from, to) = (&tree.columns(front)[skipped..], &tree.counting[front.rows.clone()]);
            multiply(values, rows, front.parts, from, to, false);
        }
    }
}
