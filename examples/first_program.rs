//! One tool, one goal, one answer.

use pae::{Agent, Model, Report, ScriptedModel, Tool};
use pae_examples::shipping;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Lookup {
    /// The number printed on the receipt.
    order: u64,
}

async fn ask(model: impl Model + 'static) -> anyhow::Result<Report> {
    let status = Tool::read("order_status", "Finds where an order is.", |args: Lookup| async move {
        shipping::status(args.order).await // its return type gives the output schema
    });
    // `.model("ollama:qwen3")` works too.
    let agent = Agent::builder().model(model).tool(status).build()?;
    Ok(agent.run("Where are orders 1042 and 1077?").await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("{}", ask(pae_examples::model_or(script())?).await?.answer());
    Ok(())
}

fn script() -> ScriptedModel {
    ScriptedModel::new()
        .reply(serde_json::json!({"steps": [
            {"id": "first", "tool": "order_status", "params": {"order": 1042}},
            {"id": "second", "tool": "order_status", "params": {"order": 1077}},
        ]}))
        .reply("Order 1042 was delivered in Leeds. Order 1077 is in Rotterdam.")
}

#[tokio::test]
async fn the_model_is_shown_the_tool_and_then_its_results() {
    let model = script();
    let report = ask(model.clone()).await.unwrap();
    assert_eq!(report.status, pae::RunStatus::Completed);
    let [planning, answering] = &model.prompts()[..] else { panic!("a goal costs two calls") };
    assert!(planning.contains("The number printed on the receipt") && planning.contains("delivered"));
    assert!(answering.contains("Leeds") && answering.contains("Rotterdam"));
}
