//! OpenAI's Responses protocol.

use axum::response::Response;
use pae_core::{FinishReason, ModelError, ModelErrorKind, ModelReply};
use pae_llm::{ModelConfig, OpenAiApi};
use serde_json::{Value, json};

use crate::{
    ask, ask_for, call, next_turn, object, offer,
    server::{Server, refusal, sent, sse},
};

fn responses(config: ModelConfig) -> ModelConfig {
    config.api(OpenAiApi::Responses)
}

fn message(text: &str) -> Value {
    let part = json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []});
    json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part], "phase": "commentary"})
}

async fn reply_to(body: String) -> Result<ModelReply, ModelError> {
    let server = Server::trickling(body).await;
    call(&responses(server.config("openai")).connect().unwrap(), &ask("Go")).await
}

#[tokio::test]
async fn reasoning_goes_back_with_the_next_turn_whether_it_was_streamed_or_not() {
    let output = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": "e"}),
        message("Looking."),
        json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "weather", "arguments": "{\"city\":\"杭州\"}"}),
    ];
    let usage = json!({
        "input_tokens": 9, "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 2},
        "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 3},
    });
    let whole = json!({"id": "resp_1", "model": "m-1", "status": "completed", "error": null, "output": output, "usage": usage});
    let done = |index: usize| json!({"type": "response.output_item.done", "item": output[index]});
    let stream = sse(&[
        json!({"type": "response.created", "response": {"status": "in_progress", "output": []}}),
        json!({"type": "response.reasoning_summary_text.delta", "delta": "Hm."}),
        done(0),
        json!({"type": "response.output_text.delta", "delta": "Looking."}),
        done(1),
        json!({"type": "response.function_call_arguments.delta", "delta": "{\"city\""}),
        done(2),
        json!({"type": "response.completed", "response": whole}),
    ]);
    for body in [stream, whole.to_string()] {
        let server = Server::trickling(body).await;
        let model = responses(server.config("openai")).connect().unwrap();
        let mut request = ask("Weather?");
        request.tools = vec![offer("weather", object(json!({"city": {"type": "string"}})))];
        let reply = call(&model, &request).await.unwrap();
        assert_eq!(
            (reply.finish, &*reply.reasoning, &*reply.text),
            (FinishReason::ToolCalls, "Hm.", "Looking.")
        );
        assert_eq!(
            json!(reply.tokens),
            json!({"input": 9, "output": 5, "cached": 4, "cache_write": 2, "reasoning": 3})
        );
        assert_eq!((reply.id.as_deref(), reply.model.as_deref()), (Some("resp_1"), Some("m-1")));

        call(&model, &next_turn(&request, &reply)).await.unwrap();
        let seen = server.seen().remove(1);
        let result = json!({"type": "function_call_output", "call_id": "c1", "output": "sunny"});
        assert_eq!(seen.body["input"].as_array().unwrap()[1..], [&output[..], &[result]].concat());
        assert_eq!((&seen.body["store"], &seen.body["tools"][0]["strict"]), (&json!(false), &json!(false)));
        assert_eq!(
            (seen.uri.path(), &seen.body["include"]),
            ("/responses", &json!(["reasoning.encrypted_content"]))
        );
    }
}

#[tokio::test]
async fn only_a_completed_response_is_a_whole_answer() {
    let piece = json!({"type": "response.output_text.delta", "delta": "Half"});
    let incomplete = |reason: &str| json!({"type": "response.incomplete", "response": {"status": "incomplete", "incomplete_details": {"reason": reason}}});
    let failed = json!({"status": "failed", "error": {"code": "server_error", "message": "oops"}});
    for (last, expected) in [
        (incomplete("max_output_tokens"), Ok(FinishReason::Length)),
        (incomplete("content_filter"), Ok(FinishReason::Refused)),
        (incomplete("reasoning_deadline_exceeded"), Err(ModelErrorKind::Transient)),
        (json!({"type": "response.failed", "response": failed}), Err(ModelErrorKind::Transient)),
        (
            json!({"type": "error", "code": "rate_limit_exceeded", "message": "slow"}),
            Err(ModelErrorKind::RateLimited),
        ),
        (piece.clone(), Err(ModelErrorKind::Transient)),
    ] {
        let outcome = reply_to(sse(&[piece.clone(), last.clone()])).await;
        assert_eq!(outcome.map(|reply| reply.finish).map_err(|error| error.kind()), expected, "{last}");
    }
}

#[tokio::test]
async fn extra_fields_of_chat_completions_move_to_their_new_places() {
    let adjust = |config| {
        responses(config)
            .extra("reasoning_effort", "low")
            .extra("verbosity", "low")
            .extra("max_completion_tokens", 99)
            .extra("user", "u")
    };
    let body = sent("openai", adjust, &ask_for("Go", object(json!({})))).await;
    let schema = json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
    let expected = json!({
        "model": "m", "input": [{"type": "message", "role": "user", "content": "Go"}], "stream": true, "store": false,
        "text": {"format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": true}, "verbosity": "low"},
        "reasoning": {"effort": "low"}, "max_output_tokens": 99, "user": "u",
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn a_server_that_points_to_responses_is_followed_unless_the_user_chose_chat() {
    let server = Server::start(|seen| match seen.uri.path() {
        "/responses" => {
            Response::new(json!({"status": "completed", "output": [message("ok")]}).to_string().into())
        }
        _ => refusal(
            400,
            "Function tools are not supported in /v1/chat/completions. Please use /v1/responses instead.",
        ),
    })
    .await;
    let model = server.model("openai");
    for _ in 0..2 {
        assert_eq!(call(&model, &ask("Go")).await.unwrap().text, "ok");
    }
    assert_eq!(server.seen().len(), 3);
    let chat = server.config("openai").api(OpenAiApi::Chat).connect().unwrap();
    assert!(call(&chat, &ask("Go")).await.unwrap_err().to_string().contains("api = \"responses\""));
}
