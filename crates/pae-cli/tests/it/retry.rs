//! Answering many requests at once, retrying a run, and following up on one.

use serde_json::{Value, json};

use crate::{
    requests::payments,
    support::{Sandbox, ScriptedServer, TEMPLATE_WRITES, step},
};

fn waiting() -> Sandbox {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    sandbox.plan(payments()).pae("run --plan plan.json --run-id r").exits(4);
    sandbox
}

#[test]
fn one_slip_among_several_requests_records_nothing() {
    let sandbox = waiting();
    sandbox.pae("approve r q1 q9").exits(2).says(&["q9", "Nothing was recorded"]);
    sandbox.pae("approve r --all --tool nonesuch").exits(2).says(&["no call of `nonesuch`"]);
    sandbox.pae("approve r q1 q2 --params {}").exits(2).says(&["one request"]);
    sandbox.pae(r#"approve r q1 --params '{"data": 1}'"#).exits(2).says(&["do not fit tool `template`"]);
    sandbox.pae("approve r q1 q2 q1 --by ops --reason fine").exits(0).says(&["Recorded 2 answers"]);
    let report = sandbox.pae("resume r --json").exits(0).json();
    assert_eq!(
        (&report["answers"][1]["by"], &report["answers"][1]["reason"]),
        (&json!("ops"), &json!("fine"))
    );
}

#[test]
fn a_denial_stands_until_its_step_is_retried() {
    let sandbox = waiting();
    sandbox.pae("retry r").exits(2).says(&["has not ended"]);
    sandbox.pae("deny r --all").exits(0);
    sandbox.pae("resume r").exits(1).says(&["pae retry r --from=pay"]);
    sandbox.pae("retry r").exits(1);
    sandbox.pae("retry r --from pay").exits(4);
}

#[test]
fn no_command_is_offered_that_would_pay_again() {
    let sandbox = waiting();
    sandbox.pae("approve r q1").exits(0);
    sandbox.pae("deny r q2").exits(0);
    let ended = sandbox.pae("resume r").exits(3).says(&["pae retry r --plan edited.json"]);
    assert!(!ended.stderr.contains("--from"), "{}", ended.stderr);

    let edited = sandbox.pae("show r --plan").exits(0).stdout.replace("500", "50");
    sandbox.write("edited.json", edited);
    let report = sandbox.pae("retry r --plan edited.json --json").exits(4).json();
    assert_eq!(report["requests"].as_array().unwrap().len(), 1);
    assert_eq!(report["requests"][0]["params"]["data"]["amount"], 50);
}

#[test]
fn an_edited_plan_finishes_a_run_and_a_follow_up_builds_on_it() {
    let paid = json!({"id": "paid", "tool": "template", "params": {"template": "paid"}});
    let steps = |query: &str| -> Value {
        json!([paid, {"id": "n", "tool": "calc", "params": {"expression": query}}])
    };
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    sandbox
        .plan(steps("1 / 0"))
        .pae("run --plan plan.json --run-id r --allow template")
        .exits(3)
        .says(&["pae retry r"]);
    sandbox.write("bad.json", r#"[{"id": "n", "tool": "nonesuch"}]"#);
    sandbox.pae("retry r --plan bad.json").exits(2).says(&["bad.json", "nonesuch"]);
    let report = sandbox.plan(steps("6 * 7")).pae("retry r --plan plan.json --json").exits(0).json();
    assert_eq!(step(&report, "paid")["attempts"], 1);

    let follow_up = sandbox
        .plan(steps("${input.previous.results.n} + 1"))
        .pae("run --plan plan.json --after r --allow template --json");
    assert_eq!(step(&follow_up.exits(4).says(&["an earlier run already made"]).json(), "n")["result"], 43);
    sandbox.pae("run --plan plan.json --after r --scope other").exits(2).says(&["no run `r`"]);
}

#[test]
fn a_follow_ups_planner_is_shown_the_earlier_run_and_refers_to_its_results() {
    let plan = |expression: &str| json!({"steps": [{"id": "n", "tool": "calc", "params": {"expression": expression}}], "output": "${n.result}"});
    let replies = [plan("6 * 7"), plan("2 * ${input.previous.results.n}")].map(|plan| plan.to_string());
    let server = ScriptedServer::start(&[&replies[0], &replies[1]]);
    let sandbox = Sandbox::with_config(&server.config());
    sandbox.pae("run 'What is six times seven?' --run-id first").exits(0).prints("42\n");
    sandbox.pae("run 'Now double it.' --after first").exits(0).prints("84\n");
    let prompt = server.requests()[1].to_string();
    assert!(prompt.contains("six times seven") && prompt.contains("previous.results.n"), "{prompt}");
}

#[test]
fn a_slip_in_a_rule_is_refused_when_the_configuration_loads() {
    let sandbox = Sandbox::with_config("[tools.sleep]\nallow_if = '${params.mss} < 5'");
    sandbox.pae("tools").exits(2).says(&["`allow_if` of tool `sleep`", "did you mean `ms`"]);
}
