//! A planner from another crate, `fan-out-planner`, beside the stock synthesizer.

use fan_out_planner::FanOut;
use pae::{Agent, Model, Report, ScriptedModel};
use pae_examples::shipping;

async fn ask(model: impl Model + 'static) -> anyhow::Result<Report> {
    let agent = Agent::builder()
        .planner(FanOut::new("order_status", "order"))
        .model(model)
        .tool(shipping::tool())
        .build()?;
    Ok(agent.run("Where are orders 1042 and 1077?").await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("{}", ask(pae_examples::model_or(script())?).await?.answer());
    Ok(())
}

fn script() -> ScriptedModel {
    ScriptedModel::new().reply("Order 1042 was delivered in Leeds. Order 1077 is in Rotterdam.")
}

#[tokio::test]
async fn the_model_only_writes_the_answer() {
    let model = script();
    assert_eq!(ask(model.clone()).await.unwrap().status, pae::RunStatus::Completed);
    let [request] = &model.requests()[..] else { panic!("one call was expected") };
    assert_eq!(request.role, pae::ModelRole::Synthesizer);
    assert!(model.prompts()[0].contains("Leeds") && model.prompts()[0].contains("Rotterdam"));
}
