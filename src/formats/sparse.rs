//! Sparse matrices: Matrix Market, SciPy's `.npz`, and HDF5 groups of compressed rows or columns.

use std::io::Read;
use std::path::Path;

use npyz::DType;

use super::table::{lines, read_text};
use super::{h5, npy, raw};
use crate::error::InFile;
use crate::{Error, Result, refuse, require};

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
        for (line, span) in starts.windows(2).enumerate() {
            entries.extend((span[0] as usize..span[1] as usize).map(|entry| match by_rows {
                true => (line, index(indices[entry]), values[entry]),
                false => (index(indices[entry]), line, values[entry]),
            }));
        }
        Self::from_entries(shape, entries)
    }

    /// Fills an HDF5 group as AnnData does.
    pub fn write(&self, group: &hdf5::Group) -> Result<()> {
        h5::set_text(group, "encoding-type", "csr_matrix")?;
        h5::set_list(group, "shape", &[self.rows(), self.columns])?;
        h5::write(group, "indptr", &[self.starts.len()], &self.starts)?;
        h5::write(group, "indices", &[self.indices.len()], &self.indices)?;
        h5::write(group, "data", &[self.values.len()], &self.values).map(drop)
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

pub fn read_matrix_market(path: &Path) -> Result<Sparse> {
    parse_matrix_market(&read_text(path)?).reading(path)
}

pub fn parse_matrix_market(text: &str) -> Result<Sparse> {
    let banner = text.trim_start().lines().next().unwrap_or_default().to_lowercase();
    let ["%%matrixmarket", "matrix", layout @ ("coordinate" | "array"), field, symmetry] =
        banner.split_whitespace().collect::<Vec<_>>()[..]
    else {
        refuse!("its first line must be like `%%MatrixMarket matrix coordinate real general`");
    };
    require!(matches!(field, "real" | "double" | "integer" | "pattern"), "it is {field}, but the matrix must be real");
    let mirror = match symmetry {
        "general" => 0.0,
        "symmetric" => 1.0,
        "skew-symmetric" => -1.0,
        _ => refuse!("`{symmetry}` is not a symmetry of a real matrix"),
    };
    let is_dense = layout == "array";
    let mut body = lines(text).filter(|(line, _)| !line.trim().is_empty() && !line.trim_start().starts_with('%'));
    let numbers = |(line, number): (&str, usize), count: usize, whole: usize| {
        let read: Option<Vec<f64>> = line.split_whitespace().map(|word| word.parse().ok()).collect();
        read.filter(|read| read.len() == count && read[..whole].iter().all(|value| value.fract() == 0.0))
            .ok_or_else(|| Error::input(format!("line {number} must hold {count} numbers, {whole} of them whole")))
    };
    let size_len = if is_dense { 2 } else { 3 };
    let size = numbers(body.next().ok_or_else(|| Error::input("it has no line of sizes"))?, size_len, size_len)?;
    let [rows, columns] = sides(&size[..2])?;
    require!(mirror == 0.0 || rows == columns, "it is {symmetry} but not square");
    // A dense matrix comes column by column, and a symmetric one only from the diagonal down.
    let top = |column: usize| if mirror == 0.0 { 0 } else { column + usize::from(mirror < 0.0) };
    let promised = match is_dense {
        true if mirror == 0.0 => size[0] * size[1],
        true => size[0] * (size[0] + mirror) / 2.0,
        false => size[2],
    };
    let held = body.clone().count();
    require!(held as f64 == promised, "it promises {promised} entries, but holds {held}");
    let mut places = (0..columns).flat_map(|column| (top(column)..rows).map(move |row| (row, column)));
    let mut entries = Vec::new();
    for line in body {
        let ((row, column), value) = if is_dense {
            (places.next().unwrap_or_default(), numbers(line, 1, 0)?[0])
        } else {
            let read = numbers(line, if field == "pattern" { 2 } else { 3 }, 2)?;
            let (row, column) = (index(read[0] - 1.0), index(read[1] - 1.0));
            require!(
                row < rows && column < columns,
                "line {} lies outside the shape {rows} x {columns}; indices count from 1",
                line.1
            );
            ((row, column), read.get(2).copied().unwrap_or(1.0))
        };
        entries.push((row, column, value));
        entries.extend((mirror != 0.0 && row != column).then_some((column, row, mirror * value)));
    }
    Sparse::from_entries([rows, columns], entries)
}

/// A file that `scipy.sparse.save_npz` wrote, in CSR, CSC or COO form.
pub fn read_npz(path: &Path) -> Result<Sparse> {
    let mut archive = zip::ZipArchive::new(std::fs::File::open(path).reading(path)?).reading(path)?;
    let mut member = |name: &str| -> Result<(DType, Vec<u8>)> {
        let Ok(mut file) = archive.by_name(&format!("{name}.npy")) else {
            refuse!("it has no `{name}`, so scipy.sparse.save_npz did not write it; save a dense matrix as .npy");
        };
        let (header, mut bytes) = (npy::header(&mut file)?, Vec::new());
        file.read_to_end(&mut bytes)?;
        Ok((header.dtype(), bytes))
    };
    let mut read = || {
        let form: String = member("format")?.1.into_iter().filter(|&byte| byte != 0).map(char::from).collect();
        let mut numbers = |name: &str| {
            let (DType::Plain(dtype), bytes) = member(name)? else { refuse!("its `{name}` holds records") };
            let (sample, mut values) = (dtype.to_string().parse::<raw::Sample>()?, Vec::new());
            require!(sample.components == 1, "it is complex, but the matrix must be real");
            sample.decode(&bytes, &mut values);
            require!(name != "indptr" || !values.is_empty(), "its index pointers are empty");
            Ok(values)
        };
        let shape = numbers("shape")?;
        match form.as_str() {
            "csr" | "csc" => Sparse::from_compressed(
                &shape,
                form == "csr",
                [numbers("indptr")?, numbers("indices")?, numbers("data")?],
            ),
            "coo" => {
                let [rows, columns, values] = [numbers("row")?, numbers("col")?, numbers("data")?];
                require!(
                    [rows.len(), columns.len()] == [values.len(); 2],
                    "its rows, columns and values differ in length"
                );
                let entries = (0..values.len()).map(|i| (index(rows[i]), index(columns[i]), values[i]));
                Sparse::from_entries(sides(&shape)?, entries.collect())
            }
            _ => refuse!("it is in {form} form; save matrix.tocsr() instead"),
        }
    };
    read().reading(path)
}

/// The matrix in the group `inner`, or else at the root or in the only group that holds one, as
/// AnnData, h5sparse and MATLAB 7.3 store them. `None` if there is no such group.
pub fn read_hdf5(path: &Path, inner: Option<&str>) -> Result<Option<Sparse>> {
    let file = h5::open(path)?;
    let mut groups = match inner {
        Some(name) => file.group(name).into_iter().collect(),
        None => [file.group("/").into_iter().collect(), file.groups().unwrap_or_default()].concat(),
    };
    groups.retain(|group| group.link_exists("indptr") || group.link_exists("jc"));
    match &groups[..] {
        [] => Ok(None),
        [group] => read_group(group).reading(path).map(Some),
        [first, ..] => refuse!("say which matrix to read, as in \"{}:{}\"", path.display(), first.name()),
    }
}

fn read_group(group: &hdf5::Group) -> Result<Sparse> {
    let list = |name: &str| {
        let dataset = group.dataset(name).map_err(|_| Error::input(format!("{} has no `{name}`", group.name())))?;
        h5::array(dataset)?.read_list()
    };
    if let Some(rows) = h5::number_attribute(group, "MATLAB_sparse") {
        let parts = [list("jc")?, list("ir")?, list("data")?];
        return Sparse::from_compressed(&[rows, parts[0].len() as f64 - 1.0], false, parts);
    }
    let stated = ["shape", "h5sparse_shape"].iter().find_map(|name| group.attr(name).ok()?.read_raw::<f64>().ok());
    let (shape, parts) =
        (stated.map_or_else(|| list("shape"), Ok)?, [list("indptr")?, list("indices")?, list("data")?]);
    let [rows, columns] = sides(&shape)?;
    let form = ["encoding-type", "h5sparse_format", "format"].iter().find_map(|name| h5::text_attribute(group, name));
    require!(
        form.is_some() || rows != columns,
        "{} is square, so it needs the attribute `format`, \"csr\" or \"csc\"",
        group.name()
    );
    Sparse::from_compressed(&shape, form.map_or(parts[0].len() - 1 == rows, |form| form.starts_with("csr")), parts)
}
