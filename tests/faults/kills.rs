//! SIGKILL at random moments. `RESOLVENT_KILLS` sets how many; `make test-kills` does 200.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::shipped;
use crate::support::{Folder, rank_counts};

/// Every kind of output, as often as it can be written.
const WRITING: &str = "stop.tolerance=0 parallel.threads=1 output.checkpoint_every=0.5 output.save_every=4 \
                       output.stream=rows.jsonl output.export=['x.npy']";

/// How long `mpirun` gets to notice that a rank has died.
const PATIENCE: Duration = Duration::from_secs(10);

/// A shipped config, the ranks, and overrides.
const JOBS: [(&str, usize, &str); 8] = [
    ("ct", 3, "solution.shape=[64,64] subsets.count=8 loss.kind=student-t stop.passes=20"),
    ("ct-cone", 2, "solution.shape=[24,24,24] solver.gradient=saga parallel.split=slab stop.passes=20"),
    ("regression", 1, "problem.generated.rows=4000 solver.gradient=growing-batch stop.passes=20"),
    ("seismic-robust", 2, "problem.sources_m.x.count=4 stop.passes=4"),
    ("pet", 2, "solution.shape=[15,32,32] solution.spacing=12 stop.passes=6"),
    ("mri", 3, "solution.shape=[64,64] stop.passes=30"),
    ("denoise", 2, "solution.shape=[96,96] stop.passes=40"),
    ("crf-grid", 1, "problem.generated.side=16 stop.passes=20"),
];

/// What a user has at the end. The stream has the times taken out.
fn outcome(folder: &Folder) -> impl PartialEq + use<> {
    let result = folder.open("job.result.h5");
    let stream = std::fs::read_to_string(folder.path("rows.jsonl")).unwrap();
    let rows = stream.split([',', '\n']).filter(|cell| !cell.contains("seconds")).collect::<String>();
    let names = |inner: &str| {
        let entries = folder.path(inner).read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        entries.filter(|name| !name.to_string_lossy().starts_with("ompi.")).collect::<std::collections::BTreeSet<_>>()
    };
    let export = std::fs::read(folder.path("x.npy")).unwrap();
    (result.solution(), result.values("history/objective"), rows, export, names(""), names("job.result.iterates"))
}

#[derive(Debug, Default)]
struct Tally {
    kills: usize,
    of_one_rank: usize,
    in_a_write: usize,
    hung_launchers: usize,
    runs: usize,
}

/// Starts the job and kills it after `delay`, or at the first checkpoint after that. False if it finished first.
fn kill(folder: &Folder, ranks: usize, run: &str, delay: Duration, random: &mut Pcg64, tally: &mut Tally) -> bool {
    folder.write("pids", "");
    let mut job = folder.command_after("echo $$ >> pids", ranks, run).stderr(Stdio::null()).spawn().unwrap();
    let pids = || std::fs::read_to_string(folder.path("pids")).unwrap();
    let (is_aimed, spares_some) = (random.random_bool(0.3), ranks > 1 && random.random());
    let (began, partial) = (Instant::now(), folder.path("job.result.h5.partial"));
    while began.elapsed() < delay || pids().lines().count() < ranks || (is_aimed && !partial.exists()) {
        if let Some(status) = job.try_wait().unwrap() {
            assert!(status.success(), "`{run}` failed by itself");
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    let pids = pids();
    let mut victims: Vec<_> = pids.lines().collect();
    if spares_some {
        victims = vec![victims[random.random_range(0..ranks)]];
    }
    Command::new("sh").args(["-c", "kill -KILL \"$@\"", "kill"]).args(victims).output().unwrap();
    // Open MPI's mpirun can hang if its ranks die while they start. None of them may outlive the kill, though.
    let is_alive = |pid: &str| Command::new("sh").args(["-c", "kill -0 $0", pid]).output().unwrap().status.success();
    let killed = Instant::now();
    while job.try_wait().unwrap().is_none() && killed.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    if job.try_wait().unwrap().is_none() {
        job.kill().unwrap();
        tally.hung_launchers += 1;
    }
    if job.wait().unwrap().success() {
        return false;
    }
    let is_running = |pid: &str| {
        is_alive(pid) && !std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z"))
    };
    while pids.lines().any(is_running) {
        assert!(killed.elapsed() < 10 * PATIENCE, "a rank outlived the kill");
    }
    tally.kills += 1;
    tally.of_one_rank += usize::from(spares_some);
    tally.in_a_write += usize::from(
        partial
            .metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|written| written.elapsed().is_ok_and(|age| age < began.elapsed())),
    );
    true
}

#[test]
fn after_any_kill_the_output_opens_and_the_rerun_ends_as_an_unbroken_run() {
    let wanted: usize = std::env::var("RESOLVENT_KILLS").map_or(9, |count| count.parse().unwrap());
    let (mut random, mut tally) = (Pcg64::seed_from_u64(0), Tally::default());
    let jobs = &JOBS[..JOBS.len().min(wanted.div_ceil(3))];
    for (index, &(name, ranks, overrides)) in jobs.iter().enumerate() {
        let (ranks, run) =
            (*rank_counts(&[ranks]).first().unwrap_or(&1), format!("run job.toml {overrides} {WRITING}"));
        let (unbroken, began) = (shipped(name), Instant::now());
        unbroken.succeed(ranks, &run);
        let (length, expected, share) = (began.elapsed(), outcome(&unbroken), wanted * (index + 1) / jobs.len());
        while tally.kills < share {
            let (folder, mut passes) = (shipped(name), None);
            while tally.kills < share
                && kill(&folder, ranks, &run, length.mul_f64(random.random_range(0.0..0.8)), &mut random, &mut tally)
            {
                let saved = folder.path("job.result.h5").exists().then(|| folder.open("job.result.h5"));
                assert!(saved.iter().flat_map(|saved| saved.solution()).all(f64::is_finite), "{name}");
                let now = saved.map(|saved| saved.last("passes"));
                assert!(now >= passes, "{name} fell back from {passes:?} passes to {now:?}");
                passes = now;
            }
            folder.succeed(ranks, &run);
            std::fs::remove_file(folder.path("pids")).unwrap();
            assert!(outcome(&folder) == expected, "{name} differs, or left files: {:?}", folder.file_names());
            tally.runs += 1;
        }
    }
    println!("{tally:?}");
}
