//! The sum of the regularisers, with the bounds.
//!
//! A solver differentiates the *smooth part* and takes the prox of the rest. The l2 term and
//! smoothed TV can go either way; [`Penalty::differentiate_all`] moves them to the smooth part.

use std::rc::Rc;

use super::bounds::Bounds;
use crate::Real;
use crate::field::{Field, Grid, Ledger, State};
use crate::parallel::threads;
use crate::regulariser::{Analysis, Finish, Regulariser};
use crate::simd::{sum_over, update, vectorised};
use crate::timing::{Phase, time};

pub struct Term<T> {
    pub name: String,
    /// It may change between steps.
    pub weight: f64,
    pub regulariser: Regulariser<T>,
    /// An analysis term's dual variable, which also warm-starts its prox.
    dual: Field<T>,
    /// Working memory of the dual's size, for [`Penalty::add_normal`].
    spare: Option<Field<T>>,
}

pub struct Penalty<T> {
    pub terms: Vec<Term<T>>,
    pub bounds: Bounds<T>,
    /// Dual steps in each prox. They start from the last prox's dual, so one is enough for a
    /// solver to converge (Chen, Huang and Zhang's PDFP, 2016).
    pub prox_iterations: usize,
    differentiates_all: bool,
    grid: Rc<Grid>,
}

/// An analysis term, with its weight and dual variable.
type Split<'a, T> = (&'a mut dyn Analysis<T>, f64, &'a mut Field<T>);

fn splits<T: Real>(terms: &mut [Term<T>]) -> impl Iterator<Item = Split<'_, T>> {
    terms.iter_mut().filter_map(|term| match &mut term.regulariser {
        Regulariser::Analysis(analysis) if term.weight > 0.0 => {
            analysis.set_weight(term.weight);
            Some((&mut **analysis as &mut dyn Analysis<T>, term.weight, &mut term.dual))
        }
        _ => None,
    })
}

/// `out = finish(the sum of K' dual)`
fn pull_duals<T: Real>(terms: &mut [Term<T>], out: &mut Field<T>, mut accumulate: bool, finish: Finish<'_, T>) {
    let mut splits = splits(terms).peekable();
    while let Some((analysis, _, dual)) = splits.next() {
        analysis.adjoint(dual, out, accumulate, if splits.peek().is_some() { &|_, _| {} } else { finish });
        accumulate = true;
    }
    if !accumulate {
        threads::each_chunk(out.local_mut(), |start, chunk| {
            chunk.fill(T::zero());
            finish(start, chunk);
        });
    }
}

impl<T: Real> Penalty<T> {
    pub fn new(grid: &Rc<Grid>) -> Self {
        Self {
            terms: Vec::new(),
            bounds: Bounds::default(),
            prox_iterations: 1,
            differentiates_all: false,
            grid: grid.clone(),
        }
    }

    pub fn add(&mut self, name: &str, weight: f64, regulariser: Regulariser<T>) {
        let dual = if let Regulariser::Analysis(analysis) = &regulariser {
            analysis.declare_dual(&self.grid)
        } else {
            Field::declared(&self.grid, 0)
        };
        self.terms.push(Term { name: name.to_owned(), weight, regulariser, dual, spare: None });
    }

    /// The channels of a solution: the unknowns, and those that regularisers add.
    pub fn channels(&self) -> usize {
        let extra = |term: &Term<T>| {
            if let Regulariser::Analysis(analysis) = &term.regulariser { analysis.extra_channels() } else { 0 }
        };
        self.grid.components + self.terms.iter().map(extra).sum::<usize>()
    }

    /// The name of the first term, with a weight, that `test` holds for.
    pub fn find(&self, test: impl Fn(&Regulariser<T>) -> bool) -> Option<&str> {
        self.terms.iter().find(|term| term.weight > 0.0 && test(&term.regulariser)).map(|term| term.name.as_str())
    }

    pub fn has_learned_term(&self) -> bool {
        self.find(|regulariser| matches!(regulariser, Regulariser::Smooth(smooth) if smooth.card().is_some())).is_some()
    }

    /// The name of a term that has no gradient.
    pub fn non_smooth(&self) -> Option<&str> {
        self.find(|regulariser| match regulariser {
            Regulariser::L1 => true,
            Regulariser::Analysis(analysis) => analysis.smoothing() == 0.0,
            Regulariser::L2 | Regulariser::Smooth(_) => false,
        })
    }

    /// Makes every term part of the smooth part. None may be [`Penalty::non_smooth`].
    pub fn differentiate_all(&mut self) {
        self.differentiates_all = true;
    }

    pub fn has_smooth_part(&self) -> bool {
        self.find(|regulariser| self.differentiates_all || matches!(regulariser, Regulariser::Smooth(_))).is_some()
    }

