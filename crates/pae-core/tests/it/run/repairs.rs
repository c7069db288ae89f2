//! A planner's first reply: what is refused, and what goes back for repair.

use expect_test::expect;
use pae_core::Proposal;
use serde_json::{Value, json};

use super::sim::{Script, check_goal, replace};

#[test]
fn a_plan_with_an_invented_tool_sends_no_mail() {
    let sim = check_goal(
        Script::new().plans(["a write; b nonesuch", "b read"]),
        expect![[r#"
        0 plan
        100 plan again
        200 call b
        == completed
        b completed
    "#]],
    );
    let rejection = sim.world.plan_requests()[1].rejected.clone().unwrap();
    assert!(rejection.problems[0].message.contains("`read`"));
}

#[test]
fn problems_go_back_twice_at_most() {
    check_goal(
        Script::new().plans(["a nonesuch"; 4]),
        expect![[r#"
        0 plan
        100 plan again
        200 plan again
        == failed: no valid plan after 2 repairs: step `a`, `tool`: there is no tool `nonesuch`; the tools are `read`, `put`, `write`, `pay`, `mail`, `force`, `note`, `search`, `fetch`, `calc`, `rated`, `llm`, `shell`, `count`, `ask_user`, `subplan`, `agent`
    "#]],
    );
}

#[test]
fn a_planner_may_fail_decline_or_answer_at_once() {
    check_goal(
        Script::new().plans([]),
        expect![[r#"
        0 plan
        == failed: the planner failed: the script has no more plans
    "#]],
    );
    check_goal(
        Script::new().proposals([Proposal::decline("no such tool")]),
        expect![[r#"
        0 plan
        == failed: the planner declined: no such tool
    "#]],
    );
    check_goal(
        Script::new().proposals([Proposal::done(Some("4".into()))]),
        expect![[r#"
        0 plan
        == completed "4"
    "#]],
    );
    check_goal(
        Script::new().proposals([Proposal::done(Some(Value::Null))]),
        expect![[r#"
        0 plan
        == failed: the planner proposed no steps
    "#]],
    );
}

#[test]
fn what_the_journal_could_not_read_back_is_refused() {
    let deep = (0..200).fold(Value::Null, |inner, _| json!([inner]));
    check_goal(
        Script::new().proposals([Proposal::done(Some(deep.clone()))]),
        expect![[r#"
        0 plan
        == failed: the planner's answer nests more than 64 levels deep
    "#]],
    );
    check_goal(
        Script::new().proposals([replace("a read").with_state(deep)]),
        expect![[r#"
        0 plan
        == failed: the planner's state nests more than 64 levels deep
    "#]],
    );
}
