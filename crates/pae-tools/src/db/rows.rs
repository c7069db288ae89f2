//! The rows of a result, within the limits on their number and their size.

use std::collections::HashSet;

use serde_json::{Number, Value};

use super::Limits;
use crate::builtin::sql::{Row, unique_name};

#[derive(Default)]
pub(super) struct Rows {
    pub(super) kept: Vec<Row>,
    /// Whether there were more.
    pub(super) truncated: bool,
    bytes: usize,
}

impl Rows {
    /// Keeps a row whose JSON has about `bytes` bytes, or else notes that the result is cut.
    pub(super) fn push(&mut self, columns: &[String], cells: Vec<Value>, bytes: usize, limits: Limits) {
        self.bytes += bytes + columns.iter().map(String::len).sum::<usize>();
        self.truncated |= self.kept.len() >= limits.rows || self.bytes > limits.bytes;
        if !self.truncated {
            self.kept.push(columns.iter().cloned().zip(cells).collect());
        }
    }
}

/// The keys for these columns. A join often gives two the same name.
pub(super) fn keys<'a>(columns: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::new();
    columns.into_iter().map(|name| unique_name(name, &mut taken)).collect()
}

/// Parses JSON in which a number that a float would change stays whole, as text.
pub(super) fn exact_json(text: &str) -> serde_json::Result<Value> {
    let (mut quoted, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
        let (before, from_token) = rest.split_at(start);
        let (token, after) = from_token.split_at(token_length(from_token));
        let quote = if token.starts_with('"') || survives(token) { "" } else { "\"" };
        quoted.extend([before, quote, token, quote]);
        rest = after;
    }
    serde_json::from_str(&(quoted + rest))
}

/// The length of the string or the number that starts `text`.
fn token_length(text: &str) -> usize {
    let Some(inner) = text.strip_prefix('"') else {
        return text.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(text.len());
    };
    let mut escaped = false;
    let ends = |c| {
        let ends = c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        ends
    };
    inner.find(ends).map_or(text.len(), |end| end + 2)
}

fn survives(numeral: &str) -> bool {
    let digits = |numeral: &str| {
        let mantissa = numeral.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    numeral.parse::<Number>().is_ok_and(|number| digits(&number.to_string()) == digits(numeral))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_numbers_that_would_change_become_text() {
        let text = r#"[0, -1.50, 1e3, 9007199254740993, 0.30000000000000004, "a\\", "\" 1e999",
            0.1234567890123456789, 123456789012345678901234567890, 1e999, 1e-999]"#;
        let expected = json!([
            0,
            -1.5,
            1000.0,
            9007199254740993_u64,
            0.30000000000000004,
            "a\\",
            "\" 1e999",
            "0.1234567890123456789",
            "123456789012345678901234567890",
            "1e999",
            "1e-999"
        ]);
        assert_eq!(super::exact_json(text).unwrap(), expected);
    }
}
