//! Regularisers whose K is a table of differences: TV, TGV and the complex l1 norm.

use std::ops::Range;

use super::differences::{Difference, Operation};
use super::{Analysis, Finish};
use crate::Real;
use crate::field::Field;
use crate::parallel::threads;
use crate::simd::{sum_over, update, vectorised};

/// Voxels in a task: a few channels of them fit in the first-level cache.
const CHUNK: usize = 1 << 11;

/// `factor operation(x[channel])`
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub channel: usize,
    pub operation: Operation,
    pub factor: f64,
}

/// R(x) = the sum over voxels and groups of `weight sqrt(|the group's rows of K x|^2 + smoothing^2)`.
#[derive(Clone, Debug, Default)]
pub struct Stencil {
    /// Each row of K is a sum of terms.
    rows: Vec<Vec<Term>>,
    groups: Vec<(Range<usize>, f64)>,
    smoothing: f64,
    extra_channels: usize,
}

/// Each chunk of voxels, by its start, in every channel.
fn chunks<T: Real>(field: &mut Field<T>) -> impl Iterator<Item = (usize, Vec<&mut [T]>)> {
    let len = field.grid().local_voxels();
    let mut channels: Vec<_> =
        field.local_mut().chunks_mut(len.max(1)).map(|channel| channel.chunks_mut(CHUNK)).collect();
    (0..len).step_by(CHUNK).map(move |start| (start, channels.iter_mut().filter_map(Iterator::next).collect()))
}

fn channel<T: Real>(field: &Field<T>, channel: usize) -> &[T] {
    let len = field.grid().local_voxels();
    &field.local()[channel * len..][..len]
}

/// Sets `norms` to the smoothed norm of some rows at each voxel.
#[inline(always)]
fn smoothed_norms<T: Real>(rows: &[Vec<Difference<'_, T>>], smoothing: f64, start: usize, norms: &mut [T]) {
    let row = &mut [T::zero(); CHUNK][..norms.len()];
    norms.fill(T::of(smoothing * smoothing));
    for terms in rows {
        row.fill(T::zero());
        for term in terms {
            term.add(start, row);
        }
        update(norms, [row], |total, [value]| total + value * value);
    }
    update(norms, [], |total, []| total.sqrt());
}

impl Stencil {
    pub fn new(smoothing: f64, extra_channels: usize) -> Self {
        Self { smoothing, extra_channels, ..Self::default() }
    }

    /// Adds rows that share one norm. With smoothing, the dual gets one more channel for it, since
    /// sqrt(|v|^2 + e^2) is the norm of (v, e).
    pub fn add_group(&mut self, rows: impl IntoIterator<Item = Vec<Term>>, weight: f64) {
        let first = self.rows.len();
        self.rows.extend(rows);
        if self.smoothing > 0.0 {
            self.rows.push(Vec::new());
        }
        self.groups.push((first..self.rows.len(), weight));
    }

    fn applied<'a, T: Real>(&self, x: &'a Field<T>, factor: f64) -> Vec<Vec<Difference<'a, T>>> {
        let apply =
            |term: &Term| Difference::new(x.grid(), term.operation, factor * term.factor, channel(x, term.channel));
        self.rows.iter().map(|terms| terms.iter().map(apply).collect()).collect()
    }
}

impl<T: Real> Analysis<T> for Stencil {
    fn dual_channels(&self) -> usize {
        self.rows.len()
    }

    fn extra_channels(&self) -> usize {
        self.extra_channels
    }

    /// The largest column sum of |K|' |K|, which is 4 for each axis of plain TV.
    fn norm_squared(&self) -> f64 {
        let size = |term: &Term| term.factor.abs() * term.operation.taps();
        let column = |channel: usize| {
            let share = |row: &Vec<Term>| {
                row.iter().map(size).sum::<f64>()
                    * row.iter().filter(|term| term.channel == channel).map(size).sum::<f64>()
            };
            self.rows.iter().map(share).sum()
        };
        self.rows.iter().flatten().map(|term| column(term.channel)).fold(f64::MIN_POSITIVE, f64::max)
    }

    fn value(&mut self, x: &Field<T>) -> f64 {
        let (rows, len) = (self.applied(x, 1.0), x.grid().local_voxels());
        let local = threads::sum(len * rows.len(), (0..len).step_by(CHUNK), |start| {
            vectorised(
                #[inline(always)]
                || {
                    let (norms, mut total) = (&mut [T::zero(); CHUNK][..CHUNK.min(len - start)], 0.0);
                    for (group, weight) in &self.groups {
                        smoothed_norms(&rows[group.clone()], self.smoothing, start, norms);
                        total += weight * sum_over([norms], |[norm]| norm.wide());
                    }
                    total
                },
            )
        });
        x.grid().comm.sum(local)
    }

