//! One example of bilevel learning: its inner problem, and the loss of a solution. Solutions pass in and out as
//! this rank's entries in double precision, so that the upper level is compiled once.

use super::inner::{Convex, Goal};
use crate::field::{Data, DataField, Datum, Field, Run};
use crate::formats::ArraySpec;
use crate::job::{Job, quietly};
use crate::tune::examples::{AnyJob, REGION};
use crate::tune::space::{Pattern, broadcast};
use crate::tune::study::{Task, Watch};
use crate::{Real, Result, refuse};

/// A solution's loss.
pub struct Judgement {
    /// This rank's residuals. Their squares add up, over the group, to `loss`.
    pub residuals: Vec<f64>,
    pub loss: f64,
    /// The norm of the loss's gradient.
    pub slope: f64,
}

/// Its methods are collective over the example's group of ranks.
pub trait Pair {
    /// Takes up a point, of which only the regularisers' keys and the pattern have changed, and returns L and mu.
    fn retune(&mut self, task: &Task, point: &[f64]) -> Result<[f64; 2]>;

    /// The config's initial solution, and where this rank's entries lie in the whole of it.
    fn start(&self) -> (Vec<f64>, Vec<Run>);

    /// The reference's largest entry, which is the unit of a solve's accuracy.
    fn unit(&self) -> f64;

