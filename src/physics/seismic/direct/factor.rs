//! The multifrontal factorisation.
//!
//! A front [F11 F12; F12' F22] keeps G = F11^-1 and W = -G F12, and passes the upper triangle of
//! F22 + F12' W to its parent. There is no pivoting: double precision absorbs the growth inside a
//! front, and [`super::refine`] looks after the boxes that are close to resonance.

use num_complex::Complex64;

use super::memory::{Aligned, prefetch};
use super::product::{Entries, Product, Rows};
use super::refine::Watched;
use super::tree::Front;
use super::{NONE, Stencil, Tree};
use crate::parallel::threads;
use crate::simd::vectorised;

/// Doubles in a cache line. Rows are padded to it, and it is the block of the inversion.
const LINE: usize = 8;
/// The residual is checked around fronts that have an entry larger than this, and around their
/// parents, where what cancels leaves a residual too.
const WATCHED_GROWTH: f32 = 30.0;

/// Past this the loss reaches further up the tree, so every row is checked.
const SPREADING_GROWTH: f32 = 3e3;
/// A box so close to resonance that G has an entry this large is beyond single precision. Its
/// pivots are shifted by `DETUNING`, about the root of that precision, and refinement undoes the shift.
const RESONANT_GROWTH: f32 = 2e4;
const DETUNING: f64 = 3e-4;
/// Stands in for a pivot that is smaller still.
const LEAST_PIVOT: f64 = 1e-10;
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

/// Rows of real parts, each followed by its imaginary parts if there are any.
#[derive(Default)]
struct Dense {
    buffer: Aligned<f64>,
    width: usize,
    stride: usize,
    parts: usize,
}

impl Dense {
    fn reshape(&mut self, rows: usize, columns: usize, parts: usize) -> &mut [f64] {
        (self.width, self.parts) = (columns.next_multiple_of(LINE), parts);
        // An odd number of lines keeps a long column out of a single cache set.
        self.stride = if rows > 2 * LINE { (self.width * parts) | LINE } else { self.width * parts };
        self.buffer.room(rows * self.stride)
    }

    fn entries(&mut self, row: usize, column: usize) -> Entries<f64> {
        let first = self.buffer.values_mut().as_mut_ptr().wrapping_add(row * self.stride + column);
        Entries { first, down: self.stride, across: 1, imaginary: self.width }
    }

    fn rows<'a>(&mut self, index: &'a [u32], column: usize) -> Rows<'a, f64> {
        Rows { first: self.entries(0, column).first.cast_mut(), index, stride: self.stride, imaginary: self.width }
    }

    /// Adds `rows` of a child's upper triangle. Its columns go to `columns`, and its
    /// row i to row `places[i] - columns.skipped`.
    #[inline(always)]
    fn extend_add(&mut self, child: &Dense, places: &[u32], rows: std::ops::Range<usize>, columns: &Columns) {
        let (targets, sources) = (self.buffer.values_mut(), child.buffer.values());
        for i in rows {
            for part in 0..child.parts {
                let source = &sources[i * child.stride + part * child.width..][..places.len()];
                let target = &mut targets[(places[i] as usize - columns.skipped) * self.stride + part * self.width..];
                if places.len() <= Columns::SHORT {
                    for (&column, value) in columns.each[i..places.len()].iter().zip(&source[i..]) {
                        target[column] += value;
                    }
                    continue;
                }
                for &[start, end, column] in columns.runs.iter().filter(|run| run[1] > i) {
                    let from = start.max(i);
                    let pairs = target[column + from - start..].iter_mut().zip(&source[from..end]);
                    pairs.for_each(|(total, value)| *total += value);
                }
            }
        }
    }
}

/// Where a child's columns go in its parent: one by one for a short ring, else as runs of start,
/// end and first target, since a ring is a few straight pieces.
struct Columns {
    skipped: usize,
    each: [usize; Self::SHORT],
    runs: Vec<[usize; 3]>,
}

impl Columns {
    const SHORT: usize = 40;

    #[inline(always)]
    fn new(places: &[u32], skipped: usize, column: impl Fn(usize) -> usize) -> Self {
        let mut columns = Self { skipped, each: [0; Self::SHORT], runs: Vec::new() };
        for (j, target) in places.iter().map(|&place| column(place as usize)).enumerate() {
            match columns.runs.last_mut() {
                _ if places.len() <= Self::SHORT => columns.each[j] = target,
                Some([start, end, first]) if *first + j - *start == target => *end += 1,
                _ => columns.runs.push([j, j + 1, target]),
            }
        }
        columns
    }
}

impl Factor {
    /// Factorises `stencil`, whose entries must be of order 1, in place of whatever this held.
    pub fn compute(&mut self, tree: &Tree, stencil: &Stencil, scratch: &mut Scratch) {
        let forks = if threads::count() > 1 { threads::count().ilog2() as usize + 2 } else { 0 };
        Elimination { tree, stencil, forks }.subtree(0, 0, self.values.room(tree.stored), scratch);
        self.watched = Watched::new(tree, stencil, &std::mem::take(&mut scratch.watched));
    }
}

