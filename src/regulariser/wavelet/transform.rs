//! The periodic wavelet transform of one channel, in place.
//!
//! Along the last axis each level packs its low band at the start of the row. Along the others
//! nothing moves: a level turns pairs of whole rows, and the next takes every second one. So every
//! loop runs along memory, and a rank's coefficients stay in its slab. An odd entry out passes to
//! the next level as it is, which keeps the transform orthogonal at any size.

use std::rc::Rc;

use super::Family;
use crate::Real;
use crate::field::{Grid, Split};
use crate::parallel::threads;
use crate::simd::vectorised;

/// The entries that one level works on.
struct Level {
    planes: Vec<usize>,
    rows: Vec<usize>,
    columns: usize,
    /// How far each row is rolled first.
    roll: usize,
}

/// One stage of the lattice: its delay, cosine and sine.
#[derive(Clone, Copy)]
struct Turn<T>(usize, T, T);

impl<T: Real> Turn<T> {
    #[inline(always)]
    fn apply(self, even: &mut [T], odd: &mut [T]) {
        let Self(_, cos, sin) = self;
        for (a, b) in even.iter_mut().zip(odd) {
            (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
        }
    }

    fn pairs(self, entries: &[usize]) -> impl Iterator<Item = [usize; 2]> {
        let half = entries.len() / 2;
        (0..half).map(move |i| [entries[2 * i], entries[2 * ((i + self.0) % half) + 1]])
    }
}

pub struct Transform<T> {
    grid: Rc<Grid>,
    /// Planes, rows and columns. A picture's rows are its planes, as that is how slabs cut it.
    shape: [usize; 3],
    transformed: [bool; 3],
    levels: Vec<Level>,
    turns: Vec<Turn<T>>,
}

impl<T: Real> Transform<T> {
    /// Transforms along `axes`, after a cyclic shift by the matching entry of `shifts`.
    pub fn new(grid: &Rc<Grid>, family: Family, levels: usize, axes: &[usize], shifts: &[usize]) -> Self {
        let places: &[usize] = [&[2][..], &[0, 2], &[0, 1, 2]][grid.shape.len() - 1];
        let (mut shape, mut transformed, mut shift) = ([1; 3], [false; 3], [0; 3]);
        places.iter().zip(&grid.shape).for_each(|(&place, &len)| shape[place] = len);
        for (&axis, &by) in axes.iter().zip(shifts) {
            (transformed[places[axis]], shift[places[axis]]) = (true, by % grid.shape[axis]);
        }
        let level = |level: usize| {
            let stride = |place: usize| if transformed[place] { 1 << level } else { 1 };
            let entries = |place: usize| {
                (0..shape[place]).step_by(stride(place)).map(|i| (i + shift[place]) % shape[place]).collect()
            };
            let roll = if level == 0 { shift[2] } else { 0 };
            Level { planes: entries(0), rows: entries(1), columns: shape[2].div_ceil(stride(2)), roll }
        };
        let turn = |(delay, angle): (usize, f64)| Turn(delay, T::of(angle.cos()), T::of(angle.sin()));
        let turns = family.angles().into_iter().enumerate().map(turn).collect();
        Self { grid: grid.clone(), shape, transformed, levels: (0..levels).map(level).collect(), turns }
    }

    /// Replaces this rank's part of each channel by its coefficients. Collective.
    pub fn forward(&self, channels: &mut [T]) {
        self.each_channel(channels, |values, first| {
            for level in &self.levels {
                self.within_planes::<false>(level, &self.turns, values, first);
                self.across_planes(level, &self.turns, values, first);
            }
        });
    }

    /// The inverse of [`Transform::forward`], which is also its transpose. Collective.
    pub fn inverse(&self, channels: &mut [T]) {
        let turns: Vec<_> = self.turns.iter().rev().map(|&Turn(delay, cos, sin)| Turn(delay, cos, -sin)).collect();
        self.each_channel(channels, |values, first| {
            for level in self.levels.iter().rev() {
                self.across_planes(level, &turns, values, first);
                self.within_planes::<true>(level, &turns, values, first);
            }
        });
    }

    /// Runs `work(values, the first plane among them)`. A signal in slabs is made whole for it.
    fn each_channel(&self, channels: &mut [T], work: impl Fn(&mut [T], usize)) {
        let grid = &self.grid;
        for values in channels.chunks_mut(grid.local_voxels().max(1)) {
            if grid.shape.len() == 1 && grid.split == Split::Slab {
                let mut whole = vec![T::zero(); grid.voxels()];
                whole[grid.slab()].copy_from_slice(values);
                grid.comm.sum_all(&mut whole);
                work(&mut whole, 0);
                values.copy_from_slice(&whole[grid.slab()]);
            } else {
                work(values, grid.slab().start);
            }
        }
    }

