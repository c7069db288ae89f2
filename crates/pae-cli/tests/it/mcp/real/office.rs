//! Saved plans for tasks of the office benchmark, whose tools here give JSON as text and declare no schema. The
//! benchmark's own scorer judges the final state.

use std::process::Command;

use serde_json::Value;

use super::program;
use crate::support::{Ran, Sandbox};

/// Checks that `plan` solves `task` with no model, and gives the tools that were called, in order.
#[track_caller]
fn solves(task: &str, plan: &str, inputs: &[&str]) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write("plan.json", plan);
    let mut run = Command::new("python3");
    run.args(["-B", &program("PAE_OFFICE", "run.py"), env!("CARGO_BIN_EXE_pae"), "."]);
    run.args(["--ids", task, "--results", "json-text", "--", "--plan", "plan.json"]);
    run.args(inputs.iter().flat_map(|input| ["--input", input]));
    Ran::of(run.current_dir(sandbox.path("")).env("PAE_DATA_DIR", sandbox.path("data"))).exits(0);

    let scores: Value = serde_json::from_str(&sandbox.read("scores.json")).unwrap();
    let (score, log) = (&scores[0], sandbox.read(&format!("{task}.stderr")));
    assert!(
        score["correct"] == true && score["status"] == "completed" && score["model_calls"] == 0,
        "{score}\n{log}"
    );
    let tool = |call| serde_json::from_str::<Value>(call).unwrap()["tool"].as_str().unwrap().to_owned();
    sandbox.read(&format!("{task}.jsonl")).lines().map(tool).collect()
}

fn count(calls: &[String], action: &str) -> usize {
    calls.iter().filter(|tool| tool.contains(action)).count()
}

#[test]
#[ignore = "needs ../shared/office; run .ci/mcp.sh"]
fn mails_are_read_page_by_page() {
    let calls = solves("email-015", include_str!("office/paged.json"), &[]);
    assert!(count(&calls, "search") > 1, "{calls:?}");
}

#[test]
#[ignore = "needs ../shared/office; run .ci/mcp.sh"]
fn a_search_that_is_capped_is_worked_off() {
    let calls = solves("calendar-089", include_str!("office/capped.json"), &[]);
    assert_eq!((count(&calls, "search"), count(&calls, "delete")), (3, 6));
}

#[test]
#[ignore = "needs ../shared/office; run .ci/mcp.sh"]
fn a_condition_decides_a_whole_branch() {
    let plan = include_str!("office/conditional.json");
    let calls = solves("multi_domain-142", plan, &["since=2023-11-21", "above=5", "name=raj"]);
    assert_eq!(count(&calls, "delete"), 10);
}
