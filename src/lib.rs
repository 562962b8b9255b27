//! Resolvent solves large inverse problems across MPI ranks.
//!
//! Every job is *physics* x *loss* x *regularisers* x *gradient estimator* x *solver*, and the five
//! know nothing of each other. Modules are listed from the top down, and import only downward.
//!
//! To run a config, call [`job::run`]. To give your own forward model every solver, MPI and
//! checkpoints, implement [`physics::Linear`] or [`physics::Physics`] and call [`job::run_with`].

pub mod cli;

pub mod schema;

pub mod tune;

pub mod train;

pub mod job;

pub mod report;

pub mod solver;

pub mod estimator;

pub mod objective;

pub mod regulariser;

pub mod network;

pub mod physics;

pub mod loss;

pub mod formats;

pub mod config;

pub mod field;

pub mod parallel;

pub mod simd;

pub mod error;
pub mod random;
mod real;
pub mod text;
pub mod timing;

pub use error::{Error, Result};
pub use real::Real;
