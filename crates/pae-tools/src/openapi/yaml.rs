//! Reads YAML as JSON.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

use super::document::MAX_BYTES;

pub(super) fn parse(text: &str) -> Result<Value, serde_saphyr::Error> {
    let mut budget = Budget::default();
    // The defaults suit configuration files. The totals for aliases, which can multiply a document's size, stay.
    (budget.max_nodes, budget.max_events) = (MAX_BYTES / 8, MAX_BYTES / 4);
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    // Otherwise `required: [x, y]` would name a field `true`.
    options.strict_booleans = true;
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options).map(|Node(value)| value)
}

/// A [`Value`] that takes an integer of over 64 bits as a float, as it would from JSON, and does not refuse it.
struct Node(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor).map(Self)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident($given:ty) as $kept:ty),+) => {$(
        fn $method<E>(self, value: $given) -> Result<Value, E> {
            Ok((value as $kept).into())
        }
    )+};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars! {
        visit_bool(bool) as bool, visit_str(&str) as &str, visit_f64(f64) as f64,
        visit_i64(i64) as i64, visit_u64(u64) as u64, visit_i128(i128) as f64, visit_u128(u128) as f64
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Node(item)| item))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| fields.next_entry::<Option<String>, Node>().transpose());
        // An unquoted `null` names a field, like any other key.
        entries
            .map(|entry| entry.map(|(key, Node(field))| (key.unwrap_or_else(|| "null".into()), field)))
            .collect()
    }
}
