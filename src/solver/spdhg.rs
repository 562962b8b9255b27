//! The stochastic primal-dual hybrid gradient method (Chambolle, Ehrhardt, Richtarik and
//! Schoenlieb, 2018). With one subset it is PDHG (Chambolle and Pock, 2011).

use super::balance::Balance;
use super::metric::{invert, sensitivity, spread};
use super::step_rule::penalty_lipschitz;
use super::{Method, Progress, Solver, SolverSettings};
use crate::estimator::{Sampling, Subsets};
use crate::field::{DataField, Field, Ledger, State};
use crate::objective::Objective;
use crate::regulariser::Regulariser;
use crate::simd::{sum_over, update, vectorised};
use crate::{Real, Result, refuse};

/// For a subset i drawn with probability p:
///
/// ```text
/// y_i <- prox[s loss*](y_i + s W A_i x)        d = A_i' (the change of y_i)
/// z   <- z + d                                 x <- prox[t R](x - t (z + d / p))
/// ```
///
/// where W is the data's weights, s = g / |A_i| and t = p / (g |A_i|) for a balance g. A smooth
/// regulariser joins z by its gradient (Condat and Vu). Holds three solutions and the data's dual.
///
/// Linearised ADMM is the same iteration once its split variable is eliminated, with the
/// regularisers' duals extrapolated beside the data's and not inside the prox.
pub struct Spdhg<T> {
    subsets: Subsets,
    balance: Balance,
    x: Field<T>,
    /// A' y
    z: Field<T>,
    work: Field<T>,
    y: DataField<T>,
    /// Pock and Chambolle's diagonal steps (2011): 1 / A 1 for the dual, 1 / A' 1 for the primal.
    diagonal: Option<(DataField<T>, Field<T>)>,
    /// For linearised ADMM, K' p for the regularisers' duals p.
    pull: Option<Field<T>>,
    smooth_lipschitz: f64,
    /// The typical size of the primal metric, to the power -1/2.
    primal_weight: f64,
    dual_steps: Vec<T>,
    /// The squared length of the dual's last step.
    moved: f64,
    steps: usize,
}

impl<T: Real> Spdhg<T> {
    pub fn new(objective: &Objective<T>, subsets: Subsets, settings: &SolverSettings) -> Result<Self> {
        let data = || DataField::declared(objective.data.model.layout());
        let diagonal = match settings.preconditioner.as_ref().map_or(Some("none"), |spec| spec.word()) {
            Some("none") => None,
            Some("sensitivity") => Some((data(), objective.declared())),
            _ => {
                refuse!(at "solver.preconditioner", "a primal-dual method scales both its steps, so it takes only \"sensitivity\"; use that, or method = \"fista\"")
            }
        };
        if matches!(subsets.sampling, Sampling::Cyclic | Sampling::HermanMeyer | Sampling::ShuffleOnce)
            && subsets.most() > 1
        {
            refuse!(at "subsets.sampling", "spdhg can diverge when subsets come in a fixed order; use shuffle, uniform or importance");
        }
        let (x, z, work) = (objective.declared(), objective.declared(), objective.declared());
        Ok(Self {
            subsets,
            balance: Balance::new(settings.balance),
            x,
            z,
            work,
            y: data(),
            diagonal,
            pull: (settings.method == Some(Method::Ladmm)).then(|| objective.declared()),
            smooth_lipschitz: 0.0,
            primal_weight: 1.0,
            dual_steps: Vec::new(),
            moved: 0.0,
            steps: 0,
        })
    }

