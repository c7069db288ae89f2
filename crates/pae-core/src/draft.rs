//! A plan as someone wrote it. Nothing here is checked yet.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Problem, Problems, StepId, report::is_default};

/// An unchecked plan. Only [`check`](Self::check) makes a [`Plan`](crate::Plan) of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanDraft {
    /// What the plan is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// Default values for `${input.NAME}`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub inputs: Map<String, Value>,
    /// The steps, in any order.
    pub steps: Vec<StepDraft>,
    /// Any JSON with references. When it is there, it is the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(default, rename = "$flaws", skip_serializing_if = "Vec::is_empty")]
    pub(crate) flaws: Vec<Problem>,
}

/// One step of a [`PlanDraft`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepDraft {
    /// Unique in the plan.
    pub id: StepId,
    /// For people, and the task of a model step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The tool to call. With no tool and no parameters, this is a model step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The parameters. Strings in them may hold references.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Value>,
    /// If the step fails, treat it like one that was ruled out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Steps to wait for, besides those referred to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<StepId>,
    /// A list, or a reference to one. The step runs once for each `${item}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_each: Option<Value>,
    /// A reference. The step runs only if it is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// A reference. The step runs only if it is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unless: Option<String>,
    /// What was wrong with the step as it was written, kept for the checker to report.
    #[serde(default, rename = "$flaws", skip_serializing_if = "Vec::is_empty")]
    pub(crate) flaws: Vec<Problem>,
}

impl PlanDraft {
    /// A draft of these steps.
    pub fn new(steps: impl IntoIterator<Item = StepDraft>) -> Self {
        Self { steps: steps.into_iter().collect(), ..Self::default() }
    }

    /// Reads a plan from text, in any of the known spellings.
    pub fn parse(text: &str) -> Result<Self, Problems> {
        let format = |e: serde_json::Error| crate::Problem::new(crate::ProblemKind::Format, e.to_string());
        Self::from_value(serde_json::from_str(text).map_err(format)?)
    }

    /// Reads a plan from JSON, in any of the known spellings. It fails only if the JSON is no plan at all; flaws
    /// of single steps are kept for [`check`](Self::check), which reports them with the rest.
    pub fn from_value(value: Value) -> Result<Self, Problems> {
        serde_json::from_value(value)
            .map_err(|e| crate::Problem::new(crate::ProblemKind::Format, e.to_string()).into())
    }

    pub(crate) fn check_step_count(count: usize) -> Result<(), Problem> {
        if count <= 1_000_000 {
            return Ok(());
        }
        Err(Problem::new(
            crate::ProblemKind::Limit,
            format!("the plan has {count} steps; at most 1000000 are allowed"),
        ))
    }

    pub(crate) fn forget_reading(&mut self) {
        self.flaws.clear();
    }

    /// Writes `text` so that nothing in it is read as a reference.
    pub fn escape(text: &str) -> String {
        text.replace("${", "$${")
    }
}

impl StepDraft {
    /// A step that calls a tool.
    pub fn new(id: impl Into<StepId>, tool: impl Into<String>, params: Value) -> Self {
        Self {
            id: id.into(),
            description: None,
            tool: Some(tool.into()),
            params: Some(params),
            optional: false,
            depends_on: Vec::new(),
            for_each: None,
            when: None,
            unless: None,
            flaws: Vec::new(),
        }
    }

    /// Adds steps to wait for.
    #[must_use]
    pub fn after(mut self, steps: impl IntoIterator<Item = impl Into<StepId>>) -> Self {
        self.depends_on.extend(steps.into_iter().map(Into::into));
        self
    }
}
