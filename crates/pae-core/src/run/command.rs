//! What passes between a run and its driver.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Record,
    state::{FrameId, NodeId},
};
use crate::{
    Answer, Context, Effect, Findings, Material, Observation, PlanRequest, Proposal, RequestId, StepId,
    ToolError, Verdict, traits::context::Background,
};

/// Something for the driver to start.
#[derive(Debug)]
#[non_exhaustive]
pub enum Command {
    /// Call a tool, and reply with [`Input::Returned`].
    Call(Call),
    /// Ask a planner, monitor or synthesizer.
    Consult(Box<Consultation>),
    /// Wait until this tool's rate limit, and its limits on calls across runs, let one more call start, and reply
    /// with [`Input::Permitted`].
    Permit(Arc<str>),
    /// Give up a call or a consultation. No reply is needed.
    Abort(Ticket),
}

/// One attempt at a tool call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// What to reply with.
    pub ticket: Ticket,
    /// The step.
    pub step: StepId,
    /// The tool.
    pub tool: Arc<str>,
    /// Resolved, and checked against the tool's schema.
    pub params: Arc<Value>,
    /// What the call does to the world. The driver itself never repeats a `write`.
    pub effect: Effect,
    /// From 1.
    pub attempt: u32,
    /// When the driver is to give up, with [`ToolError::timed_out`].
    pub timeout: Duration,
    pub(super) key: Option<Arc<str>>,
    pub(super) briefing: Option<(String, Vec<Material>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) background: Option<Arc<Background>>,
}

impl Call {
    /// The context for this call, made from the run's.
    pub fn context(&self, run: &Context) -> Context {
        let mut context = run.for_call(self.ticket, Some(self.step.clone()), self.attempt);
        if let Some(key) = &self.key {
            context = context.with_idempotency_key(key.clone());
        }
        if let Some((goal, materials)) = &self.briefing {
            context = context.with_materials(goal.clone(), materials.clone());
        }
        context.with_background(self.background.clone())
    }
}

/// A question for a planner, monitor or synthesizer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Consultation {
    /// What to reply with.
    pub ticket: Ticket,
    /// The step that holds the child run, if a child run is asking.
    pub step: Option<StepId>,
    /// What is asked.
    pub question: Question,
    #[serde(default)]
    pub(super) background: Option<Arc<Background>>,
}

impl Consultation {
    /// The context for this consultation, made from the run's.
    pub fn context(&self, run: &Context) -> Context {
        run.for_call(self.ticket, self.step.clone(), 1).with_background(self.background.clone())
    }
}

/// What a [`Consultation`] asks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a command boxes the whole consultation")]
pub enum Question {
    /// For a planner; reply with [`Input::Planned`].
    Plan(PlanRequest),
    /// For a monitor; reply with [`Input::Judged`].
    Judge(Observation),
    /// For a synthesizer; reply with [`Input::Synthesized`].
    Synthesize(Findings),
}

/// Something that happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Input {
    /// Time passed.
    Tick,
    /// A tool call ended.
    Returned(Ticket, Result<Value, ToolError>),
    /// A call to this tool may start.
    Permitted(Arc<str>),
    /// A planner replied.
    Planned(Ticket, Result<Box<Proposal>, String>),
    /// A monitor replied.
    Judged(Ticket, Result<Verdict, String>),
    /// A synthesizer replied.
    Synthesized(Ticket, Result<Value, String>),
    /// A person answered.
    Answered(RequestId, Answer),
    /// Something belongs among the report's warnings.
    Warned(String),
    /// The driver has run out of something. No more steps start, and the run ends with what it has.
    Stop(String),
    /// The driver has given up every call, and the run is to be resumed later.
    Cancel,
    /// A tool call gave this result, and left this [note](Context::note).
    ReturnedWithNote(Ticket, Value, String),
}

impl Input {
    /// How a call ended, with the note that it left if it has a result.
    pub fn returned(ticket: Ticket, outcome: Result<Value, ToolError>, note: Option<&str>) -> Self {
        match (outcome, note) {
            (Ok(result), Some(note)) => Self::ReturnedWithNote(ticket, result, note.to_owned()),
            (outcome, _) => Self::Returned(ticket, outcome),
        }
    }
}

/// Ties a reply to its command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket {
    pub(super) caller: Caller,
    /// Tells one attempt or consultation from the next.
    pub(super) serial: u32,
}

/// Who makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Caller {
    Step(NodeId),
    Frame(FrameId),
}

impl Default for Caller {
    fn default() -> Self {
        Self::Frame(FrameId::ROOT)
    }
}

/// Facts to journal together.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// In order.
    pub records: Vec<Record>,
    /// These and all earlier records must be on disk before any command starts or any event is shown.
    pub sync: bool,
}
