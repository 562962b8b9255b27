//! The `[problem]` table.

use serde::{Deserialize, Serialize};

use super::fbp::Filter;
use super::paganin::PaganinSettings;
use crate::config::Auto;
use crate::formats::ArraySpec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Beam {
    #[default]
    Parallel,
    Fan,
    Cone,
}

impl Beam {
    pub const ALL: [Self; 3] = [Self::Parallel, Self::Fan, Self::Cone];

    pub fn name(self) -> &'static str {
        ["parallel", "fan", "cone"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Weighting {
    #[default]
    None,
    /// By the photons counted, which is the inverse of a line integral's variance.
    Counts,
}

/// Some indices, such as `"100:200"`, or one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected an index, or a slice such as \"100:200\"")]
pub enum Slice {
    One(i64),
    Text(String),
}

impl Slice {
    pub fn text(&self) -> String {
        match self {
            Self::One(index) => index.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}

/// Rows, columns and the pixel size are those of the stored frames, before any cropping or binning.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub data: Option<ArraySpec>,
    pub flats: Option<ArraySpec>,
    pub darks: Option<ArraySpec>,
    /// Columns, or rows and columns, when there are no data to take them from.
    pub detector_shape: Option<Vec<usize>>,

    pub beam: Option<Beam>,
    pub angles_deg: Option<ArraySpec>,
    pub pixel_size: Option<f64>,
    /// The column that the axis falls on.
    pub centre: Option<Auto<f64>>,
    /// The row that is level with the source.
    pub centre_row: Option<f64>,
    pub source_to_axis: Option<f64>,
    pub source_to_detector: Option<f64>,
    /// How far the axis stands, toward higher columns, from the ray that meets the detector squarely.
    pub axis_offset: Option<f64>,
    /// The axis's image leans by this, toward higher columns as the rows grow.
    pub detector_tilt_deg: Option<f64>,
    /// The axis leans by this, toward the detector as the rows grow.
    pub axis_tilt_deg: Option<f64>,
    /// One row of numbers for each view, in place of the keys above but `beam`.
    pub vectors: Option<ArraySpec>,

    pub views: Option<Slice>,
    pub rows: Option<Slice>,
    pub columns: Option<Slice>,
    pub bin: Option<usize>,
    /// Columns that see only the open beam, such as `"0:30, 480:"`.
    pub air_columns: Option<Slice>,
    pub paganin: Option<PaganinSettings>,
    /// The widest stripe to remove, in prepared columns.
    pub stripe_width: Option<usize>,
    pub weighting: Weighting,

    /// Slices at each end that are solved for and then cropped.
    pub axial_padding: Option<Auto<usize>>,
    pub filter: Filter,
}

impl Settings {
    pub fn beam(&self) -> Beam {
        self.beam.unwrap_or_default()
    }

    /// The lengths and angles of a circular scan, by key.
    pub fn orbit_numbers(&mut self) -> [(&'static str, &mut Option<f64>); 7] {
        [
            ("pixel_size", &mut self.pixel_size),
            ("centre_row", &mut self.centre_row),
            ("source_to_axis", &mut self.source_to_axis),
            ("source_to_detector", &mut self.source_to_detector),
            ("axis_offset", &mut self.axis_offset),
            ("detector_tilt_deg", &mut self.detector_tilt_deg),
            ("axis_tilt_deg", &mut self.axis_tilt_deg),
        ]
    }

    /// The first key that is set of those which only make sense for stored frames.
    pub fn preparation_key(&self) -> Option<&'static str> {
        let keys = [
            ("flats", self.flats.is_some()),
            ("darks", self.darks.is_some()),
            ("air_columns", self.air_columns.is_some()),
            ("paganin", self.paganin.is_some()),
            ("stripe_width", self.stripe_width.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }
}
