//! MRI, and the wavelet regulariser.

#[path = "../support/mod.rs"]
mod support;

mod wavelet;

use rand::RngExt;

/// Seeded values between -1 and 1.
fn random(len: usize, seed: u64) -> Vec<f64> {
    let mut generator = resolvent::random::generator(seed, "test", 0);
    (0..len).map(|_| generator.random_range(-1.0..1.0)).collect()
}
