//! Differences between neighbours on a grid that may be cut into slabs.

use std::ops::Range;

use crate::Real;
use crate::field::Grid;
use crate::simd::update;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Identity,
    /// `x[i + 1] - x[i]` along an axis, and zero across the far edge.
    Forward(usize),
    /// The transpose of `Forward`.
    Transposed(usize),
    /// `x[i - 1]` along an axis, and zero at the near edge.
    Previous(usize),
    /// `x[i + 1]`, and zero at the far edge: the transpose of `Previous`.
    Next(usize),
}

impl Operation {
    pub fn transposed(self) -> Self {
        match self {
            Self::Identity => self,
            Self::Forward(axis) => Self::Transposed(axis),
            Self::Transposed(axis) => Self::Forward(axis),
            Self::Previous(axis) => Self::Next(axis),
            Self::Next(axis) => Self::Previous(axis),
        }
    }

    /// The entries that each result is made of.
    pub fn taps(self) -> f64 {
        if matches!(self, Self::Forward(_) | Self::Transposed(_)) { 2.0 } else { 1.0 }
    }
}

/// An operation on one channel of a field, ready to be applied to any chunk by any thread.
pub struct Difference<'a, T> {
    operation: Operation,
    factor: T,
    values: &'a [T],
    /// The neighbouring rank's nearest plane, if the operation reaches it.
    halo: Vec<T>,
    stride: usize,
    /// Entries before the axis starts again.
    period: usize,
    /// The last local plane is not the grid's last.
    continues: bool,
}

impl<'a, T: Real> Difference<'a, T> {
    /// Collective: along the first axis, slabs exchange a plane.
    pub fn new(grid: &Grid, operation: Operation, factor: f64, values: &'a [T]) -> Self {
        let axis = match operation {
            Operation::Identity => 0,
            Operation::Forward(axis) | Operation::Transposed(axis) => axis,
            Operation::Previous(axis) | Operation::Next(axis) => axis,
        };
        let stride = grid.shape[axis + 1..].iter().product();
        let (before, after) = if axis == 0 { grid.neighbours() } else { (None, None) };
        let (to, from, plane) = match operation {
            Operation::Identity => (None, None, 0),
            Operation::Forward(_) | Operation::Next(_) => (before, after, 0),
            Operation::Transposed(_) | Operation::Previous(_) => (after, before, values.len().saturating_sub(stride)),
        };
        let mut halo = vec![T::zero(); from.map_or(0, |_| stride)];
        grid.comm.shift(to, &values[plane..values.len().min(plane + stride)], from, &mut halo);
        let period = if axis == 0 { values.len() } else { stride * grid.shape[axis] };
        Self { operation, factor: T::of(factor), values, halo, stride, period, continues: after.is_some() }
    }

    /// Rows are short, so this runs straight across their ends and then takes back what that added.
    #[inline(always)]
    fn add_along_rows(&self, start: usize, out: &mut [T]) {
        let Self { factor, values, period, .. } = *self;
        let end = start + out.len();
        let row_starts = (start.next_multiple_of(period).max(period)..=end).step_by(period);
        if let Operation::Forward(_) = self.operation {
            let len = end.min(values.len() - 1) - start;
            update(&mut out[..len], [&values[start + 1..], &values[start..]], move |out, [a, b]| {
                out + factor * (a - b)
            });
            for next in row_starts.filter(|&next| next > start && next < values.len()) {
                out[next - 1 - start] -= factor * (values[next] - values[next - 1]);
            }
            return;
        }
        let first = start.max(1);
        update(&mut out[first - start..], [&values[first - 1..], &values[first..]], move |out, [a, b]| {
            out + factor * (a - b)
        });
        if start == 0 {
            out[0] -= factor * values[0];
        }
        for next in row_starts {
            if next > start {
                out[next - 1 - start] += factor * values[next - 1];
            }
            if next < end {
                out[next - start] -= factor * values[next - 1];
            }
        }
    }

    /// [`Difference::add`] for the operations that only move entries.
    fn add_shifted(&self, start: usize, out: &mut [T]) {
        let Self { factor, values, stride, period, .. } = *self;
        let end = start + out.len();
        for lap in (start / period * period..end).step_by(period) {
            let (second, last) = (lap + stride, lap + period - stride);
            let pieces = match self.operation {
                Operation::Next(_) => [(lap, &values[second..lap + period]), (last, &self.halo[..])],
                _ => [(second, &values[lap..last]), (lap, &self.halo[..])],
            };
            for (target, source) in pieces {
                let (from, to) = (target.max(start), (target + source.len()).min(end));
                if from < to {
                    let out = &mut out[from - start..to - start];
                    update(out, [&source[from - target..]], move |out, [x]| out + factor * x);
                }
            }
        }
    }

    /// Adds the result's entries from `start` on to `out`.
    #[inline(always)]
    pub fn add(&self, start: usize, out: &mut [T]) {
        let Self { factor, values, stride, period, .. } = *self;
        if self.operation == Operation::Identity {
            return update(out, [&values[start..]], move |out, [x]| out + factor * x);
        }
        if let Operation::Previous(_) | Operation::Next(_) = self.operation {
            return self.add_shifted(start, out);
        }
        if stride == 1 && period < values.len() {
            return self.add_along_rows(start, out);
        }
        let end = start + out.len();
        for lap in (start / period * period..end).step_by(period) {
            let clip = |range: Range<usize>| range.start.clamp(start, end)..range.end.clamp(start, end);
            let local = |range: &Range<usize>| range.start - start..range.end - start;
            let last = lap + period - stride;
            let differences = |out: &mut [T], plus: &[T], minus: &[T]| {
                update(out, [plus, minus], move |out, [a, b]| out + factor * (a - b))
            };
            let single = |out: &mut [T], factor: T, x: &[T]| update(out, [x], move |out, [x]| out + factor * x);
            if let Operation::Forward(_) = self.operation {
                let (inner, edge) = (clip(lap..last), clip(last..lap + period));
                if !inner.is_empty() {
                    differences(&mut out[local(&inner)], &values[inner.start + stride..], &values[inner.start..]);
                }
                if self.continues && !edge.is_empty() {
                    differences(&mut out[local(&edge)], &self.halo[edge.start - last..], &values[edge.start..]);
                }
                continue;
            }
            // Entry i gains x[i - 1] unless it is first, and loses x[i] unless it is last.
            let losing_end = if self.continues { lap + period } else { last };
            let first = clip(lap..lap + stride);
            let inner = clip(lap + stride..losing_end);
            let edge = clip(losing_end.max(lap + stride)..lap + period);
            if !first.is_empty() && !self.halo.is_empty() {
                single(&mut out[local(&first)], factor, &self.halo[first.start..]);
            }
            if losing_end > lap {
                single(&mut out[local(&first)], -factor, &values[first.start..]);
            }
            if !inner.is_empty() {
                differences(&mut out[local(&inner)], &values[inner.start - stride..], &values[inner.start..]);
            }
            if !edge.is_empty() {
                single(&mut out[local(&edge)], factor, &values[edge.start - stride..]);
            }
        }
    }
}
