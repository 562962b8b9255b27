//! CoNLL text: one token a line, in columns parted by blanks, with an empty line after each sentence.

use std::ops::Range;
use std::path::Path;

use super::table::{lines, read_text};
use crate::error::InFile;
use crate::{Result, require};

pub struct Corpus {
    /// Each column's cell for every token.
    pub columns: Vec<Vec<String>>,
    /// Each sentence's first token, and then the count of tokens.
    pub starts: Vec<usize>,
}

impl Corpus {
    pub fn sentences(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn tokens(&self, sentence: usize) -> Range<usize> {
        self.starts[sentence]..self.starts[sentence + 1]
    }

    /// The tokens of a run of sentences.
    pub fn span(&self, sentences: &Range<usize>) -> Range<usize> {
        self.starts[sentences.start]..self.starts[sentences.end]
    }

    /// The count of tokens in each of some sentences.
    pub fn lengths(&self, sentences: Range<usize>) -> Vec<usize> {
        sentences.map(|sentence| self.tokens(sentence).len()).collect()
    }
}

pub fn read(path: &Path) -> Result<Corpus> {
    parse(&read_text(path)?).reading(path)
}

/// `-DOCSTART-` lines are skipped. `#` starts no comment, as it is a token in the Penn Treebank.
pub fn parse(text: &str) -> Result<Corpus> {
    let (mut columns, mut starts, mut tokens) = (Vec::<Vec<String>>::new(), vec![0], 0);
    for (line, number) in lines(text).chain([("", 0)]) {
        let cells: Vec<_> = line.split_ascii_whitespace().collect();
        if line.trim().is_empty() || cells[0] == "-DOCSTART-" {
            starts.extend((starts.last() != Some(&tokens)).then_some(tokens));
            continue;
        }
        if tokens == 0 {
            columns.resize(cells.len(), Vec::new());
        }
        require!(
            cells.len() == columns.len(),
            "line {number} has {} columns, but the lines above have {}",
            cells.len(),
            columns.len()
        );
        columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell.to_owned()));
        tokens += 1;
    }
    require!(tokens > 0, "it holds no tokens");
    Ok(Corpus { columns, starts })
}
