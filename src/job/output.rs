//! Owning an output file: one job at a time, replaced whole, and never an input.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::lock::Lock;
use super::settings::OutputSettings;
use crate::config::Config;
use crate::error::{Blame, InFile};
use crate::formats::{self, Image, h5};
use crate::parallel::Comm;
use crate::physics::{Description, Kind};
use crate::{Error, Real, Result, refuse, require};

/// What may be done to an output file that is already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replace {
    /// Resume the same run's file, and refuse any other.
    #[default]
    Never,
    /// Resume the same run's file, and replace any other.
    Different,
    Always,
}

pub struct Output {
    pub path: PathBuf,
    exports: Vec<PathBuf>,
    /// Every other file that the job writes, with its key.
    others: Vec<(&'static str, PathBuf)>,
    /// Held by rank 0.
    lock: Option<Lock>,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Whether both paths lead to one file that exists, by whatever links.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let inode = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    inode(a).is_some_and(|own| inode(b) == Some(own))
}

fn check_folder(path: &Path) -> Result<()> {
    require!(!path.is_dir(), "{} is a folder", path.display());
    let probe = beside(path, ".probe");
    // Another job may be probing too, and remove it first.
    File::create(&probe)
        .map(|_| drop(std::fs::remove_file(&probe)))
        .map_err(|cause| Error::input(format!("cannot write {}: {cause}", path.display())))
}

impl Output {
    /// Claims `output.file`, or else STEM`suffix` in the working directory. Collective.
    pub fn claim(config: &Config, settings: &OutputSettings, suffix: &str, comm: &Comm) -> Result<Self> {
        let path = settings
            .file
            .as_ref()
            .map_or_else(|| (config.stem() + suffix).into(), |file| config.locate("output.file", file));
        let exports: Vec<_> = settings
            .export
            .iter()
            .enumerate()
            .map(|(i, file)| config.locate(&format!("output.export.{i}"), file))
            .collect();
        let stream = settings.stream.iter().map(|file| ("output.stream", config.locate("output.stream", file)));
        let written = exports.iter().flat_map(|path| [Some(path.clone()), formats::companion(path)]).flatten();
        let others = written.map(|path| ("output.export", path)).chain(stream).collect();
        let mut output = Self { path, exports, others, lock: None };
        comm.on_root(|| {
            check_folder(&output.path).at("output.file")?;
            for (key, path) in &output.others {
                check_folder(path).at(key)?;
                require!(std::path::absolute(path)? != std::path::absolute(&output.path)?, at key, "{} is also the main output", path.display());
            }
            output.lock = Some(Lock::take(beside(&output.path, ".lock"), &output.path).at("output.file")?);
            // What a job that was killed while it wrote has left.
            let _ = std::fs::remove_file(beside(&output.path, ".partial"));
            Ok(())
        })?;
        Ok(output)
    }

    fn ensure_held(&self) -> Result<()> {
        self.lock.as_ref().map_or(Ok(()), Lock::ensure_held)
    }

    /// The folder of saved iterates.
    pub fn iterates(&self) -> PathBuf {
        self.path.with_extension("iterates")
    }

