//! X-ray and neutron CT. A block is a view.

mod centre;
mod defaults;
pub mod divergent;
pub mod fbp;
mod kind;
mod orbit;
mod padding;
mod paganin;
pub mod parallel;
mod redundancy;
mod repair;
mod rig;
mod scan;
mod selection;
mod series;
mod settings;
mod sinogram;
mod sizes;
mod split;
mod stack;
mod stripes;
mod template;
mod vectors;

use std::ops::Range;
use std::rc::Rc;

use self::divergent::Cone;
use self::padding::Extent;
pub use self::paganin::PaganinSettings;
use self::rig::Rig;
use self::scan::Scan;
use self::selection::Selection;
pub use self::settings::{Beam, Settings, Slice, Weighting};
use self::sinogram::{Frames, Reader};
use self::split::{Shadows, Share};
use super::{AnyProblem, Description, Problem, Registration, Setup, phantom};
use crate::config::{Auto, Keys};
use crate::error::Blame;
use crate::field::{Data, DataField, DataLayout, Grid, Split};
use crate::formats::checked_len;
use crate::parallel::available_bytes;
use crate::{Result, require};

pub const REGISTRATION: Registration = Registration {
    name: "ct",
    build,
    template: template::write,
    keys: Keys::of::<settings::Settings>,
    own_keys: &["solution.padding"],
};

/// Words that are not file names.
const BUILT_IN: [&str; 2] = ["fbp", phantom::NAMES[0]];
/// The most voxels or pixels along one axis.
const MAX_SIDE: usize = 1 << 17;
/// About how many volumes the default solver holds, with the margins.
const USUAL_VOLUMES: f64 = 8.0;

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let (config, comm) = (setup.config, setup.comm);
    let scan = comm.agree(Scan::open(config))?;
    scan.validate(setup.simulating)?;
    config.record("problem", &Settings { beam: Some(scan.settings.beam()), ..scan.settings.clone() });
    let detector = sizes::detector(setup, &scan)?;
    let (has_rows, stored) =
        (detector.len() == 2, [detector.iter().rev().skip(1).product(), detector[detector.len() - 1]]);
    let selection = Selection::new(&scan.settings, rig::views(&scan)?, stored)?;
    let rig = Rig::new(setup, &scan, &selection)?;
    let data_shape = [&[rig.poses.len()], &rig.detector[usize::from(!has_rows)..]].concat();
    checked_len(&data_shape).at("problem.detector_shape")?;
    let mut grid = sizes::grid(setup, &scan, &rig, has_rows)?;
    rig.geometry(&grid).validate().at("problem.source_to_axis")?;

    let shadows = Shadows::new(&rig, &grid);
    let (split, layout, own_rows) = shadows.divide(setup, &rig)?;
    grid.split = split;
    comm.agree(check_room(setup, &layout, &grid))?;
    let frames = scan.data.as_ref().filter(|_| !setup.simulating);
    let frames =
        frames.map(|data| Frames { scan: &scan, data, selection: &selection, magnification: rig.magnification });
    let data = read(frames.as_ref(), &scan.settings, &layout, split, &own_rows)?;
    let left_out = comm.sum(data.observed.local().iter().filter(|value| value.is_nan()).count() as f64) as usize;
    require!(left_out < layout.global_len(), at "problem.data", "no count is above the dark where the flat is; are the flats and darks swapped?");

    let orbit = rig.orbit.as_ref().filter(|_| frames.is_some());
    let extent = orbit.map(|orbit| padding::measure(&data.observed, orbit, own_rows.clone())).unwrap_or_default();
    pad(setup, &scan, &rig, &extent, &mut grid)?;
    let grid = Rc::new(grid);
    let share = Share::new(&Shadows::new(&rig, &grid), &grid, own_rows);
    let mut problem = Problem::new(share.model(&rig, &grid, &layout), data);
    let description = &mut problem.description;
    describe(setup, &scan, &rig, &grid, description);
    description
        .summary
        .extend((left_out > 0).then(|| format!("{left_out} dead or non-positive counts are left out of the fit")));
    description.data_shape = data_shape;
    description.split_for = Rc::new(move |ranks| shadows.best_split(ranks));
    problem.kind = Box::new(kind::Ct { rig, grid, share, filter: scan.settings.filter, truncated: extent.truncated });
    Ok(AnyProblem::Single(problem))
}

