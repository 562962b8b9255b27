//! Reconstructions of phantoms and of a measured scan.

use resolvent::formats::h5;

use crate::PHANTOM;
use crate::support::{Folder, data, rank_counts, relative_error};

#[test]
fn the_tooth_comes_out_clean_from_three_lines() {
    let Some(tooth) = data("ct/tooth.h5") else { return };
    let folder = Folder::with_job(&format!("[problem]\nkind = 'ct'\ndata = '{}'", tooth.display()));
    let result = folder.solve(*rank_counts(&[2]).first().unwrap_or(&1), "");
    let centre = result.setting("problem.centre").as_float().unwrap();
    assert!((295.0..297.0).contains(&centre), "{centre}");
    assert_eq!(result.text("stop_reason"), "converged");
    // A patch of dentine is smooth, and a patch of air is empty.
    let patch = |row: usize, column: usize| {
        result.array("solution").read::<f64>(&[0..1, row..row + 16, column..column + 16]).unwrap()
    };
    let (dentine, air) = (patch(290, 375), patch(100, 300));
    let level = dentine.iter().sum::<f64>() / 256.0;
    assert!(
        level > 3e-3 && relative_error(&dentine, &[level; 256]) < 0.05 && air.iter().all(|&value| value < 0.05 * level)
    );
}

#[test]
fn student_t_shrugs_off_outliers() {
    let folder = Folder::with_job(PHANTOM);
    // 1 is the best weight for least squares on the clean data.
    let common =
        "solution.shape=[128,128] problem.angles_deg={start=0,step=1,count=180} regulariser.0.weight=1 stop.passes=200";
    let error = |overrides: &str| folder.solve(1, &format!("{common} {overrides}")).last("error");
    let clean = error("");
    let [squares, huber, student] = ["least-squares", "huber", "student-t"]
        .map(|loss| error(&format!("simulate.outliers=0.05 loss.kind={loss}")) / clean);
    println!("error over the clean fit's: least squares {squares:.2}, Huber {huber:.2}, Student-t {student:.2}");
    assert!(student < 1.2 && squares > 5.0 && huber < 2.0);
    let scales = folder.open("job.result.h5").values("history/scale");
    assert!(scales.is_sorted_by(|a, b| a >= b) && scales[scales.len() - 2] == scales[scales.len() - 1], "{scales:?}");
}

#[test]
fn ranks_threads_and_vector_levels_agree_to_rounding() {
    let folder = Folder::with_job(PHANTOM);
    let volume = "solution.shape=[5,40,48]";
    for case in [
        "",
        &format!("{volume} parallel.split=data"),
        &format!("{volume} parallel.split=slab"),
        "loss.kind=student-t simulate.outliers=0.05",
    ] {
        let alone = folder.solve(1, case).solution();
        for &ranks in rank_counts(&[2, 3]) {
            let error = relative_error(&folder.solve(ranks, case).solution(), &alone);
            assert!(error < 1e-5, "{case} on {ranks} ranks: {error:.1e}");
        }
    }
    let large = "solution.shape=[6,160,160] stop.passes=2";
    let alone = folder.solve(1, &format!("{large} parallel.threads=1")).solution();
    assert!(relative_error(&folder.solve(1, &format!("{large} parallel.threads=3")).solution(), &alone) < 1e-5);
    for level in resolvent::simd::Level::available() {
        let mut command = folder.command(1, &format!("run job.toml --restart {large}"));
        assert!(
            String::from_utf8(command.env("RESOLVENT_SIMD", level.name()).output().unwrap().stderr)
                .unwrap()
                .contains(level.name())
        );
        assert!(relative_error(&folder.open("job.result.h5").solution(), &alone) < 1e-5);
    }
}

#[test]
fn there_may_be_more_ranks_than_views() {
    let (folder, case) = (Folder::with_job(PHANTOM), "problem.angles_deg=[10,70,130] solution.initial=0");
    let alone = folder.solve(1, case).solution();
    for &ranks in rank_counts(&[5]) {
        assert!(relative_error(&folder.solve(ranks, case).solution(), &alone) < 1e-5);
    }
}

#[test]
fn fbp_has_the_right_scale_on_any_angles_and_spacing() {
    let folder = Folder::with_job("problem.kind = 'ct'\nsimulate.truth = 'shepp-logan'\nsolver.method = 'fbp'");
    let uneven: Vec<_> = (0..300).map(|view| 180.0 * (f64::from(view) / 300.0).powf(1.5)).collect();
    let cases = [
        "problem.angles_deg={start=0,step=0.6,count=300} solution.shape=[128,128]".into(),
        "problem.angles_deg={first=360,last=0,count=401} solution.shape=[128,128] problem.centre=84.3".into(),
        format!("problem.angles_deg={} solution.shape=[128,128]", format!("{uneven:?}").replace(' ', "")),
        "problem.angles_deg={start=0,step=0.6,count=300} solution.shape=[150,110] solution.spacing=[0.02,0.03] problem.pixel_size=0.015".into(),
        "problem.angles_deg={start=0,step=0.9,count=200} solution.shape=[48,96,96] solution.spacing=[1.5,1,1]".into(),
    ];
    for case in cases {
        let result = folder.solve(1, &format!("{case} output.metrics=['error','mean']"));
        let truth = folder
            .solve(1, &format!("{case} output.metrics=['mean'] solver.method=ista solution.initial=0 stop.passes=0"))
            .values("preview/reference");
        assert!(result.last("error") < 0.3, "{}: {case}", result.last("error"));
        let middle = result
            .solution()
            .chunks(truth.len())
            .nth(result.solution().len() / truth.len() / 2)
            .unwrap()
            .iter()
            .sum::<f64>();
        assert!((middle / truth.iter().sum::<f64>() - 1.0).abs() < 0.01, "{case}");
    }
}

