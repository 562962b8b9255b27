//! The detector's shape and the result's grid. Each gives the other its default.

use super::orbit::distances;
use super::rig::Rig;
use super::scan::Scan;
use super::settings::Beam;
use super::{BUILT_IN, MAX_SIDE};
use crate::config::{PerAxis, positive};
use crate::field::Grid;
use crate::physics::Setup;
use crate::{Result, require};

/// The most that a voxel's width and a pixel's may differ by.
const MAX_RATIO: f64 = 100.0;

/// The shape of a built-in phantom, if nothing gives one.
fn phantom_shape(beam: Beam) -> Vec<usize> {
    if beam == Beam::Cone { vec![64; 3] } else { vec![256; 2] }
}

fn given_shape(setup: &Setup<'_>) -> Result<Option<Vec<usize>>> {
    let shape = setup.solution_shape(&BUILT_IN)?;
    if let Some(shape) = &shape {
        require!(matches!(shape.len(), 2 | 3), at "solution.shape", "must be (y, x) or (z, y, x), not {shape:?}");
    }
    Ok(shape)
}

/// The stored frames' shape: (column) or (row, column). With nothing to give it, one that sees the whole grid.
pub fn detector(setup: &Setup<'_>, scan: &Scan) -> Result<Vec<usize>> {
    const KEY: &str = "problem.detector_shape";
    let (settings, stored) = (&scan.settings, scan.data.as_ref().map(|data| data.shape()[1..].to_vec()));
    if let Some(given) = &settings.detector_shape {
        require!(matches!(given.len(), 1 | 2) && !given.contains(&0), at KEY, "must be [columns] or [rows, columns]");
        require!(stored.as_ref().is_none_or(|stored| stored == given), at KEY, "is {given:?}, but the data's frames are {:?}", stored.unwrap_or_default());
    }
    if let Some(detector) = stored.or(settings.detector_shape.clone()) {
        require!(detector.iter().all(|&side| side <= MAX_SIDE), at KEY, "{detector:?} is past the limit of {MAX_SIDE} a side");
        return Ok(detector);
    }
    require!(scan.vectors.is_none(), at KEY, "is needed with geometry vectors, as there are no data to take it from");
    let (shape, source) = (given_shape(setup)?.unwrap_or(phantom_shape(settings.beam())), distances(settings)?);
    let pitch =
        positive("problem.pixel_size", settings.pixel_size.unwrap_or(1.0))? * source.map_or(1.0, |[a, b]| a / b);
    let grid = setup.grid(&shape, PerAxis::All(pitch))?;
    check_spacing(&grid, pitch)?;
    let extent = |axis: usize| shape[axis] as f64 * grid.spacing[axis] / pitch;
    let diagonal = extent(shape.len() - 2).hypot(extent(shape.len() - 1));
    // The grid's radius over the source's. A source inside the grid is refused later.
    let nearness = source.map_or(0.0, |[to_axis, _]| (diagonal * pitch / (2.0 * to_axis)).min(0.8));
    let (sin, cos) = settings.axis_tilt_deg.unwrap_or(0.0).to_radians().sin_cos();
    let height =
        (extent(0) * cos + diagonal * sin.abs()) / if settings.beam() == Beam::Cone { 1.0 - nearness } else { 1.0 };
    let columns = (diagonal / (1.0 - nearness.powi(2)).sqrt()).ceil() as usize;
    let detector: Vec<_> =
        (shape.len() == 3).then(|| (height.round() as usize).max(1)).into_iter().chain([columns]).collect();
    require!(detector.iter().all(|&side| side <= MAX_SIDE), at "solution.shape", "{shape:?} on a detector of {detector:?} is past the limit of {MAX_SIDE} a side");
    setup.config.record(KEY, &detector);
    Ok(detector)
}

fn check_spacing(grid: &Grid, pitch: f64) -> Result<()> {
    for step in &grid.spacing[grid.shape.len() - 2..] {
        let ratio = (step / pitch).max(pitch / step);
        require!(ratio <= MAX_RATIO, at "solution.spacing", "{step} is over {MAX_RATIO} times from problem.pixel_size, which is {pitch} at the axis; are they in the same unit?");
    }
    Ok(())
}

/// The result's grid: by default, voxels the size of a pixel at the axis, over what the detector sees.
pub fn grid(setup: &Setup<'_>, scan: &Scan, rig: &Rig, has_rows: bool) -> Result<Grid> {
    let ([rows, bins], settings) = (rig.detector, &scan.settings);
    // The detector may have been sized to a grid, which is then on record.
    let given = given_shape(setup)?.or(setup.config.optional("solution.shape")?);
    let is_whole = settings.rows.is_none() && settings.columns.is_none() && settings.bin.is_none();
    let simulated = scan.grid.clone().filter(|(shape, _)| {
        given.as_ref().map_or(setup.solution.spacing.is_none() && is_whole, |given| given == shape)
    });
    let spacing = simulated.as_ref().map_or(PerAxis::All(rig.pitch), |(_, spacing)| PerAxis::Each(spacing.clone()));
    let shape = match given.or(simulated.map(|(shape, _)| shape)) {
        Some(shape) => shape,
        None => {
            let offset = rig.orbit.as_ref().filter(|orbit| orbit.is_offset());
            let width = bins as f64 + offset.map_or(0.0, |orbit| (2.0 * orbit.centre - (bins - 1) as f64).abs());
            let spans = &[rows as f64, width, width][usize::from(!has_rows)..];
            let spacing =
                setup.solution.spacing.as_ref().unwrap_or(&spacing).positive("solution.spacing", spans.len())?;
            spans
                .iter()
                .zip(spacing)
                .map(|(pixels, step)| ((pixels * rig.pitch / step).round() as usize).max(1))
                .collect()
        }
    };
    require!(matches!(shape.len(), 2 | 3), at "solution.shape", "must be (y, x) or (z, y, x), not {shape:?}");
    let grid = setup.grid(&shape, spacing)?;
    check_spacing(&grid, rig.pitch)?;
    require!(shape.iter().all(|&side| side <= MAX_SIDE), at "solution.shape", "{shape:?} is past the limit of {MAX_SIDE} a side");
    require!(shape.len() == 3 || rows == 1, at "solution.shape", "{shape:?} is one slice, but the detector has {rows} rows; give (z, y, x), or choose one with problem.rows");
    require!(shape.len() == 3 || rig.is_flat, at "solution.shape", "{shape:?} is one slice, but a cone or a tilted beam needs (z, y, x); for one slice use beam = \"fan\"");
    Ok(grid)
}
