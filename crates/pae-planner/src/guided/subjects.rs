//! Settles what each part of a goal is about, and what the goal's other values are for.

use pae_core::outline::{Field, Outline};
use std::collections::BTreeSet;

use super::{
    is_id,
    questions::{Part, Questioner, Stop},
    routes::Node,
    words::Words,
};
use crate::catalog::content_terms;

/// The most values of a goal that are asked about beyond those that the model named.
const MOST_EXTRA_VALUES: usize = 12;

/// A value of the goal that narrows a part rather than being its subject, such as a year.
pub(super) struct Filter<'a> {
    pub(super) value: &'a str,
    pub(super) kind: &'a str,
}

/// One part for each value that the model meant.
pub(super) fn with_whole_values(chosen: Vec<Part>, words: &Words<'_>, nodes: &[Node<'_>]) -> Vec<Part> {
    let common: BTreeSet<String> = nodes.iter().flat_map(Node::vocabulary).collect();
    // A word for what the tools hold, such as "books", is no value.
    let is_value = |value: &&str| {
        let own = content_terms(value);
        words.marked().any(|marked| value.contains(marked)) || own.difference(&common).count() * 2 > own.len()
    };
    let mut parts: Vec<Part> = Vec::new();
    let mut subjects = vec![""];
    for Part { mut want, of } in rejoined(chosen, words) {
        let values: Vec<&str> = words.values_in(&of).into_iter().filter(is_value).collect();
        // "Its price", or "the price of each", speaks of what was named before.
        if !values.is_empty() {
            subjects = values;
        } else if !parts.is_empty() && !content_terms(&of).is_empty() {
            want.narrow_to(&of);
        }
        // A number beside a name narrows it; it is found again among the other values.
        if !subjects.iter().all(|value| is_number(value)) {
            subjects.retain(|value| !is_number(value));
        }
        for part in subjects.iter().map(|value| Part { want: want.clone(), of: (*value).into() }) {
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
    }
    parts
}

/// Makes one part again of two that the goal has as one thing, as in "the fax of the doctor".
fn rejoined(mut parts: Vec<Part>, words: &Words<'_>) -> Vec<Part> {
    for (attribute, holder) in words.possessions() {
        let about = |word: &str| {
            parts.iter().position(|part| !content_terms(part.want.text()).is_disjoint(&content_terms(word)))
        };
        if let (Some(attribute), Some(holder)) = (about(attribute), about(holder))
            && attribute != holder
            && parts[attribute].of == parts[holder].of
        {
            let whose = parts[holder].want.clone();
            parts[attribute].want.narrow_to(whose.text());
            parts.remove(holder);
        }
    }
    parts
}

/// Finds a use for the values that no part names. One that is of the same kind as a part's is a subject that the
/// model dropped from a list; any other is a filter.
pub(super) async fn place_other_values<'a>(
    parts: &mut Vec<Part>,
    words: &Words<'a>,
    nodes: &'a [Node<'a>],
    questioner: &mut Questioner<'_>,
) -> Result<Vec<Filter<'a>>, Stop> {
    let mut filters = Vec::new();
    for value in words.marked().take(MOST_EXTRA_VALUES) {
        if parts.iter().any(|part| part.of.contains(value)) {
            continue;
        }
        let Some(kind) = kind_of(value, nodes, questioner).await? else { continue };
        let mut sibling = None;
        for part in parts.iter() {
            if kind_of(&part.of, nodes, questioner).await? == Some(kind) {
                sibling = Some(part.of.clone());
            }
        }
        if let Some(sibling) = sibling {
            let alike = parts.iter().filter(|part| part.of == sibling);
            let alike: Vec<Part> =
                alike.map(|part| Part { want: part.want.clone(), of: value.into() }).collect();
            parts.extend(alike);
        } else if parts.iter().all(|part| part.of.is_empty()) && !is_number(value) {
            parts.iter_mut().for_each(|part| part.of = value.into());
        } else {
            filters.push(Filter { value, kind });
        }
    }
    Ok(filters)
}

/// What a value is, among the things that tools take.
pub(super) async fn kind_of<'a>(
    value: &str,
    nodes: &'a [Node<'a>],
    questioner: &mut Questioner<'_>,
) -> Result<Option<&'a str>, Stop> {
    // Any text parameter would take a number, but few are meant to.
    let meant =
        |param: &&Field| !is_number(value) || is_id(&param.name) || *param.outline.present() != Outline::Text;
    let mut kinds = Vec::new();
    for node in nodes.iter().filter(|node| !value.is_empty() && !node.is_calc()) {
        for kind in node.params_for(value).filter(meant).flat_map(|param| node.kinds(param)) {
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
    }
    questioner.kind(value, &kinds).await
}

fn is_number(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || ",.".contains(c))
}
