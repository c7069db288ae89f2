//! Reading plans: other spellings, files as people save them, and lines.

use expect_test::{Expect, expect, expect_file};
use pae_core::{Catalog, PlanDraft, StepDraft, ToolSpec, check_value};
use serde_json::{Value, json};

use crate::check::{tools, verdict};

#[track_caller]
fn reads_as(written: Value, canonical: Value) {
    let draft = PlanDraft::parse(&written.to_string()).unwrap();
    assert_eq!(json!(draft), canonical);
    assert_eq!(serde_json::from_value::<PlanDraft>(written).unwrap(), draft);
    let plan = draft.check(&tools()).unwrap();
    for valid in [canonical, json!(plan.draft())] {
        assert_eq!(check_value(&PlanDraft::json_schema(), &valid), Ok(()));
    }
}

fn check_text(text: &str, expected: Expect) {
    expected.assert_eq(&verdict(PlanDraft::parse(text)));
}

#[test]
fn camel_case_steps() {
    reads_as(
        json!({"goal": "Mail Ada", "steps": [
            {"stepId": "s1", "toolName": "any", "toolParams": {"n": 1}, "dependsOn": []},
            {"stepId": "s2", "toolName": "mail", "arguments": {"to": "${s1.result}"}, "dependsOn": ["s1"]},
        ]}),
        json!({"goal": "Mail Ada", "steps": [
            {"id": "s1", "tool": "any", "params": {"n": 1}},
            {"id": "s2", "tool": "mail", "params": {"to": "${s1.result}"}, "depends_on": ["s1"]},
        ]}),
    );
}

#[test]
fn numbered_tasks_with_name_and_action() {
    reads_as(
        json!({"reasoning": "Two parts.", "tasks": [
            {"id": 1, "name": "Research", "action": "Find the facts."},
            {"id": 2, "name": "Report", "action": "Write up ${1.result}.", "depends_on": [1]},
        ]}),
        json!({"steps": [
            {"id": "1", "description": "Research: Find the facts."},
            {"id": "2", "description": "Report: Write up ${1.result}.", "depends_on": ["1"]},
        ]}),
    );
}

#[test]
fn subtasks_with_only_descriptions() {
    let steps = json!([{"id": "调研", "description": "查资料"}, {"id": "b", "description": "Sum up.", "depends_on": ["调研"]}]);
    reads_as(json!({"subtasks": steps}), json!({"steps": steps}));
}

