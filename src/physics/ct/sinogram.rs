//! From stored frames to line integrals.

use std::ops::Range;

use super::scan::Frames;
use crate::error::Blame;
use crate::formats::Array;
use crate::{Result, require};

/// Reads some detector rows of a scan as line integrals, with NaN for what is left out of the fit.
pub struct Reader<'a> {
    data: &'a Array,
    rows: Range<usize>,
    /// The mean dark, and the mean flat above it, if the frames are counts.
    calibration: Option<(Vec<f32>, Vec<f32>)>,
}

/// Some rows of one frame of a (view, column) or (view, row, column) array.
fn frame(array: &Array, view: usize, rows: &Range<usize>) -> Result<Vec<f32>> {
    let mut region = array.whole();
    region[0] = view..view + 1;
    if region.len() == 3 {
        region[1] = rows.clone();
    }
    array.read(&region)
}

/// The mean of a stack of flats or darks, or the one frame that is given.
fn mean_frame(stack: &Array, data: &Array, rows: &Range<usize>) -> Result<Vec<f32>> {
    let detector = &data.shape()[1..];
    if stack.shape() == detector {
        let mut region = stack.whole();
        if region.len() == 2 {
            region[0] = rows.clone();
        }
        return stack.read(&region);
    }
    require!(
        &stack.shape()[1..] == detector,
        "{} has shape {:?}, but the frames of {} are {detector:?}",
        stack.name,
        stack.shape(),
        data.name
    );
    let mut total = vec![0.0; rows.len() * detector[detector.len() - 1]];
    for index in 0..stack.shape()[0] {
        total.iter_mut().zip(frame(stack, index, rows)?).for_each(|(total, value)| *total += f64::from(value));
    }
    Ok(total.into_iter().map(|total| (total / stack.shape()[0] as f64) as f32).collect())
}

impl<'a> Reader<'a> {
    pub fn new(frames: &'a Frames, rows: Range<usize>) -> Result<Self> {
        let mut calibration = None;
        if let Some(flats) = &frames.flats {
            let mut open = mean_frame(flats, &frames.data, &rows).at("problem.flats")?;
            let dark = frames
                .darks
                .as_ref()
                .map(|darks| mean_frame(darks, &frames.data, &rows))
                .transpose()
                .at("problem.darks")?;
            let dark = dark.unwrap_or_else(|| vec![0.0; open.len()]);
            open.iter_mut().zip(&dark).for_each(|(open, dark)| *open -= dark);
            calibration = Some((dark, open));
        }
        Ok(Self { data: &frames.data, rows, calibration })
    }

    /// -log((count - dark) / (flat - dark)). A dead pixel, whose flat is not above its dark, and a
    /// count that is not above the dark have no line integral.
    pub fn view(&self, view: usize) -> Result<Vec<f32>> {
        let mut values = frame(self.data, view, &self.rows).at("problem.data")?;
        if let Some((dark, open)) = &self.calibration {
            for ((value, dark), &open) in values.iter_mut().zip(dark).zip(open) {
                let passed = *value - dark;
                *value = if passed > 0.0 && open > 0.0 { (open / passed).ln() } else { f32::NAN };
            }
        }
        Ok(values)
    }
}

/// Interpolates across the NaNs of a row, for methods that cannot leave entries out.
pub fn fill_gaps(row: &mut [f32]) {
    let mut start = 0;
    while let Some(skipped) = row[start..].iter().position(|value| value.is_nan()) {
        start += skipped;
        let end = row[start..].iter().position(|value| !value.is_nan()).map_or(row.len(), |len| start + len);
        let (before, after) = (start.checked_sub(1).map(|i| row[i]), row.get(end).copied());
        let (before, after) = (before.or(after).unwrap_or(0.0), after.or(before).unwrap_or(0.0));
        for (step, value) in row[start..end].iter_mut().enumerate() {
            *value = before + (after - before) * (step + 1) as f32 / (end - start + 1) as f32;
        }
        start = end;
    }
}

/// Replaces each value by the median of five.
pub fn despeckle(row: &mut [f32]) {
    let original = row.to_vec();
    for (i, value) in row.iter_mut().enumerate() {
        let first = i.saturating_sub(2).min(original.len().saturating_sub(5));
        let mut five: [f32; 5] = std::array::from_fn(|k| original[(first + k).min(original.len() - 1)]);
        five.sort_by(f32::total_cmp);
        *value = five[2];
    }
}
