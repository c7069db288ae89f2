//! A run as its users see it. Serialised, this is what `--json` prints.

mod answer;
mod event;
mod export;
mod figures;
mod request;
mod usage;

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    answer::{Answer, AnsweredRequest, DetailedAnswer},
    event::{Event, EventKind},
    request::{Request, RequestKind},
    usage::{ModelCall, Usage},
};
use crate::{
    Effect, PlanDraft, RunId, RunTime, Scope, StepId, Verdict,
    traits::synthesizer::digest,
    value::{is_default, null},
};

/// Where a run stands, and all that it has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The run.
    pub run_id: RunId,
    /// Whose it is.
    pub scope: Scope,
    /// What was asked. A saved plan need not say.
    pub goal: Option<String>,
    /// When it started: the value of `${run.now}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub now: Option<RunTime>,
    /// Set by code, never by a model.
    pub status: RunStatus,
    /// Why the run is not `completed`.
    pub reason: Option<String>,
    /// The plan's `output`, or what the synthesizer wrote, or null.
    pub answer: Arc<Value>,
    /// How many times a new plan was asked for.
    pub replans: u32,
    /// The time that the run has been at work. Waiting for a person, or for a resume, does not count.
    pub elapsed_ms: f64,
    /// How far it has come.
    pub progress: Progress,
    /// The closing evaluation, or else the monitor's latest verdict at a checkpoint.
    pub evaluation: Option<Verdict>,
    /// Every step in the order planned, each followed by its instances or by the steps of its child run.
    pub steps: Vec<StepReport>,
    /// The requests that are still open.
    pub requests: Vec<Request>,
    /// The requests that were answered, in the order of their answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<AnsweredRequest>,
    /// Untrusted text reached the run, so its answer may hold some, or have been steered by it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untrusted: bool,
    /// The run that this one follows up on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<RunId>,
    /// What its model calls cost.
    pub usage: Usage,
    /// The values of `${input.NAME}`.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub inputs: serde_json::Map<String, Value>,
    /// Every plan that was adopted, oldest first.
    pub revisions: Vec<Revision>,
    /// Things worth knowing that stopped nothing.
    pub warnings: Vec<String>,
}

impl Report {
    /// The answer as text. If there is none, each step with its result or error, after the reason.
    pub fn answer(&self) -> Cow<'_, str> {
        match &*self.answer {
            Value::String(text) => text.into(),
            Value::Null => digest(&self.steps, self.reason.as_deref()).into(),
            value => format!("{value:#}").into(),
        }
    }

    /// The step with this name. Where a re-plan used a failed step's id anew, the newer step.
    pub fn step(&self, id: &str) -> Option<&StepReport> {
        self.steps.iter().rev().find(|step| step.id == id)
    }
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// It has no plan yet.
    Created,
    /// Steps are running, or were when its process died.
    Executing,
    /// A new plan is being written.
    Replanning,
    /// It has done all that it can until a person answers.
    Waiting,
    /// It was stopped, and can be resumed.
    Cancelled,
    /// Every step of the final plan finished, was ruled out or was optional.
    Completed,
    /// Some steps finished and some did not, or the answer could not be written.
    Partial,
    /// No step finished, or no valid plan could be had.
    Failed,
}

impl RunStatus {
    /// Whether the run is over for good.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Partial | Self::Failed)
    }

    /// Whether the run is over or cancelled, so that not even an answer sets it going.
    pub fn is_stopped(self) -> bool {
        self.is_final() || self == Self::Cancelled
    }
}

