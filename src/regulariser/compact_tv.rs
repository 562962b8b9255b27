//! Isotropic TV of a large volume, with its dual in 16-bit fixed point.
//!
//! The dual never leaves the ball of radius `weight`, so 16 bits hold it to 2e-5 of that. It then
//! takes one and a half volumes in place of three, and a sweep moves half the memory.

use std::ops::Range;
use std::rc::Rc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::stencil::Stencil;
use super::{Analysis, Finish};
use crate::Real;
use crate::field::{Field, Grid, Sketch};
use crate::parallel::threads;
use crate::simd::{prefetch_all, update, vectorised};

/// The stored value of a dual entry at the ball's edge.
const FULL: f32 = i16::MAX as f32;
/// Adding this to a small number leaves its nearest integer in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

/// Voxels of a plane that are worked on together, while they are in cache.
const BAND: usize = 1 << 13;

/// For each row of voxels, the dual holds a row for z, one for y and one for x.
pub struct CompactTv {
    /// The same regulariser, for what does not touch the dual.
    plain: Stencil,
    /// Each axis's factor on its differences.
    factors: [f32; 3],
    weight: f64,
}

impl CompactTv {
    pub fn new(plain: Stencil, factors: [f64; 3]) -> Self {
        Self { plain, factors: factors.map(|factor| factor as f32), weight: 0.0 }
    }
}

/// The sizes and factors of one sweep. Its methods take whole planes, and work on some of their rows.
struct Sweep<'a, T> {
    rows: usize,
    columns: usize,
    /// The 16-bit entries in one row of the dual.
    row_stride: usize,
    /// From a difference to a stored step of the dual, and from a stored entry to its pull, for each axis.
    steps: [f32; 3],
    pulls: [T; 3],
    zeros: Vec<i16>,
    finish: Finish<'a, T>,
}

impl<'a, T: Real> Sweep<'a, T> {
    fn new(tv: &CompactTv, dual: &Field<T>, grid: &Grid, step: f64, finish: Finish<'a, T>) -> Self {
        Self {
            rows: grid.shape[1],
            columns: grid.shape[2],
            row_stride: dual.grid().shape[2] * size_of::<T>() / size_of::<i16>(),
            steps: tv.factors.map(|factor| factor * FULL * (step / tv.weight) as f32),
            pulls: tv.factors.map(|factor| T::of(f64::from(factor / FULL) * tv.weight)),
            zeros: vec![0; grid.shape[2]],
            finish,
        }
    }

    /// The entries in a plane of the solution, and in one of the dual.
    fn plane_lens(&self) -> (usize, usize) {
        (self.rows * self.columns, self.rows * self.row_stride)
    }

    fn bands(&self) -> impl Iterator<Item = Range<usize>> {
        let height = BAND.div_ceil(self.columns);
        (0..self.rows).step_by(height).map(move |first| first..self.rows.min(first + height))
    }

    /// The dual's plane before this rank's first. Collective.
    fn dual_before(&self, grid: &Grid, dual: &[i16]) -> Vec<i16> {
        let ((before, after), mut halo) = (grid.neighbours(), vec![0; self.plane_lens().1]);
        grid.comm.shift(after, &dual[dual.len().saturating_sub(halo.len())..], before, &mut halo);
        halo
    }

    /// The solution's plane after this rank's last, unless that is the far edge. Collective.
    fn plane_after(&self, grid: &Grid, values: &[T]) -> Option<Vec<T>> {
        let ((before, after), len) = (grid.neighbours(), self.plane_lens().0);
        let mut halo = vec![T::zero(); after.map_or(0, |_| len)];
        grid.comm.shift(before, &values[..len.min(values.len())], after, &mut halo);
        after.map(|_| halo)
    }

    /// A dual step. Across a far edge a voxel is its own neighbour, so the difference is zero.
    fn ascend(&self, rows: Range<usize>, dual: &mut [i16], plane: &[T], next: Option<&[T]>) {
        let (columns, next, (len, stride)) = (self.columns, next.unwrap_or(plane), self.plane_lens());
        let (mut moved, mut shrink) = (vec![0.0; 3 * columns], vec![0.0; columns]);
        vectorised(
            #[inline(always)]
            || {
                for row in rows {
                    let (start, dual) = (row * columns, &mut dual[row * self.row_stride..][..self.row_stride]);
                    let here = &plane[start..][..columns];
                    // This loop works in cache, so it has time to fetch what the next plane's pull needs.
                    prefetch_all(dual.as_ptr().wrapping_add(2 * stride), self.row_stride);
                    prefetch_all(next.as_ptr().wrapping_add(len + start), columns);
                    let below = if row + 1 < self.rows { &plane[start + columns..] } else { here };
                    ascend_row(dual, here, [&next[start..], below, &here[1..]], self.steps, &mut moved, &mut shrink);
                }
            },
        );
    }

