//! The automatic scale of a robust loss.

use crate::parallel::Comm;

/// Turns the median of |r| into the standard deviation of Gaussian r.
pub const MEDIAN_TO_DEVIATION: f64 = 1.4826;

/// How a kind of problem wants its scale chosen.
///
/// After each pass, scale = max(1.4826 median |r|, `shrink` x the last scale, `noise`). Fitting by
/// maximum likelihood, or with no floor, lets the scale collapse onto the data that the solution
/// already overfits.
#[derive(Clone, Copy, Debug)]
pub struct ScaleRule {
    /// Student-t's degrees of freedom, unless the config gives them.
    pub degrees: f64,
    /// The noise's standard deviation, or 0 if it is unknown.
    pub noise: f64,
    /// 1 keeps the scale that is fitted at the start of each stage.
    pub shrink: f64,
    /// Multiplies 1.4826 median |r|.
    pub factor: f64,
}

impl Default for ScaleRule {
    fn default() -> Self {
        Self { degrees: 4.0, noise: 0.0, shrink: 0.9, factor: 1.0 }
    }
}

/// Magnitudes counted in bins 0.8 % wide, which gives quantiles of data spread over the ranks
/// without moving the data. Exact zeros are not counted: they are rays through air, or gaps.
pub struct Magnitudes(Vec<u64>);

/// A bin is the leading bits of a positive `f32`.
const DROPPED_BITS: u32 = 16;

impl Default for Magnitudes {
    fn default() -> Self {
        Self(vec![0; 1 << (31 - DROPPED_BITS)])
    }
}

impl Magnitudes {
    #[inline]
    pub fn add(&mut self, value: f64) {
        let magnitude = (value as f32).abs();
        if magnitude > 0.0 && magnitude.is_finite() {
            self.0[(magnitude.to_bits() >> DROPPED_BITS) as usize] += 1;
        }
    }

    /// The magnitude that `fraction` of them lie below, on all ranks; 0 if there are none. Collective.
    pub fn quantile(mut self, fraction: f64, comm: &Comm) -> f64 {
        comm.sum_all(&mut self.0);
        let mut wanted = fraction * self.0.iter().sum::<u64>() as f64;
        let edge = |bin: usize| f64::from(f32::from_bits((bin as u32) << DROPPED_BITS));
        for (bin, &count) in self.0.iter().enumerate().filter(|(_, count)| **count > 0) {
            if wanted <= count as f64 {
                return edge(bin) + (edge(bin + 1) - edge(bin)) * wanted / count as f64;
            }
            wanted -= count as f64;
        }
        0.0
    }

    /// A robust standard deviation. Collective.
    pub fn deviation(self, comm: &Comm) -> f64 {
        MEDIAN_TO_DEVIATION * self.quantile(0.5, comm)
    }
}

/// White noise's standard deviation, from second differences along the rows of smooth data.
pub fn noise_along_rows<T: crate::Real>(values: &[T], row_len: usize, comm: &Comm) -> f64 {
    let mut differences = Magnitudes::default();
    for [before, here, after] in values.chunks(row_len).flat_map(<[T]>::array_windows) {
        differences.add(before.wide() - 2.0 * here.wide() + after.wide());
    }
    differences.deviation(comm) / 6f64.sqrt()
}
