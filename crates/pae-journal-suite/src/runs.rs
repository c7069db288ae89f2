//! Reaching runs through `Runs`, from an engine other than the one that owns them.

use futures::{StreamExt, TryStreamExt};
use pae_core::{Answer, Event, RequestFilter, RunFilter, RunId, RunStatus};
use pae_exec::{Job, Resume, Runs};
use serde_json::json;

use crate::{
    Store,
    support::{World, plan, statuses},
};

fn payments(count: usize) -> Job {
    plan(json!([{"id": "p", "tool": "pay", "for_each": Vec::from_iter(0..count)}])).into()
}

pub async fn another_engine_watches_and_cancels_a_live_run(store: &Store) {
    let (world, id) = (World::default(), RunId::from("r1"));
    let (owner, other) =
        (store.engine(world.builder()).await, store.engine(World::default().builder()).await);
    let steps = json!([{"id": "a", "tool": "read"}, {"id": "w", "tool": "pay", "params": {"n": 1, "ms": 3_600_000}, "depends_on": ["a"]}]);
    let mut handle = owner.start(Job::plan(plan(steps)).id(&id).allow("pay")).await.unwrap();
    let watched = tokio::spawn(other.watch(&id, 2).try_collect::<Vec<Event>>());
    world.until_logged("pay 1").await;

    let report = other.cancel(&id).await.unwrap();
    assert_eq!((report.status, statuses(&report)), (RunStatus::Cancelled, "a completed, w in_doubt".into()));
    let seen: Vec<Event> = handle.by_ref().collect().await;
    assert_eq!(watched.await.unwrap().unwrap(), seen[2..]);
    assert_eq!(serde_json::from_value::<Vec<Event>>(json!(seen)).unwrap(), seen);

    // The request to cancel was for that owner alone.
    other.answer(&id, "q1", Answer::Done(json!(1))).await.unwrap();
    assert!(owner.resume(Resume::new(&id).unless_cancelled()).await.is_err());
    assert_eq!(owner.resume(&id).await.unwrap().status, RunStatus::Completed);
    assert_eq!(other.cancel(&id).await.unwrap().status, RunStatus::Completed);
}

pub async fn requests_and_runs_are_listed_in_pages(store: &Store) {
    let engine = store.engine(World::default().builder()).await;
    for (id, count) in [("b", 11), ("a", 1), ("c", 1)] {
        engine.run(payments(count).id(id)).await.unwrap();
    }
    engine.scoped("other").run(payments(1)).await.unwrap();
    engine.answer("b", "q2", Answer::Deny).await.unwrap();
    let mut filter = RequestFilter::default();
    filter.limit = Some(5);
    let mut pages = Vec::new();
    loop {
        let page = engine.requests(&filter).await.unwrap();
        let Some(last) = page.last() else { break };
        filter.after = Some((last.run_id.clone(), last.request.id.clone()));
        pages.push(
            page.iter().map(|open| format!("{}.{} ", open.run_id, open.request.id)).collect::<String>(),
        );
    }
    assert_eq!(pages, ["a.q1 b.q1 b.q3 b.q4 b.q5 ", "b.q6 b.q7 b.q8 b.q9 b.q10 ", "b.q11 c.q1 "]);

    let mut filter = RunFilter::default();
    (filter.after, filter.limit) = (Some("c".into()), Some(1));
    let page = engine.list(&filter).await.unwrap();
    assert_eq!((page.len(), &page[0].run_id), (1, &"a".into()));
}

pub async fn only_runs_with_work_to_do_are_runnable(store: &Store) {
    let engine = store.engine(World::default().builder()).await;
    for id in ["waits", "answered", "cancelled"] {
        engine.run(payments(2).id(id)).await.unwrap();
    }
    engine.answer("answered", "q1", Answer::Approve).await.unwrap();
    engine.answer("cancelled", "q1", Answer::Approve).await.unwrap();
    assert_eq!(engine.cancel("cancelled").await.unwrap().status, RunStatus::Cancelled);
    assert_eq!(engine.runnable().await.unwrap(), ["answered"]);

    let id = "answered".into();
    let (waited, resumed) = tokio::join!(engine.wait(&id), engine.resume(&id));
    assert_eq!(statuses(&waited.unwrap()), statuses(&resumed.unwrap()));
    assert!(engine.runnable().await.unwrap().is_empty());
}

pub async fn a_suspended_run_ends_its_calls_and_starts_no_more(store: &Store) {
    let world = World::default();
    let engine = store.engine(world.builder()).await;
    let steps = json!([{"id": "a", "tool": "pay", "params": {"n": 1, "ms": 300}}, {"id": "b", "tool": "pay", "params": {"n": 2}, "depends_on": ["a"]}]);
    let handle = engine.start(Job::plan(plan(steps)).id("r1").allow("pay")).await.unwrap();
    handle.suspend();
    assert_eq!(statuses(&handle.finish().await.unwrap()), "a completed, b pending");
    assert_eq!(engine.runnable().await.unwrap(), ["r1"]);
    assert_eq!(engine.resume("r1").await.unwrap().status, RunStatus::Completed);
    assert_eq!(world.log(), ["pay 1", "pay 2"]);
}
