//! Text that a tool gives beside its result.

use futures::FutureExt;
use pae_core::{Effect, Proposal, Tool, ToolSpec};
use pae_exec::{Engine, Job};
use serde_json::json;

use crate::support::{plan, planner};

#[tokio::test(start_paused = true)]
async fn a_note_is_stored_and_shown_to_model_steps_also_after_an_early_read() {
    let memo = Tool::new(ToolSpec::new("memo", "").with_effect(Effect::Read), |params, context| async move {
        context.note(format!("memo {}", params["n"]));
        Ok(json!({"file": "memo.txt"}))
    });
    let model_step =
        Tool::new(ToolSpec::new("ask", "").with_effect(Effect::Read), |params, context| async move {
            let shown: Vec<_> =
                context.materials().iter().map(|material| material.outcome.clone().unwrap()).collect();
            Ok(json!([params["about"], shown]))
        });
    let steps = plan(json!([
        {"id": "one", "tool": "memo", "params": {"n": 1}},
        {"id": "many", "tool": "memo", "for_each": [2], "params": {"n": "${item}"}},
        {"id": "ask", "tool": "ask", "params": {"about": ["${one.result}", "${many.result[0].file}"]}},
    ]));
    let script = planner(move |_, context| {
        context.preview_step(steps.steps[0].clone());
        let proposal = Proposal::replace(steps.clone());
        tokio::time::sleep(std::time::Duration::from_secs(1)).map(|()| Ok(proposal)).boxed()
    });
    let tools = [memo, model_step.configure(|spec| spec.uses_model = true)];
    let engine = Engine::builder().tools(tools).planner(script).build().unwrap();
    let id = engine.run(Job::goal("go")).await.unwrap().run_id;

    let report = engine.report(id).await.unwrap();
    assert_eq!(report.step("one").unwrap().note.as_deref(), Some("memo 1"));
    let shown = json!([[{"file": "memo.txt"}, "memo.txt"], ["memo 1", {"many[0]": "memo 2"}]]);
    assert_eq!(*report.step("ask").unwrap().result, shown);
}
