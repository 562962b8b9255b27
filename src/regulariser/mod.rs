//! Regularisers, by the form in which a solver can use them.

mod compact_tv;
pub mod differences;
pub mod learned;
pub mod relative_difference;
mod settings;
pub mod stencil;
pub mod tv;
pub mod wavelet;

use std::rc::Rc;

pub use settings::{RegulariserSettings, Weight};

use crate::Real;
use crate::field::{Field, Grid};
use crate::network::{Card, Levels};

/// R(x), without its weight. Methods that take fields are collective.
pub enum Regulariser<T> {
    /// |x|^2 / 2
    L2,
    /// sum |x|, for a real solution.
    L1,
    Analysis(Box<dyn Analysis<T>>),
    Smooth(Box<dyn Smooth<T>>),
}

/// Sees each finished chunk of a result, by its start, while it is still in cache.
pub type Finish<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

/// R(x) = h(K x), with K linear and h a sum of norms. A dual variable lives where K x does.
pub trait Analysis<T: Real> {
    fn dual_channels(&self) -> usize;

    /// The dual variable, with no memory yet. One that stores it in a form of its own also needs
    /// [`Analysis::set_weight`] and [`Analysis::sketch`].
    fn declare_dual(&self, grid: &Rc<Grid>) -> Field<T> {
        Field::declared(grid, self.dual_channels())
    }

    /// Gives the weight before the dual is used.
    fn set_weight(&mut self, _weight: f64) {}

    fn sketch(&self, dual: &Field<T>) -> Vec<f64> {
        dual.sketch()
    }

    /// Channels that this adds to the solution, and minimises over.
    fn extra_channels(&self) -> usize {
        0
    }

    /// An upper bound on |K|^2.
    fn norm_squared(&self) -> f64;

    fn value(&mut self, x: &Field<T>) -> f64;

    /// `dual = prox[step (weight h)*](dual + step K x)`. An infinite weight leaves out the prox.
    fn ascend(&mut self, dual: &mut Field<T>, step: f64, x: &Field<T>, weight: f64);

    /// `out = K' dual`, added to what is there if `accumulate`. `finish` then sees all of `out`.
    fn adjoint(&mut self, dual: &Field<T>, out: &mut Field<T>, accumulate: bool, finish: Finish<'_, T>);

    /// [`Analysis::adjoint`] into `out`, [`Analysis::ascend`] at `out`, and the adjoint again, if
    /// it can do those in one sweep through memory.
    fn step_prox(&mut self, _dual: &mut Field<T>, _step: f64, _out: &mut Field<T>, _finish: Finish<'_, T>) -> bool {
        false
    }

    /// Sets `out` to the prox of `threshold` R at `point`, if it has a closed form.
    fn exact_prox(&mut self, _point: &Field<T>, _threshold: f64, _out: &mut Field<T>) -> bool {
        false
    }

    /// The smoothing of h, whose gradient is then Lipschitz with constant 1 / smoothing.
    fn smoothing(&self) -> f64 {
        0.0
    }

    /// `dual = weight C K direction`, where the quadratic with curvature C majorises a smoothed h at
    /// K x. With `direction = x` that is the gradient of h.
    fn curve(&mut self, _x: &Field<T>, _direction: &Field<T>, _weight: f64, _dual: &mut Field<T>) {
        unreachable!("only smoothed regularisers are differentiated");
    }

    /// As [`Analysis::curve`], with the Hessian of h itself for C.
    fn hessian(&mut self, x: &Field<T>, direction: &Field<T>, weight: f64, dual: &mut Field<T>) {
        self.curve(x, direction, weight, dual);
    }
}

/// A differentiable R. Each method adds `weight` times its result to `out`.
pub trait Smooth<T: Real> {
    fn value(&mut self, x: &Field<T>) -> f64;
    fn add_gradient(&mut self, x: &Field<T>, weight: f64, out: &mut Field<T>);
    /// The Hessian, or a positive stand-in for it, times `direction`.
    fn add_curvature(&mut self, x: &Field<T>, direction: &Field<T>, weight: f64, out: &mut Field<T>);
    fn add_curvature_diagonal(&mut self, x: &Field<T>, weight: f64, out: &mut Field<T>);

    /// What it was trained on, if it is learned.
    fn card(&self) -> Option<Card> {
        None
    }

    /// Tells a learned one the units of the problem, and whether its data are counts.
    fn suit(&mut self, _levels: Levels, _has_counts: bool) {}
}
