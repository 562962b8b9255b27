//! Finding the centre of rotation: a view from the opposite side is the mirror image about it.

use std::ops::Range;

use super::orbit::Orbit;
use super::repair::{despeckle, fill_gaps};
use super::selection::middle;
use super::sinogram::{Frames, Reader};
use crate::{Result, require};

/// Detector rows that are compared, from the middle of the frame.
const ROWS: usize = 32;
/// The most pairs of opposite views that are compared.
const PAIRS: usize = 8;
/// Rows that are averaged for a fan or a cone, next to the plane of the source.
const FAN_ROWS: usize = 4;
/// The most views, and columns at the coarsest step, that are compared for a fan or a cone.
const FAN_VIEWS: usize = 64;
const FAN_COLUMNS: usize = 256;
/// Past this tilt of the axis, in degrees, no two views are mirror images.
const MOST_TILT: f64 = 2.0;

/// Two ways to reach one direction, the second from the opposite side: views with their weights.
type Pair = [[(usize, f32); 2]; 2];

/// The views in order of angle, without repeats.
fn distinct(angles_deg: &[f64]) -> Vec<(f64, usize)> {
    let mut views: Vec<_> = angles_deg.iter().copied().zip(0..).collect();
    views.sort_by(|a, b| a.0.total_cmp(&b.0));
    views.dedup_by(|a, b| (a.0 - b.0).abs() < 1e-6);
    views
}

/// Whether the scan reaches half a turn, short of at most two steps or two degrees.
fn spans_half_turn(angles_deg: &[f64]) -> bool {
    let views = distinct(angles_deg);
    let span = views[views.len() - 1].0 - views[0].0;
    views.len() >= 4 && span + (2.0 * span / (views.len() - 1) as f64).max(2.0) >= 180.0
}

/// The two views that interpolate, or extrapolate, to an angle.
fn around(views: &[(f64, usize)], angle: f64) -> [(usize, f32); 2] {
    let after = views.partition_point(|view| view.0 < angle).clamp(1, views.len() - 1);
    let (before, after) = (views[after - 1], views[after]);
    let weight = ((angle - before.0) / (after.0 - before.0)).clamp(-1.0, 2.0) as f32;
    [(before.1, 1.0 - weight), (after.1, weight)]
}

/// A half-turn scan stops just short of the opposite view, so both ends are extrapolated to the
/// middle of the gap; matching the end views themselves would be off by the sample's movement.
fn opposite_pairs(angles_deg: &[f64]) -> Vec<Pair> {
    let views = distinct(angles_deg);
    let (first, spare) = (views[0].0, views[views.len() - 1].0 - views[0].0 - 180.0);
    let count = if spare > 0.0 { PAIRS } else { 1 };
    (0..count)
        .map(|i| first + spare * (i as f64 + 0.5) / count as f64)
        .map(|angle| [around(&views, angle), around(&views, angle + 180.0)])
        .collect()
}

pub fn can_find(orbit: &Orbit) -> bool {
    spans_half_turn(&orbit.angles_deg) && orbit.axis_tilt_deg.abs() <= MOST_TILT
}

/// The prepared column that the axis falls on, unless opposite views match about none.
pub fn find(frames: &Frames<'_>, orbit: &Orbit) -> Result<Option<f64>> {
    require!(
        can_find(orbit),
        "the centre can only be found from views that span half a turn about an upright axis; give it as a column"
    );
    let (views, [rows, bins]) = (distinct(&orbit.angles_deg), orbit.detector);
    // A whole turn may have its axis near an edge, to widen the field of view.
    let least_overlap = if views[views.len() - 1].0 - views[0].0 > 330.0 { (bins / 25).max(12) } else { bins / 4 };
    let reach = bins.saturating_sub(least_overlap.max(2));
    let (rows, shift) = if orbit.source.is_none() {
        let rows = middle(0..rows, ROWS);
        (rows.clone(), parallel_shift(&Reader::new(frames, rows)?, orbit, reach as isize)?)
    } else {
        let first = ((orbit.centre_row + 1.0 - FAN_ROWS as f64 / 2.0) as usize).min(rows.saturating_sub(FAN_ROWS));
        let rows = first..rows.min(first + FAN_ROWS);
        (rows.clone(), Sinogram::read(&Reader::new(frames, rows)?, orbit)?.shift(reach as isize))
    };
    let rise = (rows.start + rows.end - 1) as f64 / 2.0 - orbit.centre_row;
    Ok(shift.map(|shift| ((bins - 1) as f64 + shift) / 2.0 - rise * orbit.detector_tilt_deg.to_radians().tan()))
}

fn cleaned(reader: &Reader<'_>, view: usize, bins: usize) -> Result<Vec<f32>> {
    let mut frame = reader.view(view)?;
    for row in frame.chunks_mut(bins) {
        fill_gaps(row);
        despeckle(row);
    }
    Ok(frame)
}

/// The shift at which `score` is least, from a parabola through the best three.
fn best(shifts: Range<isize>, score: impl Fn(isize) -> f64) -> Option<f64> {
    let scores: Vec<_> = shifts.clone().map(score).collect();
    let best = (0..scores.len()).min_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
    if !(best > 0 && best + 1 < scores.len() && scores[best] < 0.5) {
        return None;
    }
    let [before, least, after] = [scores[best - 1], scores[best], scores[best + 1]];
    Some(
        (shifts.start + best as isize) as f64
            + (before - after) / (2.0 * (before - 2.0 * least + after)).max(f64::MIN_POSITIVE),
    )
}

