//! What the node that a rank runs on can give it.

/// The memory that this node can give, less than all of it under a batch system's limit.
pub fn available_bytes() -> Option<usize> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let meminfo = read("/proc/meminfo")?;
    let total = meminfo.lines().next()?.split_whitespace().nth(1)?.parse::<usize>().ok()? * 1024;
    let groups = read("/proc/self/cgroup").unwrap_or_default();
    let group = std::path::Path::new(groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/"));
    let limits = group
        .ancestors()
        .filter_map(|group| read(&format!("/sys/fs/cgroup{}/memory.max", group.display()))?.trim().parse().ok());
    Some(limits.fold(total, usize::min))
}
