//! Turns the steps of a draft into those of a program: checks their ids, parses their references and collects
//! what each needs. It knows nothing of tools.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use serde_json::Value;

use super::log::Log;
use crate::{
    PlanDraft, ProblemKind, StepDraft, StepId,
    plan::{
        Need, Step,
        expr::{Expr, Malformed, Reference, Source, split_name},
    },
    value::{
        limit_passed,
        place::Place,
        wording::{closest, quote},
    },
};

const MAX_ID_BYTES: usize = 256;

/// The position of each step, by id. Of two steps with one id, the first counts.
pub(crate) type Index<'a> = HashMap<&'a str, u32>;

pub(crate) struct Lowered<'a> {
    pub(crate) index: Index<'a>,
    /// Shorter than the draft's steps only if the log is full.
    pub(crate) steps: Vec<Step>,
    pub(crate) output: Option<Expr>,
}

/// `is_earlier` tells whether an id names a step of an earlier revision.
pub(crate) fn lower<'a>(
    draft: &'a PlanDraft,
    is_earlier: &dyn Fn(&str) -> bool,
    log: &mut Log,
) -> Lowered<'a> {
    let index = index_steps(draft, log);
    let mut lowering = Lowering {
        is_step: &|id| index.contains_key(id) || is_earlier(id),
        log,
        tools: HashMap::new(),
        mentions: HashMap::with_capacity(draft.steps.len()),
    };
    let mut steps = Vec::with_capacity(draft.steps.len());
    for (position, step) in draft.steps.iter().enumerate() {
        if lowering.log.is_full() {
            break;
        }
        lowering.log.step = Some(position);
        steps.push(lowering.step(position, step));
    }
    lowering.log.step = None;
    let output = draft.output.as_ref().map(|output| lowering.expr(output, &Place::Top("output")));
    Lowered { index, steps, output }
}

fn index_steps<'a>(draft: &'a PlanDraft, log: &mut Log) -> Index<'a> {
    let mut index = Index::with_capacity(draft.steps.len());
    for (position, step) in draft.steps.iter().enumerate() {
        log.step = Some(position);
        let id = step.id.as_str();
        let first = *index.entry(id).or_insert(position as u32) as usize;
        // A step without a usable id was given a stand-in when it was read, and that is reported already.
        if step.flaws.iter().any(|flaw| flaw.kind == ProblemKind::Id) {
            continue;
        }
        let fault = if first != position {
            format!(
                "steps {} and {} have the duplicate id {}; give each its own",
                first + 1,
                position + 1,
                quote(id)
            )
        } else if matches!(id, "input" | "item") {
            format!("the id `{id}` is reserved for `${{{id}…}}`; choose another")
        } else if id.is_empty() || id.len() > MAX_ID_BYTES {
            format!("an id has from 1 to {MAX_ID_BYTES} bytes")
        } else if !split_name(id).1.is_empty() {
            format!("{} is not a valid id; use only letters, digits, `_` and `-`", quote(id))
        } else {
            continue;
        };
        log.problem(ProblemKind::Id, &Place::Top("id"), || fault);
    }
    index
}

struct Lowering<'a, 'b> {
    is_step: &'b dyn Fn(&str) -> bool,
    log: &'b mut Log,
    tools: HashMap<&'a str, Arc<str>>,
    /// For each id, the last step that named it, and where it is among that step's needs.
    mentions: HashMap<StepId, (usize, usize)>,
}

