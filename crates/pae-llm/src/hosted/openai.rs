//! OpenAI's Chat Completions protocol, with the variations of the servers that copy it.

use pae_core::{FinishReason, Message, ModelReply, Tokens, ToolOffer};
use serde_json::{Value, json};

use super::{
    Call, Protocol, caching,
    dialect::{LimitField, OutputMode},
    json::{append, count, items, list, object_or_empty, set, text},
    reply::{PartialCall, ReplyBuilder},
};
use crate::schema::{self, StrictMode};

const STATE: &str = "openai";
const STRICT: StrictMode = StrictMode { optional_properties: false, refuses: &["minLength", "maxLength"] };

pub(super) struct OpenAi;

impl Protocol for OpenAi {
    fn path(&self, base: &str, _model: &str) -> String {
        format!("{}/chat/completions", root(base))
    }

    fn is_chat_completions(&self) -> bool {
        true
    }

    fn output(&self, schema: &Value, ceiling: OutputMode) -> (OutputMode, Value) {
        if ceiling == OutputMode::Strict
            && schema["type"] == "object"
            && let Some(strict) = STRICT.rewrite(schema)
        {
            return (OutputMode::Strict, strict);
        }
        let mode = match ceiling.min(OutputMode::Schema) {
            OutputMode::Object if !schema::is_object(schema) => OutputMode::Prompt,
            mode => mode,
        };
        (mode, schema::portable(schema))
    }

    fn body(&self, call @ Call { model, request, dialect, .. }: &Call<'_>) -> Value {
        let needs_reasoning = dialect.reasoning_in_history && !request.tools.is_empty();
        let messages: Vec<_> =
            request.messages.iter().filter_map(|turn| message(turn, needs_reasoning)).collect();
        let mut body = json!({"model": model, "messages": messages, "stream": dialect.stream});
        if dialect.stream && dialect.stream_usage {
            body["stream_options"] = json!({"include_usage": true});
        }
        let limit_field = match dialect.limit_field {
            LimitField::MaxTokens => "max_tokens",
            LimitField::MaxCompletionTokens => "max_completion_tokens",
        };
        set(&mut body, limit_field, request.max_tokens);
        set(&mut body, "temperature", request.temperature);
        set(&mut body, "tools", tools(&request.tools));
        let format = request.schema.as_ref().and_then(|schema| match dialect.output {
            OutputMode::Prompt => None,
            OutputMode::Object => Some(json!({"type": "json_object"})),
            mode => {
                let mut format = json!({"name": "reply", "schema": schema});
                set(&mut format, "strict", (mode == OutputMode::Strict).then_some(true));
                Some(json!({"type": "json_schema", "json_schema": format}))
            }
        });
        set(&mut body, "response_format", format);
        caching::mark_for_openai(call, &mut body, "messages", "text");
        body
    }

    fn read(&self, event: &Value, reply: &mut ReplyBuilder<'_>) {
        reply.tokens = read_usage(&event["usage"]).unwrap_or(reply.tokens);
        reply.identify(&event["id"], &event["model"]);
        let choice = &event["choices"][0];
        if choice["delta"].is_object() {
            read_message(&choice["delta"], reply);
        } else if choice["message"].is_object() {
            read_message(&choice["message"], reply);
            reply.end();
        }
        match text(&choice["finish_reason"]) {
            "" => {}
            "stop" | "eos" => reply.finish(FinishReason::Stop),
            "length" | "model_length" => reply.finish(FinishReason::Length),
            "tool_calls" | "function_call" => reply.finish(FinishReason::ToolCalls),
            "content_filter" => reply.finish(FinishReason::Refused),
            reason @ ("error" | "insufficient_system_resource") => reply.abort(reason),
            reason => reply.finish_unknown(reason),
        }
    }
}

/// `base` without the ending of either of OpenAI's protocols.
pub(super) fn root(base: &str) -> &str {
    base.trim_end_matches("/chat/completions").trim_end_matches("/responses")
}

fn read_usage(usage: &Value) -> Option<Tokens> {
    let input = usage["prompt_tokens"].as_u64()?;
    // Some servers count reasoning only in the total.
    let beyond_input = count(&usage["total_tokens"]).saturating_sub(input);
    let mut tokens = Tokens::new(input, count(&usage["completion_tokens"]).max(beyond_input));
    // The second name is DeepSeek's.
    tokens.cached =
        count(&usage["prompt_tokens_details"]["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"]));
    tokens.cache_write = count(&usage["prompt_tokens_details"]["cache_write_tokens"]);
    tokens.reasoning = count(&usage["completion_tokens_details"]["reasoning_tokens"]);
    Some(tokens)
}

