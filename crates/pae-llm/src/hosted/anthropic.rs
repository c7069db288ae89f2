//! Anthropic's Messages protocol.

use pae_core::{FinishReason, Message, ModelReply};
use serde_json::{Value, json};

use super::{
    Call, Protocol, caching,
    dialect::{OutputMode, ReplyLimit},
    endpoint::is_vertex,
    json::{
        append, count, in_original_order, items, list, object_or_empty, push_turn, set, system_text, text,
    },
    reply::{PartialCall, ReplyBuilder},
};
use crate::schema::{self, StrictMode};

const STATE: &str = "anthropic";
/// The protocol demands a limit, and thinking counts towards it.
const LONG_REPLY_TOKENS: u32 = 64_000;
/// For older models, and for a reply that is not streamed, which must not take long.
const SHORT_REPLY_TOKENS: u32 = 8192;
const STRICT: StrictMode = StrictMode {
    optional_properties: true,
    refuses: &[
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
    ],
};

pub(super) struct Anthropic;

impl Protocol for Anthropic {
    fn path(&self, base: &str, model: &str) -> String {
        if is_vertex(base) {
            return format!("{base}/models/{model}:streamRawPredict");
        }
        format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1"))
    }

    fn key_header(&self) -> Option<&'static str> {
        Some("x-api-key")
    }

    fn fixed_headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    /// There is no lax mode: what the strict one cannot express is asked for in the prompt.
    fn output(&self, schema: &Value, ceiling: OutputMode) -> (OutputMode, Value) {
        match STRICT.rewrite(schema) {
            Some(strict) if ceiling == OutputMode::Strict => (OutputMode::Strict, strict),
            _ => (OutputMode::Prompt, schema.clone()),
        }
    }

    fn body(&self, call @ Call { model, request, dialect, is_vertex, .. }: &Call<'_>) -> Value {
        let mut messages = Vec::new();
        for message in &request.messages {
            let (role, blocks) = match message {
                Message::User(text) => ("user", text_block(text).into_iter().collect()),
                Message::Assistant(reply) => ("assistant", assistant(reply)),
                Message::ToolResult { call_id, content, is_error, .. } => {
                    let result = json!({
                        "type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error,
                    });
                    ("user", vec![result])
                }
                _ => continue,
            };
            push_turn(&mut messages, role, "content", blocks);
        }
        let is_long = dialect.stream && dialect.reply_limit == ReplyLimit::Long;
        let max_tokens =
            request.max_tokens.unwrap_or(if is_long { LONG_REPLY_TOKENS } else { SHORT_REPLY_TOKENS });
        let mut body = if *is_vertex {
            json!({"anthropic_version": "vertex-2023-10-16"})
        } else {
            json!({"model": model})
        };
        body["max_tokens"] = max_tokens.into();
        body["messages"] = messages.into();
        body["stream"] = dialect.stream.into();
        set(&mut body, "system", system_text(request));
        set(&mut body, "temperature", request.temperature.map(|temperature| temperature.min(1.0)));
        let tools = request.tools.iter().map(|tool| {
            let input_schema = schema::parameters(&tool.input_schema);
            json!({"name": tool.name, "description": tool.description, "input_schema": input_schema})
        });
        set(&mut body, "tools", (!request.tools.is_empty()).then(|| tools.collect::<Vec<_>>()));
        if let Some(schema) = request.schema.as_ref().filter(|_| dialect.output == OutputMode::Strict) {
            body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
        }
        caching::mark_for_anthropic(call, &mut body);
        body
    }

    fn read(&self, event: &Value, reply: &mut ReplyBuilder<'_>) {
        match text(&event["type"]) {
            "message_start" => read_header(&event["message"], reply),
            "content_block_start" => read_block(&event["content_block"], event["index"].as_u64(), reply),
            "content_block_delta" => read_delta(&event["delta"], event["index"].as_u64(), reply),
            "message_delta" => read_stop(&event["delta"], reply),
            "message_stop" => reply.end_stream(),
            _ if event["content"].is_array() => {
                items(&event["content"]).iter().for_each(|block| read_block(block, None, reply));
                read_stop(event, reply);
                reply.end();
            }
            _ => {}
        }
        read_header(event, reply);
    }
}

