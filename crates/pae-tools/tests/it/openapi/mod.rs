//! Tools from OpenAPI documents, against a stand-in service on loopback.

mod conformance;
mod documents;
mod replies;
mod requests;

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    http::{HeaderMap, Method, Response, Uri},
};
use serde_json::{Value, json};

use crate::kit::{self, Kit};

/// A service that records each request, and gives the replies that were queued, and then `{}`.
#[derive(Clone, Default)]
struct StandIn(Arc<Mutex<Traffic>>);

#[derive(Default)]
struct Traffic {
    replies: VecDeque<Response<Body>>,
    requests: Vec<Request>,
}

#[derive(Clone, Debug)]
struct Request {
    /// `GET /path?query`
    line: String,
    headers: HeaderMap,
    body: String,
}

impl StandIn {
    /// The service, and its address.
    async fn start() -> (Self, String) {
        let service = Self::default();
        let traffic = service.0.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let mut traffic = traffic.lock().unwrap();
            traffic.requests.push(Request { line: format!("{method} {uri}"), headers, body });
            traffic.replies.pop_front().unwrap_or_else(|| response(200, &[JSON], "{}"))
        };
        let port = kit::serve(Router::new().fallback(answer)).await;
        (service, format!("http://127.0.0.1:{port}"))
    }

    fn reply(&self, status: u16, headers: &[(&str, &str)], body: impl Into<Body>) {
        self.0.lock().unwrap().replies.push_back(response(status, headers, body));
    }

    fn requests(&self) -> Vec<Request> {
        self.0.lock().unwrap().requests.clone()
    }

    fn last(&self) -> Request {
        self.requests().pop().expect("no request was made")
    }
}

const JSON: (&str, &str) = ("content-type", "application/json");

fn response(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Response<Body> {
    let builder = Response::builder().status(status);
    headers
        .iter()
        .fold(builder, |builder, (name, value)| builder.header(*name, *value))
        .body(body.into())
        .unwrap()
}

/// The tools of `document`, with no prefix, and the service that they call. `settings` are more keys of the table.
async fn api(document: &str, settings: &str) -> (Kit, StandIn) {
    let (service, url) = StandIn::start().await;
    let config = format!("[api.shop]\nspec = 'spec'\nbase_url = '{url}'\nprefix = ''\n{settings}");
    (Kit::new(&[("spec", document)], &config).await, service)
}

const SHOP: &str = include_str!("../../fixtures/shop.yaml");

fn one_step(tool: &str, params: Value) -> Value {
    json!({"steps": [{"id": "a", "tool": tool, "params": params}]})
}
