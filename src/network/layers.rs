//! The linear operations that networks are made of, each with its transpose.

use std::ops::Range;

use super::convolution::{convolve, convolve_back, filter_gradient};
use super::tensor::sum;
use super::{Tensor, Var};
use crate::simd::{Level, update};

impl Var {
    /// A convolution, a bias for each channel, and a leaky rectifier, which a `leak` of 1 leaves out.
    pub(super) fn convolve(&self, filters: &Self, bias: Option<&Self>, leak: f32) -> Self {
        let level = Level::current();
        let value = convolve(level, self, filters, bias.map(|bias| &bias[..]), leak);
        let nothing = Self::constant(Tensor::stale([0, 1, 1]));
        Self::derived(value, [self, filters, bias.unwrap_or(&nothing)], move |mut pulled, value, sources, sweep| {
            let [input, filters, bias] = sources;
            if leak < 1.0 {
                pulled =
                    pulled.updated([value], move |pulled, [value]| if value > 0.0 { pulled } else { leak * pulled });
            }
            let totals = pulled.planes().map(|plane| sum([plane], |[entry]| entry) as f32);
            sweep.add(bias, || Tensor::collect(bias.shape(), totals));
            sweep.add(filters, || filter_gradient(level, input, &pulled, filters.shape()[2].isqrt()));
            sweep.add(input, || convolve_back(level, &pulled, filters));
        })
    }

    pub(super) fn convolve_back(&self, filters: &Self) -> Self {
        let level = Level::current();
        Self::derived(
            convolve_back(level, self, filters),
            [self, filters],
            move |pulled, _, [output, filters], sweep| {
                sweep.add(filters, || filter_gradient(level, &pulled, output, filters.shape()[2].isqrt()));
                sweep.add(output, || convolve(level, &pulled, filters, None, 1.0));
            },
        )
    }

    /// `self + factor * other`
    pub(super) fn plus(&self, factor: f64, other: &Self) -> Self {
        let factor = factor as f32;
        let value = Tensor::map([self, other], move |[a, b]| a + factor * b);
        Self::derived(value, [self, other], move |pulled, _, [a, b], sweep| {
            sweep.add(b, || Tensor::map([&pulled], move |[pulled]| factor * pulled));
            sweep.add(a, || pulled);
        })
    }

    /// This times a `number`, which is a tensor of one entry.
    pub(super) fn times(&self, number: &Self) -> Self {
        Self::derived(self.tensor().scaled(number[0].into()), [self, number], |pulled, _, [x, number], sweep| {
            sweep.add(number, || Tensor::filled([1; 3], pulled.dot(x) as f32));
            sweep.add(x, || pulled.scaled(number[0].into()));
        })
    }

    /// The channels of several values, one after another.
    pub(super) fn stack<const N: usize>(parts: [&Self; N]) -> Self {
        let [_, rows, columns] = parts[0].shape();
        let mut value = Tensor::stale([parts.iter().map(|part| part.shape()[0]).sum(), rows, columns]);
        let mut rest = &mut *value;
        parts
            .iter()
            .for_each(|part| rest.split_off_mut(..part.len()).expect("pictures are alike").copy_from_slice(part));
        Self::derived(value, parts, |pulled, _, parts, sweep| {
            let mut first = 0;
            for part in parts {
                sweep.add(part, || cut(&pulled, first..first + part.shape()[0]));
                first += part.shape()[0];
            }
        })
    }

    pub(super) fn channels(&self, range: Range<usize>) -> Self {
        let (shape, first) = (self.shape(), range.start);
        self.linear(cut(self, range), move |pulled| {
            let mut whole = Tensor::filled(shape, 0.0);
            whole[first * pulled.plane_len()..][..pulled.len()].copy_from_slice(pulled);
            whole
        })
    }

    /// The mean of each 2 x 2 square.
    pub(super) fn halve(&self) -> Self {
        let shape = self.shape();
        self.linear(sum_squares(self).scaled(0.25), move |pulled| repeat_squares(pulled, shape).scaled(0.25))
    }

