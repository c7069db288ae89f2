//! Recordings, and replays with no tool and no model.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use pae::{
    Agent, Answer, Difference, Effect, Job, Limits, PlanDraft, Prompts, Recording, Replay, Report, RunStatus,
    ScriptedModel, ScriptedReply, Strategy, Tool, ToolError, ToolSpec,
};
use serde_json::{Value, json};

use crate::support::*;

/// A re-plan, a model step and a write.
fn replies() -> [ScriptedReply; 4] {
    let llm = json!({"id": "sum", "tool": "llm", "params": {"task": "Sum up ${b.result.found}"}});
    [
        plan([step("a", "look", "dead")]),
        plan([step("b", "look", "owls"), step("c", "charge", "${b.result.found}"), after("c", llm)]),
        "Owls hoot.".into(),
        "Charged.".into(),
    ]
}

/// The recording of a job, as it is saved.
async fn record(agent: &Agent, job: impl Into<Job>) -> Value {
    let report = agent.run(job).await.unwrap();
    json!(agent.recording(report.run_id).await.unwrap())
}

async fn recorded() -> Value {
    record(&World::replying(replies()).agent().build().unwrap(), "Do the job.").await
}

fn parse(saved: &Value) -> Recording {
    saved.to_string().parse().unwrap()
}

/// With none of the run's tools, and no model.
async fn replay(saved: &Value) -> Result<Report, Difference> {
    let recording = parse(saved);
    Agent::builder().for_replay(&recording).build().unwrap().replay(recording).await
}

fn entry<'a>(saved: &'a mut Value, step: &str) -> &'a mut Value {
    let mut entries = saved["entries"].as_array_mut().unwrap().iter_mut();
    &mut entries.find(|entry| entry["tool_call"]["step"] == step).unwrap()["tool_call"]
}

#[tokio::test]
async fn a_run_with_a_replan_and_a_write_replays_with_its_tools_gone() {
    let report = replay(&recorded().await).await.unwrap();
    assert_eq!((&*report.answer(), report.replans, report.usage.model_calls), ("Charged.", 1, 4));
    assert_eq!(*report.step("c").unwrap().result, json!({"receipt": "rcpt_7"}));
}

#[tokio::test]
async fn a_replay_calls_no_tool_even_where_it_has_one() {
    let (saved, world) = (recorded().await, World::new(ScriptedModel::new()));
    world.agent().build().unwrap().replay(parse(&saved)).await.unwrap();
    assert!(
        world.calls("look").is_empty()
            && world.calls("charge").is_empty()
            && world.model.requests().is_empty()
    );
}

#[tokio::test]
async fn an_edited_result_is_a_named_difference() {
    let saved = recorded().await;
    let edited = async |step: &str, pointer: &str, value: &str| {
        let mut saved = saved.clone();
        *entry(&mut saved, step).pointer_mut(pointer).unwrap() = value.into();
        replay(&saved).await.unwrap_err().to_string()
    };
    assert_eq!(
        edited("b", "/result/found", "all about larks").await,
        "step `c` makes a call to `charge` that is not in the recording, at text\n  recorded: all about owls\n  replayed: all about larks"
    );
    assert_holds(
        &edited("c", "/result/receipt", "rcpt_8").await,
        ["the prompt of step `sum` differs", "rcpt_7", "rcpt_8"],
    );
    assert_holds(
        &edited("a", "/error/message", "E43").await,
        ["the prompt of the planner differs", "E42", "E43"],
    );
}

#[tokio::test]
async fn an_edit_that_nothing_reads_is_a_difference_too() {
    let draft =
        PlanDraft::parse(&json!({"steps": [step("a", "mail", "hi")], "output": "done"}).to_string()).unwrap();
    let mut saved =
        record(&World::new(ScriptedModel::new()).agent().build().unwrap(), Job::plan(draft)).await;
    replay(&saved).await.unwrap();
    entry(&mut saved, "a")["result"] = "bounced".into();
    assert_holds(&replay(&saved).await.unwrap_err().to_string(), ["step `a` has another result"]);
}

#[tokio::test]
async fn a_reworded_prompt_is_a_difference_unless_prompts_are_ignored() {
    let recording = parse(&recorded().await);
    let prompts = Prompts::default().with("step", "Be brief.").unwrap();
    let agent = Agent::builder().prompts(prompts).for_replay(&recording).build().unwrap();
    assert_eq!(agent.replay(recording.clone()).await.unwrap_err().step.unwrap(), "sum");
    agent.replay(Replay::new(recording).ignore_prompts()).await.unwrap();
}

#[tokio::test]
async fn a_live_model_may_plan_otherwise_but_must_make_the_same_writes() {
    let recording = parse(&recorded().await);
    let live = async |steps: Vec<Value>| {
        let model = ScriptedModel::from_replies([plan(steps), "Done.".into()]);
        Agent::builder()
            .model(model)
            .build()
            .unwrap()
            .replay(Replay::new(recording.clone()).live_model())
            .await
    };
    let (look, charge) = (|id| step(id, "look", "owls"), step("y", "charge", "${x.result.found}"));
    assert_eq!(live(vec![look("x"), look("again"), charge]).await.unwrap().answer(), "Done.");
    assert_holds(
        &live(vec![look("x")]).await.unwrap_err().to_string(),
        ["does not make the call to `charge`"],
    );
    for tool in ["mail", "publish"] {
        let difference = live(vec![step("z", tool, "hello")]).await.unwrap_err().to_string();
        assert_holds(&difference, ["step `z`", tool, "not in the recording", "hello"]);
    }
}

