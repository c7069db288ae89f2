//! The model-backed parts that an agent gets unless it is given others.

use pae_core::{
    ModelRole,
    run::{Settings, SettingsChange, Strategy},
};
use pae_exec::EngineBuilder;
use pae_planner::{
    GuidedPlanner, ModelMonitor, ModelSynthesizer, Prompts, ReactPlanner, WholePlanner, llm_tool,
};
use serde::{Deserialize, Serialize};

use crate::AgentBuilder;

const REACT: &str = Strategy::REACT_PLANNER;

/// Which stock planner writes whole plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PlannerKind {
    /// The whole plan in one call. The default, except for small models.
    Whole,
    /// Code builds the plan from a model's answers to small questions.
    Guided,
}

impl PlannerKind {
    /// Writes the choice into a run's settings. [`Strategy::React`] has a planner of its own, which stays.
    pub fn apply(self, settings: &mut Settings) {
        if settings.planner.as_deref() != Some(REACT) {
            settings.planner = Some(self.name().to_owned());
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Guided => "guided",
        }
    }
}

impl From<PlannerKind> for SettingsChange {
    fn from(kind: PlannerKind) -> Self {
        let mut change = Self::default();
        change.planner = Some(kind.name().to_owned());
        change
    }
}

#[derive(Default)]
pub(crate) struct Stock {
    prompts: Prompts,
    planner: Option<PlannerKind>,
}

impl AgentBuilder {
    /// The strategy that new runs start with.
    pub fn strategy(self, strategy: Strategy) -> Self {
        self.settings(|settings| strategy.apply(settings))
    }

    /// Which stock planner plans goals and `subplan` steps.
    pub fn planner_kind(mut self, kind: PlannerKind) -> Self {
        self.stock.planner = Some(kind);
        self
    }

    /// The prompts of the stock planners, monitor, synthesizer and model steps.
    pub fn prompts(mut self, prompts: Prompts) -> Self {
        self.stock.prompts = prompts;
        self
    }
}

impl Stock {
    /// Adds each part for which `given` has a model.
    pub(crate) fn add_to(self, mut stock: EngineBuilder, given: &EngineBuilder) -> EngineBuilder {
        let prompts = || self.prompts.clone();
        if let Some(profile) = given.model_profile(ModelRole::Planner) {
            let (whole, guided) = (|| WholePlanner::new(prompts()), || GuidedPlanner::new(prompts()));
            stock = match self.planner.unwrap_or(if profile.small {
                PlannerKind::Guided
            } else {
                PlannerKind::Whole
            }) {
                PlannerKind::Whole => stock.planner(whole()).subplan_planner(whole()),
                PlannerKind::Guided => stock.planner(guided()).subplan_planner(guided()),
            };
            stock = stock
                .named_planner(PlannerKind::Whole.name(), whole())
                .named_planner(PlannerKind::Guided.name(), guided())
                .named_planner(REACT, ReactPlanner::new(prompts()))
                .agent_planner(ReactPlanner::new(prompts()));
        }
        if given.model_profile(ModelRole::Monitor).is_some() {
            stock = stock.monitor(ModelMonitor::new(prompts()));
        }
        if given.model_profile(ModelRole::Step).is_some() {
            stock = stock.tool(llm_tool(prompts()));
        }
        if given.model_profile(ModelRole::Synthesizer).is_some() {
            stock = stock.synthesizer(ModelSynthesizer::new(prompts()));
        }
        stock
    }
}
