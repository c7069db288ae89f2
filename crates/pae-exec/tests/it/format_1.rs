//! A store and a plan of format 1, which every release must open and resume. Never write them anew.

use std::{collections::BTreeSet, fs, path::Path};

use futures::FutureExt;
use pae_core::{
    Answer, Digest, OpenRequest, PlanDraft, PlanRequest, Proposal, Report, RequestFilter, RequestKind,
    RunFilter, RunKind, RunStatus, ToolOverride,
};
use pae_exec::{Engine, Job, Runs, SqliteJournal};
use serde_json::{Value, json};

use crate::support::{CountingModel, World, ask_tool, plan, planner};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

fn saved_plan() -> PlanDraft {
    PlanDraft::parse(&fs::read_to_string(Path::new(FOLDER).join("plan.json")).unwrap()).unwrap()
}

/// Needs a repair, then a re-plan after a failed instance; its child run takes a round and is done.
fn scripted(request: &PlanRequest) -> Proposal {
    let over = |items: Value| json!({"id": "all", "tool": "read", "for_each": items, "params": "${item}"});
    match (request.kind, request.steps.is_empty(), request.rejected.is_some()) {
        (RunKind::Agent, true, _) => {
            Proposal::extend(plan(json!([{"id": "look", "tool": "ask"}]))).with_state(json!({"turn": 1}))
        }
        (RunKind::Agent, ..) => Proposal::done(Some(json!("looked"))),
        _ if request.goal == "impossible" => Proposal::decline("it cannot be done"),
        (_, true, false) => Proposal::replace(plan(json!([{"id": "a", "tool": "teleport"}]))),
        (_, true, true) => Proposal::replace(plan(json!([over(json!([{"n": 1}, {"fail": "E42"}]))]))),
        _ => Proposal::replace(plan(json!([
            over(json!([{"n": 1}, {"n": 2}])),
            {"id": "child", "tool": "agent", "params": {"task": "Look."}, "depends_on": ["all"]},
        ]))),
    }
}

fn engine(world: &World, store: &Path) -> Engine {
    let script = || planner(|request, _| std::future::ready(Ok(scripted(&request))).boxed());
    let mut untrusted = ToolOverride::default();
    untrusted.untrusted = Some(true);
    let builder = world
        .builder()
        .tool(ask_tool(world))
        .tool_override("ask", untrusted)
        .model(CountingModel::new(world));
    let builder = builder.planner(script()).agent_planner(script()).synthesizer(Digest).memory(true);
    builder.journal(SqliteJournal::open(store).unwrap()).build().unwrap().scoped("acme")
}

/// Says yes to everything until the run is over.
async fn see_through(engine: &Engine, run: &str) -> Report {
    loop {
        let report = engine.resume(run).await.unwrap();
        if report.status.is_final() {
            return report;
        }
        for request in &report.requests {
            let answer = match request.kind {
                RequestKind::Question => Answer::Text("Ada".into()),
                RequestKind::InDoubt => Answer::Done(json!({"n": "settled"})),
                _ => Answer::Approve,
            };
            engine.answer(run, &request.id, answer).await.unwrap();
        }
    }
}

/// Later releases may add fields, but every stored one must still be there.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| assert_holds(&now[key], field, &format!("{place}.{key}")))
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items
                .iter()
                .enumerate()
                .for_each(|(at, item)| assert_holds(&now[at], item, &format!("{place}[{at}]")));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

async fn all_reports(engine: &Engine) -> Value {
    let mut reports = Vec::new();
    for run in engine.runs(&RunFilter::default()).await.unwrap() {
        reports.push(engine.report(run.run_id).await.unwrap());
    }
    json!(reports)
}

