//! An answer as a Rust value. A reply that does not fit the type goes back to the model.

use anyhow::Context;
use pae::{Agent, Model, ScriptedModel};
use pae_examples::shipping;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Deliveries {
    /// The numbers of the orders that have arrived.
    delivered: Vec<u64>,
    /// The numbers of the others.
    under_way: Vec<u64>,
}

async fn ask(model: impl Model + 'static) -> anyhow::Result<Deliveries> {
    let agent = Agent::builder().model(model).tool(shipping::tool()).build()?;
    let typed = agent.run_as::<Deliveries>("Which of orders 1042 and 1077 have arrived?").await?;
    typed.answer.with_context(|| format!("the run is {}: {}", typed.report.status, typed.report.answer()))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("{:?}", ask(pae_examples::model_or(script())?).await?);
    Ok(())
}

fn script() -> ScriptedModel {
    ScriptedModel::new()
        .reply(json!({"steps": [
            {"id": "status", "tool": "order_status", "for_each": [1042, 1077], "params": {"order": "${item}"}},
        ]}))
        .reply(json!({"delivered": "only the first", "under_way": [1077]}))
        .reply(json!({"delivered": [1042], "under_way": [1077]}))
}

#[tokio::test]
async fn a_reply_of_the_wrong_type_is_repaired() {
    let model = script();
    assert_eq!(
        ask(model.clone()).await.unwrap(),
        Deliveries { delivered: vec![1042], under_way: vec![1077] }
    );
    assert!(model.requests()[1].schema.as_ref().unwrap()["properties"]["under_way"].is_object());
    assert!(model.prompts()[2].contains("only the first"));
}
