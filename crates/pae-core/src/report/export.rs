//! The final plan of a run, as one plan that can be saved and run again.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::{
    Effect, FailureKind, PlanDraft, Report, Revision, StepDraft, StepId, StepReport,
    plan::{Program, Step, expr::Expr},
    value::place::Place,
};

/// The latest step of each id, without instances and the steps of child runs.
struct Newest<'a>(HashMap<&'a StepId, &'a StepReport>);

impl Report {
    /// The run's final plan: every revision's steps, without those that were replaced. `None` if it has no plan.
    ///
    /// Each id stands for its latest step. So if a re-plan gave a new meaning to an id that a finished step had
    /// used, the checker may find fault with the plan.
    pub fn plan(&self) -> Option<PlanDraft> {
        let revisions: Vec<_> = self.revisions.iter().filter(|revision| revision.parent.is_none()).collect();
        let listed = self.steps.iter().filter(|step| step.parent.is_none());
        let newest = Newest(listed.map(|step| (&step.id, step)).collect());
        // A failed `for_each` is replaced, yet a later step may use the instances that finished.
        let kept = newest.with_sources(newest.0.values().copied().filter(|step| !step.replaced));
        // These must stay ahead of a step of an earlier revision, which knew their ids in another meaning.
        let ahead = newest.with_sources(
            kept.values()
                .flat_map(|step| newest.sources(step).filter(|source| source.revision > step.revision)),
        );
        let has_effects = self.steps.iter().any(|step| step.effect > Some(Effect::Read));

        let mut plan = PlanDraft::new([]);
        (plan.goal, plan.inputs) = (self.goal.clone(), self.inputs.clone());
        let output = revisions.iter().rev().find_map(|revision| revision.plan.final_output());
        plan.output = output.filter(|output| names_only(output, &kept)).cloned();
        for revision in &revisions {
            // A later revision came after what had finished by then without saying so. With effects, that matters.
            let last = if has_effects { newest.last_before(revision, &plan.steps) } else { Vec::new() };
            for step in &revision.plan.steps {
                let Some(ran) = kept.get(&step.id).filter(|ran| ran.revision == revision.number) else {
                    continue;
                };
                let mut step = step.clone();
                if ran.replaced && ran.failure == Some(FailureKind::Unexpected) {
                    step.expect = None;
                } else {
                    step.optional |= ran.replaced;
                }
                let is_first = newest.sources(ran).all(|source| source.revision != revision.number);
                if is_first && !ahead.contains_key(&step.id) {
                    step.depends_on.extend(last.iter().filter(|id| !ran.depends_on.contains(id)).cloned());
                }
                plan.steps.push(step);
            }
        }
        Some(plan).filter(|plan| !plan.steps.is_empty() || plan.output.is_some())
    }
}

impl<'a> Newest<'a> {
    fn sources(&self, step: &'a StepReport) -> impl Iterator<Item = &'a StepReport> {
        step.depends_on.iter().filter_map(|id| self.0.get(id).copied())
    }

    /// `steps`, and all that they depend on, however indirectly.
    fn with_sources(
        &self,
        steps: impl Iterator<Item = &'a StepReport>,
    ) -> HashMap<&'a StepId, &'a StepReport> {
        let (mut found, mut to_visit) = (HashMap::default(), Vec::from_iter(steps));
        while let Some(step) = to_visit.pop() {
            if found.insert(&step.id, step).is_none() {
                to_visit.extend(self.sources(step));
            }
        }
        found
    }

    /// Those of `steps` that had ended when `revision` was adopted, and that no other such step follows.
    fn last_before(&self, revision: &Revision, steps: &[StepDraft]) -> Vec<StepId> {
        let had_ended = |step: &&StepReport| step.finished_ms.is_some_and(|at| at <= revision.adopted_ms);
        let ended: Vec<&StepReport> = steps.iter().map(|step| self.0[&step.id]).filter(had_ended).collect();
        let followed: HashSet<&StepId> = ended.iter().flat_map(|step| &step.depends_on).collect();
        ended.iter().map(|step| &step.id).filter(|id| !followed.contains(id)).cloned().collect()
    }
}

fn names_only(output: &Value, steps: &HashMap<&StepId, &StepReport>) -> bool {
    let mut known = true;
    Expr::parse(output, &Place::WHOLE, &mut |_, _| {}).each_reference(&mut |reference| {
        known &= reference.source.step().is_none_or(|step| steps.contains_key(step));
    });
    known
}

impl Revision {
    /// Each of its steps with the steps that it waits for, by reference or by `depends_on`. A step comes after those
    /// that it waits for, unless they are of an earlier revision.
    pub fn dependencies(&self) -> Vec<(StepId, Vec<StepId>)> {
        // The plan was checked before it was adopted.
        let Ok(program) = Program::compile(self.plan.clone()) else { return Vec::new() };
        let needs = |step: &Step| step.needs.iter().map(|need| need.step.clone()).collect();
        program
            .order
            .iter()
            .map(|index| program.step(*index))
            .map(|step| (step.id.clone(), needs(step)))
            .collect()
    }
}
