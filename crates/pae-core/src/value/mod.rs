//! JSON values: their limits, and how they are shortened and quoted. It knows nothing of plans or runs.

mod abridge;
pub(crate) mod place;
mod text;
mod time;
mod usd;
pub(crate) mod wording;

use std::sync::Arc;

use serde_json::Value;

pub use self::{
    abridge::{abridge, abridge_all},
    text::json_in_text,
    time::RunTime,
    usd::Usd,
};
pub(crate) use self::{
    abridge::{fair_share, size_up_to},
    text::number_in_text,
};

/// The largest result that a step may give, as compact JSON.
pub const MAX_RESULT_BYTES: usize = 32 << 20;
/// The deepest nesting of lists and objects that a result may have.
pub const MAX_RESULT_DEPTH: usize = 64;

/// Which of the limits on a result `value` passes, if any.
pub(crate) fn limit_passed(value: &Value) -> Option<String> {
    fn deeper_than(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth == 0 || items.iter().any(|item| deeper_than(item, depth - 1)),
            Value::Object(fields) => depth == 0 || fields.values().any(|field| deeper_than(field, depth - 1)),
            _ => false,
        }
    }
    if deeper_than(value, MAX_RESULT_DEPTH) {
        Some(format!("nests more than {MAX_RESULT_DEPTH} levels deep"))
    } else if size_up_to(value, MAX_RESULT_BYTES) > MAX_RESULT_BYTES {
        Some(format!("is larger than {} MiB", MAX_RESULT_BYTES >> 20))
    } else {
        None
    }
}

/// About how many bytes of memory the parts of `value` take.
pub(crate) fn footprint(value: &Value) -> usize {
    const FIELD: usize = size_of::<(usize, usize, String, Value)>();
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| size_of::<Value>() + footprint(item)).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| FIELD + key.len() + footprint(field)).sum(),
        _ => 0,
    }
}

/// A null that costs no allocation.
pub(crate) fn null() -> Arc<Value> {
    static NULL: std::sync::LazyLock<Arc<Value>> = std::sync::LazyLock::new(Arc::default);
    NULL.clone()
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
