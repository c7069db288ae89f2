//! A tool's limit on calls at once, across runs, on a fake clock.

use std::{num::NonZeroUsize, time::Duration};

use pae_core::{RunStatus, ToolOverride};
use pae_exec::{Engine, Job};
use serde_json::json;

use crate::support::{World, plan, statuses};

/// `pay` takes one call at a time, and each may last 150 ms.
fn engine(world: &World) -> Engine {
    let mut limited = ToolOverride::default();
    (limited.concurrency, limited.timeout_ms) = (Some(NonZeroUsize::MIN), Some(150));
    world.builder().tool_override("pay", limited).allow("pay").build().unwrap()
}

fn payments(numbers: std::ops::Range<u32>) -> Job {
    let numbers: Vec<_> = numbers.collect();
    Job::plan(plan(
        json!([{"id": "pay", "tool": "pay", "for_each": numbers, "params": {"n": "${item}", "ms": 100}}]),
    ))
}

#[tokio::test(start_paused = true)]
async fn runs_take_turns_and_the_wait_is_no_time_out() {
    let (world, began) = (World::default(), tokio::time::Instant::now());
    let engine = engine(&world);
    let runs = (0..4).map(|run| engine.run(payments(run * 20..run * 20 + 20)));
    let reports = futures::future::try_join_all(runs).await.unwrap();
    assert!(reports.iter().all(|report| report.status == RunStatus::Completed));
    assert_eq!((world.log().len(), began.elapsed()), (80, Duration::from_secs(8)));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_cancelled_while_it_waits_has_not_started() {
    let world = World::default();
    let engine = engine(&world);
    let first = engine.start(payments(0..1)).await.unwrap();
    world.until_logged("pay 0").await;
    let second = engine.start(payments(1..2)).await.unwrap();
    tokio::time::sleep(Duration::from_millis(20)).await;
    second.canceller().cancel();
    assert!(statuses(&second.finish().await.unwrap()).ends_with("pay[0] pending"));
    assert_eq!(first.finish().await.unwrap().status, RunStatus::Completed);
    assert_eq!(engine.run(payments(2..3)).await.unwrap().status, RunStatus::Completed);
    assert_eq!(world.log(), ["pay 0", "pay 2"]);
}
