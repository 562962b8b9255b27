//! From stored frames to line integrals: flats and darks, flux, phase retrieval, crop, bin, logarithm.

use std::ops::Range;

use super::paganin::{self, Paganin};
use super::repair::fill_gaps;
use super::scan::Scan;
use super::selection::{self, Selection};
use super::settings::Slice;
use crate::error::Blame;
use crate::formats::Array;
use crate::{Result, require};

/// The flux is measured on this many rows, the same ones on every rank.
const AIR_ROWS: usize = 64;

/// Rows and columns of the stored frames.
type Region = [Range<usize>; 2];

/// A scan's frames, and what is to be done to them.
pub struct Frames<'a> {
    pub scan: &'a Scan,
    pub data: &'a Array,
    pub selection: &'a Selection,
    /// Of the axis, which phase retrieval needs.
    pub magnification: f64,
}

/// A region of one frame of an array whose last `axes` axes are the detector's.
fn frame(array: &Array, axes: usize, index: usize, region: &Region) -> Result<Vec<f32>> {
    let leading = (array.shape().len() > axes).then_some(index..index + 1);
    array.read(&leading.into_iter().chain(region[2 - axes..].iter().cloned()).collect::<Vec<_>>())
}

/// The mean of a stack of flats or darks, or the one frame or number that is given.
fn mean_frame(stack: &Array, data: &Array, region: &Region) -> Result<Vec<f32>> {
    let (detector, len) = (&data.shape()[1..], region[0].len() * region[1].len());
    require!(stack.components() == 1, "{} must be real", stack.name);
    if stack.shape() == [1] {
        return Ok(vec![stack.read_all()?[0]; len]);
    }
    let count = if stack.shape() == detector { 1 } else { stack.shape()[0] };
    require!(
        stack.shape() == detector || &stack.shape()[1..] == detector,
        "{} has shape {:?}, but the frames of {} are {detector:?}",
        stack.name,
        stack.shape(),
        data.name
    );
    let mut total = vec![0.0; len];
    for index in 0..count {
        let values = frame(stack, detector.len(), index, region)?;
        total.iter_mut().zip(values).for_each(|(total, value)| *total += f64::from(value));
    }
    Ok(total.into_iter().map(|total| (total / count as f64) as f32).collect())
}

/// A region with its mean dark, and its mean flat above that; NaN for a dead pixel, whose flat is
/// not above its dark. With neither, they are 0 and 1.
struct Calibrated {
    region: Region,
    dark: Vec<f32>,
    open: Vec<f32>,
}

impl Calibrated {
    fn new(frames: &Frames<'_>, region: Region) -> Result<Self> {
        let mean =
            |stack: &Option<Array>| stack.as_ref().map(|stack| mean_frame(stack, frames.data, &region)).transpose();
        let len = region[0].len() * region[1].len();
        let dark = mean(&frames.scan.darks).at("problem.darks")?.unwrap_or_else(|| vec![0.0; len]);
        let open = match mean(&frames.scan.flats).at("problem.flats")? {
            Some(flat) => {
                flat.iter().zip(&dark).map(|(flat, dark)| if flat > dark { flat - dark } else { f32::NAN }).collect()
            }
            None => vec![1.0; len],
        };
        Ok(Self { region, dark, open })
    }

    /// (count - dark) / (flat - dark)
    fn read(&self, data: &Array, view: usize) -> Result<Vec<f32>> {
        let mut values = frame(data, data.shape().len() - 1, view, &self.region).at("problem.data")?;
        crate::simd::update(&mut values, [&self.dark, &self.open], |count, [dark, open]| (count - dark) / open);
        Ok(values)
    }
}

/// Reads some prepared rows of a scan as line integrals, with NaN for what is left out of the fit.
pub struct Reader<'a> {
    frames: &'a Frames<'a>,
    /// The pixels that are wanted, and those that are read for them.
    wanted: Region,
    read: Calibrated,
    air: Vec<Calibrated>,
    paganin: Option<Paganin>,
}

