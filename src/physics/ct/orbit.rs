//! A scan in which the source and the detector go round the axis together.

use std::f64::consts::TAU;

use super::divergent::{Point, Pose, Rays, step};
use super::selection::Selection;
use super::settings::{Beam, Settings};
use crate::config::positive;
use crate::{Result, refuse, require};

/// An axis this far from the detector's middle, as a fraction of its width, was put there on purpose.
const OFFSET: f64 = 0.1;

/// Rows, columns and the pixel size are those of the prepared frames; see [`Settings`] for the rest.
#[derive(Clone, Debug)]
pub struct Orbit {
    pub angles_deg: Vec<f64>,
    pub detector: [usize; 2],
    pub pixel_size: f64,
    pub centre: f64,
    pub centre_row: f64,
    /// The distances from the source to the axis and to the detector, unless the rays are parallel.
    pub source: Option<[f64; 2]>,
    pub axis_offset: f64,
    pub detector_tilt_deg: f64,
    pub axis_tilt_deg: f64,
}

/// The distances of [`Orbit::source`].
pub fn distances(settings: &Settings) -> Result<Option<[f64; 2]>> {
    let keys = [
        ("problem.source_to_axis", settings.source_to_axis),
        ("problem.source_to_detector", settings.source_to_detector),
    ];
    if settings.beam() == Beam::Parallel {
        for (key, value) in keys.into_iter().chain([("problem.axis_offset", settings.axis_offset)]) {
            require!(value.is_none(), at key, "needs beam = \"fan\" or \"cone\"");
        }
        return Ok(None);
    }
    let [to_axis, to_detector] = keys.map(|(key, value)| match value {
        Some(value) => positive(key, value),
        None => refuse!(at key, "is needed for a {} beam, in the unit of problem.pixel_size", settings.beam().name()),
    });
    let (to_axis, to_detector) = (to_axis?, to_detector?);
    require!(to_detector >= to_axis, at keys[1].0, "is from the source, so it cannot be less than source_to_axis, {to_axis}");
    Ok(Some([to_axis, to_detector]))
}

impl Orbit {
    /// The axis is at the middle of the stored frames until [`Orbit::centre`] is set.
    pub fn new(settings: &Settings, angles_deg: &[f64], selection: &Selection) -> Result<Self> {
        for (key, value) in settings.clone().orbit_numbers() {
            require!(value.is_none_or(|value| value.abs() < 1e15), at format!("problem.{key}"), "must be finite");
        }
        let tilt = |key: &str, value: Option<f64>| {
            let value = value.unwrap_or(0.0);
            require!(value.abs() < 89.0, at key, "must lie between -89 and 89");
            require!(value == 0.0 || settings.beam() != Beam::Fan, at key, "takes rays out of their slice; use beam = \"cone\"");
            Ok(value)
        };
        let [middle_row, middle] = selection.stored.map(|len| (len - 1) as f64 / 2.0);
        Ok(Self {
            angles_deg: selection.views.iter().map(|&view| angles_deg[view]).collect(),
            detector: selection.shape(),
            pixel_size: positive("problem.pixel_size", settings.pixel_size.unwrap_or(1.0))? * selection.bins[1] as f64,
            centre: selection.to_prepared(1, middle),
            centre_row: selection.to_prepared(0, settings.centre_row.unwrap_or(middle_row)),
            source: distances(settings)?,
            axis_offset: settings.axis_offset.unwrap_or(0.0),
            detector_tilt_deg: tilt("problem.detector_tilt_deg", settings.detector_tilt_deg)?,
            axis_tilt_deg: tilt("problem.axis_tilt_deg", settings.axis_tilt_deg)?,
        })
    }

    /// The keys that would give this orbit with no cropping or binning.
    pub fn numbers(&self) -> Settings {
        Settings {
            pixel_size: Some(self.pixel_size),
            centre_row: Some(self.centre_row),
            source_to_axis: self.source.map(|source| source[0]),
            source_to_detector: self.source.map(|source| source[1]),
            axis_offset: self.source.map(|_| self.axis_offset),
            detector_tilt_deg: Some(self.detector_tilt_deg),
            axis_tilt_deg: Some(self.axis_tilt_deg),
            ..Settings::default()
        }
    }