    /// `out = finish(K' dual)` on the plane numbered `index`, with what `out` held if `accumulate`.
    fn pull(&self, index: usize, rows: Range<usize>, [previous, dual]: [&[i16]; 2], out: &mut [T], accumulate: bool) {
        let (columns, [fz, fy, fx]) = (self.columns, self.pulls);
        let out = &mut out[rows.start * columns..rows.end * columns];
        vectorised(
            #[inline(always)]
            || {
                for (out, row) in out.chunks_mut(columns).zip(rows.clone()) {
                    let start = row * self.row_stride;
                    let above = if row > 0 { &dual[start + columns - self.row_stride..] } else { &self.zeros };
                    let (z, y, x) = (&dual[start..], &dual[start + columns..], &dual[start + 2 * columns..]);
                    let previous = &previous[start..];
                    if !accumulate {
                        out.fill(T::zero());
                    }
                    out[0] += change(fz, previous[0], z[0]) + change(fy, above[0], y[0]) + change(fx, 0, x[0]);
                    let along_z = previous[1..].iter().zip(&z[1..]);
                    let neighbours = along_z.zip(above[1..].iter().zip(&y[1..])).zip(x.iter().zip(&x[1..]));
                    for (out, ((z, y), x)) in out[1..].iter_mut().zip(neighbours) {
                        *out += change(fz, *z.0, *z.1) + change(fy, *y.0, *y.1) + change(fx, *x.0, *x.1);
                    }
                }
            },
        );
        (self.finish)(index * self.plane_lens().0 + rows.start * columns, out);
    }

    /// [`Analysis::step_prox`] on the planes from `first` on, but for the two pulls on the first of them.
    ///
    /// The pull with the old dual runs a plane and a row ahead of the dual's step, which needs those
    /// neighbours, and the pull with the new dual follows the step at once.
    fn run_through(&self, first: usize, dual: &mut [i16], out: &mut [T], after: Option<&[T]>) {
        let (len, stride) = self.plane_lens();
        for rows in self.bands() {
            let ahead = if rows.start > 0 { rows.start + 1 } else { 0 }..self.rows.min(rows.end + 1);
            for index in 0..out.len() / len {
                let (plane, rest) = out[index * len..].split_at_mut(len);
                if !rest.is_empty() {
                    let duals = [&dual[index * stride..], &dual[(index + 1) * stride..]];
                    self.pull(first + index + 1, ahead.clone(), duals, rest, false);
                }
                self.ascend(rows.clone(), &mut dual[index * stride..], plane, rest.get(..len).or(after));
                if index > 0 {
                    let duals = [&dual[(index - 1) * stride..], &dual[index * stride..]];
                    self.pull(first + index, rows.clone(), duals, plane, false);
                }
            }
        }
    }

    /// Pulls on every plane whose number is a multiple of `every`. Collective.
    fn pull_planes(&self, grid: &Grid, dual: &[i16], out: &mut [T], every: usize, accumulate: bool) {
        let ((len, stride), halo) = (self.plane_lens(), self.dual_before(grid, dual));
        threads::each(out.len(), out.chunks_mut(len).enumerate().step_by(every), |(index, out)| {
            let previous = if index > 0 { &dual[(index - 1) * stride..] } else { &halo };
            self.bands().for_each(|rows| self.pull(index, rows, [previous, &dual[index * stride..]], out, accumulate));
        });
    }
}

/// A dual step on the row `here`, whose neighbours along z, y and x are `ahead`. `moved` and
/// `shrink` are scratch. It is several plain loops, because one that writes three rows stays scalar.
#[inline(always)]
fn ascend_row<T: Real>(
    dual: &mut [i16],
    here: &[T],
    ahead: [&[T]; 3],
    steps: [f32; 3],
    moved: &mut [f32],
    shrink: &mut [f32],
) {
    let len = here.len();
    for (axis, moved) in moved.chunks_mut(len).enumerate() {
        // The last voxel has no neighbour along x, and its entry stays zero.
        for (((moved, &dual), &ahead), &here) in moved.iter_mut().zip(&dual[axis * len..]).zip(ahead[axis]).zip(here) {
            *moved = f32::from(dual) + steps[axis] * (ahead - here).wide() as f32;
        }
    }
    update(shrink, [moved, &moved[len..], &moved[2 * len..]], |_, [z, y, x]| {
        FULL / (z * z + y * y + x * x).sqrt().at_least(FULL)
    });
    for (dual, moved) in dual.chunks_mut(len).zip(moved.chunks(len)) {
        for ((dual, moved), shrink) in dual.iter_mut().zip(moved).zip(&*shrink) {
            *dual = (moved * shrink + ROUNDER).to_bits() as i16;
        }
    }
}

