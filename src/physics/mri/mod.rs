//! Multi-coil MRI. A block is a coil; a stack of slices or times can also be cut into slabs.

mod acquisitions;
mod arrays;
mod calibration;
mod coils;
mod defaults;
pub mod encoding;
mod espirit;
mod fft;
mod fourier;
pub mod gridding;
mod kind;
mod prepare;
mod sampling;
mod scan;
pub mod sense;
mod settings;
mod signal;
mod template;
mod toeplitz;
mod values;
pub mod wide;

use std::rc::Rc;

use self::prepare::{Prepared, Preparer};
use self::scan::Scan;
use self::settings::Settings;
use super::boxcar;
use super::{AnyProblem, Description, Model, Problem, Registration, Setup, phantom};
use crate::config::{Keys, PerAxis};
use crate::field::{Data, DataField, DataLayout, Field, Grid, Split};
use crate::formats::ArraySpec;
use crate::parallel::threads;
use crate::{Result, require};

pub const REGISTRATION: Registration =
    Registration { name: "mri", build, template: template::write, keys: Keys::of::<settings::Settings>, own_keys: &[] };

/// Words that are not file names.
const BUILT_IN: [&str; 4] = ["zero-filled", "coil-combined", phantom::NAMES[0], boxcar::NAME];
const BUILT_IN_MAPS: [&str; 2] = ["espirit", "birdcage"];

/// An image's shape as (z, y, x).
fn volume(image: &[usize]) -> [usize; 3] {
    [if image.len() == 3 { image[0] } else { 1 }, image[image.len() - 2], image[image.len() - 1]]
}

/// Frames exchange nothing, so they are shared out wherever that is about as even as sharing coils.
fn best_split(frames: usize, ranks: usize) -> Split {
    if (2..=frames).contains(&ranks) && 2 * frames.next_multiple_of(ranks) <= 3 * frames {
        Split::Slab
    } else {
        Split::Data
    }
}

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let (config, comm) = (setup.config, setup.comm);
    let mut settings = Settings::read(config)?;
    if let Some(problem) = comm.agree(signal::build(setup, &settings))? {
        return Ok(AnyProblem::Double(problem));
    }
    if let (None, Some(shape)) = (&settings.data, &setup.solution.shape) {
        comm.agree(setup.require_room(2.0 * settings.coils.unwrap_or(1) as f64, shape))?;
    }
    let scan =
        comm.agree(setup.solution_shape(&BUILT_IN).and_then(|shape| Scan::open(config, &settings, shape.as_deref())))?;
    complete(&mut settings, &scan)?;
    let coils = settings.virtual_coils.unwrap_or(scan.coils);
    let maps = 2 * scan.frames * coils;
    comm.agree(setup.require_room(maps as f64 / comm.size() as f64, &scan.shape))?;
    config.record("problem", &settings);
    let grid = Rc::new(grid(setup, &scan)?);
    let (is_slab, is_stack, is_on_grid) = (grid.split == Split::Slab, scan.frames > 1, scan.off_grid.is_none());
    let holds: Vec<_> = (setup.deal)(coils, 1)?.into_iter().map(|owner| is_slab || owner == comm.rank()).collect();
    let held = if is_slab { grid.slab() } else { 0..scan.frames };
    // Only the samples are kept, unless the user is to see the data as an array.
    let is_dense = setup.simulating || config.has("loss.weights") || settings.dense;
    let mut preparer = comm.agree(Preparer::new(setup, &settings, &scan, &holds, is_dense))?;
    let mut prepared: Vec<_> = comm.agree(held.clone().map(|frame| preparer.frame(frame)).collect())?;

    let mut lens = vec![0; scan.frames];
    held.clone().zip(&prepared).for_each(|(frame, own)| lens[frame] = 2 * own.frame.encoding.sites.count());
    if is_slab {
        comm.sum_all(&mut lens);
    }
    let before = |frame: usize| lens[..frame].iter().sum::<usize>();
    let pieces = holds.iter().map(|&holds| if holds { before(held.start)..before(held.end) } else { 0..0 });
    let layout = DataLayout::from_pieces(&vec![before(scan.frames); coils], pieces.collect(), 2, comm);
    let data = gather(&mut prepared, &layout);
    let frames = prepared.iter().map(|own| own.frame.clone()).collect();
    let model = match !is_on_grid && settings.toeplitz {
        true => Model::new(toeplitz::Toeplitz::new(frames, &layout), &grid, &layout),
        false => Model::linear(sense::Sense::new(frames), &grid, &layout),
    };

    let mut problem = Problem::new(model, data);
    let sample_shape = match &scan.off_grid {
        Some(shape) if !shape.is_empty() => shape.clone(),
        None if is_dense => scan.shape.clone(),
        _ => vec![lens[0] / 2],
    };
    problem.description.data_shape = match lens.iter().all(|&len| len == lens[0]) {
        true => [&[coils, scan.frames][..1 + usize::from(is_stack)], &sample_shape].concat(),
        false => vec![coils, before(scan.frames) / 2],
    };
    describe(&mut problem.description, &scan, &prepared, &layout);
    let summary = &mut problem.description.summary;
    summary.extend(preparer.is_whitening().then(|| "whitening with the noise scan".into()));
    summary.extend(settings.virtual_coils.map(|count| format!("compressing to {count} virtual coils")));
    let reference = prepared[0].reference.is_some().then(|| {
        let mut field = Field::zeros(&grid, 2);
        let values = prepared.iter().flat_map(|own| own.reference.iter().flatten());
        field.local_mut().iter_mut().zip(values).for_each(|(out, value)| *out = *value);
        field
    });
    let gain = comm.max(prepared.iter().map(|own| f64::from(own.gain)).fold(0.0, f64::max));
    let frames = prepared.into_iter().map(|own| (own.frame.encoding, own.areas)).collect();
    problem.kind = Box::new(kind::Mri {
        seed: setup.seed,
        frames,
        is_stack,
        reference,
        hints: defaults::Hints { gain, is_on_grid, noise: scan.noise_level() },
        sample_shape,
    });
    Ok(AnyProblem::Single(problem))
}

