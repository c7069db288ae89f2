//! An operation's request body: which of its media types is sent, and how.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{
    document::{Document, Entry, fields},
    encode::{self, Style},
    parameter::Declared,
    schema::{Direction, Schemas, holds_file},
};

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

pub(super) struct Body {
    format: Format,
    media_type: String,
    /// The styles that the document gives to a form's fields.
    styles: HashMap<String, Style>,
}

/// From the most preferred to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Format {
    Json,
    Form,
    Multipart,
    Text,
}

impl Format {
    fn of(media_type: &str) -> Option<Self> {
        match essence(media_type).as_str() {
            FORM => Some(Self::Form),
            MULTIPART => Some(Self::Multipart),
            essence if is_json(essence) || essence.ends_with("/*") => Some(Self::Json),
            essence => essence.starts_with("text/").then_some(Self::Text),
        }
    }
}

/// A body, with the schema of the `body` parameter.
pub(super) struct Described {
    pub(super) body: Body,
    pub(super) schema: Value,
    pub(super) required: bool,
}

impl Body {
    /// The operation's body, if it takes one. `parameters` are those that Swagger puts in the body or in a form.
    pub(super) fn describe<'a>(
        document: &'a Document,
        entry: &Entry<'a>,
        parameters: &[Declared<'a>],
        schemas: &mut Schemas<'a>,
    ) -> Result<Option<Described>, String> {
        let mut consumes = document.media_types(entry.operation, "consumes");
        let described = if let Some(declared) = entry.operation.get("requestBody") {
            let declared = document.resolve(declared)?;
            let content = &declared["content"];
            let media_types: Vec<&str> = fields(content).map(|(media_type, _)| media_type).collect();
            if media_types.is_empty() {
                return Ok(None);
            }
            let mut body = Self::choose(&media_types)?;
            let media = &content[&body.media_type];
            let styles =
                fields(&media["encoding"]).map(|(name, how)| (name.into(), Style::of(how, &Value::Null)));
            body.styles = styles.collect();
            let schema = schemas.convert(&media["schema"], Direction::Request);
            Described { body, schema, required: declared["required"] == true }
        } else if let Some(whole) = parameters.iter().find(|parameter| parameter.place == "body") {
            if consumes.is_empty() {
                consumes.push("application/json");
            }
            Described {
                body: Self::choose(&consumes)?,
                schema: whole.schema(schemas),
                required: whole.required(),
            }
        } else if parameters.is_empty() {
            return Ok(None);
        } else {
            let is_multipart = consumes.contains(&MULTIPART) && !consumes.contains(&FORM);
            Self::choose(&[if is_multipart { MULTIPART } else { FORM }])?.of_fields(parameters, schemas)
        };
        match described.body.format {
            Format::Json => Ok(Some(described)),
            Format::Text => Ok(Some(Described { schema: json!({"type": "string"}), ..described })),
            _ if holds_file(&described.schema) => Err("it uploads a file".into()),
            _ => Ok(Some(described)),
        }
    }

    fn choose(media_types: &[&str]) -> Result<Self, String> {
        let known = media_types.iter().filter_map(|media_type| Some((Format::of(media_type)?, *media_type)));
        let (format, media_type) = known
            .min_by_key(|(format, _)| *format)
            .ok_or_else(|| format!("its body is {}, not JSON, a form or text", media_types.join(" or ")))?;
        Ok(Self { format, media_type: media_type.into(), styles: HashMap::new() })
    }

    fn of_fields<'a>(mut self, fields: &[Declared<'a>], schemas: &mut Schemas<'a>) -> Described {
        let mut properties = Map::new();
        for field in fields {
            let schema = field.schema(schemas);
            self.styles.insert(field.name.into(), Style::of(field.source, &schema));
            properties.insert(field.name.into(), schema);
        }
        let required: Vec<&str> =
            fields.iter().filter(|field| field.required()).map(|field| field.name).collect();
        Described { body: self, required: !required.is_empty(), schema: closed_object(properties, &required) }
    }

    /// What to send for a call that gives no `body`. Many services refuse an empty one where they take JSON.
    pub(super) fn empty(schema: &Value) -> Option<Value> {
        (schema.get("properties").is_some() && schema.get("required").is_none()).then(|| json!({}))
    }

    /// The text to send, and its content type.
    pub(super) fn encode(&self, value: &Value) -> Result<(String, String), String> {
        let pairs = || {
            let form = value.as_object().ok_or("`body` must be an object")?;
            let style = |name: &String| self.styles.get(name).copied().unwrap_or_default();
            Ok::<Vec<_>, String>(
                form.iter().flat_map(|(name, field)| style(name).pairs(name, field)).collect(),
            )
        };
        Ok(match self.format {
            Format::Json if self.media_type.contains('*') => (value.to_string(), "application/json".into()),
            Format::Json => (value.to_string(), self.media_type.clone()),
            Format::Form => (encode::urlencoded(&pairs()?), FORM.into()),
            Format::Multipart => encode::multipart(&pairs()?),
            Format::Text => (encode::text(value), self.media_type.clone()),
        })
    }
}

pub(super) fn closed_object(properties: Map<String, Value>, required: &[impl AsRef<str>]) -> Value {
    let mut schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
    schema["properties"] = properties.into();
    if !required.is_empty() {
        schema["required"] = required.iter().map(AsRef::as_ref).collect();
    }
    schema
}

/// A media type without its parameters.
pub(super) fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub(super) fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}
