//! From a configuration to an agent, starting only what is needed.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use pae::{
    Agent, AgentBuilder, BuildError, ConfigError, Model, ModelConfig, ModelError, ModelErrorKind, ModelReply,
    ModelRequest, ModelRole, PlanDraft, StepReport, TextSink, Tool, async_trait, tools::Loaded,
};
use serde::{Deserialize, Serialize};

use crate::{Config, Error, ModelChoice, plans};

/// The tools that exist only with a model, and the role that each needs.
const MODEL_TOOLS: [(&str, ModelRole); 3] =
    [("llm", ModelRole::Step), ("agent", ModelRole::Planner), ("subplan", ModelRole::Planner)];
const ASK_USER: &str = "ask_user";

/// What an agent will do with the configured models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelUse {
    /// They are never called, and plans do not name their tools.
    Unused,
    /// They are never called, but their tools are listed and checked against.
    Listed,
    /// They would write the answer, but the run can do without one.
    Optional,
    /// They will be called.
    Required,
}

impl ModelUse {
    /// What running `plan` as written takes.
    pub fn of(plan: &PlanDraft) -> Self {
        if tools_of(plan).any(|tool| tool.is_none_or(|tool| role_of(tool).is_some())) {
            Self::Required
        } else if plan.output.is_none() {
            Self::Optional
        } else {
            Self::Unused
        }
    }
}

/// A configuration, and the choices that decide which of its tools and models are started.
pub struct Setup {
    /// What to build.
    pub config: Config,
    /// What the models are needed for.
    pub model_use: ModelUse,
    /// The SQLite file for runs, or with pae's feature `postgres` a `postgres://` URL. Without one, they are kept in memory.
    pub store: Option<PathBuf>,
    /// Show the planner similar past runs.
    pub memory: bool,
    /// What had to be left out of the agent, and why. Building adds to it.
    pub warnings: Vec<String>,
    models: Vec<(Option<ModelRole>, ModelConfig)>,
    /// The only tools that will be named, if that is known.
    wanted: Option<BTreeSet<String>>,
    /// What each group of tools left out.
    loaded: Vec<Loaded>,
}

impl Config {
    /// Starts every configured tool, and gives a builder to which a store and further tools can be added.
    pub async fn builder(self) -> Result<AgentBuilder, Error> {
        let strategy = self.strategy;
        Ok(Setup::new(self, &ModelChoice::default()).builder().await?.strategy(strategy))
    }
}

impl Setup {
    /// Every tool, the models, and no store. Each job chooses its own strategy.
    pub fn new(config: Config, choice: &ModelChoice) -> Self {
        let (models, memory, warnings) = (config.models(choice), config.memory, Vec::new());
        Self {
            config,
            models,
            model_use: ModelUse::Required,
            wanted: None,
            loaded: Vec::new(),
            store: None,
            memory,
            warnings,
        }
    }

