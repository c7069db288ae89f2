//! Turns the steps of a draft into those of a program: checks their ids, parses their references and collects
//! what each needs. It knows nothing of tools.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashMapExt};
use serde_json::Value;

use super::{graph, log::Log, needs::Needs, respell::explain};
use crate::{
    PlanDraft, ProblemKind, Repeat, StepDraft, StepId,
    plan::{
        GROUP, Loop, Program, Step,
        draft::MAX_GROUP_DEPTH,
        expr::{Condition, Expr, Setting, Source, split_name},
    },
    value::{limit_passed, null, place::Place, wording::quote},
};

const MAX_ID_BYTES: usize = 256;
const DEFAULT_ROUNDS: u32 = 100;

/// The position of each step, by id. Of two steps with one id, the first counts.
type Index = HashMap<StepId, u32>;

/// `is_earlier` tells whether an id names a step of an earlier revision. The program lacks steps if the log is full.
pub(crate) fn lower(draft: Arc<PlanDraft>, is_earlier: &dyn Fn(&str) -> bool, log: &mut Log) -> Program {
    Lowering { is_earlier, log, scopes: Vec::new(), groups: Vec::new(), tools: HashMap::new() }.program(draft)
}

struct Lowering<'a> {
    is_earlier: &'a dyn Fn(&str) -> bool,
    log: &'a mut Log,
    /// The steps of the plan, then those of each group around the step being lowered.
    scopes: Vec<Index>,
    /// The ids of those groups.
    groups: Vec<StepId>,
    tools: HashMap<String, Arc<str>>,
}

