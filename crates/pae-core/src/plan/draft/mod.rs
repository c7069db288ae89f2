//! A plan as someone wrote it. Nothing here is checked yet.

mod inputs;
mod json;
mod lines;
mod schema;
mod spelling;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Map, Value};

pub(crate) use self::inputs::inputs_named_in;
use self::json::Json;
use crate::{Problem, ProblemKind, Problems, StepId, value::is_default};

const MAX_STEPS: usize = 1_000_000;
/// How deep groups may nest.
pub(crate) const MAX_GROUP_DEPTH: usize = 8;

/// An unchecked plan. Only [`check`](Self::check) makes a [`Plan`](crate::Plan) of it.
///
/// It is deserialized from any of the known spellings, and serialized in the canonical one. What could not be read
/// travels with it, so a flawed draft is still flawed on the other side.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PlanDraft {
    /// What the plan is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// Default values for `${input.NAME}`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub inputs: Map<String, Value>,
    /// The steps, in any order.
    pub steps: Vec<StepDraft>,
    /// Any JSON with references. When it is there, it is the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// These steps are only a start: once they have ended, the planner sees their results and plans the rest.
    #[serde(rename = "continue", skip_serializing_if = "is_default")]
    pub continues: bool,
    #[serde(rename = "$flaws", skip_serializing_if = "Vec::is_empty")]
    pub(crate) flaws: Vec<Problem>,
    #[serde(skip)]
    text: Origin<Arc<str>>,
}

/// One step of a [`PlanDraft`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepDraft {
    /// Unique in the plan.
    pub id: StepId,
    /// For people, and the task of a model step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The tool to call. With no tool and no parameters, this is a model step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The parameters. Strings in them may hold references.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub params: Option<Value>,
    /// If the step fails, treat it like one that was ruled out.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Steps to wait for, besides those referred to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<StepId>,
    /// A list, or a reference to one. The step runs once for each `${item}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_each: Option<Value>,
    /// A condition. The step runs only if it is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// A condition. The step runs only if it is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unless: Option<String>,
    /// A condition on the step's own result. If it is false, the step fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<String>,
    /// Runs the step in rounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<Box<Repeat>>,
    /// In place of a tool: the steps of a group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<StepDraft>>,
    /// The result of a group. Without it, that is an object of its steps' results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// What was wrong with the step as it was written, kept for the checker to report.
    #[serde(rename = "$flaws", skip_serializing_if = "Vec::is_empty")]
    pub(crate) flaws: Vec<Problem>,
    /// Its index among the steps that were read.
    #[serde(skip)]
    position: Origin<usize>,
}

/// How a step runs in rounds. Its conditions and `with` may name the latest result as `${ID.last}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Repeat {
    /// Another round follows if this condition is true.
    #[serde(rename = "while", skip_serializing_if = "Option::is_none")]
    pub r#while: Option<String>,
    /// Another round follows if this condition is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// Parameters that later calls add or replace.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub with: Map<String, Value>,
    /// Numbers added to parameters for each later call.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub add: Map<String, Value>,
    /// A pause between rounds.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_ms: u64,
    /// The most rounds; 100 by default. If more are needed, the step fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u32>,
}

/// Where something was read from, if it was. It serves to find lines, and makes no two drafts unequal.
#[derive(Clone, Default)]
struct Origin<T>(Option<T>);

impl PlanDraft {
    /// The most bytes that the text of a plan may have.
    pub const MAX_BYTES: usize = 256 << 20;

    /// A draft of these steps.
    pub fn new(steps: impl IntoIterator<Item = StepDraft>) -> Self {
        Self { steps: steps.into_iter().collect(), ..Self::default() }
    }

