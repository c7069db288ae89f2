//! Splits a reply into its outermost pieces of JSON. It never looks inside a piece for another, so a fragment of
//! a broken value is never taken for a value.

use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::{END_THINK, THINK, without_reasoning};

const FENCE: &str = "```";

pub(super) enum Piece<'a> {
    Whole(Value),
    Broken { text: &'a str, error: String },
}

/// The pieces that follow the reasoning, or `None` if the text ends inside a piece or inside the reasoning.
pub(super) fn scan(text: &str) -> Option<Vec<Piece<'_>>> {
    if let Some(value) = bare(text) {
        return Some(vec![Piece::Whole(value)]);
    }
    let mut rest = text.trim_start_matches('\u{feff}').trim_start();
    if rest.starts_with(THINK) {
        rest = rest.split_once(END_THINK)?.1;
    }
    let mut pieces = Vec::new();
    while let Some(start) = rest.find(['{', '[', '<']) {
        rest = &rest[start..];
        let length = if rest.starts_with(END_THINK) {
            pieces.clear();
            END_THINK.len()
        } else if opens_json(rest) {
            read_piece(rest, &mut pieces)?
        } else {
            1
        };
        rest = &rest[length..];
    }
    Some(pieces)
}

/// A reply that is nothing but a value, fenced or not. Only here can a number or a string be told from prose.
fn bare(text: &str) -> Option<Value> {
    let fenced = || {
        let inside = without_reasoning(text).strip_prefix(FENCE)?.strip_suffix(FENCE)?;
        serde_json::from_str(inside.split_once('\n')?.1).ok()
    };
    serde_json::from_str(without_reasoning(text)).ok().or_else(fenced)
}

/// Tells JSON from the brackets of prose, such as `[1]`, `{name}` or `${a.result}`.
fn opens_json(text: &str) -> bool {
    let inside = text[1..].trim_start();
    let commented = inside.starts_with("//") || inside.starts_with("/*");
    match text.as_bytes()[0] {
        b'{' => {
            let after_word = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
            commented || inside.is_empty() || inside.starts_with(['"', '\'']) || after_word.starts_with(':')
        }
        b'[' => commented || inside.is_empty() || inside.starts_with(['{', '"']),
        _ => false,
    }
}

/// Reads the piece at the start of `text`, and says how far to move on.
fn read_piece<'a>(text: &'a str, pieces: &mut Vec<Piece<'a>>) -> Option<usize> {
    let mut strict = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (length, parsed) = match strict.next()? {
        Ok(value) => (Some(strict.byte_offset()), Ok(value)),
        Err(error) if error.is_eof() => return None,
        Err(error) => {
            let length = extent(text);
            (length, length.and_then(|length| lenient(&text[..length])).ok_or_else(|| error.to_string()))
        }
    };
    let (piece, after) = text.split_at(length.unwrap_or(text.len()));
    match parsed {
        Ok(_) if continues(after) => {
            pieces.push(Piece::Broken { text: piece, error: "a bracket is closed too early".into() });
        }
        Ok(value) => pieces.push(Piece::Whole(value)),
        Err(error) => match piece.rfind(END_THINK) {
            // A draft that the reasoning left unfinished has swallowed the reasoning's end.
            Some(tag) => return Some(tag),
            None => pieces.push(Piece::Broken { text: piece, error }),
        },
    }
    length
}

/// Whether more members follow what looked like the end.
fn continues(after: &str) -> bool {
    let next = after.trim_start_matches(|c: char| c.is_whitespace() || c == '}' || c == ']');
    next.strip_prefix(',').is_some_and(|member| member.trim_start().starts_with(['"', '{']))
}

/// Allows comments, trailing commas and JavaScript's quoting, none of which changes what is meant.
fn lenient(text: &str) -> Option<Value> {
    let options =
        ParseOptions { allow_missing_commas: false, allow_non_finite_numbers: false, ..Default::default() };
    jsonc_parser::parse_to_serde_value(text, &options).ok()
}

/// Where the brackets that open `text` close, or a fence ends them, going by quotes and comments alone.
fn extent(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let (mut depth, mut at) = (0_usize, 0);
    while at < bytes.len() {
        match &bytes[at..] {
            [b'{' | b'[', ..] => depth += 1,
            [b'}' | b']', ..] if depth == 1 => return Some(at + 1),
            [b'}' | b']', ..] => depth -= 1,
            [b'`', b'`', b'`', ..] => return Some(at),
            [b'/', b'/', ..] => at += text[at..].find('\n')?,
            [b'/', b'*', ..] => at += text[at..].find("*/")? + 1,
            // An apostrophe follows a letter; a quote does not.
            [b'\'', ..] if bytes[at - 1].is_ascii_alphanumeric() => {}
            [quote @ (b'"' | b'\''), ..] => {
                at += 1;
                while bytes.get(at)? != quote {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
            }
            _ => {}
        }
        at += 1;
    }
    None
}
