//! The facts of a run: its stored format.
//!
//! Steps and frames are numbered in the order that `apply` creates them, so that order is part of the format too.
//! A run must be able to carry on from any prefix of its facts: what cannot be left half done is one fact.

use std::{
    borrow::Cow,
    sync::{Arc, Weak},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Handover, Settings,
    command::Caller,
    model_log::CallDetails,
    pieces::Stored,
    state::{FrameId, NodeId},
    taint::Taint,
};
use crate::{
    Answer, Effect, FailureKind, ModelError, ModelReply, Occasion, Plan, Problem, Rejection, Request,
    RequestId, RevisionKind, RunId, RunKind, RunStatus, RunTime, Scope, StepId, Verdict, plan::Program,
    value::is_default,
};

/// The version of the format in which [`Record`]s are serialised. A journal stores it beside them.
pub const FORMAT_VERSION: u32 = 2;

/// Time on the run's own clock.
pub(super) type Micros = u64;

/// One fact of a run, with its time. Journals store it, through serde, and need not look inside.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(super) at: Micros,
    /// When the run's clock would have read zero had it never stood still, in microseconds since 1970. It is given
    /// only where it changes: at the start, and after a wait or a resume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) epoch: Option<Micros>,
    pub(super) fact: Fact,
}

impl Record {
    /// The request that this record opens, for a journal that keeps an index of open requests.
    ///
    /// Ask while the record is being appended: one that was read back may have large parameters in short.
    pub fn opened_request(&self) -> Option<Cow<'_, Request>> {
        let Fact::Asked { request, large_params, .. } = &self.fact else { return None };
        Some(match large_params.as_ref().and_then(|large| large.live.upgrade()) {
            Some(params) => Cow::Owned(Request { params, ..(**request).clone() }),
            None => Cow::Borrowed(request),
        })
    }

    /// The request that this record closes, likewise.
    pub fn closed_request(&self) -> Option<&RequestId> {
        match &self.fact {
            Fact::Answered { request, .. } | Fact::Withdrawn(request) => Some(request),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fact {
    // The run.
    Created(Box<Created>),
    Resumed(Box<Settings>),
    /// It is `waiting` or `cancelled`.
    Paused(RunStatus),
    Ended,
    /// After it had ended, a person had it carry on.
    Retried(Box<Retried>),
    Warned(String),
    ModelCalled(Caller),
    ModelReplied {
        caller: Caller,
        digest: String,
        reply: Box<ModelReply>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        details: Option<Box<CallDetails>>,
    },
    ModelFailed {
        caller: Caller,
        error: ModelError,
        details: Box<CallDetails>,
    },

    // Requests to people.
    Asked {
        by: Caller,
        request: Box<Request>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        large_params: Option<Box<LargeParams>>,
    },
    Answered {
        request: RequestId,
        answer: Box<Answer>,
    },
    Withdrawn(RequestId),

    // A frame: the run itself, or a child run.
    /// The planner is to be asked: for a new plan if there is a trigger, else for the next round.
    Planning {
        frame: FrameId,
        trigger: Option<String>,
    },
    Rejected {
        frame: FrameId,
        rejection: Box<Rejection>,
        /// The planner's new state, if it gave one.
        state: Option<Stored>,
    },
    Adopted {
        adopted: Box<Adopted>,
        /// The planner's new state, if it gave one.
        state: Option<Stored>,
    },
    Summarised {
        frame: FrameId,
        summary: String,
    },
    /// The planner wants no more steps.
    Satisfied {
        frame: FrameId,
        answer: Option<Arc<Value>>,
        removed: Vec<NodeId>,
    },
    /// The plan stays as it is. With a reason, no new plan will be asked for again.
    Continued {
        frame: FrameId,
        closed: Option<String>,
    },
    Judged {
        frame: FrameId,
        occasion: Occasion,
        verdict: Box<Verdict>,
        /// How many of the frame's steps had ended when the monitor was asked.
        seen: u32,
    },
    /// No more steps start.
    Stopped {
        frame: FrameId,
        stop: Stop,
    },
    Concluded {
        frame: FrameId,
        conclusion: Box<Conclusion>,
    },

    // A step.
    Expanded {
        step: NodeId,
        items: Arc<Value>,
        #[serde(rename = "marks")]
        taint: Taint,
    },
    Started {
        step: NodeId,
        effect: Effect,
        #[serde(flatten)]
        inputs: Inputs,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<Arc<str>>,
        /// The tool returns strangers' text.
        #[serde(default, skip_serializing_if = "is_default")]
        untrusted: bool,
    },
    /// A step with `repeat` makes its next round.
    Repeated(NodeId),
    /// A child run or a group began.
    Opened {
        step: NodeId,
        kind: RunKind,
        inputs: Inputs,
        /// The saved plan that the step's tool runs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        plan: Option<SavedPlan>,
    },
    /// An attempt failed, and another will follow.
    Retrying {
        step: NodeId,
        error: String,
    },
    /// A crash or a cancellation cut off an attempt that is safe to make again.
    Interrupted(NodeId),
    Finished {
        step: NodeId,
        result: Arc<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    /// A `for_each`, a loop, a group or a child run finished. Its result is made from its parts, which are journaled already.
    Gathered(NodeId),
    /// A result is as its step's `expect` says.
    Accepted(NodeId),
    /// An instance takes the result of the same call in the `for_each` that a re-plan replaced.
    Reused {
        step: NodeId,
        from: NodeId,
    },
    Failed {
        step: NodeId,
        failure: Box<Failure>,
    },
    Skipped {
        step: NodeId,
        skip: Box<Skip>,
    },
}

impl Fact {
    /// Its value that may refer to pieces of earlier ones.
    pub(super) fn stored_value(&self) -> Option<&Stored> {
        match self {
            Self::Started { inputs, .. } | Self::Opened { inputs, .. } => inputs.params.as_ref(),
            Self::Asked { large_params, .. } => large_params.as_ref().map(|large| &large.stored),
            Self::Adopted { state, .. } | Self::Rejected { state, .. } => state.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Created {
    pub(super) id: RunId,
    pub(super) scope: Scope,
    pub(super) nonce: String,
    pub(super) goal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) now: Option<RunTime>,
    pub(super) inputs: Map<String, Value>,
    pub(super) answer_schema: Option<Value>,
    pub(super) settings: Settings,
    pub(super) saved_plan: Option<Adopted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) after: Option<Handover>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) untrusted_goal: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) untrusted_inputs: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Adopted {
    pub(super) frame: FrameId,
    pub(super) kind: RevisionKind,
    #[serde(with = "as_draft")]
    pub(super) plan: Arc<Program>,
    /// Steps of earlier revisions that are no longer part of the plan.
    pub(super) removed: Vec<NodeId>,
    /// The untrusted text that its planner had been shown.
    #[serde(rename = "marks")]
    pub(super) taint: Taint,
    /// How many of the frame's steps had ended when the planner was asked.
    pub(super) seen: u32,
    /// Nothing of it runs until a person approves.
    pub(super) review: bool,
    pub(super) warnings: Vec<String>,
    /// Steps in which a model left text that looks like a reference, even when asked to repair it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) placeholders: Vec<StepId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) answer_on_success: Option<String>,
}

impl Adopted {
    /// A plan that removes nothing, from a planner that has seen nothing.
    pub(super) fn new(frame: FrameId, kind: RevisionKind, plan: Plan, review: bool) -> Self {
        let warnings = plan.warnings.iter().map(Problem::to_string).collect();
        Self {
            frame,
            kind,
            plan: plan.program,
            removed: Vec::new(),
            taint: Taint::default(),
            seen: 0,
            review,
            warnings,
            placeholders: Vec::new(),
            answer_on_success: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SavedPlan(#[serde(with = "as_draft")] pub(super) Arc<Program>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Retried {
    pub(super) reason: String,
    /// The steps to run anew, if any. Those that fell short and stay in the plan are reopened besides.
    pub(super) adopted: Option<Adopted>,
    /// A new `for_each` may take over finished instances of the one that it replaces.
    pub(super) reuses: bool,
    /// The planner is still to be asked when the steps have ended.
    pub(super) extending: bool,
}

/// The exact parameters of a request that itself has only a summary of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LargeParams {
    pub(super) stored: Stored,
    /// The same, for as long as the run that asked holds them.
    #[serde(skip)]
    pub(super) live: Weak<Value>,
}

/// What a step is called with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Inputs {
    /// Left out where the plan or an earlier fact gives them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) params: Option<Stored>,
    #[serde(rename = "marks", default, skip_serializing_if = "Taint::is_empty")]
    pub(super) taint: Taint,
    /// Results were cut to fit a prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) cut: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) kind: FailureKind,
    pub(super) error: String,
    /// Untrusted text that the error may quote, besides what the step was called with.
    #[serde(rename = "marks", default, skip_serializing_if = "Taint::is_empty")]
    pub(super) taint: Taint,
    /// The tool said that nothing happened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) no_effect: bool,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, error: impl Into<String>) -> Self {
        Self { kind, error: error.into(), taint: Taint::default(), no_effect: false }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Skip {
    pub(super) cause: SkipCause,
    pub(super) reason: String,
    /// The step whose failure is behind this, however many steps lie between.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) culprit: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SkipCause {
    /// By a condition, or by reaching inside a result that is absent. This is no failure.
    RuledOut,
    Failure,
    Replan,
    Stop,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stop {
    pub(super) reason: String,
    /// The work counts as incomplete even if every step finished.
    pub(super) incomplete: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Conclusion {
    pub(super) status: RunStatus,
    pub(super) reason: Option<String>,
    pub(super) answer: Arc<Value>,
}

/// A plan is stored as its text, and compiled again when it is read.
mod as_draft {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use crate::plan::Program;

    pub(super) fn serialize<S: Serializer>(program: &Program, serializer: S) -> Result<S::Ok, S::Error> {
        program.draft.serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Program>, D::Error> {
        Program::compile(Deserialize::deserialize(deserializer)?).map(Arc::new).map_err(D::Error::custom)
    }
}
