//! The checker on references: their form, their paths and their types.

use expect_test::{Expect, expect};
use pae_core::{CheckOptions, PlanDraft};
use serde_json::{Value, json};

use crate::check::{accept, check, tools, verdict};

/// A plan with a source of each kind, and then `step` as `x`.
fn after_sources(mut step: Value) -> Value {
    step["id"] = "x".into();
    let schema =
        json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "additionalProperties": false});
    json!({"inputs": {"name": "Ada", "ids": [], "office": {"city": "Oslo"}, "later": null}, "steps": [
        {"id": "a", "tool": "any"},
        {"id": "5", "tool": "any"},
        {"id": "who", "tool": "find_customer"},
        {"id": "orders", "tool": "orders", "params": {"customer_id": "${who.result.customer_id}"}},
        {"id": "many", "tool": "find_customer", "for_each": "${orders.result.rows}", "params": {"n": "${item.id}"}},
        {"id": "tree", "tool": "tree", "params": {"name": "root"}},
        {"id": "paid", "tool": "pay", "params": {"kind": "card"}},
        {"id": "text", "description": "Write.", "optional": true},
        {"id": "judge", "tool": "llm", "params": {"task": "Judge.", "schema": schema}},
        step,
    ]})
}

fn check_steps(steps: impl IntoIterator<Item = Value>, expected: Expect) {
    let verdicts = steps.into_iter().map(|step| {
        let verdict = verdict(PlanDraft::from_value(after_sources(step.clone())));
        assert!(!verdict.is_empty(), "accepted: {step}");
        verdict.replace("step `x`, ", "").replace("`params.v`: ", "")
    });
    expected.assert_eq(&verdicts.collect::<String>());
}

fn with_text(text: &str) -> Value {
    json!({"tool": "any", "params": {"v": text}})
}

fn check_texts(texts: &[&str], expected: Expect) {
    check_steps(texts.iter().map(|text| with_text(text)), expected);
}

#[test]
fn sound_references_and_plain_text_pass() {
    for text in [
        "${who.result.address.city}",
        "${orders.result.rows[?@.total > 100 && @.paid == true].id}",
        "${orders.result.rows[-1]['id','total']}",
        "${orders.result..anything}",
        "${orders.result.*[0].id}",
        "${many.result[*].name}",
        "${tree.result.children[0].children[3].children[*].name}",
        "${paid.result.undeclared.deep[0]}",
        "${judge.result.ok}",
        "${input.ids[0].x} ${input.office.city} ${input.later.x}",
        "costs $5",
        "costs $5.50, or $5.",
        "<a href='x'>a</a> {a} (a.result)",
        "{{nobody.result}} $nobody.result $${HOME} {{item}}",
    ] {
        accept(after_sources(with_text(text)));
    }
}

