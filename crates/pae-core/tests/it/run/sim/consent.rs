//! Which calls need a person's yes. It is judged from what the tools and the planner really saw, and never from the
//! run's own marks, so that a fault in those shows.

use pae_core::{
    Action, Answer, AnsweredRequest, Approval, Catalog, Effect, PlanDraft, PlanRequest, Proposal,
    RequestKind, StepDraft, StepStatus, ToolSpec, run::Call,
};
use serde_json::Value;

use super::{Sim, world::key};

const COMMON: [&str; 7] = ["ok", "E42", "transient", "refused", "rejected", "unknown", "timeout"];

/// Where the text in a run came from.
#[derive(Clone, Default)]
pub(super) struct Origins {
    /// Every text that an untrusted tool gave, but for the words that any step may have.
    untrusted_texts: Vec<String>,
    /// The steps written by a person, or by a planner that had seen no untrusted tool's result or error.
    clean_steps: Vec<StepDraft>,
    tainted_steps: Vec<StepDraft>,
}

impl Origins {
    pub(super) fn note_saved_plan(&mut self, plan: &PlanDraft) {
        self.clean_steps.extend(plan.all_steps().cloned());
    }

    pub(super) fn note_untrusted_result(&mut self, result: &Value) {
        self.untrusted_texts
            .extend(texts(result).into_iter().filter(|text| !COMMON.contains(text)).map(str::to_owned));
    }

    pub(super) fn note_proposal(&mut self, request: &PlanRequest, proposal: &Proposal, tools: &Catalog) {
        let (Action::Replace(plan) | Action::Extend(plan)) = &proposal.action else { return };
        let saw_untrusted = request.steps.iter().any(|step| {
            let has_replied = matches!(step.status, StepStatus::Completed | StepStatus::Failed);
            has_replied && step.attempts > 0 && tools.get(&step.tool).is_some_and(|spec| spec.untrusted)
        });
        let steps = if saw_untrusted { &mut self.tainted_steps } else { &mut self.clean_steps };
        steps.extend(plan.all_steps().cloned());
    }

    fn steer(&self, call: &Call, spec: &ToolSpec) -> bool {
        let id = call.step.as_str().rsplit('/').next().unwrap().split('[').next().unwrap();
        let same_tool = |step: &&StepDraft| step.tool.as_deref() == Some(&*call.tool);
        let clean = || self.clean_steps.iter().filter(same_tool);
        let planned_tainted = self.tainted_steps.iter().filter(same_tool).any(|step| step.id == id)
            && !clean().any(|step| step.id == id);
        let params = call.params.as_object().into_iter().flatten();
        params.filter(|(name, _)| !spec.content_params.contains(name)).any(|(name, value)| {
            let is_clean_constant =
                clean().any(|step| step.params.as_ref().is_some_and(|p| p[name] == *value));
            let quotes =
                texts(value).iter().any(|text| self.untrusted_texts.iter().any(|theirs| text == theirs));
            !is_clean_constant && (quotes || planned_tainted)
        })
    }
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// Audits a call as it is made, under the settings of the process that makes it.
pub(super) fn audit(sim: &Sim, call: &Call) {
    let (world, spec) = (&sim.world, sim.script.env.tools.get(&call.tool).unwrap());
    let is_next_attempt = || world.calls.iter().any(|earlier| key(earlier) == key(call));
    if call.effect == Effect::Read || spec.approval == Approval::Never || is_next_attempt() {
        return;
    }
    let yeses = world.requests.iter().filter(|request| {
        let yes = if request.kind == RequestKind::InDoubt { Answer::Retry } else { Answer::Approve };
        let given = world.answers.iter().find(|(id, _)| *id == request.id);
        given.map(|(_, answer)| AnsweredRequest::new((*request).clone(), answer.clone())).is_some_and(
            |given| {
                let params = given.params.as_ref().unwrap_or(&request.params);
                (request.step.as_ref(), params, given.answer) == (Some(&call.step), &call.params, yes)
            },
        )
    });
    let (waived, approved): (Vec<_>, Vec<_>) = yeses.partition(|request| world.waived.contains(&request.id));
    if approved.is_empty() {
        assert!(is_allowed(sim, spec) || !waived.is_empty(), "{} was not approved", call.step);
        assert!(
            !world.origins.steer(call, spec),
            "untrusted text steered {}, unapproved\n{}",
            call.step,
            sim.story()
        );
    }
}

pub(super) fn is_allowed(sim: &Sim, spec: &ToolSpec) -> bool {
    // Which calls a rule covers is for the tests of rules to say.
    spec.approval != Approval::Ask
        || spec.allow_if.is_some()
        || sim.script.launch.settings.allow.contains(&spec.name)
}