    fn planes<'a>(&self, values: &'a mut [T], first: usize) -> Vec<Option<&'a mut [T]>> {
        let mut planes: Vec<_> = (0..self.shape[0]).map(|_| None).collect();
        for (slot, plane) in planes[first..].iter_mut().zip(values.chunks_mut(self.shape[1] * self.shape[2])) {
            *slot = Some(plane);
        }
        planes
    }

    fn within_planes<const INVERSE: bool>(&self, level: &Level, turns: &[Turn<T>], values: &mut [T], first: usize) {
        let (width, [_, across_rows, along_rows]) = (self.shape[2], self.transformed);
        let mut planes = self.planes(values, first);
        let mut held: Vec<_> = level.planes.iter().filter_map(|&plane| planes[plane].take()).collect();
        let plane_len = level.rows.len() * level.columns;
        threads::each(held.len() * plane_len, held.chunks_mut(threads::CHUNK.div_ceil(plane_len)), |planes| {
            let mut bands = vec![T::zero(); level.columns];
            vectorised(
                #[inline(always)]
                || {
                    for plane in planes {
                        for is_along in [!INVERSE, INVERSE] {
                            if is_along && along_rows {
                                for &row in &level.rows {
                                    let row = &mut plane[row * width..][..level.columns];
                                    along_row::<T, INVERSE>(row, level.roll, turns, &mut bands);
                                }
                            } else if !is_along && across_rows {
                                across(plane, width, level, turns);
                            }
                        }
                    }
                },
            );
        });
    }

    fn across_planes(&self, level: &Level, turns: &[Turn<T>], values: &mut [T], first: usize) {
        let (width, comm) = (self.shape[2], &self.grid.comm);
        let owner = |plane: usize| (0..comm.size()).find(|&rank| self.grid.slab_of(rank).contains(&plane)).unwrap_or(0);
        for &turn in turns.iter().filter(|_| self.transformed[0]) {
            let apply = |even: &mut [T], odd: &mut [T]| {
                vectorised(
                    #[inline(always)]
                    || {
                        for &row in &level.rows {
                            turn.apply(&mut even[row * width..][..level.columns], &mut odd[row * width..]);
                        }
                    },
                );
            };
            let (mut planes, mut held) = (self.planes(values, first), Vec::new());
            // Every rank meets the pairs that cross ranks in the same order, so none waits in a ring.
            for [even, odd] in turn.pairs(&level.planes) {
                match (planes[even].take(), planes[odd].take()) {
                    (Some(even), Some(odd)) => held.push((even, odd)),
                    (Some(mine), None) => {
                        let mut theirs = mine.to_vec();
                        comm.send(owner(odd), mine);
                        comm.receive(owner(odd), &mut theirs);
                        apply(mine, &mut theirs);
                    }
                    (None, Some(mine)) => {
                        let mut theirs = mine.to_vec();
                        comm.receive(owner(even), &mut theirs);
                        comm.send(owner(even), mine);
                        apply(&mut theirs, mine);
                    }
                    (None, None) => {}
                }
            }
            let entries = held.len() * level.rows.len() * level.columns;
            threads::each(entries, held.into_iter(), |(even, odd)| apply(even, odd));
        }
    }
}

/// One level across the rows of a plane.
#[inline(always)]
fn across<T: Real>(plane: &mut [T], width: usize, level: &Level, turns: &[Turn<T>]) {
    for turn in turns {
        for pair in turn.pairs(&level.rows) {
            let rows = pair.map(|row| row * width..row * width + level.columns);
            let [even, odd] = plane.get_disjoint_mut(rows).expect("a pair is two different rows");
            turn.apply(even, odd);
        }
    }
}

/// One level along a row. `bands` is scratch of the same length.
#[inline(always)]
fn along_row<T: Real, const INVERSE: bool>(row: &mut [T], roll: usize, turns: &[Turn<T>], bands: &mut [T]) {
    let (len, half) = (row.len(), row.len() / 2);
    if half == 0 {
        return;
    }
    if INVERSE {
        bands.copy_from_slice(row);
    } else {
        row.rotate_left(roll);
        let (low, high) = bands.split_at_mut(len - half);
        low[len - half - 1] = row[len - 1];
        for ((pair, low), high) in row.as_chunks::<2>().0.iter().zip(low).zip(high) {
            [*low, *high] = *pair;
        }
    }
    let (low, high) = bands.split_at_mut(len - half);
    for turn in turns {
        let (wrapped, ahead) = high.split_at_mut(turn.0 % half);
        turn.apply(low, ahead);
        turn.apply(&mut low[ahead.len()..], wrapped);
    }
    if INVERSE {
        row[len - 1] = low[len - half - 1];
        for ((pair, low), high) in row.as_chunks_mut::<2>().0.iter_mut().zip(low).zip(high) {
            *pair = [*low, *high];
        }
        row.rotate_right(roll);
    } else {
        row.copy_from_slice(bands);
    }
}
