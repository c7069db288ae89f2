//! Ollama's own chat protocol, the only one of its protocols in which the context size can be set.

use pae_core::{FinishReason, Message, Tokens};
use serde_json::{Value, json};

use super::{
    Call, Protocol,
    dialect::OutputMode,
    json::{count, items, object_or_empty, set, text},
    openai,
    reply::{PartialCall, ReplyBuilder},
};

pub(super) struct Ollama;

impl Protocol for Ollama {
    fn path(&self, base: &str, _model: &str) -> String {
        let root = ["/api/chat", "/api", "/v1"].iter().find_map(|end| base.strip_suffix(end)).unwrap_or(base);
        format!("{root}/api/chat")
    }

    fn output(&self, schema: &Value, ceiling: OutputMode) -> (OutputMode, Value) {
        openai::OpenAi.output(schema, ceiling.min(OutputMode::Schema))
    }

    fn body(&self, Call { model, request, dialect, context_tokens, .. }: &Call<'_>) -> Value {
        let mut options = json!({});
        set(&mut options, "num_ctx", context_tokens.filter(|_| dialect.sets_context));
        // Without a limit, a model that loops is left to write ten times its context.
        set(&mut options, "num_predict", request.max_tokens.or(*context_tokens));
        set(&mut options, "temperature", request.temperature);
        let messages: Vec<_> = request.messages.iter().filter_map(message).collect();
        // Ollama would otherwise drop the start of a long conversation and say nothing.
        let mut body = json!({
            "model": model, "messages": messages, "stream": dialect.stream, "options": options,
            "truncate": false, "shift": false,
        });
        set(&mut body, "tools", openai::tools(&request.tools));
        let format = request.schema.clone().and_then(|schema| match dialect.output {
            OutputMode::Prompt => None,
            OutputMode::Object => Some("json".into()),
            _ => Some(schema),
        });
        set(&mut body, "format", format);
        body
    }

    fn read(&self, event: &Value, reply: &mut ReplyBuilder<'_>) {
        let message = &event["message"];
        reply.reasoning(text(&message["thinking"]));
        reply.content(text(&message["content"]));
        for call in items(&message["tool_calls"]) {
            let function = &call["function"];
            reply.calls.push(PartialCall::whole(
                text(&call["id"]),
                text(&function["name"]),
                &function["arguments"],
            ));
        }
        if event["done"] == true {
            reply.tokens = Tokens::new(count(&event["prompt_eval_count"]), count(&event["eval_count"]));
            match text(&event["done_reason"]) {
                "" => reply.end(),
                "stop" => reply.finish(FinishReason::Stop),
                "length" => reply.finish(FinishReason::Length),
                reason => reply.finish_unknown(reason),
            }
        }
    }
}

fn message(message: &Message) -> Option<Value> {
    Some(match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant(reply) if reply.tool_calls.is_empty() => {
            json!({"role": "assistant", "content": reply.text})
        }
        Message::Assistant(reply) => {
            let calls = reply.tool_calls.iter().map(
                |call| json!({"id": call.id, "function": {"name": call.name, "arguments": object_or_empty(&call.params)}}),
            );
            let calls: Vec<_> = calls.collect();
            json!({"role": "assistant", "content": reply.text, "thinking": reply.reasoning, "tool_calls": calls})
        }
        Message::ToolResult { call_id, name, content, .. } => {
            json!({"role": "tool", "tool_call_id": call_id, "tool_name": name, "content": content})
        }
        _ => return None,
    })
}
