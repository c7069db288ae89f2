//! One behavioural suite. Each case is written once, and runs on one machine and on Temporal.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use pae_core::{
    Answer, Event, FailureKind, JournalError, Report, RequestFilter, RequestKind, RunFilter, RunId,
    RunStatus::{Cancelled, Completed, Failed, Partial, Waiting},
    StepReport, StepStatus,
};
use pae_exec::{Engine, Error, Job, Retry, Runs};
use pae_temporal::Client;
use serde_json::json;

use crate::kit::{self, Log, MODEL_CALLS, assert_mentions, assert_status, plan};

pub(crate) enum Driver {
    Tokio(Engine),
    Temporal(Client),
}

macro_rules! on_either {
    ($driver:expr, $($call:tt)+) => {
        match $driver {
            Driver::Tokio(engine) => engine.$($call)+.await,
            Driver::Temporal(client) => client.$($call)+.await.map_err(|error| match error {
                pae_temporal::Error::Refused(refusal) => refusal,
                error => panic!("{error}"),
            }),
        }
    };
}

impl Driver {
    fn runs(&self) -> &dyn Runs {
        match self {
            Self::Tokio(engine) => engine,
            Self::Temporal(client) => client,
        }
    }

    async fn try_run(&self, job: impl Into<Job>) -> Result<Report, Error> {
        on_either!(self, run(job))
    }

    async fn run(&self, job: impl Into<Job>) -> Report {
        self.try_run(job).await.unwrap()
    }

    async fn report(&self, run: &str) -> Result<Report, Error> {
        on_either!(self, report(run))
    }

    async fn answer(&self, report: &Report, request: usize, answer: Answer) -> Result<(), Error> {
        on_either!(self, answer(&report.run_id, &report.requests[request].id, answer))
    }

    async fn resume(&self, report: &Report) -> Report {
        on_either!(self, resume(&report.run_id)).unwrap()
    }
}

/// Hands the name of each case to a macro that makes a test of it.
macro_rules! each_case {
    ($test:ident) => {
        $test!(references_carry_values_and_types);
        $test!(fan_out_keeps_order_and_obeys_conditions);
        $test!(runs_take_turns_and_notes_are_kept);
        $test!(json_text_is_looked_into_and_parameters_are_converted);
        $test!(a_condition_covers_a_group);
        $test!(rounds_pause_and_end_at_their_limit);
        $test!(a_loop_carries_on_after_each_approval);
        $test!(a_cancel_cuts_a_pause_short);
        $test!(an_unexpected_result_fails_its_step);
        $test!(a_plan_continues_with_no_replan);
        $test!(every_call_knows_the_time_of_the_start);
        $test!(errors_are_retried_by_one_layer);
        $test!(a_replan_keeps_finished_work);
        $test!(an_approval_takes_one_answer);
        $test!(questions_and_reviews_wait_for_a_person);
        $test!(a_write_of_unknown_outcome_is_settled_by_a_person);
        $test!(child_runs_share_approvals_and_budget);
        $test!(model_calls_stop_at_the_budget);
        $test!(a_rule_lets_only_the_calls_that_meet_it_through);
        $test!(an_edited_approval_is_called_and_reported);
        $test!(a_retry_finishes_a_run_and_repeats_no_write);
        $test!(a_follow_up_uses_earlier_results_and_is_bound_by_earlier_writes);
        $test!(bad_jobs_are_refused_before_anything_runs);
        $test!(a_run_is_listed_followed_cancelled_and_resumed_by_id);
    };
}
pub(crate) use each_case;

mod on_tokio {
    macro_rules! test {
        ($case:ident) => {
            #[tokio::test]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                let engine = super::kit::engine(folder.path(), "here").build().unwrap();
                super::$case(super::Driver::Tokio(engine), super::Log(folder.path().into())).await;
            }
        };
    }

    each_case!(test);
}

