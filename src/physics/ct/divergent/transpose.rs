//! Transposing a matrix, a square of vectors at a time.

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use crate::simd::{Kernel, MAX_LANES, Simd};

/// `to += from'`. Both have contiguous rows.
pub struct AddTransposed<'a, 'b> {
    pub from: ArrayView2<'a, f32>,
    pub to: ArrayViewMut2<'b, f32>,
}

/// The matrix at the start of `values`, whose rows are `stride` apart.
pub fn matrix(values: &[f32], shape: [usize; 2], stride: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape(shape.strides([stride, 1]), values).expect("the buffer holds the matrix")
}

pub fn matrix_mut(values: &mut [f32], shape: [usize; 2], stride: usize) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape(shape.strides([stride, 1]), values).expect("the buffer holds the matrix")
}

impl Kernel for AddTransposed<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let (rows, columns) = self.from.dim();
        assert_eq!(self.to.dim(), (columns, rows));
        let (whole_rows, whole_columns) = (rows - rows % S::LANES, columns - columns % S::LANES);
        for row in (0..whole_rows).step_by(S::LANES) {
            for column in (0..whole_columns).step_by(S::LANES) {
                assert!(self.from.strides()[1] == 1 && self.to.strides()[1] == 1);
                let (from, to) = (self.from.strides()[0], self.to.strides()[0]);
                let mut square = [simd.splat(0.0); MAX_LANES];
                for (i, vector) in square[..S::LANES].iter_mut().enumerate() {
                    // SAFETY: the square lies inside the matrix, whose rows are contiguous.
                    *vector = unsafe { simd.read(self.from.as_ptr().offset((row + i) as isize * from).add(column)) };
                }
                simd.transpose(&mut square);
                for (i, &vector) in square[..S::LANES].iter().enumerate() {
                    // SAFETY: as above, for the transposed square.
                    unsafe {
                        let target = self.to.as_mut_ptr().offset((column + i) as isize * to).add(row);
                        simd.write(target, simd.read(target) + vector);
                    }
                }
            }
        }
        for row in 0..rows {
            for column in if row < whole_rows { whole_columns } else { 0 }..columns {
                self.to[[column, row]] += self.from[[row, column]];
            }
        }
    }
}
