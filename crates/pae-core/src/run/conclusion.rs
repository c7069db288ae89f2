//! What a frame whose steps have ended comes to: why it fell short, and its answer. This only reads the state.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Environment,
    resolve::Values,
    state::{FrameId, Node, NodeId, State, StepState},
};
use crate::{
    Effect, RunKind, check_value,
    plan::expr::Condition,
    value::{limit_passed, null},
};

/// How many failures a reason names, and how much of each error it quotes.
const NAMED: usize = 3;
const QUOTED_BYTES: usize = 300;

/// Why the frame's work is incomplete, if it is.
pub(super) fn shortfall(state: &State, id: FrameId) -> Option<String> {
    let frame = &state[id];
    let stands = |step: &NodeId| state[*step].fell_short() && !state[*step].replaced;
    let short: Vec<NodeId> = state.steps_of(id).filter(stands).collect();
    let unplanned = frame.extending || (frame.plans.is_empty() && frame.answer.is_none());
    let stop = frame.stop.as_ref().filter(|stop| stop.incomplete || unplanned || !short.is_empty());
    if short.is_empty() && stop.is_none() {
        return None;
    }
    let failures = short.iter().filter_map(|step| Some((&state[*step].name, state[*step].failure()?)));
    let failed = failures.clone().count();
    let mut parts: Vec<String> = stop.iter().map(|stop| stop.reason.clone()).collect();
    parts.extend(failures.take(NAMED).map(|(name, failure)| {
        if stop.is_some_and(|stop| failure.error.contains(&stop.reason)) {
            return format!("step `{name}` was cut short");
        }
        let quoted = &failure.error[..failure.error.floor_char_boundary(QUOTED_BYTES)];
        format!("step `{name}` failed: {quoted}{}", if quoted.len() < failure.error.len() { "…" } else { "" })
    }));
    if failed > NAMED {
        parts.push(format!("{} more failed", failed - NAMED));
    }
    match (short.len() - failed, parts.is_empty(), short.first().map(|step| &state[*step])) {
        (_, true, Some(node)) if let StepState::Skipped(skip) = node.state() => {
            parts.push(format!("step `{}` was skipped: {}", node.name, skip.reason));
        }
        (0, ..) => {}
        (1, ..) => parts.push("1 step was skipped".into()),
        (skipped, ..) => parts.push(format!("{skipped} steps were skipped")),
    }
    // The error of a child run may have said it already.
    let is_new = |closed: &String| stop.is_none() && !parts.iter().any(|part| part.contains(closed));
    let closed = frame.closed.clone().filter(is_new);
    parts.extend(closed);
    Some(parts.join("; "))
}

/// The value of the latest `output` that the frame's plans gave.
pub(super) fn output(
    state: &State,
    values: &mut Values<'_>,
    id: FrameId,
) -> Option<Result<Arc<Value>, String>> {
    let programs = state[id].plans.iter().rev().map(|plan| &state[*plan].program);
    let output =
        programs.filter(|program| !program.draft.continues).find_map(|program| program.output.as_ref())?;
    let group = state[id].parent.filter(|step| state.step(*step).group.is_some());
    Some(output.evaluate(&mut |reference| {
        let own = reference.source.step().and_then(|step| state.find(id, step));
        let source = match (own, group) {
            (Some(own), _) => state.part_meant(group, reference, own),
            (None, Some(group)) => state.source_of(group, reference),
            (None, None) => None,
        };
        let has_value = |node: &Node| node.is_done() || (node.has_partial_result() && node.replaced);
        match (source, group) {
            (Some(source), _) if state[source].is_absent() => Ok(null()),
            (_, Some(group)) if own.is_none() => values.of_step(group, reference),
            (Some(source), _) if has_value(&state[source]) => Ok(values.in_result(source, reference)?),
            _ if reference.source.step().is_none() => values.of_frame(id, reference),
            _ => Err(format!("`output` needs {reference}, which has no value")),
        }
    }))
}

/// The answer that came with the frame's latest plan, if nothing has happened since that its planner could not foresee.
pub(super) fn foreseen_answer(state: &State, env: &Environment, id: FrameId) -> Option<Arc<Value>> {
    let (answer, plan) = (state[id].answer_on_success.as_deref()?, *state[id].plans.last()?);
    let went_as_planned = |step: NodeId| {
        let (node, call) = (&state[step], &state[step].call);
        // Any complaint would pass an `expect` that only asks for a result.
        let is_telling = |expect: &Condition| expect.as_reference().is_none_or(|field| !field.is_whole());
        let tells_success = state.step(step).expect.as_deref().is_some_and(is_telling)
            || env.tools.get(&state.step(step).tool).is_some_and(|spec| spec.output_schema.is_some());
        let is_plain_write =
            call.effect > Some(Effect::Read) && call.planned_params.is_none() && call.note.is_none();
        node.is_done() && (!node.instances().is_empty() || (is_plain_write && tells_success))
    };
    let is_foreseen = |step: NodeId| match state[step].plan == plan {
        true => state.with_instances(step).all(went_as_planned),
        false => state[step].timing.end_order <= state[id].results_seen,
    };
    state.steps_of(id).all(is_foreseen).then(|| Arc::new(answer.into()))
}

/// An answer must fit the schema that was asked for. Without one, a child run answers in text.
pub(super) fn fit_answer(state: &State, id: FrameId, answer: Arc<Value>) -> Result<Arc<Value>, String> {
    if let Some(limit) = limit_passed(&answer) {
        return Err(format!("it {limit}"));
    }
    match &state[id].answer_schema {
        Some(schema) => check_value(schema, &answer)
            .map(|()| answer)
            .map_err(|e| format!("it does not fit the schema: {e}")),
        None if matches!(state[id].kind, RunKind::Subplan | RunKind::Agent) && !answer.is_string() => {
            Ok(Arc::new(answer.to_string().into()))
        }
        None => Ok(answer),
    }
}
