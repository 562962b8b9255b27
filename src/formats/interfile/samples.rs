//! The binary file that a header names.

use std::path::Path;

use super::Header;
use crate::error::InFile;
use crate::formats::{Array, checked_len, raw};
use crate::{Result, require};

/// Interfile's unit of offsets, to which some programs also pad a file.
const BLOCK_BYTES: u64 = 2048;

/// The samples as an array of this shape, times the header's scale.
pub fn open(header: &Header, shape: &[usize]) -> Result<Array> {
    let name = header.needed("name of data file", |header, key| Ok(header.text(key)?.map(str::to_owned)))?;
    let path = header.path.parent().unwrap_or(Path::new("")).join(name);
    header.ensure(path.is_file(), "name of data file", format!("is {}, which does not exist", path.display()))?;
    header.ensure(path != header.path, "name of data file", "is the header itself: it is a template, with no data")?;
    let sample: raw::Sample = dtype(header)?.parse()?;
    let offset = offset(header)?;
    let mut array = raw::open_at(&path, offset, shape, sample)?;
    let spare = path.metadata().reading(&path)?.len() - offset - (checked_len(shape)? * sample.size) as u64;
    require!(
        spare < BLOCK_BYTES,
        "{} has {spare} bytes more than {} describes; several frames, heads or windows each need their own file",
        path.display(),
        header.path.display()
    );
    array = array.window(&array.whole(), scale(header)?)?;
    array.name = header.path.display().to_string();
    Ok(array)
}

fn dtype(header: &Header) -> Result<String> {
    let orders = ["LITTLEENDIAN", "BIGENDIAN"];
    let order = if header.choice("imagedata byte order", &orders)? == Some(orders[0]) { '<' } else { '>' };
    let formats = ["float", "short float", "long float", "signed integer", "unsigned integer"];
    let (kind, sizes) = match header.needed("number format", |header, key| header.choice(key, &formats))? {
        "signed integer" => ('i', &["1", "2", "4", "8"][..]),
        "unsigned integer" => ('u', &["1", "2", "4", "8"][..]),
        _ => ('f', &["4", "8"][..]),
    };
    let size = header.needed("number of bytes per pixel", |header, key| header.choice(key, sizes))?;
    Ok(format!("{order}{kind}{size}"))
}

fn offset(header: &Header) -> Result<u64> {
    for (key, unit) in
        [("data offset in bytes [1]", 1), ("data offset in bytes", 1), ("data starting block", BLOCK_BYTES)]
    {
        if let Some(value) = header.number(key)? {
            header.ensure(value >= 0.0 && value.fract() == 0.0, key, "must be a whole number, and not negative")?;
            return Ok((value as u64).saturating_mul(unit));
        }
    }
    Ok(0)
}

fn scale(header: &Header) -> Result<f64> {
    let numbered = "image scaling factor [1]";
    let key = if header.text(numbered)?.is_some() { numbered } else { "image scaling factor" };
    let factors = header.list::<f64>(key)?.unwrap_or(vec![1.0]);
    header.ensure(factors.iter().all(|&factor| factor == factors[0]), key, "must be the same for every plane")?;
    // Some programs give the scale as the units, and STIR then repeats it there. Others name a unit.
    match header.text("quantification units")?.and_then(|units| units.parse::<f64>().ok()) {
        Some(units) if factors[0] == 1.0 => Ok(units),
        Some(units) if units != 1.0 && units != factors[0] => {
            Err(header.fault("quantification units", format!("disagrees with `{key}`")))
        }
        _ => Ok(factors[0]),
    }
}

/// A header for little-endian floats in the file `data_name`.
pub fn header_text(modality: super::Modality, data_name: &str, body: &str) -> String {
    let (modality, version, kind) = match modality {
        super::Modality::Pet => ("PT", "STIR6.0", "PET"),
        super::Modality::Spect => ("NM", "3.3", "Tomographic"),
    };
    format!(
        "!INTERFILE :=\n!imaging modality := {modality}\n!version of keys := {version}\n\
         name of data file := {data_name}\n!type of data := {kind}\nimagedata byte order := LITTLEENDIAN\n\
         !number format := float\n!number of bytes per pixel := 4\n{body}!END OF INTERFILE :=\n"
    )
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
