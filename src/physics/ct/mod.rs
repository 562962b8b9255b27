//! X-ray and neutron CT. A block is a view.

mod centre;
mod defaults;
pub mod fbp;
mod kind;
mod padding;
pub mod parallel;
pub mod phantom;
mod scan;
mod sinogram;
mod stack;
mod template;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use self::parallel::{Geometry, Projector};
use self::scan::Scan;
use self::stack::{Resampling, Stack};
use super::{AnyProblem, Model, Problem, Registration, Setup};
use crate::config::{Auto, PerAxis, positive};
use crate::error::Blame;
use crate::field::{Data, DataField, DataLayout, Grid, Split};
use crate::formats::{ArraySpec, checked_len};
use crate::simd::Level;
use crate::{Result, refuse, require};

pub const REGISTRATION: Registration =
    Registration { name: "ct", build, template: template::write, own_keys: &["solution.padding"] };

/// Words that are not file names.
const BUILT_IN: [&str; 2] = ["fbp", phantom::NAMES[0]];
/// The side of a built-in phantom, if nothing gives one.
const PHANTOM_SIDE: usize = 256;
/// The most that a voxel's width and a pixel's may differ by.
const MAX_RATIO: f64 = 100.0;
/// The most voxels or pixels along one axis.
const MAX_SIDE: usize = 1 << 17;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Beam {
    #[default]
    Parallel,
}

/// The `[problem]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub data: Option<ArraySpec>,
    pub flats: Option<ArraySpec>,
    pub darks: Option<ArraySpec>,
    pub beam: Beam,
    pub angles_deg: Option<ArraySpec>,
    pub pixel_size: Option<f64>,
    /// The column that the axis falls on.
    pub centre: Option<Auto<f64>>,
    /// Columns, or rows and columns, when there are no data to take them from.
    pub detector_shape: Option<Vec<usize>>,
    pub filter: fbp::Filter,
}

fn slices(shape: &[usize]) -> usize {
    if shape.len() == 3 { shape[0] } else { 1 }
}

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let (config, comm) = (setup.config, setup.comm);
    let mut settings: Settings = config.read_without("problem", &["kind"])?;
    let scan = comm.agree(Scan::open(config, &settings))?;
    let pixel_size = positive("problem.pixel_size", scan.pixel_size.unwrap_or(1.0))?;
    let (mut grid, detector) = grid_and_detector(setup, &settings, &scan, pixel_size)?;
    let [rows, bins] = if detector.len() == 2 { [detector[0], detector[1]] } else { [1, detector[0]] };
    let angles_deg = angles_deg(&scan)?;
    let data_shape = [&[angles_deg.len()], &detector[..]].concat();
    checked_len(&data_shape).at("problem.detector_shape")?;
    let centre = centre(setup, &settings, &scan, &angles_deg, [rows, bins])?;
    (settings.pixel_size, settings.centre) = (Some(pixel_size), Some(Auto::Given(centre)));
    config.record("problem", &settings);

    let slices_to_rows = Resampling::between((slices(&grid.shape), grid.spacing[0]), (rows, pixel_size));
    let slabs = if slices_to_rows.is_none() && grid.shape.len() == 3 { rows } else { 0 };
    let layout = divide(setup, &mut grid, angles_deg.len(), [rows, bins], slabs)?;
    let observed = comm.agree(read(setup, &scan, &layout, bins))?;

    let result_grid = (grid.shape.clone(), grid.spacing.clone());
    let [y, x] = [grid.shape.len() - 2, grid.shape.len() - 1];
    let angles = angles_deg.iter().map(|angle| angle.to_radians()).collect();
    let mut geometry = Geometry {
        shape: [grid.shape[y], grid.shape[x]],
        spacing: [grid.spacing[y], grid.spacing[x]],
        bins,
        pixel_size,
        centre,
        angles,
    };
    let extent = padding::measure(&observed, &geometry);
    let fitting = if scan.grid.is_some() { 0 } else { extent.padding(&geometry) };
    let padding = setup.solution.padding.and_then(Auto::given).unwrap_or(fitting);
    require!(padding <= MAX_SIDE, at "solution.padding", "is past the limit of {MAX_SIDE}");
    config.record("solution.padding", padding);
    for axis in [y, x] {
        grid.margin[axis] = padding;
        grid.shape[axis] += 2 * padding;
    }
    geometry.shape = [grid.shape[y], grid.shape[x]];

    let left_out = comm.sum(observed.local().iter().filter(|value| value.is_nan()).count() as f64) as usize;
    require!(left_out < layout.global_len(), at "problem.data", "no count is above the dark where the flat is; are the flats and darks swapped?");
    let stack = Stack { projector: Projector::new(&geometry, Level::current()), bins, slices_to_rows };
    let mut problem = Problem::new(Model::linear(stack, &Rc::new(grid), &layout), Data::new(observed));
    let description = &mut problem.description;
    description.summary = vec![format!(
        "parallel-beam CT: {} views of {rows} x {bins} pixels, axis at column {centre:.2}",
        angles_deg.len()
    )];
    description
        .summary
        .extend((left_out > 0).then(|| format!("{left_out} dead or non-positive counts are left out of the fit")));
    description
        .summary
        .extend((padding > 0).then(|| format!("solving on a grid {padding} voxels wider on each side, and cropping")));
    (description.units, description.axis_units) = ("1/length".into(), "length".into());
    for (axis, (first, step)) in description.coordinates.iter_mut().enumerate() {
        *step *= if axis == y { -1.0 } else { 1.0 };
        *first = -*step * (result_grid.0[axis] - 1) as f64 / 2.0;
    }
    (description.data_shape, description.alike_blocks) = (data_shape, true);
    description.split_for = Rc::new(move |ranks| best_split(slabs, ranks));
    problem.kind =
        Box::new(kind::Ct { geometry, rows, grid: result_grid, filter: settings.filter, truncated: extent.truncated });
    Ok(AnyProblem::Single(problem))
}

