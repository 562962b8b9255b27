//! PET, SPECT, Interfile, the Poisson loss and the relative difference prior.

mod challenge;
mod interfile;
mod measured;
mod prior;
mod projectors;
mod solvers;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;

use resolvent::formats::interfile::{Geometry, Header, open_projections};
use support::Folder;

/// A file that STIR made, or made its projections from: see `benches/peers/pet.py fixtures`.
fn fixture(name: &str) -> String {
    support::project("tests/fixtures/emission").join(name).display().to_string()
}

fn projections(path: impl AsRef<Path>) -> Vec<f64> {
    let header = Header::read(path.as_ref()).unwrap();
    open_projections(&header, &Geometry::read(&header).unwrap()).unwrap().read_all().unwrap()
}

fn image(path: impl AsRef<Path>) -> Vec<f64> {
    resolvent::formats::open(path.as_ref(), None).unwrap().read_all().unwrap()
}

/// A folder whose job is of this kind, and has nothing else.
fn job(kind: &str) -> Folder {
    Folder::with_job(&format!("problem.kind = \"{kind}\"\nparallel.threads = 1"))
}

fn simulate(folder: &Folder, overrides: &str) -> Vec<f64> {
    folder.succeed(1, &format!("simulate job.toml --restart {overrides}"));
    folder.open("job.data.h5").values("data")
}

fn total(values: &[f64]) -> f64 {
    values.iter().sum()
}
