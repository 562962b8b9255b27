//! LIBSVM and SVMlight text: one row a line, as `label index:value index:value ...`.

use std::path::Path;

use super::sparse::{MAX_SIDE, Sparse};
use super::table::{lines, read_text};
use crate::error::InFile;
use crate::{Result, refuse, require};

pub struct Rows {
    /// Column j holds the entries of index j, so column 0 is empty in a file that counts from 1.
    pub matrix: Sparse,
    /// Empty if no line has one.
    pub labels: Vec<String>,
}

pub fn read(path: &Path) -> Result<Rows> {
    parse(&read_text(path)?).reading(path)
}

/// Whether the text's first lines hold `index:value` pairs.
pub fn resembles(text: &str) -> bool {
    let is_pair = |word: &str| word.split_once(':').is_some_and(|(index, _)| index.parse::<u64>().is_ok());
    lines(text).take(20).any(|(line, _)| !line.contains([',', ';']) && line.split_whitespace().any(is_pair))
}

pub fn parse(text: &str) -> Result<Rows> {
    let (mut matrix, mut labels) = (Sparse::new(0), Vec::new());
    for (line, number) in lines(text) {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace().peekable();
        if words.peek().is_none() {
            continue;
        }
        labels.extend(words.next_if(|word| !word.contains(':')).map(str::to_owned));
        require!(
            labels.is_empty() || labels.len() == matrix.rows() + 1,
            "line {number} and the lines above it do not all begin with a label"
        );
        let mut row = Vec::new();
        for word in words.filter(|word| !word.starts_with("qid:")) {
            let pair = word.split_once(':').map(|(index, value)| (index.parse::<usize>(), value.parse::<f64>()));
            let Some((Ok(index), Ok(value))) = pair else {
                refuse!("`{word}` on line {number} is not an index:value pair of LIBSVM, such as 3:0.5");
            };
            require!(value.is_finite(), "`{word}` on line {number} is not finite");
            require!(index < MAX_SIDE, "the index {index} on line {number} is past the limit of {MAX_SIDE}");
            matrix.columns = matrix.columns.max(index + 1);
            row.push((index, value));
        }
        row.sort_by_key(|entry| entry.0);
        if let Some([(index, _), _]) = row.array_windows().find(|[one, next]| one.0 == next.0) {
            refuse!("line {number} has the index {index} twice");
        }
        matrix.push_row(row);
    }
    require!(matrix.columns > 0, "it holds no index:value pairs; a table must have the extension .csv or .tsv");
    Ok(Rows { matrix, labels })
}
