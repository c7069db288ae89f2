//! Servers that are broken in part, slow, or take one call at a time.

use std::collections::BTreeSet;

use pae_core::{RunStatus, StepStatus, ToolErrorKind::UnusableResult};
use pae_tools::ToolsConfig;
use serde_json::json;

use super::{server, table, text};
use crate::kit::{Kit, assert_refused, assert_says};

#[tokio::test]
async fn a_bad_tool_or_an_endless_list_costs_only_a_warning() {
    for role in ["faulty", "modern-faulty"] {
        let kit = Kit::new(&[], &table("s", role, "")).await;
        assert_eq!(kit.names(), ["s_say", "s_a_b"]);
        assert_eq!(kit.spec("s_say").description.len(), 3000);
        assert_eq!(kit.ok("s_say", json!({"content": [text("hi")]})).await, "hi");
        for warning in ["`bad` is left out: inputSchema", "`a/b` is left out", "never ends"] {
            assert_says(&kit.warnings(), warning);
        }
    }
}

#[tokio::test]
async fn an_optional_server_may_be_missing_but_not_misconfigured() {
    let config = table("up", "legacy", "only = ['say']")
        + &table("down", "legacy", "optional = true\ndir = 'bad'")
        + "[mcp.keyless]\nurl = 'http://127.0.0.1:9/'\ntoken_env = 'PAE_TEST_UNSET'\noptional = true";
    let kit = Kit::new(&[("bad/broken", "")], &config).await;
    assert_eq!(kit.names(), ["up_say"]);
    for warning in ["optional MCP server `down`", "cannot open the database", "PAE_TEST_UNSET is not set"] {
        assert_says(&kit.warnings(), warning);
    }
    assert_refused(&[], &[("[mcp.s]\noptional = true", "either a `command` or a `url`")]).await;
}

#[tokio::test]
async fn only_the_servers_that_may_have_a_wanted_tool_start() {
    let kit = Kit::with_files(&[]);
    let config = table("a", "legacy", "only = ['say']") + &table("b", "legacy", "only = ['say']");
    let config: ToolsConfig = toml::from_str(&config).unwrap();
    for (wanted, started) in [("b_say", &["b_say"][..]), ("b_sya", &["a_say", "b_say"])] {
        let wanted = BTreeSet::from([wanted.to_owned()]);
        let loaded = config.load(&kit.path(""), &kit.path("data"), Some(&wanted)).await.unwrap();
        assert_eq!(loaded.tools.iter().map(|tool| &tool.spec().name).collect::<Vec<_>>(), started);
        assert_eq!(loaded.is_left_out("a_say"), started.len() == 1);
    }
}

#[tokio::test]
async fn a_server_that_is_slow_to_start_connects_in_either_era_and_starts_once() {
    let kit = Kit::new(&[], &(table("new", "modern-slow", "") + &table("old", "slow", ""))).await;
    for tool in ["new_say", "old_say"] {
        assert_eq!(kit.ok(tool, json!({"content": [text("hi")]})).await, "hi");
    }
    assert_eq!(kit.read("server-discover.log").lines().collect::<BTreeSet<_>>().len(), 2);
}

#[tokio::test]
async fn an_unreadable_reply_fails_its_call_and_no_other() {
    let kit = server("").await;
    let say = |fault: &str| json!({"content": [text("hi")], "stdio": fault});
    for (fault, says) in
        [("nan", "not valid JSON"), ("print", "other output came before it"), ("huge", "16 MiB")]
    {
        let (_, other) =
            tokio::join!(kit.fails("s_say", say(fault), UnusableResult, says), kit.ok("s_say", say("")));
        assert_eq!(other, "hi");
    }
    assert_eq!(kit.ok("s_say", say("log")).await, "hi");
}

#[tokio::test]
async fn with_concurrency_no_write_is_lost_behind_another_tools_call() {
    let plan = json!({"steps": [
        {"id": "die", "tool": "s_die"},
        {"id": "pay", "tool": "s_say", "for_each": (0..80).collect::<Vec<_>>(), "params": {"content": [], "n": "${item}"}},
    ]});
    let kit = server("concurrency = 1").await;
    let report = kit.run(plan, &["s_die", "s_say"]).await;
    let statuses = ["die", "pay"].map(|id| report.step(id).unwrap().status);
    assert_eq!(statuses, [StepStatus::InDoubt, StepStatus::Completed], "{report:#?}");
    assert_eq!(kit.read("say.log").lines().count(), 80);
    assert_refused(&[], &[(&table("s", "legacy", "concurrency = 0"), "nonzero")]).await;
}

#[tokio::test]
async fn waiting_for_a_server_that_takes_one_call_at_a_time_is_no_time_out() {
    let mut kit = server("").await;
    let timeout = std::time::Duration::from_secs(2);
    kit.tools = kit.tools.drain(..).map(|tool| tool.configure(|spec| spec.timeout = timeout)).collect();
    let writes = json!({"steps": [{"id": "pay", "tool": "s_say", "for_each": (0..40).collect::<Vec<_>>(),
                                   "params": {"content": [], "n": "${item}", "ms": 100}}]});
    let report = kit.run(writes, &["s_say"]).await;
    assert_eq!(
        (report.status, kit.read("say.log").lines().count()),
        (RunStatus::Completed, 40),
        "{report:#?}"
    );

    let hang = json!({"steps": [{"id": "ahead", "tool": "s_say", "params": {"content": [], "ms": 100}},
                                {"id": "hang", "tool": "s_ignore"}]});
    let report = kit.run(hang, &["s_say", "s_ignore"]).await;
    assert_eq!(report.step("hang").unwrap().status, StepStatus::InDoubt);
}
