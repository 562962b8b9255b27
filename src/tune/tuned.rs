//! STEM.tuned.toml: the config with the learned values in it, ready for new data.

use std::path::{Path, PathBuf};

use super::examples::{Facts, anchored};
use super::space::assign;
use super::study::{Best, Task};
use crate::config::Config;
use crate::error::InFile;
use crate::job::metrics::Metric;
use crate::job::output::replace_bytes;
use crate::{Result, require};

const MARK: &str = "# Learned by `resolvent tune`";

const SEAL: &str = "\n# Checksum, by which a later tuning tells an edited file: ";

/// The last line of a file with this text.
fn seal(text: &str) -> String {
    format!("{SEAL}{:016x}\n", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}

/// It stands beside the tuning's file, and is named after it.
pub fn path(output: &Path) -> PathBuf {
    let stem = output.file_stem().unwrap_or_default().to_string_lossy();
    output.with_file_name(format!("{}.tuned.toml", stem.trim_end_matches(".tune")))
}

/// Refuses to replace the config itself and, unless `may_replace`, a file that `tune` did not write.
pub fn check(path: &Path, config: &Config, may_replace: bool) -> Result<()> {
    let Ok(real) = path.canonicalize() else { return Ok(()) };
    require!(config.path().canonicalize().ok() != Some(real), at "output.file", "{} is the config, and an input is never replaced", path.display());
    let is_ours = std::fs::read_to_string(path).is_ok_and(|text| text.starts_with(MARK));
    require!(
        is_ours || may_replace,
        "{} is not a file that Resolvent wrote. Pass --overwrite to replace it, or set output.file",
        path.display()
    );
    Ok(())
}

/// Leaves out `[tune]`, and what belongs to the examples or to the tuning's own output.
pub fn write(output: &Path, given: &Config, task: &Task, first: &Facts, best: &Best) -> Result<()> {
    let (path, config) = (path(output), given.clone());
    for key in ["tune", "output.file", "solution.reference", "stop.above", "stop.below"] {
        config.remove(key);
    }
    if !config.has("simulate.truth") {
        config.remove("simulate");
        if let Some(mut metrics) = config.optional::<Vec<Metric>>("output.metrics")? {
            metrics.retain(|metric| !metric.needs_reference());
            config.record("output.metrics", metrics);
        }
    }
    let folder = |path: &Path| std::path::absolute(path).ok()?.parent()?.canonicalize().ok();
    let regions = config.optional::<toml::Table>("output.regions")?.unwrap_or_default();
    let regions: Vec<_> = regions.keys().map(|name| format!("output.regions.{name}")).collect();
    for key in first.inputs.keys().chain(regions.iter().filter(|key| !first.inputs.contains_key(*key))) {
        let Some(value) = config.get(key) else { continue };
        if folder(&given.locate(key, "file")) != folder(&path) {
            assign(&config, key, anchored(given, key, value));
        }
    }
    task.space.apply(&config, &best.point);
    if let Some(key) = task.space.pattern.as_ref().map(|pattern| &pattern.range.key) {
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        assign(&config, key, format!("{name}:/best/{key}").into());
    }
    let caution = match config.has("problem.undersample") {
        true => "# For data that were undersampled in the scanner, first remove problem.undersample.\n",
        false => "",
    };
    let text = format!(
        "{MARK}: {} {:.6} on {} example{}.\n# For new data: resolvent run THIS_FILE problem.data=FILE\n{caution}\n{}",
        task.metric,
        best.score,
        task.examples.count(),
        if task.examples.count() == 1 { "" } else { "s" },
        config.resolved()
    );
    let text = format!("{text}{}", seal(&text));
    if std::fs::read_to_string(&path).is_ok_and(|old| old.rfind(SEAL).is_none_or(|at| old[at..] != seal(&old[..at]))) {
        let kept = path.with_extension("toml.bak");
        std::fs::rename(&path, &kept).writing(&kept)?;
        tracing::info!("{} had been edited, and is kept as {}", path.display(), kept.display());
    }
    replace_bytes(&path, text.as_bytes())
}
