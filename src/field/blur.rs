//! Separable convolution of whole arrays, with zeros outside them.

use crate::Real;
use crate::parallel::threads;
use crate::simd::{update, vectorised};

/// A Gaussian of this standard deviation in samples, cut at four of them and summing to 1.
pub fn gaussian_kernel(deviation: f64) -> Vec<f64> {
    let reach = (4.0 * deviation).round() as isize;
    let kernel: Vec<_> =
        (-reach..=reach).map(|i| if i == 0 { 1.0 } else { (-0.5 * (i as f64 / deviation).powi(2)).exp() }).collect();
    let total: f64 = kernel.iter().sum();
    kernel.into_iter().map(|weight| weight / total).collect()
}

/// Convolves one axis of each array of this shape in `values` with a centred kernel of odd length.
pub fn convolve_axis<T: Real>(values: &mut [T], shape: &[usize], axis: usize, kernel: &[f64]) {
    let (stride, reach) = (shape[axis + 1..].iter().product::<usize>(), kernel.len() / 2);
    let period = stride * shape[axis];
    threads::each(values.len() * kernel.len(), values.chunks_mut(period * threads::CHUNK.div_ceil(period)), |laps| {
        let mut padded = vec![T::zero(); period + 2 * reach * stride];
        for lap in laps.chunks_mut(period) {
            padded[reach * stride..][..period].copy_from_slice(lap);
            lap.fill(T::zero());
            vectorised(
                #[inline(always)]
                || {
                    for (index, out) in lap.chunks_mut(2048).enumerate() {
                        for (tap, weight) in kernel.iter().rev().map(|&weight| T::of(weight)).enumerate() {
                            update(out, [&padded[index * 2048 + tap * stride..]], move |out, [value]| {
                                out + weight * value
                            });
                        }
                    }
                },
            );
        }
    });
}

/// Blurs by a Gaussian with these standard deviations in samples. It is its own transpose.
pub fn gaussian<T: Real>(values: &mut [T], shape: &[usize], deviations: &[f64]) {
    for (axis, &deviation) in
        deviations.iter().enumerate().filter(|&(axis, &deviation)| deviation > 0.0 && shape[axis] > 1)
    {
        convolve_axis(values, shape, axis, &gaussian_kernel(deviation));
    }
}
