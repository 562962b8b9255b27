//! When a long loop should checkpoint, and when it should stop.

use std::time::Instant;

use super::{Interval, Observer, Settings, StopReason};
use crate::parallel::{Comm, queue};

pub struct Clock {
    /// When `stop.wall_time` began.
    started: Instant,
    /// When the last checkpoint was, and at how many passes.
    saved: (Instant, f64),
    /// The longest that a turn of the loop, and a checkpoint, can be expected to take.
    pub turn_seconds: f64,
    pub save_seconds: f64,
    has_turned: bool,
}

impl Clock {
    pub fn new(started: Instant, passes: f64, save_seconds: f64) -> Self {
        Self { started, saved: (Instant::now(), passes), turn_seconds: 0.0, save_seconds, has_turned: false }
    }

    /// Notes a turn of the loop that has just ended.
    pub fn turned(&mut self, began: Instant) {
        (self.turn_seconds, self.has_turned) = (self.turn_seconds.max(began.elapsed().as_secs_f64()), true);
    }

    /// Starts the wait for the next checkpoint.
    pub fn restart(&mut self, passes: f64) {
        self.saved = (Instant::now(), passes);
    }

    /// Whether any rank wants to stop, or with `Running` to checkpoint. Each invocation gets one
    /// turn before the clock can stop it, so that a job that requeues itself moves on. Collective.
    pub fn interruption(
        &self,
        Settings { stop, output, .. }: &Settings,
        passes: f64,
        observer: &mut dyn Observer,
        comm: &Comm,
    ) -> Option<StopReason> {
        let own_left = stop.wall_time.map(|limit| limit.0.as_secs_f64() - self.started.elapsed().as_secs_f64());
        let needed = 2.0 * (self.turn_seconds + self.save_seconds);
        let is_checkpoint_due = match output.checkpoint_every {
            Interval::Time(interval) => self.saved.0.elapsed() >= interval.0,
            Interval::Passes(every) => passes >= self.saved.1 + every - 1e-6,
        };
        let wishes = [
            observer.interrupts(),
            self.has_turned && own_left.into_iter().chain(queue::seconds_left()).any(|left| left <= needed),
            self.has_turned && is_checkpoint_due,
        ];
        let first = wishes.iter().position(|&wish| wish).unwrap_or(wishes.len());
        [StopReason::Signal, StopReason::WallTime, StopReason::Running]
            .get(comm.gather_all(first).into_iter().min()?)
            .copied()
    }
}
