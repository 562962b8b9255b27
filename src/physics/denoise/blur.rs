//! Convolution of a picture that is mirrored at its edges, and its exact transpose.

use std::ops::Range;

use crate::Real;
use crate::field::blur::gaussian_kernel;
use crate::parallel::threads;
use crate::simd::{update, vectorised};

/// A kernel with its shape, centred on entry `len / 2` of each axis.
type Kernel = (Vec<usize>, Vec<f64>);

/// Kernels applied one after another, to a picture of a given shape.
pub struct Blur {
    shape: Vec<usize>,
    /// How far each axis is padded.
    reach: Vec<usize>,
    /// Each kernel as (shift in the padded picture, weight).
    stages: Vec<Vec<(isize, f64)>>,
}

impl Blur {
    /// Standard deviations are in pixels.
    pub fn gaussian(shape: &[usize], deviations: &[f64]) -> Self {
        let along = |(axis, &deviation): (usize, &f64)| {
            let kernel = gaussian_kernel(deviation);
            ((0..shape.len()).map(|other| if other == axis { kernel.len() } else { 1 }).collect(), kernel)
        };
        Self::new(shape, &deviations.iter().enumerate().map(along).collect::<Vec<_>>())
    }

    pub fn new(shape: &[usize], kernels: &[Kernel]) -> Self {
        let reach: Vec<usize> =
            (0..shape.len()).map(|axis| kernels.iter().map(|(lens, _)| lens[axis] / 2).sum()).collect();
        let taps = |(lens, weights): &Kernel| {
            let shift = |mut index: usize| {
                let (mut shift, mut stride) = (0, 1);
                for axis in (0..shape.len()).rev() {
                    shift += stride * ((lens[axis] / 2) as isize - (index % lens[axis]) as isize);
                    (index, stride) = (index / lens[axis], stride * (shape[axis] + 2 * reach[axis]) as isize);
                }
                shift
            };
            weights
                .iter()
                .enumerate()
                .filter(|(_, weight)| **weight != 0.0)
                .map(|(index, &weight)| (shift(index), weight))
                .collect()
        };
        Self { shape: shape.to_vec(), stages: kernels.iter().map(taps).collect(), reach }
    }

    /// The l2 norm of the whole kernel, if its stages act on different axes.
    pub fn norm(&self) -> f64 {
        self.stages.iter().map(|taps| taps.iter().map(|tap| tap.1.powi(2)).sum::<f64>().sqrt()).product()
    }

    /// For each entry of the padded box around `planes`: the pixel that it mirrors, and whether it
    /// is that pixel itself and lies in `planes`.
    fn padded(&self, planes: Range<usize>) -> Vec<(usize, bool)> {
        let mut entries = vec![(0, true)];
        for (axis, (&len, &reach)) in self.shape.iter().zip(&self.reach).enumerate() {
            let own = if axis == 0 { planes.clone() } else { 0..len };
            let mirror = |i: usize| {
                let folded = (i + 2 * len * reach - reach) % (2 * len);
                (folded.min(2 * len - 1 - folded), (own.start + reach..own.end + reach).contains(&i))
            };
            let line: Vec<_> = (own.start..own.end + 2 * reach).map(mirror).collect();
            entries = entries
                .iter()
                .flat_map(|&(outer, is_own)| {
                    line.iter().map(move |&(i, is_inner)| (outer * len + i, is_own && is_inner))
                })
                .collect();
        }
        entries
    }

    fn convolve<T: Real>(&self, mut values: Vec<T>, sign: isize) -> Vec<T> {
        for taps in &self.stages {
            let mut out = vec![T::zero(); values.len()];
            threads::each_chunk(&mut out, |start, chunk| {
                vectorised(
                    #[inline(always)]
                    || {
                        for &(shift, weight) in taps {
                            let (first, weight) = (start as isize + sign * shift, T::of(weight));
                            let source = values.get(first.max(0) as usize..).unwrap_or_default();
                            let target = chunk.get_mut((-first).max(0) as usize..).unwrap_or_default();
                            let len = source.len().min(target.len());
                            update(&mut target[..len], [source], move |out, [value]| out + weight * value);
                        }
                    },
                );
            });
            values = out;
        }
        values
    }

    /// `out` is these planes of the blurred `x`.
    pub fn forward<T: Real>(&self, x: &[T], planes: Range<usize>, out: &mut [T]) {
        let entries = self.padded(planes);
        let blurred = self.convolve(entries.iter().map(|&(pixel, _)| x[pixel]).collect(), 1);
        let own = entries.iter().zip(blurred).filter(|((_, is_own), _)| *is_own);
        out.iter_mut().zip(own).for_each(|(out, (_, value))| *out = value);
    }

    pub fn adjoint<T: Real>(&self, planes: Range<usize>, values: &[T], out: &mut [T]) {
        let (entries, mut values) = (self.padded(planes), values.iter().copied());
        let spread =
            entries.iter().map(|&(_, is_own)| if is_own { values.next().unwrap_or_default() } else { T::zero() });
        entries.iter().zip(self.convolve(spread.collect(), -1)).for_each(|(&(pixel, _), value)| out[pixel] += value);
    }
}
