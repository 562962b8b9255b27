//! Matrix Market text, as coordinates or as a dense array.

use std::path::Path;

use super::{Sparse, index, sides};
use crate::error::InFile;
use crate::formats::table::{lines, read_text};
use crate::{Error, Result, refuse, require};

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
