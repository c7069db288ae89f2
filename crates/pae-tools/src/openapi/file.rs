//! A file in a request. A plan gives its content, never a path, so an API's tools read nothing from the disk.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;
use serde_json::{Value, json};

use super::{body::is_json, document::items};

pub(super) struct File<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) media_type: Option<&'a str>,
    pub(super) content: Vec<u8>,
}

impl<'a> File<'a> {
    pub(super) fn schema() -> Value {
        let text = json!({"type": "string"});
        json!({
            "type": "object",
            "description": "A file, with either `text` or `base64`.",
            "properties": {"name": text, "media_type": text, "text": text, "base64": text},
            "additionalProperties": false,
        })
    }

    /// Reads the value of the parameter or field `key`.
    pub(super) fn read(key: &str, value: &'a Value) -> Result<Self, String> {
        let content = match (value["text"].as_str(), value["base64"].as_str()) {
            (Some(text), None) => text.into(),
            // Services that give base64 often break it into lines.
            (None, Some(encoded)) => BASE64_STANDARD
                .decode(encoded.replace(['\r', '\n'], ""))
                .map_err(|error| format!("`{key}.base64` is not base64: {error}"))?,
            _ => return Err(format!("`{key}` is a file, so give it either `text` or `base64`")),
        };
        let media_type = value["media_type"].as_str();
        if media_type.is_some_and(|media_type| HeaderValue::try_from(media_type).is_err()) {
            return Err(format!("`{key}.media_type` cannot hold a line break or a control character"));
        }
        Ok(Self { name: value["name"].as_str(), media_type, content })
    }
}

/// Whether a converted schema is that of a file's content.
pub(super) fn is_file(schema: &Value) -> bool {
    schema["format"] == "binary" || schema["contentMediaType"].as_str().is_some_and(|media| !is_json(media))
}

/// Puts [`File::schema`] in place of each file among a form's fields, and gives the names of those fields.
pub(super) fn declare_in_form(form: &mut Value) -> Vec<String> {
    let mut names: Vec<String> = inner_mut(form, "anyOf").flat_map(declare_in_form).collect();
    for (name, field) in form.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        names.extend(declare(field).then(|| name.clone()));
    }
    names
}

/// Likewise in one field, which may be a list of files, or a choice between a file and something else.
fn declare(field: &mut Value) -> bool {
    if is_file(field) {
        *field = File::schema();
        return true;
    }
    let in_choices = inner_mut(field, "anyOf").map(declare).filter(|found| *found).count() > 0;
    field.get_mut("items").is_some_and(declare) || in_choices
}

fn inner_mut<'a>(schema: &'a mut Value, keyword: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    schema.get_mut(keyword).and_then(Value::as_array_mut).into_iter().flatten()
}

/// The files in the value of a field that may hold some. There are none if it takes one of its other forms.
pub(super) fn given(value: &Value) -> &[Value] {
    let all = if value.is_array() { items(value) } else { std::slice::from_ref(value) };
    let keys = ["text", "base64", "name", "media_type"];
    let is_file = |value: &Value| {
        value.as_object().is_some_and(|fields| fields.keys().all(|key| keys.contains(&key.as_str())))
    };
    if all.iter().all(is_file) { all } else { &[] }
}