/// Checks the settings against the scan, and fills in those that depend on it.
fn complete(settings: &mut Settings, scan: &Scan) -> Result<()> {
    let is_measured = settings.data.is_some();
    let maps = settings.coil_maps.get_or_insert_with(|| ArraySpec(BUILT_IN_MAPS[usize::from(!is_measured)].into()));
    require!(is_measured || maps.word() != Some("espirit"), at "problem.coil_maps", "a simulation needs its maps first; run `resolvent simulate`, and name its file as problem.data");
    require!(is_measured || settings.virtual_coils.is_none(), at "problem.virtual_coils", "needs problem.data; problem.coils sets a simulation's coils");
    require!(settings.virtual_coils.is_none_or(|count| (1..=scan.coils).contains(&count)), at "problem.virtual_coils", "must be from 1 to {}", scan.coils);
    require!(scan.frames == 1 || scan.shape.len() == 2, at "problem.data", "holds {} volumes, and a run solves one; choose it with problem.select, or with a `slice` of the array", scan.frames);
    let is_cut = settings.undersample.is_some() || settings.mask.is_some();
    require!(scan.off_grid.is_none() || !is_cut, at "problem.undersample", "it and problem.mask need Cartesian data; leave out spokes with a `slice` of the data and the trajectory");
    require!(scan.off_grid.is_some() || !settings.density_weighting, at "problem.density_weighting", "needs a trajectory");
    settings.undersample.as_mut().map_or(Ok(()), |undersample| undersample.complete(scan.shape.len(), scan.readout))
}

/// The frames, one after another on the first axis if there are several.
fn grid(setup: &Setup<'_>, scan: &Scan) -> Result<Grid> {
    fn stacked<V: Copy>(frames: usize, first: V, rest: &[V]) -> Vec<V> {
        [&[first][..usize::from(frames > 1)], rest].concat()
    }
    let (shape, margin) = (stacked(scan.frames, scan.frames, &scan.shape), stacked(scan.frames, 0, &scan.margin));
    let visible = stacked(scan.frames, scan.frames, &scan.visible_shape());
    require!(setup.solution.shape.as_ref().is_none_or(|given| *given == visible), at "solution.shape", "the data give an image of {visible:?}");
    let spacing = scan
        .spacing
        .as_ref()
        .map_or(PerAxis::All(1.0), |spacing| PerAxis::Each(stacked(scan.frames, spacing[0], spacing)));
    let ranks = setup.comm.size();
    let split = setup.split.unwrap_or(best_split(scan.frames, ranks));
    require!(split == Split::Data || scan.frames >= ranks.max(2), at "parallel.split", "slabs need several slices or frames, and no fewer than ranks");
    Ok(Grid { shape, margin, split, components: 2, ..setup.grid(&visible, spacing)? })
}

/// Moves the frames' samples into blocks.
fn gather(prepared: &mut [Prepared], layout: &Rc<DataLayout>) -> Data<f32> {
    let mut data = Data::new(DataField::zeros(layout));
    data.weights = prepared[0].weights.is_some().then(|| DataField::zeros(layout));
    for coil in layout.local_blocks() {
        let values = prepared.iter_mut().flat_map(|own| std::mem::take(&mut own.coils[coil]));
        data.observed
            .block_mut(coil)
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(values)
            .for_each(|(pair, value)| *pair = [value.re, value.im]);
        if let Some(weights) = &mut data.weights {
            let values = prepared.iter().flat_map(|own| own.weights.iter().flatten());
            weights.block_mut(coil).chunks_mut(2).zip(values).for_each(|(pair, &weight)| pair.fill(weight));
        }
    }
    data
}

fn describe(description: &mut Description, scan: &Scan, prepared: &[Prepared], layout: &DataLayout) {
    let (encoding, frames) = (&prepared[0].frame.encoding, scan.frames);
    let sampling = if scan.off_grid.is_some() { "non-Cartesian" } else { "Cartesian" };
    description.summary =
        vec![format!("{sampling} MRI: image: {:?}, coils: {}, frames: {frames}", scan.shape, scan.coils)];
    description.units = "arbitrary".into();
    description.axis_units = if scan.spacing.is_some() { "mm" } else { "voxels" }.into();
    if frames > 1 {
        (description.axes[0], description.coordinates[0]) = ("frame", (0.0, 1.0));
    }
    let images = layout.local_blocks().len() * prepared.len() + 1 + threads::count();
    description.workspace_bytes = 8 * images * encoding.voxels() + threads::count() * encoding.scratch_bytes();
    description.split_for = Rc::new(move |ranks| best_split(frames, ranks));
}
