//! Chunks in IOB or IOBES labels, counted as the CoNLL shared tasks count them.

use crate::parallel::Comm;

/// The place in its chunk and the chunk's type, as in `B-NP`.
pub fn parts(label: &str) -> Option<(&str, &str)> {
    label.split_once('-').filter(|(place, _)| ["B", "I", "E", "S"].contains(place))
}

/// Each chunk's first and last token, and its type. An `I` that continues nothing begins a chunk.
fn chunks<'a>(labels: &[&'a str]) -> Vec<(usize, usize, &'a str)> {
    let (mut found, mut is_open) = (Vec::<(usize, usize, &str)>::new(), false);
    for (token, label) in labels.iter().enumerate() {
        match (parts(label), found.last_mut()) {
            (Some(("I" | "E", kind)), Some(last)) if is_open && last.2 == kind => last.1 = token,
            (Some((_, kind)), _) => found.push((token, token, kind)),
            (None, _) => {}
        }
        is_open = matches!(parts(label), Some(("B" | "I", _)));
    }
    found
}

/// Counts of right tokens, all tokens, right chunks, guessed chunks and true chunks.
#[derive(Default)]
pub struct Tally([f64; 5]);

impl Tally {
    pub fn add(&mut self, guess: &[&str], truth: &[&str]) {
        let (guessed, real) = (chunks(guess), chunks(truth));
        let right_tokens = guess.iter().zip(truth).filter(|(guess, truth)| guess == truth).count();
        let right_chunks = guessed.iter().filter(|chunk| real.binary_search(chunk).is_ok()).count();
        let counts = [right_tokens, truth.len(), right_chunks, guessed.len(), real.len()];
        self.0.iter_mut().zip(counts).for_each(|(total, count)| *total += count as f64);
    }

    /// The accuracy and, if there are chunks, their precision, recall and F1. Collective.
    pub fn scores(mut self, comm: &Comm) -> Vec<(String, f64)> {
        comm.sum_all(&mut self.0);
        let [right_tokens, tokens, right, guessed, real] = self.0;
        let scores = [
            ("accuracy", right_tokens / tokens),
            ("precision", right / guessed.max(1.0)),
            ("recall", right / real),
            ("f1", 2.0 * right / (guessed + real)),
        ];
        scores[..if real > 0.0 { 4 } else { 1 }].iter().map(|&(name, value)| (name.to_owned(), value)).collect()
    }
}
