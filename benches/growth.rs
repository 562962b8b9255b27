//! How time and memory grow when a file, or a job, is ten times the size.

#[path = "../tests/faults/formats/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod formats;
mod support;

use std::process::Stdio;
use std::time::{Duration, Instant};

use support::cli::{Folder, project};
use support::{best_of, wanted};

/// A shipped config, and overrides in which `#` stands for a size: first this one, then ten times it.
const JOBS: [(&str, &str, usize); 11] = [
    ("ct", "problem.angles_deg={first=0,last=179.9,count=#}", 400),
    ("ct", "solution.shape=[#,128,128] problem.angles_deg={start=0,step=1,count=180}", 32),
    ("ct-cone", "problem.angles_deg={first=0,last=359,count=#}", 90),
    ("pet", "problem.scanner.detectors_per_ring=# simulate.counts=4e7", 256),
    ("spect", "problem.camera.views=# simulate.counts=6e7", 120),
    ("mri", "problem.coils=#", 8),
    ("mri-radial", "problem.radial.spokes=#", 64),
    ("denoise", "solution.shape=[#,1024]", 1024),
    ("seismic", "problem.sources_m.x.count=#", 32),
    ("regression", "problem.generated.rows=#", 50_000),
    ("crf-grid", "problem.generated.images=#", 50),
];

/// The seconds of a run of five passes, from reading to writing, and its peak megabytes (on Linux).
fn cost(folder: &Folder, overrides: &str) -> [f64; 2] {
    let arguments = format!("run job.toml --restart stop.passes=5 stop.tolerance=0 parallel.threads=1 {overrides}");
    let (began, mut megabytes) = (Instant::now(), f64::NAN);
    let mut job = folder.command(1, &arguments).stderr(Stdio::null()).spawn().unwrap();
    while job.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", job.id())).unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        megabytes = peak.map_or(megabytes, |kilobytes: f64| kilobytes * 1024e-6);
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(job.wait().unwrap().success(), "{arguments}");
    [began.elapsed().as_secs_f64(), megabytes]
}

fn main() {
    if wanted("files") {
        println!("| File | Milliseconds | Ten times the size |\n| --- | --- | --- |");
        for format in &formats::FORMATS {
            let folder = Folder::default();
            let path = folder.path(format.name);
            let [small, large] = [1600, 16_000].map(|rows| {
                (format.make)(&path, rows);
                best_of(5, || drop((format.read)(&path).unwrap()))
            });
            println!("| {} | {:.2} | {:.1}x |", format.name, 1e3 * small, large / small);
        }
    }
    if wanted("jobs") {
        println!("| Job | Seconds | Ten times the size | MB | Ten times the size |\n|{}", " --- |".repeat(5));
        for (shipped, overrides, size) in JOBS {
            let folder =
                Folder::with_job(&std::fs::read_to_string(project(&format!("configs/{shipped}.toml"))).unwrap());
            let [small, large] =
                [size, 10 * size].map(|size| cost(&folder, &overrides.replace('#', &size.to_string())));
            let [time, memory] = [0, 1].map(|column| large[column] / small[column]);
            println!("| {shipped}, `{overrides}` | {:.2} | {time:.1}x | {:.0} | {memory:.1}x |", small[0], small[1]);
        }
    }
}
