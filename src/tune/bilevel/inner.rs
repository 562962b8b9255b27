//! A job's objective as a smooth, strongly convex function: its constants, its minimiser, and its Hessian's inverse.

use crate::field::{DataField, Field};
use crate::job::Job;
use crate::objective::Objective;
use crate::regulariser::Regulariser;
use crate::tune::settings::Inner;
use crate::tune::study::Watch;
use crate::{Error, Real, Result, require};

/// A solve ends within this distance of the minimiser, or after this many iterations.
#[derive(Clone, Copy)]
pub struct Goal {
    pub distance: f64,
    pub iterations: usize,
    pub solver: Inner,
}

pub struct Convex<T> {
    pub job: Job<T>,
    /// Whether A'A is the identity, so that the data's weights bound its curvature on both sides.
    is_isometry: bool,
    /// |A|^2, with the weights that the job was made with.
    norm_squared: f64,
}

fn is_isometry<T: Real>(objective: &mut Objective<T>) -> Result<bool> {
    let (mut probe, term) = (objective.declared(), &mut objective.data);
    probe.allocate();
    let (blocks, mut image, mut data) = (term.blocks(), probe.zeros_like(), DataField::zeros(&term.layout()));
    probe.fill_signs(1);
    term.predict(&probe, &blocks, &mut data)?;
    term.adjoint(&blocks, &mut image, |_, block, piece| piece.copy_from_slice(data.block(block)))?;
    Ok(image.distance(&probe) < 100.0 * T::epsilon().wide() * probe.norm())
}

impl<T: Real> Convex<T> {
    /// Refuses an objective that is not smooth and convex, and starts the job. Collective.
    pub fn new(mut job: Job<T>) -> Result<Self> {
        const OTHERWISE: &str = "or use the method bayesian";
        let (objective, key) = (&mut job.objective, "tune.method");
        let loss = objective.data.loss.traits();
        require!(objective.data.model.is_linear() && loss.convex && loss.smooth && loss.curvature_bound.is_some(), at key, "bilevel learning needs a linear physics, and the loss least-squares, huber, logistic or multinomial; {OTHERWISE}");
        if let Some(name) = objective.penalty.non_smooth() {
            crate::refuse!(at key, "bilevel learning needs a smooth objective, and {name} is not smooth; take tv with a `smoothing` above 0, {OTHERWISE}");
        }
        objective.penalty.differentiate_all();
        job.start()?;
        let is_isometry = is_isometry(&mut job.objective)?;
        let term = &mut job.objective.data;
        let norm_squared =
            if is_isometry { 1.0 } else { term.norm_squared(job.solver.solution(), &term.blocks(), None)? };
        Ok(Self { job, is_isometry, norm_squared })
    }

    /// The gradient's Lipschitz constant L, and the strong convexity mu. `gain` is the most that a pattern has
    /// multiplied the data's weights by. Collective.
    pub fn constants(&self, gain: f64) -> Result<[f64; 2]> {
        let Objective { data: term, penalty } = &self.job.objective;
        let (loss, l2) = (term.loss.traits(), penalty.pointwise_weights()[1]);
        let (mut least, mut most) = (0.0, self.norm_squared * gain);
        if self.is_isometry {
            let (data, comm) = (&term.data, &term.data.layout().comm);
            let weight = |(i, observed): (usize, &T)| {
                if observed.is_nan() { 0.0 } else { data.weights.as_ref().map_or(1.0, |own| own.local()[i].wide()) }
            };
            let weights = data.observed.local().iter().enumerate().map(weight);
            let (low, high) = weights.fold((f64::INFINITY, 0.0f64), |(low, high), own| (low.min(own), high.max(own)));
            (least, most) = (if loss.quadratic { -comm.max(-low) } else { 0.0 }, comm.max(high));
        }
        require!(least + l2 > 0.0, at "tune.method", "bilevel learning needs a strongly convex objective; add an l2 regulariser with a small weight, or use the method bayesian");
        let analyses = penalty.terms.iter().filter(|term| term.weight > 0.0).map(|term| match &term.regulariser {
            Regulariser::Analysis(analysis) => term.weight * analysis.norm_squared() / analysis.smoothing(),
            _ => 0.0,
        });
        let lipschitz = loss.curvature_bound.unwrap_or(1.0) * most + l2 + analyses.sum::<f64>();
        require!(lipschitz.is_finite(), at "tune.parameters", "bilevel learning needs a smoothing above 0 throughout its range");
        Ok([lipschitz, least + l2])
    }

    pub fn gradient(&mut self, x: &Field<T>, out: &mut Field<T>) -> Result<()> {
        let Objective { data, penalty } = &mut self.job.objective;
        data.evaluate(x, &data.blocks(), Some(out))?;
        penalty.add_gradient(x, out);
        Ok(())
    }

