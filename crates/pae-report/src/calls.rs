//! A run's model calls for people to read: as plain text, and as a section of the web page.

use std::collections::HashMap;

use pae_core::{FinishReason, Message, ModelCall, ModelReply, ModelRequest};
use serde::Serialize;

use crate::{
    excerpt::{Excerpt, Listing, label},
    text,
};

/// For one message on the web page.
const PART_BYTES: usize = 64 << 10;
/// For all messages on the web page. Past it, each gets the least.
const ALL_PARTS_BYTES: usize = 4 << 20;
const LEAST_PART_BYTES: usize = 1 << 10;
/// A shorter text is shown again, and not referred to.
const SHORTEST_REPEAT: usize = 400;

/// Every call with its whole prompt and reply. Unlike the documents, this has no bound on its size.
pub fn model_calls(calls: &[ModelCall]) -> String {
    let calls = calls.iter().enumerate().map(|(index, call)| {
        let parts = parts(call).into_iter().map(|(heading, body)| {
            // Indented, so that no prompt or reply can pass for a heading.
            let body: String = body.lines().map(|line| format!("    {line}\n")).collect();
            format!("  {}\n{body}", text::line(&heading, 200))
        });
        format!("{}. {}\n  {}\n{}", index + 1, title(call), figures(call), parts.collect::<String>())
    });
    text::for_file(&calls.collect::<Vec<_>>().join("\n")).into_owned()
}

#[derive(Serialize)]
pub(crate) struct CallSection {
    number: usize,
    title: String,
    figures: String,
    has_failed: bool,
    parts: Listing<Part>,
}

#[derive(Serialize)]
struct Part {
    heading: String,
    excerpt: Option<Excerpt>,
    /// The call that shows the same text.
    as_in: Option<usize>,
}

/// The calls for the web page, on which a long text is shown only the first time.
pub(crate) fn sections(calls: &[ModelCall]) -> Listing<CallSection> {
    let (mut first_shown, mut room) = (HashMap::new(), ALL_PARTS_BYTES);
    Listing::new(calls.iter().zip(1..), |(call, number)| {
        let parts = Listing::new(parts(call), |(heading, body)| {
            let as_in = first_shown.get(&body).copied();
            let excerpt = as_in
                .is_none()
                .then(|| Excerpt::new(&body.as_str().into(), room.clamp(LEAST_PART_BYTES, PART_BYTES)));
            room = room.saturating_sub(excerpt.as_ref().map_or(0, |excerpt| excerpt.text.len()));
            if body.len() >= SHORTEST_REPEAT {
                first_shown.entry(body).or_insert(number);
            }
            Part { heading: text::line(&heading, 200), excerpt, as_in }
        });
        CallSection {
            number,
            title: title(call),
            figures: figures(call),
            has_failed: call.error.is_some(),
            parts,
        }
    })
}

fn title(call: &ModelCall) -> String {
    let caller = match (call.role.map(label), &call.step) {
        (Some(role), Some(step)) if role != "step" => format!("{role} of step {step}"),
        (_, Some(step)) => format!("step {step}"),
        (role, None) => role.unwrap_or_else(|| "the run".into()),
    };
    text::line(&call.model.iter().fold(caller, |caller, model| format!("{caller}, {model}")), 200)
}

fn figures(call: &ModelCall) -> String {
    let took = call.duration_ms.map(|ms| format!("took {}, ", text::duration(ms))).unwrap_or_default();
    format!(
        "{}, {}, {took}ended at {}",
        text::tokens(call.usage),
        text::cost(call.usage),
        text::duration(call.finished_ms)
    )
}

/// The prompt and the outcome, each part under its heading.
fn parts(call: &ModelCall) -> Vec<(String, String)> {
    let mut parts =
        call.request.as_ref().map_or_else(|| vec![("prompt".into(), "(not kept)".into())], prompt);
    if let Some(reply) = &call.reply {
        parts.extend((!reply.reasoning.is_empty()).then(|| ("reasoning".into(), reply.reasoning.clone())));
        let heading = match reply.finish {
            FinishReason::Length => "reply (cut off)",
            FinishReason::Refused => "reply (refused)",
            _ => "reply",
        };
        parts.push((heading.into(), said(reply)));
    }
    parts.extend(call.error.as_ref().map(|error| ("error".into(), error.to_string())));
    parts
}

fn prompt(request: &ModelRequest) -> Vec<(String, String)> {
    let tools = request
        .tools
        .iter()
        .map(|tool| format!("{}: {} {}\n", tool.name, tool.description, tool.input_schema));
    let tools = (!request.tools.is_empty()).then(|| ("tools".into(), tools.collect()));
    let messages = request.messages.iter().filter_map(|message| match message {
        Message::System(text) => Some(("system".into(), text.clone())),
        Message::User(text) => Some(("user".into(), text.clone())),
        Message::Assistant(reply) => Some(("assistant".into(), said(reply))),
        Message::ToolResult { name, content, is_error, .. } => {
            Some((format!("{} of {name}", if *is_error { "error" } else { "result" }), content.clone()))
        }
        _ => None,
    });
    let schema = request.schema.as_ref().map(|schema| ("schema of the reply".into(), schema.to_string()));
    tools.into_iter().chain(messages).chain(schema).collect()
}

fn said(reply: &ModelReply) -> String {
    let calls = reply.tool_calls.iter().map(|call| format!("calls {} {}", call.name, call.params));
    Some(reply.text.clone())
        .filter(|text| !text.is_empty())
        .into_iter()
        .chain(calls)
        .collect::<Vec<_>>()
        .join("\n")
}
