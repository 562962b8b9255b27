//! The history as JSON Lines, for a tracker to follow.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::History;
use crate::Result;
use crate::error::InFile;

pub struct Stream {
    file: File,
    path: PathBuf,
    rows: usize,
}

impl Stream {
    /// Starts the file afresh, so that rows which a killed run made after its last checkpoint go.
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { file: File::create(path).writing(path)?, path: path.to_owned(), rows: 0 })
    }

    /// Writes the rows that are new among the first `rows`. A number that is not finite is `null`.
    pub fn follow(&mut self, history: &History, rows: usize) -> Result<()> {
        for row in self.rows..rows {
            let entry = |(name, values): &(String, Vec<f64>)| {
                let is_count = matches!(name.as_str(), "iteration" | "stage");
                (name.clone(), if is_count { (values[row] as u64).into() } else { values[row].into() })
            };
            let line = serde_json::Value::Object(history.columns.iter().map(entry).collect());
            self.file.write_all(format!("{line}\n").as_bytes()).writing(&self.path)?;
        }
        self.rows = self.rows.max(rows);
        Ok(())
    }
}
