//! Follows a reference's path into a value. The runner, early reads and `allow_if` all read values this way.

use std::sync::Arc;

use jsonpath_rust::parser::model::{Segment, Selector};
use serde_json::Value;

use super::{Layout, Reference, Resolver, json_text::Opener};
use crate::{
    json_in_text,
    value::{
        limit_passed,
        wording::{did_you_mean, list, quote, show},
    },
};

pub(crate) struct Reader<'a> {
    resolver: &'a dyn Resolver,
    /// Text that holds JSON is read as JSON where a plan looks into it.
    pub(crate) opens_text: bool,
    /// Filters that may not have selected what was meant.
    pub(crate) warnings: Vec<String>,
    /// How many paths it has followed that may visit any number of values.
    pub(crate) queries: usize,
}

/// Why a path gives no value. The message names the reference and shows what is there.
#[derive(Debug, PartialEq)]
pub(crate) enum Miss {
    /// There is no such field or item.
    Absent(String),
    Unreadable(String),
}

impl From<Miss> for String {
    fn from(miss: Miss) -> Self {
        let (Miss::Absent(message) | Miss::Unreadable(message)) = miss;
        message
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(resolver: &'a dyn Resolver, opens_text: bool) -> Self {
        Self { resolver, opens_text, warnings: Vec::new(), queries: 0 }
    }

    /// Follows the path from `root`, the value of the source.
    pub(crate) fn select(
        &mut self,
        reference: &Reference,
        root: &Arc<Value>,
        layout: impl FnOnce() -> Layout,
    ) -> Result<Arc<Value>, Miss> {
        if reference.is_whole() {
            return Ok(Arc::clone(root));
        }
        let selected = match reference.path.is_singular() {
            true => self.follow(root, reference.path.segments()),
            false => self.query(reference, root, &layout()).map_err(Miss::Unreadable),
        };
        let named = |why| format!("{}: {why}", reference.quoted());
        selected.map(Arc::new).map_err(|miss| match miss {
            Miss::Absent(why) => Miss::Absent(named(why)),
            Miss::Unreadable(why) => Miss::Unreadable(named(why)),
        })
    }

    /// The value as one sees it who looks into it.
    pub(crate) fn open(&self, value: Arc<Value>) -> Arc<Value> {
        value.as_str().filter(|_| self.opens_text).and_then(json_in_text).map_or(value, Arc::new)
    }

    fn follow(&self, value: &Value, path: &[Segment]) -> Result<Value, Miss> {
        let Some((segment, rest)) = path.split_first() else { return Ok(value.clone()) };
        let inner = match (value, segment) {
            (Value::String(text), _) if self.opens_text => {
                return self
                    .follow(&json_in_text(text).ok_or_else(|| Miss::Unreadable(not_json(value)))?, path);
            }
            (_, Segment::Selector(Selector::Name(name))) => {
                value.get(name).ok_or_else(|| no_field(value, name))
            }
            (_, Segment::Selector(Selector::Index(index))) => {
                item_at(value, *index).ok_or_else(|| format!("there is no item [{index}] in {}", show(value)))
            }
            _ => Err("the path gives more than one value".into()),
        };
        self.follow(inner.map_err(Miss::Absent)?, rest)
    }

    fn query(&mut self, reference: &Reference, root: &Value, layout: &Layout) -> Result<Value, String> {
        self.queries += 1;
        let mut opener = Opener::default();
        let opened =
            if self.opens_text { opener.open(root, reference.path.segments(), layout, true)? } else { None };
        if opener.met_number_as_text {
            self.warnings.push(format!(
                "{}: the filter compares a number with text that spells one, which is never equal or in order; \
                 compare in a `when`, or use the `list` tool",
                reference.quoted()
            ));
        }
        let matches = Value::Array(self.resolver.query(&reference.query(), opened.as_ref().unwrap_or(root))?);
        limit_passed(&matches).map_or(Ok(matches), |limit| Err(format!("the list of matches {limit}")))
    }
}

pub(super) fn not_json(text: &Value) -> String {
    format!("the value is text, not JSON, so a path cannot go into it: {}", show(text))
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
