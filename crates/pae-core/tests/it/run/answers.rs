//! Answers with more to say: edited parameters, reasons and names.

use pae_core::{Answer, FailureKind, RunStatus};
use serde_json::json;

use super::sim::{Script, Sim, plan, replace};

fn paying(largest_schema: usize) -> Script {
    let schema =
        json!({"description": "x".repeat(largest_schema), "properties": {"amount": {"type": "integer"}}});
    Script::new().saved(plan("p pay {'amount': 500}")).tool("pay", |spec| spec.input_schema = schema)
}

#[test]
fn an_edit_is_what_is_called_and_the_report_has_both_versions() {
    let answer = Answer::Approve.with_params(json!({"amount": 250})).with_reason("half").by("ops").at(7);
    let sim = Sim::run(paying(0).answers([answer]));
    assert_eq!(*sim.world.effects[0].params, json!({"amount": 250}));
    let mut given = json!(sim.report().answers[0]);
    assert_eq!(given["request"]["params"], json!({"amount": 500}));
    given.as_object_mut().unwrap().shift_remove("request");
    let expected = json!({"answer": "approve", "params": {"amount": 250}, "reason": "half", "by": "ops", "answered_at_ms": 7});
    assert_eq!(given, expected);
}

#[test]
fn details_that_do_not_suit_the_request_are_refused() {
    let request = Sim::run(paying(0)).report().requests.remove(0);
    for (answer, expected) in [
        (Answer::Approve.with_params(json!({"amount": "lots"})), "do not fit tool `pay`"),
        (Answer::Approve.with_params(json!([1])), "one JSON object"),
        (Answer::Deny.with_params(json!({})), "only when a call is approved"),
        (Answer::Retry.by("ops"), "approve or deny it"),
        (Answer::Deny.by("a\nb"), "printable text"),
        (Answer::Deny.with_reason("x".repeat(5000)), "at most 4000 bytes"),
    ] {
        let error = request.accepts(&answer).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn without_a_journaled_schema_an_edit_is_checked_before_the_call() {
    let sim = Sim::run(paying(5000).answers([Answer::Approve.with_params(json!({"amount": "lots"}))]));
    assert_eq!((sim.report().steps[0].failure, sim.world.calls.len()), (Some(FailureKind::BadParams), 0));
}

#[test]
fn the_planner_is_told_why_a_call_was_denied() {
    let script = Script::new().plans(["p pay", "r read"]);
    let sim = Sim::run(script.answers([Answer::Deny.by("ops").with_reason("paid by cheque")]));
    let request = sim.world.plan_requests()[1];
    assert_eq!(request.steps[0].error.as_deref(), Some("denied by the user: paid by cheque"));
    assert_eq!(request.answers[0].reason.as_deref(), Some("paid by cheque"));
}

fn reviewed(script: Script) -> Sim {
    let answers = [Answer::Deny.with_reason("use put"), Answer::Approve];
    Sim::run(script.settings(|settings| settings.review = true).answers(answers))
}

#[test]
fn a_plan_denied_with_a_reason_is_written_anew() {
    let sim = reviewed(Script::new().plans(["r read; w write", "r read; w put"]));
    let request = sim.world.plan_requests()[1];
    assert_eq!(request.trigger.as_deref(), Some("the user did not approve the plan: use put"));
    assert!(request.rejected.as_ref().unwrap().text.contains("write"));
    assert_eq!((sim.report().status, &*sim.world.effects[0].tool), (RunStatus::Completed, "put"));
}

#[test]
fn a_denied_plan_never_runs_though_no_other_can_be_had() {
    for script in
        [Script::new().proposals([replace("r read; w write")]), Script::new().saved(plan("r read; w write"))]
    {
        let sim = reviewed(script);
        assert_eq!((sim.report().status, sim.world.calls.len()), (RunStatus::Failed, 0));
    }
}
