//! Plain binary samples in row-major order, which is also the body of many other formats.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::{Array, Image, Source, checked_len};
use crate::error::InFile;
use crate::{Error, Result, refuse, require};

/// How a sample is stored. It parses from NumPy's notation: `"<f4"`, `">i2"`, `"u1"`, `"<c8"`.
#[derive(Clone, Copy)]
pub struct Sample {
    /// Bytes in one sample, with both parts of a complex one.
    pub size: usize,
    pub components: usize,
    decode: fn(&[u8], &mut Vec<f64>),
}

impl FromStr for Sample {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        macro_rules! sample {
            ($type:ty, $components:expr) => {
                Self {
                    size: size_of::<$type>() * $components,
                    components: $components,
                    decode: if text.starts_with('>') {
                        |bytes, out| {
                            out.extend(bytes.as_chunks().0.iter().map(|word| <$type>::from_be_bytes(*word) as f64))
                        }
                    } else {
                        |bytes, out| {
                            out.extend(bytes.as_chunks().0.iter().map(|word| <$type>::from_le_bytes(*word) as f64))
                        }
                    },
                }
            };
        }
        Ok(match text.trim_start_matches(['<', '>', '|', '=']) {
            "u1" | "b1" => sample!(u8, 1),
            "u2" => sample!(u16, 1),
            "u4" => sample!(u32, 1),
            "u8" => sample!(u64, 1),
            "i1" => sample!(i8, 1),
            "i2" => sample!(i16, 1),
            "i4" => sample!(i32, 1),
            "i8" => sample!(i64, 1),
            "f4" => sample!(f32, 1),
            "f8" => sample!(f64, 1),
            "c8" => sample!(f32, 2),
            "c16" => sample!(f64, 2),
            _ => refuse!("`{text}` is not a supported dtype, such as \"<f4\", \">i2\" or \"<c8\""),
        })
    }
}

impl Sample {
    /// Appends the values in `bytes` to `out`.
    pub fn decode(&self, bytes: &[u8], out: &mut Vec<f64>) {
        (self.decode)(bytes, out);
    }
}

/// The row-major index of each entry of a box, counting only the leading axes that it covers.
pub(super) fn flat_indices(region: &[Range<usize>], shape: &[usize]) -> Vec<usize> {
    let mut indices = vec![0];
    for (range, len) in region.iter().zip(shape) {
        indices = indices.iter().flat_map(|outer| range.clone().map(move |i| outer * len + i)).collect();
    }
    indices
}

struct Raw {
    file: File,
    path: PathBuf,
    offset: u64,
    shape: Vec<usize>,
    sample: Sample,
}

impl Source for Raw {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        // Whole axes at the end, and the one before them, are contiguous in the file.
        let joined = (1..region.len()).rfind(|&axis| region[axis].len() < self.shape[axis]).unwrap_or(0);
        let inner: usize = self.shape[joined + 1..].iter().product();
        let mut bytes = vec![0; region[joined].len() * inner * self.sample.size];
        let mut values = Vec::new();
        for row in flat_indices(&region[..joined], &self.shape) {
            let start = (row * self.shape[joined] + region[joined].start) * inner * self.sample.size;
            self.file.read_exact_at(&mut bytes, self.offset + start as u64).reading(&self.path)?;
            self.sample.decode(&bytes, &mut values);
        }
        Ok(values)
    }
}

/// The array that starts `offset` bytes into a file.
pub fn open_at(path: &Path, offset: u64, shape: &[usize], sample: Sample) -> Result<Array> {
    let shape = if shape.is_empty() { &[1] } else { shape };
    let file = File::open(path).reading(path)?;
    let (held, needed) =
        (file.metadata().reading(path)?.len(), offset.saturating_add((checked_len(shape)? * sample.size) as u64));
    require!(held >= needed, "{} has {held} bytes, but the shape {shape:?} needs {needed}", path.display());
    let mut array = Array::new(
        shape,
        sample.components,
        Raw { file, path: path.to_owned(), offset, shape: shape.to_vec(), sample },
    )?;
    array.name = path.display().to_string();
    array.files.push(path.to_owned());
    Ok(array)
}

/// A file that holds the array and nothing else.
pub fn open(path: &Path, shape: &[usize], sample: Sample) -> Result<Array> {
    let (held, needed) = (path.metadata().reading(path)?.len(), (checked_len(shape)? * sample.size) as u64);
    require!(held == needed, "{} has {held} bytes, but the shape {shape:?} needs {needed}", path.display());
    open_at(path, 0, shape, sample)
}

/// Writes `header`, then the array as little-endian 32-bit floats.
pub fn write_after(header: &[u8], path: &Path, array: &Array) -> Result<()> {
    let mut file = BufWriter::new(File::create(path).writing(path)?);
    file.write_all(header).writing(path)?;
    for plane in 0..array.shape()[0] {
        array
            .read_plane::<f32>(plane)?
            .iter()
            .try_for_each(|value| file.write_all(&value.to_le_bytes()))
            .writing(path)?;
    }
    file.flush().writing(path)
}

pub fn write(path: &Path, image: &Image) -> Result<()> {
    write_after(&[], path, &image.array)
}
