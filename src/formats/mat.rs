//! MATLAB's `.mat`: version 5, which `save -v6` and `-v7` write, and version 7.3, which is HDF5.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use flate2::read::ZlibDecoder;
use ndarray::ArrayD;

use super::raw::Sample;
use super::{Array, Source, checked_len, h5};
use crate::error::InFile;
use crate::{Error, Result, refuse, require};

const HEADER: usize = 128;
/// The types of element that hold an array, and a compressed element.
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
/// The classes of array that are read.
const STRUCT: u32 = 2;
const NUMERIC: Range<u32> = 6..16;
const COMPLEX_FLAG: u32 = 0x800;
/// The deepest nesting of structs.
const DEPTH: usize = 16;
/// MATLAB's longest name, with its end.
const NAME_BYTES: usize = 64;

/// The numeric arrays of a file, with a struct's fields named as `scan.parameters.angles`.
pub type Variables = BTreeMap<String, Array>;

/// MATLAB stores its first axis fastest, so what is stored has the axes in reverse.
struct Reversed(Array);

impl Source for Reversed {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let stored: Vec<_> = region.iter().rev().cloned().collect();
        let shape: Vec<_> = stored.iter().map(Range::len).chain([self.0.components()]).collect();
        let values = ArrayD::from_shape_vec(shape, self.0.read_raw::<f64>(&stored)?).map_err(Error::input)?;
        let axes: Vec<_> = (0..region.len()).rev().chain([region.len()]).collect();
        Ok(values.permuted_axes(axes).iter().copied().collect())
    }
}

fn reversed(stored: Array) -> Result<Array> {
    let shape: Vec<_> = stored.shape().iter().rev().copied().collect();
    Array::new(&shape, stored.components(), Reversed(stored))
}

/// A run of version 5 elements.
struct Elements<'a> {
    bytes: &'a [u8],
    order: char,
}

impl<'a> Elements<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.bytes.split_off(..len).ok_or_else(|| Error::input("it is cut short"))
    }

    fn word(&mut self) -> Result<u32> {
        let bytes = self.take(4)?.try_into().expect("four bytes were taken");
        Ok(if self.order == '<' { u32::from_le_bytes(bytes) } else { u32::from_be_bytes(bytes) })
    }

    /// The next element's type and contents. One of up to four bytes shares a word with its length.
    fn next(&mut self) -> Result<(u32, &'a [u8])> {
        let tag = self.word()?;
        if tag >> 16 != 0 {
            return Ok((tag & 0xffff, &self.take(4)?[..(tag as usize >> 16).min(4)]));
        }
        let len = self.word()? as usize;
        let contents = self.take(len)?;
        if tag != COMPRESSED {
            self.take((len.next_multiple_of(8) - len).min(self.bytes.len()))?;
        }
        Ok((tag, contents))
    }

    /// The next element's numbers, which may be stored in a narrower type than their array's.
    fn numbers(&mut self) -> Result<Vec<f64>> {
        let (kind, bytes) = self.next()?;
        let dtypes = ["", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "", "f8", "", "", "i8", "u8"];
        let Some(dtype) = dtypes.get(kind as usize).filter(|dtype| !dtype.is_empty()) else {
            refuse!("it has an element of type {kind} where numbers belong");
        };
        let mut values = Vec::new();
        format!("{}{dtype}", self.order).parse::<Sample>()?.decode(bytes, &mut values);
        Ok(values)
    }

    /// Reads the next element, which is a variable or, given a name, a field.
    fn variable(&mut self, field: Option<&str>, depth: usize, found: &mut Variables) -> Result<()> {
        require!(depth <= DEPTH, "its structs are nested more than {DEPTH} deep");
        let (order, (kind, bytes)) = (self.order, self.next()?);
        if kind == COMPRESSED {
            // Each layer could multiply the size by a thousand.
            require!(depth == 0, "it is compressed twice over");
            let mut plain = Vec::new();
            ZlibDecoder::new(bytes).take(u32::MAX.into()).read_to_end(&mut plain).map_err(Error::input)?;
            return Elements { bytes: &plain, order }.variable(field, depth + 1, found);
        }
        if kind != MATRIX || bytes.is_empty() {
            return Ok(());
        }
        let mut parts = Elements { bytes, order };
        let flags = parts.numbers()?.first().map_or(0, |&flags| flags as u32);
        if flags & 0xff != STRUCT && !NUMERIC.contains(&(flags & 0xff)) {
            return Ok(());
        }
        let shape: Vec<_> = parts.numbers()?.iter().rev().map(|&len| len as usize).collect();
        let own_name = String::from_utf8_lossy(parts.next()?.1);
        let name = field.unwrap_or(&own_name);
        require!(name.len() <= DEPTH * NAME_BYTES, "it has a name of {} bytes", name.len());
        if flags & 0xff == STRUCT {
            let width = parts.numbers()?.first().map_or(1, |&width| (width as usize).max(1));
            for field in parts.next()?.1.chunks(width).filter(|_| shape.iter().all(|&len| len == 1)) {
                let field = format!("{name}.{}", String::from_utf8_lossy(field).trim_end_matches('\0'));
                parts.variable(Some(&field), depth + 1, found)?;
            }
        } else if !shape.contains(&0) && !shape.is_empty() && !name.is_empty() {
            let (mut values, components) = (parts.numbers()?, if flags & COMPLEX_FLAG == 0 { 1 } else { 2 });
            if components == 2 {
                values = values.into_iter().zip(parts.numbers()?).flat_map(<[f64; 2]>::from).collect();
            }
            require!(values.len() == checked_len(&shape)? * components, "{name} does not fill its shape");
            found.insert(name.to_owned(), reversed(Array::from_values(&shape, components, values)?)?);
        }
        Ok(())
    }
}

