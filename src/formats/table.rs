//! CSV and TSV as people and spreadsheets save them.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord};

use crate::error::InFile;
use crate::{Error, Result, refuse, require, text};

/// The rows that the separator and the columns' types are judged from.
const SAMPLE: usize = 200;

/// The text of a file, plain or gzipped, with every kind of line end as `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let text = text::decode(&super::inflated(path)?);
    require!(!text.contains('\0'), "{} holds a zero byte, so it is not text", path.display());
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// Each line, with its number.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> + Clone {
    text.lines().zip(1..)
}

pub struct Table {
    /// The header's cells, or else "1", "2" and so on. A column with no name has an empty one.
    pub names: Vec<String>,
    rows: Vec<Row>,
    has_decimal_comma: bool,
}

struct Row {
    cells: StringRecord,
    line: usize,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|&column| !self.cell(column).is_empty())
    }
}

/// The rows that are neither empty nor comments.
fn split(text: &str, separator: u8) -> impl Iterator<Item = Result<Row>> {
    let reader =
        ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let rows = reader.into_records().map(|record| {
        let cells = record.map_err(Error::input)?;
        // The position is that of the empty lines before the row.
        let skipped = |at: &csv::Position| text.bytes().skip(at.byte() as usize).take_while(|&b| b == b'\n').count();
        Ok(Row { line: cells.position().map_or(0, |at| at.line() as usize + skipped(at)), cells })
    });
    let is_comment = |row: &Row| row.cell(0).starts_with('#') && row.filled().count() == 1;
    rows.filter(move |row| !row.as_ref().is_ok_and(|row| row.filled().next().is_none() || is_comment(row)))
}

/// The first separator that is on most rows. Commas come last, as they may be decimal.
fn separator(text: &str) -> Option<u8> {
    b"\t;|,".iter().copied().find(|&separator| {
        let widths: Vec<_> = split(text, separator).take(SAMPLE).flatten().map(|row| row.cells.len()).collect();
        let parted = widths.iter().filter(|&&width| width > 1).count();
        2 * parted > widths.len() || (parted > 0 && widths.last() > Some(&1) && widths.len() < 8)
    })
}

fn parse_number(cell: &str, has_decimal_comma: bool) -> Option<f64> {
    let plain = || cell.replace('\u{2212}', "-").replace(',', if has_decimal_comma { "." } else { "," }).parse().ok();
    cell.parse().ok().or_else(plain).filter(|value: &f64| value.is_finite())
}

/// Whether a cell is a number in some spelling, such as `1,5`, `12 %` or `$3`.
fn looks_numeric(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && (parse_number(cell, true).is_some() || !cell.contains(char::is_alphabetic))
}

/// Commas are decimal if no number has a point, and one of them cannot be marking thousands.
fn has_decimal_comma(rows: &[Row]) -> bool {
    let numbers = |mark: char| {
        let cells = rows.iter().flat_map(|row| &row.cells).map(str::trim);
        cells.filter(move |cell| cell.contains(mark) && parse_number(cell, true).is_some())
    };
    let is_decimal = |cell: &str| {
        let (whole, fraction) = cell.trim_start_matches(['-', '+']).split_once(',').unwrap_or_default();
        fraction.len() != 3 || !(1..=3).contains(&whole.len()) || whole.starts_with('0')
    };
    numbers(',').any(is_decimal) && numbers('.').next().is_none()
}

/// `header` says whether the table has one; by default that is judged from its cells.
pub fn read(path: &Path, header: Option<bool>) -> Result<Table> {
    parse(&read_text(path)?, header).reading(path)
}

