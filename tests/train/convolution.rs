//! The convolution kernels against the sums that define them.

use rand::RngExt;
use resolvent::network::Tensor;
use resolvent::network::convolution::{convolve, convolve_back, filter_gradient};
use resolvent::random::generator;
use resolvent::simd::Level;

use crate::support::relative_error;

#[test]
fn every_kernel_equals_its_direct_sum_at_every_vector_width() {
    let random = &mut generator(1, "convolution", 0);
    let mut noise = |shape| Tensor::collect(shape, std::iter::repeat_with(|| random.random_range(-1.0..1.0)));
    let cases = [
        (1, 1, 1, 1, 3),
        (3, 7, 13, 17, 3),
        (19, 5, 9, 150, 3),
        (2, 70, 50, 3, 5),
        (9, 33, 11, 40, 7),
        (6, 32, 70, 129, 3),
    ];
    for (inputs, outputs, rows, columns, side) in cases {
        let (x, y) = (noise([inputs, rows, columns]), noise([outputs, rows, columns]));
        let (filters, bias) = (noise([outputs, inputs, side * side]), noise([outputs, 1, 1]));
        let mut forward: Vec<_> = (0..y.len()).map(|entry| f64::from(bias[entry / y.plane_len()])).collect();
        let (mut back, mut gradient) = (vec![0.0; x.len()], vec![0.0; filters.len()]);
        for (weight, slope) in gradient.iter_mut().enumerate() {
            let (output, input, tap) =
                (weight / (inputs * side * side), weight / (side * side) % inputs, weight % (side * side));
            for pixel in 0..rows * columns {
                let [row, column] =
                    [pixel / columns + tap / side, pixel % columns + tap % side].map(|at| at.wrapping_sub(side / 2));
                if row < rows && column < columns {
                    let (from, to) = ((input * rows + row) * columns + column, output * rows * columns + pixel);
                    forward[to] += f64::from(filters[weight] * x[from]);
                    back[from] += f64::from(filters[weight] * y[to]);
                    *slope += f64::from(x[from] * y[to]);
                }
            }
        }
        forward.iter_mut().for_each(|value| *value = value.max(0.25 * *value));
        for level in Level::available() {
            let errors = [
                relative_error(&convolve(level, &x, &filters, Some(&bias), 0.25), &forward),
                relative_error(&convolve_back(level, &y, &filters), &back),
                relative_error(&filter_gradient(level, &x, &y, side), &gradient),
            ];
            assert!(
                errors.iter().all(|&error| error < 1e-5),
                "{level:?}, {:?} to {:?}: {errors:?}",
                x.shape(),
                y.shape()
            );
        }
    }
}
