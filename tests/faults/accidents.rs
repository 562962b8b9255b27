//! What can happen around a run: each gives a clear message, and keeps the last good checkpoint.

use std::io::Read;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use resolvent::config::Config;
use resolvent::job::{self, Options, Quiet, Replace};
use resolvent::parallel::Comm;

use crate::support::{Folder, Ran, rank_counts};
use crate::{SMALL_CT, shipped};

const OUTPUT: &str = "job.result.h5";

/// A folder whose job has done two passes, and the bytes of that checkpoint.
fn begun() -> (Folder, Vec<u8>) {
    let folder = shipped("ct");
    folder.succeed(1, &run("stop.passes=2"));
    let saved = output(&folder);
    (folder, saved)
}

fn run(overrides: &str) -> String {
    format!("run job.toml {SMALL_CT} {overrides}")
}

fn output(folder: &Folder) -> Vec<u8> {
    std::fs::read(folder.path(OUTPUT)).unwrap()
}

/// A limit on the size of files fails a write as a full disk does, and needs no root.
#[test]
fn a_write_that_fails_at_any_point_keeps_the_checkpoint() {
    let (folder, saved) = begun();
    let blocks = saved.len() / 512;
    let on_ranks = rank_counts(&[3]).iter().map(|&ranks| (ranks, blocks / 2));
    for (ranks, blocks) in (1..blocks).step_by(blocks / 12).map(|blocks| (1, blocks)).chain(on_ranks) {
        let mut command = folder.command_after(&format!("ulimit -f {blocks}"), ranks, &run("stop.passes=4"));
        // Shared memory is made of files too.
        let ran = Ran::of(
            command
                .env("OMPI_MCA_btl", "self,tcp")
                .env("OMPI_MCA_btl_tcp_if_include", "127.0.0.0/8")
                .env("PMIX_MCA_gds", "hash"),
        );
        assert!(
            ran.status == 1 && ran.stderr.contains("error: cannot write job.result.h5: File too large\n"),
            "{ran:?}"
        );
        assert!(output(&folder) == saved);
        assert_eq!(folder.file_names(), [OUTPUT, "job.toml"]);
    }
}

#[test]
fn an_export_that_fails_leaves_no_half_file_and_is_made_by_the_rerun() {
    let (folder, _) = begun();
    let exporting = run("stop.passes=2 output.export=['x.npy']");
    let ran = Ran::of(&mut folder.command_after("ulimit -f 8", 1, &exporting));
    assert!(ran.status == 1 && ran.stderr.contains("cannot write x.npy"), "{ran:?}");
    assert_eq!(folder.file_names(), [OUTPUT, "job.toml"]);
    folder.succeed(1, &exporting);
    assert!(folder.path("x.npy").exists());
}

#[test]
fn where_locks_do_not_hold_the_earlier_of_two_jobs_gives_way() {
    let folder = shipped("ct");
    let endless = run("stop.passes=1e9 output.history_every=1e9 output.checkpoint_every=20ms");
    let start = || folder.command(1, &endless).stderr(Stdio::piped()).spawn().unwrap();
    let (mut first, began) = (start(), Instant::now());
    while !folder.path(OUTPUT).exists() {
        assert!(began.elapsed() < Duration::from_secs(600), "no checkpoint appeared");
        std::thread::sleep(Duration::from_millis(1));
    }
    folder.refuse(1, &endless, &["another job is writing job.result.h5", &format!("process {}", first.id())]);

    std::fs::remove_file(folder.path("job.result.h5.lock")).unwrap();
    let (mut second, mut log) = (start(), String::new());
    first.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    let is_second_running = second.try_wait().unwrap().is_none();
    second.kill().and_then(|()| second.wait()).unwrap();
    assert_eq!((first.wait().unwrap().code(), is_second_running), (Some(1), true), "{log}");
    assert!(log.contains(&format!("another job has taken it over: process {}", second.id())), "{log}");
    assert_eq!(folder.open(OUTPUT).text("stop_reason"), "running");
}

