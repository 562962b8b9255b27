//! The config that `resolvent init regression` prints.

use std::path::Path;

use super::Settings;
use super::dataset::Dataset;
use super::fit::DATA;
use super::targets::Labels;
use crate::Result;
use crate::config::Config;
use crate::formats::{extension, table};

/// Whole numbers with at most this many values are taken for classes.
const FEW: usize = 20;

pub fn write(data: Option<&Path>) -> Result<String> {
    let Some(path) = data else { return Ok(include_str!("../../../configs/regression.toml").into()) };
    let data = toml::Value::from(path.to_string_lossy().as_ref());
    let config = Config::parse(&format!("problem.data = {data}"), Path::new("init"), &[])?;
    let mut settings = Settings::default();
    if matches!(extension(path).trim_end_matches(".gz"), "csv" | "tsv") {
        let table = table::read(path, None)?;
        let words = (0..table.names.len().saturating_sub(1)).filter(|&column| !table.is_numeric(column));
        settings.categorical =
            words.map(|column| table.names[column].clone()).filter(|name| !name.is_empty()).collect();
    }
    let dataset = Dataset::open(&config, DATA, &mut settings, None, 0)?;
    let mut keys = match (&settings.target, &dataset.labels) {
        (Some(target), _) => format!("target = {}  # the column to predict\n", toml::Value::from(target.as_str())),
        (None, Some(_)) => String::new(),
        (None, None) => "labels = \"labels.npy\"  # the file has none: name one for each row\n".into(),
    };
    if !settings.categorical.is_empty() {
        keys += &format!(
            "categorical = {}  # a feature for each value; or list them in `ignore`\n",
            toml::Value::from(settings.categorical)
        );
    }
    let classes = dataset.labels.as_ref().map_or(0, |labels| labels.classes(0..dataset.count()).len());
    let is_measured = matches!(&dataset.labels, Some(Labels::Numbers(numbers))
        if classes > FEW || numbers.iter().any(|number| number.fract() != 0.0));
    let loss = match classes {
        2 => "logistic",
        3.. if !is_measured => "multinomial",
        _ => "least-squares",
    };
    Ok(format!(
        r#"[problem]
kind = "regression"
data = {data}  # {} rows of {} features
{keys}# test = "held-out file"  # scored in the history

[loss]
kind = "{loss}"  # least-squares, huber, student-t; logistic or multinomial for classes

[[regulariser]]
kind = "l2"  # l1 for the lasso, and both for the elastic net
weight = 1.0  # against the sum of the loss over the rows
"#,
        dataset.count(),
        dataset.features.count
    ))
}
