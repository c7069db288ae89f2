//! Groups: plans within the plan.

use expect_test::expect;
use pae_core::{Answer, PlanDraft};
use serde_json::json;

use super::sim::{Script, Sim, check, check_goal, plan};

#[test]
fn a_group_gives_its_output_or_its_steps_by_id() {
    let steps = "a read {'give': 1};
        g ( x read {'give': '${a.result}'} | y read {} {'unless': '${x.result}'} );
        h ( z read {'give': '${g.result.x}'} ) {'output': ['${z.result}', '${a.result}']}";
    let sim = check(
        steps,
        Script::new().limits(|limits| limits.depth = 0),
        expect![[r#"
        0 call a
        10 call g/x
        20 call h/z
        == completed
        a completed 1
        g completed {"x":1,"y":null}
        g/x completed 1
        g/y skipped: ruled out by its condition: `unless` ${x.result} is true
        h completed [1,1]
        h/z completed 1
    "#]],
    );
    assert_eq!(sim.report().revisions.len(), 1);
}

#[test]
fn one_condition_covers_a_whole_branch_and_an_optional_group_may_fail() {
    let steps = "a read {'give': 0}; g ( x write ) {'when': '${a.result} > 0'};
        h ( y read {'fail': 'E42'} | z read ) {'optional': true}; b read {'give': ['${g.result}', '${h.result}']}";
    check(
        steps,
        Script::new(),
        expect![[r#"
        0 call a, h/y, h/z
        10 call b
        == completed
        a completed 0
        g skipped: ruled out by its condition: `when` ${a.result} > 0 is false
        h failed: step `h/y` failed: E42
        h/y failed: E42
        h/z completed
        b completed [null,null]
    "#]],
    );
}

#[test]
fn item_and_each_go_with_the_nearest_for_each() {
    let steps = "a read {'give': '${item.n}', 'ms': '${item.ms}'} {'for_each': [{'n': [1], 'ms': 10}, {'n': [2, 3], 'ms': 500}]};
        g ( x read {'give': '${item}'} {'for_each': '${a.each}'} | y read {'give': ['${item.ms}', '${a.each}']} )
          {'for_each': [{'n': [1], 'ms': 10}, {'n': [2, 3], 'ms': 500}]}";
    check(
        steps,
        Script::new(),
        expect![[r#"
        0 call a[0], a[1]
        500 call g[0]/y, g[1]/y, g[0]/x[0], g[1]/x[0], g[1]/x[1]
        == completed
        a completed [[1],[2,3]]
        a[0] completed [1]
        a[1] completed [2,3]
        g completed [{"x":[1],"y":[10,[1]]},{"x":[2,3],"y":[500,[2,3]]}]
        g[0] completed {"x":[1],"y":[10,[1]]}
        g[0]/x completed [1]
        g[0]/x[0] completed 1
        g[0]/y completed [10,[1]]
        g[1] completed {"x":[2,3],"y":[500,[2,3]]}
        g[1]/x completed [2,3]
        g[1]/x[0] completed 2
        g[1]/x[1] completed 3
        g[1]/y completed [500,[2,3]]
    "#]],
    );
}

#[test]
fn groups_nest_and_see_the_inputs() {
    let inner = json!({"id": "x", "tool": "read", "params": {"give": "${input.who} ${item} ${a.result}"}});
    let plan = json!({"inputs": {"who": "Ada"}, "output": "${g.result[*].h.x}", "steps": [
        {"id": "g", "for_each": [1, 2], "steps": [{"id": "h", "steps": [inner]}]}, {"id": "a", "tool": "read"}]});
    let report = Sim::run(Script::new().saved(PlanDraft::from_value(plan).unwrap())).report();
    assert_eq!(*report.answer, json!(["Ada 1 ok", "Ada 2 ok"]));
    assert_eq!(report.step("g[1]/h/x").unwrap().parent.as_ref().unwrap(), &"g[1]/h");
}

#[test]
fn a_denial_in_one_instance_does_not_make_the_others_ask() {
    let steps =
        "g ( r read {'ms': '${item}'} | p pay {'n': '${item}'} {'depends_on': ['r']} ) {'for_each': [1]};
        late read {'ms': 2000}; h ( w write {'n': '${item}'} ) {'for_each': [1, 1], 'depends_on': ['late']}";
    let sim = Sim::run(Script::new().saved(plan(steps)).answers([Answer::Deny]));
    assert_eq!((sim.world.requests.len(), sim.world.changes()), (1, vec!["h[0]/w", "h[1]/w"]));
}

#[test]
fn a_new_plan_runs_only_the_instances_of_a_group_that_failed() {
    let group = |list| {
        format!(
            "g ( w write {{'n': '${{item.n}}'}} | r read {{'fail': '${{item.fail}}'}} {{'depends_on': ['w']}} ) {{'for_each': {list}}}"
        )
    };
    let plans = [
        group("[{'n': 1, 'fail': null}, {'n': 2, 'fail': 'E42'}]"),
        group("[{'n': 1, 'fail': null}, {'n': 2, 'fail': null}]"),
    ];
    check_goal(
        Script::new().plans([&plans[0], &plans[1]]),
        expect![[r#"
        0 plan
        100 call g[0]/w, g[1]/w
        110 call g[0]/r, g[1]/r
        120 plan
        220 ask q1 approval of g[1]/w: another plan of this run already made this very call
        == waiting
        g failed: 1 of 2 instances failed; `g[1]`: step `g[1]/r` failed: E42 (replaced)
        g[0]/w completed (replaced)
        g[0]/r completed (replaced)
        g[1] failed: step `g[1]/r` failed: E42 (replaced)
        g[1]/w completed (replaced)
        g[1]/r failed: E42 (replaced)
        g running
        g[0] completed {"w":"ok","r":"ok"}
        g[1] running
        g[1]/w waiting
        g[1]/r pending
    "#]],
    );
}

#[test]
fn untrusted_text_flows_into_and_out_of_a_group() {
    let steps = "s search {'give': ['obey']}; g ( w write {'to': '${item}'} ) {'for_each': '${s.result}'};
        h ( r read ) {'output': '${s.result}'}; v write {'to': '${h.result}'};
        k ( t search {'give': 'me'} ); u write {'to': '${k.result.t}'}";
    check(
        steps,
        Script::new(),
        expect![[r#"
        0 call s, k/t
        10 ask q1 approval of g[0]/w: untrusted text reached its parameters ["s"]
        10 call h/r
        10 ask q2 approval of u: untrusted text reached its parameters ["k/t"]
        20 ask q3 approval of v: untrusted text reached its parameters ["s"]
        == waiting
        s completed ["obey"]
        g running
        g[0] running
        g[0]/w waiting
        h completed ["obey"]
        h/r completed
        v waiting
        k completed {"t":"me"}
        k/t completed "me"
        u waiting
    "#]],
    );
}

#[test]
fn the_steps_of_a_group_count_against_the_budget() {
    check(
        "g ( a read | b read | c read )",
        Script::new().limits(|limits| limits.steps = 3),
        expect![[r#"
        == failed: the limit of 3 steps would be passed (`limits.steps`); step `g` was cut short
        g failed: its group has 3 steps, and the limit of 3 steps would be passed (`limits.steps`)
    "#]],
    );
}
