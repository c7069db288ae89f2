//! Errors: their kinds, their messages, and what they must not hold.

use std::{
    io,
    time::{Duration, SystemTime},
};

use axum::{body::Body, response::Response};
use futures::{StreamExt, stream};
use pae_core::{FinishReason, ModelError, ModelErrorKind::*};
use pae_llm::ModelConfig;
use serde_json::json;

use crate::{
    ask, ask_for, call, object,
    server::{Server, refusal, sse},
};

/// The error for this response, which must have been asked for only once.
async fn error_for(status: u16, headers: &[(&'static str, &str)], body: &str) -> ModelError {
    let headers: Vec<_> = headers.iter().map(|&(name, value)| (name, value.to_owned())).collect();
    let body = body.to_owned();
    let server = Server::start(move |_| {
        let response =
            headers.iter().fold(Response::builder(), |response, (name, value)| response.header(*name, value));
        response.status(status).body(body.clone().into()).unwrap()
    })
    .await;
    let error = call(&server.model("openai"), &ask_for("Go", object(json!({})))).await.unwrap_err();
    assert_eq!(server.seen().len(), 1);
    error
}

#[tokio::test]
async fn errors_are_typed_by_remedy() {
    let text = sse(&[json!({"choices": [{"delta": {"content": "Half"}}]})]);
    for (status, body, kind, says) in [
        (429, r#"{"error":{"message":"slow down"}}"#, RateLimited, "HTTP 429: slow down"),
        (429, r#"{"error":{"message":"pay","type":"insufficient_quota"}}"#, Quota, "pay"),
        (429, r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#, Quota, "spend"),
        (402, r#"{"error":"no credit"}"#, Quota, "no credit"),
        (401, r#"{"detail":"who?"}"#, Auth, "_API_KEY"),
        (400, r#"{"message":"over the maximum context length"}"#, TooLarge, "context length"),
        (400, r#"{"error":{"message":"no"}}"#, Invalid, "openai:m: HTTP 400: no"),
        (404, "", Invalid, "/chat/completions"),
        (502, "<html>oops</html>", Transient, "Bad Gateway"),
        (200, "<html>Sign in</html>", Invalid, "check the base URL"),
        (200, r#"{"error":{"message":"busy","code":503}}"#, Transient, "busy"),
        (
            200,
            &format!("{text}data: {}\n\n", json!({"error": {"type": "rate_limit_error"}})),
            RateLimited,
            "rate",
        ),
        (200, &format!("{text}event: error\ndata: overloaded\n\n"), Transient, "overloaded"),
        (
            200,
            r#"{"choices":[{"message":{},"finish_reason":"insufficient_system_resource"}]}"#,
            Transient,
            "broke off",
        ),
        (200, &text, Transient, "cut off"),
        (200, &text[..20], Transient, "cut off"),
        (200, r#"{"choices":[{"mess"#, Transient, "cut off"),
        (200, "", Transient, "cut off"),
    ] {
        let error = error_for(status, &[], body).await;
        assert!(error.kind() == kind && error.to_string().contains(says), "{body}: {error:?}");
    }
}

#[tokio::test]
async fn the_wait_that_a_provider_asks_for_is_passed_on() {
    let wait = async |headers: &[(&'static str, &str)]| error_for(429, headers, "").await.retry_after();
    assert_eq!(wait(&[("retry-after", "1"), ("retry-after-ms", "0")]).await, Some(Duration::from_secs(1)));
    assert_eq!(wait(&[("retry-after-ms", "250")]).await, Some(Duration::from_millis(250)));
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    assert!(matches!(wait(&[("retry-after", &date)]).await.unwrap().as_secs(), 3500..=3600));
    for nonsense in ["-1", "NaN", "1e99", "soon"] {
        assert_eq!(wait(&[("retry-after", nonsense)]).await, None);
    }
    assert!(!error_for(500, &[("x-should-retry", "false")], "").await.is_retryable());
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    assert_eq!(error_for(307, &[("location", "/elsewhere")], "").await.kind(), Invalid);
}

#[tokio::test]
async fn keep_alives_and_empty_deltas_do_not_hide_a_stall() {
    for (provider, beat) in [
        ("anthropic", ": waiting\n\nevent: ping\ndata: {}\n\n"),
        ("openai", "data: {\"choices\":[{\"delta\":{\"content\":\"\"}}]}\n\n"),
    ] {
        let server = Server::start(move |_| {
            Response::new(Body::from_stream(stream::repeat(beat).then(async |beat| {
                tokio::time::sleep(Duration::from_millis(5)).await;
                Ok::<_, io::Error>(beat)
            })))
        })
        .await;
        let model = server.config(provider).stall_timeout(Duration::from_millis(100)).connect().unwrap();
        let error = call(&model, &ask("Go")).await.unwrap_err();
        assert!(error.kind() == Transient && error.to_string().contains("stalled"), "{error}");
    }
}

#[tokio::test]
async fn a_reply_that_the_provider_gave_up_is_no_answer() {
    let gemini = |reason: &str| {
        (
            "gemini",
            json!({"candidates": [{"content": {"parts": [{"text": "1234"}]}, "finishReason": reason}]}),
        )
    };
    for (provider, body) in [
        gemini("MALFORMED_RESPONSE"),
        gemini("MISSING_THOUGHT_SIGNATURE"),
        gemini("OTHER"),
        ("anthropic", json!({"content": [], "stop_reason": "schema_enforcement_failed"})),
    ] {
        let error =
            call(&Server::trickling(body.to_string()).await.model(provider), &ask("Go")).await.unwrap_err();
        assert!(error.is_retryable() && error.retry_time().is_none(), "{body}: {error:?}");
    }
    let escalated = Server::trickling(gemini("ESCALATION").1.to_string()).await;
    assert_eq!(call(&escalated.model("gemini"), &ask("Go")).await.unwrap().finish, FinishReason::Refused);
}

#[tokio::test]
async fn a_stream_without_a_finish_reason_is_tried_again_or_marked() {
    let server = Server::start(|seen| {
        let reason = seen.body.to_string().contains("Whole").then_some("stop");
        let event =
            json!({"choices": [{"delta": {"content": "The total is 1234"}, "finish_reason": reason}]});
        Response::new((sse(&[event]) + "data: [DONE]\n\n").into())
    })
    .await;
    let model = server.model("openai");
    assert!(call(&model, &ask("Cut")).await.unwrap_err().is_retryable());
    // So far, this may be a server that never gives a reason.
    assert!(call(&model, &ask("Cut")).await.unwrap().warnings[0].contains("may be cut off"));
    assert!(call(&model, &ask("Whole")).await.unwrap().warnings.is_empty());
    assert!(call(&model, &ask("Cut")).await.unwrap_err().is_retryable());
}

#[tokio::test]
async fn an_outage_is_worth_waiting_for_and_an_absent_local_server_is_not() {
    assert_eq!(error_for(503, &[], "").await.retry_time(), Some(Duration::from_secs(120)));
    // The port is bound, so nothing else can take it, and nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let absent = ModelConfig::new("ollama:m").base_url(format!("http://{}", socket.local_addr().unwrap()));
    let error = call(&absent.connect().unwrap(), &ask("Go")).await.unwrap_err();
    assert!(error.to_string().contains("cannot reach") && error.retry_time().is_none(), "{error:?}");
}

#[tokio::test]
async fn an_unknown_or_retired_model_gives_advice() {
    let server =
        Server::start(|seen| refusal(404, &format!("The model {} does not exist", seen.body["model"]))).await;
    for (spec, advice) in [
        ("openai:gpt-5-mini", pae_llm::EXAMPLE_MODEL),
        ("openai:gpt-5-2025-08-07", "successor, `openai:gpt-6.1-sol`"),
        ("openai:gpt-5-typo", "unknown, retired or closed to this key"),
        ("ollama:qwen", "ollama pull qwen"),
    ] {
        let model = ModelConfig::new(spec).base_url(&server.url).connect().unwrap();
        let error = call(&model, &ask("Go")).await.unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn a_key_in_the_wrong_place_is_not_printed() {
    let model = ModelConfig::new("ollama:m");
    for key in ["sk-proj-4fJ9abc", "AKIAIOSFODNN7EXAMPLE", "gsk_4fJ9abc"] {
        for config in [
            model.clone().api_key_env(key),
            model.clone().header_env("api-key", key),
            model.clone().header(format!("api-key: {key}"), ""),
            model.clone().api_key(format!("{key}\n{key}")),
        ] {
            let error = config.connect().err().unwrap();
            assert!(!format!("{error} {error:?} {config:?}").contains(key), "{error}");
        }
    }
}

#[tokio::test]
async fn an_endless_reply_is_refused() {
    for start in ["data: ", "{\"text\":\""] {
        let server = Server::start(move |_| {
            let pieces = stream::iter([start.to_owned()]).chain(stream::repeat("x".repeat(1 << 20)));
            Response::new(Body::from_stream(pieces.map(Ok::<_, io::Error>)))
        })
        .await;
        let error = call(&server.model("openai"), &ask("Go")).await.unwrap_err();
        assert!(error.kind() == Invalid && error.to_string().contains("limit of 64 MiB"), "{error}");
    }
}

#[tokio::test]
async fn keys_are_sent_and_never_shown() {
    // Cargo sets this variable, so the test need not change its own environment.
    let (variable, key) = ("CARGO_PKG_LICENSE", env!("CARGO_PKG_LICENSE"));
    for (provider, header) in
        [("openai", "authorization"), ("anthropic", "x-api-key"), ("gemini", "x-goog-api-key")]
    {
        let server =
            Server::start(move |seen| refusal(401, &format!("{:?} at {}", seen.headers[header], seen.uri)))
                .await;
        let config =
            server.config(provider).base_url(format!("{}?token=swordfish", server.url)).api_key_env(variable);
        let error = call(&config.connect().unwrap(), &ask("Go")).await.unwrap_err();
        assert!(server.seen()[0].headers[header].to_str().unwrap().ends_with(key));
        let shown = format!("{error:?} {config:?}");
        assert!(shown.contains(variable) && !shown.contains(key) && !shown.contains("swordfish"), "{shown}");
    }
}

#[tokio::test]
async fn a_lost_connection_names_the_server_without_its_password() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { drop(listener.accept().await) });
    let model =
        ModelConfig::new("openai:m").base_url(format!("http://me:swordfish@{address}/v1")).connect().unwrap();
    let error = call(&model, &ask("Go")).await.unwrap_err();
    let message = error.to_string();
    assert!(
        error.is_retryable() && message.contains(&address.to_string()) && !message.contains("swordfish"),
        "{message}"
    );
}

#[test]
fn bad_settings_say_what_to_write() {
    for (config, says) in [
        (ModelConfig::new("gpt-5"), "PROVIDER:MODEL"),
        (ModelConfig::new("llama3:8b"), "ollama"),
        (ModelConfig::new("ollama:"), "PROVIDER:MODEL"),
        (ModelConfig::new("ollama:m").context_tokens(0), "context_tokens must be at least 1"),
        (ModelConfig::new("ollama:m").api_key_env("PAE_NO_SUCH_KEY"), "PAE_NO_SUCH_KEY"),
    ] {
        let error = config.connect().err().unwrap().to_string();
        assert!(error.contains(says), "{error}");
    }
}
