//! What passes through Temporal. All of it is kept in histories, so it is a stored format: add fields only with a
//! default.

// The SDK's macros want public types, though this module is private.
#![allow(unreachable_pub)]

use std::{io, sync::Arc};

use pae_core::{
    Answer, Catalog, Event, PlainSteps, Problems, RequestId, RunId, RunTime, Scope, Tokens,
    run::{
        AnswerRefusal, Call, Consultation, Input, Launch, Limits, ModelExchange, Record, Rerun, Rules,
        Settings, SettingsChange, Ticket,
    },
};
use serde::{Deserialize, Serialize};

/// The most that pae puts into one activity's input or result. Temporal takes 2 MiB, and 4 MiB in one message.
pub(crate) const LARGEST_PAYLOAD: usize = 1 << 20;
/// The most that a report may take.
pub(crate) const LARGEST_REPORT: usize = 1900 << 10;
/// The key of a workflow's memo that is `true` while its run is waiting or cancelled.
pub(crate) const PAUSED_MEMO: &str = "pae.at_rest";

/// The key of a workflow's memo that holds the start of its goal.
pub(crate) const GOAL_MEMO: &str = "pae.goal";

/// The input of a workflow.
#[derive(Debug, Serialize, Deserialize)]
pub struct Submission {
    #[serde(flatten)]
    pub(crate) launch: Launch,
    /// What the job changes in the worker's settings. The first release sent only the settings of the launch.
    #[serde(default)]
    pub(crate) change: Option<SettingsChange>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retry: Option<Continuation>,
}

/// A workflow closes when its run ends, so a retry is a new workflow with the same id that starts from the run's facts.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Continuation {
    pub(crate) records: Vec<Record>,
    pub(crate) rerun: Rerun,
}

/// What a worker needs to know of a job to accept it.
#[derive(Debug, Serialize, Deserialize)]
pub struct AcceptRequest {
    pub(crate) settings: Settings,
    pub(crate) has_plan: bool,
    #[serde(default)]
    pub(crate) change: Option<SettingsChange>,
}

/// A worker's engine and configuration. They reach the workflow through its history, so that it decides alike on
/// every worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerSetup {
    pub(crate) settings: Settings,
    pub(crate) tools: Catalog,
    pub(crate) limits: Limits,
    pub(crate) plain_steps: PlainSteps,
    pub(crate) has_planner: bool,
    pub(crate) has_synthesizer: bool,
    pub(crate) config: crate::Config,
    /// The time on the worker, for a job that gives none.
    #[serde(default)]
    pub(crate) now: Option<RunTime>,
    /// The first release did not say.
    #[serde(default = "first_rules")]
    pub(crate) rules: Rules,
}

fn first_rules() -> Rules {
    Rules::FIRST
}

/// The input of an activity.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub(crate) run: RunId,
    pub(crate) scope: Scope,
    pub(crate) work: Work,
    /// How many bytes of the history are set aside for the result.
    #[serde(rename = "room")]
    pub(crate) result_limit: usize,
    /// One model call has been counted already.
    pub(crate) prepaid: bool,
    /// The history has room for the prompts and replies of model calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) keep_calls: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Call(Call),
    Consult(Box<Consultation>, Settings),
    Permit(Arc<str>),
}

/// The result of an activity. A tool's error is a result too, so that Temporal has nothing to retry.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    #[serde(rename = "ending")]
    pub(crate) outcome: Outcome,
    #[serde(rename = "spending", default, skip_serializing_if = "UsageDelta::is_empty")]
    pub(crate) usage: UsageDelta,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Done(Input),
    /// It certainly never began, for this reason.
    NotStarted(String),
    /// It may have begun, and its outcome is unknown.
    Lost(String),
    /// It ended, but its result cannot be kept.
    Unusable(String),
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, usage: UsageDelta::default() }
    }
}

/// What an activity has to tell the run besides its result.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct UsageDelta {
    /// The sum over `calls`, which workers from before they existed neither send nor read.
    pub(crate) tokens: Tokens,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<ModelExchange>,
    pub(crate) warnings: Vec<String>,
}

impl UsageDelta {
    pub(crate) fn is_empty(&self) -> bool {
        self.tokens == Tokens::default() && self.calls.is_empty() && self.warnings.is_empty()
    }
}

/// An activity asks whether it may call a model.
#[derive(Debug, Serialize, Deserialize)]
pub struct ModelCall {
    pub(crate) ticket: Ticket,
    /// Since it last asked.
    #[serde(rename = "spending")]
    pub(crate) usage: UsageDelta,
}

/// As many of a run's events as fit in one reply.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct EventPage {
    pub(crate) events: Vec<Event>,
    /// The number of the run's latest event.
    pub(crate) latest: u64,
    /// The number of the latest event that closed a request.
    pub(crate) latest_closed: u64,
    /// The run is over or cancelled.
    pub(crate) stopped: bool,
}

/// What a person asks of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientCommand {
    Answer { request: RequestId, answer: Answer },
    Cancel,
    Resume { settings: Settings },
}

/// Why a workflow will not start, or will not execute a command. As an error it prints as JSON, since Temporal passes on
/// only the message of a rejected update.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[error("{}", serde_json::json!(self))]
pub enum Refusal {
    Invalid(Problems),
    Unsupported(String),
    #[serde(untagged)]
    Answer(AnswerRefusal),
}

impl Refusal {
    pub(crate) fn into_error(self, run: &RunId) -> crate::Error {
        use pae_exec::Error;

        crate::Error::Refused(match self {
            Self::Invalid(problems) => Error::Invalid(problems),
            Self::Unsupported(why) => Error::Unsupported(why),
            Self::Answer(refusal) => Error::refused_answer(run, refusal),
        })
    }
}

/// How many bytes `value` takes as a payload.
pub(crate) fn size(value: &impl Serialize) -> usize {
    struct Count(usize);

    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut count = Count(0);
    // What cannot be written is refused by the SDK, with its own error.
    let _ = serde_json::to_writer(&mut count, value);
    count.0
}

/// Ends a sentence about something that is too large.
pub(crate) fn too_large(size: usize, limit: usize) -> String {
    format!("{} KiB, and the limit on Temporal is {} KiB", size.div_ceil(1024), limit >> 10)
}
