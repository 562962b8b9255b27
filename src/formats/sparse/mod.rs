//! Sparse matrices, and the formats that hold them.

mod group;
mod matrix_market;
mod npz;

pub use group::read_hdf5;
pub use matrix_market::{parse_matrix_market, read_matrix_market};
pub use npz::read_npz;

use crate::{Result, refuse, require};

/// The most rows or columns.
pub const MAX_SIDE: usize = 1 << 28;

/// Compressed rows. Entries at the same place add up.
#[derive(Clone, Debug, PartialEq)]
pub struct Sparse {
    pub columns: usize,
    /// Each row's first entry, and then the count of entries.
    pub starts: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
}

impl Sparse {
    /// A matrix with no rows yet.
    pub fn new(columns: usize) -> Self {
        Self { columns, starts: vec![0], indices: Vec::new(), values: Vec::new() }
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// Adds a row from its columns and values, without the zeros.
    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        for (column, value) in entries.into_iter().filter(|entry| entry.1 != 0.0) {
            self.indices.push(column as u32);
            self.values.push(value);
        }
        self.starts.push(self.indices.len());
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        (self.starts[row]..self.starts[row + 1]).map(|entry| (self.indices[entry] as usize, self.values[entry]))
    }

    /// From rows, columns and values, in any order.
    fn from_entries([rows, columns]: [usize; 2], mut entries: Vec<(usize, usize, f64)>) -> Result<Self> {
        require_plausible([rows, columns], entries.len())?;
        for &(row, column, value) in &entries {
            require!(row < rows && column < columns, "an entry lies outside the shape {rows} x {columns}");
            require!(value.is_finite(), "it holds {value} at index [{row}, {column}]");
        }
        entries.sort_by_key(|entry| entry.0);
        let (mut matrix, mut rest) = (Self::new(columns), &entries[..]);
        for row in 0..rows {
            let len = rest.iter().take_while(|entry| entry.0 == row).count();
            matrix.push_row(rest[..len].iter().map(|entry| (entry.1, entry.2)));
            rest = &rest[len..];
        }
        Ok(matrix)
    }

    /// From SciPy's `indptr`, `indices` and `data`, which run along rows or else along columns.
    fn from_compressed(shape: &[f64], by_rows: bool, [starts, indices, values]: [Vec<f64>; 3]) -> Result<Self> {
        let shape = sides(shape)?;
        let is_whole = starts.len() - 1 == shape[usize::from(!by_rows)]
            && starts[0] == 0.0
            && starts.is_sorted()
            && [indices.len(), values.len()] == [starts[starts.len() - 1] as usize; 2];
        require!(is_whole, "its index pointers do not match its shape and its entries");
        let mut entries = Vec::with_capacity(values.len());
        for (line, &[start, end]) in starts.array_windows().enumerate() {
            entries.extend((start as usize..end as usize).map(|entry| match by_rows {
                true => (line, index(indices[entry]), values[entry]),
                false => (index(indices[entry]), line, values[entry]),
            }));
        }
        Self::from_entries(shape, entries)
    }
}

/// Refuses a shape that its entries cannot account for, as one stray index gives. Each row and
/// column costs memory, whether or not it holds anything.
pub fn require_plausible([rows, columns]: [usize; 2], entries: usize) -> Result<()> {
    let sides = 1..=MAX_SIDE;
    require!(
        sides.contains(&rows) && sides.contains(&columns),
        "the shape {rows} x {columns} is empty or past the limit of {MAX_SIDE} a side"
    );
    require!(
        rows.max(columns) >> 10 <= entries.max(1 << 10),
        "the shape {rows} x {columns} is absurd for {entries} entries"
    );
    Ok(())
}

/// An index that was read as a number. A negative one lies outside any shape.
fn index(number: f64) -> usize {
    if number >= 0.0 { number as usize } else { usize::MAX }
}

fn sides(shape: &[f64]) -> Result<[usize; 2]> {
    let [rows, columns] = *shape else { refuse!("its shape {shape:?} is not that of a matrix") };
    Ok([rows, columns].map(index))
}
