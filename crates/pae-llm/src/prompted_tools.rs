//! Tool calls for models that have none: the tools go in the prompt, and a schema admits a call or an answer.

use pae_core::{FinishReason, Message, ModelReply, ModelRequest, TextSink, ToolCall};
use serde_json::{Map, Value, json};

use crate::{emit, prompt, schema};

const INSTRUCTIONS: &str = include_str!("prompted_tools.txt");

/// Whether `request` offers tools or tells of calls.
pub(crate) fn involves_tools(request: &ModelRequest) -> bool {
    !request.tools.is_empty()
        || request.messages.iter().any(|message| matches!(message, Message::ToolResult { .. }))
}

/// The same request in plain turns.
pub(crate) fn rewrite(request: &ModelRequest) -> ModelRequest {
    let mut plain = request.clone();
    plain.tools.clear();
    plain.messages.clear();
    for message in &request.messages {
        match message {
            Message::Assistant(reply) if !reply.tool_calls.is_empty() => {
                let calls = reply.tool_calls.iter();
                let lines: Vec<_> =
                    calls.map(|call| json!({"tool": call.name, "params": call.params}).to_string()).collect();
                plain.messages.push(Message::Assistant(ModelReply::from_text(lines.join("\n"))));
            }
            Message::ToolResult { name, content, is_error, .. } => {
                let what = if *is_error { "Error from" } else { "Result of" };
                prompt::push_user(&mut plain.messages, format!("{what} {name}: {content}"));
            }
            Message::User(text) => prompt::push_user(&mut plain.messages, text.clone()),
            other => plain.messages.push(other.clone()),
        }
    }
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            format!("\n- {}: {} Params: {}", tool.name, tool.description, signature(&tool.input_schema))
        });
        // Unless an example stands right before its turn, a small model answers without calling anything.
        prompt::instruct(
            &mut plain,
            &format!("Tools:{}\n\n{}", tools.collect::<String>(), INSTRUCTIONS.trim_end()),
        );
        plain.schema = Some(call_or_answer(request));
    }
    plain
}

/// The parameters, without the wrapping that costs a small model tokens and tells it nothing.
fn signature(schema: &Value) -> String {
    match (&schema["properties"], schema.get("$defs")) {
        (properties @ Value::Object(_), None) => properties.to_string(),
        _ => schema.to_string(),
    }
}

fn call_or_answer(request: &ModelRequest) -> Value {
    let mut definitions = Map::new();
    let mut embed = |schema: &Value| schema::embed(&schema::closed(schema), &mut definitions);
    let mut choices: Vec<_> = (request.tools.iter())
        .map(|tool| object(json!({"tool": {"enum": [tool.name]}, "params": embed(&tool.input_schema)})))
        .collect();
    let answer = request.schema.as_ref().map_or_else(|| json!({"type": "string"}), embed);
    choices.push(object(json!({"answer": answer})));
    json!({"anyOf": choices, "$defs": definitions})
}

fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Reads the reply to a rewritten `request`, whose text could not be streamed, and passes on its answer.
/// Text that is neither a call nor an answer stays as it is.
pub(crate) fn read(request: &ModelRequest, reply: &mut ModelReply, on_text: TextSink<'_>) {
    let mut fields: Map<String, Value> = serde_json::from_str(&reply.text).unwrap_or_default();
    if let Some(Value::String(name)) = fields.remove("tool") {
        let params = fields.remove("params").unwrap_or_else(|| json!({}));
        reply.tool_calls = vec![ToolCall::new(prompt::call_id(request, 0), name, params)];
        reply.finish = FinishReason::ToolCalls;
        reply.text.clear();
    } else if let Some(answer) = fields.remove("answer") {
        reply.text = match answer {
            Value::String(text) if request.schema.is_none() => text,
            value => value.to_string(),
        };
    }
    emit(on_text, &reply.text);
}
