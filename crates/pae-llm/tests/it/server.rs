//! A stand-in for a provider, on loopback.

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, Uri},
    response::Response,
};
use futures::{StreamExt, stream};
use pae_core::{Model, ModelRequest};
use pae_llm::ModelConfig;
use serde_json::{Value, json};

pub(crate) struct Server {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

impl Server {
    pub(crate) async fn start(respond: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let (seen, respond) = (Arc::<Mutex<Vec<Seen>>>::default(), Arc::new(respond));
        let record = Arc::clone(&seen);
        let app = Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let seen = Seen { uri, headers, body: serde_json::from_slice(&body).unwrap_or_default() };
            record.lock().unwrap().push(seen.clone());
            respond(&seen)
        });
        Self { url: serve(app).await, seen }
    }

    /// Sends `body` to everyone, a byte at a time.
    pub(crate) async fn trickling(body: String) -> Self {
        Self::start(move |_| Response::new(in_pieces(&body, 1))).await
    }

    pub(crate) fn config(&self, provider: &str) -> ModelConfig {
        ModelConfig::new(format!("{provider}:m")).base_url(&self.url)
    }

    pub(crate) fn model(&self, provider: &str) -> Arc<dyn Model> {
        self.config(provider).connect().unwrap()
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn bodies(&self) -> Vec<Value> {
        self.seen().into_iter().map(|seen| seen.body).collect()
    }
}

/// Serves until the test's runtime ends, and gives the URL.
pub(crate) async fn serve(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

/// Each piece is an HTTP chunk, and so reaches the adapter on its own.
pub(crate) fn in_pieces(body: &str, size: usize) -> Body {
    let pieces: Vec<_> = body.as_bytes().chunks(size).map(<[u8]>::to_vec).collect();
    Body::from_stream(stream::iter(pieces).map(Ok::<_, io::Error>))
}

pub(crate) fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// A whole reply in OpenAI's protocol.
pub(crate) fn completion(text: &str) -> Response {
    let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
    Response::new(json!({"choices": [choice]}).to_string().into())
}

pub(crate) fn refusal(status: u16, message: &str) -> Response {
    Response::builder()
        .status(status)
        .body(json!({"error": {"message": message}}).to_string().into())
        .unwrap()
}

/// The body that `request` is sent as.
pub(crate) async fn sent(
    provider: &str,
    adjust: impl FnOnce(ModelConfig) -> ModelConfig,
    request: &ModelRequest,
) -> Value {
    let server = Server::start(|_| refusal(418, "only the request matters")).await;
    let model = adjust(server.config(provider)).connect().unwrap();
    model.complete(request, &mut |_| {}).await.unwrap_err();
    server.bodies().remove(0)
}
