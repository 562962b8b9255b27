//! A scanner described in the config, for when there is no header.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::formats::interfile::{Scanner, Segment, TimeOfFlight};
use crate::{Result, require};

pub const KEY: &str = "problem.scanner";

/// The `[problem.scanner]` table.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Table {
    /// Rings of detectors.
    rings: usize,
    /// Detectors around each ring.
    detectors_per_ring: usize,
    /// From the axis to the detectors.
    radius_mm: f64,
    /// From one ring to the next.
    ring_spacing_mm: f64,
    /// By default half the detectors; fewer are mashed.
    views: Option<usize>,
    /// The first view's angle.
    view_offset_deg: f64,
    /// Radial bins; by default 2/5 of the detectors.
    bins: Option<usize>,
    /// The width of a bin, if the sinograms are arc-corrected.
    arc_corrected_bin_mm: Option<f64>,
    /// Ring differences in each segment.
    span: usize,
    /// By default, one less than the rings.
    max_ring_difference: Option<usize>,
    /// Time-of-flight bins; 1 is none.
    tof_bins: usize,
    /// The width of a time bin.
    tof_bin_ps: f64,
    /// The timing resolution.
    tof_fwhm_ps: f64,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            rings: 8,
            detectors_per_ring: 256,
            radius_mm: 320.0,
            ring_spacing_mm: 8.0,
            views: None,
            view_offset_deg: 0.0,
            bins: None,
            arc_corrected_bin_mm: None,
            span: 1,
            max_ring_difference: None,
            tof_bins: 1,
            tof_bin_ps: 300.0,
            tof_fwhm_ps: 390.0,
        }
    }
}

/// Segment 0 holds the differences up to half the span, and each further one a span more.
fn segments(rings: usize, span: i32, most: i32) -> Vec<Segment> {
    let mut segments = vec![Segment::whole(rings, -most.min(span / 2), most.min(span / 2))];
    for least in (span / 2 + 1..=most).step_by(span as usize) {
        let greatest = most.min(least + span - 1);
        segments.extend([Segment::whole(rings, least, greatest), Segment::whole(rings, -greatest, -least)]);
    }
    segments.sort();
    segments
}

/// Reads the table, and records its defaults.
pub fn read(config: &Config) -> Result<Scanner> {
    let mut table: Table = config.read(KEY)?;
    let Table {
        rings, detectors_per_ring, radius_mm, ring_spacing_mm, span, tof_bins, tof_bin_ps, tof_fwhm_ps, ..
    } = table;
    let views = *table.views.get_or_insert(detectors_per_ring / 2);
    let bins = *table.bins.get_or_insert((detectors_per_ring / 5 * 2) | 1);
    let most = *table.max_ring_difference.get_or_insert(rings.saturating_sub(1));
    let bin_mm = table.arc_corrected_bin_mm.unwrap_or(std::f64::consts::PI * radius_mm / detectors_per_ring as f64);
    let at = |name: &str| format!("{KEY}.{name}");
    let sizes = [
        ("rings", rings),
        ("detectors_per_ring", detectors_per_ring),
        ("views", views),
        ("bins", bins),
        ("span", span),
        ("tof_bins", tof_bins),
    ];
    for (name, size) in sizes {
        require!((1..=1 << 14).contains(&size), at at(name), "must be from 1 to 16384");
    }
    let lengths = [
        ("radius_mm", radius_mm),
        ("ring_spacing_mm", ring_spacing_mm),
        ("arc_corrected_bin_mm", bin_mm),
        ("tof_bin_ps", tof_bin_ps),
        ("tof_fwhm_ps", tof_fwhm_ps),
    ];
    for (name, value) in lengths {
        require!((1e-6..=1e6).contains(&value), at at(name), "must be from 1e-6 to 1e6");
    }
    require!(most < rings, at at("max_ring_difference"), "must be less than the {rings} rings");
    require!(tof_bins % 2 == 1, at at("tof_bins"), "must be odd, so that one bin is centred");
    require!(table.view_offset_deg.is_finite(), at at("view_offset_deg"), "must be finite");
    config.record(KEY, &table);
    let scanner = Scanner {
        rings,
        detectors_per_ring,
        radius_mm,
        ring_spacing_mm,
        views,
        view_offset_deg: table.view_offset_deg,
        bins,
        arc_corrected: table.arc_corrected_bin_mm.is_some(),
        bin_mm,
        segments: segments(rings, span as i32, most as i32),
        time_of_flight: (tof_bins > 1).then_some(TimeOfFlight {
            bins: tof_bins,
            bin_ps: tof_bin_ps,
            fwhm_ps: tof_fwhm_ps,
        }),
    };
    require!(scanner.fits_ring(), at at("bins"), "{bins} bins do not fit inside the ring");
    Ok(scanner)
}