struct Elimination<'a> {
    tree: &'a Tree,
    stencil: &'a Stencil,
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
                for shift in [0.0, DETUNING] {
                    self.assemble(front, children, shift, panel);
                    invert(panel, &counting[..pivots], block);
                    let (a, b) = (panel.entries(0, 0), panel.rows(&counting[..pivots], ring_column));
                    let (c, width) = (solved.rows(&counting[..pivots], 0), solved.width);
                    // SAFETY: the panel is `pivots` rows of -G and F12, and `solved` was shaped for W.
                    unsafe { Product { a, b, c, width, is_complex, adds: false }.compute() };
                    growth = store(front, panel, solved, stored);
                    if growth < RESONANT_GROWTH {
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
        for (row, values) in front.rows.clone().zip(panel.buffer.values_mut().chunks_mut(stride)) {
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
            let values = &mut panel.buffer.values_mut()[part * width..];
            for i in 0..pivots {
                for j in i..pivots {
                    let negated = -values[i * stride + j];
                    (values[i * stride + j], values[j * stride + i]) = (negated, negated);
                }
            }
        }
    }
}

/// Inverts the square at the start of the panel by Gauss-Jordan elimination, a line of columns at a time.
#[inline(always)]
fn invert(panel: &mut Dense, rows: &[u32], block: &mut Dense) {
    let (order, parts, imaginary, stride) = (rows.len(), panel.parts, panel.width, panel.stride);
    let width = order.next_multiple_of(LINE);
    for start in (0..order).step_by(LINE) {
        let end = order.min(start + LINE);
        let band = &mut panel.buffer.values_mut()[start * stride..end * stride];
        match parts {
            1 => eliminate::<1>(band, start, [width, imaginary, stride]),
            _ => eliminate::<2>(band, start, [width, imaginary, stride]),
        }
        if order <= LINE {
            return;
        }
        block.reshape(order, LINE, parts);
        for row in (0..start).chain(end..order) {
            for part in 0..parts {
                let taken = &mut panel.buffer.values_mut()[row * stride + part * imaginary + start..][..LINE];
                let kept = &mut block.buffer.values_mut()[row * block.stride + part * LINE..][..LINE];
                kept.iter_mut().zip(taken).for_each(|(kept, taken)| *kept = -std::mem::take(taken));
            }
        }
        for others in [0..start, end..order].into_iter().filter(|others| !others.is_empty()) {
            let (a, b, c) =
                (block.entries(others.start, 0), panel.rows(&rows[start..end], 0), panel.rows(&rows[others], 0));
            // SAFETY: the band and the other rows are distinct rows of the square, and `block` has a line for each.
            unsafe { Product { a, b, c, width, is_complex: parts == 2, adds: true }.compute() };
        }
    }
}

/// Gauss-Jordan steps within a band of at most a line of rows, whose first pivot is in column `start`.
#[inline(always)]
fn eliminate<const PARTS: usize>(band: &mut [f64], start: usize, [width, imaginary, stride]: [usize; 3]) {
    type Line = [f64; LINE];
    let (rows, lines) = (band.len() / stride, band.as_chunks_mut::<LINE>().0);
    let (imaginary, stride, own) = (imaginary / LINE, stride / LINE, start / LINE);
    let read = |lines: &[Line], at: usize| [lines[at], if PARTS == 2 { lines[at + imaginary] } else { [0.0; LINE] }];
    let write = |lines: &mut [Line], at: usize, values: [Line; 2]| {
        (0..PARTS).for_each(|part| lines[at + part * imaginary] = values[part]);
    };
    let mul_add = |z: Complex64, [re, im]: [Line; 2], [mut sum_re, mut sum_im]: [Line; 2]| {
        for lane in 0..LINE {
            sum_re[lane] += if PARTS == 2 { z.re * re[lane] - z.im * im[lane] } else { z.re * re[lane] };
            sum_im[lane] += z.re * im[lane] + z.im * re[lane];
        }
        [sum_re, sum_im]
    };
    for k in 0..rows {
        let mut column = [Complex64::ZERO; LINE];
        for (i, entry) in column[..rows].iter_mut().enumerate() {
            let at = i * stride + own;
            *entry = Complex64::new(lines[at][k], if PARTS == 2 { lines[at + imaginary][k] } else { 0.0 });
        }
        let pivot = if column[k].l1_norm() < LEAST_PIVOT { LEAST_PIVOT.into() } else { column[k] };
        let reciprocal = if PARTS == 2 { pivot.conj() * pivot.norm_sqr().recip() } else { pivot.re.recip().into() };
        for line in 0..width / LINE {
            // Column k is replaced by that of the identity, in which the inverse builds up.
            let keep: Line = std::array::from_fn(|lane| if line == own && lane == k { 0.0 } else { 1.0 });
            let kept = |[re, im]: [Line; 2]| -> [Line; 2] {
                [std::array::from_fn(|lane| keep[lane] * re[lane]), std::array::from_fn(|lane| keep[lane] * im[lane])]
            };
            let mut source = kept(read(lines, k * stride + line));
            (0..LINE).for_each(|lane| source[0][lane] += 1.0 - keep[lane]);
            let scaled = mul_add(reciprocal, source, [[0.0; LINE]; 2]);
            for (i, &entry) in column[..rows].iter().enumerate() {
                let at = i * stride + line;
                write(lines, at, mul_add(-entry, scaled, kept(read(lines, at))));
            }
            write(lines, k * stride + line, scaled);
        }
    }
}

/// Rounds [G W] into `stored`, and returns its largest part.
#[inline(always)]
fn store(front: &Front, panel: &Dense, solved: &Dense, stored: &mut [f32]) -> f32 {
    for (row, out) in stored.chunks_mut(front.order() * front.parts).enumerate() {
        let (inverse, ring) = out.split_at_mut(front.rows.len() * front.parts);
        for (out, dense, sign) in [(inverse, panel, -1.0), (ring, solved, 1.0)] {
            let values = &dense.buffer.values()[row * dense.stride..];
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