    /// See [`Convex::minimise`].
    fn solve(&mut self, x: &mut [f64], goal: Goal, watch: &mut Watch<'_>) -> Result<(f64, usize)>;

    fn judge(&mut self, x: &[f64]) -> Judgement;

    /// Improves `q` as the Hessian's inverse times the loss's gradient; see [`Convex::invert`].
    fn adjoint(&mut self, x: &[f64], q: &mut [f64], goal: Goal, watch: &mut Watch<'_>) -> Result<usize>;

    /// `q` times the objective's gradient at `x`. The hypergradient is minus its derivative in the parameters.
    fn pairing(&mut self, x: &[f64], q: &[f64]) -> Result<f64>;

    /// Adds this rank's share of that derivative in each weight of the pattern to `out`.
    fn add_pattern_derivative(&mut self, x: &[f64], q: &[f64], out: &mut [f64]) -> Result<()>;

    /// The job's machine epsilon.
    fn epsilon(&self) -> f64;
}

/// Example `index` at a point.
pub fn make(task: &Task, index: usize, point: &[f64]) -> Result<Box<dyn Pair>> {
    fn boxed<T: Real>(task: &Task, job: Job<T>, reference: Option<Field<T>>) -> Result<Box<dyn Pair>> {
        Ok(Box::new(quietly(|| Example::new(task, job, reference))?))
    }
    match task.examples.job(index, &task.space, point, &task.crew.group)? {
        AnyJob::Single(job, reference) => boxed(task, job, reference),
        AnyJob::Double(job, reference) => boxed(task, job, reference),
    }
}

struct Example<T> {
    convex: Convex<T>,
    constants: [f64; 2],
    /// The reference, and 1 where it counts; none if the kind's own test data judge.
    truth: Option<[Field<T>; 2]>,
    compares_magnitudes: bool,
    /// For each of this rank's data, the pattern's entry and the weight that it multiplies.
    patterned: Vec<(usize, T)>,
}

fn narrow<T: Real>(like: &Field<T>, values: &[f64]) -> Field<T> {
    let mut field = like.zeros_like();
    field.local_mut().iter_mut().zip(values).for_each(|(out, &value)| *out = T::of(value));
    field
}

fn widen<T: Real>(field: &Field<T>, out: &mut [f64]) {
    out.iter_mut().zip(field.local()).for_each(|(out, value)| *out = value.wide());
}

/// See [`Example::patterned`].
fn patterned<T: Real>(pattern: &Pattern, data_shape: &[usize], data: &Data<T>) -> Result<Vec<(usize, T)>> {
    let Some(entries) = broadcast(&pattern.shape, data_shape) else {
        refuse!(at "tune.examples", "the pattern's shape, {:?}, does not stretch to data of {data_shape:?}", pattern.shape);
    };
    let places =
        data.observed.runs().into_iter().flat_map(|run| (0..run.len).map(move |i| (run.global + i, run.local + i)));
    let weight = |local: usize| data.weights.as_ref().map_or(T::one(), |weights| weights.local()[local]);
    Ok(places.map(|(global, local)| (entries[global / data.layout().components], weight(local))).collect())
}

impl<T: Real> Example<T> {
    fn new(task: &Task, job: Job<T>, reference: Option<Field<T>>) -> Result<Self> {
        let grid = job.objective.data.model.grid().clone();
        // A slice is of the result alone, so this also leaves out the margin.
        let everywhere = ArraySpec(toml::toml! { slice = ":" }.into());
        let key = format!("output.regions.{REGION}");
        let inside = job.config.optional(&key)?.unwrap_or(everywhere).mask(&job.config, &key, &grid)?;
        let pattern = task.space.pattern.as_ref();
        let patterned =
            pattern.map(|pattern| patterned(pattern, &job.description.data_shape, &job.objective.data.data));
        Ok(Self {
            truth: reference.filter(|_| task.metric != "test").map(|reference| [reference, inside]),
            compares_magnitudes: grid.components == 2 && task.metric == "error",
            patterned: patterned.transpose()?.unwrap_or_default(),
            constants: [0.0; 2],
            convex: Convex::new(job)?,
        })
    }

    fn field(&self, values: &[f64]) -> Field<T> {
        narrow(self.convex.job.solver.solution(), values)
    }

    /// This rank's residuals, and the gradient of their squares.
    fn residuals(&mut self, x: &Field<T>) -> (Vec<f64>, Field<T>) {
        let mut error = x.zeros_like();
        let Some([reference, inside]) = &self.truth else {
            return (self.convex.job.kind.validation(x, Some(&mut error)).unwrap_or_default(), error);
        };
        // Magnitudes are compared by giving the reference the solution's phase, which keeps the residual
        // smooth where the reference is zero. The scale is a minimiser, so it adds nothing to the gradient.
        let (mut target, mut scale) = (reference.clone(), 1.0);
        if self.compares_magnitudes {
            let (len, own) = (x.grid().local_voxels(), x.local());
            let (real, imaginary) = target.local_mut().split_at_mut(len);
            for (i, (re, im)) in real.iter_mut().zip(imaginary).enumerate() {
                let (wanted, size) = (re.hypot(*im), own[i].hypot(own[len + i]));
                (*re, *im) = if size > T::zero() {
                    (wanted * own[i] / size, wanted * own[len + i] / size)
                } else {
                    (wanted, T::zero())
                };
            }
            let product = |other: &Field<T>| Field::sum([x, other, inside], |[a, b, inside]| (a * b * inside).wide());
            scale = Some(product(&target) / product(x)).filter(|scale| scale.is_finite()).unwrap_or(1.0);
        }
        error.update([x, &target, inside], move |_, [x, target, inside]| (T::of(scale) * x - target) * inside);
        let residuals = error.local().iter().map(|value| value.wide()).collect();
        error.scale(2.0 * scale);
        (residuals, error)
    }
}

impl<T: Real> Pair for Example<T> {
    fn retune(&mut self, task: &Task, point: &[f64]) -> Result<[f64; 2]> {
        let (job, space, mut gain) = (&mut self.convex.job, &task.space, 1.0);
        if !space.numbers.is_empty() && space.changes_only_regularisers() {
            space.apply(&job.config, point);
            job.rebuild_regularisers()?;
        }
        if let Some(pattern) = &space.pattern {
            let values: Vec<_> = point[space.numbers.len()..].iter().map(|&at| pattern.range.value(at)).collect();
            let mut weights = DataField::zeros(&job.objective.data.layout());
            for (weight, &(entry, own)) in weights.local_mut().iter_mut().zip(&self.patterned) {
                *weight = own * T::of(values[entry]);
            }
            (job.objective.data.data.weights, gain) = (Some(weights), super::reach(&values));
        }
        self.constants = self.convex.constants(gain)?;
        Ok(self.constants)
    }

    fn start(&self) -> (Vec<f64>, Vec<Run>) {
        let x = self.convex.job.solver.solution();
        (x.local().iter().map(|value| value.wide()).collect(), x.runs())
    }

    fn unit(&self) -> f64 {
        self.truth.as_ref().map(|[reference, _]| reference.max_modulus()).filter(|&peak| peak > 0.0).unwrap_or(1.0)
    }

    fn solve(&mut self, x: &mut [f64], goal: Goal, watch: &mut Watch<'_>) -> Result<(f64, usize)> {
        let mut field = self.field(x);
        self.convex.minimise(&mut field, self.constants, goal, watch).inspect(|_| widen(&field, x))
    }

    fn judge(&mut self, x: &[f64]) -> Judgement {
        let (residuals, gradient) = self.residuals(&self.field(x));
        Judgement {
            loss: gradient.grid().comm.sum(super::dot(&residuals, &residuals)),
            slope: gradient.norm(),
            residuals,
        }
    }

    fn adjoint(&mut self, x: &[f64], q: &mut [f64], goal: Goal, watch: &mut Watch<'_>) -> Result<usize> {
        let (x, mut field) = (self.field(x), self.field(q));
        let (_, gradient) = self.residuals(&x);
        self.convex.invert(&x, &gradient, &mut field, goal, watch).inspect(|_| widen(&field, q))
    }

    fn pairing(&mut self, x: &[f64], q: &[f64]) -> Result<f64> {
        let (x, q) = (self.field(x), self.field(q));
        let mut gradient = x.zeros_like();
        self.convex.gradient(&x, &mut gradient).map(|()| gradient.dot(&q))
    }

    /// A datum's weight multiplies its own term of the loss, so the derivative is A q times that term's.
    fn add_pattern_derivative(&mut self, x: &[f64], q: &[f64], out: &mut [f64]) -> Result<()> {
        let (x, q, term) = (self.field(x), self.field(q), &mut self.convex.job.objective.data);
        let (blocks, layout) = (term.blocks(), term.layout());
        let (mut derivative, mut along) = (DataField::zeros(&layout), DataField::zeros(&layout));
        term.predict(&x, &blocks, &mut derivative)?;
        term.predict(&q, &blocks, &mut along)?;
        for block in layout.local_blocks() {
            term.loss.derive(Datum { weights: None, ..term.data.block(block) }, derivative.block_mut(block));
        }
        for ((&(entry, own), derivative), along) in self.patterned.iter().zip(derivative.local()).zip(along.local()) {
            out[entry] += own.wide() * derivative.wide() * along.wide();
        }
        Ok(())
    }

    fn epsilon(&self) -> f64 {
        T::epsilon().wide()
    }
}
