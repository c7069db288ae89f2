//! What a planner, monitor or synthesizer is shown. This only reads the state.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Environment, replan,
    resolve::Evaluator,
    state::{FrameId, Phase, State},
};
use crate::{
    Answer, AnsweredRequest, Catalog, Findings, Material, Observation, Occasion, PlanRequest, RunKind,
    tool::catalog::{AGENT, LLM, SUBPLAN},
};

pub(super) fn plan_request(state: &State, env: &Environment, id: FrameId) -> PlanRequest {
    let frame = &state[id];
    let (trigger, rejected) = match &frame.phase {
        Phase::Planning { trigger, rejected, .. } => (trigger.clone(), rejected.as_deref().cloned()),
        _ => (None, None),
    };
    PlanRequest {
        goal: frame.goal.clone(),
        kind: frame.kind,
        tools: tools_of(state, env, id),
        inputs: state.input_map(id),
        materials: materials_of(state, env, id),
        plan: state.current_plan(id),
        steps: state.step_reports(id),
        trigger,
        rejected,
        state: Arc::unwrap_or_clone(state.pieces.unpack(&frame.planner_state)),
        memos: Vec::new(),
        seen_results: Default::default(),
        answer_schema: frame.answer_schema.clone(),
        continued: frame.plans.last().is_some_and(|plan| state[*plan].program.draft.continues),
        adaptive: replan::is_adaptive(state, id),
        answers: notable_answers(state, id),
        follow_up: id == FrameId::ROOT && state.after.is_some(),
    }
}

/// Only those about the frame's own plans and steps: others may hold untrusted text that its taint does not cover.
fn notable_answers(state: &State, id: FrameId) -> Vec<AnsweredRequest> {
    const SHOWN: usize = 20;
    let is_notable = |given: &&AnsweredRequest| {
        given.answer == Answer::Deny || given.params.is_some() || given.reason.is_some()
    };
    let is_within = |frame: FrameId| state.frames_around(frame).any(|outer| outer == id);
    let own = state.answers.iter().rev().filter(|(frame, _)| is_within(*frame)).map(|(_, given)| given);
    let mut latest: Vec<_> = own.filter(is_notable).take(SHOWN).cloned().collect();
    latest.reverse();
    latest
}

pub(super) fn observation(state: &State, id: FrameId, occasion: Occasion) -> Observation {
    let frame = &state[id];
    Observation {
        goal: frame.goal.clone(),
        occasion,
        plan: state.current_plan(id),
        steps: state.step_reports(id),
        answer: frame
            .conclusion
            .as_ref()
            .map(|conclusion| Value::clone(&conclusion.answer))
            .unwrap_or_default(),
    }
}

pub(super) fn findings(state: &State, env: &Environment, id: FrameId, shortfall: Option<String>) -> Findings {
    let frame = &state[id];
    Findings {
        goal: frame.goal.clone(),
        kind: frame.kind,
        materials: materials_of(state, env, id),
        steps: state.step_reports(id),
        shortfall,
        follow_up: id == FrameId::ROOT && state.after.is_some(),
        warnings: state.warnings.clone(),
        summary: frame.summary.clone(),
        answer_schema: frame.answer_schema.clone(),
    }
}

/// What the step that holds a child run depends on.
fn materials_of(state: &State, env: &Environment, id: FrameId) -> Vec<Material> {
    if let (FrameId::ROOT, Some(earlier)) = (id, &state.after) {
        return earlier.materials(env.limits.prompt_bytes);
    }
    let briefing = state[id].parent.and_then(|parent| Evaluator::new(state, env, parent).brief().ok());
    briefing.map(|briefing| briefing.materials).unwrap_or_default()
}

/// The tools that a frame's plans may name: never more than its parent's.
pub(super) fn tools_of(state: &State, env: &Environment, id: FrameId) -> Catalog {
    let frame = &state[id];
    let Some(parent) = frame.parent else { return env.tools.clone() };
    // Whoever may call a saved plan may have it call its tools.
    if state.saved_plan_call(id).is_some() {
        return env.tools.clone();
    }
    let inherited = tools_of(state, env, state[parent].frame);
    if frame.kind == RunKind::Group {
        return inherited;
    }
    let params = state.params(parent);
    let chosen = params.as_ref().and_then(|params| params["tools"].as_array());
    let may_nest = frame.depth < env.limits.depth;
    if chosen.is_none() && may_nest {
        return inherited;
    }
    inherited.subset(|spec| {
        let is_chosen = chosen.is_none_or(|names| names.iter().any(|name| name == spec.name.as_str()));
        match spec.name.as_str() {
            AGENT | SUBPLAN => is_chosen && may_nest,
            LLM => is_chosen || frame.kind == RunKind::Subplan,
            _ => is_chosen,
        }
    })
}
