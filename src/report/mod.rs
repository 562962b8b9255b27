//! Pictures and plots of results, as one HTML page or one PNG.

mod html;
mod landscape;
mod panel;
mod pictures;
mod result;
mod tuning;

use std::path::{Path, PathBuf};

pub use self::panel::short;
use self::panel::{Curves, Panel};
use self::result::Summary;
use crate::error::InFile;
use crate::{Result, formats, require};

/// Columns of the history that are axes or bookkeeping, and so get no plot.
const UNPLOTTED: [&str; 4] = ["iteration", "passes", "seconds", "stage"];
/// With more results than this, only the curves are shown.
const MOST_PICTURED: usize = 6;

/// Writes the report on some results: a PNG if `path` ends so, else HTML.
pub fn write(results: &[PathBuf], path: &Path) -> Result<()> {
    let extension = formats::extension(path);
    require!(matches!(extension.as_str(), "html" | "htm" | "png"), "{} must end in .html or .png", path.display());
    let mut results =
        results.iter().map(|path| Summary::read(path, results.len() <= MOST_PICTURED)).collect::<Result<Vec<_>>>()?;
    result::tell_apart(&mut results);
    let plots = plots(&results);
    let bytes = match extension.as_str() {
        "png" => panel::sheet(&results.iter().flat_map(|result| &result.pictures).chain(&plots).collect::<Vec<_>>())?,
        _ => html::page(&results, &plots)?.into_bytes(),
    };
    std::fs::write(path, bytes).writing(path)
}

/// The tunings' best scores against their work, with one plot for each metric.
fn progress(results: &[Summary]) -> Vec<Panel> {
    let mut plots: Vec<Curves> = Vec::new();
    for (result, tuning) in results.iter().filter_map(|result| Some((result, result.tuning.as_ref()?))) {
        let (title, line) = (format!("best {} so far", tuning.metric), (result.label.clone(), tuning.progress.clone()));
        match plots.iter_mut().find(|plot| plot.title == title) {
            Some(plot) => plot.lines.push(line),
            None => plots.push(Curves { title, axis: "inner iterations".into(), lines: vec![line] }),
        }
    }
    plots.into_iter().map(Panel::Curves).collect()
}

/// Each column of the histories against passes, and the objective and the error against seconds.
fn plots(results: &[Summary]) -> Vec<Panel> {
    let mut names: Vec<&str> = Vec::new();
    for (name, _) in results.iter().flat_map(|result| &result.history.columns) {
        if !names.contains(&name.as_str()) && !UNPLOTTED.contains(&name.as_str()) {
            names.push(name);
        }
    }
    let mut plots = progress(results);
    for name in names {
        let axes = if matches!(name, "objective" | "error") { &["passes", "seconds"][..] } else { &["passes"] };
        for axis in axes {
            let line = |result: &Summary| {
                let points = result
                    .history
                    .column(axis)
                    .zip(result.history.column(name))
                    .map(|(x, y)| x.iter().copied().zip(y.iter().copied()));
                (result.label.clone(), points.into_iter().flatten().filter(|(_, y)| y.is_finite()).collect::<Vec<_>>())
            };
            let lines: Vec<_> = results.iter().map(line).collect();
            let title = if name == "distance" { "estimated distance to the optimum" } else { name };
            plots.extend(
                lines
                    .iter()
                    .any(|(_, points)| points.len() > 1)
                    .then(|| Panel::Curves(Curves { title: title.into(), axis: (*axis).into(), lines })),
            );
        }
    }
    plots
}
