//! The life of a run: started, followed, answered, cancelled and carried over a restart.

use std::sync::Arc;

use pae_core::{Answer, PlanDraft};
use pae_exec::Job;
use serde_json::{Value, json};

use crate::support::{World, payment, until};

#[tokio::test]
async fn a_run_waits_is_answered_once_and_carries_on_by_itself() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    let new = json!({"run_id": "a/b c", "plan": "refund", "inputs": {"order": 7}});
    assert_eq!(server.call("ops", "POST /v1/runs?wait=60", new.clone(), 201).await["status"], "waiting");
    server.call("ops", "POST /v1/runs", new, 409).await;
    let stream = server.request("viewer", "GET /v1/runs/a%2Fb%20c/events").header("last-event-id", "2");
    let stream = stream.send().await.unwrap();
    let inbox = server.get("/v1/requests").await;
    assert_eq!(inbox["requests"][0]["run_id"], "a/b c");
    assert_eq!(inbox["requests"][0]["params"], json!({"order": 7, "amount": 5}));

    let answer = "POST /v1/runs/a%2Fb%20c/requests/q1";
    server.call("ops", answer, json!({"answer": "text", "text": "yes"}), 400).await;
    server.call("ops", answer, json!({"answer": "approve"}), 200).await;
    server.call("ops", answer, json!({"answer": "deny"}), 409).await;
    assert_eq!(server.get("/v1/runs/a%2Fb%20c?wait=60").await["answer"], 5);
    assert_eq!(world.paid().len(), 1);

    let text = stream.text().await.unwrap();
    let field = |name| text.lines().filter_map(move |line| line.strip_prefix(name)).collect::<Vec<_>>();
    let (ids, last) =
        (field("id: "), serde_json::from_str::<Value>(field("data: ").last().unwrap()).unwrap());
    assert!(ids.iter().map(|id| id.parse::<usize>().unwrap()).eq(3..ids.len() + 3), "{text}");
    assert_eq!(last["status"], "completed");

    until(async || {
        let metrics = server.request("viewer", "GET /metrics").send().await.unwrap().text().await.unwrap();
        assert!(!metrics.contains("acme") && !metrics.contains("b%20c"), "{metrics}");
        metrics.contains("pae_runs_ended_total{status=\"completed\"} 1")
            && metrics.contains("pae_runs_active 0")
    })
    .await;
}

#[tokio::test]
async fn a_bad_request_names_its_fault_and_starts_nothing() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    for (body, fault) in [
        (json!({}), "either"),
        (json!([]), "JSON object"),
        (json!({"goal": "pay"}), "needs a model"),
        (json!({"plan": "refnd"}), "\"refund\""),
        (json!({"plan": "refund"}), "order"),
        (json!({"plan": "refund", "inputs": {"order": 1, "amont": 2}}), "amont"),
        (json!({"plan": [{"id": "a", "tool": "reed"}]}), "reed"),
        (json!({"plan": payment(json!({})), "run_id": "\n"}), "run id"),
        (json!({"plan": payment(json!({})), "allow": ["pay"]}), "allow"),
    ] {
        let problem = server.call("ops", "POST /v1/runs", body, 400).await;
        assert!(problem["detail"].as_str().unwrap().contains(fault), "{problem}");
    }
    for query in ["/v1/runs?limit=0", "/v1/runs?status=late", "/v1/runs/r?wait=NaN", "/v1/requests?cursor=x"]
    {
        server.call("ops", &format!("GET {query}"), Value::Null, 400).await;
    }
    assert_eq!(server.get("/v1/runs").await, json!({"runs": [], "next": null}));
}

#[tokio::test]
async fn of_several_answers_one_that_is_refused_stops_no_other() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    server
        .run("r", json!([{"id": "p", "tool": "pay", "for_each": [1, 2, 3], "params": {"n": "${item}"}}]))
        .await;
    let line = "POST /v1/runs/r/requests";
    let slip =
        json!([{"request": "q1", "answer": "approve"}, {"request": "q2", "answer": "deny", "by": "x"}]);
    server.call("ops", line, json!({"answers": slip}), 400).await;
    server.call("ops", line, json!({"answers": []}), 400).await;

    server.call("ops", "POST /v1/runs/r/requests/q1", json!({"answer": "deny"}), 200).await;
    let answers = json!([
        {"request": "q1", "answer": "approve"},
        {"request": "q2", "answer": "approve", "params": {"n": 20}},
        {"request": "q9", "answer": "approve"},
        {"request": "q3", "answer": "deny", "reason": "too late"},
    ]);
    let reply = server.call("ops", line, json!({"answers": answers}), 200).await;
    assert_eq!(reply["recorded"], json!(["q2", "q3"]));
    assert_eq!([&reply["refused"][0]["status"], &reply["refused"][1]["status"]], [409, 404]);
    assert_eq!(server.get("/v1/runs/r?wait=60").await["status"], "partial");
    assert_eq!(world.paid(), [json!({"n": 20})]);
}

#[tokio::test]
async fn lists_come_in_pages() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    for id in ["a", "b", "c"] {
        server.run(id, payment(json!({}))).await;
    }
    for (list, expected) in [("runs", "cba"), ("requests", "abc")] {
        let first = server.get(&format!("/v1/{list}?limit=2")).await;
        let second =
            server.get(&format!("/v1/{list}?limit=2&cursor={}", first["next"].as_str().unwrap())).await;
        let items = [&first, &second].into_iter().flat_map(|page| page[list].as_array().unwrap());
        assert_eq!(items.map(|item| item["run_id"].as_str().unwrap()).collect::<String>(), expected);
        assert_eq!(second["next"], Value::Null);
    }
}

