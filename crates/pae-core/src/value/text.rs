//! Text that spells JSON or a number. Tools often give their values that way.

use serde_json::{Deserializer, Number, Value};

use super::limit_passed;

/// A float keeps this many decimal digits exactly.
const EXACT_DIGITS: usize = 15;

/// The object or list that `text` spells, if that is all it holds. Several objects in a row are a list.
///
/// ```
/// use pae_core::json_in_text;
/// use serde_json::json;
///
/// assert_eq!(json_in_text("{\"id\": 1}\n{\"id\": 2}"), Some(json!([{"id": 1}, {"id": 2}])));
/// assert_eq!(json_in_text("[1] is on hold"), None);
/// ```
pub fn json_in_text(text: &str) -> Option<Value> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    if !text.starts_with(['{', '[']) {
        return None;
    }
    let mut values: Vec<Value> = Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().ok()?;
    let value = match values.len() {
        1 => values.pop()?,
        _ if values.iter().all(Value::is_object) => values.into(),
        _ => return None,
    };
    limit_passed(&value).is_none().then_some(value)
}

/// The number that `text` spells as JSON would, unless reading it loses something: a leading zero, or digits.
pub(crate) fn number_in_text(text: &str) -> Option<Number> {
    let number: Number = text.parse().ok()?;
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else { return Some(number) };
    let digits = text.split(['e', 'E']).next()?.replace(['-', '.'], "");
    let significant = digits.trim_matches('0').len();
    let is_exact = significant <= EXACT_DIGITS && (float != 0.0 || significant == 0);
    // A tool that takes an integer would refuse `20.0`.
    let is_whole = float.fract() == 0.0 && float.abs() < 1e15;
    is_exact.then(|| if is_whole { (float as i64).into() } else { number })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_whole_object_or_list_is_json() {
        assert_eq!(json_in_text(" [] "), Some(json!([])));
        for text in ["", "417", "\"a\"", "[{'id': 1}]", "{\"a\": 1} and more", "[1] [2]", "{\"cut\": "] {
            assert_eq!(json_in_text(text), None, "{text}");
        }
        assert_eq!(json_in_text(&("[".repeat(100) + &"]".repeat(100))), None);
    }

    #[test]
    fn a_number_is_read_only_if_nothing_is_lost() {
        let cases = [("417", json!(417)), ("-1.5", json!(-1.5)), ("20.00", json!(20)), ("1e3", json!(1000))];
        for (text, number) in cases {
            assert_eq!(number_in_text(text).map(Value::Number), Some(number));
        }
        for text in [
            "0815",
            " 4",
            "4 ",
            "+4",
            "1,5",
            "",
            "1e999",
            "1e-999",
            "12345678901234567890123",
            "0.12345678901234567",
        ] {
            assert_eq!(number_in_text(text), None, "{text}");
        }
    }
}
