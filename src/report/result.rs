//! What a report needs from one result file.

use std::path::Path;

use super::panel::{Curves, Panel, Picture, short};
use super::tuning::{self, Tuning};
use crate::error::InFile;
use crate::formats::history::{FORMAT_VERSION, History};
use crate::formats::{Array, h5};
use crate::{Result, require};

/// The share of the peak magnitude below which no phase is drawn.
const FAINT: f64 = 0.05;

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
            summary.pictures = if with_pictures { pictures(&file)? } else { Vec::new() };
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

/// The middle plane across `axis` of a volume, or all of a picture or a signal.
fn middle(array: &Array, axis: usize) -> Result<(Vec<usize>, Vec<f64>)> {
    let (mut region, mut shape) = (array.whole(), array.shape().to_vec());
    if shape.len() == 3 {
        let len = shape.remove(axis);
        region[axis] = len / 2..len / 2 + 1;
    }
    Ok((shape, array.read_raw(&region)?))
}

/// The first and last coordinates of the axes that run across and down a picture.
fn extents(file: &hdf5::File, names: &[String], [across, down]: [usize; 2]) -> Option<String> {
    let extent = |axis: usize| {
        let scale = file.dataset(names.get(axis)?).ok()?;
        let (places, units) = (scale.read_raw::<f64>().ok()?, h5::text_attribute(&scale, "units")?);
        let units = if units == "1" { String::new() } else { format!(" {units}") };
        Some(format!("{} {} to {}{units}", names[axis], short(*places.first()?), short(*places.last()?)))
    };
    Some(format!("→ {}    ↓ {}", extent(across)?, extent(down)?))
}

fn pictures(file: &hdf5::File) -> Result<Vec<Panel>> {
    let solution = h5::array(file.dataset("solution")?)?;
    let mut previews = Vec::new();
    for dataset in file.group("preview").and_then(|group| group.datasets()).unwrap_or_default() {
        let title = dataset.name().rsplit('/').next().unwrap_or_default().replace('_', " ");
        previews.push((title, middle(&h5::array(dataset)?, 0)?));
    }
    let mut take =
        |name: &str| previews.iter().position(|(title, _)| title == name).map(|index| previews.remove(index).1.1);
    let (mut start, reference) = (take("start"), take("reference"));
    let is_complex = solution.components() == 2;
    let moduli = |values: &[f64]| {
        if is_complex { values.chunks(2).map(|z| z[0].hypot(z[1])).collect() } else { values.to_vec() }
    };
    let (shape, values) = middle(&solution, 0)?;
    let mut result = moduli(&values);
    if let (Some(reference), true) = (&reference, is_complex) {
        for values in start.iter_mut().chain([&mut result]) {
            let dot = |other: &[f64]| values.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
            let scale = dot(reference) / dot(values);
            values.iter_mut().for_each(|value| *value *= scale);
        }
    }
    let error =
        reference.as_ref().map(|reference| result.iter().zip(reference).map(|(a, b)| a - b).collect::<Vec<_>>());
    let window = Picture::window(reference.as_ref().unwrap_or(&result));
    let main =
        [("start", start), (if is_complex { "magnitude" } else { "solution" }, Some(result)), ("reference", reference)];
    let main = main.into_iter().filter_map(|(title, values)| Some((title.to_owned(), values?)));
    let [rows, columns] = shape[..] else {
        let lines = main
            .map(|(title, values)| {
                (title, values.into_iter().enumerate().map(|(i, value)| (i as f64, value)).collect())
            })
            .collect();
        let curves = Panel::Curves(Curves { title: "solution".into(), axis: "entry".into(), lines });
        let own = previews.into_iter().filter(|(_, (shape, _))| shape.len() == 2);
        let own =
            own.map(|(title, (shape, values))| Panel::Picture(Picture::new(&title, [shape[0], shape[1]], values)));
        return Ok(std::iter::once(curves).chain(own).collect());
    };
    let spacing = solution.spacing.clone().unwrap_or(vec![1.0; solution.shape().len()]);
    let aspect = spacing[spacing.len() - 2] / spacing[spacing.len() - 1];
    let (names, last) = (h5::texts(&*file.attr("axes")?).unwrap_or_default(), spacing.len() - 1);
    let caption = |across: usize, down: usize| extents(file, &names, [across, down]).unwrap_or_default();
    let plane = |title: &str, values: Vec<f64>| Picture {
        aspect,
        caption: caption(last, last - 1),
        ..Picture::new(title, [rows, columns], values)
    };
    let units = h5::text_attribute(&*file.dataset("solution")?, "units")
        .filter(|units| !matches!(units.as_str(), "" | "1" | "arbitrary"));
    let in_units = |title: &str| units.as_ref().map_or(title.to_owned(), |units| format!("{title} ({units})"));
    let mut pictures: Vec<_> =
        main.map(|(title, values)| Picture { window, ..plane(&in_units(&title), values) }).collect();
    pictures.extend(error.map(|error| plane("error", error).signed()));
    if is_complex {
        // Where there is no signal, the phase is noise.
        let faint = FAINT * Picture::window(&moduli(&values)).1;
        let phase = |z: &[f64]| if z[0].hypot(z[1]) > faint { z[1].atan2(z[0]) } else { 0.0 };
        pictures.push(plane("phase (rad)", values.chunks(2).map(phase).collect()).signed());
    }
    for axis in (1..3).filter(|_| solution.shape().len() == 3 && solution.shape()[0] >= 8) {
        let (shape, values) = middle(&solution, axis)?;
        let name = names.get(axis).cloned().unwrap_or_default();
        pictures.push(Picture {
            aspect: spacing[0] / spacing[3 - axis],
            caption: caption(3 - axis, 0),
            ..Picture::new(&format!("solution at the middle {name}"), [shape[0], shape[1]], moduli(&values))
        });
    }
    for (title, (shape, values)) in previews.into_iter().filter(|(_, (shape, _))| shape.len() == 2) {
        // A kind's own pictures, such as gathers, need not have square pixels.
        let picture = Picture::new(&title, [shape[0], shape[1]], values);
        let picture = if shape == [rows, columns] {
            Picture { aspect, ..picture }
        } else {
            Picture { aspect: shape[1] as f64 / shape[0] as f64, ..picture }
        };
        pictures.push(if picture.window.0 < -0.3 * picture.window.1 { picture.signed() } else { picture });
    }
    Ok(pictures.into_iter().map(Panel::Picture).collect())
}
