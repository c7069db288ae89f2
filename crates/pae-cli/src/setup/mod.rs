//! From flags and configuration to an agent, starting only what the command needs.

mod download;
mod notes;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use pae::{
    Agent, AgentBuilder, BuildError, ConfigError, ModelConfig, ModelRole, PlanDraft, ScriptedModel, Tool,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::notes::Notes;
use crate::{
    args::Common,
    config::{Config, ModelChoice},
    exit::Failure,
    output,
};

/// The tools that exist only with a model, and the role that each needs.
const MODEL_TOOLS: [(&str, ModelRole); 3] =
    [("llm", ModelRole::Step), ("agent", ModelRole::Planner), ("subplan", ModelRole::Planner)];
const ASK_USER: &str = "ask_user";
const NO_STORE: &str = ":memory:";

type Models = Vec<(Option<ModelRole>, ModelConfig)>;

/// What a command does with the configured models.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ModelUse {
    /// They are never called, and plans do not name their tools.
    Unused,
    /// They are never called, but their tools are listed and checked against.
    Listed,
    /// They would write the answer, but the run can do without one.
    Optional,
    Required,
}

impl ModelUse {
    /// What running `plan` as written takes.
    pub(crate) fn of(plan: &PlanDraft) -> Self {
        let calls_model = |tool: Option<&str>| tool.is_none_or(|tool| role_of(tool).is_some());
        if plan.steps.iter().any(|step| calls_model(step.tool.as_deref())) {
            Self::Required
        } else if plan.output.is_none() {
            Self::Optional
        } else {
            Self::Unused
        }
    }
}

/// The makings of an agent.
pub(crate) struct Setup<'a> {
    common: &'a Common,
    pub(crate) config: Config,
    models: Models,
    pub(crate) model_use: ModelUse,
    /// The only tools that will be named, if that is known.
    wanted: Option<BTreeSet<String>>,
    pub(crate) store: Option<PathBuf>,
    pub(crate) memory: bool,
}

impl<'a> Setup<'a> {
    /// Every tool, the models, and no store.
    pub(crate) fn new(common: &'a Common, config: Config, choice: &ModelChoice) -> Self {
        let (models, memory) = (config.models(choice), config.memory);
        Self { common, config, models, model_use: ModelUse::Required, wanted: None, store: None, memory }
    }

