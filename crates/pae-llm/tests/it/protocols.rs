//! What each adapter sends, and what it makes of good replies.

use axum::response::Response;
use pae_core::{FinishReason, Message, ModelRequest};
use serde_json::{Value, json};

use crate::{
    ask, ask_for, call, next_turn, object, offer,
    server::{Server, completion, sent, sse},
};

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn with_tool(name: &str) -> ModelRequest {
    let mut request = ask("Weather?");
    request.messages.insert(0, Message::System("Be brief.".into()));
    request.tools = vec![offer(name, object(json!({"city": {"type": "string"}, "meta": true})))];
    request
}

/// Makes a call that must come back as one to `weather`, answers it, and gives the second request's body.
async fn round_trip(provider: &str, stream: String) -> Value {
    let server = Server::trickling(stream).await;
    let (model, request) = (server.model(provider), with_tool("weather"));
    let reply = call(&model, &request).await.unwrap();
    assert_eq!((reply.finish, reply.reasoning.as_str()), (FinishReason::ToolCalls, "Hm."));
    assert_eq!(
        (reply.tool_calls[0].name.as_str(), &reply.tool_calls[0].params),
        ("weather", &json!({"city": "杭州"}))
    );
    // A new model, as after a resume.
    call(&server.model(provider), &next_turn(&request, &reply)).await.unwrap();
    server.bodies().pop().unwrap()
}

#[tokio::test]
async fn every_protocol_keeps_split_characters_and_ignores_what_it_does_not_know() {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}});
    let choice = json!({"delta": {"content": "杭州", "mood": 1}, "finish_reason": "novel"});
    let gemini = json!({
        "candidates": [{"content": {"parts": [{"text": "杭州"}, {"novel": {}}]}, "finishReason": "NOVEL"}],
        "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 1, "thoughtsTokenCount": 1},
    });
    let anthropic = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 1, "cache_read_input_tokens": 2}}}),
        json!({"type": "novel"}),
        json!({"type": "content_block_delta", "delta": {"text": "杭州"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "novel"}, "usage": {"output_tokens": 2}}),
    ];
    let done = json!({"done": true, "done_reason": "novel", "prompt_eval_count": 3, "eval_count": 2});
    for (provider, body) in [
        ("openai", format!("\u{feff}: hello\n\n{}data: [DONE]", sse(&[json!({"choices": [choice]}), usage]))),
        ("gemini", sse(std::slice::from_ref(&gemini)).replace('\n', "\r\n")),
        ("gemini", format!("\n\n{:#}", json!([gemini]))),
        ("anthropic", sse(&anthropic)),
        ("ollama", format!("{}\n{done}", json!({"message": {"content": "杭州"}}))),
    ] {
        let reply = call(&Server::trickling(body).await.model(provider), &ask("Where?")).await.unwrap();
        assert_eq!((reply.text.as_str(), reply.finish), ("杭州", FinishReason::Unknown), "{provider}");
        assert_eq!((reply.tokens.input, reply.tokens.output), (3, 2), "{provider}");
        assert!(reply.warnings[0].to_lowercase().contains("unknown reason `novel`"), "{provider}");
    }
}

#[tokio::test]
async fn openai_state_goes_back_with_the_next_turn() {
    let detail = |text: &str, signature: &str| json!([{"type": "t", "index": 0, "text": text, "signature": signature}]);
    let first =
        json!({"index": 0, "id": "c1", "function": {"name": "weather"}, "extra_content": {"sig": "g"}});
    let stream = sse(&[
        delta(json!({"reasoning_content": "H", "reasoning_details": detail("H", "")})),
        delta(json!({"reasoning_content": "m.", "reasoning_details": detail("m.", "s")})),
        delta(json!({"tool_calls": [first]})),
        delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": "{\"city\":"}}]})),
        delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": "\"杭州\"}"}}]})),
    ]);
    let body = round_trip("openai", stream + "data: [DONE]\n\n").await;
    let function = json!({"name": "weather", "arguments": "{\"city\":\"杭州\"}"});
    let assistant = json!({
        "role": "assistant", "content": "", "reasoning_content": "Hm.", "reasoning_details": detail("Hm.", "s"),
        "tool_calls": [{"id": "c1", "type": "function", "function": function, "extra_content": {"sig": "g"}}],
    });
    assert_eq!(body["messages"][2], assistant);
    assert_eq!(body["messages"][3], json!({"role": "tool", "tool_call_id": "c1", "content": "sunny"}));
    assert_eq!(body["tools"][0]["function"]["parameters"]["properties"]["meta"], json!({}));
}

