//! What is given up when a server refuses part of a request.

use pae_core::{FinishReason, Message, ModelErrorKind};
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
