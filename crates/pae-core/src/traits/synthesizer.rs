//! Writing the answer from what a run found.

use std::fmt::Write;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BoxError, Context, Material, RunKind, StepReport, StepStatus, abridge_all};

/// Writes the answer. It has no say in the run's status.
#[async_trait]
pub trait Synthesizer: Send + Sync {
    /// Gives text, or a value that fits [`Findings::answer_schema`]. An error makes the run `partial`.
    async fn answer(&self, findings: &Findings, context: &Context) -> Result<Value, BoxError>;
}

/// What a run found. Results are whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Findings {
    /// What the user wants, or the task of a child run.
    pub goal: String,
    /// Which kind of run it was.
    pub kind: RunKind,
    /// Cut to a budget: what a child run's parent step depends on, or what the runs before a follow-up found.
    pub materials: Vec<Material>,
    /// Every step, including failures that a re-plan worked around.
    pub steps: Vec<StepReport>,
    /// Why the work is incomplete, if it is. The answer must say so.
    pub shortfall: Option<String>,
    /// The warnings of the run. Some mean that a result may be incomplete, which the answer should say.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// A JSON Schema that the answer must fit.
    pub answer_schema: Option<Value>,
    /// The goal follows up on earlier runs, which are among the `materials`.
    #[serde(default)]
    pub follow_up: bool,
    /// What the planner made of the results, if it [said so](crate::Proposal::summary).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

/// The synthesizer that needs no model: it lists each step with its result or error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digest;

#[async_trait]
impl Synthesizer for Digest {
    async fn answer(&self, findings: &Findings, _: &Context) -> Result<Value, BoxError> {
        Ok(digest(&findings.steps, findings.shortfall.as_deref()).into())
    }
}

pub(crate) fn digest(steps: &[StepReport], shortfall: Option<&str>) -> String {
    const SHOWN_STEPS: usize = 50;
    const SHOWN_BYTES: usize = 8000;

    let top: Vec<&StepReport> = steps.iter().filter(|step| step.parent.is_none()).collect();
    let shown = &top[..top.len().min(SHOWN_STEPS)];
    let results: Vec<&Value> = shown.iter().map(|step| &*step.result).collect();
    let mut text = shortfall.map(|reason| format!("Incomplete: {reason}\n")).unwrap_or_default();
    for (step, result) in shown.iter().zip(abridge_all(&results, SHOWN_BYTES)) {
        let _ = match (step.status, &step.error, &*result) {
            (StepStatus::Completed, _, Value::String(result)) => writeln!(text, "{}: {result}", step.id),
            (StepStatus::Completed, _, result) => writeln!(text, "{}: {result}", step.id),
            (status, Some(error), _) => writeln!(text, "{} ({status}): {error}", step.id),
            (status, None, _) => writeln!(text, "{} ({status})", step.id),
        };
    }
    if top.len() > shown.len() {
        let _ = write!(text, "… {} more steps", top.len() - shown.len());
    }
    text.trim_end().to_owned()
}
