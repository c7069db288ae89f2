//! Collects problems and warnings, up to a number that a person or a model can act on.

use crate::{
    PlanDraft, Problem, ProblemKind, Problems,
    value::{place::Place, wording::clip},
};

const MOST_PROBLEMS: usize = 100;

#[derive(Default)]
pub(crate) struct Log {
    /// The index of the step being looked at, if any.
    pub(crate) step: Option<usize>,
    problems: Vec<(Option<usize>, Problem)>,
    warnings: Vec<(Option<usize>, Problem)>,
}

impl Log {
    /// Messages are closures because finding what was meant is costly, and pointless once the log is full.
    pub(crate) fn problem(&mut self, kind: ProblemKind, place: &Place<'_>, message: impl FnOnce() -> String) {
        self.add(kind, || Problem::new(kind, message()).at(&place.to_string()));
    }

    pub(crate) fn warn(&mut self, place: &Place<'_>, message: impl FnOnce() -> String) {
        self.problem(ProblemKind::Slip, place, message);
    }

    pub(crate) fn add(&mut self, kind: ProblemKind, problem: impl FnOnce() -> Problem) {
        let list = if kind == ProblemKind::Slip { &mut self.warnings } else { &mut self.problems };
        if list.len() <= MOST_PROBLEMS {
            let entry = (self.step, problem());
            if list.last() != Some(&entry) {
                list.push(entry);
            }
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.problems.len() > MOST_PROBLEMS
    }

    /// The problems, or if there are none, the warnings.
    pub(crate) fn finish(self, draft: &PlanDraft) -> Result<Vec<Problem>, Problems> {
        if self.problems.is_empty() {
            return Ok(present(self.warnings, draft));
        }
        let more = self.is_full().then(|| {
            let message = format!("there are more problems; only {MOST_PROBLEMS} are listed");
            Problem::new(ProblemKind::Limit, message)
        });
        Err(present(self.problems, draft).into_iter().chain(more).collect())
    }
}

/// Puts entries in the order of the plan, and says where each is.
fn present(mut entries: Vec<(Option<usize>, Problem)>, draft: &PlanDraft) -> Vec<Problem> {
    entries.truncate(MOST_PROBLEMS);
    entries.sort_by_key(|(step, _)| step.unwrap_or(usize::MAX));
    for (step, problem) in &mut entries {
        let Some(step) = step.map(|index| &draft.steps[index]) else { continue };
        problem.step = Some(clip(step.id.as_str()).as_ref().into());
        let task = step.params.as_ref().and_then(|params| params["task"].as_str());
        if problem.place.as_deref() == Some("params.task")
            && task.is_some()
            && task == step.description.as_deref()
        {
            problem.place = Some("description".into());
        }
    }
    draft.find_lines(&mut entries);
    entries.into_iter().map(|(_, problem)| problem).collect()
}
