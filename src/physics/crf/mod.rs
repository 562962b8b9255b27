//! Conditional random fields: linear chains over sentences, and grids over binary images.

pub mod chain;
pub mod grid;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::regression::fit::Applied;
use super::{AnyProblem, Registration, Setup};
use crate::config::{Config, Keys};
use crate::formats::{self, conll};
use crate::{Result, require};

pub const REGISTRATION: Registration = Registration { name: "crf", build, template, keys, own_keys: &[] };

/// The keys of `[problem]` that both structures have.
const SHARED: [&str; 2] = ["kind", "structure"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Structure {
    /// A linear chain over sentences.
    Chain,
    /// A grid over binary images. It is the default if there are `labels`.
    Grid,
}

/// Sentences carry their own labels, and images need others beside them.
fn structure(config: &Config) -> Result<Structure> {
    config.default("problem.structure", if config.has("problem.labels") { Structure::Grid } else { Structure::Chain });
    config.read("problem.structure")
}

fn keys() -> Keys {
    Keys::for_each("structure", |structure| match structure {
        Structure::Chain => Keys::of::<chain::Settings>(),
        Structure::Grid => Keys::of::<grid::Settings>(),
    })
}

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let config = setup.config;
    require!(!setup.simulating, at "simulate", "does not apply to a crf; problem.data = \"generated\" gives built-in data");
    for key in ["solution.shape", "solution.spacing", "loss.weights"] {
        require!(!config.has(key), at key, "does not apply to a crf");
    }
    let (build, loss): (fn(&Setup<'_>) -> _, _) = match structure(config)? {
        Structure::Chain => (chain::build, "multinomial"),
        Structure::Grid => (grid::build, "logistic"),
    };
    config.default("loss.kind", loss);
    require!(config.word("loss.kind").as_deref() == Some(loss), at "loss.kind", "this crf's loss is {loss}; leave the key out");
    build(setup).map(AnyProblem::Double)
}

/// `config` is the result's own, with the new `problem.data` and `problem.labels`.
pub fn apply(result: &hdf5::File, config: &Config, weights: &[f64]) -> Result<Applied> {
    match structure(config)? {
        Structure::Chain => chain::apply(result, config, weights),
        Structure::Grid => grid::apply(config, weights),
    }
}

fn template(data: Option<&Path>) -> Result<String> {
    let Some(path) = data else { return Ok(include_str!("../../../configs/crf.toml").into()) };
    let data = toml::Value::from(path.to_string_lossy().as_ref());
    let is_text = matches!(formats::extension(path).trim_end_matches(".gz"), "txt" | "dat" | "tsv" | "csv");
    let keys = match (!is_text).then(|| formats::open(path, None).ok()).flatten() {
        Some(images) => format!(
            "structure = \"grid\"\ndata = {data}  # noisy images of shape {:?}\nlabels = \"clean.npy\"  # name the clean ones, of the same shape",
            images.shape()
        ),
        None => {
            let corpus = conll::read(path)?;
            let columns = chain::default_columns(corpus.columns.len() - 1);
            let templates: String =
                chain::default_templates(&columns).iter().map(|text| format!("  \"{text}\",\n")).collect();
            format!(
                "data = {data}  # {} sentences; the last column is the label\ncolumns = {}\ntemplates = [\n{templates}]\n# chunks = [\"NP\"]  # keep only these types of chunk",
                corpus.sentences(),
                toml::Value::from(columns)
            )
        }
    };
    Ok(format!(
        "[problem]\nkind = \"crf\"\n{keys}\n# test = \"held-out file\"  # scored in the history\n\n[[regulariser]]\nkind = \"l2\"\nweight = 2.0\n"
    ))
}
