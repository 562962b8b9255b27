//! Denoising and deblurring.

use crate::support::{Folder, project, rank_counts, relative_error};

#[test]
fn tv_shrinks_a_step_by_its_closed_form() {
    // Each plateau moves toward the other by weight / its length.
    let folder = Folder::with_job(
        "problem = { kind = 'denoise', data = [0, 0, 0, 0, 0, 3, 3] }\nregulariser = [{ kind = 'tv', weight = 1 }]",
    );
    let solution = folder.solve(1, "stop.tolerance=1e-6 stop.passes=2000").solution();
    assert!(relative_error(&solution, &[0.2, 0.2, 0.2, 0.2, 0.2, 2.5, 2.5]) < 1e-5);
}

#[test]
fn tv_scales_each_axis_by_the_smallest_spacing_over_its_own() {
    let folder = Folder::with_job(
        "problem = { kind = 'denoise', data = [[0, 3], [8, 8]] }\nregulariser = [{ kind = 'tv', weight = 1 }]",
    );
    let objective = folder.solve(1, "solution.spacing=[2,1] stop.passes=0").last("objective");
    assert!((objective - (4f64.hypot(3.0) + 2.5)).abs() < 1e-6);
}

#[test]
fn tgv_under_an_l1_loss_removes_salt_and_pepper() {
    let folder = Folder::with_job(&std::fs::read_to_string(project("configs/denoise.toml")).unwrap());
    let result = folder.solve(1, "");
    let psnr = result.values("history/psnr");
    assert!(result.last("psnr") > psnr[0] + 12.0, "{psnr:?}");
    assert!(
        result.last("psnr") > folder.solve(1, "loss.kind=least-squares regulariser.0.weight=0.3").last("psnr") + 5.0
    );
}

#[test]
fn the_defaults_improve_pictures_and_volumes_with_and_without_blur() {
    let folder = Folder::with_job("problem.kind = 'denoise'\nsimulate = { truth = 'shepp-logan', noise_std = 0.03 }");
    for overrides in ["solution.shape=[96,80]", "solution.shape=[24,40,40]", "solution.shape=[96,80] problem.blur=1.5"]
    {
        let psnr = folder.solve(1, overrides).values("history/psnr");
        assert!(psnr[psnr.len() - 1] > psnr[0] + 2.0, "{overrides}: {psnr:?}");
    }
}

#[test]
fn a_blur_is_a_convolution_with_mirrored_edges_and_an_exact_adjoint() {
    let folder = Folder::with_job(
        "problem = { kind = 'denoise', blur = [[0, 0, 0], [1, 2, 4], [0, 8, 0]] }\nsimulate.truth = [[1, 0, 0], [0, 0, 0], [0, 0, 16]]",
    );
    folder.succeed(1, "simulate job.toml");
    assert_eq!(folder.open("job.data.h5").values("data"), [14.0, 4.0, 0.0, 8.0, 0.0, 0.0, 0.0, 16.0, 48.0]);
    folder.succeed(1, "check job.toml --derivatives");
    folder.succeed(
        1,
        "check job.toml --derivatives problem.blur=1.2 simulate.truth=shepp-logan solution.shape=[9,21,17]",
    );
}

#[test]
fn slabs_and_the_data_split_agree_with_one_rank() {
    let folder = Folder::with_job(
        "problem.kind = 'denoise'\nsimulate = { truth = 'shepp-logan', noise = 0.2 }\nstop.passes = 15",
    );
    let cases = [
        "solution.shape=[4,18,21] regulariser=[{kind='tgv',weight=0.05}]",
        "solution.shape=[70,33]",
        "solution.shape=[70,33] problem.blur=1",
    ];
    for case in cases {
        let alone = folder.solve(1, case).solution();
        for &ranks in rank_counts(&[3]) {
            assert!(relative_error(&folder.solve(ranks, case).solution(), &alone) < 1e-5, "{case}");
        }
    }
}

#[test]
fn pictures_go_in_and_out_as_png_and_tiff() {
    let folder = Folder::with_job("problem.kind = 'denoise'\nregulariser = []\nstop.passes = 0");
    let values: Vec<_> = (0..48).map(|i| f64::from(i * i * 29 % 65535)).chain([65535.0]).collect();
    for name in ["png", "tif"] {
        folder.write_array(&format!("in.{name}"), &[7, 7], values.clone());
        assert_eq!(folder.solve(1, &format!("problem.data=in.{name} output.export=['out.{name}']")).solution(), values);
        assert_eq!(folder.solve(1, &format!("problem.data=out.{name}")).solution(), values);
    }
}

#[test]
fn a_compact_dual_gives_the_same_volume_and_resumes_exactly() {
    let folder = Folder::with_job(
        "problem.kind = 'denoise'\nsimulate = { truth = 'shepp-logan', noise = 0.3 }\nstop = { passes = 40, tolerance = 0 }\n\
         solution = { shape = [7, 19, 21], spacing = [2, 1, 1.3] }\nregulariser = [{ kind = 'tv', weight = 0.05 }]",
    );
    for others in ["solver.balance=3", "solver.balance=3 regulariser.1={kind='tgv',weight=0.02}"] {
        let (plain, compact) = (folder.solve(1, others).solution(), format!("{others} regulariser.0.compact=true"));
        for &ranks in [1].iter().chain(rank_counts(&[3])) {
            let whole = folder.solve(ranks, &compact).solution();
            assert!(relative_error(&whole, &plain) < 1e-4 && whole != plain, "{}", relative_error(&whole, &plain));
            folder.solve(ranks, &format!("{compact} stop.passes=13"));
            folder.succeed(ranks, &format!("run job.toml {compact}"));
            assert_eq!(folder.open("job.result.h5").solution(), whole);
        }
    }
}

/// The planes are several bands high, and in the first shape the last band is one row.
#[test]
fn the_prox_in_one_sweep_is_the_plain_prox_however_the_planes_are_shared() {
    let folder = Folder::with_job(
        "problem.kind = 'denoise'\nsimulate = { truth = 'shepp-logan', noise = 0.3 }\n\
         stop = { passes = 6, tolerance = 0 }\nsolver = { method = 'ista', step = 0.5, prox_iterations = 1 }\n\
         solution = { spacing = [2, 1, 1.3], lower = 0.0 }\nregulariser = [{ kind = 'tv', weight = 0.05 }]",
    );
    for shape in ["[7,65,256]", "[5,9,3000]"] {
        let solve = |options: &str| folder.solve(1, &format!("solution.shape={shape} {options}")).solution();
        let (plain, swept) = (solve(""), solve("regulariser.0.compact=true parallel.threads=1"));
        let gap = plain.iter().zip(&swept).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(gap > 0.0 && gap < 1e-4, "{gap}");
        for threads in [3, 8] {
            assert!(solve(&format!("regulariser.0.compact=true parallel.threads={threads}")) == swept);
        }
    }
}

#[test]
fn a_pedestal_does_not_end_a_run_early() {
    let folder = Folder::with_job(
        "problem = { kind = 'denoise', data = 'noisy.npy' }\nregulariser = [{ kind = 'tv', weight = 0.2 }]",
    );
    let objective = |pedestal: f64| {
        let values = (0..1600).map(|i| pedestal + f64::from(i % 40 / 20) + 0.2 * f64::from(i * i).sin());
        folder.write_array("noisy.npy", &[40, 40], values.collect());
        folder.solve(1, "").last("objective")
    };
    assert!(objective(100.0) < 1.02 * objective(0.0));
}
