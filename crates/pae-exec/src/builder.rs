//! Putting an engine together.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use pae_core::{
    Approval, Catalog, Context, Journal, Model, ModelProfile, ModelRole, Monitor, PlainSteps, PlanDraft,
    Planner, ReplanPolicy, Synthesizer, Tool, ToolOverride, ToolSpec,
    run::{Environment, Limits, Settings},
};

use crate::{
    BuildError, Engine, JsonPathResolver, MemoryJournal, Services, TimeZone,
    services::{Advisers, Models},
    shared::Shared,
};

/// Builds an [`Engine`]. With nothing but tools, it runs saved plans and keeps them in memory.
#[derive(Default)]
#[must_use]
pub struct EngineBuilder {
    tools: Vec<Tool>,
    saved_plans: Vec<(String, PlanDraft)>,
    overrides: Vec<(String, ToolOverride)>,
    models: Models,
    planner: Option<Arc<dyn Planner>>,
    named_planners: BTreeMap<String, Arc<dyn Planner>>,
    subplan_planner: Option<Arc<dyn Planner>>,
    agent_planner: Option<Arc<dyn Planner>>,
    monitor: Option<Arc<dyn Monitor>>,
    replan_policy: Option<Arc<dyn Monitor>>,
    synthesizer: Option<Arc<dyn Synthesizer>>,
    journal: Option<Arc<dyn Journal>>,
    limits: Limits,
    plain_steps: PlainSteps,
    time_zone: TimeZone,
    instructions: String,
    settings: Settings,
    memory: bool,
    no_early_reads: bool,
}

impl EngineBuilder {
    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Offers a plan as a tool. Its inputs are the parameters, its goal is the description, and each of its steps keeps
    /// its own effect and approval. It may call other saved plans, but not itself.
    pub fn saved_plan(mut self, name: impl Into<String>, plan: PlanDraft) -> Self {
        self.saved_plans.push((name.into(), plan));
        self
    }

    /// Changes the spec of the tool with this name.
    pub fn tool_override(mut self, tool: impl Into<String>, changes: ToolOverride) -> Self {
        self.overrides.push((tool.into(), changes));
        self
    }

    /// [Allows](Approval::Allow) a tool in every run.
    pub fn allow(self, tool: impl Into<String>) -> Self {
        let mut changes = ToolOverride::default();
        changes.approval = Some(Approval::Allow);
        self.tool_override(tool, changes)
    }

    /// Allows the calls of a tool that meet a [condition](ToolSpec::allow_if), such as `${params.amount} < 200`.
    pub fn allow_if(self, tool: impl Into<String>, condition: impl Into<String>) -> Self {
        let mut changes = ToolOverride::default();
        changes.allow_if = Some(condition.into());
        self.tool_override(tool, changes)
    }

