//! What a CT config gets when it says nothing.

use crate::Result;
use crate::config::Config;
use crate::field::Data;
use crate::loss::scale::{ScaleRule, noise_along_rows};

/// The mild TV weight, in standard deviations of the noise that reaches one voxel's gradient.
const MILD_TV: f64 = 0.6;
/// Student-t gets less: under a heavy weight it is cheaper to call a sharp edge's rays outliers.
const MILD_TV_STUDENT_T: f64 = 0.3;

/// `column_norm` is the l2 norm of a typical voxel's weights over all the data.
pub fn suggest(config: &Config, data: &Data<f32>, bins: usize, column_norm: f64) -> Result<ScaleRule> {
    let noise = noise_along_rows(data.observed.local(), bins, &data.layout().comm);
    if config.wants_mild_regulariser() {
        let is_student_t = config.word("loss.kind").is_some_and(|loss| loss == "student-t");
        let factor = if is_student_t { MILD_TV_STUDENT_T } else { MILD_TV };
        config.record_mild_regulariser("tv", factor * noise * column_norm, noise);
        config.default("solution.lower", 0.0);
    }
    config.default("solution.initial", "fbp");
    Ok(ScaleRule { noise, ..ScaleRule::default() })
}