    /// Repeats each pixel over a 2 x 2 square, to the size of the picture that was halved.
    pub(super) fn double(&self, like: &Tensor) -> Self {
        self.linear(repeat_squares(self, [self.shape()[0], like.shape()[1], like.shape()[2]]), sum_squares)
    }

    /// Each channel's forward differences down and across, zero at the far edge. Filters on these
    /// ignore a constant, at the picture's edges too.
    pub(super) fn differences(&self) -> Self {
        self.linear(differences(self), differences_back)
    }

    pub(super) fn differences_back(&self) -> Self {
        self.linear(differences_back(self), differences)
    }

    fn linear(&self, value: Tensor, transpose: impl Fn(&Tensor) -> Tensor + 'static) -> Self {
        Self::derived(value, [self], move |pulled, _, [source], sweep| sweep.add(source, || transpose(&pulled)))
    }
}

fn cut(tensor: &Tensor, channels: Range<usize>) -> Tensor {
    let mut part = Tensor::stale([channels.len(), tensor.shape()[1], tensor.shape()[2]]);
    part.copy_from_slice(&tensor[channels.start * tensor.plane_len()..channels.end * tensor.plane_len()]);
    part
}

fn sum_squares(fine: &Tensor) -> Tensor {
    let [channels, rows, columns] = fine.shape();
    let mut coarse = Tensor::filled([channels, rows.div_ceil(2), columns.div_ceil(2)], 0.0);
    for (coarse, fine) in coarse.planes_mut().zip(fine.planes()) {
        for (row, fine) in fine.chunks(columns).enumerate() {
            let (coarse, (pairs, odd)) = (&mut coarse[row / 2 * columns.div_ceil(2)..], fine.as_chunks());
            coarse.iter_mut().zip(pairs).for_each(|(sum, [left, right])| *sum += left + right);
            odd.iter().for_each(|last| coarse[pairs.len()] += last);
        }
    }
    coarse
}

fn repeat_squares(coarse: &Tensor, shape: [usize; 3]) -> Tensor {
    let mut fine = Tensor::stale(shape);
    for (fine, coarse) in fine.planes_mut().zip(coarse.planes()) {
        for (row, fine) in fine.chunks_mut(shape[2]).enumerate() {
            let (coarse, (pairs, odd)) = (&coarse[row / 2 * shape[2].div_ceil(2)..], fine.as_chunks_mut());
            odd.iter_mut().for_each(|last| *last = coarse[pairs.len()]);
            pairs.iter_mut().zip(coarse).for_each(|(pair, value)| *pair = [*value; 2]);
        }
    }
    fine
}

fn differences(x: &Tensor) -> Tensor {
    let [channels, rows, columns] = x.shape();
    let mut both = Tensor::filled([2 * channels, rows, columns], 0.0);
    for (both, x) in both.chunks_mut(2 * x.plane_len()).zip(x.planes()) {
        let (down, across) = both.split_at_mut(x.len());
        update(&mut down[..x.len() - columns], [x, &x[columns..]], |_, [here, next]| next - here);
        for (across, x) in across.chunks_mut(columns).zip(x.chunks(columns)) {
            update(&mut across[..columns - 1], [x, &x[1..]], |_, [here, next]| next - here);
        }
    }
    both
}

fn differences_back(both: &Tensor) -> Tensor {
    let [channels, rows, columns] = both.shape();
    let mut x = Tensor::filled([channels / 2, rows, columns], 0.0);
    let pull = |x: &mut [f32], along: &[f32], step: usize| {
        update(&mut x[..along.len() - step], [along], |sum, [flux]| sum - flux);
        update(&mut x[step..], [along], |sum, [flux]| sum + flux);
    };
    for (x, both) in x.planes_mut().zip(both.chunks(2 * rows * columns)) {
        let (down, across) = both.split_at(x.len());
        pull(x, down, columns);
        x.chunks_mut(columns).zip(across.chunks(columns)).for_each(|(x, across)| pull(x, across, 1));
    }
    x
}
