//! NumPy's `.npy`.

use std::fs::File;
use std::io::{BufWriter, Read, Seek};
use std::path::Path;

use npyz::{AutoSerialize, DType, NpyHeader, Order, WriteOptions, WriterBuilder};
use num_complex::Complex64;

use super::{Array, Image, raw};
use crate::error::InFile;
use crate::{Result, refuse, require};

/// NumPy's own limit.
const MAX_HEADER: usize = 10_000;
/// A header of plain numbers has two. The time to parse one doubles with each that is nested.
const MAX_BRACKETS: usize = 6;

/// Reads up to the first value. The library allocates and recurses as far as a header asks it to.
pub(super) fn header(file: &mut dyn Read) -> Result<NpyHeader> {
    let mut start = Vec::new();
    file.take(12).read_to_end(&mut start)?;
    let end = match start.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, low, high, _, _]) => 10 + usize::from(u16::from_le_bytes([low, high])),
        Some(&[_, _, a, b, c, d]) => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => refuse!("it does not begin as a NumPy file does"),
    };
    require!(end <= MAX_HEADER, "it claims a header of {end} bytes, past the limit of {MAX_HEADER}");
    file.take(end.saturating_sub(start.len()) as u64).read_to_end(&mut start)?;
    let brackets = start.iter().skip(10).filter(|byte| b"([{".contains(byte)).count();
    require!(brackets <= MAX_BRACKETS, "it holds records, not plain numbers");
    Ok(NpyHeader::from_reader(&start[..])?)
}

pub fn open(path: &Path) -> Result<Array> {
    let mut file = File::open(path).reading(path)?;
    let header = header(&mut file).reading(path)?;
    let DType::Plain(dtype) = header.dtype() else {
        refuse!("{} holds records, not plain numbers", path.display());
    };
    let sample = dtype.to_string().parse::<raw::Sample>().reading(path)?;
    let mut shape: Vec<_> = header.shape().iter().map(|&len| len as usize).collect();
    let offset = file.stream_position().reading(path)?;
    if header.order() == Order::C {
        return raw::open_at(path, offset, &shape, sample);
    }
    shape.reverse();
    raw::open_at(path, offset, &shape, sample)?.transposed()
}

/// Writes double precision, which holds a result of either precision exactly.
pub fn write(path: &Path, image: &Image) -> Result<()> {
    match image.array.components() {
        1 => write_as::<f64>(path, &image.array),
        _ => write_as::<Complex64>(path, &image.array),
    }
}

fn write_as<V: AutoSerialize + bytemuck::Pod>(path: &Path, array: &Array) -> Result<()> {
    let shape: Vec<_> = array.shape().iter().map(|&len| len as u64).collect();
    let file = BufWriter::new(File::create(path).writing(path)?);
    let mut writer = WriteOptions::<V>::new().default_dtype().shape(&shape).writer(file).begin_nd().writing(path)?;
    for plane in 0..array.shape()[0] {
        writer.extend(bytemuck::cast_slice::<f64, V>(&array.read_plane(plane)?).iter().copied()).writing(path)?;
    }
    writer.finish().writing(path)
}
