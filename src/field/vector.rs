//! A vector in solution space.

use std::borrow::Cow;
use std::rc::Rc;

use super::{Grid, Run};
use crate::parallel::threads::{self, CHUNK};
use crate::{Real, simd};

/// Channels of real numbers on a grid, of which this rank holds its slab.
///
/// The first `grid.components` channels of a solution are the unknowns. A regulariser may add more,
/// which physics, bounds and the result never see. Reductions are collective.
#[derive(Clone)]
pub struct Field<T> {
    grid: Rc<Grid>,
    channels: usize,
    values: Vec<T>,
}

impl<T: Real> Field<T> {
    /// A field that has a size but no memory yet; see [`super::State`].
    pub fn declared(grid: &Rc<Grid>, channels: usize) -> Self {
        Self { grid: grid.clone(), channels, values: Vec::new() }
    }

    pub fn zeros(grid: &Rc<Grid>, channels: usize) -> Self {
        let mut field = Self::declared(grid, channels);
        field.allocate();
        field
    }

    pub fn zeros_like(&self) -> Self {
        Self::zeros(&self.grid, self.channels)
    }

    /// Gives a declared field its memory, filled with zeros.
    pub fn allocate(&mut self) {
        if self.values.is_empty() {
            self.values = vec![T::zero(); self.channels * self.grid.local_voxels()];
        }
    }

    pub fn grid(&self) -> &Rc<Grid> {
        &self.grid
    }

    pub fn channels(&self) -> usize {
        self.channels
    }

    /// Entries over all ranks.
    pub fn global_len(&self) -> usize {
        self.channels * self.grid.voxels()
    }

    /// This rank's entries, one channel after another.
    pub fn local(&self) -> &[T] {
        &self.values
    }

    pub fn local_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// This rank's entries without the channels that regularisers added.
    pub fn unknowns(&self) -> &[T] {
        &self.values[..self.grid.components * self.grid.local_voxels()]
    }

    pub fn unknowns_mut(&mut self) -> &mut [T] {
        &mut self.values[..self.grid.components * self.grid.local_voxels()]
    }

    /// Where this rank's entries lie in the whole field.
    pub fn runs(&self) -> Vec<Run> {
        let (len, first) = (self.grid.local_voxels(), self.grid.slab().start * self.grid.plane_len());
        let run = |channel| Run { global: channel * self.grid.voxels() + first, local: channel * len, len };
        (0..self.channels).map(run).filter(|run| run.len > 0).collect()
    }

