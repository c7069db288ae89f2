//! Plans that chain the results of servers which declare no output schema.

use std::process::Command;

use serde_json::{Value, json};

use super::program;
use crate::support::{Ran, Sandbox, step};

/// Runs `steps` against the servers that they name, and gives the report. No call asks for approval.
fn run(steps: Value, output: &str, exit: i32) -> Value {
    let sandbox = Sandbox::new();
    Ran::of(
        Command::new("git").args(["init", "--quiet", "--initial-branch=trunk"]).arg(sandbox.path("repo")),
    )
    .exits(0);
    let python = |server: &str| program("PAE_MCP_UNTYPED_BIN", &format!("mcp-server-{server}"));
    let (memory, file) = (program("PAE_MCP_BIN", "mcp-server-memory"), sandbox.path("memory.json"));
    // The memory server rewrites its whole file in each call, so calls that overlap lose entities.
    let config = format!(
        "[mcp]
         time = {{ command = [{:?}, '--local-timezone', 'UTC'], trust = true }}
         git = {{ command = [{:?}], trust = true }}
         db = {{ command = [{:?}, '--db-path', 'shop.db'], trust = true }}
         memory = {{ command = [{memory:?}], set_env = {{ MEMORY_FILE_PATH = {file:?} }}, trust = true, concurrency = 1 }}",
        python("time"),
        python("git"),
        python("sqlite"),
    );
    sandbox.write("pae.toml", config);
    let tools = steps.as_array().unwrap().iter().filter_map(|step| step["tool"].as_str());
    let allowed: String = tools.map(|tool| format!(" --allow {tool}")).collect();
    sandbox.plan(json!({"steps": steps, "output": output}));
    sandbox.pae(&format!("run --plan plan.json --json{allowed}")).exits(exit).json()
}

#[test]
#[ignore = "needs the servers from npm and PyPI; run .ci/mcp.sh"]
fn json_text_and_plain_text_pass_from_server_to_server() {
    let steps = json!([
        {"id": "time", "tool": "time_convert_time", "for_each": ["Asia/Tokyo", "Asia/Kolkata"],
         "params": {"source_timezone": "UTC", "time": "12:00", "target_timezone": "${item}"}},
        {"id": "status", "tool": "git_git_status", "params": {"repo_path": "repo"}},
        {"id": "keep", "tool": "memory_create_entities", "for_each": ["Asia/Tokyo", "Asia/Kolkata"],
         "params": {"entities": [{"name": "${time.each.target.timezone}", "entityType": "office",
                                  "observations": ["${time.each.time_difference}", "${status.result}"]}]}},
        {"id": "find", "tool": "memory_search_nodes", "params": {"query": "+5.5h"}, "depends_on": ["keep"]},
        {"id": "none", "tool": "memory_search_nodes", "params": {"query": "Atlantis"}, "depends_on": ["keep"]},
        {"id": "drop", "tool": "memory_delete_entities", "when": "length(${none.result.entities}) > 0",
         "params": {"entityNames": "${none.result.entities[*].name}"}},
    ]);
    let report = run(steps, "${find.result.entities[0]}", 0);
    assert!(step(&report, "time[0]")["result"].is_string() && step(&report, "find")["result"].is_string());
    assert_eq!(report["answer"]["name"], "Asia/Kolkata");
    assert!(report["answer"]["observations"][1].as_str().unwrap().contains("On branch trunk"), "{report:#}");
    assert_eq!(step(&report, "drop")["status"], "skipped");
}

#[test]
#[ignore = "needs the servers from npm and PyPI; run .ci/mcp.sh"]
fn a_path_into_printed_python_or_prose_fails_and_nothing_is_written() {
    let steps = json!([
        {"id": "rows", "tool": "db_read_query", "params": {"query": "SELECT 1 AS id, 40 AS due"}},
        {"id": "sum", "tool": "calc", "params": {"expression": "sum(due)", "values": {"due": "${rows.result[*].due}"}}},
        {"id": "status", "tool": "git_git_status", "params": {"repo_path": "repo"}},
        {"id": "write", "tool": "db_create_table", "unless": "${status.result[?@.dirty]}",
         "params": {"query": "CREATE TABLE clean (n)"}},
    ]);
    let report = run(steps, "${sum.result}", 3);
    for (id, start) in [("sum", "[{'id': 1"), ("write", "Repository status")] {
        let (step, error) = (step(&report, id), step(&report, id)["error"].as_str().unwrap());
        assert!(step["status"] == "failed" && step["attempts"] == 0, "{step}");
        assert!(error.contains("text") && error.contains(start), "{error}");
    }
}
