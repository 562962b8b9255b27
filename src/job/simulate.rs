//! Making data from a known truth, with noise and corruption.

use std::path::PathBuf;

use rand::RngExt;
use rand_distr::{Distribution, Poisson, StandardNormal};
use schemars::JsonSchema;
use serde::Deserialize;

use super::checkpoint::{funnel, pieces};
use super::identity::{self, Identity};
use super::output::{Output, Replace};
use super::result_file::{create, write_header, write_run, write_solution};
use super::settings::registered;
use super::{Settings, in_either_precision};
use crate::config::{Config, positive};
use crate::error::Blame;
use crate::field::{Data, DataField, Field};
use crate::formats::ArraySpec;
use crate::loss::LeastSquares;
use crate::parallel::Comm;
use crate::physics::{Fit, Kind, Model, Problem};
use crate::random::{Generator, generator};
use crate::{Real, Result, refuse, require};

/// The `[simulate]` table. With no noise key the data are noise-free.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SimulateSettings {
    /// An array, a number, or a built-in phantom.
    pub truth: ArraySpec,
    /// Multiplies the truth.
    pub truth_scale: Option<f64>,
    /// Gaussian noise, as a fraction of the data's root mean square.
    #[serde(default)]
    pub noise: f64,
    /// Gaussian noise, as a standard deviation in the data's units.
    #[serde(default)]
    pub noise_std: f64,
    /// Poisson noise: the truth is scaled so that this many counts are expected in all.
    pub counts: Option<f64>,
    /// Poisson noise on line integrals: the photons that reach a pixel through air.
    pub photons: Option<f64>,
    /// The fraction of the data replaced by random values of up to twice the largest.
    #[serde(default)]
    pub outliers: f64,
    /// The fraction of the data replaced by the least or the greatest value.
    #[serde(default)]
    pub salt_and_pepper: f64,
    /// The fraction of the sensors that give zero, and are not masked. For seismic data, whole traces.
    #[serde(default)]
    pub dead: f64,
}

/// The noise-free data's least and greatest values, and root mean square.
struct Extent {
    low: f64,
    high: f64,
    rms: f64,
}

fn poisson(mean: f64, random: &mut Generator) -> f64 {
    Poisson::new(mean).map_or(0.0, |counts| counts.sample(random))
}

impl SimulateSettings {
    pub fn validate(&self) -> Result<()> {
        for (name, fraction) in
            [("outliers", self.outliers), ("salt_and_pepper", self.salt_and_pepper), ("dead", self.dead)]
        {
            require!((0.0..=1.0).contains(&fraction), at format!("simulate.{name}"), "must be a fraction from 0 to 1");
        }
        for (name, level) in [("noise", self.noise), ("noise_std", self.noise_std)] {
            require!(level >= 0.0 && level.is_finite(), at format!("simulate.{name}"), "must not be negative");
        }
        for (name, value) in [("counts", self.counts), ("photons", self.photons), ("truth_scale", self.truth_scale)] {
            let key = format!("simulate.{name}");
            require!(value.map(|value| positive(&key, value)).transpose()? < Some(1e18), at key, "is past the limit of 1e18");
        }
        Ok(())
    }

    /// Overwrites the problem's observations, but for those that are NaN, and returns the truth.
    /// The random numbers depend on the seed and the block, not on the ranks. Collective.
    pub fn fill<T: Real>(&self, config: &Config, seed: u64, problem: &mut Problem<T>) -> Result<Field<T>> {
        let grid = problem.model.grid().clone();
        let mut truth = Field::zeros(&grid, grid.components);
        match self.truth.word().filter(|name| problem.kind.knows(name)) {
            Some(name) => problem.kind.phantom(name, &mut truth).at("simulate.truth")?,
            None => truth = self.truth.field(config, "simulate.truth", &grid)?,
        }
        let Problem { model, data, kind, description, .. } = problem;
        self.measure(&mut truth, seed, model, data, &mut **kind, description.sensors).map(|()| truth)
    }

    /// As [`SimulateSettings::fill`], for a given truth, which it may rescale.
    pub fn measure<T: Real>(
        &self,
        truth: &mut Field<T>,
        seed: u64,
        model: &mut Model<T>,
        data: &mut Data<T>,
        kind: &mut dyn Kind<T>,
        sensors: Option<usize>,
    ) -> Result<()> {
        let layout = model.layout().clone();
        truth.scale(self.truth_scale.unwrap_or(1.0));
        let mut clean = DataField::zeros(&layout);
        model.predict(truth, &model.all_blocks(), Fit { data, loss: &LeastSquares }, &mut clean)?;

        let total = |field: &DataField<T>| layout.comm.sum(field.local().iter().map(|value| value.wide()).sum());
        let gain = self.counts.map_or(1.0, |counts| (counts - data.offset.as_ref().map_or(0.0, total)) / total(&clean));
        require!(gain > 0.0 && gain.is_finite(), at "simulate.counts", "must exceed the background's counts, and the truth must give some");
        truth.scale(gain);
        for (i, (observed, clean)) in data
            .observed
            .local_mut()
            .iter_mut()
            .zip(clean.local())
            .enumerate()
            .filter(|(_, (observed, _))| !observed.is_nan())
        {
            *observed = T::of(gain) * *clean + data.offset.as_ref().map_or(T::zero(), |offset| offset.local()[i]);
        }
        drop(clean);
        kind.after_simulation(data)?;
        self.corrupt(seed, sensors, &mut data.observed);
        Ok(())
    }

