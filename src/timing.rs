//! Where a rank's time goes, for `/timing`.

use std::cell::RefCell;
use std::time::Instant;

/// Phases do not overlap: time counts toward the innermost one, except that everything inside
/// set-up, monitoring or a checkpoint counts toward those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Setup,
    Monitoring,
    Checkpoint,
    Solver,
    Physics,
    Communication,
    Regulariser,
}

impl Phase {
    pub const NAMES: [&str; 7] =
        ["setup", "monitoring", "checkpoint", "solver", "physics", "communication", "regulariser"];

    fn absorbs_inner(self) -> bool {
        matches!(self, Self::Setup | Self::Monitoring | Self::Checkpoint)
    }
}

/// What is counted for each phase.
pub const COLUMNS: [&str; 4] = ["seconds", "calls", "messages", "bytes"];

/// The [`COLUMNS`] for each phase, in the order of [`Phase::NAMES`].
pub type Table = [[f64; COLUMNS.len()]; Phase::NAMES.len()];

#[derive(Default)]
struct Clock {
    table: Table,
    running: Option<(Phase, Instant)>,
}

impl Clock {
    /// Charges the running phase, starts `next`, and returns the one that was running.
    fn switch(&mut self, next: Option<Phase>) -> Option<Phase> {
        let now = Instant::now();
        let (phase, since) = std::mem::replace(&mut self.running, next.map(|phase| (phase, now)))?;
        self.table[phase as usize][0] += (now - since).as_secs_f64();
        Some(phase)
    }
}

thread_local!(static CLOCK: RefCell<Clock> = RefCell::default());

pub fn time<R>(phase: Phase, work: impl FnOnce() -> R) -> R {
    if CLOCK.with_borrow(|clock| clock.running.is_some_and(|(outer, _)| outer.absorbs_inner())) {
        return work();
    }
    let outer = CLOCK.with_borrow_mut(|clock| {
        clock.table[phase as usize][1] += 1.0;
        clock.switch(Some(phase))
    });
    let result = work();
    CLOCK.with_borrow_mut(|clock| clock.switch(outer));
    result
}

/// Counts traffic between this rank and others toward the running phase.
pub fn count_traffic(messages: u32, bytes: usize) {
    CLOCK.with_borrow_mut(|clock| {
        if let Some((phase, _)) = clock.running {
            let [_, _, all_messages, all_bytes] = &mut clock.table[phase as usize];
            (*all_messages, *all_bytes) = (*all_messages + f64::from(messages), *all_bytes + bytes as f64);
        }
    });
}

/// What has been timed on this thread since the last call.
pub fn take() -> Table {
    CLOCK.with_borrow_mut(|clock| std::mem::take(&mut clock.table))
}
