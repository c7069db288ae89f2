//! What makes two calls the same call: their tool, and their parameters as values, however those are spelt.
//!
//! Digests are stored with follow-ups, so what goes into one is part of the stored format.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use sha2::{Digest, Sha256};

/// Taking two calls for one only costs a question, so spellings are merged even where a schema would tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(in crate::run) struct CallDigest(u64);

impl CallDigest {
    pub(in crate::run) fn of(tool: &str, params: &Value) -> Self {
        let mut hash = Sha256::new();
        feed_text(&mut hash, tool);
        feed(&mut hash, params);
        Self(hash.finalize()[..8].iter().fold(0, |digest, byte| digest << 8 | u64::from(*byte)))
    }
}

fn feed(hash: &mut Sha256, value: &Value) {
    match value {
        Value::Null => hash.update(b"n"),
        Value::Bool(flag) => feed_text(hash, &flag.to_string()),
        Value::Number(number) => feed_number(hash, number),
        Value::String(text) => match text.parse() {
            Ok(number) => feed_number(hash, &number),
            Err(_) => feed_text(hash, text),
        },
        Value::Array(items) => {
            hash.update(b"[");
            items.iter().for_each(|item| feed(hash, item));
            hash.update(b"]");
        }
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields.iter().filter(|(_, field)| !field.is_null()));
            fields.sort_unstable_by_key(|(key, _)| *key);
            hash.update(b"{");
            for (key, field) in fields {
                feed_text(hash, key);
                feed(hash, field);
            }
            hash.update(b"}");
        }
    }
}

/// Rust prints a whole float without a fraction, and adding zero turns -0 into 0.
fn feed_number(hash: &mut Sha256, number: &Number) {
    let float = number.as_f64().filter(|_| number.is_f64());
    feed_text(hash, &float.map_or_else(|| number.to_string(), |float| (float + 0.0).to_string()));
}

fn feed_text(hash: &mut Sha256, text: &str) {
    hash.update(b"t");
    hash.update((text.len() as u64).to_le_bytes());
    hash.update(text);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spelling_does_not_count_and_values_do() {
        for (left, right, same) in [
            (json!(5), json!(5.0), true),
            (json!("1"), json!(1), true),
            (json!("12.50"), json!(12.5), true),
            (json!("true"), json!(true), true),
            (json!({"a": 1, "b": [2]}), json!({"b": ["2"], "a": 1e0, "c": null}), true),
            (json!("0815"), json!(815), false),
            (json!(9007199254740993_u64), json!(9007199254740992_u64), false),
            (json!([1, 2]), json!([2, 1]), false),
            (json!(["ab", "c"]), json!(["a", "bc"]), false),
        ] {
            assert_eq!(CallDigest::of("t", &left) == CallDigest::of("t", &right), same, "{left} {right}");
        }
        assert_ne!(CallDigest::of("t", &json!(1)), CallDigest::of("u", &json!(1)));
    }
}
