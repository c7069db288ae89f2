//! Plans, the plan checker and the run state machine of pae.
//!
//! This crate does no I/O and reads no clock. It defines what a plan, a tool, a model and a planner are, and
//! decides what a run does next; a driver such as `pae-exec` does it.

mod abridge;
mod catalog;
mod check;
mod context;
mod draft;
mod event;
mod export;
mod expr;
mod figures;
mod id;
mod journal;
mod model;
mod monitor;
mod place;
mod plan;
mod planner;
mod problem;
mod report;
mod request;
pub mod run;
mod synthesizer;
mod tool;
mod wording;

pub use abridge::{abridge, abridge_all};
pub use catalog::{Catalog, CatalogError};
pub use check::{CheckOptions, PlainSteps, check_value};
pub use context::{Context, Host, Material};
pub use draft::{PlanDraft, StepDraft};
pub use event::{Event, EventKind};
pub use expr::Resolver;
pub use id::{RequestId, RunId, Scope, StepId};
pub use journal::{Journal, JournalError, RunFilter, RunKey, RunLog, RunSummary};
pub use model::{
    FinishReason, Message, Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest,
    ModelRole, TextSink, Tokens, ToolCall, ToolOffer,
};
pub use monitor::{Judgement, Monitor, Observation, Occasion, ReplanPolicy, Verdict};
pub use plan::Plan;
pub use planner::{Action, Memo, PlanRequest, Planner, Proposal, Rejection, RunKind};
pub use problem::{Problem, ProblemKind, Problems};
pub use report::{
    Attempt, FailureKind, Progress, Report, Revision, RevisionKind, RunStatus, StepReport, StepStatus, Usage,
};
pub use request::{Answer, Request, RequestKind};
pub use synthesizer::{Digest, Findings, Synthesizer};
pub use tool::{
    Approval, Effect, EffectRule, Handler, MAX_RESULT_BYTES, MAX_RESULT_DEPTH, Tool, ToolError,
    ToolErrorKind, ToolOverride, ToolSpec, schema_of,
};

/// The attribute that implementations of this crate's asynchronous traits need.
pub use async_trait::async_trait;

/// Any error, as planners, monitors and synthesizers return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
