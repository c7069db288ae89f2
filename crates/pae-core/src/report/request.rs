//! What a run asks of a person, and what they may answer.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PlanDraft, RequestId, StepId};

/// Something that only a person can decide.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// What to name when answering.
    pub id: RequestId,
    /// What kind of answer it takes.
    pub kind: RequestKind,
    /// The step that waits. For a review or a monitor's question: the step that holds the child run, if any.
    pub step: Option<StepId>,
    /// The tool to be called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<Arc<str>>,
    /// The exact parameters of the call.
    #[serde(default)]
    pub params: Arc<Value>,
    /// The question, or why a person is needed.
    pub message: String,
    /// The steps whose untrusted text reached the call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untrusted_sources: Vec<StepId>,
    /// The steps to review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Arc<PlanDraft>>,
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RequestKind {
    /// May this call be made? Takes [`Answer::Approve`] or [`Answer::Deny`].
    Approval,
    /// Takes [`Answer::Text`], or [`Answer::Deny`] to decline.
    Question,
    /// May this plan be run? Takes [`Answer::Approve`] or [`Answer::Deny`].
    Review,
    /// Did this write happen? Takes [`Answer::Retry`], [`Answer::Done`] or [`Answer::Failed`].
    InDoubt,
}

impl fmt::Display for RequestKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A person's answer to a [`Request`].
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
}

impl Request {
    /// Says why `answer` does not suit this request, if it does not.
    pub fn accepts(&self, answer: &Answer) -> Result<(), String> {
        let (suits, takes) = match self.kind {
            RequestKind::Approval | RequestKind::Review => {
                (matches!(answer, Answer::Approve | Answer::Deny), "approve or deny it")
            }
            RequestKind::Question => (matches!(answer, Answer::Text(_) | Answer::Deny), "answer or deny it"),
            RequestKind::InDoubt => (
                matches!(answer, Answer::Retry | Answer::Done(_) | Answer::Failed),
                "settle it as retry, done or failed",
            ),
        };
        if !suits {
            return Err(format!("request `{}` is of kind `{}`: {takes}", self.id, self.kind));
        }
        match answer {
            Answer::Done(result) => {
                crate::value::limit_passed(result).map_or(Ok(()), |e| Err(format!("the result {e}")))
            }
            _ => Ok(()),
        }
    }
}
