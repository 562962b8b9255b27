//! The schema as Markdown tables.

use serde_json::{Map, Value};

use crate::config::{Keys, words};

const INTRODUCTION: &str = "# Config reference

Every key of a config. `make reference` writes this page from the settings structs, with `resolvent schema --markdown`.
[Commands and configs](config.md) has the objective, overrides, and the ways to write an [array](config.md#arrays). A duration is
written as `\"90s\"`, `\"55m\"` or `\"1h 30m\"`. A result's `config` attribute holds every default that its run took.
";

type Properties = Map<String, Value>;

pub fn markdown() -> String {
    let mut page = INTRODUCTION.to_owned();
    for (name, meaning, Keys(schema)) in super::tables() {
        let (heading, table) = match &schema["items"] {
            _ if schema["type"] == "object" => (format!("[{name}]"), &schema),
            Value::Null => (name.to_owned(), &schema),
            items => (format!("[[{name}]]"), items),
        };
        page += &section(2, &heading, meaning, table, &Properties::new());
    }
    page
}

/// The keys that a table takes whichever of its choices is made.
fn shared_keys(table: &Value) -> Properties {
    let Some(choices) = table["anyOf"].as_array() else {
        return table["properties"].as_object().cloned().unwrap_or_default();
    };
    let intersect = |mut shared: Properties, other: Properties| {
        shared.retain(|key, value| other.get(key) == Some(value));
        shared
    };
    choices.iter().map(shared_keys).reduce(intersect).unwrap_or_default()
}

/// A table, without the keys that are `shown` above it, and then each of its choices.
fn section(level: usize, heading: &str, meaning: &str, table: &Value, shown: &Properties) -> String {
    let (mut text, keys) = (format!("\n{} `{heading}`\n", "#".repeat(level)), shared_keys(table));
    if !meaning.is_empty() {
        text += &format!("\n{meaning}\n");
    }
    let own = keys.iter().filter(|(key, value)| !shown.contains_key(*key) && value["const"].is_null());
    let own: String = own.map(|(key, value)| rows(key, value, table)).collect();
    if !own.is_empty() {
        text += &format!("\n| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |\n{own}");
    }
    for choice in table["anyOf"].as_array().into_iter().flatten() {
        text += &section(level + 1, text_of(&choice["title"]), text_of(&choice["description"]), choice, &keys);
    }
    text
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The row of one key of `table`, and those of the keys inside it.
fn rows(key: &str, schema: &Value, table: &Value) -> String {
    let name = key.rsplit('.').next().unwrap_or(key);
    let default = match &schema["default"] {
        _ if table["required"].as_array().is_some_and(|keys| keys.contains(&name.into())) => "required".into(),
        Value::Null | Value::Object(_) => String::new(),
        empty if *empty == "" || empty.as_array().is_some_and(Vec::is_empty) => String::new(),
        value => format!("`{value}`"),
    };
    let mut forms = schema["anyOf"].as_array().into_iter().flatten().chain([schema]);
    let items = forms.find_map(|form| form.get("items"));
    let entry = items.unwrap_or(schema);
    let explained = words(entry).into_iter().filter(|(_, meaning)| !meaning.is_empty());
    let explained: String = explained.map(|(word, meaning)| format!("<br>`{word}`: {meaning}")).collect();
    let meaning = format!("{}{explained}", text_of(&schema["description"])).replace('|', "\\|");
    let inner =
        entry["properties"].as_object().into_iter().flatten().filter(|(_, value)| value["description"].is_string());
    let index = if items.is_some() { ".N" } else { "" };
    let inner: String = inner.map(|(name, value)| rows(&format!("{key}{index}.{name}"), value, entry)).collect();
    format!("| `{key}` | {} | {default} | {meaning} |\n{inner}", form(schema))
}

/// What a value looks like.
fn form(schema: &Value) -> String {
    let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    if let Some(title) = schema["title"].as_str() {
        return title.into();
    }
    if let Some(choices) = choices {
        let mut forms: Vec<_> = choices.iter().map(form).collect();
        forms.dedup();
        return forms.join(if schema["oneOf"].is_array() { ", " } else { " or " });
    }
    let words: Vec<_> = words(schema).iter().map(|(word, _)| format!("`{word}`")).collect();
    match text_of(schema["type"].get(0).unwrap_or(&schema["type"])) {
        _ if !words.is_empty() => words.join(", "),
        "array" => format!("list of {}", form(&schema["items"])),
        "object" => "table".into(),
        "string" => "text".into(),
        other => other.into(),
    }
}
