//! Comparisons in conditions, and `expect`.

use expect_test::expect;
use pae_core::{Answer, PlanDraft, StepStatus};
use serde_json::json;

use super::sim::{Script, Sim, check, check_goal};

#[test]
fn comparisons() {
    let given = json!({"total": 120, "price": "20.00", "code": "0815", "country": "DE", "day": "2026-03-31", "none": null,
        "rows": [1, 2], "empty": "[]", "quote": "it's ${x} || true", "big": 9_007_199_254_740_993_u64});
    let judge = |condition: &str| {
        let steps = json!({"steps": [{"id": "a", "tool": "read", "params": {"give": "${input.given}"}},
            {"id": "b", "tool": "read", "when": condition.replace("${.", "${a.result.")}]});
        let mut script = Script::new().saved(PlanDraft::from_value(steps).unwrap());
        script.launch.inputs.insert("given".into(), given.clone());
        let step = Sim::run(script).report().step("b").unwrap().clone();
        match step.status {
            StepStatus::Failed => Err(step.error.unwrap()),
            status => Ok(status == StepStatus::Completed),
        }
    };
    for condition in [
        "${.total} > 100 && ${.country} != 'FR'",
        "${.total} == 120.0",
        "!(${.total} <= 100) && ${.total} >= 120",
        "${.price} == 20 && ${.price} < 100 && ${.price} < '100.00'",
        "${.code} != 815",
        "${.day} < '2026-04-01'",
        "${.none} == null && !${.none}",
        "!${.empty} && length(${.empty}) == 0",
        "length(${.rows}) == 2 && length(${.country}) == 2",
        "${.rows} == ${.rows[*]}",
        "${.total} > 1 || ${.missing}",
        "!(${.total} < 1 && ${.missing})",
        "${.quote} != \"it's\" && ${.quote} != 'it\\'s'",
        "${.big} > 9007199254740991",
    ] {
        assert_eq!(judge(condition), Ok(true), "{condition}");
        assert_eq!(judge(&format!("!({condition})")), Ok(false), "{condition}");
    }
    assert_eq!(judge("${.empty}"), Ok(false));
    let errors = ["${.missing} == 1", "${.country} > 1", "${.none} < 1", "length(${.total}) > 1"];
    expect![[r#"
        `${a.result.missing}`: there is no field `missing`
        `${a.result.country} > 1`: 1 and "DE" cannot be put in order
        `${a.result.none} < 1`: null and 1 cannot be put in order
        `length(${a.result.total}) > 1`: 120 has no length"#]]
    .assert_eq(
        &errors
            .map(|condition| judge(condition).unwrap_err().split(" in {").next().unwrap().to_owned())
            .join("\n"),
    );
}

#[test]
fn a_comparison_reaches_inside_a_skipped_step_only_if_it_comes_to_it() {
    let steps = "a read {'give': false}; b read {} {'when': '${a.result}'};
        guarded read {} {'when': '!${b.result} || ${b.result.n} > 1'}; bare read {} {'unless': '${b.result.n} > 1'}";
    check(
        steps,
        Script::new(),
        expect![[r#"
        0 call a
        10 call guarded
        == completed
        a completed false
        b skipped: ruled out by its condition: `when` ${a.result} is false
        guarded completed
        bare skipped: it needs the result of `b`, which was ruled out
    "#]],
    );
}

#[test]
fn an_unexpected_result_fails_its_step_and_a_new_plan_may_use_it() {
    let plans = [
        "who read {'give': ['Sam A', 'Sam B']} {'expect': 'length(${who.result}) == 1'}; m write {'to': '${who.result[0]}'}",
        "m write {'give': '${who.result[1]}'}",
    ];
    let sim = check_goal(
        Script::new().plans(plans),
        expect![[r#"
        0 plan
        100 call who
        110 plan
        210 call m
        == completed
        who failed: `expect` length(${who.result}) == 1 is false; the result is ["Sam A","Sam B"] (replaced)
        m completed "Sam B"
    "#]],
    );
    assert_eq!(*sim.world.plan_requests()[1].steps[0].result, json!(["Sam A", "Sam B"]));
    assert_eq!(sim.report().plan().unwrap().steps[0].expect, None);
}

#[test]
fn a_write_with_an_unexpected_result_has_still_happened() {
    let write = "write {'give': 'queued'}";
    let plans = [format!("w {write} {{'expect': '${{w.result}} == `paid`'}}"), format!("again {write}")];
    check_goal(
        Script::new().plans([&plans[0], &plans[1]]),
        expect![[r#"
            0 plan
            100 call w
            110 plan
            210 ask q1 approval of again: this very call failed before, but may have taken effect
            == waiting
            w failed: `expect` ${w.result} == 'paid' is false; the result is "queued" (replaced)
            again waiting
        "#]],
    );
}

#[test]
fn expect_is_about_each_instance_or_about_their_list() {
    let steps =
        "each read {'give': '${item}'} {'for_each': [1, 5], 'expect': '${each.each} > 2', 'optional': true};
        all read {'give': '${item}'} {'for_each': [1, 5], 'expect': 'length(${all.result}) == 3'}";
    check(
        steps,
        Script::new(),
        expect![[r#"
            0 call each[0], each[1], all[0], all[1]
            == partial: step `all` failed: `expect` length(${all.result}) == 3 is false; the result is [1,5]
            each completed [null,5]
            each[0] failed: `expect` ${each.each} > 2 is false; the result is 1
            each[1] completed 5
            all failed: `expect` length(${all.result}) == 3 is false; the result is [1,5]
            all[0] completed 1
            all[1] completed 5
        "#]],
    );
}

#[test]
fn what_a_person_gives_is_judged_too() {
    let steps = "q ask_user {'question': 'Sure?'} {'expect': '${q.result} == `yes`'}";
    check(
        steps,
        Script::new().answers([Answer::Text("no".into())]),
        expect![[r#"
        0 ask q1 question of q: Sure?
        1000 answer q1 Text("no")
        == failed: step `q` failed: `expect` ${q.result} == 'yes' is false; the result is "no"
        q failed: `expect` ${q.result} == 'yes' is false; the result is "no"
    "#]],
    );
}
