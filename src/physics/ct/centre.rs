//! Finding the centre of rotation: a view from the opposite side is the mirror image about it.

use super::scan::Frames;
use super::sinogram::{Reader, despeckle, fill_gaps};
use crate::{Result, require};

/// Detector rows that are compared, from the middle of the frame.
const ROWS: usize = 32;
/// The most pairs of opposite views that are compared.
const PAIRS: usize = 8;
/// The mirror images must overlap by this fraction of the detector.
const LEAST_OVERLAP: f64 = 0.25;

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
pub fn spans_half_turn(angles_deg: &[f64]) -> bool {
    let views = distinct(angles_deg);
    let span = views[views.len() - 1].0 - views[0].0;
    views.len() >= 4 && span + (2.0 * span / (views.len() - 1) as f64).max(2.0) >= 180.0
}

/// A half-turn scan stops just short of the opposite view, so both ends are extrapolated to the
/// middle of the gap; matching the end views themselves would be off by the sample's movement.
fn opposite_pairs(angles_deg: &[f64]) -> Vec<Pair> {
    let views = distinct(angles_deg);
    let at = |angle: f64| {
        let after = views.partition_point(|view| view.0 < angle).clamp(1, views.len() - 1);
        let (before, after) = (views[after - 1], views[after]);
        let weight = ((angle - before.0) / (after.0 - before.0)).clamp(-1.0, 2.0) as f32;
        [(before.1, 1.0 - weight), (after.1, weight)]
    };
    let (first, spare) = (views[0].0, views[views.len() - 1].0 - views[0].0 - 180.0);
    let count = if spare > 0.0 { PAIRS } else { 1 };
    (0..count)
        .map(|i| first + spare * (i as f64 + 0.5) / count as f64)
        .map(|angle| [at(angle), at(angle + 180.0)])
        .collect()
}

/// The column that the axis falls on.
pub fn find(frames: &Frames, angles_deg: &[f64], [rows, bins]: [usize; 2]) -> Result<f64> {
    require!(
        spans_half_turn(angles_deg),
        "the centre can only be found from views that span half a turn; give it as a column"
    );
    let first_row = rows.saturating_sub(ROWS) / 2;
    let reader = Reader::new(frames, first_row..rows.min(first_row + ROWS))?;
    let mut sides = [Vec::new(), Vec::new()];
    for pair in opposite_pairs(angles_deg) {
        for (side, terms) in sides.iter_mut().zip(pair) {
            let start = side.len();
            for (view, weight) in terms {
                let mut frame = reader.view(view)?;
                for row in frame.chunks_mut(bins) {
                    fill_gaps(row);
                    despeckle(row);
                }
                side.resize(start + frame.len(), 0.0);
                side[start..].iter_mut().zip(frame).for_each(|(total, value)| *total += weight * value);
            }
        }
    }
    sides[1].chunks_mut(bins).for_each(<[f32]>::reverse);
    let reach = ((1.0 - LEAST_OVERLAP) * bins as f64) as isize;
    let scores: Vec<_> = (-reach..=reach).map(|shift| mismatch(&sides, bins, shift)).collect();
    let best = (0..scores.len()).min_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
    require!(
        best > 0 && best + 1 < scores.len() && scores[best] < 0.5,
        "opposite views are not mirror images about any column, so the centre cannot be found; check the angles, or give it as a column"
    );
    let [before, least, after] = [scores[best - 1], scores[best], scores[best + 1]];
    let shift =
        best as f64 - reach as f64 + (before - after) / (2.0 * (before - 2.0 * least + after)).max(f64::MIN_POSITIVE);
    Ok(((bins - 1) as f64 + shift) / 2.0)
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
