//! Predicting new rows from a result.

use super::Settings;
use super::dataset::{Dataset, Features};
use super::design::score;
use super::fit::{Applied, DATA, Predictions, names};
use super::targets::{Target, best};
use crate::config::Config;
use crate::error::Blame;
use crate::parallel::Comm;
use crate::{Error, Result, refuse, require};

/// Rows that are read and scored at once.
const CHUNK: usize = 4096;

/// `config` is the result's own, with the new `problem.data` and `problem.labels`.
pub fn apply(result: &hdf5::File, config: &Config, weights: &[f64]) -> Result<Applied> {
    let mut settings: Settings = config.read_without("problem", &["kind"])?;
    let target = match (config.word("loss.kind").as_deref(), names(result, "model/classes")) {
        (Some("logistic"), classes) if classes.len() == 2 => Target::Binary(classes),
        (Some("multinomial"), classes) if classes.len() >= 2 => Target::Classes(classes),
        (Some("logistic" | "multinomial"), _) => refuse!("the result does not name its classes"),
        _ => Target::Number,
    };
    let outputs = target.outputs();
    require!(weights.len().is_multiple_of(outputs), "the result's solution does not match its classes");
    let count = weights.len() / outputs - usize::from(settings.intercept);
    let features = Features { count, names: names(result, "model/features") };
    let dataset = Dataset::open(config, DATA, &mut settings, Some(&features), config.read("seed")?)?;
    let mut scores = vec![0.0; dataset.count() * outputs];
    for (scores, first) in scores.chunks_mut(CHUNK * outputs).zip((0..).step_by(CHUNK)) {
        let (len, rows) = (scores.len() / outputs, first..first + scores.len() / outputs);
        score(&dataset.take(&[rows])?, 0..len, outputs, weights, scores);
    }
    let codes = dataset
        .labels
        .as_ref()
        .map(|labels| target.encode(labels, 0..dataset.count()))
        .transpose()
        .at("problem.data")?;
    Ok(Applied {
        scores: codes.map_or(Vec::new(), |codes| target.judge(scores.clone(), &codes, &Comm::solo())),
        predictions: Predictions::Text("csv", tabulate(&target, scores).map_err(Error::run)?),
    })
}

/// A header, and for each row its prediction and the probability of each class.
fn tabulate(target: &Target, scores: Vec<f64>) -> csv::Result<Vec<u8>> {
    let (classes, mut bytes) = (target.classes(), Vec::new());
    let mut writer = csv::Writer::from_writer(&mut bytes);
    writer
        .write_record(std::iter::once("prediction".into()).chain(classes.iter().map(|class| format!("p({class})"))))?;
    if classes.is_empty() {
        scores.iter().try_for_each(|score| writer.write_record([format!("{score:?}")]))?;
    } else {
        for row in target.probabilities(scores).chunks(classes.len()) {
            writer.write_record(
                std::iter::once(classes[best(row)].clone()).chain(row.iter().map(|p| format!("{p:?}"))),
            )?;
        }
    }
    writer.flush()?;
    drop(writer);
    Ok(bytes)
}
