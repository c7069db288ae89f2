//! Turns the parts of a goal into steps: what each value is, which tool gives what is wanted, and the arithmetic.

use std::collections::BTreeSet;

use pae_core::{PlanDraft, PlanRequest, Proposal, StepDraft, StepId};
use serde_json::{Map, Value, json};

use super::{
    interview::{Interview, Part, Stop, Then, Want},
    is_id,
    routes::{self, Node, Route, is_query},
    steps::{Steps, reference},
    words::Words,
};
use crate::{
    react::escape,
    toolbox::{Field, Shape, content_terms, terms},
};

pub(super) const CALC: &str = "calc";
const LLM: &str = "llm";
const MOST_TOOLS_OFFERED: usize = 8;
/// The most values of a goal that are asked about beyond those that the model named.
const MOST_EXTRA_VALUES: usize = 12;

pub(super) struct Builder<'a, 'i> {
    request: &'a PlanRequest,
    nodes: &'a [Node<'a>],
    steps: Steps<'a>,
    interview: &'a mut Interview<'i>,
    /// Values of the goal that narrow a part rather than being its subject, each with its kind.
    filters: Vec<(&'a str, &'a str)>,
    planned: Vec<Planned<'a>>,
}

struct Planned<'a> {
    part: Part,
    route: Route<'a>,
    step: StepId,
}

