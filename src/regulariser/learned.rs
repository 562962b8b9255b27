//! A regulariser that `resolvent train` made. It takes a volume a slice at a time.

use std::cell::RefCell;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Regulariser, Smooth};
use crate::config::Config;
use crate::field::{Field, Grid, Split};
use crate::network::{Card, Levels, Sweep, Tensor, Trained, Var};
use crate::{Real, Result, require};

/// The side of the flat picture on which the curvature's diagonal is measured.
const PROBE: usize = 48;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The safetensors file of a `wcrr`, `crr`, `ar`, `acr` or `uar`.
    pub weights: String,
    /// How many times as bright as the training images the solution is.
    #[serde(default = "one")]
    pub scale: f64,
}

fn one() -> f64 {
    1.0
}

pub fn build<T: Real>(settings: &Settings, config: &Config, key: &str, grid: &Grid) -> Result<Regulariser<T>> {
    require!(grid.shape.len() > 1, at key, "a learned regulariser needs a picture or a volume, and the solution is a signal");
    require!(
        grid.shape.len() == 3 || grid.split == Split::Data || grid.comm.size() == 1,
        at "parallel.split", "a learned regulariser needs whole pictures on one rank; use \"data\""
    );
    let trained = grid.comm.agree(Trained::for_problem(config, key, settings.scale, grid.components))?;
    require!(
        trained.network.energy().is_some(),
        at format!("{key}.weights"), "{} is a reconstruction network, not a regulariser; use solver.method = \"network\" and solver.weights",
        trained.network.architecture.model.name()
    );
    Ok(Regulariser::Smooth(Box::new(Learned { scale: settings.scale, ..Learned::new(Rc::new(RefCell::new(trained))) })))
}

/// u s E(x / s), for the network E, the intensity s and the unit weight u that its card gives.
pub struct Learned {
    /// Training shares it, and changes it between solves.
    trained: Rc<RefCell<Trained>>,
    /// See [`Settings::scale`].
    scale: f64,
    /// What the problem's units multiply u by.
    factor: f64,
    /// The last slice, since solvers ask for a value and a gradient, or many curvatures, at one point.
    last: Option<Evaluation>,
}

struct Evaluation {
    leaves: Vec<Var>,
    x: Var,
    value: f64,
    gradient: Var,
    has_graph: bool,
}

impl Learned {
    pub fn new(trained: Rc<RefCell<Trained>>) -> Self {
        Self { trained, scale: 1.0, factor: 1.0, last: None }
    }

    /// The network at `x`, with the graph of its gradient if that is to be differentiated.
    fn at(&mut self, x: Tensor, has_graph: bool) -> &Evaluation {
        let last = self.last.take().filter(|last| {
            let parameters = &self.trained.borrow().network.parameters;
            (last.has_graph || !has_graph)
                && last.x[..] == x[..]
                && last.leaves.iter().zip(parameters).all(|(leaf, parameter)| leaf[..] == parameter.values)
        });
        let evaluation = last.unwrap_or_else(|| {
            let network = &self.trained.borrow().network;
            let (leaves, x) = (network.leaves(false), Var::leaf(x, has_graph));
            let (value, gradient) = network.energy().expect("it is a regulariser").evaluate(&leaves, &x);
            Evaluation { leaves, x, value, gradient, has_graph }
        });
        self.last.insert(evaluation)
    }

    fn curve(&mut self, x: Tensor, direction: Tensor) -> Tensor {
        let (Evaluation { x, gradient, .. }, mut sweep) = (self.at(x, true), Sweep::default());
        sweep.add(gradient, || direction);
        sweep.finish().take(x).expect("the gradient depends on x")
    }

    fn intensity_and_unit(&self) -> (f64, f64) {
        let card = &self.trained.borrow().card;
        (card.intensity, self.factor * card.unit_weight)
    }
}

fn slice_len(grid: &Grid) -> usize {
    grid.shape[grid.shape.len() - 2..].iter().product()
}

/// This rank's slices of a field, over `intensity`.
pub fn slices<T: Real>(field: &Field<T>, intensity: f64) -> impl Iterator<Item = Tensor> {
    let (grid, factor) = (field.grid(), T::of(intensity.recip()));
    let (len, axes) = (slice_len(grid), grid.shape.len());
    (0..grid.local_voxels()).step_by(len).map(move |start| {
        let mut slice = Tensor::filled([grid.components, grid.shape[axes - 2], grid.shape[axes - 1]], 0.0);
        for (plane, channel) in slice.planes_mut().zip(field.local().chunks(grid.local_voxels())) {
            plane.iter_mut().zip(&channel[start..]).for_each(|(entry, &value)| *entry = (factor * value).wide() as f32);
        }
        slice
    })
}

/// Adds `factor` times `slice` to this rank's slice number `index` of a field.
pub fn add_slice<T: Real>(field: &mut Field<T>, index: usize, factor: f64, slice: &Tensor) {
    let (voxels, factor) = (field.grid().local_voxels(), T::of(factor));
    for (plane, channel) in slice.planes().zip(field.local_mut().chunks_mut(voxels)) {
        let entries = channel[index * plane.len()..].iter_mut();
        entries.zip(plane).for_each(|(entry, &value)| *entry += factor * T::of(value.into()));
    }
}

impl<T: Real> Smooth<T> for Learned {
    fn value(&mut self, x: &Field<T>) -> f64 {
        let (intensity, unit) = self.intensity_and_unit();
        unit * intensity * x.grid().comm.sum(slices(x, intensity).map(|slice| self.at(slice, false).value).sum())
    }

    fn add_gradient(&mut self, x: &Field<T>, weight: f64, out: &mut Field<T>) {
        let (intensity, unit) = self.intensity_and_unit();
        for (index, slice) in slices(x, intensity).enumerate() {
            add_slice(out, index, weight * unit, &self.at(slice, false).gradient);
        }
    }

    fn add_curvature(&mut self, x: &Field<T>, direction: &Field<T>, weight: f64, out: &mut Field<T>) {
        let (intensity, unit) = self.intensity_and_unit();
        for (index, (slice, direction)) in slices(x, intensity).zip(slices(direction, 1.0)).enumerate() {
            add_slice(out, index, weight * unit / intensity, &self.curve(slice, direction));
        }
    }

    /// The diagonal on a flat picture, where the curvature is greatest.
    fn add_curvature_diagonal(&mut self, x: &Field<T>, weight: f64, out: &mut Field<T>) {
        let (flat, middle) = (Tensor::filled([x.grid().components, PROBE, PROBE], 0.0), PROBE * (PROBE + 1) / 2);
        let mut impulse = flat.clone();
        impulse[middle] = 1.0;
        let (intensity, unit) = self.intensity_and_unit();
        let diagonal = T::of(weight * unit / intensity * f64::from(self.curve(flat, impulse)[middle].abs()));
        out.unknowns_mut().iter_mut().for_each(|entry| *entry += diagonal);
    }

    fn card(&self) -> Option<Card> {
        Some(self.trained.borrow().card.clone())
    }

    /// R is a log-prior times the noise's variance, which goes with the square of the data if the
    /// noise is the same share of them. The Poisson loss is a log-likelihood as it stands.
    fn suit(&mut self, levels: Levels, has_counts: bool) {
        let ratio = if has_counts { self.scale.recip() } else { levels.response / self.trained.borrow().card.response };
        self.factor = ratio * ratio;
    }
}
