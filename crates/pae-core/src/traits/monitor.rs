//! Judging how a run is going, and the stock rules for when a failure calls for a new plan.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BoxError, Context, FailureKind, PlanDraft, StepId, StepReport, StepStatus};

/// Looks at a run and says whether to carry on.
#[async_trait]
pub trait Monitor: Send + Sync {
    /// Gives a verdict. An error is reported as [`Judgement::Unreadable`], never taken for approval.
    async fn judge(&self, observation: &Observation, context: &Context) -> Result<Verdict, BoxError>;
}

/// What a monitor is shown. Results are whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observation {
    /// What the user wants.
    pub goal: String,
    /// Why the monitor is asked.
    pub occasion: Occasion,
    /// The plan in force.
    pub plan: PlanDraft,
    /// Every step so far.
    pub steps: Vec<StepReport>,
    /// The answer, on [`Occasion::Outcome`].
    pub answer: Value,
}

/// Why a monitor is asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Occasion {
    /// A step that is not optional failed, and retries did not cure it.
    Failure,
    /// A group of steps finished in an adaptive run.
    #[default]
    Checkpoint,
    /// The run is over, and an evaluation was asked for. The verdict changes nothing.
    Outcome,
}

/// A monitor's opinion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// How the run is going.
    #[serde(rename = "verdict")]
    pub judgement: Judgement,
    /// Why.
    pub reason: String,
    /// What to do about it.
    #[serde(default)]
    pub suggestion: Option<String>,
    /// A question for the user. The run waits for the answer, then has the plan refined with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
}

impl Verdict {
    /// A verdict with no suggestion and no question.
    pub fn new(judgement: Judgement, reason: impl Into<String>) -> Self {
        Self { judgement, reason: reason.into(), suggestion: None, question: None }
    }
}

/// How a run is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Judgement {
    /// Carry on with the plan as it is.
    OnTrack,
    /// Have the rest of the plan rewritten.
    NeedsAdjustment,
    /// Stop, and answer with what there is.
    OffTrack,
    /// The monitor gave no usable verdict. The run carries on, and its report says so.
    Unreadable,
}

impl std::fmt::Display for Judgement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The monitor that needs no model: it decides by rule which failures call for a new plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplanPolicy {
    /// Any failure that retries did not cure.
    #[default]
    AnyFailure,
    /// Only a failed step that others depend on, two or more failures, or a time-out.
    SeriousFailure,
    /// None.
    Never,
}

#[async_trait]
impl Monitor for ReplanPolicy {
    async fn judge(&self, observation: &Observation, _: &Context) -> Result<Verdict, BoxError> {
        let steps = &observation.steps;
        let failed: Vec<&StepReport> = steps
            .iter()
            .filter(|step| step.status == StepStatus::Failed && !step.optional && !step.replaced)
            .collect();
        // A failed `for_each` or child run is listed beside the part of it that failed, and is no second failure.
        let causes: Vec<&StepReport> =
            failed.iter().copied().filter(|step| step.failure != Some(FailureKind::Part)).collect();
        let needed: foldhash::HashSet<&StepId> = steps.iter().flat_map(|step| &step.depends_on).collect();
        let serious = causes.len() >= 2
            || failed
                .iter()
                .any(|step| step.failure == Some(FailureKind::TimedOut) || needed.contains(&step.id));
        let replan = match self {
            Self::AnyFailure => !failed.is_empty(),
            Self::SeriousFailure => serious,
            Self::Never => false,
        };
        if !replan {
            return Ok(Verdict::new(Judgement::OnTrack, "no failure calls for a new plan"));
        }
        let named = if causes.is_empty() { &failed } else { &causes };
        let mut names: Vec<String> = named.iter().take(5).map(|step| format!("`{}`", step.id)).collect();
        if named.len() > names.len() {
            names.push(format!("and {} more", named.len() - names.len()));
        }
        Ok(Verdict::new(Judgement::NeedsAdjustment, format!("{} failed", names.join(", "))))
    }
}
