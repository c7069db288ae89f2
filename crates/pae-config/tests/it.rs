//! A `pae.toml` as a library user loads it. The CLI's tests cover each key and each error.

use pae::{Agent, Job, ModelRole, PlanDraft, ScriptedModel};
use pae_config::{Config, ModelChoice, ModelUse, Setup};

fn load(text: &str) -> Result<Config, pae_config::Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pae.toml");
    std::fs::write(&path, text).unwrap();
    Config::load(Some(&path))
}

async fn agent(text: &str, model: ScriptedModel) -> Agent {
    load(text).unwrap().builder().await.unwrap().model(model).build().unwrap()
}

#[tokio::test]
async fn changes_to_tools_reach_the_agent() {
    let agent = agent("[tools.sleep]\neffect = \"write\"", ScriptedModel::new()).await;
    let plan = PlanDraft::parse(r#"[{"id": "a", "tool": "sleep", "params": {"ms": 0}}]"#).unwrap();
    assert_eq!(agent.run(Job::plan(plan)).await.unwrap().requests.len(), 1);
}

#[tokio::test]
async fn the_strategy_applies_to_goals() {
    // Only ReAct takes a reply in words as the answer.
    let agent = agent("strategy = \"react\"", ScriptedModel::new().reply("Hello.")).await;
    assert_eq!(agent.run("Greet me").await.unwrap().answer(), "Hello.");
}

#[tokio::test]
async fn a_model_without_its_key_is_listed_and_says_so_if_called() {
    let config = load("model = \"openai:m\"\n[model_options]\napi_key_env = \"PAE_TEST_NO_KEY\"").unwrap();
    let mut setup = Setup::new(config, &ModelChoice::default());
    setup.model_use = ModelUse::Listed;
    let agent = setup.build().await.unwrap();
    assert_eq!(setup.model(ModelRole::Step).unwrap().spec(), "openai:m");
    assert!(agent.tools().specs().iter().any(|spec| spec.name == "llm"));
    assert!(agent.run("Greet me").await.unwrap().reason.unwrap().contains("PAE_TEST_NO_KEY"));
}

#[test]
fn an_error_names_its_line() {
    let error = load("\n[model_options]\ntemprature = 1").err().unwrap().to_string();
    assert!(error.contains("pae.toml, line 3") && error.contains("temprature"), "{error}");
}
