//! Plans, the plan checker and the run state machine of pae.
//!
//! This crate does no I/O and reads no clock. It defines what a plan, a tool, a model and a planner are, and
//! decides what a run does next; a driver such as `pae-exec` does it.

mod check;
mod id;
mod plan;
mod report;
pub mod run;
mod schema;
#[doc(hidden)]
pub mod text;
mod tool;
mod traits;
mod value;

#[doc(hidden)]
pub use check::outline;
pub use check::{CheckOptions, PlainSteps, check_value};
pub use id::{RequestId, RunId, Scope, StepId};
pub use plan::{Plan, PlanDraft, Problem, ProblemKind, Problems, Repeat, Resolver, StepDraft};
pub use report::{
    Answer, AnsweredRequest, Attempt, DetailedAnswer, Event, EventKind, FailureKind, ModelCall, Progress,
    Report, Request, RequestKind, Revision, RevisionKind, RunStatus, StepReport, StepStatus, Usage,
};
pub use tool::{
    Approval, Catalog, CatalogError, ConcurrencyLimit, Effect, EffectRule, Handler, SeenResult, Tool,
    ToolError, ToolErrorKind, ToolOverride, ToolSpec, schema_of,
};
pub use traits::{
    context::{Context, Host, Material},
    journal::{
        Journal, JournalError, Notice, OpenRequest, RequestFilter, RunFilter, RunKey, RunLog, RunSummary,
    },
    model::{
        FinishReason, Message, Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest,
        ModelRole, TextSink, Tokens, ToolCall, ToolOffer,
    },
    monitor::{Judgement, Monitor, Observation, Occasion, ReplanPolicy, Verdict},
    planner::{Action, Memo, PlanRequest, Planner, Proposal, Rejection, RunKind},
    synthesizer::{Digest, Findings, Synthesizer},
};
pub use value::{MAX_RESULT_BYTES, MAX_RESULT_DEPTH, RunTime, Usd, abridge, abridge_all, json_in_text};

/// The attribute that implementations of this crate's asynchronous traits need.
pub use async_trait::async_trait;

/// Any error, as planners, monitors and synthesizers return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
