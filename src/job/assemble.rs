//! From a problem and a config to a job that is ready to step.

use super::Settings;
use super::auto_weight::{Automatic, FIRST_GUESS};
use super::convergence::Convergence;
use super::monitor::Monitor;
use super::scale_fit::ScaleFit;
use super::spread;
use super::start::Start;
use crate::config::Config;
use crate::error::Blame;
use crate::estimator::SubsetSettings;
use crate::field::{Data, DataField, Field, Ledger, Split, State};
use crate::formats::ArraySpec;
use crate::loss::{LossKind, LossSettings};
use crate::objective::{Bounds, DataTerm, Objective, Penalty, Term};
use crate::physics::{Description, Kind, Problem};
use crate::regulariser::{Regulariser, RegulariserSettings, Weight};
use crate::solver::{self, Method, Solver, SolverSettings};
use crate::{Real, Result, require};

/// How far a run has come.
#[derive(Default)]
pub(super) struct Position {
    pub iteration: usize,
    pub stage: usize,
    /// Passes before this stage.
    pub stage_start: f64,
    /// 1 once the solver has said that it can do no better in this stage.
    pub is_exhausted: usize,
}

pub struct Job<T> {
    pub objective: Objective<T>,
    pub solver: Box<dyn Solver<T>>,
    pub description: Description,
    pub kind: Box<dyn Kind<T>>,
    pub(crate) config: Config,
    pub(crate) settings: Settings,
    pub(super) method: Method,
    pub(super) position: Position,
    pub(super) scale_fit: Option<ScaleFit>,
    pub(super) convergence: Convergence,
    pub(super) monitor: Monitor<T>,
    /// The start, if assembling the job has already made it.
    initial: Option<Field<T>>,
    pub(super) automatic: Automatic,
}

impl<T: Real> Job<T> {
    /// Makes every automatic choice and records it in the job's copy of the config. The solver has
    /// no memory until [`Job::start`]. Collective.
    pub fn new(config: &Config, problem: Problem<T>) -> Result<Self> {
        Self::with_reference(config, problem).map(|(job, _)| job)
    }

