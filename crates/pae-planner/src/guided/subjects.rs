//! Settles what each part of a goal is about, and what the goal's other values are for.

use std::collections::BTreeSet;

use pae_core::outline::{Field, Outline};
use serde_json::{Map, Value};

use super::{
    is_id,
    pick::prefer,
    questions::{Form, Part, Questioner, Stop, Want},
    routes::Node,
    words::Words,
};
use crate::{
    catalog::{content_terms, label},
    layout::inline,
};

/// The most values of a goal that are asked about beyond those that the model named.
const MOST_EXTRA_VALUES: usize = 12;

/// A value of the goal that narrows a part rather than being its subject, such as a year.
pub(super) struct Filter<'a> {
    pub(super) value: &'a str,
    /// The parameter that takes it, if any does.
    pub(super) kind: Option<&'a str>,
}

/// One part for each value that the model meant.
pub(super) fn with_whole_values(chosen: Vec<Part>, words: &Words<'_>, nodes: &[Node<'_>]) -> Vec<Part> {
    let common: BTreeSet<String> = nodes.iter().flat_map(Node::vocabulary).collect();
    let is_marked = |value: &&str| words.marked().any(|marked| value.contains(marked));
    let capitalises_names = words.marked().any(|marked| marked.starts_with(char::is_uppercase));
    // A word for what the tools hold, such as "books", is no value.
    let is_value = |value: &&str| {
        let own = content_terms(value);
        let is_plain = capitalises_names && value.starts_with(char::is_lowercase);
        is_marked(value) || (!is_plain && own.difference(&common).count() * 2 > own.len())
    };
    let mut parts: Vec<Part> = Vec::new();
    let mut subjects = vec![""];
    for Part { mut want, of, form } in rejoined(without_operations(chosen, words), words) {
        let mut values: Vec<&str> = words.values_in(&of).into_iter().filter(is_value).collect();
        // The model may have put the subject among its words for what is wanted.
        let misplaced = Vec::from_iter(words.marked().filter(|value| want.text().contains(value)));
        if !misplaced.is_empty()
            && !values.iter().any(is_marked)
            && subjects.iter().all(|known| known.is_empty() || is_number(known))
        {
            values = misplaced;
        }
        // "Its price", or "the price of each", speaks of what was named before.
        if !values.is_empty() {
            subjects = values;
        } else if !content_terms(&of).is_subset(&content_terms(want.text())) {
            want.narrow_to(&of);
        }
        // A number beside a name narrows it; it is found again among the other values.
        if !subjects.iter().all(|value| is_number(value)) {
            subjects.retain(|value| !is_number(value));
        }
        for part in subjects.iter().map(|value| Part { want: want.clone(), of: (*value).into(), form }) {
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
    }
    parts
}

/// The model lists "difference" as a thing to find, and "or" as a thing to do. What is done with the figures is asked
/// apart. If it names nothing else, the goal itself says what is wanted.
fn without_operations(mut parts: Vec<Part>, words: &Words<'_>) -> Vec<Part> {
    let operations = content_terms("difference subtract sum compare comparison");
    let names_a_thing = |part: &Part| !content_terms(part.want.text()).is_subset(&operations);
    prefer(&mut parts, names_a_thing);
    for part in &mut parts {
        if matches!(part.want, Want::Find(_)) && !names_a_thing(part) {
            part.want = Want::Find(words.text().into());
        } else if part.form == Form::Number && part.want.text().starts_with("number of ") {
            part.form = Form::Count;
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
        let kind = kind_of(value, nodes, questioner).await?;
        let mut sibling = None;
        for part in parts.iter() {
            let is_alike = match part.want {
                Want::Find(_) => has_digit(&part.of) == has_digit(value),
                // What is to be written may name anyone.
                Want::Do(_) => words.are_listed(&part.of, value),
            };
            if kind.is_some() && is_alike && kind_of(&part.of, nodes, questioner).await? == kind {
                sibling = Some(part.of.clone());
            }
        }
        if let Some(sibling) = sibling {
            let alike = parts.iter().filter(|part| part.of == sibling);
            let alike: Vec<Part> = alike.map(|part| Part { of: value.into(), ..part.clone() }).collect();
            parts.extend(alike);
        } else if parts.iter().all(|part| part.of.is_empty()) && (!is_number(value) || value.len() > 2) {
            parts.iter_mut().for_each(|part| part.of = value.into());
        } else {
            // The model takes any number for an id.
            let kind = kind.filter(|kind| !is_id(kind) || is_announced(kind, value, words));
            filters.push(Filter { value, kind });
        }
    }
    Ok(filters)
}

/// What a saved plan is run for: each subject once if it takes one input, and else the goal as a whole.
pub(super) fn one_for_each_subject(parts: Vec<Part>, plan: &Node<'_>) -> Vec<Part> {
    let mut kept: Vec<Part> = Vec::new();
    for part in parts {
        let is_new =
            plan.params.len() == 1 && !part.of.is_empty() && kept.iter().all(|known| known.of != part.of);
        kept.retain(|known| !is_new || !known.of.is_empty());
        kept.extend((is_new || kept.is_empty()).then(|| Part { want: Want::Find(plan.label()), ..part }));
    }
    kept
}

/// What a result is about, as a heading: the subject, and every other value that its calls were given.
pub(super) fn about(part: &Part, literals: &[Map<String, Value>]) -> String {
    let given = literals.iter().flatten().map(|(name, value)| match inline(value, 100) {
        subject if subject.eq_ignore_ascii_case(&part.of) && !is_number(&subject) => subject,
        other => format!("{} {other}", label(name)),
    });
    Vec::from_iter(given).join(", ")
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
    let words = Words::new(questioner.goal);
    match kinds.iter().find(|kind| has_digit(value) && is_announced(kind, value, &words)) {
        Some(kind) => Ok(Some(kind)),
        None => questioner.kind(value, &kinds).await,
    }
}

/// Whether the goal says what the value is, as "room 12" does for `room_number`.
fn is_announced(kind: &str, value: &str, words: &Words<'_>) -> bool {
    !content_terms(words.before(value)).is_disjoint(&content_terms(kind))
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

fn is_number(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || ",.".contains(c))
}
