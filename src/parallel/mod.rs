//! Ranks and threads. This is the only module that names MPI.

mod comm;
mod launch;
#[cfg_attr(feature = "mpi", path = "link_mpi.rs")]
#[cfg_attr(not(feature = "mpi"), path = "link_none.rs")]
mod link;
mod node;
pub mod queue;
mod reduce;
mod shares;
pub mod threads;

use std::ops::Range;

pub use comm::Comm;
pub use launch::World;
pub use node::available_bytes;

/// The `part`-th of `parts` nearly equal, consecutive shares of `0..len`.
pub fn share(len: usize, part: usize, parts: usize) -> Range<usize> {
    len * part / parts..len * (part + 1) / parts
}