    fn corrupt<T: Real>(&self, seed: u64, sensors: Option<usize>, data: &mut DataField<T>) {
        let is_clean = [self.noise, self.noise_std, self.outliers, self.salt_and_pepper, self.dead] == [0.0; 5]
            && self.counts.or(self.photons).is_none();
        if is_clean {
            return;
        }
        let (comm, components) = (data.layout().comm.clone(), data.layout().components);
        let values = || data.local().iter().map(|value| value.wide()).filter(|value| !value.is_nan());
        let rms = (comm.sum(values().map(|value| value * value).sum()) / comm.sum(values().count() as f64)).sqrt();
        let extent = Extent {
            low: -comm.max(values().fold(f64::MIN, |most, value| most.max(-value))),
            high: comm.max(values().fold(f64::MIN, f64::max)),
            rms,
        };
        let stream = generator(seed, "noise", 0).random::<u64>();
        for run in data.runs() {
            let entries =
                data.local_mut()[run.local..][..run.len].chunks_mut(components).zip(run.global / components..);
            for (entry, index) in entries.filter(|(entry, _)| !entry[0].is_nan()) {
                self.corrupt_entry(entry, &extent, &mut generator(stream, "", index as u64));
                if self.dead > 0.0
                    && generator(seed, "dead", (index % sensors.unwrap_or(usize::MAX)) as u64).random_bool(self.dead)
                {
                    entry.fill(T::zero());
                }
            }
        }
    }

    fn corrupt_entry<T: Real>(&self, entry: &mut [T], extent: &Extent, random: &mut Generator) {
        let deviation = (self.noise * extent.rms).hypot(self.noise_std / (entry.len() as f64).sqrt());
        for part in entry.iter_mut() {
            let mut value = part.wide();
            if self.counts.is_some() {
                value = poisson(value, random);
            }
            if let Some(photons) = self.photons {
                value = (photons / poisson(photons * (-value).exp(), random).max(0.5)).ln();
            }
            *part = T::of(value + deviation * random.sample::<f64, _>(StandardNormal));
        }
        if random.random_bool(self.outliers) {
            entry.fill_with(|| {
                T::of(
                    2.0 * (extent.low.min(0.0) + random.random::<f64>() * (extent.high.max(0.0) - extent.low.min(0.0))),
                )
            });
        }
        if random.random_bool(self.salt_and_pepper) {
            entry.fill(T::of(if random.random() { extent.high } else { extent.low }));
        }
    }
}

/// Writes simulated data with their geometry and truth, as `resolvent simulate` does. Collective.
pub fn simulate(config: &Config, comm: &Comm, replace: Replace) -> Result<PathBuf> {
    let attempt = || {
        let settings = Settings::read(config)?;
        let Some(simulation) = &settings.simulate else {
            refuse!(at "simulate.truth", "is missing; name an array or a built-in phantom");
        };
        let output = Output::claim(config, &settings.output, ".data.h5", comm)?;
        let mut identity = Identity::of(config, "simulate");
        let found = output.find(&identity, replace, comm)?;
        in_either_precision!(&mut settings.problem(config, comm, true, registered)?, problem => {
            let truth = comm.agree(simulation.fill(config, settings.seed, problem))?;
            output.check(config, &*problem.kind, true, comm)?;
            identity.inputs = identity::inputs(config, comm)?;
            output.resumable(found, &identity, replace)?;
            problem.description.summary.iter().for_each(|line| tracing::info!("{line}"));
            output.replace(comm, |file| {
                comm.agree(file.map_or(Ok(()), |file| write_header(file, config, &identity, comm).and_then(|()| problem.kind.write_geometry(file))))?;
                write_data(file, problem)?;
                write_solution(file, "truth", &problem.description, &truth)
            })?;
            comm.on_root(|| output.export(&*problem.kind, &problem.description, true))?;
        });
        Ok(output.path.clone())
    };
    attempt().map_err(|error| config.place(error))
}

/// Writes `/data` and the kind's further arrays, with zeros where nothing was measured.
fn write_data<T: Real>(file: Option<&hdf5::File>, problem: &mut Problem<T>) -> Result<()> {
    problem.data.observed.local_mut().iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = T::zero());
    let data = ("data", problem.description.data_shape.clone(), &problem.data.observed);
    for (name, shape, field) in [data].into_iter().chain(problem.kind.simulated_extras(&problem.data)) {
        let (comm, components) = (&field.layout().comm, field.layout().components);
        let dataset = comm.agree(file.map(|file| create::<T>(file, name, &shape, components)).transpose())?;
        funnel(comm, pieces(field.runs(), field.local()), |start, piece| {
            dataset.iter().try_for_each(|dataset| write_run(dataset, components, start, piece))
        })?;
    }
    Ok(())
}
