//! Losses: value, derivative, curvature and conjugate prox, a block at a time.

pub mod logistic;
mod poisson;
mod residual;
pub mod scale;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use poisson::Poisson;
pub use residual::{Huber, L1, LeastSquares, StudentT};

use crate::config::{Auto, Config, positive};
use crate::field::Datum;
use crate::{Real, Result, refuse, require};

/// A sum of terms over one block of data. Every method honours the block's weights and offset, and
/// leaves out entries whose observation is NaN.
pub trait Loss<T: Real>: Sync {
    /// Returns the loss at `prediction`, and overwrites the prediction with the loss's derivative.
    fn derive(&self, datum: Datum<'_, T>, prediction: &mut [T]) -> f64;

    /// Multiplies `direction` by a non-negative curvature at `prediction`: the Hessian, the Fisher
    /// information, or the weights of a quadratic majoriser.
    fn curve(&self, datum: Datum<'_, T>, prediction: &[T], direction: &mut [T]);

    /// Overwrites `dual` with the prox of the loss's convex conjugate, with `steps` for each entry.
    /// Only called if [`Traits::has_conjugate`].
    fn conjugate_prox(&self, _datum: Datum<'_, T>, _steps: &[T], _dual: &mut [T]) {
        unreachable!("solvers check that the loss has a conjugate");
    }

    fn traits(&self) -> Traits;

    /// The residual beyond which a robust loss gives way.
    fn scale(&self) -> Option<f64> {
        None
    }

    fn set_scale(&mut self, _scale: f64) {}
}

/// What a solver needs to know of a loss.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    pub name: &'static str,
    pub convex: bool,
    pub smooth: bool,
    pub quadratic: bool,
    pub has_conjugate: bool,
    /// The most that the second derivative of an unweighted term can be, if it is bounded.
    pub curvature_bound: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LossKind {
    #[default]
    LeastSquares,
    L1,
    Huber,
    StudentT,
    Poisson,
    Logistic,
    Multinomial,
}

/// The `[loss]` table. `weights` is read with the data.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LossSettings {
    /// The misfit of one datum. PET and SPECT default to `poisson`, and a classifier to the loss of its labels.
    pub kind: LossKind,
    /// The residual at which `huber` and `student-t` give way. By default it is fitted to the residuals.
    pub scale: Option<Auto<f64>>,
    /// The degrees of freedom of `student-t`: by default 4, or 1 for seismic problems.
    pub degrees: Option<Auto<f64>>,
}

impl LossSettings {
    pub fn read(config: &Config) -> Result<Self> {
        let settings: Self = config.read_without("loss", &["weights"])?;
        require!(settings.scale.is_none() || settings.is_robust(), at "loss.scale", "only huber and student-t have a scale");
        require!(settings.degrees.is_none() || settings.kind == LossKind::StudentT, at "loss.degrees", "only student-t has degrees");
        for (key, value) in [("loss.scale", settings.scale), ("loss.degrees", settings.degrees)] {
            value.and_then(Auto::given).map(|value| positive(key, value)).transpose()?;
        }
        Ok(settings)
    }

    pub fn is_robust(&self) -> bool {
        matches!(self.kind, LossKind::Huber | LossKind::StudentT)
    }

    pub fn has_automatic_scale(&self) -> bool {
        self.is_robust() && self.scale.and_then(Auto::given).is_none()
    }

    /// Makes the loss, and fills in the defaults. An automatic scale starts at 1, until it is fitted.
    pub fn build<T: Real>(&mut self, automatic_degrees: f64) -> Result<Box<dyn Loss<T>>> {
        if self.is_robust() {
            self.scale.get_or_insert_default();
        }
        let scale = self.scale.and_then(Auto::given).unwrap_or(1.0);
        Ok(match self.kind {
            LossKind::LeastSquares => Box::new(LeastSquares),
            LossKind::L1 => Box::new(L1),
            LossKind::Huber => Box::new(Huber { scale }),
            LossKind::StudentT => {
                let degrees = self.degrees.and_then(Auto::given).unwrap_or(automatic_degrees);
                self.degrees = Some(Auto::Given(degrees));
                Box::new(StudentT { scale, degrees })
            }
            LossKind::Poisson => Box::new(Poisson),
            LossKind::Logistic | LossKind::Multinomial => {
                refuse!(at "loss.kind", "this loss needs class labels, which only a regression problem has")
            }
        })
    }
}

/// Runs `work` on consecutive runs of a block, with stand-ins for missing weights and offsets, so
/// that one branch-free loop serves every case. Its arguments are the run's range, and its
/// observations, weights and offsets. Returns the sum of the results.
#[inline(always)]
pub fn over_runs<T: Real>(datum: Datum<'_, T>, mut work: impl FnMut(std::ops::Range<usize>, [&[T]; 3]) -> f64) -> f64 {
    let (ones, zeros) = ([T::one(); RUN], [T::zero(); RUN]);
    let mut total = 0.0;
    for start in (0..datum.observed.len()).step_by(RUN) {
        let run = start..datum.observed.len().min(start + RUN);
        let weights = datum.weights.map_or(&ones[..run.len()], |weights| &weights[run.clone()]);
        let offsets = datum.offset.map_or(&zeros[..run.len()], |offset| &offset[run.clone()]);
        total += work(run.clone(), [&datum.observed[run], weights, offsets]);
    }
    total
}

/// The longest run that [`over_runs`] gives. It is even, so complex pairs stay together.
pub const RUN: usize = 256;
