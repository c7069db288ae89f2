//! What can be wrong with a plan.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{StepId, value::wording::clip};

/// One thing that is wrong with a plan, or, as a warning, likely to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// The step that it is in, if it is in one.
    pub step: Option<StepId>,
    /// What is wrong and, where possible, what was meant.
    pub message: String,
    /// Where in the step or the plan, such as `params.filter.ids[0]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// The line of the plan's text, from 1, where the plan was read from text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// Which kind of fault it is.
    pub kind: ProblemKind,
}

/// Kinds of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProblemKind {
    /// The text is not JSON, or not shaped like a plan.
    Format,
    /// The plan passes a limit of size or nesting.
    Limit,
    /// An id is missing, malformed, reserved or used twice.
    Id,
    /// No tool has that name.
    UnknownTool,
    /// A reference or a dependency names no step or input.
    Dangling,
    /// Steps wait for each other.
    Cycle,
    /// Parameters break the tool's schema.
    Params,
    /// A reference is malformed, of the wrong type, or has a path that its source rules out.
    Reference,
    /// Something is allowed, but probably not what was meant.
    Slip,
}

impl Problem {
    /// A problem of the plan as a whole.
    pub fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { step: None, message: message.into(), place: None, line: None, kind }
    }

    /// Names the step.
    #[must_use]
    pub fn in_step(mut self, step: impl Into<StepId>) -> Self {
        self.step = Some(step.into());
        self
    }

    pub(crate) fn at(mut self, place: &str) -> Self {
        self.place = Some(clip(place).into_owned()).filter(|place| !place.is_empty());
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.line.map(|line| format!("line {line}")),
            self.step.as_ref().map(|step| format!("step `{step}`")),
            self.place
                .as_ref()
                .map(|place| format!("`{place}`"))
                .filter(|place| !self.message.contains(place)),
        ];
        let location = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        if location.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{location}: {}", self.message)
        }
    }
}

/// Everything that is wrong with a plan, so that one repair can fix it all. Displays as a line for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Problems(Vec<Problem>);

impl std::ops::Deref for Problems {
    type Target = [Problem];

    fn deref(&self) -> &[Problem] {
        &self.0
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl FromIterator<Problem> for Problems {
    fn from_iter<I: IntoIterator<Item = Problem>>(problems: I) -> Self {
        Self(problems.into_iter().collect())
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problems {}
