//! A nonlinear physics of your own: Rosenbrock's valley, descended with Armijo steps.
//!
//!     cargo run --release --example rosenbrock

use std::rc::Rc;

use resolvent::Result;
use resolvent::config::Config;
use resolvent::field::{Data, DataField, DataLayout, Grid};
use resolvent::job::Job;
use resolvent::parallel::Comm;
use resolvent::physics::{Fit, Model, Physics, Problem, Respond};

/// F(x, y) = (10 (y - x^2), 1 - x), whose least-squares fit to zero is half of Rosenbrock's function.
struct Rosenbrock;

impl Physics<f64> for Rosenbrock {
    fn evaluate(
        &mut self,
        point: &[f64],
        blocks: &[usize],
        _: Fit<'_, f64>,
        respond: Respond<'_, f64>,
        gradient: Option<&mut [f64]>,
    ) -> Result<()> {
        let (x, y) = (point[0], point[1]);
        let mut response = [10.0 * (y - x * x), 1.0 - x];
        respond(blocks, &mut response);
        if let Some(gradient) = gradient {
            gradient[0] += -20.0 * x * response[0] - response[1];
            gradient[1] += 10.0 * response[0];
        }
        Ok(())
    }
}

const CONFIG: &str = r#"
solution.initial = [-1.2, 1.0]
solver = { method = "fista", step_rule = "armijo" }
stop = { passes = 5000, tolerance = 1e-9 }
"#;

fn main() -> Result<()> {
    let comm = Comm::solo();
    let grid = Rc::new(Grid::new(&[2], &comm));
    // One block of two data, on rank 0.
    let layout = DataLayout::from_owners(&[2], &[0], 1, &comm);
    let problem = Problem::new(Model::new(Rosenbrock, &grid, &layout), Data::new(DataField::zeros(&layout)));

    // Stepping a job by hand writes no file.
    let mut job = Job::new(&Config::parse(CONFIG, "rosenbrock".as_ref(), &[])?, problem)?;
    job.start()?;
    while job.finished().is_none() && job.step()? {}

    let solution = job.solver.solution().unknowns();
    println!("{solution:?} after {:.0} passes", job.passes());
    assert!(solution.iter().all(|entry| (entry - 1.0).abs() < 1e-6), "the minimum is at (1, 1)");
    Ok(())
}