/// Simulates the phantom's line integrals as a bare `lines.npy`, and its truth as `job.data.h5:/truth`.
fn bare_scan(folder: &Folder, overrides: &str) {
    folder.succeed(1, &format!("simulate job.toml --restart output.export=['lines.npy'] {overrides}"));
}

#[test]
fn the_centre_is_found_and_a_wide_sample_is_padded() {
    let folder = Folder::with_job("problem = { kind = 'ct', angles_deg = { start = 0, step = 1, count = 180 } }");
    let truth = "simulate.truth=shepp-logan simulate.noise=0.005 solution.shape=[128,128]";
    bare_scan(&folder, &format!("{truth} problem.detector_shape=[150] problem.centre=80.3"));
    let result = folder.solve(1, "problem.data=lines.npy solver.method=fbp");
    assert!((result.setting("problem.centre").as_float().unwrap() - 80.3).abs() < 0.1);
    assert_eq!(result.setting("solution.padding").as_integer(), Some(0));

    bare_scan(&folder, &format!("{truth} problem.detector_shape=[80]"));
    let inner = "problem.data=lines.npy problem.centre=39.5 solution.reference={file='job.data.h5:/truth',slice='24:104,24:104'}";
    let padded = folder.solve(1, inner);
    assert_eq!(padded.array("solution").shape(), [80, 80]);
    let error = padded.last("error");
    let unpadded = folder.solve(1, &format!("{inner} solution.padding=0")).last("error");
    assert!(error < 0.5 && error < 0.5 * unpadded, "{error} against {unpadded}");
}

#[test]
fn counts_are_corrected_and_dead_pixels_left_out() {
    let folder = Folder::with_job(PHANTOM);
    bare_scan(&folder, "simulate.noise=0 simulate.truth_scale=0.05 problem.detector_shape=[1,70]");
    let lines = folder.open("job.data.h5").values("data");
    let dark = |column: usize| 90.0 + column as f64;
    let flat = |column: usize| if column == 30 { dark(column) } else { 5000.0 + 20.0 * column as f64 };
    let mut counts: Vec<_> = lines
        .iter()
        .enumerate()
        .map(|(i, line)| dark(i % 70) + (flat(i % 70) - dark(i % 70)) * (-line).exp())
        .collect();
    (counts[5 * 70 + 40], counts[9 * 70 + 25]) = (0.0, -4.0);
    let file = hdf5::File::create(folder.path("scan.h5")).unwrap();
    let two_frames = |level: &dyn Fn(usize) -> f64| {
        (0..140).map(|i| level(i % 70) + if i < 70 { 8.0 } else { -8.0 }).collect::<Vec<_>>()
    };
    h5::write(&file, "exchange/data", &[60, 1, 70], &counts).unwrap();
    h5::write(&file, "exchange/data_white", &[2, 1, 70], &two_frames(&flat)).unwrap();
    h5::write(&file, "exchange/data_dark", &[2, 1, 70], &two_frames(&dark)).unwrap();
    h5::write(&file, "exchange/theta", &[60], &(0..60).map(|view| 3.0 * f64::from(view)).collect::<Vec<_>>()).unwrap();
    drop(file);

    // The truth fits every pixel that is left in, so its objective is rounding alone.
    folder.write(
        "job.toml",
        "problem = { kind = 'ct', data = 'scan.h5', centre = 34.5 }\nregulariser = []\nstop.passes = 0",
    );
    let ran = folder.succeed(1, "run job.toml solution.initial=job.data.h5:/truth");
    assert!(ran.stderr.contains("62 dead or non-positive"), "{ran:?}");
    assert!(folder.open("job.result.h5").last("objective") < 1e-9);
}

#[test]
fn a_solution_that_rests_on_its_bound_for_a_while_has_not_converged() {
    let folder = Folder::with_job(PHANTOM);
    for method in ["spdhg", "pdhg"] {
        let faint = "simulate.truth_scale=0.005 regulariser.0.weight=0.0015 solution.initial=1 stop.passes=2000";
        let error = folder.solve(1, &format!("{faint} solver.method={method}")).last("error");
        assert!(error < 0.1, "{method}: {error}");
    }
}

#[test]
fn momentum_converges_under_a_heavy_weight() {
    let (folder, heavy) =
        (Folder::with_job(PHANTOM), "regulariser.0.relative_weight=0.03 stop.passes=1000 stop.tolerance=1e-4");
    let optimum = folder.solve(1, &format!("{heavy} solver.prox_iterations=10")).solution();
    for gradient in ["full", "sag", "saga", "svrg"] {
        let solution = folder.solve(1, &format!("{heavy} solver.method=fista solver.gradient={gradient}")).solution();
        assert!(relative_error(&solution, &optimum) < 2e-3, "{gradient}: {:.1e}", relative_error(&solution, &optimum));
    }
    folder.refuse(1, "run job.toml --restart solver.gradient=sag subsets.sampling=shuffle", &["sag diverges"]);
}
