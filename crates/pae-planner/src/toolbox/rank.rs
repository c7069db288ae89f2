//! Ranks tools by the words that they share with a text. Rare words count most, and those of a name double.

use std::collections::{BTreeSet, HashSet};

use pae_core::{ToolSpec, text::is_unspaced};

/// The tools, the most relevant to `text` first. Ties keep their order.
pub(crate) fn rank<'a>(tools: &[&'a ToolSpec], text: &str) -> Vec<&'a ToolSpec> {
    let documents: Vec<Document> = tools.iter().map(|tool| Document::of(tool)).collect();
    let known: HashSet<&String> = documents.iter().flat_map(|document| &document.all).collect();
    let mut scores = vec![0.0_f64; tools.len()];
    for term in terms(text).iter().filter(|term| known.contains(term)) {
        let holders = documents.iter().filter(|document| document.all.contains(term)).count();
        let rarity = (1.0 + tools.len() as f64 / holders as f64).ln();
        for (score, document) in scores.iter_mut().zip(&documents) {
            let places = u8::from(document.all.contains(term)) + u8::from(document.name.contains(term));
            *score += rarity * f64::from(places);
        }
    }
    let mut ranked: Vec<(f64, &ToolSpec)> = scores.into_iter().zip(tools.iter().copied()).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, tool)| tool).collect()
}

struct Document {
    name: BTreeSet<String>,
    all: BTreeSet<String>,
}

impl Document {
    fn of(tool: &ToolSpec) -> Self {
        let mut text = format!("{} {}", tool.name, tool.description);
        let schemas = [Some(&tool.input_schema), tool.output_schema.as_ref()];
        for fields in schemas.into_iter().flatten().filter_map(|schema| schema["properties"].as_object()) {
            text.extend(fields.keys().map(|name| format!(" {name}")));
        }
        Self { name: terms(&tool.name), all: terms(&text) }
    }
}

/// The stems of the words in `text`, with identifiers split. Scripts without spaces give each pair of characters.
pub(crate) fn terms(text: &str) -> BTreeSet<String> {
    let mut terms = BTreeSet::new();
    let mut word = String::new();
    let mut previous = ' ';
    for c in text.chars().chain([' ']) {
        let in_word = c.is_alphanumeric() && !is_unspaced(c);
        if !word.is_empty() && (!in_word || (c.is_uppercase() && previous.is_lowercase())) {
            terms.insert(stem(&std::mem::take(&mut word)));
        }
        if in_word {
            word.extend(c.to_lowercase());
        } else if is_unspaced(c) && is_unspaced(previous) {
            terms.insert([previous, c].iter().collect());
        }
        previous = c;
    }
    terms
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

/// Like [`terms`], without the English words that say nothing of a subject.
pub(crate) fn content_terms(text: &str) -> BTreeSet<String> {
    &terms(text)
        - &terms("a all an and at by each for from in is it my of on one or our s that the their to who with")
}

/// Crude, but the same for `create`, `creates` and `creating`.
fn stem(word: &str) -> String {
    let stem = |ending: &&str| word.strip_suffix(*ending).filter(|stem| stem.len() >= 3);
    ["ing", "ies", "ed", "es", "e", "s", "y"].iter().find_map(stem).unwrap_or(word).into()
}
