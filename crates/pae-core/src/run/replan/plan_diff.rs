//! How a new plan compares with the old: which steps stay, which go, and whether it offers anything.

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::{
    Effect, FailureKind, Plan, PlanDraft, RevisionKind, StepDraft, StepId,
    run::{
        Environment,
        consultations::Shown,
        state::{FrameId, NodeId, State, StepState},
    },
};

/// Compares a planner's reply with the steps of its frame.
pub(in crate::run) struct PlanDiff<'a> {
    pub state: &'a State,
    pub env: &'a Environment,
    pub frame: FrameId,
    /// What the planner knew.
    pub shown: &'a Shown,
}

/// What a new plan means for a step of the old one.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::run) enum Change {
    /// It stays. If the new plan restates it, that is this step, and not another.
    Kept,
    Removed,
    /// It has run, and the new plan gives its id to something else.
    Contradicted,
}

impl PlanDiff<'_> {
    /// What becomes of every step of the current plan.
    pub(in crate::run) fn changes(&self, draft: &PlanDraft, kind: RevisionKind) -> HashMap<NodeId, Change> {
        let restated: HashMap<&StepId, &StepDraft> =
            draft.steps.iter().map(|step| (&step.id, step)).collect();
        let mut changes = HashMap::default();
        for plan in &self.state[self.frame].plans {
            let plan = &self.state[*plan];
            // In dependency order, since what becomes of a step may hang on the steps it follows.
            for old in plan.program.order.iter().map(|index| NodeId::at(plan.first.index() + *index as usize))
            {
                let node = &self.state[old];
                if !node.replaced {
                    let unchanged =
                        restated.get(&self.state.step(old).id).map(|new| self.is_same_call(old, new));
                    let loses_source =
                        node.edges.needs.iter().any(|source| changes.get(source) == Some(&Change::Removed));
                    changes.insert(old, self.change(old, unchanged, loses_source, kind));
                }
            }
        }
        changes
    }

    /// `unchanged` is `None` if the new plan leaves the step out.
    fn change(&self, old: NodeId, unchanged: Option<bool>, loses_source: bool, kind: RevisionKind) -> Change {
        let node = &self.state[old];
        let kept_if = |keep| if keep { Change::Kept } else { Change::Removed };
        let left_alone = unchanged.is_none();
        let extends = left_alone && kind == RevisionKind::Extend;
        let intact = unchanged == Some(true)
            && !loses_source
            && !node.fanout.as_ref().is_some_and(|fanout| fanout.incomplete);
        match node.state() {
            // A failure that the planner was not shown is not one that it has worked around, or wants tried again.
            StepState::Failed(_) if node.timing.end_order > self.shown.seen => {
                kept_if(left_alone || (unchanged == Some(true) && !loses_source))
            }
            StepState::Failed(_) => kept_if(left_alone && node.optional),
            StepState::Skipped(_) if node.is_absent() => kept_if(left_alone || intact),
            StepState::Skipped(_) => kept_if(extends && !loses_source),
            StepState::Running if node.is_expanded() => {
                kept_if(intact || extends || (left_alone && node.has_begun()))
            }
            _ if node.has_begun() || node.is_done() => match unchanged {
                // The planner saw this read as pending, and so was free to change it.
                Some(false)
                    if node.call.effect == Some(Effect::Read)
                        && node.timing.start_order > self.shown.begun =>
                {
                    Change::Removed
                }
                Some(false) => Change::Contradicted,
                _ => Change::Kept,
            },
            // A person has been asked about it, and need not be asked again.
            _ if node.call.params.is_some() => kept_if(intact || extends),
            _ => kept_if(extends),
        }
    }

    fn is_same_call(&self, old: NodeId, new: &StepDraft) -> bool {
        let mut new = new.clone();
        new.make_canonical(self.env.plain_steps);
        // What a step waits for no longer matters once it has begun.
        let waits = !self.state[old].has_begun() && !self.state[old].is_done();
        let signature = |step: &StepDraft| self.signature(step, waits);
        let old = signature(self.state.draft(old));
        old == signature(&new)
            || (self.env.rules.reads_values()
                && new.convert_params(&self.env.tools)
                && old == signature(&new))
    }

    /// All that makes a canonical step what it is. Its id and description do not.
    fn signature(&self, step: &StepDraft, with_order: bool) -> Value {
        let finished =
            |id: &StepId| self.state.find(self.frame, id).is_some_and(|old| self.state[old].is_done());
        let mut after: Vec<&StepId> =
            step.depends_on.iter().filter(|id| with_order && !finished(id)).collect();
        after.sort_unstable();
        let group = step.steps.iter().flatten().map(|inner| json!([inner.id, self.signature(inner, true)]));
        let control =
            json!([step.for_each, step.when, step.unless, step.expect, step.repeat, step.optional, after]);
        json!([step.tool, step.params, Value::from_iter(group), step.output, control])
    }

    /// Whether the plan has a step that is neither planned already nor known to fail.
    pub(in crate::run) fn has_new_steps(&self, plan: &Plan) -> bool {
        // By signature: whether the step is worth trying again.
        let mut known = HashMap::<Value, bool>::default();
        let may_repeat = self.env.rules.replan_may_repeat();
        for old in self.state.steps_of(self.frame) {
            let node = &self.state[old];
            if !may_repeat || node.failure().is_some() || !(node.is_done() || node.replaced) {
                let entry = known.entry(self.signature(self.state.draft(old), true));
                entry.and_modify(|again| *again = false).or_insert_with(|| may_repeat && self.may_pass(old));
            }
        }
        plan.draft()
            .steps
            .iter()
            .any(|step| known.get(&self.signature(step, true)).is_none_or(|again| *again))
    }

    /// Whether the step failed in a way that may not happen twice.
    fn may_pass(&self, id: NodeId) -> bool {
        use FailureKind::{TimedOut, Tool, Unknown};
        let mut found = false;
        self.state.walk_step(id, &mut |part| {
            found |= self.state[part]
                .failure()
                .is_some_and(|failure| matches!(failure.kind, Tool | TimedOut | Unknown));
        });
        found && self.state[id].failure().is_some()
    }

    /// Whether the plan has a step of the same id and call for each of `removed`.
    pub(in crate::run) fn restates(&self, plan: &Plan, removed: &[NodeId]) -> bool {
        let new: HashMap<&StepId, &StepDraft> =
            plan.draft().steps.iter().map(|step| (&step.id, step)).collect();
        removed
            .iter()
            .all(|old| new.get(&self.state.step(*old).id).is_some_and(|new| self.is_same_call(*old, new)))
    }
}
