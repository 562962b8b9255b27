//! Frames that are stored one a file: a folder of TIFFs, or a pattern.

use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::error::{Blame, InFile};
use crate::formats::{Array, ArraySpec, extension, tiff};
use crate::{Result, require};

/// Orders `view_9` before `view_10`: runs of digits compare by their length without leading zeros.
fn natural_key(path: &Path) -> Vec<(usize, Vec<u8>)> {
    let runs = path.as_os_str().as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |run: &[u8]| {
        let digits: Vec<_> = run.iter().copied().skip_while(|&byte| byte == b'0').collect();
        (if run[0].is_ascii_digit() { digits.len() } else { usize::MAX }, digits)
    };
    runs.map(key).collect()
}

/// The TIFF files among some paths, in natural order. Hidden ones are what some systems leave beside them.
fn tiffs(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> =
        paths.filter(|path| matches!(&*extension(path), "tif" | "tiff") && !is_hidden(path)).collect();
    files.sort_by_cached_key(|path| (natural_key(path), path.clone()));
    files
}

pub fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries: Vec<_> = folder.read_dir().and_then(Iterator::collect::<Result<_, _>>).reading(folder)?;
    Ok(tiffs(entries.iter().map(|entry| entry.path())))
}

/// The pages of some files as one array, called `name`.
pub fn stack(files: Vec<PathBuf>, name: &Path) -> Result<Array> {
    require!(!files.is_empty(), "there are no TIFF files at {}", name.display());
    let mut array = tiff::open_series(&files)?;
    (array.name, array.files) = (name.display().to_string(), files);
    Ok(array)
}

/// Opens the array at `key`, which may also be a folder or a pattern. Those leave out the files in `others`.
pub fn open(config: &Config, key: &str, spec: &ArraySpec, others: &[PathBuf]) -> Result<Array> {
    let Some(word) = spec.word() else { return spec.open(config, key) };
    let path = config.locate(key, word);
    let mut files = if path.is_dir() {
        in_folder(&path).at(key)?
    } else if !path.exists() && word.contains(['*', '?', '[']) {
        let folder = glob::Pattern::escape(&config.locate(key, "").to_string_lossy());
        tiffs(glob::glob(&Path::new(&folder).join(word).to_string_lossy()).reading(&path).at(key)?.flatten())
    } else {
        return spec.open(config, key);
    };
    let others: Vec<_> = others.iter().filter_map(|path| path.canonicalize().ok()).collect();
    files.retain(|file| others.is_empty() || !file.canonicalize().is_ok_and(|file| others.contains(&file)));
    files.iter().for_each(|file| config.note_input(key, file));
    stack(files, &path).at(key)
}
