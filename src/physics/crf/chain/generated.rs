//! Built-in sentences from a toy grammar, with noun phrases to find and unreliable tags.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::formats::conll::Corpus;
use crate::random::generator;
use crate::{Result, require};

const MAX_SENTENCES: usize = 1_000_000;
/// Tags, and the count of words that have each. Nouns and verbs share theirs.
const TAGS: [(&str, &str, f64); 5] =
    [("DT", "the", 4.0), ("JJ", "big", 300.0), ("NN", "run", 2000.0), ("VB", "run", 500.0), ("IN", "of", 12.0)];
const WRONG_TAGS: f64 = 0.15;

/// The `[problem.generated]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Generated {
    /// Sentences to fit.
    pub sentences: usize,
    /// Held-out sentences.
    pub test_sentences: usize,
}

impl Default for Generated {
    fn default() -> Self {
        Self { sentences: 2000, test_sentences: 500 }
    }
}

impl Generated {
    pub fn draw(&self, seed: u64, is_test: bool) -> Result<Corpus> {
        let count = if is_test { self.test_sentences } else { self.sentences };
        require!((1..=MAX_SENTENCES).contains(&count), at "problem.generated", "must have from 1 to {MAX_SENTENCES} sentences");
        let mut random = generator(seed, "sentences", u64::from(is_test));
        let mut corpus = Corpus { columns: vec![Vec::new(); 3], starts: vec![0] };
        for _ in 0..count {
            let mut tokens = Vec::new();
            for phrase in 0..random.random_range(2..6) {
                if phrase == 1 || (phrase > 1 && random.random_bool(0.8)) {
                    tokens.push((if phrase == 1 { 3 } else { 4 }, "O"));
                }
                let first = tokens.len();
                for (tag, repeats) in [0..2, 0..3, 1..3].into_iter().enumerate() {
                    tokens.extend(std::iter::repeat_n((tag, "I-NP"), random.random_range(repeats)));
                }
                tokens[first].1 = "B-NP";
            }
            for (tag, label) in tokens {
                let (_, stem, words) = TAGS[tag];
                // Zipf's law: the logarithm of a word's rank is uniform.
                let word = format!("{stem}{}", words.powf(random.random()) as usize);
                let tag = if random.random_bool(WRONG_TAGS) { random.random_range(0..TAGS.len()) } else { tag };
                corpus
                    .columns
                    .iter_mut()
                    .zip([&word, TAGS[tag].0, label])
                    .for_each(|(column, cell)| column.push(cell.into()));
            }
            corpus.starts.push(corpus.columns[0].len());
        }
        Ok(corpus)
    }
}
