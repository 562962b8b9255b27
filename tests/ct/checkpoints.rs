//! Stopping, killing and resuming a run, and keeping other runs' files safe.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::PHANTOM;
use crate::support::{Folder, rank_counts, relative_error};

/// A run that is long enough to interrupt, with a scale that changes as it goes.
const LONG: &str = "solution.shape=[96,96] loss.kind=student-t simulate.outliers=0.05 stop.passes=300 stop.tolerance=0";
const ENDLESS: &str = "stop.passes=1e9 stop.tolerance=0";

/// Starts a run that checkpoints often, and waits for its next checkpoint.
fn spawn_until_saved(folder: &Folder, ranks: usize, overrides: &str) -> Child {
    let written = || folder.path("job.result.h5").metadata().and_then(|file| file.modified()).ok();
    let (before, began) = (written(), Instant::now());
    let mut command = folder.command(ranks, &format!("run job.toml output.checkpoint_every=2.3 {overrides}"));
    let child = command.stderr(Stdio::null()).spawn().unwrap();
    while written() == before {
        assert!(began.elapsed() < Duration::from_secs(600), "no checkpoint appeared");
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

#[test]
fn a_run_that_is_killed_again_and_again_ends_bit_for_bit_as_an_unbroken_one() {
    let (unbroken, broken) = (Folder::with_job(PHANTOM), Folder::with_job(PHANTOM));
    let expected = unbroken.solve(1, LONG);
    for delay in 0..5 {
        let mut child = spawn_until_saved(&broken, 1, LONG);
        std::thread::sleep(Duration::from_millis(3 * delay));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(broken.open("job.result.h5").text("stop_reason"), "running");
    }
    broken.succeed(1, &format!("run job.toml {LONG}"));
    let result = broken.open("job.result.h5");
    assert_eq!(result.solution(), expected.solution());
    assert_eq!(result.values("history/objective"), expected.values("history/objective"));
    assert_eq!(broken.file_names(), ["job.result.h5", "job.toml"]);
}

#[test]
fn a_signal_checkpoints_and_exits_with_75() {
    let on_ranks = rank_counts(&[2]).iter().map(|&ranks| (ranks, "USR1"));
    for (ranks, name) in [(1, "USR1"), (1, "TERM"), (1, "INT")].into_iter().chain(on_ranks) {
        let folder = Folder::with_job(PHANTOM);
        let mut child = spawn_until_saved(&folder, ranks, ENDLESS);
        signal(&child, name);
        assert_eq!(child.wait().unwrap().code(), Some(75), "{name} on {ranks} ranks");
        let stopped = folder.open("job.result.h5");
        assert_eq!(stopped.text("stop_reason"), "signal");
        let rest = format!("stop.passes={} stop.tolerance=0", stopped.last("passes") + 3.0);
        folder.succeed(ranks, &format!("run job.toml {rest}"));
        assert_eq!(folder.open("job.result.h5").solution(), Folder::with_job(PHANTOM).solve(ranks, &rest).solution());
    }
}

#[test]
fn the_wall_time_stops_a_run_and_a_timer_saves_it() {
    let folder = Folder::with_job(PHANTOM);
    let mut passes = 0.0;
    for _ in 0..2 {
        assert_eq!(
            folder.run(1, &format!("run job.toml {ENDLESS} stop.wall_time=300ms output.checkpoint_every=1ms")).status,
            75
        );
        let result = folder.open("job.result.h5");
        assert_eq!(result.text("stop_reason"), "wall-time");
        assert!(result.last("passes") > passes);
        passes = result.last("passes");
    }
    let mut child = spawn_until_saved(&folder, 1, &format!("{ENDLESS} output.checkpoint_every=20ms"));
    folder.refuse(1, "run job.toml", &["another job is writing job.result.h5"]);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(folder.open("job.result.h5").text("stop_reason"), "running");
}

#[test]
fn a_run_resumes_on_other_ranks_and_another_split() {
    let (folder, volume) = (Folder::with_job(PHANTOM), "solution.shape=[6,32,32] solver.gradient=saga");
    let expected = folder.solve(1, volume).solution();
    for &ranks in rank_counts(&[3]) {
        folder.solve(2, &format!("{volume} stop.passes=3 parallel.split=data"));
        folder.succeed(ranks, &format!("run job.toml {volume} stop.passes=6"));
        assert_eq!(folder.open("job.result.h5").setting("parallel.split").as_str(), Some("slab"));
        folder.succeed(1, &format!("run job.toml {volume}"));
        assert!(relative_error(&folder.open("job.result.h5").solution(), &expected) < 1e-5);
    }
}

#[test]
fn a_finished_run_is_left_alone_and_a_different_one_is_refused() {
    let folder = Folder::with_job(PHANTOM);
    let (bytes, run) =
        (|| std::fs::read(folder.path("job.result.h5")).unwrap(), "run job.toml solution.initial=start.npy");
    folder.write_array("start.npy", &[48, 48], vec![0.1; 48 * 48]);
    folder.succeed(1, run);
    let finished = bytes();
    for same in ["", "--overwrite", "parallel.threads=1 stop.passes=5"] {
        assert!(folder.succeed(1, &format!("{run} {same}")).stderr.contains("already holds"));
    }
    folder.refuse(
        1,
        &format!("{run} regulariser.0.weight=2"),
        &["regulariser.0.weight was 0.3 and is now 2", "--overwrite"],
    );
    folder.write_array("start.npy", &[48, 48], vec![0.2; 48 * 48]);
    folder.refuse(1, run, &["the contents of solution.initial have changed"]);
    folder.refuse(1, "run job.toml --restart solution.initial=job.result.h5", &["is an input", "never replaced"]);
    assert!(bytes() == finished);
    folder.succeed(1, &format!("{run} --overwrite"));
    assert!(bytes() != finished);

    folder.write("job.result.h5", "notes");
    folder.refuse(1, run, &["not a file that Resolvent wrote"]);
    assert_eq!(bytes(), b"notes");
}

#[test]
fn divergence_fails_and_keeps_the_last_good_checkpoint() {
    let folder = Folder::with_job(&PHANTOM.replace("lower = 0", ""));
    let ran =
        folder.run(1, "run job.toml solver.method=ista solver.step_scale=30 stop.passes=500 output.checkpoint_every=1");
    assert_eq!(ran.status, 1, "{ran:?}");
    let result = folder.open("job.result.h5");
    assert_eq!(result.text("stop_reason"), "non-finite");
    assert!(result.last("objective").is_finite() && result.solution().iter().all(|value| value.is_finite()));
}

#[test]
fn a_reader_that_holds_the_output_open_is_no_obstacle() {
    let folder = Folder::with_job(PHANTOM);
    let held = folder.solve(1, "stop.passes=2");
    folder.succeed(1, "run job.toml stop.passes=4");
    assert_eq!((held.last("passes").round(), folder.open("job.result.h5").last("passes").round()), (2.0, 4.0));
}
