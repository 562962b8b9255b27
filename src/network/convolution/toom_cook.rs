//! Toom and Cook's short convolution, down the columns of a picture (Lavin and Gray, 2016).
//!
//! Eight rows and a filter of k taps give 9 - k rows of output. Taken as polynomials at the points
//! 0, 1, -1, 2, -2, 1/2, -1/2 and infinity, that needs 8 products in place of k (9 - k): 2.25 times
//! fewer for 3 taps and 2.5 for 5. Whole rows are combined, so no lane moves. Doing the same along
//! the rows would need shuffles, and cost another digit of precision.

use crate::simd::{Floats, Simd};

pub const POINTS: usize = 8;

/// The rows of output that eight rows of input give.
pub const fn rows_made(taps: usize) -> usize {
    POINTS + 1 - taps
}

/// What tap `tap` of `taps` adds to the filter's value at a point, with the interpolation's divisor.
pub fn tap_factor(point: usize, tap: usize, taps: usize) -> f32 {
    const FINITE: [(f32, f32); POINTS - 1] =
        [(0.0, 1.0), (1.0, -4.5), (-1.0, -4.5), (2.0, 90.0), (-2.0, 90.0), (0.5, 1.40625), (-0.5, 1.40625)];
    FINITE.get(point).map_or(f32::from(tap + 1 == taps), |(at, divisor)| at.powi(tap as i32) / divisor)
}

/// Eight rows of input, at the points.
#[inline(always)]
pub fn from_input<S: Simd>(simd: S, d: [S::Floats; POINTS]) -> [S::Floats; POINTS] {
    let even = [
        d[4].neg_mul_add(simd.splat(4.25), d[2] + d[6]),
        d[4].neg_mul_add(simd.splat(1.25), d[2].mul_add(simd.splat(0.25), d[6])),
        d[4].neg_mul_add(simd.splat(5.0), d[2].mul_add(simd.splat(4.0), d[6])),
    ];
    let middle = d[3] * simd.splat(-2.5);
    let odd = [
        d[3].neg_mul_add(simd.splat(4.25), d[1] + d[5]),
        d[5].mul_add(simd.splat(2.0), d[1].mul_add(simd.splat(0.5), middle)),
        d[5].mul_add(simd.splat(0.5), d[1].mul_add(simd.splat(2.0), middle)),
    ];
    [
        (d[4] - d[2]).mul_add(simd.splat(5.25), d[0] - d[6]),
        even[0] + odd[0],
        even[0] - odd[0],
        even[1] + odd[1],
        even[1] - odd[1],
        even[2] + odd[2],
        even[2] - odd[2],
        (d[3] - d[5]).mul_add(simd.splat(5.25), d[7] - d[1]),
    ]
}

/// Row `row` of the `rows` of output, from the products at the points.
#[inline(always)]
pub fn to_output<S: Simd>(simd: S, m: &[S::Floats; POINTS], row: usize, rows: usize) -> S::Floats {
    let pairs =
        if row % 2 == 1 { [m[1] - m[2], m[3] - m[4], m[5] - m[6]] } else { [m[1] + m[2], m[3] + m[4], m[5] + m[6]] };
    let power = (1 << row) as f32;
    let sum = pairs[2].mul_add(simd.splat(1.0 / power), pairs[1].mul_add(simd.splat(power), pairs[0]));
    match row {
        0 => sum + m[0],
        _ if row + 1 == rows => sum + m[7],
        _ => sum,
    }
}

/// The transpose of [`to_output`], for the first `rows` of `d`; the others must be zero.
#[inline(always)]
pub fn from_output<S: Simd>(simd: S, d: [S::Floats; POINTS], rows: usize) -> [S::Floats; POINTS] {
    let mut points = [d[0], d[0], d[0], d[0], d[0], d[0], d[0], d[rows - 1]];
    for (pair, at) in [1.0, 2.0, 0.5].into_iter().enumerate() {
        let square = simd.splat(at * at);
        let even = d[4].mul_add(square, d[2]).mul_add(square, d[0]);
        let odd = d[5].mul_add(square, d[3]).mul_add(square, d[1]) * simd.splat(at);
        (points[2 * pair + 1], points[2 * pair + 2]) = (even + odd, even - odd);
    }
    points
}
