//! Finding steps: by id, by frame, and by the references that lead to them.

use foldhash::HashSet;

use super::{Adoption, FrameId, Instance, NodeId, State, StepState};
use crate::{
    StepDraft, StepId,
    plan::{
        Step,
        expr::{Expr, Reference, Source},
    },
    run::taint::Taint,
};

impl State {
    pub(in crate::run) fn step(&self, id: NodeId) -> &Step {
        let node = &self[id];
        &self[node.plan].program.steps[node.index as usize]
    }

    pub(in crate::run) fn draft(&self, id: NodeId) -> &StepDraft {
        let node = &self[id];
        &self[node.plan].program.draft.steps[node.index as usize]
    }

    /// The node that the plan lists: for an instance, its `for_each`.
    pub(in crate::run) fn listed(&self, id: NodeId) -> NodeId {
        self[id].instance.as_ref().map_or(id, |instance| instance.parent)
    }

    /// The newest step of a frame with this id.
    pub(in crate::run) fn find(&self, frame: FrameId, step: &StepId) -> Option<NodeId> {
        self[frame].plans.iter().rev().find_map(|plan| self[*plan].ids.get(step).copied())
    }

    /// The steps that a frame's plans list, oldest first.
    pub(in crate::run) fn steps_of(&self, frame: FrameId) -> impl Iterator<Item = NodeId> {
        self[frame].plans.iter().flat_map(|plan| {
            let Adoption { first, program, .. } = &self[*plan];
            (first.index()..first.index() + program.steps.len()).map(NodeId::at)
        })
    }

    /// A frame's steps, each followed by its instances and the steps of its child run.
    pub(in crate::run) fn walk(&self, frame: FrameId, visit: &mut impl FnMut(NodeId)) {
        for listed in self.steps_of(frame) {
            for id in self.with_instances(listed) {
                visit(id);
                if let Some(child) = self[id].child {
                    self.walk(child, visit);
                }
            }
        }
    }

    /// A frame, then the one that it is part of, and so on up to the run itself.
    pub(in crate::run) fn frames_around(&self, frame: FrameId) -> impl Iterator<Item = FrameId> {
        std::iter::successors(Some(frame), |frame| Some(self[self[*frame].parent?].frame))
    }

    /// All the untrusted text that someone who is shown a frame's task and steps has seen.
    pub(in crate::run) fn taint_of(&self, frame: FrameId) -> Taint {
        let mut taint = self[frame].taint.clone();
        self.walk(frame, &mut |id| taint.add(&self[id].taint));
        taint
    }

    /// The instance of `source` that matches instance `id`, if the two go over the same list.
    pub(in crate::run) fn partner(&self, id: NodeId, source: NodeId) -> Option<NodeId> {
        let Instance { position, item, .. } = self[id].instance.as_ref()?;
        let partner = *self[source].instances().get(*position as usize)?;
        // Within one plan, the checker has seen to it that the lists are the same.
        let same = self[source].plan == self[id].plan || self[partner].item() == Some(item);
        same.then_some(partner)
    }

    /// A step, then its instances.
    pub(in crate::run) fn with_instances(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::once(id).chain(self[id].instances().iter().copied())
    }

    /// The step that a reference of step `id` leads to.
    pub(in crate::run) fn source_of(&self, id: NodeId, reference: &Reference) -> Option<NodeId> {
        let ids = &self[self[id].plan].ids;
        match &reference.source {
            Source::Result(step) => ids.get(step).copied(),
            Source::Each(step) => {
                let source = *ids.get(step)?;
                if self[source].is_expanded() { self.partner(id, source) } else { Some(source) }
            }
            Source::Input(_) | Source::Item => None,
        }
    }

    /// The untrusted text in what a reference of step `id` gives.
    pub(in crate::run) fn taint_behind(&self, id: NodeId, reference: &Reference) -> Taint {
        match &reference.source {
            Source::Item => self.item_taint(id),
            Source::Input(name) => self.input_taint.get(name).cloned().unwrap_or_default(),
            _ => self.source_of(id, reference).map(|source| self[source].taint.clone()).unwrap_or_default(),
        }
    }

    /// The untrusted text in the list that an instance's item is from.
    pub(in crate::run) fn item_taint(&self, id: NodeId) -> Taint {
        self[self.listed(id)].fanout.as_ref().map(|fanout| fanout.item_taint.clone()).unwrap_or_default()
    }

    /// The step whose failure is why `id` has no result.
    pub(in crate::run) fn culprit(&self, id: NodeId) -> Option<NodeId> {
        match self[id].state() {
            StepState::Failed(_) => Some(id),
            StepState::Skipped(skip) => skip.culprit,
            _ => None,
        }
    }

    /// Why this frame, or one that it is part of, was stopped.
    pub(in crate::run) fn stop_reason(&self, frame: FrameId) -> Option<&str> {
        match &self[frame].stop {
            Some(stop) => Some(&stop.reason),
            None => self.stop_reason(self[self[frame].parent?].frame),
        }
    }

    /// The steps whose results a model may be shown on behalf of step `id`: those that it lists, or names in its
    /// parameters. An instance is kept to its own item: it is not shown the list, and of another step over the same
    /// list only the matching instance.
    pub(in crate::run) fn sources_shown(&self, id: NodeId) -> Vec<NodeId> {
        let step = self.step(id);
        let named = steps_named(&step.params);
        let list_sources = step.for_each.as_ref().map(steps_named).unwrap_or_default();
        let needs = step.needs.iter().zip(&self[self.listed(id)].edges.needs);
        needs
            .filter(|(need, _)| {
                (need.listed || named.contains(&need.step)) && !list_sources.contains(&need.step)
            })
            .map(|(need, source)| {
                let same_list = |_: &NodeId| need.each || self.step(*source).for_each == step.for_each;
                self.partner(id, *source).filter(same_list).unwrap_or(*source)
            })
            .collect()
    }
}

fn steps_named(expr: &Expr) -> HashSet<&StepId> {
    let mut steps = HashSet::default();
    expr.each_reference(&mut |reference| {
        if let Source::Result(step) | Source::Each(step) = &reference.source {
            steps.insert(step);
        }
    });
    steps
}
