//! IDX, the format of MNIST: two zero bytes, a type, a count of axes, their lengths and the values,
//! all big-endian.

use std::ops::Range;
use std::path::Path;

use super::raw::{Sample, flat_indices};
use super::{Array, Source, checked_len, inflated};
use crate::error::InFile;
use crate::{Result, refuse, require};

/// Whether the path is named as MNIST's files are, which have no extension.
pub fn is_named(path: &Path) -> bool {
    path.to_string_lossy().trim_end_matches(".gz").ends_with("ubyte")
}

/// The values as they are stored, which for pictures is an eighth of their size as numbers.
struct Body {
    bytes: Vec<u8>,
    shape: Vec<usize>,
    sample: Sample,
}

impl Source for Body {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let (last, size) = (region.len() - 1, self.sample.size);
        let lines = flat_indices(&region[..last], &self.shape);
        let mut values = Vec::with_capacity(lines.len() * region[last].len());
        for line in lines {
            let start = line * self.shape[last] + region[last].start;
            self.sample.decode(&self.bytes[start * size..][..region[last].len() * size], &mut values);
        }
        Ok(values)
    }
}

pub fn open(path: &Path) -> Result<Array> {
    parse(inflated(path)?).reading(path)
}

fn parse(mut bytes: Vec<u8>) -> Result<Array> {
    let [0, 0, code, axes @ 1..=8, ..] = bytes[..] else { refuse!("it does not begin as an IDX file does") };
    let sample: Sample = match code {
        0x08 => "u1",
        0x09 => "i1",
        0x0b => ">i2",
        0x0c => ">i4",
        0x0d => ">f4",
        0x0e => ">f8",
        _ => refuse!("{code:#04x} is not a type of IDX value"),
    }
    .parse()?;
    let header = 4 + 4 * usize::from(axes);
    require!(bytes.len() >= header, "it ends inside its header");
    let shape: Vec<_> = bytes[4..header].as_chunks().0.iter().map(|len| u32::from_be_bytes(*len) as usize).collect();
    let needed = header + checked_len(&shape)? * sample.size;
    require!(bytes.len() == needed, "it has {} bytes, but the shape {shape:?} needs {needed}", bytes.len());
    bytes.drain(..header);
    let mut array = Array::new(&shape, 1, Body { bytes, shape: shape.clone(), sample })?;
    array.white = (code == 0x08 && axes >= 3).then_some(255.0);
    Ok(array)
}
