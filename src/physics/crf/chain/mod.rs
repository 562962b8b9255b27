//! Linear-chain CRFs (Lafferty, McCallum and Pereira, 2001). A block is a run of sentences.

mod attributes;
mod chunks;
mod generated;
pub mod inference;
mod kind;
mod operator;

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::attributes::Attributes;
pub(super) use self::attributes::{default_columns, default_templates};
use self::inference::Likelihood;
pub(super) use self::kind::apply;
use self::kind::{Chain, Sentences};
use self::operator::Operator;
use super::SHARED;
use crate::config::Config;
use crate::error::Blame;
use crate::field::{Data, DataField, Grid};
use crate::formats::conll::{self, Corpus};
use crate::formats::sparse::Sparse;
use crate::parallel::share;
use crate::physics::regression::design::{Design, WithDiagonal};
use crate::physics::regression::fit::{DATA, GENERATED, TEST, cut, deal};
use crate::physics::regression::matrix::Matrix;
use crate::physics::{Model, Problem, Setup};
use crate::{Result, require};

/// The work on a token grows as the square of the count of labels.
const MAX_LABELS: usize = 1000;
/// The most entries in the table of attributes by labels.
const MAX_TABLE: usize = 1 << 30;

/// Which pairs of an attribute and a label, and of two labels, get a weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Pairs {
    /// Those in the training data.
    #[default]
    Seen,
    All,
}

/// The `[problem]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// A CoNLL file, with a token a line and its label last, or `"generated"`.
    pub data: String,
    /// Held-out sentences to score, in the same form.
    pub test: Option<String>,
    /// Names for the columns before the label: by default `word`, `tag`, `column3` and so on.
    pub columns: Vec<String>,
    /// The attributes of a token, such as `"word[0]"`, `"tag[-1] tag[0]"` and `"bias"`. A cell may end in
    /// `.lower`, `.shape`, `.prefix2` or `.suffix3`. A template that reaches outside the sentence gives
    /// nothing.
    pub templates: Vec<String>,
    /// The types of chunk to keep, such as `["NP"]`. Every other label becomes `O`.
    pub chunks: Option<Vec<String>>,
    /// Which pairs of an attribute and a label, and of two labels, get a weight.
    pub pairs: Pairs,
    /// Sentences in a block, the unit of sampling.
    pub block_sentences: Option<usize>,
    /// The size of the built-in data.
    pub generated: Option<generated::Generated>,
}

impl Settings {
    /// Reads the corpus at `key`. One that `is_new` has the columns that were fitted, perhaps with no label.
    fn open(&mut self, config: &Config, key: &str, seed: u64, is_new: bool) -> Result<Corpus> {
        let mut corpus = match config.read::<String>(key)?.as_str() {
            GENERATED => self.generated.get_or_insert_default().draw(seed, is_new)?,
            path => conll::read(&config.input(key, path)?).at(key)?,
        };
        let count = corpus.columns.len();
        if self.columns.is_empty() {
            require!(count > 1, at key, "has one column, but needs words and labels, with blanks between");
            self.columns = default_columns(count - 1);
        }
        let named = self.columns.len();
        require!(count == named + 1 || (is_new && count == named), at key, "has {count} columns, but problem.columns names {named} ({}) before the label", self.columns.join(", "));
        if let (Some(kinds), Some(labels)) = (&self.chunks, corpus.columns.get_mut(named)) {
            let is_kind = |label: &str, kind: &str| chunks::parts(label).is_some_and(|parts| parts.1 == kind);
            for kind in kinds.iter().filter(|_| !is_new) {
                require!(labels.iter().any(|label| is_kind(label, kind)), at "problem.chunks", "no label is like B-{kind}");
            }
            labels
                .iter_mut()
                .filter(|label| !kinds.iter().any(|kind| is_kind(label, kind)))
                .for_each(|label| *label = "O".into());
        }
        Ok(corpus)
    }
}

/// The places in the table of the transitions in some sentences, counted from its first transition.
fn transitions(
    corpus: &Corpus,
    sentences: Range<usize>,
    codes: &[usize],
    labels: usize,
) -> impl Iterator<Item = usize> {
    sentences.flat_map(move |sentence| {
        codes[corpus.tokens(sentence)].array_windows().map(move |[from, to]| from * labels + to)
    })
}