#[inline(always)]
fn change<T: Real>(factor: T, from: i16, to: i16) -> T {
    factor * T::of(((i32::from(from) - i32::from(to)) as f32).into())
}

impl<T: Real> Analysis<T> for CompactTv {
    fn dual_channels(&self) -> usize {
        1
    }

    fn declare_dual(&self, grid: &Rc<Grid>) -> Field<T> {
        let mut packed = (**grid).clone();
        packed.shape[2] = (3 * grid.shape[2] * size_of::<i16>()).div_ceil(size_of::<T>());
        Field::declared(&Rc::new(packed), 1)
    }

    fn set_weight(&mut self, weight: f64) {
        self.weight = weight;
    }

    fn sketch(&self, dual: &Field<T>) -> Vec<f64> {
        let (mut sketch, plane) = (Sketch::default(), dual.grid().plane_len() * size_of::<T>() / size_of::<i16>());
        for (index, entries) in dual.grid().slab().zip(cast_slice::<T, i16>(dual.local()).chunks(plane)) {
            sketch.add(index * plane, entries, |entry| f64::from(entry) * self.weight / f64::from(FULL));
        }
        sketch.finish(&dual.grid().comm)
    }

    fn norm_squared(&self) -> f64 {
        Analysis::<T>::norm_squared(&self.plain)
    }

    fn value(&mut self, x: &Field<T>) -> f64 {
        self.plain.value(x)
    }

    fn ascend(&mut self, dual: &mut Field<T>, step: f64, x: &Field<T>, _weight: f64) {
        let (sweep, values) = (Sweep::new(self, dual, x.grid(), step, &|_, _| {}), x.unknowns());
        let ((len, stride), halo) = (sweep.plane_lens(), sweep.plane_after(x.grid(), values));
        let planes = cast_slice_mut::<T, i16>(dual.local_mut()).chunks_mut(stride).enumerate();
        threads::each(values.len(), planes, |(index, dual)| {
            let next = values.get((index + 1) * len..(index + 2) * len).or(halo.as_deref());
            sweep.ascend(0..sweep.rows, dual, &values[index * len..], next);
        });
    }

    fn adjoint(&mut self, dual: &Field<T>, out: &mut Field<T>, accumulate: bool, finish: Finish<'_, T>) {
        let grid = out.grid().clone();
        let (unknowns, others) = out.local_mut().split_at_mut(grid.local_voxels());
        Sweep::new(self, dual, &grid, 0.0, finish).pull_planes(
            &grid,
            cast_slice(dual.local()),
            unknowns,
            1,
            accumulate,
        );
        // These are other regularisers' channels.
        threads::each_chunk(others, |start, chunk| {
            if !accumulate {
                chunk.fill(T::zero());
            }
            finish(unknowns.len() + start, chunk);
        });
    }

    /// Each thread runs through planes of its own. The pulls on its first plane need a neighbour's
    /// dual, and so come before and after.
    fn step_prox(&mut self, dual: &mut Field<T>, step: f64, out: &mut Field<T>, finish: Finish<'_, T>) -> bool {
        if out.channels() > 1 {
            return false;
        }
        let grid = out.grid().clone();
        let sweep = Sweep::new(self, dual, &grid, step, finish);
        let (dual, out) = (cast_slice_mut::<T, i16>(dual.local_mut()), out.local_mut());
        let ((len, stride), depth) = (sweep.plane_lens(), grid.slab().len().div_ceil(threads::count()).max(1));
        sweep.pull_planes(&grid, dual, out, depth, false);
        let firsts = out.chunks(len).step_by(depth).skip(1).map(|plane| Some(plane.to_vec()));
        let afters: Vec<_> = firsts.chain([sweep.plane_after(&grid, out)]).collect();
        let entries = out.len();
        let parts = dual.chunks_mut(depth * stride).zip(out.chunks_mut(depth * len)).zip(&afters).enumerate();
        threads::each(entries, parts, |(part, ((dual, out), after))| {
            sweep.run_through(part * depth, dual, out, after.as_deref());
        });
        sweep.pull_planes(&grid, dual, out, depth, false);
        true
    }
}
