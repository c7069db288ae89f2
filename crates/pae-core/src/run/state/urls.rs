//! Which finished steps may have a given URL in their result. Results are read only once a URL is asked for, and once.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use serde_json::Value;

use super::{NodeId, State};

/// A longer URL is indexed by its start.
const KEY_BYTES: usize = 256;

#[derive(Default)]
pub(in crate::run) struct UrlIndex {
    /// The steps whose calls gave a result, in that order.
    pub(super) finished: Vec<NodeId>,
    /// How many of those have been read, and what was found in them.
    read: Mutex<(usize, HashMap<String, Vec<NodeId>>)>,
}

impl State {
    /// Every step whose result has `url` in it, and perhaps others.
    pub(in crate::run) fn steps_that_may_mention(&self, url: &str) -> Vec<NodeId> {
        let Some(key) = keys(url).next() else { return self.urls.finished.clone() };
        let (count, steps) = &mut *self.urls.read.lock().unwrap_or_else(PoisonError::into_inner);
        for step in &self.urls.finished[*count..] {
            index(&self[*step].result, *step, steps);
        }
        *count = self.urls.finished.len();
        steps.get(key).cloned().unwrap_or_default()
    }
}

fn index(value: &Value, step: NodeId, steps: &mut HashMap<String, Vec<NodeId>>) {
    match value {
        Value::String(text) => {
            for key in keys(text) {
                let known = steps.entry(key.to_owned()).or_default();
                known.extend((known.last() != Some(&step)).then_some(step));
            }
        }
        Value::Array(items) => items.iter().for_each(|item| index(item, step, steps)),
        Value::Object(fields) => fields.values().for_each(|field| index(field, step, steps)),
        _ => {}
    }
}

/// What follows each `://`, up to where a URL must end.
fn keys(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("://").map(|(at, mark)| {
        let rest = &text[at + mark.len()..];
        let rest = &rest[..rest.floor_char_boundary(KEY_BYTES)];
        rest.split(is_delimiter).next().unwrap_or_default().trim_end_matches(PUNCTUATION)
    })
}

const PUNCTUATION: [char; 6] = ['.', ',', ';', ':', '!', '?'];

fn is_delimiter(char: char) -> bool {
    !char.is_ascii_graphic() || "\"'<>)]`".contains(char)
}

/// Whether a URL that `rest` follows in a text is whole.
pub(in crate::run) fn ends_url(rest: &str) -> bool {
    rest.trim_start_matches(PUNCTUATION).chars().next().is_none_or(is_delimiter)
}
