//! The tokio driver: scheduling, time-outs, cancellation, events and model calls. The clock is a fake one.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use pae_core::{
    Answer, Context, EventKind, ModelError, ModelErrorKind, PlanDraft, Proposal, RunStatus, StepDraft, Tool,
    ToolError, ToolOverride, run::Limits,
};
use pae_exec::{Engine, Error, Job};
use serde_json::json;
use tokio::time::Instant;

use crate::support::{CountingModel, World, ask_tool, plan, planner, statuses};

fn overriding(change: impl FnOnce(&mut ToolOverride)) -> ToolOverride {
    let mut changes = ToolOverride::default();
    change(&mut changes);
    changes
}

#[tokio::test(start_paused = true)]
async fn a_slow_sibling_holds_nobody_up() {
    let step = |id: &str, ms: u64, after: &[&str]| json!({"id": id, "tool": "read", "params": {"ms": ms}, "depends_on": after});
    let steps = json!([
        step("slow", 10_000, &[]),
        step("a", 3000, &[]),
        step("b", 3000, &["a"]),
        step("c", 3000, &["b"])
    ]);
    let report = World::default().engine().run(plan(steps)).await.unwrap();
    assert_eq!((report.status, report.elapsed_ms), (RunStatus::Completed, 10_000.0));
    assert_eq!(report.step("c").unwrap().finished_ms, Some(9000.0));
}

#[tokio::test(start_paused = true)]
async fn a_failing_or_panicking_tool_fails_its_step_alone() {
    let world = World::default();
    let steps = json!([
        {"id": "boom", "tool": "read", "params": {"n": 1, "fail": "panic"}},
        {"id": "busy", "tool": "read", "params": {"n": 2, "fail": "transient"}},
        {"id": "after", "tool": "read", "depends_on": ["boom"]},
        {"id": "fine", "tool": "read", "params": {"n": 3}},
    ]);
    let report = world.engine().run(plan(steps)).await.unwrap();
    assert_eq!(statuses(&report), "boom failed, busy failed, after skipped, fine completed");
    assert_eq!(report.status, RunStatus::Partial);
    assert_eq!(report.steps[0].error.as_deref(), Some("the tool panicked: a scripted panic"));
    let busy = &report.steps[1];
    assert_eq!(busy.attempts, 3);
    assert!(busy.retried[1].started_ms - busy.retried[0].finished_ms >= 200.0, "{busy:?}");
}

