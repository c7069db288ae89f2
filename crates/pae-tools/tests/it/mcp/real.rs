//! The reference servers from npm. `.ci/mcp.sh` installs them and sets `PAE_MCP_BIN`.

use std::{process::Stdio, time::Duration};

use pae_core::{
    Effect, RunStatus,
    ToolErrorKind::{Failed, NothingHappened, Unknown},
};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::kit::{self, Kit, assert_says, eventually};

fn program(server: &str) -> String {
    let folder = std::env::var("PAE_MCP_BIN").expect("PAE_MCP_BIN names the servers' folder; run .ci/mcp.sh");
    format!("{folder}/mcp-server-{server}")
}

fn table(server: &str, arg: &str) -> String {
    format!("[mcp.{server}]\ncommand = ['{}', '{arg}']\n", program(server))
}

/// The server has no setting for its address, and would listen on every interface.
const LOOPBACK_ONLY: &str = "const { Server } = require('net'), { listen } = Server.prototype;
    Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', ...rest); };";

async fn everything_over_http(kit: &Kit, port: u16) -> Child {
    kit.write("loopback.cjs", LOOPBACK_ONLY);
    let log = std::fs::File::create(kit.path("server.log")).unwrap();
    let mut command = Command::new("node");
    command.arg("--require").arg(kit.path("loopback.cjs")).args([&program("everything"), "streamableHttp"]);
    command.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("PORT", port.to_string());
    let server = command.stdout(Stdio::null()).stderr(log).kill_on_drop(true).spawn().unwrap();
    eventually("the server to listen", || kit.read("server.log").contains("listening")).await;
    server
}

async fn check_everything(kit: &Kit) {
    let plan = json!({
        "steps": [
            {"id": "weather", "tool": "everything_get-structured-content", "for_each": ["Chicago", "New York"],
             "params": {"location": "${item}"}},
            {"id": "sum", "tool": "everything_get-sum",
             "params": {"a": "${weather.result[0].temperature}", "b": "${weather.result[1].temperature}"}},
        ],
        "output": "${sum.result}",
    });
    let report = kit.run(plan, &[]).await;
    assert_eq!(report.status, RunStatus::Completed, "{report:#?}");
    let temperatures = report.step("weather").unwrap().result.as_array().unwrap().iter();
    let sum: f64 = temperatures.map(|weather| weather["temperature"].as_f64().unwrap()).sum();
    assert_says(&report.answer(), &format!("is {sum}"));

    assert_eq!(kit.ok("everything_echo", json!({"message": "杭州"})).await, "Echo: 杭州");
    assert_says(kit.ok("everything_get-sum", json!({"a": 2, "b": 40})).await.as_str().unwrap(), "42");
    let weather = kit.ok("everything_get-structured-content", json!({"location": "Chicago"})).await;
    assert!(weather["temperature"].is_number(), "{weather}");
    assert_says(kit.ok("everything_get-tiny-image", json!({})).await.as_str().unwrap(), "[image: image/png]");
    kit.fails("everything_get-sum", json!({"a": "two"}), Failed, "Invalid").await;
    assert!(!kit.ok("everything_get-env", json!({})).await.to_string().contains("PAE_MCP_BIN"));

    let slow = kit.call("everything_trigger-long-running-operation", json!({"duration": 600, "steps": 1}));
    tokio::time::timeout(Duration::from_millis(300), slow).await.unwrap_err();
    assert_eq!(kit.ok("everything_echo", json!({"message": "still here"})).await, "Echo: still here");
}

#[tokio::test]
#[ignore = "needs node and the reference servers; run .ci/mcp.sh"]
async fn filesystem() {
    let kit =
        Kit::new(&[("docs/a.txt", "alpha"), ("b.txt", "")], &(table("filesystem", "docs") + "trust = true"))
            .await;
    assert_eq!(kit.spec("filesystem_read_text_file").effect, Effect::Read);
    assert_eq!(kit.spec("filesystem_edit_file").effect, Effect::Write);
    let read = |path| json!({"path": kit.path(path)});
    assert_eq!(kit.ok("filesystem_read_text_file", read("docs/a.txt")).await, json!({"content": "alpha"}));
    kit.fails("filesystem_read_text_file", read("b.txt"), Failed, "Access denied").await;
}

#[tokio::test]
#[ignore = "needs node and the reference servers; run .ci/mcp.sh"]
async fn a_plan_copies_files_unless_their_text_is_untrusted() {
    for (trust, status, copy) in [(true, RunStatus::Completed, "alpha"), (false, RunStatus::Waiting, "")] {
        let config = format!("{}trust = {trust}", table("filesystem", "."));
        let kit = Kit::new(&[("a.txt", "alpha"), ("b.txt", "杭州")], &config).await;
        let plan = json!({"steps": [
            {"id": "read", "tool": "filesystem_read_text_file", "for_each": ["a.txt", "b.txt"],
             "params": {"path": "${item}"}},
            {"id": "copy", "tool": "filesystem_write_file", "for_each": ["a.txt", "b.txt"],
             "params": {"path": "${item}.bak", "content": "${read.each.content}"}},
        ]});
        let report = kit.run(plan, &["filesystem_read_text_file", "filesystem_write_file"]).await;
        assert_eq!((report.status, &*kit.read("a.txt.bak")), (status, copy), "{report:#?}");
        assert_eq!(report.step("read[1]").unwrap().result["content"], "杭州");
    }
}

#[tokio::test]
#[ignore = "needs node and the reference servers; run .ci/mcp.sh"]
async fn everything_over_stdio() {
    check_everything(&Kit::new(&[], &(table("everything", "stdio") + "trust = true")).await).await;
}

#[tokio::test]
#[ignore = "needs node and the reference servers; run .ci/mcp.sh"]
async fn everything_over_http_and_across_a_restart() {
    let mut kit = Kit::with_files(&[]);
    let port = kit::closed_port().1;
    let mut server = everything_over_http(&kit, port).await;
    kit.load(&format!("[mcp.everything]\nurl = 'http://127.0.0.1:{port}/mcp'\ntrust = true")).await.unwrap();
    check_everything(&kit).await;

    let slow = json!({"duration": 600, "steps": 1});
    tokio::join!(kit.fails("everything_trigger-long-running-operation", slow, Unknown, "lost"), async {
        // The pause and the round trip let the slow call arrive first.
        tokio::time::sleep(Duration::from_millis(300)).await;
        kit.ok("everything_echo", json!({"message": ""})).await;
        server.kill().await.unwrap();
    });
    let echo = json!({"message": "again"});
    kit.fails("everything_echo", echo.clone(), NothingHappened, "cannot connect").await;
    let _server = everything_over_http(&kit, port).await;
    assert_eq!(kit.ok("everything_echo", echo).await, "Echo: again");
}
