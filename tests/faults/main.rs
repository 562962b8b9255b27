//! What would betray a long run: kills, full disks, other jobs, and damaged or oddly saved files.

#[path = "../support/mod.rs"]
mod support;

mod accidents;
mod allocations;
mod formats;
mod kills;
mod limits;
mod parsers;
mod ranks;
mod saved_by_people;

use support::{Folder, project};

/// A quick job from the shipped `ct.toml`.
const SMALL_CT: &str = "solution.shape=[48,48] problem.angles_deg={start=0,step=3,count=60} subsets.count=4 \
                        stop.tolerance=0 parallel.threads=1";

/// A folder with a shipped config as its `job.toml`.
fn shipped(name: &str) -> Folder {
    Folder::with_job(&std::fs::read_to_string(project(&format!("configs/{name}.toml"))).unwrap())
}
