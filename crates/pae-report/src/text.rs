//! Text for people: with control characters escaped, and cut to the columns that a terminal gives it.

use std::{borrow::Cow, fmt::Write, sync::LazyLock};

use console::{measure_text_width, truncate_str};
use pae_core::Usage;
use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::Value;

/// No terminal is this wide, so the rest of a longer line need not be looked at.
const LONGEST_LINE: usize = 2000;

/// Characters that reorder or break the text around them, and so can disguise what a person approves.
fn is_bidi(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn is_control(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

/// Spells out the characters that `is_unsafe` accepts, as JSON would. The `\r` of a Windows line end stays.
fn escape(text: &str, is_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if is_unsafe(c) && !text[at..].starts_with("\r\n") {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// Escapes control characters and direction marks. JSON stays the same value, and needs this too:
/// `serde_json` leaves C1 controls and direction marks as they are.
pub fn for_terminal(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_control(c) || is_bidi(c))
}

/// Escapes control characters, but keeps the direction marks, which Arabic and Hebrew text needs.
pub fn for_file(text: &str) -> Cow<'_, str> {
    escape(text, is_control)
}

/// Escapes every character that cannot be seen or passes for a plain space, such as U+200B and U+00A0, so that two
/// texts which differ in one do not look the same. JSON stays the same value.
pub fn exact(text: &str) -> Cow<'_, str> {
    // U+2800 is the blank Braille pattern, which Unicode counts as a symbol.
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}\p{White_Space}\u2800--[ \n\t]]+")
            .expect("the pattern is valid")
    });
    HIDDEN.replace_all(text, |hidden: &Captures| {
        hidden[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>()
    })
}

/// Like [`exact`], with spaces for line breaks and tabs.
pub fn exact_line(text: &str) -> String {
    exact(text.trim()).replace(['\n', '\t'], " ")
}

/// Whether `text` can be shown without quotes: it hides nothing, and cannot be taken for JSON or for an escape.
pub(crate) fn is_plain(text: &str) -> bool {
    !text.is_empty()
        && text.trim() == text
        && !text.contains(['\\', '\t'])
        && matches!(exact(text), Cow::Borrowed(_))
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()
}

/// `value` on one line, as JSON with its hidden characters escaped. Plain text goes without quotes.
pub fn literal(value: &Value) -> String {
    match value {
        // Two spaces are what separates the columns of a table.
        Value::String(text) if is_plain(text) && !text.contains('\n') && !text.contains("  ") => text.clone(),
        _ => exact(&value.to_string()).into_owned(),
    }
}

/// `text` as one escaped line of at most `width` columns.
pub fn line(text: &str, width: usize) -> String {
    let spaced = |c| if matches!(c, '\n' | '\r' | '\t') { ' ' } else { c };
    let flat: String = text.trim().chars().take(LONGEST_LINE).map(spaced).collect();
    fit(&for_terminal(&flat), width)
}

/// Cuts an escaped line, which may have colours, to `width` columns.
pub fn fit(line: &str, width: usize) -> String {
    if measure_text_width(line) <= width {
        line.into()
    } else {
        truncate_str(line, width.max(1), "…").into()
    }
}

/// `1 step`, `2 steps`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// `3.0 ms`, `1.2 s`, `2 min 5 s`.
pub fn duration(ms: f64) -> String {
    match ms {
        ..9.95 => format!("{:.1} ms", ms.max(0.0)),
        ..999.5 => format!("{ms:.0} ms"),
        ..59_950.0 => format!("{:.1} s", ms / 1000.0),
        _ => {
            let seconds = (ms / 1000.0).round() as u64;
            format!("{} min {} s", seconds / 60, seconds % 60)
        }
    }
}

/// The name that a library enum has in JSON and TOML.
pub fn name(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// Such as `900 tokens in (800 cached) and 40 out`.
pub fn tokens(usage: Usage) -> String {
    let share =
        |tokens: u64, kind: &str| if tokens > 0 { format!(" ({tokens} {kind})") } else { String::new() };
    let (cached, reasoning) =
        (share(usage.cached_tokens, "cached"), share(usage.reasoning_tokens, "reasoning"));
    format!("{} in{cached} and {} out{reasoning}", count(usage.input_tokens, "token"), usage.output_tokens)
}

/// Such as `$0.0042`, or `cost unknown`.
pub fn cost(usage: Usage) -> String {
    usage.cost_usd.map_or_else(|| "cost unknown".into(), |cost| cost.to_string())
}
