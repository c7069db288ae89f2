//! How a new plan compares with the old: which steps stay, which go, and whether it offers anything.

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::consult::Pending;
use crate::{
    Effect, Plan, PlanDraft, RevisionKind, StepDraft, StepId,
    run::{
        Run,
        state::{FrameId, NodeId, NodeState},
    },
};

/// What a new plan means for a step of the old one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    /// It stays. If the new plan restates it, that is this step, and not another.
    Kept,
    Removed,
    /// It has run, and the new plan gives its id to something else.
    Contradicted,
}

impl Run {
    /// The fate of every step of the plan in force.
    pub(super) fn fates(
        &self,
        frame: FrameId,
        draft: &PlanDraft,
        kind: RevisionKind,
        asked: &Pending,
    ) -> HashMap<NodeId, Fate> {
        let restated: HashMap<&StepId, &StepDraft> =
            draft.steps.iter().map(|step| (&step.id, step)).collect();
        let mut fates = HashMap::default();
        for plan in &self.state[frame].plans {
            let plan = &self.state[*plan];
            // In dependency order, since a step's fate may hang on those of the steps it follows.
            for old in plan.program.order.iter().map(|index| NodeId::at(plan.first.index() + *index as usize))
            {
                let node = &self.state[old];
                if !node.replaced {
                    let unchanged =
                        restated.get(&self.state.step(old).id).map(|new| self.is_same_call(old, new));
                    let loses_source =
                        node.needs.iter().any(|source| fates.get(source) == Some(&Fate::Removed));
                    fates.insert(old, self.fate(old, unchanged, loses_source, kind, asked));
                }
            }
        }
        fates
    }

    /// `unchanged` is `None` if the new plan leaves the step out.
    fn fate(
        &self,
        old: NodeId,
        unchanged: Option<bool>,
        loses_source: bool,
        kind: RevisionKind,
        asked: &Pending,
    ) -> Fate {
        let node = &self.state[old];
        let kept_if = |keep| if keep { Fate::Kept } else { Fate::Removed };
        let left_alone = unchanged.is_none();
        let extends = left_alone && kind == RevisionKind::Extend;
        let intact =
            unchanged == Some(true) && !loses_source && !node.group().is_some_and(|group| group.spoilt);
        match &node.state {
            // A failure that the planner was not shown is not one that it has worked around, or wants tried again.
            NodeState::Failed(_) if node.order > asked.seen => {
                kept_if(left_alone || (unchanged == Some(true) && !loses_source))
            }
            NodeState::Failed(_) => kept_if(left_alone && node.optional),
            NodeState::Skipped(_) if node.is_absent() => kept_if(left_alone || intact),
            NodeState::Skipped(_) => kept_if(extends && !loses_source),
            NodeState::Running if node.is_expanded() => {
                kept_if(intact || extends || (left_alone && node.has_begun()))
            }
            _ if node.has_begun() || node.is_done() => match unchanged {
                // The planner saw this read as pending, and so was free to change it.
                Some(false) if node.effect == Some(Effect::Read) && node.start_order > asked.begun => {
                    Fate::Removed
                }
                Some(false) => Fate::Contradicted,
                _ => Fate::Kept,
            },
            // A person has been asked about it, and need not be asked again.
            _ if node.params.is_some() => kept_if(intact || extends),
            _ => kept_if(extends),
        }
    }

    fn is_same_call(&self, old: NodeId, new: &StepDraft) -> bool {
        let mut new = new.clone();
        new.make_canonical(self.env.plain_steps);
        // What a step waits for no longer matters once it has begun.
        let waits = !self.state[old].has_begun() && !self.state[old].is_done();
        let signature = |step: &StepDraft| self.signature(self.state[old].frame, step, waits);
        signature(self.state.draft(old)) == signature(&new)
    }

    /// All that makes a canonical step what it is. Its id and description do not.
    fn signature(&self, frame: FrameId, step: &StepDraft, with_order: bool) -> Value {
        let finished = |id: &StepId| self.state.find(frame, id).is_some_and(|old| self.state[old].is_done());
        let mut after: Vec<&StepId> =
            step.depends_on.iter().filter(|id| with_order && !finished(id)).collect();
        after.sort_unstable();
        json!([step.tool, step.params, step.for_each, step.when, step.unless, step.optional, after])
    }

    /// Whether the plan has a step unlike any that the frame has had.
    pub(super) fn offers_news(&self, frame: FrameId, plan: &Plan) -> bool {
        let known: HashSet<Value> = self
            .state
            .steps_of(frame)
            .map(|old| self.signature(frame, self.state.draft(old), true))
            .collect();
        plan.draft().steps.iter().any(|step| !known.contains(&self.signature(frame, step, true)))
    }

    /// Whether the plan has a step of the same id and call for each of `removed`.
    pub(super) fn restates(&self, plan: &Plan, removed: &[NodeId]) -> bool {
        let new: HashMap<&StepId, &StepDraft> =
            plan.draft().steps.iter().map(|step| (&step.id, step)).collect();
        removed
            .iter()
            .all(|old| new.get(&self.state.step(*old).id).is_some_and(|new| self.is_same_call(*old, new)))
    }
}