    /// Sets the diagonal steps. The primal one is the least that any subset allows, so every
    /// subset's scaled operator has a norm of at most 1.
    fn scale_diagonally(&mut self, objective: &mut Objective<T>) -> Result<()> {
        let Self { diagonal: Some((dual, primal)), subsets, work, .. } = self else { return Ok(()) };
        work.fill(1.0);
        objective.data.predict(work, &objective.data.blocks(), dual)?;
        update(dual.local_mut(), [], |sum, []| if sum > T::zero() { sum.recip() } else { T::one() });
        primal.fill(0.0);
        for subset in 0..subsets.count() {
            sensitivity(objective, subsets.blocks(subset), true, work)?;
            primal.update([work], |largest, [sum]| largest.at_least(sum));
        }
        self.primal_weight = (Field::sum([primal], |[sum]| sum.wide()) / primal.grid().voxels() as f64).sqrt();
        invert(primal, 1e-3);
        spread(primal);
        subsets.curvatures = vec![1.0; subsets.count()];
        Ok(())
    }

    /// The balance to start from. For a loss of curvature 1, a dual step near 1/2 suits many
    /// subsets, and a smaller one few. Otherwise the dual is of size 1, and the primal of the start's.
    fn guess_balance(&self, objective: &Objective<T>) -> f64 {
        let (count, norm) = (self.subsets.count() as f64, self.subsets.curvatures[0].sqrt());
        let size = self.primal_weight * self.x.norm();
        if objective.data.loss.traits().curvature_bound.is_none() && size > 0.0 {
            return 0.3 * (self.y.layout().global_len() as f64).sqrt() / size * self.dual_weight();
        }
        let for_data = 0.05 * count.sqrt().min(8.0) * norm * self.dual_weight().powi(2);
        // A regulariser's dual grows to its weight at each voxel while x moves by a few per cent.
        let weights =
            objective.penalty.terms.iter().filter(|term| matches!(term.regulariser, Regulariser::Analysis(_)));
        let for_penalty = 20.0 * weights.map(|term| term.weight).sum::<f64>() * (self.x.grid().voxels() as f64).sqrt()
            / (count * norm * size);
        if for_penalty.is_finite() && self.diagonal.is_none() {
            for_data.max(for_penalty.min(5.0 * norm))
        } else {
            for_data
        }
    }

    /// The typical size of the dual metric, to the power -1/2.
    fn dual_weight(&self) -> f64 {
        let Some((dual, _)) = &self.diagonal else { return 1.0 };
        (dual.layout().comm.sum(sum_over([dual.local()], |[step]| step.wide().recip()))
            / dual.layout().global_len() as f64)
            .sqrt()
    }
}

impl<T: Real> Solver<T> for Spdhg<T> {
    fn point_mut(&mut self) -> &mut Field<T> {
        &mut self.x
    }

    fn solution(&self) -> &Field<T> {
        &self.x
    }

    fn enter(&mut self, objective: &Objective<T>) {
        self.subsets.enter(objective.data.stage.clone());
    }

    fn begin(&mut self, objective: &mut Objective<T>) -> Result<()> {
        self.steps = 0;
        self.z.fill(0.0);
        self.y.local_mut().fill(T::zero());
        self.scale_diagonally(objective)?;
        if self.diagonal.is_none() {
            self.subsets.measure(|blocks| objective.data.norm_squared(&self.x, blocks, None))?;
        }
        self.smooth_lipschitz =
            penalty_lipschitz(objective, &self.x, self.diagonal.as_ref().map(|(_, primal)| primal))?;
        let guess = self.guess_balance(objective);
        self.balance.begin(&self.x, &mut objective.penalty, guess);
        Ok(())
    }