    /// The total weights of the l1 terms and of the l2 terms.
    pub fn pointwise_weights(&self) -> [f64; 2] {
        let total = |test: fn(&Regulariser<T>) -> bool| {
            self.terms.iter().filter(|term| test(&term.regulariser)).map(|term| term.weight).sum()
        };
        [
            total(|regulariser| matches!(regulariser, Regulariser::L1)),
            total(|regulariser| matches!(regulariser, Regulariser::L2)),
        ]
    }

    fn value_of(&mut self, x: &Field<T>, everything: bool) -> f64 {
        let entries = [&x.local()[..self.grid.penalised()]];
        let value = |term: &mut Term<T>| match &mut term.regulariser {
            Regulariser::Smooth(smooth) => smooth.value(x),
            _ if !everything => 0.0,
            Regulariser::L2 => self.grid.comm.sum(sum_over(entries, |[x]| x.wide() * x.wide())) / 2.0,
            Regulariser::L1 => self.grid.comm.sum(sum_over(entries, |[x]| x.wide().abs())),
            Regulariser::Analysis(analysis) => analysis.value(x),
        };
        time(Phase::Regulariser, || {
            self.terms.iter_mut().filter(|term| term.weight > 0.0).map(|term| term.weight * value(term)).sum()
        })
    }

    pub fn value(&mut self, x: &Field<T>) -> f64 {
        self.value_of(x, true)
    }

    pub fn smooth_value(&mut self, x: &Field<T>) -> f64 {
        self.value_of(x, self.differentiates_all)
    }

    /// Adds the smooth part's gradient to `out`.
    pub fn add_gradient(&mut self, x: &Field<T>, out: &mut Field<T>) {
        self.add_derivative(x, None, out);
    }

    /// Adds the smooth part's curvature at `x`, times `direction`, to `out`.
    pub fn add_curvature(&mut self, x: &Field<T>, direction: &Field<T>, out: &mut Field<T>) {
        self.add_derivative(x, Some(direction), out);
    }

    fn add_derivative(&mut self, x: &Field<T>, direction: Option<&Field<T>>, out: &mut Field<T>) {
        time(Phase::Regulariser, || {
            for Term { weight, regulariser, dual, .. } in self.terms.iter_mut().filter(|term| term.weight > 0.0) {
                match (regulariser, direction) {
                    (Regulariser::Smooth(smooth), None) => smooth.add_gradient(x, *weight, out),
                    (Regulariser::Smooth(smooth), Some(direction)) => smooth.add_curvature(x, direction, *weight, out),
                    (Regulariser::L2, _) if self.differentiates_all => {
                        let (out, weight) = (&mut out.local_mut()[..self.grid.penalised()], T::of(*weight));
                        update(out, [direction.unwrap_or(x).local()], move |out, [x]| out + weight * x);
                    }
                    (Regulariser::Analysis(analysis), _) if self.differentiates_all => {
                        analysis.curve(x, direction.unwrap_or(x), *weight, dual);
                        analysis.adjoint(dual, out, true, &|_, _| {});
                    }
                    _ => {}
                }
            }
        });
    }

    /// Adds the diagonal of the curvature of the terms that are only differentiable to `out`.
    pub fn add_curvature_diagonal(&mut self, x: &Field<T>, out: &mut Field<T>) {
        for term in &mut self.terms {
            if let Regulariser::Smooth(smooth) = &mut term.regulariser {
                smooth.add_curvature_diagonal(x, term.weight, out);
            }
        }
    }

    /// An upper bound on |K|^2 for all the analysis terms stacked; 0 if there are none.
    pub fn norm_squared(&mut self) -> f64 {
        splits(&mut self.terms).map(|(analysis, ..)| analysis.norm_squared()).sum()
    }

    /// The duals' sketches, one after another.
    pub fn dual_sketch(&mut self) -> Vec<f64> {
        splits(&mut self.terms).flat_map(|(analysis, _, dual)| analysis.sketch(dual)).collect()
    }

    /// The longest dual step that goes with this primal one.
    pub fn dual_step(&mut self, step: f64, metric: Option<&Field<T>>) -> f64 {
        1.0 / (step * self.norm_squared() * metric.map_or(1.0, Field::max_entry))
    }

    /// Declares the memory that [`Penalty::add_normal`] needs.
    pub fn keep_spare_duals(&mut self) {
        self.terms.iter_mut().for_each(|term| term.spare = Some(term.dual.clone()));
    }

    /// `out += factor K' K direction`, over the analysis terms.
    pub fn add_normal(&mut self, direction: &Field<T>, factor: f64, out: &mut Field<T>) {
        time(Phase::Regulariser, || {
            for term in self.terms.iter_mut().filter(|term| term.weight > 0.0) {
                if let (Regulariser::Analysis(analysis), Some(spare)) = (&mut term.regulariser, &mut term.spare) {
                    spare.fill(0.0);
                    analysis.ascend(spare, factor, direction, f64::INFINITY);
                    analysis.adjoint(spare, out, true, &|_, _| {});
                }
            }
        });
    }

