//! The config that `resolvent init ct` prints.

use std::path::{Path, PathBuf};

use toml::Value;

use super::scan::Scan;
use super::series;
use crate::Result;
use crate::config::{Auto, Config};

fn quoted(path: &Path) -> Value {
    path.to_string_lossy().as_ref().into()
}

/// A pattern for the TIFFs in or beside a folder of views whose names start with one of these words.
fn frames_named(folder: &Path, words: &[&str]) -> Option<PathBuf> {
    [folder.to_owned(), folder.join("..")].into_iter().find_map(|folder| {
        let files = series::in_folder(&folder).ok()?;
        let is_there = |word: &&&str| {
            files.iter().any(|file| file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(**word)))
        };
        words.iter().find(is_there).map(|word| folder.join(format!("{word}*")))
    })
}

/// The lines that name the files.
fn files(path: &Path) -> String {
    let mut lines = format!("data = {}", quoted(path));
    for (key, words) in [("flats", ["flat", "white"]), ("darks", ["dark", "black"])] {
        if let Some(pattern) = frames_named(path, &words).filter(|_| path.is_dir()) {
            lines += &format!("\n{key} = {}", quoted(&pattern));
        }
    }
    lines
}

/// The lines that say what the scan's files do, and guess at what they do not.
fn facts(mut scan: Scan) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(scan.missing.as_ref().map(|error| format!("# The frames are not in place: {error}")));
    lines.extend(scan.data.as_ref().map(|data| format!("# The frames have shape {:?}.", data.shape())));
    if let (Some(data), true) = (&scan.data, scan.holds_counts && !scan.has_open_beam()) {
        let columns = data.shape()[data.shape().len() - 1].div_ceil(40);
        lines.push(format!(
            "# These are counts with no flats: give `flats`, or check this guess.\nair_columns = \"0:{columns}\""
        ));
    }
    lines.push(format!("beam = \"{}\"", scan.settings.beam().name()));
    if scan.vectors.is_some() {
        return lines;
    }
    let views = scan.data.as_ref().map_or(1, |data| data.shape()[0]);
    lines.push(match &scan.angles_deg {
        Some(angles) => format!(
            "# The file gives {} angles, from {:.2} to {:.2} degrees.",
            angles.len(),
            angles[0],
            angles[angles.len() - 1]
        ),
        None => format!(
            "# The file gives no angles: check this guess.\nangles_deg = {{ start = 0, step = {:?}, count = {views} }}",
            180.0 / views as f64
        ),
    });
    scan.settings.pixel_size.get_or_insert(1.0);
    lines.push(format!("# The solution is attenuation per {}.", scan.unit.unwrap_or("unit of these lengths")));
    let numbers = scan.settings.orbit_numbers().into_iter();
    lines
        .extend(numbers.filter_map(|(key, value)| Some(format!("{key} = {:?}", value.filter(|&value| value != 0.0)?))));
    let centre = scan
        .settings
        .centre
        .and_then(Auto::given)
        .map_or("# centre = \"auto\"".into(), |centre| format!("centre = {centre:?}"));
    lines.push(format!("{centre}  # the column that the axis falls on"));
    lines
}

pub fn write(data: Option<&Path>) -> Result<String> {
    let Some(path) = data else { return Ok(include_str!("../../../configs/ct.toml").into()) };
    let files = files(path);
    let facts = facts(Scan::open(&Config::parse(&format!("[problem]\n{files}"), Path::new("init"), &[])?)?).join("\n");
    Ok(format!(
        r#"[problem]
kind = "ct"
{files}
{facts}
# rows = "0:16"  # with `bin = 2`, for a quick first look
# stripe_width = 5  # removes rings up to this many pixels wide

# With no solver or regulariser named, Resolvent adds a mild TV and keeps the solution non-negative.
# [[regulariser]]
# kind = "tv"
# relative_weight = 1e-4

# [loss]
# kind = "student-t"  # for zingers and other outliers

# [stop]
# passes = 50
# wall_time = "55m"  # checkpoint and stop before the queue's limit; the same command resumes
"#
    ))
}
