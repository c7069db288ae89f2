//! New plans in mid-run, and what they keep of the old one.

use expect_test::expect;
use pae_core::{Answer, ReplanPolicy};
use serde_json::json;

use super::sim::{Script, Sim, check, check_goal, plan};

#[test]
fn the_planner_sees_results_and_errors_and_a_restated_charge_is_not_repeated() {
    let charge = "charge write {'give': 'ch_1'}";
    let plans = [
        format!("{charge}; ship read {{'fail': 'E42', 'x': '${{charge.result}}'}}"),
        format!("{charge}; ship read {{'give': '${{charge.result}}'}}"),
    ];
    let sim = check_goal(
        Script::new().plans([&plans[0], &plans[1]]).synthesizer(Ok("sent".into())),
        expect![[r#"
            0 plan
            100 call charge
            110 call ship
            120 plan
            220 call ship
            230 synthesize
            == completed "sent"
            charge completed "ch_1"
            ship failed: E42 (replaced)
            ship completed "ch_1"
        "#]],
    );
    let shown = json!(sim.world.plan_requests()[1].steps).to_string();
    assert!(shown.contains("E42") && shown.contains("ch_1"));
    assert!(sim.world.findings().steps.iter().any(|step| step.error.as_deref() == Some("E42")));
    assert_eq!(sim.world.changes(), ["charge"]);
}

#[test]
fn a_step_that_failed_twice_ends_replanning_while_other_branches_carry_on() {
    let plans = [
        "a read {'fail': 'E42'}; slow put {'ms': 500}; w write {} {'depends_on': ['slow']}",
        "renamed read {'fail': 'E42'}; w write {} {'depends_on': ['slow']}",
        "again read {'fail': 'E42'}; w write {} {'depends_on': ['slow']}",
    ];
    check_goal(
        Script::new().plans(plans),
        expect![[r#"
            0 plan
            100 call slow, a
            110 plan
            210 call renamed
            220 plan
            600 call w
            == partial: step `renamed` failed: E42; the new plan offered nothing new
            a failed: E42 (replaced)
            slow completed
            renamed failed: E42
            w completed
        "#]],
    );
}

#[test]
fn writes_are_held_and_reads_go_on_while_a_new_plan_is_written() {
    let plans = [
        "f read {'fail': 'E42'}; a put {'ms': 50}; r read {'ms': 500} {'depends_on': ['a']}; w write {} {'depends_on': ['a']}; p pay",
        "b read {'give': '${r.result}!'}",
    ];
    let sim = check_goal(
        Script::new().plans(plans),
        expect![[r#"
        0 plan
        100 ask q1 approval of p: it changes something, and the tool is not allowed
        100 call a, f
        110 plan
        150 call r
        650 call b
        == completed
        f failed: E42 (replaced)
        a completed
        r completed
        w skipped: replaced by a re-plan (replaced)
        p skipped: replaced by a re-plan (replaced)
        b completed "ok!"
    "#]],
    );
    assert_eq!(sim.world.changes(), ["a"]);
}

#[test]
fn a_restated_request_stays_open_and_a_changed_one_is_asked_anew() {
    let plans =
        ["f read {'fail': 'E42'}; p pay {'n': 1}; q pay {'n': 2}", "g read; p pay {'n': 1}; q pay {'n': 3}"];
    let sim = check_goal(
        Script::new().plans(plans).diligent_person(),
        expect![[r#"
        0 plan
        100 ask q1 approval of p: it changes something, and the tool is not allowed
        100 ask q2 approval of q: it changes something, and the tool is not allowed
        100 call f
        110 plan
        210 ask q3 approval of q: it changes something, and the tool is not allowed
        210 call g
        1100 answer q1 Approve
        1100 call p
        1100 answer q2 Approve
        1210 answer q3 Approve
        1210 call q
        == completed
        f failed: E42 (replaced)
        p completed
        g completed
        q completed
    "#]],
    );
    assert_eq!(*sim.world.effects[1].params, json!({"n": 3}));
}

#[test]
fn the_id_of_a_finished_step_cannot_be_given_to_another() {
    let plans = [
        "a write; f read {'fail': 'E42'} {'depends_on': ['a']}",
        "a write {'n': 2}",
        "a write {'n': 2}; a write",
        "g read",
    ];
    let sim = check_goal(
        Script::new().plans(plans),
        expect![[r#"
        0 plan
        100 call a
        110 call f
        120 plan
        220 plan again
        320 plan again
        420 call g
        == completed
        a completed
        f failed: E42 (replaced)
        g completed
    "#]],
    );
    assert_eq!(sim.world.changes(), ["a"]);
}

#[test]
fn a_read_that_the_planner_saw_as_pending_may_be_changed() {
    let plans = [
        "f read {'fail': 'E42'}; a put {'ms': 50}; b read {'give': 1} {'depends_on': ['a']}",
        "b read {'give': 2} => '${b.result}'",
    ];
    check_goal(
        Script::new().plans(plans),
        expect![[r#"
        0 plan
        100 call a, f
        110 plan
        150 call b
        210 call b
        == completed 2
        f failed: E42 (replaced)
        a completed
        b completed 1 (replaced)
        b completed 2
    "#]],
    );
}

#[test]
fn a_failure_that_the_planner_has_not_seen_is_not_tried_again() {
    let write = "w write {'fail': 'E43', 'ms': 50}";
    let plans = [
        &format!("f read {{'fail': 'E42'}}; {write}"),
        &format!("g read; {write}; h read {{'x': '${{w.result}}'}}"),
        "i read {'n': 1}",
    ];
    check_goal(
        Script::new().plans(plans),
        expect![[r#"
            0 plan
            100 call f, w
            110 plan
            210 call g
            220 plan
            320 call i
            == completed
            f failed: E42 (replaced)
            w failed: E43 (replaced)
            g completed
            h skipped: it depends on `w`, which failed (replaced)
            i completed
        "#]],
    );
}

#[test]
fn finished_instances_are_not_run_again() {
    let pay = "p write {'n': '${item.n}', 'fail': '${item.fail}'}";
    let list = |fail| format!("{{'for_each': [{{'n': 1, 'fail': null}}, {{'n': 2, 'fail': {fail}}}]}}");
    let plans = [format!("{pay} {}", list("'E42'")), format!("{pay} {}", list("null"))];
    let sim = check_goal(
        Script::new().plans([&plans[0], &plans[1]]),
        expect![[r#"
        0 plan
        100 call p[0], p[1]
        110 plan
        210 call p[1]
        == completed
        p failed: 1 of 2 instances failed; `p[1]`: E42 (replaced)
        p[1] failed: E42 (replaced)
        p completed ["ok","ok"]
        p[0] completed
        p[1] completed
    "#]],
    );
    assert_eq!(sim.world.changes(), ["p[0]", "p[1]"]);
    assert_eq!(sim.report().step("p[0]").unwrap().attempts, 1);
}

#[test]
fn instances_are_taken_over_across_several_plans() {
    let group = |list| format!("p write {{'fail': '${{item}}'}} {{'for_each': {list}}}");
    let plans = [group("[null, 'E1']"), group("['E2']"), group("[null]")];
    let sim = check_goal(
        Script::new().plans([&plans[0], &plans[1], &plans[2]]),
        expect![[r#"
        0 plan
        100 call p[0], p[1]
        110 plan
        210 call p[0]
        220 plan
        == completed
        p failed: 1 of 2 instances failed; `p[1]`: E1 (replaced)
        p[1] failed: E1 (replaced)
        p failed: 1 of 1 instances failed; `p[0]`: E2 (replaced)
        p[0] failed: E2 (replaced)
        p completed ["ok"]
        p[0] completed
    "#]],
    );
    assert_eq!(sim.world.changes(), ["p[0]"]);
}

#[test]
fn a_new_plan_may_use_what_a_failed_for_each_gave() {
    let plans = ["a read {'fail': '${item}'} {'for_each': [null, 'E42']}", "b read {'give': '${a.result}'}"];
    check_goal(
        Script::new().plans(plans),
        expect![[r#"
        0 plan
        100 call a[0], a[1]
        110 plan
        210 call b
        == completed
        a failed: 1 of 2 instances failed; `a[1]`: E42 (replaced)
        a[0] completed (replaced)
        a[1] failed: E42 (replaced)
        b completed ["ok",null]
    "#]],
    );
}

#[test]
fn a_pipeline_that_outlasts_the_new_plan_does_not_spoil_it() {
    let first = "a read {'fail': '${item}', 'ms': 10} {'for_each': [null, 'E42']}; b put {'x': '${a.each}', 'ms': 900} {'for_each': [null, 'E42']}";
    check_goal(
        Script::new().plans([first, "c read {'give': '${b.result}'}"]),
        expect![[r#"
            0 plan
            100 call a[0], a[1]
            110 call b[0]
            110 plan
            1010 call c
            == completed
            a failed: 1 of 2 instances failed; `a[1]`: E42 (replaced)
            a[0] completed (replaced)
            a[1] failed: E42 (replaced)
            b failed: only 1 of 2 instances ran: it depends on `a[1]`, which failed (replaced)
            b[0] completed (replaced)
            b[1] skipped: it depends on `a[1]`, which failed (replaced)
            c completed ["ok",null]
        "#]],
    );
}

#[test]
fn a_saved_plan_is_mended_only_on_request() {
    check(
        "a read {'fail': 'E42'}",
        Script::new().plans(["b read"]).settings(|settings| settings.replan = false),
        expect![[r#"
            0 call a
            == failed: step `a` failed: E42
            a failed: E42
        "#]],
    );
    check(
        "a read {'fail': 'E42'}",
        Script::new().plans(["b read"]),
        expect![[r#"
        0 call a
        10 plan
        110 call b
        == completed
        a failed: E42 (replaced)
        b completed
    "#]],
    );
}

#[test]
fn the_policy_decides_which_failures_call_for_a_new_plan() {
    let replans = |policy, steps| {
        Sim::run(Script::new().saved(plan(steps)).plans(["z read"]).policy(policy)).report().replans
    };
    let failures = [
        "a read {'fail': 'E42'}",
        "a read {'fail': '${item}'} {'for_each': ['E42', null]}",
        "a read {'fail': 'E42'}; b read {} {'depends_on': ['a']}",
        "a read {'fail': 'E42'}; b put {'fail': 'E43', 'ms': 50}",
        "a read {'fail': 'timeout'}",
    ];
    let row = |policy| failures.map(|steps| replans(policy, steps));
    assert_eq!(row(ReplanPolicy::AnyFailure), [1, 1, 1, 2, 1]);
    assert_eq!(row(ReplanPolicy::SeriousFailure), [0, 0, 1, 1, 1]);
    assert_eq!(row(ReplanPolicy::Never), [0; 5]);
}

#[test]
fn a_denied_call_planned_again_is_nothing_new() {
    check_goal(
        Script::new().plans(["p pay", "p pay"]).answers([Answer::Deny]),
        expect![[r#"
        0 plan
        100 ask q1 approval of p: it changes something, and the tool is not allowed
        1100 answer q1 Deny
        1100 plan
        == failed: step `p` failed: denied by the user; the new plan offered nothing new
        p failed: denied by the user
    "#]],
    );
}

#[test]
fn a_restated_step_that_was_ruled_out_stays_as_it_was() {
    let steps = "a read {'give': false}; b write {} {'when': '${a.result}'}";
    let plans = [format!("{steps}; f read {{'fail': 'E42', 'ms': 50}}"), format!("{steps}; g read")];
    let report = Sim::run(Script::new().plans([&plans[0], &plans[1]])).report();
    assert_eq!(report.revisions[1].removed, ["f"]);
}

#[test]
fn a_new_plan_waits_for_the_reads_under_way_and_those_that_follow_them() {
    let first = "f read {'fail': 'E42'}; a read {'ms': 50}; b read {'ms': 50} {'depends_on': ['a']}";
    check_goal(
        Script::new().plans([first, "c read {'give': '${b.result}'}"]),
        expect![[r#"
            0 plan
            100 call a, f
            150 call b
            200 plan
            300 call c
            == completed
            f failed: E42 (replaced)
            a completed
            b completed
            c completed
        "#]],
    );
}

#[test]
fn a_read_that_failed_once_is_tried_again() {
    let steps = "a read {'fail': 'E42'}; b read {} {'depends_on': ['a']}";
    check_goal(
        Script::new().plans([steps; 3]),
        expect![[r#"
        0 plan
        100 call a
        110 plan
        210 call a
        220 plan
        == failed: step `a` failed: E42; 1 step was skipped; the new plan offered nothing new
        a failed: E42 (replaced)
        a failed: E42
        b skipped: it depends on `a`, which failed
    "#]],
    );
}

#[test]
fn a_corrected_step_may_equal_a_finished_read() {
    let first = "buyer read {'who': 'Ada'}; payer read {'who': 'Zed', 'fail': 'E42'}";
    check_goal(
        Script::new().plans([first, "payer read {'who': 'Ada'}"]),
        expect![[r#"
        0 plan
        100 call buyer, payer
        110 plan
        210 call payer
        == completed
        buyer completed
        payer failed: E42 (replaced)
        payer completed
    "#]],
    );
}

#[test]
fn a_new_plan_that_only_answers_leaves_the_failure_standing() {
    let report =
        Sim::run(Script::new().plans(["a read; f read {'fail': 'E42'}", "=> 'Only ${a.result}.'"])).report();
    assert_eq!(
        (report.answer(), report.reason.as_deref()),
        ("Only ok.".into(), Some("step `f` failed: E42"))
    );
}
