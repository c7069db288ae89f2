//! Gathers the results that may answer a part.
//!
//! The model's idea of what a subject is decides only what is tried first. If that finds nothing, every other tool
//! that takes such a value is tried, and then the lists that need no value are searched for it.

use std::{cmp::Reverse, collections::HashSet};

use pae_core::{FailureKind, StepReport};
use serde_json::Value;

use super::{
    candidates::{self, Candidate},
    pick::prefer,
    questions::{Part, Stop},
    routes::{self, Route},
    steps::Call,
    subjects,
    turn::{Progress, Turn},
};
use crate::results::opened;

/// The most tools that are called on the chance that they hold the answer.
const MOST_ROUTES: usize = 12;

/// What the routes of one try came to.
#[derive(Default)]
struct Gathered<'a> {
    candidates: Vec<Candidate>,
    /// Each with how well its tool's words fit the part.
    failures: Vec<(usize, &'a StepReport)>,
    has_found_subject: bool,
}

impl<'a> Turn<'a, '_> {
    pub(super) async fn look_up(&mut self, part: &Part) -> Result<Progress<Vec<Candidate>>, Stop> {
        let mut first = None;
        for (is_guess, mut routes) in [false, true, false].into_iter().zip(self.tries(part).await?) {
            let starts = starts(&routes, part);
            if is_guess || starts.iter().filter(|start| start.entry.is_some()).count() > 1 {
                let Some(hits) = self.probe(part, starts).await? else { return Ok(Progress::Pending) };
                if is_guess || !hits.is_empty() {
                    routes.retain(|route| hits.iter().any(|hit| hit.has_entry_of(route)));
                }
            }
            if routes.is_empty() {
                continue;
            }
            let Some(gathered) = self.gather(part, &shortlist(routes, part)).await? else {
                return Ok(Progress::Pending);
            };
            if gathered.has_found_subject || gathered.failures.iter().any(|(_, step)| !is_wrong_guess(step)) {
                first = Some(gathered);
                break;
            }
            first.get_or_insert(gathered);
        }
        let Some(Gathered { candidates, failures, .. }) = first else {
            return Ok(Progress::Missing(format!("no tool can find {part}")));
        };
        let best_fit = candidates.iter().map(|candidate| part.fit(&candidate.label)).max();
        let is_needed = |(fit, _): &&(usize, _)| Some(*fit) > best_fit;
        Ok(match failures.iter().find(is_needed) {
            Some((_, step)) => Progress::failed(part, step),
            None => Progress::Found(candidates),
        })
    }

    /// Sets of routes, in the order in which they are tried.
    async fn tries(&mut self, part: &Part) -> Result<[Vec<Route<'a>>; 3], Stop> {
        let kind = subjects::kind_of(&part.of, self.nodes, self.questioner).await?;
        let (searches, lookups): (Vec<_>, Vec<_>) = routes::from_value(self.nodes, &part.of)
            .into_iter()
            .filter(Route::only_reads)
            .partition(|route| route.first.is_search());
        let (mut likely, mut others): (Vec<_>, Vec<_>) =
            lookups.into_iter().partition(|route| route.takes(kind));
        let mut general = routes::from_nothing(self.nodes);
        general.retain(|route| {
            route.only_reads() && (!route.last().is_calc() || part.has_figures(self.questioner.goal))
        });

        let on_topic =
            routes::on_topic(if likely.is_empty() { &others } else { &likely }, &searches, &part.terms());
        let best_fit = |routes: &[Route<'_>]| routes.iter().map(|route| route.fit(part)).max();
        if !on_topic.is_empty() {
            (likely, others) = (on_topic, searches);
        } else if best_fit(&searches) > best_fit(&likely).max(best_fit(&others)) {
            (likely, others) = (searches, Vec::new());
        }
        Ok([likely, others, general])
    }

    /// Those of `starts` that know the subject. `None` until all have ended.
    async fn probe(&mut self, part: &Part, starts: Vec<Route<'a>>) -> Result<Option<Vec<Route<'a>>>, Stop> {
        let (mut hits, mut has_ended) = (Vec::new(), true);
        for start in starts {
            let literals = self.literals(part, &start).await?;
            match self.steps.follow(&start, literals, 0)[..] {
                [Call::Done(step)] if !is_blank(&opened(&step.result)) => hits.push(start),
                [Call::Planned(_)] => has_ended = false,
                _ => {}
            }
        }
        Ok(has_ended.then_some(hits))
    }

    /// `None` until all the routes have ended.
    async fn gather(&mut self, part: &Part, routes: &[Route<'a>]) -> Result<Option<Gathered<'a>>, Stop> {
        let needed = match routes {
            [_] => usize::MAX,
            _ => usize::from(routes.iter().all(|route| route.has_start_of(&routes[0]))),
        };
        let (mut gathered, mut has_ended) = (Gathered::default(), true);
        let mut blank = Vec::new();
        for route in routes {
            let literals = self.literals(part, route).await?;
            let about = subjects::about(part, &literals);
            let calls = self.steps.follow(route, literals, needed);
            match (calls.first(), &calls[..]) {
                (_, [.., Call::Failed(step)]) => gathered.failures.push((route.fit(part), step)),
                (Some(Call::Done(start)), [before @ .., Call::Done(last)]) => {
                    let source =
                        if let Some(Call::Done(source)) = before.last() { Some(*source) } else { None };
                    let found = self.narrow(part, route, candidates::of_result(route, last, source, &about));
                    if is_blank(&opened(&start.result)) { &mut blank } else { &mut gathered.candidates }
                        .extend(found);
                }
                _ => has_ended = false,
            }
        }
        gathered.has_found_subject = !gathered.candidates.is_empty();
        if gathered.has_found_subject {
            gathered.failures.retain(|(_, step)| !is_wrong_guess(step));
        } else if !blank.is_empty() {
            (gathered.candidates, gathered.failures) = (blank, Vec::new());
        }
        Ok(has_ended.then_some(gathered))
    }

    /// Applies to the rows of a result the values that no parameter took. The subject must be among them.
    fn narrow(&self, part: &Part, route: &Route<'_>, mut found: Vec<Candidate>) -> Vec<Candidate> {
        if route.entry.is_none() && !part.of.is_empty() && route.first.needs_nothing() {
            let rows = candidates::narrowed(&found, route, &part.of);
            // A common word that nothing knows, such as "stock", was no subject after all.
            if !rows.is_empty() || part.of.contains(|c: char| !c.is_lowercase() && c != ' ') {
                found = rows;
            }
        }
        for value in self.filters.iter().map(|filter| filter.value).filter(|value| value.chars().count() > 2)
        {
            let rows = candidates::narrowed(&found, route, value);
            if !rows.is_empty() && found.iter().all(|known| !known.about.contains(value)) {
                found = rows;
            }
        }
        found
    }
}

/// One call for each thing that `routes` take the subject to be.
fn starts<'a>(routes: &[Route<'a>], part: &Part) -> Vec<Route<'a>> {
    let mut starts: Vec<Route<'a>> = Vec::new();
    for start in routes.iter().filter(|route| route.links.is_empty() && !route.needs_filling()) {
        starts.extend(starts.iter().all(|known| !known.has_entry_of(start)).then(|| start.clone()));
    }
    starts.sort_by_key(|start| (start.first.needs_nothing(), Reverse(start.fit(part))));
    starts.truncate(MOST_ROUTES);
    starts
}

