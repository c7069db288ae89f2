//! A saved plan: reading it, giving it inputs, and pointing at the lines that are wrong.

use std::{fmt::Write, path::Path};

use pae::{PlanDraft, Problem, ProblemKind, Problems};
use serde_json::{Map, Value};

use crate::{exit::Failure, files, text};

/// More problems than this are left to `--json`.
const PROBLEMS_SHOWN: usize = 20;
const EXCERPT_WIDTH: usize = 160;

/// The text that a plan was read from.
pub(crate) struct PlanFile {
    name: String,
    text: String,
}

impl PlanFile {
    pub(crate) fn read(path: &Path) -> Result<(Self, PlanDraft), Failure> {
        let text = files::read_text(path, PlanDraft::MAX_BYTES).map_err(|message| {
            Failure::invalid(&message, Problem::new(ProblemKind::Format, &message).into())
        })?;
        let file = Self { name: files::name(path), text };
        let draft = PlanDraft::parse(&file.text).map_err(|problems| file.refuse(problems))?;
        Ok((file, draft))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn refuse(&self, problems: Problems) -> Failure {
        let count = text::count(problems.len(), "problem");
        Failure::invalid(
            format!("{} has {count}; nothing ran\n{}", self.name, self.explain(&problems)),
            problems,
        )
    }

    /// Each problem, followed by the line that it is on.
    pub(crate) fn explain(&self, problems: &[Problem]) -> String {
        let mut message = String::new();
        for problem in problems.iter().take(PROBLEMS_SHOWN) {
            let located = problem.line.is_some() || problem.step.is_some();
            let _ = writeln!(message, "{}{} {problem}", self.name, if located { "," } else { ":" });
            let source =
                problem.line.and_then(|line| Some((line, self.text.lines().nth(line.checked_sub(1)?)?)));
            if let Some((line, source)) = source {
                let _ = writeln!(message, "{line:>6} | {}", excerpt(source, problem));
            }
        }
        if problems.len() > PROBLEMS_SHOWN {
            let _ = writeln!(message, "and {} more, which --json lists", problems.len() - PROBLEMS_SHOWN);
        }
        message.trim_end().to_owned()
    }

    /// Reads the `NAME=VALUE` of each `--input`.
    pub(crate) fn inputs(&self, draft: &PlanDraft, given: &[String]) -> Result<Map<String, Value>, Failure> {
        let input = |pair: &String| {
            let (name, value) = pair
                .split_once('=')
                .ok_or_else(|| format!("`--input {pair}` has no value: write NAME=VALUE"))?;
            let default = draft.inputs.get(name);
            if default.is_none() && draft.input_schema()["properties"].get(name).is_none() {
                let known: Vec<&str> = draft.inputs.keys().map(String::as_str).collect();
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                return Err(format!("{} has no input `{name}`; under `inputs` it has {known}", self.name));
            }
            let value = typed_like(default, value).map_err(|kind| {
                format!("input `{name}` must be {kind}, as its default in {} is, not `{value}`", self.name)
            })?;
            Ok((name.to_owned(), value))
        };
        given.iter().map(input).collect::<Result<_, String>>().map_err(Failure::refused)
    }
}

/// Of a plan that is all on one line, the part that starts at the step.
fn excerpt(source: &str, problem: &Problem) -> String {
    let step = problem.step.as_ref().filter(|_| source.len() > EXCERPT_WIDTH);
    let as_id = |step| [format!("\"id\":\"{step}\""), format!("\"id\": \"{step}\"")];
    match step.and_then(|step| as_id(step).iter().find_map(|id| source.find(id))) {
        Some(start) => format!("…{}", text::line(&source[start..], EXCERPT_WIDTH)),
        None => text::line(source, EXCERPT_WIDTH),
    }
}

/// `text` as a value of the default's type, or else the name of that type.
fn typed_like(default: Option<&Value>, text: &str) -> Result<Value, &'static str> {
    let parsed = serde_json::from_str::<Value>(text).ok();
    match default {
        Some(Value::String(_)) => Ok(text.into()),
        Some(Value::Number(_)) => parsed.filter(Value::is_number).ok_or("a number"),
        Some(Value::Bool(_)) => parsed.filter(Value::is_boolean).ok_or("true or false"),
        Some(Value::Array(_)) => parsed.filter(Value::is_array).ok_or("a JSON list"),
        Some(Value::Object(_)) => parsed.filter(Value::is_object).ok_or("a JSON object"),
        Some(Value::Null) | None => Ok(parsed.unwrap_or_else(|| text.into())),
    }
}