/// The result's grid and the detector's shape. Each gives the other its default.
fn grid_and_detector(
    setup: &Setup<'_>,
    settings: &Settings,
    scan: &Scan,
    pixel_size: f64,
) -> Result<(Grid, Vec<usize>)> {
    let stored = scan.frames.as_ref().map(|frames| frames.data.shape()[1..].to_vec());
    if let Some(given) = &settings.detector_shape {
        require!(matches!(given.len(), 1 | 2) && !given.contains(&0), at "problem.detector_shape", "must be [columns] or [rows, columns]");
        require!(stored.as_ref().is_none_or(|stored| stored == given), at "problem.detector_shape", "is {given:?}, but the data's frames are {:?}", stored.unwrap_or_default());
    }
    let detector = stored.or(settings.detector_shape.clone());
    let given = setup.solution_shape(&BUILT_IN)?;
    let simulated = scan
        .grid
        .clone()
        .filter(|(shape, _)| given.as_ref().map_or(setup.solution.spacing.is_none(), |given| given == shape));
    let spacing = simulated.as_ref().map_or(PerAxis::All(pixel_size), |(_, spacing)| PerAxis::Each(spacing.clone()));
    let shape = match (given.or(simulated.map(|(shape, _)| shape)), &detector) {
        (Some(shape), _) => shape,
        (None, None) => vec![PHANTOM_SIDE; 2],
        (None, Some(detector)) => {
            let spans = [&detector[..], &detector[detector.len() - 1..]].concat();
            let spacing =
                setup.solution.spacing.as_ref().unwrap_or(&spacing).positive("solution.spacing", spans.len())?;
            spans
                .iter()
                .zip(spacing)
                .map(|(&pixels, step)| ((pixels as f64 * pixel_size / step).round() as usize).max(1))
                .collect()
        }
    };
    require!(matches!(shape.len(), 2 | 3), at "solution.shape", "must be (y, x) or (z, y, x), not {shape:?}");
    let grid = setup.grid(&shape, spacing)?;
    for step in &grid.spacing[shape.len() - 2..] {
        let ratio = (step / pixel_size).max(pixel_size / step);
        require!(ratio <= MAX_RATIO, at "solution.spacing", "{step} is over {MAX_RATIO} times from problem.pixel_size, {pixel_size}; are they in the same unit?");
    }
    let extent = |axis: usize| shape[axis] as f64 * grid.spacing[axis] / pixel_size;
    let detector = detector.unwrap_or_else(|| {
        let diagonal = extent(shape.len() - 2).hypot(extent(shape.len() - 1)).ceil() as usize;
        (shape.len() == 3).then(|| (extent(0).round() as usize).max(1)).into_iter().chain([diagonal]).collect()
    });
    require!(shape.iter().chain(&detector).all(|&side| side <= MAX_SIDE), at "solution.shape", "{shape:?} on a detector of {detector:?} is past the limit of {MAX_SIDE} a side");
    let rows = if detector.len() == 2 { detector[0] } else { 1 };
    require!(shape.len() == 3 || rows == 1, at "solution.shape", "{shape:?} is one slice, but the detector has {rows} rows; give (z, y, x)");
    Ok((grid, detector))
}

