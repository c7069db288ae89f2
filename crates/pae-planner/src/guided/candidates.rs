//! What the reachable tools can tell, as short labels, and which of those a wish may mean by its words alone.
//!
//! A small model matches "money paid" to the field "total spent" far more reliably than to a tool that has it.

use pae_core::outline::{Field, Outline};
use std::collections::BTreeSet;

use super::{is_id, routes::Route};
use crate::catalog::{content_terms, label, terms};

const MOST_CANDIDATES: usize = 40;

/// One field of a tool's result, or the whole tool.
#[derive(Clone)]
pub(super) struct Candidate<'a> {
    pub(super) label: String,
    pub(super) route: Route<'a>,
    pub(super) field: Option<&'a Field>,
}

impl Candidate<'_> {
    pub(super) fn is_figure(&self) -> bool {
        let outline = self.field.map_or(&self.route.last().output, |field| &field.outline);
        matches!(outline.present(), Outline::Integer | Outline::Number)
    }
}

/// The candidates that fit `want` best by their words; the model chooses among them. If no tool speaks of `want`, the
/// goal's `spare` words may still point to one. With `figures`, numbers are preferred.
pub(super) fn shortlist<'a>(
    routes: &[Route<'a>],
    want: &str,
    spare: &BTreeSet<String>,
    figures: bool,
) -> Vec<Candidate<'a>> {
    let wanted = content_terms(want);
    let mut routes: Vec<(&Route<'a>, BTreeSet<String>)> =
        routes.iter().map(|route| (route, route.last().vocabulary())).collect();
    let mut clues = wanted.clone();
    if routes.iter().all(|(_, words)| words.is_disjoint(&wanted)) {
        let telling = |term: &&String| routes.iter().filter(|(_, words)| words.contains(*term)).count() == 1;
        clues = spare.iter().filter(telling).cloned().collect();
    }
    keep_best(&mut routes, |(_, words)| words.intersection(&clues).count());

    let mut candidates: Vec<Candidate<'a>> = Vec::new();
    // Routes come shortest first, so that is the one which a label keeps.
    for candidate in routes.into_iter().flat_map(|(route, _)| candidates_of(route)) {
        if candidates.iter().all(|known| known.label != candidate.label) {
            candidates.push(candidate);
        }
    }
    keep_best(&mut candidates, |candidate| figures && candidate.is_figure());
    keep_best(&mut candidates, |candidate| terms(&candidate.label).intersection(&wanted).count());
    keep_best(&mut candidates, |candidate| terms(&candidate.label).is_subset(&wanted));
    candidates.truncate(MOST_CANDIDATES);
    candidates
}

fn candidates_of<'a>(route: &Route<'a>) -> Vec<Candidate<'a>> {
    let node = route.last();
    let candidate = |name: &str, field| Candidate { label: label(name), route: route.clone(), field };
    // A field that only repeats what the tool was given tells nothing.
    let links = route.links.iter().flat_map(|link| &link.fills).map(|(param, _)| *param);
    let given: BTreeSet<String> =
        links.chain(route.entry.map(|entry| &*entry.name)).flat_map(terms).collect();
    let echoes = |field: &Field| {
        field.outline.item().is_none() && !route.links.is_empty() && terms(&field.name).is_subset(&given)
    };
    let fields = node.output.fields().iter().filter(|field| !is_id(&field.name) && !echoes(field));
    let candidates: Vec<Candidate<'a>> = fields.map(|field| candidate(&field.name, Some(field))).collect();
    match &candidates[..] {
        _ if !node.reads() => vec![candidate(&node.spec.name, None)],
        // A lone field is called `result` or the like; the tool's name says more.
        [] | [_] => vec![candidate(&node.spec.name, candidates.first().and_then(|only| only.field))],
        _ => candidates,
    }
}

fn keep_best<T, S: Ord>(items: &mut Vec<T>, score: impl Fn(&T) -> S) {
    let best = items.iter().map(&score).max();
    items.retain(|item| Some(score(item)) == best);
}
