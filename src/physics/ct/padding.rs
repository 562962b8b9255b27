//! Widening the grid for a sample that does not fit in it. Otherwise the fit heaps the missing
//! material on the grid's rim, and the error spreads inward.

use super::parallel::Geometry;
use crate::field::DataField;
use crate::loss::scale::Magnitudes;

/// A line integral shows material if it is above this fraction of the thickest ones.
const MATERIAL: f64 = 0.15;
/// A column sees the sample if this fraction of its line integrals show material.
const OFTEN: f64 = 0.15;
/// A sample that covers the detector's edge is taken to be this many times as wide.
const OVERHANG: f64 = 1.5;

/// How far the sample reaches from the axis.
pub struct Extent {
    pub radius: f64,
    /// It reaches past the detector.
    pub truncated: bool,
}

/// Collective.
pub fn measure(sinogram: &DataField<f32>, geometry: &Geometry) -> Extent {
    let (bins, comm) = (geometry.bins, &sinogram.layout().comm);
    let mut magnitudes = Magnitudes::default();
    sinogram.local().iter().for_each(|&value| magnitudes.add(value.into()));
    let threshold = (MATERIAL * magnitudes.quantile(0.9, comm)) as f32;
    let mut hits = vec![0u64; bins];
    for row in sinogram.local().chunks(bins) {
        hits.iter_mut().zip(row).for_each(|(hits, &value)| *hits += u64::from(value > threshold));
    }
    comm.sum_all(&mut hits);
    let often = OFTEN * (sinogram.layout().global_len() / bins) as f64;
    // Three columns together, so that one bad pixel is not taken for the sample.
    let seen: Vec<_> = hits.windows(3).map(|three| three.iter().all(|&hits| hits as f64 > often)).collect();
    let (Some(first), Some(last)) = (seen.iter().position(|&seen| seen), seen.iter().rposition(|&seen| seen)) else {
        return Extent { radius: 0.0, truncated: false };
    };
    let truncated = first <= 1 || last + 2 >= seen.len();
    let reach = (geometry.centre - first as f64).max((last + 2) as f64 - geometry.centre) * geometry.pixel_size;
    Extent { radius: if truncated { OVERHANG * reach } else { reach }, truncated }
}

impl Extent {
    /// Voxels to add on each side. None if the sample might fit in the grid as it is.
    pub fn padding(&self, geometry: &Geometry) -> usize {
        let half = [0, 1].map(|axis| geometry.shape[axis] as f64 * geometry.spacing[axis] / 2.0);
        if self.radius <= half[0].hypot(half[1]) {
            return 0;
        }
        let needed = |axis: usize| ((1.02 * self.radius - half[axis]) / geometry.spacing[axis]).ceil() as usize;
        needed(0).max(needed(1))
    }
}
