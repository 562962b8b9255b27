//! Frequency-domain acoustic full-waveform inversion. A block is one shot at one frequency.

mod batch;
pub mod direct;
mod earth;
mod factors;
mod headers;
pub mod helmholtz;
mod imaging;
mod kind;
pub mod mesh;
mod mixing;
mod noise;
mod records;
mod settings;
mod simulated;
mod small_system;
mod source;
mod spectra;
mod survey;
mod template;
mod waves;

use std::cell::RefCell;
use std::rc::Rc;

use num_complex::Complex32;

use self::batch::{Acquisition, Batch};
use self::direct::{Tree, Wavefield};
use self::factors::Factors;
use self::helmholtz::Medium;
use self::mesh::{Mesh, Region};
use self::mixing::Mixing;
use self::records::Records;
use self::settings::{Frequencies, Settings, Source};
use self::simulated::{MAPS, Simulated};
use self::survey::Survey;
use self::waves::{Shared, Waves};
use super::{AnyProblem, Model, Problem, Registration, Setup};
use crate::config::{Config, Keys, PerAxis};
use crate::error::Blame;
use crate::field::{Data, DataField, DataLayout, Grid, Split};
use crate::parallel::{share, threads};
use crate::{Result, refuse, require};

pub const REGISTRATION: Registration = Registration {
    name: "seismic",
    build,
    template: template::write,
    keys: Keys::of::<Settings>,
    own_keys: &["solution.origin_m"],
};

const ABSORBING_CELLS: usize = 16;
const MEMORY_GB: f64 = 1.5;
const SHOTS_PER_FREQUENCY: usize = 16;
/// With the absorbing layer. One factor of such a grid takes about 10 GB.
const MOST_NODES: usize = 20_000_000;
/// The most that a cell's sides may differ by.
const MOST_ASPECT: f64 = 4.0;

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let (config, comm) = (setup.config, setup.comm);
    require!(setup.split != Some(Split::Slab), at "parallel.split", "a wave crosses the whole grid, so seismic problems split only the data");
    let mut settings = Settings::read(config)?;
    let mut records = comm.agree(Records::open(config, &settings))?;
    let stored = records.simulated.as_ref();
    let Some(frequencies) = settings.frequencies(config)?.or(stored.map(|stored| stored.frequencies.clone())) else {
        refuse!(at "problem.frequencies_hz", "is needed; for example [[2, 3], [4, 5]] for two stages");
    };
    let (grid, region) = grid(setup, &settings, stored.map(|stored| &stored.region))?;
    let is_known = setup.simulating || stored.is_some_and(|stored| !stored.has_wavelet) || settings.ricker_hz.is_some();
    let estimates_source =
        *settings.source.get_or_insert(if is_known { Source::Unit } else { Source::Estimate }) == Source::Estimate;
    let start = comm.agree(check_velocities(setup, &region, frequencies.highest()))?;

    let mut survey = Survey::new(config, &settings, records.survey.clone())?;
    if !setup.simulating {
        records.match_survey(&mut survey)?;
    }
    survey.fit_to(&region, &settings)?;
    let (shots, channels) = (survey.sources.len(), survey.channels());
    require!(!estimates_source || channels > 1, at "problem.source", "one receiver cannot tell the source from the earth; use \"unit\"");
    if settings.mixing.is_some() {
        Mixing::check(config, &survey, estimates_source)?;
    }
    let layout = deal(setup, &frequencies, &survey)?;
    let data = comm.agree(read_data(setup, &settings, &records, &frequencies, &survey, &layout))?;
    let fitted = comm.sum(data.observed.local().iter().filter(|value| !value.is_nan()).count() as f64);
    require!(fitted > 0.0, at "problem.data", "every trace is dead or missing");

    let maps = comm.agree(maps(config, &region, records.simulated.as_ref()))?;
    let medium = medium(&maps, &region, *settings.tuned_velocities.get_or_insert(start))?;
    let budget = *settings.memory_gb.get_or_insert(MEMORY_GB);
    let ([kept, batches], workspace_bytes) = spend(budget, &medium.mesh.tree, &frequencies, shots);
    let shots_per_frequency = *settings.shots_per_frequency.get_or_insert(SHOTS_PER_FREQUENCY);
    (settings.free_surface, settings.absorbing_cells) = (Some(region.free_surface), Some(region.layer));
    config.record("problem", &settings);

    let shared = Rc::new(RefCell::new(Shared { spectra: vec![Complex32::ZERO; layout.blocks()], ..Shared::default() }));
    let known = |hertz: f64| (hertz, settings.ricker_hz.map_or(Complex32::ONE, |peak| source::ricker(peak, hertz)));
    let waves = Waves {
        acquisition: Acquisition::new(&survey, &medium),
        medium,
        frequencies: frequencies.hertz.iter().copied().map(known).collect(),
        factors: Factors::new(kept),
        batches: (0..batches).map(|_| Batch::default()).collect(),
        shots_per_frequency,
        mixing: settings.mixing.map(|mixing| (mixing, setup.seed)),
        draw: None,
        shared: shared.clone(),
    };
    let mut problem = Problem::new(Model::new(waves, &Rc::new(grid), &layout), data);
    let description = &mut problem.description;
    description.summary = summary(&survey, &frequencies, &region, start[0], estimates_source);
    (description.units, description.axis_units, description.axes) = ("m/s".into(), "m".into(), vec!["z", "x"]);
    description.coordinates = region.origin.into_iter().zip(region.spacing).collect();
    description.data_shape = vec![frequencies.hertz.len(), shots, channels];
    description.stages = frequencies.stages.iter().map(|stage| stage.start * shots..stage.end * shots).collect();
    (description.workspace_bytes, description.sensors) = (workspace_bytes, Some(shots * channels));
    let setting = Simulated { frequencies, region, has_wavelet: settings.ricker_hz.is_some(), maps };
    let mixes = settings.mixing.is_some();
    problem.kind =
        Box::new(kind::Seismic { survey, setting, start, estimates_source, mixes, shots_per_frequency, shared });
    Ok(AnyProblem::Single(problem))
}

