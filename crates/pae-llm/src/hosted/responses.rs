//! OpenAI's Responses protocol. Nothing is stored at the server, so reasoning goes back with each turn.

use pae_core::{FinishReason, Message, ModelReply, ModelRequest};
use serde_json::{Map, Value, json};

use super::{
    Call, Protocol, caching,
    dialect::OutputMode,
    json::{count, in_original_order, items, list, merge, object_or_empty, set, text},
    openai::{self, OpenAi},
    reply::{PartialCall, ReplyBuilder},
};
use crate::schema;

const STATE: &str = "openai_responses";
/// The protocol refuses a lower limit.
const LEAST_OUTPUT_TOKENS: u32 = 16;

/// Fields of Chat Completions that have another place here.
const MOVED_FIELDS: [(&str, &[&str]); 4] = [
    ("reasoning_effort", &["reasoning", "effort"]),
    ("verbosity", &["text", "verbosity"]),
    ("max_tokens", &["max_output_tokens"]),
    ("max_completion_tokens", &["max_output_tokens"]),
];
/// Fields of Chat Completions that have no place here, or take other values.
const CHAT_FIELDS: [&str; 17] = [
    "audio",
    "frequency_penalty",
    "function_call",
    "functions",
    "logit_bias",
    "logprobs",
    "messages",
    "modalities",
    "n",
    "prediction",
    "presence_penalty",
    "response_format",
    "seed",
    "stop",
    "stream_options",
    "tools",
    "web_search_options",
];

pub(super) struct Responses;

impl Responses {
    /// Whether all the user's extra fields can be sent in this protocol.
    pub(super) fn takes(extra: &Map<String, Value>) -> bool {
        let names_a_function = extra.get("tool_choice").is_some_and(|choice| choice["function"].is_object());
        !names_a_function && !CHAT_FIELDS.iter().any(|field| extra.contains_key(*field))
    }
}

impl Protocol for Responses {
    fn path(&self, base: &str, _model: &str) -> String {
        format!("{}/responses", openai::root(base))
    }

    fn output(&self, schema: &Value, ceiling: OutputMode) -> (OutputMode, Value) {
        OpenAi.output(schema, ceiling)
    }

    fn body(&self, call @ Call { model, request, dialect, .. }: &Call<'_>) -> Value {
        let mut body = json!({
            "model": model, "input": input(request), "stream": dialect.stream, "store": false,
        });
        set(&mut body, "max_output_tokens", request.max_tokens.map(|tokens| tokens.max(LEAST_OUTPUT_TOKENS)));
        set(&mut body, "temperature", request.temperature);
        if !request.tools.is_empty() {
            // Tools are strict by default here, which would make every optional parameter required.
            let tools = request.tools.iter().map(|tool| {
                json!({
                    "type": "function", "name": tool.name, "description": tool.description,
                    "parameters": schema::parameters(&tool.input_schema), "strict": false,
                })
            });
            body["tools"] = tools.collect();
            set(
                &mut body,
                "include",
                dialect.encrypted_reasoning.then(|| json!(["reasoning.encrypted_content"])),
            );
        }
        let format = request.schema.as_ref().and_then(|schema| match dialect.output {
            OutputMode::Prompt => None,
            OutputMode::Object => Some(json!({"type": "json_object"})),
            mode => Some(json!({
                "type": "json_schema", "name": "reply", "schema": schema, "strict": mode == OutputMode::Strict,
            })),
        });
        set(&mut body, "text", format.map(|format| json!({"format": format})));
        caching::mark_for_openai(call, &mut body, "input", "input_text");
        body
    }

    fn add_extra(&self, body: &mut Value, extra: &Map<String, Value>) {
        for (field, value) in extra {
            let moved = MOVED_FIELDS.iter().find(|(old, _)| old == field).map(|(_, path)| path.to_vec());
            let path = moved.unwrap_or_else(|| vec![field]);
            let patch = path.into_iter().rev().fold(value.clone(), |inner, key| json!({key: inner}));
            patch.as_object().into_iter().for_each(|patch| merge(body, patch));
        }
    }

