//! Reconstructions, as a user runs them.

use crate::support::{Folder, data, rank_counts, relative_error};
use crate::{fixture, moduli, random, read};

const PHANTOM: &str = r#"problem = { kind = "mri", coils = 6, undersample = { pattern = "poisson-disc", acceleration = 3, calibration = 16 } }
    simulate = { truth = "shepp-logan", noise_std = 0.005 }
    solution.shape = [51, 46]
    regulariser = [{ kind = "wavelet", weight = 1e-3 }, { kind = "tv", weight = 2e-3 }]
    stop = { passes = 30, tolerance = 0 }"#;

const RADIAL: &str = r#"problem = { kind = "mri", coils = 4, radial = { spokes = 40, samples = 80 }, density_weighting = true }
    simulate.truth = "shepp-logan"
    solution.shape = [39, 40]
    regulariser = [{ kind = "tv", weight = 1e-3 }]
    stop = { passes = 40, tolerance = 0 }"#;

fn bart_problem() -> Folder {
    let (kspace, maps) = (fixture("kspace.cfl"), fixture("maps.cfl"));
    Folder::with_job(&format!(
        "problem = {{ kind = 'mri', data = '{kspace}', coil_maps = '{maps}' }}
         regulariser = [{{ kind = 'l1', weight = 0.05 }}]
         stop = {{ passes = 1000, tolerance = 0 }}"
    ))
}

#[test]
fn the_optimum_is_that_of_barts_admm() {
    let (folder, theirs) = (bart_problem(), read(fixture("admm.cfl"), None));
    for solver in ["", "solver.method=split-bregman", "solver.method=spdhg subsets.count=4"] {
        let error = relative_error(&folder.solve(1, solver).solution(), &theirs);
        println!("{solver}: {error:.1e} from BART");
        assert!(error < 1e-3, "{solver}: {error}");
    }
}

#[test]
fn weights_on_samples_scale_the_data_term() {
    let folder = bart_problem();
    let weights: Vec<_> = random(24 * 20, 0).iter().map(|value| 1.5 + value).collect();
    folder.write_array("shared.npy", &[24, 20], weights.clone());
    folder.write_array("each.npy", &[4, 24, 20], weights.repeat(4));
    let shared = folder.solve(1, "problem.sample_weights=shared.npy").solution();
    assert!(relative_error(&folder.solve(1, "loss.weights=each.npy").solution(), &shared) < 1e-4);
    let plain = folder.solve(1, "").solution();
    assert!(relative_error(&shared, &plain) > 1e-2);
    assert!(
        relative_error(&folder.solve(1, "problem.sample_weights=[2] regulariser.0.weight=0.1").solution(), &plain)
            < 1e-4
    );
}

#[test]
fn solvers_agree_on_wavelets_with_tv_and_cg_sense_inverts_clean_data() {
    let folder = Folder::with_job(PHANTOM);
    let default = folder.solve(1, "stop.passes=400").solution();
    assert!(
        relative_error(&folder.solve(1, "stop.passes=1500 solver.method=split-bregman").solution(), &default) < 5e-3
    );
    let clean = "regulariser=[] solver.method=cgls simulate.noise_std=0 problem.undersample.pattern=regular problem.undersample.acceleration=2";
    assert!(folder.solve(1, clean).last("error") < 1e-3);
    assert!(
        folder.solve(1, &format!("{clean} solution.shape=[9,14,17] problem.undersample.calibration=4")).last("error")
            < 1e-3
    );
}

