//! Making a prompt fit the model's context.

use std::borrow::Cow;

use pae_core::{Context, Message, ModelRequest};

use crate::PromptError;

/// Below this, cutting further saves little and shows nothing.
const LEAST_BYTES: usize = 600;

/// A request, and whether any results were cut to make it.
pub(crate) struct Fitted {
    pub(crate) request: ModelRequest,
    pub(crate) cut: bool,
}

/// Builds a request with `bytes` for its variable parts, then with less and less, until it leaves room for a reply.
///
/// Results that were cut are reported as a warning that names their `reader`.
pub(crate) fn fit(
    context: &Context,
    reader: &str,
    mut bytes: usize,
    build: impl Fn(usize) -> Result<Fitted, PromptError>,
) -> Result<ModelRequest, PromptError> {
    loop {
        let Fitted { request, cut } = build(bytes)?;
        let window = context.model_profile(request.role).and_then(|profile| profile.context_tokens);
        let fits = window.is_none_or(|window| {
            let window = window as usize;
            tokens(&request) + (window / 5).min(8000) <= window
        });
        if fits || bytes <= LEAST_BYTES {
            if cut {
                context.warn(format!("{reader} was shown only part of the results, which were too large"));
            }
            return Ok(request);
        }
        bytes = bytes * 2 / 3;
    }
}

/// A cautious guess at the size of a request, for tokenizers that spend a token on each digit.
fn tokens(request: &ModelRequest) -> usize {
    let messages = request.messages.iter().map(|message| match message {
        Message::System(text) | Message::User(text) | Message::ToolResult { content: text, .. } => {
            text_tokens(text)
        }
        Message::Assistant(reply) => {
            let calls = reply.tool_calls.iter().map(|call| 10 + text_tokens(&call.params.to_string()));
            text_tokens(&reply.text) + calls.sum::<usize>()
        }
        _ => 0,
    });
    let tools = request.tools.iter().map(|tool| {
        text_tokens(&tool.name) + text_tokens(&tool.description) + text_tokens(&tool.input_schema.to_string())
    });
    messages.chain(tools).map(|tokens| tokens + 5).sum()
}

fn text_tokens(text: &str) -> usize {
    let quarters = |byte: u8| match byte {
        b'0'..=b'9' => 4,
        b'a'..=b'z' | b' ' => 1,
        _ => 3,
    };
    text.bytes().map(quarters).sum::<usize>() / 4
}

/// The start of `text`, at most about `bytes` long, with a mark if there was more.
pub(crate) fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes)]).into()
}

/// Like [`clip`], but keeps both ends: instructions and the causes of errors often come last.
pub(crate) fn clip_middle(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(bytes / 2), text.ceil_char_boundary(text.len() - bytes / 2));
    format!("{} … ({} bytes left out) … {}", &text[..head], tail - head, &text[tail..]).into()
}
