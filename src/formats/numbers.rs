//! Text files of numbers, such as angle lists: one row a line.

use std::fmt::Write;
use std::path::Path;

use super::{Array, Image, table};
use crate::error::InFile;
use crate::{Error, Result, require};

pub fn open(path: &Path) -> Result<Array> {
    parse(&table::read_text(path)?).reading(path)
}

/// What spreadsheets and statistics programs write where a number is missing.
const MISSING: [&str; 12] =
    ["\"\"", "-", "na", "n/a", "null", "none", "#n/a", "#div/0!", "#name?", "#num!", "#ref!", "#value!"];

/// Blanks, commas or semicolons part the numbers. `#` starts a comment, and lines above the first
/// row that start with a word are titles.
pub fn parse(text: &str) -> Result<Array> {
    let (mut values, mut columns, mut rows, mut is_below_heading) = (Vec::new(), 0, 0, false);
    let text = text.replace("\r\n", "\n").replace('\u{2212}', "-");
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        // It would pass for a title or a comment, and the rows below would move up.
        let first = line.split([',', ';', '\t']).next().unwrap_or_default().trim();
        let is_missing = MISSING.iter().any(|mark| first.eq_ignore_ascii_case(mark));
        require!(
            !is_missing || (first == "\"\"" && line.trim() != first),
            "`{first}` on line {number} is not a number"
        );
        let line = line.split('#').next().unwrap_or_default();
        // Beside another separator, a comma between two digits is a decimal comma.
        let has_bare_comma =
            line.as_bytes().array_windows().any(|window| matches!(window, [b'0'..=b'9', b',', b'0'..=b'9']));
        let is_parted_otherwise = line.contains(';') || line.trim().contains('\t');
        require!(!(has_bare_comma && is_parted_otherwise), "line {number} has a decimal comma; write a point");
        let words = line.split(|c: char| c.is_whitespace() || ",;\"".contains(c)).filter(|word| !word.is_empty());
        let row: Vec<_> = words.map(|word| word.parse::<f64>().map_err(|_| word)).collect();
        let is_word = |word: &str| !word.trim_start_matches(['-', '+', '.', '(']).starts_with(char::is_numeric);
        match row.first() {
            None => continue,
            Some(Err(word)) if rows == 0 && is_word(word) => {
                let has_number = row.iter().any(Result::is_ok);
                require!(
                    !(has_number && is_below_heading),
                    "`{word}` on line {number} is not a number; if the line is a title, start it with #"
                );
                is_below_heading = !has_number;
                continue;
            }
            Some(_) => {}
        }
        require!(
            rows == 0 || row.len() == columns,
            "line {number} has {} numbers, but the lines above have {columns}",
            row.len()
        );
        (rows, columns) = (rows + 1, row.len());
        for value in row {
            values.push(value.map_err(|word| Error::input(format!("`{word}` on line {number} is not a number")))?);
        }
    }
    require!(rows > 0, "it holds no numbers");
    let shape = if rows == 1 || columns == 1 { vec![values.len()] } else { vec![rows, columns] };
    Array::from_values(&shape, 1, values)
}

pub fn write(path: &Path, image: &Image) -> Result<()> {
    let array = &image.array;
    require!(
        array.shape().len() <= 2 && array.components() == 1,
        "{} can hold only a real list or table",
        path.display()
    );
    let mut text = String::new();
    for row in 0..array.shape()[0] {
        let words: Vec<_> = array.read_plane::<f64>(row)?.iter().map(f64::to_string).collect();
        writeln!(text, "{}", words.join(" ")).writing(path)?;
    }
    std::fs::write(path, text).writing(path)
}
