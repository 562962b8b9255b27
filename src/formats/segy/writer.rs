//! Writing SEG-Y and Seismic Unix.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::{FILE_HEADER, Field, TRACE_HEADER, word};
use crate::error::InFile;
use crate::formats::{Image, extension};
use crate::{Result, refuse};

/// Writes IEEE floats: SEG-Y revision 1 with its most significant byte first, or SU with its least.
pub struct Writer {
    out: BufWriter<File>,
    path: PathBuf,
    is_big: bool,
    /// What every trace's header starts from.
    header: [u8; TRACE_HEADER],
    /// Stored units in a metre.
    gain: f64,
    count: i32,
}

fn put<const N: usize>(bytes: &mut [u8], position: usize, value: [u8; N], is_big: bool) {
    bytes[position - 1..][..N].copy_from_slice(&word::<N>(&value, 1, is_big));
}

impl Writer {
    /// `interval` is in seconds, and `reach` is the largest coordinate, which sets the scalars.
    pub fn create(path: &Path, samples: usize, interval: f64, reach: f64, note: &str) -> Result<Self> {
        let Ok(samples) = u16::try_from(samples) else {
            refuse!("{} cannot hold traces of {samples} samples", path.display())
        };
        let micros = u16::try_from((1e6 * interval).round() as u64).unwrap_or(0);
        let Some(gain) =
            [10000, 1000, 100, 10, 1].into_iter().find(|&gain: &i16| reach * f64::from(gain) < f64::from(i32::MAX))
        else {
            refuse!("{} cannot hold a coordinate of {reach} m", path.display());
        };
        let (is_big, mut header) = (extension(path) != "su", [0; TRACE_HEADER]);
        for (position, value) in
            [(29, 1), (69, -gain as u16), (71, -gain as u16), (89, 1), (115, samples), (117, micros)]
        {
            put(&mut header, position, value.to_be_bytes(), is_big);
        }
        let mut out = BufWriter::new(File::create(path).writing(path)?);
        if is_big {
            let line = |number: usize| match number {
                1 => "WRITTEN BY RESOLVENT",
                2 => note,
                39 => "SEG Y REV1",
                40 => "END TEXTUAL HEADER",
                _ => "",
            };
            let mut bytes: Vec<_> = (1..=40)
                .flat_map(|number| format!("C{number:2} {:76.76}", line(number)).into_bytes())
                .map(ebcdic)
                .collect();
            bytes.resize(FILE_HEADER, 0);
            for (position, value) in [(3217, micros), (3221, samples), (3225, 5), (3255, 1), (3501, 0x100), (3503, 1)] {
                put(&mut bytes, position, value.to_be_bytes(), true);
            }
            out.write_all(&bytes).writing(path)?;
        }
        Ok(Self { out, path: path.to_owned(), is_big, header, gain: gain.into(), count: 0 })
    }

    pub fn push(&mut self, fields: &[(Field, f64)], trace: &[f64]) -> Result<()> {
        self.count += 1;
        let mut bytes = self.header.to_vec();
        for &(field, value) in [(Field(1), self.count.into()), (Field(5), self.count.into())].iter().chain(fields) {
            let stored = (value * field.scalar().map_or(1.0, |_| self.gain)).round() as i32;
            put(&mut bytes, field.0, stored.to_be_bytes(), self.is_big);
        }
        bytes.extend(trace.iter().flat_map(|&value| word::<4>(&(value as f32).to_be_bytes(), 1, self.is_big)));
        self.out.write_all(&bytes).writing(&self.path)
    }

    pub fn finish(mut self) -> Result<()> {
        self.out.flush().writing(&self.path)
    }
}

/// Capitals, digits and a few marks in IBM's code page 037; anything else becomes a blank.
fn ebcdic(ascii: u8) -> u8 {
    match ascii {
        b'A'..=b'I' => ascii - b'A' + 0xc1,
        b'J'..=b'R' => ascii - b'J' + 0xd1,
        b'S'..=b'Z' => ascii - b'S' + 0xe2,
        b'0'..=b'9' => ascii - b'0' + 0xf0,
        b'.' => 0x4b,
        b'-' => 0x60,
        b',' => 0x6b,
        b':' => 0x7a,
        _ => 0x40,
    }
}

/// Writes each column as a trace. The interval holds the step in depth in millimetres, if that fits.
pub fn write(path: &Path, image: &Image) -> Result<()> {
    let (&[samples, count], 1) = (image.array.shape(), image.array.components()) else {
        refuse!("{} can hold only a real array of (z, x), not one of shape {:?}", path.display(), image.array.shape());
    };
    let (x, step) = (|trace: usize| image.origin[1] + trace as f64 * image.spacing[1], image.spacing[0].abs());
    let note = format!("DEPTH MODEL. FIRST Z {} M, DZ {step} M. X IN CDPX, SX AND GX", image.origin[0]);
    let mut writer = Writer::create(path, samples, 1e-3 * step, x(0).abs().max(x(count).abs()), &note)?;
    for (trace, values) in
        image.array.transposed()?.read_raw::<f64>(&[0..count, 0..samples])?.chunks(samples).enumerate()
    {
        let places = [Field::SOURCE_X, Field::RECEIVER_X, Field::MIDPOINT_X].map(|field| (field, x(trace)));
        // SU keeps floats of its own where SEG-Y has the midpoint.
        let kept = if writer.is_big { 3 } else { 2 };
        writer.push(&[&places[..kept], &[(Field(21), (trace + 1) as f64)]].concat(), values)?;
    }
    writer.finish()
}