/// This rank's line integrals and their weights; zeros and ones if they are to be simulated. Collective.
fn read(
    frames: Option<&Frames<'_>>,
    settings: &Settings,
    layout: &Rc<DataLayout>,
    split: Split,
    rows: &Range<usize>,
) -> Result<Data<f32>> {
    let (comm, views) = (&layout.comm, layout.local_blocks());
    let mut data = Data::new(DataField::zeros(layout));
    if settings.weighting == Weighting::Counts {
        data.weights.insert(DataField::zeros(layout)).local_mut().fill(1.0);
    }
    let Some(frames) = frames else { return Ok(data) };
    let bins = frames.selection.shape()[1];
    require!(settings.stripe_width.is_none_or(|width| 2 * width < bins), at "problem.stripe_width", "must be less than half the {bins} columns");
    let reader = comm.agree(Reader::new(frames, rows.clone()))?;
    comm.agree(
        views
            .iter()
            .try_for_each(|&view| reader.view(view).map(|frame| data.observed.block_mut(view).copy_from_slice(&frame))),
    )?;
    if let Some(width @ 1..) = settings.stripe_width {
        stripes::remove(&mut data.observed, split, [rows.len(), bins], width);
    }
    if let Some(weights) = &mut data.weights {
        let brightness: Vec<_> = reader.brightness().into_iter().map(|count| count.max(0.0)).collect();
        let total: f64 = brightness.iter().map(|&count| f64::from(count)).sum();
        let mean = (if split == Split::Slab { comm.sum(total) } else { total } / layout.block_len(0) as f64) as f32;
        weights
            .local_mut()
            .iter_mut()
            .zip(brightness.iter().cycle())
            .for_each(|(weight, count)| *weight = count / mean);
    }
    kind::weight_by_transmission(&mut data);
    Ok(data)
}

/// Refuses, before reading them, data that alone would fill this node. The job checks all the rest
/// once it knows its solver. Collective.
fn check_room(setup: &Setup<'_>, layout: &DataLayout, grid: &Grid) -> Result<()> {
    let node = setup.comm.node();
    let Some(available) = available_bytes(node.size()) else { return Ok(()) };
    // A simulation also holds its truth, and the data before their noise.
    let (own, slab) = (layout.batch_len(&layout.local_blocks()) as f64, grid.local_voxels() as f64);
    let needed = 4.0 * node.sum(if setup.simulating { 2.0 * own + slab } else { own });
    let usual = 4.0 * (2.0 * layout.global_len() as f64 + USUAL_VOLUMES * grid.voxels() as f64);
    require!(
        needed <= available as f64,
        "the data alone need {:.1} GB on this node, which has {:.1} GB; with the default solver about {} ranks would \
         do, each on such a node, or use less with problem.rows or problem.bin",
        needed / 1e9,
        available as f64 / 1e9,
        (usual / available as f64).ceil()
    );
    Ok(())
}

/// Adds the margins that are solved for and then cropped.
fn pad(setup: &Setup<'_>, scan: &Scan, rig: &Rig, extent: &Extent, grid: &mut Grid) -> Result<()> {
    let orbit = rig.orbit.as_ref().filter(|_| scan.grid.is_none());
    let sides = setup.solution.padding.and_then(Auto::given).or(orbit.map(|orbit| extent.padding(orbit, grid)));
    let fitting = orbit.filter(|_| !rig.is_flat).map(|orbit| extent.axial_padding(orbit, grid));
    let (sides, ends) =
        (sides.unwrap_or(0), scan.settings.axial_padding.and_then(Auto::given).or(fitting).unwrap_or(0));
    require!(ends == 0 || !rig.is_flat, at "problem.axial_padding", "is for cone and tilted beams, whose rays cross slices");
    for (key, padding) in [("solution.padding", sides), ("problem.axial_padding", ends)] {
        require!(padding <= MAX_SIDE, at key, "is past the limit of {MAX_SIDE}");
        setup.config.record(key, padding);
    }
    grid.margin = [ends, sides, sides][3 - grid.shape.len()..].to_vec();
    grid.shape.iter_mut().zip(&grid.margin).for_each(|(len, margin)| *len += 2 * margin);
    rig.geometry(grid).validate().at("solution.padding")
}

fn describe(setup: &Setup<'_>, scan: &Scan, rig: &Rig, grid: &Grid, description: &mut Description) {
    let ([rows, bins], views, y) = (rig.detector, rig.poses.len(), grid.shape.len() - 2);
    let placing = match setup.config.get("problem.centre").and_then(|centre| centre.as_float()) {
        Some(centre) => format!("axis at column {centre:.2}"),
        None => "placed by vectors".into(),
    };
    let summary = &mut description.summary;
    summary.push(format!("{}-beam CT: {views} views of {rows} x {bins} pixels, {placing}", rig.beam.name()));
    if rig.orbit.as_ref().is_some_and(|orbit| orbit.is_offset()) {
        summary.push("the axis is offset, so the two halves of the turn make one wider view".into());
    }
    if grid.margin[y] > 0 {
        summary.push(format!("solving on a grid {} voxels wider on each side, and cropping", grid.margin[y]));
    }
    if y > 0 && grid.margin[0] > 0 {
        summary.push(format!("solving on {} more slices at each end, and cropping", grid.margin[0]));
    }
    let unit = scan.unit.unwrap_or("length");
    (description.units, description.axis_units) = (format!("1/{unit}"), unit.into());
    let height = rig.orbit.as_ref().map_or(0.0, |orbit| orbit.height());
    for (axis, ((first, step), len)) in description.coordinates.iter_mut().zip(grid.visible_shape()).enumerate() {
        *step *= if axis == y { -1.0 } else { 1.0 };
        *first = if axis < y { height } else { 0.0 } - *step * (len - 1) as f64 / 2.0;
    }
    (description.alike_blocks, description.sensors) = (true, Some(rows * bins));
    if !rig.is_flat {
        description.workspace_bytes =
            Cone::bytes_per_view(rig.detector) * views.min((super::BATCH_ENTRIES / (rows * bins)).max(1));
    }
}