    /// Reads a plan from a file's content: UTF-8, or UTF-16 with a byte order mark. See [`parse`](Self::parse).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Problems> {
        Self::check_length(bytes.len())?;
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            let message = format!("the text is not valid {}; save the plan as UTF-8", encoding.name());
            let mut problem = Problem::new(ProblemKind::Format, message);
            problem.line =
                text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).map(|at| at + 1);
            return Err(problem.into());
        }
        Self::parse(&text)
    }

    /// Reads a plan from text, in any of the known spellings, with or without comments and trailing commas. Problems
    /// carry their line, also those that [`check`](Self::check) finds later.
    pub fn parse(text: &str) -> Result<Self, Problems> {
        Self::check_length(text.len())?;
        let text = text.trim_start_matches('\u{feff}');
        Ok(Self { text: Origin(Some(text.into())), ..spelling::plan(json::parse(text)?)? })
    }

    /// Reads a plan from JSON, in any of the known spellings. It fails only if the JSON is no plan at all; flaws
    /// of single steps are kept for [`check`](Self::check), which reports them with the rest.
    pub fn from_value(value: Value) -> Result<Self, Problems> {
        Ok(spelling::plan(value)?)
    }

    /// Every step, each group followed by its own.
    pub fn all_steps(&self) -> impl Iterator<Item = &StepDraft> {
        self.steps.iter().flat_map(StepDraft::with_nested)
    }

    /// Writes `text` so that nothing in it is read as a reference.
    pub fn escape(text: &str) -> String {
        text.replace("${", "$${")
    }

    fn check_length(bytes: usize) -> Result<(), Problem> {
        if bytes > Self::MAX_BYTES {
            let message = format!("the plan is larger than {} MiB", Self::MAX_BYTES >> 20);
            return Err(Problem::new(ProblemKind::Limit, message));
        }
        Ok(())
    }

    pub(crate) fn check_step_count(count: usize) -> Result<(), Problem> {
        if count > MAX_STEPS {
            let message = format!("the plan has {count} steps, and the limit is {MAX_STEPS}");
            return Err(Problem::new(ProblemKind::Limit, message));
        }
        Ok(())
    }

    /// Takes out what was kept only for the checker's messages: the text, and the flaws of the plan itself.
    pub(crate) fn take_reading(&mut self) -> (Option<Arc<str>>, Vec<Problem>) {
        (self.text.0.take(), std::mem::take(&mut self.flaws))
    }

    /// The step at each of these positions: in the plan, in that step's group, and so on.
    pub(crate) fn steps_along(&self, positions: &[usize]) -> impl Iterator<Item = &StepDraft> {
        positions.iter().scan(&self.steps[..], |steps, position| {
            let step = steps.get(*position)?;
            *steps = step.steps.as_deref().unwrap_or_default();
            Some(step)
        })
    }

    /// Its `output`, unless more steps are to follow.
    pub(crate) fn final_output(&self) -> Option<&Value> {
        self.output.as_ref().filter(|_| !self.continues)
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
            expect: None,
            repeat: None,
            steps: None,
            output: None,
            flaws: Vec::new(),
            position: Origin(None),
        }
    }

    /// A step that runs these steps as a plan of their own.
    pub fn group(id: impl Into<StepId>, steps: impl IntoIterator<Item = Self>) -> Self {
        Self {
            tool: None,
            params: None,
            steps: Some(steps.into_iter().collect()),
            ..Self::new(id, "", Value::Null)
        }
    }

    /// Reads one step, in any of the known spellings, such as a step of a plan that is still streaming in. It fails
    /// on any flaw, since the step may be acted on before its plan is checked.
    pub fn from_value(value: Value) -> Result<Self, Problems> {
        let step = Self { position: Origin(None), ..spelling::step(0, 0, value) };
        let flaws =
            step.with_nested().flat_map(|step| step.flaws.iter().map(|flaw| flaw.clone().in_step(&step.id)));
        let flaws: Problems = flaws.collect();
        if flaws.is_empty() { Ok(step) } else { Err(flaws) }
    }

    /// Adds steps to wait for.
    #[must_use]
    pub fn after(mut self, steps: impl IntoIterator<Item = impl Into<StepId>>) -> Self {
        self.depends_on.extend(steps.into_iter().map(Into::into));
        self
    }

    /// This step, then those of its group, at any depth.
    pub(crate) fn with_nested(&self) -> impl Iterator<Item = &Self> {
        let (mut first, mut rest) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            let step = first.take().or_else(|| rest.pop())?;
            rest.extend(step.steps.iter().flatten().rev());
            Some(step)
        })
    }
}

impl<'de> Deserialize<'de> for PlanDraft {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(Json::deserialize(deserializer)?.0).map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for StepDraft {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { position: Origin(None), ..spelling::step(0, 0, Json::deserialize(deserializer)?.0) })
    }
}

impl<T> PartialEq for Origin<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> fmt::Debug for Origin<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
