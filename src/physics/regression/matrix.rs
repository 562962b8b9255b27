//! Rows of features, and their products with a table of weights that has one row a feature.

use std::ops::Range;

use super::dense::Dense;
use crate::formats::sparse::Sparse;
use crate::simd::{update, vectorised};

/// With fewer entries than this fraction, or fewer columns than this, compressed rows are faster.
const SPARSE_FRACTION: f64 = 0.25;
const NARROW: usize = 8;
/// The most outputs that a sparse kernel keeps in registers.
const STRIP: usize = 12;

pub struct Matrix(Storage);

enum Storage {
    Dense(Dense),
    /// Every index is below the count of columns. With no values, every entry is 1.
    Sparse(Sparse),
}

fn suits_dense(rows: usize, columns: usize, entries: usize) -> bool {
    columns >= NARROW && entries as f64 > SPARSE_FRACTION * rows as f64 * columns as f64
}

/// Calls `$kernel::<WIDTH, HAS_VALUES>` for a width that is known only at run time.
macro_rules! for_width {
    ($width:expr, $has_values:expr, $kernel:ident $arguments:tt) => {
        for_width!($width, $has_values, $kernel $arguments, 1 2 3 4 5 6 7 8 9 10 11 12)
    };
    ($width:expr, $has_values:expr, $kernel:ident $arguments:tt, $($known:literal)+) => {
        match ($width, $has_values) {
            $(($known, true) => $kernel::<$known, true> $arguments,
            ($known, false) => $kernel::<$known, false> $arguments,)+
            _ => unreachable!("a strip is at most STRIP wide"),
        }
    };
}

impl Matrix {
    /// Keeps the rows in whichever form is faster. No values stand for ones.
    pub fn from_sparse(mut matrix: Sparse) -> Self {
        let (rows, columns) = (matrix.rows(), matrix.columns);
        assert!(matrix.indices.iter().all(|&index| (index as usize) < columns), "an entry lies outside the matrix");
        let is_binary = matrix.values.iter().all(|&value| value == 1.0);
        if !is_binary
            && suits_dense(rows, columns, matrix.indices.len())
            && let Ok(mut dense) = Dense::with_room(rows, columns)
        {
            for row in 0..rows {
                let mut values = vec![0.0; columns];
                matrix.row(row).for_each(|(column, value)| values[column] += value);
                dense.push_rows(&values);
            }
            return Self(Storage::Dense(dense));
        }
        if is_binary {
            matrix.values = Vec::new();
        }
        Self(Storage::Sparse(matrix))
    }

    /// As [`Matrix::from_sparse`].
    pub fn from_dense(dense: Dense) -> Self {
        let entries = dense.rows().map(|row| row.iter().filter(|&&value| value != 0.0).count()).sum();
        if suits_dense(dense.rows().len(), dense.columns(), entries) {
            return Self(Storage::Dense(dense));
        }
        let mut matrix = Sparse::new(dense.columns());
        dense.rows().for_each(|row| matrix.push_row(row.iter().copied().enumerate()));
        Self::from_sparse(matrix)
    }

    pub fn rows(&self) -> usize {
        match &self.0 {
            Storage::Dense(dense) => dense.rows().len(),
            Storage::Sparse(matrix) => matrix.rows(),
        }
    }

    pub fn columns(&self) -> usize {
        match &self.0 {
            Storage::Dense(dense) => dense.columns(),
            Storage::Sparse(matrix) => matrix.columns,
        }
    }