/// Twice the columns from the detector's middle to the axis.
fn parallel_shift(reader: &Reader<'_>, orbit: &Orbit, reach: isize) -> Result<Option<f64>> {
    let (bins, mut sides) = (orbit.detector[1], [Vec::new(), Vec::new()]);
    for pair in opposite_pairs(&orbit.angles_deg) {
        for (side, terms) in sides.iter_mut().zip(pair) {
            let start = side.len();
            for (view, weight) in terms {
                let frame = cleaned(reader, view, bins)?;
                side.resize(start + frame.len(), 0.0);
                side[start..].iter_mut().zip(frame).for_each(|(total, value)| *total += weight * value);
            }
        }
    }
    sides[1].chunks_mut(bins).for_each(<[f32]>::reverse);
    Ok(best(-reach..reach + 1, |shift| mismatch(&sides, bins, shift)))
}

/// One slice of a fan beam, where each ray's opposite is in a view of its own.
struct Sinogram<'a> {
    orbit: &'a Orbit,
    views: Vec<(f64, usize)>,
    values: Vec<f32>,
}

impl<'a> Sinogram<'a> {
    fn read(reader: &Reader<'_>, orbit: &'a Orbit) -> Result<Self> {
        let bins = orbit.detector[1];
        let mut values = vec![0.0; orbit.angles_deg.len() * bins];
        for (view, total) in values.chunks_mut(bins).enumerate() {
            for row in cleaned(reader, view, bins)?.chunks(bins) {
                total.iter_mut().zip(row).for_each(|(total, value)| *total += value);
            }
        }
        Ok(Self { orbit, views: distinct(&orbit.angles_deg), values })
    }

    /// As [`parallel_shift`], by a coarse search and then a fine one.
    fn shift(&self, reach: isize) -> Option<f64> {
        let stride = self.orbit.detector[1].div_ceil(FAN_COLUMNS) as isize;
        let coarse = best(-reach / stride..reach / stride + 1, |step| self.mismatch(step * stride, stride as usize))?;
        let near = (coarse * stride as f64) as isize;
        best(near - 2 * stride - 1..near + 2 * stride + 2, |shift| self.mismatch(shift, 1))
    }

    /// As [`mismatch`], over every `stride`-th column of the rays whose opposites were measured.
    fn mismatch(&self, shift: isize, stride: usize) -> f64 {
        let (bins, last_angle) = (self.orbit.detector[1], self.views[self.views.len() - 1].0);
        let orbit = Orbit { centre: ((bins - 1) as f64 + shift as f64) / 2.0, angles_deg: Vec::new(), ..*self.orbit };
        let widest = 2.0 * orbit.fan_angle(0.0).abs().min(orbit.fan_angle(bins as f64).abs()).to_degrees();
        let paired = &self.views[..self.views.partition_point(|view| view.0 + 180.0 - widest <= last_angle)];
        let mut sides = [Vec::new(), Vec::new()];
        for column in (0..bins).step_by(stride) {
            let (opposite, turn) =
                (orbit.opposite(column as f64), 180.0 - 2.0 * orbit.fan_angle(column as f64).to_degrees());
            if !(0.0..(bins - 1) as f64).contains(&opposite) {
                continue;
            }
            let read = |(view, weight): (usize, f32)| {
                let pair = &self.values[view * bins + opposite as usize..];
                weight * (pair[0] + (pair[1] - pair[0]) * opposite.fract() as f32)
            };
            let chosen = paired.iter().step_by(paired.len().div_ceil(FAN_VIEWS).max(1));
            for &(angle, view) in chosen.filter(|view| view.0 + turn <= last_angle) {
                sides[0].push(self.values[view * bins + column]);
                sides[1].push(around(&self.views, angle + turn).map(read).iter().sum());
            }
        }
        if sides[0].len() < bins / (4 * stride) + 2 { 1.0 } else { mismatch(&sides, sides[0].len(), 0) }
    }
}

/// The variance of the difference where the shifted rows overlap, over the sum of their variances:
/// 0 for a match, and about 1 for unrelated rows or plain air.
fn mismatch([direct, mirrored]: &[Vec<f32>; 2], bins: usize, shift: isize) -> f64 {
    let len = bins - shift.unsigned_abs();
    let (mut difference, mut spread) = (0.0, 0.0);
    for (a, b) in direct.chunks(bins).zip(mirrored.chunks(bins)) {
        let rows = [&a[shift.max(0) as usize..][..len], &b[(-shift).max(0) as usize..][..len]];
        crate::simd::vectorised(
            #[inline(always)]
            || {
                let [a, b] =
                    [0, 1].map(|side| crate::simd::sum_over([rows[side]], |[value]| value.into()) as f32 / len as f32);
                difference += crate::simd::sum_over(rows, |[x, y]| (x - a - y + b).powi(2).into());
                spread += crate::simd::sum_over(rows, |[x, y]| ((x - a).powi(2) + (y - b).powi(2)).into());
            },
        );
    }
    if spread > 0.0 { difference / spread } else { 1.0 }
}