pub(crate) async fn references_carry_values_and_types(driver: Driver, _: Log) {
    let plan = plan(json!({
        "inputs": {"name": "nobody"},
        "steps": [
            {"id": "b", "tool": "read", "params": {"value": {"big": "${a.result[?@.n > 1].n}", "text": "${input.name}: ${a.result[0].n}"}}},
            {"id": "a", "tool": "read", "params": {"value": [{"n": 0.1}, {"n": 2}, {"n": 9007199254740993_u64}]}},
        ],
        "output": "${b.result}",
    }));
    let report = driver.run(Job::plan(plan).input("name", "Zoë ${x}").id("a/b")).await;
    assert_status(&report, Completed);
    assert_eq!(*report.answer, json!({"big": [2, 9007199254740993_u64], "text": "Zoë ${x}: 0.1"}));
    assert_eq!(driver.report("a/b").await.unwrap().steps, report.steps);
}

pub(crate) async fn fan_out_keeps_order_and_obeys_conditions(driver: Driver, log: Log) {
    let plan = plan(json!({
        "steps": [
            {"id": "list", "tool": "read", "params": {"value": [3, 0, 1, 2]}},
            {"id": "a", "tool": "limited", "for_each": "${list.result}", "params": {"value": "${item}"}},
            {"id": "b", "tool": "read", "for_each": "${list.result}", "when": "${item}", "params": {"value": "#${a.each}"}},
        ],
        "output": "${b.result}",
    }));
    assert_eq!(*driver.run(plan).await.answer, json!(["#3", null, "#1", "#2"]));
    assert_eq!((log.read("limited").len(), log.read("read").len()), (4, 4));
}

