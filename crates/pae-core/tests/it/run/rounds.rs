//! Planners that extend the plan one round of calls at a time.

use expect_test::expect;
use pae_core::Proposal;
use serde_json::json;

use super::sim::{Script, check_goal, extend};

#[test]
fn rounds_are_not_replans_and_a_later_round_works_around_a_failure() {
    let first = extend("a read {'fail': 'E42'}; b read {} {'depends_on': ['a']}").with_state("notes".into());
    let sim = check_goal(
        Script::new().proposals([first, extend("c read"), Proposal::done(Some("done".into()))]),
        expect![[r#"
            0 plan
            100 call a
            110 plan
            210 call c
            220 plan
            == completed "done"
            a failed: E42 (replaced)
            b skipped: it depends on `a`, which failed (replaced)
            c completed
        "#]],
    );
    assert_eq!((sim.report().replans, &sim.world.plan_requests()[2].state), (0, &json!("notes")));
}

#[test]
fn a_failure_in_the_last_round_stands() {
    check_goal(
        Script::new()
            .proposals([extend("a read; b read {'fail': 'E42'}"), Proposal::done(Some("done".into()))]),
        expect![[r#"
            0 plan
            100 call a, b
            110 plan
            == partial "done": step `b` failed: E42; the planner wanted no more steps
            a completed
            b failed: E42
        "#]],
    );
}

#[test]
fn a_round_with_nothing_new_ends_the_loop() {
    check_goal(
        Script::new().proposals([extend("a read"), extend("a read")]),
        expect![[r#"
        0 plan
        100 call a
        110 plan
        == partial: the new plan offered nothing new
        a completed
    "#]],
    );
}

#[test]
fn rounds_are_limited() {
    let script = Script::new().planner(|request| Ok(extend(&format!("s{} read", request.steps.len()))));
    check_goal(
        script.limits(|limits| limits.turns = 2),
        expect![[r#"
        0 plan
        100 call s0
        110 plan
        210 call s1
        220 plan
        == partial: the limit of 2 turns was reached
        s0 completed
        s1 completed
    "#]],
    );
}
