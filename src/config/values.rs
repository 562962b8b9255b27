//! Forms of value that many keys share.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::Value;

use crate::{Result, require};

/// Refuses a number that is not finite and above zero.
pub fn positive(key: &str, value: f64) -> Result<f64> {
    require!(value > 0.0 && value.is_finite(), at key, "must be positive, not {value}");
    Ok(value)
}

/// A value, or `"auto"`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Auto<V> {
    #[default]
    Auto,
    Given(V),
}

impl<V> Auto<V> {
    pub fn given(self) -> Option<V> {
        match self {
            Self::Auto => None,
            Self::Given(value) => Some(value),
        }
    }
}

impl<V: Serialize> Serialize for Auto<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::Given(value) => value.serialize(serializer),
        }
    }
}

impl<'de, V: DeserializeOwned> Deserialize<'de> for Auto<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(word) if word == "auto" => Ok(Self::Auto),
            value => value
                .try_into()
                .map(Self::Given)
                .map_err(|error| D::Error::custom(format!("{} or \"auto\"", error.message()))),
        }
    }
}

impl<V: JsonSchema> JsonSchema for Auto<V> {
    fn schema_name() -> Cow<'static, str> {
        format!("Auto_{}", V::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<V>(), { "const": "auto" }] })
    }
}

/// One number for all axes, or one for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or a list with one for each axis")]
pub enum PerAxis {
    All(f64),
    Each(Vec<f64>),
}

impl PerAxis {
    pub fn expand(&self, key: &str, axes: usize) -> Result<Vec<f64>> {
        let values = match self {
            Self::All(value) => vec![*value; axes],
            Self::Each(values) => values.clone(),
        };
        require!(values.len() == axes, at key, "has {} entries for {axes} axes", values.len());
        require!(values.iter().all(|value| value.is_finite()), at key, "must be finite");
        Ok(values)
    }

    /// As [`PerAxis::expand`], for lengths.
    pub fn positive(&self, key: &str, axes: usize) -> Result<Vec<f64>> {
        self.expand(key, axes)?.into_iter().map(|value| positive(key, value)).collect()
    }
}

/// A length of time, written as `"90s"`, `"55m"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(title = "duration")]
pub struct Duration(pub std::time::Duration);

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        humantime::parse_duration(&text)
            .map(Self)
            .map_err(|_| format!("`{text}` is not a duration such as \"90s\", \"55m\" or \"1h 30m\""))
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        humantime::format_duration(duration.0).to_string()
    }
}
