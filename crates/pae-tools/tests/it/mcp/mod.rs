//! The MCP client: stand-in servers here, and the reference servers in `real`.

mod faults;
mod http;
#[cfg(unix)]
mod real;
mod stand_in;

use pae_core::{
    Effect,
    ToolErrorKind::{Failed, NothingHappened, Unknown},
};
use serde_json::{Value, json};

use crate::kit::{self, Kit, assert_refused, eventually};

/// A server's table. Its command is a copy of the first test below, which then serves.
fn table(name: &str, role: &str, settings: &str) -> String {
    let command = kit::test_command("mcp::tools_are_listed_over_pages_in_both_eras");
    format!("[mcp.{name}]\ncommand = {command:?}\nset_env = {{ {} = '{role}' }}\n{settings}\n", kit::ROLE)
}

async fn server(settings: &str) -> Kit {
    Kit::new(&[], &table("s", "legacy", settings)).await
}

async fn pid(kit: &Kit) -> String {
    kit.ok("s_about", json!({})).await["pid"].to_string()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test]
async fn tools_are_listed_over_pages_in_both_eras() {
    if let Some(role) = kit::role() {
        stand_in::serve_stdio(&role);
    }
    let config = table("new", "modern", "prefix = ''\nonly = ['say']") + &table("old", "legacy", "");
    let kit = Kit::new(&[], &config).await;
    assert_eq!(
        kit.names(),
        ["say", "old_say", "old_typed_say", "old_about", "old_die", "old_ignore", "old_freeze"]
    );
    for tool in ["say", "old_say"] {
        assert_eq!(kit.ok(tool, json!({"content": [text("杭州")]})).await, "杭州");
    }
}

#[tokio::test]
async fn a_server_that_exits_on_the_new_greeting_gets_the_old_one() {
    let kit = Kit::new(&[], &table("s", "strict", "")).await;
    assert_eq!(kit.ok("s_say", json!({"content": [text("hi")]})).await, "hi");
}

#[tokio::test]
async fn hints_count_only_with_trust() {
    let rules = |kit: &Kit| {
        ["s_say", "s_typed_say", "s_die"].map(|name| (kit.spec(name).effect, kit.spec(name).untrusted))
    };
    assert_eq!(rules(&server("").await), [(Effect::Write, true); 3]);
    let trusted = [(Effect::Read, false), (Effect::Idempotent, false), (Effect::Write, false)];
    assert_eq!(rules(&server("trust = true").await), trusted);
}

#[tokio::test]
async fn a_result_is_its_structure_or_else_its_text() {
    let kit = server("").await;
    assert!(kit.spec("s_say").output_schema.is_none() && kit.spec("s_typed_say").output_schema.is_some());
    let image = json!({"type": "image", "data": "AAAA", "mimeType": "image/png"});
    let resource = json!({"type": "resource", "resource": {"uri": "a://b", "text": "inside"}});
    let blank = json!({"type": "resource", "resource": {"uri": "vault://scan/88", "text": ""}});
    for (tool, result, expected) in [
        ("s_say", json!({"content": [text("x")], "structuredContent": {"n": 1}}), json!({"n": 1})),
        ("s_say", json!({"content": [text("{\"n\": 1}")]}), json!("{\"n\": 1}")),
        ("s_typed_say", json!({"content": [text("{\"n\": 1}")]}), json!({"n": 1})),
        ("s_say", json!({"content": [text("a"), image, resource]}), json!("a\n[image: image/png]\ninside")),
        ("s_say", json!({"content": []}), json!("")),
        ("s_say", json!({"content": [blank]}), json!("[resource: vault://scan/88]")),
    ] {
        assert_eq!(kit.ok(tool, result).await, expected);
    }
    kit.fails("s_say", json!({"content": [text("no such row")], "isError": true}), Failed, "no such row")
        .await;
    kit.fails("s_say", json!({"error": {"code": -32602, "message": "bad id"}}), Failed, "bad id").await;
    for code in [-32603, -32001, -32000] {
        kit.fails("s_say", json!({"error": {"code": code, "message": "oops"}}), Unknown, "oops").await;
    }
}

