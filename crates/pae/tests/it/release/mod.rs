//! A store written by release 0.1, which every later release must open and carry on. Never write it anew.
//!
//! It holds each of the [`cases`] twice: as `NAME`, which has ended, and as `NAME-open`, which waits for a person.

mod cases;
mod names;

use std::{fs, path::Path};

use pae::{Agent, Answer, Report, RequestKind, Retry, RunStatus};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::cases::{Calls, agent, cases};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/release-0.1");

/// An agent on a copy of the store.
fn open_store() -> (Agent, Calls, TempDir) {
    let (folder, calls) = (tempfile::tempdir().unwrap(), Calls::default());
    let store = folder.path().join("runs.db");
    fs::write(&store, fs::read(Path::new(FOLDER).join("runs.db")).unwrap()).unwrap();
    (agent(&store, &calls), calls, folder)
}

/// Says yes to everything until the run has ended.
async fn finish(agent: &Agent, run: &str) -> Report {
    loop {
        let report = agent.resume(run).await.unwrap();
        if report.status.is_final() {
            return report;
        }
        for request in &report.requests {
            let in_doubt = request.kind == RequestKind::InDoubt;
            let answer = if in_doubt { Answer::Done(json!("settled")) } else { Answer::Approve };
            agent.answer(run, &request.id, answer).await.unwrap();
        }
    }
}

/// Later releases may add fields, but every stored one must still be there.
fn assert_includes(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (key, field) in fields {
                assert_includes(&now[key], field, &format!("{place}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            for (index, item) in items.iter().enumerate() {
                assert_includes(&now[index], item, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// What became of each step, without its times.
fn outline(report: &Report) -> Value {
    let steps = report.steps.iter().map(|step| json!([step.id, step.status, step.params, step.result]));
    json!([report.status, report.answer, Vec::from_iter(steps)])
}

#[tokio::test]
async fn every_run_reads_as_it_did() {
    let (agent, ..) = &open_store();
    let reports = fs::read_to_string(Path::new(FOLDER).join("reports.jsonl")).unwrap();
    assert_eq!(reports.lines().count(), 2 * cases().len());
    for line in reports.lines() {
        let then: Value = serde_json::from_str(line).unwrap();
        let run = then["run_id"].as_str().unwrap();
        assert_includes(&json!(agent.report(run).await.unwrap()), &then, run);
        assert!(!agent.events(run).await.unwrap().is_empty(), "{run}");
    }
}

#[tokio::test]
async fn an_open_run_ends_as_it_did_under_the_release_and_repeats_no_call() {
    let (agent, calls, _folder) = open_store();
    for case in cases() {
        let ended = agent.resume(case.name).await.unwrap();
        assert_eq!((ended.status, calls.take()), (case.status, Vec::new()), "{}", case.name);

        let carried_on = finish(&agent, &format!("{}-open", case.name)).await;
        assert_eq!(outline(&carried_on), outline(&ended), "{}", case.name);
        assert_eq!(calls.take(), case.calls_left, "{}", case.name);
    }
}

#[tokio::test]
async fn an_ended_run_can_be_retried_and_followed_up_on() {
    let (agent, calls, _folder) = open_store();
    let asked =
        |report: Report| Vec::from_iter(report.requests.into_iter().map(|request| request.step.unwrap()));
    assert_eq!(agent.retry("denial").await.unwrap().status, RunStatus::Partial);
    assert_eq!(asked(agent.retry("failed-write").await.unwrap()), ["a"]);
    assert_eq!(
        asked(agent.retry(Retry::new("fan-out").from("tell")).await.unwrap()),
        ["tell[0]", "tell[1]", "tell[2]"]
    );
    assert_eq!(asked(agent.run(pae::Job::goal("Mend the plan.").after("react")).await.unwrap()), ["p"]);
    assert_eq!(calls.take(), ["look dead", "mail Ada"]);

    let mut plan = agent.report("outage").await.unwrap().plan().unwrap();
    plan.steps[1].params = Some(json!({"text": "alive"}));
    let report = agent.retry(Retry::new("outage").plan(plan)).await.unwrap();
    assert_eq!(
        (report.step("bad").unwrap().error.as_ref(), calls.take()),
        (None, vec!["look alive".to_owned()])
    );
}

#[tokio::test]
#[ignore = "it made the sample, and shows how to make one for the next release"]
async fn write_the_sample() {
    let store = Path::new(FOLDER).join("runs.db");
    assert!(!store.exists(), "a released sample is never replaced");
    let (agent, mut reports) = (agent(&store, &Calls::default()), String::new());
    for case in cases() {
        for run in [format!("{}-open", case.name), case.name.to_owned()] {
            agent.run((case.job)().id(run.as_str())).await.unwrap();
            // The last answer is stored, and no process has acted on it.
            for (request, answer) in &case.answers {
                agent.resume(run.as_str()).await.unwrap();
                agent.answer(run.as_str(), *request, answer.clone()).await.unwrap();
            }
            if run == case.name {
                finish(&agent, &run).await;
            }
            reports += &format!("{}\n", json!(agent.report(run.as_str()).await.unwrap()));
        }
    }
    fs::write(Path::new(FOLDER).join("reports.jsonl"), reports).unwrap();
}
