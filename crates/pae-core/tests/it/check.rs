//! The checker on ids, tools, cycles and parameters.

use expect_test::{Expect, expect};
use pae_core::{Catalog, CheckOptions, PlainSteps, PlanDraft, ToolSpec, check_value};
use serde_json::{Value, json};

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub(crate) fn tools() -> Catalog {
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let order = object(json!({"id": integer, "total": {"type": "number"}, "paid": {"type": "boolean"}}), &[]);
    let address = json!({"anyOf": [object(json!({"city": text}), &["city"]), {"type": "null"}]});
    let node = object(
        json!({"name": text, "children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}),
        &["name"],
    );
    let tree = json!({"$ref": "#/$defs/node", "$defs": {"node": node}});
    let mail = json!({"to": text, "cc": {"type": "array", "items": text}, "priority": {"enum": ["low", "high"]}, "address": address, "meta": true});
    let pay = json!({
        "type": "object",
        "properties": {"kind": text, "amount": {"type": "integer", "minimum": 10}},
        "if": {"properties": {"kind": {"const": "card"}}},
        "else": {"required": ["iban"]},
    });
    let tool = |name: &str| ToolSpec::new(name, "");
    let mut query = tool("query");
    query.code_params = vec!["sql".into()];
    Catalog::new([
        query,
        tool("any"),
        tool("template"),
        tool("llm").with_input(object(json!({"task": text, "schema": {"type": "object"}}), &["task"])),
        ToolSpec::agent(),
        tool("find_customer")
            .with_output(object(json!({"customer_id": integer, "name": text, "address": address}), &[])),
        tool("orders")
            .with_input(object(json!({"customer_id": integer}), &["customer_id"]))
            .with_output(object(json!({"rows": {"type": "array", "items": order}}), &[])),
        tool("mail").with_input(object(mail, &["to"])),
        tool("pay").with_input(pay).with_output(json!({"type": "object", "properties": {"receipt": text}})),
        tool("tree").with_input(tree.clone()).with_output(tree),
        tool("endless")
            .with_input(json!({"$ref": "#"}))
            .with_output(json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]})),
    ])
    .unwrap()
}

/// The problems of the draft, or else its warnings, a line for each.
pub(crate) fn verdict(draft: Result<PlanDraft, pae_core::Problems>) -> String {
    match draft.and_then(|draft| draft.check(&tools())) {
        Ok(plan) => plan.warnings().iter().map(|warning| format!("warning: {warning}\n")).collect(),
        Err(problems) => format!("{problems}\n"),
    }
}

pub(crate) fn check(plan: Value, expected: Expect) {
    expected.assert_eq(&verdict(PlanDraft::from_value(plan)));
}

#[track_caller]
pub(crate) fn accept(plan: Value) {
    assert_eq!(verdict(PlanDraft::from_value(plan)), "");
}

