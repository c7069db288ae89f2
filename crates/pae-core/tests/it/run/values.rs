//! Paths into text, the harmless conversions, and the time.

use expect_test::{Expect, expect};
use pae_core::{PlanDraft, StepStatus};
use serde_json::{Value, json};

use super::sim::{Script, Sim, check};

/// What each of `texts` comes to after the step `a`.
fn check_references(a: Value, texts: &[&str], expected: Expect) {
    let outcome = |text: &&str| {
        let b = json!({"id": "b", "tool": "read", "params": {"give": text}});
        let report = Sim::run(Script::new().saved(PlanDraft::from_value(json!([a, b])).unwrap())).report();
        let b = report.step("b").unwrap();
        let outcome = b.error.clone().unwrap_or_else(|| format!("{text} = {}", b.result));
        report.warnings.iter().fold(outcome + "\n", |all, warning| format!("{all}! {warning}\n"))
    };
    expected.assert_eq(&texts.iter().map(outcome).collect::<String>());
}

fn giving(result: impl Into<Value>) -> Value {
    json!({"id": "a", "tool": "read", "params": {"give": result.into()}})
}

#[test]
fn a_path_looks_into_json_text() {
    let text = r#"{"items": [{"sku": "K-1", "more": "{\"n\": 1}"}, {"sku": "K-2", "more": "none"}]}"#;
    let paths = [
        "${a.result}",
        "${a.result.items[0].sku}",
        "${a.result.items[*].sku}",
        "${a.result.items[0].more}",
        "${a.result.items[0].more.n}",
        "${a.result.items[*].more.n}",
        "${a.result.items[*].*.n}",
        "${a.result..n}",
        "${a.result.items[?@.more.n == 1]}",
        "${a.result.items[1].more.n}",
        "${a.result.items[1].more[*]}",
    ];
    check_references(
        giving(text),
        &paths,
        expect![[r#"
        ${a.result} = "{\"items\": [{\"sku\": \"K-1\", \"more\": \"{\\\"n\\\": 1}\"}, {\"sku\": \"K-2\", \"more\": \"none\"}]}"
        ${a.result.items[0].sku} = "K-1"
        ${a.result.items[*].sku} = ["K-1","K-2"]
        ${a.result.items[0].more} = "{\"n\": 1}"
        ${a.result.items[0].more.n} = 1
        ${a.result.items[*].more.n} = [1]
        ${a.result.items[*].*.n} = []
        ${a.result..n} = []
        ${a.result.items[?@.more.n == 1]} = []
        `${a.result.items[1].more.n}`: the value is text, not JSON, so a path cannot go into it: "none"
        `${a.result.items[1].more[*]}`: the value is text, not JSON, so a path cannot go into it: "none"
    "#]],
    );
}

#[test]
fn a_path_into_other_text_fails() {
    let paths = ["${a.result[*].due}", "${a.result[?@.hold == true]}", "${a.result..due}", "${a.result[0]}"];
    check_references(
        giving("[{'id': 1, 'due': 40}]"),
        &paths,
        expect![[r#"
        `${a.result[*].due}`: the value is text, not JSON, so a path cannot go into it: "[{'id': 1, 'due': 40}]"
        `${a.result[?@.hold == true]}`: the value is text, not JSON, so a path cannot go into it: "[{'id': 1, 'due': 40}]"
        `${a.result..due}`: the value is text, not JSON, so a path cannot go into it: "[{'id': 1, 'due': 40}]"
        `${a.result[0]}`: the value is text, not JSON, so a path cannot go into it: "[{'id': 1, 'due': 40}]"
    "#]],
    );
}

#[test]
fn a_payment_is_not_made_because_a_filter_found_nothing_in_text() {
    let steps =
        "a read {'give': 'Account 12 is on hold'}; p write {} {'unless': '${a.result[?@.hold == true]}'}";
    assert!(check(steps, Script::new(), expect![[r#"
        0 call a
        == partial: step `p` failed: `${a.result[?@.hold == true]}`: the value is text, not JSON, so a path cannot go into it: "Account 12 is on hold"
        a completed "Account 12 is on hold"
        p failed: `${a.result[?@.hold == true]}`: the value is text, not JSON, so a path cannot go into it: "Account 12 is on hold"
    "#]]).world.effects.is_empty());
}

#[test]
fn objects_in_a_row_are_a_list_and_one_object_is_not() {
    let paths = ["${a.result[*].id}", "${a.result[?@.id > 1].id}", "${a.result[0:1]}"];
    check_references(
        giving("{\"id\": 1}\n{\"id\": 2}"),
        &paths,
        expect![[r#"
        ${a.result[*].id} = [1,2]
        ${a.result[?@.id > 1].id} = [2]
        ${a.result[0:1]} = [{"id":1}]
    "#]],
    );
    check_references(
        giving(r#"{"id": 2, "address": {"city": "Oslo"}}"#),
        &paths,
        expect![[r#"
        `${a.result[*].id}`: the text holds one object, not a list of them: {"id":2,"address":{"city":"Oslo"}}
        `${a.result[?@.id > 1].id}`: the text holds one object, not a list of them: {"id":2,"address":{"city":"Oslo"}}
        `${a.result[0:1]}`: the text holds one object, not a list of them: {"id":2,"address":{"city":"Oslo"}}
    "#]],
    );
    check_references(
        giving(r#"{"x": {"id": 0}, "y": {"id": 1}}"#),
        &paths[..2],
        expect![[r#"
        ${a.result[*].id} = [0,1]
        ${a.result[?@.id > 1].id} = []
    "#]],
    );
}

#[test]
fn the_results_of_instances_are_opened_and_judged_like_any_result() {
    let fan = |results: Value| json!({"id": "a", "tool": "read", "for_each": results, "params": {"give": "${item}"}});
    let paths = [
        "${a.result[*][*].id}",
        "${a.result..id}",
        "${a.result[?@[0].id == 1]}",
        "${a.result[?@ == 'none']}",
    ];
    check_references(
        fan(json!([r#"[{"id": 1}]"#, r#"[{"id": 2}]"#])),
        &paths,
        expect![[r#"
        ${a.result[*][*].id} = [1,2]
        ${a.result..id} = [1,2]
        ${a.result[?@[0].id == 1]} = [[{"id":1}]]
        ${a.result[?@ == 'none']} = []
    "#]],
    );
    check_references(
        fan(json!([r#"[{"id": 1}]"#, "none"])),
        &paths,
        expect![[r#"
        `${a.result[*][*].id}`: the value is text, not JSON, so a path cannot go into it: "none"
        `${a.result..id}`: the value is text, not JSON, so a path cannot go into it: "none"
        `${a.result[?@[0].id == 1]}`: the value is text, not JSON, so a path cannot go into it: "none"
        ${a.result[?@ == 'none']} = ["none"]
    "#]],
    );
    check_references(
        fan(json!([r#"[{"id": 1}]"#, r#"{"id": 2}"#])),
        &paths[..1],
        expect![[r#"
        `${a.result[*][*].id}`: the text holds one object, not a list of them: {"id":2}
    "#]],
    );
}

#[test]
fn a_filter_warns_of_numbers_held_as_text() {
    check_references(
        giving(json!([{"total": "300.00"}])),
        &["${a.result[?@.total > 100]}"],
        expect![[r#"
        ${a.result[?@.total > 100]} = []
        ! step `b`: `${a.result[?@.total > 100]}`: the filter compares a number with text that spells one, which is never equal or in order; compare in a `when`, or use the `list` tool
    "#]],
    );
}

#[test]
fn for_each_goes_over_json_text() {
    let steps = json!([giving("{\"id\": 1} {\"id\": 2} {\"id\": 3}"),
        {"id": "b", "tool": "read", "for_each": "${a.result}", "params": {"give": "${item.id}"}}]);
    let report = Sim::run(Script::new().saved(PlanDraft::from_value(steps).unwrap())).report();
    assert_eq!(*report.step("b").unwrap().result, json!([1, 2, 3]));
}

#[test]
fn parameters_are_converted_whether_written_or_referred_to() {
    let called = |params: &Value| {
        let steps = json!([giving(params.clone()),
            {"id": "referred", "tool": "count", "params": "${a.result}"},
            {"id": "written", "tool": "count", "params": params}]);
        let report = Sim::run(Script::new().saved(PlanDraft::from_value(steps).unwrap())).report();
        assert_eq!(report.step("referred").unwrap().params, report.step("written").unwrap().params);
        Value::clone(&report.step("written").unwrap().params)
    };
    let given =
        json!({"n": "417", "x": "12.50", "flag": "false", "name": 417, "tags": "[\"red\", 5]", "other": "1"});
    assert_eq!(
        called(&given),
        json!({"n": 417, "x": 12.5, "flag": false, "name": "417", "tags": ["red", "5"], "other": "1"})
    );
    assert_eq!(called(&json!({"name": null, "other": null})), json!({"other": null}));
    assert_eq!(called(&json!(r#"{"n": 1}"#)), json!({"n": 1}));
}

#[test]
fn nothing_is_converted_at_a_loss() {
    for params in [
        json!({"n": "0815"}),
        json!({"n": "1.5"}),
        json!({"name": true}),
        json!({"name": 1e30}),
        json!({"tags": "red"}),
    ] {
        let steps = json!([giving(params.clone()), {"id": "b", "tool": "count", "params": "${a.result}"}]);
        let report = Sim::run(Script::new().saved(PlanDraft::from_value(steps).unwrap())).report();
        assert_eq!(report.step("b").unwrap().status, StepStatus::Failed, "{params}");
    }
}

#[test]
fn a_reference_inside_json_text_stays_a_value() {
    let steps =
        json!([giving("x\", \"y"), {"id": "b", "tool": "count", "params": {"tags": "[\"${a.result}\"]"}}]);
    let report = Sim::run(Script::new().saved(PlanDraft::from_value(steps).unwrap())).report();
    assert_eq!(*report.step("b").unwrap().params, json!({"tags": ["x\", \"y"]}));
}

#[test]
fn the_time_is_that_of_the_start_and_a_step_may_still_be_named_run() {
    let mut script = Script::new();
    script.launch.now = Some("2026-03-31T09:30:00+02:00".parse().unwrap());
    let steps = "run read {'give': '${run.today}'}; m llm {'task': '${run.result} ${run.now}'}";
    let sim = check(
        steps,
        script,
        expect![[r#"
        0 call run
        10 call m
        == completed
        run completed "2026-03-31"
        m completed "2026-03-31 2026-03-31T09:30:00+02:00"
    "#]],
    );
    assert_eq!(sim.world.briefing("m").1.now().unwrap().weekday(), "Tuesday");
}
