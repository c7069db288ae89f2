//! What those who watch a run are told. Serialised, an event is one line of `--events`.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Problems, Request, RequestId, Revision, RunStatus, StepId, StepReport, Usage, Verdict};

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its number within the run, from 1. An event that is not journaled repeats the latest number.
    #[serde(default)]
    pub seq: u64,
    /// When, to the millisecond; serialised as RFC 3339. Runs of format 1 did not record it.
    #[serde(default, with = "rfc3339")]
    pub time: Option<SystemTime>,
    /// When, on the clock of [`Report::elapsed_ms`](crate::Report::elapsed_ms).
    pub at_ms: f64,
    /// What.
    #[serde(flatten)]
    pub kind: EventKind,
}

impl Event {
    /// An event with these parts, and no number or time yet.
    pub fn new(at_ms: f64, kind: EventKind) -> Self {
        Self { seq: 0, time: None, at_ms, kind }
    }
}

/// Kinds of [`Event`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The run's status changed.
    Status {
        /// The new status.
        status: RunStatus,
    },
    /// A plan was adopted.
    Plan {
        /// Its new steps, and those that it removes.
        revision: Revision,
    },
    /// A proposed plan went back to its planner for repair.
    Rejected {
        /// The step that holds the child run, if it was a child run's plan.
        parent: Option<StepId>,
        /// What was wrong with it.
        problems: Problems,
    },
    /// A new plan was asked for.
    Replanning {
        /// The step that holds the child run, if it is for a child run.
        parent: Option<StepId>,
        /// Why.
        reason: String,
    },
    /// A step started, failed an attempt, began to wait, or ended.
    Step {
        /// The step as it now is.
        step: Box<StepReport>,
    },
    /// A `for_each` got its list.
    Expanded {
        /// The step.
        step: StepId,
        /// How many instances it has.
        instances: usize,
    },
    /// A person is needed.
    Asked {
        /// What for.
        request: Box<Request>,
    },
    /// A request was answered or withdrawn.
    Closed {
        /// Which.
        request: RequestId,
    },
    /// The monitor looked at progress, or at the outcome.
    Verdict {
        /// What it said.
        verdict: Verdict,
    },
    /// A model replied.
    Usage {
        /// What the run's model calls have cost so far.
        usage: Usage,
    },
    /// Something is worth knowing.
    Warning {
        /// What.
        message: String,
    },
    /// More of the answer was written. This is not journaled, and only the report's answer counts.
    AnswerText {
        /// The new piece.
        text: String,
    },
    /// A model call failed, and is tried again after a wait. This is not journaled.
    ModelRetry {
        /// Why it failed.
        error: String,
        /// How long the wait is.
        wait_ms: u64,
    },
}

mod rfc3339 {
    use std::time::SystemTime;

    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(
        time: &Option<SystemTime>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let time = time.and_then(|time| Timestamp::try_from(time).ok());
        time.map(|time| format!("{time:.3}")).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(json: D) -> Result<Option<SystemTime>, D::Error> {
        let time = Option::<String>::deserialize(json)?;
        let parse = |text: String| text.parse::<Timestamp>().and_then(SystemTime::try_from);
        time.map(parse).transpose().map_err(D::Error::custom)
    }
}
