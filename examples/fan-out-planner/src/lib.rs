//! A planner in a crate of its own, which needs `pae-core` and no other part of pae.
//!
//! It uses no model. One that does would call [`Context::complete`], and so share the run's budget and journal.

use pae_core::{
    BoxError, Context, PlanDraft, PlanRequest, Planner, Proposal, StepDraft, StepStatus, async_trait,
};
use serde_json::json;

/// Calls a tool once for each whole number in the goal, and a second tool for the calls that fail.
pub struct FanOut {
    tool: String,
    param: String,
    fallback: Option<String>,
}

impl FanOut {
    /// Gives each number to `tool`, as the parameter `param`.
    pub fn new(tool: impl Into<String>, param: impl Into<String>) -> Self {
        Self { tool: tool.into(), param: param.into(), fallback: None }
    }

    /// Names the second tool.
    #[must_use]
    pub fn or_else(self, tool: impl Into<String>) -> Self {
        Self { fallback: Some(tool.into()), ..self }
    }

    /// The step for one number. A finished step that is stated again unchanged does not run again.
    fn step(&self, number: u64, request: &PlanRequest) -> StepDraft {
        let id = format!("n{number}");
        let has_failed =
            request.steps.iter().any(|step| step.id.as_str() == id && step.status == StepStatus::Failed);
        let tool = self.fallback.as_ref().filter(|_| has_failed).unwrap_or(&self.tool);
        StepDraft::new(id, tool, json!({&self.param: number}))
    }
}

#[async_trait]
impl Planner for FanOut {
    async fn plan(&self, request: &PlanRequest, _: &Context) -> Result<Proposal, BoxError> {
        // Every planner's draft is checked. A model would mend it; rules would only write it again.
        if let Some(rejection) = &request.rejected {
            return Ok(Proposal::decline(rejection.problems.to_string()));
        }
        let words = request.goal.split(|c: char| !c.is_ascii_digit());
        let numbers: std::collections::BTreeSet<u64> = words.filter_map(|word| word.parse().ok()).collect();
        if numbers.is_empty() {
            return Ok(Proposal::decline("the goal holds no number"));
        }
        Ok(Proposal::replace(PlanDraft::new(numbers.into_iter().map(|number| self.step(number, request)))))
    }
}