    /// Moves `x` toward the minimiser, and returns a bound on its distance and the iterations taken.
    ///
    /// FISTA's momentum is (1 - q) / (1 + q) with q = sqrt(mu / L). It is dropped whenever it points uphill
    /// (O'Donoghue and Candes, 2015), since the true curvature may be far above mu.
    pub fn minimise(
        &mut self,
        x: &mut Field<T>,
        [mut lipschitz, mu]: [f64; 2],
        goal: Goal,
        watch: &mut Watch<'_>,
    ) -> Result<(f64, usize)> {
        let (mut ahead, mut next, mut gradient) = (x.clone(), x.zeros_like(), x.zeros_like());
        let penalty = &self.job.objective.penalty;
        let (is_bounded, is_local) =
            (penalty.bounds.any(), penalty.find(|term| matches!(term, Regulariser::Smooth(_))).is_some());
        let (mut distance, mut size, mut last) = (f64::INFINITY, 0.0, None::<[Field<T>; 2]>);
        for iteration in 0..goal.iterations {
            if iteration % 16 == 0 {
                watch.poll(&x.grid().comm)?;
                size = x.norm();
            }
            self.gradient(&ahead, &mut gradient)?;
            // A regulariser with no bound on its curvature shows it in the change of the gradient.
            if let Some([point, slope]) = is_local.then(|| last.replace([ahead.clone(), gradient.clone()])).flatten() {
                lipschitz = lipschitz.max(1.5 * gradient.distance(&slope) / ahead.distance(&point).max(1e-4 * size));
            }
            next.set_step(&ahead, -lipschitz.recip(), &gradient);
            if is_bounded {
                self.job.objective.penalty.bounds.project(&mut next);
                gradient.update([&ahead, &next], move |_, [ahead, next]| T::of(lipschitz) * (ahead - next));
            }
            let norm = gradient.norm();
            if !norm.is_finite() {
                return Err(Error::run("an inner problem's gradient is not finite"));
            }
            distance = if is_bounded { 2.0 } else { 1.0 } * norm / mu;
            std::mem::swap(x, &mut next);
            // Past the second test, rounding swallows the step.
            if goal.distance > 0.0
                && (distance <= goal.distance || norm <= T::epsilon().wide() * lipschitz * size / 2.0)
            {
                return Ok((distance, iteration + 1));
            }
            let is_downhill = || Field::sum([&gradient, &*x, &next], |[g, new, old]| (g * (new - old)).wide()) < 0.0;
            let root = (mu / lipschitz).sqrt();
            let momentum =
                T::of(if goal.solver == Inner::Fista && is_downhill() { (1.0 - root) / (1.0 + root) } else { 0.0 });
            ahead.update([&*x, &next], move |_, [new, old]| new + momentum * (new - old));
        }
        Ok((distance, goal.iterations))
    }

    /// `out` is the Hessian at `x` times `direction`. `duals` has room for each term's.
    fn hessian(
        &mut self,
        x: &Field<T>,
        direction: &Field<T>,
        duals: &mut [Field<T>],
        out: &mut Field<T>,
    ) -> Result<()> {
        let Objective { data, penalty } = &mut self.job.objective;
        let blocks = data.blocks();
        if data.loss.scale().is_some() {
            // Huber's own curvature is a majoriser's, so its Hessian is taken from two gradients.
            let step =
                T::epsilon().wide().cbrt() * x.norm().max(f64::MIN_POSITIVE) / direction.norm().max(f64::MIN_POSITIVE);
            let (mut moved, mut behind) = (x.zeros_like(), x.zeros_like());
            for (sign, gradient) in [(1.0, &mut *out), (-1.0, &mut behind)] {
                moved.set_step(x, sign * step, direction);
                data.evaluate(&moved, &blocks, Some(gradient))?;
            }
            out.update([&behind], move |ahead, [behind]| (ahead - behind) / T::of(2.0 * step));
        } else {
            data.gauss_newton(x, direction, &blocks, out)?;
        }
        let penalised = x.grid().penalised();
        for (term, dual) in penalty.terms.iter_mut().zip(duals).filter(|(term, _)| term.weight > 0.0) {
            match &mut term.regulariser {
                Regulariser::Analysis(analysis) => {
                    analysis.hessian(x, direction, term.weight, dual);
                    analysis.adjoint(dual, out, true, &|_, _| {});
                }
                Regulariser::Smooth(smooth) => smooth.add_curvature(x, direction, term.weight, out),
                _ => {
                    let (out, weight) = (&mut out.local_mut()[..penalised], T::of(term.weight));
                    crate::simd::update(out, [direction.local()], move |out, [own]| out + weight * own);
                }
            }
        }
        Ok(())
    }

    /// Improves `q` as the solution of Hessian q = `b` by conjugate gradients, on the entries that no bound holds,
    /// until the residual is `goal.distance` of `b`. Returns the iterations taken.
    pub fn invert(
        &mut self,
        x: &Field<T>,
        b: &Field<T>,
        q: &mut Field<T>,
        goal: Goal,
        watch: &mut Watch<'_>,
    ) -> Result<usize> {
        let dual = |term: &crate::objective::Term<T>| match &term.regulariser {
            Regulariser::Analysis(analysis) => Field::zeros(x.grid(), analysis.dual_channels()),
            _ => Field::declared(x.grid(), 0),
        };
        let mut duals: Vec<_> = self.job.objective.penalty.terms.iter().map(dual).collect();
        let (mut free, mut image, mut residual) = (x.zeros_like(), x.zeros_like(), x.zeros_like());
        self.gradient(x, &mut image)?;
        self.job.objective.penalty.bounds.mark_free(x, &image, &mut free);
        q.update([&free], |q, [free]| q * free);
        self.hessian(x, q, &mut duals, &mut image)?;
        residual.update([b, &image, &free], |_, [b, image, free]| (b - image) * free);
        let enough = (goal.distance.max(10.0 * T::epsilon().wide()) * b.norm()).powi(2);
        let (mut search, mut energy, mut iterations) = (residual.clone(), residual.dot(&residual), 2);
        while energy > enough && iterations < goal.iterations {
            watch.poll(&x.grid().comm)?;
            self.hessian(x, &search, &mut duals, &mut image)?;
            let length = energy / search.dot(&image);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            q.add_scaled(length, &search);
            residual.update([&image, &free], move |own, [image, free]| own - T::of(length) * image * free);
            let earlier = std::mem::replace(&mut energy, residual.dot(&residual));
            search.update([&residual], move |search, [own]| own + T::of(energy / earlier) * search);
            iterations += 1;
        }
        Ok(iterations)
    }
}
