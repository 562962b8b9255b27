//! The kinds of problem that a config can name.

use std::path::Path;

use super::{AnyProblem, Setup, crf, ct, denoise, mri, pet, regression, seismic, spect};
use crate::config::Keys;
use crate::{Error, Result};

pub struct Registration {
    pub name: &'static str,
    pub build: fn(&Setup<'_>) -> Result<AnyProblem>,
    /// The config that `init` prints: for a data file, or on a built-in phantom.
    pub template: fn(Option<&Path>) -> Result<String>,
    /// The keys of `[problem]`, for the schema.
    pub keys: fn() -> Keys,
    /// Keys of tables other than `[problem]` that only this kind, and others that list them, take.
    pub own_keys: &'static [&'static str],
}

pub const KINDS: &[Registration] = &[
    ct::REGISTRATION,
    seismic::REGISTRATION,
    pet::REGISTRATION,
    spect::REGISTRATION,
    mri::REGISTRATION,
    denoise::REGISTRATION,
    regression::REGISTRATION,
    crf::REGISTRATION,
];

pub fn registration(name: &str) -> Result<&'static Registration> {
    let names: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
    KINDS
        .iter()
        .find(|kind| kind.name == name)
        .ok_or_else(|| Error::input(format!("unknown kind `{name}`, expected one of {}", names.join(", "))))
}
