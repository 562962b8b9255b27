//! The multifrontal factorisation.
//!
//! A front [F11 F12; F12' F22] keeps G = F11^-1 and W = -G F12, and passes the upper triangle of
//! F22 + F12' W to its parent. There is no pivoting: double precision absorbs the growth inside a
//! front, and [`super::refine`] looks after the boxes that are close to resonance.

use super::dense::{Columns, Dense, LINE, invert};
use super::product::{Entries, Product};
use super::refine::Watched;
use super::tree::Front;
use super::{NONE, Stencil, Tree};
use crate::parallel::threads;
use crate::simd::{Aligned, prefetch, vectorised};

/// The residual is checked around fronts that have an entry larger than this, and around their
/// parents, where what cancels leaves a residual too.
const WATCHED_GROWTH: f32 = 30.0;

/// Past this the loss reaches further up the tree, so every row is checked.
const SPREADING_GROWTH: f32 = 3e3;
/// A box so close to resonance that G has an entry above `growth` is beyond single precision. Its
/// pivots are moved by `shift`, about the root of that precision, and refinement undoes the shift.
#[derive(Clone, Copy)]
pub struct Detuning {
    growth: f32,
    shift: f64,
}

/// No one choice suits every matrix: too little leaves a box that loses all its digits, and too much,
/// or the wrong sign, makes refinement diverge. On a rough model the first fails once in some thousands of
/// factorisations, and the others fail on other matrices, so they are tried in turn.
pub const DETUNINGS: [Detuning; 5] = [
    Detuning { growth: 2e4, shift: 3e-4 },
    Detuning { growth: 3e3, shift: 1e-3 },
    Detuning { growth: 3e3, shift: -1e-3 },
    Detuning { growth: 8e3, shift: -1e-4 },
    Detuning { growth: 8e3, shift: 1e-4 },
];
/// A subtree with fewer stored numbers is not worth another thread.
const WORTH_FORKING: usize = 1 << 17;

#[derive(Default)]
pub struct Factor {
    /// The rows [G W] of each front, with complex entries as pairs.
    pub(super) values: Aligned<f32>,
    pub(super) watched: Watched,
}

/// Memory that one factorisation leaves to the next.
#[derive(Default)]
pub struct Scratch {
    panel: Dense,
    solved: Dense,
    block: Dense,
    /// Idle Schur complements, by depth in the tree.
    updates: Vec<Vec<Dense>>,
    /// For the threads that take second children, by depth.
    forks: Vec<Scratch>,
    watched: Vec<usize>,
}

impl Factor {
    /// Factorises `stencil`, whose entries must be of order 1, in place of whatever this held.
    pub fn compute(&mut self, tree: &Tree, stencil: &Stencil, detuning: Detuning, scratch: &mut Scratch) {
        let forks = if threads::count() > 1 { threads::count().ilog2() as usize + 2 } else { 0 };
        Elimination { tree, stencil, detuning, forks }.subtree(0, 0, self.values.room(tree.stored), scratch);
        self.watched = Watched::new(tree, stencil, &std::mem::take(&mut scratch.watched));
    }
}

struct Elimination<'a> {
    tree: &'a Tree,
    stencil: &'a Stencil,
    detuning: Detuning,
    /// Down to this depth, the two children may go to different threads.
    forks: usize,
}

