//! A trained network as a method: one step takes the start to the answer.

use super::{Context, Progress, Solver, SolverSettings};
use crate::error::Error;
use crate::field::{Field, Ledger, State};
use crate::network::{Card, Operator, Trained, levels};
use crate::objective::{Bounds, DataTerm, Objective};
use crate::regulariser::learned::add_slice;
use crate::timing::{Phase, time};
use crate::{Real, Result, require};

const KEY: &str = "solver.weights";

pub struct Network<T> {
    trained: Trained,
    data_shape: Vec<usize>,
    gain: f64,
    /// Taken from the objective, because the network was trained on starts that they had not cut.
    bounds: Bounds<T>,
    x: Field<T>,
}

impl<T: Real> Network<T> {
    /// Refuses weights that were trained for another problem. Collective.
    pub fn new(settings: &mut SolverSettings, objective: &mut Objective<T>, context: &Context<'_>) -> Result<Self> {
        let (x, config, scale) = (objective.declared(), context.config, *settings.scale.get_or_insert(1.0));
        require!(
            objective.penalty.terms.is_empty(),
            at "regulariser", "a network takes no regulariser; to refine its result, give that file as solution.initial of another run"
        );
        let trained = x.grid().comm.agree(Trained::for_problem(config, "solver", scale, x.grid().components))?;
        let (card, name) = (&trained.card, trained.network.architecture.model.name());
        require!(
            trained.network.reconstructor.is_some(),
            at KEY, "{name} is a regulariser, not a reconstruction network; use [[regulariser]] with kind = \"learned\""
        );
        let kind = config.word("problem.kind").unwrap_or_default();
        require!(kind == card.problem, at KEY, "this {name} was trained for a {} problem, not for {kind}", card.problem);
        require!(
            card.start.is_none() || card.start == config.word("solution.initial"),
            at "solution.initial", "this {name} was trained to start from {}", card.start.as_deref().unwrap_or_default()
        );
        let own = Card::start_keys(config, objective.data.loss.traits().name);
        for (key, value) in card.start_keys.iter().filter(|_| card.start.is_some()) {
            require!(own.get(key) == Some(value), at key, "this {name} was trained on starts that were made with {value}");
        }
        let DataTerm { model, data, .. } = &mut objective.data;
        let signature = Operator::new(model, data, &context.description.data_shape, 1.0)
            .map_err(|error| error.at(KEY))?
            .signature();
        let unsuited = |cause: Error| Error::input(format!("this {name} does not suit the problem: {cause}")).at(KEY);
        signature.check(&card.signature).map_err(unsuited)?;
        card.check_level(levels(model, data)?.solution, "solver")?;
        let bounds = std::mem::take(&mut objective.penalty.bounds);
        Ok(Self { trained, bounds, data_shape: context.description.data_shape.clone(), gain: signature.gain, x })
    }
}

impl<T: Real> Solver<T> for Network<T> {
    fn point_mut(&mut self) -> &mut Field<T> {
        &mut self.x
    }

    fn solution(&self) -> &Field<T> {
        &self.x
    }

    fn begin(&mut self, _: &mut Objective<T>) -> Result<()> {
        Ok(())
    }

    fn step(&mut self, objective: &mut Objective<T>) -> Result<Progress> {
        let (Trained { network, card }, DataTerm { model, data, passes, .. }) = (&self.trained, &mut objective.data);
        let mut operator = Operator::new(model, data, &self.data_shape, self.gain)?;
        let mut input =
            operator.input(card.start.is_some().then_some(&self.x), card.intensity, card.sizes.norm_squared);
        let reconstructor = network.reconstructor.as_ref().expect("that was checked");
        let picture = time(Phase::Regulariser, || reconstructor.apply(&network.leaves(false), &mut input, &card.sizes));
        *passes += reconstructor.passes() as f64;
        self.x.fill(0.0);
        if self.x.grid().comm.is_root() {
            add_slice(&mut self.x, 0, card.intensity, &picture);
        }
        self.bounds.project(&mut self.x);
        Ok(Progress::Converged)
    }
}

impl<T: Real> State<T> for Network<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.field("x", &mut self.x);
    }
}