#[tokio::test]
async fn the_store_opens_whole_and_its_runs_resume() {
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let store = folder.path().join("runs.db");
    fs::write(&store, fs::read(Path::new(FOLDER).join("runs.db")).unwrap()).unwrap();
    let engine = engine(&world, &store);
    let then = serde_json::from_slice(&fs::read(Path::new(FOLDER).join("reports.json")).unwrap()).unwrap();
    assert_holds(&all_reports(&engine).await, &then, "reports");

    assert_eq!(*see_through(&engine, "waiting").await.answer, json!({"note": "Ada paid [500]"}));
    assert_eq!(see_through(&engine, "cancelled").await.status, RunStatus::Completed);
    assert_eq!(see_through(&engine, "in-review").await.replans, 1);
    let writes: BTreeSet<String> = world.log().into_iter().filter(|line| line.starts_with("pay")).collect();
    assert_eq!(writes, BTreeSet::from(["pay 500".to_owned()]));
    assert!(engine.forget().await.unwrap() > 0);
}

#[tokio::test]
async fn the_migration_indexes_open_requests_and_numbers_events() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("runs.db");
    fs::write(&store, fs::read(Path::new(FOLDER).join("runs.db")).unwrap()).unwrap();
    drop(SqliteJournal::open(&store).unwrap());
    let engine = engine(&World::default(), &store);
    let mut replayed = Vec::new();
    for run in engine.runs(&RunFilter::default()).await.unwrap() {
        let requests = engine.report(&run.run_id).await.unwrap().requests.into_iter();
        replayed.extend(requests.map(|request| OpenRequest::new(run.run_id.clone(), request)));
    }
    let all = RequestFilter::default();
    assert!(replayed.len() >= 3);
    assert_eq!(engine.requests(&all).await.unwrap(), all.select(replayed));
    assert_eq!(engine.runnable().await.unwrap(), ["waiting"]);

    see_through(&engine, "waiting").await;
    let events = engine.events("waiting").await.unwrap();
    assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as u64));
    assert!(events[0].time.is_none() && events.last().unwrap().time.is_some());
}

#[tokio::test]
async fn the_plan_runs() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(&World::default(), &folder.path().join("runs.db"));
    engine.run(Job::plan(saved_plan()).id("r1")).await.unwrap();
    assert_eq!(*see_through(&engine, "r1").await.answer, json!({"note": "Ada paid [500]"}));
}

#[tokio::test]
#[ignore = "it made the sample, and shows how to make one for the next format"]
async fn write_the_sample() {
    let (store, world) = (Path::new(FOLDER).join("runs.db"), World::default());
    assert!(!store.exists(), "a released sample is never replaced");
    let engine = engine(&world, &store);
    engine
        .run(Job::goal("mend it").id("over").settings(|s| (s.adaptive, s.evaluate) = (true, true)))
        .await
        .unwrap();
    engine.run(Job::goal("impossible").id("failed")).await.unwrap();
    engine.run(Job::goal("mend it").id("in-review").settings(|s| s.review = true)).await.unwrap();
    let doomed = json!([{"id": "a", "tool": "read", "params": {"fail": "E1"}}, {"id": "w", "tool": "pay"}, {"id": "r", "tool": "read"}]);
    engine.run(Job::plan(plan(doomed)).id("denied")).await.unwrap();
    engine.answer("denied", "q1", Answer::Deny).await.unwrap();
    engine.resume("denied").await.unwrap();

    let report = engine.run(Job::plan(saved_plan()).id("waiting")).await.unwrap();
    let request =
        |step: &str| &report.requests.iter().find(|request| request.step == Some(step.into())).unwrap().id;
    engine.answer("waiting", request("pay[0]"), Answer::Approve).await.unwrap();
    engine.resume("waiting").await.unwrap();
    engine.answer("waiting", request("who"), Answer::Text("Ada".into())).await.unwrap();

    let slow = |id, tool| json!({"id": id, "tool": tool, "params": {"n": id, "ms": 200}});
    let job = Job::plan(plan(json!([slow("r", "read"), slow("i", "put"), slow("w", "pay")]))).id("cancelled");
    let handle = engine.start(job.allow("put").allow("pay")).await.unwrap();
    world.until_logged("pay \"w\"").await;
    handle.canceller().cancel();
    handle.finish().await.unwrap();
    fs::write(Path::new(FOLDER).join("reports.json"), format!("{:#}\n", all_reports(&engine).await)).unwrap();
}
