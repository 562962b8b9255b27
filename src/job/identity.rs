//! Telling whether a file holds this run or a different one.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::settings::CONTINUING;
use crate::Result;
use crate::config::Config;
use crate::error::InFile;
use crate::formats::h5;
use crate::formats::history::FORMAT_VERSION;
use crate::parallel::Comm;

/// Files are hashed in pieces of this size, which the ranks take in turn.
const PIECE: u64 = 1 << 22;

/// Names and values that two runs must share.
pub type Facts = BTreeMap<String, String>;

fn is_continuing(key: &str) -> bool {
    CONTINUING.contains(&key.split('.').next().unwrap_or_default())
}

/// Each key that the user gave, but for those that may change within a run.
fn keys(config: &Config) -> Facts {
    fn flatten(key: String, value: &Value, facts: &mut Facts) {
        let inner = |name: &str| format!("{key}.{name}").trim_start_matches('.').to_owned();
        match value {
            Value::Table(table) => table.iter().for_each(|(name, value)| flatten(inner(name), value, facts)),
            Value::Array(items) if items.iter().any(Value::is_table) => {
                items.iter().enumerate().for_each(|(i, item)| flatten(inner(&i.to_string()), item, facts))
            }
            Value::Float(number) => drop(facts.insert(key, number.to_string())),
            _ => drop(facts.insert(key, value.to_string())),
        }
    }
    let mut facts = Facts::new();
    flatten(String::new(), config.given(), &mut facts);
    facts.retain(|key, _| !is_continuing(key));
    facts
}

/// A hash of the contents of the files that each key led to. Collective.
pub fn inputs(config: &Config, comm: &Comm) -> Result<Facts> {
    let (mut facts, mut turn, mut buffer) = (Facts::new(), 0, Vec::new());
    for (key, paths) in config.inputs().into_iter().filter(|(key, _)| !is_continuing(key)) {
        let (mut total, mut piece) = (0u64, 0);
        let hashed = paths.iter().filter(|path| !path.is_dir()).try_for_each(|path| {
            let file = std::fs::File::open(path).reading(path)?;
            let len = file.metadata().reading(path)?.len();
            for start in (0..len).step_by(PIECE as usize) {
                (turn, piece) = (turn + 1, piece + 1);
                if turn % comm.size() == comm.rank() {
                    buffer.resize(PIECE.min(len - start) as usize, 0);
                    file.read_exact_at(&mut buffer, start).reading(path)?;
                    total ^= xxh3_64_with_seed(&buffer, piece);
                }
            }
            Ok(())
        });
        comm.agree(hashed)?;
        facts.insert(key, format!("{:016x}", comm.gather_all(total).into_iter().fold(0, |all, share| all ^ share)));
    }
    Ok(facts)
}

/// What a file says of the run that wrote it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    pub keys: Facts,
    pub inputs: Facts,
    /// `run`, `simulate`, `tune` or `train`.
    pub command: String,
}

/// What stands at an output's path.
#[derive(Serialize, Deserialize)]
pub enum Found {
    Nothing,
    /// Why it is not this run's.
    Other(String),
    Same(Earlier),
}

/// A run whose config is the same; its inputs are yet to be compared.
#[derive(Serialize, Deserialize)]
pub struct Earlier {
    pub inputs: Facts,
    /// Its config, with every automatic choice.
    pub resolved: String,
    pub stop_reason: String,
}

impl Identity {
    /// With no inputs yet.
    pub fn of(config: &Config, command: &str) -> Self {
        Self { keys: keys(config), inputs: Facts::new(), command: command.into() }
    }

    pub fn write(&self, file: &hdf5::File) -> Result<()> {
        h5::set_text(file, "identity", &serde_json::to_string(self).map_err(crate::Error::run)?)
    }

    /// Compares the file at `path` with this run, by the config alone.
    pub fn find(&self, path: &Path) -> Found {
        if !path.exists() {
            return Found::Nothing;
        }
        let file = hdf5::File::open(path).ok();
        let text = |name: &str| h5::text_attribute(file.as_ref()?, name);
        let Some(earlier) = text("identity").and_then(|json| serde_json::from_str::<Self>(&json).ok()) else {
            return Found::Other("is not a file that Resolvent wrote, or cannot be opened".into());
        };
        if file.as_ref().and_then(|file| h5::number_attribute(file, "format_version")) > Some(FORMAT_VERSION.into()) {
            return Found::Other("was written by a later version of Resolvent".into());
        }
        if earlier.command != self.command {
            return Found::Other(format!("was written by `resolvent {}`", earlier.command));
        }
        let describe = |facts: &Facts, key: &str| {
            facts.get(key).map_or("not set".into(), |value| value.chars().take(60).collect::<String>())
        };
        let changes: Vec<_> = differing(&earlier.keys, &self.keys)
            .map(|key| format!("{key} was {} and is now {}", describe(&earlier.keys, key), describe(&self.keys, key)))
            .collect();
        if !changes.is_empty() {
            return Found::Other(format!("holds a different run: {}", changes.join("; ")));
        }
        Found::Same(Earlier {
            inputs: earlier.inputs,
            resolved: text("config").unwrap_or_default(),
            stop_reason: text("stop_reason").unwrap_or_default(),
        })
    }

    /// Why a file with these inputs is not this run's, if it is not.
    pub fn changed_inputs(&self, earlier: &Facts) -> Option<String> {
        let keys: Vec<_> = differing(earlier, &self.inputs).collect();
        (!keys.is_empty())
            .then(|| format!("holds a different run: the contents of {} have changed", keys.join(" and ")))
    }
}

fn differing<'a>(a: &'a Facts, b: &'a Facts) -> impl Iterator<Item = &'a str> {
    a.keys()
        .chain(b.keys())
        .filter(|key| a.get(*key) != b.get(*key))
        .map(String::as_str)
        .collect::<BTreeSet<_>>()
        .into_iter()
}
