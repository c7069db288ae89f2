//! Tools that keep a log, and scripted planners and models.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::BoxFuture;
use pae_core::{
    BoxError, Context, Effect, Message, Model, ModelError, ModelReply, ModelRequest, ModelRole, PlanDraft,
    PlanRequest, Planner, Proposal, Report, TextSink, Tokens, Tool, ToolError, ToolSpec, async_trait,
};
use pae_exec::{Engine, EngineBuilder};
use serde_json::Value;

/// What the tools were called with, and what became of each call.
#[derive(Clone, Default)]
pub(crate) struct World(Arc<Mutex<Vec<String>>>);

impl World {
    pub(crate) fn note(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub(crate) fn log(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// `read`, `put` and `pay` have the three effects. Each logs its `n`, waits `ms`, and then fails as `fail`
    /// says or gives its parameters back.
    pub(crate) fn builder(&self) -> EngineBuilder {
        let tools = [("read", Effect::Read), ("put", Effect::Idempotent), ("pay", Effect::Write)];
        Engine::builder().tools(tools.map(|(name, effect)| {
            let world = self.clone();
            Tool::new(ToolSpec::new(name, "").with_effect(effect), move |params, _| {
                let world = world.clone();
                async move {
                    world.note(format!("{name} {}", params["n"]));
                    if let Some(ms) = params["ms"].as_u64() {
                        tokio::time::sleep(Duration::from_millis(ms)).await;
                    }
                    match params["fail"].as_str() {
                        Some("panic") => panic!("a scripted panic"),
                        Some("transient") => Err(ToolError::transient("busy")),
                        Some(error) => Err(ToolError::failed(error)),
                        None => Ok(Value::clone(&params)),
                    }
                }
            })
        }))
    }

    pub(crate) fn engine(&self) -> Engine {
        self.builder().build().unwrap()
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

type Reply<'a> = BoxFuture<'a, Result<Proposal, BoxError>>;

pub(crate) struct PlannerFn<F>(F);

pub(crate) fn planner<F>(plan: F) -> PlannerFn<F>
where
    F: Fn(PlanRequest, Context) -> Reply<'static> + Send + Sync,
{
    PlannerFn(plan)
}

#[async_trait]
impl<F: Fn(PlanRequest, Context) -> Reply<'static> + Send + Sync> Planner for PlannerFn<F> {
    async fn plan(&self, request: &PlanRequest, context: &Context) -> Result<Proposal, BoxError> {
        (self.0)(request.clone(), context.clone()).await
    }
}

/// Gives the scripted errors first, and then `"reply N"` to its Nth call. It logs each call.
pub(crate) struct CountingModel {
    pub(crate) world: World,
    pub(crate) errors: Mutex<Vec<ModelError>>,
}

impl CountingModel {
    pub(crate) fn new(world: &World) -> Self {
        Self { world: world.clone(), errors: Mutex::default() }
    }
}

#[async_trait]
impl Model for CountingModel {
    fn name(&self) -> &str {
        "scripted:counting"
    }

    async fn complete(&self, _: &ModelRequest, on_text: TextSink<'_>) -> Result<ModelReply, ModelError> {
        self.world.note("model");
        if let Some(error) = self.errors.lock().unwrap().pop() {
            return Err(error);
        }
        let count = self.world.log().iter().filter(|line| *line == "model").count();
        let mut reply = ModelReply::from_text(format!("reply {count}"));
        reply.tokens = Tokens::new(10, 2);
        on_text(&reply.text);
        Ok(reply)
    }
}

/// `ask`: puts its `n` to the model, waits `ms`, and gives the reply.
pub(crate) fn ask_tool(world: &World) -> Tool {
    let world = world.clone();
    Tool::new(ToolSpec::new("ask", "").with_effect(Effect::Read), move |params, context| {
        let world = world.clone();
        async move {
            let request = ModelRequest::new(ModelRole::Step, vec![Message::User(params["n"].to_string())]);
            let reply = context.complete(&request).await?;
            world.note("asked");
            tokio::time::sleep(Duration::from_millis(params["ms"].as_u64().unwrap_or(0))).await;
            Ok(reply.text.into())
        }
    })
}
