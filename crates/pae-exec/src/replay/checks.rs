//! What a replay checks: each prompt, each call that has no entry, and how the run ends.

use pae_core::{
    Effect, ModelCall, ModelRequest, ModelRole, Report, RequestKind, RunStatus, StepId, run::Entry,
};
use serde_json::{Value, json};

use super::{
    Difference, Models,
    difference::brief,
    player::{Player, Waiting},
    recording::Outcome,
};

impl Player<'_> {
    pub(super) fn check_prompt(
        &self,
        request: &ModelRequest,
        recorded: &ModelCall,
    ) -> Result<(), Difference> {
        let (step, caller) = (recorded.step.as_ref(), caller(request.role, recorded.step.as_ref()));
        match (recorded.role, &recorded.request) {
            (Some(role), _) if role != request.role => Err(Difference::new(
                step,
                format!("{caller} calls the model where the recording has the {role}'s call"),
            )),
            // As JSON, since a request also holds hints that are not recorded.
            (_, Some(recorded)) if self.models == Models::Recorded && json!(recorded) != json!(request) => {
                let difference = Difference::new(step, format!("the prompt of {caller} differs"));
                Err(difference.between(&json!(recorded), &json!(request)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn not_recorded(&self, waiting: &Waiting<'_>) -> Difference {
        match waiting {
            Waiting::Tool(call) => self.call_not_recorded(&call.step, &call.tool, &call.params),
            Waiting::Model(task, call) => {
                let caller = caller(call.request.role, task.step.as_ref());
                Difference::new(
                    task.step.as_ref(),
                    format!("{caller} makes a model call that is not in the recording"),
                )
            }
        }
    }

    /// Compares with the likeliest of the recorded calls that are left.
    fn call_not_recorded(&self, step: &StepId, tool: &str, params: &Value) -> Difference {
        let alike = self.script.unused().filter_map(|entry| match entry {
            Entry::ToolCall { step: own, tool: name, params, .. } if **name == *tool => {
                Some((own != step, params))
            }
            _ => None,
        });
        let message = format!("step `{step}` makes a call to `{tool}` that is not in the recording");
        match alike.min_by_key(|(is_of_another_step, _)| *is_of_another_step) {
            Some((_, recorded)) if **recorded != *params => {
                Difference::new(Some(step), message).between(recorded, params)
            }
            _ => Difference::new(Some(step), format!("{message}: {}", brief(params))),
        }
    }

    /// What differs once the replay can go no further.
    pub(super) fn compare(&self, report: &Report) -> Option<Difference> {
        let (recorded, is_live) = (&self.recording.outcome, self.models == Models::Live);
        if let Some(request) = report.requests.first().filter(|_| recorded.status != RunStatus::Waiting) {
            return Some(match (&request.step, &request.tool) {
                (Some(step), Some(tool)) if request.kind == RequestKind::Approval => {
                    self.call_not_recorded(step, tool, &request.params)
                }
                (step, _) => Difference::new(
                    step.as_ref(),
                    format!("the replay asks what the recording has no answer to: {}", request.message),
                ),
            });
        }
        if report.status != recorded.status {
            let reason = report.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            return Some(Difference::new(
                None,
                format!(
                    "the recorded run is {}, but the replay is {}{reason}",
                    recorded.status, report.status
                ),
            ));
        }
        let left_out = self.script.unused().find_map(|entry| match entry {
            Entry::ToolCall { step, tool, params, error: None, .. } => {
                let is_read =
                    self.recording.tools.get(tool).is_some_and(|spec| spec.effect_of(params) == Effect::Read);
                let message = format!(
                    "the replay does not make the call to `{tool}` of the recorded step `{step}`: {}",
                    brief(params)
                );
                (!is_live || !is_read).then(|| Difference::new(Some(step), message))
            }
            _ => None,
        });
        left_out.or_else(|| Difference::of_outcomes(recorded, &Outcome::of(report)).filter(|_| !is_live))
    }
}

fn caller(role: ModelRole, step: Option<&StepId>) -> String {
    match step {
        Some(step) if role == ModelRole::Step => format!("step `{step}`"),
        Some(step) => format!("the {role} of step `{step}`"),
        None => format!("the {role}"),
    }
}