    /// The entries that are stored for some rows.
    pub fn entries(&self, rows: Range<usize>) -> usize {
        match &self.0 {
            Storage::Dense(dense) => rows.len() * dense.columns(),
            Storage::Sparse(matrix) => matrix.starts[rows.end] - matrix.starts[rows.start],
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.0 {
            Storage::Dense(dense) => dense.rows().map(size_of_val).sum(),
            Storage::Sparse(Sparse { starts, indices, values, .. }) => {
                size_of_val(&starts[..]) + size_of_val(&indices[..]) + size_of_val(&values[..])
            }
        }
    }

    /// Each column's sum of squares.
    pub fn column_squares(&self) -> Vec<f64> {
        let mut squares = vec![0.0; self.columns()];
        match &self.0 {
            Storage::Dense(dense) => {
                dense.rows().for_each(|row| update(&mut squares, [row], |sum, [a]| sum + a * a));
            }
            Storage::Sparse(Sparse { indices, values, .. }) => {
                for (entry, &index) in indices.iter().enumerate() {
                    squares[index as usize] += values.get(entry).map_or(1.0, |a| a * a);
                }
            }
        }
        squares
    }

    /// `scores = A[rows] weights`, where both have `outputs` columns.
    pub fn multiply(&self, rows: Range<usize>, outputs: usize, weights: &[f64], scores: &mut [f64]) {
        let (weights, scores) = (&weights[..self.columns() * outputs], &mut scores[..rows.len() * outputs]);
        match &self.0 {
            Storage::Dense(dense) => dense.multiply(rows, outputs, weights, scores),
            Storage::Sparse(matrix) => {
                for first in (0..outputs).step_by(STRIP) {
                    let (width, strip) =
                        (STRIP.min(outputs - first), Strip { matrix, rows: rows.clone(), outputs, first });
                    for_width!(width, !matrix.values.is_empty(), gather(strip, weights, scores));
                }
            }
        }
    }

    /// `weights += A[rows]' scores`
    pub fn add_transposed(&self, rows: Range<usize>, outputs: usize, scores: &[f64], weights: &mut [f64]) {
        let (weights, scores) = (&mut weights[..self.columns() * outputs], &scores[..rows.len() * outputs]);
        match &self.0 {
            Storage::Dense(dense) => dense.add_transposed(rows, outputs, scores, weights),
            Storage::Sparse(matrix) => {
                for first in (0..outputs).step_by(STRIP) {
                    let (width, strip) =
                        (STRIP.min(outputs - first), Strip { matrix, rows: rows.clone(), outputs, first });
                    for_width!(width, !matrix.values.is_empty(), scatter(strip, scores, weights));
                }
            }
        }
    }
}

/// The entries of a row that one round of its loop takes.
const TURNS: usize = 4;

/// Some rows of a matrix, and the outputs from `first` on.
struct Strip<'a> {
    matrix: &'a Sparse,
    rows: Range<usize>,
    outputs: usize,
    first: usize,
}

impl Strip<'_> {
    /// Calls `visit(turn, place of the strip in the weights, value)` for each entry of a row. They
    /// take `TURNS` turns in rotation, in which the loop is unrolled.
    #[inline(always)]
    fn each_entry<const HAS_VALUES: bool>(&self, row: usize, mut visit: impl FnMut(usize, usize, f64)) {
        let entries = self.matrix.starts[row]..self.matrix.starts[row + 1];
        let values = if HAS_VALUES { &self.matrix.values[entries.clone()] } else { &[] };
        let (groups, rest) = self.matrix.indices[entries].as_chunks::<TURNS>();
        let place = |index: u32| index as usize * self.outputs + self.first;
        let value = |entry: usize| if HAS_VALUES { values[entry] } else { 1.0 };
        for (group, indices) in groups.iter().enumerate() {
            for (turn, &index) in indices.iter().enumerate() {
                visit(turn, place(index), value(group * TURNS + turn));
            }
        }
        for (entry, &index) in (groups.len() * TURNS..).zip(rest) {
            visit(0, place(index), value(entry));
        }
    }

    fn check(&self, width: usize, weights: &[f64]) {
        assert!(self.first + width <= self.outputs && weights.len() >= self.matrix.columns * self.outputs);
    }
}

fn gather<const WIDTH: usize, const HAS_VALUES: bool>(strip: Strip<'_>, weights: &[f64], scores: &mut [f64]) {
    strip.check(WIDTH, weights);
    vectorised(
        #[inline(always)]
        move || {
            for (row, scores) in strip.rows.clone().zip(scores.chunks_exact_mut(strip.outputs)) {
                // A narrow strip has a sum for each turn, or every addition would wait for the last.
                let (mut sums, chains) = ([[0.0; WIDTH]; TURNS], if WIDTH <= 2 { TURNS } else { 1 });
                strip.each_entry::<HAS_VALUES>(
                    row,
                    #[inline(always)]
                    |turn, place, value| {
                        // SAFETY: indices are below the count of columns, for which `check` found room.
                        let own = unsafe { weights.as_ptr().add(place).cast::<[f64; WIDTH]>().read() };
                        for k in 0..WIDTH {
                            sums[turn % chains][k] += value * own[k];
                        }
                    },
                );
                for (k, score) in scores[strip.first..][..WIDTH].iter_mut().enumerate() {
                    *score = sums[..chains].iter().map(|sums| sums[k]).sum();
                }
            }
        },
    );
}

fn scatter<const WIDTH: usize, const HAS_VALUES: bool>(strip: Strip<'_>, scores: &[f64], weights: &mut [f64]) {
    strip.check(WIDTH, weights);
    vectorised(
        #[inline(always)]
        move || {
            for (row, scores) in strip.rows.clone().zip(scores.chunks_exact(strip.outputs)) {
                let mut pulled = [0.0; WIDTH];
                pulled.copy_from_slice(&scores[strip.first..][..WIDTH]);
                strip.each_entry::<HAS_VALUES>(
                    row,
                    #[inline(always)]
                    |_, place, value| {
                        // SAFETY: as in `gather`.
                        let own = unsafe { &mut *weights.as_mut_ptr().add(place).cast::<[f64; WIDTH]>() };
                        for k in 0..WIDTH {
                            own[k] += value * pulled[k];
                        }
                    },
                );
            }
        },
    );
}
