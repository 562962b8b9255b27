//! What the node that a rank runs on can give it.

use std::path::Path;

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The first word after `label`, on the line that starts with it.
fn number_after(text: &str, label: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

/// The memory that this node can give to this many ranks together. Batch systems lower it with
/// control groups of either version, or with `ulimit -v`.
pub fn available_bytes(ranks: usize) -> Option<usize> {
    let mut least = number_after(&read("/proc/meminfo"), "MemTotal:")? * 1024;
    for line in read("/proc/self/cgroup").lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("", "memory.max", group),
            [_, "memory", group] => ("/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let limit = |group: &Path| number_after(&read(&format!("/sys/fs/cgroup{root}{}/{file}", group.display())), "");
        least = Path::new(group).ancestors().filter_map(limit).fold(least, usize::min);
    }
    let each = number_after(&read("/proc/self/limits"), "Max address space");
    Some(each.map_or(least, |each| least.min(each.saturating_mul(ranks))))
}
