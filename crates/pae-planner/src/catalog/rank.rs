//! Ranks tools by the words that they share with a text, with BM25.

use std::collections::BTreeSet;

use bm25::{SearchEngineBuilder, Tokenizer};
use pae_core::{ToolSpec, text::is_unspaced};
use rust_stemmers::{Algorithm, Stemmer};

/// The tools, the most relevant to `text` first. Ties keep their order.
pub(crate) fn rank<'a>(tools: &[&'a ToolSpec], text: &str) -> Vec<&'a ToolSpec> {
    let documents = tools.iter().map(|tool| document(tool));
    let index = SearchEngineBuilder::<u32, u32, _>::with_tokenizer_and_corpus(Stems, documents).build();
    let mut ranked: Vec<(f32, &ToolSpec)> = tools.iter().map(|tool| (0.0, *tool)).collect();
    for hit in index.search(text, None) {
        ranked[hit.document.id as usize].0 = hit.score;
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, tool)| tool).collect()
}

/// The name counts double.
fn document(tool: &ToolSpec) -> String {
    let schemas = [Some(&tool.input_schema), tool.output_schema.as_ref()].into_iter().flatten();
    let fields = schemas.filter_map(|schema| schema["properties"].as_object()).flat_map(|all| all.keys());
    let parts = [&tool.name, &tool.name, &tool.description].into_iter().chain(fields);
    parts.map(String::as_str).collect::<Vec<_>>().join(" ")
}

struct Stems;

impl Tokenizer for Stems {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let mut stems = stems(text);
        stems.retain(|stem| !STOP_WORDS.contains(&stem.as_str()));
        stems
    }
}

/// English words that say nothing of a subject.
const STOP_WORDS: &[&str] = &[
    "a", "all", "an", "and", "at", "by", "each", "for", "from", "in", "is", "it", "my", "of", "on", "one",
    "or", "our", "s", "that", "the", "their", "to", "who", "with",
];

/// The stems of the words in `text`, with identifiers split. Scripts without spaces give each pair of characters.
fn stems(text: &str) -> Vec<String> {
    let (stemmer, text) = (Stemmer::create(Algorithm::English), label(text));
    let words = text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c)).filter(|word| !word.is_empty());
    let pairs = text.chars().zip(text.chars().skip(1)).filter(|(a, b)| is_unspaced(*a) && is_unspaced(*b));
    words.map(|word| stemmer.stem(word).into()).chain(pairs.map(|(a, b)| format!("{a}{b}"))).collect()
}

pub(crate) fn terms(text: &str) -> BTreeSet<String> {
    stems(text).into_iter().collect()
}

/// Like [`terms`], without the stop words.
pub(crate) fn content_terms(text: &str) -> BTreeSet<String> {
    Stems.tokenize(text).into_iter().collect()
}

/// An identifier as plain words: `unit price` for `unit_price` or `unitPrice`.
pub(crate) fn label(name: &str) -> String {
    let mut label = String::new();
    let mut previous = ' ';
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            label.push(' ');
        }
        label.extend(if c == '_' || c == '-' { ' ' } else { c }.to_lowercase());
        previous = c;
    }
    label
}
