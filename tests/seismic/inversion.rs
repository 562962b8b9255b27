//! Whole inversions, as a user runs them.

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;

use crate::support::{Folder, project, rank_counts, relative_error};
use crate::{SMALL, complex, complex_error, error_ratio};

const STAGES: &str = "problem.frequencies_hz=[[2,3],[3,5],[7,9]] stop.passes=12";

#[test]
fn the_shipped_configs_find_the_earth_and_report_it() {
    for (name, limit) in [("seismic", 0.6), ("seismic-robust", 0.85)] {
        let folder = Folder::with_job(&std::fs::read_to_string(project(&format!("configs/{name}.toml"))).unwrap());
        let result = folder.solve(1, "parallel.threads=1");
        assert!(error_ratio(&result) < limit, "{name}: {}", error_ratio(&result));
        assert!(result.solution()[..6 * 161].iter().all(|&water| water == 1500.0));
        assert!(result.solution().iter().all(|velocity| (1500.0..=4000.0).contains(velocity)));
        folder.succeed(1, "report job.result.h5 -o report.html");
        let page = std::fs::read_to_string(folder.path("report.html")).unwrap();
        assert!(["start", "reference", "prediction at", "residual at"].iter().all(|title| page.contains(title)));
    }
}

#[test]
fn every_solver_and_option_improves_the_model() {
    let folder = Folder::with_job(SMALL);
    for options in [
        "solver.gradient=growing-batch",
        "solver.gradient=svrg loss.kind=student-t",
        "solver.method=newton-cg stop.passes=25",
        "problem.mixing=rademacher",
        "solver.smoothing=[20,60]",
        "regulariser.0.kind=tv regulariser.0.relative_weight=1e-4",
        "regulariser.0.kind=tv regulariser.0.relative_weight=1e-4 regulariser.0.smoothing=10",
        "problem.free_surface=true problem.source=estimate loss.kind=huber",
    ] {
        let ratio = error_ratio(&folder.solve(1, &format!("{STAGES} {options}")));
        println!("{options}: {ratio:.3}");
        assert!(ratio < 0.93, "{options}: {ratio}");
    }
}

#[test]
fn ranks_and_threads_agree_with_one() {
    let folder = Folder::with_job(SMALL);
    for options in [
        "problem.source=estimate loss.kind=student-t simulate.dead=0.1",
        "problem.mixing=gaussian solver.batch.initial=4",
    ] {
        let options = format!("problem.frequencies_hz=[[3],[4,5]] stop.passes=3 {options}");
        let alone = folder.solve(1, &options).solution();
        let threaded = folder.solve(1, &format!("{options} parallel.threads=2")).solution();
        assert!(relative_error(&threaded, &alone) < 1e-4, "{options}");
        for &ranks in rank_counts(&[3]) {
            assert!(relative_error(&folder.solve(ranks, &options).solution(), &alone) < 1e-4, "{options}");
        }
    }
}

#[test]
fn a_threaded_factorisation_gives_the_same_bits() {
    let folder = Folder::with_job(SMALL);
    let [one, two] = [1, 2].map(|threads| {
        // One shot, since threads share out shots, and a solve refines all the shots of its batch together.
        let one_shot = "solution.shape=[120,160] problem.sources_m=[[600,60]]";
        folder.succeed(1, &format!("simulate job.toml --restart {one_shot} parallel.threads={threads}"));
        folder.open("job.data.h5").values("data")
    });
    assert_eq!(one, two);
}

#[test]
fn a_resumed_run_gives_the_same_bits() {
    let folder = Folder::with_job(SMALL);
    for options in ["problem.source=estimate loss.kind=student-t", "problem.mixing=rademacher", "solver.gradient=svrg"]
    {
        let whole = folder.solve(1, &format!("{options} stop.passes=7")).solution();
        assert_ne!(folder.solve(1, &format!("{options} stop.passes=3")).solution(), whole);
        folder.succeed(1, &format!("run job.toml {options} stop.passes=7"));
        assert_eq!(folder.open("job.result.h5").solution(), whole, "{options}");
    }
}

#[test]
fn keeping_no_factors_changes_nothing() {
    let folder = Folder::with_job(SMALL);
    let [roomy, tight] = [1.0, 1e-6]
        .map(|gb| folder.solve(1, &format!("solver.gradient=growing-batch problem.memory_gb={gb}")).solution());
    assert_eq!(roomy, tight);
}

