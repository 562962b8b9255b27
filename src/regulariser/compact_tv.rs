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
use crate::simd::vectorised;

/// The stored value of a dual entry at the ball's edge.
const FULL: f32 = i16::MAX as f32;
/// Adding this to a small number leaves its nearest integer in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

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

/// A dual step on the voxels `here`, whose neighbours along z, y and x are `ahead`.
#[inline(always)]
fn ascend_row<T: Real>([z, y, x]: [&mut [i16]; 3], here: &[T], ahead: [&[T]; 3], steps: [f32; 3]) {
    let len = here.len();
    let (z, y, x, ahead) =
        (&mut z[..len], &mut y[..len], &mut x[..len], [&ahead[0][..len], &ahead[1][..len], &ahead[2][..len]]);
    for i in 0..len {
        let moved = |dual: i16, axis: usize| f32::from(dual) + steps[axis] * (ahead[axis][i] - here[i]).wide() as f32;
        let (pz, py, px) = (moved(z[i], 0), moved(y[i], 1), moved(x[i], 2));
        let shrink = FULL / (pz * pz + py * py + px * px).sqrt().at_least(FULL);
        let round = |value: f32| (value * shrink + ROUNDER).to_bits() as i16;
        (z[i], y[i], x[i]) = (round(pz), round(py), round(px));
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
                let mut shifted = vec![T::zero(); columns];
                vectorised(
                    #[inline(always)]
                    || {
                        for (start, dual) in (0..plane_len).step_by(columns).zip(dual.chunks_mut(row_stride)) {
                            let here = &plane[start..][..columns];
                            shifted[..columns - 1].copy_from_slice(&here[1..]);
                            shifted[columns - 1] = here[columns - 1];
                            let below = plane.get(start + columns..start + 2 * columns).unwrap_or(here);
                            let (z, rest) = dual.split_at_mut(columns);
                            let (y, x) = rest.split_at_mut(columns);
                            ascend_row([z, y, x], here, [&next[start..], below, &shifted], steps);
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
        let [fz, fy, fx] = self.factors.map(|factor| factor * self.weight as f32 / FULL);
        let (zeros, own) = (vec![0; columns], entries.len() / plane_stride);
        threads::each(own * plane_len, out.local_mut().chunks_mut(plane_len).enumerate(), |(index, out)| {
            let (plane, mut pull) = (&entries[index.min(own - 1) * plane_stride..], vec![T::zero(); columns]);
            let previous = if index > 0 { &entries[(index.min(own) - 1) * plane_stride..] } else { &halo };
            for (row, out) in out.chunks_mut(columns).enumerate() {
                let part = |start: usize| &plane[start..][..columns];
                let start = row * row_stride;
                // The entry before the x row is the y row's last, so the first voxel is put right below.
                let (z, y, x, left) =
                    (part(start), part(start + columns), part(start + 2 * columns), part(start + 2 * columns - 1));
                let (behind, above) = (
                    &previous[start..][..columns],
                    if row > 0 { part(start + columns - row_stride) } else { &zeros[..columns] },
                );
                let change = |factor: f32, from: i16, to: i16| factor * (i32::from(from) - i32::from(to)) as f32;
                let at = |i: usize, left: i16| {
                    T::of((change(fz, behind[i], z[i]) + change(fy, above[i], y[i]) + change(fx, left, x[i])).into())
                };
                // Planes past the unknowns are other regularisers' channels, which this one leaves alone.
                if index < own {
                    vectorised(
                        #[inline(always)]
                        || {
                            for (i, pull) in pull[..columns].iter_mut().enumerate() {
                                *pull = at(i, left[i]);
                            }
                        },
                    );
                    pull[0] = at(0, 0);
                }
                if accumulate {
                    crate::simd::update(out, [&pull], |out, [pull]| out + pull)
                } else {
                    out.copy_from_slice(&pull)
                }
                finish(index * plane_len + row * columns, out);
            }
        });
    }
}
