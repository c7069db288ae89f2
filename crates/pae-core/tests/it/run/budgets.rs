//! Running out of something is an outcome that keeps the finished work.

use expect_test::expect;
use pae_core::{Answer, ProblemKind, RunStatus, run::Input};

use super::sim::{Script, Sim, check, check_goal, plan, replace};

const MODEL_STEPS: &str =
    "a llm {'task': 'a'}; b llm {'task': '${a.result}'}; c read {} {'depends_on': ['b']}";

#[test]
fn model_calls() {
    check(
        MODEL_STEPS,
        Script::new().limits(|limits| limits.model_calls = 1).synthesizer(Ok("prose".into())),
        expect![[r#"
            0 call a
            10 call b
            20 synthesize
            == partial: the limit of 1 model calls was reached (`limits.model_calls`); step `b` was cut short; 1 step was skipped
            a completed "a"
            b failed: the limit of 1 model calls was reached (`limits.model_calls`)
            c skipped: the run was stopped: the limit of 1 model calls was reached (`limits.model_calls`)
        "#]],
    );
}

#[test]
fn tokens() {
    check(
        MODEL_STEPS,
        Script::new().limits(|limits| limits.tokens = 100),
        expect![[r#"
            0 call a
            10 call b
            == partial: the limit of 100 tokens was reached (`limits.tokens`); step `b` was cut short; 1 step was skipped
            a completed "a"
            b failed: the limit of 100 tokens was reached (`limits.tokens`)
            c skipped: the run was stopped: the limit of 100 tokens was reached (`limits.tokens`)
        "#]],
    );
}

#[test]
fn a_child_run_spends_the_same_budget() {
    check(
        "c subplan {'task': 't'}",
        Script::new().plans([MODEL_STEPS]).limits(|limits| limits.model_calls = 2),
        expect![[r#"
            0 plan for c
            100 call c/a
            110 call c/b
            == partial: the limit of 2 model calls was reached (`limits.model_calls`); step `c` was cut short
            c failed: the limit of 2 model calls was reached (`limits.model_calls`); step `c/b` was cut short; 1 step was skipped
            c/a completed "a"
            c/b failed: the limit of 2 model calls was reached (`limits.model_calls`)
            c/c skipped: the run was stopped: the limit of 2 model calls was reached (`limits.model_calls`)
        "#]],
    );
}

#[test]
fn steps() {
    let script = || Script::new().limits(|limits| limits.steps = 3);
    check(
        "a read; b read {'x': '${item}'} {'for_each': [1, 2], 'depends_on': ['a']}",
        script(),
        expect![[r#"
            0 call a
            == partial: the limit of 3 steps would be passed (`limits.steps`); step `b` was cut short
            a completed
            b failed: its list has 2 items, and the limit of 3 steps would be passed (`limits.steps`)
        "#]],
    );
    check_goal(
        script().plans(["a read; b read; c read; d read"]),
        expect![[r#"
        0 plan
        == failed: the limit of 3 steps would be passed (`limits.steps`)
    "#]],
    );
    let refusal = Sim::start(script().saved(plan("a read; b read; c read; d read"))).err().unwrap();
    assert_eq!(refusal[0].kind, ProblemKind::Limit);
}

#[test]
fn replans() {
    let script = Script::new()
        .planner(|request| Ok(replace(&format!("a read {{'fail': 'E{}'}}", request.steps.len()))));
    check_goal(
        script.limits(|limits| limits.replans = 2),
        expect![[r#"
        0 plan
        100 call a
        110 plan
        210 call a
        220 plan
        320 call a
        == failed: step `a` failed: E2; the limit of 2 re-plans was reached (`limits.replans`)
        a failed: E0 (replaced)
        a failed: E1 (replaced)
        a failed: E2
    "#]],
    );
}

#[test]
fn when_time_is_up_reads_are_given_up_and_writes_may_end() {
    let steps = "r read {'ms': 5000}; w write {'ms': 2000}; next read {} {'depends_on': ['w']}; p pay; again put {'fail': 'busy'}";
    check(
        steps,
        Script::new().limits(|limits| limits.seconds = 1),
        expect![[r#"
            0 ask q1 approval of p: it changes something, and the tool is not allowed
            0 call w, r, again
            1000 abort r
            == partial: the limit of 1 seconds was reached (`limits.seconds`); step `r` was cut short; step `again` was cut short; 2 steps were skipped
            r failed: the limit of 1 seconds was reached (`limits.seconds`)
            w completed
            next skipped: the run was stopped: the limit of 1 seconds was reached (`limits.seconds`)
            p skipped: the run was stopped: the limit of 1 seconds was reached (`limits.seconds`)
            again failed: busy; the run was stopped: the limit of 1 seconds was reached (`limits.seconds`)
        "#]],
    );
}

#[test]
fn waiting_for_a_person_takes_no_time() {
    let script = Script::new().saved(plan("p pay")).limits(|limits| limits.seconds = 1);
    let sim =
        Sim::start(script).unwrap().at(3_600_000, Input::Answered("q1".into(), Answer::Approve)).finish();
    expect![[r#"
        0 ask q1 approval of p: it changes something, and the tool is not allowed
        3600000 answer q1 Approve
        3600000 call p
        == completed
        p completed
    "#]]
    .assert_eq(&sim.story());
    assert_eq!(sim.report().elapsed_ms.round(), 10.0);
}

#[test]
fn the_driver_may_stop_a_waiting_run() {
    let script = Script::new().saved(plan("a read; p pay")).synthesizer(Ok("prose".into()));
    let sim = Sim::start(script).unwrap().at(50, Input::Stop("the history is full".into()));
    let sim = sim.die_at(60);
    assert_eq!(sim.report().status, RunStatus::Executing);
    expect![[r#"
        0 ask q1 approval of p: it changes something, and the tool is not allowed
        0 call a
        50 synthesize
        == partial "prose": the history is full; 1 step was skipped
        a completed
        p skipped: the run was stopped: the history is full
    "#]]
    .assert_eq(&sim.finish().story());
}

#[test]
fn steps_that_were_called_off_use_up_no_permits() {
    let plans = [
        "f read {'fail': 'E42'}; r rated {'n': '${item}'} {'for_each': [1, 2, 3, 4, 5, 6]}",
        "r rated {'n': 0}",
    ];
    check_goal(
        Script::new().plans(plans),
        expect![[r#"
        0 plan
        100 call f, r[0]
        110 plan
        200 call r[1]
        400 call r
        == completed
        f failed: E42 (replaced)
        r skipped: replaced by a re-plan (replaced)
        r[0] completed (replaced)
        r[1] completed (replaced)
        r completed
    "#]],
    );
}
