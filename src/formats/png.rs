//! PNG pictures, as grey values.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;

use png::{BitDepth, ColorType, Decoder, Encoder, EncodingError, Transformations};

use super::raw::Sample;
use super::{Array, Image, grey, require_stored};
use crate::error::InFile;
use crate::{Result, refuse, require};

const MAX_PIXELS: usize = 1 << 30;

/// The stored values. Colour becomes luma (ITU-R BT.601), and transparency is ignored.
pub fn open(path: &Path) -> Result<Array> {
    let mut decoder = Decoder::new(BufReader::new(File::open(path).reading(path)?));
    decoder.set_transformations(Transformations::EXPAND);
    let mut reader = decoder.read_info().reading(path)?;
    let shape = [reader.info().height as usize, reader.info().width as usize];
    require!(
        shape[0] * shape[1] <= MAX_PIXELS,
        "{} claims the shape {shape:?}, past the limit of 2^30 pixels",
        path.display()
    );
    require_stored(&shape, reader.info().bits_per_pixel(), path.metadata().reading(path)?.len()).reading(path)?;
    let mut bytes = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut bytes).reading(path)?;
    let (dtype, white) = if frame.bit_depth == BitDepth::Sixteen { (">u2", 65535.0) } else { ("u1", 255.0) };
    let mut samples = Vec::new();
    dtype.parse::<Sample>()?.decode(&bytes, &mut samples);
    let mut array = Array::from_values(&shape, 1, samples.chunks(frame.color_type.samples()).map(grey).collect())?;
    array.white = Some(white);
    Ok(array)
}

/// Encodes rows of samples, most significant byte first.
pub fn encode(
    sink: impl Write,
    [rows, columns]: [usize; 2],
    colour: ColorType,
    depth: BitDepth,
    bytes: &[u8],
) -> Result<(), EncodingError> {
    let mut encoder = Encoder::new(sink, columns as u32, rows as u32);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(bytes)?;
    writer.finish()
}

/// Writes the modulus or value in 16-bit grey: from 0 to the array's white if it has one, else
/// from its least value to its greatest.
pub fn write(path: &Path, image: &Image) -> Result<()> {
    let array = &image.array;
    let ([rows, columns] | [1, rows, columns]) = *array.shape() else {
        refuse!("{} can hold only a picture, not the shape {:?}", path.display(), array.shape());
    };
    let values: Vec<_> = array
        .read_all::<f64>()?
        .chunks(array.components())
        .map(|parts| parts.get(1).map_or(parts[0], |imaginary| imaginary.hypot(parts[0])))
        .collect();
    let span = || {
        values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| (low.min(value), high.max(value)))
    };
    let (black, white) = array.white.map_or_else(span, |white| (0.0, white));
    let bytes: Vec<_> = values
        .iter()
        .flat_map(|value| (((value - black) / (white - black) * 65535.0).round() as u16).to_be_bytes())
        .collect();
    encode(File::create(path).writing(path)?, [rows, columns], ColorType::Grayscale, BitDepth::Sixteen, &bytes)
        .writing(path)
}