#[tokio::test]
async fn anthropic_state_goes_back_with_the_next_turn() {
    let start = |index: u8, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let more =
        |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let stream = sse(&[
        start(0, json!({"type": "thinking", "thinking": ""})),
        more(0, json!({"thinking": "Hm."})),
        more(0, json!({"signature": "s"})),
        start(1, json!({"type": "tool_use", "id": "c1", "name": "weather", "input": {}})),
        more(1, json!({"partial_json": "{\"city\":\"杭州\"}"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
    ]);
    let body = round_trip("anthropic", stream).await;
    let blocks = json!([
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "杭州"}},
    ]);
    assert_eq!((&body["system"], &body["messages"][1]["content"]), (&json!("Be brief."), &blocks));
    assert_eq!(body["messages"][2]["content"][0]["tool_use_id"], "c1");
}

#[tokio::test]
async fn anthropic_blocks_go_back_in_their_order() {
    let thinking = |text: &str| json!({"type": "thinking", "thinking": text, "signature": "s"});
    let blocks = json!([
        thinking("H"), {"type": "text", "text": "One moment."},
        {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "杭州"}},
        thinking("m."), {"type": "tool_use", "id": "c2", "name": "weather", "input": {}},
    ]);
    let body =
        round_trip("anthropic", json!({"content": blocks, "stop_reason": "tool_use"}).to_string()).await;
    assert_eq!((&body["messages"][1]["content"], &body["max_tokens"]), (&blocks, &json!(64_000)));
}

#[tokio::test]
async fn another_models_turns_are_made_acceptable() {
    let mut reply = pae_core::ModelReply::default();
    reply.tool_calls = vec![pae_core::ToolCall::new("c1", "weather", json!({}))];
    for (provider, place, expected) in [
        ("deepseek", "/messages/2/reasoning_content", json!("")),
        ("openai", "/messages/2/reasoning_content", Value::Null),
        ("gemini", "/contents/1/parts/0/thoughtSignature", json!("skip_thought_signature_validator")),
    ] {
        let body = sent(provider, |config| config, &next_turn(&with_tool("weather"), &reply)).await;
        assert_eq!(body.pointer(place).unwrap_or_default(), &expected, "{provider}");
    }
}

#[tokio::test]
async fn a_union_at_the_root_of_parameters_is_folded_into_one_object() {
    let text = json!({"type": "string"});
    let schema = json!({
        "properties": {"amount": {"type": "number"}}, "required": ["amount"],
        "oneOf": [{"$ref": "#/$defs/Card"}, {"allOf": [object(json!({"kind": {"const": "bank"}})), object(json!({"iban": text}))]}],
        "$defs": {"Card": object(json!({"kind": {"const": "card"}, "number": text}))},
    });
    let expected = json!({
        "type": "object", "$defs": schema["$defs"], "required": ["amount", "kind"],
        "properties": {
            "amount": {"type": "number"}, "kind": {"anyOf": [{"const": "card"}, {"const": "bank"}]},
            "number": text, "iban": text,
        },
        "description": r#"Give one of these sets of parameters: kind = "card", number; or kind = "bank", iban."#,
    });
    let mut request = ask("Pay");
    request.tools =
        vec![offer("pay", schema), offer("endless", json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]}))];
    for (provider, place) in [("openai", "/function/parameters"), ("anthropic", "/input_schema")] {
        let tools = &sent(provider, |config| config, &request).await["tools"];
        assert_eq!(tools[0].pointer(place), Some(&expected), "{provider}");
        assert_eq!(
            tools[1].pointer(place),
            Some(&json!({"type": "object", "properties": {}, "required": []}))
        );
    }
}

#[tokio::test]
async fn gemini_state_goes_back_with_the_next_turn() {
    let signed =
        json!({"functionCall": {"name": "weather", "args": {"city": "杭州"}}, "thoughtSignature": "s"});
    let unsigned = json!({"functionCall": {"name": "weather", "args": {}, "id": "g2"}});
    let parts = json!([{"text": "Hm.", "thought": true}, signed, unsigned]);
    let body = round_trip(
        "gemini",
        sse(&[json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})]),
    )
    .await;
    assert_eq!(body["contents"][1], json!({"role": "model", "parts": [signed, unsigned]}));
    let results = json!([
        {"functionResponse": {"name": "weather", "response": {"output": "sunny"}}},
        {"functionResponse": {"name": "weather", "response": {"output": "sunny"}, "id": "g2"}},
    ]);
    assert_eq!(body["contents"][2], json!({"role": "user", "parts": results}));
}

#[tokio::test]
async fn ollama_keeps_its_own_context_size_and_may_not_cut() {
    let calls = json!([{"function": {"name": "weather", "arguments": {"city": "杭州"}}}]);
    let line =
        json!({"message": {"thinking": "Hm.", "tool_calls": calls}, "done": true, "done_reason": "stop"});
    let body = round_trip("ollama", line.to_string()).await;
    assert_eq!((&body["options"]["num_ctx"], &body["truncate"]), (&Value::Null, &json!(false)));
    assert_eq!(body["messages"][2]["thinking"], "Hm.");
    assert_eq!(body["messages"][3]["tool_name"], "weather");
}