    /// A dual step on every analysis term.
    pub fn ascend(&mut self, step: f64, x: &Field<T>) {
        time(Phase::Regulariser, || {
            splits(&mut self.terms).for_each(|(analysis, weight, dual)| analysis.ascend(dual, step, x, weight))
        });
    }

    /// `out = the sum of K' dual`
    pub fn pull_duals(&mut self, out: &mut Field<T>) {
        time(Phase::Regulariser, || pull_duals(&mut self.terms, out, false, &|_, _| {}));
    }

    /// Sets `out` to the minimiser of step R(x) + |x - point|^2 / 2 within the bounds, with the
    /// distance weighted by 1 / `metric` if there is one. R is everything but the smooth part.
    pub fn prox(&mut self, point: &Field<T>, step: f64, metric: Option<&Field<T>>, out: &mut Field<T>) {
        time(Phase::Regulariser, || {
            let is_plain = metric.is_none() && !self.bounds.any() && self.pointwise_weights() == [0.0; 2];
            if let ([(analysis, weight, _)], true) = (&mut splits(&mut self.terms).collect::<Vec<_>>()[..], is_plain)
                && analysis.exact_prox(point, step * *weight, out)
            {
                return;
            }
            let dual_steps = if self.norm_squared() > 0.0 { self.prox_iterations } else { 0 };
            let dual_step = if dual_steps > 0 { self.dual_step(step, metric) } else { 0.0 };
            let (terms, finish) = self.with_shrinkage(point, step, metric);
            let is_begun = match &mut splits(terms).collect::<Vec<_>>()[..] {
                [(analysis, _, dual)] => dual_steps > 0 && analysis.step_prox(dual, dual_step, out, &finish),
                _ => false,
            };
            if !is_begun {
                pull_duals(terms, out, false, &finish);
            }
            for _ in usize::from(is_begun)..dual_steps {
                splits(terms).for_each(|(analysis, weight, dual)| analysis.ascend(dual, dual_step, out, weight));
                pull_duals(terms, out, false, &finish);
            }
        });
    }

    /// The prox with the duals held as they are: that of the l1 and l2 terms and the bounds, at
    /// `point - step metric K' dual`.
    pub fn descend(&mut self, point: &Field<T>, step: f64, metric: Option<&Field<T>>, out: &mut Field<T>) {
        let (terms, finish) = self.with_shrinkage(point, step, metric);
        pull_duals(terms, out, false, &finish);
    }

    /// The prox of the l1 and l2 terms and the bounds alone.
    pub fn pointwise_prox(&mut self, point: &Field<T>, step: f64, out: &mut Field<T>) {
        pull_duals(&mut [], out, false, &self.with_shrinkage(point, step, None).1);
    }

    /// The terms, and what turns a chunk of K' dual into one of [`Penalty::descend`].
    fn with_shrinkage<'a>(
        &'a mut self,
        point: &'a Field<T>,
        step: f64,
        metric: Option<&'a Field<T>>,
    ) -> (&'a mut [Term<T>], impl Fn(usize, &mut [T]) + Sync) {
        let [l1, l2] = self.pointwise_weights().map(T::of);
        let (limits, step) = (self.bounds.limits(&self.grid), T::of(step));
        let (point, metric) = (point.local(), metric.map(Field::local));
        let shrink =
            move |value: T, step: T| (value - value.at_least(-step * l1).at_most(step * l1)) / (T::one() + step * l2);
        let finish = move |start: usize, chunk: &mut [T]| {
            vectorised(
                #[inline(always)]
                || {
                    let shrunk =
                        if l1 + l2 > T::zero() { chunk.len().min(limits.penalised.saturating_sub(start)) } else { 0 };
                    if let Some(metric) = metric {
                        update(chunk, [&point[start..], &metric[start..]], move |pull, [point, metric]| {
                            point - step * metric * pull
                        });
                        update(&mut chunk[..shrunk], [&metric[start..]], move |value, [metric]| {
                            shrink(value, step * metric)
                        });
                    } else {
                        update(chunk, [&point[start..]], move |pull, [point]| point - step * pull);
                        update(&mut chunk[..shrunk], [], move |value, []| shrink(value, step));
                    }
                    limits.project(start, chunk);
                },
            );
        };
        (&mut self.terms, finish)
    }
}

impl<T: Real> State<T> for Penalty<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        for (index, term) in self.terms.iter_mut().enumerate().filter(|(_, term)| term.dual.channels() > 0) {
            let name = format!("dual_{index}");
            term.spare.iter_mut().for_each(|spare| ledger.scratch("spare", spare));
            if self.differentiates_all {
                ledger.scratch(&name, &mut term.dual)
            } else {
                ledger.field(&name, &mut term.dual)
            }
        }
    }
}
