//! The `.xtekct` header of a Nikon cone-beam scan. Its signs are taken as the Core Imaging Library's
//! reader takes them, and given here in Resolvent's conventions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Error, Result, require, text};

const MAX_COUNT: f64 = 1e6;

/// Lengths are in the file's unit, which is millimetres.
#[derive(Debug, PartialEq)]
pub struct Header {
    /// Views are the TIFF files in this folder that are named by the prefix and a number.
    pub folder: PathBuf,
    pub prefix: String,
    pub angles_deg: Vec<f64>,
    /// Rows and columns.
    pub detector: [usize; 2],
    pub pixel_size: f64,
    pub source_to_axis: f64,
    pub source_to_detector: f64,
    /// The count in air; the scanner has already applied its flats and darks.
    pub white_level: f64,
    /// `None` where the header has only zeros, as it does until the axis has been calibrated.
    pub centre: Option<f64>,
    pub centre_row: f64,
    pub axis_offset: f64,
    pub detector_tilt_deg: f64,
    pub axis_tilt_deg: f64,
}

pub fn read(path: &Path) -> Result<Header> {
    let (text, name) = (text::read(path)?, path.display());
    let mut keys = BTreeMap::new();
    for (key, value) in text.split(['\n', '\r']).filter_map(|line| line.split_once('=')) {
        keys.entry(key.trim()).or_insert(value.trim());
    }
    let optional = |key: &str| {
        let parse = |value: &&str| {
            let number = value.parse::<f64>().ok().filter(|number| number.is_finite());
            number.ok_or_else(|| Error::input(format!("{name} has `{key}={value}`, which is not a number")))
        };
        keys.get(key).map(parse).transpose()
    };
    let number = |key: &str| optional(key)?.ok_or_else(|| Error::input(format!("{name} has no {key}")));
    let or_zero = |key: &str| optional(key).map(Option::unwrap_or_default);
    let positive = |key: &str| {
        let value = number(key)?;
        require!(value > 0.0, "{name} has {key}={value}, which must be positive");
        Ok(value)
    };
    let count = |key: &str| {
        let value = positive(key)?;
        require!(
            value <= MAX_COUNT && value.fract() == 0.0,
            "{name} has {key}={value}, which is no count up to {MAX_COUNT}"
        );
        Ok(value as usize)
    };
    let (detector, pixel_size) =
        ([count("DetectorPixelsY")?, count("DetectorPixelsX")?], positive("DetectorPixelSizeX")?);
    require!(
        (positive("DetectorPixelSizeY")? / pixel_size - 1.0).abs() < 1e-6,
        "{name} has pixels that are not square; describe the scan with problem.vectors"
    );
    let (source_to_axis, source_to_detector) = (positive("SrcToObject")?, positive("SrcToDetector")?);
    let (first, step) = (or_zero("InitialAngle")?, number("AngularStep")?);
    // Older scanners give the axis as its offsets at the detector's top and bottom.
    let (top, bottom) = (or_zero("CentreOfRotationTop")?, or_zero("CentreOfRotationBottom")?);
    let magnification = source_to_detector / source_to_axis;
    let axis_offset = optional("ObjectOffsetX")?.unwrap_or((top + bottom) / (2.0 * magnification));
    let roll = (bottom - top).atan2(detector[0] as f64 * pixel_size).to_degrees();
    let shift = (axis_offset * magnification - or_zero("DetectorOffsetX")?) / pixel_size;
    let [middle_row, middle] = detector.map(|len| (len - 1) as f64 / 2.0);
    let word = |key: &str| keys.get(key).copied().unwrap_or_default();
    Ok(Header {
        folder: path.with_file_name("").join(".").join(word("InputFolderName").replace('\\', "/")),
        prefix: [keys.get("InputName").copied().unwrap_or(word("Name")), word("InputSeparator")].concat(),
        angles_deg: (0..count("Projections")?).map(|view| -first - step * view as f64).collect(),
        detector,
        pixel_size,
        source_to_axis,
        source_to_detector,
        white_level: positive("WhiteLevel")?,
        centre: (shift != 0.0).then_some(middle + shift),
        centre_row: middle_row + or_zero("DetectorOffsetY")? / pixel_size,
        axis_offset,
        detector_tilt_deg: optional("ObjectRoll")?.unwrap_or(roll),
        axis_tilt_deg: 0.0 - or_zero("ObjectTilt")?,
    })
}
