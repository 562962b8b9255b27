//! The structural similarity index (Wang, Bovik, Sheikh and Simoncelli, 2004), with scikit-image's
//! defaults: a uniform window of 7, sample covariances, and only windows that lie wholly inside.

use crate::Real;
use crate::field::Grid;
use crate::simd::{update, vectorised};

const WINDOW: usize = 7;

/// The mean index between two pictures of the result's shape, of which this rank has its slab.
/// `inside` selects windows by their centre. An axis shorter than the window is not averaged over.
pub fn ssim<T: Real>(grid: &Grid, x: &[T], reference: &[T], range: f64, inside: Option<&[bool]>) -> f64 {
    let shape = grid.visible_shape();
    let widths: Vec<_> = shape.iter().map(|&len| if len >= WINDOW { WINDOW } else { 1 }).collect();
    let (held, plane_len) = (grid.visible_region()[0].clone(), shape[1..].iter().product::<usize>());
    let windows = held.end.min(shape[0] + 1 - widths[0]).saturating_sub(held.start);
    let extend = |values: &[T]| with_following_planes(grid, values, plane_len, widths[0] - 1);
    let (x, reference) = (extend(x), extend(reference));
    let inside = inside.map(|inside| extend(&inside.iter().map(|&flag| T::of(f64::from(flag))).collect::<Vec<_>>()));

    // Sums run on past the end of a row; `corners` are the windows for which they do not.
    let strides: Vec<usize> = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
    let corners: Vec<_> = (0..plane_len)
        .filter(|i| (1..shape.len()).all(|axis| i / strides[axis] % shape[axis] + widths[axis] <= shape[axis]))
        .collect();
    let to_centre: usize = strides.iter().zip(&widths).map(|(stride, width)| stride * (width / 2)).sum();
    let size = widths.iter().product::<usize>() as f64;
    let (c1, c2, unbiased) = ((0.01 * range).powi(2), (0.03 * range).powi(2), size / (size - 1.0).max(1.0));

    let mut sums: [Vec<f64>; 5] = std::array::from_fn(|_| vec![0.0; plane_len]);
    let (mut copy, mut totals) = (vec![0.0; plane_len], [0.0; 2]);
    for first in 0..windows {
        vectorised(
            #[inline(always)]
            || {
                sums.iter_mut().for_each(|sum| sum.fill(0.0));
                for plane in first..first + widths[0] {
                    let [a, b, aa, bb, ab] = sums.each_mut().map(|sum| &mut sum[..plane_len]);
                    let planes = [&x, &reference].map(|values| &values[plane * plane_len..][..plane_len]);
                    for i in 0..plane_len {
                        let (u, v) = (planes[0][i].wide(), planes[1][i].wide());
                        (a[i], b[i], aa[i], bb[i], ab[i]) =
                            (a[i] + u, b[i] + v, aa[i] + u * u, bb[i] + v * v, ab[i] + u * v);
                    }
                }
                for (sum, axis) in (0..5).flat_map(|sum| (1..shape.len()).map(move |axis| (sum, axis))) {
                    copy.copy_from_slice(&sums[sum]);
                    for shift in (1..widths[axis]).map(|tap| tap * strides[axis]) {
                        update(&mut sums[sum][..plane_len - shift], [&copy[shift..]], |sum, [term]| sum + term);
                    }
                }
            },
        );
        for &corner in corners.iter().filter(|&&corner| {
            inside.as_ref().is_none_or(|inside| inside[first * plane_len + corner + to_centre] != T::zero())
        }) {
            let [a, b, aa, bb, ab] = std::array::from_fn(|sum| sums[sum][corner] * (1.0 / size));
            let (variances, covariance) = (unbiased * (aa - a * a + bb - b * b), unbiased * (ab - a * b));
            totals[0] += (2.0 * a * b + c1) * (2.0 * covariance + c2) / ((a * a + b * b + c1) * (variances + c2));
            totals[1] += 1.0;
        }
    }
    grid.comm.sum_all(&mut totals);
    totals[0] / totals[1]
}

/// A slab with the `count` planes after it, passed down the ranks one at a time as slabs may be thin.
fn with_following_planes<T: Real>(grid: &Grid, values: &[T], plane_len: usize, count: usize) -> Vec<T> {
    let (before, after) = grid.neighbours();
    let mut extended = [values, &vec![T::zero(); count * plane_len]].concat();
    for plane in (0..count).filter(|_| before.is_some() || after.is_some()) {
        let (known, rest) = extended.split_at_mut(values.len() + plane * plane_len);
        // A slab that lies wholly in the margin has nothing to pass on, and none needs it.
        let blank = vec![T::zero(); if values.is_empty() { plane_len } else { 0 }];
        let outgoing = known.get(plane * plane_len..(plane + 1) * plane_len).unwrap_or(&blank);
        grid.comm.shift(before, outgoing, after, &mut rest[..plane_len]);
    }
    extended
}