#[test]
fn malformed_references() {
    let calls = format!("${{a.result[?{}@]}}", "length(".repeat(30));
    check_texts(
        &[
            "${a}",
            "${a.output.id}",
            "${who.name}",
            "${ a.result }",
            "${steps.a.results}",
            "${inputs.name}",
            "${HOME}",
            "${a.result",
            "${a.result['x}",
            "${a.result.content-type}",
            "${a.result.rows.0}",
            "${a.result.n + 1}",
            "${a.result.rows.length()}",
            "${a.result[?@.n = 1.5]}",
            "${a.result[?@.id == ${who.result.customer_id}]}",
            "${a.result[?length(@.tags)]}",
            "${a.result[?length(@.*) > 1]}",
            &calls,
            "${woh.result} ${input.nmae} ${item}",
        ],
        expect![[r#"
            `${a}` is not a reference (did you mean `${a.result}`?)
            `${a.output.id}` is not a reference (did you mean `${a.result.id}`?)
            `${who.name}` is not a reference (did you mean `${who.result.name}`?)
            `${ a.result }` is not a reference (did you mean `${a.result}`?)
            `${steps.a.results}` is not a reference (did you mean `${a.result}`?)
            `${inputs.name}` is not a reference (did you mean `${input.name}`?)
            `${HOME}` is not a reference; write `${ID.result}`, `${ID.each}`, `${input.NAME}`, `${item}` or `${run.today}`, or `$${` for a literal `${`
            `${a.result` is not closed; add the missing `}` or quote, or write `$${` for a literal `${`
            `${a.result['x}` is not closed; add the missing `}` or quote, or write `$${` for a literal `${`
            `${a.result.content-type}` cannot be read: its path is not valid JSONPath; write `['content-type']` for `.content-type`
            `${a.result.rows.0}` cannot be read: its path is not valid JSONPath; write `[0]` for `.0`
            `${a.result.n + 1}` cannot be read: its path is not valid JSONPath; a reference only selects, so compute in a step of its own
            `${a.result.rows.length()}` cannot be read: its path is not valid JSONPath; functions work only inside a filter such as `[?length(@.name) > 3]`
            `${a.result[?@.n = 1.5]}` cannot be read: its path is not valid JSONPath; paths look like `.rows[0].id`, `['unit price']` or `.rows[?@.total > 100 && @.state == 'open'].id`
            `${a.result[?@.id == ${who.result.customer_id}` cannot be read: one reference cannot hold another
            `${a.result[?length(@.tags)]}` cannot be read: `length`, `count` and `value` must be compared, as in `[?length(@.tags) > 0]`
            `${a.result[?length(@.*) > 1]}` cannot be read: `length`, `match` and `search` take single values; `count` counts the matches of a path
            `${a.result[?length(length(length(length(length(length(length(length(length(length(length(length(length(length(length(length(length(length(length(length(length(l…` cannot be read: its path nests more than 16 brackets or 4 function calls
            there is no step `woh` (did you mean `who`?); the other steps are `a`, `5`, `who`, `orders`, `many`, `tree`, `paid`, `text`, `judge`
            there is no input `nmae` (did you mean `name`?); give it a value, or a default under `inputs`
            `${item}` works only in the `params` and conditions of a step with `for_each`
        "#]],
    );
}

#[test]
fn near_miss_placeholders() {
    check_texts(
        &[
            "{{a.result.id}}",
            "Dear {{ who.result.name }},",
            "$a.result",
            "see <a.result> and {a.output}",
            "{{steps.a.output}}",
            "{{who}}",
            "{{input.name}}",
            "Hello {{who.name}}",
            "$5",
            "who.result.name",
            "costs $${a.result}",
        ],
        expect![[r#"
            `{{a.result.id}}` is plain text, not a reference (did you mean `${a.result.id}`?)
            `{{who.result.name}}` is plain text, not a reference (did you mean `${who.result.name}`?)
            `$a.result` is plain text, not a reference (did you mean `${a.result}`?)
            `<a.result>` is plain text, not a reference (did you mean `${a.result}`?)
            `{a.output}` is plain text, not a reference (did you mean `${a.result}`?)
            `{{a.output}}` is plain text, not a reference (did you mean `${a.result}`?)
            `{{who}}` is plain text, not a reference (did you mean `${who.result}`?)
            `{{input.name}}` is plain text, not a reference (did you mean `${input.name}`?)
            warning: `{{who.name}}` is plain text, not a reference (did you mean `${who.result.name}`?)
            warning: `$5` is plain text, not a reference (did you mean `${5.result}`?)
            warning: `who.result.name` is plain text, not a reference (did you mean `${who.result.name}`?)
            warning: `$${a.result}` is the literal text `${a.result}`; for a dollar sign before a value, leave a space after it
        "#]],
    );
}

#[test]
fn a_template_may_use_the_names_of_its_data() {
    let template =
        |text: &str, data: Value| json!({"tool": "template", "params": {"template": text, "data": data}});
    accept(after_sources(template(
        "{{orders.result}} {{#each rows}}{{who}}{{/each}}",
        json!({"orders": "${a.result}"}),
    )));
    accept(after_sources(template("{{orders.result}}", json!("${a.result}"))));
    accept(after_sources(template("{{#each rows as |a|}}{{a.result}}{{/each}}", json!({"rows": []}))));
    check_steps(
        [template("{{who.result.name}}", json!({})), template("{{n}}", json!({"n": "{{a.result}}"}))],
        expect![[r#"
            `params.template`: `{{who.result.name}}` is plain text, not a reference (did you mean `${who.result.name}`?)
            `params.data.n`: `{{a.result}}` is plain text, not a reference (did you mean `${a.result}`?)
        "#]],
    );
}

#[test]
fn paths_that_the_source_rules_out() {
    check_texts(
        &[
            "${who.result.customerId}",
            "${who.result.address.town}",
            "${who.result[0]}",
            "${orders.result.rows.total}",
            "${orders.result.rows[*].totl}",
            "${many.result.name}",
            "${tree.result.children[0].children[0].nme}",
            "${text.result.summary}",
            "${judge.result.okay}",
            "${input.office.town}",
        ],
        expect![[r#"
            `${who.result.customerId}`: there is no field `customerId` (did you mean `customer_id`?); the fields are `customer_id`, `name`, `address`
            `${who.result.address.town}`: there is no field `town`; the fields are `city`
            `${who.result[0]}`: the value is an object, not a list; its fields are `customer_id`, `name`, `address`
            `${orders.result.rows.total}`: a list has no field `total`; write `[0].total` for that of the first item, or `[*].total` for all
            `${orders.result.rows[*].totl}`: there is no field `totl` (did you mean `total`?); the fields are `id`, `total`, `paid`
            `${many.result.name}`: a list has no field `name`; write `[0].name` for that of the first item, or `[*].name` for all
            `${tree.result.children[0].children[0].nme}`: there is no field `nme` (did you mean `name`?); the fields are `name`, `children`
            `${text.result.summary}`: the value is text, which has no field `summary`
            `${judge.result.okay}`: there is no field `okay`; the fields are `ok`
            `${input.office.town}`: there is no field `town`; the fields are `city`
        "#]],
    );
}

#[test]
fn references_of_the_wrong_type() {
    let orders = |id: &str| json!({"tool": "orders", "params": {"customer_id": id}});
    check_steps(
        [
            orders("${who.result}"),
            orders("${orders.result.rows[?@.total > 5].id}"),
            orders("${who.result.customer_id} "),
            orders("${input.name}"),
            json!({"tool": "mail", "for_each": [true], "params": {"to": "${item}"}}),
        ],
        expect![[r#"
            step `x`: `params.customer_id` takes a number, but `${who.result}` is an object; its fields that fit are `customer_id`
            step `x`: `params.customer_id` takes a number, but `${orders.result.rows[?@.total > 5].id}` is a list; a path with a filter, a slice or `*` always gives a list, which `for_each` can go through
            step `x`: `params.customer_id` takes a number, but is text; only a string that is exactly one reference keeps its type
            step `x`: `params.customer_id` takes a number, but `${input.name}` is text
            step `x`: `params.to` takes text, but `${item}` is a boolean
        "#]],
    );
}

#[test]
fn likely_slips_are_warnings() {
    check_steps(
        [
            with_text("${orders.result.rows[?@.paid]}"),
            with_text("${orders.result.rows[?@.totl > 5]}"),
            with_text("${orders.result.rows[?@.total == '5']}"),
            with_text("${paid.result.reciept}"),
            json!({"tool": "mail", "params": {"to": "${text.result}"}}),
            json!({"tool": "mail", "params": {"to": "x", "cc": "${orders.result.rows}"}}),
            json!({"tool": "any", "when": "${text.result}"}),
            json!({"tool": "any", "when": "${a.result}", "unless": "${a.result}"}),
            json!({"tool": "any", "for_each": [1, 2]}),
        ],
        expect![[r#"
            warning: `${orders.result.rows[?@.paid]}`: the filter tests whether a boolean is there, so it treats `false` like `true`; compare it with `== true` or `== false`
            warning: `${orders.result.rows[?@.totl > 5]}`: in the filter, there is no field `totl` (did you mean `total`?); the fields are `id`, `total`, `paid`
            warning: `${orders.result.rows[?@.total == '5']}`: the filter compares a number with text, which are never equal or in order
            warning: `${paid.result.reciept}`: no field `reciept` is declared (did you mean `receipt`?)
            warning: `params.to`: `${text.result}` is null if its step is skipped or fails, and text is needed here; add it as `when`
            warning: `params.cc`: each item must be text, but each item of `${orders.result.rows}` is an object
            warning: `when`: `${text.result}` is a model's text, and even "no" counts as true; give that step a `schema` with a boolean
            warning: step `x`: `when` and `unless` are the same, so the step never runs
            warning: `for_each`: the step uses neither `${item}` nor `each`, so every instance makes the same call
        "#]],
    );
}

#[test]
fn for_each_and_conditions() {
    let rows = "${orders.result.rows}";
    let each = |list: Value, text: &str| json!({"tool": "any", "for_each": list, "params": {"v": text}});
    accept(after_sources(each(json!("${orders.result['rows']}"), "${many.each.name} ${item.total}")));
    accept(after_sources(each(json!(["${who.result}", {"name": "Bo"}]), "${item.name}")));
    accept(after_sources(each(json!([]), "${item.name}")));
    accept(after_sources(
        json!({"tool": "any", "for_each": rows, "when": "${item.paid}", "unless": "${many.each.name}"}),
    ));
    check_steps(
        [
            each(json!(rows), "${item.price}"),
            each(json!(rows), "{{item.id}} ${item}"),
            each(json!(rows), "${who.each}"),
            each(json!([1]), "${many.each}"),
            with_text("${many.each}"),
            each(json!("${orders.result}"), "${item}"),
            each(json!("orders"), "${item}"),
            each(json!("${item.rows}"), "${item}"),
            json!({"tool": "any", "when": "${orders.result.rows[0].totl} > 100"}),
        ],
        expect![[r#"
            `${item.price}`: there is no field `price`; the fields are `id`, `total`, `paid`
            `{{item.id}}` is plain text, not a reference (did you mean `${item.id}`?)
            `${who.each}`: step `who` has no `for_each`; write `${who.result}`
            `${many.each}`: `each` works only in a step with the same `for_each` as step `many`, which is "${orders.result.rows}"; `${many.result}` gives the list of all its results
            `${many.each}`: `each` works only in a step with the same `for_each` as step `many`, which is "${orders.result.rows}"; `${many.result}` gives the list of all its results
            step `x`: `for_each` takes a list or one reference to a list, but `${orders.result}` is an object; its fields that fit are `rows`
            step `x`: `for_each` takes a list or one reference to a list, but "orders" is text
            step `x`: `${item.rows}` works only in the `params` and conditions of a step with `for_each`
            `when`: `${orders.result.rows[0].totl}`: there is no field `totl` (did you mean `total`?); the fields are `id`, `total`, `paid`
        "#]],
    );
}

#[test]
fn the_output_is_checked() {
    let steps = json!([{"id": "who", "tool": "find_customer"}]);
    check(
        json!({"steps": steps, "output": {"a": ["${who.result.nam}"], "b": "${gone.result}", "c": "{{who.result}}"}}),
        expect![[r#"
            `output.a[0]`: `${who.result.nam}`: there is no field `nam` (did you mean `name`?); the fields are `customer_id`, `name`, `address`
            `output.b`: there is no step `gone`; the other steps are `who`
            `output.c`: `{{who.result}}` is plain text, not a reference (did you mean `${who.result}`?)
        "#]],
    );
}

#[test]
fn given_inputs_count_before_defaults() {
    let plan = json!({"inputs": {"id": "none"}, "steps": [
        {"id": "a", "tool": "orders", "params": {"customer_id": "${input.id}"}, "when": "${input.go}"},
    ]});
    let draft = PlanDraft::from_value(plan).unwrap();
    assert_eq!(draft.clone().check(&tools()).unwrap_err().len(), 2);
    let inputs = serde_json::from_value(json!({"id": 7, "go": true})).unwrap();
    draft.check_with(&tools(), &CheckOptions::default().inputs(inputs)).unwrap();
}