#[test]
fn ranks_threads_vectors_and_resuming_change_nothing() {
    for job in [PHANTOM, RADIAL] {
        let folder = Folder::with_job(job);
        let whole = folder.solve(1, "").solution();
        assert!(folder.open("job.result.h5").last("error") < 0.15);
        folder.solve(1, "stop.passes=7");
        folder.succeed(1, "run job.toml");
        assert_eq!(folder.open("job.result.h5").solution(), whole);
        for &ranks in rank_counts(&[3]) {
            assert!(relative_error(&folder.solve(ranks, "").solution(), &whole) < 1e-3);
        }
        assert!(relative_error(&folder.solve(1, "parallel.threads=3").solution(), &whole) < 1e-3);
        for level in resolvent::simd::Level::available() {
            assert!(
                folder
                    .command(1, "run job.toml --restart")
                    .env("RESOLVENT_SIMD", level.name())
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            assert!(relative_error(&folder.open("job.result.h5").solution(), &whole) < 1e-3);
        }
    }
}

#[test]
fn the_toeplitz_form_takes_the_same_newton_steps() {
    let folder = Folder::with_job(RADIAL);
    let solve = |toeplitz: bool| {
        let keys =
            "solver.method=newton-cg regulariser.0.kind=l2 regulariser.0.weight=0.1 stop.passes=4 solution.initial=0";
        folder.solve(1, &format!("{keys} problem.nufft_tolerance=2e-6 problem.toeplitz={toeplitz}")).solution()
    };
    let error = relative_error(&solve(true), &solve(false));
    assert!(error > 0.0 && error < 1e-4, "{error}");
}

#[test]
fn the_toeplitz_form_chooses_the_same_weight_from_held_out_samples() {
    let folder = Folder::with_job(RADIAL);
    let [with, without] = [true, false].map(|toeplitz| {
        let keys = "simulate.noise=0.05 solver.method=cgls regulariser.0.kind=l2 regulariser.0.weight=auto";
        let result = folder.solve(1, &format!("{keys} problem.toeplitz={toeplitz}"));
        result.setting("regulariser.0.weight").as_float().unwrap()
    });
    assert!((with / without - 1.0).abs() < 1e-2, "{with} {without}");
}

#[test]
fn espirit_recovers_simulated_scans_from_their_files() {
    for (job, shape) in [(PHANTOM, "[51,46]"), (PHANTOM, "[30,32,20]"), (RADIAL, "[39,40]")] {
        let folder = Folder::with_job(job);
        folder.succeed(1, &format!("simulate job.toml solution.shape={shape}"));
        let known = folder.solve(1, &format!("solution.shape={shape}")).last("error");
        let rest = job.lines().skip(3).collect::<Vec<_>>().join("\n");
        folder.write(
            "job.toml",
            format!(
                "problem = {{ kind = 'mri', data = 'job.data.h5' }}\nsolution.reference = 'job.data.h5:/truth'\n{rest}"
            ),
        );
        let keys = if job == RADIAL { "problem.density_weighting=true" } else { "problem.virtual_coils=5" };
        let estimated = folder.solve(1, keys).last("error");
        assert!(estimated < 1.3 * known + 0.02, "{shape}: {estimated} against {known}");
    }
}

#[test]
fn each_pattern_keeps_its_share_and_the_full_data_are_the_reference() {
    let folder = Folder::with_job("problem.kind = 'mri'\nsimulate.truth = 'shepp-logan'\nsolution.shape = [64, 60]");
    folder.succeed(1, "simulate job.toml output.export=[\"full.cfl\"]");
    for (pattern, share) in [("variable-density", 0.25), ("poisson-disc", 0.25), ("regular", 22.0 / 64.0)] {
        let keys = format!(
            "problem.data=full.cfl problem.undersample={{pattern=\"{pattern}\",calibration=8}} solver.method=zero-filled"
        );
        let result = folder.solve(1, &keys);
        assert!((result.values("preview/mask").iter().sum::<f64>() / (64.0 * 60.0) - share).abs() < 0.01, "{pattern}");
        assert!(
            relative_error(
                &result.values("preview/reference"),
                &moduli(&read(folder.path("job.data.h5"), Some("truth")))
            ) < 1e-5
        );
    }
}

#[test]
fn the_measured_brain_matches_its_reference() {
    let (Some(kspace), Some(image)) = (data("mri/brain_ksp.cfl"), data("mri/brain_img.cfl")) else { return };
    let folder = Folder::with_job(&format!(
        "problem = {{ kind = 'mri', data = {kspace:?} }}\nsolution.reference = 'reference.npy'"
    ));
    let sets = moduli(&read(image, None));
    folder.write_array(
        "reference.npy",
        &[230, 180],
        (0..230 * 180).map(|i| sets[i].hypot(sets[230 * 180 + i])).collect(),
    );
    assert!((folder.solve(1, "solver.method=zero-filled").last("error") - 0.232).abs() < 1e-3);
    assert!(folder.solve(1, "").last("error") <= 0.060);
    let tuned =
        r#"regulariser=[{kind="wavelet",relative_weight=2e-3,shifts=8,levels=3},{kind="tv",relative_weight=5e-4}]"#;
    let large = folder.solve(1, tuned).last("error");
    assert!(large <= 0.054, "{large}");
    let small = folder.solve(1, &format!("{tuned} problem.data={{file={kspace:?},scale=3e-13}}")).last("error");
    assert!((small - large).abs() < 1e-4);
}