    /// This field on a grid that differs at most in how it is split. Collective.
    pub fn on(&self, grid: &Rc<Grid>) -> Cow<'_, Self> {
        if grid.holders() == self.grid.holders() {
            return Cow::Borrowed(self);
        }
        let (comm, mut moved) = (&grid.comm, Self::zeros(grid, self.channels));
        let (from_len, to_len) = (self.grid.local_voxels(), grid.local_voxels());
        let is_spreading = grid.holders() > 1;
        let slabs = if is_spreading { grid } else { &self.grid };
        for channel in 0..self.channels {
            let (from, to) =
                (&self.values[channel * from_len..][..from_len], &mut moved.values[channel * to_len..][..to_len]);
            let slab = |rank: usize| slabs.voxels_before(rank)..slabs.voxels_before(rank + 1);
            match (comm.is_root(), is_spreading) {
                (true, true) => (1..comm.size()).for_each(|rank| comm.send(rank, &from[slab(rank)])),
                (true, false) => (1..comm.size()).for_each(|rank| comm.receive(rank, &mut to[slab(rank)])),
                (false, true) => comm.receive(0, to),
                (false, false) => comm.send(0, from),
            }
            let kept = from_len.min(to_len);
            to[..kept].copy_from_slice(&from[..kept]);
        }
        Cow::Owned(moved)
    }

    /// As [`Field::on`], without a copy where nothing moves.
    pub fn moved_to(self, grid: &Rc<Grid>) -> Self {
        if let Cow::Owned(moved) = self.on(grid) { moved } else { self }
    }

    /// This rank's part of the result: no margin, and complex values as adjacent pairs.
    pub fn visible(&self) -> impl Iterator<Item = T> {
        let (components, stride) = (self.grid.components, self.grid.local_voxels());
        let shift = components / 2;
        let entries = self.grid.visible_rows().into_iter().flat_map(move |row| row.start << shift..row.end << shift);
        entries.map(move |entry| self.values[(entry & shift) * stride + (entry >> shift)])
    }

    /// The inverse of [`Field::visible`], for values that have `components` parts each.
    pub fn set_visible(&mut self, values: &[T], components: usize) {
        let stride = self.grid.local_voxels();
        for (voxel, value) in self.grid.visible_rows().into_iter().flatten().zip(values.chunks(components)) {
            for (component, part) in value.iter().enumerate() {
                self.values[component * stride + voxel] = *part;
            }
        }
    }

    /// `self[i] = rule(self[i], others[..][i])`, in one sweep.
    #[inline]
    pub fn update<const N: usize>(&mut self, others: [&Self; N], rule: impl Fn(T, [T; N]) -> T + Sync + Copy) {
        let others = others.map(Self::local);
        threads::each_chunk(&mut self.values, |start, chunk| {
            simd::vectorised(
                #[inline(always)]
                move || simd::update(chunk, others.map(|other| &other[start..]), rule),
            );
        });
    }

    /// `self += change`, and then `change[i] = rule(change[i], self[i], other[i])`, in one sweep.
    #[inline]
    pub fn absorb(&mut self, change: &mut Self, other: &Self, rule: impl Fn(T, [T; 2]) -> T + Sync + Copy) {
        let (len, changes) = (self.values.len(), change.values.chunks_mut(CHUNK));
        let chunks = self.values.chunks_mut(CHUNK).zip(changes).zip(other.values.chunks(CHUNK));
        threads::each(len, chunks, |((totals, changes), others)| {
            simd::vectorised(
                #[inline(always)]
                move || {
                    for ((total, change), &other) in totals.iter_mut().zip(changes).zip(others) {
                        *total += *change;
                        *change = rule(*change, [*total, other]);
                    }
                },
            );
        });
    }

    /// The sum of `term` over the entries of several fields, on all ranks.
    #[inline]
    pub fn sum<const N: usize>(fields: [&Self; N], term: impl Fn([T; N]) -> f64 + Sync + Copy) -> f64 {
        let slices = fields.map(Self::local);
        let len = slices[0].len();
        let local = threads::sum(len, (0..len).step_by(CHUNK), |start| {
            let chunks = slices.map(|slice| &slice[start..len.min(start + CHUNK)]);
            simd::vectorised(
                #[inline(always)]
                move || simd::sum_over(chunks, term),
            )
        });
        fields[0].grid.comm.sum(local)
    }

    pub fn fill(&mut self, value: f64) {
        threads::each_chunk(&mut self.values, |_, chunk| chunk.fill(T::of(value)));
    }

    pub fn copy_from(&mut self, other: &Self) {
        let source = other.local();
        threads::each_chunk(&mut self.values, |start, chunk| chunk.copy_from_slice(&source[start..][..chunk.len()]));
    }

    pub fn scale(&mut self, factor: f64) {
        let factor = T::of(factor);
        self.update([], move |value, []| factor * value);
    }

    /// `self += factor * other`
    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        let factor = T::of(factor);
        self.update([other], move |value, [other]| value + factor * other);
    }

    /// `self = base + factor * direction`
    pub fn set_step(&mut self, base: &Self, factor: f64, direction: &Self) {
        let factor = T::of(factor);
        self.update([base, direction], move |_, [base, direction]| base + factor * direction);
    }

    pub fn dot(&self, other: &Self) -> f64 {
        Self::sum([self, other], |[a, b]| a.wide() * b.wide())
    }

    pub fn norm(&self) -> f64 {
        self.dot(self).sqrt()
    }

    pub fn distance(&self, other: &Self) -> f64 {
        Self::sum([self, other], |[a, b]| (a.wide() - b.wide()).powi(2)).sqrt()
    }

    pub fn max_entry(&self) -> f64 {
        let mut lanes = [T::neg_infinity(); 4 * simd::MAX_LANES];
        simd::vectorised(
            #[inline(always)]
            || {
                for chunk in self.values.chunks(lanes.len()) {
                    simd::update(&mut lanes[..chunk.len()], [chunk], |largest, [value]| largest.at_least(value));
                }
            },
        );
        self.grid.comm.max(lanes.into_iter().fold(T::neg_infinity(), T::max).wide())
    }

    /// The largest modulus among the unknowns.
    pub fn max_modulus(&self) -> f64 {
        let (components, stride) = (self.grid.components, self.grid.local_voxels());
        let squared = |voxel: usize| (0..components).map(|c| self.values[c * stride + voxel].wide().powi(2)).sum();
        self.grid.comm.max((0..stride).map(squared).fold(0.0, f64::max)).sqrt()
    }

    /// Fills the field with plus and minus ones that depend on `seed` but not on the ranks.
    pub fn fill_signs(&mut self, seed: u64) {
        for run in self.runs() {
            for (i, value) in self.values[run.local..][..run.len].iter_mut().enumerate() {
                let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&(run.global + i).to_le_bytes(), seed);
                *value = if hash & 1 == 0 { T::one() } else { -T::one() };
            }
        }
    }
}
