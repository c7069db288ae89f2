//! What is given up when a server refuses part of a request.

use axum::response::Response;
use pae_core::{FinishReason, Message, ModelErrorKind};
use pae_llm::ModelConfig;
use serde_json::{Value, json};

use crate::{
    ask, ask_for, call, next_turn, object, offer,
    server::{Server, completion, refusal},
};

fn modes(server: &Server) -> Vec<Value> {
    server.bodies().iter().map(|body| body["response_format"]["type"].clone()).collect()
}

#[tokio::test]
async fn an_unsupported_output_mode_is_weakened_and_remembered() {
    let server = Server::start(|seen| match seen.body["response_format"]["type"].as_str() {
        Some("json_schema") => refusal(400, "This response_format type is unavailable now"),
        _ => completion("{}"),
    })
    .await;
    let model = server.model("openai");
    for name in ["a", "b"] {
        call(&model, &ask_for("Go", object(json!({name: {"type": "string"}})))).await.unwrap();
    }
    assert_eq!(modes(&server), ["json_schema", "json_object", "json_object"]);
    assert!(server.bodies()[2]["messages"][0]["content"].as_str().unwrap().contains(r#""required":["b"]"#));
}

#[tokio::test]
async fn one_refused_schema_does_not_weaken_the_others() {
    let server = Server::start(|seen| match seen.body["response_format"].to_string().contains("awkward") {
        true => refusal(400, "Invalid schema for response_format 'reply'"),
        false => completion("{}"),
    })
    .await;
    let model = server.model("vllm");
    for name in ["awkward", "awkward", "plain"] {
        call(&model, &ask_for("Go", object(json!({name: {"type": "string"}})))).await.unwrap();
    }
    assert_eq!(modes(&server), ["json_schema", "json_object", "json_object", "json_schema"]);
}

#[tokio::test]
async fn concessions_that_do_not_help_end_and_are_forgotten() {
    let server = Server::start(|_| refusal(400, "bad format")).await;
    let model = server.model("openai");
    for _ in 0..2 {
        let error = call(&model, &ask_for("Go", object(json!({})))).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Invalid);
    }
    let attempts = [json!("json_schema"), json!("json_object"), Value::Null];
    assert_eq!(modes(&server), [attempts.clone(), attempts].concat());
}

#[tokio::test]
async fn refused_parameters_are_dropped_and_remembered() {
    let server = Server::start(|seen| {
        let refusals = [
            ("\"temperature\"", "Unsupported value: 'temperature' does not support 0 with this model."),
            ("\"max_tokens\"", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
            ("\"system\"", "'messages[0].role' does not support 'system' with this model."),
            ("\"stream_options\"", "Unknown field stream_options"),
            ("\"stream\":true", "Your organization must be verified to stream this model."),
        ];
        let refused = refusals.iter().find(|(part, _)| seen.body.to_string().contains(part));
        refused.map_or_else(|| completion("ok"), |(_, message)| refusal(400, message))
    })
    .await;
    let mut request = ask("Go");
    request.messages.insert(0, Message::System("Be brief.".into()));
    (request.temperature, request.max_tokens) = (Some(0.0), Some(9));
    let model = server.model("openai");
    for _ in 0..2 {
        assert_eq!(call(&model, &request).await.unwrap().text, "ok");
    }
    let messages = json!([{"role": "user", "content": "Be brief.\n\nGo"}]);
    let last = json!({"model": "m", "messages": messages, "stream": false, "max_completion_tokens": 9});
    assert_eq!(server.bodies()[5..], [last.clone(), last]);
}

#[tokio::test]
async fn a_model_without_tools_is_offered_them_in_the_prompt() {
    let server = Server::start(|seen| match seen.body.to_string() {
        body if body.contains("\"tools\"") => refusal(400, "m does not support tools"),
        body if body.contains("Result of weather.now: sunny") => completion(r#"{"answer":"It is sunny."}"#),
        _ => completion(r#"{"tool":"weather.now","params":{"city":"Oslo"}}"#),
    })
    .await;
    let mut request = ask("Weather?");
    request.tools = vec![offer("weather.now", object(json!({"city": {"type": "string"}})))];
    let model = server.model("openai");
    let first = call(&model, &request).await.unwrap();
    assert_eq!((first.finish, first.text.as_str()), (FinishReason::ToolCalls, ""));
    assert_eq!(
        (first.tool_calls[0].name.as_str(), &first.tool_calls[0].params),
        ("weather.now", &json!({"city": "Oslo"}))
    );
    assert_eq!(call(&model, &next_turn(&request, &first)).await.unwrap().text, "It is sunny.");
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn an_older_claude_gets_a_shorter_limit() {
    let server = Server::start(|seen| match seen.body["max_tokens"].as_u64() {
        Some(64_000) => {
            refusal(400, "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens")
        }
        _ => Response::new(json!({"content": [], "stop_reason": "end_turn"}).to_string().into()),
    })
    .await;
    let model = server.model("anthropic");
    for _ in 0..2 {
        call(&model, &ask("Go")).await.unwrap();
    }
    let limits: Vec<_> = server.bodies().iter().map(|body| body["max_tokens"].clone()).collect();
    assert_eq!(limits, [64_000, 8192, 8192]);
}

#[tokio::test]
async fn a_conversation_whose_signatures_are_refused_goes_on_without_them() {
    let server = Server::start(|seen| match seen.body.to_string().contains("signature") {
        true => refusal(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        false => {
            let blocks = json!([{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "tool_use", "id": "c", "name": "t", "input": {}}]);
            Response::new(json!({"content": blocks, "stop_reason": "tool_use"}).to_string().into())
        }
    })
    .await;
    let model = server.model("anthropic");
    let next = next_turn(&ask("Go"), &call(&model, &ask("Go")).await.unwrap());
    for _ in 0..2 {
        call(&model, &next).await.unwrap();
    }
    // Signatures are tried each time, since another conversation's may be good.
    assert_eq!(server.seen().len(), 5);
}

#[tokio::test]
async fn ollama_is_told_a_context_size_only_once_its_own_proves_too_small() {
    let server = Server::start(|seen| {
        let reason =
            match (seen.body["options"]["num_ctx"].as_u64(), seen.body["messages"][0]["content"].as_str()) {
                (None, Some("Long prompt")) => {
                    return refusal(400, "the input length exceeds the context length");
                }
                (None, Some("Long reply")) => "length",
                _ => "stop",
            };
        Response::new(
            json!({"done": true, "done_reason": reason, "prompt_eval_count": 96, "eval_count": 4000})
                .to_string()
                .into(),
        )
    })
    .await;
    let model = server.model("ollama");
    for prompt in ["Short", "Long prompt", "Short"] {
        call(&model, &ask(prompt)).await.unwrap();
    }
    let model = server.model("ollama");
    assert!(call(&model, &ask("Long reply")).await.unwrap_err().is_retryable());
    call(&model, &ask("Long reply")).await.unwrap();
    call(&server.config("ollama").context_tokens(2048).connect().unwrap(), &ask("Short")).await.unwrap();
    let sizes: Vec<_> = server.bodies().iter().map(|body| body["options"]["num_ctx"].as_u64()).collect();
    assert_eq!(sizes, [None, None, Some(8192), Some(8192), None, Some(8192), Some(2048)]);
}

#[tokio::test]
async fn ollamas_cloud_is_asked_for_json_in_the_prompt() {
    let server = Server::start(|_| refusal(418, "only the request matters")).await;
    let model = ModelConfig::new("ollama:m:120b-cloud").base_url(&server.url).connect().unwrap();
    call(&model, &ask_for("Go", object(json!({})))).await.unwrap_err();
    let body = &server.bodies()[0];
    assert!(
        body["format"].is_null() && body.to_string().contains("JSON Schema") && !model.has_price(),
        "{body}"
    );
}
