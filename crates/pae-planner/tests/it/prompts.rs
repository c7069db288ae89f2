use futures::executor::block_on;
use pae_core::{Findings, ModelReply, Monitor, Observation, Planner, RunKind, Synthesizer};
use pae_planner::{
    GuidedPlanner, ModelMonitor, ModelSynthesizer, Prompts, ReactPlanner, WholePlanner, llm_tool,
};
use serde_json::json;

use crate::support::{Script, read, request};

fn answer_with(template: &str) -> Result<String, String> {
    let prompts = Prompts::default().with("answer", template).map_err(|e| e.to_string())?;
    let (script, mut findings) = (Script::texts(["ok"]), Findings::default());
    findings.goal = "<b> & {{goal}}".into();
    block_on(ModelSynthesizer::new(prompts).answer(&findings, &script.context()))
        .map_err(|e| e.to_string())?;
    Ok(script.prompt(0))
}

#[test]
fn a_replaced_prompt_is_used_and_values_stay_text() {
    assert_eq!(answer_with("Say: {{goal}}").unwrap(), "Say: <b> & {{goal}}");
}

#[test]
fn a_bad_replacement_names_its_fault() {
    assert!(answer_with("{{#if goal}}").unwrap_err().starts_with("prompt `answer` cannot be used"));
    assert!(answer_with("{{gaol}}").unwrap_err().contains("it uses `gaol`, but its variables are goal, "));
    assert!(answer_with("{{~> answer}}").unwrap_err().contains("partials"));
    assert!(
        Prompts::default().with("anser", "").unwrap_err().to_string().contains("the prompts are answer, ")
    );
}

#[test]
fn every_built_in_prompt_is_a_valid_replacement() {
    for name in Prompts::names() {
        Prompts::default().with(name, Prompts::default().source(name).unwrap()).unwrap();
    }
}

#[test]
fn every_prompt_has_the_date_and_the_instructions() {
    let script = Script::from_fn(|_, _| ModelReply::from_text("{}"));
    let now = "2026-03-31T09:30:00+02:00".parse().unwrap();
    let context = script.context().with_run_goal("the root goal", Some(now)).with_instructions("Use euros.");
    let mut child = request("g", [read("t", "", json!({}), json!({}))]);
    child.kind = RunKind::Subplan;
    let replaced = Prompts::default().with("answer", "{{goal}}").unwrap();
    block_on(async {
        WholePlanner::default().plan(&child, &context).await.unwrap();
        ReactPlanner::default().plan(&child, &context).await.unwrap();
        GuidedPlanner::default().plan(&child, &context).await.unwrap();
        ModelSynthesizer::new(replaced).answer(&Findings::default(), &context).await.unwrap();
        ModelMonitor::default().judge(&Observation::default(), &context).await.unwrap();
        llm_tool(Prompts::default()).call(json!({"task": "t"}), context.clone()).await.unwrap();
    });
    for call in 0..6 {
        let prompt = script.prompt(call);
        assert!(
            prompt.contains("Tuesday, 2026-03-31T09:30:00+02:00") && prompt.contains("Use euros."),
            "{prompt}"
        );
        assert_eq!(prompt.contains("the root goal"), call < 2);
    }
}
