//! `pae serve` as a process: sharing a store with the command line, and being killed under load.
//!
//! `PAE_KILLS` sets how many kills there are, and `PAE_SEED` the seed.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader},
    process::{Child, Stdio},
    time::Duration,
};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, TEMPLATE_WRITES, wait_until};

pub(crate) struct Server {
    process: Child,
    url: String,
    token: String,
    http: reqwest::Client,
}

impl Server {
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        Self::with_flags(sandbox, "")
    }

    fn with_flags(sandbox: &Sandbox, flags: &str) -> Self {
        let mut command = sandbox.command(&format!("serve --listen 127.0.0.1:0 --json {flags}"));
        let mut process = command.stderr(Stdio::inherit()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let printed: Value = serde_json::from_str(&line).unwrap();
        let (url, token) = printed["url"].as_str().unwrap().split_once("/#token=").unwrap();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { process, url: url.into(), token: token.into(), http }
    }

    pub(crate) fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.process), signal).unwrap();
    }

    pub(crate) fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub(crate) async fn text(&self, path: &str) -> String {
        let reply = self.request(reqwest::Method::GET, path).send().await.unwrap();
        reply.error_for_status().unwrap().text().await.unwrap()
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path).await).unwrap()
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> u16 {
        self.request(reqwest::Method::POST, path).json(&body).send().await.unwrap().status().as_u16()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[tokio::test]
async fn it_carries_on_the_runs_of_its_own_configuration_only() {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    sandbox.write("other.toml", TEMPLATE_WRITES);
    sandbox.plan(json!({"steps": [{"id": "w", "tool": "template", "params": {"template": "hi"}}], "output": "${w.result}"}));
    sandbox.pae("run --plan plan.json --run-id same").exits(4);
    sandbox.pae("run --plan plan.json --run-id other --config other.toml").exits(4);
    let mut server = Server::start(&sandbox);
    for run in ["other", "same"] {
        assert_eq!(
            server.post(&format!("/v1/runs/{run}/requests/q1"), json!({"answer": "approve"})).await,
            200
        );
    }
    assert_eq!(server.get("/v1/runs/same?wait=60").await["answer"], "hi");
    assert_eq!(server.post("/v1/runs/other/resume", json!({})).await, 409);
    sandbox.pae("resume other").exits(0).prints("hi\n");

    let nap = json!({"run_id": "nap", "plan": [{"id": "a", "tool": "sleep", "params": {"ms": 50_000}}]});
    assert_eq!(server.post("/v1/runs", nap).await, 201);
    assert_eq!(sandbox.pae("cancel nap --json").exits(0).json()["status"], "cancelled");

    server.signal(rustix::process::Signal::TERM);
    wait_until("the server has ended", || server.process.try_wait().unwrap().is_some());
    assert!(server.process.wait().unwrap().success());
}

#[tokio::test]
async fn pae_starts_a_run_through_the_servers_own_document() {
    let (there, here) = (Sandbox::new(), Sandbox::new());
    let server = Server::start(&there);
    let url = &server.url;
    here.write(
        "pae.toml",
        format!("[api.pae]\nspec = '{url}/openapi.json'\nbase_url = '{url}'\ntoken_env = 'TOKEN'"),
    );
    // `$${` keeps the reference for the plan that is sent.
    let sum = json!({"id": "sum", "tool": "calc", "params": {"expression": "6 * 7"}});
    let body = json!({"run_id": "far", "plan": {"steps": [sum], "output": "$${sum.result}"}});
    here.plan(json!({
        "steps": [
            {"id": "start", "tool": "pae_start_run", "params": {"body": body}},
            {"id": "end", "tool": "pae_get_run", "params": {"run": "${start.result.run_id}", "wait": 60}},
        ],
        "output": "${end.result.answer}",
    }));
    let mut command = here.command("run --plan plan.json --allow pae_start_run");
    Ran::of(command.env("TOKEN", &server.token)).exits(0).prints("42\n");
    assert_eq!(server.get("/v1/runs/far").await["status"], "completed");
}

const SHELL_WRITES: &str = r#"
[shell]
workspace = "work"
allow = ["sh"]
[tools.shell]
untrusted = false
approval = "allow"
"#;
/// The effect lies between two pauses, so that a kill can come before it or after it. The first run's first write
/// lasts until the first kill, so that one is in doubt however the others fall.
const WRITE: &str = r#"sleep 0.02; echo "$1" >> ledger; sleep 0.02
while [ "$1" = r0/w0 ] && [ -e hold ]; do sleep 0.05; done"#;
const WRITES: usize = 3;

/// Writes, each after a pause that is a `read`.
fn writes(run: &str, random: &mut fastrand::Rng) -> Value {
    let steps = (0..WRITES).flat_map(|n| {
        let before = Vec::from_iter(n.checked_sub(1).map(|n| format!("w{n}")));
        let write = json!({"program": "sh", "args": ["write.sh", format!("{run}/w{n}")]});
        [
            json!({"id": format!("p{n}"), "tool": "sleep", "depends_on": before, "params": {"ms": random.u64(..300)}}),
            json!({"id": format!("w{n}"), "tool": "shell", "depends_on": [format!("p{n}")], "params": write}),
        ]
    });
    json!({"run_id": run, "plan": steps.collect::<Value>()})
}

#[tokio::test]
async fn no_kill_loses_an_accepted_run_or_repeats_a_write() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (kills, seed) = (setting("PAE_KILLS", 5), setting("PAE_SEED", 1));
    let (sandbox, mut random) = (Sandbox::with_config(SHELL_WRITES), fastrand::Rng::with_seed(seed));
    for (file, content) in [("write.sh", WRITE), ("hold", ""), ("ledger", "")] {
        sandbox.write(&format!("work/{file}"), content);
    }
    let mut accepted = Vec::new();
    for kill in 0..kills {
        let server = Server::start(&sandbox);
        let runs = Vec::from_iter((0..random.usize(4..12)).map(|n| format!("r{}", accepted.len() + n)));
        let replies =
            join_all(runs.iter().map(|run| server.post("/v1/runs", writes(run, &mut random)))).await;
        assert!(replies.iter().all(|status| *status == 201), "{replies:?}");
        accepted.extend(runs);
        wait_until("the first write has begun", || sandbox.read("work/ledger").contains("r0/w0"));
        tokio::time::sleep(Duration::from_millis(random.u64(..400))).await;
        drop(server);
        if kill == 0 {
            std::fs::remove_file(sandbox.path("work/hold")).unwrap();
        }
    }

    let server = Server::start(&sandbox);
    // Gives the write that was in doubt, if one was.
    let finish = async |run: &String| {
        let mut held = None;
        let settled = format!("/v1/runs/{run}?wait=120");
        let mut report = server.get(&settled).await;
        if let Some(doubt) = report["requests"].get(0) {
            assert_eq!(doubt["kind"], "in_doubt", "{report}");
            held = Some(format!("{run}/{}", doubt["step"].as_str().unwrap()));
            let request = format!("/v1/runs/{run}/requests/{}", doubt["id"].as_str().unwrap());
            let done = json!({"answer": "done", "result": {"exit_code": 0, "stdout": "", "stderr": ""}});
            assert_eq!(server.post(&request, done).await, 200);
            report = server.get(&settled).await;
        }
        assert_eq!(report["status"], "completed", "{report}");
        held
    };
    let doubts: HashSet<String> = join_all(accepted.iter().map(finish)).await.into_iter().flatten().collect();
    let ledger = sandbox.read("work/ledger");
    let written: HashSet<&str> = ledger.lines().collect();
    assert_eq!(written.len(), ledger.lines().count(), "a write was repeated:\n{ledger}");
    for write in accepted.iter().flat_map(|run| (0..WRITES).map(move |n| format!("{run}/w{n}"))) {
        assert!(written.contains(&*write) || doubts.contains(&write), "{write} was lost");
    }
    assert!(doubts.contains("r0/w0"));
    let (runs, held, writes) = (accepted.len(), doubts.len(), written.len());
    println!("seed {seed}: {kills} kills, {runs} runs, {held} held in doubt, {writes} writes");
}

