//! What follows from a tool's effect: retries, doubts, approvals and idempotency keys.

use expect_test::expect;
use pae_core::{Answer, run::Input};
use serde_json::json;

use super::sim::{Script, Sim, check, check_goal, plan};

#[test]
fn effect_and_error_decide_on_a_retry() {
    let mut table = String::new();
    for error in ["refused", "transient", "E42", "unknown", "timeout"] {
        let steps = ["read", "put", "write"].map(|tool| format!("{tool} {tool} {{'fail': '{error}'}}"));
        let report = Sim::run(Script::new().saved(plan(&steps.join(";")))).report();
        let cells =
            report.steps.iter().map(|step| format!("{} {} after {}", step.id, step.status, step.attempts));
        table += &format!("{error}: {}\n", Vec::from_iter(cells).join(", "));
    }
    expect![[r#"
        refused: read failed after 3, put failed after 3, write failed after 3
        transient: read failed after 3, put failed after 3, write failed after 1
        E42: read failed after 1, put failed after 1, write failed after 1
        unknown: read failed after 3, put failed after 3, write in_doubt after 1
        timeout: read failed after 3, put failed after 3, write in_doubt after 1
    "#]]
    .assert_eq(&table);
}

#[test]
fn retries_back_off_keep_their_key_and_hold_no_slot() {
    let sim = check(
        "a put {'fail': 'unknown', 'times': 2}; b write {'fail': 'busy', 'times': 1}; c read",
        Script::new().slots(1),
        expect![[r#"
            0 call a
            10 call b
            20 call c
            210 call a
            620 call a
            5020 call b
            == completed
            a completed
            b completed
            c completed
        "#]],
    );
    assert_eq!(sim.world.keys(), ["key-0", "key-1", "key-0", "key-0", "key-1"]);
}

#[test]
fn only_dependents_wait_for_an_approval() {
    check(
        "p pay {'n': 5}; after read {} {'depends_on': ['p']}; other read; ls shell {'args': ['list']}; rm shell {'args': ['rm']}",
        Script::new(),
        expect![[r#"
            0 ask q1 approval of p: it changes something, and the tool is not allowed
            0 ask q2 approval of rm: it changes something, and the tool is not allowed
            0 call other, ls
            == waiting
            p waiting
            after pending
            other completed
            ls completed
            rm waiting
        "#]],
    );
}

#[test]
fn parallel_approvals_are_answered_one_by_one() {
    let script = Script::new().saved(plan("p pay {'amount': '${item}'} {'for_each': [5, 500]}"));
    let answer = |request: &str, answer| Input::Answered(request.into(), answer);
    let sim = Sim::start(script)
        .unwrap()
        .at(5, answer("q2", Answer::Deny))
        .at(9, answer("q1", Answer::Approve))
        .finish();
    expect![[r#"
        0 ask q1 approval of p[0]: it changes something, and the tool is not allowed
        0 ask q2 approval of p[1]: it changes something, and the tool is not allowed
        5 answer q2 Deny
        9 answer q1 Approve
        9 call p[0]
        == partial: step `p` failed: 1 of 2 instances failed; `p[1]`: denied by the user
        p failed: 1 of 2 instances failed; `p[1]`: denied by the user
        p[0] completed
        p[1] failed: denied by the user
    "#]]
    .assert_eq(&sim.story());
    assert_eq!(Vec::from_iter(sim.world.effects.iter().map(|call| &*call.params)), [&json!({"amount": 5})]);
}

#[test]
fn an_answer_of_the_wrong_kind_or_to_no_request_changes_nothing() {
    let sim = Sim::start(Script::new().saved(plan("p pay"))).unwrap();
    let sim = sim
        .at(1, Input::Answered("q1".into(), Answer::Retry))
        .at(2, Input::Answered("q01".into(), Answer::Approve));
    expect![[r#"
        0 ask q1 approval of p: it changes something, and the tool is not allowed
        1 answer q1 Retry
        2 answer q01 Approve
        == waiting
        p waiting
    "#]]
    .assert_eq(&sim.finish().story());
}

#[test]
fn a_doubt_is_settled_by_a_person_and_triggers_no_new_plan() {
    let steps = "a write {'fail': 'unknown', 'times': 1}; b read {'give': '${a.result}'}";
    check(
        steps,
        Script::new().plans([]),
        expect![[r#"
        0 call a
        10 ask q1 in_doubt of a: it may or may not have happened: unknown
        == waiting
        a in_doubt: it may or may not have happened: unknown
        b pending
    "#]],
    );
    check(
        steps,
        Script::new().answers([Answer::Retry]),
        expect![[r#"
        0 call a
        10 ask q1 in_doubt of a: it may or may not have happened: unknown
        1010 answer q1 Retry
        1010 call a
        1020 call b
        == completed
        a completed
        b completed
    "#]],
    );
    check(
        steps,
        Script::new().answers([Answer::Done(7.into())]),
        expect![[r#"
        0 call a
        10 ask q1 in_doubt of a: it may or may not have happened: unknown
        1010 answer q1 Done(Number(7))
        1010 call b
        == completed
        a completed 7
        b completed 7
    "#]],
    );
    check(
        steps,
        Script::new().answers([Answer::Failed]),
        expect![[r#"
        0 call a
        10 ask q1 in_doubt of a: it may or may not have happened: unknown
        1010 answer q1 Failed
        == failed: step `a` failed: settled as failed: it may or may not have happened: unknown; 1 step was skipped
        a failed: settled as failed: it may or may not have happened: unknown
        b skipped: it depends on `a`, which failed
    "#]],
    );
}

#[test]
fn after_a_denial_even_an_allowed_tool_asks() {
    let script =
        Script::new().plans(["s search; a write {'to': '${s.result}'}", "b write {'to': 'x'}; c force"]);
    check_goal(
        script.answers([Answer::Deny]),
        expect![[r#"
        0 plan
        100 call s
        110 ask q1 approval of a: untrusted text reached its parameters ["s"]
        1110 answer q1 Deny
        1110 plan
        1210 ask q2 approval of b: an earlier call to this tool was denied ["s"]
        1210 call c
        == waiting
        s completed
        a failed: denied by the user (replaced)
        b waiting
        c completed
    "#]],
    );
}

#[test]
fn while_a_doubt_stands_a_newly_planned_call_asks() {
    let plans = [
        "a write {'fail': 'unknown'}; old write {'n': 1} {'depends_on': ['x']}; x read {'ms': 20}; f read {'fail': 'E42', 'ms': 50}",
        "b write {'n': 2}",
    ];
    check_goal(
        Script::new().plans(plans),
        expect![[r#"
        0 plan
        100 call x, a, f
        110 ask q1 in_doubt of a: it may or may not have happened: unknown
        120 call old
        150 plan
        250 ask q2 approval of b: an earlier call to this tool is in doubt
        == waiting
        a in_doubt: it may or may not have happened: unknown
        old completed
        x completed
        f failed: E42 (replaced)
        b waiting
    "#]],
    );
}

#[test]
fn a_later_plan_cannot_quietly_repeat_a_write() {
    let plans = [
        "a write {'n': 1, 'm': 2}; f read {'fail': 'E42'} {'depends_on': ['a']}",
        "same write {'m': 2, 'n': 1}; other write {'n': 2}",
    ];
    check_goal(
        Script::new().plans(plans),
        expect![[r#"
        0 plan
        100 call a
        110 call f
        120 plan
        220 ask q1 approval of same: another plan of this run already made this very call
        220 call other
        == waiting
        a completed
        f failed: E42 (replaced)
        same waiting
        other completed
    "#]],
    );
}

#[test]
fn a_renamed_for_each_cannot_quietly_repeat_the_one_that_carries_on() {
    let plans = [
        "f read {'fail': 'E42'}; a write {'n': '${item}', 'ms': 500} {'for_each': [1, 2, 3]}",
        "b write {'n': '${item}', 'ms': 500} {'for_each': [1, 2, 3]}; g read",
    ];
    let sim = Sim::run(Script::new().plans(plans).slots(2));
    expect![[r#"
        0 plan
        100 call f, a[0]
        110 plan
        210 ask q1 approval of b[0]: another plan of this run already made this very call
        210 call a[1]
        600 call a[2]
        710 call g
        720 ask q2 approval of b[1]: another plan of this run already made this very call
        720 ask q3 approval of b[2]: another plan of this run already made this very call
        == waiting
        f failed: E42 (replaced)
        a completed ["ok","ok","ok"]
        a[0] completed
        a[1] completed
        a[2] completed
        b running
        b[0] waiting
        b[1] waiting
        b[2] waiting
        g completed
    "#]]
    .assert_eq(&sim.story());
    assert_eq!(sim.world.effects.len(), 3);
}

#[test]
fn an_idempotent_call_that_may_have_happened_keeps_its_key_in_the_next_plan() {
    for error in ["unknown", "transient"] {
        let call = format!("put {{'fail': '{error}', 'lands': true}}");
        let plans = [format!("a {call}"), format!("fix read; b {call} {{'depends_on': ['fix']}}")];
        let sim = Sim::run(Script::new().plans([&plans[0], &plans[1]]));
        assert_eq!((sim.world.keys().len(), sim.world.changes()), (6, vec!["a"]));
    }
}

#[test]
fn nothing_runs_before_its_review() {
    let script = || Script::new().settings(|settings| settings.review = true);
    check(
        "a read",
        script().answers([Answer::Deny]),
        expect![[r#"
        0 ask q1 review of the run: approve this plan before it runs
        1000 answer q1 Deny
        == failed: the user did not approve the plan; 1 step was skipped
        a skipped: the run was stopped: the user did not approve the plan
    "#]],
    );
    check_goal(
        script().plans(["a read {'fail': 'E42'}", "b read"]).answers([Answer::Approve, Answer::Approve]),
        expect![[r#"
            0 plan
            100 ask q1 review of the run: approve this plan before it runs
            1100 answer q1 Approve
            1100 call a
            1110 plan
            1210 ask q2 review of the run: approve this plan before it runs
            2210 answer q2 Approve
            2210 call b
            == completed
            a failed: E42 (replaced)
            b completed
        "#]],
    );
}
