//! The `[problem]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fbp::Filter;
use super::paganin::PaganinSettings;
use crate::config::Auto;
use crate::formats::ArraySpec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Weighting {
    #[default]
    None,
    /// By its count over the mean flat, which is a line integral's inverse variance with air at 1.
    Counts,
}

/// Some indices, such as `"100:200"`, or one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an index, or a slice such as \"100:200\"")]
#[schemars(title = "slice")]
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
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// A scan file, a folder or a pattern of TIFFs, or line integrals as (view, column) or (view, row, column).
    pub data: Option<ArraySpec>,
    /// The open beam: a stack, a frame or a number. `flats = 1` says that the data are transmissions.
    pub flats: Option<ArraySpec>,
    /// The counts with no beam: a stack, a frame or a number.
    pub darks: Option<ArraySpec>,
    /// `[columns]` or `[rows, columns]`, when there are no data. By default, a detector that sees the whole
    /// grid.
    pub detector_shape: Option<Vec<usize>>,

    /// The default is the file's, or else `parallel`. A fan with several rows is a stack of separate slices.
    pub beam: Option<Beam>,
    /// One for each view, in any order. With a fan or a cone, their sign matters.
    pub angles_deg: Option<ArraySpec>,
    /// On the detector: the file's, or else 1. The solution is attenuation per this unit of length.
    pub pixel_size: Option<f64>,
    /// The column that the axis falls on. The default is the file's, or else it is found if the views span half
    /// a turn, or else it is the middle.
    pub centre: Option<Auto<f64>>,
    /// The row that is level with the source; by default the middle.
    pub centre_row: Option<f64>,
    /// For a fan or a cone, in the unit of `pixel_size`.
    pub source_to_axis: Option<f64>,
    /// For a fan or a cone, in the unit of `pixel_size`.
    pub source_to_detector: Option<f64>,
    /// How far the axis stands, toward higher columns, from the ray that meets the detector squarely.
    pub axis_offset: Option<f64>,
    /// The axis's image leans by this, toward higher columns as the rows grow.
    pub detector_tilt_deg: Option<f64>,
    /// The axis leans by this, toward the detector as the rows grow, as in laminography.
    pub axis_tilt_deg: Option<f64>,
    /// A row of 6 or 12 numbers for each view, as in ASTRA, in place of every key of the geometry but `beam`.
    pub vectors: Option<ArraySpec>,

    /// The views to keep. The slice may have a step.
    pub views: Option<Slice>,
    /// The detector's rows to keep.
    pub rows: Option<Slice>,
    /// The detector's columns to keep.
    pub columns: Option<Slice>,
    /// Averages squares of this many pixels a side, before the logarithm.
    pub bin: Option<usize>,
    /// Columns that see only the open beam, such as `"0:30, 480:"`. Each view is divided by its mean there.
    pub air_columns: Option<Slice>,
    /// Phase retrieval for one material.
    pub paganin: Option<PaganinSettings>,
    /// Removes stripes up to this many binned columns wide, by Vo's sorting method. It also flattens true rings
    /// about the axis.
    pub stripe_width: Option<usize>,
    /// How each line integral is weighted.
    pub weighting: Weighting,

    /// Slices at each end of a cone's grid that are solved for and then cropped; by default, as many as the
    /// sample needs.
    pub axial_padding: Option<Auto<usize>>,
    /// The window on FBP's ramp.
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
