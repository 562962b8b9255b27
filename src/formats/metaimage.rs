//! ITK's MetaImage: a text header, with the samples after it (`.mha`) or in a file of their own (`.mhd`).

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use flate2::bufread::ZlibDecoder;

use super::raw::{self, Sample};
use super::{Array, checked_len};
use crate::error::InFile;
use crate::{Error, Result, refuse, require, text};

const MAX_HEADER: u64 = 1 << 20;
const DTYPES: [(&str, &str); 12] = [
    ("MET_UCHAR", "u1"),
    ("MET_CHAR", "i1"),
    ("MET_USHORT", "u2"),
    ("MET_SHORT", "i2"),
    ("MET_UINT", "u4"),
    ("MET_INT", "i4"),
    ("MET_ULONG", "u4"),
    ("MET_LONG", "i4"),
    ("MET_ULONG_LONG", "u8"),
    ("MET_LONG_LONG", "i8"),
    ("MET_FLOAT", "f4"),
    ("MET_DOUBLE", "f8"),
];

/// The keys, and the header's length. `ElementDataFile` ends it.
fn header(path: &Path) -> Result<(BTreeMap<String, String>, u64)> {
    let (mut bytes, mut keys, mut len) = (Vec::new(), BTreeMap::new(), 0);
    File::open(path).reading(path)?.take(MAX_HEADER).read_to_end(&mut bytes).reading(path)?;
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        len += line.len() as u64;
        if let Some((key, value)) = text::decode(line).split_once('=') {
            keys.insert(key.trim().to_owned(), value.trim().to_owned());
            if key.trim() == "ElementDataFile" {
                return Ok((keys, len));
            }
        }
    }
    refuse!("{} has no ElementDataFile line, so it is not a MetaImage", path.display())
}

/// The samples as (z, y, x) or (y, x), with their spacing.
pub fn open(path: &Path) -> Result<Array> {
    let ((keys, header_len), name) = (header(path)?, path.display());
    let word = |key: &str| keys.get(key).map_or("", String::as_str);
    let is_set = |key: &str| word(key).starts_with(['T', 't', '1']);
    let malformed = |key: &str| Error::input(format!("{name} has `{key} = {}`, which cannot be read", word(key)));
    let sizes = word("DimSize").split_whitespace().rev().map(str::parse::<usize>).collect::<Result<Vec<_>, _>>();
    let shape = sizes.ok().filter(|shape| word("NDims").parse() == Ok(shape.len()) && !shape.is_empty());
    let shape = shape.ok_or_else(|| malformed("DimSize"))?;
    let dtype = DTYPES.iter().find(|dtype| dtype.0 == word("ElementType")).ok_or_else(|| malformed("ElementType"))?.1;
    require!(matches!(word("ElementNumberOfChannels"), "" | "1"), "{name} has several channels");
    require!(word("BinaryData").is_empty() || is_set("BinaryData"), "{name} holds its samples as text");
    let order = if is_set("BinaryDataByteOrderMSB") || is_set("ElementByteOrderMSB") { '>' } else { '<' };
    let sample: Sample = format!("{order}{dtype}").parse()?;
    let bytes = (checked_len(&shape).reading(path)? * sample.size) as u64;

    let (body, start) = match word("ElementDataFile") {
        local if local.eq_ignore_ascii_case("local") => (path.to_owned(), header_len),
        "" => return Err(malformed("ElementDataFile")),
        list if list.starts_with("LIST") || list.contains('%') => refuse!("{name} keeps its slices in separate files"),
        file => (path.with_file_name(file), 0),
    };
    let start = match word("HeaderSize") {
        "" | "0" => start,
        "-1" => body.metadata().reading(&body)?.len().saturating_sub(bytes).max(start),
        size => size.parse().map_err(|_| malformed("HeaderSize"))?,
    };
    let mut array = if is_set("CompressedData") {
        let (mut file, mut plain, mut values) = (File::open(&body).reading(&body)?, Vec::new(), Vec::new());
        file.seek(SeekFrom::Start(start)).reading(&body)?;
        ZlibDecoder::new(BufReader::new(file)).take(bytes).read_to_end(&mut plain).reading(&body)?;
        require!(plain.len() as u64 == bytes, "{} does not fill the shape {shape:?}", body.display());
        sample.decode(&plain, &mut values);
        Array::from_values(&shape, 1, values)?
    } else {
        raw::open_at(&body, start, &shape, sample)?
    };
    array.files = vec![body];
    let spacing = if keys.contains_key("ElementSpacing") { "ElementSpacing" } else { "ElementSize" };
    let steps = word(spacing).split_whitespace().rev().map(str::parse).collect::<Result<Vec<f64>, _>>();
    array.spacing = Some(steps.map_err(|_| malformed(spacing))?).filter(|steps| steps.len() == shape.len());
    Ok(array)
}
