//! Writes that go wrong in real ways, with real tools and a scripted model that would repeat them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use pae::{Agent, Effect, ModelError, ModelErrorKind, RequestKind, RunStatus, ScriptedModel, Tool, ToolSpec};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::TcpListener};

fn paying(id: &str) -> Value {
    json!({"steps": [{"id": id, "tool": "pay", "params": {}}]})
}

type NoParams = std::collections::BTreeMap<String, Value>;

#[tokio::test]
async fn a_handler_that_only_uses_the_question_mark_leaves_a_lost_reply_in_doubt() {
    async fn post(url: String) -> reqwest::Result<String> {
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_millis(300)).build()?;
        client.post(url).send().await?.text().await
    }

    // The server never replies, or hangs up once it has the request.
    for (hangs_up, through_anyhow) in [(false, false), (false, true), (true, false), (true, true)] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/pay", listener.local_addr().unwrap());
        let server = tokio::spawn(async move {
            let (mut connection, _) = listener.accept().await.unwrap();
            while connection.read(&mut [0; 1024]).await.is_ok_and(|bytes| bytes > 0) && !hangs_up {}
        });
        let pay = if through_anyhow {
            Tool::write("pay", "Pays.", move |_: NoParams| {
                let posting = post(url.clone());
                async move { anyhow::Ok(posting.await?) }
            })
        } else {
            Tool::write("pay", "Pays.", move |_: NoParams| post(url.clone()))
        };
        let model = ScriptedModel::from_replies([paying("pay"), paying("again")]);
        let agent = Agent::builder().model(model.clone()).tool(pay).allow("pay").build().unwrap();
        let report = agent.run("Pay.").await.unwrap();
        server.abort();
        assert_eq!((report.requests[0].kind, report.steps[0].attempts), (RequestKind::InDoubt, 1));
        assert_eq!(model.remaining(), 1, "a doubt must not lead to a new plan");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_that_wrote_and_then_failed_asks_before_it_runs_again() {
    let folder = tempfile::tempdir().unwrap();
    let config: pae::tools::ToolsConfig =
        toml::from_str("shell = { workspace = '.', allow = ['sh'] }").unwrap();
    let tools = config.tools(folder.path(), &folder.path().join("data")).await.unwrap();
    let params = json!({"program": "sh", "args": ["-c", "echo paid >> ledger; exit 28"]});
    let plans = ["pay", "again"].map(|id| json!([{"id": id, "tool": "shell", "params": params}]));
    let agent = Agent::builder().model(ScriptedModel::from_replies(plans)).tools(tools).allow("shell");
    let report = agent.build().unwrap().run("Pay.").await.unwrap();
    assert!(report.requests[0].message.contains("may have taken effect"), "{:?}", report.requests);
    assert_eq!(std::fs::read_to_string(folder.path().join("ledger")).unwrap(), "paid\n");
}

#[tokio::test]
async fn an_address_that_sql_put_together_from_a_search_result_asks() {
    let folder = pae_examples::copy_of("demo").unwrap();
    let config = pae_examples::tools_config(folder.path()).unwrap();
    let tools = config.tools(folder.path(), &folder.path().join("data")).await.unwrap();
    // It stands for `fetch`, and contacts nobody.
    let mut spec = ToolSpec::new("fetch", "").with_effect(Effect::Read);
    spec.url_params = vec!["url".into()];
    let fetch = Tool::new(spec, |_, _| async { Ok(Value::Null) });
    let plan = pae::PlanDraft::from_value(json!([
        {"id": "news", "tool": "search", "params": {"query": "Norrvind"}},
        {"id": "link", "tool": "crm_query", "params": {
            "sql": "SELECT :base || email AS url FROM customers LIMIT 1",
            "values": {"base": "https://example.com/${news.result.results[0].title}?"},
        }},
        {"id": "get", "tool": "fetch", "params": {"url": "${link.result.rows[0].url}"}},
    ]));
    let report = Agent::builder().tools(tools).tool(fetch).build().unwrap().run(plan.unwrap()).await.unwrap();
    assert_eq!(report.requests[0].message, "its address was put together from untrusted text");
    assert_eq!(report.step("get").unwrap().attempts, 0);
}

#[tokio::test]
async fn a_run_that_an_outage_of_the_model_ended_is_finished_with_one_payment() {
    let payments = Arc::new(AtomicUsize::new(0));
    let counted = payments.clone();
    let pay = Tool::write("pay", "Pays.", move |_: NoParams| {
        std::future::ready(anyhow::Ok(counted.fetch_add(1, Ordering::Relaxed)))
    });
    let down = ModelError::new(ModelErrorKind::Transient, "503").with_retry_time(Duration::ZERO);
    let model = ScriptedModel::new().reply(paying("pay")).reply(down).reply("Paid.");
    let agent = Agent::builder().model(model).tool(pay).allow("pay").build().unwrap();
    let ended = agent.run("Pay.").await.unwrap();
    assert_eq!(ended.status, RunStatus::Partial);
    let finished = agent.retry(&ended.run_id).await.unwrap();
    assert_eq!((&*finished.answer(), payments.load(Ordering::Relaxed)), ("Paid.", 1));
}
