//! The relative_difference regulariser.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Regulariser;
use crate::config::Config;
use crate::field::Grid;
use crate::{Real, Result, refuse};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {}

/// `key` is the regulariser's table.
pub fn build<T: Real>(_settings: &Settings, _config: &Config, key: &str, _grid: &Rc<Grid>) -> Result<Regulariser<T>> {
    refuse!(at key, "this regulariser is not supported yet")
}
