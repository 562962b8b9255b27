//! `weight = "auto"`.

use crate::support::{Folder, rank_counts};
use crate::{WEIGHT, assert_near, dot, tune};

const DENOISE: &str = "problem.kind = 'denoise'\nsimulate = { truth = 'shepp-logan', noise_std = 0.1 }";
const CT: &str = "problem = { kind = 'ct', angles_deg = { start = 0, step = 3, count = 60 } }
simulate = { truth = 'shepp-logan', noise = 0.03 }";
const MRI: &str = "problem = { kind = 'mri', coils = 4, undersample = { acceleration = 3, calibration = 8 } }
simulate = { truth = 'shepp-logan', noise_std = 0.03 }";

fn job(problem: &str) -> Folder {
    Folder::with_job(&format!(
        "{problem}
        solution.shape = [64, 64]
        regulariser = [{{ kind = 'tv', weight = 'auto' }}]
        parallel.threads = 1
        tune = {{ metric = 'psnr', trials = 12, parameters = [{{ key = '{WEIGHT}', lower = 1e-3, upper = 10 }}] }}"
    ))
}

#[test]
fn it_comes_within_a_decibel_of_the_best_weight_and_then_runs_as_that_weight_does() {
    for problem in [DENOISE, CT, MRI] {
        let folder = job(problem);
        let automatic = folder.solve(1, "");
        assert!(automatic.last("psnr") > tune(&folder, 1, "").score() - 1.0, "{problem}");
        let given = folder.solve(1, &format!("{WEIGHT}={}", automatic.setting(WEIGHT)));
        assert_eq!((given.solution(), given.last("passes")), (automatic.solution(), automatic.last("passes")));
    }
}

/// Under the l1 loss, all light weights fit the data exactly and so score alike.
#[test]
fn it_crosses_a_plateau_to_remove_salt_and_pepper() {
    let folder =
        job("problem.kind = 'denoise'\nsimulate = { truth = 'shepp-logan', salt_and_pepper = 0.2 }\nloss.kind = 'l1'");
    assert!(folder.solve(1, "").last("psnr") > folder.solve(1, &format!("{WEIGHT}=0.01")).last("psnr") + 5.0);
}

#[test]
fn the_choice_is_made_once_and_hardly_depends_on_the_ranks() {
    let folder = job(DENOISE);
    let chosen = folder.solve(1, "stop.passes=30").setting(WEIGHT).as_float().unwrap();
    assert!(!folder.succeed(1, "run job.toml stop.passes=40").stderr.contains("choosing"));
    assert_eq!(folder.open("job.result.h5").setting(WEIGHT).as_float(), Some(chosen));
    assert!(!folder.succeed(1, "check job.toml").stderr.contains("choosing"));
    for &ranks in rank_counts(&[3]) {
        assert_near(folder.solve(ranks, "stop.passes=30").setting(WEIGHT).as_float().unwrap(), chosen, 0.05);
    }
}

#[test]
fn a_given_preconditioner_outlasts_the_trial_solves() {
    let folder = job(CT);
    let [plain, scaled] = ["", "solver.preconditioner=2.0"]
        .map(|keys| folder.solve(1, &format!("solver.method=fista stop.passes=40 {keys}")).last("psnr"));
    assert!((plain - scaled).abs() < 0.5, "{plain} {scaled}");
}

#[test]
fn the_discrepancy_principle_leaves_residuals_as_large_as_the_noise() {
    let folder = job(DENOISE);
    folder.succeed(1, "simulate job.toml");
    let data = folder.open("job.data.h5").values("data");
    for (given, noise, share) in [("auto_weight.noise_std=0.08", 0.08, 0.02), ("", 0.1, 0.25)] {
        let x = folder.solve(1, &format!("auto_weight.rule=discrepancy {given}")).solution();
        let residual: Vec<_> = x.iter().zip(&data).map(|(x, datum)| x - datum).collect();
        assert_near((dot(&residual, &residual) / 4096.0).sqrt(), noise, share);
    }
}

#[test]
fn the_l_curves_corner_is_near_the_best_weight_of_a_scan() {
    let folder = job(CT);
    let corner = folder.solve(1, "auto_weight.rule=l-curve").setting(WEIGHT).as_float().unwrap();
    let ratio = corner / tune(&folder, 1, "").best(WEIGHT);
    assert!((0.1..10.0).contains(&ratio), "{ratio}");
}

#[test]
fn several_weights_and_a_classifier_can_be_automatic() {
    let folder = job(MRI);
    let alone = folder.solve(1, "").last("psnr");
    assert!(folder.solve(1, "regulariser.1={kind='wavelet',weight='auto'}").last("psnr") > alone - 1.0);

    let folder = crate::shipped("tune-regression");
    let classes = "loss.kind=multinomial problem.generated.classes=3 auto_weight.held_out=0.3";
    let loss = |weight: &str| folder.solve(1, &format!("{classes} {WEIGHT}={weight}")).last("test_log_loss");
    assert!(loss("auto") < 0.9 * loss("0.1").min(loss("1000")));
    folder.refuse(1, "run job.toml --restart auto_weight.held_out=1", &["auto_weight.held_out"]);
}

/// A false dip costs over 10 dB. The score's own scatter on so few data costs up to 1.5.
#[test]
fn the_probes_noise_on_few_data_does_not_trap_it_among_light_weights() {
    let folder = job("problem.kind = 'denoise'");
    for case in [
        "simulate={truth='box',noise=0.2} solution.shape=[256]",
        "simulate={truth='shepp-logan',noise=0.3} solution.shape=[32,32]",
    ] {
        for seed in 0..6 {
            let case = format!("{case} seed={seed}");
            let (automatic, best) = (folder.solve(1, &case).last("psnr"), tune(&folder, 1, &case).score());
            assert!(automatic > best - 2.0, "{case}: {automatic} dB against {best}");
        }
    }
}
