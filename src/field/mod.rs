//! Vectors spread over the ranks: solutions on a grid, and data in blocks.

pub mod blur;
mod data;
mod grid;
mod sketch;
mod state;
mod vector;

pub use data::{Data, DataField, DataLayout, Datum};
pub use grid::{Grid, Split};
pub use sketch::{Sketch, sketch_distance};
pub use state::{Entry, Ledger, Run, State};
pub use vector::Field;
