//! What a report shows of a tuning's file.

use super::landscape::{Axis, Landscape, Mark};
use super::panel::{Curves, Panel, Picture};
use crate::formats::h5;
use crate::{Result, require};

/// With more parameters than this, each is drawn alone and not against every other.
const MOST_PAIRED: usize = 4;

pub struct Tuning {
    pub metric: String,
    /// The best score, and each learned number.
    pub best: Vec<(String, f64)>,
    /// The best score so far against the inner iterations.
    pub progress: Vec<(f64, f64)>,
}

fn pattern(file: &hdf5::File) -> Result<Option<Panel>> {
    let Ok(dataset) = file.dataset("pattern/weights") else { return Ok(None) };
    let (title, values) = ("learned weights", dataset.read_raw::<f64>()?);
    let shape: Vec<_> = dataset.shape().into_iter().filter(|&len| len > 1).collect();
    Ok(Some(match shape[..] {
        [.., rows, columns] => {
            let middle = values.len() / (rows * columns) / 2 * rows * columns;
            Panel::Picture(Picture::new(title, [rows, columns], values[middle..][..rows * columns].to_vec()))
        }
        _ => Panel::Curves(Curves::by_entry(title, [(String::new(), values)])),
    }))
}

/// The tuning, and its landscapes and pattern.
pub fn read(file: &hdf5::File) -> Result<(Tuning, Vec<Panel>)> {
    let (trials, best) = (file.group("trials")?, file.group("best").ok());
    let (metric, keys) = (h5::text_attribute(&trials, "metric").unwrap_or_default(), h5::texts(&*trials.attr("keys")?));
    let sign = if h5::text_attribute(&trials, "goal").is_some_and(|goal| goal == "maximum") { -1.0 } else { 1.0 };
    let best_trial = best.as_ref().and_then(|best| h5::number_attribute(best, "trial"));
    let mark = |(trial, status): (usize, String)| match status.as_str() {
        _ if best_trial == Some(trial as f64) => Mark::Best,
        "finished" => Mark::Finished,
        "pruned" => Mark::Pruned,
        _ => Mark::Failed,
    };
    let marks: Vec<_> =
        h5::texts(&*trials.dataset("status")?).unwrap_or_default().into_iter().enumerate().map(mark).collect();
    let axis = |name: &str| {
        let dataset = trials.dataset(name)?;
        require!(dataset.size() == marks.len(), "the columns of /trials differ in length");
        Ok(Axis {
            name: name.into(),
            values: dataset.read_raw()?,
            is_log: h5::number_attribute(&dataset, "log") == Some(1.0),
        })
    };
    let axes = keys.unwrap_or_default().iter().map(|key| axis(key)).collect::<Result<Vec<_>>>()?;
    let scores = axis("score")?.values;

    let (mut progress, mut work, mut least) = (Vec::new(), 0.0, f64::INFINITY);
    for ((mark, score), iterations) in marks.iter().zip(&scores).zip(axis("iterations")?.values) {
        (work, least) = (work + iterations, if *mark == Mark::Pruned { least } else { least.min(sign * score) });
        progress.extend(least.is_finite().then_some((work, sign * least)));
    }
    // The colours leave out the worst fifth, so that the good trials differ.
    let mut sorted: Vec<_> = scores.iter().copied().filter(|score| score.is_finite()).collect();
    sorted.sort_by(|a, b| (sign * a).total_cmp(&(sign * b)));
    let window = sorted.first().map_or((0.0, 1.0), |&best| (sorted[sorted.len() * 4 / 5], best));
    let is_log = sorted.first().is_some_and(|&least| least > 0.0 && sorted[sorted.len() - 1] > 20.0 * least);

    let mut panels = Vec::new();
    let mut add = |axes: [Axis; 2], scores, is_shaded| {
        let title = format!("{metric} of the trials");
        panels.push(Panel::Landscape(Landscape { title, axes, marks: marks.clone(), scores, is_shaded }));
    };
    for (index, first) in axes.iter().enumerate() {
        for second in axes[index + 1..].iter().filter(|_| axes.len() <= MOST_PAIRED) {
            add([first.clone(), second.clone()], Some((scores.clone(), window)), axes.len() == 2);
        }
    }
    for own in axes.iter().filter(|_| !(3..=MOST_PAIRED).contains(&axes.len())) {
        add([own.clone(), Axis { name: metric.clone(), values: scores.clone(), is_log }], None, false);
    }
    panels.extend(pattern(file)?);
    let learned = |own: &Axis| Some((own.name.clone(), best.as_ref()?.dataset(&own.name).ok()?.read_scalar().ok()?));
    let score = best.as_ref().and_then(|best| h5::number_attribute(best, "score")).map(|score| (metric.clone(), score));
    let best = score.into_iter().chain(axes.iter().filter_map(learned)).collect();
    Ok((Tuning { metric, best, progress }, panels))
}