fn angles_deg(scan: &Scan) -> Result<Vec<f64>> {
    let Some(angles) = scan.angles_deg.clone() else {
        refuse!(at "problem.angles_deg", "is needed, as no data file gives the angles; for example {{ start = 0, step = 1, count = 180 }}");
    };
    if let Some(frames) = &scan.frames {
        let (name, views) = (&frames.data.name, frames.data.shape()[0]);
        require!(angles.len() == views, at "problem.angles_deg", "there are {} angles, but {name} has {views} views", angles.len());
    }
    Ok(angles)
}

fn centre(
    setup: &Setup<'_>,
    settings: &Settings,
    scan: &Scan,
    angles_deg: &[f64],
    [rows, bins]: [usize; 2],
) -> Result<f64> {
    let middle = (bins - 1) as f64 / 2.0;
    let measured = scan.frames.as_ref().filter(|_| !setup.simulating);
    let centre = match (settings.centre, scan.centre, measured) {
        (Some(Auto::Given(centre)), ..) | (None, Some(centre), _) => centre,
        (None, None, Some(_)) if !centre::spans_half_turn(angles_deg) => middle,
        (.., Some(frames)) => {
            setup.comm.on_root(|| centre::find(frames, angles_deg, [rows, bins])).at("problem.centre")?
        }
        (.., None) => middle,
    };
    require!((centre - middle).abs() <= 10.0 * bins as f64, at "problem.centre", "column {centre} is far from the detector's {bins} columns");
    Ok(centre)
}

/// Slabs exchange far less than the data split does, so they are the default wherever they come
/// out nearly equal. `slabs` is the most that there can be.
fn best_split(slabs: usize, ranks: usize) -> Split {
    if (2..=slabs).contains(&ranks) && 2 * slabs.next_multiple_of(ranks) <= 3 * slabs {
        Split::Slab
    } else {
        Split::Data
    }
}

/// Chooses the split, and which pieces of the views this rank holds.
fn divide(
    setup: &Setup<'_>,
    grid: &mut Grid,
    views: usize,
    [rows, bins]: [usize; 2],
    slabs: usize,
) -> Result<Rc<DataLayout>> {
    let comm = setup.comm;
    grid.split = setup.split.unwrap_or(best_split(slabs, comm.size()));
    require!(slabs >= comm.size() || grid.split == Split::Data, at "parallel.split", "slabs need a volume with one slice for each detector row, and no fewer slices than ranks");
    let owners = (setup.deal)(views, (views / 3).clamp(1, 64))?;
    let lengths = vec![rows * bins; views];
    Ok(match grid.split {
        Split::Data => DataLayout::from_owners(&lengths, &owners, 1, comm),
        Split::Slab => {
            DataLayout::from_pieces(&lengths, vec![grid.slab().start * bins..grid.slab().end * bins; views], 1, comm)
        }
    })
}

/// This rank's line integrals; zeros if they are to be simulated.
fn read(setup: &Setup<'_>, scan: &Scan, layout: &Rc<DataLayout>, bins: usize) -> Result<DataField<f32>> {
    let mut observed = DataField::zeros(layout);
    let views = layout.local_blocks();
    if let (Some(frames), Some(&first), false) = (&scan.frames, views.first(), setup.simulating) {
        let piece = layout.piece(first);
        let reader = sinogram::Reader::new(frames, piece.start / bins..piece.end / bins)?;
        for view in views {
            observed.block_mut(view).copy_from_slice(&reader.view(view)?);
        }
    }
    Ok(observed)
}
