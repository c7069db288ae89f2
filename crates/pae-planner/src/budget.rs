//! Making a prompt fit the model's context.

use std::borrow::Cow;

use pae_core::{Context, Message, ModelRequest, ModelRole};

use crate::{PromptError, results::as_data};

const CUT: &str = "was shown only part of the results, which were too large";
/// Below this, cutting further saves little and shows nothing.
const LEAST_BYTES: usize = 600;

/// A request, and whether any results were cut to make it.
pub(crate) struct SizedRequest {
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
    build: impl Fn(usize) -> Result<SizedRequest, PromptError>,
) -> Result<ModelRequest, PromptError> {
    loop {
        let SizedRequest { request, cut } = build(bytes)?;
        if window(context, request.role).is_none_or(|window| fits(&request, window)) || bytes <= LEAST_BYTES {
            if cut {
                warn_of_cut(context, reader);
            }
            return Ok(request);
        }
        bytes = bytes * 2 / 3;
    }
}

/// The size of the model's context in tokens, if it is known.
pub(crate) fn window(context: &Context, role: ModelRole) -> Option<usize> {
    Some(context.model_profile(role)?.context_tokens? as usize)
}

/// Whether a context of `window` tokens holds the request and a reply.
pub(crate) fn fits(request: &ModelRequest, window: usize) -> bool {
    tokens(request) + (window / 5).min(8000) <= window
}

pub(crate) fn warn_of_cut(context: &Context, reader: &str) {
    context.warn(format!("{reader} {CUT}"));
}

/// The warnings of a run that may bear on its answer. Those of cuts do not, and would change the prompt on a resume.
pub(crate) fn relevant_warnings(warnings: &[String]) -> Vec<String> {
    let relevant = warnings.iter().filter(|warning| !warning.ends_with(CUT));
    relevant.take(8).map(|warning| as_data(&clip(warning, 400))).collect()
}

/// A cautious guess at the size of a request, for tokenizers that spend a token on each digit.
fn tokens(request: &ModelRequest) -> usize {
    let messages = request.messages.iter().map(|message| match message {
        Message::System(text) | Message::User(text) | Message::ToolResult { content: text, .. } => {
            text_tokens(text)
        }
        Message::Assistant(reply) => {
            let calls = reply.tool_calls.iter().map(|call| 10 + text_tokens(&call.params.to_string()));
            text_tokens(&reply.text) + text_tokens(&reply.reasoning) + calls.sum::<usize>()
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
