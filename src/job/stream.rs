//! The history as JSON Lines, for a tracker to follow.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use super::{History, Replace};
use crate::error::InFile;
use crate::{Result, require};

pub struct Stream {
    file: File,
    path: PathBuf,
    rows: usize,
}

impl Stream {
    /// Starts the file afresh, so that rows which a killed run made after its last checkpoint go.
    pub fn create(path: &Path, replace: Replace) -> Result<Self> {
        let first_line = File::open(path)
            .ok()
            .filter(|_| path.is_file())
            .and_then(|file| BufReader::new(file.take(1 << 16)).lines().next());
        let is_ours = first_line
            .is_none_or(|line| line.is_ok_and(|line| line.starts_with('{') && line.contains("\"objective\":")));
        require!(is_ours || replace != Replace::Never, at "output.stream", "{} is not a stream that Resolvent wrote. Pass --overwrite to replace it", path.display());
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
