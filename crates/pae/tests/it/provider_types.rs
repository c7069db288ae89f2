//! Every kind of request that the stock planners, monitor, synthesizer and model steps make, as the real adapters
//! send it, checked against the providers' own types. `.ci/provider_types.sh` installs those.
//!
//! The replies are scripted, and served in each protocol with that protocol's kind of reasoning.

use std::{
    io::Write,
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{Json, Router};
use pae::{
    Job, Model, ModelConfig, ModelError, ModelReply, ModelRequest, ModelRole, OpenAiApi, PlannerKind,
    ScriptedModel, ScriptedReply, Strategy, TextSink, Tool, ToolError, ToolSpec, async_trait,
};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Protocol {
    Responses,
    Chat,
    Anthropic,
    Gemini,
}

impl Protocol {
    fn config(self) -> ModelConfig {
        match self {
            Self::Responses => {
                ModelConfig::new("openai:m").api(OpenAiApi::Responses).extra("reasoning_effort", "low")
            }
            Self::Chat => ModelConfig::new("openai:m").prompt_cache(true).extra("reasoning_effort", "low"),
            Self::Anthropic => ModelConfig::new("anthropic:m"),
            Self::Gemini => ModelConfig::new("gemini:m"),
        }
    }

    fn response(self, reply: &ModelReply) -> Value {
        let (text, calls) = (&reply.text, reply.tool_calls.iter());
        match self {
            Self::Responses => {
                let thought =
                    json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"});
                let said = json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"text": text}]});
                let calls = calls.map(|call| {
                    json!({"type": "function_call", "id": "fc_1", "call_id": call.id, "name": call.name, "arguments": call.params.to_string()})
                });
                json!({"status": "completed", "output": Vec::from_iter([thought, said].into_iter().chain(calls))})
            }
            Self::Chat => {
                let calls = calls.map(
                    |call| json!({"id": call.id, "function": {"name": call.name, "arguments": call.params}}),
                );
                json!({"choices": [{"message": {"content": text, "tool_calls": Vec::from_iter(calls)}, "finish_reason": "stop"}]})
            }
            Self::Anthropic => {
                let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "s"});
                let calls = calls.map(|call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.params}));
                let blocks = [thought, json!({"type": "text", "text": text})].into_iter().chain(calls);
                json!({"content": Vec::from_iter(blocks), "stop_reason": "end_turn"})
            }
            Self::Gemini => {
                let calls = calls.map(|call| json!({"functionCall": {"name": call.name, "args": call.params}, "thoughtSignature": "c2ln"}));
                let parts = Vec::from_iter([json!({"text": text})].into_iter().chain(calls));
                json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})
            }
        }
    }
}

/// Has a real adapter fetch each of a script's replies from a server, which keeps the requests.
struct Relay {
    script: ScriptedModel,
    protocol: Protocol,
    sent: Arc<Mutex<Vec<Value>>>,
}

