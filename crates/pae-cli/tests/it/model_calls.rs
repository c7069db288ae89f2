//! Cost, `show --calls`, recordings and `replay`.

use serde_json::json;

use crate::support::{Ran, Sandbox, ScriptedServer, TEMPLATE_WRITES};

const PRICE: &str = "[model_options]\nprice = { input = 2.0, output = 10.0 }\n";
const BROKEN: &str = r#"{"steps": [{"id": "a", "tool": "calc", "params": {"expression": "1 / 0"}}]}"#;
const MENDED: &str = r#"{"steps": [{"id": "b", "tool": "calc", "params": {"expression": "6 * 7"}},
    {"id": "c", "tool": "template", "params": {"template": "Paid {{sum}}", "data": {"sum": "${b.result}"}}}]}"#;

/// A finished run `r` with a re-plan and a write.
fn finished(config: &str) -> (Sandbox, ScriptedServer) {
    let server = ScriptedServer::start(&[BROKEN, MENDED, "It is <b>paid</b>."]);
    let sandbox = Sandbox::with_config(&format!("{}{config}{TEMPLATE_WRITES}", server.config()));
    sandbox.pae("run 'Pay the bill' --run-id r --allow template").exits(0);
    (sandbox, server)
}

#[track_caller]
fn assert_prints(ran: Ran, pieces: &[&str]) {
    for piece in pieces {
        assert!(ran.stdout.contains(piece), "no {piece:?} in {ran:?}");
    }
}

#[test]
fn the_cost_and_the_calls_of_a_run_are_shown() {
    let (sandbox, server) = finished(PRICE);
    assert_eq!(sandbox.report("r")["usage"]["cost_usd"], 0.0009);
    assert_prints(sandbox.pae("runs"), &["COST", "$0.0009"]);
    let headings =
        ["1. planner, openai:scripted", "3. synthesizer", "100 tokens in", "$0.0003", "Pay the bill"];
    assert_prints(sandbox.pae("show r --calls"), &headings);
    assert_prints(
        sandbox.pae("show r --html -"),
        &["Model calls", "as in call 1", "$0.0009", "It is &lt;b&gt;paid"],
    );
    let calls = sandbox.pae("show r --calls --json").json();
    assert_eq!(calls[0]["request"]["messages"][0]["system"], server.requests()[0]["messages"][0]["content"]);
}

#[test]
fn an_unknown_price_is_unknown_and_cannot_be_limited() {
    let (sandbox, server) = finished("keep_prompts = false\n");
    assert_eq!(sandbox.report("r")["usage"]["cost_usd"], json!(null));
    assert_prints(sandbox.pae("show r --calls"), &["cost unknown", "(not kept)"]);
    sandbox.write("pae.toml", server.config() + "[limits]\ncost_usd = 1\n");
    sandbox.pae("run Go").exits(2).says(&["limits.cost_usd", "openai:scripted", "`price`"]);
}

#[test]
fn a_secret_in_a_prompt_is_not_kept() {
    let server = ScriptedServer::start(&[r#"{"steps": [], "output": "ok"}"#]);
    let sandbox = Sandbox::with_config(&server.config());
    Ran::of(sandbox.command("run 'Use hunter2hunter2' --run-id r").env("SHOP_TOKEN", "hunter2hunter2"))
        .exits(0);
    assert_prints(sandbox.pae("show r --calls"), &["Use [redacted]"]);
}

#[test]
fn a_recording_replays_anywhere_until_a_result_is_edited() {
    let (sandbox, server) = finished("");
    sandbox.pae("show r --recording r.json").exits(0).says(&["pae replay r.json"]);
    let (elsewhere, saved) = (Sandbox::new(), sandbox.read("r.json"));
    elsewhere.write("r.json", &saved);
    elsewhere.pae("replay r.json").exits(0).prints("It is <b>paid</b>.\n");
    sandbox.pae("replay r.json").exits(0);
    assert_eq!(server.requests().len(), 3);

    elsewhere.write("edited.json", saved.replace("\"result\": 42", "\"result\": 43"));
    elsewhere.pae("replay edited.json").exits(1).says(&[
        "step `c`",
        "at data.sum",
        "recorded: 42",
        "replayed: 43",
    ]);
    assert_eq!(elsewhere.pae("replay edited.json --json").exits(1).json()["difference"]["step"], "c");

    let live = ScriptedServer::start(&[MENDED, "Settled."]);
    elsewhere
        .pae(&format!("replay r.json --model openai:m --base-url {}", live.url))
        .exits(0)
        .prints("Settled.\n");
}

#[test]
fn retries_are_shown_and_then_the_fallback_answers() {
    // The port is bound, so nothing else can take it, and nothing listens on it.
    let absent = tokio::net::TcpSocket::new_v4().unwrap();
    absent.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let fallback = ScriptedServer::start(&[r#"{"steps": [], "output": "ok"}"#]);
    let sandbox = Sandbox::with_config(&format!(
        "model = \"ollama:m\"\nbase_url = \"http://{}\"\n[model_options]\nfallback = {{ model = \"openai:f\", base_url = \"{}\" }}",
        absent.local_addr().unwrap(),
        fallback.url,
    ));
    sandbox.pae("run Go").exits(0).prints("ok\n").says(&[
        "retrying in",
        "cannot reach",
        "the fallback openai:f answered",
    ]);
}