    /// As [`Job::new`], and what its solution is compared with.
    pub fn with_reference(config: &Config, mut problem: Problem<T>) -> Result<(Self, Option<Field<T>>)> {
        let settings = Settings::read(config)?;
        let simulation = settings.simulate.as_ref().filter(|_| settings.stands_in_for_data(config));
        let truth = simulation.map(|simulation| simulation.fill(config, settings.seed, &mut problem)).transpose()?;
        let Problem { mut model, mut data, loss, description, mut kind } = problem;
        apply_weights(config, &description, &mut data)?;
        if RegulariserSettings::read_all(config)?.iter().any(|regulariser| matches!(regulariser.weight, Weight::Auto)) {
            config.record("auto_weight", &settings.auto_weight);
        }
        let rule = kind.suggest(config, &mut model, &data)?;

        let settings = Settings::read(config)?;
        let mut loss_settings = LossSettings::read(config)?;
        let loss = loss.map_or_else(|| loss_settings.build(rule.degrees), Ok)?;
        config.record("loss", &loss_settings);
        let has_negative_counts =
            loss_settings.kind == LossKind::Poisson && data.observed.local().iter().any(|&count| count < T::zero());
        require!(!model.grid().comm.any(has_negative_counts), at "loss.kind", "poisson needs counts, but some of the data are negative");
        require!(loss_settings.kind != LossKind::Poisson || data.layout().components == 1, at "loss.kind", "poisson needs counts, but the data are complex");

        if spread::is_wanted(config, &settings, model.grid())?
            && model.grid().split == Split::Data
            && model.grid().comm.size() > 1
        {
            model.spread();
        }
        let grid = model.grid().clone();
        let mut objective = Objective { data: DataTerm::new(model, data, loss), penalty: Penalty::new(&grid) };
        objective.data.stage = description.stages[0].clone();
        let mut solver_settings = SolverSettings::read(config)?;
        let mut start = Start {
            config,
            kind: &mut *kind,
            direct: solver_settings.method.filter(|method| method.is_direct()),
            made: None,
        };
        objective.penalty.bounds = start.bounds(&settings, &mut objective)?;
        let mut automatic = Automatic { terms: Vec::new(), noise: rule.noise };
        for regulariser in RegulariserSettings::read_all(config)? {
            require!(start.direct.is_none(), at regulariser.key, "a direct method takes no regulariser; use it as solution.initial instead");
            let built = regulariser.build(config, &grid, objective.penalty.channels())?;
            let is_quadratic = matches!(built, Regulariser::L2);
            let weight = match regulariser.weight {
                Weight::Absolute(weight) => weight,
                Weight::Relative(fraction) => fraction * start.unit_weight(&mut objective, is_quadratic)?,
                Weight::Auto => FIRST_GUESS * start.unit_weight(&mut objective, is_quadratic)?,
            };
            config.remove(&format!("{}.relative_weight", regulariser.key));
            match regulariser.weight {
                Weight::Auto => automatic.terms.push(objective.penalty.terms.len()),
                _ => config.record(&format!("{}.weight", regulariser.key), weight),
            }
            objective.penalty.add(&regulariser.name, weight, built);
        }
        config.default("regulariser", [0; 0]);
        let initial = start.made;

        let subsets = SubsetSettings::read(config, objective.data.layout().blocks(), 1)?;
        let method = solver::complete(&mut solver_settings, &mut objective, subsets.count.unwrap_or(1));
        let context = solver::Context { config, subsets: &subsets, seed: settings.seed, description: &description };
        let solver = solver::build(&mut solver_settings, &mut objective, &context)?;
        config.record("solver", &solver_settings);

        let scale_fit =
            (loss_settings.has_automatic_scale() && objective.data.loss.scale().is_some()).then(|| ScaleFit::new(rule));
        let given = settings.solution.reference.as_ref().map(|spec| spec.field(config, "solution.reference", &grid));
        let reference = given.transpose()?.or(truth).or_else(|| kind.reference()).map(|field| field.moved_to(&grid));
        let monitor = Monitor::new(config, &settings, &grid, reference.as_ref())?;
        config.record("seed", settings.seed);
        config.record("stop", &settings.stop);
        config.record("output", &settings.output);
        config.record("parallel.split", objective.data.model.built_grid().split);
        config.record("parallel.threads", crate::parallel::threads::count());
        let (position, convergence) = Default::default();
        let job = Self {
            objective,
            solver,
            description,
            kind,
            config: config.clone(),
            settings,
            method,
            position,
            scale_fit,
            convergence,
            monitor,
            initial,
            automatic,
        };
        Ok((job, reference))
    }

    /// Chooses any automatic weights, gives the solver its memory and its initial solution, and starts the
    /// first stage. Collective.
    pub fn start(&mut self) -> Result<()> {
        if !self.automatic.terms.is_empty() {
            self.choose_weights()?;
        }
        self.begin(None)
    }

    /// Starts the first stage from this rank's share of `unknowns`, or else from the config's start. Collective.
    pub fn begin(&mut self, unknowns: Option<&[T]>) -> Result<()> {
        let direct = Some(self.method).filter(|method| method.is_direct());
        let mut start = Start { config: &self.config, kind: &mut *self.kind, direct, made: self.initial.take() };
        let initial = unknowns.is_none().then(|| start.take(&mut self.objective)).transpose()?;
        Ledger::of(self).allocate();
        let x = self.solver.point_mut();
        x.unknowns_mut().copy_from_slice(initial.as_ref().map(Field::local).or(unknowns).unwrap_or_default());
        drop(initial);
        self.objective.penalty.bounds.project(x);
        self.monitor.keep_start(x);
        self.begin_stage(0)
    }

    /// Drops a start that was made from data that have since changed.
    pub(super) fn discard_start(&mut self) {
        self.initial = None;
    }

