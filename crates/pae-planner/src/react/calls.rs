//! Calls that do not come as a plain native call: of a tool that was not offered, or left in the reply's text.

use std::sync::LazyLock;

use pae_core::{Catalog, Problems, ToolCall, ToolOffer, ToolSpec, json_in_text};
use serde_json::{Value, json};

use crate::extract::{format_problem, without_reasoning};

const CALL_TOOL: &str = "call_tool";
/// How chat templates open a call. A server that fails to parse one passes it on as text.
const CALL_MARKERS: [&str; 6] =
    ["<tool_call>", "<function=", "<invoke name=", "[TOOL_CALLS]", "<|python_tag|>", "<|tool_call"];

/// Stands for every tool that is not offered, so that the offered ones never have to change.
pub(super) fn call_tool() -> ToolOffer {
    let properties =
        json!({"name": {"type": "string"}, "params": {"type": "object", "additionalProperties": true}});
    let spec = ToolSpec::new(CALL_TOOL, "Calls one of the tools that are only listed by name.");
    ToolOffer::from(
        &spec.with_input(json!({"type": "object", "properties": properties, "required": ["name"]})),
    )
}

/// The tool that a call is meant for, and its parameters.
pub(super) fn target<'a>(call: &'a ToolCall, tools: &Catalog) -> (&'a str, &'a Value) {
    static NO_PARAMS: LazyLock<Value> = LazyLock::new(|| json!({}));
    match call.params["name"].as_str() {
        Some(name) if call.name == CALL_TOOL && tools.get(CALL_TOOL).is_none() => {
            (name, call.params.get("params").unwrap_or(&NO_PARAMS))
        }
        _ => (&call.name, &call.params),
    }
}

/// Refuses an answer that is really a call. It is asked for again and not made, since it may only be quoted.
pub(super) fn none_in_text(text: &str, tools: &Catalog) -> Result<(), Problems> {
    let text = without_reasoning(text);
    let names_a_tool = |text: &str| tools.specs().iter().any(|tool| text.contains(&tool.name));
    let marked = CALL_MARKERS.iter().filter_map(|marker| text.split_once(marker));
    let mut marked =
        marked.map(|(before, after)| before.is_empty() || (!before.ends_with('`') && names_a_tool(after)));
    let bare = json_in_text(text).is_some_and(|call| {
        call["name"].as_str().is_some_and(|name| tools.get(name).is_some())
            && ["arguments", "parameters"].iter().any(|key| call.get(key).is_some())
    });
    if bare || marked.any(|is_call| is_call) {
        return Err(format_problem(
            "it holds a tool call as text, which was not made; make it as a tool call",
        ));
    }
    Ok(())
}
