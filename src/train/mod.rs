//! Training regularisers and reconstruction networks through a config's own forward model.
//!
//! Every rank holds the whole network and its own copy of the problem, and takes a share of each
//! batch. A sample depends on the seed and its number alone, so the ranks only change the rounding.

mod adam;
mod calibration;
mod images;
mod lessons;
mod scanner;
mod session;
mod settings;
mod validation;

use std::cell::RefCell;
use std::rc::Rc;

use rand::RngExt;

pub use images::ellipses;
pub use session::train;
pub use settings::TrainSettings;

use self::adam::Adam;
use self::images::Images;
use self::scanner::Scanner;
use crate::config::Config;
use crate::error::Blame;
use crate::formats::Array;
use crate::job::{Settings, StopSettings};
use crate::network::{Architecture, Network, Trained};
use crate::parallel::{Comm, available_bytes};
use crate::random::generator;
use crate::simd::update;
use crate::timing::{Phase, time};
use crate::{Result, require};

/// The solution's shape, if nothing gives one.
const ELLIPSES_SHAPE: [usize; 2] = [128; 2];

pub struct Trainer {
    /// The problem's regulariser shares it.
    pub trained: Rc<RefCell<Trained>>,
    /// The steps taken.
    pub steps: usize,
    settings: TrainSettings,
    /// Validation stops where `run` would.
    stop: StopSettings,
    scanner: Scanner,
    training: Images,
    validation: Images,
    measured: Option<Array>,
    adam: Adam,
    seed: u64,
    comm: Comm,
}

/// The tables beside `[train]`. The images stand in for `simulate.truth`.
fn job_settings(config: &Config) -> Result<Settings> {
    config.default("simulate.truth", 0.0);
    Settings::read(config)
}

impl Trainer {
    /// An untrained model for a config. Collective.
    pub fn new(config: &Config, comm: &Comm) -> Result<Self> {
        job_settings(config)?.start_threads(comm);
        let node = comm.node().size();
        comm.agree(Self::alone(config, comm, node))
    }

    fn alone(config: &Config, comm: &Comm, ranks_on_node: usize) -> Result<Self> {
        let (seed, settings) = (Settings::read(config)?.seed, TrainSettings::read(config)?);
        let [training, validation] = Images::split(config, &settings)?;
        if !config.has("problem.data") {
            config.default("solution.shape", training.shape().unwrap_or(ELLIPSES_SHAPE));
        }
        let mut scanner = Scanner::new(config)?;
        let (grid, layout) = (scanner.grid(), scanner.objective.data.layout());
        training.check("train.images", &grid)?;
        validation.check("train.validation", &grid)?;
        let measured = settings.data.as_ref().map(|spec| spec.open(config, "train.data")).transpose()?;
        if let Some(sets) = &measured {
            let shape = &scanner.description.data_shape;
            require!(
                sets.shape().get(1..) == Some(shape) && sets.components() == layout.components,
                at "train.data", "{} has shape {:?}, but must hold sets like the problem's data, which are {shape:?}", sets.name, sets.shape()
            );
            (0..sets.shape()[0]).try_for_each(|index| sets.read_plane::<f32>(index).map(drop)).at("train.data")?;
        }

        let TrainSettings { model, ridge, critic, network, .. } = settings.clone();
        let components = [grid.components, layout.components];
        let network = Network::new(Architecture { model, ridge, critic, network, components }, seed)?;
        // Each layer's output is kept for the way back, and about as much again for its gradient.
        let layers: usize = network.parameters.iter().filter(|own| own.shape.len() == 4).map(|own| own.shape[0]).sum();
        let needed = 8.0 * (ranks_on_node * layers) as f64 * grid.voxels().max(layout.global_len()) as f64;
        require!(
            available_bytes(ranks_on_node).is_none_or(|bytes| needed <= bytes as f64),
            at "train", "needs about {:.1} GB on this node, which has less; use a smaller solution.shape or network, or fewer ranks a node", needed / 1e9
        );

        let card = calibration::calibrate(config, &mut scanner, |scanner, index| {
            let random = &mut generator(seed, "calibration", index);
            let mut truth = training.draw(&grid, settings.augment, random)?;
            scanner.scan(&mut truth, random.random()).map(|()| truth)
        })?;
        let (adam, is_regulariser) = (Adam::new(network.count()), network.energy().is_some());
        let trained = Rc::new(RefCell::new(Trained { network, card }));
        if is_regulariser {
            scanner.regularise(config, &trained)?;
        }
        Ok(Self {
            trained,
            steps: 0,
            settings,
            stop: Settings::read(config)?.stop,
            scanner,
            training,
            validation,
            measured,
            adam,
            seed,
            comm: comm.clone(),
        })
    }

    /// What the log says of the training.
    pub fn plan(&self) -> Vec<String> {
        let images = self.training.count().map_or("random ellipses".into(), |count| format!("{count} images"));
        let (settings, parameters) = (&self.settings, self.trained.borrow().network.count());
        let (model, steps, batch) = (settings.model.name(), settings.step_count(), settings.batch);
        let line =
            format!("training {model} with {parameters} parameters on {images}, for {steps} steps of {batch} images");
        [&self.scanner.description.summary[..], &[line]].concat()
    }

    /// The next batch's mean losses (the model's, and for UAR its critic's), and their gradient in
    /// the parameters, one after another. Collective.
    pub fn gradient(&mut self) -> Result<([f64; 2], Vec<f32>)> {
        let (trained, comm, batch) = (self.trained.clone(), self.comm.clone(), self.settings.batch);
        let Trained { network, card } = &*trained.borrow();
        let (leaves, mut losses, mut gradient) = (network.leaves(true), [0.0; 2], vec![0.0; network.count()]);
        let outcome = time(Phase::Solver, || {
            (comm.rank()..batch).step_by(comm.size()).try_for_each(|sample| {
                let lesson = self.lesson(network, card, &leaves, (self.steps * batch + sample) as u64)?;
                losses.iter_mut().zip(lesson.losses).for_each(|(mean, loss)| *mean += loss / batch as f64);
                for mut gradients in lesson.gradients {
                    let mut rest = &mut gradient[..];
                    for leaf in &leaves {
                        let own = rest.split_off_mut(..leaf.len()).expect("the gradient covers the parameters");
                        if let Some(slopes) = gradients.take(leaf) {
                            update(own, [&slopes], |mean, [slope]| mean + slope / batch as f32);
                        }
                    }
                }
                Ok(())
            })
        });
        time(Phase::Communication, || {
            comm.agree(outcome)?;
            comm.sum_all(&mut losses);
            comm.sum_all(&mut gradient);
            Ok((losses, gradient))
        })
    }

    /// Takes a step, and returns the losses from before it. If they or their gradient are not
    /// finite, it changes nothing and returns `None`. Collective.
    pub fn step(&mut self) -> Result<Option<[f64; 2]>> {
        let (losses, gradient) = self.gradient()?;
        if !(losses[0] + losses[1] + crate::simd::sum_over([&gradient[..]], |[slope]| slope.into())).is_finite() {
            return Ok(None);
        }
        let rate =
            self.settings.learning_rate.unwrap_or_default() * adam::schedule(self.steps, self.settings.step_count());
        self.adam.step(&mut self.trained.borrow_mut().network.parameters, &gradient, self.steps, rate);
        self.steps += 1;
        Ok(Some(losses))
    }
}
