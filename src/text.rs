//! Text files as editors and spreadsheets save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::InFile;
use crate::{Result, require};

/// A config or a header that is longer is a file of data that was named by mistake.
const MAX_BYTES: u64 = 1 << 24;

/// UTF-8, or whatever a byte-order mark announces.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Reads a config or a header.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).reading(path)?;
    require!(
        bytes.len() as u64 <= MAX_BYTES,
        "{} is past the limit of 16 MiB for a config or a header",
        path.display()
    );
    Ok(decode(&bytes))
}
