//! The memory that a job needs: its declared state, and what comes and goes beside it.

use super::checkpoint::PIECE;
use super::{Job, spread};
use crate::field::{Ledger, Split};
use crate::parallel::available_bytes;
use crate::physics::BATCH_ENTRIES;
use crate::{Real, Result, require};

/// The program and its libraries, and what MPI adds.
const BASE_BYTES: usize = 22 << 20;
const MPI_BYTES: usize = 8 << 20;

/// The allocator keeps freed blocks up to this size, rather than give them back to the system.
const KEPT_BYTES: usize = 32 << 20;

impl<T: Real> Job<T> {
    /// The peak bytes on rank 0, and on each other rank, if there were this many.
    pub fn memory(&mut self, ranks: usize, split: Split) -> [usize; 2] {
        let ((state, data_state), is_linear) = (Ledger::of(self).bytes(), self.objective.data.model.is_linear());
        let (grid, data) = (self.objective.data.model.grid(), &self.objective.data.data);
        let (one_solution, one_data) =
            (grid.components * grid.voxels() * size_of::<T>(), data.layout().global_len() * size_of::<T>());
        // The start is made beside the solution, and the power method holds two more, before the rest is touched.
        let starting = one_solution * if self.method.is_direct() { 2 } else { 3 };
        let fixed = self.objective.penalty.bounds.fixed.as_ref().map_or(0, |_| one_solution);
        let solution = state.max(starting) + self.monitor.bytes() + fixed;
        let data =
            data_state + one_data * (1 + usize::from(data.weights.is_some()) + usize::from(data.offset.is_some()));

        // Sensitivities and SAGA's sums pull all the data back through a batch of their own.
        let word = |key: &str| self.config.word(key).unwrap_or_default();
        let pulls_back =
            word("solver.preconditioner").contains("sensitivity") || word("solver.gradient").starts_with("sag");
        let (batches, batch) = (usize::from(is_linear) * (1 + usize::from(pulls_back)), BATCH_ENTRIES * size_of::<T>());
        let (own, workspace) =
            (BASE_BYTES + if ranks > 1 { MPI_BYTES } else { 0 } + data / ranks, self.description.workspace_bytes);
        // A direct method has freed its start by the time that it is saved.
        let pieces = if self.method.is_direct() { 0 } else { ranks.min(2) };
        let saving = (PIECE * size_of::<T>()).min(one_solution.max(one_data)) * pieces;
        let kept = |bytes: usize| if bytes <= KEPT_BYTES && !self.method.is_direct() { bytes } else { 0 };
        let slab = |bytes: usize| bytes / grid.shape[0] * grid.shape[0].div_ceil(ranks);
        match split {
            Split::Data => {
                let own = own + workspace + batches * batch.min(one_data / ranks);
                let copies = if self.method.is_direct() { 1 } else { 3 };
                if ranks > 1 && spread::is_wanted(&self.config, &self.settings, grid).is_ok_and(|is| is) {
                    // Rank 0 also makes the start, whole.
                    let own = own + copies * one_solution + slab(solution);
                    return [own + saving + one_solution + kept(one_solution), own];
                }
                [own + saving + solution + kept(one_solution), own + copies * one_solution]
            }
            Split::Slab => {
                // Rays that cross slabs need their workspace again, for the rows that they exchange.
                let working = (workspace * ranks.min(2) + batches * batch.min(one_data)) / ranks;
                let own = own + working + slab(solution) + kept(slab(one_solution));
                [own + saving, own]
            }
        }
    }

    /// Refuses a job whose ranks would not fit on their node. Collective.
    pub(super) fn check_memory(&mut self) -> Result<()> {
        let grid = self.objective.data.model.built_grid().clone();
        let (comm, node) = (&grid.comm, grid.comm.node());
        let needed = node.sum(self.memory(comm.size(), grid.split)[usize::from(!comm.is_root())] as f64);
        let available = available_bytes(node.size()).unwrap_or(usize::MAX);
        let mut fits = || {
            require!(
                needed <= available as f64,
                "the job needs {:.1} GB on this node, which has {:.1} GB; {}",
                needed / 1e9,
                available as f64 / 1e9,
                self.advice(available)
            );
            Ok(())
        };
        comm.agree(fits())
    }

    /// The fewest ranks that would do, with a node each.
    fn advice(&mut self, available: usize) -> String {
        let model = &self.objective.data.model;
        let (most, split_for) =
            (model.grid().shape[0].max(model.layout().blocks()).min(1 << 16), self.description.split_for.clone());
        let Some(ranks) =
            (1..=most).find(|&ranks| self.memory(ranks, split_for(ranks)).iter().all(|&bytes| bytes <= available))
        else {
            return "no number of ranks would do; choose a smaller grid or a leaner solver".into();
        };
        let is_forced = self.settings.parallel.split.is_some_and(|split| split != split_for(ranks));
        let (plural, split) =
            (if ranks == 1 { "" } else { "s" }, if is_forced { ", with parallel.split left out" } else { "" });
        format!("{ranks} rank{plural} would do, each on such a node{split}")
    }
}
