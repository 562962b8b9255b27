//! Which views and pixels of the stored frames are used, and how they are binned.

use std::ops::Range;

use super::settings::{Settings, Slice};
use crate::error::Blame;
use crate::formats::parse_slice;
use crate::{Result, require};

/// Axis 0 is the rows, and axis 1 the columns.
pub struct Selection {
    pub views: Vec<usize>,
    /// The stored frames' shape.
    pub stored: [usize; 2],
    /// The stored pixels that are used: whole bins.
    pub pixels: [Range<usize>; 2],
    /// Stored pixels in one prepared pixel. Fewer rows than a bin make one row.
    pub bins: [usize; 2],
}

/// A slice with no step, such as `"10:20"`.
pub fn range(text: &str, len: usize) -> Result<Range<usize>> {
    let (range, step) = parse_slice(text, &[len])?.remove(0);
    require!(step == 1, "`{text}` must have no step; problem.bin makes pixels larger");
    Ok(range)
}

impl Selection {
    pub fn new(settings: &Settings, views: usize, stored: [usize; 2]) -> Result<Self> {
        let text = |key: &Option<Slice>| key.as_ref().map_or(":".into(), Slice::text);
        let (views, step) = parse_slice(&text(&settings.views), &[views]).at("problem.views")?.remove(0);
        require!(step > 0, at "problem.views", "must not run backward");
        let rows = range(&text(&settings.rows), stored[0]).at("problem.rows")?;
        let columns = range(&text(&settings.columns), stored[1]).at("problem.columns")?;
        let bin = settings.bin.unwrap_or(1);
        require!((1..=columns.len()).contains(&bin), at "problem.bin", "must be from 1 to the {} columns", columns.len());
        let bins = [bin.min(rows.len()), bin];
        let whole = |range: Range<usize>, bin: usize| range.start..range.end - range.len() % bin;
        let pixels = [whole(rows, bins[0]), whole(columns, bin)];
        Ok(Self { views: views.step_by(step as usize).collect(), stored, pixels, bins })
    }

    /// The prepared frames' shape.
    pub fn shape(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.pixels[axis].len() / self.bins[axis])
    }

    /// The middle of an axis, as a stored and as a prepared position.
    fn middles(&self, axis: usize) -> (f64, f64) {
        ((self.pixels[axis].start + self.pixels[axis].end - 1) as f64 / 2.0, (self.shape()[axis] - 1) as f64 / 2.0)
    }

    /// Prepared pixels are square, so both axes scale by the columns' bin.
    pub fn to_prepared(&self, axis: usize, stored: f64) -> f64 {
        let (stored_middle, middle) = self.middles(axis);
        stored / self.bins[1] as f64 + (middle - stored_middle / self.bins[1] as f64)
    }

    pub fn to_stored(&self, axis: usize, prepared: f64) -> f64 {
        let (stored_middle, middle) = self.middles(axis);
        prepared * self.bins[1] as f64 + (stored_middle - middle * self.bins[1] as f64)
    }

    /// The stored rows that make these prepared ones.
    pub fn stored_rows(&self, rows: &Range<usize>) -> Range<usize> {
        self.pixels[0].start + rows.start * self.bins[0]..self.pixels[0].start + rows.end * self.bins[0]
    }
}

/// At most `count` from the middle of a range.
pub fn middle(range: Range<usize>, count: usize) -> Range<usize> {
    let first = range.start + range.len().saturating_sub(count) / 2;
    first..range.end.min(first + count)
}
