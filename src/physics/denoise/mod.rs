//! Denoising and deblurring of signals, pictures and volumes. A block is a band of the first axis.

mod blur;

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::blur::Blur;
use super::boxcar;
use super::{AnyProblem, Fit, Kind, Linear, Model, Problem, Registration, Setup, phantom};
use crate::config::{Config, Keys, PerAxis};
use crate::error::Blame;
use crate::field::{Data, DataField, DataLayout, Field, Grid, Split};
use crate::formats::{Array, ArraySpec};
use crate::loss::scale::{ScaleRule, noise_along_rows};
use crate::parallel::share;
use crate::simd::{update, vectorised};
use crate::{Real, Result, require};

pub const REGISTRATION: Registration =
    Registration { name: "denoise", build, template, keys: Keys::of::<Settings>, own_keys: &[] };

/// `data` as a start is the noisy picture itself.
const BUILT_IN: [&str; 3] = ["data", "shepp-logan", boxcar::NAME];
const MOST_BLOCKS: usize = 64;
/// A block of a signal with fewer entries than this is mostly overhead.
const SHORT: usize = 256;

/// The `[problem]` table.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct Settings {
    /// The noisy signal, picture or volume.
    data: Option<ArraySpec>,
    /// A Gaussian's standard deviation in the spacing's unit, or a kernel centred on entry `len / 2` of each
    /// axis. The picture is mirrored at its edges.
    blur: Option<ArraySpec>,
    /// The precision to solve in. Bilevel learning takes double.
    precision: Precision,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Precision {
    /// 32 bits.
    #[default]
    Single,
    /// 64 bits.
    Double,
}

/// The identity or a blur, by bands.
struct Bands {
    /// The planes of each block that this rank predicts, counted as in the `x` that it is given.
    planes: Vec<Range<usize>>,
    plane_len: usize,
    blur: Option<Blur>,
}

impl Bands {
    /// The planes of each run of consecutive blocks, with their place in the batch.
    fn runs(&self, blocks: &[usize]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let mut start = 0;
        blocks.chunk_by(|a, b| a + 1 == *b).map(move |run| {
            let planes = self.planes[run[0]].start..self.planes[run[run.len() - 1]].end;
            start += planes.len() * self.plane_len;
            (planes.clone(), start - planes.len() * self.plane_len..start)
        })
    }
}

impl<T: Real> Linear<T> for Bands {
    fn is_identity(&self) -> bool {
        self.blur.is_none()
    }

    fn forward(&mut self, x: &[T], blocks: &[usize], batch: &mut [T]) {
        for (planes, place) in self.runs(blocks) {
            match &self.blur {
                Some(blur) => blur.forward(x, planes, &mut batch[place]),
                None => batch[place.clone()].copy_from_slice(&x[planes.start * self.plane_len..][..place.len()]),
            }
        }
    }

    fn adjoint(&mut self, blocks: &[usize], batch: &[T], out: &mut [T]) {
        for (planes, place) in self.runs(blocks) {
            match &self.blur {
                Some(blur) => blur.adjoint(planes, &batch[place], out),
                None => vectorised(
                    #[inline(always)]
                    || {
                        update(
                            &mut out[planes.start * self.plane_len..][..place.len()],
                            [&batch[place]],
                            |out, [value]| out + value,
                        )
                    },
                ),
            }
        }
    }
}

fn blur(config: &Config, spec: &ArraySpec, grid: &Grid) -> Result<Blur> {
    if let Some(deviation) = spec.number() {
        let deviations: Vec<_> = grid
            .spacing
            .iter()
            .zip(&grid.shape)
            .map(|(step, &len)| if len > 1 { deviation / step } else { 0.0 })
            .collect();
        require!(
            deviations.iter().zip(&grid.shape).all(|(deviation, &len)| (0.0..=len as f64 / 4.0).contains(deviation)),
            "must lie between 0 and a quarter of the picture's width"
        );
        return Ok(Blur::gaussian(&grid.shape, &deviations));
    }
    let kernel = spec.open(config, "problem.blur")?;
    let fits = kernel.shape().len() == grid.shape.len()
        && kernel.shape().iter().zip(&grid.shape).all(|(taps, len)| taps <= len);
    require!(
        fits && kernel.components() == 1,
        "the kernel's shape is {:?}; it must be real, and fit inside the data's {:?}",
        kernel.shape(),
        grid.shape
    );
    Ok(Blur::new(&grid.shape, &[(kernel.shape().to_vec(), kernel.read_all()?)]))
}

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let settings: Settings = setup.config.read_without("problem", &["kind"])?;
    match settings.precision {
        Precision::Single => build_in(setup, &settings).map(AnyProblem::Single),
        Precision::Double => build_in(setup, &settings).map(AnyProblem::Double),
    }
}