/// One step, one instance of a `for_each`, or one step of a child run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepReport {
    /// Its name: `id`, `id[0]` or `PARENT/id`.
    pub id: StepId,
    /// The tool that it calls.
    pub tool: Arc<str>,
    /// Where it stands.
    pub status: StepStatus,
    /// Its result, or null.
    pub result: Arc<Value>,
    /// Text that its tool gave [beside the result](crate::Context::note).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Why it failed, is in doubt or was skipped.
    pub error: Option<String>,
    /// How many times the tool was called.
    pub attempts: u32,
    /// When its first attempt started, on the clock of [`Report::elapsed_ms`].
    pub started_ms: Option<f64>,
    /// When it ended.
    pub finished_ms: Option<f64>,
    /// What the plan says it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The `for_each` step of an instance, or the step that holds a child run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<StepId>,
    /// The steps that it waits for, by reference or by `depends_on`. An instance lists only the instances that it
    /// waits for; the rest are listed by its parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<StepId>,
    /// Its parameters with the references resolved, once known; else null.
    #[serde(default, skip_serializing_if = "is_null")]
    pub params: Arc<Value>,
    /// `params` is only a summary. A run does this with parameters that mostly repeat those of earlier calls, once
    /// such repeats add up to a megabyte.
    #[serde(default, skip_serializing_if = "is_default")]
    pub params_shortened: bool,
    /// The effect of its call, once started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// The kind of its failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<FailureKind>,
    /// The attempts that failed and were followed by another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retried: Vec<Attempt>,
    /// What its model calls cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The [`Revision::number`] that planned it.
    pub revision: u32,
    /// Its failure does not count against the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// It is no part of the final plan: a later plan replaced it, or worked around its failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced: bool,
    /// Its result or error holds strangers' text, or was made from some.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untrusted: bool,
    /// A model was shown only part of the results that this step refers to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cut: bool,
}

impl StepReport {
    /// What [`tool`](Self::tool) is for a group.
    pub const GROUP: &str = crate::plan::GROUP;

    /// A pending step, to fill in when testing a planner, monitor or synthesizer.
    pub fn new(id: impl Into<StepId>, tool: impl Into<Arc<str>>) -> Self {
        Self {
            id: id.into(),
            tool: tool.into(),
            status: StepStatus::Pending,
            result: null(),
            note: None,
            error: None,
            attempts: 0,
            started_ms: None,
            finished_ms: None,
            description: None,
            parent: None,
            depends_on: Vec::new(),
            params: null(),
            params_shortened: false,
            effect: None,
            failure: None,
            retried: Vec::new(),
            usage: Usage::default(),
            revision: 1,
            optional: false,
            replaced: false,
            untrusted: false,
            cut: false,
        }
    }
}

/// Where a step stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// It has not started.
    Pending,
    /// It has started, or is between attempts.
    Running,
    /// It waits for an approval or an answer.
    Waiting,
    /// It is a write that may or may not have happened.
    InDoubt,
    /// It has a result.
    Completed,
    /// It failed or was denied.
    Failed,
    /// It never ran, because of a condition, a failure, a re-plan or a stop.
    Skipped,
}

/// Why a step failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The tool said so.
    Tool,
    /// The tool took too long.
    TimedOut,
    /// The tool panicked or lost its connection, so it may have taken effect.
    Unknown,
    /// A reference found nothing, or the parameters did not fit the tool. It was not called.
    BadParams,
    /// A person said no.
    Denied,
    /// A limit of the run was reached.
    Budget,
    /// One of its instances, rounds or steps failed, or its child run did.
    Part,
    /// It gave a result, but not one that the plan can go on with: `expect` is false, or a loop makes no progress.
    Unexpected,
}

/// An attempt that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// When it started.
    pub started_ms: f64,
    /// When it failed.
    pub finished_ms: f64,
    /// Why.
    pub error: String,
}

/// Counts over [`Report::steps`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// Steps with a result.
    pub completed: usize,
    /// Steps that failed.
    pub failed: usize,
    /// All steps.
    pub total: usize,
    /// The share of steps that have ended in any way, from 0 to 100.
    pub percent: f64,
}

/// A plan that was adopted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Revision {
    /// From 1, within its run or child run.
    pub number: u32,
    /// The step that holds the child run, or `None` for the run itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<StepId>,
    /// How it relates to the plan before.
    pub kind: RevisionKind,
    /// Why a new plan was wanted.
    pub reason: Option<String>,
    /// When it was adopted.
    pub adopted_ms: f64,
    /// The steps that it adds. They may refer to steps kept from earlier revisions.
    pub plan: Arc<PlanDraft>,
    /// The unfinished and failed steps that it replaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<StepId>,
    /// Its planner had been shown untrusted text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untrusted: bool,
}

/// How a plan relates to the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RevisionKind {
    /// It is the first plan, or takes the place of the unfinished steps.
    Replace,
    /// It adds a round of steps, after which the planner is asked again.
    Extend,
    /// A person had the run carry on after it had ended. Its steps, if any, are those to be run anew.
    Retry,
}

macro_rules! display_as_serialized {
    ($($name:ty),+) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )+};
}

display_as_serialized!(RunStatus, StepStatus, FailureKind);

fn is_null(value: &Arc<Value>) -> bool {
    value.is_null()
}
