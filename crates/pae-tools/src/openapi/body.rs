//! An operation's request body: which of its media types is sent, and how.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{
    document::{Document, Entry, fields},
    encode::{self, Style},
    file::{self, File},
    parameter::Declared,
    schema::{Direction, Schemas},
};

pub(super) const BYTES: &str = "application/octet-stream";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

pub(super) struct Body {
    format: Format,
    media_type: String,
    /// The styles that the document gives to a form's fields.
    styles: HashMap<String, Style>,
    /// The fields of a form that may hold files.
    file_fields: Vec<String>,
}

/// From the most preferred to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Format {
    Json,
    Form,
    Multipart,
    Text,
    File,
}

impl Format {
    fn of(media_type: &str) -> Option<Self> {
        match essence(media_type).as_str() {
            FORM => Some(Self::Form),
            MULTIPART => Some(Self::Multipart),
            "*/*" | "application/*" => Some(Self::Json),
            essence if is_json(essence) => Some(Self::Json),
            essence if is_text(essence) => Some(Self::Text),
            // Its boundary would have to be in the content type.
            essence if essence.starts_with("multipart/") => None,
            _ => Some(Self::File),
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
        let mut described = if let Some(declared) = entry.operation.get("requestBody") {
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
        let Described { body, schema, .. } = &mut described;
        match body.format {
            Format::Form | Format::Multipart => body.file_fields = file::declare_in_form(schema),
            Format::Json if !file::is_file(schema) => {}
            Format::Text => *schema = json!({"type": "string"}),
            Format::Json | Format::File => (body.format, *schema) = (Format::File, File::schema()),
        }
        Ok(Some(described))
    }

    fn choose(media_types: &[&str]) -> Result<Self, String> {
        let known = media_types.iter().filter_map(|media_type| Some((Format::of(media_type)?, *media_type)));
        let (format, media_type) = known
            .min_by_key(|(format, _)| *format)
            .ok_or_else(|| format!("its body is {}, which pae cannot write", media_types.join(" or ")))?;
        Ok(Self { format, media_type: media_type.into(), styles: HashMap::new(), file_fields: Vec::new() })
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
    pub(super) fn empty(&self, schema: &Value) -> Option<Value> {
        let has_fields = self.format != Format::File && schema.get("properties").is_some();
        (has_fields && schema.get("required").is_none()).then(|| json!({}))
    }

    /// The bytes to send, and their content type.
    pub(super) fn encode(&self, value: &Value) -> Result<(Vec<u8>, String), String> {
        let media_type =
            |usual: &str| if self.media_type.contains('*') { usual.into() } else { self.media_type.clone() };
        Ok(match self.format {
            Format::Json => (value.to_string().into(), media_type("application/json")),
            Format::Text => (encode::text(value).into(), media_type("text/plain")),
            Format::File => {
                let file = File::read("body", value)?;
                (file.content, file.media_type.map_or_else(|| media_type(BYTES), String::from))
            }
            Format::Form | Format::Multipart => self.encode_form(value)?,
        })
    }

    fn encode_form(&self, value: &Value) -> Result<(Vec<u8>, String), String> {
        let (mut pairs, mut files) = (Vec::new(), Vec::new());
        for (name, field) in value.as_object().ok_or("`body` must be an object")? {
            let given = if self.file_fields.contains(name) { file::given(field) } else { &[] };
            if given.is_empty() {
                pairs.extend(self.styles.get(name).copied().unwrap_or_default().pairs(name, field));
            }
            for file in given {
                files.push((name.as_str(), File::read(&format!("body.{name}"), file)?));
            }
        }
        Ok(if self.format == Format::Multipart || !files.is_empty() {
            encode::multipart(&pairs, &files)
        } else {
            (encode::urlencoded(&pairs).into(), FORM.into())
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

fn is_text(essence: &str) -> bool {
    let ends = ["/xml", "+xml", "yaml", "ndjson", "jsonl", "/graphql", "/sql", "/sdp"];
    essence.starts_with("text/") || ends.iter().any(|end| essence.ends_with(end))
}

pub(super) fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}
