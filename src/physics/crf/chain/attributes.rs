//! Feature templates, and the attributes that they give each token.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::formats::conll::Corpus;
use crate::formats::sparse::Sparse;
use crate::{Error, Result, refuse, require};

pub fn default_columns(count: usize) -> Vec<String> {
    let name = |column: usize| ["word", "tag"].get(column).map_or(format!("column{}", column + 1), |&name| name.into());
    (0..count).map(name).collect()
}

/// Within two tokens: words and the pairs around this one, and other columns in runs of up to three.
pub fn default_templates(columns: &[String]) -> Vec<String> {
    let mut templates = Vec::new();
    for (column, name) in columns.iter().enumerate() {
        for len in 1..=if column == 0 { 2 } else { 3 } {
            let firsts = if (column, len) == (0, 2) { -1..=0 } else { -2..=3 - len };
            let run = |first: i32| (first..first + len).map(|at| format!("{name}[{at}]")).collect::<Vec<_>>().join(" ");
            templates.extend(firsts.map(run));
        }
    }
    templates
}

#[derive(Clone, Copy)]
enum View {
    Whole,
    Lower,
    Shape,
    Prefix(usize),
    Suffix(usize),
}

impl View {
    fn of(self, cell: &str) -> Cow<'_, str> {
        match self {
            Self::Whole => cell.into(),
            Self::Lower => cell.to_lowercase().into(),
            Self::Prefix(len) => cell[..cell.char_indices().nth(len).map_or(cell.len(), |(at, _)| at)].into(),
            Self::Suffix(len) => cell[cell.char_indices().nth_back(len - 1).map_or(0, |(at, _)| at)..].into(),
            Self::Shape => {
                let class = |c: char| match c {
                    _ if c.is_uppercase() => 'A',
                    _ if c.is_alphabetic() => 'a',
                    _ if c.is_numeric() => '0',
                    _ => c,
                };
                let mut classes: Vec<_> = cell.chars().map(class).collect();
                classes.dedup();
                classes.into_iter().collect::<String>().into()
            }
        }
    }
}

/// One cell near the token, such as `word[-1].suffix3`.
struct Part {
    column: usize,
    offset: isize,
    view: View,
}

impl Part {
    fn parse(text: &str, columns: &[String]) -> Result<Self> {
        let malformed = || {
            Error::input(format!(
                "`{text}` is not like word[-1], or word[0] and one of .lower, .shape, .prefix2 and .suffix3"
            ))
        };
        let (name, (offset, view)) =
            text.split_once('[').and_then(|(name, rest)| Some((name, rest.split_once(']')?))).ok_or_else(malformed)?;
        let Some(column) = columns.iter().position(|column| column == name) else {
            refuse!("`{text}` names no column; problem.columns are {}", columns.join(", "));
        };
        let len = |start: &str| view.strip_prefix(start)?.parse::<usize>().ok().filter(|&len| len > 0);
        let view = match view {
            "" => View::Whole,
            ".lower" => View::Lower,
            ".shape" => View::Shape,
            _ => len(".prefix").map(View::Prefix).or(len(".suffix").map(View::Suffix)).ok_or_else(malformed)?,
        };
        Ok(Self { column, offset: offset.parse::<i16>().map_err(|_| malformed())?.into(), view })
    }
}

/// For keys that are hashes already.
#[derive(Default)]
struct Unchanged(u64);

impl Hasher for Unchanged {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64(bytes);
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }
}

/// An attribute is a template with its cells filled in, and is named as in `tag[-1] tag[0]=DT NN`.
pub struct Attributes {
    templates: Vec<(String, Vec<Part>)>,
    pub names: Vec<String>,
    /// By the 64-bit hash of the name.
    indices: HashMap<u64, u32, BuildHasherDefault<Unchanged>>,
}

impl Attributes {
    /// A template is parts with blanks between, or `bias`, which every token has.
    pub fn new(templates: &[String], columns: &[String], names: Vec<String>) -> Result<Self> {
        require!(!templates.is_empty(), "must hold at least one template, such as \"word[0]\"");
        let mut parsed: Vec<(String, _)> = Vec::new();
        for text in templates {
            let words: Vec<_> = text.split_whitespace().collect();
            let name = words.join(" ") + "=";
            require!(
                !words.is_empty() && parsed.iter().all(|(other, _)| *other != name),
                "`{text}` is empty, or is there twice"
            );
            let parts = words.iter().filter(|&&word| word != "bias").map(|word| Part::parse(word, columns));
            parsed.push((name, parts.collect::<Result<_>>()?));
        }
        let indices = names.iter().zip(0..).map(|(name, index)| (xxh3_64(name.as_bytes()), index)).collect();
        Ok(Self { templates: parsed, names, indices })
    }

    /// A row of attributes for each token of some sentences, with no values. A template that reaches
    /// outside the sentence gives none. An attribute that is new is added if `learns`, and else dropped.
    pub fn extract(&mut self, corpus: &Corpus, sentences: Range<usize>, learns: bool) -> Sparse {
        let (mut matrix, mut name) = (Sparse::new(0), String::new());
        for tokens in sentences.map(|sentence| corpus.tokens(sentence)) {
            for token in tokens.clone() {
                let place = |part: &Part| token.wrapping_add_signed(part.offset);
                for (start, parts) in
                    self.templates.iter().filter(|(_, parts)| parts.iter().all(|part| tokens.contains(&place(part))))
                {
                    name.clone_from(start);
                    for (turn, part) in parts.iter().enumerate() {
                        name.extend((turn > 0).then_some(' '));
                        name.push_str(&part.view.of(&corpus.columns[part.column][place(part)]));
                    }
                    let key = xxh3_64(name.as_bytes());
                    matrix.indices.extend(match learns {
                        false => self.indices.get(&key).copied(),
                        true => Some(*self.indices.entry(key).or_insert_with(|| {
                            self.names.push(name.clone());
                            self.names.len() as u32 - 1
                        })),
                    });
                }
                matrix.starts.push(matrix.indices.len());
            }
        }
        Sparse { columns: self.names.len(), ..matrix }
    }
}
