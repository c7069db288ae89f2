//! Listing, scoping and clearing out runs.

use serde_json::{Value, json};

use crate::support::Sandbox;

fn with_three_runs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.plan(json!({"goal": "Take a nap", "steps": [{"id": "a", "tool": "sleep", "params": {"ms": 0}}]}));
    sandbox.pae("run --plan plan.json --run-id done").exits(0);
    sandbox.pae("run --plan plan.json --run-id theirs --scope acme").exits(0);
    sandbox.plan(json!([{"id": "a", "tool": "ask_user", "params": {"question": "?"}}]));
    sandbox.pae("run --plan plan.json --run-id open").exits(4);
    sandbox
}

fn ids(sandbox: &Sandbox, filter: &str) -> Vec<Value> {
    let runs = sandbox.pae(&format!("runs --json {filter}")).exits(0).json();
    runs.as_array().unwrap().iter().map(|run| run["run_id"].clone()).collect()
}

#[test]
fn runs_are_listed_and_filtered_within_their_scope() {
    let sandbox = with_three_runs();
    assert_eq!(ids(&sandbox, ""), ["open", "done"]);
    assert_eq!(ids(&sandbox, "NAP take"), ["done"]);
    assert_eq!(ids(&sandbox, "--status waiting"), ["open"]);
    assert_eq!(ids(&sandbox, "--limit 1"), ["open"]);
    assert_eq!(ids(&sandbox, "--scope acme"), ["theirs"]);
    assert!(sandbox.pae("runs").stdout.contains("Take a nap"));
    for line in ["show open", "resume open", "answer open q1 x", "delete open"] {
        sandbox.pae(&format!("{line} --scope acme")).exits(2).says(&["no run `open`"]);
    }
}

#[test]
fn prune_keeps_what_can_be_resumed() {
    let sandbox = with_three_runs();
    assert_eq!(sandbox.pae("prune --older-than 30d --json").json(), json!({"deleted": []}));
    assert_eq!(sandbox.pae("prune --older-than 0s --json").json(), json!({"deleted": ["done"]}));
    sandbox.pae("delete open").exits(0);
    assert!(ids(&sandbox, "").is_empty());
    assert_eq!(ids(&sandbox, "--scope acme"), ["theirs"]);
}

#[test]
fn a_file_that_is_no_store_is_left_alone() {
    let sandbox = with_three_runs();
    let plan = sandbox.read("plan.json");
    for line in ["runs", "run --plan plan.json"] {
        sandbox.pae(&format!("{line} --store plan.json")).exits(2).says(&["plan.json"]);
    }
    assert_eq!(sandbox.read("plan.json"), plan);
}

#[test]
fn temporal_needs_its_feature() {
    for line in ["worker", "run goal", "show r", "approve r q1"] {
        let ran = Sandbox::new().pae(&format!("{line} --temporal 127.0.0.1:1"));
        ran.exits(2).says(&["built without the temporal feature"]);
    }
}
