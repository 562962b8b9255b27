//! MRI, and the wavelet regulariser.

#[path = "../support/mod.rs"]
mod support;

mod files;
mod operators;
mod solving;
mod wavelet;

use rand::RngExt;

/// Seeded values between -1 and 1.
fn random(len: usize, seed: u64) -> Vec<f64> {
    let mut generator = resolvent::random::generator(seed, "test", 0);
    (0..len).map(|_| generator.random_range(-1.0..1.0)).collect()
}

/// A file of `tests/fixtures/mri`, as a config names it.
fn fixture(name: &str) -> String {
    support::project("tests/fixtures/mri").join(name).display().to_string()
}

fn read(path: impl AsRef<std::path::Path>, inner: Option<&str>) -> Vec<f64> {
    resolvent::formats::open(path.as_ref(), inner).unwrap().read_all().unwrap()
}

fn moduli(pairs: &[f64]) -> Vec<f64> {
    pairs.chunks(2).map(|pair| pair[0].hypot(pair[1])).collect()
}
