//! The limits on bodies, runs and streams.

use serde_json::{Value, json};

use crate::support::{World, payment, until};

#[tokio::test]
async fn a_large_body_is_refused_with_or_without_its_length() {
    let world = World::new();
    let server = world.serve(json!({"max_body_kib": 1})).await;
    let body = json!({"goal": "x".repeat(2000)});
    server.call("ops", "POST /v1/runs", body.clone(), 413).await;
    let chunked =
        reqwest::Body::wrap_stream(futures::stream::iter([Ok::<_, std::io::Error>(body.to_string())]));
    assert_eq!(server.request("ops", "POST /v1/runs").body(chunked).send().await.unwrap().status(), 413);
}

#[tokio::test]
async fn only_runs_at_work_count_and_an_answered_one_waits_its_turn() {
    let world = World::new();
    let server = world.serve(json!({"max_runs": 1})).await;
    server.run("waits", payment(json!({}))).await;
    let held = json!({"plan": [{"id": "a", "tool": "read", "params": {"hold": true}}]});
    server.call("ops", "POST /v1/runs", held.clone(), 201).await;
    server.call("ops", "POST /v1/runs", held, 429).await;
    server.approve("waits", "q1").await;
    assert!(world.paid().is_empty());
    world.release();
    assert_eq!(server.get("/v1/runs/waits?wait=60").await["status"], "completed");
}

#[tokio::test]
async fn a_stream_that_is_not_read_holds_its_place_but_not_its_run() {
    let world = World::new();
    let server = world.serve(json!({"max_streams": 1})).await;
    let steps = json!([
        {"id": "p", "tool": "pay"},
        {"id": "big", "tool": "read", "depends_on": ["p"], "for_each": Vec::from_iter(0..30), "params": {"text": "x".repeat(200_000)}},
    ]);
    server.run("r", steps).await;
    let unread = server.request("ops", "GET /v1/runs/r/events").send().await.unwrap();
    server.call("ops", "GET /v1/runs/r/events", Value::Null, 429).await;
    server.approve("r", "q1").await;
    until(async || server.get("/v1/runs").await["runs"][0]["status"] == "completed").await;
    drop(unread);
    until(async || {
        server.request("ops", "GET /v1/runs/r/events?after=999").send().await.unwrap().status() == 200
    })
    .await;
}
