//! Random numbers that depend on the seed and the step, never on the rank.

use rand::SeedableRng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub type Generator = rand_pcg::Pcg64Mcg;

/// The `index`-th generator for one `purpose`. Nothing about it needs a checkpoint.
pub fn generator(seed: u64, purpose: &str, index: u64) -> Generator {
    let stream = xxh3_64_with_seed(purpose.as_bytes(), seed);
    Generator::seed_from_u64(xxh3_64_with_seed(&index.to_le_bytes(), stream))
}