    fn ascend(&mut self, dual: &mut Field<T>, step: f64, x: &Field<T>, weight: f64) {
        let (rows, lift) = (self.applied(x, step), T::of(step * self.smoothing));
        threads::each(dual.local().len(), chunks(dual), |(start, mut dual)| {
            vectorised(
                #[inline(always)]
                || {
                    for (dual, terms) in dual.iter_mut().zip(&rows) {
                        for term in terms {
                            term.add(start, dual);
                        }
                        if terms.is_empty() {
                            update(dual, [], move |value, []| value + lift);
                        }
                    }
                    for (group, share) in
                        self.groups.iter().filter(|(group, _)| weight.is_finite() && !group.is_empty())
                    {
                        project(&mut dual[group.clone()], weight * share);
                    }
                },
            );
        });
    }

    fn adjoint(&mut self, dual: &Field<T>, out: &mut Field<T>, accumulate: bool, finish: Finish<'_, T>) {
        let mut columns: Vec<_> = (0..out.channels()).map(|_| Vec::new()).collect();
        for (row, terms) in self.rows.iter().enumerate() {
            for term in terms {
                columns[term.channel].push(Difference::new(
                    dual.grid(),
                    term.operation.transposed(),
                    term.factor,
                    channel(dual, row),
                ));
            }
        }
        let len = out.grid().local_voxels();
        threads::each(dual.local().len(), chunks(out), |(start, out)| {
            for (index, (out, terms)) in out.into_iter().zip(&columns).enumerate() {
                if !accumulate {
                    out.fill(T::zero());
                }
                vectorised(
                    #[inline(always)]
                    || {
                        for term in terms {
                            term.add(start, out);
                        }
                    },
                );
                finish(index * len + start, out);
            }
        });
    }

    fn smoothing(&self) -> f64 {
        self.smoothing
    }

    fn curve(&mut self, x: &Field<T>, direction: &Field<T>, weight: f64, dual: &mut Field<T>) {
        let (at, along) = (self.applied(x, 1.0), self.applied(direction, 1.0));
        threads::each(dual.local().len(), chunks(dual), |(start, mut dual)| {
            vectorised(
                #[inline(always)]
                || {
                    let norms = &mut [T::zero(); CHUNK][..dual[0].len()];
                    for (group, share) in &self.groups {
                        smoothed_norms(&at[group.clone()], self.smoothing, start, norms);
                        let weight = T::of(weight * share);
                        for row in group.clone() {
                            dual[row].fill(T::zero());
                            for term in &along[row] {
                                term.add(start, dual[row]);
                            }
                            update(dual[row], [norms], move |value, [norm]| weight * value / norm);
                        }
                    }
                },
            );
        });
    }

    /// With n the smoothed norm of a = K x, the Hessian of n is (I - a a' / n^2) / n: the majoriser,
    /// less its part along a.
    fn hessian(&mut self, x: &Field<T>, direction: &Field<T>, weight: f64, dual: &mut Field<T>) {
        self.curve(x, direction, weight, dual);
        let at = self.applied(x, 1.0);
        threads::each(dual.local().len(), chunks(dual), |(start, mut dual)| {
            let len = dual[0].len();
            for (group, _) in &self.groups {
                let (mut squares, mut along) = (vec![T::of(self.smoothing.powi(2)); len], vec![T::zero(); len]);
                let mut rows = vec![vec![T::zero(); len]; group.len()];
                for (row, a) in group.clone().zip(&mut rows) {
                    at[row].iter().for_each(|term| term.add(start, a));
                    update(&mut squares, [a], |total, [a]| total + a * a);
                    update(&mut along, [a, dual[row]], |total, [a, b]| total + a * b);
                }
                update(&mut along, [&squares], |along, [squares]| along / squares);
                for (row, a) in group.clone().zip(&rows) {
                    update(dual[row], [a, &along], |b, [a, along]| b - a * along);
                }
            }
        });
    }
}

/// Projects each voxel's vector onto the ball of this radius.
#[inline(always)]
fn project<T: Real>(channels: &mut [&mut [T]], radius: f64) {
    // In units of the radius, so that squares neither overflow nor vanish at any scale of data.
    let inverse = T::of(1.0 / radius);
    let shrink = move |squares: T| squares.at_least(T::one()).sqrt().recip();
    let square = move |value: T| (value * inverse) * (value * inverse);
    match channels {
        [a] => update(a, [], move |value, []| value.at_least(T::of(-radius)).at_most(T::of(radius))),
        [a, b] => a.iter_mut().zip(b.iter_mut()).for_each(|(a, b)| {
            let factor = shrink(square(*a) + square(*b));
            (*a, *b) = (*a * factor, *b * factor);
        }),
        _ => {
            let factors = &mut [T::zero(); CHUNK][..channels[0].len()];
            for channel in channels.iter() {
                update(factors, [channel], move |total, [value]| total + square(value));
            }
            update(factors, [], move |total, []| shrink(total));
            for channel in channels {
                update(channel, [factors], |value, [factor]| value * factor);
            }
        }
    }
}
