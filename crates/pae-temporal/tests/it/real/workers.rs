//! Several workers: routes, workers that disagree, and workers that are killed.

use std::process::Stdio;

use pae_core::{Answer, Effect, RequestKind, RunStatus::*, ToolOverride, run::Limits};
use pae_exec::Job;
use pae_temporal::{Config, Worker};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::{Cluster, connect, serve};
use crate::kit::{self, assert_mentions, assert_status, plan};

const WORKER_SETUP: &str = "PAE_TEST_WORKER";

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_routed_tool_runs_only_on_its_queue() {
    let cluster = Cluster::with_worker(|config| {
        let side = format!("{}-side", config.task_queue);
        *config = config.clone().with_route("write", &side).with_route("idempotent", side);
    })
    .await;
    let side = connect(cluster.config.clone().with_task_queue(&cluster.config.routes["write"])).await;
    let mut stricter = ToolOverride::default();
    stricter.effect = Some(Effect::Write);
    serve(&side, cluster.engine("side").tool_override("idempotent", stricter));

    let steps =
        ["read", "write", "idempotent"].map(|tool| json!({"id": tool, "tool": tool, "for_each": [1, 2, 3]}));
    let report =
        cluster.client.run(Job::plan(plan(json!(steps))).allow("write").allow("idempotent")).await.unwrap();
    let workers =
        |tool| Vec::from_iter(cluster.log.read(tool).into_iter().map(|call| call["worker"].clone()));
    assert_eq!(json!([workers("read"), workers("write")]), json!([vec!["main"; 3], vec!["side"; 3]]));
    assert_mentions(report.step("idempotent[0]").unwrap().error.as_ref(), "`write` on this worker");
    assert!(workers("idempotent").is_empty());

    let misrouted = connect(Config::default().with_route("shel", "side")).await;
    assert!(Worker::new(&misrouted, cluster.engine("").build().unwrap()).is_err());
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_write_that_no_worker_takes_fails_at_the_deadline_and_is_not_in_doubt() {
    let cluster = Cluster::new(|config| *config = config.clone().with_route("write", "unserved")).await;
    let mut limits = Limits::default();
    limits.seconds = 2;
    serve(&cluster.client, cluster.engine("main").limits(limits));
    let steps = json!([{"id": "w", "tool": "write"}, {"id": "r", "tool": "read", "params": {"hold": true}}]);
    let report = cluster.client.run(Job::plan(plan(steps)).allow("write")).await.unwrap();
    assert_status(&report, Failed);
    assert_mentions(report.steps[0].error.as_ref(), "no worker took it from task queue `unserved`");
    assert_mentions(report.steps[1].error.as_ref(), "limits.seconds");
    cluster.assert_replays(&report.run_id).await;
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn killing_a_worker_loses_nothing_and_repeats_no_write() {
    let cluster =
        Cluster::new(|config| (config.heartbeat_seconds, config.workflow_task_seconds) = (8, 10)).await;
    let Cluster { client, log, .. } = &cluster;
    let (items, held) = (json!([1, 2, 3]), json!({"value": "${item}", "hold": true}));
    let plan = plan(json!({
        "steps": [
            {"id": "before", "tool": "write", "params": {"value": "before"}},
            {"id": "w", "tool": "write", "for_each": items, "params": held, "depends_on": ["before"]},
            {"id": "r", "tool": "read", "for_each": items, "params": held, "depends_on": ["before"]},
            {"id": "i", "tool": "idempotent", "for_each": items, "params": held, "depends_on": ["before"]},
            {"id": "after", "tool": "write", "params": {"value": "after"}, "depends_on": ["r", "i"]},
        ],
        "output": ["${before.result}", "${w.result}", "${r.result}", "${i.result}", "${after.result}"],
    }));

    // The first worker has the workflow and nine calls when it dies.
    let mut first = spawn_worker(&cluster, "first");
    let run = client.start(Job::plan(plan).allow("write").allow("idempotent")).await.unwrap();
    for (tool, calls) in [("write", 4), ("read", 3), ("idempotent", 3)] {
        log.wait_for(tool, calls).await;
    }
    let _second = spawn_worker(&cluster, "second");
    first.kill().await.unwrap();
    log.release();

    let mut report = client.follow(&run).await.unwrap();
    let doubts = report.requests.iter().filter(|request| request.kind == RequestKind::InDoubt);
    assert!(doubts.count() >= 3, "{:?}", report.requests);
    // As a person would: look at what happened, and say so. Temporal may also have handed a call to the dead worker.
    while let Some(request) = report.requests.first() {
        let value = &request.params["value"];
        let happened = log.read("write").iter().any(|call| call["value"] == *value);
        let answer = if happened { Answer::Done(value.clone()) } else { Answer::Retry };
        client.answer(&run, &request.id, answer).await.unwrap();
        report = client.follow(&run).await.unwrap();
    }
    assert_status(&report, Completed);
    assert_eq!(*report.answer, json!(["before", items, items, items, "after"]));
    assert!(report.steps.iter().filter(|step| &*step.tool != "write").all(|step| step.attempts <= 1));

    let calls = |tool, field: &str| {
        let mut calls: Vec<Value> = log.read(tool).into_iter().map(|call| call[field].clone()).collect();
        calls.sort_by_key(Value::to_string);
        calls
    };
    assert_eq!(json!(calls("write", "value")), json!(["after", "before", 1, 2, 3]));
    assert_eq!(json!(calls("read", "worker")), json!([["first"; 3], ["second"; 3]].concat()));
    let keys = calls("idempotent", "key");
    assert!(keys.len() == 6 && keys.chunks(2).all(|pair| pair[0] == pair[1]), "{keys:?}");
    cluster.assert_replays(&run).await;
}

/// Starts this test program again, as a worker.
fn spawn_worker(cluster: &Cluster, name: &str) -> Child {
    Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", "worker_process"])
        .env(WORKER_SETUP, json!([cluster.config, cluster.log.0, name]).to_string())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

pub(crate) async fn be_a_worker() {
    let setup =
        std::env::var(WORKER_SETUP).expect("only other tests start this one; run those with `real::`");
    let (config, folder, name): (Config, std::path::PathBuf, String) = serde_json::from_str(&setup).unwrap();
    let worker = Worker::new(&connect(config).await, kit::engine(&folder, &name).build().unwrap()).unwrap();
    worker.run_until(std::future::pending()).await.unwrap();
}
