//! What planners are told of the results that tools have given before.

use std::sync::{Arc, Mutex};

use pae_core::{Effect, Journal, Proposal, Tool, ToolOverride, ToolSpec};
use pae_exec::{Engine, Job, MemoryJournal};
use serde_json::{Value, json};

use crate::support::{plan, planner};

/// An engine whose planner misspells a field, and the seen results that this planner was last told of.
fn engine(journal: impl Journal + 'static, description: &str) -> (Engine, Arc<Mutex<Value>>) {
    let tool = |name: &str, untrusted| {
        let mut spec = ToolSpec::new(name, description).with_effect(Effect::Read);
        spec.untrusted = untrusted;
        Tool::new(spec, |_, _| async { Ok(json!(r#"[{"sku": "K-1"}]"#)) })
    };
    let told = Arc::new(Mutex::new(Value::Null));
    let tell = told.clone();
    let planner = planner(move |request, _| {
        *tell.lock().unwrap() = json!(request.seen_results);
        let draft = plan(json!({"steps": [{"id": "a", "tool": "stock"}], "output": "${a.result[*].code}"}));
        Box::pin(async { Ok(Proposal::replace(draft)) })
    });
    let tools = [tool("stock", false), tool("web", true), tool("echo", false)];
    (Engine::builder().tools(tools).journal(journal).planner(planner).build().unwrap(), told)
}

async fn learns(journal: impl Journal + Clone + 'static) {
    let (first, told) = engine(journal.clone(), "Lists.");
    let saved = plan(json!([
        {"id": "a", "tool": "stock", "for_each": [1, 2], "params": {"n": "${item}"}},
        {"id": "b", "tool": "web"},
        {"id": "c", "tool": "echo", "params": {"text": "${b.result}"}},
    ]));
    first.run(Job::plan(saved)).await.unwrap();

    let item = json!({"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]});
    let schema = json!({"type": "array", "items": item});
    let report = first.run(Job::goal("g")).await.unwrap();
    assert_eq!(*told.lock().unwrap(), json!({"stock": schema}));
    assert!(
        report.warnings.iter().any(|it| it.contains("earlier results") && it.contains("code")),
        "{report:?}"
    );
    assert_eq!(report.steps[0].attempts, 1, "a warning stops nothing");
    assert_eq!(
        json!(first.seen_results(first.tools()).await.unwrap()),
        json!({"stock": schema, "web": schema})
    );

    let (changed, _) = engine(journal, "Lists in another way.");
    assert!(changed.seen_results(changed.tools()).await.unwrap().is_empty());
    assert!(first.scoped("other").seen_results(first.tools()).await.unwrap().is_empty());
    first.forget().await.unwrap();
    assert!(first.seen_results(first.tools()).await.unwrap().is_empty());
}

#[tokio::test]
async fn results_are_learnt_for_a_scope_and_a_spec_and_only_trusted_ones_are_shown() {
    learns(MemoryJournal::default()).await;
    #[cfg(feature = "sqlite")]
    {
        let folder = tempfile::tempdir().unwrap();
        learns(pae_exec::SqliteJournal::open(folder.path().join("runs.db")).unwrap()).await;
    }
}

#[test]
fn a_configured_schema_is_an_object_or_its_text_and_must_be_valid() {
    let read = |schema: Value| serde_json::from_value::<ToolOverride>(json!({"output_schema": schema}));
    for given in [json!({"type": "array"}), json!(r#"{"type": "array"}"#)] {
        let mut spec = ToolSpec::new("t", "");
        read(given).unwrap().apply(&mut spec);
        assert_eq!(spec.output_schema, Some(json!({"type": "array"})));
    }
    assert!(read(json!("{type")).unwrap_err().to_string().contains("not JSON"));
    assert!(read(json!({"type": "list"})).unwrap_err().to_string().contains("invalid"));
}