fn build_in<T: Real>(setup: &Setup<'_>, settings: &Settings) -> Result<Problem<T>> {
    let (config, comm) = (setup.config, setup.comm);
    let data = comm.agree(settings.data.as_ref().map(|spec| spec.open(config, "problem.data")).transpose())?;
    let shape = match &data {
        Some(data) => data.shape().to_vec(),
        None => setup.solution_shape(&BUILT_IN)?.unwrap_or(vec![256, 256]),
    };
    require!(data.as_ref().is_none_or(|data| data.components() == 1 && shape.len() <= 3), at "problem.data", "must be real, with one to three axes");
    require!(setup.solution.shape.as_ref().is_none_or(|given| *given == shape), at "solution.shape", "must be the data's, {shape:?}");
    let mut grid = setup
        .grid(&shape, data.as_ref().and_then(|data| data.spacing.clone()).map_or(PerAxis::All(1.0), PerAxis::Each))?;
    comm.agree(setup.require_room(3.0 / comm.size() as f64, &shape))?;
    let blur =
        comm.agree(settings.blur.as_ref().map(|spec| blur(config, spec, &grid)).transpose().at("problem.blur"))?;

    let most_slabs = if blur.is_some() { 1 } else { shape[0] };
    // What was learned needs whole pictures.
    let is_learned = config.has("solver.weights") || config.regulariser_kinds().iter().any(|kind| kind == "learned");
    let most_by_default = if is_learned && shape.len() < 3 { 1 } else { most_slabs };
    let split_for = move |ranks: usize| if (2..=most_by_default).contains(&ranks) { Split::Slab } else { Split::Data };
    grid.split = setup.split.unwrap_or(split_for(comm.size()));
    require!(grid.split == Split::Data || comm.size() <= most_slabs, at "parallel.split", "slabs need no blur, and no fewer planes than ranks");
    // A short signal is one block, unless subsets are to share it.
    let is_short = shape.len() == 1 && !config.has("subsets.count");
    let most_blocks = if is_short { shape[0].div_ceil(SHORT) } else { MOST_BLOCKS };
    let (blocks, plane_len) = (shape[0].min(MOST_BLOCKS).min(most_blocks), grid.plane_len());
    let owners = (setup.deal)(blocks, 1)?;
    let (mut planes, mut pieces, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    let held = if grid.split == Split::Slab { grid.slab() } else { 0..shape[0] };
    for (block, owner) in owners.into_iter().enumerate() {
        let band = share(shape[0], block, blocks);
        let [start, end] = [band.start, band.end].map(|plane| plane.clamp(held.start, held.end));
        let is_own = start < end && (grid.split == Split::Slab || owner == comm.rank());
        pieces.push(if is_own { (start - band.start) * plane_len..(end - band.start) * plane_len } else { 0..0 });
        planes.push(start - held.start..end - held.start);
        lengths.push(band.len() * plane_len);
    }
    let layout = DataLayout::from_pieces(&lengths, pieces, 1, comm);
    let mut observed = DataField::zeros(&layout);
    comm.agree(
        data.as_ref().filter(|_| !setup.simulating).map_or(Ok(()), |data| read(data, &mut observed)).at("problem.data"),
    )?;

    let kind = Denoise { seed: setup.seed, blur_norm: blur.as_ref().map(Blur::norm) };
    let mut problem =
        Problem::new(Model::linear(Bands { planes, plane_len, blur }, &Rc::new(grid), &layout), Data::new(observed));
    let description = &mut problem.description;
    description.summary =
        vec![format!("{} {shape:?}", if kind.blur_norm.is_some() { "deblurring" } else { "denoising" })];
    description.white = data.and_then(|data| data.white);
    (description.data_shape, description.split_for) = (shape, Rc::new(split_for));
    problem.kind = Box::new(kind);
    Ok(problem)
}

fn read<T: Real>(data: &Array, observed: &mut DataField<T>) -> Result<()> {
    let (mut region, plane_len) = (data.whole(), data.shape()[1..].iter().product::<usize>());
    for run in observed.runs() {
        region[0] = run.global / plane_len..(run.global + run.len) / plane_len;
        observed.local_mut()[run.local..][..run.len].copy_from_slice(&data.read(&region)?);
    }
    Ok(())
}

struct Denoise {
    seed: u64,
    blur_norm: Option<f64>,
}

impl<T: Real> Kind<T> for Denoise {
    fn knows(&self, name: &str) -> bool {
        BUILT_IN.contains(&name)
    }

    fn phantom(&mut self, name: &str, x: &mut Field<T>) -> Result<()> {
        if name == boxcar::NAME {
            return boxcar::draw(self.seed, x);
        }
        require!(
            name == "shepp-logan" && x.grid().shape.len() > 1,
            "the built-in phantom is shepp-logan, in two or three dimensions, or box"
        );
        phantom::draw(&phantom::shepp_logan(), x);
        Ok(())
    }

    fn direct(&mut self, name: &str, model: &mut Model<T>, fit: Fit<'_, T>, x: &mut Field<T>) -> Result<()> {
        require!(name == "data", "denoise has no method `{name}`");
        let (observed, grid) = (&fit.data.observed, model.grid().clone());
        let first = if grid.split == Split::Slab { grid.slab().start * grid.plane_len() } else { 0 };
        model.distribute([], &[], Some(x), |_, [], _, out| {
            let out = out.unwrap_or_default();
            observed.runs().iter().for_each(|run| {
                // An entry that is left out of the fit starts as its neighbour.
                let mut last = T::zero();
                for (out, value) in out[run.global - first..].iter_mut().zip(&observed.local()[run.local..][..run.len])
                {
                    last = if value.is_nan() { last } else { *value };
                    *out = last;
                }
            });
            Ok(())
        })
    }

    fn suggest(&mut self, config: &Config, model: &mut Model<T>, data: &Data<T>) -> Result<ScaleRule> {
        let grid = model.grid();
        // A signal is one row, so it is gathered first: it must not be cut where the ranks part.
        let is_robust = config.word("loss.kind").is_some_and(|loss| loss == "huber" || loss == "student-t");
        let noise = if !is_robust && !config.wants_mild_regulariser() && !config.has("auto_weight") {
            0.0
        } else if let [len] = grid.shape[..] {
            let mut signal = vec![T::zero(); len];
            data.observed.runs().iter().for_each(|run| {
                signal[run.global..][..run.len].copy_from_slice(&data.observed.local()[run.local..][..run.len])
            });
            grid.comm.sum_all(&mut signal);
            noise_along_rows(&signal, len, &crate::parallel::Comm::solo())
        } else {
            noise_along_rows(data.observed.local(), grid.shape[grid.shape.len() - 1], &grid.comm)
        };
        let is_l1 = config.word("loss.kind").is_some_and(|loss| loss == "l1");
        if config.wants_mild_regulariser() {
            // The l1 loss's derivative has size 1 whatever the noise, and the others' has the noise's.
            let per_axes = [2.0, 0.7, 0.45][grid.shape.len() - 1];
            config.record_mild_regulariser(
                "tv",
                per_axes * if is_l1 { 1.0 } else { noise } * self.blur_norm.map_or(1.0, |norm| 0.5 * norm),
                noise,
            );
        }
        config.default("solution.initial", "data");
        if config.word("loss.kind").is_some_and(|loss| loss == "poisson") {
            config.default("solution.lower", 0.0);
        }
        Ok(ScaleRule { noise, ..ScaleRule::default() })
    }
}

fn template(data: Option<&Path>) -> Result<String> {
    let Some(path) = data else { return Ok(include_str!("../../../configs/denoise.toml").into()) };
    let data = toml::Value::from(path.to_string_lossy().as_ref());
    let shape = ArraySpec(data.clone()).open(&Config::parse("", Path::new("init"), &[])?, "DATA")?.shape().to_vec();
    Ok(format!(
        r#"[problem]
kind = "denoise"
data = {data}  # shape {shape:?}
# blur = 1.5  # a Gaussian's standard deviation in pixels, or a kernel

# With no solver or regulariser named, Resolvent adds a TV weighted from the estimated noise.
# For salt-and-pepper noise:
# [loss]
# kind = "l1"
# [[regulariser]]
# kind = "tgv"
# weight = 0.7

[output]
export = ["denoised.tif"]
"#
    ))
}
