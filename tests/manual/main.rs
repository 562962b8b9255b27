//! The manual, the shipped configs and the schema say what the program does.

#[path = "../support/mod.rs"]
mod support;

mod examples;
mod layers;
mod schema;

use std::path::PathBuf;

/// The project's files that match a pattern, with their text.
fn files(pattern: &str) -> Vec<(PathBuf, String)> {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let paths = glob::glob(&format!("{root}/{pattern}")).unwrap().map(Result::unwrap);
    let files: Vec<_> = paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect();
    assert!(!files.is_empty(), "nothing matches {pattern}");
    files
}
