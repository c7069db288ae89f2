//! `pae login` against the official Python SDK's server, with `curl` for the browser.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::program;
use crate::support::{Background, Ran, Sandbox};

/// A server whose access tokens last so many seconds, and a sandbox that has it as `notes`.
fn start(seconds: u32, client: Client) -> (Background, Sandbox) {
    let callback = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (reader, writer) = std::io::pipe().unwrap();
    let server = Background::of(
        Command::new(program("PAE_MCP_SDK_BIN", "python"))
            .args(["-c", include_str!("oauth_server.py"), &seconds.to_string(), &callback.to_string()])
            .stdout(writer),
    );
    let port = BufReader::new(reader).lines().next().unwrap().unwrap();
    let oauth = match client {
        Client::RegistersItself => String::new(),
        Client::ByHand => {
            format!("oauth = {{ client_id = 'by-hand', client_secret_env = 'SECRET', port = {callback} }}")
        }
    };
    let config = format!(
        "[mcp.notes]\nurl = 'http://127.0.0.1:{port}/mcp'\n{oauth}\n[tools.notes_whoami]\neffect = 'read'"
    );
    (server, Sandbox::with_config(&config))
}

enum Client {
    RegistersItself,
    ByHand,
}

/// Runs `pae login`. `browser` is given the address to open, and gives what the user pastes.
fn login(sandbox: &Sandbox, browser: impl FnOnce(&str) -> String) -> Ran {
    let mut command = sandbox.command("login notes --no-browser");
    let mut pae = command.env("SECRET", "secret-by-hand").stdin(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(pae.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = said.find(|line| line.starts_with("http://127.0.0.1:") || line.starts_with("error")).unwrap();
    assert!(url.contains("code_challenge_method=S256"), "{url}");
    // pae may have ended already.
    let _ = pae.stdin.take().unwrap().write_all(browser(&url).as_bytes());
    let stderr = said.collect::<Vec<_>>().join("\n");
    Ran { stderr, ..pae.wait_with_output().unwrap().into() }
}

fn curl(args: &[&str]) -> String {
    Ran::of(Command::new("curl").args(["--silent", "--noproxy", "*"]).args(args)).exits(0).stdout
}

fn follow(url: &str) -> String {
    assert!(curl(&["--location", url]).contains("go back to the terminal"));
    String::new()
}

fn redirect_of(url: &str) -> String {
    curl(&["--write-out", "%{redirect_url}\n", url])
}

/// Calls `whoami` once for each item, in turn and with that pause before it.
fn calls(sandbox: &Sandbox, calls: &[(u64, &str)]) -> Ran {
    let steps = calls.iter().enumerate().flat_map(|(n, (ms, revoke))| {
        let before: Vec<_> = n.checked_sub(1).map(|n| format!("call{n}")).into_iter().collect();
        [
            json!({"id": format!("wait{n}"), "tool": "sleep", "params": {"ms": ms}, "depends_on": before}),
            json!({"id": format!("call{n}"), "tool": "notes_whoami", "params": {"revoke": revoke},
                   "depends_on": [format!("wait{n}")]}),
        ]
    });
    let output = format!("${{call{}.result}}", calls.len() - 1);
    sandbox.plan(json!({"steps": steps.collect::<Vec<_>>(), "output": output}));
    let mut run = sandbox.command("run --plan plan.json --json");
    let ran = Ran::of(run.env("SECRET", "secret-by-hand").env("PAE_LOG", "trace"));
    for secret in ["access-", "refresh-", "secret-by-hand"] {
        assert!(!format!("{ran:?}").contains(secret), "{ran:?}");
    }
    ran
}

fn answer(ran: Ran) -> Value {
    ran.exits(0).json()["answer"].take()
}

#[test]
#[ignore = "needs the MCP SDK for Python; run .ci/mcp.sh"]
fn a_login_lasts_through_revocations_until_its_refresh_token_is_gone() {
    let (_server, sandbox) = start(3600, Client::RegistersItself);
    sandbox.pae("tools").exits(2).says(&["pae login"]);
    login(&sandbox, follow).exits(0);
    let file = fs::read_dir(sandbox.path("data/logins")).unwrap().next().unwrap().unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    // Once within a run, and once between two.
    let within = answer(calls(&sandbox, &[(0, "access"), (0, "access")]));
    assert_eq!(within, json!({"token": "[redacted]", "refreshes": 1}));
    assert_eq!(answer(calls(&sandbox, &[(0, "all")]))["refreshes"], 2);
    calls(&sandbox, &[(0, "")]).exits(2).says(&["pae login"]);

    login(&sandbox, redirect_of).exits(0);
    assert_eq!(answer(calls(&sandbox, &[(0, "")]))["refreshes"], 2);
    sandbox.pae("logout notes").exits(0);
    sandbox.pae("tools").exits(2).says(&["pae login"]);
}

#[test]
#[ignore = "needs the MCP SDK for Python; run .ci/mcp.sh"]
fn a_client_with_a_secret_refreshes_a_token_that_has_expired() {
    let (_server, sandbox) = start(4, Client::ByHand);
    login(&sandbox, follow).exits(0);
    assert!(answer(calls(&sandbox, &[(0, ""), (5000, "")]))["refreshes"].as_u64().unwrap() >= 1);
}

#[test]
#[ignore = "needs the MCP SDK for Python; run .ci/mcp.sh"]
fn a_login_that_fails_says_why_and_keeps_the_earlier_one() {
    let (_server, sandbox) = start(3600, Client::RegistersItself);
    let stray_request_first = |url: &str| {
        let back = redirect_of(url);
        curl(&[&back.trim().replace("state=", "state=other")]);
        follow(back.trim())
    };
    login(&sandbox, stray_request_first).exits(0);
    let denied = |url: &str| redirect_of(url).replace("code=", "error=access_denied&was=");
    login(&sandbox, denied).exits(1).says(&["access_denied"]);
    login(&sandbox, |url| redirect_of(url).replace("code=", "code=wrong")).exits(1).says(&["invalid_grant"]);
    login(&sandbox, |_| "yes\n".into()).exits(1).says(&["not the answer to this login"]);
    assert_eq!(answer(calls(&sandbox, &[(0, "")]))["refreshes"], 0);
}
