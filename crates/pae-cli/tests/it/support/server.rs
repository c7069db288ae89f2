//! An OpenAI-compatible server on loopback that gives scripted replies in order.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

pub(crate) struct ScriptedServer {
    pub(crate) url: String,
    script: Arc<Mutex<Script>>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Script {
    replies: VecDeque<String>,
    requests: Vec<Value>,
    keys: Vec<String>,
}

impl ScriptedServer {
    /// Every reply costs 100 tokens in and 10 out. Past the last one it answers 401, and quotes the key back as some
    /// real servers do.
    pub(crate) fn start(replies: &[&str]) -> Self {
        let replies = replies.iter().map(|reply| (*reply).to_owned()).collect();
        let script = Arc::new(Mutex::new(Script { replies, ..Script::default() }));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        runtime.spawn(
            axum::serve(listener, Router::new().fallback(reply).with_state(script.clone())).into_future(),
        );
        Self { url, script, _runtime: runtime }
    }

    /// The top of a `pae.toml` that uses this server.
    pub(crate) fn config(&self) -> String {
        format!("model = \"openai:scripted\"\nbase_url = \"{}\"\n", self.url)
    }

    /// The bodies received so far.
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.script.lock().unwrap().requests.clone()
    }

    /// The `Authorization` header of each request.
    pub(crate) fn keys(&self) -> Vec<String> {
        self.script.lock().unwrap().keys.clone()
    }
}

async fn reply(
    State(script): State<Arc<Mutex<Script>>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let mut script = script.lock().unwrap();
    let key = headers.get(header::AUTHORIZATION).map_or("", |key| key.to_str().unwrap());
    script.requests.push(body);
    script.keys.push(key.into());
    let Some(text) = script.replies.pop_front() else {
        let error = json!({"error": {"message": format!("the script has no more replies for {key}")}});
        return (StatusCode::UNAUTHORIZED, Json(error)).into_response();
    };
    let pieces = text.split_inclusive(' ').map(|piece| json!({"choices": [{"delta": {"content": piece}}]}));
    let end = json!({
        "choices": [{"delta": {}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10},
    });
    let stream: String = pieces.chain([end]).map(|chunk| format!("data: {chunk}\n\n")).collect();
    ([(header::CONTENT_TYPE, "text/event-stream")], stream + "data: [DONE]\n\n").into_response()
}
