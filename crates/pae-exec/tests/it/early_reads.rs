//! Streamed planning. The scripted planner writes one step a second, on a fake clock.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use pae_core::{Proposal, Report, RunStatus};
use pae_exec::Job;
use serde_json::{Value, json};

use crate::support::{World, plan, planner};

/// Each attempt is the steps that the planner announces, and the plan that it then returns.
async fn run(job: Job, attempts: Vec<(Value, Value)>) -> (Vec<String>, Report) {
    let world = World::default();
    let (attempts, log) = (Arc::new(Mutex::new(attempts)), world.clone());
    let script = planner(move |_, context| {
        let ((announced, returned), log) = (attempts.lock().unwrap().remove(0), log.clone());
        async move {
            for step in plan(announced).steps {
                context.preview_step(step);
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            log.note("planned");
            Ok(Proposal::replace(plan(returned)))
        }
        .boxed()
    });
    let report = world.builder().planner(script).allow("pay").build().unwrap().run(job).await.unwrap();
    (world.log(), report)
}

fn read(id: &str, n: impl Into<Value>, ms: u64) -> Value {
    json!({"id": id, "tool": "read", "params": {"n": n.into(), "ms": ms}})
}

#[tokio::test(start_paused = true)]
async fn reads_start_as_they_arrive_and_writes_wait_for_the_check() {
    let steps = json!([read("a", 1, 500), read("b", "${a.result.ms}", 2500), {"id": "w", "tool": "pay", "params": {"n": 3}}]);
    let (log, report) = run(Job::goal("go"), vec![(steps.clone(), steps)]).await;
    assert_eq!(log[..3], ["read 1", "read 500", "planned"]);
    assert_eq!(log.iter().filter(|line| *line == "pay 3").count(), 1);
    assert_eq!(report.status, RunStatus::Completed);
    assert_eq!((log.len(), report.elapsed_ms), (4, 3500.0));
}

#[tokio::test(start_paused = true)]
async fn a_repaired_plan_reuses_the_calls_that_are_the_same() {
    let broken = json!([read("a", 1, 0), read("b", 2, 60_000), {"id": "c", "tool": "teleport"}]);
    let mended = json!([read("first", 1, 0), read("b", 3, 0)]);
    let (log, report) = run(Job::goal("go"), vec![(broken.clone(), broken), (mended.clone(), mended)]).await;
    assert_eq!(log, ["read 1", "read 2", "planned", "read 3", "planned"]);
    assert_eq!((report.status, report.elapsed_ms), (RunStatus::Completed, 5000.0));
}

#[tokio::test(start_paused = true)]
async fn what_was_read_before_a_write_is_not_used_after_it() {
    let mut after = read("a", 1, 0);
    after["depends_on"] = json!(["w"]);
    let returned = json!([{"id": "w", "tool": "pay", "params": {"n": 2}}, after]);
    let (log, _) = run(Job::goal("go"), vec![(json!([read("a", 1, 0)]), returned)]).await;
    assert_eq!(log, ["read 1", "planned", "pay 2", "read 1"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_early_under_review() {
    let steps = json!([read("a", 1, 0)]);
    let (log, report) =
        run(Job::goal("go").settings(|settings| settings.review = true), vec![(steps.clone(), steps)]).await;
    assert_eq!((log, report.status), (vec!["planned".to_owned()], RunStatus::Waiting));
}
