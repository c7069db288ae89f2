//! Where a call's parameters came from: which of them untrusted text reached, and who vouches for a URL.

use serde_json::Value;

use crate::{
    ToolSpec,
    run::{
        Environment,
        state::{FrameId, NodeId, State, ends_url},
    },
};

/// The top-level parameters of a call that untrusted text reached.
pub(in crate::run) fn tainted_params(
    state: &State,
    env: &Environment,
    id: NodeId,
    params: &Value,
) -> Vec<String> {
    let names = params.as_object().into_iter().flat_map(|params| params.keys());
    names.filter(|name| is_tainted(state, env, id, name)).cloned().collect()
}

pub(super) fn is_tainted(state: &State, env: &Environment, id: NodeId, param: &str) -> bool {
    let stays_clean = || env.rules.keeps_constants_clean() && state.is_clean_constant(id, param);
    let mut tainted = !(state[state[id].plan].taint.is_empty() || stays_clean());
    if let Some(expr) = state.param_source(id, param) {
        expr.each_reference(&mut |reference| tainted |= !state.taint_behind(id, reference).is_empty());
    }
    tainted
}

/// Whether `url` stands word for word in what the user gave, or in what a tool found.
pub(super) fn is_vouched(state: &State, env: &Environment, url: &str) -> bool {
    let vouches = |spec: &ToolSpec| {
        let opted_in = !env.rules.vouching_is_opt_in() || (spec.vouches && spec.code_params.is_empty());
        opted_in && !spec.uses_model && !spec.computes
    };
    let found_it = |source: NodeId| {
        let node = &state[source];
        let finds = env.tools.get(&state.step(source).tool).is_some_and(vouches);
        // A tool that only echoes a URL it was given did not find it.
        let given = || state.params(source).is_some_and(|params| mentions(&params, url));
        node.is_done() && node.fanout.is_none() && finds && mentions(&node.result, url) && !given()
    };
    (state.goal_taint.is_empty() && has_word(&state[FrameId::ROOT].goal, url))
        || state.steps_that_may_mention(url).into_iter().any(found_it)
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
    !url.is_empty() && text.match_indices(url).any(|(at, _)| ends_url(&text[at + url.len()..]))
}
