//! Threads inside a rank. Only the main thread talks to other ranks.

use std::sync::Mutex;

use rayon::prelude::*;

use super::Comm;

/// Entries in one task of a streaming loop. It is fixed, so sums do not depend on the thread count.
pub const CHUNK: usize = 1 << 14;
/// Below this many entries, waking another thread costs more than it saves.
const WORTH_SHARING: usize = 1 << 17;

/// This rank's share of the cores. Ranks bound to cores each see only their own; ranks that see
/// the same cores divide them.
pub fn fair_share(world: &Comm) -> usize {
    let visible = std::thread::available_parallelism().map_or(1, usize::from);
    // Linux lists the allowed cores here. Elsewhere there is no binding, and all ranks read nothing.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let cores = status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap_or_default();
    let mine = xxhash_rust::xxh3::xxh3_64(cores.as_bytes());
    let sharers = world.node().gather_all(mine).iter().filter(|&&theirs| theirs == mine).count();
    (visible / sharers).max(1)
}

/// Sizes the process's pool, with the caller as one of its threads. Only the first call counts.
pub fn start(threads: usize) {
    // The one possible error is that the pool exists, and then it is the one to use.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global();
}

pub fn count() -> usize {
    rayon::current_num_threads()
}

/// Runs `work` on each task and adds up the results in order. `entries` is the size of the whole
/// job in array entries, or work that takes as long; a small job stays on this thread.
pub fn sum<I: Send>(entries: usize, tasks: impl Iterator<Item = I>, work: impl Fn(I) -> f64 + Sync) -> f64 {
    let work: &(dyn Fn(I) -> f64 + Sync) = &work;
    if entries < WORTH_SHARING || count() == 1 {
        return tasks.map(work).sum();
    }
    let tasks: Vec<_> = tasks.map(|task| Mutex::new(Some(task))).collect();
    sum_on_pool(tasks.len(), &|index| tasks[index].lock().ok().and_then(|mut task| task.take()).map_or(0.0, work))
}

/// Not generic, so that the pool's machinery is compiled once and not for every loop.
fn sum_on_pool(tasks: usize, work: &(dyn Fn(usize) -> f64 + Sync)) -> f64 {
    (0..tasks).into_par_iter().map(work).collect::<Vec<_>>().into_iter().sum()
}

/// Runs `work` on each task; see [`sum`].
pub fn each<I: Send>(entries: usize, tasks: impl Iterator<Item = I>, work: impl Fn(I) + Sync) {
    sum(entries, tasks, |task| {
        work(task);
        0.0
    });
}

/// Runs `work(start, chunk)` over a slice.
pub fn each_chunk<T: Send>(values: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    each(values.len(), values.chunks_mut(CHUNK).enumerate(), |(i, chunk)| work(i * CHUNK, chunk));
}
