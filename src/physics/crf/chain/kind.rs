//! What a chain adds to a job, and the tagging of new sentences.

use std::ops::Range;
use std::rc::Rc;

use super::attributes::Attributes;
use super::chunks::Tally;
use super::inference::viterbi;
use super::operator::spread;
use super::{SHARED, Settings};
use crate::config::Config;
use crate::error::Blame;
use crate::field::{Data, Field};
use crate::formats::conll::Corpus;
use crate::loss::scale::ScaleRule;
use crate::parallel::Comm;
use crate::physics::regression::defaults::{suggest_l2, suggest_solver};
use crate::physics::regression::fit::{Applied, DATA, Predictions, everywhere, held_out, names};
use crate::physics::regression::matrix::Matrix;
use crate::physics::{Attachment, Contents, Fit, Kind, Model};
use crate::{Result, require};

/// The preconditioner only holds back attributes that are on more than about this fraction of the
/// tokens. A rare one's curvature is that of the l2 term, whatever its count.
const DAMPING: f64 = 0.2;

/// Sentences that are ready to be tagged.
pub struct Sentences {
    matrix: Matrix,
    lengths: Vec<usize>,
    /// Each token's label, if the corpus has them.
    truth: Option<Vec<String>>,
}

impl Sentences {
    pub fn new(corpus: &Corpus, sentences: Range<usize>, attributes: &mut Attributes, columns: usize) -> Self {
        let tokens = corpus.span(&sentences);
        Self {
            matrix: Matrix::from_sparse(attributes.extract(corpus, sentences.clone(), false)),
            lengths: corpus.lengths(sentences),
            truth: corpus.columns.get(columns).map(|labels| labels[tokens].to_vec()),
        }
    }

    /// Each token's label in its sentence's best labelling, and how those compare with the truth.
    fn tag<'a>(&self, weights: &[f64], places: &[u32], labels: &'a [String]) -> (Vec<&'a str>, Tally) {
        let (count, split) = (labels.len(), self.matrix.columns() * labels.len());
        let (mut table, mut scores) = (vec![0.0; split + count * count], vec![0.0; self.matrix.rows() * count]);
        spread(weights, places, &mut table);
        self.matrix.multiply(0..self.matrix.rows(), count, &table, &mut scores);
        let (mut tags, mut tally) = (Vec::new(), Tally::default());
        for len in &self.lengths {
            let start = tags.len();
            let path = viterbi(&scores[start * count..][..len * count], &table[split..], count);
            tags.extend(path.into_iter().map(|label| labels[label].as_str()));
            if let Some(truth) = &self.truth {
                tally.add(&tags[start..], &truth[start..][..*len].iter().map(String::as_str).collect::<Vec<_>>());
            }
        }
        (tags, tally)
    }
}

pub struct Chain {
    pub labels: Vec<String>,
    pub attributes: Vec<String>,
    pub places: Rc<[u32]>,
    /// This rank's share.
    pub test: Option<Sentences>,
}

impl Kind<f64> for Chain {
    fn suggest(&mut self, config: &Config, _: &mut Model<f64>, _: &Data<f64>) -> Result<ScaleRule> {
        suggest_l2(config, 2.0);
        suggest_solver(config, self.places.len(), Some(DAMPING));
        config.default("stop.passes", 1000.0);
        config.default("stop.tolerance", 1e-2);
        Ok(ScaleRule::default())
    }

    fn metrics(&mut self, x: &Field<f64>) -> Result<Vec<(String, f64)>> {
        let score = |test: &Sentences| test.tag(&everywhere(x), &self.places, &self.labels).1.scores(&x.grid().comm);
        Ok(self.test.as_ref().map(score).map_or(Vec::new(), held_out))
    }

    fn attachments(&mut self, _: &mut Model<f64>, _: Fit<'_, f64>, _: &Field<f64>) -> Result<Vec<Attachment>> {
        let places =
            Contents::Numbers(vec![self.places.len()], self.places.iter().map(|&place| place.into()).collect());
        let parts = [
            ("model/classes", Contents::Texts(self.labels.clone())),
            ("model/features", Contents::Texts(self.attributes.clone())),
            ("model/places", places),
        ];
        Ok(parts.map(|(name, contents)| Attachment { name: name.into(), contents }).into())
    }
}

/// Writes each token's line again, with the predicted label as a further column.
pub fn apply(result: &hdf5::File, config: &Config, weights: &[f64]) -> Result<Applied> {
    let mut settings: Settings = config.read_without("problem", &SHARED)?;
    let (labels, known) = (names(result, "model/classes"), names(result, "model/features"));
    let places = result.dataset("model/places").and_then(|places| places.read_raw::<u32>()).unwrap_or_default();
    let entries = (known.len() + labels.len()) * labels.len();
    let is_whole = places.len() == weights.len() && places.iter().all(|&place| (place as usize) < entries);
    require!(is_whole, "the result's /model does not match its solution");
    let corpus = settings.open(config, DATA[0], config.read("seed")?, true)?;
    let mut attributes = Attributes::new(&settings.templates, &settings.columns, known).at("problem.templates")?;
    let sentences = Sentences::new(&corpus, 0..corpus.sentences(), &mut attributes, settings.columns.len());
    let (tags, tally) = sentences.tag(weights, &places, &labels);
    let mut text = String::new();
    for sentence in 0..corpus.sentences() {
        for token in corpus.tokens(sentence) {
            corpus.columns.iter().for_each(|column| text.extend([&column[token], " "]));
            text.extend([tags[token], "\n"]);
        }
        text.push('\n');
    }
    let scores = if sentences.truth.is_some() { tally.scores(&Comm::solo()) } else { Vec::new() };
    Ok(Applied { predictions: Predictions::Text("txt", text.into_bytes()), scores })
}
