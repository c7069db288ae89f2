//! Words for FTS5, on the way in and on the way out.
//!
//! Chinese and Japanese have no spaces, and FTS5's trigram tokenizer misses two-character words. So each such
//! character is indexed as a word of its own, and a query asks for neighbouring pairs as phrases.

use pae_core::text::is_cjk;

/// Separates tokens, and is taken out of snippets again.
const GAP: char = '\u{1f}';

const STOP_WORDS: [&str; 26] = [
    "a", "about", "an", "and", "are", "as", "at", "by", "did", "do", "does", "for", "from", "how", "in",
    "is", "of", "on", "or", "s", "that", "the", "to", "was", "what", "with",
];

/// The form in which text is indexed.
pub(super) fn spread(text: &str) -> String {
    let mut spread = String::with_capacity(text.len());
    for c in text.chars() {
        if is_cjk(c) { spread.extend([GAP, c, GAP]) } else { spread.push(c) }
    }
    spread
}

/// Indexed text as one readable line.
pub(super) fn gather(indexed: &str) -> String {
    indexed.replace(GAP, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An FTS5 expression that matches any word of `query`, if it has one. Every term is quoted and holds no quote,
/// so nothing in the query is an operator.
pub(super) fn expression(query: &str) -> Option<String> {
    let is_in_word = |c: char| c.is_alphanumeric() || ('\u{300}'..='\u{36f}').contains(&c);
    let chars: Vec<char> = query.to_lowercase().chars().collect();
    let mut terms: Vec<String> = Vec::new();
    for word in chars.split(|&c| !is_in_word(c)) {
        for run in word.chunk_by(|&a, &b| is_cjk(a) == is_cjk(b)) {
            if is_cjk(run[0]) && run.len() > 1 {
                terms.extend(run.windows(2).map(|pair| format!("{} {}", pair[0], pair[1])));
            } else {
                terms.push(run.iter().collect());
            }
        }
    }
    let is_telling = |term: &String| !STOP_WORDS.contains(&term.as_str());
    if terms.iter().any(is_telling) {
        terms.retain(is_telling);
    }
    terms.sort();
    terms.dedup();
    (!terms.is_empty()).then(|| format!("\"{}\"", terms.join("\" OR \"")))
}