    pub fn angles(&self) -> Vec<f64> {
        self.angles_deg.iter().map(|angle| angle.to_radians()).collect()
    }

    pub fn magnification(&self) -> f64 {
        self.source.map_or(1.0, |[to_axis, to_detector]| to_detector / to_axis)
    }

    /// A pixel's size at the axis.
    pub fn pitch(&self) -> f64 {
        self.pixel_size / self.magnification()
    }

    pub fn is_tilted(&self) -> bool {
        self.detector_tilt_deg != 0.0 || self.axis_tilt_deg != 0.0
    }

    /// The height, above the source, of the point of the axis that the middle row sees. The grid is centred there.
    pub fn height(&self) -> f64 {
        let rise = (self.detector[0] - 1) as f64 / 2.0 - self.centre_row;
        rise * self.pitch() / (self.axis_tilt_deg.to_radians().cos() * self.detector_tilt_deg.to_radians().cos())
    }

    /// Whether the detector sees only one side of the sample at a time, and a whole turn shows the other.
    pub fn is_offset(&self) -> bool {
        let bins = self.detector[1] as f64;
        (self.centre - (bins - 1.0) / 2.0).abs() > OFFSET * bins
            && super::redundancy::spans(&self.angles(), TAU).1.is_none_or(|arc| arc.end - arc.start > 0.95 * TAU)
    }

    /// The angle from the ray through the axis to a column's ray.
    pub fn fan_angle(&self, column: f64) -> f64 {
        let Some([to_axis, to_detector]) = self.source else { return 0.0 };
        let slant = self.axis_offset / to_axis;
        ((column - self.centre) * self.pixel_size / to_detector + slant).atan() - slant.atan()
    }

    /// The column that sees the same line from the other end, pi - 2 `fan_angle` later.
    pub fn opposite(&self, column: f64) -> f64 {
        let Some([to_axis, to_detector]) = self.source else { return 2.0 * self.centre - column };
        let slant = self.axis_offset / to_axis;
        self.centre + ((slant.atan() - self.fan_angle(column)).tan() - slant) * to_detector / self.pixel_size
    }

    /// The views of a volume. With `flat`, those of one slice by one row.
    pub fn poses(&self, flat: bool) -> Vec<Pose> {
        // The instrument's own axes are along the columns, along the beam, and along the rows.
        let (sin, cos) = self.detector_tilt_deg.to_radians().sin_cos();
        let [across, down] = [[cos, 0.0, sin], [-sin, 0.0, cos]].map(|unit| unit.map(|part| part * self.pixel_size));
        let behind = self.source.map_or(0.0, |[to_axis, to_detector]| to_detector - to_axis);
        let foot = [self.axis_offset * (self.magnification() - 1.0), behind, 0.0];
        let (centre_row, height) = if flat { (0.0, 0.0) } else { (self.centre_row, self.height()) };
        let corner = step(step(foot, -self.centre, across), -centre_row, down);
        let lean = self.axis_tilt_deg.to_radians().sin_cos();
        let pose = |angle: f64| {
            let (sin, cos) = angle.sin_cos();
            let turned = |[x, y, z]: Point| {
                let (y, z) = (y * lean.1 - z * lean.0, y * lean.0 + z * lean.1);
                [x * cos - y * sin, x * sin + y * cos, z]
            };
            let rays = match self.source {
                Some([to_axis, _]) => Rays::From(turned([-self.axis_offset, -to_axis, 0.0])),
                None => Rays::Along(turned([0.0, 1.0, 0.0])),
            };
            Pose { rays, corner: turned(corner), across: turned(across), down: turned(down) }.about_height(height)
        };
        self.angles().into_iter().map(pose).collect()
    }
}
