//! The `key := value` lines of a header.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::{Error, Result, refuse, require, text};

/// The most entries along any axis that a header may claim.
pub const MAX_SIDE: usize = 1 << 14;

pub struct Header {
    pub path: PathBuf,
    entries: Vec<(String, String)>,
}

/// Interfile ignores case, blanks, underscores and the `!` of a required key. Siemens adds `%`.
pub fn standard(text: &str) -> String {
    text.chars().filter(|&c| !c.is_whitespace() && !"_!%".contains(c)).flat_map(char::to_lowercase).collect()
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&text::read(path)?, path)
    }

    /// `;` starts a comment, and a backslash continues a line.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let (mut entries, mut line) = (Vec::new(), String::new());
        for part in text.replace("\r\n", "\n").split(['\n', '\r']) {
            let part = part.split(';').next().unwrap_or_default().trim();
            line += part.trim_end_matches('\\');
            if !part.ends_with('\\') {
                entries.extend(line.split_once(":=").map(|(key, value)| (standard(key), value.trim().to_owned())));
                line.clear();
            }
        }
        require!(
            entries.first().is_some_and(|(key, _)| key == "interfile"),
            "{} is not an Interfile header, which starts with `!INTERFILE :=`",
            path.display()
        );
        entries.truncate(entries.iter().position(|(key, _)| key == "endofinterfile").unwrap_or(entries.len()));
        Ok(Self { path: path.to_owned(), entries })
    }

    /// An error that names the file and the key.
    pub fn fault(&self, key: &str, problem: impl std::fmt::Display) -> Error {
        Error::input(format!("{}: `{key}` {problem}", self.path.display()))
    }

    pub fn ensure(&self, holds: bool, key: &str, problem: impl std::fmt::Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.fault(key, problem)) }
    }

    /// The value of a key, unless it is absent or empty.
    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        let wanted = standard(key);
        // Some writers number a key by its head or its frame, even if there is only one.
        let is_wanted = |key: &str| key == wanted || key.strip_suffix("[1]") == Some(&wanted);
        let mut values = self.entries.iter().filter(|(key, value)| is_wanted(key) && !value.is_empty());
        let first = values.next().map(|(_, value)| value.as_str());
        let standard_first = first.map(standard);
        match values.find(|(_, value)| Some(standard(value)) != standard_first) {
            Some((_, other)) => Err(self.fault(key, format!("is both {} and {other}", first.unwrap_or_default()))),
            None => Ok(first),
        }
    }

    /// Which of `choices` the value is. Any other is refused.
    pub fn choice<'a>(&self, key: &str, choices: &[&'a str]) -> Result<Option<&'a str>> {
        let Some(value) = self.text(key)? else { return Ok(None) };
        match choices.iter().find(|choice| standard(choice) == standard(value)) {
            Some(choice) => Ok(Some(choice)),
            None => Err(self.fault(key, format!("is {value}, and Resolvent supports only: {}", choices.join(", ")))),
        }
    }

    /// A list in braces, or one value.
    pub fn list<V: FromStr>(&self, key: &str) -> Result<Option<Vec<V>>> {
        let Some(value) = self.text(key)? else { return Ok(None) };
        let items = value.split(',').map(|item| item.trim_matches(|c: char| c.is_whitespace() || "{}".contains(c)));
        let items: Option<Vec<V>> = items.map(|item| item.parse().ok()).collect();
        let is_closed = value.starts_with('{') && value.ends_with('}');
        let items = items.filter(|items| is_closed || (items.len() == 1 && !value.contains(['{', '}'])));
        items.map(Some).ok_or_else(|| self.fault(key, format!("has a value that cannot be read: {value}")))
    }

    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        match self.list::<f64>(key)?.as_deref() {
            None => Ok(None),
            Some(&[value]) if value.is_finite() => Ok(Some(value)),
            Some(_) => Err(self.fault(key, "must be one finite number")),
        }
    }

    /// What `read` finds for a key that must be there.
    pub fn needed<V>(&self, key: &str, read: impl FnOnce(&Self, &str) -> Result<Option<V>>) -> Result<V> {
        read(self, key)?.ok_or_else(|| self.fault(key, "is missing"))
    }

    /// A length or a time that must be there.
    pub fn positive(&self, key: &str) -> Result<f64> {
        let value = self.needed(key, Self::number)?;
        self.ensure((1e-6..=1e6).contains(&value), key, format!("must be from 1e-6 to 1e6, not {value}"))?;
        Ok(value)
    }

    /// A number of entries that must be there.
    pub fn size(&self, key: &str) -> Result<usize> {
        let value = self.needed(key, Self::number)?;
        let is_size = value.fract() == 0.0 && (1.0..=MAX_SIDE as f64).contains(&value);
        self.ensure(is_size, key, format!("must be a whole number from 1 to {MAX_SIDE}, not {value}"))?;
        Ok(value as usize)
    }

    /// Refuses whatever would make the samples mean something other than one static acquisition.
    pub fn ensure_supported(&self) -> Result<()> {
        for key in ["%compression", "data compression", "data encode"] {
            self.choice(key, &["none", "off"])?;
        }
        if self.text("%SMS-MI header name space")?.is_some() {
            refuse!(
                "{}: `%SMS-MI header name space` marks Siemens's own layout; convert it with STIR's stir_math",
                self.path.display()
            );
        }
        let counts = [
            "number of time frames",
            "number of energy windows",
            "number of detector heads",
            "number of image data types",
            "number of scan data types",
            "total number of data sets",
            "number of gates",
            "number of time windows",
            "number of bed positions",
        ];
        for key in counts {
            let count = self.number(key)?.unwrap_or(1.0);
            self.ensure(
                count <= 1.0,
                key,
                format!("is {count}, and Resolvent reads only one; give each its own file"),
            )?;
        }
        for key in ["gantry tilt angle (degrees)", "x_offset", "y_offset"] {
            self.ensure(self.number(key)?.unwrap_or(0.0) == 0.0, key, "is not supported, unless it is 0")?;
        }
        Ok(())
    }
}
