//! Joining the other ranks that `mpirun` or `srun` started.

use super::Comm;
use super::link::{self, Runtime};
use crate::{Result, require};

/// Where Open MPI, MPICH and `srun` say how many ranks they started. `SLURM_NTASKS` is not among
/// them: it is also set in a batch script, whose commands run alone.
const RANK_COUNTS: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// All the ranks of this job. Make one in `main`, and drop it after everything that holds a [`Comm`].
pub struct World {
    comm: Comm,
    _runtime: Option<Runtime>,
}

impl World {
    /// Starts MPI if a launcher started several ranks. Alone, that would cost a third of a second.
    pub fn join() -> Result<Self> {
        let launched = RANK_COUNTS.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
        let Some(ranks @ 2usize..) = launched else {
            return Ok(Self { comm: Comm::solo(), _runtime: None });
        };
        let (runtime, world) = link::start()?;
        require!(
            world.size() == ranks,
            "the launcher started {ranks} ranks but MPI sees {}: launch with the mpirun of the MPI \
             that Resolvent was built against, or with `srun --mpi=pmix`",
            world.size()
        );
        Ok(Self { comm: Comm::over(world), _runtime: Some(runtime) })
    }

    pub fn comm(&self) -> &Comm {
        &self.comm
    }
}
