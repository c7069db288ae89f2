//! Saved plans: `run --plan`, `check`, inputs, and what goes to which stream.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, step};

fn calc(id: &str, expression: &str) -> Value {
    json!({"id": id, "tool": "calc", "params": {"expression": expression}})
}

fn nap(id: &str) -> Value {
    json!({"id": id, "tool": "sleep", "params": {"ms": 0}})
}

#[test]
fn standard_output_is_the_answer_or_the_report() {
    let sandbox = Sandbox::new();
    sandbox.plan(json!({"steps": [nap("a")], "output": "rested"}));
    sandbox.pae("run --plan plan.json").exits(0).prints("rested\n").says(&["completed a (sleep", "1/1 done"]);
    assert_eq!(sandbox.pae("run --plan plan.json --quiet").prints("rested\n").stderr, "");

    let report = sandbox.pae("run --plan plan.json --json --run-id r1").exits(0).json();
    let expected = json!({
        "run_id": "r1", "status": "completed", "reason": null, "answer": "rested", "replans": 0, "evaluation": null,
        "requests": [], "usage": {"model_calls": 0, "input_tokens": 0, "output_tokens": 0, "cached_tokens": 0, "reasoning_tokens": 0, "cost_usd": 0.0},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(report.get(key), Some(value), "{key}");
    }
    for key in ["id", "tool", "status", "result", "error", "attempts", "started_ms", "finished_ms"] {
        assert!(step(&report, "a").get(key).is_some(), "{key}");
    }
    assert_eq!(sandbox.report("r1")["steps"], report["steps"]);
}

#[test]
fn results_are_shown_but_are_no_answer() {
    let sandbox = Sandbox::new();
    sandbox.plan(json!([calc("a", "6 * 7")])).pae("run --plan plan.json").exits(0).prints("").says(&["42"]);
}

#[test]
fn the_exit_code_follows_the_status() {
    let sandbox = Sandbox::new();
    sandbox
        .plan(json!([calc("a", "1 / 0")]))
        .pae("run --plan plan.json --run-id r")
        .exits(1)
        .says(&["failed"]);
    sandbox.pae("show r").exits(0);
    sandbox.pae("resume r").exits(1);
    sandbox
        .plan(json!([calc("a", "1 / 0"), nap("b")]))
        .pae("run --plan plan.json -q")
        .exits(3)
        .says(&["partial"]);
    sandbox.pae("run --plan plan.json --run-id r").exits(2).says(&["already exists"]);
}

#[test]
fn bad_usage_is_refused_and_in_json_too() {
    let sandbox = Sandbox::new();
    sandbox.plan(json!([nap("a")]));
    for (line, says) in [
        ("run", "required"),
        ("run goal --plan plan.json", "cannot be used with"),
        ("run goal", "needs a model"),
        ("run --plan plan.json --replan", "needs a model"),
        ("run --plan plan.json --concurrency 0", "--concurrency"),
        ("run --plan plan.json --allow nothing", "no such tool"),
        ("run --plan plan.json --html no/such/page.html", "no/such/page.html"),
        ("run --plan absent.json", "absent.json"),
        ("run --plan .", "cannot read"),
        ("run goal --model gpt", "PROVIDER:MODEL"),
        ("run goal --model openai:m", "OPENAI_API_KEY"),
        ("settle r q1", "required"),
        ("settle r q1 --done oops", "not JSON"),
        ("prune --older-than 30", "such as 30d"),
    ] {
        sandbox.pae(line).exits(2).prints("").says(&[says]);
        let refusal = sandbox.pae(&format!("{line} --json")).exits(2).json();
        assert!(refusal["error"].as_str().unwrap().contains(says), "{line}: {refusal}");
    }
    assert_eq!(sandbox.pae("runs --json").json(), json!([]));
}

#[test]
fn a_problem_names_its_file_line_and_step_and_shows_the_line() {
    let sandbox = Sandbox::new();
    sandbox.write("p.json", "[\r\n{\"id\": \"a\", \"tool\": \"sleep\", \"params\": {\"ms\": 0}},\r\n{\"id\": \"b\", \"tool\": \"slep\"}\r\n]");
    for command in ["check", "run --plan"] {
        let says = ["p.json, line 3, step `b`", "did you mean `sleep`", r#"3 | {"id": "b", "tool": "slep"}"#];
        let verdict = sandbox.pae(&format!("{command} p.json --json")).exits(2).says(&says).json();
        assert_eq!((&verdict["valid"], &verdict["problems"][0]["step"]), (&json!(false), &json!("b")));
    }
    for bad in ["", "{\"steps\": [", "{\"steps\": []}", "3"] {
        assert_eq!(sandbox.pae_with_input("check - --json", bad).exits(2).json()["valid"], false, "{bad}");
    }
    let verdict = sandbox.plan(json!([nap("a")])).pae("check plan.json --json").exits(0).json();
    assert_eq!((&verdict["valid"], &verdict["problems"]), (&json!(true), &json!([])));
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let sandbox = Sandbox::new();
    std::fs::File::create(sandbox.path("huge")).unwrap().set_len(300 << 20).unwrap();
    for line in ["check huge", "tools --config huge", "eval huge"] {
        sandbox.pae(line).exits(2).says(&["larger than the limit"]);
    }
}

#[test]
fn inputs_follow_the_type_of_their_default() {
    let sandbox = Sandbox::new();
    let plan = json!({
        "inputs": {"zip": "", "n": 1, "on": false, "ids": []},
        "steps": [nap("a")],
        "output": ["${input.zip}", "${input.n}", "${input.on}", "${input.ids}", "${input.free}"],
    });
    let line =
        "run --plan - --json --input zip=007 --input n=-2.5 --input on=true --input ids=[4] --input free=a=b";
    let report = sandbox.pae_with_input(line, &plan.to_string()).exits(0).json();
    assert_eq!(report["answer"], json!(["007", -2.5, true, [4], "a=b"]));

    sandbox.plan(plan);
    for (input, says) in
        [("n=two", "a number"), ("fre=1", "no input `fre`"), ("zip", "NAME=VALUE"), ("n=1", "free")]
    {
        sandbox.pae(&format!("run --plan plan.json --input {input}")).exits(2).says(&[says]);
    }
}

#[test]
fn no_control_character_of_a_result_is_printed() {
    let sandbox = Sandbox::new();
    let hostile = "a\u{1b}[2Jb\u{9b}c\rd";
    sandbox.plan(json!({"goal": hostile, "steps": [calc("a", hostile), nap("b")], "output": hostile}));
    let lines = ["run --plan plan.json --run-id r", "show r", "show r --json", "show r --events", "runs"];
    for ran in lines.map(|line| sandbox.pae(line)) {
        assert!(
            !(ran.stdout.clone() + &ran.stderr).contains(|c: char| c.is_control() && c != '\n'),
            "{ran:?}"
        );
    }
    assert_eq!(sandbox.report("r")["goal"], hostile);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let sandbox = Sandbox::new();
    sandbox.plan(json!({"steps": [nap("a")], "output": "rested"}));
    for line in ["run --plan plan.json", "tools", "schema", "completions bash", "--help"] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        Ran::of(sandbox.command(line).stdout(closed()).stderr(closed())).exits(0);
    }
}

#[test]
fn a_log_of_a_large_run_is_bounded() {
    let sandbox = Sandbox::new();
    let mut each = nap("each");
    each["for_each"] = (0..3000).collect();
    let ran = sandbox.plan(json!([each])).pae("run --plan plan.json").exits(0).says(&["3001/3001 done"]);
    assert!(ran.stderr.lines().count() < 700, "{}", ran.stderr.lines().count());
}

#[test]
fn events_are_json_lines() {
    let sandbox = Sandbox::new();
    sandbox.plan(json!({"steps": [nap("a")], "output": "rested"})).write("events.jsonl", "old\n");
    let kinds = |lines: &str| -> Vec<Value> {
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take()).collect()
    };
    sandbox.pae("run --plan plan.json --run-id r --events events.jsonl").exits(0);
    let written = kinds(&sandbox.read("events.jsonl"));
    assert!(written.contains(&json!("plan")) && written.contains(&json!("step")));
    assert_eq!(kinds(&sandbox.pae("show r --events").stdout), written);
    assert_eq!(kinds(&sandbox.pae("run --plan plan.json --events").prints("rested\n").stderr), written);

    sandbox.pae("run --plan plan.json --run-id r --events events.jsonl").exits(2);
    assert_eq!(kinds(&sandbox.read("events.jsonl")), written);
}

#[test]
fn pae_log_shows_spans() {
    let sandbox = Sandbox::new();
    sandbox.plan(json!([nap("a")]));
    Ran::of(sandbox.command("run --plan plan.json").env("PAE_LOG", "info")).exits(0).says(&["execute_tool"]);
}

#[test]
fn the_schema_and_completions_are_printed() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pae("schema").exits(0).json(), pae::PlanDraft::json_schema());
    for shell in ["bash", "zsh", "fish"] {
        assert!(sandbox.pae(&format!("completions {shell}")).exits(0).stdout.contains("resume"));
    }
}
