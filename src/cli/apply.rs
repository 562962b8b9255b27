//! `resolvent apply`

use std::path::{Path, PathBuf};

use super::{answer, named_after};
use crate::config::{Config, parse_value};
use crate::error::InFile;
use crate::formats::{self, Image, h5};
use crate::job::output::is_same_file;
use crate::parallel::Comm;
use crate::physics::regression::{Applied, Predictions};
use crate::physics::{crf, regression};
use crate::{Result, refuse, require};

#[derive(clap::Args)]
pub struct Arguments {
    /// The result of a regression or a crf
    #[arg(value_name = "RESULT.h5")]
    result: PathBuf,
    /// New rows, sentences or images, written as problem.data is. If they have labels, they are scored
    data: String,
    /// Labels that the data do not hold themselves
    #[arg(long, value_name = "FILE")]
    labels: Option<String>,
    /// Where the predictions go [default: STEM.predictions.csv, .txt or .npy, after the result]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
}

impl Arguments {
    pub fn execute(&self, comm: &Comm) -> Result<u8> {
        let scores = comm.on_root(|| {
            let (Applied { predictions, scores }, config) = self.predict()?;
            self.write(predictions, &config)?;
            Ok(scores.iter().map(|(name, value)| format!("{name} {value:.6}\n")).collect::<String>())
        })?;
        if !scores.is_empty() {
            answer(comm, &scores);
        }
        Ok(0)
    }

    /// The result's own config, pointed at the new data.
    fn config(&self, recorded: &str) -> Result<Config> {
        let config = Config::parse(recorded, Path::new(""), &[]).reading(&self.result)?;
        let spec = |text: &str| if text.starts_with(['{', '[']) { parse_value(text) } else { text.into() };
        let mut data = spec(&self.data);
        // New features must be scaled as the fitted ones were.
        if let (Some(scale), true) = (config.get("problem.data.scale"), data.is_str()) {
            data = toml::Table::from_iter([("file".into(), data), ("scale".into(), scale)]).into();
        }
        ["problem.data", "problem.labels"].into_iter().for_each(|key| config.remove(key));
        config.record("problem.data", data);
        if let Some(labels) = &self.labels {
            config.record("problem.labels", spec(labels));
        }
        Ok(config)
    }

    fn predict(&self) -> Result<(Applied, Config)> {
        require!(self.result.exists(), "{} does not exist", self.result.display());
        let file = h5::open(&self.result)?;
        let (Some(recorded), Some(reason)) =
            (h5::text_attribute(&file, "config"), h5::text_attribute(&file, "stop_reason"))
        else {
            refuse!("{} is not a result of `resolvent run`", self.result.display());
        };
        let config = self.config(&recorded)?;
        let apply = match config.word("problem.kind").unwrap_or_default().as_str() {
            "regression" => regression::apply,
            "crf" => crf::apply,
            kind => refuse!(
                "{} holds a {kind} problem, but only a regression or a crf can be applied",
                self.result.display()
            ),
        };
        if reason != "converged" {
            tracing::warn!("warning: this fit had not converged when it stopped ({reason})");
        }
        let weights = h5::open_array(&self.result, Some("/solution"))?.read_all()?;
        Ok((apply(&file, &config, &weights)?, config))
    }

    fn write(&self, predictions: Predictions, config: &Config) -> Result<()> {
        let extension = if let Predictions::Text(extension, _) = predictions { extension } else { "npy" };
        let path =
            self.output.clone().unwrap_or_else(|| named_after(&self.result, &format!("predictions.{extension}")));
        let mut inputs = config.inputs().into_values().flatten().chain([self.result.clone()]);
        require!(
            !inputs.any(|input| is_same_file(&input, &path)),
            "{} is an input, and an input is never replaced",
            path.display()
        );
        require!(
            self.overwrite || !path.is_file(),
            "{} exists. Pass --overwrite to replace it, or name another with -o",
            path.display()
        );
        match predictions {
            Predictions::Text(_, bytes) => {
                let is_binary = formats::writer(&path).is_ok() && formats::extension(&path) != "txt";
                require!(!is_binary, "these predictions are text, so name a .{extension} file");
                std::fs::write(&path, bytes).writing(&path)?;
            }
            Predictions::Images(mut array) => {
                array.white = Some(1.0);
                formats::writer(&path)?(&path, &Image::from(array))?;
            }
        }
        tracing::info!("wrote {}", path.display());
        Ok(())
    }
}
