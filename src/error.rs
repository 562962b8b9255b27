//! The one error type: a message for the user, who is at fault, and where.

use std::fmt::{self, Display};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whether the user's input or the run itself went wrong. It decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    Input,
    Run,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub fault: Fault,
    pub message: String,
    /// The dotted config key that led here.
    pub key: Option<String>,
    /// Where that key was written: `file:line`, or the command line.
    pub place: Option<String>,
}

impl Error {
    /// A bad config or input file.
    pub fn input(message: impl Display) -> Self {
        Self { fault: Fault::Input, message: message.to_string(), key: None, place: None }
    }

    /// A failure of a run whose input was good.
    pub fn run(message: impl Display) -> Self {
        Self { fault: Fault::Run, ..Self::input(message) }
    }

    /// Blames `key`, unless a deeper caller has already blamed a more exact one.
    pub fn at(mut self, key: &str) -> Self {
        self.key.get_or_insert_with(|| key.to_owned());
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for prefix in [&self.place, &self.key].into_iter().flatten() {
            write!(f, "{prefix}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<hdf5::Error> for Error {
    fn from(error: hdf5::Error) -> Self {
        // HDF5 buries the system's reason, such as a full disk, among times, descriptors and addresses.
        let text = error.to_string();
        let reason = text.split_once("error message = '").and_then(|(_, rest)| rest.split_once('\''));
        Self::run(reason.map_or(&text[..], |(reason, _)| reason))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::run(error)
    }
}

/// Blames a config key for a failure.
pub trait Blame<T> {
    fn at(self, key: &str) -> Result<T>;
}

impl<T> Blame<T> for Result<T> {
    fn at(self, key: &str) -> Result<T> {
        self.map_err(|error| error.at(key))
    }
}

/// Names the file in a library's error.
pub trait InFile<T> {
    fn reading(self, path: &Path) -> Result<T>;
    fn writing(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn reading(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::input(format!("cannot read {}: {cause}", path.display())))
    }

    fn writing(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::run(format!("cannot write {}: {cause}", path.display())))
    }
}

/// Returns an input error, optionally against a key: `refuse!(at "loss.scale", "must be positive")`.
#[macro_export]
macro_rules! refuse {
    (at $key:expr, $($message:tt)+) => {
        return Err($crate::Error::input(format!($($message)+)).at(&$key))
    };
    ($($message:tt)+) => {
        return Err($crate::Error::input(format!($($message)+)))
    };
}

/// Refuses, as [`refuse!`] does, unless the condition holds. A NaN fails any comparison.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($refusal:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::refuse!($($refusal)+);
        }
    };
}
