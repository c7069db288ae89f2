//! Goals, against a scripted model: planning, re-planning, resuming, and secrets.

use serde_json::json;

use crate::support::{Ran, Sandbox, ScriptedServer, step};

const SUM: &str = r#"[{"id": "sum", "tool": "calc", "params": {"expression": "6 * 7"}}]"#;
const BROKEN: &str = r#"[{"id": "bad", "tool": "calc", "params": {"expression": "1 / 0"}}]"#;

#[test]
fn a_goal_costs_two_calls() {
    let server = ScriptedServer::start(&[SUM, "It is 42."]);
    let sandbox = Sandbox::with_config(&server.config());
    let ran = sandbox.pae("run 'Six sevens?' --run-id r --html r.html").exits(0).prints("It is 42.\n");
    assert!(!ran.says(&["plan: 1 step in 1 stage", "2 model calls, 220 tokens"]).stderr.contains("It is"));
    assert!(sandbox.path("r.html").exists());
    assert!(sandbox.pae("show r").stdout.contains("It is 42."));
}

#[test]
fn a_printed_plan_runs_with_no_planner() {
    let server = ScriptedServer::start(&[SUM]);
    let sandbox = Sandbox::new();
    let plan = sandbox
        .pae(&format!("plan 'Six sevens?' --model openai:m --base-url {}", server.url))
        .exits(0)
        .json();
    assert!(!sandbox.path("data").exists());
    sandbox.plan(plan.clone()).pae("run --plan plan.json --run-id r").exits(0);
    assert_eq!(sandbox.pae("show r --plan").json(), plan);
}

#[test]
fn no_valid_plan_is_a_failure_not_a_refusal() {
    for line in ["plan sum", "run sum"] {
        let server = ScriptedServer::start(&["Sorry."; 3]);
        Sandbox::with_config(&server.config()).pae(line).exits(1).prints("");
    }
}

#[test]
fn a_replan_is_shown_as_a_difference() {
    let server = ScriptedServer::start(&[BROKEN, SUM, "42"]);
    let sandbox = Sandbox::with_config(&server.config());
    let ran = sandbox.pae("run sum --json").exits(0).says(&["re-planning", "plan 2", "- bad", "+ sum  calc"]);
    assert_eq!(ran.json()["replans"], 1);
}

#[test]
fn a_saved_plan_is_mended_only_when_asked() {
    let server = ScriptedServer::start(&[SUM, "42"]);
    let sandbox = Sandbox::with_config(&server.config());
    sandbox.pae_with_input("run --plan -", BROKEN).exits(1);
    assert!(server.requests().is_empty());
    sandbox.pae_with_input("run --plan - --replan", BROKEN).exits(0).prints("42\n");
}

#[test]
fn a_resume_keeps_the_model_and_the_configuration_from_another_folder() {
    let server = ScriptedServer::start(&[SUM, "42"]);
    let sandbox = Sandbox::with_config("[tools.calc]\neffect = \"write\"");
    let line = format!("run sum --review --run-id r --model openai:kept --base-url {}", server.url);
    sandbox.pae(&line).exits(4).says(&["q1: review", "6 * 7"]);
    sandbox.pae("approve r q1").exits(0);
    sandbox.write("elsewhere/pae.toml", "broken");
    let resume = |line| Ran::of(sandbox.command(line).current_dir(sandbox.path("elsewhere")));
    resume("resume r").exits(4).says(&["approval"]);
    resume("resume r --allow calc").exits(0).prints("42\n");
    assert_eq!(server.requests()[1]["model"], "kept");
}

#[test]
fn secrets_reach_neither_the_store_nor_the_output() {
    let server = ScriptedServer::start(&[SUM]);
    let sandbox = Sandbox::new();
    let url = format!("{}?key=hunter2-url", server.url);
    let pae = |line: &str| {
        Ran::of(sandbox.command(line).env("OPENAI_API_KEY", "hunter2-key").env("PAE_LOG", "pae=trace"))
    };
    let outputs = [
        pae(&format!("run sum --review --run-id r --model openai:m --base-url {url}")).exits(4),
        pae("approve r q1").exits(0),
        pae("resume r").exits(2).says(&["give --base-url again"]),
        // The script has run out, so the server now quotes the key in an error.
        pae(&format!("resume r --json --base-url {url}")).exits(3),
        pae("show r --events").exits(0),
    ];
    assert_eq!(server.keys(), ["Bearer hunter2-key"; 2]);
    assert!(!format!("{outputs:?}").contains("hunter2"), "{outputs:#?}");

    // The journal's bytes need not be plain text, so it is also read as a library user would.
    let agent = pae::Agent::builder().store(sandbox.path("data/runs.db")).build().unwrap();
    let settings = tokio::runtime::Runtime::new().unwrap().block_on(agent.settings("r")).unwrap();
    assert!(!format!("{settings:?}").contains("hunter2"));
    for file in std::fs::read_dir(sandbox.path("data")).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"));
    }
}

#[test]
fn memory_is_off_until_asked_for_and_can_be_cleared() {
    let server = ScriptedServer::start(&[SUM, "42", SUM, SUM, SUM]);
    let sandbox = Sandbox::with_config(&server.config());
    sandbox.pae("run 'multiply six by seven' --memory").exits(0);
    let recalls = |flag: &str| {
        sandbox.pae(&format!("plan 'multiply six by eight' {flag}")).exits(0);
        server.requests().last().unwrap().to_string().contains("six by seven")
    };
    assert!(recalls("--memory") && !recalls(""));
    assert_eq!(sandbox.pae("forget --json").json(), json!({"forgotten": 1}));
    assert!(!recalls("--memory"));
}

#[test]
fn evaluate_adds_the_monitors_verdict() {
    let server = ScriptedServer::start(&[SUM, "42", r#"{"verdict": "on_track", "reason": "It is right."}"#]);
    let ran = Sandbox::with_config(&server.config()).pae("run sum --evaluate --json").exits(0);
    let report = ran.says(&["It is right."]).json();
    assert_eq!(
        (&report["evaluation"]["verdict"], &step(&report, "sum")["status"]),
        (&json!("on_track"), &json!("completed"))
    );
}
