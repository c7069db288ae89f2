//! The webhook, against a receiver that fails once.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::http::{HeaderMap, StatusCode};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::support::{World, payment};

#[tokio::test]
async fn messages_are_signed_and_tried_again_under_the_same_id() {
    let ((sender, mut received), failed) =
        (tokio::sync::mpsc::unbounded_channel(), Arc::new(AtomicBool::new(false)));
    let receive = move |headers: HeaderMap, body: String| async move {
        sender.send((headers, body)).unwrap();
        if failed.swap(true, Ordering::Relaxed) { StatusCode::OK } else { StatusCode::BAD_GATEWAY }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/", axum::routing::post(receive))).into_future(),
    );
    let mut next = async || {
        let (headers, body) = received.recv().await.unwrap();
        let header = |name: &str| headers[format!("webhook-{name}")].to_str().unwrap().to_owned();
        let mut key = Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap();
        key.update(format!("{}.{}.{body}", header("id"), header("timestamp")).as_bytes());
        key.verify_slice(&BASE64_STANDARD.decode(&header("signature")["v1,".len()..]).unwrap()).unwrap();
        (header("id"), serde_json::from_str::<Value>(&body).unwrap())
    };

    let world = World::new();
    // The tests' variables hold their own names.
    let server = world.serve(json!({"webhook": {"url": url, "secret_env": "whsec_a2V5"}})).await;
    server.run("r", payment(json!({"account": "private"}))).await;
    let first = next().await;
    assert_eq!(next().await, first);
    assert_eq!(first.1["type"], "run.needs_person");
    assert_eq!(
        first.1["data"]["requests"],
        json!([{"id": "q1", "kind": "approval", "step": "p", "tool": "pay"}])
    );
    server.approve("r", "q1").await;
    let (_, ended) = next().await;
    assert_eq!((&ended["type"], &ended["data"]["status"]), (&json!("run.ended"), &json!("completed")));
}
