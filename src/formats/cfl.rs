//! BART's pair of files: a `.hdr` that lists the dimensions, fastest first, and a `.cfl` of complex64.

use std::io::{BufWriter, Write};
use std::path::Path;

use super::{Array, Image, raw};
use crate::error::InFile;
use crate::{Error, Result, require, text};

/// BART's dimension for the coils. The three before it are space, and those after it frames.
pub const COIL_DIMENSION: usize = 3;

/// The dimensions, fastest first.
pub fn dimensions(path: &Path) -> Result<Vec<usize>> {
    let path = path.with_extension("hdr");
    let header = text::read(&path)?;
    let mut lines = header.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let is_heading = |line: &str| line.strip_prefix('#').is_some_and(|rest| rest.trim() == "Dimensions");
    let sizes = lines.by_ref().find(|line| is_heading(line)).and_then(|_| lines.next());
    sizes.and_then(|line| line.split_whitespace().map(|size| size.parse().ok()).collect()).ok_or_else(|| {
        Error::input(format!("{} is not a BART header: it needs `# Dimensions`, then a line of sizes", path.display()))
    })
}

/// The array, slowest axis first and without the dimensions of size 1.
pub fn open(path: &Path) -> Result<Array> {
    let shape: Vec<_> = dimensions(path)?.into_iter().rev().filter(|&len| len != 1).collect();
    let mut array = raw::open(&path.with_extension("cfl"), &shape, "<c8".parse()?)?;
    array.files.push(path.with_extension("hdr"));
    Ok(array)
}

pub fn write(path: &Path, image: &Image) -> Result<()> {
    write_as(path, &image.array, &image.array.shape().iter().copied().rev().collect::<Vec<_>>())
}

/// Writes the array's values in order, under these dimensions.
pub fn write_as(path: &Path, array: &Array, dimensions: &[usize]) -> Result<()> {
    require!(dimensions.len() <= 16, "BART has only 16 dimensions");
    let mut file = BufWriter::new(std::fs::File::create(path).writing(path)?);
    for plane in 0..array.shape()[0] {
        for value in array.read_plane::<f32>(plane)?.chunks(array.components()) {
            let parts = [value[0], value.get(1).copied().unwrap_or(0.0)].map(f32::to_le_bytes);
            file.write_all(parts.as_flattened()).writing(path)?;
        }
    }
    file.flush().writing(path)?;
    let (header, sizes) = (path.with_extension("hdr"), dimensions.iter().map(usize::to_string).collect::<Vec<_>>());
    std::fs::write(&header, format!("# Dimensions\n{}\n", sizes.join(" "))).writing(&header)
}
