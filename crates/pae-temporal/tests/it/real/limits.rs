//! Runs that press on Temporal's limits.

use pae_core::{RunStatus::*, StepStatus};
use pae_exec::Job;
use serde_json::{Value, json};

use super::{Cluster, assert_warns};
use crate::kit::{assert_mentions, assert_status, plan};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server"]
async fn a_for_each_of_5000_completes() {
    let cluster = Cluster::with_worker(|_| {}).await;
    let items = json!(Vec::from_iter(0..5000));
    let steps = json!([{"id": "each", "tool": "read", "for_each": items, "params": {"value": "${item}"}}]);
    let report = cluster.client.run(plan(steps)).await.unwrap();
    assert_status(&report, Completed);
    assert_eq!((&*report.step("each").unwrap().result, &*report.answer()), (&items, "saw each"));
    assert_eq!(cluster.log.read("read").len(), 5000);
    cluster.assert_replays(&report.run_id).await;
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn what_is_oversized_fails_once() {
    let Cluster { client, log, _folder, .. } = Cluster::with_worker(|_| {}).await;
    let steps = json!([
        {"id": "result", "tool": "read", "params": {"kib": 3000}},
        {"id": "half", "tool": "idempotent", "params": {"kib": 600}},
        {"id": "params", "tool": "limited", "params": {"value": ["${half.result}", "${half.result}"]}},
        {"id": "written", "tool": "write", "params": {"kib": 3000}},
    ]);
    let report = client.run(Job::plan(plan(steps)).allow("idempotent").allow("write")).await.unwrap();
    assert_mentions(
        report.steps[0].error.as_ref(),
        "its result takes 3001 KiB, and the limit on Temporal is 1024",
    );
    assert_mentions(report.steps[2].error.as_ref(), "not started: its input takes 1201 KiB");
    assert_eq!(report.steps[3].status, StepStatus::InDoubt);
    assert_eq!(["read", "limited", "write"].map(|tool| log.read(tool).len()), [1, 0, 1]);

    let refusal = client.start("x".repeat(2 << 20)).await.unwrap_err().to_string();
    assert_mentions(Some(&refusal), "the limit on Temporal is 1024 KiB");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server"]
async fn large_inputs_and_results_pass_and_only_views_of_them_are_cut() {
    let cluster = Cluster::with_worker(|_| {}).await;
    let steps = json!([
        {"id": "big", "tool": "read", "params": {"kib": 700}},
        {"id": "each", "tool": "read", "for_each": Vec::from_iter(0..8), "params": {"value": "${big.result}"}},
    ]);
    let report = cluster.client.run(plan(steps)).await.unwrap();
    assert_status(&report, Completed);
    assert_warns(&report, "synthesizer saw was cut");
    assert_warns(&report, "this report was cut");
    let lengths: Vec<_> =
        cluster.log.read("read").iter().filter_map(|call| call["value"].as_str().map(str::len)).collect();
    assert_eq!(lengths, [700 << 10; 8]);
    cluster.assert_replays(&report.run_id).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server"]
async fn a_run_that_would_outgrow_its_history_ends_partial_with_an_answer() {
    for (events, mib, kib, key) in [(600, 50, 0, "history_events"), (51_200, 10, 400, "history_mib")] {
        let cluster =
            Cluster::with_worker(|config| (config.history_events, config.history_mib) = (events, mib)).await;
        let steps = json!([{"id": "each", "tool": "read", "for_each": Vec::from_iter(0..500), "params": {"kib": kib}}]);
        let report = cluster.client.run(plan(steps)).await.unwrap();
        assert_status(&report, Partial);
        assert_mentions(report.reason.as_ref(), key);
        assert_eq!(report.answer(), "saw each");

        let history = cluster.client.history(&report.run_id).await.unwrap();
        let length = serde_json::from_slice::<Value>(&history).unwrap()["events"].as_array().unwrap().len();
        // Payloads are a third longer in JSON, so this errs on the safe side.
        assert!(
            length < events as usize && history.len() < (mib as usize) << 20,
            "{length} {}",
            history.len()
        );
        pae_temporal::replay(&history).await.unwrap();
    }
}
