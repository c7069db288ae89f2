//! The checker on conditions, groups and loops: each fault is found before anything runs, and has a place.

use expect_test::{Expect, expect};
use pae_core::PlanDraft;
use serde_json::{Value, json};

use crate::check::{accept, verdict};

/// Checks each of `steps` as `x`, after the step `who`.
fn check_each(steps: impl IntoIterator<Item = Value>, expected: Expect) {
    let verdicts = steps.into_iter().map(|mut step| {
        step["id"] = "x".into();
        let verdict = verdict(PlanDraft::from_value(json!([{"id": "who", "tool": "find_customer"}, step])));
        assert!(!verdict.is_empty(), "accepted: {step}");
        verdict
    });
    expected.assert_eq(&verdicts.collect::<String>());
}

#[test]
fn malformed_conditions() {
    let when = |text: &str| json!({"tool": "any", "when": text});
    check_each(
        ["${who.result.name} = 'Ada'", "'${who.result.name}' == 'Ada'", "${who.result.name} == ${who}"]
            .map(when),
        expect![[r#"
            step `x`, `when`: the condition `${who.result.name} = 'Ada'` cannot be read: it is one reference, or compares references and literals with `==`, `!=`, `<`, `<=`, `>`, `>=`, `&&`, `||`, `!` and `length(…)`, as in `${a.result.total} > 100 && ${a.result.state} != 'DE'`
            step `x`, `when`: the condition `'${who.result.name}' == 'Ada'` cannot be read: a reference is a value of its own, so it takes no quotes
            step `x`, `when`: `${who}` is not a reference (did you mean `${who.result}`?)
        "#]],
    );
    let deep = format!("{}${{who.result}}{}", "!(".repeat(5000), ")".repeat(5000));
    for text in [
        "",
        "true",
        "1 < 2",
        "@.x == ${who.result}",
        "${who.result}.name == 'a'",
        "${who.result}] [?${who.result}",
        "count(${who.result}) > 1",
        "length(${who.result})",
        "${who.result} + 1 > 2",
        "${who.result} == 'a",
        &deep,
    ] {
        let found = verdict(PlanDraft::from_value(
            json!([{"id": "who", "tool": "any"}, {"id": "x", "tool": "any", "when": text}]),
        ));
        assert!(found.starts_with("step `x`, `when`: the condition "), "{text}: {found}");
    }
}

#[test]
fn loops_that_cannot_work() {
    let paged = |repeat: Value| json!({"tool": "orders", "params": {"customer_id": 1}, "repeat": repeat});
    let rows = "${x.last.rows}";
    check_each(
        [
            paged(json!({"max": 3})),
            paged(json!({"while": rows, "until": rows})),
            paged(json!({"while": "${who.result.name}"})),
            paged(json!({"while": "${x.last.row}"})),
            paged(json!({"while": rows, "max": 0, "wait": 5})),
            paged(json!({"while": rows, "with": {"customer": 2}})),
            paged(json!({"while": rows, "add": {"page": 1}})),
            json!({"tool": "any", "when": "${x.last}", "repeat": {"while": "${x.last}"}}),
            json!({"tool": "any", "params": {"v": "${who.last}"}}),
            json!({"steps": [{"id": "a", "tool": "any"}], "repeat": {"while": "${x.last.a}", "add": {"page": 1}}}),
        ],
        expect![[r#"
            step `x`: `repeat` takes exactly one of `while` and `until`, so that the loop can end
            step `x`: `repeat` takes exactly one of `while` and `until`, so that the loop can end
            step `x`, `repeat.while`: the condition never changes, so the loop cannot end; make it look at `${x.last}`
            step `x`, `repeat.while`: `${x.last.row}`: there is no field `row` (did you mean `rows`?); the fields are `rows`
            step `x`, `repeat.max`: `max` must be a whole number of at least 1, not 0
            step `x`, `repeat.wait`: `repeat` has no field `wait` (did you mean `wait_ms`?); its fields are `while`, `until`, `with`, `add`, `wait_ms`, `max`
            step `x`, `repeat.with.customer`: tool `orders` has no parameter `customer` (did you mean `customer_id`?)
            step `x`, `repeat.add.page`: nothing can be added to `page`: `params` must give the number to start from
            step `x`, `when`: `${x.last}`: there is no round yet when this is judged; use it in `repeat`
            step `x`, `params.v`: `${who.last}`: step `who` has no `repeat`; write `${who.result}`
            step `x`, `repeat`: a group has no parameters for `with` or `add`; its steps can use `${x.last}`
        "#]],
    );
}

#[test]
fn groups_that_cannot_work() {
    let a = json!({"id": "a", "tool": "find_customer"});
    check_each(
        [
            json!({"steps": []}),
            json!({"steps": [a], "tool": "any"}),
            json!({"tool": "any", "output": 1}),
            json!({"steps": [{"id": "who", "tool": "any"}]}),
            json!({"steps": [{"id": "a", "tool": "any", "params": {"v": "${x.result}"}}]}),
            json!({"steps": [{"id": "a", "tool": "any", "params": {"v": "${item}"}}]}),
            json!({"steps": [a], "output": "${a.result.nam}"}),
            json!({"steps": [a], "expect": "${x.result.b.name}"}),
            (0..9).fold(a.clone(), |inner, depth| json!({"id": format!("g{depth}"), "steps": [inner]})),
        ],
        expect![[r#"
            step `x`, `steps`: a group needs at least one step
            step `x`: a step has either `steps`, or a `tool` with `params`
            step `x`: only a group, which has `steps`, takes an `output`
            step `x/who`, `id`: the id `who` hides a step outside the group; choose another
            step `x`: the step waits for itself; remove its own id from its references and `depends_on`
            step `x/a`, `params.v`: `${item}` works only in the `params` and conditions of a step with `for_each`
            step `x`, `output`: `${a.result.nam}`: there is no field `nam` (did you mean `name`?); the fields are `customer_id`, `name`, `address`
            step `x`, `expect`: `${x.result.b.name}`: there is no field `b`; the fields are `a`
            step `x/g7/g6/g5/g4/g3/g2/g1/g0`, `steps`: groups nest more than 8 deep
        "#]],
    );
}

#[test]
fn a_problem_in_a_group_has_its_line_and_a_step_inside_is_not_seen_from_outside() {
    let text = r#"[{"id": "g", "steps": [
        {"id": "a", "tool": "any"},
        {"id": "b",
         "toolName": "nonesuch", "depend_on": ["a"]}]},
      {"id": "c", "tool": "any", "params": {"v": "${a.result}"}}]"#;
    expect![[r#"
        line 4, step `g/b`: a step has no field `depend_on` (did you mean `depends_on`?)
        line 4, step `g/b`, `tool`: there is no tool `nonesuch`; the tools are `query`, `any`, `template`, `llm`, `agent`, `find_customer`, `orders`, `mail`, `pay`, `tree`, `endless`
        line 5, step `c`, `params.v`: step `a` is inside group `g`; from outside, it is part of `${g.result}`
    "#]].assert_eq(&verdict(PlanDraft::parse(text)));
}

#[test]
fn the_new_words_take_no_id_away() {
    let step = |id: &str| json!({"id": id, "tool": "any"});
    accept(json!({"steps": [step("run"), step("last"), step("params")],
        "output": ["${run.result}", "${last.result}", "${params.result.x}", "${run.today}"]}));
}
