//! SEG-Y (revisions 0 to 2, with traces of one length) and Seismic Unix.
//!
//! SU is SEG-Y's traces as IEEE floats, with no file header. Byte positions count from 1, as in
//! the standard. As an array, a file is (sample, trace): a velocity model's (z, x).

mod writer;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub use writer::{Writer, write};

use super::raw::Sample;
use super::{Array, extension};
use crate::error::InFile;
use crate::{Error, Result, refuse, require};

const TEXT_BYTES: usize = 3200;
const FILE_HEADER: usize = 3600;
const TRACE_HEADER: usize = 240;
const FOOT: f64 = 0.3048;

/// Whether the path's extension is one of these formats'.
pub fn is_named(path: &Path) -> bool {
    matches!(extension(path).as_str(), "sgy" | "segy" | "su")
}

/// A four-byte integer in the trace header, by its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(usize);

impl Field {
    pub const SHOT: Self = Self(9);
    pub const CHANNEL: Self = Self(13);
    pub const OFFSET: Self = Self(37);
    pub const RECEIVER_ELEVATION: Self = Self(41);
    pub const SOURCE_DEPTH: Self = Self(49);
    pub const SOURCE_X: Self = Self(73);
    pub const SOURCE_Y: Self = Self(77);
    pub const RECEIVER_X: Self = Self(81);
    pub const RECEIVER_Y: Self = Self(85);
    pub const MIDPOINT_X: Self = Self(181);

    /// Seismic Unix's names.
    const NAMES: [(&str, usize); 20] = [
        ("tracl", 1),
        ("tracr", 5),
        ("fldr", 9),
        ("tracf", 13),
        ("ep", 17),
        ("cdp", 21),
        ("offset", 37),
        ("gelev", 41),
        ("selev", 45),
        ("sdepth", 49),
        ("gdel", 53),
        ("sdel", 57),
        ("swdep", 61),
        ("gwdep", 65),
        ("sx", 73),
        ("sy", 77),
        ("gx", 81),
        ("gy", 85),
        ("cdpx", 181),
        ("cdpy", 185),
    ];

    /// Where its scalar is, if it has one.
    fn scalar(self) -> Option<usize> {
        match self.0 {
            41..=65 => Some(69),
            73..=85 | 181 | 185 => Some(71),
            _ => None,
        }
    }
}

impl FromStr for Field {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = Self::NAMES.iter().find(|(name, _)| *name == text).map(|(_, byte)| *byte);
        match named.or(text.parse().ok()) {
            Some(byte @ 1..=237) => Ok(Self(byte)),
            _ => refuse!(
                "`{text}` is neither a byte from 1 to 237 nor one of {}",
                Self::NAMES.map(|(name, _)| name).join(", ")
            ),
        }
    }
}

fn word<const N: usize>(bytes: &[u8], position: usize, is_big: bool) -> [u8; N] {
    std::array::from_fn(|i| bytes[position - 1 + if is_big { i } else { N - 1 - i }])
}

/// A scalar multiplies if it is positive, and divides if it is negative.
fn scaled(value: f64, scalar: i16) -> f64 {
    if scalar < 0 { value / -f64::from(scalar) } else { value * f64::from(scalar.max(1)) }
}

pub struct Header<'a> {
    bytes: [u8; TRACE_HEADER],
    file: &'a Traces,
}

impl Header<'_> {
    fn short(&self, position: usize) -> i16 {
        i16::from_be_bytes(word(&self.bytes, position, self.file.is_big))
    }

    /// A field with its scalar applied; a length is in metres.
    pub fn value(&self, field: Field) -> f64 {
        let value = f64::from(i32::from_be_bytes(word(&self.bytes, field.0, self.file.is_big)));
        let unit = if field.scalar().is_some() || field == Field::OFFSET { self.file.metres } else { 1.0 };
        unit * scaled(value, field.scalar().map_or(1, |position| self.short(position)))
    }

    /// The time of the first sample, in seconds.
    pub fn delay(&self) -> f64 {
        1e-3 * scaled(self.short(109).into(), if self.file.has_time_scalar { self.short(215) } else { 1 })
    }

    /// Not marked as dead, a dummy, or an auxiliary channel such as a time break or a sweep.
    pub fn is_live(&self) -> bool {
        !matches!(self.short(29), 2..=10 | 18..=22)
    }

    /// Whether its coordinates are seconds of arc or degrees.
    pub fn has_angles(&self) -> bool {
        matches!(self.short(89), 2..=4)
    }
}

