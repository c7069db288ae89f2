//! The methods of `Journal` and `RunLog`, called directly.

use std::time::Duration;

use futures::future::join_all;
use pae_core::{Answer, JournalError, RunFilter, RunKey, RunStatus, Scope, SeenResult, Usage, run::Record};
use pae_exec::{Job, Runs};
use serde_json::json;

use crate::{
    Store,
    support::{World, plan},
};

fn key(id: &str) -> RunKey {
    RunKey { scope: Scope::default(), id: id.into() }
}

/// Those of a run of three steps, each of which gives `text`.
async fn records(text: &str) -> Vec<Record> {
    let engine = World::default().builder().build().unwrap();
    let steps = json!([{"id": "a", "tool": "read", "params": {"z": "${input.text}", "a": 0.1}, "for_each": [1, 2, 3]}]);
    let report = engine.run(Job::plan(plan(steps)).input("text", text)).await.unwrap();
    assert_eq!(report.status, RunStatus::Completed);
    engine.records(&report.run_id).await.unwrap()
}

/// As text, since values that differ in the order of their keys are equal.
#[track_caller]
fn assert_same(read: &[Record], written: &[Record]) {
    assert_eq!(read.len(), written.len());
    assert!(
        serde_json::to_string(read).unwrap() == serde_json::to_string(written).unwrap(),
        "records changed"
    );
}

/// Megabytes of them, read whole and from a position, by another process while the owner lives.
pub async fn records_come_back_whole_and_in_order(store: &Store) {
    let (owner, other, key) = (store.journal().await, store.journal().await, key("r1"));
    let records = records(&"é".repeat(200_000)).await;
    let mut log = owner.create(&key, None, records[..1].to_vec()).await.unwrap();
    let (first, position) = other.read_from(&key, 0).await.unwrap();
    assert_same(&first, &records[..1]);
    log.append(records[1..2].to_vec(), RunStatus::Executing).unwrap();
    log.append(records[2..].to_vec(), RunStatus::Completed).unwrap();
    log.sync().await.unwrap();
    let (rest, end) = other.read_from(&key, position).await.unwrap();
    assert_same(&rest, &records[1..]);
    assert_same(&other.read_from(&key, end).await.unwrap().0, &[]);
    log.close().await.unwrap();
    assert_same(&other.claim(&key).await.unwrap().1, &records);
}

/// From two processes, twice each.
pub async fn of_many_that_create_or_claim_at_once_one_succeeds(store: &Store) {
    let (one, other, key) = (store.journal().await, store.journal().await, key("r1"));
    let (rivals, first) = ([&one, &other, &one, &other], records("").await[..1].to_vec());
    let mut attempts = join_all(rivals.map(|journal| journal.create(&key, None, first.clone()))).await;
    let mut refusal = JournalError::Exists(key.id.clone());
    for _ in 0..5 {
        assert_eq!(attempts.iter().filter(|attempt| attempt.as_ref().err() == Some(&refusal)).count(), 3);
        attempts.into_iter().flatten().next().unwrap().close().await.unwrap();
        attempts = join_all(rivals.map(async |journal| Ok(journal.claim(&key).await?.0))).await;
        refusal = JournalError::Owned(key.id.clone());
    }
    assert_same(&one.read(&key).await.unwrap(), &first);
}

/// The next owner must read all that the last one appended.
pub async fn a_dropped_log_keeps_its_records_and_frees_the_run(store: &Store) {
    let (owner, other, key, records) =
        (store.journal().await, store.journal().await, key("r1"), records("").await);
    let mut log = owner.create(&key, None, records[..1].to_vec()).await.unwrap();
    log.append(records[1..].to_vec(), RunStatus::Completed).unwrap();
    drop(log);
    loop {
        match other.claim(&key).await {
            Err(JournalError::Owned(_)) => tokio::time::sleep(Duration::from_millis(5)).await,
            claimed => break assert_same(&claimed.unwrap().1, &records),
        }
    }
}

