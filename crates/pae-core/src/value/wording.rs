//! Pieces of messages: "did you mean", lists of names, and quoted input. Each is bounded in length and in cost,
//! whatever the size of the plan.

use std::borrow::Cow;

use serde_json::Value;

use crate::abridge;

const MOST_CANDIDATES: usize = 2000;
const LONGEST_NAME: usize = 64;
const MOST_LISTED: usize = 40;
const LONGEST_QUOTE: usize = 160;

/// The candidate that `name` is most likely a slip for.
pub(crate) fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    fn fold(name: &str) -> String {
        name.chars().filter(|c| !"_-. ".contains(*c)).flat_map(char::to_lowercase).collect()
    }
    if name.len() > LONGEST_NAME {
        return None;
    }
    let folded = fold(name);
    let length = folded.chars().count();
    let tolerance = if length < 2 { 0 } else { (length / 3).max(1) };
    let distance = |candidate: &str| {
        let candidate = fold(candidate);
        let edits = strsim::osa_distance(&folded, &candidate);
        // `find_customer` for `crm_find_customer` is many edits away, yet plainly meant.
        let part = folded.len().min(candidate.len()) >= 4
            && (candidate.contains(&folded) || folded.contains(&candidate));
        (edits <= tolerance || part).then_some(edits)
    };
    let candidates = candidates.into_iter().take(MOST_CANDIDATES);
    candidates
        .filter(|candidate| candidate.len() <= LONGEST_NAME && *candidate != name)
        .filter_map(|candidate| Some((distance(candidate)?, candidate)))
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}

/// `" (did you mean `x`?)"`, or nothing.
pub(crate) fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    closest(name, candidates).map(|meant| format!(" (did you mean `{meant}`?)")).unwrap_or_default()
}

/// The first names, each in backticks.
pub(crate) fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<String> = names.by_ref().take(MOST_LISTED).map(quote).collect();
    if names.next().is_some() {
        shown.push("…".into());
    }
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}

/// The start of `text`, in backticks and on one line.
pub(crate) fn quote(text: &str) -> String {
    format!("`{}`", clip(text).replace(char::is_control, " "))
}

/// The start of `text`.
pub(crate) fn clip(text: &str) -> Cow<'_, str> {
    if text.len() <= LONGEST_QUOTE {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(LONGEST_QUOTE)]).into()
}

/// `value` as short JSON.
pub(crate) fn show(value: &Value) -> String {
    abridge(value, 2 * LONGEST_QUOTE).to_string()
}
