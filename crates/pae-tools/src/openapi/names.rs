//! What each operation's tool is called, and which operations `only` selects.

use std::collections::HashSet;

use super::document::Entry;

/// The longest name that providers' native tool calls take.
const MAX_NAME_BYTES: usize = 64;

/// Gives each operation a distinct name.
pub(super) struct Namer<'a> {
    prefix: &'a str,
    taken: HashSet<String>,
}

impl<'a> Namer<'a> {
    /// `prefix` is [`plain`].
    pub(super) fn new(prefix: &'a str) -> Self {
        Self { prefix, taken: HashSet::new() }
    }

    /// The `operationId`, or else the method and the path. A name that is taken or too long ends in a hash of the
    /// route, not in a number, which would pass to another operation when the document grows.
    pub(super) fn name(&mut self, entry: &Entry<'_>) -> String {
        let own = entry.id().map(words).filter(|words| !words.is_empty());
        let own =
            own.unwrap_or_else(|| words(&format!("{} {}", entry.method.as_str().to_lowercase(), entry.path)));
        let mut name = format!("{}{own}", self.prefix);
        if name.len() > MAX_NAME_BYTES || self.taken.contains(&name) {
            let suffix = format!("_{:08x}", fnv1a(&entry.route()));
            name.truncate(MAX_NAME_BYTES - suffix.len());
            name += &suffix;
        }
        self.taken.insert(name.clone());
        name
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// `text` with `_` for each character that a name cannot have.
pub(super) fn plain(text: &str) -> String {
    text.replace(|c| !is_name_char(c), "_")
}

fn words(text: &str) -> String {
    text.split(|c| !is_name_char(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// Saved plans hold these names, so the hash must never change, which the standard library's may.
fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Whether an entry of `only` selects this operation: by its tool's name, with or without the prefix, or by its
/// `operationId`, route or tag.
pub(super) fn selects(pattern: &str, entry: &Entry<'_>, name: &str, prefix: &str) -> bool {
    let has_tag = |pattern| entry.tags().any(|tag| matches(pattern, tag));
    if let Some(tag) = pattern.strip_prefix("tag:") {
        return has_tag(tag);
    }
    let route = entry.route();
    let names = [Some(name), name.strip_prefix(prefix), entry.id(), Some(&route)];
    // A pattern for names must not select the whole of a tag by accident.
    names.into_iter().flatten().any(|name| matches(pattern, name)) || entry.tags().any(|tag| tag == pattern)
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}