/// The tools, in the form that Ollama has copied too.
pub(super) fn tools(offers: &[ToolOffer]) -> Option<Vec<Value>> {
    let tools = offers.iter().map(|tool| {
        let parameters = schema::parameters(&tool.input_schema);
        let function = json!({"name": tool.name, "description": tool.description, "parameters": parameters});
        json!({"type": "function", "function": function})
    });
    (!offers.is_empty()).then(|| tools.collect())
}

fn message(message: &Message, needs_reasoning: bool) -> Option<Value> {
    Some(match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant(reply) => assistant(reply, needs_reasoning),
        Message::ToolResult { call_id, content, .. } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": content})
        }
        _ => return None,
    })
}

fn assistant(reply: &ModelReply, needs_reasoning: bool) -> Value {
    let state = &reply.provider_state[STATE];
    let mut message = object_or_empty(&state["message"]);
    message["role"] = "assistant".into();
    message["content"] = reply.text.as_str().into();
    if needs_reasoning && message.get("reasoning_content").is_none() {
        message["reasoning_content"] = reply.reasoning.as_str().into();
    }
    let calls = reply.tool_calls.iter().enumerate().map(|(index, call)| {
        let function = json!({"name": call.name, "arguments": object_or_empty(&call.params).to_string()});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        set(&mut sent, "extra_content", state["calls"].get(index.to_string()).cloned());
        sent
    });
    set(&mut message, "tool_calls", (!reply.tool_calls.is_empty()).then(|| calls.collect::<Vec<_>>()));
    message
}

/// Reads a whole message or a piece of one, which have the same shape.
fn read_message(message: &Value, reply: &mut ReplyBuilder<'_>) {
    match &message["content"] {
        Value::Array(parts) => {
            for part in parts {
                reply.content(text(&part["text"]));
                items(&part["thinking"]).iter().for_each(|thought| reply.reasoning(text(&thought["text"])));
            }
        }
        content => reply.content(text(content)),
    }
    reply.refusal(text(&message["refusal"]));

    // DeepSeek wants its reasoning back, OpenRouter the details, and Gemini the signature in `extra_content`.
    if let Some(piece) = message["reasoning_content"].as_str() {
        reply.reasoning(piece);
        append(&mut reply.state[STATE]["message"]["reasoning_content"], piece);
    } else {
        reply.reasoning(text(&message["reasoning"]));
    }
    for detail in items(&message["reasoning_details"]) {
        add_detail(list(&mut reply.state[STATE]["message"]["reasoning_details"]), detail);
    }
    if message["extra_content"].is_object() {
        reply.state[STATE]["message"]["extra_content"] = message["extra_content"].clone();
    }
    for piece in items(&message["tool_calls"]) {
        read_call(piece, reply);
    }
}

fn read_call(piece: &Value, reply: &mut ReplyBuilder<'_>) {
    let (index, id, name) = (piece["index"].as_u64(), text(&piece["id"]), text(&piece["function"]["name"]));
    // Some servers number every call 0, or not at all. A name then starts a new call, unless the id repeats.
    let known = reply.calls.iter().rposition(|call| call.index == index).filter(|&at| {
        let call = &reply.calls[at];
        name.is_empty() || call.name.is_empty() || (index.is_some() && !id.is_empty() && id == call.id)
    });
    let at = known.unwrap_or_else(|| {
        reply.calls.push(PartialCall { index, id: id.to_owned(), ..PartialCall::default() });
        reply.calls.len() - 1
    });
    let call = &mut reply.calls[at];
    if !name.is_empty() {
        name.clone_into(&mut call.name);
    }
    call.add_arguments(&piece["function"]["arguments"]);
    if piece["extra_content"].is_object() {
        reply.state[STATE]["calls"][at.to_string()] = piece["extra_content"].clone();
    }
}

/// Joins the pieces of one block of reasoning, since its signature covers the whole text.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    let Some(fields) = piece.as_object() else { return };
    let continues = |last: &&mut Value| {
        last["type"] == piece["type"] && last["index"] == piece["index"] && piece["data"].is_null()
    };
    let Some(last) = details.last_mut().filter(continues) else { return details.push(piece.clone()) };
    for (key, value) in fields {
        match key.as_str() {
            "text" | "summary" => append(&mut last[key], text(value)),
            _ if value.is_null() || *value == "" => {}
            _ => last[key] = value.clone(),
        }
    }
}
