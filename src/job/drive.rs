//! Stepping a job: stages, the loss's scale, the history, and when it is done.

use serde::{Deserialize, Serialize};

use super::{History, Job};
use crate::solver::Progress;
use crate::timing::{Phase, time};
use crate::{Real, Result, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    /// A checkpoint of a run that went on.
    Running,
    Converged,
    Passes,
    WallTime,
    Signal,
    NonFinite,
    LineSearch,
}

impl StopReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Converged => "converged",
            Self::Passes => "passes",
            Self::WallTime => "wall-time",
            Self::Signal => "signal",
            Self::NonFinite => "non-finite",
            Self::LineSearch => "line-search",
        }
    }

    /// 0 for finished, 75 (`EX_TEMPFAIL`) for "run it again", 1 for failed.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Converged | Self::Passes => 0,
            Self::Running | Self::WallTime | Self::Signal => 75,
            Self::NonFinite | Self::LineSearch => 1,
        }
    }
}

/// A callback on a run. It is called on every rank.
pub trait Observer {
    /// After each step, with the passes so far and the most that there can be.
    fn stepped(&mut self, _passes: f64, _limit: f64) {}

    /// After each new row of the history.
    fn recorded(&mut self, _history: &History) {}

    /// Asked between steps. If it holds on any rank, the run checkpoints and stops as on a signal.
    fn interrupts(&mut self) -> bool {
        false
    }
}

/// The observer that does nothing.
pub struct Quiet;

impl Observer for Quiet {}

impl<T: Real> Job<T> {
    pub fn passes(&self) -> f64 {
        self.objective.data.passes
    }

    pub fn history(&self) -> &History {
        &self.monitor.history
    }

    fn stage_passes(&self) -> f64 {
        self.passes() - self.position.stage_start
    }

    /// Points the objective and the solver at the current stage's data.
    pub(super) fn enter_stage(&mut self) {
        self.objective.data.stage = self.description.stages[self.position.stage].clone();
        self.solver.enter(&self.objective);
    }

    pub(super) fn begin_stage(&mut self, stage: usize) -> Result<()> {
        (self.position.stage, self.position.stage_start, self.position.is_exhausted) = (stage, self.passes(), 0);
        self.enter_stage();
        self.convergence.reset();
        let Self { objective, solver, scale_fit, .. } = self;
        objective.data.model.physics().redraw(None);
        time(Phase::Setup, || {
            objective.uncounted(|objective| {
                scale_fit.as_mut().map(|fit| fit.begin(&mut objective.data, solver.point_mut())).transpose()?;
                solver.begin(objective)
            })
        })
    }

    /// Why the current stage is over, if it is.
    fn stage_end(&self) -> Option<StopReason> {
        let stop = &self.settings.stop;
        let is_near = self.convergence.distance().is_some_and(|distance| distance < stop.tolerance);
        if self.method.is_direct() || self.position.is_exhausted == 1 || is_near {
            return Some(StopReason::Converged);
        }
        (self.stage_passes() >= stop.passes - 1e-6).then_some(StopReason::Passes)
    }

    /// Why the whole run is over, if it is.
    pub fn finished(&self) -> Option<StopReason> {
        let (stop, history) = (&self.settings.stop, self.history());
        let kept = |name: &str| history.column(name)?.get(self.monitor.kept_rows.checked_sub(1)?).copied();
        if kept("objective").is_some_and(|objective| !objective.is_finite())
            || self.convergence.distance() == Some(f64::INFINITY)
        {
            return Some(StopReason::NonFinite);
        }
        let is_low = stop.below.iter().any(|(name, limit)| kept(name).is_some_and(|value| value < *limit));
        if is_low || stop.above.iter().any(|(name, limit)| kept(name).is_some_and(|value| value > *limit)) {
            return Some(StopReason::Converged);
        }
        self.stage_end().filter(|_| self.position.stage + 1 == self.description.stages.len())
    }

    /// Takes one step, in the next stage if this one is over. Returns false if a line search failed
    /// far from a solution. Collective.
    pub fn step(&mut self) -> Result<bool> {
        if self.stage_end().is_some() && self.position.stage + 1 < self.description.stages.len() {
            self.begin_stage(self.position.stage + 1)?;
            if self.stage_end().is_some() {
                return Ok(true);
            }
        }
        time(Phase::Solver, || {
            if let Some(fit) = &mut self.scale_fit
                && fit.refit(&mut self.objective.data, self.solver.solution())?
            {
                self.solver.forget();
                self.convergence.reset();
            }
            let progress = self.solver.step(&mut self.objective)?;
            self.objective.data.model.physics().redraw(None);
            self.position.iteration += 1;
            self.position.is_exhausted = usize::from(progress == Progress::Converged);
            if self.solver.is_settled() {
                self.convergence.look(self.solver.solution(), self.stage_passes(), self.solver.is_at_rest());
            }
            Ok(progress != Progress::Stuck)
        })
    }

    /// Whether the history should now gain a row that stays.
    pub fn is_row_due(&self) -> bool {
        let is_last_stage = self.position.stage + 1 == self.description.stages.len();
        self.monitor.kept_rows == 0
            || self.monitor.is_due(self.passes(), self.position.stage_start)
            || (!is_last_stage && self.stage_end().is_some())
    }

    /// The metrics of the current solution, and the kind's own. Collective.
    pub fn metrics(&mut self) -> Result<Vec<(String, f64)>> {
        let (x, built) = (self.solver.solution(), self.objective.data.model.built_grid());
        Ok([self.monitor.measure(x), self.kind.metrics(&x.on(built))?].concat())
    }

    /// Adds a row for the current solution to the history, in place of any passing one. Collective.
    pub fn record(&mut self, seconds: f64, stays: bool) -> Result<Vec<(String, f64)>> {
        let mut row = vec![
            ("iteration".to_owned(), self.position.iteration as f64),
            ("passes".into(), self.passes()),
            ("seconds".into(), seconds),
        ];
        time(Phase::Monitoring, || {
            let x = self.solver.solution();
            let objective =
                self.solver.value().map_or_else(|| self.objective.uncounted(|objective| objective.value(x)), Ok)?;
            row.push(("objective".into(), objective));
            row.push(("distance".into(), self.convergence.distance().unwrap_or(f64::NAN)));
            row.extend((self.description.stages.len() > 1).then(|| ("stage".into(), self.position.stage as f64)));
            row.extend(self.objective.data.loss.scale().map(|scale| ("scale".into(), scale)));
            self.metrics().map(|metrics| row.extend(metrics))
        })?;
        for (table, limits) in [("below", &self.settings.stop.below), ("above", &self.settings.stop.above)] {
            for name in limits.keys() {
                let names: Vec<_> = row.iter().map(|(name, _)| name.as_str()).collect();
                require!(names.contains(&name.as_str()), at format!("stop.{table}.{name}"), "is not in the history, which has {}; see output.metrics", names.join(", "));
            }
        }
        self.monitor.history.truncate(self.monitor.kept_rows);
        self.monitor.history.push(&row);
        if stays {
            self.monitor.keep_row(self.objective.data.passes);
        }
        Ok(row)
    }

    /// Whether the history's last row describes the current solution.
    pub fn is_recorded(&self) -> bool {
        self.history().last("iteration") == Some(self.position.iteration as f64)
            && self.history().last("stage").is_none_or(|stage| stage == self.position.stage as f64)
    }

    /// The most passes that the run can take.
    pub fn pass_limit(&self) -> f64 {
        self.position.stage_start
            + (self.description.stages.len() - self.position.stage) as f64 * self.settings.stop.passes
    }
}