/// The mean of the values that are not NaN, or NaN if there are none.
fn mean<'a>(values: impl Iterator<Item = &'a f32>) -> f32 {
    let (total, count) = values
        .filter(|value| !value.is_nan())
        .fold((0.0, 0.0), |(total, count), &value| (total + f64::from(value), count + 1.0));
    (total / count) as f32
}

impl<'a> Reader<'a> {
    pub fn new(frames: &'a Frames<'a>, rows: Range<usize>) -> Result<Self> {
        let (settings, selection) = (&frames.scan.settings, frames.selection);
        let length = settings.paganin.as_ref().map(|paganin| paganin.length(frames.magnification)).transpose()?;
        require!(
            length.is_none() || frames.scan.has_open_beam(),
            at "problem.paganin", "needs counts, with problem.flats; for transmissions, set flats = 1"
        );
        let (wanted, halo) =
            ([selection.stored_rows(&rows), selection.pixels[1].clone()], length.map_or(0, paganin::halo));
        let region = [0, 1]
            .map(|axis| wanted[axis].start.saturating_sub(halo)..selection.stored[axis].min(wanted[axis].end + halo));
        let mut air = Vec::new();
        for text in settings.air_columns.as_ref().map(Slice::text).iter().flat_map(|text| text.split(',')) {
            let columns = selection::range(text, selection.stored[1]).at("problem.air_columns")?;
            air.push(Calibrated::new(frames, [selection::middle(selection.pixels[0].clone(), AIR_ROWS), columns])?);
        }
        let paganin = length.map(|length| Paganin::new(length, region[1].len()));
        Ok(Self { frames, wanted, read: Calibrated::new(frames, region)?, air, paganin })
    }

    /// -log of the transmission, for the `index`-th of the chosen views. A dead pixel, and a count
    /// that is not above the dark, have no line integral.
    pub fn view(&self, index: usize) -> Result<Vec<f32>> {
        let (data, view) = (self.frames.data, self.frames.selection.views[index]);
        let mut values = self.read.read(data, view)?;
        if !self.frames.scan.has_open_beam() {
            return Ok(self.binned(values));
        }
        let air = self.air.iter().map(|air| air.read(data, view)).collect::<Result<Vec<_>>>()?;
        let flux = if air.is_empty() { 1.0 } else { mean(air.iter().flatten()) };
        if let Some(paganin) = &self.paganin {
            values.chunks_mut(self.read.region[1].len()).for_each(fill_gaps);
            paganin.apply(&mut values);
            crate::simd::update(
                &mut values,
                [&self.read.open],
                |value, [open]| if open.is_nan() { open } else { value },
            );
        }
        let line_integral = |passed: f32| if passed > 0.0 && flux > 0.0 { (flux / passed).ln() } else { f32::NAN };
        Ok(self.binned(values).into_iter().map(line_integral).collect())
    }

    /// The open beam's count in each prepared pixel, to within a factor.
    pub fn brightness(&self) -> Vec<f32> {
        self.binned(self.read.open.clone())
    }

    /// Crops what was read to what is wanted, and averages each bin's live pixels.
    fn binned(&self, values: Vec<f32>) -> Vec<f32> {
        let (region, [height, width]) = (&self.read.region, self.frames.selection.bins);
        if (region, height, width) == (&self.wanted, 1, 1) {
            return values;
        }
        let run = |row: usize, column: usize| {
            &values[(row - region[0].start) * region[1].len() + column - region[1].start..][..width]
        };
        let corners = self.wanted[0]
            .clone()
            .step_by(height)
            .flat_map(|row| self.wanted[1].clone().step_by(width).map(move |column| (row, column)));
        corners.map(|(row, column)| mean((row..row + height).flat_map(|row| run(row, column)))).collect()
    }
}
