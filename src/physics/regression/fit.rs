//! What a regression and a CRF share: the keys of their data, their blocks, and their predictions.

use std::ops::Range;
use std::rc::Rc;

use crate::field::{DataLayout, Field, Split};
use crate::formats::{Array, h5};
use crate::physics::Setup;
use crate::{Result, require};

/// The name of the built-in data.
pub const GENERATED: &str = "generated";
/// The keys of the data and their labels, and of the held-out ones.
pub const DATA: [&str; 2] = ["problem.data", "problem.labels"];
pub const TEST: [&str; 2] = ["problem.test", "problem.test_labels"];
/// About this many blocks let a batch start small, at no cost to a full pass.
const BLOCKS: usize = 512;
/// The subsets of a stochastic solver, unless the config counts them.
const SUBSETS: usize = 128;

/// Cuts `items` (rows, or sentences) into blocks of `size`, which is filled in to suit their count if it is not given.
pub fn cut(items: Range<usize>, size: &mut Option<usize>) -> Result<Vec<Range<usize>>> {
    // Whole vectors, once there are enough rows.
    let even = items.len().div_ceil(BLOCKS);
    let suited = if even > 8 { even.next_multiple_of(8) } else { even };
    let size = (*size.get_or_insert(suited)).min(items.len());
    require!(size > 0, "must be at least 1");
    Ok(items.clone().step_by(size).map(|start| start..items.end.min(start + size)).collect())
}

/// Deals blocks of these lengths to the ranks.
pub fn deal(setup: &Setup<'_>, lengths: &[usize]) -> Result<Rc<DataLayout>> {
    require!(setup.split != Some(Split::Slab), at "parallel.split", "a fit shares its rows over the ranks, so it needs \"data\"");
    Ok(DataLayout::from_owners(lengths, &(setup.deal)(lengths.len(), SUBSETS)?, 1, setup.comm))
}

/// The whole solution, on every rank. Collective.
pub fn everywhere(x: &Field<f64>) -> Vec<f64> {
    let mut whole = x.unknowns().to_vec();
    whole.resize(x.grid().voxels(), 0.0);
    x.grid().comm.broadcast(0, &mut whole);
    whole
}

/// Names scores as columns of the history.
pub fn held_out(scores: Vec<(String, f64)>) -> Vec<(String, f64)> {
    scores.into_iter().map(|(name, value)| (format!("test_{name}"), value)).collect()
}

pub enum Predictions {
    /// A file's extension, and its bytes.
    Text(&'static str, Vec<u8>),
    Images(Array),
}

pub struct Applied {
    pub predictions: Predictions,
    /// Empty unless the data have labels.
    pub scores: Vec<(String, f64)>,
}

/// A list of names in a result; empty if it has none.
pub fn names(result: &hdf5::File, name: &str) -> Vec<String> {
    result.dataset(name).ok().and_then(|dataset| h5::texts(&dataset)).unwrap_or_default()
}