    /// The model that planners, monitors, synthesizers and tools reach through their context.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.models.general = Some(Arc::new(model));
        self
    }

    /// A model for one role alone.
    pub fn model_for(mut self, role: ModelRole, model: impl Model + 'static) -> Self {
        self.models.by_role.insert(role, Arc::new(model));
        self
    }

    /// The planner of every run whose [settings](Settings::planner) name no other.
    pub fn planner(mut self, planner: impl Planner + 'static) -> Self {
        self.planner = Some(Arc::new(planner));
        self
    }

    /// A planner that a run's [settings](Settings::planner) can name.
    pub fn named_planner(mut self, name: impl Into<String>, planner: impl Planner + 'static) -> Self {
        self.named_planners.insert(name.into(), Arc::new(planner));
        self
    }

    /// Offers `subplan` steps, planned by this planner.
    pub fn subplan_planner(mut self, planner: impl Planner + 'static) -> Self {
        self.subplan_planner = Some(Arc::new(planner));
        self
    }

    /// Offers `agent` steps, planned by this planner.
    pub fn agent_planner(mut self, planner: impl Planner + 'static) -> Self {
        self.agent_planner = Some(Arc::new(planner));
        self
    }

    /// The monitor for the checkpoints of adaptive runs and for evaluations. By default, the re-plan policy.
    pub fn monitor(mut self, monitor: impl Monitor + 'static) -> Self {
        self.monitor = Some(Arc::new(monitor));
        self
    }

    /// The monitor that says which failures call for a new plan. By default, [`ReplanPolicy::AnyFailure`].
    pub fn replan_policy(mut self, policy: impl Monitor + 'static) -> Self {
        self.replan_policy = Some(Arc::new(policy));
        self
    }

    /// What writes the answer of a plan that has no `output`. Without one, such a run's answer is null.
    pub fn synthesizer(mut self, synthesizer: impl Synthesizer + 'static) -> Self {
        self.synthesizer = Some(Arc::new(synthesizer));
        self
    }

    /// Where runs are kept. By default, a [`MemoryJournal`].
    pub fn journal(mut self, journal: impl Journal + 'static) -> Self {
        self.journal = Some(Arc::new(journal));
        self
    }

    /// The budgets of each run.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// What a step with only a description becomes.
    pub fn plain_steps(mut self, plain_steps: PlainSteps) -> Self {
        self.plain_steps = plain_steps;
        self
    }

    /// The zone of `${run.today}`, `${run.now}` and the time in prompts. By default, the machine's.
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.time_zone = zone;
        self
    }

    /// Standing instructions for every planner and answer, such as "Amounts are in euros."
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = instructions.into();
        self
    }

    /// Changes the settings that new runs start with.
    pub fn settings(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Remembers how runs went, and shows the planner similar ones from the same scope. Off by default.
    pub fn memory(mut self, on: bool) -> Self {
        self.memory = on;
        self
    }

    /// Starts `read` steps while the planner is still writing the first plan. On by default.
    pub fn early_reads(mut self, on: bool) -> Self {
        self.no_early_reads = !on;
        self
    }

    /// Keeps the prompt of each model call in the run's journal. On by default.
    pub fn keep_prompts(mut self, on: bool) -> Self {
        self.models.omit_prompts = !on;
        self
    }

    /// The profile of the model that `role` would use, if there is one.
    pub fn model_profile(&self, role: ModelRole) -> Option<ModelProfile> {
        self.models.get(role).map(|model| model.profile())
    }

    /// Takes from `stock` the tools, planners, monitors, synthesizer and journal that this builder lacks.
    pub fn or(mut self, mut stock: Self) -> Self {
        stock.tools.retain(|tool| !self.has_tool(&tool.spec().name));
        self.tools.extend(stock.tools);
        stock.named_planners.extend(self.named_planners);
        Self {
            named_planners: stock.named_planners,
            planner: self.planner.or(stock.planner),
            subplan_planner: self.subplan_planner.or(stock.subplan_planner),
            agent_planner: self.agent_planner.or(stock.agent_planner),
            monitor: self.monitor.or(stock.monitor),
            replan_policy: self.replan_policy.or(stock.replan_policy),
            synthesizer: self.synthesizer.or(stock.synthesizer),
            journal: self.journal.or(stock.journal),
            ..self
        }
    }

    fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.spec().name == name)
    }

    /// Checks the tools and settings. It does no I/O, and needs no runtime.
    pub fn build(self) -> Result<Engine, BuildError> {
        if self.limits.concurrency == 0 {
            return Err(BuildError::Setting("`limits.concurrency` must be at least 1".into()));
        }
        if let Some(model) = self.limits.cost_usd.and_then(|_| self.models.unpriced()) {
            return Err(BuildError::Setting(format!(
                "`limits.cost_usd` is set, but the price of `{}` is unknown: give the model a `price`",
                model.name()
            )));
        }
        let mut specs: Vec<ToolSpec> = self.tools.iter().map(|tool| tool.spec().clone()).collect();
        let step_kinds = [
            (true, ToolSpec::ask_user()),
            (self.subplan_planner.is_some() && self.limits.depth > 0, ToolSpec::subplan()),
            (self.agent_planner.is_some() && self.limits.depth > 0, ToolSpec::agent()),
        ];
        for (offered, kind) in step_kinds {
            if self.has_tool(&kind.name) {
                return Err(BuildError::Setting(format!(
                    "`{}` is a kind of step; give your tool another name",
                    kind.name
                )));
            }
            specs.extend(offered.then_some(kind));
        }
        for (name, changes) in &self.overrides {
            if self.saved_plans.iter().any(|(plan, _)| plan == name) {
                return Err(BuildError::Setting(format!(
                    "`{name}` is a saved plan; give settings for the tools that it calls"
                )));
            }
            apply_override(&mut specs, name, changes)?;
        }
        add_saved_plans(&mut specs, self.saved_plans, self.plain_steps)?;

        let mut env = Environment::new(Catalog::new(specs)?, Arc::new(JsonPathResolver::default()));
        (env.limits, env.plain_steps) = (self.limits, self.plain_steps);
        env.has_planner = self.planner.is_some() || !self.named_planners.is_empty();
        env.has_synthesizer = self.synthesizer.is_some();
        let replan_policy = self.replan_policy.unwrap_or_else(|| Arc::new(ReplanPolicy::default()));
        let advisers = Advisers {
            planner: self.planner,
            named_planners: self.named_planners,
            subplan_planner: self.subplan_planner,
            agent_planner: self.agent_planner,
            monitor: self.monitor.unwrap_or_else(|| replan_policy.clone()),
            replan_policy,
            synthesizer: self.synthesizer,
        };
        let tools: HashMap<_, _, _> =
            self.tools.into_iter().map(|tool| (tool.spec().name.clone(), tool)).collect();
        let mut services = Services::new(env, self.settings, tools, self.models, advisers);
        services.time_zone = self.time_zone;
        let journal = self.journal.unwrap_or_else(|| Arc::new(MemoryJournal::default()));
        Ok(Engine::new(
            Shared::new(services, journal, self.memory, !self.no_early_reads),
            Context::default().with_instructions(self.instructions),
        ))
    }
}