/// The solution's grid, from the config or else from the simulation that made the data.
fn grid(setup: &Setup<'_>, settings: &Settings, stored: Option<&Region>) -> Result<(Grid, Region)> {
    let is_built_in = ["solution.initial", "simulate.truth"]
        .iter()
        .any(|key| setup.config.word(key).is_some_and(|word| earth::NAMES.contains(&word.as_str())));
    let shape = setup.solution_shape(&earth::NAMES)?.or(stored.map(|stored| stored.shape.to_vec()));
    let Some(shape) = shape.or(is_built_in.then(|| earth::SHAPE.to_vec())) else {
        refuse!(at "solution.initial", "must be a velocity model in m/s, as (z, x); or a number, with solution.shape");
    };
    let &[nz @ (4..), nx @ (4..)] = &shape[..] else {
        refuse!(at "solution.shape", "must be (z, x) with at least 4 nodes on each axis, not {shape:?}");
    };
    let spacing = stored.filter(|stored| stored.shape == [nz, nx]).map(|stored| PerAxis::Each(stored.spacing.to_vec()));
    let Some(spacing) = setup.solution.spacing.clone().or(spacing) else {
        refuse!(at "solution.spacing", "is needed: the distance between the model's nodes, in metres");
    };
    let grid = setup.grid(&shape, spacing)?;
    let [dz, dx] = [grid.spacing[0], grid.spacing[1]];
    require!(dz.max(dx) <= MOST_ASPECT * dz.min(dx), at "solution.spacing", "a cell's sides may differ by at most {MOST_ASPECT} times");
    let origin = match &setup.solution.origin_m {
        Some(origin) => origin.expand("solution.origin_m", 2).map(|origin| [origin[1], origin[0]])?,
        None => stored.map_or([0.0; 2], |stored| stored.origin),
    };
    setup.config.record("solution.origin_m", [origin[1], origin[0]]);
    let region = Region {
        shape: [nz, nx],
        spacing: [dz, dx],
        origin,
        layer: settings.absorbing_cells.unwrap_or(ABSORBING_CELLS),
        free_surface: settings.free_surface.unwrap_or(stored.is_some_and(|stored| stored.free_surface)),
    };
    require!(region.padded().iter().product::<usize>() <= MOST_NODES, at "solution.shape", "{shape:?} is past the limit of {MOST_NODES} nodes");
    Ok((grid, region))
}

