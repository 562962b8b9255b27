//! Enlarging the grid for a sample that does not fit in it. Otherwise the fit heaps the missing
//! material on the grid's rim, and the error spreads inward.

use std::ops::Range;

use super::orbit::Orbit;
use crate::field::{DataField, Grid};
use crate::loss::scale::Magnitudes;

/// A line integral shows material if it is above this fraction of the thickest ones.
const MATERIAL: f64 = 0.15;
/// A column or a row sees the sample if this fraction of its line integrals show material.
const OFTEN: f64 = 0.15;
/// A sample that covers the detector's edge is taken to be this many times as wide.
const OVERHANG: f64 = 1.5;

/// How far the sample reaches.
#[derive(Default)]
pub struct Extent {
    /// From the axis.
    radius: f64,
    /// It reaches past the detector's sides.
    pub truncated: bool,
    /// It reaches the first or the last row.
    is_tall: bool,
}

/// `rows` are those that this rank holds. Collective.
pub fn measure(sinogram: &DataField<f32>, orbit: &Orbit, rows: Range<usize>) -> Extent {
    let ([all_rows, bins], comm) = (orbit.detector, &sinogram.layout().comm);
    let mut magnitudes = Magnitudes::default();
    sinogram.local().iter().for_each(|&value| magnitudes.add(value.into()));
    let threshold = (MATERIAL * magnitudes.quantile(0.9, comm)) as f32;
    let (mut hits, mut at_ends) = (vec![0u64; bins], [0u64; 2]);
    for (values, row) in sinogram.local().chunks(bins).zip(rows.cycle()) {
        hits.iter_mut().zip(values).for_each(|(hits, &value)| *hits += u64::from(value > threshold));
        for (hits, _) in at_ends.iter_mut().zip([0, all_rows - 1]).filter(|end| end.1 == row) {
            *hits += values.iter().filter(|&&value| value > threshold).count() as u64;
        }
    }
    comm.sum_all(&mut hits);
    comm.sum_all(&mut at_ends);
    let often = OFTEN * sinogram.layout().global_len() as f64;
    // Three columns together, so that one bad pixel is not taken for the sample.
    let seen: Vec<_> =
        hits.windows(3).map(|three| three.iter().all(|&hits| (hits * bins as u64) as f64 > often)).collect();
    let (Some(first), Some(last)) = (seen.iter().position(|&seen| seen), seen.iter().rposition(|&seen| seen)) else {
        return Extent::default();
    };
    // The sample covers the near edge of an offset detector by design.
    let covers = [first <= 1, last + 2 >= seen.len()];
    let truncated =
        if orbit.is_offset() { covers[usize::from(2.0 * orbit.centre < bins as f64)] } else { covers.contains(&true) };
    let reach = (orbit.centre - first as f64).max((last + 2) as f64 - orbit.centre) * orbit.pitch();
    let is_tall = at_ends.iter().any(|&hits| (hits * all_rows as u64) as f64 > often);
    Extent { radius: if truncated { OVERHANG * reach } else { reach }, truncated, is_tall }
}

impl Extent {
    /// Voxels to add on each side. None if the sample might fit in the grid as it is.
    pub fn padding(&self, orbit: &Orbit, grid: &Grid) -> usize {
        let axes = [grid.shape.len() - 2, grid.shape.len() - 1];
        let half = |axis: usize| grid.shape[axis] as f64 * grid.spacing[axis] / 2.0;
        if self.radius <= half(axes[0]).hypot(half(axes[1])) {
            return 0;
        }
        // The grid's corners must stay inside the source's circle.
        let radius = (1.02 * self.radius).min(orbit.source.map_or(f64::INFINITY, |[to_axis, _]| 0.6 * to_axis));
        axes.map(|axis| ((radius - half(axis)) / grid.spacing[axis]).ceil() as usize).into_iter().max().unwrap_or(0)
    }

    /// Slices to add at each end, so that a slanting ray stays in the grid while it is in a tall sample.
    pub fn axial_padding(&self, orbit: &Orbit, grid: &Grid) -> usize {
        let seen = orbit.detector[0] as f64 * orbit.pitch() / 2.0;
        let cone = orbit.source.map_or(0.0, |[to_axis, _]| (orbit.height().abs() + seen) / to_axis);
        let slope = cone + orbit.axis_tilt_deg.abs().max(orbit.detector_tilt_deg.abs()).to_radians().tan();
        // Laminography is for flat samples, which fill every row without being tall.
        if !self.is_tall || orbit.axis_tilt_deg.abs() > 10.0 {
            return 0;
        }
        ((seen + slope * self.radius) / grid.spacing[0] - grid.shape[0] as f64 / 2.0).ceil() as usize
    }
}
