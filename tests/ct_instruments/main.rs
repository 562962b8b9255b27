//! CT from real instruments: fan and cone beams, file formats, preparation and the slab split.

mod direct;
mod exact;
mod formats;
mod instruments;
mod preparation;
mod projectors;
mod scans;
mod slabs;
#[path = "../support/mod.rs"]
mod support;

fn fixture(name: &str) -> std::path::PathBuf {
    support::project("tests/fixtures/ct_instruments").join(name)
}

fn read(path: &std::path::Path) -> Vec<f64> {
    resolvent::formats::open(path, None).unwrap().read_all().unwrap()
}
