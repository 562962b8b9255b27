//! A camera described in the config, for when there is no header.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Config, PerAxis};
use crate::formats::interfile::Camera;
use crate::{Result, require};

pub const KEY: &str = "problem.camera";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Direction {
    Clockwise,
    Anticlockwise,
}

/// The `[problem.camera]` table.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Table {
    /// Positions of the camera.
    views: usize,
    /// Pixels along the axis.
    rows: usize,
    /// Pixels across the axis.
    bins: usize,
    /// One number, or a row's height and a bin's width.
    pixel_mm: PerAxis,
    /// From the axis to the camera: one number, or one for each view.
    radius_mm: PerAxis,
    /// The first view's angle.
    start_deg: f64,
    /// The angle that the views span.
    extent_deg: f64,
    /// The way that the camera turns.
    direction: Direction,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            views: 60,
            rows: 32,
            bins: 64,
            pixel_mm: PerAxis::All(6.0),
            radius_mm: PerAxis::All(220.0),
            start_deg: 180.0,
            extent_deg: 360.0,
            direction: Direction::Clockwise,
        }
    }
}

/// Reads the table, and records its defaults.
pub fn read(config: &Config) -> Result<Camera> {
    let table: Table = config.read(KEY)?;
    let Table { views, rows, bins, start_deg, extent_deg, .. } = table;
    let at = |name: &str| format!("{KEY}.{name}");
    for (name, size) in [("views", views), ("rows", rows), ("bins", bins)] {
        require!((1..=1 << 14).contains(&size), at at(name), "must be from 1 to 16384");
    }
    require!(start_deg.is_finite(), at at("start_deg"), "must be finite");
    crate::config::positive(&at("extent_deg"), extent_deg)?;
    let pixel = table.pixel_mm.positive(&at("pixel_mm"), 2)?;
    let radii_mm = table.radius_mm.positive(&at("radius_mm"), views)?;
    config.record(KEY, &table);
    let clockwise = table.direction == Direction::Clockwise;
    Ok(Camera { rows, bins, row_mm: pixel[0], bin_mm: pixel[1], start_deg, extent_deg, clockwise, radii_mm })
}