impl Elimination<'_> {
    /// Fills `values`, the subtree's part of the factor, and returns its Schur complement.
    fn subtree(&self, index: usize, depth: usize, values: &mut [f32], scratch: &mut Scratch) -> Dense {
        let (fronts, front) = (&self.tree.fronts, &self.tree.fronts[index]);
        let (own, below) = values.split_at_mut(front.stored());
        if scratch.updates.len() < depth + 2 {
            scratch.updates.resize_with(depth + 2, Vec::new);
        }
        if front.second_child == NONE {
            return self.front(index, depth, &[], own, scratch);
        }
        let (first, second) = (index + 1, front.second_child as usize);
        let (left, right) = below.split_at_mut(fronts[second].offset - fronts[first].offset);
        let is_forked = depth < self.forks && right.len() > WORTH_FORKING;
        let (one, other) = if is_forked {
            scratch.forks.resize_with(self.forks, Scratch::default);
            let mut fork = std::mem::take(&mut scratch.forks[depth]);
            let updates = rayon::join(
                || self.subtree(first, depth + 1, left, scratch),
                || self.subtree(second, depth + 1, right, &mut fork),
            );
            scratch.watched.append(&mut fork.watched);
            scratch.forks[depth] = fork;
            updates
        } else {
            (self.subtree(first, depth + 1, left, scratch), self.subtree(second, depth + 1, right, scratch))
        };
        let children = [(&one, self.tree.places(&fronts[first])), (&other, self.tree.places(&fronts[second]))];
        let update = self.front(index, depth, &children, own, scratch);
        scratch.updates[depth + 1].push(one);
        if is_forked { &mut scratch.forks[depth] } else { scratch }.updates[depth + 1].push(other);
        update
    }

    fn front(
        &self,
        index: usize,
        depth: usize,
        children: &[(&Dense, &[u32])],
        stored: &mut [f32],
        scratch: &mut Scratch,
    ) -> Dense {
        let (front, counting) = (&self.tree.fronts[index], &self.tree.counting);
        let (pivots, ring, is_complex) = (front.rows.len(), front.ring, front.parts == 2);
        let (Scratch { panel, solved, block, updates, watched, .. }, ring_column) =
            (scratch, pivots.next_multiple_of(LINE));
        stored.chunks(2 * LINE).take(256).for_each(|line| prefetch(line.as_ptr()));
        let mut update = updates[depth].pop().unwrap_or_default();
        solved.reshape(pivots, ring, front.parts);
        update.reshape(ring, ring, front.parts);
        let growth = vectorised(
            #[inline(always)]
            || {
                let mut growth = 0.0;
                for shift in [0.0, self.detuning.shift] {
                    self.assemble(front, children, shift, panel);
                    invert(panel, &counting[..pivots], block);
                    let (a, b) = (panel.entries(0, 0), panel.rows(&counting[..pivots], ring_column));
                    let (c, width) = (solved.rows(&counting[..pivots], 0), solved.width);
                    // SAFETY: the panel is `pivots` rows of -G and F12, and `solved` was shaped for W.
                    unsafe { Product { a, b, c, width, is_complex, adds: false }.compute() };
                    growth = store(front, panel, solved, stored);
                    if growth < self.detuning.growth {
                        break;
                    }
                }
                let band = 12 * (1 + ring / 128);
                for start in (0..ring).step_by(band) {
                    let column = start - start % LINE;
                    let a = Entries { down: 1, across: panel.stride, ..panel.entries(0, ring_column + start) };
                    let b = solved.rows(&counting[..pivots], column);
                    let (c, width) =
                        (update.rows(&counting[start..ring.min(start + band)], column), update.width - column);
                    // SAFETY: these are some columns of F12 and of W, and rows that `update` was shaped for.
                    unsafe { Product { a, b, c, width, is_complex, adds: false }.compute() };
                }
                for &(child, places) in children {
                    let rows = places.partition_point(|&place| (place as usize) < pivots)..places.len();
                    let columns = Columns::new(places, pivots, |place| place.saturating_sub(pivots));
                    update.extend_add(child, places, rows, &columns);
                }
                growth
            },
        );
        watched.extend((growth > WATCHED_GROWTH).then_some(index));
        if growth > SPREADING_GROWTH && watched.len() < self.tree.fronts.len() {
            watched.extend(0..self.tree.fronts.len());
        }
        watched.extend((growth > WATCHED_GROWTH && front.parent != NONE).then_some(front.parent as usize));
        update
    }

    /// Makes `panel` the rows [-F11 - shift I, F12], with each half padded to whole lines.
    #[inline(always)]
    fn assemble(&self, front: &Front, children: &[(&Dense, &[u32])], shift: f64, panel: &mut Dense) {
        let (pivots, padding) = (front.rows.len(), front.rows.len().next_multiple_of(LINE) - front.rows.len());
        let padded = |column: usize| if column < pivots { column } else { column + padding };
        panel.reshape(pivots, front.order() + padding, front.parts).fill(0.0);
        let (width, stride) = (panel.width, panel.stride);
        for (row, values) in front.rows.clone().zip(panel.buffer.chunks_mut(stride)) {
            let node = self.tree.node_of[row] as usize;
            for (point, &column) in self.tree.stencil_columns[row].iter().enumerate() {
                if column != NONE {
                    let entry = self.stencil.entry(node, point);
                    values[padded(column as usize) + (front.parts - 1) * width] = entry.im;
                    values[padded(column as usize)] = entry.re;
                }
            }
            values[row - front.rows.start] += shift;
        }
        for &(child, places) in children {
            let rows = 0..places.partition_point(|&place| (place as usize) < pivots);
            panel.extend_add(child, places, rows, &Columns::new(places, 0, padded));
        }
        for part in 0..front.parts {
            let values = &mut panel.buffer[part * width..];
            for i in 0..pivots {
                for j in i..pivots {
                    let negated = -values[i * stride + j];
                    (values[i * stride + j], values[j * stride + i]) = (negated, negated);
                }
            }
        }
    }
}

/// Rounds [G W] into `stored`, and returns its largest part.
#[inline(always)]
fn store(front: &Front, panel: &Dense, solved: &Dense, stored: &mut [f32]) -> f32 {
    for (row, out) in stored.chunks_mut(front.order() * front.parts).enumerate() {
        let (inverse, ring) = out.split_at_mut(front.rows.len() * front.parts);
        for (out, dense, sign) in [(inverse, panel, -1.0), (ring, solved, 1.0)] {
            let values = &dense.buffer[row * dense.stride..];
            if front.parts == 1 {
                out.iter_mut().zip(values).for_each(|(out, &value)| *out = sign * value as f32);
            } else {
                for (out, (&re, &im)) in out.as_chunks_mut().0.iter_mut().zip(values.iter().zip(&values[dense.width..]))
                {
                    *out = [sign * re as f32, sign * im as f32];
                }
            }
        }
    }
    // Magnitudes are ordered as their bits are, and a maximum of integers vectorises.
    f32::from_bits(stored.iter().map(|value| value.abs().to_bits()).fold(0, u32::max))
}
