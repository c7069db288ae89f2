//! Crashes, cancellation and what a resume makes of them.

use std::time::Duration;

use expect_test::expect;
use pae_core::{
    Answer, Effect, ModelReply, RunStatus,
    run::{History, Input, Record, Run, Ticket},
};
use serde_json::json;

use super::sim::{Script, Sim, plan, replace};

const ONE_OF_EACH: &str =
    "r read {'ms': 50}; i put {'ms': 50}; w write {'ms': 50}; z read {} {'depends_on': ['w']}";

fn start(script: &Script) -> Sim {
    Sim::start(script.clone()).unwrap()
}

#[test]
fn after_a_crash_only_a_write_is_in_doubt() {
    let script = Script::new().saved(plan(ONE_OF_EACH));
    let sim = start(&script).die_at(20).resume(script);
    expect![[r#"
        0 call w, r, i
        -- resume
        0 ask q1 in_doubt of w: it may or may not have happened: its process ended during the call
        0 call r, i
        == waiting
        r completed
        i completed
        w in_doubt: it may or may not have happened: its process ended during the call
        z pending
    "#]]
    .assert_eq(&sim.story());
    assert_eq!(sim.world.changes(), ["w", "i"]);
}

#[test]
fn a_cancelled_run_carries_on() {
    let script = Script::new().saved(plan(ONE_OF_EACH));
    let cancelled = start(&script).at(20, Input::Cancel).finish();
    assert_eq!(cancelled.report().status, RunStatus::Cancelled);
    expect![[r#"
        0 call w, r, i
        20 ask q1 in_doubt of w: it may or may not have happened: the run was cancelled during the call
        -- resume
        0 ask q1 in_doubt of w: it may or may not have happened: the run was cancelled during the call
        0 call r, i
        1000 answer q1 Done(String("ok"))
        1000 call z
        == completed
        r completed
        i completed
        w completed
        z completed
    "#]]
    .assert_eq(&cancelled.resume(script.diligent_person()).story());
}

#[test]
fn each_step_keeps_its_own_result() {
    let script = Script::new().saved(plan(
        "a put {'give': '${item}', 'ms': '${item}'} {'for_each': [90, 10, 50]} => '${a.result}'",
    ));
    let sim = start(&script).die_at(20).resume(script.slots(1));
    assert_eq!(*sim.report().answer, json!([90, 10, 50]));
}

#[test]
fn an_answer_given_meanwhile_is_taken_up_and_allowing_a_tool_answers_the_rest() {
    let script = Script::new()
        .saved(plan("a mail {'n': '${item}'} {'for_each': [1, 2]}; s search; b mail {'to': '${s.result}'}"));
    let mut waiting = Sim::run(script.clone());
    waiting.world.answers.push(("q1".into(), Answer::Deny));
    expect![[r#"
        0 ask q1 approval of a[0]: it changes something, and the tool is not allowed
        0 ask q2 approval of a[1]: it changes something, and the tool is not allowed
        0 call s
        10 ask q3 approval of b: untrusted text reached its parameters ["s"]
        -- resume
        0 ask q2 approval of a[1]: it changes something, and the tool is not allowed
        0 ask q3 approval of b: untrusted text reached its parameters ["s"]
        0 answer q2 Approve
        0 call a[1]
        == waiting
        a failed: 1 of 2 instances failed; `a[0]`: denied by the user
        a[0] failed: denied by the user
        a[1] completed
        s completed
        b waiting
    "#]]
    .assert_eq(&waiting.resume(script.allow("mail")).story());
}

#[test]
fn a_resume_is_refused_if_a_pending_step_no_longer_fits_its_tool() {
    let script = Script::new()
        .saved(plan("a read {'give': 5}; p pay {'n': '${a.result}'}; m mail {'n': 1} {'depends_on': ['p']}"));
    let waiting = Sim::run(script.clone());
    let refusal =
        |script| waiting.resume_from(waiting.synced, script).err().map(|problems| problems.to_string());
    let stricter = |tool| {
        script.clone().tool(tool, |spec| spec.input_schema = json!({"properties": {"n": {"maximum": 0}}}))
    };
    let refusals =
        [stricter("pay"), stricter("mail"), script.clone().tool("mail", |spec| spec.name = "post".into())]
            .map(refusal);
    assert!(refusals[2].as_ref().unwrap().contains("there is no tool `mail`"));
    expect![[r#"
        [
            Some(
                "step `p`: the parameters do not fit tool `pay`: `params.n`: 5 is greater than the maximum of 0",
            ),
            Some(
                "step `m`: `params.n` does not fit tool `mail`: 1 is greater than the maximum of 0",
            ),
        ]
    "#]].assert_debug_eq(&&refusals[..2]);
    assert_eq!(refusal(script.clone().tool("read", |spec| spec.name = "gone".into())), None);
}

#[test]
fn a_read_that_has_become_a_write_is_treated_as_one() {
    let script =
        Script::new().saved(plan("running read {'ms': 50}; retrying read {'fail': 'refused', 'times': 1}"));
    let dead = start(&script).die_at(20);
    let sim = dead
        .resume_from(dead.journal.len(), script.tool("read", |spec| spec.effect = Effect::Write))
        .unwrap();
    expect![[r#"
        0 call running, retrying
        -- resume
        0 ask q1 in_doubt of running: it may or may not have happened: its process ended during the call
        0 ask q2 approval of retrying: it changes something, and the tool is not allowed
        == waiting
        running in_doubt: it may or may not have happened: its process ended during the call
        retrying waiting
    "#]]
    .assert_eq(&sim.finish().story());
}

#[test]
fn a_model_reply_is_not_paid_for_twice() {
    let script = Script::new()
        .planner(|_| Ok(replace("m llm {'task': 't', 'ms': 100}")))
        .synthesizer(Ok("prose".into()));
    // Each model has replied by then, and its caller has not.
    for ms in [75, 175, 275] {
        let sim = start(&script).die_at(ms).resume(script.clone());
        assert_eq!(
            (sim.report().status, sim.world.model_calls, sim.report().usage.model_calls),
            (RunStatus::Completed, 3, 3)
        );
    }
}

#[test]
fn resuming_a_finished_run_adds_nothing() {
    let script = Script::new().saved(plan("w write"));
    let whole = Sim::run(script.clone());
    assert_eq!(whole.resume(script).journal, whole.journal);
}

#[test]
fn records_that_do_not_follow_are_refused() {
    let records = Sim::run(Script::new().saved(plan("w write"))).records();
    assert!(History::replay(&records[1..]).is_err());
    assert!(History::replay(&[&records[..3], &records[2..]].concat()).is_err());
}

#[test]
fn a_reply_that_nests_too_deep_leaves_the_journal_readable() {
    let script = Script::new();
    let mut run = Run::start(script.launch, script.env).unwrap();
    let mut reply = ModelReply::from_text("");
    reply.provider_state = (0..127).fold(json!(0), |inner, _| json!([inner]));
    run.end_model_call(Duration::ZERO, Ticket::default(), "digest".into(), reply);
    let stored = serde_json::to_string(&run.take_batch().records).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Record>>(&stored).unwrap().len(), 2);
}
