//! What Slurm tells a job about itself.

use std::time::{SystemTime, UNIX_EPOCH};

/// Kept clear before the time limit, for clocks that differ and for the job to queue itself again.
const MARGIN_SECONDS: f64 = 10.0;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.trim().parse().ok()
}

/// The time that this job may still use, if the queue limits it.
pub fn seconds_left() -> Option<f64> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
    Some(number("SLURM_JOB_END_TIME")? as f64 - now.as_secs_f64() - MARGIN_SECONDS)
}

/// Whether the job's script has run before, until its time limit, a pre-emption or a node's failure.
pub fn is_requeued() -> bool {
    number("SLURM_RESTART_COUNT") > Some(0)
}

/// This job in words, for a user who has to find it.
pub fn job_name() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").map(|host| format!(" on {}", host.trim()));
    let job = number("SLURM_JOB_ID").map(|job| format!(", Slurm job {job}"));
    format!("process {}{}{}", std::process::id(), host.unwrap_or_default(), job.unwrap_or_default())
}
