//! Collects problems and warnings, up to a number that a person or a model can act on.

use crate::{
    PlanDraft, Problem, ProblemKind, Problems,
    value::{place::Place, wording::clip},
};

const MOST_PROBLEMS: usize = 100;

/// A problem, with the position of its step after those of the groups around it. Empty is the plan itself.
type Entry = (Vec<usize>, Problem);

#[derive(Default)]
pub(crate) struct Log {
    /// The index of the step being looked at, if any.
    pub(crate) step: Option<usize>,
    /// The indexes of the groups around it.
    groups: Vec<usize>,
    problems: Vec<Entry>,
    warnings: Vec<Entry>,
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
            let entry = (self.groups.iter().copied().chain(self.step).collect(), problem());
            if list.last() != Some(&entry) {
                list.push(entry);
            }
        }
    }

    /// The step being looked at is a group, and its steps are next.
    pub(crate) fn enter_group(&mut self) {
        self.groups.extend(self.step.take());
    }

    pub(crate) fn leave_group(&mut self) {
        self.step = self.groups.pop();
    }

    pub(crate) fn is_full(&self) -> bool {
        self.problems.len() > MOST_PROBLEMS
    }

    /// The problems, or if there are none, the warnings. `text` is what the draft was read from.
    pub(crate) fn finish(self, draft: &PlanDraft, text: Option<&str>) -> Result<Vec<Problem>, Problems> {
        if self.problems.is_empty() {
            return Ok(present(self.warnings, draft, text));
        }
        let more = self.is_full().then(|| {
            let message = format!("there are more problems; only {MOST_PROBLEMS} are listed");
            Problem::new(ProblemKind::Limit, message)
        });
        Err(present(self.problems, draft, text).into_iter().chain(more).collect())
    }
}

/// Puts entries in the order of the plan, and says where each is.
fn present(mut entries: Vec<Entry>, draft: &PlanDraft, text: Option<&str>) -> Vec<Problem> {
    entries.truncate(MOST_PROBLEMS);
    entries.sort_by(|(left, _), (right, _)| (left.is_empty(), left).cmp(&(right.is_empty(), right)));
    for (position, problem) in &mut entries {
        let steps: Vec<_> = draft.steps_along(position).collect();
        let Some(step) = steps.last() else { continue };
        problem.step = Some(Vec::from_iter(steps.iter().map(|step| clip(step.id.as_str()))).join("/").into());
        let task = step.params.as_ref().and_then(|params| params["task"].as_str());
        if problem.place.as_deref() == Some("params.task")
            && task.is_some()
            && task == step.description.as_deref()
        {
            problem.place = Some("description".into());
        }
    }
    text.into_iter().for_each(|text| draft.find_lines(text, &mut entries));
    entries.into_iter().map(|(_, problem)| problem).collect()
}
