//! Streamable HTTP, against the stand-in on loopback.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use pae_core::ToolErrorKind::{NothingHappened, Refused, Unknown, UnusableResult};
use serde_json::{Value, json};

use super::{stand_in, text};
use crate::kit::{self, Kit, assert_refused, serve};

#[derive(Default)]
struct Site {
    modern: bool,
    wants_keys: bool,
    /// Raising it expires the clients' sessions.
    session: u32,
    calls: usize,
}

type Shared = Arc<Mutex<Site>>;

/// A call's `http` argument chooses a fault.
async fn handle(State(site): State<Shared>, headers: HeaderMap, Json(message): Json<Value>) -> Response {
    let mut site = site.lock().unwrap();
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap());
    let session = site.session.to_string();
    if site.wants_keys
        && (header("authorization"), header("x-team")) != (Some("Bearer tok-12345678"), Some("blue"))
    {
        return StatusCode::UNAUTHORIZED.into_response();
    } else if header("mcp-session-id").is_some_and(|id| id != session) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let Some(reply) = stand_in::reply(&message, if site.modern { "modern" } else { "legacy" }) else {
        return StatusCode::ACCEPTED.into_response();
    };
    site.calls += usize::from(message["method"] == "tools/call");
    let stream = |body: String| ([("content-type", "text/event-stream")], body).into_response();
    match &message["params"]["arguments"]["http"] {
        Value::Number(status) => {
            (StatusCode::from_u16(status.as_u64().unwrap() as u16).unwrap(), [("retry-after", "3")])
                .into_response()
        }
        fault if fault == "stream" => stream(format!("data: {reply}\n\n")),
        fault if fault == "nan" => ([("content-type", "application/json")], "{\"id\": NaN}").into_response(),
        fault if fault == "cut" => stream(": working\n\n".into()),
        _ if message["method"] == "initialize" => {
            ([("mcp-session-id", session)], Json(reply)).into_response()
        }
        _ => Json(reply).into_response(),
    }
}

async fn start(site: Site) -> (Shared, String) {
    let site = Arc::new(Mutex::new(site));
    let port = serve(Router::new().route("/mcp", post(handle)).with_state(site.clone())).await;
    (site, format!("[mcp.s]\nurl = 'http://127.0.0.1:{port}/mcp'\n"))
}

fn say(http: impl Into<Value>) -> Value {
    json!({"content": [text("hi")], "http": http.into()})
}

#[tokio::test]
async fn each_fault_says_what_became_of_the_call() {
    for modern in [false, true] {
        let (site, table) = start(Site { modern, ..Site::default() }).await;
        let kit = Kit::new(&[], &table).await;
        assert_eq!(kit.ok("s_say", say("json")).await, "hi");
        assert_eq!(kit.ok("s_say", say("stream")).await, "hi");
        kit.fails("s_say", say("cut"), Unknown, "lost").await;
        kit.fails("s_say", say("nan"), UnusableResult, "cannot be read").await;
        kit.fails("s_say", say(502), Unknown, "502").await;
        kit.fails("s_say", say(403), Refused, "token_env").await;
        let busy = kit.call("s_say", say(429)).await.unwrap_err();
        assert_eq!((busy.kind(), busy.retry_after()), (NothingHappened, Some(Duration::from_secs(3))));

        site.lock().unwrap().session += 1;
        assert_eq!(kit.ok("s_say", say("json")).await, "hi");
        assert_eq!(site.lock().unwrap().calls, 8, "no call is sent twice");
    }
}

#[tokio::test]
async fn keys_come_from_the_environment_and_are_never_shown() {
    if kit::reran_with(&[("MCP_TOKEN", "tok-12345678"), ("TEAM", "blue")]).await {
        return;
    }
    let (_, table) = start(Site { wants_keys: true, ..Site::default() }).await;
    let kit =
        Kit::new(&[], &format!("{table}token_env = 'MCP_TOKEN'\nheaders_env = {{ X-Team = 'TEAM' }}")).await;
    assert_eq!(kit.ok("s_say", json!({"content": [text("got tok-12345678")]})).await, "got [redacted]");

    let (_socket, closed) = kit::closed_port();
    let cases = [
        (&*table, "HTTP 401: it wants a valid key"),
        (&format!("{table}token_env = 'PAE_TEST_UNSET'"), "PAE_TEST_UNSET is not set"),
        (&table.replace("/mcp'", "/other'"), "HTTP 404: check its `url`"),
        (&format!("[mcp.s]\nurl = 'http://127.0.0.1:{closed}/'"), "cannot connect"),
    ];
    assert_refused(&[], &cases).await;
}