impl<'a> Lowering<'a, '_> {
    fn step(&mut self, position: usize, draft: &'a StepDraft) -> Step {
        let tool = draft.tool.as_deref().unwrap_or_default();
        let mut step = Step {
            id: draft.id.clone(),
            tool: Arc::clone(self.tools.entry(tool).or_insert_with(|| tool.into())),
            params: draft
                .params
                .as_ref()
                .map_or(Expr::Unreadable, |params| self.expr(params, &Place::PARAMS)),
            for_each: draft.for_each.as_ref().map(|list| self.expr(list, &Place::Top("for_each"))),
            when: draft.when.as_ref().and_then(|text| self.condition(text, &Place::Top("when"))),
            unless: draft.unless.as_ref().and_then(|text| self.condition(text, &Place::Top("unless"))),
            needs: Vec::new(),
        };
        step.needs = self.needs(position, &step, &draft.depends_on);
        step
    }

    fn needs(&mut self, position: usize, step: &Step, listed: &[StepId]) -> Vec<Need> {
        let mut needs: Vec<Need> = Vec::with_capacity(listed.len());
        let mut mention = |id: &StepId, mark: fn(&mut Need)| {
            let last = self.mentions.entry(id.clone()).or_insert((usize::MAX, 0));
            if last.0 != position {
                *last = (position, needs.len());
                needs.push(Need { step: id.clone(), listed: false, result: false, each: false });
            }
            mark(&mut needs[last.1]);
        };
        let mut refer = |reference: &Reference| match &reference.source {
            Source::Result(id) => mention(id, |need| need.result = true),
            Source::Each(id) => mention(id, |need| need.each = true),
            Source::Input(_) | Source::Item => {}
        };
        step.params.each_reference(&mut refer);
        step.for_each.iter().for_each(|list| list.each_reference(&mut refer));
        step.when.iter().chain(&step.unless).for_each(|condition| refer(condition));
        listed.iter().for_each(|id| mention(id, |need| need.listed = true));
        needs
    }

    fn expr(&mut self, value: &Value, place: &Place<'_>) -> Expr {
        if let Some(limit) = limit_passed(value) {
            self.log.problem(ProblemKind::Limit, place, || format!("the value {limit}"));
            return Expr::Unreadable;
        }
        Expr::parse(value, place, &mut |place, malformed| {
            self.log.problem(ProblemKind::Reference, place, || explain(malformed, self.is_step));
        })
    }

    fn condition(&mut self, text: &str, place: &Place<'_>) -> Option<Box<Reference>> {
        match self.expr(&text.into(), place) {
            Expr::Reference(reference) => return Some(Box::new(reference)),
            Expr::Unreadable => {}
            _ => self.log.problem(ProblemKind::Reference, place, || {
                format!(
                    "a condition is exactly one reference, such as `${{check.result.ok}}`, not {}; to compare, use \
                     a filter such as `${{orders.result[?@.total > 100]}}`, or a step that computes the answer",
                    quote(text)
                )
            }),
        }
        None
    }
}

fn explain(malformed: Malformed<'_>, is_step: &dyn Fn(&str) -> bool) -> String {
    let inside = match malformed {
        Malformed::Other(message) => return message,
        Malformed::Source(inside) => inside,
    };
    let written = quote(&format!("${{{inside}}}"));
    let inside = inside.trim();
    let (name, rest) = split_name(inside.strip_prefix("steps.").unwrap_or(inside));
    if is_step(name) || name == "item" || (matches!(name, "input" | "inputs") && rest.starts_with('.')) {
        return format!("{written} is not a reference (did you mean {}?)", respell(name, rest));
    }
    format!(
        "{written} is not a reference; write `${{ID.result}}`, `${{ID.each}}`, `${{input.NAME}}` or `${{item}}`, \
         or `$${{` for a literal `${{`"
    )
}

/// The reference that was probably meant by a source's `name` and what follows it, in backticks.
pub(crate) fn respell(name: &str, rest: &str) -> String {
    let (word, path) = rest.strip_prefix('.').map_or(("", rest), split_name);
    let means_result = matches!(word, "result" | "output" | "outputs" | "response")
        || closest(word, ["result"]).is_some_and(|_| word.len() <= "results".len());
    quote(&match name {
        "item" => format!("${{item{rest}}}"),
        "input" | "inputs" => format!("${{input{rest}}}"),
        _ if word == "each" => format!("${{{name}{rest}}}"),
        _ if means_result => format!("${{{name}.result{path}}}"),
        _ => format!("${{{name}.result{rest}}}"),
    })
}