fn version_5(bytes: &[u8], found: &mut Variables) -> Result<()> {
    let order = match bytes.get(HEADER - 2..HEADER) {
        Some(b"IM") => '<',
        Some(b"MI") => '>',
        _ => refuse!("it is not a MAT file of version 5 or later; save it with -v7"),
    };
    let mut elements = Elements { bytes: &bytes[HEADER..], order };
    while !elements.bytes.is_empty() {
        elements.variable(None, 0, found)?;
    }
    Ok(())
}

pub fn variables(path: &Path) -> Result<Variables> {
    let mut found = Variables::new();
    if h5::is_hdf5(path) {
        for (name, dataset) in h5::datasets(&*h5::open(path)?) {
            let is_text = h5::text_attribute(&dataset, "MATLAB_class").is_some_and(|class| class == "char");
            if !(name.starts_with("/#") || is_text || dataset.attr("MATLAB_empty").is_ok())
                && let Ok(stored) = h5::array(dataset)
            {
                found.insert(name[1..].replace('/', "."), reversed(stored)?);
            }
        }
    } else {
        version_5(&std::fs::read(path).reading(path)?, &mut found).reading(path)?;
    }
    found.iter_mut().for_each(|(name, array)| array.name = format!("{}:{name}", path.display()));
    Ok(found)
}

/// The variable `inner`, in the shape that MATLAB shows; with none named, the only one.
pub fn open(path: &Path, inner: Option<&str>) -> Result<Array> {
    let mut found = variables(path)?;
    let listed = found.keys().take(12).cloned().collect::<Vec<_>>().join(", ");
    let chosen = match inner {
        Some(name) => found.remove(&name.trim_start_matches('/').replace('/', ".")),
        None if found.len() == 1 => found.into_values().next(),
        None => refuse!("say which variable to read, as in \"{}:name\"; its numeric ones are {listed}", path.display()),
    };
    let name = inner.unwrap_or_default();
    chosen.ok_or_else(|| Error::input(format!("{} has no numeric variable {name}; it holds {listed}", path.display())))
}
