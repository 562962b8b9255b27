//! `init`, `simulate`, `check` and `report`, the output's layout, and the shipped configs.

use crate::PHANTOM;
use crate::support::{Folder, project, rank_counts};

#[test]
fn every_shipped_config_runs_and_is_reported() {
    let folder = Folder::default();
    for path in project("configs").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        folder.write("job.toml", std::fs::read(&path).unwrap());
        assert!(folder.solve(1, "stop.passes=2").last("objective").is_finite(), "{path:?}");
        folder.succeed(1, "report job.result.h5");
    }
}

#[test]
fn init_prints_a_config_that_runs_for_every_kind() {
    let folder = Folder::default();
    for kind in resolvent::physics::KINDS {
        folder.write("job.toml", folder.succeed(1, &format!("init {}", kind.name)).stdout);
        folder.succeed(1, "check job.toml");
    }
}

#[test]
fn simulated_data_carry_their_geometry() {
    let folder = Folder::with_job(PHANTOM);
    let geometry = "problem.centre=30.25 problem.pixel_size=0.5 solution.spacing=0.4 regulariser.0.weight=0.05";
    let direct = folder.solve(1, geometry).solution();
    folder.succeed(*rank_counts(&[3]).first().unwrap_or(&1), &format!("simulate job.toml {geometry}"));
    folder.write("job.toml", folder.succeed(1, "init ct job.data.h5").stdout);
    let stored = folder.solve(1, "solution.lower=0 regulariser=[{kind='tv',weight=0.05}] stop.passes=10").solution();
    assert!(crate::support::relative_error(&stored, &direct) < 1e-5);
}

#[test]
fn check_solves_nothing_and_tests_the_derivatives() {
    let folder = Folder::with_job(PHANTOM);
    for overrides in ["", "loss.kind=student-t", "solution.shape=[5,30,20] solution.spacing=[1.7,1,1.2]"] {
        let printed = folder.succeed(1, &format!("check job.toml --ranks 4 --derivatives {overrides}")).stdout;
        assert!(
            printed.contains("memory on 4 ranks") && printed.contains("adjoint gap") && printed.contains("Taylor"),
            "{printed}"
        );
    }
    assert_eq!(folder.file_names(), ["job.toml"]);
}

#[test]
fn the_recorded_config_gives_the_same_run() {
    let folder = Folder::with_job(&PHANTOM.replace("[[regulariser]]\nkind = \"tv\"\nweight = 0.3", ""));
    let ran = folder.succeed(1, "run job.toml");
    assert!(ran.stderr.contains("adding tv") && !ran.stderr.contains('\u{1b}'), "{ran:?}");
    let first = folder.open("job.result.h5");
    let rows = first.values("history/iteration").len();
    assert!(
        ["passes", "seconds", "objective", "error", "psnr", "ssim"]
            .iter()
            .all(|name| first.values(&format!("history/{name}")).len() == rows)
    );
    assert_eq!(first.values("y")[..2], [23.5, 22.5]);
    folder.write("job.toml", first.text("config"));
    assert_eq!(folder.solve(1, "").solution(), first.solution());
}

#[test]
fn only_rank_0_speaks() {
    for &ranks in rank_counts(&[3]) {
        assert_eq!(
            Folder::with_job(PHANTOM).succeed(ranks, "run job.toml").stderr.matches("wrote job.result.h5").count(),
            1
        );
    }
}

#[test]
fn a_report_stands_alone_and_keeps_users_text_as_text() {
    let folder = Folder::with_job(PHANTOM);
    folder.succeed(1, "run job.toml output.file=<b>&one.h5");
    folder.succeed(1, "run job.toml solver.method=fista");
    folder.succeed(1, "report <b>&one.h5 job.result.h5 -o both.html");
    let page = std::fs::read_to_string(folder.path("both.html")).unwrap();
    assert!(page.contains("&lt;b&gt;&amp;one") && !page.contains("<b>") && !page.contains("http"));
    folder.succeed(1, "report job.result.h5 -o picture.png");
    assert!(resolvent::formats::open(&folder.path("picture.png"), None).unwrap().shape()[1] > 1000);
}

#[test]
fn fixed_entries_keep_their_initial_value() {
    let folder = Folder::with_job(PHANTOM);
    for solver in ["", "solver.method=lbfgs regulariser.0.smoothing=0.01"] {
        let solution =
            folder.solve(1, &format!("solution.initial=0.25 solution.fixed.slice='0:3' {solver}")).solution();
        assert!(solution[..3 * 48].iter().all(|&value| value == 0.25) && solution[3 * 48] != 0.25);
    }
}
