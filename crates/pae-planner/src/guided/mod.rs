//! The planner for small models. The model says what is wanted; code works out how to get it.
//!
//! A small model cannot keep track of ids, references and what it has planned, but it can take a sentence apart
//! and choose from a short list. So it is asked only such things, and the plan is built from its answers.

mod actions;
mod candidates;
mod figures;
mod lookup;
mod params;
mod pick;
mod questions;
mod routes;
mod steps;
mod subjects;
mod turn;
mod words;

use std::collections::BTreeMap;

use pae_core::{BoxError, Context, PlanRequest, Planner, Proposal, StepDraft, ToolSpec, async_trait};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::{questions::conversation, routes::is_id};
use self::{
    questions::{Questioner, Stop},
    routes::Node,
    steps::Steps,
    turn::Turn,
};
use crate::{
    Prompts, WholePlanner,
    budget::clip_middle,
    catalog::{is_built_in, one_line, rank},
    results::failures,
};

/// The most tools, by relevance, that a plan is built from.
const MOST_TOOLS: usize = 40;
const GOAL_BYTES: usize = 2000;

/// Builds a plan from a model's answers to small questions. When the results are in, it has the model choose among
/// their fields, and gives the chosen ones as its [summary](Proposal::summary).
///
/// It suits models that are too small to write a plan, on servers that enforce schemas. A reply that holds a whole
/// plan is taken as it is, and a plan that is turned down is repaired as [`WholePlanner`] would.
#[derive(Clone, Debug, Default)]
pub struct GuidedPlanner {
    prompts: Prompts,
}

/// What is kept from one turn of a run to the next.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    answers: BTreeMap<String, Value>,
    failed: Vec<StepDraft>,
    /// What a monitor or a person has added to the goal.
    advice: String,
}

impl GuidedPlanner {
    /// A planner with these prompts.
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts }
    }
}

#[async_trait]
impl Planner for GuidedPlanner {
    async fn plan(&self, request: &PlanRequest, context: &Context) -> Result<Proposal, BoxError> {
        let state = State::deserialize(&request.state).unwrap_or_default();
        // The same questions would give the same plan again. And only a plan that was built here can be rebuilt.
        if request.rejected.is_some() || (!request.steps.is_empty() && state.answers.is_empty()) {
            return WholePlanner::new(self.prompts.clone()).plan(request, context).await;
        }
        // Where nothing failed, the trigger is advice from a monitor or a person, which adds to the goal.
        let advice =
            request.trigger.clone().filter(|_| failures(&request.steps).is_empty()).unwrap_or(state.advice);
        let goal = format!("{} {advice}", request.goal);
        if goal.len() > GOAL_BYTES {
            context.warn(format!("the guided planner read only {GOAL_BYTES} bytes of the goal"));
        }
        let goal = one_line(&clip_middle(&goal, GOAL_BYTES), usize::MAX);

        let nodes = Vec::from_iter(usable(request).into_iter().map(|tool| Node::new(tool, request)));
        let steps = Steps::new(request, &state.failed);
        let failed = steps.failed();
        let mut questioner =
            Questioner { goal: &goal, prompts: &self.prompts, context, answers: state.answers };
        match Turn::take(request, &nodes, steps, &mut questioner).await {
            Ok(proposal) => {
                Ok(proposal.with_state(json!(State { answers: questioner.answers, failed, advice })))
            }
            Err(Stop::Early(proposal)) => Ok(*proposal),
            Err(Stop::Error(error)) => Err(error),
        }
    }
}

/// The tools that a small model can work: not those that take code or a task, unless there are no others.
fn usable(request: &PlanRequest) -> Vec<&ToolSpec> {
    let mut tools: Vec<&ToolSpec> = request.tools.specs().iter().filter(|tool| !is_built_in(tool)).collect();
    if tools.iter().any(|tool| tool.code_params.is_empty()) {
        tools.retain(|tool| tool.code_params.is_empty());
    }
    if tools.len() > MOST_TOOLS {
        tools = rank(&tools, &request.goal);
        tools.truncate(MOST_TOOLS);
    }
    tools.extend(request.tools.get(routes::CALC));
    tools
}
