//! Gemini's `generateContent` protocol.

use pae_core::{FinishReason, Message, ModelReply, Tokens};
use serde_json::{Value, json};

use super::{
    Call, Protocol,
    dialect::OutputMode,
    endpoint::is_vertex,
    json::{count, items, list, object_or_empty, push_turn, set, system_text, text},
    reply::{PartialCall, ReplyBuilder},
};
use crate::schema;

const STATE: &str = "gemini";
/// What Gemini takes in place of the signature of a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct Gemini;

impl Protocol for Gemini {
    fn path(&self, base: &str, model: &str) -> String {
        let has_version = ["/v1", "/v1beta", "/v1alpha"].iter().any(|version| base.ends_with(version));
        let version = if has_version || is_vertex(base) { "" } else { "/v1beta" };
        format!(
            "{base}{version}/models/{}:streamGenerateContent?alt=sse",
            model.trim_start_matches("models/")
        )
    }

    fn key_header(&self) -> Option<&'static str> {
        Some("x-goog-api-key")
    }

    fn output(&self, schema: &Value, ceiling: OutputMode) -> (OutputMode, Value) {
        (ceiling.min(OutputMode::Schema), adapt(schema::portable(schema)))
    }

    fn body(&self, Call { request, dialect, .. }: &Call<'_>) -> Value {
        let mut contents = Vec::new();
        let mut given_ids = Vec::new();
        for message in &request.messages {
            let (role, parts) = match message {
                Message::User(text) => ("user", vec![json!({"text": text})]),
                Message::Assistant(reply) => {
                    given_ids = items(&reply.provider_state[STATE]).iter().map(|call| &call["id"]).collect();
                    ("model", assistant(reply))
                }
                Message::ToolResult { call_id, name, content, is_error } => {
                    let field = if *is_error { "error" } else { "output" };
                    let mut response = json!({"name": name, "response": {field: content}});
                    // Only ids that Gemini gave go back to it.
                    set(
                        &mut response,
                        "id",
                        given_ids.iter().any(|id| *id == call_id).then_some(call_id.as_str()),
                    );
                    ("user", vec![json!({"functionResponse": response})])
                }
                _ => continue,
            };
            push_turn(&mut contents, role, "parts", parts);
        }

        let mut config = json!({});
        set(&mut config, "maxOutputTokens", request.max_tokens);
        set(&mut config, "temperature", request.temperature);
        if let Some(schema) = request.schema.as_ref().filter(|_| dialect.output > OutputMode::Prompt) {
            config["responseMimeType"] = "application/json".into();
            set(
                &mut config,
                "responseJsonSchema",
                (dialect.output > OutputMode::Object).then(|| schema.clone()),
            );
        }
        let mut body = json!({"contents": contents, "generationConfig": config});
        set(
            &mut body,
            "systemInstruction",
            system_text(request).map(|text| json!({"parts": [{"text": text}]})),
        );
        if !request.tools.is_empty() {
            let functions = request.tools.iter().map(|tool| {
                let parameters = adapt(schema::parameters(&tool.input_schema));
                json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": parameters})
            });
            body["tools"] = json!([{"functionDeclarations": functions.collect::<Vec<_>>()}]);
        }
        body
    }

    fn read(&self, event: &Value, reply: &mut ReplyBuilder<'_>) {
        let usage = &event["usageMetadata"];
        if let Some(input) = usage["promptTokenCount"].as_u64() {
            let thoughts = count(&usage["thoughtsTokenCount"]);
            reply.tokens = Tokens::new(input, count(&usage["candidatesTokenCount"]).saturating_add(thoughts));
            (reply.tokens.cached, reply.tokens.reasoning) =
                (count(&usage["cachedContentTokenCount"]), thoughts);
        }
        reply.identify(&event["responseId"], &event["modelVersion"]);
        if event["promptFeedback"]["blockReason"].is_string() {
            reply.finish(FinishReason::Refused);
        }
        let candidate = &event["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            if let Some(call) = part.get("functionCall") {
                reply.calls.push(PartialCall::whole(text(&call["id"]), text(&call["name"]), &call["args"]));
                list(&mut reply.state[STATE])
                    .push(json!({"id": call["id"], "signature": part["thoughtSignature"]}));
            } else if part["thought"] == true {
                reply.reasoning(text(&part["text"]));
            } else {
                reply.text(text(&part["text"]));
            }
        }
        match text(&candidate["finishReason"]) {
            "" => {}
            "STOP" => reply.finish(FinishReason::Stop),
            "MAX_TOKENS" => reply.finish(FinishReason::Length),
            "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
            | "ESCALATION" => {
                reply.finish(FinishReason::Refused);
            }
            reason @ ("MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "MISSING_THOUGHT_SIGNATURE"
            | "OTHER"
            | "TOO_MANY_TOOL_CALLS"
            | "UNEXPECTED_TOOL_CALL") => reply.abort(reason),
            reason => reply.finish_unknown(reason),
        }
    }
}

/// Gemini knows no `const`, and no plain keyword beside a `$ref`.
fn adapt(mut schema: Value) -> Value {
    schema::walk(&mut schema, &mut |node| {
        if let Some(only) = node.shift_remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        if node.contains_key("$ref") {
            node.retain(|key, _| key.starts_with('$'));
        }
    });
    schema
}

fn assistant(reply: &ModelReply) -> Vec<Value> {
    let calls = reply.tool_calls.iter().enumerate().map(|(index, call)| {
        let state = &reply.provider_state[STATE][index];
        let stand_in = (index == 0 && state.is_null()).then_some(NO_SIGNATURE);
        let mut part = json!({"functionCall": {"name": call.name, "args": object_or_empty(&call.params)}});
        set(&mut part["functionCall"], "id", state["id"].as_str());
        set(&mut part, "thoughtSignature", state["signature"].as_str().or(stand_in));
        part
    });
    (!reply.text.is_empty()).then(|| json!({"text": reply.text})).into_iter().chain(calls).collect()
}
