//! What the kinds' defaults ask of a config, and the mild regulariser that they add to it.

use crate::config::Config;

impl Config {
    /// Whether a method or a gradient estimator is named, or has been chosen so far.
    pub fn names_solver(&self) -> bool {
        self.has("solver.method") || self.has("solver.gradient")
    }

    /// Whether the user named neither a solver nor a regulariser, and so gets a mild one.
    pub fn wants_mild_regulariser(&self) -> bool {
        !self.has("regulariser") && !self.names_solver()
    }

    /// The `kind` of each regulariser so far.
    pub fn regulariser_kinds(&self) -> Vec<String> {
        (0..).map_while(|index| self.word(&format!("regulariser.{index}.kind"))).collect()
    }

    /// Records the mild regulariser, and says so in the log.
    pub fn record_mild_regulariser(&self, kind: &str, weight: f64, noise: f64) {
        tracing::info!(
            "no solver or regulariser is named, so adding {kind} of weight {weight:.3e} for the estimated noise of {noise:.3e}; `regulariser = []` asks for none"
        );
        self.record("regulariser.0.kind", kind);
        self.record("regulariser.0.weight", weight);
    }
}
