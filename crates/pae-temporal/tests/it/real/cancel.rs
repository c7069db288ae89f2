//! Cancelling, resuming and scopes.

use pae_core::{Answer, JournalError, RunStatus::*};
use pae_exec::Job;
use pae_temporal::Error;
use serde_json::json;

use super::Cluster;
use crate::kit::{assert_status, plan};

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_cancel_reaches_tools_and_doubts_only_writes_that_began() {
    let cluster = Cluster::with_worker(|_| {}).await;
    let Cluster { client, log, .. } = &cluster;
    let steps = json!([
        {"id": "r", "tool": "read", "params": {"hold": true}},
        {"id": "w", "tool": "write", "params": {"hold": true}},
    ]);
    let run = client.start(Job::plan(plan(steps)).allow("write")).await.unwrap();
    log.wait_for("read", 1).await;
    log.wait_for("write", 1).await;
    assert_status(&client.report(&run).await.unwrap(), Executing);
    assert!(client.resume_with(&run, |settings| settings.review = true).await.is_err());

    client.cancel(&run).await.unwrap();
    let cancelled = client.follow(&run).await.unwrap();
    assert_status(&cancelled, Cancelled);
    assert_eq!(log.read("dropped").len(), 2);
    assert_eq!([0, 1].map(|step| cancelled.steps[step].status.to_string()), ["pending", "in_doubt"]);

    log.release();
    client.answer(&run, &cancelled.requests[0].id, Answer::Done(json!(1))).await.unwrap();
    assert_status(&client.resume(&run).await.unwrap(), Completed);
    assert_eq!((log.read("read").len(), log.read("write").len()), (2, 1));
    cluster.assert_replays(&run).await;
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_write_still_in_its_queue_is_not_in_doubt_after_a_cancel() {
    let cluster =
        Cluster::with_worker(|config| drop(config.routes.insert("write".into(), "unserved".into()))).await;
    let steps = json!([{"id": "w", "tool": "write"}, {"id": "r", "tool": "read"}]);
    let run = cluster.client.start(Job::plan(plan(steps)).allow("write")).await.unwrap();
    cluster.log.wait_for("read", 1).await;
    cluster.client.cancel(&run).await.unwrap();
    let report = cluster.client.follow(&run).await.unwrap();
    assert_status(&report, Cancelled);
    assert_eq!((report.steps[0].status.to_string().as_str(), report.requests.len()), ("pending", 0));
}

/// This run made the recorded history. With `PAE_RECORD=FILE` it writes one more.
#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_resume_may_allow_a_tool() {
    let cluster = Cluster::with_worker(|_| {}).await;
    let client = &cluster.client;
    let steps = json!([
        {"id": "each", "tool": "read", "for_each": [1, 2], "params": {"value": "${item}", "fail": "once"}},
        {"id": "ask", "tool": "ask_user", "params": {"question": "Who?"}},
        {"id": "sub", "tool": "subplan", "params": {"task": "mend"}, "depends_on": ["each", "ask"]},
    ]);
    let asking = client.run(plan(steps)).await.unwrap();
    let run = &asking.run_id;
    client.answer(run, &asking.requests[0].id, Answer::Text("Ada".into())).await.unwrap();
    assert_status(&client.follow(run).await.unwrap(), Waiting);
    client.cancel(run).await.unwrap();
    assert!(client.resume_with(run, |settings| settings.allow.push("wrte".into())).await.is_err());
    let report = client.resume_with(run, |settings| settings.allow.push("write".into())).await.unwrap();
    assert_status(&report, Completed);
    cluster.assert_replays(run).await;
    if let Some(file) = std::env::var_os("PAE_RECORD") {
        std::fs::write(file, client.history(run).await.unwrap()).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_scope_sees_only_its_own_runs() {
    let cluster = Cluster::with_worker(|_| {}).await;
    let base = &cluster.config.task_queue;
    let steps =
        json!({"steps": [{"id": "a", "tool": "read", "params": {"scope": true}}], "output": "${a.result}"});
    for (scope, id) in [(format!("{base}/a"), "b"), (base.clone(), "a/b"), (base.clone(), "b")] {
        let client = cluster.client.scoped(scope.as_str());
        let unknown = client.cancel(id).await.unwrap_err();
        assert!(matches!(unknown, Error::Refused(pae_exec::Error::Journal(JournalError::Unknown(_)))));
        assert_eq!(client.run(Job::plan(plan(steps.clone())).id(id)).await.unwrap().answer(), scope);
    }
}