    fn step(&mut self, objective: &mut Objective<T>) -> Result<Progress> {
        let Self { subsets, x, z, work, y, dual_steps, .. } = self;
        let (dual_scales, metric) = self.diagonal.as_ref().map(|(dual, primal)| (dual, primal)).unzip();
        let subset = subsets.draw();
        let norm = |subset: usize| subsets.curvatures[subset].sqrt();
        let stiffness =
            (0..subsets.count()).map(|subset| norm(subset) / subsets.probability(subset)).fold(0.0, f64::max);
        let sigma = T::of(self.balance.value / norm(subset));
        // Duals that step beside the data's take half of the product of the step sizes.
        let shares = if self.pull.is_some() && objective.penalty.norm_squared() > 0.0 { 2.0 } else { 1.0 };
        let tau = 1.0 / (shares * self.balance.value * stiffness + self.smooth_lipschitz);

        let moved = objective.data.round_trip(x, subsets.blocks(subset), Some(work), |fit, block, prediction| {
            let (datum, y) = (fit.data.block(block), y.block_mut(block));
            dual_steps.clear();
            dual_steps.resize(y.len(), sigma);
            vectorised(
                #[inline(always)]
                || {
                    for factors in [datum.weights, dual_scales.map(|scales| scales.block(block))].into_iter().flatten()
                    {
                        update(dual_steps, [factors], |step, [factor]| step * factor);
                    }
                    update(prediction, [y, dual_steps], |f, [y, step]| y + step * f);
                    fit.loss.conjugate_prox(datum, dual_steps, prediction);
                    prediction.iter_mut().zip(y).for_each(|(new, old)| (*new, *old) = (*new - *old, *new));
                    if datum.weights.is_none() && dual_scales.is_none() {
                        return sum_over([prediction], |[change]| change.wide() * change.wide());
                    }
                    sum_over([prediction, dual_steps], |[change, step]| {
                        if step > T::zero() { change.wide().powi(2) * (sigma / step).wide() } else { 0.0 }
                    })
                },
            )
        })?;
        let (ahead, step) = (T::of(1.0 / subsets.probability(subset)), T::of(tau));
        if metric.is_none() && self.pull.is_none() && !objective.penalty.has_smooth_part() {
            z.absorb(work, x, move |change, [z, x]| x - step * (z + ahead * change));
        } else {
            z.absorb(work, x, move |change, [z, _]| z + ahead * change);
            objective.penalty.add_gradient(x, work);
            if let Some(pull) = &mut self.pull {
                work.add_scaled(-1.0, pull);
                let dual_step = objective.penalty.dual_step(tau, metric) * self.balance.value * stiffness * tau;
                objective.penalty.ascend(dual_step, x);
                objective.penalty.pull_duals(pull);
                work.add_scaled(1.0, pull);
            }
            metric.into_iter().for_each(|metric| work.update([metric], |pull, [metric]| metric * pull));
            work.update([x], move |pull, [x]| x - step * pull);
        }
        if self.pull.is_some() {
            objective.penalty.descend(work, tau, metric, x)
        } else {
            objective.penalty.prox(work, tau, metric, x)
        }

        (self.steps, self.moved) = (self.steps + 1, moved);
        if self.balance.is_due(moved, self.steps, subsets.count()) {
            let dual_weight = objective.penalty.dual_step(1.0, metric).powf(-0.5) / stiffness;
            self.balance.correct(x, self.primal_weight * shares.sqrt(), &mut objective.penalty, dual_weight);
        }
        Ok(Progress::Continue)
    }

    fn is_at_rest(&self) -> bool {
        self.moved == 0.0
    }

    fn is_settled(&self) -> bool {
        self.steps.is_multiple_of(self.subsets.count())
    }
}

impl<T: Real> State<T> for Spdhg<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("x", &mut self.x);
        ledger.field("z", &mut self.z);
        ledger.scratch("work", &mut self.work);
        ledger.data("y", &mut self.y);
        if let Some((dual, primal)) = &mut self.diagonal {
            ledger.data("dual_scales", dual);
            ledger.field("metric", primal);
        }
        self.pull.iter_mut().for_each(|pull| ledger.field("pull", pull));
        ledger.number("smooth_lipschitz", &mut self.smooth_lipschitz);
        ledger.number("primal_weight", &mut self.primal_weight);
        ledger.number("moved", &mut self.moved);
        ledger.count("steps", &mut self.steps);
        ledger.part("subsets", &mut self.subsets);
        ledger.part("balance", &mut self.balance);
    }
}
