//! The config's problem on one rank, given one set of data after another.

use std::cell::RefCell;
use std::rc::Rc;

use crate::config::Config;
use crate::estimator::SubsetSettings;
use crate::field::{DataField, Field, Grid, Ledger, State};
use crate::formats::Array;
use crate::job::{Convergence, Settings, SimulateSettings, registered};
use crate::loss::LossSettings;
use crate::network::{Card, Input, Operator, Trained};
use crate::objective::{Bounds, DataTerm, Objective, Penalty};
use crate::parallel::Comm;
use crate::physics::{AnyProblem, Description, Kind, Problem};
use crate::regulariser::Regulariser;
use crate::regulariser::learned::Learned;
use crate::solver::{self, Context, Progress, Solver, SolverSettings};
use crate::{Result, refuse, require};

pub struct Scanner {
    pub objective: Objective<f32>,
    pub description: Description,
    /// The kind's direct method, such as `fbp`, if it starts from one.
    pub start: Option<String>,
    kind: Box<dyn Kind<f32>>,
    simulation: SimulateSettings,
    /// The data's weights before any simulation, which may change them.
    weights: Option<DataField<f32>>,
    solver: Option<Box<dyn Solver<f32>>>,
}

impl Scanner {
    /// Builds the problem without its regularisers and its solver, which are for `run`.
    pub fn new(config: &Config) -> Result<Self> {
        config.record("regulariser", [0; 0]);
        config.remove("solver");
        config.record("solver.method", "lbfgs");
        let settings = Settings::read(config)?;
        let AnyProblem::Single(problem) = settings.problem(config, &Comm::solo(), true, registered)? else {
            refuse!(at "problem.kind", "training needs an imaging problem in single precision");
        };
        let Problem { mut model, mut data, description, mut kind, .. } = problem;
        require!(model.is_linear(), at "problem.kind", "training needs a linear forward model");
        let grid = model.grid().clone();
        require!(grid.shape.len() == 2, at "solution.shape", "training is on 2D pictures, not {:?}; a regulariser then takes a volume a slice at a time", grid.shape);
        // The kind's defaults look at the data, and there are none yet.
        data.observed.local_mut().iter_mut().filter(|value| !value.is_nan()).for_each(|value| *value = 1.0);
        let rule = kind.suggest(config, &mut model, &data)?;
        let mut loss = LossSettings::read(config)?;
        require!(!loss.has_automatic_scale(), at "loss.scale", "must be a number in training");
        let weights = data.weights.clone();
        let mut objective =
            Objective { data: DataTerm::new(model, data, loss.build(rule.degrees)?), penalty: Penalty::new(&grid) };
        objective.penalty.bounds = Bounds::read(&Settings::read(config)?.solution, &grid)?;
        let start = config.word("solution.initial").filter(|name| kind.knows(name));
        let simulation = settings.simulate.expect("it has a default");
        Ok(Self { objective, description, start, kind, simulation, weights, solver: None })
    }

    /// Makes `trained` the problem's regulariser.
    pub fn regularise(&mut self, config: &Config, trained: &Rc<RefCell<Trained>>) -> Result<()> {
        self.objective.penalty.add("learned", 1.0, Regulariser::Smooth(Box::new(Learned::new(trained.clone()))));
        let subsets = SubsetSettings::read(config, self.objective.data.layout().blocks(), 1)?;
        let context = Context { config, subsets: &subsets, seed: 0, description: &self.description };
        let solver =
            self.solver.insert(solver::build(&mut SolverSettings::read(config)?, &mut self.objective, &context)?);
        solver.enter(&self.objective);
        Ledger::of(&mut **solver as &mut dyn State<f32>).allocate();
        Ok(())
    }

    pub fn grid(&self) -> Rc<Grid> {
        self.objective.data.model.grid().clone()
    }

    /// Simulates the data of `truth`, which `[simulate]` may rescale.
    pub fn scan(&mut self, truth: &mut Field<f32>, seed: u64) -> Result<()> {
        let DataTerm { model, data, .. } = &mut self.objective.data;
        data.weights.clone_from(&self.weights);
        self.simulation.measure(truth, seed, model, data, &mut *self.kind, self.description.sensors)
    }

    /// Takes set `index` of some measured data.
    pub fn load(&mut self, sets: &Array, index: usize) -> Result<()> {
        let data = &mut self.objective.data.data;
        let entries = data.observed.local_mut().iter_mut().zip(sets.read_plane::<f32>(index)?);
        entries.filter(|(entry, _)| !entry.is_nan()).for_each(|(entry, value)| *entry = value);
        data.weights.clone_from(&self.weights);
        self.kind.after_simulation(data)
    }

    pub fn operator(&mut self, gain: f64) -> Result<Operator<'_, f32>> {
        let DataTerm { model, data, .. } = &mut self.objective.data;
        Operator::new(model, data, &self.description.data_shape, gain)
    }

    /// Hands `work` the current data as a network takes them.
    pub fn with_input<R>(&mut self, card: &Card, work: impl FnOnce(&mut Input<'_>) -> R) -> Result<R> {
        let mut start = self.start.as_ref().map(|_| Field::zeros(&self.grid(), self.grid().components));
        if let Some((name, start)) = self.start.as_ref().zip(start.as_mut()) {
            let (model, fit) = self.objective.data.model_and_fit();
            self.kind.direct(name, model, fit, start)?;
        }
        let mut operator = self.operator(card.signature.gain)?;
        Ok(work(&mut operator.input(start.as_ref(), card.intensity, card.sizes.norm_squared)))
    }

    /// Minimises the regularised objective from `x` by L-BFGS, as `run` would with this `[stop]`.
    pub fn solve(&mut self, x: &mut Field<f32>, passes: f64, tolerance: f64) -> Result<()> {
        let (objective, solver) = (&mut self.objective, self.solver.as_mut().expect("there is a regulariser"));
        let mut convergence = Convergence::default();
        objective.data.passes = 0.0;
        solver.point_mut().copy_from(x);
        solver.begin(objective)?;
        while objective.data.passes < passes
            && convergence.distance().is_none_or(|distance| distance >= tolerance)
            && solver.step(objective)? == Progress::Continue
        {
            convergence.look(solver.solution(), objective.data.passes, true);
        }
        x.copy_from(solver.solution());
        Ok(())
    }
}
