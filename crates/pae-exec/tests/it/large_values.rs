//! A large value that many calls take is stored once, and few copies of it exist at a time.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use futures::FutureExt;
use pae_core::{
    Answer, Effect, PlanDraft, Proposal, RequestFilter, RunStatus, StepDraft, Tool, ToolSpec, run::Limits,
};
use pae_exec::{Engine, EngineBuilder, Job, Runs, SqliteJournal};
use serde_json::{Value, json};

use crate::support::{World, plan, planner};

const INSTANCES: usize = 24;

/// About 400 kB.
fn shared() -> Value {
    let mut random = fastrand::Rng::with_seed(7);
    (0..400).map(|_| String::from_iter((0..1000).map(|_| random.alphanumeric()))).collect()
}

fn fan_out(tool: &str) -> Job {
    let each = json!({"id": "each", "tool": tool, "for_each": Vec::from_iter(0..INSTANCES),
        "params": {"n": "${item}", "list": "${source.result}"}});
    Job::plan(plan(json!({"steps": [{"id": "source", "tool": "source"}, each]}))).id("r1")
}

#[derive(Default)]
struct Calls {
    seen: Mutex<Vec<u64>>,
    under_way: AtomicUsize,
    most_at_once: AtomicUsize,
}

/// `look` and `send` check that they get the whole list.
fn builder(calls: &Arc<Calls>) -> EngineBuilder {
    let list = Arc::new(shared());
    let taker = |name: &str, effect| {
        let (calls, list) = (calls.clone(), list.clone());
        Tool::new(ToolSpec::new(name, "").with_effect(effect), move |params, _| {
            let (calls, list) = (calls.clone(), list.clone());
            async move {
                assert!(params["list"] == *list);
                calls.most_at_once.fetch_max(calls.under_way.fetch_add(1, SeqCst) + 1, SeqCst);
                tokio::task::yield_now().await;
                calls.under_way.fetch_sub(1, SeqCst);
                calls.seen.lock().unwrap().extend(params["n"].as_u64());
                Ok(Value::Null)
            }
        })
    };
    let source = ToolSpec::new("source", "").with_effect(Effect::Read);
    let source = Tool::new(source, |_, _| async { Ok(shared()) });
    Engine::builder().tools([source, taker("look", Effect::Read), taker("send", Effect::Write)])
}

/// Opens engines on one new store.
fn store() -> impl Fn(EngineBuilder) -> Engine {
    let folder = tempfile::tempdir().unwrap();
    move |builder| {
        builder.journal(SqliteJournal::open(folder.path().join("runs.db")).unwrap()).build().unwrap()
    }
}

async fn stored_bytes(engine: &Engine) -> usize {
    serde_json::to_vec(&engine.records(&"r1".into()).await.unwrap()).unwrap().len()
}

fn assert_each_once(calls: &Calls) {
    let mut seen = calls.seen.lock().unwrap().clone();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..INSTANCES as u64));
}

#[tokio::test]
async fn a_shared_value_is_stored_once() {
    let open = store();
    let calls = Arc::default();
    let report = open(builder(&calls)).run(fan_out("look")).await.unwrap();
    assert_eq!(report.status, RunStatus::Completed, "{:?}", report.reason);
    assert_each_once(&calls);
    assert!((2..=11).contains(&calls.most_at_once.load(SeqCst)));

    let reader = open(Engine::builder());
    // Once as a result, and once as a parameter.
    assert!(stored_bytes(&reader).await < 1_000_000);
    assert_eq!(reader.report("r1").await.unwrap().steps, report.steps);
    let (first, last) = (report.step("each[0]").unwrap(), report.step("each[23]").unwrap());
    assert!(!first.params_shortened && first.params["list"] == shared());
    assert!(last.params_shortened && last.params["n"] == 23 && last.params.to_string().len() < 1000);
}

#[tokio::test]
async fn approvals_show_it_whole_and_come_in_batches() {
    let open = store();
    let (calls, list) = (Arc::default(), shared());
    let mut report = open(builder(&calls)).run(fan_out("send")).await.unwrap();
    while report.status == RunStatus::Waiting {
        let desk = open(Engine::builder());
        let listed = desk.requests(&RequestFilter::default()).await.unwrap();
        assert!(listed.len() == report.requests.len() && listed.len() <= 11);
        for (listed, reported) in listed.iter().zip(&report.requests) {
            assert!(listed.request == *reported && reported.params["list"] == list);
            desk.answer("r1", &reported.id, Answer::Approve).await.unwrap();
        }
        report = open(builder(&calls)).resume("r1").await.unwrap();
    }
    assert_eq!(report.status, RunStatus::Completed, "{:?}", report.reason);
    assert_each_once(&calls);
    assert!(stored_bytes(&open(Engine::builder())).await < 1_000_000);
}

#[tokio::test]
async fn a_planner_state_that_grows_is_stored_once() {
    async fn stored_after(rounds: usize) -> usize {
        let grows = planner(move |request, _| {
            let mut notes = request.state.as_array().cloned().unwrap_or_default();
            let round = notes.len();
            assert_eq!(round, request.steps.len());
            notes.push(Vec::from_iter(round * 100..round * 100 + 100).into());
            let step = PlanDraft::new([StepDraft::new(format!("s{round}"), "read", json!({"n": round}))]);
            let next = if round < rounds { Proposal::extend(step) } else { Proposal::done(Some(1.into())) };
            async move { Ok(next.with_state(notes.into())) }.boxed()
        });
        let mut limits = Limits::default();
        limits.turns = 1000;
        let engine = World::default().builder().planner(grows).limits(limits).build().unwrap();
        assert_eq!(engine.run(Job::goal("go").id("r1")).await.unwrap().status, RunStatus::Completed);
        stored_bytes(&engine).await
    }
    assert!(stored_after(100).await < 15 * stored_after(10).await);
}

#[tokio::test]
async fn a_run_whose_results_outgrow_the_limit_is_stopped() {
    let mut limits = Limits::default();
    (limits.memory_mb, limits.concurrency) = (1, 1);
    let engine = builder(&Arc::default()).limits(limits).build().unwrap();
    let steps =
        json!({"steps": [{"id": "each", "tool": "source", "for_each": Vec::from_iter(0..INSTANCES)}]});
    let report = engine.run(plan(steps)).await.unwrap();
    assert!(report.reason.unwrap().contains("`limits.memory_mb`"));
    assert_eq!((report.status, report.progress.completed), (RunStatus::Partial, 3));
}

#[tokio::test]
async fn a_cancel_comes_between_the_filters_of_a_long_for_each() {
    let engine = builder(&Arc::default()).build().unwrap();
    let job = |count: usize| {
        plan(json!({"inputs": {"list": [1]}, "steps": [
            {"id": "each", "tool": "source", "for_each": Vec::from_iter(0..count), "when": "${input.list[?@ > 5]}"},
        ]}))
    };
    assert_eq!(engine.run(job(100)).await.unwrap().status, RunStatus::Completed);
    let handle = engine.start(job(5000)).await.unwrap();
    tokio::task::yield_now().await;
    handle.canceller().cancel();
    let report = handle.finish().await.unwrap();
    let judged = report.steps.iter().filter(|step| step.status == pae_core::StepStatus::Skipped).count();
    assert!(
        report.status == RunStatus::Cancelled && (1..5000).contains(&judged),
        "{} {judged}",
        report.status
    );
}
