//! What a run asks of a person, and which answers it takes.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Answer, DetailedAnswer};
use crate::{PlanDraft, RequestId, StepId, check_value, value::limit_passed};

const LONGEST_REASON: usize = 4000;
const LONGEST_NAME: usize = 200;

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
    /// The top-level parameters that it reached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untrusted_params: Vec<String>,
    /// The JSON Schema that edited parameters must fit. A large one is left out, and an edit is then checked only
    /// before the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<Value>>,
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

impl Request {
    /// Says why `answer` does not suit this request, if it does not.
    pub fn accepts(&self, answer: &Answer) -> Result<(), String> {
        let (details, answer) = (answer.details(), answer.choice());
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
        if let Answer::Done(result) = answer
            && let Some(limit) = limit_passed(result)
        {
            return Err(format!("the result {limit}"));
        }
        details.map_or(Ok(()), |details| self.accepts_details(details))
    }

    fn accepts_details(&self, details: &DetailedAnswer) -> Result<(), String> {
        if details.reason.as_ref().is_some_and(|reason| reason.len() > LONGEST_REASON) {
            return Err(format!("a reason is at most {LONGEST_REASON} bytes"));
        }
        if details
            .by
            .as_ref()
            .is_some_and(|name| name.len() > LONGEST_NAME || name.contains(char::is_control))
        {
            return Err(format!("a name is at most {LONGEST_NAME} bytes of printable text"));
        }
        let Some(params) = &details.params else { return Ok(()) };
        if (self.kind, &details.answer) != (RequestKind::Approval, &Answer::Approve) {
            return Err("parameters can be edited only when a call is approved".into());
        }
        if !params.is_object() {
            return Err("the edited parameters must be one JSON object".into());
        }
        if let Some(limit) = limit_passed(params) {
            return Err(format!("the edited call {limit}"));
        }
        let checked = self.schema.as_ref().map_or(Ok(()), |schema| check_value(schema, params));
        let tool = self.tool.as_deref().unwrap_or_default();
        checked.map_err(|error| format!("the edited parameters do not fit tool `{tool}`: {error}"))
    }
}
