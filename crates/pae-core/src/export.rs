//! The final plan of a run, as one plan that can be saved and run again.

use foldhash::{HashMap, HashSet};

use crate::{Effect, PlanDraft, Report, StepDraft, StepId, StepReport};

impl Report {
    /// The run's final plan: every revision's steps, without those that were replaced. `None` if it has no plan.
    pub fn plan(&self) -> Option<PlanDraft> {
        let revisions: Vec<_> = self.revisions.iter().filter(|revision| revision.parent.is_none()).collect();
        let newest: HashMap<&StepId, &StepReport> =
            self.steps.iter().filter(|step| step.parent.is_none()).map(|step| (&step.id, step)).collect();
        // A failed `for_each` is replaced, yet a later step may use the instances that finished.
        let standing = || newest.values().filter(|step| !step.replaced);
        let needed: HashSet<&StepId> = standing().flat_map(|step| &step.depends_on).collect();
        let has_effects = self.steps.iter().any(|step| step.effect > Some(Effect::Read));

        let mut plan = PlanDraft::new([]);
        (plan.goal, plan.inputs) = (self.goal.clone(), self.inputs.clone());
        plan.output = revisions.iter().rev().find_map(|revision| revision.plan.output.clone());
        for revision in &revisions {
            // A later revision came after what had finished by then without saying so. With effects, that matters.
            let ended =
                |step: &&StepDraft| newest[&step.id].finished_ms.is_some_and(|at| at <= revision.adopted_ms);
            let before: Vec<&StepDraft> = plan.steps.iter().filter(|_| has_effects).filter(ended).collect();
            let inner: HashSet<&StepId> =
                before.iter().flat_map(|step| &newest[&step.id].depends_on).collect();
            let last: Vec<StepId> =
                before.iter().map(|step| step.id.clone()).filter(|id| !inner.contains(id)).collect();
            for step in &revision.plan.steps {
                let Some(ran) = newest.get(&step.id).filter(|ran| ran.revision == revision.number) else {
                    continue;
                };
                if ran.replaced && !needed.contains(&step.id) {
                    continue;
                }
                let mut step = step.clone();
                step.optional |= ran.replaced;
                let own =
                    |id: &StepId| newest.get(id).is_some_and(|source| source.revision == revision.number);
                if !ran.depends_on.iter().any(own) {
                    step.depends_on.extend(last.iter().filter(|id| !ran.depends_on.contains(id)).cloned());
                }
                plan.steps.push(step);
            }
        }
        (!revisions.is_empty()).then_some(plan)
    }
}
