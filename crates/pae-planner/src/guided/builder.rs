//! Turns the parts of a goal into steps: a route for each, its parameters, and the arithmetic at the end.

use std::collections::BTreeSet;

use pae_core::outline::{Field, Outline};
use pae_core::{PlanDraft, PlanRequest, Proposal, StepDraft, StepId, StepStatus};
use serde_json::{Map, Value, json};

use super::{
    candidates::{Candidate, shortlist},
    questions::{NAME, Part, Questioner, Stop, Then, Want},
    routes::{self, CALC, Node, Route, is_query},
    steps::{Steps, reference},
    subjects::{self, Filter},
    words::Words,
};
use crate::{
    catalog::{content_terms, label, terms},
    react::escape,
};

const LLM: &str = "llm";

pub(super) struct Builder<'a, 'i> {
    request: &'a PlanRequest,
    nodes: &'a [Node<'a>],
    steps: Steps<'a>,
    questioner: &'a mut Questioner<'i>,
    filters: Vec<Filter<'a>>,
    /// The words of the goal that no part has taken up.
    spare: BTreeSet<String>,
    then: Then,
    planned: Vec<Planned<'a>>,
}

struct Planned<'a> {
    part: Part,
    candidate: Candidate<'a>,
    step: StepId,
}

impl<'a, 'i> Builder<'a, 'i> {
    /// Interviews the model, and adds to `steps` what its answers call for.
    pub(super) async fn build(
        request: &'a PlanRequest,
        nodes: &'a [Node<'a>],
        steps: Steps<'a>,
        questioner: &'a mut Questioner<'i>,
    ) -> Result<Proposal, Stop> {
        let words = Words::new(questioner.goal);
        let split = questioner.split(&words).await?;
        let mut parts = subjects::with_whole_values(split.parts, &words, nodes);
        let filters = subjects::place_other_values(&mut parts, &words, nodes, questioner).await?;
        let taken: BTreeSet<String> = parts.iter().flat_map(|part| terms(&purpose(part))).collect();
        let spare = &content_terms(questioner.goal) - &taken;
        let builder =
            Self { request, nodes, steps, questioner, filters, spare, then: split.then, planned: Vec::new() };
        builder.plan(&parts).await
    }

    async fn plan(mut self, parts: &[Part]) -> Result<Proposal, Stop> {
        let mut unserved = Vec::new();
        for part in parts {
            if !self.plan_part(part).await? {
                unserved.push(purpose(part));
            }
        }
        if !unserved.is_empty() {
            let reason = format!("no tool is left that could serve for: {}", unserved.join("; "));
            // Dropping a part that failed would pass its failure off as worked around.
            if self.planned.is_empty() || !self.steps.failed().is_empty() {
                return Ok(self.give_up(reason));
            }
            self.questioner.context.warn(reason);
        }
        self.plan_arithmetic();
        let draft = self.steps.into_draft();
        Ok(if draft.steps.is_empty() { Proposal::done(None) } else { Proposal::replace(draft) })
    }

    fn give_up(&self, reason: String) -> Proposal {
        let PlanRequest { goal, tools, plan, steps, .. } = self.request;
        let has_tools = self.nodes.iter().any(|node| !node.is_calc());
        if steps.iter().any(|step| {
            matches!(step.status, StepStatus::Pending | StepStatus::Running | StepStatus::Waiting)
        }) {
            // Declining would stop the other parts too. A plan with nothing new lets them carry on.
            self.questioner.context.warn(reason);
            Proposal::replace(plan.clone())
        } else if !has_tools && steps.is_empty() && tools.get(LLM).is_some() {
            Proposal::replace(PlanDraft::new([StepDraft::new(
                "answer",
                LLM,
                json!({"task": PlanDraft::escape(goal)}),
            )]))
        } else {
            Proposal::decline(reason)
        }
    }

    /// The routes that could serve a part.
    async fn routes(&mut self, part: &Part) -> Result<Vec<Route<'a>>, Stop> {
        let kind = subjects::kind_of(&part.of, self.nodes, self.questioner).await?;
        let taken_as = kind.or(part.of.contains(char::is_uppercase).then_some(NAME));
        let mut routes =
            if part.of.is_empty() { Vec::new() } else { routes::from_value(self.nodes, &part.of, taken_as) };
        if kind.is_none() {
            let mut general = routes::from_nothing(self.nodes);
            general.retain(|route| routes.iter().all(|known| known.last().spec != route.last().spec));
            routes.extend(general);
        }
        let has_figures = self.questioner.goal.contains(|c: char| c.is_ascii_digit());
        routes.retain(|route| has_figures || !route.last().is_calc());
        // A question must never change anything. A task may well be one of reading.
        let acts = matches!(part.want, Want::Do(_)) && routes.iter().any(|route| !route.last().reads());
        routes.retain(|route| route.last().reads() != acts);
        let searches = routes::on_topic(&routes, part.want.text());
        Ok(if searches.is_empty() { routes } else { searches })
    }

    /// Adds the steps for a part, and says whether any tool could serve it.
    async fn plan_part(&mut self, part: &Part) -> Result<bool, Stop> {
        let mut routes = self.routes(part).await?;
        let mut second_best = false;
        while let Some(candidate) = self.choose(part, &routes, second_best).await? {
            let (route, mut steps) = (&candidate.route, self.steps.clone());
            let literals = self.literals(part, route, &mut steps).await?;
            if let Ok(step) = steps.follow(route, literals.clone()) {
                let earlier = self.planned.iter().filter(|_| !route.last().reads());
                let earlier: Vec<StepId> = earlier.map(|planned| planned.step.clone()).collect();
                let field = candidate.field.map(|field| format!(" ({})", label(&field.name)));
                steps.annotate(&step, &(purpose(part) + &field.unwrap_or_default()), &earlier);
                self.steps = steps;
                self.planned.push(Planned { part: part.clone(), candidate, step });
                return Ok(true);
            }
            // If it is the first call that failed, every route that starts with it is lost too.
            let start = Route { links: Vec::new(), ..route.clone() };
            let bad_start = self.steps.clone().follow(&start, literals).is_err();
            routes.retain(|other| {
                other.last().spec != route.last().spec && !(bad_start && other.first.spec == route.first.spec)
            });
            second_best = true;
        }
        Ok(false)
    }

    /// The candidate for a part. Where a wrong one would do harm, the model may turn them all down.
    async fn choose(
        &mut self,
        part: &Part,
        routes: &[Route<'a>],
        second_best: bool,
    ) -> Result<Option<Candidate<'a>>, Stop> {
        let candidates = shortlist(routes, part.want.text(), &self.spare, self.then != Then::Tell);
        let wanted = content_terms(part.want.text());
        let spoken =
            candidates.iter().any(|candidate| !candidate.route.last().vocabulary().is_disjoint(&wanted));
        let doubtful =
            second_best || (!spoken && candidates.iter().any(|candidate| !candidate.route.last().reads()));
        let labels: Vec<&str> = candidates.iter().map(|candidate| candidate.label.as_str()).collect();
        let chosen = self.questioner.option(&part.want, &labels, doubtful).await?;
        Ok(candidates.iter().find(|candidate| Some(candidate.label.as_str()) == chosen).cloned())
    }

    /// For each call of a route, the parameters that do not come from the call before.
    async fn literals(
        &mut self,
        part: &Part,
        route: &Route<'a>,
        steps: &mut Steps<'a>,
    ) -> Result<Vec<Map<String, Value>>, Stop> {
        let links = route.links.iter().map(|link| (link.node, None, &link.fills[..]));
        let calls: Vec<_> = [(route.first, route.entry, &[][..])].into_iter().chain(links).collect();
        let mut all = Vec::new();
        for (node, entry, fills) in calls {
            let (mut params, mut missing) = (Map::new(), Vec::new());
            for param in node.params.iter().filter(|param| fills.iter().all(|(name, _)| *name != param.name))
            {
                let filter = self.filters.iter().find(|filter| filter.kind == param.name);
                let value = match filter {
                    _ if entry == Some(param) && is_query(param) => Some(query(part, node).into()),
                    _ if entry == Some(param) => node.value_for(param, &part.of),
                    Some(filter) => node.value_for(param, filter.value),
                    None => spoken_of(param, &part.want),
                };
                if let Some(value) =
                    value.map(|value| escape(&value)).or_else(|| self.written(node, param, part, steps))
                {
                    params.insert(param.name.clone(), value);
                } else if param.required {
                    missing.push(param);
                }
            }
            if !missing.is_empty()
                && let Value::Object(filled) = escape(&self.questioner.fill(part, node, &missing).await?)
            {
                params.extend(filled);
            }
            all.push(params);
        }
        Ok(all)
    }

    /// Content that is to hold what was looked up can only be written then, by a model step.
    fn written(&self, node: &Node<'_>, param: &Field, part: &Part, steps: &mut Steps<'a>) -> Option<Value> {
        let found: Vec<&StepId> = self
            .planned
            .iter()
            .filter(|planned| planned.candidate.route.last().reads())
            .map(|planned| &planned.step)
            .collect();
        if !param.required || !node.spec.content_params.contains(&param.name) || found.is_empty() {
            return None;
        }
        let task = format!("Write only the {} for this: {}", param.name, purpose(part));
        let step =
            StepDraft::new("", &self.request.tools.get(LLM)?.name, json!({"task": PlanDraft::escape(&task)}));
        Some(format!("${{{}.result}}", steps.add(step.after(found)).ok()?).into())
    }

    /// Has `calc` combine the same figure of several subjects, which a small model would get wrong.
    fn plan_arithmetic(&mut self) {
        let figures = || self.planned.iter().filter(|planned| planned.candidate.is_figure());
        let Some(last) = figures().next_back().filter(|_| self.request.tools.get(CALC).is_some()) else {
            return;
        };
        let operands: Vec<&Planned<'_>> =
            figures().filter(|planned| planned.candidate.label == last.candidate.label).collect();
        let fans_out = operands.iter().any(|operand| operand.candidate.route.fans_out());
        let (expression, outcome) = match (self.then, operands.len(), fans_out) {
            (Then::Add, 2.., false) | (Then::Add, 1, true) => ("sum(figures)", "sum"),
            (Then::Average, 2.., false) | (Then::Average, 1, true) => ("avg(figures)", "average"),
            (Then::Subtract, 2, false) => ("max(figures) - min(figures)", "difference"),
            _ => return,
        };
        let figure = |operand: &&Planned<'_>| {
            let source = format!("{}.result{}", operand.step, if fans_out { "[*]" } else { "" });
            reference(&source, operand.candidate.field.map_or("", |field| &field.name))
        };
        let figures: Value =
            if fans_out { figure(&last).into() } else { operands.iter().map(figure).collect() };
        let subjects: Vec<&str> = operands.iter().map(|operand| operand.part.of.as_str()).collect();
        let params = json!({"expression": expression, "values": {"figures": figures}});
        if let Ok(step) = self.steps.add(StepDraft::new("", CALC, params)) {
            self.steps.annotate(&step, &format!("{outcome} for {}", subjects.join(" and ")), &[]);
        }
    }
}

/// The value of an optional switch or choice that the words of `want` spell out, as "open" does in "open issues".
fn spoken_of(param: &Field, want: &Want) -> Option<Value> {
    let wanted = terms(want.text());
    let named = |name: &str| !terms(name).is_empty() && terms(name).is_subset(&wanted);
    match param.outline.present() {
        Outline::Boolean if matches!(want, Want::Find(_)) => named(&param.name).then_some(true.into()),
        Outline::Choice(values) => {
            let spoken = values.iter().filter(|value| value.as_str().is_some_and(named));
            spoken.max_by_key(|value| value.as_str().map(str::len)).cloned()
        }
        _ => None,
    }
}

/// What to search for. A word for the source itself, such as "news" for a search of the news, would match anything.
fn query(part: &Part, search: &Node<'_>) -> String {
    let source = search.vocabulary();
    let telling = part.want.text().split_whitespace().filter(|word| !content_terms(word).is_subset(&source));
    [part.of.as_str()].into_iter().chain(telling).collect::<Vec<_>>().join(" ")
}

fn purpose(part: &Part) -> String {
    match part.of.as_str() {
        "" => part.want.text().into(),
        of => format!("{} of {of}", part.want.text()),
    }
}