/// Checks the start, the truth and the bounds, and returns the range of the start, or else of the truth.
fn check_velocities(setup: &Setup<'_>, region: &Region, hertz: f64) -> Result<[f64; 2]> {
    let scale = setup.config.optional("simulate.truth_scale")?.unwrap_or(1.0);
    let mut ranges = Vec::new();
    for (key, scale) in
        [("solution.initial", 1.0), ("simulate.truth", scale)].into_iter().take(1 + usize::from(setup.simulating))
    {
        if let Some(model) = earth::map(setup.config, key, region.shape)? {
            let range = earth::range(&model).map(|velocity| scale * velocity);
            earth::check(key, range, region, hertz)?;
            ranges.push(range);
        }
    }
    require!(setup.solution.lower.is_none_or(|lower| lower > 0.0), at "solution.lower", "must be a positive velocity");
    for (key, bound) in [("solution.lower", setup.solution.lower), ("solution.upper", setup.solution.upper)] {
        bound.map(|bound| earth::check_unit(key, bound)).transpose()?;
    }
    match ranges.first() {
        Some(range) => Ok(*range),
        None => {
            refuse!(at "solution.initial", "is needed: waveform inversion only refines a smooth velocity model, in m/s")
        }
    }
}

/// The density and Q that the config gives, or else that the data were simulated with.
fn maps(config: &Config, region: &Region, stored: Option<&Simulated>) -> Result<Vec<(&'static str, Vec<f64>)>> {
    let mut maps = Vec::new();
    for name in MAPS {
        let map = match (earth::map(config, &format!("problem.{name}"), region.shape)?, stored) {
            (None, Some(stored)) => stored.map(name, region.shape)?,
            (given, _) => given,
        };
        maps.extend(map.map(|map| (name, map)));
    }
    Ok(maps)
}

fn medium(maps: &[(&str, Vec<f64>)], region: &Region, tuned_for: [f64; 2]) -> Result<Medium> {
    let [density, quality] = MAPS.map(|name| Some(maps.iter().find(|(own, _)| *own == name)?.1.clone()));
    require!(quality.iter().flatten().all(|&quality| quality >= 1.0), at "problem.quality_factor", "must be at least 1; it is Q, not 1 / Q");
    let density = density.map(|density| {
        let mean = density.iter().sum::<f64>() / density.len() as f64;
        density.iter().map(|density| density / mean).collect()
    });
    Ok(Medium { mesh: Mesh::new(region.clone(), quality.is_some()), tuned_for, density, quality })
}

/// Cuts each stage's blocks into one run for each rank. All ranks then work in every stage, and a
/// frequency is factorised twice only where a cut falls inside it.
fn deal(setup: &Setup<'_>, frequencies: &Frequencies, survey: &Survey) -> Result<Rc<DataLayout>> {
    let (shots, ranks) = (survey.sources.len(), setup.comm.size());
    let blocks = frequencies.hertz.len() * shots;
    require!(blocks * survey.channels() <= ranks << 31, at "problem", "{blocks} shots and frequencies of {} receivers are too much data for {ranks} ranks", survey.channels());
    let longest = frequencies.longest_stage();
    if matches!(setup.config.word("solver.gradient").as_deref(), Some("sgd" | "sag" | "saga" | "svrg" | "lsvrg")) {
        // Each frequency in a subset costs a factorisation at every step.
        setup.config.default("subsets.partition", "contiguous");
        setup.config.default("subsets.count", (2 * longest).max(4).min(longest * shots));
    }
    let runs = frequencies
        .stages
        .iter()
        .flat_map(|stage| (0..ranks).map(|rank| (rank, share(stage.len() * shots, rank, ranks).len())));
    let owners: Vec<_> = runs.flat_map(|(rank, len)| std::iter::repeat_n(rank, len)).collect();
    Ok(DataLayout::from_owners(&vec![2 * survey.channels(); blocks], &owners, 2, setup.comm))
}

