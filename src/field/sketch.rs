//! A short summary of a field that keeps distances, so that a solver can tell how far it has moved
//! without holding an old solution.

use super::Field;
use crate::Real;
use crate::simd::vectorised;

/// Distances between sketches are within about 2 % of those between the fields.
const BUCKETS: usize = 1024;

impl<T: Real> Field<T> {
    /// A count sketch: each entry is added to one bucket with a random sign.
    /// It is exact for a field of up to 1024 entries. Collective.
    pub fn sketch(&self) -> Vec<f64> {
        let mut buckets = vec![0.0; BUCKETS];
        for run in self.runs() {
            let (mut values, mut index) = (&self.local()[run.local..][..run.len], run.global);
            while !values.is_empty() {
                let (lap, rest) = values.split_at(values.len().min(BUCKETS - index % BUCKETS));
                let buckets = &mut buckets[index % BUCKETS..];
                vectorised(
                    #[inline(always)]
                    || {
                        for (i, (bucket, value)) in buckets.iter_mut().zip(lap).enumerate() {
                            let mixed = ((index + i) as u32).wrapping_mul(0x9e37_79b1);
                            let sign = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b) >> 31;
                            *bucket += if sign == 0 { value.wide() } else { -value.wide() };
                        }
                    },
                );
                (values, index) = (rest, index + lap.len());
            }
        }
        self.grid().comm.sum_all(&mut buckets);
        buckets
    }
}

/// The distance between two sketches. An empty one stands for zero.
pub fn sketch_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b.iter().chain(std::iter::repeat(&0.0))).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}
