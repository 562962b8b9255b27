//! The table of a run's progress.

use super::h5;
use crate::{Result, require};

/// The version of the layout of Resolvent's own files.
pub const FORMAT_VERSION: u32 = 1;

/// Columns of equal length. One that starts late or ends early is padded with NaN.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub columns: Vec<(String, Vec<f64>)>,
}

impl History {
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |(_, values)| values.len())
    }

    pub fn column(&self, name: &str) -> Option<&[f64]> {
        self.columns.iter().find(|(own, _)| own == name).map(|(_, values)| &values[..])
    }

    pub fn last(&self, name: &str) -> Option<f64> {
        self.column(name)?.last().copied()
    }

    pub fn push(&mut self, row: &[(String, f64)]) {
        let rows = self.rows();
        for (name, _) in row {
            if self.column(name).is_none() {
                self.columns.push((name.clone(), vec![f64::NAN; rows]));
            }
        }
        for (name, values) in &mut self.columns {
            values.push(row.iter().find(|(own, _)| own == name).map_or(f64::NAN, |(_, value)| *value));
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|(_, values)| values.truncate(rows));
    }

    /// The history in a result file.
    pub fn read(file: &hdf5::File) -> Result<Self> {
        let group = file.group("history")?;
        let names = h5::texts(&*group.attr("columns")?).unwrap_or_default();
        let column = |name: String| {
            let dataset = group.dataset(&name)?;
            h5::require_written(&dataset)?;
            Ok((name, dataset.read_raw()?))
        };
        let history = Self { columns: names.into_iter().map(column).collect::<Result<_>>()? };
        require!(
            history.columns.iter().all(|(_, values)| values.len() == history.rows()),
            "the columns of its history differ in length"
        );
        Ok(history)
    }
}
