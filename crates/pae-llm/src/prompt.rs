//! Looking at and adding to the text of a request.

use pae_core::{Message, ModelRequest};
use serde_json::Value;

/// The text of each message.
pub(crate) fn texts(request: &ModelRequest) -> impl Iterator<Item = &str> {
    request.messages.iter().map(|message| match message {
        Message::System(text) | Message::User(text) | Message::ToolResult { content: text, .. } => text,
        Message::Assistant(reply) => reply.text.as_str(),
        _ => "",
    })
}

/// Adds to the standing instructions. Many chat templates take one system message only, and only first.
pub(crate) fn instruct(request: &mut ModelRequest, instruction: &str) {
    match request.messages.first_mut() {
        Some(Message::System(text)) => *text = format!("{text}\n\n{instruction}"),
        _ => request.messages.insert(0, Message::System(instruction.to_owned())),
    }
}

/// Asks in words for what the server cannot enforce.
pub(crate) fn ask_for_json(request: &mut ModelRequest, schema: &Value) {
    instruct(request, &format!("Reply with json and nothing else. It must fit this JSON Schema:\n{schema}"));
}

/// Turns system messages into the user's, for models that know no system role.
pub(crate) fn demote_system(request: &mut ModelRequest) {
    let mut messages = Vec::new();
    for message in request.messages.drain(..) {
        match message {
            Message::System(text) | Message::User(text) => push_user(&mut messages, text),
            other => messages.push(other),
        }
    }
    request.messages = messages;
}

/// Appends to the user's turn, since some templates insist that turns alternate.
pub(crate) fn push_user(messages: &mut Vec<Message>, text: String) {
    match messages.last_mut() {
        Some(Message::User(before)) => before.extend(["\n\n", &text]),
        _ => messages.push(Message::User(text)),
    }
}

/// An id for a call that came without one. It is unique in the conversation, as Anthropic requires.
pub(crate) fn call_id(request: &ModelRequest, index: usize) -> String {
    format!("call_{}_{index}", request.messages.len())
}
