//! What is predicted: numbers or classes, and how predictions of them are scored.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::loss::logistic::{Logistic, Multinomial, lower_rows, sigmoid, softmax};
use crate::loss::{Loss, LossKind};
use crate::parallel::Comm;
use crate::{Error, Result, refuse, require};

/// More classes than this are surely measurements.
const MAX_CLASSES: usize = 10_000;

#[derive(Clone)]
pub enum Labels {
    Numbers(Vec<f64>),
    Words(Vec<String>),
}

impl Labels {
    /// Numbers if all of the words are, so that `+1`, `1` and `1.0` are one label.
    pub fn from_words(words: Vec<String>) -> Result<Self> {
        let number = |word: &String| word.parse::<f64>().ok().filter(|value| value.is_finite());
        let numbers: Vec<_> = words.iter().filter_map(number).collect();
        match words.iter().position(|word| number(word).is_none()) {
            None => Ok(Self::Numbers(numbers)),
            Some(row) if 2 * numbers.len() > words.len() => {
                refuse!("the label `{}` of row {} is not a number, as most others are", words[row], row + 1)
            }
            Some(_) => Ok(Self::Words(words)),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Words(words) => words.len(),
        }
    }

    fn name(&self, row: usize) -> String {
        match self {
            // Adding zero turns -0 into 0.
            Self::Numbers(numbers) => (numbers[row] + 0.0).to_string(),
            Self::Words(words) => words[row].clone(),
        }
    }

    /// The distinct labels of some rows, in order.
    pub fn classes(&self, rows: Range<usize>) -> Vec<String> {
        match self {
            Self::Words(words) => words[rows].iter().collect::<BTreeSet<_>>().into_iter().cloned().collect(),
            Self::Numbers(numbers) => {
                let mut distinct = numbers[rows].to_vec();
                distinct.sort_by(f64::total_cmp);
                distinct.dedup();
                distinct.iter().map(|number| (number + 0.0).to_string()).collect()
            }
        }
    }
}

/// How scores stand for labels.
#[derive(Clone)]
pub enum Target {
    Number,
    /// One score: the log-odds of the second class.
    Binary(Vec<String>),
    /// A score for each class.
    Classes(Vec<String>),
}

impl Target {
    pub fn new(loss: LossKind, labels: &Labels, rows: Range<usize>) -> Result<Self> {
        if !matches!(loss, LossKind::Logistic | LossKind::Multinomial) {
            return Ok(Self::Number);
        }
        let classes = labels.classes(rows);
        let count = classes.len();
        require!(count > 1, at "loss.kind", "needs at least two classes, but every label is `{}`", classes[0]);
        let has_fractions =
            matches!(labels, Labels::Numbers(numbers) if numbers.iter().any(|number| number.fract() != 0.0));
        require!(count <= MAX_CLASSES && (count == 2 || !has_fractions), at "loss.kind", "needs classes, but the labels look like measurements, with {count} values");
        warn_of_lookalikes(&classes);
        if loss == LossKind::Multinomial {
            return Ok(Self::Classes(classes));
        }
        require!(count == 2, at "loss.kind", "logistic needs two classes, but there are {count} ({}); use multinomial", classes[..count.min(8)].join(", "));
        Ok(Self::Binary(classes))
    }

    pub fn classes(&self) -> &[String] {
        match self {
            Self::Number => &[],
            Self::Binary(classes) | Self::Classes(classes) => classes,
        }
    }

    pub fn outputs(&self) -> usize {
        if let Self::Classes(classes) = self { classes.len() } else { 1 }
    }

    pub fn loss(&self) -> Option<Box<dyn Loss<f64>>> {
        match self {
            Self::Number => None,
            Self::Binary(_) => Some(Box::new(Logistic)),
            Self::Classes(classes) => Some(Box::new(Multinomial { classes: classes.len() })),
        }
    }

    /// Each row's number, or the index of its class.
    pub fn encode(&self, labels: &Labels, rows: impl Iterator<Item = usize>) -> Result<Vec<f64>> {
        let classes = self.classes();
        let code = |row: usize| match (self, labels) {
            (Self::Number, Labels::Numbers(numbers)) => Ok(numbers[row]),
            (Self::Number, Labels::Words(words)) => {
                refuse!(
                    "labels such as `{}` are not numbers; use loss.kind = \"logistic\" or \"multinomial\"",
                    words[row]
                )
            }
            _ => {
                let name = labels.name(row);
                classes.iter().position(|class| *class == name).map(|class| class as f64).ok_or_else(|| {
                    let known = classes[..classes.len().min(12)].join(", ");
                    Error::input(format!(
                        "the label `{name}` of row {} is not one of the fitted classes: {known}",
                        row + 1
                    ))
                })
            }
        };
        rows.map(code).collect()
    }

