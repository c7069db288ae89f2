//! References, and JSON that holds them.

mod condition;
mod json_text;
mod path;
mod reader;
mod reference;
#[cfg(test)]
mod tests;

use std::{fmt::Write, sync::Arc};

pub(crate) use self::{
    condition::Condition,
    json_text::Layout,
    path::selector_of,
    reader::{Miss, Reader, item_at},
    reference::{Malformed, Reference, Setting, Source, split_name},
};
use serde_json::Value;

use crate::{
    MAX_RESULT_BYTES,
    value::{limit_passed, place::Place, size_up_to},
};

/// Evaluates JSONPath queries. It must be pure: a resume evaluates the same paths again.
pub trait Resolver: Send + Sync {
    /// The values that `path`, a whole RFC 9535 query starting with `$`, selects in `root`.
    fn query(&self, path: &str, root: &Value) -> Result<Vec<Value>, String>;
}

/// JSON with its references parsed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    /// Holds no reference at any depth; escapes are already undone.
    Literal(Arc<Value>),
    /// A string that is exactly one reference.
    Reference(Reference),
    /// A string with references among its text.
    Text(Vec<Piece>),
    List(Vec<Expr>),
    Object(Vec<(String, Expr)>),
    /// What could not be read. It lets the checker go on, and is never part of a plan.
    Unreadable,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Plain(String),
    Reference(Reference),
}

type Lookup<'a> = dyn FnMut(&Reference) -> Result<Arc<Value>, String> + 'a;
type Complain<'a> = dyn FnMut(&Place<'_>, Malformed<'_>) + 'a;

impl Expr {
    /// Finds the references in the strings of `value`, whose nesting the caller has bounded. Keys stay as they are.
    pub(crate) fn parse(value: &Value, place: &Place<'_>, complain: &mut Complain<'_>) -> Self {
        if !has_marker(value) {
            return Self::Literal(Arc::new(value.clone()));
        }
        let parsed = match value {
            Value::String(text) => return Self::parse_text(text, place, complain),
            Value::Array(items) => {
                let parse = |(index, item)| Self::parse(item, &Place::Index(place, index), complain);
                Self::List(items.iter().enumerate().map(parse).collect())
            }
            _ => {
                let fields = value.as_object().into_iter().flatten();
                let parse = |(key, field): (&String, _)| {
                    (key.clone(), Self::parse(field, &Place::Field(place, key), complain))
                };
                Self::Object(fields.map(parse).collect())
            }
        };
        // If every marker was an escape, no lookup is made and this is a literal after all.
        let only_literals = match &parsed {
            Self::List(items) => items.iter().all(Self::is_literal),
            Self::Object(fields) => fields.iter().all(|(_, field)| field.is_literal()),
            _ => false,
        };
        let folded = only_literals.then(|| parsed.evaluate(&mut |_| Err(String::new())).ok());
        folded.flatten().map_or(parsed, Self::Literal)
    }

    pub(crate) fn parse_text(mut text: &str, place: &Place<'_>, complain: &mut Complain<'_>) -> Self {
        let (mut pieces, mut plain, mut readable) = (Vec::new(), String::new(), true);
        while let Some(start) = text.find("${") {
            plain.push_str(&text[..start]);
            if text[..start].ends_with('$') {
                plain.push('{');
                text = &text[start + 2..];
                continue;
            }
            let reference;
            (reference, text) = Reference::parse(&text[start..], Setting::Plan);
            match reference {
                Ok(reference) if readable && pieces.is_empty() && plain.is_empty() && text.is_empty() => {
                    return Self::Reference(reference);
                }
                Ok(reference) => {
                    pieces.extend([Piece::Plain(std::mem::take(&mut plain)), Piece::Reference(reference)]);
                }
                Err(malformed) => {
                    readable = false;
                    complain(place, malformed);
                }
            }
        }
        plain.push_str(text);
        match (pieces.is_empty(), readable) {
            (true, true) => Self::Literal(Arc::new(plain.into())),
            (true, false) => Self::Unreadable,
            (false, _) => {
                pieces.push(Piece::Plain(plain));
                Self::Text(pieces)
            }
        }
    }

    fn is_literal(&self) -> bool {
        matches!(self, Self::Literal(_))
    }

    /// What gives the field `name` of an object: the whole expression, unless it spells the fields out.
    pub(crate) fn field(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Object(fields) => fields.iter().find(|(key, _)| key == name).map(|(_, field)| field),
            Self::Literal(value) => value.get(name).map(|_| self),
            whole => Some(whole),
        }
    }

    /// Visits every reference, in written order.
    pub(crate) fn each_reference<'a>(&'a self, visit: &mut dyn FnMut(&'a Reference)) {
        match self {
            Self::Literal(_) | Self::Unreadable => {}
            Self::Reference(reference) => visit(reference),
            Self::Text(pieces) => pieces.iter().for_each(|piece| match piece {
                Piece::Reference(reference) => visit(reference),
                Piece::Plain(_) => {}
            }),
            Self::List(items) => items.iter().for_each(|item| item.each_reference(visit)),
            Self::Object(fields) => fields.iter().for_each(|(_, field)| field.each_reference(visit)),
        }
    }

    /// Substitutes in one pass, calling `lookup` once for each reference, in written order. Fails if the value
    /// would pass the limits on a result.
    pub(crate) fn evaluate(
        &self,
        lookup: &mut dyn FnMut(&Reference) -> Result<Arc<Value>, String>,
    ) -> Result<Arc<Value>, String> {
        match self {
            Self::Literal(value) => return Ok(Arc::clone(value)),
            Self::Reference(reference) => return lookup(reference),
            _ => {}
        }
        // Each value is counted before it is copied: many references to one large result must not fill the memory.
        let mut room = MAX_RESULT_BYTES;
        let value = self.build(&mut |reference| {
            let value = lookup(reference)?;
            room = room.checked_sub(size_up_to(&value, room)).ok_or_else(|| {
                format!(
                    "with {} filled in, the value is larger than {} MiB",
                    reference.quoted(),
                    MAX_RESULT_BYTES >> 20
                )
            })?;
            Ok(value)
        })?;
        match limit_passed(&value) {
            Some(limit) => Err(format!("with its references filled in, the value {limit}")),
            None => Ok(Arc::new(value)),
        }
    }

    fn build(&self, lookup: &mut Lookup<'_>) -> Result<Value, String> {
        match self {
            Self::Literal(value) => Ok(Value::clone(value)),
            Self::Reference(reference) => lookup(reference).map(Arc::unwrap_or_clone),
            Self::Text(pieces) => join(pieces, lookup).map(Value::String),
            Self::List(items) => items.iter().map(|item| item.build(lookup)).collect(),
            Self::Object(fields) => {
                fields.iter().map(|(key, field)| Ok((key, field.build(lookup)?))).collect()
            }
            Self::Unreadable => Err("a reference could not be read".into()),
        }
    }
}

fn join(pieces: &[Piece], lookup: &mut Lookup<'_>) -> Result<String, String> {
    let mut text = String::new();
    for piece in pieces {
        match piece {
            Piece::Plain(plain) => text.push_str(plain),
            Piece::Reference(reference) => match &*lookup(reference)? {
                Value::String(string) => text.push_str(string),
                other => write!(text, "{other}").map_err(|error| error.to_string())?,
            },
        }
    }
    Ok(text)
}

/// Whether a string in `value`, whose nesting the caller has bounded, has a reference or an escape.
pub(crate) fn has_marker(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains("${"),
        Value::Array(items) => items.iter().any(has_marker),
        Value::Object(fields) => fields.values().any(has_marker),
        _ => false,
    }
}
