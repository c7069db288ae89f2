//! Gathers from a run what is known against a call: where its parameters came from, and what went before it.

use serde_json::Value;

use super::Risks;
use crate::{
    Approval, Effect, ToolSpec,
    plan::expr::Expr,
    run::{
        Environment,
        resolve::Prepared,
        state::{FrameId, NodeId, State},
    },
};

pub(super) fn assess(state: &State, env: &Environment, id: NodeId, call: &Prepared) -> Risks {
    let (node, tool, ledger) = (&state[id], &state.step(id).tool, &state.ledger);
    // An attempt that was already made had passed, unless a resume has since given its tool a stronger effect.
    let passed = node.call.approved || node.call.effect >= Some(call.effect);
    let Some(spec) = env.tools.get(tool).filter(|_| !passed) else {
        return Risks { effect: call.effect, approval: Approval::Never, ..Risks::default() };
    };
    let allowed = spec.approval == Approval::Ask && state.settings.allow.contains(&spec.name);
    let tainted = !call.taint.is_empty();
    let unvouched = |name: &String| {
        !call.params[name].is_null()
            && is_tainted(state, id, name)
            && !call.params[name].as_str().is_some_and(|url| is_vouched(state, env, id, url))
    };
    Risks {
        effect: call.effect,
        approval: if allowed { Approval::Allow } else { spec.approval },
        steered: tainted && call.effect != Effect::Read && is_steered(state, id, spec, &call.params),
        unvouched_url: tainted && spec.url_params.iter().any(unvouched),
        follows_denial: ledger.follows_denial(tool, node.plan),
        follows_doubt: ledger.follows_doubt(tool, node.plan),
        repeats_write: call.effect == Effect::Write
            && ledger.repeats_write(&(tool.clone(), call.params.clone()), node.plan),
    }
}

/// Whether untrusted text has a say in more than the content of a tainted call.
fn is_steered(state: &State, id: NodeId, spec: &ToolSpec, params: &Value) -> bool {
    let Some(params) = params.as_object().filter(|params| !params.is_empty() && !spec.uses_model) else {
        // With no parameters, the text can only have chosen the call itself.
        return true;
    };
    params.keys().any(|name| !spec.content_params.contains(name) && is_tainted(state, id, name))
}

fn is_tainted(state: &State, id: NodeId, param: &str) -> bool {
    let expr = match &state.step(id).params {
        Expr::Object(fields) => fields.iter().find(|(key, _)| key == param).map(|(_, field)| field),
        whole => Some(whole),
    };
    let mut tainted = !state[state[id].plan].taint.is_empty();
    if let Some(expr) = expr {
        expr.each_reference(&mut |reference| tainted |= !state.taint_behind(id, reference).is_empty());
    }
    tainted
}

/// Whether `url` stands word for word in what the user gave, or in what a tool found.
fn is_vouched(state: &State, env: &Environment, id: NodeId, url: &str) -> bool {
    let found_it = |source: NodeId| {
        let node = &state[source];
        let finds =
            env.tools.get(&state.step(source).tool).is_some_and(|spec| !spec.uses_model && !spec.computes);
        // A tool that only echoes a URL it was given did not find it.
        let given = || node.call.params.as_ref().is_some_and(|params| mentions(params, url));
        node.is_done() && node.fanout.is_none() && finds && mentions(&node.result, url) && !given()
    };
    let needs = state[state.listed(id)].edges.needs.iter();
    let likely = needs.map(|source| state.partner(id, *source).unwrap_or(*source));
    has_word(&state[FrameId::ROOT].goal, url)
        || likely.chain((0..state.nodes.len()).map(NodeId::at)).any(found_it)
}

fn mentions(value: &Value, url: &str) -> bool {
    match value {
        Value::String(text) => has_word(text, url),
        Value::Array(items) => items.iter().any(|item| mentions(item, url)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, url)),
        _ => false,
    }
}

/// A mere prefix does not count: where it is cut could carry a message, or name another host.
fn has_word(text: &str, url: &str) -> bool {
    let ends_here = |rest: &str| {
        let rest = rest.trim_start_matches(['.', ',', ';', ':', '!', '?']);
        rest.chars().next().is_none_or(|next| !next.is_ascii_graphic() || "\"'<>)]`".contains(next))
    };
    !url.is_empty() && text.match_indices(url).any(|(at, _)| ends_here(&text[at + url.len()..]))
}
