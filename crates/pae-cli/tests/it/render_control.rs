//! Groups, rounds, conditions and `continue`, in the terminal and in the documents.

use serde_json::{Value, json};

use crate::{
    render::{holds, show},
    support::{Sandbox, ScriptedServer},
};

fn calc(id: &str, expression: &str) -> Value {
    json!({"id": id, "tool": "calc", "params": {"expression": expression}})
}

/// Counts to three in rounds, doubles that twice in a repeated group, and has a group that is ruled out.
fn plan() -> Value {
    json!({"output": "done", "steps": [
        {"id": "count", "tool": "calc", "params": {"expression": "1"}, "expect": "length(${count.result}) == 3",
         "repeat": {"until": "${count.last} >= 3", "with": {"expression": "${count.last} + 1"}}},
        {"id": "each", "for_each": [1, 2], "steps": [calc("find", "${item}"), calc("twice", "2 * ${find.result}")]},
        {"id": "sweep", "repeat": {"while": "${sweep.last.find} > 5"}, "steps": [calc("find", "${count.result[2]}")]},
        {"id": "never", "when": "${count.result[0]} > 1", "steps": [calc("find", "1")]},
    ]})
}

#[test]
fn groups_and_rounds_are_listed_under_their_steps() {
    let sandbox = Sandbox::new();
    let checked = sandbox.plan(plan()).pae("check plan.json").exits(0);
    holds(&checked.stdout, &["8 steps in 2 stages (3 groups, 2 repeats, 1 condition, 1 expectation)"]);
    sandbox
        .pae("run --plan plan.json --run-id r")
        .exits(0)
        .says(&["completed count[2]", "completed each[1]/twice"]);

    let terminal = show(&sandbox, "");
    holds(
        &terminal,
        &["(3 rounds)", "repeat until ${count.last} >= 3", "  ✓ count[2]", "    ✓ sweep[0]/find"],
    );
    holds(&terminal, &["when ${count.result[0]} > 1", "expect length("]);
    let page = show(&sandbox, "--html -");
    holds(&page, &["calc, 3 rounds", "<strong>sweep[0]/find</strong>", ">repeat</text>", ">if</text>"]);
    holds(&page, &["<code>when ${count.result[0]} &gt; 1</code>"]);
    let markdown = show(&sandbox, "--markdown");
    holds(&markdown, &["| each\\[1\\]/twice | calc | completed |", "**Rule:** expect length("]);
    assert!(!markdown.contains("Changes of plan"), "{markdown}");
    let chart = show(&sandbox, "--mermaid");
    holds(&chart, &["subgraph n1[\"each", "n1_1[\"twice<br>calc\"]", "> n1_1\n  end"]);
}

#[test]
fn a_tool_that_only_a_group_names_is_started_also_on_a_resume() {
    let sandbox = Sandbox::with_config("[shell]\nworkspace = \".\"");
    sandbox.write("a.txt", "found");
    let read = json!({"id": "read", "tool": "read_file", "params": {"path": "${ask.result}"}});
    sandbox.plan(json!({"output": "${inner.result.read}", "steps": [
        {"id": "ask", "tool": "ask_user", "params": {"question": "Which?"}},
        {"id": "inner", "steps": [read]},
    ]}));
    sandbox.pae("check plan.json").exits(0);
    sandbox.pae("run --plan plan.json --run-id r").exits(4);
    sandbox.pae("answer r q1 a.txt").exits(0);
    holds(&sandbox.pae("resume r").exits(0).stdout, &["found"]);
}

#[test]
fn a_plan_that_continues_says_so() {
    let start = json!({"steps": [calc("a", "1")], "continue": true}).to_string();
    let rest = json!({"steps": [calc("b", "${a.result} + 1")], "output": "${b.result}"}).to_string();
    let server = ScriptedServer::start(&[&start, &start, &rest]);
    let sandbox = Sandbox::with_config(&server.config());
    assert_eq!(sandbox.pae("plan add").exits(0).says(&["only a start"]).json()["continue"], true);
    sandbox.pae("run add --run-id r").exits(0).says(&["the rest is planned after them"]);
    holds(&show(&sandbox, "--markdown"), &["### Turn 2", "+ b: calc"]);
}
