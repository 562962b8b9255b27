//! The memory that a job needs, from its declared state.

use super::Job;
use crate::field::{Ledger, Split};
use crate::{Real, Result, require};

/// The program, its libraries and MPI's buffers.
const BASE_BYTES: usize = 30 << 20;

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

impl<T: Real> Job<T> {
    /// The peak bytes on rank 0, and on each other rank, if there were this many.
    pub fn memory(&mut self, ranks: usize, split: Split) -> [usize; 2] {
        let (state, data_state) = Ledger::of(self).bytes();
        let (grid, data) = (self.objective.data.model.grid(), &self.objective.data.data);
        let (one_solution, one_data) =
            (grid.components * grid.voxels() * size_of::<T>(), data.layout().global_len() * size_of::<T>());
        let solution =
            state + self.monitor.bytes() + self.objective.penalty.bounds.fixed.as_ref().map_or(0, |_| one_solution);
        let data =
            data_state + one_data * (1 + usize::from(data.weights.is_some()) + usize::from(data.offset.is_some()));
        let shared = BASE_BYTES + self.description.workspace_bytes + data / ranks;
        match split {
            Split::Data => [shared + solution, shared + 2 * one_solution],
            Split::Slab => [shared + solution / grid.shape[0] * grid.shape[0].div_ceil(ranks); 2],
        }
    }

    /// Refuses a job whose ranks would not fit on their node. Collective.
    pub(super) fn check_memory(&mut self) -> Result<()> {
        let grid = self.objective.data.model.grid().clone();
        let (comm, node) = (&grid.comm, grid.comm.node());
        let needed = node.sum(self.memory(comm.size(), grid.split)[usize::from(!comm.is_root())] as f64);
        let available = available_bytes().unwrap_or(usize::MAX);
        let mut fits = || {
            let enough = (1..=grid.shape[0]).find(|&ranks| {
                self.memory(ranks, if grid.shape.len() == 3 { Split::Slab } else { grid.split })[0] <= available
            });
            let advice = enough
                .map_or("no number of ranks would do; choose a smaller grid or a leaner solver".into(), |ranks| {
                    format!("{ranks} ranks would do, each on such a node")
                });
            require!(
                needed <= available as f64,
                "the job needs {:.1} GB on this node, which has {:.1} GB; {advice}",
                needed / 1e9,
                available as f64 / 1e9
            );
            Ok(())
        };
        comm.agree(fits())
    }
}
