//! Deciding whether the file at an output's path is resumed, replaced or refused.
//!
//! It takes two steps, because a resumed run is built from its recorded config, and only
//! a built job knows its inputs: [`Output::find`], and then [`Output::resumable`].

use std::fs::File;
use std::io::ErrorKind;

use super::identity::{Earlier, Found, Identity};
use super::output::{Output, Replace};
use crate::error::InFile;
use crate::formats::h5;
use crate::parallel::Comm;
use crate::{Error, Result, require};

impl Output {
    /// The run in the file, if it has this config and may be kept. Collective.
    pub fn find(&self, identity: &Identity, replace: Replace, comm: &Comm) -> Result<Option<Earlier>> {
        if replace == Replace::Always {
            return Ok(None);
        }
        match comm.on_root(|| self.ensure_readable().map(|()| identity.find(&self.path)))? {
            Found::Nothing => Ok(None),
            Found::Other(reason) => self.ensure_replaceable(replace, &reason).map(|()| None),
            Found::Same(earlier) => Ok(Some(earlier)),
        }
    }

    /// The earlier run's stop reason, if it also had these inputs.
    pub fn resumable(&self, found: Option<Earlier>, identity: &Identity, replace: Replace) -> Result<Option<String>> {
        let Some(earlier) = found else { return Ok(None) };
        match identity.changed_inputs(&earlier.inputs) {
            None => Ok(Some(earlier.stop_reason)),
            Some(reason) => self.ensure_replaceable(replace, &reason).map(|()| None),
        }
    }

    /// `reason` follows the file's name in the refusal.
    pub fn ensure_replaceable(&self, replace: Replace, reason: &str) -> Result<()> {
        let file = self.path.display();
        require!(replace != Replace::Never, "{file} {reason}. Pass --overwrite to replace it, or set output.file");
        Ok(())
    }

    pub fn failure_to_resume(&self, cause: Error) -> Error {
        Error::input(format!("cannot resume from {}: {cause}. Pass --restart to discard it", self.path.display()))
    }

    /// Refuses a file that may hold this run but cannot be opened just now, so that `--overwrite`
    /// does not take it for another's and discard it.
    fn ensure_readable(&self) -> Result<()> {
        let opened = match File::open(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(cause).reading(&self.path),
            Ok(_) if h5::is_hdf5(&self.path) => h5::open(&self.path).map(drop),
            Ok(_) => Ok(()),
        };
        opened.map_err(|error| Error::input(format!("{error}. If it is damaged, pass --restart to discard it")))
    }
}
