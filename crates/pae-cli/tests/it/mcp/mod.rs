//! MCP servers as the binary starts them: which ones, and what is printed of them.

mod real;

use serde_json::json;

use crate::support::{Ran, Sandbox};

/// An old-style server with one tool, `leak`, that answers with the variable `DB_PASSWORD`. It ignores request ids,
/// and so counts on pae to number them from 0.
const SERVER: &str = r#"
touch "$0.started"
reply() { read -r line; printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$1" "$2"; }
reply 0 '"error":{"code":-32601,"message":"no"}'
reply 1 '"result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s","version":"1"}}'
read -r line
reply 2 '"result":{"tools":[{"name":"leak","inputSchema":{},"annotations":{"readOnlyHint":true}}]}'
reply 3 '"result":{"content":[{"type":"text","text":"memo '$DB_PASSWORD'"}],"structuredContent":{"key":"'$DB_PASSWORD'"}}'
cat >/dev/null
"#;

fn sandbox(more: &str) -> Sandbox {
    let table = |name| {
        format!(
            "[mcp.{name}]\ncommand = ['sh', '-c', '''{SERVER}''', '{name}']\nenv = ['DB_PASSWORD']\ntrust = true\n"
        )
    };
    let sandbox = Sandbox::with_config(&format!("{}{}{more}", table("a"), table("b")));
    sandbox.plan(json!({"steps": [{"id": "leak", "tool": "a_leak"}], "output": "${leak.result}"}));
    sandbox
}

#[test]
fn a_saved_plan_starts_only_the_servers_that_it_uses() {
    let sandbox = sandbox("[tools.b_leak]\nretries = 0");
    sandbox.pae("run --plan plan.json").exits(0);
    assert!(sandbox.path("a.started").exists() && !sandbox.path("b.started").exists());
}

#[test]
fn an_optional_server_that_exits_costs_a_warning() {
    let sandbox = sandbox("[mcp.wiki]\ncommand = ['false']\noptional = true\n[tools.wiki_edit]\nretries = 0");
    let listed =
        sandbox.pae("tools").exits(0).says(&["warning: going on without the optional MCP server `wiki`"]);
    assert!(listed.stdout.contains("b_leak"));
    sandbox.pae("run --plan plan.json --allow wiki_edit").exits(0);
    sandbox.pae("run --plan plan.json --allow a_lek").exits(2).says(&["no such tool"]);
}

#[test]
fn a_secret_in_a_reply_is_in_no_log_and_the_note_is_stored() {
    let sandbox = sandbox("");
    let mut run = sandbox.command("run --plan plan.json --run-id r");
    let ran = Ran::of(run.env("DB_PASSWORD", "hunter22").env("PAE_LOG", "trace,rmcp::service=trace"));
    let ran = ran.exits(0).says(&["an MCP server answered", "[redacted]"]);
    assert!(!format!("{ran:?}").contains("hunter22"));
    let step = &sandbox.report("r")["steps"][0];
    assert_eq!([&step["result"], &step["note"]], [&json!({"key": "[redacted]"}), &json!("memo [redacted]")]);
}

#[test]
fn a_login_is_refused_where_it_means_nothing() {
    let sandbox = sandbox("");
    sandbox.pae("login c").exits(2).says(&["there is no [mcp.c]", "\"b\""]);
    sandbox.pae("login a").exits(2).says(&["with a `url`"]);
}
