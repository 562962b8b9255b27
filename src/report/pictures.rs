//! The pictures of a result's solution and previews.

use super::panel::{Curves, Panel, Picture, short};
use crate::Result;
use crate::formats::{Array, h5};

/// The share of the peak magnitude below which no phase is drawn.
const FAINT: f64 = 0.05;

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
        let units = if matches!(units.as_str(), "" | "length") { String::new() } else { format!(" {units}") };
        Some(format!("{} {} to {}{units}", names[axis], short(*places.first()?), short(*places.last()?)))
    };
    Some(format!("→ {}    ↓ {}", extent(across)?, extent(down)?))
}

pub fn read(file: &hdf5::File) -> Result<Vec<Panel>> {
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
        let curves = Panel::Curves(Curves::by_entry("solution", main));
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