#[tokio::test]
async fn a_cancelled_run_resumes_only_when_told_to() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    server.run("r", payment(json!({}))).await;
    assert_eq!(server.call("ops", "POST /v1/runs/r/cancel", Value::Null, 200).await["status"], "cancelled");
    server.approve("r", "q1").await;
    assert_eq!(
        (&server.get("/v1/runs/r?wait=60").await["status"], world.paid().len()),
        (&json!("cancelled"), 0)
    );
    assert_eq!(
        server.call("ops", "POST /v1/runs/r/resume?wait=60", Value::Null, 200).await["status"],
        "completed"
    );
    server.call("ops", "POST /v1/runs/r/cancel", Value::Null, 409).await;

    let held = json!({"run_id": "held", "plan": [{"id": "a", "tool": "read", "params": {"hold": true}}]});
    server.call("ops", "POST /v1/runs", held, 201).await;
    for (command, status) in [("cancel", "cancelled"), ("resume", "executing")].repeat(5) {
        let line = format!("POST /v1/runs/held/{command}");
        assert_eq!(server.call("ops", &line, Value::Null, 200).await["status"], status);
    }
}

#[tokio::test]
async fn a_retry_keeps_what_was_finished_and_what_was_denied() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    let steps = json!([
        {"id": "paid", "tool": "pay", "params": {"n": 1}},
        {"id": "denied", "tool": "pay", "params": {"n": 2}},
        {"id": "down", "tool": "read", "params": {"fail": true}},
    ]);
    server.run("r", steps).await;
    let retry = "POST /v1/runs/r/retry?wait=60";
    server.call("ops", retry, Value::Null, 409).await;
    server.approve("r", "q1").await;
    server.call("ops", "POST /v1/runs/r/requests/q2", json!({"answer": "deny"}), 200).await;
    assert_eq!(server.get("/v1/runs/r?wait=60").await["progress"]["completed"], 1);

    world.release();
    server.call("ops", retry, json!({"from": "nowhere"}), 400).await;
    assert_eq!(server.call("ops", retry, Value::Null, 200).await["progress"]["completed"], 2);
    let again = server.call("runner", retry, json!({"from": "paid"}), 200).await;
    assert_eq!(again, json!({"run_id": "r", "status": "waiting"}));
    assert_eq!(world.paid(), [json!({"n": 1})]);
}

#[tokio::test]
async fn a_clients_plan_does_not_inherit_what_the_run_was_allowed() {
    let world = World::new();
    let server = world.serve_with(json!({}), |options| options.resumes = Arc::new(|_| true)).await;
    let plan = PlanDraft::from_value(payment(json!({"n": 1}))).unwrap();
    world.engine().scoped("acme").run(Job::plan(plan).id("r").allow("pay")).await.unwrap();
    let plan = json!([{"id": "more", "tool": "pay", "params": {"n": 1000}}]);
    let report = server.call("ops", "POST /v1/runs/r/retry?wait=60", json!({"plan": plan}), 200).await;
    assert_eq!(report["requests"][0]["step"], "more");
    assert_eq!(world.paid(), [json!({"n": 1})]);
}

#[tokio::test]
async fn a_follow_up_knows_the_earlier_run_if_its_user_may_see_that() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    let steps = json!([{"id": "a", "tool": "read", "params": {"n": 7}}]);
    server.run("first", json!({"steps": steps, "output": "${a.result.n}"})).await;
    let steps = json!([{"id": "b", "tool": "read", "params": {"n": "${input.previous.answer}"}}]);
    let plan = json!({"steps": steps, "output": "${b.result.n}"});
    let (line, job) = ("POST /v1/runs?wait=60", json!({"plan": plan, "after": "first"}));
    server.call("runner", line, job.clone(), 403).await;
    server.call("rival", line, job.clone(), 404).await;
    server.call("ops", line, json!({"plan": plan}), 400).await;
    assert_eq!(server.call("ops", line, job, 201).await["answer"], 7);
}

#[tokio::test]
async fn a_shutdown_lets_a_write_end_and_the_next_server_finishes_the_run() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    let steps = json!([{"id": "p", "tool": "pay", "params": {"hold": true}}, {"id": "r", "tool": "read", "depends_on": ["p"]}]);
    server.run("r", steps).await;
    server.approve("r", "q1").await;
    until(async || world.paid().len() == 1).await;
    let late = server.request("ops", "POST /v1/runs").json(&json!({"plan": payment(json!({}))}));
    let stopped = server.stop();
    tokio::task::yield_now().await;
    assert_eq!(late.send().await.unwrap().status(), 503);
    world.release();
    stopped.await.unwrap();
    let report = world.engine().scoped("acme").report("r").await.unwrap();
    assert_eq!(
        report.steps.iter().map(|step| step.status.to_string()).collect::<Vec<_>>(),
        ["completed", "pending"]
    );

    let server = world.serve(json!({})).await;
    assert_eq!(server.get("/v1/runs/r?wait=60").await["status"], "completed");
    assert_eq!(world.paid().len(), 1);
}

#[tokio::test]
async fn another_programs_runs_are_answered_but_left_to_it() {
    let world = World::new();
    let (server, outsider) = (world.serve(json!({})).await, world.engine().scoped("acme"));
    let plan = PlanDraft::from_value(payment(json!({"by": "outsider"}))).unwrap();
    outsider.run(Job::plan(plan).id("theirs")).await.unwrap();
    server.approve("theirs", "q1").await;
    server.call("ops", "POST /v1/runs/theirs/resume", Value::Null, 409).await;

    server.run("ours", payment(json!({"by": "server"}))).await;
    outsider.answer("ours", "q1", Answer::Approve).await.unwrap();
    assert_eq!(server.get("/v1/runs/ours?wait=60").await["status"], "completed");
    assert_eq!(world.paid(), [json!({"by": "server"})]);
}
