//! An operation's parameters: as the document declares them, and as a tool takes them.

use serde_json::Value;

use super::{
    document::{Document, Entry, fields, items},
    encode::Style,
    schema::{Direction, Schemas, brief},
};

/// A parameter of a tool, and where its value goes.
pub(super) struct Parameter {
    /// What plans call it: its `name`, unless that is taken.
    pub(super) key: String,
    pub(super) name: String,
    pub(super) place: Place,
    pub(super) style: Style,
    /// Whether it is a number or a boolean, which a link spells as text.
    pub(super) is_literal: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Path,
    Query,
    Header,
}

/// A parameter in the document.
pub(super) struct Declared<'a> {
    pub(super) name: &'a str,
    /// Its `in`.
    pub(super) place: &'a str,
    pub(super) source: &'a Value,
}

impl<'a> Declared<'a> {
    /// The parameters of the path item and of the operation, whose own replace the shared ones.
    pub(super) fn all(document: &'a Document, entry: &Entry<'a>) -> Result<Vec<Self>, String> {
        let mut all: Vec<Self> = Vec::new();
        for source in [entry.item, entry.operation].into_iter().flat_map(|owner| items(&owner["parameters"]))
        {
            let source = document.resolve(source)?;
            let (name, place) = source["name"]
                .as_str()
                .zip(source["in"].as_str())
                .ok_or("a parameter has no `name` or `in`")?;
            all.retain(|earlier| (earlier.name, earlier.place) != (name, place));
            all.push(Self { name, place, source });
        }
        Ok(all)
    }

    /// A placeholder of the path that the document forgot to declare.
    pub(super) fn implied(name: &'a str) -> Self {
        Self { name, place: "path", source: &Value::Null }
    }

    pub(super) fn required(&self) -> bool {
        self.place == "path" || self.source["required"] == true
    }

    pub(super) fn schema(&self, schemas: &mut Schemas<'a>) -> Value {
        let in_content = fields(&self.source["content"]).next().map(|(_, media)| &media["schema"]);
        // Swagger writes a schema's keywords on the parameter itself.
        let source = self.source.get("schema").or(in_content).unwrap_or(self.source);
        let mut schema = schemas.convert(source, Direction::Request);
        if let Some(description) = self.source["description"].as_str().and_then(brief) {
            schema["description"] = description;
        }
        schema
    }
}

/// The names between braces in a path.
pub(super) fn placeholders(path: &str) -> impl Iterator<Item = &str> {
    path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}