    /// Removes the iterates of the run that this one replaces.
    pub fn clear_iterates(&self) -> Result<()> {
        let is_numbered = |name: &str| {
            name.trim_end_matches(".partial")
                .strip_suffix(".h5")
                .is_some_and(|stem| stem.len() >= 7 && stem.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let entries = self.iterates().read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| is_numbered(&entry.file_name().to_string_lossy()))
            .try_for_each(|entry| std::fs::remove_file(entry.path()).writing(&entry.path()))
    }

    pub fn stream(&self) -> Option<&Path> {
        self.others.iter().find(|(key, _)| *key == "output.stream").map(|(_, path)| path.as_path())
    }

    /// Refuses an output that is an input, or an export in no known format. Collective.
    pub fn check<T: Real>(&self, config: &Config, kind: &dyn Kind<T>, is_data: bool, comm: &Comm) -> Result<()> {
        for path in self.exports.iter().filter(|path| !kind.exports(path, is_data)) {
            formats::writer(path).at("output.export")?;
        }
        comm.on_root(|| {
            let mut inputs = config.inputs();
            inputs.insert("the config".into(), vec![config.path().to_owned()]);
            for (key, path) in
                std::iter::once(("output.file", &self.path)).chain(self.others.iter().map(|(key, path)| (*key, path)))
            {
                if let Some((input, _)) =
                    inputs.iter().find(|(_, read)| read.iter().any(|read| is_same_file(path, read)))
                {
                    refuse!(at key, "{} is an input ({input}), and an input is never replaced", path.display());
                }
            }
            Ok(())
        })
    }

    /// Has `write` fill a file beside the output, and then moves that into place, so that the
    /// output can be opened at any moment and a failure leaves the last one whole. Collective;
    /// `write` gets the file on rank 0.
    pub fn replace(&self, comm: &Comm, write: impl FnOnce(Option<&hdf5::File>) -> Result<()>) -> Result<()> {
        comm.agree(self.ensure_held()).writing(&self.path)?;
        replace(&self.path, comm, |file| write(file).and_then(|()| self.ensure_held()))
    }

    /// Changes the `stop_reason` of the file that is there, and nothing else. On rank 0.
    pub fn amend(&self, stop_reason: &str) -> Result<()> {
        self.ensure_held().writing(&self.path)?;
        let partial = beside(&self.path, ".partial");
        let amend = || {
            std::fs::copy(&self.path, &partial)?;
            let file = hdf5::File::open_rw(&partial)?;
            file.delete_attr("stop_reason")?;
            h5::set_text(&file, "stop_reason", stop_reason)?;
            commit(file, &partial, &self.path)
        };
        amend().inspect_err(|_| drop(std::fs::remove_file(&partial))).writing(&self.path)
    }

    /// Writes `/solution` or `/data` of the output to each export. On rank 0.
    pub fn export<T: Real>(&self, kind: &dyn Kind<T>, description: &Description, is_data: bool) -> Result<()> {
        for path in &self.exports {
            let mut array = h5::open_array(&self.path, Some(if is_data { "/data" } else { "/solution" }))?;
            array.white = description.white;
            let mut image = Image::from(array);
            if !is_data {
                (image.origin, image.spacing) = description.coordinates.iter().copied().unzip();
                image.unit.clone_from(&description.axis_units);
            }
            if kind.exports(path, is_data) {
                kind.export(path, is_data, &image)
            } else {
                formats::writer(path)?(path, &image)
            }
            // Half a file would pass for a whole one. The same command writes it again.
            .inspect_err(|_| drop(path.is_file().then(|| std::fs::remove_file(path))))
            .map_err(|error| Error::run(error.message))?;
        }
        Ok(())
    }
}

/// See [`Output::replace`].
pub fn replace(path: &Path, comm: &Comm, write: impl FnOnce(Option<&hdf5::File>) -> Result<()>) -> Result<()> {
    let partial = beside(path, ".partial");
    let attempt = || {
        let file = comm.agree(comm.is_root().then(|| hdf5::File::create(&partial)).transpose().map_err(Error::from))?;
        comm.agree(write(file.as_ref()))?;
        comm.agree(file.map_or(Ok(()), |file| commit(file, &partial, path)))
    };
    attempt().inspect_err(|_| drop(comm.is_root().then(|| std::fs::remove_file(&partial)))).writing(path)
}

/// Writes a small file beside `path`, and then moves it into place. On one rank.
pub fn replace_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = beside(path, ".partial");
    std::fs::write(&partial, bytes).and_then(|()| std::fs::rename(&partial, path)).writing(path)
}

fn commit(file: hdf5::File, partial: &Path, path: &Path) -> Result<()> {
    file.flush()?;
    file.close()?;
    File::open(partial)?.sync_all()?;
    Ok(std::fs::rename(partial, path)?)
}