#[test]
fn a_bare_list_with_nulls_and_a_lone_dependency() {
    reads_as(
        json!([
            {"id": "a", "stepId": "a", "tool": "any", "args": {"keep": null}, "params": null, "when": null},
            {"id": "b", "tool": "any", "depends_on": "a", "optional": true},
        ]),
        json!({"steps": [
            {"id": "a", "tool": "any", "params": {"keep": null}},
            {"id": "b", "tool": "any", "optional": true, "depends_on": ["a"]},
        ]}),
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean =
        PlanDraft::parse(r#"{"steps": [{"id": "é", "tool": "any", "params": {"url": "http://x/*y*/"}}]}"#)
            .unwrap();
    let saved = "\u{feff}// Mine.\r\n{\"$schema\": \"plan.schema.json\", \"steps\": [ /* one */\r\n\
                 {\"id\": \"é\", \"tool\": \"any\", \"params\": {\"url\": \"http://x/*y*/\",},},\r\n]}\r\n";
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(PlanDraft::parse(saved).unwrap(), clean);
    assert_eq!(PlanDraft::from_bytes(saved.as_bytes()).unwrap(), clean);
    assert_eq!(PlanDraft::from_bytes(&utf16).unwrap(), clean);
    expect![[r#"
        line 2: the text is not valid UTF-8; save the plan as UTF-8
    "#]]
    .assert_eq(&verdict(PlanDraft::from_bytes(b"[\n{\"id\": \"caf\xe9\"}]")));
}

const FLAWED: &str = r#"{
  // A comment.
  "tasks": [
    {"id": "a", "tool": "any",
     "depend_on": ["b"], "parameters": {}, "colour": "red"},
    {"stepId": "b", "toolName": "mail",
     "args": {
       "cc": ["x",
              true],
       "odd key": 1}},
    {"tool": "any", "params": {"n": 1}, "args": {"n": 2}},
    "Then tidy up.",
    {"id": "c", "tool": "any", "optional": "yes", "when": true,
     "dependsOn": ["a",
                   "z"]}
  ],
  "output": "${d.result}"
}"#;

#[test]
fn flaws_are_reported_with_all_other_problems_and_their_lines() {
    check_text(
        FLAWED,
        expect![[r#"
            line 5, step `a`: a step has no field `depend_on` (did you mean `depends_on`?)
            line 5, step `a`: a step has no field `parameters` (did you mean `params`?)
            line 5, step `a`: a step has no field `colour`; its fields are `id`, `description`, `tool`, `params`, `optional`, `depends_on`, `for_each`, `when`, `unless`, `expect`, `repeat`, `steps`, `output`, and what the tool takes goes in `params`
            line 7, step `b`: `params` does not fit tool `mail`: `to` is missing
            line 9, step `b`: `params.cc[1]` does not fit tool `mail`: true is not of type "string"
            line 10, step `b`: `params['odd key']` does not fit tool `mail`: there is no field `odd key`; the fields are `to`, `cc`, `priority`, `address`, `meta`
            line 11, step `#3`: the step has no `id`
            line 11, step `#3`: `params` and `args` are the same field, but differ; keep one
            line 12, step `#4`: a step is an object with an `id`, not "Then tidy up."
            line 13, step `c`: `optional` must be `true` or `false`, not "yes"
            line 13, step `c`: `when` must be a condition such as `${check.result.ok}` or `${check.result.total} > 100`, not true
            line 15, step `c`, `depends_on[1]`: there is no step `z`; the other steps are `a`, `b`, `#3`, `#4`
            line 17, `output`: there is no step `d`; the other steps are `a`, `b`, `#3`, `#4`, `c`
        "#]],
    );
    check_text(
        "[\n{\"id\": \"a\",\n\"tool\": \"any\"},\n{\"id\": \"a\",\n\"description\": \"${b}\"}]",
        expect![[r#"
            line 4, step `a`, `id`: steps 1 and 2 have the duplicate id `a`; give each its own
            line 5, step `a`, `description`: `${b}` is not a reference; write `${ID.result}`, `${ID.each}`, `${input.NAME}`, `${item}` or `${run.today}`, or `$${` for a literal `${`
        "#]],
    );
    check_text(
        "{\"steps\": [{\"id\": \"a\", \"tool\": \"any\"}],\n\"ouput\": 1, \"notes\": 2}",
        expect![[r#"
            warning: line 2: the field `ouput` is ignored (did you mean `output`?)
        "#]],
    );
}

#[test]
fn flaws_survive_serialization() {
    let draft = PlanDraft::parse(FLAWED).unwrap();
    let sent: PlanDraft = serde_json::from_str(&serde_json::to_string(&draft).unwrap()).unwrap();
    assert_eq!(sent, draft);
    let without_lines = PlanDraft::from_value(json!(draft));
    assert_eq!(verdict(without_lines).lines().count(), verdict(Ok(draft)).lines().count());
}

#[test]
fn what_is_no_plan_is_refused_with_the_cause() {
    let texts = [
        " \n",
        "steps:\n- id: a",
        "```json\n[]\n```",
        "[1, 2]",
        r#"{"plan": [], "why": "x"}"#,
        r#"{"steps": {"id": "a"}}"#,
        r#"{"steps": [{"id": "a", "params": {"path": "out/cache"#,
        r#"{"steps": [{"id": "a"}"#,
        "{\"steps\": [\n{\"id\": \"a\"}\n{\"id\": \"b\"}]}",
        "{\"steps\": [\n{\"id\": \"a\", \"tool\": \"any\", \"id\": \"b\"}]}",
        r#"{"steps": [{"id": "a", "tool": "any"}], "tasks": [{"id": "b", "tool": "any"}]}"#,
        r#"{"steps": []} {"steps": []}"#,
    ];
    expect![[r#"
        the plan is empty
        line 1: this is not valid JSON: `steps` at column 1 is not in quotes
        the plan is in a Markdown fence; remove the ``` lines
        a plan is an object with a list of `steps`, not [1,2]
        the plan has no list of `steps`; its fields are `plan`, `why`
        `steps` must be a list, not {"id":"a"}
        line 1: this is not valid JSON: unterminated string literal at column 43; was the text cut off?
        line 1: this is not valid JSON: unterminated array at column 23; was the text cut off?
        line 2: this is not valid JSON: expected comma at column 12
        line 2: an object has two different values for `id`; keep one
        line 1: `steps` and `tasks` are the same field, but differ; keep one
        line 1: this is not valid JSON: text cannot contain more than one json value at column 15
    "#]]
    .assert_eq(&texts.map(|text| verdict(PlanDraft::parse(text))).concat());
}

#[test]
fn a_streamed_step_must_be_flawless() {
    let step = StepDraft::from_value(json!({"stepId": 1, "toolName": "any", "args": {}}));
    assert_eq!(step, Ok(StepDraft::new("1", "any", json!({}))));
    assert!(StepDraft::from_value(json!({"id": "a", "tool": "any", "depends": ["b"]})).is_err());
}

/// Run with `UPDATE_EXPECT=1` to write the file anew.
#[test]
fn the_published_schema_is_current() {
    expect_file!["../../../../docs/plan.schema.json"].assert_eq(&format!("{:#}\n", PlanDraft::json_schema()));
}

#[test]
fn the_plans_in_the_manual_pass() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/plans.md")).unwrap();
    let names = ["crm_find_customer", "crm_orders", "search", "fetch", "llm"];
    let tools = Catalog::new(names.map(|name| ToolSpec::new(name, ""))).unwrap();
    let plans: Vec<_> = manual.split("```").filter_map(|block| block.strip_prefix("json")).collect();
    assert!(!plans.is_empty());
    for plan in plans {
        assert_eq!(PlanDraft::parse(plan).unwrap().check(&tools).unwrap().warnings(), []);
    }
}
