//! Gathers from a run what is known against a call: where its parameters came from, and what went before it.

use serde_json::Value;

use super::{Risks, approval::OUTSIDE_RULE, provenance};
use crate::{
    Approval, Effect, ToolSpec,
    run::{
        Environment,
        resolve::Prepared,
        state::{CallDigest, NodeId, Origin, Repeat, State},
    },
};

pub(super) fn assess(state: &State, env: &Environment, id: NodeId, call: &Prepared) -> Risks {
    let (node, tool, author) = (&state[id], &state.step(id).tool, state.author(id));
    // An attempt that was already made had passed, unless a resume has since given its tool a stronger effect.
    let passed = node.call.approved || node.call.effect >= Some(call.effect);
    let Some(spec) = env.tools.get(tool).filter(|_| !passed) else {
        return Risks { effect: call.effect, approval: Approval::Never, ..Risks::default() };
    };
    let rule = check_rule(state, env, id, call);
    let allowed =
        rule.is_some() || (spec.approval == Approval::Ask && state.settings.allow.contains(&spec.name));
    let tainted = !call.taint.is_empty();
    let unvouched = |name: &String| {
        !call.params[name].is_null()
            && provenance::is_tainted(state, env, id, name)
            && !call.params[name].as_str().is_some_and(|url| provenance::is_vouched(state, env, url))
    };
    Risks {
        effect: call.effect,
        approval: if allowed { Approval::Allow } else { spec.approval },
        outside_rule: matches!(rule, Some(Err(_))),
        steered: tainted && call.effect != Effect::Read && is_steered(state, env, id, spec, &call.params),
        unvouched_url: tainted && spec.url_params.iter().any(unvouched),
        placeholder: matches!(&state[author.plan].origin, Origin::Written(_, steps) if steps.contains(&state.step(id).id)),
        follows_denial: state.ledger.follows_denial(tool, author),
        follows_doubt: state.ledger.follows_doubt(tool, author),
        repeat: if call.effect == Effect::Write { repeat(state, env, id, &call.params) } else { None },
    }
}

/// What a person is told, given admission's reason to ask.
pub(in crate::run) fn explain(
    why: &str,
    state: &State,
    env: &Environment,
    id: NodeId,
    call: &Prepared,
) -> String {
    match check_rule(state, env, id, call) {
        Some(Err(objection)) if why == OUTSIDE_RULE => objection,
        _ => why.to_owned(),
    }
}

/// `None` if the tool has no `allow_if`.
fn check_rule(state: &State, env: &Environment, id: NodeId, call: &Prepared) -> Option<Result<(), String>> {
    let rule = env.tools.allow_rule(&state.step(id).tool)?;
    Some(rule.check(&call.params, state.background.now, &*env.resolver))
}

/// Whether untrusted text has a say in more than the content of a tainted call.
fn is_steered(state: &State, env: &Environment, id: NodeId, spec: &ToolSpec, params: &Value) -> bool {
    let Some(params) = params.as_object().filter(|params| !params.is_empty() && !spec.uses_model) else {
        // With no parameters, the text can only have chosen the call itself.
        return true;
    };
    params
        .keys()
        .any(|name| !spec.content_params.contains(name) && provenance::is_tainted(state, env, id, name))
}

fn repeat(state: &State, env: &Environment, id: NodeId, params: &Value) -> Option<Repeat> {
    let tool = &state.step(id).tool;
    if state.reruns_write(id) {
        return Some(Repeat::ItsStep);
    }
    let repeat = state.ledger.repeat(CallDigest::of(tool, params), state.author(id))?;
    let is_exact_repeat_of = |other: NodeId| {
        let node = &state[other];
        (node.call.may_have_written && node.failure().is_none() && node.plan != state[id].plan)
            && state.step(other).tool == *tool
            && state.params(other).as_deref() == Some(params)
    };
    (env.rules.keeps_failed_writes() || (0..state.nodes.len()).map(NodeId::at).any(is_exact_repeat_of))
        .then_some(repeat)
}
