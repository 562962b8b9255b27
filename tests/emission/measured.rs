//! Data that other programs made: STIR's simulation and reconstruction, a real scan, and SimSET's.

use crate::support::{data, relative_error};
use crate::{image, job, projections, simulate, total};

#[test]
fn osem_agrees_with_stirs() {
    let Some(stir) = data("pet/simulated") else { return };
    let overrides = format!(
        "problem.data={0}/prompts.hs problem.multiplicative={0}/mult_factors.hs problem.additive={0}/additive_term.hs \
         solution.reference={0}/osem_12.hv solver.method=osem subsets={{count=4,sampling=\"cyclic\"}} stop.passes=3",
        stir.display()
    );
    let (ours, theirs) = (job("pet").solve(1, &overrides).solution(), image(stir.join("osem_12.hv")));
    let over_z = |values: &[f64]| (0..65 * 65).map(|i| values[i..].iter().step_by(65 * 65).sum()).collect::<Vec<f64>>();
    let errors = [
        relative_error(&ours, &theirs),
        relative_error(&over_z(&ours), &over_z(&theirs)),
        total(&ours) / total(&theirs) - 1.0,
    ];
    println!("{errors:?}");
    assert!(errors[0] < 0.1 && errors[1] < 0.04 && errors[2].abs() < 0.02, "{errors:?}");
}

/// Reconstructs by default and by OSEM. Each image must explain the counts once they are summed over
/// the planes, which takes out most of their noise.
fn reconstructs(kind: &str, file: &str, model: &str, [planes, bins]: [usize; 2], tolerance: f64) {
    let Some(path) = data(file) else { return };
    let (folder, counts) = (job(kind), projections(&path));
    let summed = |values: &[f64]| {
        let sums = values
            .chunks(planes * bins)
            .flat_map(|view| (0..bins).map(move |bin| view[bin..].iter().step_by(bins).sum()));
        sums.collect::<Vec<f64>>()
    };
    for solver in ["stop.passes=4", "solver.method=osem stop.passes=2"] {
        folder.solve(1, &format!("problem.data={} {model} {solver} output.export=[\"x.hv\"]", path.display()));
        let mean = simulate(&folder, &format!("problem.template={} {model} simulate.truth=x.hv", path.display()));
        let error = relative_error(&summed(&mean), &summed(&counts));
        println!("{file}, {solver}: {error}, total {}", total(&mean) / total(&counts));
        assert!(error < tolerance && (total(&mean) / total(&counts) - 1.0).abs() < 0.05, "{solver}: {error}");
    }
}

#[test]
fn the_measured_mmr_sinogram_reconstructs() {
    reconstructs("pet", "pet/mmr/prompts_f1g1d0b0.hs", "solution.spacing=[8.125,4,4]", [127, 161], 0.15);
}

#[test]
fn the_simset_projections_reconstruct() {
    let model = "problem.collimator={sigma_mm=1.466,slope=0.0163} solution.spacing=6.64";
    reconstructs("spect", "pet/spect/input.hs", model, [64, 128], 0.15);
}
