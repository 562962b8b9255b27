//! The MRI of a signal: one coil, one axis, and double precision. Sampling patterns are studied on it.

use std::rc::Rc;

use num_complex::Complex64;
use rustfft::algorithm::{Dft, Radix4};
use rustfft::{Fft, FftDirection};

use super::settings::Settings;
use super::values::on_samples;
use crate::config::{Config, PerAxis};
use crate::error::Blame;
use crate::field::{Data, DataField, DataLayout, Field, Grid, Split};
use crate::formats::Array;
use crate::loss::scale::ScaleRule;
use crate::physics::boxcar;
use crate::physics::{Kind, Linear, Model, Problem, Setup};
use crate::{Result, require};

/// Other lengths than powers of two take a time that grows as their square.
const LONGEST: usize = 1 << 12;

/// The unitary, centred transform, as one block.
struct Transform {
    fft: Box<dyn Fft<f64>>,
    values: Vec<Complex64>,
    scratch: Vec<Complex64>,
}

impl Transform {
    fn new(len: usize) -> Self {
        let fft: Box<dyn Fft<f64>> = match len.is_power_of_two() {
            true => Box::new(Radix4::new(len, FftDirection::Forward)),
            false => Box::new(Dft::new(len, FftDirection::Forward)),
        };
        let scratch = vec![Complex64::ZERO; fft.get_inplace_scratch_len()];
        Self { fft, values: Vec::new(), scratch }
    }

    fn apply(&mut self, input: impl Iterator<Item = Complex64>) -> &[Complex64] {
        let (middle, scale) = (self.fft.len() / 2, (self.fft.len() as f64).sqrt().recip());
        self.values.clear();
        self.values.extend(input.map(|value| scale * value));
        self.values.rotate_left(middle);
        self.fft.process_with_scratch(&mut self.values, &mut self.scratch);
        self.values.rotate_right(middle);
        &self.values
    }
}

impl Linear<f64> for Transform {
    fn forward(&mut self, x: &[f64], _: &[usize], batch: &mut [f64]) {
        let (real, imaginary) = x.split_at(x.len() / 2);
        let samples = self.apply(real.iter().zip(imaginary).map(|(&re, &im)| Complex64::new(re, im)));
        batch.copy_from_slice(bytemuck::cast_slice(samples));
    }

    /// The transform is symmetric, so its adjoint is itself between two conjugations.
    fn adjoint(&mut self, _: &[usize], batch: &[f64], out: &mut [f64]) {
        let (real, imaginary) = out.split_at_mut(out.len() / 2);
        let values = self.apply(batch.chunks(2).map(|pair| Complex64::new(pair[0], -pair[1])));
        for ((re, im), value) in real.iter_mut().zip(imaginary).zip(values) {
            (*re, *im) = (*re + value.re, *im - value.im);
        }
    }
}

/// The length, and the data if there are any, of a problem that is a signal.
fn find(setup: &Setup<'_>, settings: &Settings) -> Result<Option<(usize, Option<Array>)>> {
    let Some(&[len]) = setup.solution.shape.as_deref() else { return Ok(None) };
    let data = settings.data.as_ref().map(|spec| spec.open(setup.config, "problem.data")).transpose()?;
    let fits = |data: &Array| data.components() == 2 && data.shape().iter().product::<usize>() == len;
    require!(data.as_ref().is_none_or(fits), at "problem.data", "solution.shape makes this a signal, so the data must be {len} complex samples");
    require!(len > 1 && (len.is_power_of_two() || len <= LONGEST), at "solution.shape", "a signal's length must be a power of two, or from 2 to {LONGEST}");
    Ok(Some((len, data)))
}

/// The problem, if `solution.shape` has one axis.
pub fn build(setup: &Setup<'_>, settings: &Settings) -> Result<Option<Problem<f64>>> {
    let Some((len, stored)) = find(setup, settings)? else { return Ok(None) };
    let config = setup.config;
    for key in ["coil_maps", "coils", "noise", "virtual_coils", "undersample", "trajectory", "radial"] {
        require!(!config.has(&format!("problem.{key}")), at format!("problem.{key}"), "does not apply to a signal, which has one coil; problem.mask undersamples it");
    }
    require!(setup.split != Some(Split::Slab), at "parallel.split", "a signal cannot be cut into slabs");
    let grid = Rc::new(Grid { components: 2, ..setup.grid(&[len], PerAxis::All(1.0))? });
    let layout = DataLayout::from_owners(&[2 * len], &[0], 2, setup.comm);
    let mask = on_samples(config, "problem.mask", &settings.mask, &[len])?;
    let values = stored.filter(|_| !setup.simulating).map(|data| data.read_all::<f64>()).transpose();
    let (values, mut data) = (values.at("problem.data")?, Data::new(DataField::zeros(&layout)));
    for (sample, pair) in data.observed.local_mut().chunks_mut(2).enumerate() {
        values.iter().for_each(|values| pair.copy_from_slice(&values[2 * sample..][..2]));
        if (values.is_some() && pair == [0.0; 2]) || mask.as_ref().is_some_and(|mask| mask[sample] == 0.0) {
            pair.fill(f64::NAN);
        }
    }
    data.weights = on_samples(config, "problem.sample_weights", &settings.sample_weights, &[len])?.map(|values| {
        let mut weights = DataField::zeros(&layout);
        weights.local_mut().chunks_mut(2).zip(values).for_each(|(pair, weight)| pair.fill(weight.into()));
        weights
    });
    let mut problem = Problem::new(Model::linear(Transform::new(len), &grid, &layout), data);
    problem.description.summary = vec![format!("MRI of a signal of {len} samples")];
    problem.description.data_shape = vec![1, len];
    problem.kind = Box::new(Signal { seed: setup.seed });
    Ok(Some(problem))
}

struct Signal {
    seed: u64,
}

impl Kind<f64> for Signal {
    fn knows(&self, name: &str) -> bool {
        super::BUILT_IN.contains(&name)
    }

    fn phantom(&mut self, name: &str, x: &mut Field<f64>) -> Result<()> {
        require!(name == boxcar::NAME, "the built-in signal is {}", boxcar::NAME);
        boxcar::draw(self.seed, x)
    }

    fn suggest(&mut self, config: &Config, _: &mut Model<f64>, _: &Data<f64>) -> Result<ScaleRule> {
        config.default("stop.passes", 2000.0);
        Ok(ScaleRule::default())
    }
}