/// Each plan is added after those that it calls, so plans that call each other are refused for naming unknown tools.
fn add_saved_plans(
    specs: &mut Vec<ToolSpec>,
    mut plans: Vec<(String, PlanDraft)>,
    plain_steps: PlainSteps,
) -> Result<(), BuildError> {
    while !plans.is_empty() {
        let is_left = |tool: &str| plans.iter().any(|(name, _)| name == tool);
        let calls_one_left =
            |plan: &PlanDraft| plan.all_steps().filter_map(|step| step.tool.as_deref()).any(is_left);
        let (name, plan) =
            plans.remove(plans.iter().position(|(_, plan)| !calls_one_left(plan)).unwrap_or(0));
        let spec = ToolSpec::saved_plan(&name, plan, &Catalog::new(specs.clone())?, plain_steps);
        specs.push(spec.map_err(|problems| {
            BuildError::Setting(format!("saved plan `{name}` is unsound: {problems}"))
        })?);
    }
    Ok(())
}

fn apply_override(specs: &mut [ToolSpec], name: &str, changes: &ToolOverride) -> Result<(), BuildError> {
    let Some(at) = specs.iter().position(|spec| spec.name == name) else {
        return Err(BuildError::Setting(format!(
            "settings are given for {}",
            ToolSpec::not_among(name, specs)
        )));
    };
    let spec = &mut specs[at];
    let takes =
        |param: &&String| spec.input_schema.get("properties").is_none_or(|known| known.get(param).is_some());
    if let Some(param) = changes.content_params.iter().flatten().find(|param| !takes(param)) {
        return Err(BuildError::Setting(format!(
            "`content_params` of tool `{name}` lists `{param}`, which it does not take"
        )));
    }
    changes.apply(spec);
    Ok(())
}