#[test]
fn every_problem_is_reported_at_once() {
    check(
        json!([
            {"id": "send", "tool": "mail", "params": {"to": "ada@example.com"}},
            {"id": "send", "tool": "any"},
            {"id": "item", "tool": "any"},
            {"id": "a b", "tool": "any"},
            {"id": "late", "tool": "crm_find_customer", "depends_on": ["sned"]},
            {"id": "bare"},
            {"id": "loose", "params": {"x": 1}},
        ]),
        expect![[r#"
            step `send`, `id`: steps 1 and 2 have the duplicate id `send`; give each its own
            step `item`, `id`: the id `item` is reserved for `${item…}`; choose another
            step `a b`, `id`: `a b` is not a valid id; use only letters, digits, `_` and `-`
            step `late`, `depends_on[0]`: there is no step `sned` (did you mean `send`?); the other steps are `send`, `send`, `item`, `a b`, `bare`, `loose`
            step `late`, `tool`: there is no tool `crm_find_customer` (did you mean `find_customer`?); the tools are `query`, `any`, `template`, `llm`, `agent`, `find_customer`, `orders`, `mail`, `pay`, `tree`, `endless`
            step `bare`: the step needs a `tool`, or a `description` of a task for the model
            step `loose`: the step has `params` but no `tool`; the tools are `query`, `any`, `template`, `llm`, `agent`, `find_customer`, `orders`, `mail`, `pay`, `tree`, `endless`
        "#]],
    );
}

#[test]
fn cycles_name_their_members_and_not_their_dependents() {
    let after = |id: &str, needs: &[&str]| json!({"id": id, "tool": "any", "depends_on": needs});
    check(
        json!([
            after("tail", &["a"]),
            after("a", &["b"]),
            {"id": "b", "tool": "any", "when": "${c.result}"},
            {"id": "c", "tool": "any", "params": {"x": "${a.result}"}},
            after("self", &["self"]),
            after("x", &["y", "z"]),
            after("y", &["x"]),
            after("z", &["x"]),
        ]),
        expect![[r#"
            step `a`: steps wait for each other in a cycle: `a` → `b` → `c` → `a`
            step `self`: the step waits for itself; remove its own id from its references and `depends_on`
            step `x`: steps wait for each other in a cycle: `x` → `z` → `x`; also caught in it: `y`
        "#]],
    );
}

#[test]
fn steps_may_come_in_any_order_and_references_order_them() {
    let plan = json!([
        {"id": "both", "tool": "any", "params": {"text": "${a.result.n} of ${b.result.n}"}},
        {"id": "b", "tool": "any", "depends_on": ["a", "a"]},
        {"id": "a", "tool": "any"},
        {"id": "free", "tool": "any"},
    ]);
    let plan = PlanDraft::from_value(plan).unwrap().check(&tools()).unwrap();
    assert_eq!(json!(plan.stages()), json!([["a", "free"], ["b"], ["both"]]));
}

#[test]
fn literal_parameters_are_checked_beside_references() {
    check(
        json!([
            {"id": "a", "tool": "any"},
            {"id": "b", "tool": "mail", "params": {"too": "${a.result}", "cc": ["${a.result}", true], "priority": "hihg"}},
            {"id": "c", "tool": "mail", "params": {"to": "x", "address": {"town": "${a.result}"}}},
            {"id": "d", "tool": "mail", "params": {"to": "x", "address": "Oslo"}},
            {"id": "e", "tool": "tree", "params": {"name": "${a.result}", "children": [{"name": "x", "children": [{"name": false}]}]}},
            {"id": "f", "tool": "pay", "params": {"kind": "cash", "amount": 5}},
            {"id": "g", "tool": "any", "params": [1]},
        ]),
        expect![[r#"
            step `b`: `params` does not fit tool `mail`: `to` is missing
            step `b`: `params.cc[1]` does not fit tool `mail`: true is not of type "string"
            step `b`: `params.priority` does not fit tool `mail`: "hihg" is not one of ["low","high"] (did you mean `high`?)
            step `b`: `params.too` does not fit tool `mail`: there is no field `too` (did you mean `to`?); the fields are `to`, `cc`, `priority`, `address`, `meta`
            step `c`: `params.address` does not fit tool `mail`: `city` is missing
            step `c`: `params.address.town` does not fit tool `mail`: there is no field `town`; the fields are `city`
            step `d`: `params.address` does not fit tool `mail`: "Oslo" is not an object or null
            step `e`: `params.children[0].children[0].name` does not fit tool `tree`: false is not of type "string"
            step `f`: `params.amount` does not fit tool `pay`: 5 is less than the minimum of 10
            step `f`: `params` does not fit tool `pay`: `iban` is missing
            step `g`: `params` does not fit tool `any`: [1] is not of type "object"
        "#]],
    );
}

#[test]
fn what_depends_on_a_reference_is_left_to_the_run() {
    accept(json!([
        {"id": "a", "tool": "any"},
        {"id": "b", "tool": "mail", "params": {"to": "Dear ${a.result}", "priority": "${a.result}", "meta": "${a.result}"}},
        {"id": "c", "tool": "mail", "params": {"to": "x", "priority": "${a.result}gh", "address": {"city": "${a.result}"}}},
        {"id": "d", "tool": "mail", "params": "${a.result}"},
        {"id": "e", "tool": "pay", "params": {"kind": "${a.result}", "amount": "${a.result}"}},
        {"id": "h", "tool": "llm", "params": {"task": "Pick.", "schema": {"enum": ["${a.result}"]}}},
        {"id": "i", "tool": "orders", "params": {"customer_id": "${h.result}"}},
        {"id": "f", "tool": "endless", "params": {"x": "${a.result}"}},
        {"id": "g", "tool": "any", "params": {"x": "${f.result.p[0].q}"}},
    ]));
}

#[test]
fn values_are_not_written_into_code() {
    let plan = |list: Value, params: Value| {
        json!({"inputs": {"q": "select 1"}, "steps": [
            {"id": "a", "tool": "any"},
            {"id": "b", "tool": "query", "for_each": list, "when": "${item}", "params": params},
        ]})
    };
    accept(plan(json!("${a.result}"), json!({"sql": "select ?", "args": ["${item}"]})));
    accept(plan(json!("${a.result}"), json!({"sql": "${input.q}"})));
    accept(plan(json!(["select 1", "select 2"]), json!({"sql": "${item}"})));
    let spliced = ["select '${a.result}'", "select '${input.q}'", "${item}"].map(|sql| json!({"sql": sql}));
    for params in spliced.into_iter().chain([json!("${a.result}")]) {
        let verdict = verdict(PlanDraft::from_value(plan(json!("${a.result}"), params)));
        assert!(verdict.contains("`sql` of tool `query` is code"), "{verdict}");
    }
}

#[test]
fn model_steps_are_checked_too() {
    check(
        json!([
            {"id": "a", "description": "Summarise ${nobody.result}."},
            {"id": "b", "tool": "any", "description": "Only a note about ${nobody.result}."},
            {"id": "c", "tool": "llm", "description": "${nobody}", "params": {"task": "Count.", "schema": {"type": "int"}}},
            {"id": "d", "tool": "agent", "description": "Look around.", "params": {"tools": ["orders", "male"]}},
        ]),
        expect![[r#"
            step `a`, `description`: there is no step `nobody`; the other steps are `b`, `c`, `d`
            step `c`, `params.schema`: the schema is invalid at `/type`: "int" is not valid under any of the schemas listed in the 'anyOf' keyword
            step `d`, `params.tools[1]`: there is no tool `male`; the tools are `query`, `any`, `template`, `llm`, `agent`, `find_customer`, `orders`, `mail`, `pay`, `tree`, `endless`
        "#]],
    );
}

#[test]
fn a_plain_step_becomes_a_model_step() {
    let draft = PlanDraft::from_value(json!([{"id": "a", "description": "Think."}])).unwrap();
    let canonical = |tool: &str| json!({"steps": [{"id": "a", "description": "Think.", "tool": tool, "params": {"task": "Think."}}]});
    assert_eq!(json!(draft.clone().check(&tools()).unwrap().draft()), canonical("llm"));
    let options = CheckOptions::default().plain_steps(PlainSteps::Agent);
    assert_eq!(json!(draft.clone().check_with(&tools(), &options).unwrap().draft()), canonical("agent"));

    let no_model = Catalog::new([ToolSpec::new("sleep", "")]).unwrap();
    expect!["step `a`, `tool`: this step needs a model (`llm`), and there is none; configure one, or use one of the tools `sleep`"].assert_eq(&draft.check(&no_model).unwrap_err().to_string());
}

#[test]
fn a_plan_must_do_something() {
    check(
        json!({"steps": []}),
        expect![[r#"
        the plan has no steps
    "#]],
    );
    accept(json!({"steps": [], "output": "Nothing to do."}));
}

#[test]
fn a_breach_in_a_huge_value_is_told_briefly() {
    let schema = object(json!({"n": {"type": "integer"}}), &["n"]);
    assert_eq!(check_value(&schema, &json!({"n": 1})), Ok(()));
    let error = check_value(&schema, &json!({"n": "x".repeat(1 << 20)})).unwrap_err();
    assert!(error.len() < 500 && error.starts_with("`$.n`") && error.ends_with("\"integer\""), "{error}");
}
