//! `KEY=VALUE` arguments.

use toml::{Table, Value};

use crate::{Result, refuse, require};

/// Keys of which a table takes only one, so that setting either removes the other.
const ALTERNATIVES: [(&str, &str); 2] = [("weight", "relative_weight"), ("relative_weight", "weight")];

/// A TOML value, or else a bare word.
pub fn parse_value(text: &str) -> Value {
    text.trim().parse().unwrap_or_else(|_| Value::String(text.to_owned()))
}

/// Parts a sweep's values at the commas outside brackets and quotes.
pub fn split_values(text: &str) -> Vec<&str> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let is_separator = |c: char| {
        match (quote, c) {
            (Some(open), _) if c == open && !escaped => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth -= 1,
            _ => {}
        }
        escaped = quote == Some('"') && c == '\\' && !escaped;
        c == ',' && depth == 0 && quote.is_none()
    };
    text.split(is_separator).collect()
}

/// Applies one override and returns its key.
pub(super) fn apply(root: &mut Value, item: &str) -> Result<String> {
    let Some((key, value)) = item.split_once('=') else {
        refuse!("`{item}` is not an override: write KEY=VALUE, as in stop.passes=50");
    };
    let key = key.trim();
    require!(!key.split('.').any(str::is_empty), "`{item}` has an empty key");
    *slot(root, key)? = parse_value(value);
    if let Some((table, name)) = key.rsplit_once('.') {
        for (_, other) in ALTERNATIVES.iter().filter(|(set, _)| *set == name) {
            remove(root, &format!("{table}.{other}"));
        }
    }
    Ok(key.to_owned())
}

/// The value at `key`, made if it is missing. A list grows by one entry at a time.
pub(super) fn slot<'a>(root: &'a mut Value, key: &str) -> Result<&'a mut Value> {
    let mut value = root;
    for step in key.split('.').filter(|step| !step.is_empty()) {
        let index = step.parse::<usize>();
        if index.is_ok() && value.as_table().is_some_and(Table::is_empty) {
            *value = Value::Array(Vec::new());
        }
        value = match (value, index) {
            (Value::Table(table), _) => table.entry(step).or_insert_with(|| Table::new().into()),
            (Value::Array(items), Ok(index)) => {
                require!(index <= items.len(), at key, "the list has only {} entries, counted from 0", items.len());
                if index == items.len() {
                    items.push(Table::new().into());
                }
                &mut items[index]
            }
            (Value::Array(_), _) => {
                refuse!(at key, "`{step}` stands where a list needs an entry's number, as in regulariser.0.weight")
            }
            (other, _) => refuse!(at key, "`{step}` cannot be set inside the value {other}"),
        };
    }
    Ok(value)
}

pub(super) fn remove(root: &mut Value, key: &str) {
    let (parent, name) = key.rsplit_once('.').unwrap_or(("", key));
    if super::find(root, key).is_some()
        && let Ok(Value::Table(table)) = slot(root, parent)
    {
        table.remove(name);
    }
}
