//! What a planner is asked, and what it may reply. The core knows no strategy by name.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AnsweredRequest, BoxError, Catalog, Context, Material, PlanDraft, Problems, StepReport};

/// Turns a goal into steps. Whatever it proposes is checked, and problems come back to it for repair.
///
/// ```
/// use pae_core::{BoxError, Context, PlanDraft, PlanRequest, Planner, Proposal, StepDraft, async_trait};
///
/// struct AlwaysSearch;
///
/// #[async_trait]
/// impl Planner for AlwaysSearch {
///     async fn plan(&self, request: &PlanRequest, _: &Context) -> Result<Proposal, BoxError> {
///         let query = serde_json::json!({"query": PlanDraft::escape(&request.goal)});
///         Ok(Proposal::replace(PlanDraft::new([StepDraft::new("find", "search", query)])))
///     }
/// }
/// ```
#[async_trait]
pub trait Planner: Send + Sync {
    /// Says what to do next. An error ends the planning, and the run keeps what it has finished.
    async fn plan(&self, request: &PlanRequest, context: &Context) -> Result<Proposal, BoxError>;
}

/// Everything a planner may go by. Results are whole; a planner that prompts a model cuts them itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanRequest {
    /// What the user wants, or the task of a child run.
    pub goal: String,
    /// Which kind of run is asking.
    pub kind: RunKind,
    /// The tools that the plan may name.
    pub tools: Catalog,
    /// Values that the plan may refer to as `${input.NAME}`. A child run finds here the result of each step
    /// that its parent step depends on.
    pub inputs: serde_json::Map<String, Value>,
    /// For showing, cut to a budget: what a child run's parent step depends on, or what the runs before a follow-up
    /// found.
    pub materials: Vec<Material>,
    /// The plan in force, finished steps included. Empty at first.
    pub plan: PlanDraft,
    /// Every step so far, with its result or failure, in the order planned. Empty at first.
    pub steps: Vec<StepReport>,
    /// Why a new plan is wanted. `None` for the first plan and after a round of [`Action::Extend`].
    pub trigger: Option<String>,
    /// The proposal just before, if it was turned down.
    pub rejected: Option<Rejection>,
    /// The planner's latest [`Proposal::state`], or null.
    pub state: Value,
    /// Similar past runs, the most similar first. Empty unless memory is on.
    pub memos: Vec<Memo>,
    /// For trusted tools that declare no result: a JSON Schema of the results that each has given in this scope.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seen_results: BTreeMap<String, Value>,
    /// A JSON Schema that the answer must fit.
    pub answer_schema: Option<Value>,
    /// The run will look at results as they come and may ask for a refinement, so a coarse plan will do.
    pub adaptive: bool,
    /// The latest requests that a person denied, edited or gave a reason for. A denial is not to be worked around.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<AnsweredRequest>,
    /// The goal follows up on earlier runs, which are among the `materials` and the `inputs`.
    #[serde(default)]
    pub follow_up: bool,
    /// The last plan asked to [continue](PlanDraft::continues), and its steps have ended. The reply may have no steps.
    #[serde(default)]
    pub continued: bool,
}

impl PlanRequest {
    /// A request for the first plan of a run.
    pub fn new(goal: impl Into<String>, tools: Catalog) -> Self {
        Self { goal: goal.into(), tools, ..Self::default() }
    }
}

/// Where a run stands in the tree of runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunKind {
    /// The run that the user started.
    #[default]
    Root,
    /// The child run of a `subplan` step.
    Subplan,
    /// The child run of an `agent` step.
    Agent,
    /// A group, whose steps are written in the plan around it. It asks no planner.
    Group,
}

/// A proposal that was turned down, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejection {
    /// The draft as JSON, or the reply that could not be read.
    pub text: String,
    /// What is wrong with it.
    pub problems: Problems,
}

impl Rejection {
    /// A rejection with these parts.
    pub fn new(text: impl Into<String>, problems: Problems) -> Self {
        Self { text: text.into(), problems }
    }
}

/// What is remembered of a past run. It holds nothing that was written after seeing untrusted text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Memo {
    /// Its goal.
    pub goal: String,
    /// The plan that completed, if one did.
    pub plan: Option<PlanDraft>,
    /// What failed on the way, a line for each.
    pub failures: Vec<String>,
}

/// A planner's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Proposal {
    /// What to do.
    pub action: Action,
    /// Anything that the planner wants back with its next request, such as a transcript. It is journaled.
    /// Null keeps the state as it was.
    pub state: Value,
    /// The checker's warnings come back once for repair, as its problems do. Set it where a model wrote the draft.
    #[serde(default)]
    pub repair_slips: bool,
    /// What to answer if the steps succeed, which saves the synthesizer's call. It is used only if the steps are all
    /// writes, each is made as planned, and each can tell success: it has a declared result or an `expect`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer_on_success: Option<String>,
    /// What the planner has made of the results, with [`Action::Done`] or [`Action::Decline`]. The synthesizer gets
    /// it as [`Findings::summary`](crate::Findings::summary).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

/// What a planner wants done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Run these in place of the steps that have not started. They may refer to finished steps.
    Replace(PlanDraft),
    /// Run these too, then ask again, whether they fail or not. This is not a re-plan.
    Extend(PlanDraft),
    /// No more steps are needed. Without an answer, the synthesizer writes one.
    Done(Option<Value>),
    /// The goal cannot be reached, for this reason.
    Decline(String),
    /// A model's reply held no usable plan. Like a draft with problems, it comes back for repair.
    Unreadable(Rejection),
}

impl Proposal {
    /// See [`Action::Replace`].
    pub fn replace(draft: PlanDraft) -> Self {
        Action::Replace(draft).into()
    }

    /// See [`Action::Extend`].
    pub fn extend(draft: PlanDraft) -> Self {
        Action::Extend(draft).into()
    }

    /// See [`Action::Done`].
    pub fn done(answer: Option<Value>) -> Self {
        Action::Done(answer).into()
    }

    /// See [`Action::Decline`].
    pub fn decline(reason: impl Into<String>) -> Self {
        Action::Decline(reason.into()).into()
    }

    /// Sets the [`state`](Self::state).
    #[must_use]
    pub fn with_state(mut self, state: Value) -> Self {
        self.state = state;
        self
    }
}

impl From<Action> for Proposal {
    fn from(action: Action) -> Self {
        Self { action, state: Value::Null, repair_slips: false, answer_on_success: None, summary: None }
    }
}