/// Blank text blocks are refused.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn assistant(reply: &ModelReply) -> Vec<Value> {
    let calls = reply.tool_calls.iter().map(
        |call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": object_or_empty(&call.params)}),
    );
    let mut blocks = in_original_order(
        &reply.provider_state[STATE],
        ("text", text_block(&reply.text)),
        ("tool_use", calls),
    );
    blocks.retain(|block| block["type"] != "text" || text_block(text(&block["text"])).is_some());
    blocks
}

fn read_block(block: &Value, index: Option<u64>, reply: &mut ReplyBuilder<'_>) {
    match text(&block["type"]) {
        "text" => {
            reply.text(text(&block["text"]));
            list(&mut reply.state[STATE]).push(json!({"type": "text", "text": text(&block["text"])}));
        }
        "thinking" | "redacted_thinking" => {
            reply.reasoning(text(&block["thinking"]));
            list(&mut reply.state[STATE]).push(block.clone());
        }
        "tool_use" => {
            // In a stream the input here is an empty placeholder, and the real one follows as text.
            let is_placeholder = index.is_some() && block["input"] == json!({});
            let input = if is_placeholder { &Value::Null } else { &block["input"] };
            let call = PartialCall::whole(text(&block["id"]), text(&block["name"]), input);
            reply.calls.push(PartialCall { index, ..call });
            list(&mut reply.state[STATE]).push(json!({"type": "tool_use"}));
        }
        _ => {}
    }
}

fn read_delta(delta: &Value, index: Option<u64>, reply: &mut ReplyBuilder<'_>) {
    reply.text(text(&delta["text"]));
    reply.reasoning(text(&delta["thinking"]));
    for (field, kind) in [("text", "text"), ("thinking", "thinking"), ("signature", "thinking")] {
        if let Some(piece) = delta[field].as_str()
            && let Some(block) = list(&mut reply.state[STATE]).last_mut()
            && block["type"] == kind
        {
            append(&mut block[field], piece);
        }
    }
    if let Some(call) = reply.calls.last_mut().filter(|call| call.index == index) {
        call.add_arguments(&delta["partial_json"]);
    }
}

fn read_stop(holder: &Value, reply: &mut ReplyBuilder<'_>) {
    match text(&holder["stop_reason"]) {
        "" => {}
        "end_turn" | "stop_sequence" => reply.finish(FinishReason::Stop),
        "max_tokens" | "model_context_window_exceeded" => reply.finish(FinishReason::Length),
        "tool_use" => reply.finish(FinishReason::ToolCalls),
        "refusal" => reply.finish(FinishReason::Refused),
        reason @ ("schema_enforcement_failed" | "pause_turn") => reply.abort(reason),
        reason => reply.finish_unknown(reason),
    }
}

/// Reads a message's name and counts. The counts are running totals, and a later event may leave some out.
fn read_header(message: &Value, reply: &mut ReplyBuilder<'_>) {
    reply.identify(&message["id"], &message["model"]);
    let (usage, tokens) = (&message["usage"], &mut reply.tokens);
    let input = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
        .map(|field| count(&usage[field]));
    tokens.input = tokens.input.max(input.into_iter().fold(0, u64::saturating_add));
    tokens.cached = tokens.cached.max(input[1]);
    tokens.cache_write = tokens.cache_write.max(input[2]);
    tokens.output = tokens.output.max(count(&usage["output_tokens"]));
    tokens.reasoning = tokens.reasoning.max(count(&usage["output_tokens_details"]["thinking_tokens"]));
}