#[tokio::test]
async fn awkward_tool_names_are_mapped_and_mapped_back() {
    let server = Server::start(|seen| {
        let tools = seen.body["tools"].as_array().unwrap().iter();
        // Every call is numbered 0 and has the same id, as some servers have it.
        let calls: Vec<_> =
            tools.map(|tool| json!({"id": "", "index": 0, "function": tool["function"]})).collect();
        Response::new(json!({"choices": [{"message": {"tool_calls": calls}}]}).to_string().into())
    })
    .await;
    let names = ["files.read", "files/read", "files_read", "查天气", "9lives", &"x".repeat(80)];
    let mut request = ask("Go");
    request.tools = names.map(|name| offer(name, json!(true))).into();
    let reply = call(&server.model("openai"), &request).await.unwrap();
    assert_eq!(reply.tool_calls.iter().map(|call| &call.name).collect::<Vec<_>>(), names);
    assert_ne!(reply.tool_calls[0].id, reply.tool_calls[1].id);

    call(&server.model("openai"), &next_turn(&request, &reply)).await.unwrap();
    let body = &server.bodies()[1];
    for index in 0..names.len() {
        let name = body["tools"][index]["function"]["name"].as_str().unwrap();
        assert!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name}");
        assert_eq!(body["messages"][1]["tool_calls"][index]["function"]["name"], name);
    }
}

#[tokio::test]
async fn each_provider_gets_its_strongest_output_mode() {
    let closed = object(json!({"z": {"type": "integer", "minimum": 1}, "a": {"type": "string"}}));
    let open = object(json!({"params": {"type": "object"}}));
    for (provider, schema, place, expected, in_prompt) in [
        ("openai", &closed, "/response_format/json_schema/strict", json!(true), false),
        ("openai", &open, "/response_format/json_schema/strict", Value::Null, false),
        (
            "llamacpp",
            &open,
            "/response_format/json_schema/schema/properties/params/additionalProperties",
            json!(true),
            false,
        ),
        ("deepseek", &closed, "/response_format/type", json!("json_object"), true),
        ("qwen", &json!({"type": "array"}), "/response_format", Value::Null, true),
        (
            "anthropic",
            &closed,
            "/output_config/format/schema/properties/z/description",
            json!("(minimum: 1)"),
            false,
        ),
        ("anthropic", &open, "/output_config", Value::Null, true),
        ("gemini", &closed, "/generationConfig/responseJsonSchema", closed.clone(), false),
        ("ollama", &closed, "/format", closed.clone(), false),
    ] {
        let server = Server::start(|_| completion("")).await;
        // Only the request matters here.
        let _ = call(&server.model(provider), &ask_for("Go", schema.clone())).await;
        let body = &server.bodies()[0];
        // As text, so that the order of properties counts.
        assert_eq!(body.pointer(place).unwrap_or_default().to_string(), expected.to_string(), "{provider}");
        assert_eq!(body.to_string().contains("JSON Schema"), in_prompt, "{provider}");
    }
}

#[tokio::test]
async fn settings_reach_the_request() {
    let server = Server::start(|_| completion("ok")).await;
    let config = server.config("qwen").max_tokens(7).extra("enable_thinking", false);
    let config = config.extra("stream_options", json!({"include_usage": null, "other": 1}));
    call(&config.connect().unwrap(), &ask("Go")).await.unwrap();
    let expected = json!({
        "model": "m", "messages": [{"role": "user", "content": "Go"}], "stream": true,
        "stream_options": {"other": 1}, "max_tokens": 7, "enable_thinking": false,
    });
    assert_eq!(server.bodies(), [expected]);
    assert_eq!(server.seen()[0].uri, "/chat/completions");
}

#[tokio::test]
async fn only_the_real_plan_counts_after_a_bare_closing_tag() {
    let server = Server::start(|_| completion("{\"steps\":[1]}\n</think>\n{\"steps\":[\"</think>\"]}")).await;
    let reply = server.model("openai").complete(&ask("Plan"), &mut |_| {}).await.unwrap();
    assert_eq!(
        (reply.reasoning.as_str(), reply.text.as_str()),
        ("{\"steps\":[1]}", "{\"steps\":[\"</think>\"]}")
    );
}

#[tokio::test]
async fn a_cut_off_call_is_never_completed() {
    for written in ["", "{\"path\":\"out/cache"] {
        let calls = json!([{"id": "c", "function": {"name": "remove", "arguments": written}}]);
        let body = json!({"choices": [{"message": {"tool_calls": calls}, "finish_reason": "length"}]});
        let reply =
            call(&Server::trickling(body.to_string()).await.model("openai"), &ask("Go")).await.unwrap();
        assert_eq!((reply.finish, &reply.tool_calls[0].params), (FinishReason::Length, &json!(written)));
    }
}

#[tokio::test]
async fn a_prompt_cut_in_silence_gives_a_warning() {
    let body = json!({"choices": [{"message": {"content": "ok"}}], "usage": {"prompt_tokens": 2050}});
    let model = Server::trickling(body.to_string()).await.model("openai");
    let cut = call(&model, &ask(&"some words. ".repeat(5000))).await.unwrap();
    assert!(cut.warnings[0].contains("context size of about 2050"), "{:?}", cut.warnings);
    for whole in ["some words. ".repeat(1000), " ".repeat(60_000)] {
        assert!(call(&model, &ask(&whole)).await.unwrap().warnings.is_empty());
    }
}
