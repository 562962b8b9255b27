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

/// TOML has no null: a key is left out instead. Doc comments also lose their line breaks here.
fn fit_to_toml(schema: &mut Value) {
    let Some(object) = schema.as_object_mut() else { return };
    object.retain(|key, value| key != "format" && !value.is_null());
    if let Some(Value::String(text)) = object.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    for (key, value) in object {
        match (key.as_str(), value) {
            ("properties", Value::Object(keys)) => keys.values_mut().for_each(fit_to_toml),
            ("items" | "additionalProperties", inner) => fit_to_toml(inner),
            ("type" | "enum" | "anyOf" | "oneOf", Value::Array(choices)) => {
                choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
                choices.iter_mut().for_each(fit_to_toml);
            }
            _ => {}
        }
    }
    // What is left of an optional value is the value itself.
    if let Some([Value::Object(only)]) = schema["anyOf"].as_array().cloned().as_deref()
        && let Some(object) = schema.as_object_mut()
    {
        object.remove("anyOf");
        only.iter().for_each(|(key, value)| _ = object.entry(key).or_insert(value.clone()));
    }
}

impl Keys {
    pub fn of<S: JsonSchema>() -> Self {
        let settings = SchemaSettings::draft07().with(|settings| {
            (settings.inline_subschemas, settings.meta_schema) = (true, None);
        });
        let mut schema = settings.into_generator().into_root_schema_for::<S>();
        if schema.get("title").is_some_and(|title| *title == *S::schema_name()) {
            schema.remove("title");
        }
        let mut schema = schema.to_value();
        fit_to_toml(&mut schema);
        Self(schema)
    }

    /// Adds a key that is read apart from the struct.
    pub fn and(mut self, key: &str, Self(mut value): Self, description: &str) -> Self {
        value["description"] = description.into();
        self.insert(key, &value);
        self
    }

    /// A list of such tables.
    pub fn list(self) -> Self {
        Self(json!({ "type": "array", "items": self.0 }))
    }

    /// A table whose `key` chooses which other keys it takes: each choice's word, meaning and keys.
    pub fn chosen_by(key: &str, choices: Vec<(&str, &str, Self)>) -> Self {
        let choice = |(word, meaning, mut keys): (&str, &str, Self)| {
            keys.insert(key, &json!({ "const": word }));
            (keys.0["title"], keys.0["description"]) = (format!("{key} = \"{word}\"").into(), meaning.into());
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

    fn insert(&mut self, key: &str, value: &Value) {
        fn insert(table: &mut Value, key: &str, value: &Value) {
            match table.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) => choices.iter_mut().for_each(|choice| insert(choice, key, value)),
                None => table["properties"][key] = value.clone(),
            }
        }
        insert(&mut self.0, key, value);
    }
}