/// The places in the table that get a weight.
fn choose_places(pairs: Pairs, corpus: &Corpus, matrix: &Sparse, codes: &[usize], labels: usize) -> Rc<[u32]> {
    let mut is_used = vec![pairs == Pairs::All; (matrix.columns + labels) * labels];
    for (&[start, end], code) in matrix.starts.array_windows().zip(codes) {
        matrix.indices[start..end].iter().for_each(|&attribute| is_used[attribute as usize * labels + code] = true);
    }
    transitions(corpus, 0..corpus.sentences(), codes, labels)
        .for_each(|pair| is_used[matrix.columns * labels + pair] = true);
    (0..is_used.len() as u32).filter(|&place| is_used[place as usize]).collect()
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Problem<f64>> {
    let (config, comm) = (setup.config, setup.comm);
    let mut settings: Settings = config.read_without("problem", &SHARED)?;
    let corpus = comm.agree(settings.open(config, DATA[0], setup.seed, false))?;
    if !config.has("problem.templates") {
        settings.templates = default_templates(&settings.columns);
    }
    let mut attributes = Attributes::new(&settings.templates, &settings.columns, Vec::new()).at("problem.templates")?;
    let truth = &corpus.columns[settings.columns.len()];
    let names: Vec<_> = truth.iter().collect::<BTreeSet<_>>().into_iter().cloned().collect();
    let (labels, codes) =
        (names.len(), truth.iter().map(|label| names.partition_point(|name| name < label)).collect::<Vec<_>>());
    require!((2..=MAX_LABELS).contains(&labels), at DATA[0], "its last column has {labels} different labels, but a chain needs from 2 to {MAX_LABELS}");
    let whole = attributes.extract(&corpus, 0..corpus.sentences(), true);
    require!((1..MAX_TABLE / labels).contains(&whole.columns), at "problem.templates", "give {} attributes, but there must be from 1 to {}", whole.columns, MAX_TABLE / labels);
    let places = choose_places(settings.pairs, &corpus, &whole, &codes, labels);

    let blocks = cut(0..corpus.sentences(), &mut settings.block_sentences).at("problem.block_sentences")?;
    let layout =
        deal(setup, &blocks.iter().map(|block| (corpus.span(block).len() + labels) * labels).collect::<Vec<_>>())?;
    let (mut own, mut observed) = (Sparse::new(whole.columns), DataField::zeros(&layout));
    for block in layout.local_blocks() {
        let (marks, counts) = observed.block_mut(block).split_at_mut(corpus.span(&blocks[block]).len() * labels);
        for (token, marks) in corpus.span(&blocks[block]).zip(marks.chunks_exact_mut(labels)) {
            marks[codes[token]] = 1.0;
            own.indices.extend(&whole.indices[whole.starts[token]..whole.starts[token + 1]]);
            own.starts.push(own.indices.len());
        }
        transitions(&corpus, blocks[block].clone(), &codes, labels).for_each(|pair| counts[pair] += 1.0);
    }
    let mut read_test = || {
        let corpus = settings.open(config, TEST[0], setup.seed, true)?;
        require!(corpus.columns.len() > settings.columns.len(), at TEST[0], "has no column of labels to score against");
        let own = share(corpus.sentences(), comm.rank(), comm.size());
        Ok(Sentences::new(&corpus, own, &mut attributes, settings.columns.len()))
    };
    let test = comm.agree(config.has(TEST[0]).then(&mut read_test).transpose())?;
    config.record("problem", &settings);

    let (own_tokens, matrix) = (own.rows() as f64, Matrix::from_sparse(own));
    let bytes = matrix.bytes() + 3 * size_of::<f64>() * (whole.columns + labels) * labels;
    let design = Design::new(matrix, labels, false, &layout, labels * labels);
    // A transition counts as an attribute that every token has.
    let squares = design.diagonal();
    let diagonal = places.iter().map(|&place| squares.get(place as usize).copied().unwrap_or(own_tokens)).collect();
    let physics =
        WithDiagonal::new(diagonal, Operator::new(design, &layout, &places, [whole.columns, labels]), &layout);
    let mut problem =
        Problem::new(Model::new(physics, &Rc::new(Grid::new(&[places.len()], comm)), &layout), Data::new(observed));
    problem.description.summary = vec![format!(
        "linear-chain crf: {} sentences, {} tokens, {labels} labels, {} attributes",
        corpus.sentences(),
        codes.len(),
        whole.columns
    )];
    (problem.description.axes, problem.description.workspace_bytes) = (vec!["weight"], comm.max(bytes as f64) as usize);
    let lengths = blocks.into_iter().map(|block| corpus.lengths(block)).collect();
    problem.loss = Some(Box::new(Likelihood { labels, lengths }));
    problem.kind = Box::new(Chain { labels: names, attributes: attributes.names, places, test });
    Ok(problem)
}
