//! A short summary of a field that keeps distances, so that a solver can tell how far it has moved
//! without holding an old solution.

use super::Field;
use crate::Real;
use crate::parallel::Comm;
use crate::simd::vectorised;

/// Distances between sketches are within about 2 % of those between the fields.
const BUCKETS: usize = 1024;

/// A count sketch: each entry is added to one bucket with a random sign. It is exact for up to
/// 1024 entries.
pub struct Sketch(Vec<f64>);

impl Default for Sketch {
    fn default() -> Self {
        Self(vec![0.0; BUCKETS])
    }
}

impl Sketch {
    /// Adds consecutive entries, the first of which is number `index` of the whole.
    pub fn add<V: Copy>(&mut self, mut index: usize, mut entries: &[V], value: impl Fn(V) -> f64 + Copy) {
        while !entries.is_empty() {
            let (lap, rest) = entries.split_at(entries.len().min(BUCKETS - index % BUCKETS));
            let buckets = &mut self.0[index % BUCKETS..];
            vectorised(
                #[inline(always)]
                move || {
                    for (i, (bucket, &entry)) in buckets.iter_mut().zip(lap).enumerate() {
                        let mixed = ((index + i) as u32).wrapping_mul(0x9e37_79b1);
                        let sign = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b) >> 31;
                        *bucket += if sign == 0 { value(entry) } else { -value(entry) };
                    }
                },
            );
            (entries, index) = (rest, index + lap.len());
        }
    }

    /// The buckets, summed over the ranks.
    pub fn finish(mut self, comm: &Comm) -> Vec<f64> {
        comm.sum_all(&mut self.0);
        self.0
    }
}

impl<T: Real> Field<T> {
    /// Collective.
    pub fn sketch(&self) -> Vec<f64> {
        let mut sketch = Sketch::default();
        self.runs().iter().for_each(|run| sketch.add(run.global, &self.local()[run.local..][..run.len], T::wide));
        sketch.finish(&self.grid().comm)
    }
}

/// The distance between two sketches. An empty one stands for zero.
pub fn sketch_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b.iter().chain(std::iter::repeat(&0.0))).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}