pub(crate) async fn runs_take_turns_and_notes_are_kept(driver: Driver, _: Log) {
    let plan =
        || plan(json!([{"id": "a", "tool": "single", "for_each": [1, 2, 3], "params": {"n": "${item}"}}]));
    for report in <[_; 2]>::from(tokio::join!(driver.run(plan()), driver.run(plan()))) {
        assert_status(&report, Completed);
        assert_eq!(report.step("a[1]").unwrap().note.as_deref(), Some(r#"{"n":2}"#));
    }
}

pub(crate) async fn json_text_is_looked_into_and_parameters_are_converted(driver: Driver, log: Log) {
    let plan = plan(json!([
        {"id": "json", "tool": "read", "params": {"value": r#"{"items": [{"n": "417"}]}"#}},
        {"id": "count", "tool": "single", "params": {"n": "${json.result.items[0].n}"}},
        {"id": "prose", "tool": "read", "params": {"value": "Account 12 is on hold"}},
        {"id": "pay", "tool": "write", "unless": "${prose.result[?@.hold]}"},
    ]));
    let report = driver.run(Job::plan(plan).allow("write")).await;
    assert_eq!(*report.step("count").unwrap().params, json!({"n": 417}));
    assert_mentions(report.step("pay").unwrap().error.as_ref(), "Account 12");
    assert_eq!((report.status, log.read("write").len()), (Partial, 0));
}

pub(crate) async fn a_condition_covers_a_group(driver: Driver, log: Log) {
    let plan = plan(json!({
        "steps": [{"id": "g", "for_each": [5, 200], "when": "${item} > 100", "steps": [
            {"id": "look", "tool": "read", "params": {"value": "${item}"}},
            {"id": "pay", "tool": "write", "params": {"value": "${look.result}"}},
        ]}],
        "output": "${g.result}",
    }));
    let waiting = driver.run(plan).await;
    assert_eq!(waiting.requests[0].step, Some("g[1]/pay".into()));
    driver.answer(&waiting, 0, Answer::Approve).await.unwrap();
    assert_eq!(*driver.resume(&waiting).await.answer, json!([null, {"look": 200, "pay": 200}]));
    assert_eq!((log.read("read").len(), log.read("write").len()), (1, 1));
}

/// A step `all` that counts up from 1 until it gives 3.
fn counting(tool: &str, wait_ms: u64, max: u64) -> Job {
    let repeat = json!({"until": "${all.last} == 3", "add": {"value": 1}, "wait_ms": wait_ms, "max": max});
    Job::plan(plan(json!({
        "steps": [{"id": "all", "tool": tool, "params": {"value": 1}, "repeat": repeat}],
        "output": "${all.result}",
    })))
}

pub(crate) async fn rounds_pause_and_end_at_their_limit(driver: Driver, _: Log) {
    let began = Instant::now();
    assert_eq!(*driver.run(counting("read", 1000, 3)).await.answer, json!([1, 2, 3]));
    assert!(began.elapsed() > Duration::from_millis(1900), "{:?}", began.elapsed());

    let report = driver.run(counting("read", 0, 2)).await;
    assert_mentions(report.step("all").unwrap().error.as_ref(), "`max`");
}

pub(crate) async fn a_loop_carries_on_after_each_approval(driver: Driver, log: Log) {
    let mut report = driver.run(counting("write", 10, 3)).await;
    for round in 0..3 {
        assert_eq!(report.requests[0].step, Some(format!("all[{round}]").into()));
        assert_eq!(log.read("write").len(), round);
        driver.answer(&report, 0, Answer::Approve).await.unwrap();
        report = driver.resume(&report).await;
    }
    assert_eq!((&*report.answer, log.read("write").len()), (&json!([1, 2, 3]), 3));
}

pub(crate) async fn a_cancel_cuts_a_pause_short(driver: Driver, log: Log) {
    let (runs, id) = (driver.runs(), RunId::from("poll"));
    let _handle = runs.start(counting("read", 600_000, 3).id(&id)).await.unwrap();
    let is_done = |step: &StepReport| step.status == StepStatus::Completed;
    while !driver.report("poll").await.unwrap().step("all[0]").is_some_and(is_done) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_status(&runs.cancel(&id).await.unwrap(), Cancelled);
    assert_eq!(log.read("read").len(), 1);
}

pub(crate) async fn an_unexpected_result_fails_its_step(driver: Driver, log: Log) {
    let plan = plan(json!([
        {"id": "who", "tool": "read", "params": {"value": ["Sam A", "Sam B"]}, "expect": "length(${who.result}) == 1"},
        {"id": "mail", "tool": "write", "params": {"value": "${who.result[0]}"}},
    ]));
    let report = driver.run(Job::plan(plan).allow("write")).await;
    assert_mentions(report.steps[0].error.as_ref(), "`expect`");
    assert_eq!((report.steps[1].status, log.read("write").len()), (StepStatus::Skipped, 0));
}

pub(crate) async fn a_plan_continues_with_no_replan(driver: Driver, log: Log) {
    let report = driver.run(Job::goal("pick")).await;
    assert_status(&report, Completed);
    assert_eq!((&*report.answer, report.replans), (&json!("Sam"), 0));
    assert_eq!((report.usage.model_calls, log.read("read").len()), (2, 2));
}

pub(crate) async fn every_call_knows_the_time_of_the_start(driver: Driver, _: Log) {
    let job = || {
        Job::plan(plan(json!({
            "steps": [{"id": "a", "tool": "think", "params": {"briefing": true}}],
            "output": ["${run.today}", "${run.now}", "${a.result}"],
        })))
    };
    let now = "2023-11-30T23:30:00-05:00";
    let told = json!([now, "Use euros."]);
    assert_eq!(*driver.run(job().now(now.parse().unwrap())).await.answer, json!(["2023-11-30", now, told]));
    assert_eq!(*driver.run(Job::goal("tell").now(now.parse().unwrap())).await.answer, told);

    // By default it is the time in the engine's zone, which on Temporal is a worker's.
    let answer = driver.run(job()).await.answer;
    assert!(answer[1].as_str().unwrap().ends_with("+05:30") && answer[1] == answer[2][0], "{answer}");
}

pub(crate) async fn errors_are_retried_by_one_layer(driver: Driver, log: Log) {
    let plan = plan(json!([
        {"id": "flaky", "tool": "idempotent", "params": {"fail": "once"}},
        {"id": "once", "tool": "write", "params": {"fail": "once"}},
        {"id": "after", "tool": "read", "depends_on": ["once"]},
        {"id": "late", "tool": "slow", "params": {"hold": true}},
    ]));
    let report = driver.run(Job::plan(plan).allow("idempotent").allow("write")).await;
    assert_status(&report, Partial);
    let outcomes: Vec<_> =
        report.steps.iter().map(|step| format!("{} {}", step.status, step.attempts)).collect();
    assert_eq!(outcomes, ["completed 2", "failed 1", "skipped 0", "failed 3"]);
    assert_eq!(report.steps[3].failure, Some(FailureKind::TimedOut));
    assert_eq!(["idempotent", "write", "slow"].map(|tool| log.read(tool).len()), [2, 1, 3]);
    let keyed = log.read("idempotent");
    assert!(keyed[0]["key"].is_string() && keyed[0]["key"] == keyed[1]["key"]);
}

pub(crate) async fn a_replan_keeps_finished_work(driver: Driver, log: Log) {
    let report = driver.run(Job::goal("mend").allow("write")).await;
    assert_status(&report, Completed);
    assert_eq!((&*report.answer, report.replans, log.read("write").len()), (&json!(7), 1, 1));
    assert_eq!(report.step("bad").unwrap().status, StepStatus::Failed);
    let usage = report.usage;
    assert_eq!((usage.model_calls, usage.input_tokens, usage.output_tokens), (2, 20, 2));

    let calls = driver.runs().model_calls(&report.run_id).await.unwrap();
    assert!(calls.len() == 2 && calls.iter().all(|call| call.request.is_some()), "{calls:?}");
    let folder = tempfile::tempdir().unwrap();
    let engine = kit::engine(folder.path(), "replay").build().unwrap();
    let recording =
        engine.recording_from(&driver.runs().records(&report.run_id).await.unwrap()).await.unwrap();
    assert_eq!(engine.replay(recording).await.unwrap().answer, report.answer);
}

pub(crate) async fn an_approval_takes_one_answer(driver: Driver, log: Log) {
    let plan = plan(json!([
        {"id": "pay", "tool": "write", "for_each": [1, 2], "params": {"value": "${item}"}},
        {"id": "other", "tool": "read"},
    ]));
    let waiting = driver.run(plan).await;
    assert_status(&waiting, Waiting);
    assert_eq!(waiting.step("other").unwrap().status, StepStatus::Completed);
    assert_eq!((&*waiting.requests[0].params, log.read("write").len()), (&json!({"value": 1}), 0));

    assert!(matches!(driver.answer(&waiting, 0, Answer::Retry).await, Err(Error::WrongAnswer(_))));
    let (first, second) = tokio::join!(
        driver.answer(&waiting, 0, Answer::Approve),
        driver.answer(&waiting, 0, Answer::Approve)
    );
    assert!(first.is_ok() != second.is_ok(), "{first:?} {second:?}");
    let again = driver.answer(&waiting, 0, Answer::Deny).await;
    assert!(matches!(again, Err(Error::Journal(JournalError::Answered(_)))), "{again:?}");
    assert_eq!(driver.resume(&waiting).await.requests, waiting.requests[1..]);

    driver.answer(&waiting, 1, Answer::Deny).await.unwrap();
    let report = driver.resume(&waiting).await;
    assert_status(&report, Partial);
    assert_eq!(report.step("pay[1]").unwrap().failure, Some(FailureKind::Denied));
    assert_eq!(log.read("write").len(), 1);
    assert!(driver.answer(&waiting, 1, Answer::Approve).await.is_err());
}

pub(crate) async fn questions_and_reviews_wait_for_a_person(driver: Driver, _: Log) {
    let plan = plan(json!({
        "steps": [{"id": "q", "tool": "ask_user", "params": {"question": "Who?"}}],
        "output": "Hello, ${q.result}",
    }));
    let mut report = driver.run(Job::plan(plan).settings(|settings| settings.review = true)).await;
    for (kind, answer) in
        [(RequestKind::Review, Answer::Approve), (RequestKind::Question, Answer::Text("Ada".into()))]
    {
        assert_eq!(report.requests[0].kind, kind);
        driver.answer(&report, 0, answer).await.unwrap();
        report = driver.resume(&report).await;
    }
    assert_eq!(report.answer(), "Hello, Ada");
}

pub(crate) async fn a_write_of_unknown_outcome_is_settled_by_a_person(driver: Driver, log: Log) {
    let plan = plan(json!({
        "steps": [{"id": "w", "tool": "write", "params": {"fail": "unknown"}}],
        "output": "${w.result}",
    }));
    let waiting = driver.run(Job::plan(plan).allow("write")).await;
    assert_eq!(waiting.steps[0].status, StepStatus::InDoubt);
    driver.answer(&waiting, 0, Answer::Done(json!("receipt"))).await.unwrap();
    assert_eq!(driver.resume(&waiting).await.answer(), "receipt");
    assert_eq!(log.read("write").len(), 1);
}

pub(crate) async fn child_runs_share_approvals_and_budget(driver: Driver, log: Log) {
    let plan = plan(json!({
        "steps": [
            {"id": "sub", "tool": "subplan", "params": {"task": "pay"}},
            {"id": "loop", "tool": "agent", "params": {"task": "look"}},
        ],
        "output": ["${sub.result}", "${loop.result}"],
    }));
    let waiting = driver.run(plan).await;
    assert_eq!(waiting.requests[0].step, Some("sub/p".into()));
    driver.answer(&waiting, 0, Answer::Approve).await.unwrap();
    let report = driver.resume(&waiting).await;
    assert_status(&report, Completed);
    assert_eq!(*report.answer, json!(["saw p", "seen"]));
    assert_eq!((report.usage.model_calls, log.read("model").len(), log.read("write").len()), (4, 4, 1));
}

pub(crate) async fn model_calls_stop_at_the_budget(driver: Driver, log: Log) {
    let wide = json!([{"id": "t", "tool": "think", "for_each": Vec::from_iter(0..20), "params": {"model_calls": 1}}]);
    let long = json!([{"id": "t", "tool": "think", "params": {"model_calls": 20}}]);
    for (runs, (steps, status)) in (1..).zip([(wide, Partial), (long, Failed)]) {
        let report = driver.run(plan(steps)).await;
        assert_status(&report, status);
        assert_mentions(report.reason.as_ref(), "limits.model_calls");
        assert_eq!((report.usage.model_calls, report.usage.input_tokens), (MODEL_CALLS, MODEL_CALLS * 10));
        assert_eq!(log.read("model").len() as u64, runs * MODEL_CALLS);
    }
}

pub(crate) async fn bad_jobs_are_refused_before_anything_runs(driver: Driver, log: Log) {
    let job = |steps| Job::plan(plan(steps)).id("r1");
    let sound = || job(json!([{"id": "a", "tool": "read"}]));
    let unsound = job(json!([{"id": "a", "tool": "reed"}, {"id": "b", "tool": "read", "depend_on": ["a"]}]));
    let refusal = driver.try_run(unsound).await.unwrap_err();
    assert!(matches!(&refusal, Error::Invalid(problems) if problems.len() == 2), "{refusal:?}");
    assert!(matches!(driver.try_run(sound().allow("wrte")).await, Err(Error::Unsupported(_))));
    assert!(matches!(driver.report("r2").await, Err(Error::Journal(JournalError::Unknown(_)))));

    assert_status(&driver.run(sound()).await, Completed);
    assert!(matches!(driver.try_run(sound()).await, Err(Error::Journal(JournalError::Exists(_)))));
    assert_eq!(log.read("read").len(), 1);
}

pub(crate) async fn a_run_is_listed_followed_cancelled_and_resumed_by_id(driver: Driver, _: Log) {
    let (runs, id) = (driver.runs(), RunId::from("a/b"));
    let plan = plan(json!({"goal": "Pay Ada", "steps": [{"id": "pay", "tool": "write"}]}));
    let mut handle = runs.start(Job::plan(plan).id(&id)).await.unwrap();
    let mut seen: Vec<Event> = handle.by_ref().collect().await;
    assert_status(&handle.finish().await.unwrap(), Waiting);

    // A cluster's lists lag a little.
    let listed = loop {
        match runs.list(&RunFilter::search("ada")).await.unwrap().pop() {
            Some(run) => break run,
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    };
    assert_eq!((&listed.run_id, listed.status), (&id, Waiting));
    assert!(runs.in_scope("other".into()).list(&RunFilter::default()).await.unwrap().is_empty());
    let open = runs.requests(&RequestFilter::default()).await.unwrap().remove(0);
    assert_eq!((&open.run_id, open.request.kind), (&id, RequestKind::Approval));

    assert_status(&runs.cancel(&id).await.unwrap(), Cancelled);
    runs.answer(&id, &open.request.id, Answer::Approve).await.unwrap();
    seen.extend(runs.watch(&id, seen.len() as u64).try_collect::<Vec<_>>().await.unwrap());
    let mut handle = runs.resume(id.clone().into()).await.unwrap();
    seen.extend(handle.by_ref().collect::<Vec<_>>().await);
    assert_status(&handle.finish().await.unwrap(), Completed);

    assert_eq!(runs.events(&id, 0).await.unwrap(), seen);
    assert!(seen.iter().map(|event| event.seq).eq(1..=seen.len() as u64));
    assert!(seen[0].time.is_some() && seen.is_sorted_by_key(|event| event.time));
}

pub(crate) async fn a_rule_lets_only_the_calls_that_meet_it_through(driver: Driver, log: Log) {
    let steps =
        json!([{"id": "w", "tool": "ruled", "for_each": [5, 500, null], "params": {"value": "${item}"}}]);
    let waiting = driver.run(Job::plan(plan(steps)).allow("ruled")).await;
    assert_mentions(waiting.requests.first().map(|request| &request.message), "`allow_if` is false");
    assert_mentions(waiting.requests.get(1).map(|request| &request.message), "cannot be judged");
    assert_eq!(log.read("ruled").len(), 1);
}

pub(crate) async fn an_edited_approval_is_called_and_reported(driver: Driver, log: Log) {
    let waiting = driver.run(plan(json!([{"id": "w", "tool": "write", "params": {"value": 500}}]))).await;
    let unsuitable = driver.answer(&waiting, 0, Answer::Approve.with_params(json!(250))).await;
    assert!(matches!(unsuitable, Err(Error::WrongAnswer(_))), "{unsuitable:?}");
    driver.answer(&waiting, 0, Answer::Approve.with_params(json!({"value": 250})).by("ops")).await.unwrap();
    let given = driver.resume(&waiting).await.answers.remove(0);
    assert_eq!((&log.read("write")[0]["value"], &given.request.params["value"]), (&json!(250), &json!(500)));
    assert_eq!((given.by.as_deref(), given.answered_at_ms.is_some()), (Some("ops"), true));
}

pub(crate) async fn a_retry_finishes_a_run_and_repeats_no_write(driver: Driver, log: Log) {
    let steps = |fail: &str| {
        plan(json!([
            {"id": "paid", "tool": "write", "params": {"value": 7}},
            {"id": "told", "tool": "read", "params": {"value": "${paid.result}", "fail": fail}},
        ]))
    };
    let retry = async |retry: Retry| on_either!(&driver, retry(retry));
    assert_status(&driver.run(Job::plan(steps("always")).id("r").allow("write")).await, Partial);
    assert_status(&retry(Retry::new("r")).await.unwrap(), Partial);

    let refused = retry(Retry::new("r").from("nonesuch")).await;
    assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
    assert_eq!(driver.report("r").await.unwrap().revisions.len(), 2);

    assert_status(&retry(Retry::new("r").plan(steps("never"))).await.unwrap(), Completed);
    let refused = retry(Retry::new("r")).await;
    assert!(matches!(refused, Err(Error::NotRetryable { .. })), "{refused:?}");
    assert_status(&retry(Retry::new("r").from("paid")).await.unwrap(), Waiting);
    assert_eq!((log.read("write").len(), log.read("read").len()), (1, 3));

    let events = driver.runs().events(&"r".into(), 0).await.unwrap();
    assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as u64));
}

pub(crate) async fn a_follow_up_uses_earlier_results_and_is_bound_by_earlier_writes(
    driver: Driver,
    log: Log,
) {
    let paying = |value| {
        Job::plan(plan(json!([{"id": "w", "tool": "write", "params": {"value": value}}]))).allow("write")
    };
    driver.run(paying(json!(7)).id("first")).await;
    let second = driver.run(paying(json!("${input.previous.results.w}")).after("first")).await;
    assert_mentions(second.requests.first().map(|request| &request.message), "an earlier run already made");
    assert_eq!((second.after, log.read("write").len()), (Some("first".into()), 1));

    let elsewhere =
        driver.runs().in_scope("another".into()).start(paying(json!(8)).after("first")).await.err();
    assert!(matches!(elsewhere, Some(Error::Journal(JournalError::Unknown(_)))), "{elsewhere:?}");
}