/// In names, goals, results and answers.
pub async fn any_text_is_kept_as_it_is(store: &Store) {
    let journal = store.journal().await;
    let texts =
        ["a\0b", "a\u{1}\u{1}b", "a", "A", "a ", "'; DROP TABLE runs; -- \\ \" %_ $1 {s}", "😀\r\n\u{feff}"];
    for scope in &texts[..2] {
        for text in texts {
            let (key, records) = (RunKey { scope: (*scope).into(), id: text.into() }, records(text).await);
            journal.create(&key, Some(text), records.clone()).await.unwrap().close().await.unwrap();
            assert_same(&journal.read(&key).await.unwrap(), &records);
            journal.answer(&key, &"q1".into(), &Answer::Text(text.into())).await.unwrap();
            assert_eq!(journal.answers(&key).await.unwrap(), [("q1".into(), Answer::Text(text.into()))]);
        }
        let runs = journal.list(&(*scope).into(), &RunFilter::default()).await.unwrap();
        let listed: Vec<_> =
            runs.iter().rev().map(|run| (run.run_id.as_str(), run.goal.as_deref())).collect();
        assert_eq!(listed, texts.map(|text| (text, Some(text))));
    }
}

/// A journal that shares commits must not mix them up, nor let one refusal spoil the others.
pub async fn many_runs_are_written_at_once(store: &Store) {
    let (world, other) = (World::default(), store.engine(World::default().builder()).await);
    let engine = store.engine(world.builder()).await;
    let runs = (0..110).map(|n| {
        let steps = json!([
            {"id": "a", "tool": "pay", "params": {"n": n % 100}},
            {"id": "b", "tool": "put", "params": {"n": "${a.result.n}"}},
        ]);
        engine.run(Job::plan(plan(steps)).id(format!("r{}", n % 100)).allow("pay").allow("put"))
    });
    assert_eq!(join_all(runs).await.into_iter().flatten().count(), 100);
    assert_eq!(world.log().len(), 200);
    for n in 0..100 {
        let report = other.report(format!("r{n}")).await.unwrap();
        assert_eq!((report.status, &report.steps[1].result["n"]), (RunStatus::Completed, &json!(n)));
    }
}

/// A request is for the owner of the moment.
pub async fn a_claim_clears_a_request_to_cancel(store: &Store) {
    let (owner, other, key) = (store.journal().await, store.journal().await, key("r1"));
    let log = owner.create(&key, None, records("").await[..1].to_vec()).await.unwrap();
    other.request_cancel(&key).await.unwrap();
    assert_eq!(owner.cancel_requests().await.unwrap(), std::slice::from_ref(&key));
    log.close().await.unwrap();
    other.request_cancel(&key).await.unwrap();
    let _log = other.claim(&key).await.unwrap();
    assert_eq!(other.cancel_requests().await.unwrap(), []);
}

/// The last that was set.
pub async fn a_list_shows_the_usage(store: &Store) {
    let (journal, key, records) = (store.journal().await, key("r1"), records("").await);
    let (mut log, mut usage) =
        (journal.create(&key, None, records[..1].to_vec()).await.unwrap(), Usage::default());
    for record in &records[1..] {
        usage.input_tokens += 10;
        log.set_usage(usage);
        log.append(vec![record.clone()], RunStatus::Executing).unwrap();
    }
    log.close().await.unwrap();
    assert_eq!(journal.list(&key.scope, &RunFilter::default()).await.unwrap()[0].usage, Some(usage));
}

/// There is one for each scope and tool.
pub async fn seen_results_are_replaced_and_forgotten_by_scope(store: &Store) {
    let (journal, acme, rival) = (store.journal().await, Scope::from("acme"), Scope::from("rival"));
    for (scope, hash) in [(&acme, "old"), (&rival, "theirs"), (&acme, "new")] {
        journal
            .keep_seen_result(scope, &SeenResult::new("stock", hash, json!({"title": hash})))
            .await
            .unwrap();
    }
    let seen = async |scope| {
        let seen = journal.seen_results(scope).await.unwrap();
        seen.iter()
            .map(|seen| format!("{} {} {}", seen.tool, seen.spec_hash, seen.schema))
            .collect::<Vec<_>>()
    };
    assert_eq!(seen(&acme).await, [r#"stock new {"title":"new"}"#]);
    journal.forget(&acme).await.unwrap();
    assert_eq!((seen(&acme).await.len(), seen(&rival).await.len()), (0, 1));
}
