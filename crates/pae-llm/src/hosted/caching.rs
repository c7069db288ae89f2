//! Tells a provider which start of a prompt will come again, where it would not cache that by itself.
//!
//! That start is the tools and the system message, which hold the tool catalogue and are the same across goals. A
//! request with tools is a turn of a conversation that only grows, so all of it is worth caching too.

use pae_core::Message;
use serde_json::{Value, json};

use super::{Call, json::list};
use crate::digest;

/// No provider caches a shorter start.
const SHORTEST_BYTES: usize = 1000;

/// The ways of marking the end of a cacheable start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CacheMark {
    /// Anthropic's `cache_control`, which OpenRouter passes on.
    Control,
    /// OpenAI's `prompt_cache_breakpoint`, with a `prompt_cache_key`.
    Breakpoint,
    /// The `prompt_cache_key` alone, for OpenAI's older models. It sends like prompts to the same cache.
    Key,
}

impl Call<'_> {
    /// The system message, if the request starts with one that is worth a mark.
    fn cacheable_system(&self) -> Option<&str> {
        match self.request.messages.first() {
            Some(Message::System(text)) if text.len() >= SHORTEST_BYTES => Some(text),
            _ => None,
        }
    }
}

/// Marks a body of Anthropic's protocol.
pub(super) fn mark_for_anthropic(call: &Call<'_>, body: &mut Value) {
    if call.dialect.cache.is_none() {
        return;
    }
    if call.cacheable_system().is_some() {
        body["system"] = json!([{"type": "text", "text": body["system"], "cache_control": control()}]);
    }
    if !call.request.tools.is_empty() {
        body["cache_control"] = control();
    }
}

/// Marks a body of either of OpenAI's protocols, whose messages are in `field` and whose text parts are of `kind`.
pub(super) fn mark_for_openai(call: &Call<'_>, body: &mut Value, field: &str, kind: &str) {
    let (Some(mark), Some(system)) = (call.dialect.cache, call.cacheable_system()) else { return };
    let marked = |key: &str, value: Value| json!([{"type": kind, "text": system, key: value}]);
    if mark != CacheMark::Control {
        body["prompt_cache_key"] = format!("pae-{}", digest(system)).into();
    }
    list(&mut body[field])[0]["content"] = match mark {
        CacheMark::Control => marked("cache_control", control()),
        CacheMark::Breakpoint => marked("prompt_cache_breakpoint", json!({"mode": "explicit"})),
        CacheMark::Key => return,
    };
    // By default the whole prompt is written to the cache, at a higher price, though it will not come again.
    if mark == CacheMark::Breakpoint && call.request.tools.is_empty() {
        body["prompt_cache_options"] = json!({"mode": "explicit"});
    }
}

fn control() -> Value {
    json!({"type": "ephemeral"})
}