    fn read(&self, event: &Value, reply: &mut ReplyBuilder<'_>) {
        match text(&event["type"]) {
            "response.output_text.delta" => reply.content(text(&event["delta"])),
            "response.refusal.delta" => reply.refusal(text(&event["delta"])),
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
                reply.reasoning(text(&event["delta"]));
            }
            // The arguments are taken from the finished item.
            "response.function_call_arguments.delta" => reply.note_progress(text(&event["delta"])),
            "response.output_item.done" => read_item(&event["item"], reply),
            "response.completed" | "response.incomplete" | "response.failed" => {
                read_end(&event["response"], reply);
            }
            _ if event["output"].is_array() => read_end(event, reply),
            _ => {}
        }
    }
}

fn input(request: &ModelRequest) -> Vec<Value> {
    let items = request.messages.iter().flat_map(|message| match message {
        Message::System(text) => vec![plain_message("system", text)],
        Message::User(text) => vec![plain_message("user", text)],
        Message::Assistant(reply) => assistant(reply),
        Message::ToolResult { call_id, content, .. } => {
            vec![json!({"type": "function_call_output", "call_id": call_id, "output": content})]
        }
        _ => Vec::new(),
    });
    items.collect()
}

fn plain_message(role: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": text})
}

fn assistant(reply: &ModelReply) -> Vec<Value> {
    let calls = reply.tool_calls.iter().map(|call| {
        let arguments = object_or_empty(&call.params).to_string();
        json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    });
    let message = (!reply.text.is_empty()).then(|| plain_message("assistant", &reply.text));
    in_original_order(&reply.provider_state[STATE], ("message", message), ("function_call", calls))
}

/// Takes in a finished item. Its text has come in pieces already.
fn read_item(item: &Value, reply: &mut ReplyBuilder<'_>) {
    reply.note_progress(text(&item["type"]));
    let kept = match text(&item["type"]) {
        // Without its content, the item would be looked up at the server, which has not stored it.
        "reasoning" if item["encrypted_content"].is_string() => json!({
            "type": "reasoning", "id": item["id"], "summary": items(&item["summary"]),
            "encrypted_content": item["encrypted_content"],
        }),
        "message" => {
            let part = json!({
                "type": "output_text", "text": joined(&item["content"], "text"), "annotations": [], "logprobs": [],
            });
            let mut message =
                json!({"type": "message", "role": "assistant", "status": "completed", "content": [part]});
            set(&mut message, "id", item["id"].as_str());
            // Says whether the text is the answer, or only a remark on the way to it.
            set(&mut message, "phase", item["phase"].as_str());
            message
        }
        "function_call" => {
            reply.calls.push(PartialCall::whole(
                text(&item["call_id"]),
                text(&item["name"]),
                &item["arguments"],
            ));
            let mut place = json!({"type": "function_call"});
            set(&mut place, "id", item["id"].as_str());
            place
        }
        _ => return,
    };
    list(&mut reply.state[STATE]).push(kept);
}

/// Takes in the response as it ended. It repeats all that was streamed, and is all there is without a stream.
fn read_end(response: &Value, reply: &mut ReplyBuilder<'_>) {
    let (has_text, has_items) = (reply.has_text(), reply.state[STATE].is_array());
    for item in items(&response["output"]) {
        match text(&item["type"]) {
            "message" if !has_text => {
                reply.content(&joined(&item["content"], "text"));
                reply.refusal(&joined(&item["content"], "refusal"));
            }
            "reasoning" if !has_text && !has_items => reply.reasoning(&joined(&item["summary"], "text")),
            _ => {}
        }
        if !has_items {
            read_item(item, reply);
        }
    }

    let usage = &response["usage"];
    reply.identify(&response["id"], &response["model"]);
    reply.tokens.input = count(&usage["input_tokens"]);
    reply.tokens.cached = count(&usage["input_tokens_details"]["cached_tokens"]);
    reply.tokens.cache_write = count(&usage["input_tokens_details"]["cache_write_tokens"]);
    reply.tokens.output = count(&usage["output_tokens"]);
    reply.tokens.reasoning = count(&usage["output_tokens_details"]["reasoning_tokens"]);
    match (text(&response["status"]), text(&response["incomplete_details"]["reason"])) {
        ("completed", _) => reply.finish(FinishReason::Stop),
        (_, "max_output_tokens") => reply.finish(FinishReason::Length),
        (_, "content_filter") => reply.finish(FinishReason::Refused),
        (status, "") => reply.abort(status),
        (_, reason) => reply.abort(reason),
    }
}

fn joined(parts: &Value, field: &str) -> String {
    items(parts).iter().map(|part| text(&part[field])).collect()
}
