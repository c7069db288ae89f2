//! An engine with the usual parts already in place.

use std::{ops::Deref, sync::Arc};

use pae_core::{
    Journal, Model, ModelRole, Monitor, PlainSteps, Planner, Synthesizer, Tool, ToolOverride,
    run::{Limits, Settings},
};
use pae_exec::{Engine, EngineBuilder, TimeZone};
use pae_llm::{ConfigError, ModelConfig};

/// An [`Engine`] with the built-in tools and, given a model, the stock planners, monitor and synthesizer.
/// All its methods are the engine's. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Agent(Engine);

impl Agent {
    /// Starts on a new agent.
    pub fn builder() -> AgentBuilder {
        AgentBuilder::default()
    }
}

impl Deref for Agent {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl From<Agent> for Engine {
    fn from(agent: Agent) -> Self {
        agent.0
    }
}

/// Builds an [`Agent`]. Errors are kept for [`build`](Self::build).
#[derive(Default)]
#[must_use]
pub struct AgentBuilder {
    pub(crate) engine: EngineBuilder,
    error: Option<BuildError>,
    #[cfg(feature = "planner")]
    pub(crate) stock: crate::stock::Stock,
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    store: Option<std::path::PathBuf>,
}

/// Why an agent could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A model's spec, key or settings are wrong.
    #[error(transparent)]
    Model(#[from] ConfigError),
    /// The store cannot be opened.
    #[error(transparent)]
    Store(#[from] pae_core::JournalError),
    /// The tools or the limits are wrong.
    #[error(transparent)]
    Engine(#[from] pae_exec::BuildError),
}

/// A spec such as `"ollama:qwen3"`, a [`ModelConfig`], or any [`Model`]. `Kind` only tells these apart.
pub trait IntoModel<Kind> {
    /// The model. Nothing is contacted or loaded until its first call.
    fn into_model(self) -> Result<Arc<dyn Model>, ConfigError>;
}

impl<M: Model + 'static> IntoModel<Arc<dyn Model>> for M {
    fn into_model(self) -> Result<Arc<dyn Model>, ConfigError> {
        Ok(Arc::new(self))
    }
}

impl<S: AsRef<str>> IntoModel<String> for S {
    fn into_model(self) -> Result<Arc<dyn Model>, ConfigError> {
        ModelConfig::new(self.as_ref()).connect()
    }
}

impl IntoModel<ModelConfig> for ModelConfig {
    fn into_model(self) -> Result<Arc<dyn Model>, ConfigError> {
        self.connect()
    }
}

macro_rules! as_the_engine {
    ($($name:ident($($arg:ident: $kind:ty),*);)*) => {$(
        #[doc = concat!("See [`EngineBuilder::", stringify!($name), "`].")]
        pub fn $name(mut self, $($arg: $kind),*) -> Self {
            self.engine = self.engine.$name($($arg),*);
            self
        }
    )*};
}

impl AgentBuilder {
    /// The model for every role that has none of its own.
    pub fn model<Kind>(self, model: impl IntoModel<Kind>) -> Self {
        self.with_model(model, EngineBuilder::model)
    }

    /// A model for one role alone.
    pub fn model_for<Kind>(self, role: ModelRole, model: impl IntoModel<Kind>) -> Self {
        self.with_model(model, |engine, model| engine.model_for(role, model))
    }

    fn with_model<Kind>(
        mut self,
        model: impl IntoModel<Kind>,
        set: impl FnOnce(EngineBuilder, Arc<dyn Model>) -> EngineBuilder,
    ) -> Self {
        match model.into_model() {
            Ok(model) => self.engine = set(self.engine, model),
            Err(error) => self.error = self.error.or(Some(error.into())),
        }
        self
    }

    /// Keeps runs in the SQLite file at `path`, so that they survive crashes and other processes can answer them.
    /// With the feature `postgres`, it may also be a `postgres://` URL, which is first contacted when it is used.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub fn store(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.store = Some(path.into());
        self
    }

    as_the_engine! {
        tool(tool: Tool);
        tools(tools: impl IntoIterator<Item = Tool>);
        saved_plan(name: impl Into<String>, plan: pae_core::PlanDraft);
        tool_override(tool: impl Into<String>, changes: ToolOverride);
        allow(tool: impl Into<String>);
        allow_if(tool: impl Into<String>, condition: impl Into<String>);
        planner(planner: impl Planner + 'static);
        named_planner(name: impl Into<String>, planner: impl Planner + 'static);
        subplan_planner(planner: impl Planner + 'static);
        agent_planner(planner: impl Planner + 'static);
        monitor(monitor: impl Monitor + 'static);
        replan_policy(policy: impl Monitor + 'static);
        synthesizer(synthesizer: impl Synthesizer + 'static);
        journal(journal: impl Journal + 'static);
        limits(limits: Limits);
        plain_steps(plain_steps: PlainSteps);
        time_zone(zone: TimeZone);
        instructions(instructions: impl Into<String>);
        settings(change: impl FnOnce(&mut Settings));
        memory(on: bool);
        early_reads(on: bool);
        keep_prompts(on: bool);
    }

    /// Puts the agent together. What you gave it, be it a planner or a tool, takes the place of the stock one.
    pub fn build(self) -> Result<Agent, BuildError> {
        self.error.map_or(Ok(()), Err)?;
        let stock = Engine::builder().tools(pae_tools::builtins());
        #[cfg(feature = "planner")]
        let stock = self.stock.add_to(stock, &self.engine);
        #[cfg(any(feature = "postgres", feature = "sqlite"))]
        let stock = match self.store {
            Some(path) => crate::store::add_to(stock, &path)?,
            None => stock,
        };
        Ok(Agent(self.engine.or(stock).build()?))
    }
}