/// Other people's clients against the demo's server. `.ci/server.sh` installs them, and names their folder in
/// `PAE_SERVER_CLIENTS`.
mod real {
    use std::{path::Path, process::Command};

    use super::*;

    const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

    fn demo_server(sandbox: &Sandbox) -> Server {
        Server::with_flags(sandbox, &format!("--config '{ROOT}/examples/demo/pae.toml'"))
    }

    fn client(program: &str, sandbox: &Sandbox, server: &Server) -> Command {
        let folder =
            std::env::var("PAE_SERVER_CLIENTS").expect("PAE_SERVER_CLIENTS must name a folder of programs");
        let mut command = Command::new(Path::new(&folder).join(program));
        command.current_dir(sandbox.path("")).env("PAE_URL", &server.url).env("PAE_TOKEN", &server.token);
        command.env("no_proxy", "127.0.0.1").env("PAE_DATA_DIR", sandbox.path("data"));
        command
    }

    #[tokio::test]
    #[ignore = "needs schemathesis"]
    async fn schemathesis_finds_no_failure_and_no_departure_from_the_document() {
        let sandbox = Sandbox::new();
        let server = demo_server(&sandbox);
        // So that generated requests also meet a run that is over, and one that waits.
        for (run, review) in [("over", false), ("waits", true)] {
            let job = json!({"run_id": run, "plan": "customer_report", "review": review});
            assert_eq!(server.post("/v1/runs?wait=60", job).await, 201);
        }
        // A stream of a run that waits never ends, so streams are asked of the one that is over.
        let settings = "[[operations]]\ninclude-operation-id = 'watch_run'\nparameters = { run = 'over' }\n\
            [[operations]]\ninclude-operation-id = ['answer_request', 'answer_requests', 'cancel_run']\nparameters = { run = 'waits', request = 'q1' }";
        sandbox.write("schemathesis.toml", settings);
        let mut command = client("st", &sandbox, &server);
        command.args(["run", &format!("{}/openapi.json", server.url), "--seed", "1", "--max-examples", "25"]);
        // No schema can say which plans are sound, so a 400 for one that fits it is no fault.
        command.args([
            "--checks",
            "all",
            "--exclude-checks",
            "positive_data_acceptance",
            "--suppress-health-check",
            "all",
        ]);
        let ran =
            Ran::of(command.args(["--header", &format!("Authorization: Bearer {}", server.token)])).exits(0);
        println!("{}", ran.stdout);
    }

    #[test]
    #[ignore = "needs Python"]
    fn the_python_example_follows_and_approves_a_run() {
        let sandbox = Sandbox::new();
        let server = demo_server(&sandbox);
        let ran =
            Ran::of(client("python", &sandbox, &server).arg(format!("{ROOT}/examples/client.py"))).exits(0);
        assert!(ran.stdout.contains("who completed") && ran.stdout.contains("Lindqvist"), "{}", ran.stdout);
    }

    #[test]
    #[ignore = "needs the MCP SDK"]
    fn the_official_mcp_client_runs_a_saved_plan_on_both_transports() {
        let sandbox = Sandbox::new();
        let server = demo_server(&sandbox);
        let mut command = client("python", &sandbox, &server);
        command.arg(format!("{ROOT}/crates/pae-cli/tests/mcp_client.py")).arg(env!("CARGO_BIN_EXE_pae"));
        Ran::of(command.arg(format!("{ROOT}/examples/demo/pae.toml")))
            .exits(0)
            .prints(&"completed\n".repeat(4));
    }
}
