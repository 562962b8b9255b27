//! Isotropic TV of a large volume, with its dual in 16-bit fixed point.
//!
//! The dual never leaves the ball of radius `weight`, so 16 bits hold it to 2e-5 of that. It then
//! takes one and a half volumes in place of three, and a sweep moves half the memory.

use std::rc::Rc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::stencil::Stencil;
use super::{Analysis, Finish};
use crate::Real;
use crate::field::{Field, Grid, Sketch};
use crate::parallel::threads;
use crate::simd::{update, vectorised};

/// The stored value of a dual entry at the ball's edge.
const FULL: f32 = i16::MAX as f32;
/// Adding this to a small number leaves its nearest integer in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

/// Rows that are finished together, while they are in cache.
const BAND: usize = 8;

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

/// The 16-bit entries in one row, and in one plane, of the dual.
fn strides<T: Real>(dual: &Field<T>) -> (usize, usize) {
    let row = dual.grid().shape[2] * size_of::<T>() / size_of::<i16>();
    (row, row * dual.grid().shape[1])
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

/// `out += factor (from - to)`
#[inline(always)]
fn add_change<T: Real>(out: &mut [T], factor: T, from: &[i16], to: &[i16]) {
    for ((out, &from), &to) in out.iter_mut().zip(from).zip(to) {
        *out += factor * T::of(((i32::from(from) - i32::from(to)) as f32).into());
    }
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
        let (mut sketch, (_, plane)) = (Sketch::default(), strides(dual));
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

    fn ascend(&mut self, dual: &mut Field<T>, step: f64, x: &Field<T>, weight: f64) {
        let (grid, values, (row_stride, plane_stride)) = (x.grid(), x.unknowns(), strides(dual));
        let (columns, plane_len, (before, after)) = (grid.shape[2], grid.plane_len(), grid.neighbours());
        let mut halo = vec![T::zero(); after.map_or(0, |_| plane_len)];
        grid.comm.shift(before, &values[..plane_len.min(values.len())], after, &mut halo);
        let steps = self.factors.map(|factor| factor * FULL * (step / weight) as f32);
        threads::each(
            values.len(),
            cast_slice_mut::<T, i16>(dual.local_mut()).chunks_mut(plane_stride).enumerate(),
            |(index, dual)| {
                // Across a far edge a voxel is its own neighbour, so the difference is zero.
                let plane = &values[index * plane_len..][..plane_len];
                let next = values
                    .get((index + 1) * plane_len..(index + 2) * plane_len)
                    .or(halo.get(..plane_len))
                    .unwrap_or(plane);
                let (mut moved, mut shrink) = (vec![0.0; 3 * columns], vec![0.0; columns]);
                vectorised(
                    #[inline(always)]
                    || {
                        for (start, dual) in (0..plane_len).step_by(columns).zip(dual.chunks_mut(row_stride)) {
                            let here = &plane[start..][..columns];

                            let below = plane.get(start + columns..start + 2 * columns).unwrap_or(here);
                            ascend_row(dual, here, [&next[start..], below, &here[1..]], steps, &mut moved, &mut shrink);
                        }
                    },
                );
            },
        );
    }

    fn adjoint(&mut self, dual: &Field<T>, out: &mut Field<T>, accumulate: bool, finish: Finish<'_, T>) {
        let (grid, entries, (row_stride, plane_stride)) =
            (out.grid().clone(), cast_slice::<T, i16>(dual.local()), strides(dual));
        let (columns, plane_len, (before, after)) = (grid.shape[2], grid.plane_len(), grid.neighbours());
        let mut halo = vec![0; plane_stride];
        grid.comm.shift(after, &entries[entries.len().saturating_sub(plane_stride)..], before, &mut halo);
        let [fz, fy, fx] = self.factors.map(|factor| T::of(f64::from(factor / FULL) * self.weight));
        let (zeros, own) = (vec![0; columns], entries.len() / plane_stride);
        threads::each(own * plane_len, out.local_mut().chunks_mut(plane_len).enumerate(), |(index, out)| {
            for (band, out) in out.chunks_mut(BAND * columns).enumerate() {
                if !accumulate {
                    out.fill(T::zero());
                }
                // Planes past the unknowns are other regularisers' channels, which this one leaves alone.
                if index < own {
                    let plane = &entries[index * plane_stride..];
                    let previous = if index > 0 { &entries[(index - 1) * plane_stride..] } else { &halo };
                    vectorised(
                        #[inline(always)]
                        || {
                            for (out, row) in out.chunks_mut(columns).zip(band * BAND..) {
                                let start = row * row_stride;
                                let above = if row > 0 { &plane[start + columns - row_stride..] } else { &zeros };
                                let x = &plane[start + 2 * columns..];
                                add_change(out, fz, &previous[start..], &plane[start..]);
                                add_change(out, fy, above, &plane[start + columns..]);
                                add_change(&mut out[..1], fx, &zeros, x);
                                add_change(&mut out[1..], fx, x, &x[1..]);
                            }
                        },
                    );
                }
                finish(index * plane_len + band * BAND * columns, out);
            }
        });
    }
}
