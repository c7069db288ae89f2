//! Child runs: `subplan` and `agent` steps.

use expect_test::expect;
use pae_core::{Answer, Proposal, RunKind};
use serde_json::json;

use super::sim::{Script, check, extend, replace};

#[test]
fn a_child_run_shares_the_slots_and_approvals_of_its_parent() {
    let script = Script::new()
        .plans(["a read {'give': '${input.x}'}; p pay => '${a.result}'"])
        .slots(1)
        .answers([Answer::Approve]);
    let sim = check(
        "x read {'give': 7}; c subplan {'task': 't'} {'depends_on': ['x']}; y read {'give': '${c.result}'}",
        script,
        expect![[r#"
            0 call x
            10 plan for c
            110 ask q1 approval of c/p: it changes something, and the tool is not allowed
            110 call c/a
            1110 answer q1 Approve
            1110 call c/p
            1120 call y
            == completed
            x completed 7
            c completed "7"
            c/a completed 7
            c/p completed
            y completed "7"
        "#]],
    );
    let request = sim.world.plan_requests()[0];
    assert_eq!((request.kind, request.goal.as_str()), (RunKind::Subplan, "t"));
}

#[test]
fn a_child_run_mends_its_own_plan() {
    let sim = check(
        "c subplan {'task': 't'}",
        Script::new().plans(["a read {'fail': 'E42'}", "a read => 'done'"]),
        expect![[r#"
            0 plan for c
            100 call c/a
            110 plan for c
            210 call c/a
            == completed
            c completed "done"
            c/a failed: E42 (replaced)
            c/a completed
        "#]],
    );
    assert_eq!(sim.world.plan_requests()[1].steps[0].id, "a");
}

#[test]
fn a_partial_child_run_fails_its_step_and_its_writes_are_remembered() {
    let child = "w write; f read {'fail': 'E42'} {'depends_on': ['w']}";
    let sim = check(
        "c subplan {'task': 't'}",
        Script::new().plans([child, child, child, "d subplan {'task': 'u'}", "w write"]),
        expect![[r#"
            0 plan for c
            100 call c/w
            110 call c/f
            120 plan for c
            220 call c/f
            230 plan for c
            330 plan
            430 plan for d
            530 ask q1 approval of d/w: another plan of this run already made this very call
            == waiting
            c failed: step `c/f` failed: E42; the new plan offered nothing new (replaced)
            c/w completed (replaced)
            c/f failed: E42 (replaced)
            c/f failed: E42 (replaced)
            d running
            d/w waiting
        "#]],
    );
    assert_eq!(sim.world.changes(), ["c/w"]);
}

#[test]
fn an_agent_has_only_its_chosen_tools_and_so_have_its_children() {
    let proposals = [
        extend("w write"),
        extend("s subplan {'task': 'u'}"),
        replace("w write"),
        replace("r read => 'x'"),
        Proposal::done(Some("done".into())),
    ];
    check(
        "c agent {'task': 't', 'tools': ['read', 'subplan']}",
        Script::new().proposals(proposals),
        expect![[r#"
            0 plan for c
            100 plan again for c
            200 plan for c/s
            300 plan again for c/s
            400 call c/s/r
            410 plan for c
            == completed
            c completed "done"
            c/s completed "x"
            c/s/r completed
        "#]],
    );
}

#[test]
fn an_agent_has_a_limit_of_turns() {
    let script = Script::new()
        .planner(|request| Ok(extend(&format!("s{} read", request.steps.len()))))
        .settings(|settings| settings.replan = false);
    check(
        "c agent {'task': 't', 'max_turns': 2}",
        script,
        expect![[r#"
            0 plan for c
            100 call c/s0
            110 plan for c
            210 call c/s1
            220 plan for c
            == partial: step `c` failed: the limit of 2 turns was reached
            c failed: the limit of 2 turns was reached
            c/s0 completed
            c/s1 completed
        "#]],
    );
}

#[test]
fn depth_is_bounded() {
    let script = Script::new()
        .planner(|_| Ok(replace("c subplan {'task': 't'}")))
        .limits(|limits| (limits.depth, limits.replans) = (2, 0));
    check(
        "c subplan {'task': 't'}",
        script,
        expect![[r#"
            0 plan for c
            100 plan for c/c
            200 plan again for c/c
            300 plan again for c/c
            == failed: step `c` failed: step `c/c` failed: no valid plan after 2 repairs: step `c`, `tool`: there is no tool `subplan`; the tools are `read`, `put`, `write`, `pay`, `mail`, `force`, `note`, `search`, `fetch`, `calc`, `rated`, `llm`, `shell`, `count`, `ask_user`; the limit of 0 re-plans was reached (`limits.replans`)
            c failed: step `c/c` failed: no valid plan after 2 repairs: step `c`, `tool`: there is no tool `subplan`; the tools are `read`, `put`, `write`, `pay`, `mail`, `force`, `note`, `search`, `fetch`, `calc`, `rated`, `llm`, `shell`, `count`, `ask_user`; the limit of 0 re-plans was reached (`limits.replans`)
            c/c failed: no valid plan after 2 repairs: step `c`, `tool`: there is no tool `subplan`; the tools are `read`, `put`, `write`, `pay`, `mail`, `force`, `note`, `search`, `fetch`, `calc`, `rated`, `llm`, `shell`, `count`, `ask_user`
        "#]],
    );
}

#[test]
fn a_child_runs_answer_must_fit_its_schema() {
    let answers = [json!({"n": 1}), json!("one")].map(|answer| Proposal::done(Some(answer)));
    let script = Script::new().proposals(answers).settings(|settings| settings.replan = false);
    check(
        "c agent {'task': '${item}', 'schema': {'type': 'object'}} {'for_each': ['x', 'y']}",
        script,
        expect![[r#"
            0 plan for c[0]
            0 plan for c[1]
            == partial: step `c` failed: 1 of 2 instances failed; `c[1]`: the answer could not be written: it does not fit the schema: `$`: "one" is not of type "object"
            c failed: 1 of 2 instances failed; `c[1]`: the answer could not be written: it does not fit the schema: `$`: "one" is not of type "object"
            c[0] completed {"n":1}
            c[1] failed: the answer could not be written: it does not fit the schema: `$`: "one" is not of type "object"
        "#]],
    );
}
