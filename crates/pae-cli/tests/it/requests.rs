//! Approvals and questions, answered from other processes.

use serde_json::{Value, json};

use crate::support::{Sandbox, TEMPLATE_WRITES, step};

pub(crate) fn payments() -> Value {
    json!([{
        "id": "pay", "tool": "template", "for_each": [5, 500],
        "params": {"template": "paid {{amount}}", "data": {"amount": "${item}"}},
    }])
}

#[test]
fn of_two_payments_only_the_approved_one_is_made() {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    let waiting = sandbox.plan(payments()).pae("run --plan plan.json --run-id r --json").exits(4);
    let report =
        waiting.says(&[r#"{"amount":500}"#, "pae approve r q1", "pae deny r q2", "pae resume r"]).json();
    assert_eq!(
        (&report["requests"][1]["kind"], &report["requests"][1]["step"]),
        (&json!("approval"), &json!("pay[1]"))
    );

    sandbox.pae("deny r q2").exits(0).prints("");
    sandbox.pae("approve r q2").exits(2).says(&["already been answered"]);
    sandbox.pae("answer r q1 yes").exits(2).says(&["approve or deny"]);
    sandbox.pae("approve r q9").exits(2).says(&["pae show r"]);
    sandbox.pae("approve r q1").exits(0);
    assert_eq!(step(&sandbox.report("r"), "pay[0]")["attempts"], 0);

    let report = sandbox.pae("resume r --json").exits(3).json();
    assert_eq!(step(&report, "pay[0]")["result"], "paid 5");
    assert_eq!(
        (&step(&report, "pay[1]")["status"], &step(&report, "pay[1]")["attempts"]),
        (&json!("failed"), &json!(0))
    );
}

#[test]
fn of_a_yes_and_a_no_at_once_one_is_taken() {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    sandbox.plan(payments()).pae("run --plan plan.json --run-id r").exits(4);
    let mut codes =
        [sandbox.spawn("approve r q1"), sandbox.spawn("deny r q1")].map(|racer| racer.finish().code);
    codes.sort();
    assert_eq!(codes, [Some(0), Some(2)]);
}

#[test]
fn allow_lasts_through_a_resume() {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    sandbox.plan(json!({
        "steps": [
            {"id": "ask", "tool": "ask_user", "params": {"question": "How much?"}},
            {"id": "pay", "tool": "template", "params": {"template": "paid {{n}}", "data": {"n": "${ask.result}"}}},
        ],
        "output": "${pay.result}",
    }));
    sandbox
        .pae("run --plan plan.json --run-id r --allow template -q")
        .exits(4)
        .prints("")
        .says(&["How much?"]);
    sandbox.pae("answer r q1 -5").exits(0);
    sandbox.pae("resume r").exits(0).prints("paid -5\n");
}

#[test]
fn the_printed_commands_work_as_they_stand() {
    for id in ["it's $HOME", "-r"] {
        let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
        let line = format!("run --plan plan.json --run-id=\"{id}\" --store 'my runs.db' --scope 'a b'");
        let waiting = sandbox.plan(payments()).pae(&line).exits(4);
        let commands = waiting.stderr.lines().filter_map(|line| line.strip_prefix("    pae "));
        let commands: Vec<&str> = commands.filter(|command| !command.starts_with("deny")).collect();
        assert_eq!(commands.len(), 3);
        commands.iter().for_each(|command| drop(sandbox.pae(command).exits(0)));
    }
}

#[test]
fn a_request_says_where_untrusted_text_came_from() {
    let sandbox = Sandbox::with_config(&format!("{TEMPLATE_WRITES}[tools.calc]\nuntrusted = true"));
    sandbox.plan(json!([
        {"id": "page", "tool": "calc", "params": {"expression": "1"}},
        {"id": "pay", "tool": "template", "params": {"template": "{{to}}", "data": {"to": "${page.result}"}}},
    ]));
    sandbox.pae("run --plan plan.json --allow template").exits(4).says(&["untrusted text came from: `page`"]);
}

#[test]
fn a_resume_without_a_needed_tool_is_refused_and_loses_nothing() {
    let sandbox = Sandbox::with_config("[shell]\nworkspace = \"work\"");
    sandbox.write("work/old", "");
    sandbox.write("empty.toml", "");
    sandbox.plan(json!([{"id": "w", "tool": "write_file", "params": {"path": "new", "content": "x"}}]));
    sandbox.pae("run --plan plan.json --run-id r --review --allow write_file").exits(4);
    sandbox.pae("approve r q1").exits(0);
    sandbox.pae("resume r --config empty.toml").exits(2).says(&["write_file"]);
    sandbox.pae("resume r").exits(0);
    assert_eq!(sandbox.read("work/new"), "x");
}
