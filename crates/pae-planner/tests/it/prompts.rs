use futures::executor::block_on;
use pae_core::{Findings, Synthesizer};
use pae_planner::{ModelSynthesizer, Prompts};

use crate::support::Script;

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