    /// What the log says of the solver.
    pub fn plan(&self) -> Vec<String> {
        let grid = self.objective.data.model.grid();
        let word = |key: &str| self.config.word(key).unwrap_or_default();
        let mut lines = self.description.summary.clone();
        let term = |(index, term): (usize, &Term<T>)| match self.automatic.terms.contains(&index) {
            true => format!(" + auto {}", term.name),
            false => format!(" + {:.3e} {}", term.weight, term.name),
        };
        let terms: String = self.objective.penalty.terms.iter().enumerate().map(term).collect();
        let Bounds { lower, upper, .. } = self.objective.penalty.bounds;
        let bounds =
            if lower.is_finite() || upper.is_finite() { format!(", within [{lower}, {upper}]") } else { String::new() };
        lines.push(format!(
            "minimising {}{terms} over {:?}{bounds}",
            self.objective.data.loss.traits().name,
            grid.visible_shape()
        ));
        let gradient = Some(word("solver.gradient")).filter(|gradient| !matches!(gradient.as_str(), "" | "full"));
        let uses_subsets =
            self.method == Method::Spdhg || gradient.as_ref().is_some_and(|gradient| gradient != "growing-batch");
        let subsets = self
            .config
            .get("subsets.count")
            .filter(|_| uses_subsets)
            .map_or(String::new(), |count| format!(" on {count} subsets"));
        lines.push(format!(
            "by {}{}{subsets}",
            self.method.name(),
            gradient.map_or(String::new(), |gradient| format!(" with {gradient}"))
        ));
        let (ranks, threads) = (grid.comm.size(), crate::parallel::threads::count());
        lines.push(format!(
            "ranks: {ranks}, split: {}, threads a rank: {threads}, vectors: {}",
            word("parallel.split")
                + if grid.holders() > self.objective.data.model.built_grid().holders() { " (spread)" } else { "" },
            crate::simd::Level::current().name()
        ));
        lines
    }
}

impl<T: Real> State<T> for Job<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        let Position { iteration, stage, stage_start, is_exhausted } = &mut self.position;
        ledger.count("iteration", iteration);
        ledger.count("stage", stage);
        ledger.number("stage_start", stage_start);
        ledger.count("is_exhausted", is_exhausted);
        ledger.part("objective", &mut self.objective);
        ledger.part("solver", &mut *self.solver);
        ledger.part("convergence", &mut self.convergence);
        ledger.part("monitor", &mut self.monitor);
        self.scale_fit.iter_mut().for_each(|fit| ledger.part("scale", fit));
    }
}

/// Multiplies the data's weights by `loss.weights`, an array of the data's shape.
fn apply_weights<T: Real>(config: &Config, description: &Description, data: &mut Data<T>) -> Result<()> {
    const KEY: &str = "loss.weights";
    let Some(spec) = config.optional::<ArraySpec>(KEY)? else { return Ok(()) };
    let layout = data.layout().clone();
    let read = || {
        let array = spec.open(config, KEY)?;
        let shape = &description.data_shape;
        require!(
            array.shape() == shape && array.components() == 1,
            "{} has shape {:?}, but must be real with the data's shape, {shape:?}",
            array.name,
            array.shape()
        );
        let mut weights = DataField::zeros(&layout);
        let plane_len = shape[1..].iter().product::<usize>() * layout.components;
        for run in weights.runs() {
            let mut region = array.whole();
            region[0] = run.global / plane_len..(run.global + run.len).div_ceil(plane_len);
            let (values, skipped) = (array.read::<T>(&region)?, run.global % plane_len);
            require!(values.iter().all(|&weight| weight >= T::zero()), "{} has negative weights", array.name);
            for (i, weight) in weights.local_mut()[run.local..][..run.len].iter_mut().enumerate() {
                *weight = values[(skipped + i) / layout.components]
                    * data.weights.as_ref().map_or(T::one(), |own| own.local()[run.local + i]);
            }
        }
        Ok(weights)
    };
    data.weights = Some(layout.comm.agree(read()).at(KEY)?);
    Ok(())
}
