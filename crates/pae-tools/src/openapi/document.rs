//! An OpenAPI or Swagger document as plain JSON: reading it, following its `$ref`s, and listing its operations.
//!
//! Real documents mix the versions' keywords and break their rules, so none is read into a typed model.

use encoding_rs::UTF_8;
use percent_encoding::percent_decode_str;
use reqwest::Method;
use serde_json::Value;

use super::yaml;

pub(super) const MAX_BYTES: usize = 64 << 20;
/// How many `$ref`s may lead to one another.
const MAX_HOPS: usize = 32;
const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];

pub(super) struct Document(Value);

/// One operation, as the document has it.
pub(super) struct Entry<'a> {
    pub(super) method: Method,
    pub(super) path: &'a str,
    /// The path item, whose parameters all its operations share.
    pub(super) item: &'a Value,
    pub(super) operation: &'a Value,
}

impl Entry<'_> {
    /// `GET /orders/{id}`
    pub(super) fn route(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.operation["operationId"].as_str()
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = &str> {
        strings(&self.operation["tags"])
    }
}

impl Document {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        // A byte order mark may name another encoding.
        let (text, _, malformed) = UTF_8.decode(bytes);
        if malformed {
            return Err("it is not UTF-8 text; save it as UTF-8".into());
        }
        let root = if text.trim_start().starts_with('{') {
            serde_json::from_str(&text).map_err(|error| format!("it is not valid JSON: {error}"))?
        } else {
            yaml::parse(&text).map_err(|error| format!("it is neither JSON nor valid YAML: {error}"))?
        };
        Self::new(root)
    }

    fn new(root: Value) -> Result<Self, String> {
        // In YAML, an unquoted `2.0` is a number.
        let version = |key: &str| root.get(key).map(|value| value.to_string().replace('"', ""));
        match version("openapi").or_else(|| version("swagger")) {
            Some(version) if !version.starts_with(['2', '3']) => {
                Err(format!("its version is {version:.20}; OpenAPI 3 and Swagger 2.0 are supported"))
            }
            Some(_) if root["paths"].is_object() => Ok(Self(root)),
            Some(_) => Err("it has no `paths`".into()),
            None => Err("it has no `openapi` or `swagger` key, so it is not an OpenAPI document".into()),
        }
    }

    pub(super) fn is_swagger(&self) -> bool {
        self.0.get("openapi").is_none()
    }

    /// The media types that a Swagger operation `consumes` or `produces`, or else the document's.
    pub(super) fn media_types<'a>(&'a self, operation: &'a Value, key: &str) -> Vec<&'a str> {
        strings(operation.get(key).unwrap_or(&self.0[key])).collect()
    }

    /// The path of the API, if the document gives it relative to whichever host serves it.
    pub(super) fn relative_server(&self) -> Option<&str> {
        let path = match self.0.get("host") {
            Some(_) => None,
            None => self.0["basePath"].as_str().or_else(|| self.0["servers"][0]["url"].as_str()),
        };
        path.filter(|path| path.starts_with('/') && !path.starts_with("//") && !path.contains('{'))
    }

    /// Each path, with its operations or the reason that they cannot be read.
    pub(super) fn paths(&self) -> impl Iterator<Item = (&str, Result<Vec<Entry<'_>>, String>)> {
        let paths = fields(&self.0["paths"]).filter(|(path, _)| !path.starts_with("x-"));
        paths.map(|(path, item)| {
            let entries = self.resolve(item).map(|item| {
                let operations = fields(item).filter(|(key, _)| METHODS.contains(key));
                let entries = operations.filter_map(|(method, operation)| {
                    Some(Entry { method: method.to_uppercase().parse().ok()?, path, item, operation })
                });
                entries.collect()
            });
            (path, entries)
        })
    }

    /// `value`, or what its `$ref` finally points to.
    pub(super) fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_HOPS {
            match value["$ref"].as_str() {
                Some(reference) => value = self.target(reference)?,
                None => return Ok(value),
            }
        }
        Err("its `$ref`s form a cycle".into())
    }

    /// What one `$ref` points to. Other files and addresses are never opened.
    pub(super) fn target(&self, reference: &str) -> Result<&Value, String> {
        let pointer = reference.strip_prefix('#').ok_or_else(|| {
            format!("`{reference:.200}` is outside the document; bundle the document into one file")
        })?;
        let pointer = percent_decode_str(pointer).decode_utf8_lossy();
        self.0.pointer(&pointer).ok_or_else(|| format!("`{reference:.200}` is not in the document"))
    }
}

/// The fields of `value`, if it is an object.
pub(super) fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, field)| (key.as_str(), field))
}

/// The items of `value`, if it is a list.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn strings(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}
