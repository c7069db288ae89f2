//! How a tool says what became of a call.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

/// Why a call gave no result. The message is shown to people and to the planner, so keep secrets out of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    kind: ToolErrorKind,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retry_after: Option<Duration>,
}

/// What is known of a failed call. With the tool's [`Effect`](crate::Effect), this decides what happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolErrorKind {
    /// A transient error, and nothing happened: a refused connection, a rate limit. Any tool is retried.
    NothingHappened,
    /// A transient error. A `write` may have done part of its work, so it is not retried, and a repeat needs approval.
    Transient,
    /// The call failed, and would again. A `write` may have done part of its work, so a repeat needs approval.
    Failed,
    /// The call may or may not have taken effect. A `write` is then in doubt; other tools are retried.
    Unknown,
    /// The call took too long, so its outcome is unknown.
    TimedOut,
    /// The call ended, but its result cannot be kept. A `write` is then in doubt; no tool is retried.
    UnusableResult,
    /// The call was turned down before anything happened, and would be again: an HTTP 4xx, a bad argument.
    Refused,
}

impl ToolError {
    pub(crate) fn new(kind: ToolErrorKind, message: impl fmt::Display) -> Self {
        // The alternate form is how `anyhow` and its like print their causes.
        Self { kind, message: format!("{message:#}"), retry_after: None }
    }

    /// See [`ToolErrorKind::NothingHappened`].
    pub fn nothing_happened(message: impl fmt::Display) -> Self {
        Self::new(ToolErrorKind::NothingHappened, message)
    }

    /// See [`ToolErrorKind::Transient`].
    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(ToolErrorKind::Transient, message)
    }

    /// See [`ToolErrorKind::Failed`].
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ToolErrorKind::Failed, message)
    }

    /// See [`ToolErrorKind::Refused`].
    pub fn refused(message: impl fmt::Display) -> Self {
        Self::new(ToolErrorKind::Refused, message)
    }

    /// See [`ToolErrorKind::Unknown`].
    pub fn unknown(message: impl fmt::Display) -> Self {
        Self::new(ToolErrorKind::Unknown, message)
    }

    /// See [`ToolErrorKind::TimedOut`].
    pub fn timed_out(after: Duration) -> Self {
        Self::new(ToolErrorKind::TimedOut, format_args!("timed out after {after:?}"))
    }

    /// See [`ToolErrorKind::UnusableResult`].
    pub fn unusable_result(message: impl fmt::Display) -> Self {
        Self::new(ToolErrorKind::UnusableResult, message)
    }

    /// Asks for at least this long before a retry.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// What is known of the call.
    pub fn kind(&self) -> ToolErrorKind {
        self.kind
    }

    /// How long the service asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The same error in other words.
    #[must_use]
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }
}
