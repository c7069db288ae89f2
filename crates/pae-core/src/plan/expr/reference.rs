//! One `${…}`: reading it, and following it.

use std::{fmt, sync::Arc};

use jsonpath_rust::parser::model::{Segment, Selector};
use serde_json::Value;

use super::{
    Resolver,
    path::{Path, outside_strings},
};
use crate::{
    StepId,
    value::{
        limit_passed,
        wording::{did_you_mean, list, quote, show},
    },
};

/// One `${…}`. Displays as it was written.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub(crate) source: Source,
    pub(crate) path: Path,
    written: Box<str>,
    /// Where the path starts in `written`.
    path_start: usize,
}

/// What a reference starts from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Result(StepId),
    Each(StepId),
    Input(String),
    Item,
}

/// Why a `${` starts no reference.
pub(crate) enum Malformed<'a> {
    /// It does not start with a source. Holds what is between the braces.
    Source(&'a str),
    Other(String),
}

impl Reference {
    /// Reads the reference that `text` starts with, and gives the text after it. `text` starts with `${`.
    pub(super) fn parse(text: &str) -> (Result<Self, Malformed<'_>>, &str) {
        let Some((end, _)) = outside_strings(text).find(|(_, c)| *c == '}') else {
            let why = format!(
                "{} is not closed; add the missing `}}` or quote, or write `$${{` for a literal `${{`",
                quote(text)
            );
            return (Err(Malformed::Other(why)), "");
        };
        let (written, rest) = text.split_at(end + 1);
        (Self::from_written(written), rest)
    }

    fn from_written(written: &str) -> Result<Self, Malformed<'_>> {
        let inside = &written[2..written.len() - 1];
        let refuse = |why: &str| Malformed::Other(format!("{} cannot be read: {why}", quote(written)));
        if outside_strings(inside).any(|(at, _)| inside[at..].starts_with("${")) {
            return Err(refuse("one reference cannot hold another"));
        }
        let (first, after_first) = split_name(inside);
        let (second, after_second) = after_first.strip_prefix('.').map_or(("", ""), split_name);
        let (source, path) = match (first, second) {
            ("item", _) => (Source::Item, after_first),
            ("", _) | (_, "") => return Err(Malformed::Source(inside)),
            ("input", name) => (Source::Input(name.into()), after_second),
            (step, "result") => (Source::Result(step.into()), after_second),
            (step, "each") => (Source::Each(step.into()), after_second),
            _ => return Err(Malformed::Source(inside)),
        };
        let path_start = written.len() - 1 - path.len();
        let path = Path::parse(path).map_err(|why| refuse(&why))?;
        Ok(Self { source, path, written: written.into(), path_start })
    }

    /// Whether the path is empty.
    pub(crate) fn is_whole(&self) -> bool {
        self.path.segments().is_empty()
    }

    /// The reference as it was written, for a message.
    pub(crate) fn quoted(&self) -> String {
        quote(&self.written)
    }

    /// Follows the path from `root`, the value of the source. The error names the reference and shows what is there.
    pub(crate) fn select(&self, root: &Arc<Value>, resolver: &dyn Resolver) -> Result<Arc<Value>, String> {
        if self.is_whole() {
            return Ok(Arc::clone(root));
        }
        let selected =
            if self.path.is_singular() { self.follow(root).cloned() } else { self.query(root, resolver) };
        selected.map(Arc::new).map_err(|why| format!("{}: {why}", self.quoted()))
    }

    fn follow<'v>(&self, root: &'v Value) -> Result<&'v Value, String> {
        self.path.segments().iter().try_fold(root, |value, segment| match segment {
            Segment::Selector(Selector::Name(name)) => value.get(name).ok_or_else(|| no_field(value, name)),
            Segment::Selector(Selector::Index(index)) => {
                item_at(value, *index).ok_or_else(|| format!("there is no item [{index}] in {}", show(value)))
            }
            _ => Err("the path gives more than one value".into()),
        })
    }

    fn query(&self, root: &Value, resolver: &dyn Resolver) -> Result<Value, String> {
        let path = format!("${}", &self.written[self.path_start..self.written.len() - 1]);
        let matches = Value::Array(resolver.query(&path, root)?);
        limit_passed(&matches).map_or(Ok(matches), |limit| Err(format!("the list of matches {limit}")))
    }
}

impl PartialEq for Reference {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source && self.path == other.path
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// Splits `text` after the characters that an id or an input's name may have.
pub(crate) fn split_name(text: &str) -> (&str, &str) {
    // Not `is_alphanumeric`: it leaves out the combining marks without which Hindi or Thai cannot be written.
    let is_name = |c: char| c == '-' || unicode_ident::is_xid_continue(c);
    text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()))
}

/// The item of a list; a negative index counts from the end.
pub(crate) fn item_at(list: &Value, index: i64) -> Option<&Value> {
    let items = list.as_array()?;
    let index = if index < 0 { index + items.len() as i64 } else { index };
    items.get(usize::try_from(index).ok()?)
}

fn no_field(value: &Value, name: &str) -> String {
    let missing = format!("there is no field {}", quote(name));
    match value {
        Value::Object(fields) => {
            let names = || fields.keys().map(String::as_str);
            let hint = did_you_mean(name, names());
            let shown = show(value);
            // An object too large to show whole is better described by its names.
            match shown.contains('…') {
                true => format!("{missing}{hint}; the fields are {}", list(names())),
                false => format!("{missing}{hint} in {shown}"),
            }
        }
        Value::Array(_) => format!("{missing} in the list {}; `[0]` takes one item, `[*]` all", show(value)),
        _ => format!("{missing} in {}", show(value)),
    }
}
