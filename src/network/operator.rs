//! A linear forward model as a layer, and the measurements that say whether weights suit it.

use serde::{Deserialize, Serialize};

use super::reconstructor::Input;
use super::{Tensor, Var};
use crate::field::{Data, DataField, Field, Split};
use crate::loss::LeastSquares;
use crate::physics::{Fit, Model};
use crate::{Real, Result, require};

/// The most that a measurement of the forward model may differ from its value in training.
const TOLERANCE: f64 = 1.3;
/// The standard deviation of the blob that probes a forward model, in pixels.
const BLOB: f64 = 1.5;

/// A matrix between pictures, and data seen as a picture. Collective.
pub trait Projection {
    fn forward(&mut self, x: &Tensor) -> Tensor;
    fn back(&mut self, y: &Tensor) -> Tensor;
}

impl Var {
    /// `factor` A x
    pub(super) fn project(&self, projection: &mut dyn Projection, factor: f64) -> Self {
        self.through(projection, factor, false)
    }

    /// `factor` A' y
    pub(super) fn project_back(&self, projection: &mut dyn Projection, factor: f64) -> Self {
        self.through(projection, factor, true)
    }

    fn through(&self, projection: &mut dyn Projection, factor: f64, is_back: bool) -> Self {
        let apply = move |projection: &mut dyn Projection, is_back: bool, x: &Tensor| {
            if is_back { projection.back(x) } else { projection.forward(x) }.scaled(factor)
        };
        Self::derived(apply(projection, is_back, self), [self], move |pulled, _, [source], sweep| {
            let pulled = apply(*sweep.projection.as_mut().expect("the sweep has the forward model"), !is_back, &pulled);
            sweep.add(source, || pulled);
        })
    }
}

/// The forward model of a 2D problem over its `gain`, with zeros for what is left out of the fit.
/// Every rank holds whole pictures and works on its own blocks. The data's last axis is across
/// their picture, and all the others are down it.
pub struct Operator<'a, T> {
    model: &'a mut Model<T>,
    data: &'a Data<T>,
    columns: usize,
    /// See [`Signature::gain`].
    pub gain: f64,
    batch: DataField<T>,
}

impl<'a, T: Real> Operator<'a, T> {
    pub fn new(model: &'a mut Model<T>, data: &'a Data<T>, data_shape: &[usize], gain: f64) -> Result<Self> {
        require!(model.is_linear(), "a network needs a linear forward model");
        let grid = model.grid();
        require!(grid.shape.len() == 2, "a network needs a 2D solution, and this one's shape is {:?}", grid.shape);
        require!(grid.split == Split::Data || grid.comm.size() == 1, at "parallel.split", "a network needs the data split");
        let (columns, batch) = (data_shape[data_shape.len() - 1], DataField::zeros(model.layout()));
        Ok(Self { model, data, columns, gain, batch })
    }

    pub fn picture_shape(&self) -> [usize; 3] {
        let grid = self.model.grid();
        [grid.components, grid.shape[0], grid.shape[1]]
    }

    /// For each of this rank's entries that is fitted: its place here, and in the data's picture.
    #[inline]
    fn each_fitted(data: &Data<T>, mut visit: impl FnMut(usize, usize)) {
        let (observed, weights) = (data.observed.local(), data.weights.as_ref().map(DataField::local));
        let (shift, plane) = (data.layout().components / 2, data.layout().global_len() / data.layout().components);
        for run in data.observed.runs() {
            for (local, global) in (run.local..run.local + run.len).zip(run.global..) {
                if !observed[local].is_nan() && weights.is_none_or(|weights| weights[local] > T::zero()) {
                    visit(local, (global & shift) * plane + (global >> shift));
                }
            }
        }
    }

    /// The picture of all the ranks' `value`s, over the gain.
    fn gather(&self, value: impl Fn(usize) -> T) -> Tensor {
        let (layout, factor) = (self.model.layout(), self.gain.recip() as f32);
        let rows = layout.global_len() / (layout.components * self.columns);
        let mut picture = Tensor::filled([layout.components, rows, self.columns], 0.0);
        let values = &mut *picture;
        Self::each_fitted(self.data, |local, place| values[place] = factor * value(local).wide() as f32);
        layout.comm.sum_all(values);
        picture
    }

    /// The observations less their offset, for a solution in units of `intensity`.
    pub fn observed(&self, intensity: f64) -> Tensor {
        let (observed, offset) = (self.data.observed.local(), self.data.offset.as_ref().map(DataField::local));
        self.gather(|entry| observed[entry] - offset.map_or(T::zero(), |offset| offset[entry]))
            .scaled(intensity.recip())
    }

