//! The JSON Schema of a table, made from its settings struct. A field's doc comment is its entry in
//! the config reference and its hint in an editor, so it is written for users.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The keys that a table takes.
#[derive(Clone, Debug)]
pub struct Keys(pub Value);

/// Each word that an enum's schema allows, with its doc comment.
pub fn words(schema: &Value) -> Vec<(&str, &str)> {
    let parts = ["oneOf", "anyOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let listed = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).map(|word| (word, ""));
    let single = schema["const"].as_str().map(|word| (word, schema["description"].as_str().unwrap_or_default()));
    listed.chain(single).chain(parts.flat_map(words)).collect()
}

impl Keys {
    pub fn of<S: JsonSchema>() -> Self {
        let settings = SchemaSettings::draft07().with(|settings| {
            (settings.inline_subschemas, settings.meta_schema) = (true, None);
        });
        let mut schema = settings.into_generator().into_root_schema_for::<S>();
        schema.remove("title");
        Self(schema.to_value())
    }

    /// Adds a key that is read apart from the struct.
    pub fn and(mut self, key: &str, Self(mut value): Self, description: &str) -> Self {
        value["description"] = description.into();
        self.0["properties"][key] = value;
        self
    }

    /// A table whose `key` chooses which other keys it takes: each choice's word, meaning and keys.
    pub fn chosen_by(key: &str, choices: Vec<(&str, &str, Self)>) -> Self {
        let choice = |(word, meaning, mut keys): (&str, &str, Self)| {
            keys.add_choice(key, word, meaning);
            keys.0
        };
        Self(json!({ "type": "object", "anyOf": choices.into_iter().map(choice).collect::<Vec<_>>() }))
    }

    /// As [`Keys::chosen_by`], with a choice for each variant of an enum.
    pub fn for_each<E: JsonSchema + DeserializeOwned>(key: &str, keys: fn(E) -> Self) -> Self {
        let Self(variants) = Self::of::<E>();
        let variant = |word: &str| serde_json::from_value(word.into()).expect("an enum's schema lists its own words");
        Self::chosen_by(
            key,
            words(&variants).into_iter().map(|(word, meaning)| (word, meaning, keys(variant(word)))).collect(),
        )
    }

    fn add_choice(&mut self, key: &str, word: &str, meaning: &str) {
        self.0["title"] = format!("{key} = \"{word}\"").into();
        let choice = json!({ "const": word, "description": meaning });
        match self.0.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(inner) => inner.iter_mut().for_each(|table| table["properties"][key] = choice.clone()),
            None => self.0["properties"][key] = choice,
        }
    }
}
