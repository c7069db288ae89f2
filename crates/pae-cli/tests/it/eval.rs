//! `pae eval`, against a scripted model.

use serde_json::json;

use crate::support::{Sandbox, ScriptedServer, TEMPLATE_WRITES};

const SUM: &str = r#"[{"id": "sum", "tool": "calc", "params": {"expression": "6 * 7"}}]"#;
const GOAL: &str = "{\"goal\": \"Six sevens?\", \"expect\": [\"42\", \"Exactly\"]}\n";

#[test]
fn only_a_real_answer_with_every_fact_counts() {
    // The third answer cannot be written, though the step's result holds the fact.
    let server = ScriptedServer::start(&[SUM, "EXACTLY 42", SUM, "About 42", SUM]);
    let sandbox = Sandbox::with_config(&server.config());
    sandbox.write(
        "goals.jsonl",
        format!("\u{feff}{GOAL}\r\n{GOAL}{}", json!({"goal": "Sum", "expect": ["42"]})),
    );
    let scores = sandbox.pae("eval goals.jsonl --json").exits(0).json();
    let of = |key: &str| -> Vec<_> {
        scores["results"].as_array().unwrap().iter().map(|trial| &trial[key]).collect()
    };
    assert_eq!(
        json!([of("line"), of("answered"), of("missing")]),
        json!([[1, 3, 4], [true, false, false], [[], ["Exactly"], ["42"]]])
    );
    let sum = &scores["summary"][0];
    assert_eq!(
        json!([sum["planner"], sum["answered"], sum["goals"], sum["input_tokens"]]),
        json!(["whole", 1, 3, 500])
    );
    assert!(!sandbox.path("data").exists());
}

#[test]
fn each_strategy_gets_a_row_and_nothing_is_approved() {
    let write = r#"[{"id": "w", "tool": "template", "params": {"template": "exactly 42"}}]"#;
    let server = ScriptedServer::start(&[write, "Exactly 42."]);
    let sandbox = Sandbox::with_config(&format!("{}{TEMPLATE_WRITES}", server.config()));
    let table = sandbox.pae_with_input("eval - --strategy plan,react", GOAL).exits(0).stdout;
    assert!(table.contains("no (waiting)"), "{table}");
    let rows: Vec<Vec<&str>> =
        table.lines().rev().map(|row| row.split_whitespace().take(3).collect()).collect();
    assert_eq!(rows[..2], [["react", "-", "1/1"], ["plan", "whole", "0/1"]]);
}

#[test]
fn bad_lines_are_named_before_any_call() {
    let server = ScriptedServer::start(&[]);
    let sandbox = Sandbox::with_config(&server.config());
    let goals = format!("{GOAL}oops\n{{\"goal\": \"a\"}}\n{{\"goal\": \"a\", \"expect\": []}}\n");
    sandbox.pae_with_input("eval -", &goals).exits(2).says(&[
        "line 2",
        "line 3: missing field `expect`",
        "line 4",
    ]);
    sandbox.pae_with_input("eval -", "\n").exits(2).says(&["no goals"]);
    assert!(server.requests().is_empty());
}
