//! The mat format.

use std::path::Path;

use super::Array;
use crate::{Result, refuse};

pub fn open(path: &Path, _inner: Option<&str>) -> Result<Array> {
    refuse!("{} cannot be read yet", path.display())
}