    /// The observations that the loss takes, from [`Target::encode`]'s codes.
    pub fn observe(&self, codes: &[f64], observed: &mut [f64]) {
        let Self::Classes(classes) = self else { return observed.copy_from_slice(codes) };
        observed.chunks_exact_mut(classes.len()).zip(codes).for_each(|(row, &class)| row[class as usize] = 1.0);
    }

    /// Each class's probability, row by row.
    pub fn probabilities(&self, mut scores: Vec<f64>) -> Vec<f64> {
        if let Self::Binary(_) = self {
            return scores.iter().flat_map(|&score| [sigmoid(-score), sigmoid(score)]).collect();
        }
        softmax(&mut scores, self.outputs());
        scores
    }

    /// A residual for each row: its error, or the root of its log loss. The scores are overwritten with the
    /// derivative of the residuals' squares.
    pub fn residuals(&self, scores: &mut [f64], codes: &[f64]) -> Vec<f64> {
        let (probabilities, classes) = (self.probabilities(scores.to_vec()), self.classes().len());
        let residual = |(row, (scores, &code)): (usize, (&mut [f64], &f64))| {
            if let Self::Number = self {
                let error = scores[0] - code;
                scores[0] = 2.0 * error;
                return error;
            }
            let (own, first) = (&probabilities[row * classes..][..classes], classes - scores.len());
            for (class, score) in (first..).zip(scores) {
                *score = own[class] - f64::from(class == code as usize);
            }
            (-own[code as usize].clamp(f64::MIN_POSITIVE, 1.0).ln()).sqrt()
        };
        scores.chunks_mut(self.outputs()).zip(codes).enumerate().map(residual).collect()
    }

    /// Scores of predictions against their codes, over all ranks. Collective.
    pub fn judge(&self, mut scores: Vec<f64>, codes: &[f64], comm: &Comm) -> Vec<(String, f64)> {
        let rows = comm.sum(codes.len() as f64);
        let mean = |term: &dyn Fn(usize) -> f64| comm.sum((0..codes.len()).map(term).sum()) / rows;
        if let Self::Number = self {
            let centre = mean(&|row| codes[row]);
            let (square, spread) =
                (mean(&|row| (scores[row] - codes[row]).powi(2)), mean(&|row| (codes[row] - centre).powi(2)));
            let absolute = mean(&|row| (scores[row] - codes[row]).abs());
            return vec![
                ("rmse".into(), square.sqrt()),
                ("mae".into(), absolute),
                ("r2".into(), 1.0 - square / spread),
            ];
        }
        if let Self::Binary(_) = self {
            scores = scores.iter().flat_map(|&score| [0.0, score]).collect();
        }
        let classes = self.classes().len();
        lower_rows(&mut scores, classes);
        let own = |row: usize| &scores[row * classes..][..classes];
        let accuracy = mean(&|row| f64::from(best(own(row)) == codes[row] as usize));
        let loss =
            mean(&|row| own(row).iter().map(|score| score.exp()).sum::<f64>().ln() - own(row)[codes[row] as usize]);
        vec![("accuracy".into(), accuracy), ("log_loss".into(), loss)]
    }
}

/// Says so if two distinct words differ only in case or punctuation, as a slip in typing does.
pub fn warn_of_lookalikes(words: &[impl AsRef<str>]) {
    let mut seen = HashMap::new();
    for word in words.iter().map(AsRef::as_ref) {
        let folded = word.to_lowercase().replace(['.', '_', ' '], "");
        if let Some(other) = seen.insert(folded, word).filter(|_| word.contains(char::is_alphabetic)) {
            tracing::warn!("warning: `{other}` and `{word}` look alike, but are fitted as different values");
        }
    }
}

/// The place of the first largest value.
pub fn best(values: &[f64]) -> usize {
    (1..values.len()).fold(0, |best, i| if values[i] > values[best] { i } else { best })
}
