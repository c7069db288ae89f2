//! Makes text that spells a number compare as one, while it stays the text that it is.
//!
//! Storing such text as a number would turn `1.10` into `1.1`. So a column of it stays text and gets a collation,
//! which orders it and compares it with values. A collation does not reach through a function, as in
//! `max(total) > 100`, where SQLite ranks any text above any number; so the number there is given a numeric affinity,
//! which makes SQLite convert the other side.

use std::{borrow::Cow, cmp::Ordering, sync::LazyLock};

use regex::{Captures, Regex};
use rusqlite::Connection;
use rust_decimal::Decimal;
use serde_json::{Map, Value};

/// The declared type of a column whose texts all spell numbers.
pub(crate) const NUMERIC_TEXT: &str = "TEXT COLLATE numeric_text";
/// What is written around a number. The comments tell it from a query's own `CAST`.
const CAST: [&str; 2] = ["CAST(/**/", " AS NUMERIC/**/)"];

/// The number that `text` spells in the usual way. `0815` and `+49` are codes, not numbers.
fn spelt(text: &str) -> Option<Decimal> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    is_plain.then(|| Decimal::from_str_exact(text).ok())?
}

/// Whether `value` is text that spells a number.
pub(crate) fn is_numeric_text(value: &Value) -> bool {
    value.as_str().and_then(spelt).is_some()
}

/// Whether there is such text anywhere in `value`.
pub(crate) fn holds_numeric_text(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_numeric_text),
        Value::Object(fields) => fields.values().any(holds_numeric_text),
        _ => is_numeric_text(value),
    }
}

/// Defines the collation of [`NUMERIC_TEXT`]. Other text ranks above numbers, as it does in SQLite.
pub(crate) fn add_collation(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_collation("numeric_text", |a, b| match (spelt(a), spelt(b)) {
        (Some(a), Some(b)) => a.cmp(&b),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => a.cmp(b),
    })
}

/// `sql` with a numeric affinity on each number that something is compared with.
pub(crate) fn cast_compared_numbers<'a>(sql: &'a str, values: &Map<String, Value>) -> Cow<'a, str> {
    static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
        let skipped = r#"'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|->>?|<<|>>"#;
        let operand = r"-?[0-9]+(?:\.[0-9]+)?\b|:\w+";
        let comparison = format!(r"(\)\s*)?(?:[<>=]|\bBETWEEN\s+({operand})\s+AND\b)=?\s*({operand})(\.?)");
        Regex::new(&format!("(?is){skipped}|{comparison}")).expect("the pattern is valid")
    });
    COMPARISON.replace_all(sql, |found: &Captures| {
        // A column of dates may well be compared with the text `2025`, so text counts only against a function.
        let is_number =
            |value: &Value| value.is_number() || (found.get(1).is_some() && is_numeric_text(value));
        let mut text = found[0].to_owned();
        // Last first, so that the places stay right. A number that goes on, such as `1.` or `1.5e3`, is left alone.
        for operand in [found.get(3).filter(|_| found[4].is_empty()), found.get(2)].into_iter().flatten() {
            if operand.as_str().strip_prefix(':').is_none_or(|name| values.get(name).is_some_and(is_number)) {
                text.insert_str(operand.end() - found.get_match().start(), CAST[1]);
                text.insert_str(operand.start() - found.get_match().start(), CAST[0]);
            }
        }
        text
    })
}

/// The name of a column as the query wrote it. One with no `AS` is named by its expression.
pub(super) fn without_casts(name: &str) -> String {
    name.replace(CAST[0], "").replace(CAST[1], "")
}