/// The routes that are worth their calls.
fn shortlist<'a>(mut routes: Vec<Route<'a>>, part: &Part) -> Vec<Route<'a>> {
    routes.sort_by_key(|route| route.links.len());
    let mut reached = HashSet::new();
    routes.retain(|route| reached.insert((&route.last().spec.name, route.entry.map(|entry| &entry.name))));
    let wanted = part.terms();
    prefer(&mut routes, |route| !wanted.is_empty() && route.last().has_field_for(&wanted));
    // These cost many calls, or parameters that the model makes up, so their words must fit better.
    let is_costly =
        |route: &Route<'_>| route.fans_out() || route.last().spec.is_saved_plan() || route.needs_filling();
    let best_cheap = routes.iter().filter(|route| !is_costly(route)).map(|route| route.fit(part)).max();
    routes.retain(|route| {
        !is_costly(route) || Some(route.fit(part)) > best_cheap.map(|fit| fit + usize::from(route.fans_out()))
    });
    // With no subject to lead the way, any tool at all would be called.
    prefer(&mut routes, |route| route.entry.is_some() || route.fit(part) > 0);
    if routes.len() > MOST_ROUTES {
        routes.sort_by_key(|route| (Reverse(route.fit(part)), route.links.len()));
        routes.truncate(MOST_ROUTES);
    }
    routes
}

/// Whether a failure only shows that the subject is not of the kind that the tool takes. A service that is down does
/// not show that, and a step that follows another comes after the subject was found.
fn is_wrong_guess(step: &StepReport) -> bool {
    step.depends_on.is_empty() && step.retried.is_empty() && step.failure != Some(FailureKind::TimedOut)
}

/// Whether a result only says that nothing matched.
fn is_blank(result: &Value) -> bool {
    match result {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        // Beside an empty list there may be an echo of the parameters, or advice.
        Value::Object(fields) => {
            let has_list = fields.values().any(Value::is_array)
                && fields.values().filter(|field| field.is_string()).count() <= 2;
            fields.values().all(|field| is_blank(field) || (has_list && field.is_string()))
        }
    }
}
