//! The loop of a tuning: step, log, checkpoint, stop.

use std::time::{Duration, Instant};

use super::file::{self, Loader, Saver};
use super::study::{Learner, Status, Study, Task};
use crate::config::Config;
use crate::error::Fault;
use crate::formats::h5;
use crate::job::identity::Identity;
use crate::job::output::Output;
use crate::job::result_file::write_header;
use crate::job::{Interval, Options, Settings, StopReason};
use crate::parallel::queue;
use crate::report::short;
use crate::{Error, Result};

/// Past this many trials, the log has a line a second.
const ALL_LOGGED: usize = 100;

pub struct Run<'a, 'o> {
    pub task: &'a Task,
    pub learner: Box<dyn Learner + 'a>,
    pub study: Study<'o>,
    pub config: &'a Config,
    pub output: &'a Output,
    pub identity: &'a Identity,
}

impl Run<'_, '_> {
    pub fn finished(&self) -> Option<StopReason> {
        let (sign, best) = (self.task.sign(), self.learner.best());
        let is_good = best
            .zip(self.task.settings.target)
            .is_some_and(|(best, target)| sign * best.score + best.error.unwrap_or(0.0) <= sign * target);
        if is_good || self.learner.is_done() {
            return Some(StopReason::Converged);
        }
        (self.study.trials.len() >= self.study.budget).then_some(StopReason::Passes)
    }

    pub fn go(&mut self, own: &Settings, options: Options) -> Result<StopReason> {
        let (task, world) = (self.task, &self.task.crew.world);
        let (began, before) = (Instant::now(), self.study.trials.last().map_or(0.0, |trial| trial.seconds));
        tracing::info!(
            "tuning for {} by {}; parameters: {}, examples: {}, groups of ranks: {}",
            task.metric,
            self.config.word("tune.method").unwrap_or_default(),
            task.space.dimension(),
            task.examples.count(),
            task.crew.groups
        );
        if !self.study.trials.is_empty() {
            tracing::info!("resuming {} after {} trials", self.output.path.display(), self.study.trials.len());
        }
        let (mut saved, mut logged, mut save_time) =
            ((began, self.study.trials.len()), began, Duration::from_millis(100));
        let earlier = self.study.trials.len();
        let reason = loop {
            if let Some(reason) = self.finished() {
                break reason;
            }
            let (count, last) = (self.study.trials.len(), self.study.trials.last().cloned());
            let outcome = self.study.watch.poll(world).and_then(|()| self.learner.step(&mut self.study));
            if let Err(error) = outcome {
                self.study.trials.truncate(count.saturating_sub(1));
                self.study.trials.extend(last);
                match self.study.watch.reason(world) {
                    Some(reason) => break reason,
                    None if count == 0 => return Err(error),
                    None => {
                        return self.save(StopReason::Running).and(Err(Error { fault: Fault::Run, ..error }));
                    }
                }
            }
            for index in count..self.study.trials.len() {
                self.study.trials[index].seconds = before + began.elapsed().as_secs_f64();
                if index < ALL_LOGGED || logged.elapsed().as_secs() > 0 {
                    self.log(index);
                    logged = Instant::now();
                }
            }
            let is_due = match own.output.checkpoint_every {
                Interval::Time(interval) => saved.0.elapsed() >= interval.0,
                Interval::Passes(trials) => (self.study.trials.len() - saved.1) as f64 >= trials,
            };
            if world.any(is_due) {
                let saving = Instant::now();
                self.save(StopReason::Running)?;
                (saved, save_time) = ((Instant::now(), self.study.trials.len()), saving.elapsed());
            }
            // Each invocation gets one step before the clock can stop it, so that a requeued job moves on.
            let own_end = own.stop.wall_time.and_then(|limit| options.started.checked_add(limit.0));
            let queue_left = queue::seconds_left().and_then(|left| Duration::try_from_secs_f64(left.max(0.0)).ok());
            let end = own_end.into_iter().chain(queue_left.and_then(|left| Instant::now().checked_add(left))).min();
            self.study.watch.deadline = end.map(|end| end.checked_sub(2 * save_time).unwrap_or(began));
        };
        self.save(reason)?;
        if reason.exit_status() == 75 && queue::is_requeued() && self.study.trials.len() == earlier {
            return Err(Error::run(
                "no trial ended in this requeued job, so one does not fit in its time limit; raise that",
            ));
        }
        Ok(reason)
    }

    fn log(&self, index: usize) {
        let trial = &self.study.trials[index];
        let values: String = trial.values.iter().map(|value| format!("  {value:9.3e}")).collect();
        let best = self.learner.best().map_or(String::new(), |best| format!("  best {:.6}", best.score));
        tracing::info!(
            "{:8.2} s  trial {index:3}{values}  {} {:.6}  {:8} after {:5} iterations{best}",
            trial.seconds,
            self.task.metric,
            trial.score,
            trial.status.name(),
            trial.iterations
        );
    }

    pub fn summary(&self) -> Vec<String> {
        let (task, trials) = (self.task, &self.study.trials);
        let count = |status: Status| trials.iter().filter(|trial| trial.status == status).count();
        let counts = Status::ALL.into_iter().filter(|&status| count(status) > 0);
        let counts: String = counts.map(|status| format!("{} {}, ", count(status), status.name())).collect();
        let mut lines = vec![format!(
            "trials: {counts}{} inner iterations",
            trials.iter().fold(0.0, |sum, trial| sum + trial.iterations)
        )];
        let Some(best) = self.learner.best() else { return lines };
        let error = best.error.map_or(String::new(), |error| format!(" +- {error:.1e}"));
        lines.push(format!("best {}: {:.6}{error}, in trial {}", task.metric, best.score, best.trial));
        for (range, &coordinate) in task.space.numbers.iter().zip(&best.point) {
            let note = if (0.005..=0.995).contains(&coordinate) { "" } else { "  # at the end of its range" };
            lines.push(format!("{} = {}{note}", range.key, short(range.value(coordinate))));
        }
        lines.extend(task.space.pattern.iter().map(|pattern| {
            let kept = file::kept(task, &best);
            format!(
                "{}: {} of {} entries kept",
                pattern.range.key,
                kept.iter().filter(|&&kept| kept).count(),
                kept.len()
            )
        }));
        lines
    }

    fn save(&self, reason: StopReason) -> Result<()> {
        let comm = &self.task.crew.world;
        let best = self.learner.best();
        self.output.replace(comm, |file| {
            let describe = |file: &hdf5::File| {
                write_header(file, self.config, self.identity, comm)?;
                let has_failed = reason.exit_status() == 0 && best.is_none();
                h5::set_text(file, "stop_reason", if has_failed { StopReason::NonFinite } else { reason }.name())?;
                file::write_trials(file, self.task, &self.study.trials)?;
                best.iter().try_for_each(|best| file::write_best(file, self.task, best))?;
                Ok(file.create_group("checkpoint")?)
            };
            self.learner.save(&Saver { group: comm.agree(file.map(describe).transpose())?, comm })
        })
    }

    pub fn restore(&mut self) -> Result<()> {
        let comm = self.task.crew.world.clone();
        let read = |file: hdf5::File| Ok((file::read_trials(&file, self.task)?, file.group("checkpoint")?));
        let group;
        (self.study.trials, group) = comm.agree(h5::open(&self.output.path).and_then(read))?;
        self.learner.restore(&Loader { group, comm }, &self.study.trials)
    }
}