#[tokio::test(start_paused = true)]
async fn a_time_out_retries_a_read_and_leaves_a_write_in_doubt() {
    let world = World::default();
    let quick = overriding(|tool| tool.timeout_ms = Some(50));
    let engine = world
        .builder()
        .tool_override("read", quick.clone())
        .tool_override("pay", quick)
        .allow("pay")
        .build()
        .unwrap();
    let steps = json!([
        {"id": "r", "tool": "read", "params": {"n": 1, "ms": 1000}},
        {"id": "w", "tool": "pay", "params": {"n": 2, "ms": 1000}},
    ]);
    let report = engine.run(plan(steps)).await.unwrap();
    assert_eq!((statuses(&report).as_str(), report.status), ("r failed, w in_doubt", RunStatus::Waiting));
    assert_eq!(world.log(), ["read 1", "pay 2", "read 1", "read 1"]);
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_keeps_finished_work() {
    let mut limits = Limits::default();
    limits.seconds = 5;
    let steps = json!([{"id": "a", "tool": "read"}, {"id": "b", "tool": "read", "params": {"ms": 60_000}}]);
    let report = World::default().builder().limits(limits).build().unwrap().run(plan(steps)).await.unwrap();
    assert_eq!((statuses(&report).as_str(), report.status), ("a completed, b failed", RunStatus::Partial));
    assert!(report.reason.unwrap().contains("limits.seconds") && report.elapsed_ms < 5010.0);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_shared_by_all_runs() {
    let world = World::default();
    let engine = world
        .builder()
        .tool_override("read", overriding(|tool| tool.per_second = Some(2.0)))
        .build()
        .unwrap();
    let five = || engine.run(plan(json!([{"id": "a", "tool": "read", "for_each": [1, 2, 3, 4, 5]}])));
    let began = Instant::now();
    let (first, second) = tokio::join!(five(), five());
    assert_eq!((first.unwrap().status, second.unwrap().status), (RunStatus::Completed, RunStatus::Completed));
    assert_eq!(began.elapsed(), Duration::from_millis(4500));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_resumes_its_reads_and_doubts_its_writes() {
    let world = World::default();
    let engine = world.builder().allow("pay").build().unwrap();
    let steps = json!([
        {"id": "done", "tool": "read", "params": {"n": 0}},
        {"id": "r", "tool": "read", "params": {"n": 1, "ms": 1000}, "depends_on": ["done"]},
        {"id": "w", "tool": "pay", "params": {"n": 2, "ms": 1000}, "depends_on": ["done"]},
    ]);
    let handle = engine.start(Job::plan(plan(steps)).id("r1")).await.unwrap();
    world.until_logged("pay 2").await;
    handle.canceller().cancel();
    let report = handle.finish().await.unwrap();
    assert_eq!(
        (statuses(&report).as_str(), report.status),
        ("done completed, r pending, w in_doubt", RunStatus::Cancelled)
    );

    engine.answer("r1", &report.requests[0].id, Answer::Done(json!("paid"))).await.unwrap();
    let report = engine.resume("r1").await.unwrap();
    assert_eq!((report.status, &*report.steps[2].result), (RunStatus::Completed, &json!("paid")));
    assert_eq!(world.log(), ["read 0", "read 1", "pay 2", "read 1"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_handle_leaves_the_run_going_and_dropping_a_run_cancels_it() {
    let engine = World::default().engine();
    let job = |id| Job::plan(plan(json!([{"id": "a", "tool": "read", "params": {"ms": 100}}]))).id(id);
    drop(engine.start(job("started")).await.unwrap());
    assert!(tokio::time::timeout(Duration::from_millis(10), engine.run(job("dropped"))).await.is_err());
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(engine.report("started").await.unwrap().status, RunStatus::Completed);
    assert_eq!(engine.report("dropped").await.unwrap().status, RunStatus::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn an_attended_run_waits_off_the_clock_and_its_events_can_be_read_again() {
    let engine = World::default().engine();
    let steps = json!([{"id": "w", "tool": "pay", "params": {"n": 5}}]);
    let mut handle = engine.start(Job::plan(plan(steps)).id("r1").attended()).await.unwrap();
    let mut seen = Vec::new();
    while let Some(event) = handle.next().await {
        if let EventKind::Asked { request } = &event.kind {
            tokio::time::sleep(Duration::from_secs(7200)).await;
            engine.answer("r1", &request.id, Answer::Approve).await.unwrap();
        }
        seen.push(event);
    }
    let report = handle.finish().await.unwrap();
    assert_eq!((report.status, report.elapsed_ms), (RunStatus::Completed, 0.0));
    assert_eq!(engine.events("r1").await.unwrap(), seen);
}

#[tokio::test]
async fn a_tool_gets_its_callers_data_scope_and_key() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}
    struct Tenant(&'static str);

    let who = Tool::idempotent("who", "", |_: Nothing, context: Context| async move {
        let tenant = context.data::<Tenant>().ok_or(ToolError::failed("no tenant"))?;
        Ok::<_, ToolError>((
            tenant.0,
            context.scope().to_string(),
            context.idempotency_key().map(str::to_owned),
        ))
    });
    let engine =
        Engine::builder().tool(who).allow("who").build().unwrap().scoped("acme").with_data(Tenant("Acme"));
    let steps = json!({"steps": [{"id": "a", "tool": "who"}], "output": "${a.result}"});
    let run = || {
        engine.run_as::<(String, String, String)>(plan(steps.clone())).map(|run| run.unwrap().answer.unwrap())
    };
    let (first, second) = (run().await, run().await);
    assert_eq!((first.0.as_str(), first.1.as_str()), ("Acme", "acme"));
    assert_ne!(first.2, second.2);
}

#[tokio::test]
async fn what_the_engine_lacks_is_refused_before_anything_runs() {
    let world = World::default();
    let engine = world.engine();
    let mail_then_nonsense = json!([{"id": "a", "tool": "pay"}, {"id": "b", "tool": "teleport"}]);
    assert!(matches!(
        engine.run(Job::plan(plan(mail_then_nonsense)).allow("pay")).await,
        Err(Error::Invalid(_))
    ));
    assert!(matches!(engine.run("a goal").await, Err(Error::Unsupported(_))));
    let misspelt = engine.run(Job::plan(plan(json!([{"id": "a", "tool": "pay"}]))).allow("pya")).await;
    assert!(
        misspelt
            .unwrap_err()
            .to_string()
            .contains("`pya`, but there is no such tool; the tools are read, put, pay")
    );
    assert!(world.log().is_empty() && engine.runs(&Default::default()).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_planner_that_panics_fails_the_run_honestly() {
    let engine =
        World::default().builder().planner(planner(|_, _| async { panic!("a scripted panic") }.boxed()));
    let report = engine.build().unwrap().run("a goal").await.unwrap();
    assert_eq!(
        (report.status, report.reason.as_deref()),
        (RunStatus::Failed, Some("the planner failed: it panicked"))
    );
}

#[tokio::test]
async fn planning_alone_runs_and_keeps_nothing() {
    let world = World::default();
    let draft = plan(json!([{"id": "a", "tool": "read"}]));
    let script = planner(move |_, context| {
        context.preview_step(draft.steps[0].clone());
        std::future::ready(Ok(Proposal::replace(draft.clone()))).boxed()
    });
    let engine = world.builder().planner(script).build().unwrap();
    let checked = engine.plan("look").await.unwrap();
    assert_eq!((checked.draft().goal.as_deref(), checked.draft().steps.len()), (Some("look"), 1));
    assert!(world.log().is_empty() && engine.runs(&Default::default()).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_model_is_retried_as_asked_unless_its_quota_is_spent() {
    for (error, log, waited_ms) in [
        (
            ModelError::new(ModelErrorKind::RateLimited, "slow down"),
            &["model", "model", "asked"][..],
            41_000.0,
        ),
        (ModelError::new(ModelErrorKind::Quota, "no credit"), &["model"], 0.0),
    ] {
        let world = World::default();
        let model = CountingModel::new(&world);
        model.errors.lock().unwrap().push(error.with_retry_after(Duration::from_secs(41)));
        let engine = world.builder().tool(ask_tool(&world)).model(model).build().unwrap();
        let report = engine.run(plan(json!([{"id": "a", "tool": "ask"}]))).await.unwrap();
        assert_eq!(
            (world.log(), report.elapsed_ms),
            (log.iter().map(|line| line.to_string()).collect(), waited_ms)
        );
        assert_eq!(report.usage.model_calls, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn parallel_steps_cannot_overrun_the_model_budget() {
    let world = World::default();
    let mut limits = Limits::default();
    limits.model_calls = 3;
    let engine = world
        .builder()
        .tool(ask_tool(&world))
        .model(CountingModel::new(&world))
        .limits(limits)
        .build()
        .unwrap();
    let steps =
        json!([{"id": "a", "tool": "ask", "params": {"n": "${item}"}, "for_each": [1, 2, 3, 4, 5, 6]}]);
    let report = engine.run(plan(steps)).await.unwrap();
    assert_eq!(world.log().iter().filter(|line| *line == "model").count(), 3);
    assert_eq!(
        (report.status, report.progress.completed, report.usage.input_tokens),
        (RunStatus::Partial, 3, 30)
    );
}

#[tokio::test(start_paused = true)]
async fn a_resume_does_not_pay_for_a_reply_again() {
    let world = World::default();
    let engine = world.builder().tool(ask_tool(&world)).model(CountingModel::new(&world)).build().unwrap();
    let steps = json!([{"id": "a", "tool": "ask", "params": {"ms": 1000}}]);
    let handle = engine.start(Job::plan(plan(steps)).id("r1")).await.unwrap();
    world.until_logged("asked").await;
    handle.canceller().cancel();
    handle.finish().await.unwrap();
    let report = engine.resume("r1").await.unwrap();
    assert_eq!(world.log(), ["model", "asked", "asked"]);
    assert_eq!((&*report.steps[0].result, report.usage.model_calls), (&json!("reply 1"), 1));
}

#[tokio::test]
async fn a_chain_of_a_hundred_thousand_steps_runs() {
    let step = |n: usize| {
        StepDraft::new(format!("s{n}"), "read", json!({})).after(n.checked_sub(1).map(|m| format!("s{m}")))
    };
    let report = World::default().engine().run(PlanDraft::new((0..100_000).map(step))).await.unwrap();
    assert_eq!((report.status, report.progress.completed), (RunStatus::Completed, 100_000));
}

#[tokio::test(start_paused = true)]
async fn a_retried_run_that_waits_is_kept_in_memory_however_many_others_end() {
    let engine = World::default().engine();
    let steps = || plan(json!([{"id": "p", "tool": "pay", "params": {"n": 1}}]));
    engine.run(Job::plan(steps()).id("r").allow("pay")).await.unwrap();
    engine.retry(pae_exec::Retry::new("r").from("p")).await.unwrap();
    for _ in 0..300 {
        engine.run(Job::plan(steps()).allow("pay")).await.unwrap();
    }
    assert_eq!(engine.report("r").await.unwrap().status, RunStatus::Waiting);
}
