//! Showing a run's progress, and hearing the signals that stop it.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};

use crate::job::{History, Observer};
use crate::parallel::Comm;

/// The bar's length, as passes are fractions.
const TICKS: u64 = 10_000;

pub type Signalled = Arc<AtomicBool>;

/// From now on a signal asks for a checkpoint, and Ctrl-C after it ends the process at once.
pub fn catch_signals() -> Signalled {
    let signalled = Signalled::default();
    signal_hook::flag::register_conditional_shutdown(SIGINT, 130, signalled.clone()).expect("SIGINT can be caught");
    for signal in [SIGUSR1, SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, signalled.clone()).expect("these signals can be caught");
    }
    // Caught, a limit on a file's size fails the write with a message, and does not dump core.
    signal_hook::flag::register(SIGXFSZ, Signalled::default()).expect("SIGXFSZ can be caught");
    signalled
}

/// A bar on a terminal, and a plain line for each row of the history in a batch log.
pub struct Progress {
    wants_bar: bool,
    bar: Option<ProgressBar>,
    latest: String,
    signalled: Signalled,
}

impl Progress {
    pub fn new(comm: &Comm, signalled: Signalled) -> Self {
        Self {
            wants_bar: comm.is_root() && std::io::stderr().is_terminal(),
            bar: None,
            latest: String::new(),
            signalled,
        }
    }
}

impl Observer for Progress {
    fn stepped(&mut self, passes: f64, limit: f64) {
        if self.wants_bar {
            let style =
                || ProgressStyle::with_template("{elapsed:>4} {bar:20} {wide_msg}").expect("the template is valid");
            let bar = self
                .bar
                .get_or_insert_with(|| ProgressBar::new(TICKS).with_style(style()).with_message(self.latest.clone()));
            bar.set_position((passes / limit * TICKS as f64) as u64);
        }
    }

    fn recorded(&mut self, history: &History) {
        let last = |name: &str| history.last(name).filter(|value| !value.is_nan() || name == "objective");
        self.latest = format!(
            "pass {:6.1}  objective {:.6e}",
            last("passes").unwrap_or(0.0),
            last("objective").unwrap_or(f64::NAN)
        );
        for (name, _) in &history.columns {
            match (name.as_str(), last(name)) {
                ("iteration" | "passes" | "objective" | "seconds", _) | (_, None) => {}
                ("stage", Some(stage)) => self.latest += &format!("  stage {stage}"),
                (_, Some(value)) if name == "distance" || !(0.1..1000.0).contains(&value.abs()) => {
                    self.latest += &format!("  {name} {value:.2e}")
                }
                (_, Some(value)) => self.latest += &format!("  {name} {value:.4}"),
            }
        }
        match &self.bar {
            Some(bar) => bar.set_message(self.latest.clone()),
            None if !self.wants_bar => tracing::info!("{:8.2} s  {}", last("seconds").unwrap_or(0.0), self.latest),
            None => {}
        }
    }

    fn interrupts(&mut self) -> bool {
        self.signalled.load(Ordering::Relaxed)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
        if self.wants_bar && !self.latest.is_empty() {
            tracing::info!("{}", self.latest);
        }
    }
}
