//! Keeping two jobs off one output.
//!
//! The operating system's lock refuses the second job, and ends with its holder however that dies.
//! Many cluster file systems have no locks, or none between nodes. So the file also names its
//! holder: there the later job takes over, and the earlier one stops before it writes again.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::InFile;
use crate::parallel::queue;
use crate::{Error, Result, require};

pub struct Lock {
    path: PathBuf,
    file: File,
    holder: String,
}

fn holder(path: &Path) -> Option<String> {
    std::fs::read_to_string(path).ok().filter(|holder| !holder.is_empty())
}

impl Lock {
    /// Takes the lock at `path`, which guards `output`.
    pub fn take(path: PathBuf, output: &Path) -> Result<Self> {
        let file = File::options().append(true).create(true).open(&path).writing(&path)?;
        let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let was_removed = path.metadata().ok().map(|there| there.ino()) != file.metadata().ok().map(|own| own.ino());
        require!(
            !is_taken && !was_removed,
            "another job is writing {}{}",
            output.display(),
            holder(&path).map_or(String::new(), |holder| format!(": {holder}"))
        );
        let mut lock = Self { path, file, holder: queue::job_name() };
        let Self { file, holder, .. } = &mut lock;
        file.set_len(0)
            .and_then(|()| file.write_all(holder.as_bytes()))
            .and_then(|()| file.sync_data())
            .writing(output)?;
        Ok(lock)
    }

    /// Fails if another job has taken over.
    pub fn ensure_held(&self) -> Result<()> {
        match holder(&self.path).filter(|holder| *holder != self.holder) {
            Some(other) => Err(Error::run(format!("another job has taken it over: {other}"))),
            None => Ok(()),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A lock file that stays behind does no harm: the next job takes it over.
        let _ = self.ensure_held().map(|()| std::fs::remove_file(&self.path));
    }
}
