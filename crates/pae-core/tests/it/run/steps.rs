//! The rules of the plan format: references, order, conditions, lists, output and statuses.

use expect_test::expect;
use pae_core::{Answer, MAX_RESULT_BYTES, ProblemKind, RunStatus};
use serde_json::json;

use super::sim::{Script, Sim, check, plan};

#[test]
fn references_infer_dependencies_and_keep_types() {
    check("c read {'give': ['${a.result.n} of ${b.result.n}', {'in': '${a.result.ids}'}, '${a.result.ids[?@ > 5]}']};
         a read {'give': {'n': 2, 'ids': [4, 9]}}; b read {'give': {'n': 5}, 'ms': 30}", Script::new(), expect![[r#"
             0 call a, b
             30 call c
             == completed
             c completed ["2 of 5",{"in":[4,9]},[9]]
             a completed {"n":2,"ids":[4,9]}
             b completed {"n":5}
         "#]]);
}

#[test]
fn text_inside_a_result_is_never_expanded() {
    check(
        "a read {'give': '$${b.result} costs $5'}; b read {'give': 'x ${a.result}'}",
        Script::new(),
        expect![[r#"
            0 call a
            10 call b
            == completed
            a completed "${b.result} costs $5"
            b completed "x ${b.result} costs $5"
            ! step `a`, `params.give`: `$${b.result}` is the literal text `${b.result}`; for a dollar sign before a value, leave a space after it
        "#]],
    );
}

#[test]
fn an_absent_field_or_a_wrong_type_fails_before_the_call() {
    check(
        "a read {'give': {'n': 'two'}}; b read {'x': '${a.result.m}'}; c count {'n': '${a.result.n}'}",
        Script::new(),
        expect![[r#"
            0 call a
            == partial: step `b` failed: `${a.result.m}`: there is no field `m` in {"n":"two"}; step `c` failed: the parameters do not fit tool `count`: `params.n`: "two" is not of type "integer"
            a completed {"n":"two"}
            b failed: `${a.result.m}`: there is no field `m` in {"n":"two"}
            c failed: the parameters do not fit tool `count`: `params.n`: "two" is not of type "integer"
        "#]],
    );
}

#[test]
fn inputs_take_the_place_of_defaults() {
    let mut draft = plan("a read {'give': ['${input.x}', '${input.y}']} => '${a.result}'");
    draft.inputs.extend([("x".into(), json!(1)), ("y".into(), json!(2))]);
    let mut script = Script::new().saved(draft);
    script.launch.inputs.insert("y".into(), json!(3));
    assert_eq!(*Sim::run(script).report().answer, json!([1, 3]));
}

#[test]
fn a_saved_plan_with_a_problem_is_refused_whole() {
    let refusal = |steps| Sim::start(Script::new().saved(plan(steps))).err().unwrap()[0].kind;
    assert_eq!(refusal("a write; b nonesuch"), ProblemKind::UnknownTool);
    assert_eq!(refusal(""), ProblemKind::Format);
}

#[test]
fn a_slow_sibling_holds_nothing_up() {
    let sim = check(
        "slow read {'ms': 10000}; a read {'ms': 3000}; b read {'ms': 3000} {'depends_on': ['a']};
         c read {'ms': 3000} {'depends_on': ['b']}",
        Script::new(),
        expect![[r#"
            0 call a, slow
            3000 call b
            6000 call c
            == completed
            slow completed
            a completed
            b completed
            c completed
        "#]],
    );
    assert_eq!(sim.report().elapsed_ms.round(), 10_000.0);
}

#[test]
fn the_longest_path_goes_first() {
    check(
        "x read; y read; a read; b read {} {'depends_on': ['a']}; c read {} {'depends_on': ['b']}",
        Script::new().slots(1),
        expect![[r#"
            0 call a
            10 call b
            20 call x
            30 call y
            40 call c
            == completed
            x completed
            y completed
            a completed
            b completed
            c completed
        "#]],
    );
}

#[test]
fn a_rate_limit_spaces_calls_and_holds_one_slot() {
    check(
        "r rated {'n': '${item}'} {'for_each': [1, 2, 3]}; x read {'n': '${item}'} {'for_each': [1, 2]}",
        Script::new().slots(2),
        expect![[r#"
            0 call x[0], r[0]
            10 call x[1]
            100 call r[1]
            200 call r[2]
            == completed
            r completed ["ok","ok","ok"]
            r[0] completed
            r[1] completed
            r[2] completed
            x completed ["ok","ok"]
            x[0] completed
            x[1] completed
        "#]],
    );
}

#[test]
fn a_failure_skips_only_its_dependents() {
    check(
        "a read {'fail': 'E42'}; b read {} {'depends_on': ['a']}; c read {'x': '${b.result}'}; d read",
        Script::new(),
        expect![[r#"
            0 call a, d
            == partial: step `a` failed: E42; 2 steps were skipped
            a failed: E42
            b skipped: it depends on `a`, which failed
            c skipped: it depends on `a`, which failed
            d completed
        "#]],
    );
}

#[test]
fn a_run_in_which_nothing_finished_fails_with_no_synthesizer() {
    check(
        "a read {'fail': 'E42'}",
        Script::new().synthesizer(Ok("fine".into())),
        expect![[r#"
        0 call a
        == failed: step `a` failed: E42
        a failed: E42
    "#]],
    );
}

#[test]
fn a_join_after_a_branch_runs_once() {
    check("a read {'give': {'big': true}}; c read {} {'when': '${a.result.big}'}; d read {} {'unless': '${a.result.big}'};
         end read {'give': ['${c.result}', '${d.result}']} {'depends_on': ['a']}; inside read {'x': '${d.result.x}'};
         deeper read {'x': '${inside.result.x}'}", Script::new(), expect![[r#"
             0 call a
             10 call c
             20 call end
             == completed
             a completed {"big":true}
             c completed
             d skipped: ruled out by its condition: `unless` ${a.result.big} is true
             end completed ["ok",null]
             inside skipped: it needs the result of `d`, which was ruled out
             deeper skipped: it needs the result of `inside`, which was ruled out
         "#]]);
}

#[test]
fn empty_values_are_false() {
    check(
        "a read {'give': '${item}'} {'when': '${item}', 'for_each': [false, null, 0, 0.0, '', [], {}, 'no', [0], -1]}",
        Script::new(),
        expect![[r#"
            0 call a[7], a[8], a[9]
            == completed
            a completed [null,null,null,null,null,null,null,"no",[0],-1]
            a[0] skipped: ruled out by its condition: `when` ${item} is false
            a[1] skipped: ruled out by its condition: `when` ${item} is false
            a[2] skipped: ruled out by its condition: `when` ${item} is false
            a[3] skipped: ruled out by its condition: `when` ${item} is false
            a[4] skipped: ruled out by its condition: `when` ${item} is false
            a[5] skipped: ruled out by its condition: `when` ${item} is false
            a[6] skipped: ruled out by its condition: `when` ${item} is false
            a[7] completed "no"
            a[8] completed [0]
            a[9] completed -1
        "#]],
    );
}

#[test]
fn an_optional_failure_is_like_a_step_ruled_out() {
    check("a read {'fail': 'E42'} {'optional': true}; whole read {'give': ['${a.result}']}; inside read {'x': '${a.result.x}'};
         list read {'x': '${item}'} {'for_each': '${a.result}'}", Script::new().plans([]), expect![[r#"
             0 call a
             10 call whole
             == completed
             a failed: E42
             whole completed [null]
             inside skipped: it needs the result of `a`, which failed
             list skipped: it needs the result of `a`, which failed
         "#]]);
}

#[test]
fn results_of_a_for_each_are_in_item_order() {
    check(
        "a read {'give': '${item}', 'ms': '${item}'} {'for_each': [30, 10, 20]} => '${a.result}'",
        Script::new(),
        expect![[r#"
            0 call a[0], a[1], a[2]
            == completed [30,10,20]
            a completed [30,10,20]
            a[0] completed 30
            a[1] completed 10
            a[2] completed 20
        "#]],
    );
}

#[test]
fn an_empty_list_gives_an_empty_list() {
    check(
        "a read {'give': []}; b pay {'x': '${item}'} {'for_each': '${a.result}'};
         c read {'x': '${b.each}'} {'for_each': '${a.result}'} => ['${b.result}', '${c.result}']",
        Script::new(),
        expect![[r#"
            0 call a
            == completed [[],[]]
            a completed []
            b completed []
            c completed []
        "#]],
    );
}

#[test]
fn a_for_each_needs_a_list() {
    check(
        "a read {'give': {'n': 1}}; b read {'x': '${item}'} {'for_each': '${a.result}'}",
        Script::new(),
        expect![[r#"
            0 call a
            == partial: step `b` failed: `for_each` needs a list, and got {"n":1}
            a completed {"n":1}
            b failed: `for_each` needs a list, and got {"n":1}
        "#]],
    );
}

#[test]
fn each_item_moves_through_a_pipeline_at_its_own_pace() {
    check(
        "a read {'give': '${item}', 'ms': '${item}'} {'for_each': [500, 10]};
         b read {'give': 'got ${a.each}'} {'for_each': [500, 10]}",
        Script::new(),
        expect![[r#"
            0 call a[0], a[1]
            10 call b[1]
            500 call b[0]
            == completed
            a completed [500,10]
            a[0] completed 500
            a[1] completed 10
            b completed ["got 500","got 10"]
            b[0] completed "got 500"
            b[1] completed "got 10"
        "#]],
    );
}

#[test]
fn one_bad_item_costs_only_that_item() {
    let sim = check("pages read {'give': [null, 'dead', null]};
         get read {'fail': '${item}', 'give': {'text': 't'}} {'for_each': '${pages.result}', 'optional': true};
         sum llm {'task': 'sum ${get.each.text}'} {'for_each': '${pages.result}'}; all llm {'task': '${sum.result}'}", Script::new(), expect![[r#"
             0 call pages
             10 call get[0], get[1], get[2]
             20 call sum[0], sum[2]
             30 call all
             == completed
             pages completed [null,"dead",null]
             get completed [{"text":"t"},null,{"text":"t"}]
             get[0] completed {"text":"t"}
             get[1] failed: dead
             get[2] completed {"text":"t"}
             sum completed ["sum t",null,"sum t"]
             sum[0] completed "sum t"
             sum[1] skipped: it needs the result of `get[1]`, which failed
             sum[2] completed "sum t"
             all completed ["sum t",null,"sum t"]
         "#]]);
    let (_, context) = sim.world.briefing("all");
    assert_eq!(context.materials()[0].step, "get[1]");
}

#[test]
fn a_failed_instance_fails_its_step_once_the_others_have_ended() {
    check("a read {'fail': '${item}'} {'for_each': ['E42', null]}; b read {'x': '${a.each}'} {'for_each': ['E42', null]};
         c read {'x': '${a.result}'}", Script::new(), expect![[r#"
             0 call a[0], a[1]
             10 call b[1]
             == partial: step `a` failed: 1 of 2 instances failed; `a[0]`: E42; 2 steps were skipped
             a failed: 1 of 2 instances failed; `a[0]`: E42
             a[0] failed: E42
             a[1] completed
             b failed: only 1 of 2 instances ran: it depends on `a[0]`, which failed
             b[0] skipped: it depends on `a[0]`, which failed
             b[1] completed
             c skipped: it depends on `a`, which failed
         "#]]);
}

#[test]
fn an_output_is_the_answer_and_needs_no_synthesizer() {
    check(
        "a read {'give': {'n': 1}}; b read {} {'unless': '${a.result}'} => {'n': '${a.result.n}', 'b': '${b.result}'}",
        Script::new().synthesizer(Ok("prose".into())),
        expect![[r#"
            0 call a
            == completed {"n":1,"b":null}
            a completed {"n":1}
            b skipped: ruled out by its condition: `unless` ${a.result} is true
        "#]],
    );
}

#[test]
fn an_answer_that_cannot_be_written_makes_the_run_partial() {
    check(
        "a read {'give': {}} => '${a.result.n}'",
        Script::new().synthesizer(Ok("prose".into())),
        expect![[r#"
            0 call a
            == partial: the answer could not be written: `${a.result.n}`: there is no field `n` in {}
            a completed {}
        "#]],
    );
    check(
        "a read",
        Script::new().synthesizer(Err("no reply")),
        expect![[r#"
        0 call a
        10 synthesize
        == partial: the answer could not be written: no reply
        a completed
    "#]],
    );
}

#[test]
fn an_answer_must_fit_its_schema() {
    let status = |mut script: Script| {
        script.launch.answer_schema = Some(json!({"type": "integer"}));
        Sim::run(script.saved(plan("a read"))).report().status
    };
    assert_eq!(status(Script::new().synthesizer(Ok(7.into()))), RunStatus::Completed);
    assert_eq!(status(Script::new().synthesizer(Ok("seven".into()))), RunStatus::Partial);
    assert_eq!(status(Script::new()), RunStatus::Partial);
}

#[test]
fn a_model_cannot_declare_success() {
    let sim = check(
        "a read; b read {'fail': 'E42'}",
        Script::new().synthesizer(Ok("all went well".into())),
        expect![[r#"
            0 call a, b
            10 synthesize
            == partial "all went well": step `b` failed: E42
            a completed
            b failed: E42
        "#]],
    );
    assert!(sim.world.findings().shortfall.as_ref().unwrap().contains("`b` failed"));
}

#[test]
fn a_question_waits_for_its_answer() {
    check(
        "q ask_user {'question': 'Who?'}; a read {'give': '${q.result}'}; r ask_user {'question': 'Why?'}",
        Script::new().answers([Answer::Text("Ada".into()), Answer::Deny]),
        expect![[r#"
            0 ask q1 question of q: Who?
            0 ask q2 question of r: Why?
            1000 answer q1 Text("Ada")
            1000 call a
            1000 answer q2 Deny
            == partial: step `r` failed: denied by the user
            q completed "Ada"
            a completed "Ada"
            r failed: denied by the user
        "#]],
    );
}

#[test]
fn results_past_the_limits_are_not_kept() {
    let steps = format!(
        "big read {{'bytes': {MAX_RESULT_BYTES}}}; deep read {{'depth': 65}}; w write {{'depth': 200}}"
    );
    check(
        &steps,
        Script::new(),
        expect![[r#"
        0 call big, deep, w
        10 ask q1 in_doubt of w: it may or may not have happened: the call ended, but its result nests more than 64 levels deep
        == waiting
        big failed: the call ended, but its result is larger than 32 MiB
        deep failed: the call ended, but its result nests more than 64 levels deep
        w in_doubt: it may or may not have happened: the call ended, but its result nests more than 64 levels deep
    "#]],
    );
}

#[test]
fn the_deepest_result_survives_the_journal() {
    let steps =
        "a read {'depth': 64, 'n': '${item}'} {'for_each': [1]}; b read {} {'for_each': '${a.result}'}";
    assert_eq!(Sim::run(Script::new().saved(plan(steps))).report().status, RunStatus::Completed);
}

#[test]
fn a_model_step_is_shown_only_what_it_depends_on() {
    let briefing = |others: &str| {
        let steps = format!(
            "a read {{'give': 1}}; b read {{'give': 2}}; {others}
    m llm {{'task': 'use ${{a.result}}'}} {{'depends_on': ['b']}}"
        );
        let (params, context) = Sim::run(Script::new().saved(plan(&steps))).world.briefing("m");
        json!([params, context.goal(), context.materials()]).to_string()
    };
    expect![[r#"[{"task":"use 1"},"goal",[{"step":"b","about":"read","outcome":{"Ok":2}}]]"#]]
        .assert_eq(&briefing(""));
    assert_eq!(briefing("x read {'bytes': 9000, 'ms': 1}; y read {'fail': 'E42', 'ms': 1};"), briefing(""));
}

#[test]
fn an_instance_is_shown_its_own_item_and_not_the_list() {
    let steps = "a read {'give': ['x', 'y']}; b read {'give': '${item}!'} {'for_each': '${a.result}'};
        m llm {'task': 'judge'} {'for_each': '${a.result}', 'depends_on': ['a', 'b']}";
    let (_, context) = Sim::run(Script::new().saved(plan(steps))).world.briefing("m[1]");
    expect![[r#"[{"step":"item","about":"the item to work on","outcome":{"Ok":"y"}},{"step":"b[1]","about":"read","outcome":{"Ok":"y!"}}]"#]].assert_eq(&json!(context.materials()).to_string());
}

#[test]
fn a_huge_result_is_cut_for_a_model_and_the_report_says_so() {
    let steps =
        "a read {'bytes': 5000000}; m llm {'task': '${a.result}'}; n llm {'task': 't'} {'depends_on': ['a']}";
    let sim = Sim::run(Script::new().saved(plan(steps)));
    for step in ["m", "n"] {
        let (params, context) = sim.world.briefing(step);
        assert!((20_000..25_000).contains(&json!([params, context.materials()]).to_string().len()));
    }
    expect!["results were cut to fit the prompt of step `m` and 1 more (`limits.prompt_bytes`)"]
        .assert_eq(&sim.report().warnings.join("\n"));
}
