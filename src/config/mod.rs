//! The TOML config: overrides, typed tables, the record of automatic choices, and where each key
//! was written. Each module owns the settings struct for its table.

mod keys;
mod overrides;
mod values;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

pub use keys::{Keys, words};
pub use overrides::{parse_value, split_values};
pub use values::{Auto, Duration, PerAxis, positive};

use crate::error::InFile;
use crate::text;
use crate::{Error, Result, refuse};

#[derive(Clone)]
pub struct Config {
    path: PathBuf,
    text: String,
    overridden: Vec<String>,
    given: Value,
    /// What was given, with the defaults and choices made so far.
    resolved: RefCell<Value>,
    inputs: RefCell<BTreeMap<String, Vec<PathBuf>>>,
}

fn find<'a>(root: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').filter(|step| !step.is_empty()).try_fold(root, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

impl Config {
    /// Reads a file and applies `KEY=VALUE` overrides.
    pub fn load(path: &Path, overrides: &[String]) -> Result<Self> {
        Self::parse(&text::read(path)?, path, overrides)
    }

    /// As [`Config::load`], for text that stands for the file at `path`.
    pub fn parse(text: &str, path: &Path, overrides: &[String]) -> Result<Self> {
        let mut given = Value::Table(text.parse::<Table>().reading(path)?);
        let overridden = overrides.iter().map(|item| overrides::apply(&mut given, item)).collect::<Result<_>>()?;
        let resolved = RefCell::new(given.clone());
        Ok(Self {
            path: path.to_owned(),
            text: text.to_owned(),
            overridden,
            given,
            resolved,
            inputs: RefCell::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's name without its extension, which outputs are named after.
    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// What the user wrote, with the overrides.
    pub fn given(&self) -> &Value {
        &self.given
    }

    /// The config with every default and automatic choice made so far.
    pub fn resolved(&self) -> String {
        toml::to_string(&*self.resolved.borrow()).expect("a TOML table can be written as TOML")
    }

    pub fn get(&self, key: &str) -> Option<Value> {
        find(&self.resolved.borrow(), key).cloned()
    }

    pub fn has(&self, key: &str) -> bool {
        find(&self.resolved.borrow(), key).is_some()
    }

    /// The value of `key`, if it is a string.
    pub fn word(&self, key: &str) -> Option<String> {
        Some(self.get(key)?.as_str()?.to_owned())
    }

    /// Reads the table or value at `key`. A missing table reads as an empty one.
    pub fn read<S: DeserializeOwned>(&self, key: &str) -> Result<S> {
        self.read_without(key, &[])
    }

    /// Reads a table whose `shared` keys, such as `kind`, are read elsewhere.
    pub fn read_without<S: DeserializeOwned>(&self, key: &str, shared: &[&str]) -> Result<S> {
        let mut value = self.get(key).unwrap_or_else(|| Table::new().into());
        if let Value::Table(table) = &mut value {
            table.retain(|name, _| !shared.contains(&name));
        }
        serde_path_to_error::deserialize(value).map_err(|error| {
            let inner = error.path().to_string().replace('[', ".").replace(']', "");
            let key = format!("{key}.{}", inner.trim_matches('.'));
            Error::input(explain(error.inner().message(), shared)).at(key.trim_matches('.'))
        })
    }

    /// Reads the value at `key`, if there is one.
    pub fn optional<S: DeserializeOwned>(&self, key: &str) -> Result<Option<S>> {
        self.has(key).then(|| self.read(key)).transpose()
    }

    /// Records a choice. A table is merged into the one that is there.
    pub fn record(&self, key: &str, choice: impl Serialize) {
        let choice = Value::try_from(choice).expect("settings can be written as TOML");
        // A key under something that is no table is refused when that table is read.
        if let Ok(slot) = overrides::slot(&mut self.resolved.borrow_mut(), key) {
            match (slot, choice) {
                (Value::Table(table), Value::Table(more)) => table.extend(more),
                (slot, choice) => *slot = choice,
            }
        }
    }

    /// Records `choice` unless `key` has a value.
    pub fn default(&self, key: &str, choice: impl Serialize) {
        if !self.has(key) {
            self.record(key, choice);
        }
    }

    pub fn remove(&self, key: &str) {
        overrides::remove(&mut self.resolved.borrow_mut(), key);
    }

    /// Takes over an earlier run's resolved config, but for the tables in `kept`.
    pub fn adopt(&self, earlier: &str, kept: &[&str]) -> Result<()> {
        let mut table: Table = earlier.parse().map_err(Error::run)?;
        table.retain(|name, _| !kept.contains(&name));
        table.extend(kept.iter().filter_map(|&name| Some((name.to_owned(), self.get(name)?))));
        *self.resolved.borrow_mut() = table.into();
        Ok(())
    }

    fn is_overridden(&self, key: &str) -> bool {
        self.overridden
            .iter()
            .any(|set| key.strip_prefix(set.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    }

    /// The path that `key` names: relative to the config, or to the working directory if it came
    /// from the command line.
    pub fn locate(&self, key: &str, path: &str) -> PathBuf {
        match self.path.parent() {
            Some(folder) if !self.is_overridden(key) && !self.is_overridden(&format!("{key}.file")) => {
                folder.join(path)
            }
            _ => path.into(),
        }
    }

    /// Notes that `key` led to reading `path`. A run resumes only while its inputs are unchanged,
    /// and never replaces one. Every rank must note the same files.
    pub fn note_input(&self, key: &str, path: &Path) {
        let mut inputs = self.inputs.borrow_mut();
        let paths = inputs.entry(key.to_owned()).or_default();
        if !paths.iter().any(|known| known == path) {
            paths.push(path.to_owned());
        }
    }

    /// Locates the input file that `key` names, and notes it.
    pub fn input(&self, key: &str, path: &str) -> Result<PathBuf> {
        let path = self.locate(key, path);
        if !path.exists() {
            refuse!(at key, "{} does not exist", path.display());
        }
        self.note_input(key, &path);
        Ok(path)
    }

    /// The files noted so far, by key.
    pub fn inputs(&self) -> BTreeMap<String, Vec<PathBuf>> {
        self.inputs.borrow().clone()
    }

    /// Adds to an error the place where its key, or the nearest table above it, was written.
    pub fn place(&self, mut error: Error) -> Error {
        let (Some(key), None) = (&error.key, &error.place) else { return error };
        if self.is_overridden(key) {
            error.place = Some("command line".into());
            return error;
        }
        let mut place = self.path.display().to_string();
        if let Ok(table) = DeTable::parse(&self.text) {
            let root = DeValue::Table(table.into_inner());
            let (mut value, mut start) = (&root, None);
            for step in key.split('.') {
                let Some(next) = step.parse::<usize>().map_or_else(|_| value.get(step), |index| value.get(index))
                else {
                    break;
                };
                (value, start) = (next.get_ref(), Some(next.span().start));
            }
            if let Some(start) = start {
                place += &format!(":{}", self.text[..start].matches('\n').count() + 1);
            }
        }
        error.place = Some(place);
        error
    }
}

/// Puts serde's complaint in a config's terms, and suggests the nearest valid word.
fn explain(message: &str, shared: &[&str]) -> String {
    let message = message
        .replace("unknown field", "unknown key")
        .replace("missing field", "missing key")
        .replace("unknown variant", "unknown value");
    let mut words = message.split('`').skip(1).step_by(2);
    let nearest = words.next().filter(|_| message.starts_with("unknown")).and_then(|typed| {
        let likeness = words.chain(shared.iter().copied()).map(|word| (strsim::jaro_winkler(typed, word), word));
        likeness.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0))
    });
    match nearest {
        Some((_, word)) => format!("{message}. Did you mean `{word}`?"),
        None => message,
    }
}
