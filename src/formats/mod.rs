//! File formats, one a file: bytes to arrays and headers, and back.

mod array;
pub mod cfl;
pub mod conll;
pub mod dxchange;
pub mod h5;
pub mod history;
pub mod idx;
pub mod interfile;
pub mod ismrmrd;
pub mod libsvm;
pub mod mat;
pub mod metaimage;
pub mod nexus;
pub mod nifti;
pub mod npy;
pub mod numbers;
pub mod png;
pub mod raw;
pub mod segy;
pub mod sparse;
mod spec;
pub mod table;
pub mod tiff;
pub mod xtekct;

use std::io::Read;
use std::path::{Path, PathBuf};

use array::require_stored;
pub use array::{Array, Source, checked_len};
pub use spec::{ArraySpec, parse_slice, split_inner};

use crate::error::InFile;
use crate::{Result, refuse};

/// A path's extension in lower case, with a compressed file's inner one: `nii.gz`.
pub fn extension(path: &Path) -> String {
    let last = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match last(path) {
        outer if outer == "gz" => last(&path.with_extension("")) + ".gz",
        outer => outer,
    }
}

/// A file's bytes, inflated if it is gzipped, as data sets for fitting often are.
fn inflated(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).reading(path)?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let mut plain = Vec::new();
    flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut plain).reading(path)?;
    Ok(plain)
}

/// A pixel's grey value: its first channel, or the luma (ITU-R BT.601) of a colour. Transparency is ignored.
fn grey(pixel: &[f64]) -> f64 {
    match pixel {
        [red, green, blue, ..] => 0.299 * red + 0.587 * green + 0.114 * blue,
        _ => pixel[0],
    }
}

/// Opens the array in a file, by its extension. `inner` names one of several in the file.
pub fn open(path: &Path, inner: Option<&str>) -> Result<Array> {
    let mut array = match extension(path).as_str() {
        "npy" => npy::open(path),
        "png" => png::open(path),
        "txt" | "dat" | "csv" | "tsv" => numbers::open(path),
        "tif" | "tiff" => tiff::open(path),
        "nii" | "nii.gz" => nifti::open(path),
        "mat" => mat::open(path, inner),
        "mha" | "mhd" => metaimage::open(path),
        "sgy" | "segy" | "su" => segy::open(path),
        "hv" => interfile::open(path),
        "cfl" | "hdr" => cfl::open(path),
        _ if idx::is_named(path) => idx::open(path),
        _ if h5::is_hdf5(path) => h5::open_array(path, inner),
        "h5" | "hdf5" | "hdf" | "nxs" => refuse!("{} is not an HDF5 file", path.display()),
        _ => refuse!(
            "{} is in no format that Resolvent knows by its extension; give a raw file as \
             {{ file = \"...\", shape = [...], dtype = \"<f4\" }}",
            path.display()
        ),
    }?;
    array.name = format!("{}{}", path.display(), inner.map_or(String::new(), |inner| format!(":{inner}")));
    array.files.push(path.to_owned());
    Ok(array)
}

/// An array on a regular grid, for export.
pub struct Image {
    /// Read it a plane at a time: it may be larger than memory.
    pub array: Array,
    pub spacing: Vec<f64>,
    /// The position of the first entry, slowest axis first.
    pub origin: Vec<f64>,
    /// Of the spacing and the origin; empty if it is not known.
    pub unit: String,
}

impl From<Array> for Image {
    /// On a grid of unit steps from zero.
    fn from(array: Array) -> Self {
        let axes = array.shape().len();
        Self { array, spacing: vec![1.0; axes], origin: vec![0.0; axes], unit: String::new() }
    }
}

/// The second file that writing `path` makes, in a format that keeps its header apart.
pub fn companion(path: &Path) -> Option<PathBuf> {
    let pairs = [("hv", "v"), ("hs", "s"), ("cfl", "hdr")];
    pairs.into_iter().find(|(named, _)| *named == extension(path)).map(|(_, other)| path.with_extension(other))
}

type Writer = fn(&Path, &Image) -> Result<()>;

/// The writer for a path's extension.
pub fn writer(path: &Path) -> Result<Writer> {
    Ok(match extension(path).as_str() {
        "npy" => npy::write,
        "png" => png::write,
        "raw" | "f32" | "bin" => raw::write,
        "txt" => numbers::write,
        "tif" | "tiff" => tiff::write,
        "nii" | "nii.gz" => nifti::write,
        "sgy" | "segy" | "su" => segy::write,
        "hv" => interfile::write,
        "cfl" => cfl::write,
        _ => refuse!("{} has no extension that Resolvent can write", path.display()),
    })
}
