//! What a report needs from one result file.

use std::path::Path;

use super::panel::Panel;
use super::pictures;
use super::tuning::{self, Tuning};
use crate::error::InFile;
use crate::formats::h5;
use crate::formats::history::{FORMAT_VERSION, History};
use crate::{Result, require};

pub struct Summary {
    pub name: String,
    /// The part of the name that tells it from the other results.
    pub label: String,
    pub stop_reason: String,
    pub ranks: f64,
    pub config: String,
    pub history: History,
    /// Each phase's name, and its seconds, calls and imbalance.
    pub timing: Vec<(String, [f64; 3])>,
    pub pictures: Vec<Panel>,
    /// What the file holds in place of a history, if `tune` wrote it.
    pub tuning: Option<Tuning>,
}

impl Summary {
    pub fn read(path: &Path, with_pictures: bool) -> Result<Self> {
        require!(path.exists(), "{} does not exist", path.display());
        let file = h5::open(path)?;
        let text = |name: &str| h5::text_attribute(&file, name).unwrap_or_default();
        require!(
            (file.link_exists("history") || file.link_exists("trials")) && !text("stop_reason").is_empty(),
            "{} is not a result of `resolvent run` or `resolvent tune`",
            path.display()
        );
        require!(
            h5::number_attribute(&file, "format_version") <= Some(FORMAT_VERSION.into()),
            "{} was written by a later version of Resolvent",
            path.display()
        );
        let name = path.display().to_string();
        let read = || -> Result<Self> {
            let mut summary = Self {
                label: name.clone(),
                name: name.clone(),
                stop_reason: text("stop_reason"),
                ranks: h5::number_attribute(&file, "ranks").unwrap_or(1.0),
                config: text("config"),
                history: History::default(),
                timing: Vec::new(),
                pictures: Vec::new(),
                tuning: None,
            };
            if file.link_exists("trials") {
                let (tuning, pictures) = tuning::read(&file)?;
                (summary.tuning, summary.pictures) = (Some(tuning), if with_pictures { pictures } else { Vec::new() });
                return Ok(summary);
            }
            let columns = ["seconds", "calls", "imbalance"]
                .map(|name| file.dataset(&format!("timing/{name}"))?.read_raw::<f64>());
            let [seconds, calls, imbalance] = columns;
            let rows = seconds?.into_iter().zip(calls?).zip(imbalance?).map(|((a, b), c)| [a, b, c]);
            summary.history = History::read(&file)?;
            summary.timing =
                h5::texts(&*file.dataset("timing/phase")?).unwrap_or_default().into_iter().zip(rows).collect();
            summary.pictures = if with_pictures { pictures::read(&file)? } else { Vec::new() };
            Ok(summary)
        };
        read().reading(path)
    }
}

/// Labels several results by their names, less the folders and the ending that they share.
pub fn tell_apart(results: &mut [Summary]) {
    let folder = results[0].name.rfind('/').map(|end| results[0].name[..=end].to_owned());
    let folder =
        folder.filter(|folder| results.iter().all(|result| result.name.starts_with(folder))).unwrap_or_default();
    let several = results.len() > 1;
    for result in results {
        result.label = result.name[folder.len()..].trim_end_matches(".h5").trim_end_matches(".result").to_owned();
        for picture in result.pictures.iter_mut().filter(|_| several) {
            picture.title_mut().insert_str(0, &format!("{}: ", result.label));
        }
    }
}