#[tokio::test]
async fn a_time_out_that_comes_as_an_error_puts_a_write_in_doubt() {
    let pay = json!({"steps": [{"id": "pay", "tool": "s_say", "params": {"error": {"code": -32001, "message": "late"}}}]});
    let kit = server("").await;
    assert_eq!(kit.run(pay, &["s_say"]).await.steps[0].status, pae_core::StepStatus::InDoubt);
    assert_eq!(kit.read("say.log").lines().count(), 1);
}

#[cfg(all(feature = "search", feature = "fetch", feature = "shell"))]
#[tokio::test]
async fn no_tool_that_may_take_code_vouches_for_a_url() {
    let config = "[search]\nfolder = '.'\n[fetch]\n[shell]\nworkspace = '.'\nallow = ['sh']\n";
    let kit = Kit::new(&[], &(config.to_owned() + &table("s", "legacy", "trust = true"))).await;
    let tools = [kit.tools, pae_tools::builtins()].concat();
    let vouching = tools.iter().map(|tool| tool.spec()).filter(|spec| spec.vouches);
    assert_eq!(vouching.map(|spec| &spec.name).collect::<Vec<_>>(), ["search", "fetch"]);
}

#[tokio::test]
async fn a_plan_looks_into_json_that_is_sent_as_text() {
    let blocks = [r#"{"n": 1}"#, "{\n  \"n\": 2\n}", r#"{"n": 3}"#].map(text);
    let plan = json!({
        "steps": [
            {"id": "a", "tool": "s_say", "params": {"content": [text(r#"{"items":[{"sku":"K-1"}]}"#)]}},
            {"id": "rows", "tool": "s_say", "params": {"content": blocks}},
            {"id": "each", "tool": "s_say", "for_each": "${rows.result}", "params": {"content": [text("#${item.n}")]}},
        ],
        "output": ["${a.result.items[0].sku}", "${each.result}"],
    });
    let report = server("trust = true").await.run(plan, &[]).await;
    assert_eq!(*report.answer, json!(["K-1", ["#1", "#2", "#3"]]), "{report:#?}");
}

#[tokio::test]
async fn text_beside_a_structure_is_a_note_unless_it_repeats_it() {
    let kit = server("").await;
    for (structure, texts, note) in [
        (json!({"file": "memo.txt"}), &["Pay on Friday."][..], Some("Pay on Friday.")),
        (json!({"n": 1}), &["{\n \"n\": 1}", "One of 9 pages."], Some("One of 9 pages.")),
        (json!({"content": "alpha"}), &["alpha"], None),
        (json!({"result": [{"n": 1}, {"n": 2}]}), &["{\"n\": 1}", "{\"n\": 2}"], None),
    ] {
        let content: Vec<_> = texts.iter().map(|said| text(said)).collect();
        let given = kit.noted("s_say", json!({"content": content, "structuredContent": structure})).await;
        assert_eq!(given, (structure, note.map(String::from)));
    }
}

#[tokio::test]
async fn instructions_count_only_with_trust() {
    for era in ["legacy", "modern"] {
        for (trust, shown) in [(true, Some(stand_in::INSTRUCTIONS)), (false, None)] {
            let kit = Kit::new(&[], &table("s", era, &format!("trust = {trust}"))).await;
            assert_eq!(kit.spec("s_say").instructions.as_deref(), shown);
        }
    }
}

#[tokio::test]
async fn a_server_gets_the_proxy_and_certificate_variables() {
    let proxy = "http://me:hunter22@127.0.0.1:9";
    if kit::reran_with(&[("HTTPS_PROXY", proxy), ("no_proxy", "corp"), ("NODE_EXTRA_CA_CERTS", "/ca.pem")])
        .await
    {
        return;
    }
    let env = &server("").await.ok("s_about", json!({})).await["env"];
    assert_eq!(
        [&env["HTTPS_PROXY"], &env["no_proxy"], &env["NODE_EXTRA_CA_CERTS"]],
        ["http://me:[redacted]@127.0.0.1:9", "corp", "/ca.pem"]
    );
}

#[tokio::test]
async fn the_environment_is_scrubbed_and_secrets_are_masked() {
    if kit::reran_with(&[("REGION", "north-1"), ("DB_PASSWORD", "hunter22"), ("OTHER_KEY", "key-12345678")])
        .await
    {
        return;
    }
    let settings = "env = ['REGION', 'DB_PASSWORD']";
    let env = &server(settings).await.ok("s_about", json!({})).await["env"];
    assert_eq!(
        [&env["REGION"], &env["DB_PASSWORD"], &env["OTHER_KEY"]],
        [&json!("north-1"), &json!("[redacted]"), &json!(null)]
    );
    assert_refused(&[("broken", "")], &[(&table("s", "legacy", settings), "database with [redacted]")]).await;
}

#[tokio::test]
async fn a_server_that_does_not_start_says_why() {
    assert_refused(&[("broken", "")], &[(&table("s", "legacy", ""), "cannot open the database")]).await;
    let cases = [
        (
            &*table("s", "mute", "start_timeout_ms = 300"),
            "`s` is not available: it did not answer within 300ms",
        ),
        (&table("s", "legacy", "only = ['sya']"), "`sya`, but the server has: say,"),
        ("[mcp.s]\ncommand = ['pae-no-such-program']", "cannot start `pae-no-such-program`"),
        ("[mcp.s]", "either a `command` or a `url`"),
        ("[mcp.s]\ncommand = ['a']\ntoken_env = 'T'", "go with a `url`"),
        ("[mcp.s]\nurl = 'localhost/mcp'", "http://"),
    ];
    assert_refused(&[], &cases).await;
}

#[tokio::test]
async fn a_server_that_dies_is_started_again_for_the_next_call() {
    let kit = server("").await;
    let first = pid(&kit).await;
    kit.fails("s_die", json!({}), Unknown, "out of cheese").await;
    kit.write("broken", "");
    kit.fails("s_about", json!({}), NothingHappened, "cannot open the database").await;
    std::fs::remove_file(kit.path("broken")).unwrap();

    let (second, third) = tokio::join!(pid(&kit), pid(&kit));
    assert!(first != second && second == third);
    assert_eq!(kit.read("die.log").lines().count(), 1, "the lost call is not sent again");
}

#[tokio::test]
async fn a_dropped_call_is_cancelled_and_a_live_server_is_kept() {
    for era in ["legacy", "modern"] {
        let kit = Kit::new(&[], &table("s", era, "")).await;
        let first = pid(&kit).await;
        kit.abandon("s_ignore", json!({}), "ignore.log").await;
        eventually("the cancellation", || !kit.read("notifications-cancelled.log").is_empty()).await;
        assert_eq!(pid(&kit).await, first);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_that_hangs_is_replaced_and_none_is_left_behind() {
    let mut kit = server("").await;
    kit.abandon("s_freeze", json!({}), "freeze.log").await;
    let second = pid(&kit).await;
    kit::all_gone(&kit.read("freeze.log")).await;
    kit.tools.clear();
    kit::all_gone(&second).await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_dies_with_a_killed_owner_and_never_writes_to_its_terminal() {
    use std::process::Stdio;

    if let Some(dir) = kit::role() {
        server(&format!("dir = '{dir}'")).await.ok("s_freeze", json!({})).await;
    }
    let kit = Kit::with_files(&[]);
    let mut owner = kit::copy_of_this_test(kit.path("").to_str().unwrap());
    let mut owner =
        owner.env("TMPDIR", kit.path("")).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the server to freeze", || !kit.read("freeze.log").is_empty()).await;
    owner.start_kill().unwrap();
    assert_eq!(String::from_utf8_lossy(&owner.wait_with_output().await.unwrap().stderr), "");
    kit::all_gone(&kit.read("freeze.log")).await;
}
