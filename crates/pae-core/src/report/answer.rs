//! What a person says to a request, and how a report tells of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Request;

/// A person's answer to a [`Request`].
///
/// ```
/// use pae_core::Answer;
///
/// let answer = Answer::Approve.with_params(serde_json::json!({"amount": 250})).with_reason("half").by("ops");
/// assert_eq!(*answer.choice(), Answer::Approve);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Yes.
    Approve,
    /// No.
    Deny,
    /// The answer to a question.
    Text(String),
    /// The write did not happen: make it again.
    Retry,
    /// The write happened, with this result.
    Done(Value),
    /// The write did not happen: let the step fail.
    Failed,
    /// One of the others, with more to say. [`with_reason`](Self::with_reason) and its like make one.
    Detailed(Box<DetailedAnswer>),
}

/// An answer with who gave it, when and why, and the parameters that they put in place of the call's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DetailedAnswer {
    /// What they chose. It is never [`Answer::Detailed`].
    pub answer: Answer,
    /// What an approved call is made with, if they edited it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Arc<Value>>,
    /// Why. Planners are shown it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Who. It is recorded as given, and proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answered_at_ms: Option<u64>,
}

/// A request that a person has answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AnsweredRequest {
    /// What was asked, with the parameters as planned.
    pub request: Request,
    /// What they chose. It is never [`Answer::Detailed`].
    pub answer: Answer,
    /// The parameters as edited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Arc<Value>>,
    /// Why, if they said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Who, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When, in milliseconds since 1970, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answered_at_ms: Option<u64>,
}

impl AnsweredRequest {
    /// A request with its answer.
    pub fn new(request: Request, answer: Answer) -> Self {
        let DetailedAnswer { answer, params, reason, by, answered_at_ms } = answer.into_details();
        let params = params.filter(|edited| *edited != request.params);
        Self { request: Request { schema: None, ..request }, answer, params, reason, by, answered_at_ms }
    }
}

impl Answer {
    /// Approves the call with these parameters in place of its own.
    #[must_use]
    pub fn with_params(self, params: Value) -> Self {
        self.change(|details| details.params = Some(Arc::new(params)))
    }

    /// Says why. The planner is shown it, and a plan that is denied with a reason is written anew.
    #[must_use]
    pub fn with_reason(self, reason: impl Into<String>) -> Self {
        self.change(|details| details.reason = Some(reason.into()).filter(|reason| !reason.trim().is_empty()))
    }

    /// Says who answers.
    #[must_use]
    pub fn by(self, name: impl Into<String>) -> Self {
        self.change(|details| details.by = Some(name.into()).filter(|name| !name.trim().is_empty()))
    }

    /// Says when, in milliseconds since 1970, unless that is said already. Drivers do this as they take an answer.
    #[must_use]
    pub fn at(self, unix_ms: u64) -> Self {
        self.change(|details| details.answered_at_ms = details.answered_at_ms.or(Some(unix_ms)))
    }

    /// The answer without its details.
    pub fn choice(&self) -> &Self {
        self.details().map_or(self, |details| &details.answer)
    }

    pub(crate) fn details(&self) -> Option<&DetailedAnswer> {
        match self {
            Self::Detailed(details) => Some(details),
            _ => None,
        }
    }

    fn into_details(self) -> DetailedAnswer {
        match self {
            Self::Detailed(details) => *details,
            answer => DetailedAnswer { answer, params: None, reason: None, by: None, answered_at_ms: None },
        }
    }

    fn change(self, change: impl FnOnce(&mut DetailedAnswer)) -> Self {
        let mut details = self.into_details();
        change(&mut details);
        Self::Detailed(Box::new(details))
    }
}