#[tokio::test]
async fn peoples_answers_and_react_rounds_replay() {
    let world = World::replying([call("publish", "one"), call("publish", "two"), "Published one.".into()]);
    let agent = world.agent().build().unwrap();
    let mut report = agent.run(goal_with(Strategy::React).id("r")).await.unwrap();
    assert_eq!(replay(&json!(agent.recording("r").await.unwrap())).await.unwrap().status, RunStatus::Waiting);
    for answer in [Answer::Approve, Answer::Deny] {
        agent.answer("r", &report.requests[0].id, answer).await.unwrap();
        report = agent.resume("r").await.unwrap();
    }
    let replayed = replay(&json!(agent.recording("r").await.unwrap())).await.unwrap();
    assert_eq!((replayed.status, replayed.answer()), (report.status, report.answer()));
}

#[tokio::test(start_paused = true)]
async fn retries_doubts_and_the_order_of_parallel_steps_replay_without_waiting() {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    let slow = Tool::new(ToolSpec::new("slow", "Waits.").with_effect(Effect::Read), |params, _| async move {
        tokio::time::sleep(Duration::from_secs(params["seconds"].as_u64().unwrap())).await;
        match params["flaky"] == true && ATTEMPTS.fetch_add(1, Ordering::Relaxed) < 2 {
            true => Err(ToolError::transient("busy")),
            false => Ok(params["seconds"].clone()),
        }
    });
    let lost = Tool::new(ToolSpec::new("lost", "Writes.").with_effect(Effect::Write), |_, _| async {
        Err(ToolError::unknown("reset"))
    });
    let steps = [
        json!({"id": "all", "tool": "slow", "for_each": [9, 1, 5], "params": {"seconds": "${item}"}}),
        json!({"id": "flaky", "tool": "slow", "params": {"seconds": 2, "flaky": true}}),
        json!({"id": "write", "tool": "lost"}),
    ];
    let world = World::replying([plan(steps), "Done.".into()]);
    let agent = world.agent().tools([slow, lost]).allow("lost").build().unwrap();
    let waiting = agent.run(Job::goal("Do the job.").id("r")).await.unwrap();
    agent.answer("r", &waiting.requests[0].id, Answer::Done(json!("it happened"))).await.unwrap();
    assert_status(&agent.resume("r").await.unwrap(), RunStatus::Completed);

    let (saved, began) = (json!(agent.recording("r").await.unwrap()), tokio::time::Instant::now());
    let report = replay(&saved).await.unwrap();
    assert_eq!((report.step("flaky").unwrap().attempts, began.elapsed()), (3, Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn groups_rounds_and_failed_expectations_replay() {
    let rounds = AtomicU32::new(0);
    let poll = Tool::new(ToolSpec::new("poll", "Counts.").with_effect(Effect::Read), move |_, _| {
        std::future::ready(Ok(json!({"count": rounds.fetch_add(1, Ordering::Relaxed)})))
    });
    let mut picky = step("picky", "look", "owls");
    (picky["expect"], picky["optional"]) = (json!("${picky.result.found} == 'nothing'"), json!(true));
    let wait = json!({"until": "${job.last.ask.count} == 2", "wait_ms": 60_000});
    let steps = [json!({"id": "job", "repeat": wait, "steps": [{"id": "ask", "tool": "poll"}]}), picky];
    let agent = World::replying([plan(steps), "Done.".into()]).agent().tool(poll).build().unwrap();
    let report = replay(&record(&agent, "Do the job.").await).await.unwrap();
    assert_eq!(report.step("job").unwrap().result.as_array().unwrap().len(), 3);
    assert_eq!(report.step("picky").unwrap().status, pae::StepStatus::Failed);
}

#[tokio::test]
async fn a_run_that_kept_no_prompts_or_spent_its_budget_replays() {
    let mut limits = Limits::default();
    limits.model_calls = 2;
    let agent = World::replying(replies()).agent().keep_prompts(false).limits(limits).build().unwrap();
    assert_holds(
        &replay(&record(&agent, "Do the job.").await).await.unwrap().reason.unwrap(),
        ["limits.model_calls"],
    );
}

#[tokio::test]
async fn a_run_whose_tools_have_changed_is_not_recorded() {
    let world = World::replying(replies());
    let agent = world.agent().build().unwrap();
    let run = agent.run("Do the job.").await.unwrap().run_id;
    let records = pae::Runs::records(&*agent, &run).await.unwrap();
    let bare = Agent::builder().model(ScriptedModel::new()).build().unwrap();
    assert_holds(&bare.recording_from(&records).await.unwrap_err().to_string(), ["cannot be recorded"]);
}

#[test]
fn a_file_that_is_no_recording_is_refused() {
    for (text, says) in [
        ("", "cannot be read"),
        ("{}", "not a recording"),
        (r#"{"pae_recording": 9}"#, "newer pae"),
        (r#"{"pae_recording": 1}"#, "missing field"),
    ] {
        assert_holds(&text.parse::<Recording>().unwrap_err().to_string(), [says]);
    }
}