/// An open file, read a trace at a time.
pub struct Traces {
    pub count: usize,
    pub samples: usize,
    /// In seconds; 0 if the file does not say.
    pub interval: f64,
    file: File,
    path: PathBuf,
    first: u64,
    is_big: bool,
    /// `None` for IBM floats.
    sample: Option<Sample>,
    metres: f64,
    has_time_scalar: bool,
}

impl Traces {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).reading(path)?;
        let len = file.metadata().reading(path)?.len();
        let mut traces = Self {
            count: 0,
            samples: 0,
            interval: 0.0,
            file,
            path: path.to_owned(),
            first: 0,
            is_big: true,
            sample: None,
            metres: 1.0,
            has_time_scalar: false,
        };
        if extension(path) == "su" { traces.lay_out_su(len) } else { traces.lay_out_segy(len) }.reading(path)?;
        traces.count = ((len - traces.first) / traces.trace_bytes()) as usize;
        if traces.interval == 0.0 {
            traces.interval = 1e-6 * f64::from(traces.header(0)?.short(117) as u16);
        }
        Ok(traces)
    }

    fn trace_bytes(&self) -> u64 {
        (TRACE_HEADER + self.samples * self.sample.map_or(4, |sample| sample.size)) as u64
    }

    fn fills(&self, len: u64) -> bool {
        self.samples > 0 && len > self.first && (len - self.first).is_multiple_of(self.trace_bytes())
    }

    fn claimed_samples(&self, trace: usize) -> usize {
        self.header(trace).map_or(0, |header| usize::from(header.short(115) as u16))
    }

    fn set_format(&mut self, dtype: &str) -> Result<()> {
        self.sample = Some(format!("{}{dtype}", if self.is_big { '>' } else { '<' }).parse()?);
        Ok(())
    }

    /// SU has no mark of its byte order. The right one makes the traces fill the file; if both do,
    /// the right one gives samples of a likelier size.
    fn lay_out_su(&mut self, len: u64) -> Result<()> {
        let mut orders = Vec::new();
        for is_big in [false, true] {
            self.is_big = is_big;
            self.set_format("f4")?;
            self.samples = self.claimed_samples(0);
            if self.fills(len) {
                let count = (len / self.trace_bytes()) as usize;
                let samples = [0, count / 2, count - 1].map(|trace| self.trace(trace).unwrap_or_default()).concat();
                let odd =
                    samples.iter().filter(|&&value| value != 0.0 && !(1e-20..1e20).contains(&value.abs())).count();
                orders.extend((self.claimed_samples(count - 1) == self.samples).then_some((odd, is_big, self.samples)));
            }
        }
        let Some(best) = orders.into_iter().min() else {
            refuse!(
                "in neither byte order are its {len} bytes whole SU traces of one length; is it cut short, or SEG-Y?"
            );
        };
        (_, self.is_big, self.samples) = best;
        self.set_format("f4")
    }

    fn lay_out_segy(&mut self, len: u64) -> Result<()> {
        let mut bytes = [0; FILE_HEADER];
        require!(
            len >= (FILE_HEADER + TRACE_HEADER) as u64,
            "its {len} bytes are too few for SEG-Y's headers and a trace"
        );
        self.file.read_exact_at(&mut bytes, 0)?;
        // The format's code is below 256, so its zero byte tells the order.
        self.is_big = bytes[3224] == 0;
        let is_big = self.is_big;
        let short = |position: usize| u16::from_be_bytes(word(&bytes, position, is_big));
        let long = |position: usize| u32::from_be_bytes(word(&bytes, position, is_big));
        match short(3225) {
            1 => {}
            code @ (2 | 3 | 5 | 6 | 8..=12 | 16) => {
                let formats = [
                    (2, "i4"),
                    (3, "i2"),
                    (5, "f4"),
                    (6, "f8"),
                    (8, "i1"),
                    (9, "i8"),
                    (10, "u4"),
                    (11, "u2"),
                    (12, "u8"),
                ];
                self.set_format(formats.iter().find(|format| format.0 == code).map_or("u1", |format| format.1))?;
            }
            code @ (4 | 7 | 15) => {
                refuse!("its sample format {code} (fixed point with gain, or three bytes) is not supported")
            }
            code => refuse!("its sample format code is {code}, which is none of SEG-Y's; an SU file must end in .su"),
        }
        // Writers disagree on which of the two bytes holds the revision. Before 1, the later fields are unassigned.
        let revision = bytes[3500].max(bytes[3501]);
        (self.has_time_scalar, self.interval) = (revision > 0, 1e-6 * f64::from(short(3217)));
        self.metres = if short(3255) == 2 { FOOT } else { 1.0 };
        let mut samples = usize::from(short(3221));
        if revision == 2 {
            require!(long(3507) == 0, "it has additional trace headers, which are not supported");
            samples = Some(long(3269) as usize).filter(|&samples| samples > 0).unwrap_or(samples);
            let interval = 1e-6 * f64::from_be_bytes(word(&bytes, 3273, is_big));
            self.interval = if interval.is_normal() { interval } else { self.interval };
        }
        let texts = short(3505) as i16;
        require!(texts >= 0 || revision == 0, "it does not say how many extended text headers it has");
        for texts in [texts.max(0) as usize].into_iter().chain((revision == 0).then_some(0)) {
            self.first = (FILE_HEADER + texts * TEXT_BYTES) as u64;
            // Trace headers are often stale after a crop, so the file's header comes first.
            for samples in [samples, self.claimed_samples(0)] {
                self.samples = samples;
                if self.fills(len) {
                    let last = ((len - self.first) / self.trace_bytes()) as usize - 1;
                    require!(
                        short(3503) == 1 || self.claimed_samples(0) == self.claimed_samples(last),
                        "its traces differ in length"
                    );
                    return Ok(());
                }
            }
        }
        refuse!(
            "its {len} bytes are not whole traces of {samples} samples; it is cut short, or its traces differ in length"
        )
    }

    fn read(&self, trace: usize, skipped: usize, bytes: &mut [u8]) -> Result<()> {
        self.file
            .read_exact_at(bytes, self.first + trace as u64 * self.trace_bytes() + skipped as u64)
            .reading(&self.path)
    }

    pub fn header(&self, trace: usize) -> Result<Header<'_>> {
        let mut bytes = [0; TRACE_HEADER];
        self.read(trace, 0, &mut bytes).map(|()| Header { bytes, file: self })
    }

    pub fn trace(&self, trace: usize) -> Result<Vec<f64>> {
        let (mut bytes, mut values) = (vec![0; self.trace_bytes() as usize - TRACE_HEADER], Vec::new());
        self.read(trace, TRACE_HEADER, &mut bytes)?;
        match self.sample {
            Some(sample) => sample.decode(&bytes, &mut values),
            None => values.extend(bytes.chunks(4).map(|bytes| ibm(u32::from_be_bytes(word(bytes, 1, self.is_big))))),
        }
        Ok(values)
    }
}

/// A sign, a power of 16 in excess 64, and a fraction of 24 bits that need not be normalised.
fn ibm(bits: u32) -> f64 {
    let exponent = u64::from(bits >> 24 & 0x7f);
    let unit = f64::from_bits(u64::from(bits >> 31) << 63 | (4 * exponent + 1023 - 256 - 24) << 52);
    f64::from(bits & 0xff_ffff) * unit
}

pub fn open(path: &Path) -> Result<Array> {
    let (traces, mut values) = (Traces::open(path)?, Vec::new());
    values.try_reserve_exact(traces.count * traces.samples).reading(path)?;
    for trace in 0..traces.count {
        values.extend(traces.trace(trace)?);
    }
    Array::from_values(&[traces.count, traces.samples], 1, values)?.transposed()
}
