//! Tool names that every provider accepts.
//!
//! A wire name depends on the tool's name alone, so it is the same in every turn and after a resume.

use pae_core::{Message, ModelRequest};

use crate::digest;

const MAX_LENGTH: usize = 64;

/// `request`, with every tool under its wire name.
pub(super) fn for_wire(request: &ModelRequest) -> ModelRequest {
    let mut request = request.clone();
    let mut names: Vec<_> = request.tools.iter_mut().map(|tool| &mut tool.name).collect();
    for message in &mut request.messages {
        match message {
            Message::Assistant(reply) => names.extend(reply.tool_calls.iter_mut().map(|call| &mut call.name)),
            Message::ToolResult { name, .. } => names.push(name),
            _ => {}
        }
    }
    for name in names {
        *name = wire_name(name);
    }
    request
}

/// The name of the offered tool that goes by `wire`, or else `wire`, which the model made up.
pub(super) fn from_wire(request: &ModelRequest, wire: String) -> String {
    request.tools.iter().find(|tool| wire_name(&tool.name) == wire).map_or(wire, |tool| tool.name.clone())
}

fn wire_name(name: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_LENGTH && name.chars().all(is_allowed) {
        return name.to_owned();
    }
    let readable: String = name.chars().map(|c| if is_allowed(c) { c } else { '_' }).take(50).collect();
    format!("{}{readable}_{}", if starts_well { "" } else { "_" }, digest(name))
}
