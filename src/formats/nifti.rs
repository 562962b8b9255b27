//! NIfTI-1 and NIfTI-2 in one file, plain or compressed. The file's first axis is the fastest, so
//! (i, j, k) is (x, y, z). Reading ignores the orientation and keeps the stored order.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::raw::{self, Sample};
use super::{Array, Image, Source, require_stored};
use crate::error::InFile;
use crate::{Result, refuse, require};

/// The codes of the data types.
const DTYPES: [(u16, &str); 12] = [
    (2, "u1"),
    (4, "i2"),
    (8, "i4"),
    (16, "f4"),
    (32, "c8"),
    (64, "f8"),
    (256, "i1"),
    (512, "u2"),
    (768, "u4"),
    (1024, "i8"),
    (1280, "u8"),
    (1792, "c16"),
];

/// Where a version keeps its fields, and as what.
struct Fields {
    header: usize,
    magic: (usize, &'static [u8]),
    datatype: usize,
    dim: (usize, &'static str),
    pixdim: (usize, &'static str),
    vox_offset: (usize, &'static str),
    /// The slope, and then the intercept.
    scaling: (usize, &'static str),
}

const ONE: Fields = Fields {
    header: 348,
    magic: (344, b"n+1\0"),
    datatype: 70,
    dim: (40, "i2"),
    pixdim: (76, "f4"),
    vox_offset: (108, "f4"),
    scaling: (112, "f4"),
};
const TWO: Fields = Fields {
    header: 540,
    magic: (4, b"n+2\0"),
    datatype: 12,
    dim: (16, "i8"),
    pixdim: (104, "f8"),
    vox_offset: (168, "i8"),
    scaling: (176, "f8"),
};

fn is_compressed(path: &Path) -> bool {
    super::extension(path).ends_with("gz")
}

fn stream(path: &Path) -> Result<Box<dyn Read>> {
    let file = BufReader::new(File::open(path).reading(path)?);
    Ok(if is_compressed(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// A compressed body. It can only be read forward, so the stream is kept where the last read ended.
struct Compressed {
    path: PathBuf,
    offset: u64,
    shape: Vec<usize>,
    sample: Sample,
    stream: RefCell<(u64, Box<dyn Read>)>,
}

impl Source for Compressed {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let plane = (self.shape[1..].iter().product::<usize>() * self.sample.size) as u64;
        let (start, len) = (self.offset + region[0].start as u64 * plane, region[0].len() as u64 * plane);
        let (position, bytes) = &mut *self.stream.borrow_mut();
        if *position > start {
            (*position, *bytes) = (0, stream(&self.path)?);
        }
        let skipped = start - std::mem::replace(position, u64::MAX);
        io::copy(&mut bytes.take(skipped), &mut io::sink()).reading(&self.path)?;
        let (mut planes, mut values) = (Vec::new(), Vec::new());
        bytes.take(len).read_to_end(&mut planes).reading(&self.path)?;
        require!(planes.len() as u64 == len, "{} is cut short", self.path.display());
        *position = start + len;
        self.sample.decode(&planes, &mut values);
        let (mut shape, mut region) = (self.shape.clone(), region.to_vec());
        (shape[0], region[0]) = (region[0].len(), 0..region[0].len());
        Array::from_values(&shape, self.sample.components, values)?.read_raw(&region)
    }
}

struct Scaled {
    stored: Array,
    slope: f64,
    intercept: f64,
}

impl Source for Scaled {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        Ok(self.stored.read_raw::<f64>(region)?.into_iter().map(|value| self.slope * value + self.intercept).collect())
    }
}

pub fn open(path: &Path) -> Result<Array> {
    let (name, mut header) = (path.display(), Vec::new());
    stream(path)?.take(TWO.header as u64).read_to_end(&mut header).reading(path)?;
    let fits = |fields: &Fields| header.len() >= fields.header && header[fields.magic.0..].starts_with(fields.magic.1);
    let Some(fields) = [ONE, TWO].into_iter().find(fits) else { refuse!("{name} is not a NIfTI file") };
    let order = if header.starts_with(&(fields.header as i32).to_le_bytes()) { '<' } else { '>' };
    let numbers = |(at, dtype): (usize, &str), count: usize| -> Result<Vec<f64>> {
        let (sample, mut values) = (format!("{order}{dtype}").parse::<Sample>()?, Vec::new());
        sample.decode(&header[at..][..count * sample.size], &mut values);
        Ok(values)
    };
    let (dim, pixdim, code) =
        (numbers(fields.dim, 8)?, numbers(fields.pixdim, 8)?, numbers((fields.datatype, "u2"), 1)?);
    require!((1.0..=7.0).contains(&dim[0]), "{name} claims {} axes", dim[0]);
    // Many writers pad a volume with unit axes for time and components.
    let axes = (4..=dim[0] as usize).rfind(|&axis| dim[axis] != 1.0).unwrap_or((dim[0] as usize).min(3));
    let shape: Vec<_> = dim[1..=axes].iter().rev().map(|&len| len as usize).collect();
    let Some((_, dtype)) = DTYPES.iter().find(|dtype| f64::from(dtype.0) == code[0]) else {
        refuse!("{name} has the NIfTI data type {}, which is not a plain number", code[0]);
    };
    let sample: Sample = format!("{order}{dtype}").parse()?;
    let offset = (numbers(fields.vox_offset, 1)?[0] as u64).clamp(fields.header as u64 + 4, 1 << 60);
    let mut array = if is_compressed(path) {
        require_stored(&shape, 8 * sample.size, path.metadata().reading(path)?.len()).reading(path)?;
        let stream = RefCell::new((0, stream(path)?));
        Array::new(
            &shape,
            sample.components,
            Compressed { path: path.into(), offset, shape: shape.clone(), sample, stream },
        )?
    } else {
        raw::open_at(path, offset, &shape, sample)?
    };
    let scaling = numbers(fields.scaling, 2)?;
    let (slope, intercept) = (scaling[0], if scaling[1].is_finite() { scaling[1] } else { 0.0 });
    if slope.is_normal() && (slope, intercept) != (1.0, 0.0) {
        array = Array::new(&shape, sample.components, Scaled { stored: array, slope, intercept })?;
    }
    let spacing: Vec<_> = pixdim[1..=axes].iter().rev().map(|step| step.abs()).collect();
    array.spacing = spacing.iter().all(|step| step.is_normal()).then_some(spacing);
    Ok(array)
}

/// A NIfTI-1 header whose affine map gives each voxel's position.
fn header(path: &Path, image: &Image) -> Result<Vec<u8>> {
    let shape = image.array.shape();
    require!(
        shape.len() <= 7 && shape.iter().all(|&len| len <= i16::MAX as usize),
        "{} cannot hold the shape {shape:?}: NIfTI-1 has at most 32767 entries a side",
        path.display()
    );
    let (mut dim, mut pixdim, mut affine) = ([1i16; 8], [1f32; 8], [0f32; 12]);
    (dim[0], affine[5], affine[10]) = (shape.len() as i16, 1.0, 1.0);
    for (axis, ours) in (0..shape.len()).rev().enumerate() {
        (dim[axis + 1], pixdim[axis + 1]) = (shape[ours] as i16, image.spacing[ours].abs() as f32);
        if axis < 3 {
            (affine[5 * axis], affine[4 * axis + 3]) = (image.spacing[ours] as f32, image.origin[ours] as f32);
        }
    }
    let mut header = vec![0; ONE.header + 4];
    let mut put = |at: usize, bytes: &[u8]| header[at..][..bytes.len()].copy_from_slice(bytes);
    let components = image.array.components() as i16;
    put(0, &(ONE.header as i32).to_le_bytes());
    put(ONE.dim.0, dim.map(i16::to_le_bytes).as_flattened());
    put(ONE.datatype, [16 * components, 32 * components].map(i16::to_le_bytes).as_flattened());
    put(ONE.pixdim.0, pixdim.map(f32::to_le_bytes).as_flattened());
    put(ONE.vox_offset.0, &(ONE.header as f32 + 4.0).to_le_bytes());
    put(ONE.scaling.0, &1f32.to_le_bytes());
    // xyzt_units: these have the codes 1 to 3, and 0 is unknown.
    put(123, &[["m", "mm", "um"].iter().position(|&unit| unit == image.unit).map_or(0, |index| index as u8 + 1)]);
    // sform_code: the affine map is in the scanner's coordinates.
    put(254, &1i16.to_le_bytes());
    put(280, affine.map(f32::to_le_bytes).as_flattened());
    put(ONE.magic.0, ONE.magic.1);
    Ok(header)
}

/// Writes 32-bit floats, or pairs of them for a complex array.
pub fn write(path: &Path, image: &Image) -> Result<()> {
    let header = header(path, image)?;
    if !is_compressed(path) {
        return raw::write_after(&header, path, &image.array);
    }
    let mut file = GzEncoder::new(BufWriter::new(File::create(path).writing(path)?), flate2::Compression::fast());
    file.write_all(&header).writing(path)?;
    for plane in 0..image.array.shape()[0] {
        let bytes: Vec<_> = image.array.read_plane::<f32>(plane)?.into_iter().flat_map(f32::to_le_bytes).collect();
        file.write_all(&bytes).writing(path)?;
    }
    file.finish().and_then(|mut file| file.flush()).writing(path)
}