pub fn parse(text: &str, header: Option<bool>) -> Result<Table> {
    let mut rows: Vec<_> = match separator(text) {
        Some(separator) => split(text, separator).collect::<Result<_>>()?,
        None => {
            let row = |(line, number): (&str, usize)| Row { cells: line.split_whitespace().collect(), line: number };
            lines(text).map(row).filter(|row| !row.cells.is_empty() && !row.cell(0).starts_with('#')).collect()
        }
    };
    require!(!rows.is_empty(), "it holds no rows");
    let sample = &rows[rows.len() - rows.len().div_ceil(2).min(SAMPLE)..];
    let usual = |test: fn(&str) -> bool| -> Vec<usize> {
        let widest = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let count = |column: usize| sample.iter().filter(|row| test(row.cell(column))).count();
        (0..widest).filter(|&column| 2 * count(column) > sample.len()).collect()
    };
    let (used, numeric) = (usual(|cell| !cell.is_empty()), usual(looks_numeric));
    // An index column has no name, so a header may lack one cell.
    let is_wide = |row: &Row| row.filled().count() >= used.len().saturating_sub(1).max(used.len().min(2));
    let is_data = |row: &Row| {
        2 * numeric.iter().filter(|&&column| looks_numeric(row.cell(column))).count() >= numeric.len()
            && (is_wide(row) || parse_number(row.cell(0), true).is_some())
    };
    // pandas names unnamed columns 0, 1, 2 and so on, after an index column with no name.
    let is_numbering = |row: &Row| {
        let names: Vec<_> =
            (usize::from(row.cell(0).is_empty())..row.cells.len()).map(|column| row.cell(column)).collect();
        names.len() >= 3 && names.iter().enumerate().all(|(number, name)| *name == number.to_string())
    };
    let first_wide = rows.iter().position(is_wide).unwrap_or(0);
    let first_data = match header {
        None if is_numbering(&rows[0]) && rows.len() > 1 => 1,
        None if !numeric.is_empty() => rows.iter().position(is_data).unwrap_or(0),
        Some(false) => first_wide,
        _ => first_wide + 1,
    };
    let above: Vec<_> = rows.drain(..first_data).collect();
    require!(!rows.is_empty(), "it holds a header but no rows");
    let head = above.iter().find(|row| is_wide(row));
    // Of several wide rows the last is the header, if it is wider than the titles above it.
    let head = above
        .last()
        .filter(|last| {
            above.iter().all(|row| row.line == last.line || row.filled().count() < last.filled().count())
                && is_wide(last)
        })
        .or(head);
    if let Some((head, last)) = head.zip(above.last()).filter(|(head, last)| head.line != last.line) {
        refuse!(
            "line {} lies between the header, on line {}, and the first row of numbers; remove it",
            last.line,
            head.line
        );
    }
    let width = head.into_iter().flat_map(Row::filled).chain(used.last().copied()).max().map_or(0, |last| last + 1);
    if let Some(row) = rows.iter().find(|row| row.cells.len() < width || row.filled().any(|column| column >= width)) {
        refuse!("line {} has {} cells, but the table has {width} columns", row.line, row.cells.len());
    }
    let name = |column: usize| match head {
        Some(head) => head.cell(column).to_owned(),
        None if rows.iter().all(|row| row.cell(column).is_empty()) => String::new(),
        None => (column + 1).to_string(),
    };
    let names: Vec<_> = (0..width).map(name).collect();
    let mut seen = std::collections::HashSet::new();
    if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        refuse!("two columns are named `{name}`");
    }
    if let Some(row) = head.and_then(|head| rows.iter().find(|row| row.cells == head.cells)) {
        refuse!("line {} repeats the header", row.line);
    }
    Ok(Table { names, has_decimal_comma: has_decimal_comma(&rows), rows })
}

impl Table {
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The column of this name, or else of this name in another case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let exact = self.names.iter().position(|own| own == name);
        exact.or_else(|| self.names.iter().position(|own| own.eq_ignore_ascii_case(name)))
    }

    /// A cell, which must not be empty.
    pub fn word(&self, row: usize, column: usize) -> Result<&str> {
        let row = &self.rows[row];
        require!(!row.cell(column).is_empty(), "line {} has no value in column `{}`", row.line, self.names[column]);
        Ok(row.cell(column))
    }

    pub fn number(&self, row: usize, column: usize) -> Result<f64> {
        let cell = self.word(row, column)?;
        parse_number(cell, self.has_decimal_comma).ok_or_else(|| {
            let cause = match looks_numeric(cell) {
                true if cell.contains(',') => "has a comma that may mark thousands or decimals; write plain numbers",
                _ => "is not a number",
            };
            Error::input(format!(
                "`{cell}` on line {}, in column `{}`, {cause}",
                self.rows[row].line, self.names[column]
            ))
        })
    }

    /// Whether most of a column is numbers, so that anything else in it is a mistake.
    pub fn is_numeric(&self, column: usize) -> bool {
        2 * self.rows.iter().filter(|row| looks_numeric(row.cell(column))).count() > self.rows.len()
    }
}