#[test]
fn a_notebook_that_has_the_output_open_for_writing_does_not_lose_the_run() {
    let (folder, _) = begun();
    let held = std::fs::File::open(folder.path(OUTPUT)).unwrap();
    // The lock that HDF5 takes for mode "r+".
    held.lock().unwrap();
    let ran = Ran::of(folder.command(1, &run("stop.passes=4 --overwrite")).env_remove("HDF5_USE_FILE_LOCKING"));
    assert!(ran.status == 0 && ran.stderr.contains("resuming"), "{ran:?}");
}

#[test]
fn overwrite_keeps_an_output_that_cannot_be_opened() {
    let (folder, saved) = begun();
    folder.write(OUTPUT, &saved[..saved.len() / 2]);
    folder.refuse(1, &run("--overwrite"), &["cannot read job.result.h5", "--restart"]);
    assert!(output(&folder) == saved[..saved.len() / 2]);
    folder.succeed(1, &run("stop.passes=2 --restart"));
}

#[test]
fn overwrite_keeps_a_run_whose_input_failed_only_for_a_moment() {
    let (folder, saved) = begun();
    let overrides: Vec<_> = SMALL_CT.split_whitespace().map(String::from).collect();
    let (path, has_failed) = (folder.path(OUTPUT), std::cell::Cell::new(false));
    let config =
        Config::load(&folder.path("job.toml"), &[overrides, vec![format!("output.file={}", path.display())]].concat());
    let options = Options { replace: Replace::Different, ..Options::default() };
    let outcome = job::run_with(&config.unwrap(), &Comm::solo(), options, &mut Quiet, |setup| {
        resolvent::require!(has_failed.replace(true), "stale file handle");
        job::registered(setup)
    });
    assert!(outcome.is_err_and(|error| error.message == "stale file handle"));
    assert!(output(&folder) == saved);
}

#[test]
fn data_that_changed_in_one_value_are_refused_on_any_ranks() {
    let folder = Folder::with_job("problem = { kind = 'denoise', data = 'a.hv' }\nstop.passes = 2");
    let mut values: Vec<_> = (0..400).map(|i| f64::from(i % 7)).collect();
    folder.write_array("a.hv", &[20, 20], values.clone());
    folder.succeed(1, "run job.toml");
    let saved = output(&folder);
    // The header, which is the file that the config names, stays as it was.
    values[399] += 1.0;
    folder.write_array("a.hv", &[20, 20], values);
    for &ranks in [1].iter().chain(rank_counts(&[2])) {
        folder.refuse(ranks, "run job.toml stop.passes=4", &["the contents of problem.data have changed"]);
    }
    assert!(output(&folder) == saved);
}

#[test]
fn a_run_that_diverges_keeps_a_checkpoint_from_before_it_did() {
    for &ranks in [1].iter().chain(rank_counts(&[2])) {
        let folder = shipped("ct");
        let steep = "solution.lower=-inf solver.method=ista solver.gradient=full solver.step_scale=4";
        let ran = folder.run(ranks, &run(&format!("{steep} stop.passes=1000 output.checkpoint_every=1")));
        assert!(ran.status == 1 && ran.stderr.contains("no longer finite"), "{ran:?}");
        let result = folder.open(OUTPUT);
        assert_eq!(result.text("stop_reason"), "non-finite");
        assert!(result.last("objective") <= 10.0 * result.values("history/objective")[0]);
    }
}

#[test]
fn a_requeued_job_resumes_despite_restart_and_stops_before_its_time_limit() {
    let (folder, _) = begun();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let slurm =
        [("SLURM_RESTART_COUNT", 1), ("SLURM_JOB_END_TIME", now)].map(|(name, value)| (name, value.to_string()));
    let ran = Ran::of(folder.command(1, &run("--restart")).envs(slurm));
    let result = folder.open(OUTPUT);
    assert_eq!((ran.status, result.text("stop_reason"), result.last("passes")), (75, "wall-time".into(), 2.25));
}
