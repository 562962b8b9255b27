//! Text files as editors and spreadsheets save them.

use std::path::Path;

use crate::Result;
use crate::error::InFile;

/// UTF-8, or whatever a byte-order mark announces.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub fn read(path: &Path) -> Result<String> {
    Ok(decode(&std::fs::read(path).reading(path)?))
}
