//! JSON Schemas derived from Rust types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use crate::schema::Validator;

/// The schema of the JSON that `T` is read from, in the form that pae gives to models and to the checker.
pub fn schema_of<T: JsonSchema>() -> Value {
    derive::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

pub(super) fn output_schema_of<T: JsonSchema>() -> Value {
    derive::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn derive<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    let mut schema = schema.to_value();
    close(&mut schema);
    schema
}

/// A struct has no fields but its own. Saying so lets the checker catch a misspelt parameter or path.
///
/// A schema that is one part of an object, as with `#[serde(flatten)]`, must stay open.
fn close(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let is_struct = keywords.contains_key("properties");
    let parts =
        ["additionalProperties", "unevaluatedProperties", "patternProperties", "allOf", "anyOf", "oneOf"];
    if is_struct && !parts.iter().chain(&["$ref"]).any(|part| keywords.contains_key(*part)) {
        keywords.insert("additionalProperties".into(), false.into());
    }
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(close),
            ("anyOf" | "oneOf", Value::Array(choices)) if !is_struct => choices.iter_mut().for_each(close),
            ("items" | "additionalProperties", inner) => close(inner),
            _ => {}
        }
    }
}

/// Reads a JSON Schema that is given as an object or as JSON text, and refuses one that is invalid.
pub(super) fn schema_or_its_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Value>, D::Error> {
    let schema = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) => serde_json::from_str(&text)
            .map_err(|e| D::Error::custom(format!("the schema is not JSON: {e}")))?,
        schema => schema,
    };
    Validator::compile(&schema).map_err(|e| D::Error::custom(format!("the schema is invalid: {e}")))?;
    Ok(Some(schema))
}
