//! Tools that keep a log.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use pae_core::{Effect, PlanDraft, Report, Tool, ToolError, ToolSpec};
use pae_exec::{Engine, EngineBuilder};
use serde_json::Value;

/// What the tools were called with.
#[derive(Clone, Default)]
pub(crate) struct World(Arc<Mutex<Vec<String>>>);

impl World {
    pub(crate) fn log(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// `read`, `put` and `pay` have the three effects. Each logs its `n`, waits `ms`, and then fails with `fail` or
    /// gives its parameters back.
    pub(crate) fn builder(&self) -> EngineBuilder {
        let tools = [("read", Effect::Read), ("put", Effect::Idempotent), ("pay", Effect::Write)];
        Engine::builder().tools(tools.map(|(name, effect)| {
            let world = self.clone();
            Tool::new(ToolSpec::new(name, "").with_effect(effect), move |params, _| {
                let world = world.clone();
                async move {
                    world.0.lock().unwrap().push(format!("{name} {}", params["n"]));
                    tokio::time::sleep(Duration::from_millis(params["ms"].as_u64().unwrap_or(0))).await;
                    params["fail"]
                        .as_str()
                        .map_or(Ok(Value::clone(&params)), |why| Err(ToolError::failed(why)))
                }
            })
        }))
    }

    pub(crate) async fn until_logged(&self, line: &str) {
        while !self.log().iter().any(|logged| logged == line) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

pub(crate) fn plan(json: Value) -> PlanDraft {
    PlanDraft::from_value(json).unwrap()
}

/// `"a completed, b failed"`
pub(crate) fn statuses(report: &Report) -> String {
    report.steps.iter().map(|step| format!("{} {}", step.id, step.status)).collect::<Vec<_>>().join(", ")
}
