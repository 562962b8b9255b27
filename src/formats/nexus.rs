//! NeXus tomography files: NXtomo, and beamline files that follow it only as far as `image_key`.

use std::ops::Range;

use hdf5::{Dataset, File};

use super::dxchange::{Exchange, angles_deg};
use super::{Array, Source, h5};
use crate::{Result, refuse, require};

/// What `image_key` calls a view, a flat and a dark. Other frames are invalid, or for alignment.
const KEYS: [f64; 3] = [0.0, 1.0, 2.0];
/// What beamlines call the rotation, likeliest first.
const ANGLE_WORDS: [&str; 5] = ["rotation_angle", "theta", "omega", "rot", "angle"];

/// Some frames of a stack.
struct Picked {
    stack: Array,
    frames: Vec<usize>,
}

impl Source for Picked {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let (mut values, mut one) = (Vec::new(), region.to_vec());
        for &frame in &self.frames[region[0].clone()] {
            one[0] = frame..frame + 1;
            values.extend(self.stack.read_raw::<f64>(&one)?);
        }
        Ok(values)
    }
}

fn pick(stack: &Array, frames: &[usize]) -> Result<Option<Array>> {
    if frames.is_empty() {
        return Ok(None);
    }
    let shape = [&[frames.len()], &stack.shape()[1..]].concat();
    let mut array = Array::new(&shape, stack.components(), Picked { stack: stack.clone(), frames: frames.to_vec() })?;
    (array.name, array.files) = (stack.name.clone(), stack.files.clone());
    Ok(Some(array))
}

/// A positive length in millimetres, if its units are known.
fn millimetres(dataset: &Dataset) -> Option<f64> {
    let unit = match h5::text_attribute(dataset, "units")?.trim().to_lowercase().trim_end_matches('s') {
        "m" | "meter" | "metre" => 1e3,
        "cm" => 10.0,
        "mm" | "millimeter" | "millimetre" => 1.0,
        "um" | "\u{b5}m" | "\u{3bc}m" | "micron" | "micrometer" | "micrometre" => 1e-3,
        "nm" => 1e-6,
        _ => return None,
    };
    Some(unit * h5::array(dataset.clone()).and_then(|list| list.read_list()).ok()?.first()?)
        .filter(|length| *length > 0.0 && length.is_finite())
}

/// The scan in a file, if it has an `image_key`. Of several entries, the first is read.
pub fn read(file: &File) -> Result<Option<Exchange>> {
    let all = h5::datasets(file);
    let groups: Vec<_> = all.keys().filter_map(|path| path.strip_suffix("/image_key")).collect();
    let with_frames = groups.iter().filter(|group| all.contains_key(&format!("{group}/data")));
    let Some(detector) = with_frames.min_by_key(|group| !group.contains("/instrument/")) else {
        let Some(group) = groups.first() else { return Ok(None) };
        refuse!("{}:{group}/data cannot be opened; if it is a link, is its file in place?", file.filename());
    };
    let beside = |name: &str| all.get(&format!("{detector}/{name}"));
    let stack = h5::array(all[&format!("{detector}/data")].clone())?;
    // The ESRF marks alignment frames as views in `image_key`, and apart in `image_key_control`.
    let keys = beside("image_key_control").unwrap_or(&all[&format!("{detector}/image_key")]);
    let (keys, count) = (h5::array(keys.clone())?.read_list()?, stack.shape()[0]);
    require!(keys.len() == count, "{} has {count} frames, but its image_key has {}", stack.name, keys.len());
    let [views, flats, darks] = KEYS.map(|key| (0..count).filter(|&frame| keys[frame] == key).collect::<Vec<_>>());
    let Some(mut data) = pick(&stack, &views)? else { refuse!("the image_key of {} marks no views", stack.name) };

    let entry = detector.rfind("/instrument/").or(detector.rfind('/')).map_or("", |end| &detector[..end]);
    let is_turning = |dataset: &Dataset| {
        dataset.shape() == [count]
            && dataset.read_raw::<f64>().is_ok_and(|list| views.iter().any(|&view| list[view] != list[views[0]]))
    };
    let in_entry =
        || all.iter().filter_map(|(path, dataset)| Some((path.strip_prefix(entry)?.strip_prefix('/')?, dataset)));
    let angles = ANGLE_WORDS
        .iter()
        .find_map(|word| in_entry().find(|(path, dataset)| path.to_lowercase().contains(word) && is_turning(dataset)));
    data.files.extend(angles.map(|(_, dataset)| dataset.filename().into()));
    let of_views = |all: Vec<f64>| views.iter().map(|&view| all[view]).collect();
    let [width, height] = ["x_pixel_size", "y_pixel_size"].map(|name| beside(name).and_then(millimetres));
    if let (Some(width), Some(height)) = (width, height) {
        require!(
            (height / width - 1.0).abs() < 1e-3,
            "the detector's pixels are {width} by {height} mm; only square ones are supported"
        );
    }
    Ok(Some(Exchange {
        data,
        flats: pick(&stack, &flats)?,
        darks: pick(&stack, &darks)?,
        angles_deg: angles.map(|(_, dataset)| angles_deg(dataset.clone()).map(of_views)),
        pixel_size_mm: width,
    }))
}
