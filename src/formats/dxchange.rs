//! Data Exchange tomography files (De Carlo and others, J. Synchrotron Rad. 21, 2014).

use hdf5::File;

use super::{Array, h5};
use crate::{Result, refuse};

/// A scan as a beamline stores it. Frames are (view, row, column).
pub struct Exchange {
    pub data: Array,
    pub flats: Option<Array>,
    pub darks: Option<Array>,
    /// An error here matters only if the config gives no angles.
    pub angles_deg: Option<Result<Vec<f64>>>,
    pub pixel_size_mm: Option<f64>,
}

/// The scan in a file, if it has `/exchange/data`.
pub fn read(file: &File) -> Result<Option<Exchange>> {
    let frames = |name: &str| {
        let Ok(dataset) = file.dataset(name) else { return Ok(None) };
        match h5::text_attribute(&dataset, "axes") {
            Some(axes) if axes.starts_with("y:") || axes.starts_with("x:") => {
                refuse!("{}:{name} has the axes {axes}; Resolvent reads theta:y:x", file.filename())
            }
            _ => h5::array(dataset).map(Some),
        }
    };
    let Some(data) = frames("/exchange/data")? else { return Ok(None) };
    let angles_deg = file.dataset("/exchange/theta").ok().map(angles_deg);
    Ok(Some(Exchange {
        data,
        flats: frames("/exchange/data_white")?,
        darks: frames("/exchange/data_dark")?,
        angles_deg,
        pixel_size_mm: None,
    }))
}

/// A list of angles, in degrees unless its `units` say radians.
pub fn angles_deg(dataset: hdf5::Dataset) -> Result<Vec<f64>> {
    let units = h5::text_attribute(&dataset, "units").map(|units| units.to_lowercase());
    let array = h5::array(dataset)?;
    let angles = array.read_list()?;
    let span = angles.iter().fold(0.0, |span: f64, angle| span.max((angle - angles[0]).abs()));
    match units {
        Some(units) if units.starts_with("rad") => Ok(angles.into_iter().map(f64::to_degrees).collect()),
        Some(units) if units.starts_with("deg") => Ok(angles),
        Some(units) if !units.is_empty() => {
            refuse!("{} has the units `{units}`, which are neither degrees nor radians", array.name)
        }
        _ if span > 0.0 && span < 7.0 => refuse!(
            "{0} has no units and spans {span:.2}, which looks like radians; if so, set problem.angles_deg = {{ file = \"{0}\", scale = 57.29577951308232 }}",
            array.name
        ),
        _ => Ok(angles),
    }
}