#[async_trait]
impl Model for Relay {
    fn name(&self) -> &str {
        "relay"
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let (protocol, sent, role) = (self.protocol, self.sent.clone(), request.role);
        let response = protocol.response(&self.script.complete(request, &mut |_| {}).await?);
        let server = Router::new().fallback(async move |Json(body): Json<Value>| {
            sent.lock()
                .unwrap()
                .push(json!({"protocol": format!("{protocol:?}"), "role": role, "body": body}));
            Json(response)
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = protocol.config().base_url(format!("http://{}", listener.local_addr().unwrap()));
        tokio::spawn(axum::serve(listener, server).into_future());
        config.connect().unwrap().complete(request, on_text).await
    }
}

/// Each job, with the replies that it needs.
fn scenarios() -> Vec<(Job, ScriptedModel)> {
    let llm = |id: &str, params: Value| json!({"id": id, "tool": "llm", "params": params});
    let list = json!({"type": "array", "items": {"type": "string", "minLength": 1}});
    let steps = [
        llm("b", json!({"task": "Say hello."})),
        after("b", llm("c", json!({"task": "List birds.", "schema": list}))),
    ];
    let planning = [
        plan([step("a", "lok", "owls")]),
        plan([step("a", "look", "dead")]),
        plan(steps),
        "Hello.".into(),
        json!({"value": [1]}).into(),
        json!({"value": ["owl"]}).into(),
        "Done.".into(),
    ];
    let both = ScriptedReply::tool_calls(["owls", "dead"].map(|text| ("look", json!({"text": text}))));
    let reacting = [both, call("lok", "owls"), call("look", "larks"), "Found.".into()];
    let otherwise = |model: ScriptedModel| model.on_role(ModelRole::Monitor, verdict("on_track", "Fine."));
    vec![
        (
            goal_with(Strategy::Plan).settings(|settings| settings.evaluate = true),
            otherwise(ScriptedModel::from_replies(planning)),
        ),
        (goal_with(Strategy::React), ScriptedModel::from_replies(reacting)),
        (
            Job::goal("Look up owls.").settings(|settings| PlannerKind::Guided.apply(settings)),
            ScriptedModel::from_fn(|request| {
                request.schema.as_ref().map_or("Owls.".into(), |schema| first_fit(schema, schema))
            }),
        ),
    ]
}

/// The plainest value that fits `schema`.
fn first_fit(schema: &Value, root: &Value) -> Value {
    let target = schema["$ref"].as_str().and_then(|target| root.pointer(&target[1..]));
    if let Some(inner) = target.or(schema["anyOf"].get(0)) {
        return first_fit(inner, root);
    }
    match (
        schema.get("const").or(schema["enum"].get(0)),
        schema["properties"].as_object(),
        schema.get("items"),
    ) {
        (Some(only), ..) => only.clone(),
        (_, Some(properties), _) => {
            properties.iter().map(|(name, schema)| (name, first_fit(schema, root))).collect()
        }
        (.., Some(item)) => json!([first_fit(item, root)]),
        _ => "owls".into(),
    }
}

async fn requests(protocol: Protocol) -> Vec<Value> {
    let sent = Arc::<Mutex<Vec<Value>>>::default();
    let union = json!({"oneOf": [{"properties": {"a": true}, "required": ["a"]}, {"properties": {"b": true}, "required": ["b"]}]});
    for (job, script) in scenarios() {
        let either = Tool::new(
            ToolSpec::new("either.way", "Takes a union.").with_input(union.clone()),
            |_, _| async { Ok::<_, ToolError>(Value::Null) },
        );
        let relay = Relay { script: script.clone(), protocol, sent: sent.clone() };
        let report = World::new(script.clone())
            .agent()
            .tool(either)
            .model(relay)
            .build()
            .unwrap()
            .run(job)
            .await
            .unwrap();
        assert!(report.usage.model_calls > 1 && script.remaining() == 0, "{protocol:?}: {report:#?}");
    }
    std::mem::take(&mut sent.lock().unwrap())
}

mod real {
    use super::*;

    #[tokio::test]
    #[ignore = "needs the providers' SDKs: run .ci/provider_types.sh"]
    async fn requests_fit_the_providers_types() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        for protocol in [Protocol::Responses, Protocol::Chat, Protocol::Anthropic, Protocol::Gemini] {
            let requests = requests(protocol).await;
            for role in ["planner", "monitor", "step", "synthesizer"] {
                assert!(requests.iter().any(|request| request["role"] == role), "{protocol:?} has no {role}");
            }
            requests.iter().for_each(|request| writeln!(file, "{request}").unwrap());
        }
        let python = std::env::var("PAE_TEST_SDK_PYTHON").expect("PAE_TEST_SDK_PYTHON");
        let checker = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.ci/provider_types.py");
        assert!(Command::new(python).arg(checker).arg(file.path()).status().unwrap().success());
    }
}
