//! Variance reduction against FISTA, and TV denoising against scikit-image.

mod support;

use support::cli::Folder;
use support::{best_of, peer, row, wanted};

/// The passes and the seconds, set-up included and monitoring not, to come within 1e-3 of the optimum.
fn reach(folder: &Folder, overrides: &str) -> (f64, f64) {
    let monitored =
        "solution.reference=optimum.h5 output.metrics=['error'] output.history_every=1 stop.below.error=1e-3";
    let result = folder.solve(1, &format!("{overrides} {monitored}"));
    assert_eq!(result.text("stop_reason"), "converged", "{overrides}");
    (result.last("passes"), result.last("seconds") - result.values("timing/seconds")[1])
}

fn variance_reduction() {
    let folder = Folder::with_job(
        r#"problem = { kind = "ct", angles_deg = { start = 0, step = 0.225, count = 800 }, detector_shape = [634] }
           simulate = { truth = "shepp-logan", noise = 0.01 }
           regulariser = [{ kind = "tv", weight = 20 }]
           solution = { shape = [634, 634], lower = 0, initial = "fbp" }
           stop = { passes = 1000, tolerance = 0 }
           parallel.threads = 1"#,
    );
    folder.succeed(1, "run job.toml output.file=optimum.h5 stop.tolerance=2e-5 output.metrics=[]");
    let (fista_passes, fista_seconds) = reach(&folder, "solver.method=fista");
    for solver in ["solver.gradient=svrg", "solver.gradient=saga", "solver.method=spdhg"] {
        let (passes, seconds) = reach(&folder, solver);
        let case = format!("subsets: TV at 634^2 x 800 to 1e-3, {solver}, {passes:.0} passes");
        row(&case, seconds, &format!("FISTA, {fista_passes:.0} passes"), Some(fista_seconds), 1.0);
    }
}

/// scikit-image gets a fixed number of iterations. Our whole command, reading and writing
/// included, then has to come as near to the optimum.
fn denoise(name: &str, shape: &str, iterations: usize) {
    let folder = Folder::with_job(
        r#"problem.kind = "denoise"
           regulariser = [{ kind = "tv", weight = 0.1 }]
           stop.tolerance = 0
           output.history_every = 1000
           parallel.threads = 1"#,
    );
    let truth = format!("simulate={{truth='shepp-logan',noise_std=0.1}} solution.shape={shape}");
    folder.succeed(1, &format!("simulate job.toml {truth} output.export=['noisy.npy']"));
    folder.solve(1, &format!("problem.data=job.data.h5 stop.passes={} output.export=['optimum.npy']", 3 * iterations));
    let [noisy, optimum] = ["noisy.npy", "optimum.npy"].map(|name| folder.path(name).display().to_string());
    let Some(theirs) = peer("RESOLVENT_PYTHON", "denoise.py", &format!("{noisy} 0.1 {iterations} {optimum}")).pop()
    else {
        return;
    };
    let distance = theirs["distance"].as_f64().unwrap();
    let monitored = format!(
        "solution.reference=optimum.npy output.metrics=['error'] output.history_every=2 stop.below.error={distance:e}"
    );
    let passes = folder.solve(1, &format!("problem.data=job.data.h5 {monitored}")).last("passes");
    let ours = best_of(2, || {
        drop(folder.succeed(1, &format!("run job.toml --restart problem.data=job.data.h5 stop.passes={passes}")))
    });
    row(
        &format!("denoise {name} to {distance:.1e}, {passes:.0} passes"),
        ours,
        &format!("scikit-image, {iterations} iterations"),
        theirs["seconds"].as_f64(),
        5.0,
    );
}

fn main() {
    support::header();
    if wanted("subsets") {
        variance_reduction();
    }
    for (name, shape, iterations) in [("512^2", "[512,512]", 200), ("256^3", "[256,256,256]", 50)] {
        if wanted(&format!("denoise {name}")) {
            denoise(name, shape, iterations);
        }
    }
}
