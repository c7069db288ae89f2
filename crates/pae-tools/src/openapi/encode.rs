//! Spells values for a path, a query or a form, so that none can leave its place.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{
    body::BYTES,
    document::{fields, items},
    file::File,
    schema::has_type,
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// How a list or an object is spelt.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Style {
    /// `id=1&id=2`; an object as JSON.
    #[default]
    Repeated,
    /// The fields of an object, each under its own name.
    Spread,
    /// `id=1,2`, with this separator.
    Joined(char),
    /// `filter[state]=open`
    Brackets,
    Json,
}

impl Style {
    /// The style of a parameter or a form's field, from its declaration and its converted schema.
    pub(super) fn of(declared: &Value, schema: &Value) -> Self {
        let is_swagger_list = declared["type"] == "array";
        let name = declared["style"].as_str().or(declared["collectionFormat"].as_str());
        match name {
            _ if declared.get("content").is_some() => Self::Json,
            Some("deepObject") => Self::Brackets,
            Some("multi") => Self::Repeated,
            Some("spaceDelimited" | "pipeDelimited") if declared["explode"] == true => Self::Repeated,
            Some("spaceDelimited" | "ssv") => Self::Joined(' '),
            Some("pipeDelimited" | "pipes") => Self::Joined('|'),
            Some("tsv") => Self::Joined('\t'),
            _ if is_swagger_list || declared["explode"] == false => Self::Joined(','),
            // Only a declared object may add fields to the query.
            _ if declared["in"] == "query" && has_type(schema, "object") => Self::Spread,
            _ => Self::Repeated,
        }
    }

    /// The names and texts that stand for `value` in a query or a form. `null` has none.
    pub(super) fn pairs(self, name: &str, value: &Value) -> Vec<(String, String)> {
        match (self, value) {
            (_, Value::Null) => Vec::new(),
            (Self::Json, _) => vec![(name.into(), value.to_string())],
            (Self::Joined(separator), _) => vec![(name.into(), joined(value, separator))],
            (Self::Spread, Value::Object(_)) => {
                fields(value).flat_map(|(key, field)| Self::Repeated.pairs(key, field)).collect()
            }
            (Self::Brackets, Value::Object(_)) => {
                fields(value).flat_map(|(key, field)| self.pairs(&format!("{name}[{key}]"), field)).collect()
            }
            (Self::Brackets, Value::Array(list)) => {
                let indexed = list.iter().enumerate();
                indexed.flat_map(|(index, item)| self.pairs(&format!("{name}[{index}]"), item)).collect()
            }
            (_, Value::Array(list)) => list.iter().map(|item| (name.into(), text(item))).collect(),
            _ => vec![(name.into(), text(value))],
        }
    }

    /// The one text that stands for `value` in a path or a header.
    pub(super) fn single(self, value: &Value) -> String {
        match self {
            Self::Json => value.to_string(),
            Self::Joined(separator) => joined(value, separator),
            _ => joined(value, ','),
        }
    }
}

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        // A computed `5.0` is an integer to a schema, but not to a router.
        _ if value.is_f64() => value.as_f64().unwrap_or_default().to_string(),
        _ => value.to_string(),
    }
}

fn joined(value: &Value, separator: char) -> String {
    let parts: Vec<String> = match value {
        Value::Array(_) => items(value).iter().map(text).collect(),
        Value::Object(_) => fields(value).flat_map(|(key, field)| [key.into(), text(field)]).collect(),
        _ => return text(value),
    };
    parts.join(&separator.to_string())
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// `a=1&b=2`
pub(super) fn urlencoded(pairs: &[(String, String)]) -> String {
    let pairs = pairs.iter().map(|(name, text)| format!("{}={}", escape(name), escape(text)));
    pairs.collect::<Vec<_>>().join("&")
}

/// A `multipart/form-data` body, and its content type. The files come last, as some services need.
pub(super) fn multipart(pairs: &[(String, String)], files: &[(&str, File<'_>)]) -> (Vec<u8>, String) {
    use std::hash::{BuildHasher, RandomState};

    // Unpredictable, so that no value can hold it.
    let boundary = format!("pae-{:016x}", RandomState::new().hash_one(pairs));
    let quoted = |name: &str| {
        let escaped = name.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A");
        format!("\"{escaped}\"")
    };
    let mut body = Vec::new();
    let mut add = |name: &str, more: &str, content: &[u8]| {
        let head =
            format!("--{boundary}\r\nContent-Disposition: form-data; name={}{more}\r\n\r\n", quoted(name));
        body.extend([head.as_bytes(), content, b"\r\n"].concat());
    };
    pairs.iter().for_each(|(name, text)| add(name, "", text.as_bytes()));
    for (name, file) in files {
        let (file_name, media_type) = (quoted(file.name.unwrap_or(name)), file.media_type.unwrap_or(BYTES));
        add(name, &format!("; filename={file_name}\r\nContent-Type: {media_type}"), &file.content);
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    (body, format!("multipart/form-data; boundary={boundary}"))
}