    /// Leaves out the groups of configured tools that are not needed to supply `tools`.
    pub fn want_only<'n>(&mut self, tools: impl Iterator<Item = &'n str>) {
        let tools = tools.filter(|tool| *tool != StepReport::GROUP);
        self.wanted = Some(tools.collect::<BTreeSet<_>>().into_iter().map(String::from).collect());
    }

    /// Starts only what `plan` needs to run as written, and the tools named in `also`. If one of its steps lets a model
    /// choose tools, that is everything.
    pub fn want_plan(&mut self, plan: &PlanDraft, also: &[String]) {
        let chooses_none = |tool: &&str| role_of(tool) != Some(ModelRole::Planner);
        let named: Option<Vec<_>> = tools_of(plan).map(|tool| tool.filter(chooses_none)).collect();
        if let Some(named) = named {
            self.want_only(named.into_iter().chain(also.iter().map(String::as_str)));
        }
    }

    /// Whether `tool`, which the agent that was built lacks, may belong to a server that is not running.
    pub fn is_left_out(&self, tool: &str) -> bool {
        self.loaded.iter().any(|loaded| loaded.is_left_out(tool))
    }

    /// The models of all roles.
    pub fn models(&self) -> impl Iterator<Item = &ModelConfig> {
        self.models.iter().map(|(_, model)| model)
    }

    /// The model that serves `role`.
    pub fn model(&self, role: ModelRole) -> Option<&ModelConfig> {
        let of = |wanted| self.models.iter().find(|(role, _)| *role == wanted).map(|(_, model)| model);
        of(Some(role)).or_else(|| of(None))
    }

    /// Starts the tools and opens the store. No model is contacted or loaded.
    pub async fn build(&mut self) -> Result<Agent, Error> {
        self.builder().await?.build().map_err(|error| match error {
            BuildError::Engine(_) => self.config.refuse(error),
            _ => Error::new(error),
        })
    }

    /// Like [`build`](Self::build), but leaves the builder open for additions.
    pub async fn builder(&mut self) -> Result<AgentBuilder, Error> {
        let plans = self.wanted_plans()?;
        let builder = self.builder_without_tools()?;
        self.add_tools(builder, plans).await
    }

    /// Like [`builder`](Self::builder), with none of the configured tools, as a replay needs none.
    pub fn builder_without_tools(&mut self) -> Result<AgentBuilder, Error> {
        let builder = Agent::builder()
            .limits(self.config.limits)
            .plain_steps(self.config.plain_steps)
            .time_zone(self.config.timezone.clone())
            .instructions(&self.config.instructions)
            .replan_policy(self.config.replan_policy)
            .early_reads(self.config.early_reads.unwrap_or(true))
            .prompts(self.config.prompts()?)
            .keep_prompts(self.config.keep_prompts.unwrap_or(true))
            .memory(self.memory);
        let builder = self.config.planner.into_iter().fold(builder, AgentBuilder::planner_kind);
        let builder = self.store.iter().fold(builder, AgentBuilder::store);
        self.add_models(builder)
    }

    fn add_models(&mut self, mut builder: AgentBuilder) -> Result<AgentBuilder, Error> {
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
                (Err(error), ModelUse::Listed) if is_lacking(&error) => Arc::new(Unavailable(error)),
                (Err(error), ModelUse::Optional) if is_lacking(&error) => {
                    self.warnings.push(format!("no answer will be written: {error}"));
                    self.models.clear();
                    break;
                }
                (Err(error), _) => return Err(Error::new(error)),
            };
            builder = match role {
                Some(role) => builder.model_for(role, model),
                None => builder.model(model),
            };
        }
        Ok(builder)
    }

    /// The saved plans that may be called. What they call is wanted too.
    fn wanted_plans(&mut self) -> Result<BTreeMap<String, PlanDraft>, Error> {
        let mut all = self.config.plan_tools()?;
        let Some(names) = &mut self.wanted else { return Ok(all) };
        let mut wanted = BTreeMap::new();
        while let Some((name, plan)) = names.iter().find_map(|name| all.remove_entry(name)) {
            names.remove(&name);
            names.extend(plan.all_steps().filter_map(|step| step.tool.clone()));
            wanted.insert(name, plan);
        }
        names.retain(|name| !wanted.contains_key(name));
        if self.model_use != ModelUse::Listed
            && wanted.values().any(|plan| ModelUse::of(plan) == ModelUse::Required)
        {
            (self.model_use, self.wanted) = (ModelUse::Required, None);
        }
        Ok(wanted)
    }

    async fn add_tools(
        &mut self,
        mut builder: AgentBuilder,
        plans: BTreeMap<String, PlanDraft>,
    ) -> Result<AgentBuilder, Error> {
        let (builtins, mut tools) = (pae::tools::builtins(), Vec::new());
        let has = |tools: &[Tool], name: &str| {
            name == ASK_USER || builtins.iter().chain(tools).any(|tool| tool.spec().name == name)
        };
        let mut skipped_group = false;
        for group in self.config.tool_groups() {
            let mut missing = self.wanted.clone();
            missing
                .iter_mut()
                .for_each(|names| names.retain(|name| !has(&tools, name) && role_of(name).is_none()));
            if missing.as_ref().is_some_and(BTreeSet::is_empty) {
                skipped_group = true;
                continue;
            }
            let loaded = group.load(self.config.base(), &data_dir()?, missing.as_ref()).await;
            let mut loaded = loaded.map_err(|error| self.config.refuse(error))?;
            tools.append(&mut loaded.tools);
            self.warnings.append(&mut loaded.warnings);
            self.loaded.push(loaded);
        }
        // The engine refuses the name of a tool that it does not have, which is right only for a misspelt one.
        let is_absent_today = |name: &str| match role_of(name) {
            Some(role) => self.model(role).is_none() || (name != "llm" && self.config.limits.depth == 0),
            None => !has(&tools, name) && (skipped_group || self.is_left_out(name)),
        };
        for (name, changes) in self.config.tools.iter().filter(|(name, _)| !is_absent_today(name)) {
            builder = builder.tool_override(name, changes.clone());
        }
        let (usable, warnings) = plans::without_absent_tools(plans, is_absent_today);
        builder = usable.into_iter().fold(builder, |builder, (name, plan)| builder.saved_plan(name, plan));
        self.warnings.extend(warnings);
        Ok(builder.tools(tools))
    }
}

/// The tool of each step that is no group. A step with only a description has none.
fn tools_of(plan: &PlanDraft) -> impl Iterator<Item = Option<&str>> {
    plan.all_steps().filter(|step| step.steps.is_none()).map(|step| step.tool.as_deref())
}

fn role_of(tool: &str) -> Option<ModelRole> {
    MODEL_TOOLS.iter().find(|(name, _)| *name == tool).map(|(_, role)| *role)
}

/// The model is named well, but cannot be had on this machine today.
fn is_lacking(error: &ConfigError) -> bool {
    matches!(
        error,
        ConfigError::MissingKey { .. }
            | ConfigError::NotAVariable { .. }
            | ConfigError::MalformedKey { .. }
            | ConfigError::NoSuchModel { .. }
            | ConfigError::LocalDisabled
    )
}

/// Stands in for a model that cannot be had, so that the tools which need a model can be listed.
struct Unavailable(ConfigError);

#[async_trait]
impl Model for Unavailable {
    fn name(&self) -> &str {
        "unavailable"
    }

    async fn complete(&self, _: &ModelRequest, _: TextSink<'_>) -> Result<ModelReply, ModelError> {
        Err(ModelError::new(ModelErrorKind::Invalid, &self.0))
    }

    fn has_price(&self) -> bool {
        true
    }
}

/// Where runs, indexes and imported data are kept: `PAE_DATA_DIR`, or `pae` in the user's data folder.
pub fn data_dir() -> Result<PathBuf, Error> {
    let given = std::env::var_os("PAE_DATA_DIR").filter(|folder| !folder.is_empty());
    let folder = given.map(PathBuf::from).or_else(|| Some(dirs::data_local_dir()?.join("pae")));
    folder.ok_or_else(|| Error::new("this user has no data folder: set PAE_DATA_DIR"))
}
