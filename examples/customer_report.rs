//! Re-planning: in a 12-step customer report the news source fails, and the new plan turns to another.
//!
//! The CRM and the news archive are the real tools over `demo/`. The web search is real too, but is pointed at a
//! local server that only answers 503.

use axum::{Router, http::StatusCode};
use pae::{Agent, Model, ModelRole, Report, ScriptedModel, tools::search::SearchConfig};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const GOAL: &str =
    "Write a customer report on Ada Lindqvist: account, orders, tickets, and news from the web.";

async fn write_report(model: impl Model + 'static) -> anyhow::Result<Report> {
    let (demo, data) = (pae_examples::sample("demo"), tempfile::tempdir()?);
    let mut config = pae_examples::tools_config(&demo)?;
    let web = SearchConfig::searxng(broken_server().await?);
    config.search = config.search.map(|archive| archive.with_source("web", web));

    let agent = Agent::builder().model(model).tools(config.tools(&demo, data.path()).await?).build()?;
    Ok(pae_examples::watch(&agent, GOAL).await?)
}

async fn broken_server() -> anyhow::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, Router::new().fallback(StatusCode::SERVICE_UNAVAILABLE)).into_future(),
    );
    Ok(url)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("{}", write_report(pae_examples::model_or(script()?)?).await?.answer());
    Ok(())
}

/// First the demo's plan with its news from the web; then, once told of the 503, that plan with the archive.
/// Steps that have finished are stated again unchanged, so they do not run again.
fn script() -> anyhow::Result<ScriptedModel> {
    let with_archive: Value = serde_json::from_str(include_str!("demo/plan.json"))?;
    let mut with_web = with_archive.clone();
    for step in with_web["steps"].as_array_mut().into_iter().flatten().filter(|step| step["id"] == "news") {
        step["tool"] = json!("search_web");
    }
    Ok(ScriptedModel::new().reply(with_web).on(ModelRole::Planner, "503", with_archive))
}

#[tokio::test]
async fn the_new_plan_replaces_only_the_news_and_what_follows_it() {
    let report = write_report(script().unwrap()).await.unwrap();
    assert_eq!((report.status, report.replans), (pae::RunStatus::Completed, 1), "{:?}", report.reason);
    assert_eq!(report.revisions[0].plan.steps.len(), 12);

    let calls = |tool: &str| -> u32 {
        report.steps.iter().filter(|step| &*step.tool == tool).map(|step| step.attempts).sum()
    };
    assert_eq!(["crm_find_customer", "crm_orders", "search_web", "search"].map(calls), [1, 1, 3, 1]);
    let failed = report.steps.iter().find(|step| step.status == pae::StepStatus::Failed).unwrap();
    assert!(failed.id == "news" && failed.replaced);
    for fact in ["56,170.95", "Sensors read high in frost", "second blade plant"] {
        assert!(report.answer().contains(fact), "{fact} is not in:\n{}", report.answer());
    }
}