/// This rank's data, which are zero if they are to be simulated, with NaN for traces that are left out.
fn read_data(
    setup: &Setup<'_>,
    settings: &Settings,
    records: &Records,
    frequencies: &Frequencies,
    survey: &Survey,
    layout: &Rc<DataLayout>,
) -> Result<Data<f32>> {
    const KEY: &str = "problem.trace_weights";
    let (shots, channels, mut data) = (survey.sources.len(), survey.channels(), Data::new(DataField::zeros(layout)));
    if !setup.simulating {
        records.read(frequencies, survey, &mut data.observed).at("problem.data")?;
    }
    for block in layout.local_blocks() {
        let entries = data.observed.block_mut(block).chunks_mut(2).zip(&survey.receivers[block % shots]);
        entries.filter(|(_, place)| place.is_none()).for_each(|(entry, _)| entry.fill(f32::NAN));
    }
    if let Some(spec) = &settings.trace_weights {
        let array = spec.open(setup.config, KEY)?;
        require!((array.shape() == [shots, channels] || array.shape() == [channels]) && array.components() == 1, at KEY, "{} has shape {:?}, but must be real with shape [{shots}, {channels}] or [{channels}]", array.name, array.shape());
        let (values, weights) = (array.read_all::<f32>().at(KEY)?, data.weights.insert(DataField::zeros(layout)));
        require!(values.iter().all(|&weight| weight >= 0.0) && values.iter().any(|&weight| weight > 0.0), at KEY, "must not be negative, nor all zero");
        for block in layout.local_blocks() {
            let entries = weights.block_mut(block).chunks_mut(2).zip(&values[block * channels % values.len()..]);
            entries.for_each(|(entry, &weight)| entry.fill(weight));
        }
    }
    Ok(data)
}

/// The factors to keep and the batches to run at once within a budget, and the bytes that they take.
/// There is always one of each, and threads come before a second factor.
fn spend(gigabytes: f64, tree: &Tree, frequencies: &Frequencies, shots: usize) -> ([usize; 2], usize) {
    let (factor, batch) = (Factors::bytes_each(tree), 3 * Wavefield::bytes(tree));
    let fixed = Factors::scratch_bytes(tree) + 100 * tree.nodes();
    let room = ((1e9 * gigabytes) as usize).saturating_sub(fixed);
    let batches =
        (room.saturating_sub(factor) / batch).clamp(1, threads::count().min(shots.div_ceil(direct::BATCH / 2)));
    let kept = (room.saturating_sub(batches * batch) / factor).clamp(1, frequencies.longest_stage());
    ([kept, batches], fixed + kept * factor + batches * batch)
}

fn summary(survey: &Survey, frequencies: &Frequencies, region: &Region, slowest: f64, estimates: bool) -> Vec<String> {
    let (lowest, highest, stages) = (frequencies.lowest(), frequencies.highest(), frequencies.stages.len());
    let mut lines = vec![
        format!(
            "seismic: {} shots, {} traces, {} frequencies from {lowest} to {highest} Hz{}",
            survey.sources.len(),
            survey.traces(),
            frequencies.distinct().len(),
            if stages > 1 { format!(" in {stages} stages") } else { String::new() },
        ),
        format!(
            "at least {:.1} points a wavelength, {} top, source {}",
            earth::points_per_wavelength(region, slowest, highest),
            if region.free_surface { "free" } else { "absorbing" },
            if estimates { "estimated for each shot" } else { "known" },
        ),
    ];
    let absent = survey.sources.len() * survey.channels() - survey.traces();
    lines.extend((absent > 0).then(|| format!("{absent} channels are absent, dead or outside the offset limits")));
    lines
}