    /// The problem as a network takes it. With no `start`, that is a step of gradient descent from zero.
    pub fn input(&mut self, start: Option<&Field<T>>, intensity: f64, norm_squared: f64) -> Input<'_> {
        let data = self.observed(intensity);
        let start = match start {
            None => self.back(&data).scaled(norm_squared.recip()),
            Some(start) => {
                let values = start.unknowns().iter().map(|value| (value.wide() / intensity) as f32);
                let mut picture = Tensor::collect(self.picture_shape(), values.chain(std::iter::repeat(0.0)));
                start.grid().comm.broadcast(0, &mut picture);
                picture
            }
        };
        Input { projection: self, data, start }
    }

    /// Probes the forward model with a blob in the middle of the picture.
    pub fn signature(&mut self) -> Signature {
        let shape = self.picture_shape();
        let mut response = |slope: Option<f64>| {
            let blob = (0..shape.iter().product()).map(|entry: usize| {
                let [y, x] = [(entry / shape[2], 1), (entry % shape[2], 2)]
                    .map(|(at, axis)| at as f64 - (shape[axis] / 2) as f64);
                let along = slope.map_or(1.0, |angle| x * angle.cos() + y * angle.sin());
                (along * (-(x * x + y * y) / (2.0 * BLOB * BLOB)).exp()) as f32
            });
            let blob = Tensor::collect(shape, blob);
            let predicted = self.forward(&blob);
            predicted.dot(&predicted) / blob.dot(&blob)
        };
        let whole = response(None);
        let edges = [0.0, 45.0, 90.0, 135f64].map(|angle| response(Some(angle.to_radians())) / whole);
        let mut fitted = 0;
        Self::each_fitted(self.data, |_, _| fitted += 1);
        let density = self.model.layout().comm.sum(f64::from(fitted)) / shape.iter().product::<usize>() as f64;
        Signature { gain: self.gain * whole.sqrt(), edges, density }
    }
}

impl<T: Real> Projection for Operator<'_, T> {
    fn forward(&mut self, x: &Tensor) -> Tensor {
        let (x, blocks) =
            (x.iter().map(|&value| T::of(value.into())).collect::<Vec<_>>(), self.batch.layout().local_blocks());
        self.model.physics().linear().expect("the model is linear").forward(&x, &blocks, self.batch.local_mut());
        let predicted = self.batch.local();
        self.gather(|entry| predicted[entry])
    }

    fn back(&mut self, y: &Tensor) -> Tensor {
        let (shape, blocks, factor) = (self.picture_shape(), self.batch.layout().local_blocks(), self.gain.recip());
        let (batch, y) = (self.batch.local_mut(), &**y);
        batch.fill(T::zero());
        Self::each_fitted(self.data, |local, place| batch[local] = T::of(factor * f64::from(y[place])));
        let mut x = vec![T::zero(); shape.iter().product()];
        self.model.physics().linear().expect("the model is linear").adjoint(&blocks, batch, &mut x);
        self.model.layout().comm.sum_all(&mut x);
        Tensor::collect(shape, x.iter().map(|value| value.wide() as f32))
    }
}

/// What a forward model does to a small blob. It tells a different geometry from a different patient.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Signature {
    /// |A b| / |b| for the blob b. A network sees the model over this, so the unit of length is free.
    pub gain: f64,
    /// How well edges are seen at 0, 45, 90 and 135 degrees, relative to the blob.
    pub edges: [f64; 4],
    /// Data for each unknown.
    pub density: f64,
}

impl Signature {
    /// Refuses a forward model that is unlike the `trained` one.
    pub fn check(&self, trained: &Self) -> Result<()> {
        let is_near = |a: f64, b: f64| a <= TOLERANCE * b && b <= TOLERANCE * a;
        require!(
            is_near(self.density, trained.density),
            "it was trained with {:.3} data for each unknown, and this problem has {:.3}",
            trained.density,
            self.density
        );
        require!(
            self.edges.iter().zip(trained.edges).all(|(&own, trained)| is_near(own, trained)),
            "it was trained on another geometry, which sees edges at 0, 45, 90 and 135 degrees with strengths {:.2?}; this one's are {:.2?}",
            trained.edges,
            self.edges
        );
        Ok(())
    }
}

/// The sizes that say which units a problem is in.
#[derive(Clone, Copy)]
pub struct Levels {
    /// The value of the uniform picture whose data are as large as the observed ones.
    pub solution: f64,
    /// The root mean square of the data of a picture of ones.
    pub response: f64,
}

/// The model must be linear. Collective.
pub fn levels<T: Real>(model: &mut Model<T>, data: &Data<T>) -> Result<Levels> {
    let (mut ones, mut predicted) =
        (Field::zeros(model.grid(), model.grid().components), DataField::zeros(model.layout()));
    ones.fill(1.0);
    model.predict(&ones, &model.all_blocks(), Fit { data, loss: &LeastSquares }, &mut predicted)?;
    let mut energies = [0.0; 3];
    Operator::each_fitted(data, |entry, _| {
        let offset = data.offset.as_ref().map_or(T::zero(), |offset| offset.local()[entry]);
        energies[0] += (data.observed.local()[entry] - offset).wide().powi(2);
        energies[1] += predicted.local()[entry].wide().powi(2);
        energies[2] += 1.0;
    });
    model.layout().comm.sum_all(&mut energies);
    Ok(Levels { solution: (energies[0] / energies[1]).sqrt(), response: (energies[1] / energies[2]).sqrt() })
}
