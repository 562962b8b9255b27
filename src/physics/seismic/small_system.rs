//! Normal equations of a few unknowns.

/// Solves `matrix` x = `values` in place, for a symmetric positive definite matrix in row-major order.
pub fn solve(matrix: &mut [f64], values: &mut [f64]) {
    let order = values.len();
    for k in 0..order {
        for i in (0..order).filter(|&i| i != k) {
            let factor = matrix[i * order + k] / matrix[k * order + k];
            (k..order).for_each(|j| matrix[i * order + j] -= factor * matrix[k * order + j]);
            values[i] -= factor * values[k];
        }
    }
    (0..order).for_each(|k| values[k] /= matrix[k * order + k]);
}