#[test]
fn the_wavelet_is_recovered_in_spite_of_wild_data() {
    let folder = Folder::with_job(SMALL);
    // The spectrum of the wavelet, summed in time.
    let wavelet = |hertz: f64| -> Complex64 {
        let sample = |t: f64| (1.0 - 2.0 * (PI * 5.0 * (t - 0.3)).powi(2)) * (-(PI * 5.0 * (t - 0.3)).powi(2)).exp();
        (0..600).map(|i| 1e-3 * f64::from(i)).map(|t| 1e-3 * sample(t) * Complex64::cis(-TAU * hertz * t)).sum()
    };
    let truth: Vec<_> = [4.0, 7.0].into_iter().flat_map(|hertz| [wavelet(hertz); 18]).collect();
    let error = |loss: &str| {
        let options =
            "problem.ricker_hz=5 problem.source=estimate solution.initial=faulted simulate.outliers=0.1 stop.passes=0";
        complex_error(&complex(&folder.solve(1, &format!("{options} {loss}")).values("source_spectrum")), &truth)
    };
    let [plain, robust] = ["", "loss.kind=student-t loss.scale=1e-4"].map(error);
    assert!(plain > 0.1 && robust < 0.01, "{plain} and {robust}");
}

#[test]
fn a_simulated_file_brings_its_geometry_and_its_earth() {
    let folder = Folder::with_job(SMALL);
    let options = "problem.frequencies_hz=[[3,4],[4,6]] problem.max_offset_m=900 problem.free_surface=true solution.origin_m=[-5,-10] \
        problem.quality_factor=30 problem.density=faulted";
    let direct = folder.solve(1, options).solution();
    folder.succeed(1, &format!("simulate job.toml {options}"));
    folder.write(
        "job.toml",
        "problem = { kind = 'seismic', data = 'job.data.h5', absorbing_cells = 8 }\nsolution.initial = 'trend'",
    );
    assert_eq!(folder.solve(1, "stop.passes=6 parallel.threads=1").solution(), direct);
    folder.refuse(1, "check job.toml problem.frequencies_hz=[5]", &["no data at 5 Hz"]);
    folder.refuse(1, "check job.toml solution.shape=[41,81] solution.spacing=20", &["problem.density", "[21, 41]"]);
    folder.succeed(1, "check job.toml solution.shape=[41,81] solution.spacing=20 problem.density=1");
}

#[test]
fn the_mild_regulariser_follows_the_noise_and_does_no_harm() {
    let folder = Folder::with_job(SMALL);
    let [faint, strong] = [0.01, 0.2].map(|noise| {
        let options = format!("{STAGES} simulate.noise={noise}");
        let plain = error_ratio(&folder.solve(1, &format!("{options} regulariser=[]")));
        let mild = folder.solve(1, &options);
        assert_eq!(mild.setting("solver.method").as_str(), Some("lbfgs"));
        println!("noise {noise}: {:.3} against {plain:.3}", error_ratio(&mild));
        (error_ratio(&mild) / plain, mild.setting("regulariser.0.weight").as_float().unwrap())
    });
    assert!(faint.0 < 1.02 && strong.0 < 0.97 && strong.1 > 5.0 * faint.1, "{faint:?} and {strong:?}");
}

/// The data share neither the grid, the absorbing layer nor the source with the inversion.
#[test]
fn data_from_a_finer_grid_and_an_unknown_wavelet_invert_through_segy() {
    let folder = Folder::with_job(SMALL);
    let fine = "solution.shape=[81,161] solution.spacing=10 problem.absorbing_cells=25 problem.ricker_hz=5 simulate.noise=0.002";
    folder.succeed(
        1,
        &format!(
            "simulate job.toml {fine} problem.frequencies_hz={{start=1,step=1,count=9}} output.export=[\"shots.sgy\"]"
        ),
    );
    let truth = folder.open("job.data.h5").values("truth");
    folder.write_array("truth.npy", &[21, 41], (0..21 * 41).map(|i| truth[i / 41 * 4 * 161 + i % 41 * 4]).collect());
    folder.write(
        "job.toml",
        "problem = { kind = 'seismic', data = 'shots.sgy', frequencies_hz = [[2, 3], [4, 5], [6, 7]] }
         solution = { shape = [21, 41], spacing = 40, initial = 'trend', reference = 'truth.npy', lower = 1500 }
         output.export = ['model.sgy']",
    );
    let result = folder.solve(1, "parallel.threads=1 stop.passes=12");
    println!("error ratio {:.3}", error_ratio(&result));
    assert_eq!(result.setting("problem.source").as_str(), Some("estimate"));
    assert!(error_ratio(&result) < 0.85, "{}", error_ratio(&result));
    let solution = result.solution();
    drop(result);
    assert_eq!(folder.solve(1, "solution.initial=model.sgy output.export=[] stop.passes=0").solution(), solution);
}
