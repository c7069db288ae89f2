//! `pae.toml`, `init` and `tools`, and what each command leaves unstarted.

use serde_json::json;

use crate::support::{Ran, Sandbox, ScriptedServer};

const NAP: &str = r#"[{"id": "a", "tool": "sleep", "params": {"ms": 0}}]"#;

#[test]
fn a_fault_names_its_file_line_and_key() {
    for (config, says) in [
        ("\nmodle = \"x\"", &["pae.toml, line 2", "modle"][..]),
        ("[limits]\n\nsteps = \"many\"", &["line 3", "limits.steps"]),
        ("[limits]\nstep = 1", &["line 2", "`step`"]),
        ("[tools.sleep]\neffect = \"none\"", &["line 2", "tools.sleep.effect"]),
        ("[shell]\nalow = []", &["line 2", "alow"]),
        ("[models.writer]", &["line 1", "writer"]),
        ("model = ", &["line 1"]),
        ("[limits]\nconcurrency = 0", &["pae.toml", "limits.concurrency"]),
        ("[tools.slep]\nretries = 1", &["pae.toml", "slep"]),
        ("[prompts]\nplan = \"absent.hbs\"", &["prompts.plan", "absent.hbs"]),
        ("[model_options]\nmodel = \"openai:m\"", &["top of the file"]),
        ("[search]\nfolder = \"absent\"", &["pae.toml", "absent"]),
    ] {
        Sandbox::with_config(config).pae("tools").exits(2).says(says);
    }
    Sandbox::new().pae("tools --config absent.toml").exits(2).says(&["absent.toml"]);
}

#[test]
fn a_key_pasted_into_the_file_is_not_echoed() {
    let ran =
        Sandbox::with_config("api_key = \"sk-hunter2\"").pae("tools --json").exits(2).says(&["environment"]);
    assert!(!format!("{ran:?}").contains("hunter2"));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "\u{feff}[tools.sleep]\r\nretries = 7\r\n";
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes().to_vec(), utf16] {
        let sandbox = Sandbox::new();
        sandbox.write("pae.toml", bytes);
        let tools = sandbox.pae("tools --json").exits(0).json();
        let sleep = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "sleep").unwrap();
        assert_eq!(sleep["retries"], 7);
    }
}

#[test]
fn init_writes_a_valid_file_once() {
    let sandbox = Sandbox::new();
    sandbox.pae("init").exits(0);
    sandbox.pae("tools").exits(0);
    sandbox.write("pae.toml", "# mine");
    sandbox.pae("init").exits(2).says(&["exists already"]);
    assert_eq!(sandbox.read("pae.toml"), "# mine");
}

#[test]
fn commands_without_a_model_need_no_key_and_keep_nothing() {
    let sandbox = Sandbox::with_config("model = \"openai:m\"\n[tools.llm]\nretries = 1\n[tools.agent]");
    sandbox.plan(json!([{"id": "a", "description": "Say hello."}]));
    sandbox.pae("check plan.json").exits(0);
    assert!(sandbox.pae("tools").exits(0).stdout.contains("subplan"));
    sandbox.pae("runs").exits(0);
    sandbox.pae("show r").exits(2);
    sandbox.pae("approve r q1").exits(2);
    sandbox
        .pae_with_input("run --plan - --store :memory:", NAP)
        .exits(0)
        .says(&["no answer will be written"]);
    assert!(!sandbox.path("data").exists() && !sandbox.path(":memory:").exists());
    sandbox.pae("run --plan plan.json").exits(2).says(&["OPENAI_API_KEY"]);
    Sandbox::with_config("[tools.llm]\nretries = 1\n[tools.subplan]").pae("tools").exits(0);
}

#[test]
fn tools_that_a_saved_plan_does_not_name_are_not_started() {
    let sandbox =
        Sandbox::with_config("[mcp.gone]\ncommand = [\"no-such-program\"]\n[tools.gone_x]\nretries = 1");
    sandbox.pae_with_input("run --plan - --run-id r", NAP).exits(0);
    sandbox.pae("show r").exits(0);
    sandbox.pae("tools").exits(2).says(&["gone"]);
    sandbox.plan(json!([{"id": "a", "tool": "gone_x"}])).pae("run --plan plan.json").exits(2).says(&["gone"]);
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_file() {
    let server = ScriptedServer::start(&[NAP; 3]);
    let sandbox = Sandbox::with_config(&server.config());
    for (flag, variable) in [("", ""), ("", "openai:variable"), ("--model openai:flag", "openai:variable")] {
        Ran::of(sandbox.command(&format!("plan nap {flag}")).env("PAE_MODEL", variable)).exits(0);
    }
    let models: Vec<_> = server.requests().iter().map(|request| request["model"].clone()).collect();
    assert_eq!(models, ["scripted", "variable", "flag"]);
}

#[test]
fn roles_options_and_prompts_reach_their_models() {
    let (general, writer) = (ScriptedServer::start(&[NAP]), ScriptedServer::start(&["Rested."]));
    let sandbox = Sandbox::new();
    let tables =
        "[model_options]\ntemperature = 0.5\nextra = { seed = 7 }\n[prompts]\nanswer = \"answer.hbs\"";
    sandbox.write(
        "conf/p.toml",
        format!("{}{tables}\n[models.synthesizer]\n{}", general.config(), writer.config()),
    );
    sandbox.write("conf/answer.hbs", "In one word: {{goal}}");
    sandbox.pae("run nap --config conf/p.toml").exits(0).prints("Rested.\n");
    let (planning, writing) = (&general.requests()[0], &writer.requests()[0]);
    assert_eq!((&planning["temperature"], &planning["seed"]), (&json!(0.5), &json!(7)));
    assert!(writing.to_string().contains("In one word: nap") && writing.get("seed").is_none());
}
