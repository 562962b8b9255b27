//! The tiff format.

use std::path::Path;

use super::{Array, Image};
use crate::{Result, refuse};

pub fn open(path: &Path) -> Result<Array> {
    refuse!("{} cannot be read yet", path.display())
}

pub fn write(path: &Path, _image: &Image) -> Result<()> {
    refuse!("{} cannot be written yet", path.display())
}
