//! Which calls can be made while a plan is still being written. A run never sees any of this: a driver keeps the
//! outcomes in a cache, and uses one if the checked plan turns out to make the same call.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::{
    Environment,
    admission::{Action, Admission, Candidate, PlanStatus, Risks, admit},
};
use crate::{
    PlanDraft, StepDraft, StepId,
    check::{Earlier, Surroundings, fit_params},
    plan::{
        Program,
        expr::{Expr, Layout, Reader, Source},
    },
    tool::catalog::ASK_USER,
};

/// A plan with more steps than this gains little from the rest starting early.
const MOST_STEPS: usize = 256;

/// The steps of a run's first plan that have arrived so far.
pub struct Lookahead {
    env: Environment,
    steps: HashMap<StepId, Arrival>,
    /// Steps that are not started yet, in order of arrival.
    waiting: Vec<StepId>,
}

struct Arrival {
    /// A plan of this step alone.
    program: Arc<Program>,
    result: Option<Arc<Value>>,
}

/// A `read` that is safe to make now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EarlyCall {
    /// The step that it is for.
    pub step: StepId,
    /// The tool.
    pub tool: Arc<str>,
    /// Resolved, and checked against the tool's schema.
    pub params: Arc<Value>,
    written: Arc<PlanDraft>,
}

impl EarlyCall {
    /// Whether `plan` has a step written like the one that this call is for, so that it is still of use.
    pub fn is_part_of(&self, plan: &PlanDraft) -> bool {
        let early = &self.written.steps[0];
        let bare = Value::Object(Map::new());
        let params = |step: &StepDraft| step.params.clone().unwrap_or_else(|| bare.clone());
        plan.steps.iter().any(|step| step.tool == early.tool && params(step) == params(early))
    }

    /// The context for this call, made from the run's.
    pub fn context(&self, run: &crate::Context) -> crate::Context {
        run.for_call(super::Ticket::default(), Some(self.step.clone()), 1)
    }
}

impl Lookahead {
    /// No steps have arrived.
    pub fn new(env: Environment) -> Self {
        Self { env, steps: HashMap::default(), waiting: Vec::new() }
    }

    /// Takes a step that has arrived. It is ignored unless it is a sound, plain call that needs only such calls.
    pub fn offer(&mut self, step: StepDraft) {
        let plain = step.for_each.is_none()
            && step.repeat.is_none()
            && step.steps.is_none()
            && [&step.when, &step.unless, &step.expect].iter().all(|condition| condition.is_none());
        if !plain || self.steps.len() >= MOST_STEPS || self.steps.contains_key(&step.id) {
            return;
        }
        let earlier =
            |id: &StepId| Some(Earlier { step: &self.steps.get(id)?.program.draft.steps[0], result: None });
        let inputs = Map::new();
        let surroundings =
            Surroundings { earlier: &earlier, ..Surroundings::new(self.env.plain_steps, &inputs) };
        let id = step.id.clone();
        if let Ok(plan) = PlanDraft::new([step]).check_in(&self.env.tools, &surroundings) {
            self.waiting.push(id.clone());
            self.steps.insert(id, Arrival { program: plan.program, result: None });
        }
    }

    /// Takes the result of an early call.
    pub fn finish(&mut self, step: &StepId, result: Value) {
        if let Some(arrival) = self.steps.get_mut(step) {
            arrival.result = Some(Arc::new(result));
        }
    }

    /// The next call whose dependencies have results.
    pub fn next_call(&mut self) -> Option<EarlyCall> {
        loop {
            let is_ready = |id: &StepId| {
                let needs = &self.steps[id].program.step(0).needs;
                needs
                    .iter()
                    .all(|need| self.steps.get(&need.step).is_some_and(|source| source.result.is_some()))
            };
            let id = self.waiting.remove(self.waiting.iter().position(is_ready)?);
            if let Some(call) = self.call(id) {
                return Some(call);
            }
        }
    }

    fn call(&self, id: StepId) -> Option<EarlyCall> {
        let program = &self.steps[&id].program;
        let step = program.step(0);
        let spec = self.env.tools.get(&step.tool)?;
        let params = step.params.evaluate(&mut |reference| {
            let source = match &reference.source {
                Source::Result(source) => self.steps.get(source).and_then(|source| source.result.as_ref()),
                _ => None,
            };
            Ok(Reader::new(&*self.env.resolver, true).select(
                reference,
                source.ok_or_else(String::new)?,
                Layout::default,
            )?)
        });
        let params = fit_params(&self.env.tools, &step.tool, params.ok()?).ok()?;
        // No run tracks where these values came from, so any that a result gave may be untrusted.
        let unvouched_url = !spec.url_params.is_empty() && !matches!(step.params, Expr::Literal(_));
        let rule = self.env.tools.allow_rule(&step.tool);
        let outside_rule = rule.is_some_and(|rule| rule.check(&params, None, &*self.env.resolver).is_err());
        let risks =
            Risks { effect: spec.effect_of(&params), unvouched_url, outside_rule, ..Risks::default() };
        let action = if spec.name == ASK_USER || spec.plan.is_some() {
            Action::Delegate
        } else {
            Action::Call { risks, metered: spec.is_metered() }
        };
        let candidate =
            Candidate { action, plan: PlanStatus::Unchecked, awaits_monitor: false, begun: false };
        if admit(candidate) != Admission::Start {
            return None;
        }
        Some(EarlyCall { step: id, tool: step.tool.clone(), params, written: program.draft.clone() })
    }
}