impl Lowering<'_> {
    fn program(&mut self, draft: Arc<PlanDraft>) -> Program {
        let index = self.index_steps(&draft);
        self.scopes.push(index);
        let mut needs = Needs::default();
        let mut steps = Vec::with_capacity(draft.steps.len());
        for (position, written) in draft.steps.iter().enumerate() {
            if self.log.is_full() {
                break;
            }
            self.log.step = Some(position);
            let mut step = self.step(written);
            step.needs = needs.of(&step, &written.depends_on, &self.groups);
            steps.push(step);
        }
        self.log.step = None;
        let output = draft.output.as_ref().map(|output| self.expr(output, &Place::Top("output")));
        let index = self.scopes.pop().unwrap_or_default();
        let (graph, order) = graph::build(steps, &index, self.log);
        Program { draft, graph, index, order, output }
    }

    fn index_steps(&mut self, draft: &PlanDraft) -> Index {
        let mut index = Index::with_capacity(draft.steps.len());
        for (position, step) in draft.steps.iter().enumerate() {
            self.log.step = Some(position);
            let id = step.id.as_str();
            let first = *index.entry(step.id.clone()).or_insert(position as u32) as usize;
            step.flaws.iter().for_each(|flaw| self.log.add(flaw.kind, || flaw.clone()));
            // A step without a usable id was given a stand-in when it was read, and that is one of its flaws.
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
            } else if self.scopes.iter().any(|outer| outer.contains_key(id)) {
                format!("the id {} hides a step outside the group; choose another", quote(id))
            } else if matches!(id, "input" | "item") {
                format!("the id `{id}` is reserved for `${{{id}…}}`; choose another")
            } else if id.is_empty() || id.len() > MAX_ID_BYTES {
                format!("an id has from 1 to {MAX_ID_BYTES} bytes")
            } else if !split_name(id).1.is_empty() {
                format!("{} is not a valid id; use only letters, digits, `_` and `-`", quote(id))
            } else {
                continue;
            };
            self.log.problem(ProblemKind::Id, &Place::Top("id"), || fault);
        }
        index
    }

    fn step(&mut self, draft: &StepDraft) -> Step {
        let name = if draft.steps.is_some() { GROUP } else { draft.tool.as_deref().unwrap_or_default() };
        let tool = match self.tools.get(name) {
            Some(tool) => tool.clone(),
            None => self.tools.entry(name.into()).or_insert(name.into()).clone(),
        };
        if draft.steps.is_none() && draft.output.is_some() {
            self.refuse("output", "only a group, which has `steps`, takes an `output`");
        }
        Step {
            id: draft.id.clone(),
            tool,
            params: match &draft.params {
                _ if draft.steps.is_some() => Expr::Literal(null()),
                Some(params) => self.expr(params, &Place::PARAMS),
                None => Expr::Unreadable,
            },
            for_each: draft.for_each.as_ref().map(|list| self.expr(list, &Place::Top("for_each"))),
            when: self.condition(draft.when.as_deref(), "when").map(Box::new),
            unless: self.condition(draft.unless.as_deref(), "unless").map(Box::new),
            expect: self.condition(draft.expect.as_deref(), "expect").map(Box::new),
            repeat: draft.repeat.as_ref().and_then(|repeat| self.repeat(draft, repeat)).map(Box::new),
            group: draft.steps.as_ref().and_then(|steps| self.group(draft, steps)).map(Arc::new),
            needs: Vec::new(),
        }
    }

    fn group(&mut self, draft: &StepDraft, steps: &[StepDraft]) -> Option<Program> {
        if draft.tool.is_some() || draft.params.is_some() {
            self.refuse("steps", "a step has either `steps`, or a `tool` with `params`");
        }
        if self.groups.len() >= MAX_GROUP_DEPTH {
            let message = || format!("groups nest more than {MAX_GROUP_DEPTH} deep");
            self.log.problem(ProblemKind::Limit, &Place::Top("steps"), message);
            return None;
        }
        if steps.is_empty() {
            self.refuse("steps", "a group needs at least one step");
        }
        let mut inner = PlanDraft::new(steps.iter().cloned());
        inner.output.clone_from(&draft.output);
        self.groups.push(draft.id.clone());
        self.log.enter_group();
        let program = self.program(Arc::new(inner));
        self.log.leave_group();
        self.groups.pop();
        Some(program)
    }

    fn repeat(&mut self, step: &StepDraft, repeat: &Repeat) -> Option<Loop> {
        if step.steps.is_some() && !(repeat.with.is_empty() && repeat.add.is_empty()) {
            let hint = format!(
                "a group has no parameters for `with` or `add`; its steps can use `${{{}.last}}`",
                step.id
            );
            self.refuse("repeat", &hint);
        }
        let with = self.expr(&repeat.with.clone().into(), &Place::Top("repeat.with"));
        let (text, place) = match (&repeat.r#while, &repeat.until) {
            (Some(text), None) => (text, "repeat.while"),
            (None, Some(text)) => (text, "repeat.until"),
            // One of the wrong type is a flaw already.
            (None, None) if !step.flaws.is_empty() => return None,
            _ => {
                self.refuse(
                    "repeat",
                    "`repeat` takes exactly one of `while` and `until`, so that the loop can end",
                );
                return None;
            }
        };
        let condition = self.condition(Some(text), place)?;
        if !condition.references().iter().any(|reference| reference.source == Source::Last(step.id.clone())) {
            let id = &step.id;
            self.refuse(
                place,
                &format!(
                    "the condition never changes, so the loop cannot end; make it look at `${{{id}.last}}`"
                ),
            );
        }
        Some(Loop {
            condition,
            goes_on_if: repeat.r#while.is_some(),
            with,
            add: repeat.add.clone(),
            wait: Duration::from_millis(repeat.wait_ms),
            max: repeat.max.unwrap_or(DEFAULT_ROUNDS) as usize,
        })
    }

    fn expr(&mut self, value: &Value, place: &Place<'_>) -> Expr {
        if let Some(limit) = limit_passed(value) {
            self.log.problem(ProblemKind::Limit, place, || format!("the value {limit}"));
            return Expr::Unreadable;
        }
        let is_step =
            |id: &str| self.scopes.iter().any(|scope| scope.contains_key(id)) || (self.is_earlier)(id);
        Expr::parse(value, place, &mut |place, malformed| {
            self.log.problem(ProblemKind::Reference, place, || explain(malformed, &is_step));
        })
    }

    fn condition(&mut self, text: Option<&str>, place: &str) -> Option<Condition> {
        let is_step =
            |id: &str| self.scopes.iter().any(|scope| scope.contains_key(id)) || (self.is_earlier)(id);
        let complain = |malformed| {
            self.log.problem(ProblemKind::Reference, &Place::Top(place), || explain(malformed, &is_step));
        };
        Condition::parse(text?, Setting::Plan).map_err(complain).ok()
    }

    fn refuse(&mut self, place: &str, message: &str) {
        self.log.problem(ProblemKind::Format, &Place::Top(place), || message.into());
    }
}
