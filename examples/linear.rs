//! A linear operator of your own, under SVRG and MPI, with checkpoints in linear.result.h5.
//!
//!     cargo build --release --example linear && mpirun -n 2 target/release/examples/linear

use std::rc::Rc;

use resolvent::Result;
use resolvent::config::Config;
use resolvent::field::{Data, DataField, DataLayout, Grid};
use resolvent::job::{self, Options, Quiet, Replace};
use resolvent::parallel::World;
use resolvent::physics::{AnyProblem, Linear, Model, Problem, Setup};

const UNKNOWNS: usize = 8;
const ROWS: usize = 200;

/// A cosine series, sampled at uneven times. Each block is one row.
struct Cosines;

fn entry(row: usize, column: usize) -> f64 {
    (column as f64 * (row as f64).powf(1.3)).cos()
}

impl Linear<f64> for Cosines {
    fn forward(&mut self, x: &[f64], rows: &[usize], batch: &mut [f64]) {
        for (&row, out) in rows.iter().zip(batch) {
            *out = x.iter().enumerate().map(|(column, x)| entry(row, column) * x).sum();
        }
    }

    fn adjoint(&mut self, rows: &[usize], batch: &[f64], out: &mut [f64]) {
        for (&row, value) in rows.iter().zip(batch) {
            out.iter_mut().enumerate().for_each(|(column, out)| *out += entry(row, column) * value);
        }
    }
}

/// Each rank makes only its own rows of the data; here `[simulate]` fills them in.
fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let grid = Rc::new(Grid::new(&[UNKNOWNS], setup.comm));
    let owners = (setup.deal)(ROWS, 20)?;
    let layout = DataLayout::from_owners(&[1; ROWS], &owners, 1, setup.comm);
    let data = Data::new(DataField::zeros(&layout));
    Ok(AnyProblem::Double(Problem::new(Model::linear(Cosines, &grid, &layout), data)))
}

const CONFIG: &str = r#"
simulate.truth = [3, 1, 4, 1, 5, 9, 2, 6]
solver = { method = "ista", gradient = "svrg" }
stop.tolerance = 1e-9
"#;

fn main() -> Result<()> {
    let world = World::join()?;
    let config = Config::parse(CONFIG, "linear".as_ref(), &[])?;
    let options = Options { replace: Replace::Different, ..Options::default() };
    let outcome = job::run_with(&config, world.comm(), options, &mut Quiet, build)?;
    let error = outcome.history.last("error").unwrap_or(f64::NAN);
    if world.comm().is_root() {
        println!("{}: relative error {error:.1e}, in {}", outcome.reason.name(), outcome.file.display());
    }
    assert!(error < 1e-8, "noise-free data give back the truth");
    Ok(())
}