    /// Leaves out the groups of configured tools that are not needed to supply `tools`.
    pub(crate) fn want_only<'n>(&mut self, tools: impl Iterator<Item = &'n str>) {
        self.wanted = Some(tools.collect::<BTreeSet<_>>().into_iter().map(String::from).collect());
    }

    pub(crate) fn has_model(&self) -> bool {
        !self.models.is_empty()
    }

    pub(crate) fn model(&self, role: ModelRole) -> Option<&ModelConfig> {
        let of = |wanted| self.models.iter().find(|(role, _)| *role == wanted).map(|(_, model)| model);
        of(Some(role)).or_else(|| of(None))
    }

    pub(crate) fn require_model(&self, role: ModelRole, purpose: &str) -> Result<(), Failure> {
        self.model(role).map(drop).ok_or_else(|| {
            Failure::refused(format!("{purpose} needs a model, and none is named")).advise(
                "Give --model, set PAE_MODEL, or set `model` in pae.toml: `openai:gpt-5-mini`, say, or \
                 `local:HuggingFaceTB/SmolLM2-1.7B-Instruct`, which needs no key.",
            )
        })
    }

    /// Starts the tools and opens the store. No model is contacted or loaded.
    pub(crate) async fn build(&mut self) -> Result<Agent, Failure> {
        let builder = Agent::builder()
            .limits(self.config.limits)
            .plain_steps(self.config.plain_steps)
            .replan_policy(self.config.replan_policy)
            .early_reads(self.config.early_reads.unwrap_or(true))
            .prompts(self.config.prompts()?)
            .memory(self.memory);
        let builder = self.config.planner.into_iter().fold(builder, AgentBuilder::planner_kind);
        let builder = self.add_models(builder)?;
        let builder = self.add_tools(builder).await?;
        match self.store.iter().fold(builder, AgentBuilder::store).build() {
            Ok(agent) => Ok(agent),
            Err(error @ BuildError::Engine(_)) => Err(self.config.refuse(error)),
            Err(error) => Err(Failure::refused(error)),
        }
    }

    /// Downloads and quantises `local:` models, so that this does not count against a run's time.
    pub(crate) async fn prepare_models(&self) -> Result<(), Failure> {
        for (_, model) in &self.models {
            download::prepare(model, self.common.quiet).await?;
        }
        Ok(())
    }

    pub(crate) fn has_local_model(&self) -> bool {
        self.models.iter().any(|(_, model)| model.spec().starts_with("local:"))
    }

    fn add_models(&mut self, mut builder: AgentBuilder) -> Result<AgentBuilder, Failure> {
        match self.model_use {
            ModelUse::Unused => self.models.clear(),
            ModelUse::Optional => {
                let model = self.model(ModelRole::Synthesizer).cloned();
                self.models = model.map(|model| (Some(ModelRole::Synthesizer), model)).into_iter().collect();
            }
            ModelUse::Listed | ModelUse::Required => {}
        }
        for (role, config) in self.models.clone() {
            let model = match (config.connect(), self.model_use) {
                (Ok(model), _) => model,
                // Its place is held so that its tools exist. It is never called.
                (Err(error), ModelUse::Listed) if is_lacking(&error) => {
                    std::sync::Arc::new(ScriptedModel::new())
                }
                (Err(error), ModelUse::Optional) if is_lacking(&error) => {
                    output::note(format_args!("warning: no answer will be written: {error}"));
                    self.models.clear();
                    break;
                }
                (Err(error), _) => return Err(Failure::refused(error)),
            };
            builder = match role {
                Some(role) => builder.model_for(role, model),
                None => builder.model(model),
            };
        }
        Ok(builder)
    }

    async fn add_tools(&self, mut builder: AgentBuilder) -> Result<AgentBuilder, Failure> {
        let (builtins, mut tools) = (pae::tools::builtins(), Vec::new());
        let has = |tools: &[Tool], name: &str| {
            name == ASK_USER || builtins.iter().chain(tools).any(|tool| tool.spec().name == name)
        };
        let mut left_out = false;
        for group in self.config.tool_groups() {
            left_out = self.wanted.as_ref().is_some_and(|names| names.iter().all(|name| has(&tools, name)));
            if !left_out {
                let started = group.tools(self.config.base(), &data_dir()?).await;
                tools.extend(started.map_err(|error| self.config.refuse(error))?);
            }
        }
        for (name, changes) in &self.config.tools {
            // The engine refuses changes to a tool that it does not have, which is right only for a misspelt name.
            let absent_today = match role_of(name) {
                Some(role) => self.model(role).is_none() || (name != "llm" && self.config.limits.depth == 0),
                None => left_out && !has(&tools, name),
            };
            if !absent_today {
                builder = builder.tool_override(name, changes.clone());
            }
        }
        Ok(builder.tools(tools))
    }
}

fn role_of(tool: &str) -> Option<ModelRole> {
    MODEL_TOOLS.iter().find(|(name, _)| *name == tool).map(|(_, role)| *role)
}

/// The model is named well, but cannot be had on this machine today.
fn is_lacking(error: &ConfigError) -> bool {
    matches!(
        error,
        ConfigError::MissingKey { .. }
            | ConfigError::MalformedKey { .. }
            | ConfigError::NoSuchModel { .. }
            | ConfigError::LocalDisabled
    )
}

/// An environment variable, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn data_dir() -> Result<PathBuf, Failure> {
    let given = std::env::var_os("PAE_DATA_DIR").filter(|folder| !folder.is_empty());
    let folder = given.map(PathBuf::from).or_else(|| Some(dirs::data_local_dir()?.join("pae")));
    folder.ok_or_else(|| Failure::refused("this user has no data folder: set PAE_DATA_DIR"))
}

impl Common {
    /// The file that runs are kept in; `None` if they are not kept.
    pub(crate) fn store_file(&self) -> Result<Option<PathBuf>, Failure> {
        match &self.store {
            Some(path) => Ok((!self.keeps_nothing()).then(|| path.clone())),
            None => Ok(Some(data_dir()?.join("runs.db"))),
        }
    }

    /// Like [`store_file`](Self::store_file), for commands that must not create one.
    pub(crate) fn existing_store(&self) -> Result<Option<PathBuf>, Failure> {
        // Any answer but a plain "no" is for the store to explain.
        Ok(self.store_file()?.filter(|path| path.try_exists().unwrap_or(true)))
    }

    pub(crate) fn keeps_nothing(&self) -> bool {
        self.store.as_deref() == Some(Path::new(NO_STORE))
    }

    pub(crate) fn scoped(&self, agent: &Agent) -> pae::Engine {
        agent.scoped(self.scope.as_deref().unwrap_or_default())
    }
}
