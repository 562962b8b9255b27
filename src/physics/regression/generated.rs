//! Built-in data, drawn from a known linear model.

use rand::RngExt;
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::dataset::Dataset;
use super::targets::{Labels, best};
use crate::formats::Array;
use crate::random::generator;
use crate::{Result, require};

const MAX_ENTRIES: usize = 1 << 28;
/// The correlation of neighbouring features, which makes the fit as ill-conditioned as real ones are.
const CORRELATION: f64 = 0.9;
/// Roughly the standard deviation of the true scores.
const SIGNAL: f64 = 3.0;

/// The `[problem.generated]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Generated {
    /// Rows to fit.
    pub rows: usize,
    /// Held-out rows.
    pub test_rows: usize,
    /// Columns of each row.
    pub features: usize,
    /// How many classes. 0 gives numbers with noise of standard deviation 1.
    pub classes: usize,
}

impl Default for Generated {
    fn default() -> Self {
        Self { rows: 20_000, test_rows: 5000, features: 100, classes: 0 }
    }
}

impl Generated {
    /// Training or held-out rows, from the same true weights.
    pub fn draw(&self, seed: u64, is_test: bool) -> Result<Dataset> {
        let (rows, outputs) = (if is_test { self.test_rows } else { self.rows }, self.classes.max(1));
        let entries = rows.max(outputs).saturating_mul(self.features);
        require!(rows > 0 && (1..=MAX_ENTRIES).contains(&entries), at "problem.generated", "must have from 1 to {MAX_ENTRIES} entries");
        require!(self.classes != 1 && self.classes <= 1000, at "problem.generated.classes", "must be 0, or from 2 to 1000");
        let (mut random, deviation) = (generator(seed, "weights", 0), SIGNAL / (self.features as f64).sqrt());
        let truth: Vec<_> =
            (0..outputs * self.features).map(|_| deviation * random.sample::<f64, _>(StandardNormal)).collect();
        let mut random = generator(seed, "rows", u64::from(is_test));
        let (mut values, mut labels) = (Vec::with_capacity(rows * self.features), Vec::new());
        for row in 0..rows {
            let mut value: f64 = random.sample(StandardNormal);
            for _ in 0..self.features {
                value =
                    CORRELATION * value + (1.0 - CORRELATION.powi(2)).sqrt() * random.sample::<f64, _>(StandardNormal);
                values.push(value);
            }
            let score =
                |weights: &[f64]| weights.iter().zip(&values[row * self.features..]).map(|(w, a)| w * a).sum::<f64>();
            labels.push(if self.classes == 0 {
                score(&truth) + random.sample::<f64, _>(StandardNormal)
            } else {
                // The largest score plus Gumbel noise is a draw from the softmax.
                let noisy =
                    truth.chunks(self.features).map(|weights| score(weights) - (-random.random::<f64>().ln()).ln());
                best(&noisy.collect::<Vec<_>>()) as f64
            });
        }
        let mut dataset = Dataset::dense(Array::from_values(&[rows, self.features], 1, values)?)?;
        dataset.labels = Some(Labels::Numbers(labels));
        Ok(dataset)
    }
}