impl<'a, 'i> Builder<'a, 'i> {
    pub(super) fn new(
        request: &'a PlanRequest,
        nodes: &'a [Node<'a>],
        steps: Steps<'a>,
        interview: &'a mut Interview<'i>,
    ) -> Self {
        Self { request, nodes, steps, interview, filters: Vec::new(), planned: Vec::new() }
    }

    pub(super) async fn build(mut self) -> Result<Proposal, Stop> {
        let words = Words::new(self.interview.goal);
        let split = self.interview.split(&words).await?;
        let mut parts = self.with_whole_values(split.parts, &words);
        self.place_other_values(&mut parts, &words).await?;
        let mut unserved = Vec::new();
        for part in parts {
            if !self.plan_part(&part).await? {
                unserved.push(purpose(&part));
            }
        }
        let reason = format!("no tool is left that could serve for: {}", unserved.join("; "));
        // Dropping a part that failed would pass its failure off as worked around.
        if !unserved.is_empty() && (self.planned.is_empty() || !self.steps.failed().is_empty()) {
            let task = json!({"task": PlanDraft::escape(&self.request.goal)});
            let only_a_model =
                self.nodes.iter().all(|node| node.spec.name == CALC) && self.request.steps.is_empty();
            return Ok(match self.request.tools.get(LLM).filter(|_| only_a_model) {
                Some(_) => Proposal::replace(PlanDraft::new([StepDraft::new("answer", LLM, task)])),
                None => Proposal::decline(reason),
            });
        } else if !unserved.is_empty() {
            self.interview.context.warn(reason);
        }
        self.plan_arithmetic(split.then).await?;
        let draft = self.steps.into_draft();
        Ok(if draft.steps.is_empty() { Proposal::done(None) } else { Proposal::replace(draft) })
    }

    /// One part for each value that the model meant. A word for what the tools hold, such as "books", is no value.
    fn with_whole_values(&self, chosen: Vec<Part>, words: &Words<'_>) -> Vec<Part> {
        let common: BTreeSet<String> = self.nodes.iter().flat_map(Node::vocabulary).collect();
        let mut parts: Vec<Part> = Vec::new();
        for Part { want, of } in chosen {
            let mut values = words.values_in(&of);
            values.retain(|value| {
                words.marked().any(|marked| value.contains(marked))
                    || content_terms(value).difference(&common).count() * 2 > content_terms(value).len()
            });
            for value in if values.is_empty() { vec![""] } else { values } {
                if !parts.iter().any(|part| part.want == want && part.of == value) {
                    parts.push(Part { want: want.clone(), of: value.into() });
                }
            }
        }
        parts
    }

    /// Finds a use for the values that no part names. One that is of the same kind as a part's is a subject that
    /// the model dropped from a list; any other is a filter, such as a year.
    async fn place_other_values(&mut self, parts: &mut Vec<Part>, words: &Words<'i>) -> Result<(), Stop> {
        for value in words.marked().take(MOST_EXTRA_VALUES) {
            if parts.iter().any(|part| part.of.contains(value)) {
                continue;
            }
            let Some(kind) = self.kind_of(value, &[]).await? else { continue };
            let mut sibling = None;
            for part in parts.iter().filter(|part| !part.of.is_empty()) {
                if self.kind_of(&part.of, &[]).await? == Some(kind) {
                    sibling = Some(part.of.clone());
                }
            }
            if let Some(sibling) = sibling {
                let wants: Vec<Want> =
                    parts.iter().filter(|part| part.of == sibling).map(|part| part.want.clone()).collect();
                parts.extend(wants.into_iter().map(|want| Part { want, of: value.into() }));
            } else if parts.iter().all(|part| part.of.is_empty()) && !is_number(value) {
                parts.iter_mut().for_each(|part| part.of = value.into());
            } else {
                self.filters.push((value, kind));
            }
        }
        Ok(())
    }

    /// What a value is, among the things that tools take, other than those already `tried`.
    async fn kind_of(&mut self, value: &str, tried: &[&str]) -> Result<Option<&'a str>, Stop> {
        let mut kinds = Vec::new();
        for node in self.nodes.iter().filter(|node| node.spec.name != CALC) {
            // Any text parameter would take a number, but few are meant to.
            let meant = |param: &&Field| {
                !is_number(value) || is_id(&param.name) || *param.shape.present() != Shape::Text
            };
            for kind in node.params_for(value).filter(meant).flat_map(|param| node.kinds(param)) {
                if !kinds.contains(&kind) && !tried.contains(&kind) {
                    kinds.push(kind);
                }
            }
        }
        self.interview.kind(value, &kinds).await
    }

    /// Adds the steps for a part, and says whether any tool could serve it.
    async fn plan_part(&mut self, part: &Part) -> Result<bool, Stop> {
        let kind = if part.of.is_empty() { None } else { self.kind_of(&part.of, &[]).await? };
        let mut routes =
            if part.of.is_empty() { Vec::new() } else { routes::from_value(self.nodes, &part.of, kind) };
        if kind.is_none() {
            let general = routes::from_nothing(self.nodes).into_iter();
            let general: Vec<Route<'a>> = general
                .filter(|route| routes.iter().all(|known| known.last().spec != route.last().spec))
                .collect();
            routes.extend(general);
        }
        let has_figures = self.interview.goal.contains(|c: char| c.is_ascii_digit());
        routes.retain(|route| route.last().spec.name != CALC || has_figures);
        // A question must never change anything. A task may well be one of reading.
        let acts = matches!(part.want, Want::Do(_)) && routes.iter().any(|route| !route.last().reads());
        routes.retain(|route| route.last().reads() != acts);

        let mut second_best = false;
        while let Some(route) = self.choose(part, &routes, second_best || acts).await? {
            let mut steps = self.steps.clone();
            let literals = self.literals(part, &route, &mut steps).await?;
            if let Ok(step) = steps.follow(&route, literals.clone()) {
                let earlier = self.planned.iter().filter(|_| acts).map(|planned| planned.step.clone());
                steps.annotate(&step, &purpose(part), &earlier.collect::<Vec<_>>());
                self.steps = steps;
                self.planned.push(Planned { part: part.clone(), route, step });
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

    /// The route for a part. Where some tools speak of every word of what is wanted, the choice is among those.
    async fn choose(
        &mut self,
        part: &Part,
        routes: &[Route<'a>],
        may_decline: bool,
    ) -> Result<Option<Route<'a>>, Stop> {
        let wanted = content_terms(part.want.text());
        let shared = |route: &Route<'_>| route.last().vocabulary().intersection(&wanted).count();
        let mut offered: Vec<&Route<'a>> = routes.iter().collect();
        offered.sort_by_key(|route| std::cmp::Reverse(shared(route)));
        let certain =
            !wanted.is_empty() && offered.first().is_some_and(|route| shared(route) == wanted.len());
        offered.retain(|route| !certain || shared(route) == wanted.len());
        offered.truncate(MOST_TOOLS_OFFERED);
        let tools: Vec<&Node<'a>> = offered.iter().map(|route| route.last()).collect();
        let chosen = self.interview.tool(&part.want, &tools, may_decline && !certain).await?;
        Ok(offered.into_iter().find(|route| Some(route.last().spec.name.as_str()) == chosen).cloned())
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
                let filter = self.filters.iter().find(|(_, kind)| *kind == param.name);
                let value = match filter {
                    _ if entry == Some(param) && is_query(param) => {
                        Some(format!("{} {}", part.of, part.want.text()).into())
                    }
                    _ if entry == Some(param) => node.value_for(param, &part.of),
                    Some((value, _)) => node.value_for(param, value),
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
                && let Value::Object(filled) = escape(&self.interview.fill(part, node, &missing).await?)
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
            .filter(|planned| planned.route.last().reads())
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
    async fn plan_arithmetic(&mut self, then: Then) -> Result<(), Stop> {
        let Some(last) = self.planned.last().filter(|_| self.request.tools.get(CALC).is_some()) else {
            return Ok(());
        };
        let alike = |planned: &&Planned<'_>| {
            planned.route.last().spec == last.route.last().spec && planned.part.want == last.part.want
        };
        let operands: Vec<&Planned<'_>> = self.planned.iter().filter(alike).collect();
        let (expression, label) =
            match (then, operands.len(), operands.iter().any(|operand| operand.route.fans_out())) {
                (Then::Add, 2.., false) | (Then::Add, 1, true) => ("sum(figures)", "sum"),
                (Then::Average, 2.., false) | (Then::Average, 1, true) => ("avg(figures)", "average"),
                (Then::Subtract, 2, false) => ("max(figures) - min(figures)", "difference"),
                _ => return Ok(()),
            };
        let output = &last.route.last().output;
        let is_figure = |shape: &Shape| matches!(shape.present(), Shape::Integer | Shape::Number);
        let mut fields: Vec<&str> = output
            .fields()
            .iter()
            .filter(|field| is_figure(&field.shape) && !is_id(&field.name))
            .map(|field| &*field.name)
            .collect();
        fields.extend(is_figure(output).then_some(""));
        let wanted = content_terms(last.part.want.text());
        let shared = |field: &&str| terms(field).intersection(&wanted).count();
        let most = fields.iter().map(shared).max();
        fields.retain(|field| Some(shared(field)) == most);
        let Some(field) = self.interview.field(&last.part.want, &fields).await? else { return Ok(()) };
        let figures: Value = match &operands[..] {
            [each] => reference(&format!("{}.result[*]", each.step), field).into(),
            _ => {
                operands.iter().map(|operand| reference(&format!("{}.result", operand.step), field)).collect()
            }
        };
        let subjects: Vec<&str> = operands.iter().map(|operand| operand.part.of.as_str()).collect();
        let params = json!({"expression": expression, "values": {"figures": figures}});
        if let Ok(step) = self.steps.add(StepDraft::new("", CALC, params)) {
            self.steps.annotate(&step, &format!("{label} for {}", subjects.join(" and ")), &[]);
        }
        Ok(())
    }
}

/// The value of an optional switch or choice that the words of `want` spell out, as "open" does in "open issues".
fn spoken_of(param: &Field, want: &Want) -> Option<Value> {
    let wanted = terms(want.text());
    let named = |name: &str| !terms(name).is_empty() && terms(name).is_subset(&wanted);
    match param.shape.present() {
        Shape::Boolean if matches!(want, Want::Find(_)) => named(&param.name).then_some(true.into()),
        Shape::Choice(values) => {
            let spoken = values.iter().filter(|value| value.as_str().is_some_and(named));
            spoken.max_by_key(|value| value.as_str().map(str::len)).cloned()
        }
        _ => None,
    }
}

fn purpose(part: &Part) -> String {
    match part.of.as_str() {
        "" => part.want.text().into(),
        of => format!("{}: {of}", part.want.text()),
    }
}

fn is_number(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || ",.".contains(c))
}
