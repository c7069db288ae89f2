//! Finding steps: by id, by frame, and by the references that lead to them.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::{Adoption, FrameId, Instance, NodeId, PlanId, State, StepState};
use crate::{
    RevisionKind, RunKind, StepDraft, StepId,
    plan::{
        Step,
        expr::{Condition, Expr, Reference, Source},
    },
    run::taint::Taint,
};

impl State {
    pub(in crate::run) fn step(&self, id: NodeId) -> &Step {
        let node = &self[id];
        self[node.plan].program.step(node.index)
    }

    pub(in crate::run) fn draft(&self, id: NodeId) -> &StepDraft {
        let node = &self[id];
        &self[node.plan].program.draft.steps[node.index as usize]
    }

    /// The exact parameters of a step, once a person was asked about them or it started.
    pub(in crate::run) fn params(&self, id: NodeId) -> Option<Arc<Value>> {
        Some(self.pieces.unpack(self[id].call.params.as_ref()?))
    }

    /// The node that the plan lists: for an instance or a round, the step that it is one of.
    pub(in crate::run) fn listed(&self, id: NodeId) -> NodeId {
        self[id].instance.as_ref().map_or(id, |instance| self.listed(instance.parent))
    }

    /// The newest step of a frame with this id.
    pub(in crate::run) fn find(&self, frame: FrameId, step: &StepId) -> Option<NodeId> {
        self[frame].plans.iter().rev().find_map(|plan| self[*plan].own_step(step))
    }

    /// The step that an id means in a plan: its own, one of an earlier revision, or one around its group.
    pub(in crate::run) fn named(&self, plan: PlanId, step: &StepId) -> Option<NodeId> {
        let plan = &self[plan];
        let outer = || self.named(self[plan.group()?].plan, step);
        plan.own_step(step).or_else(|| plan.earlier.get(step).copied()).or_else(outer)
    }

    /// A step, then each instance, loop and group that it is part of, up to a step that a written plan lists.
    pub(in crate::run) fn enclosing(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let outer =
            |id: &NodeId| self[*id].instance.as_ref().map(|of| of.parent).or(self[self[*id].plan].group());
        std::iter::successors(Some(id), outer)
    }

    /// The plan in which a planner or a person wrote the step.
    pub(in crate::run) fn written_in(&self, id: NodeId) -> PlanId {
        self[self[id].plan].group().map_or(self[id].plan, |group| self.written_in(group))
    }

    /// Whether a planner wrote the step, and not a person.
    pub(in crate::run) fn is_by_planner(&self, id: NodeId) -> bool {
        let plan = self.written_in(id);
        let is_retry = self[plan].revision().is_some_and(|revision| revision.kind == RevisionKind::Retry);
        !(self.saved_plan && plan.index() == 0 || is_retry || self.saved_plan_call(self[id].frame).is_some())
    }

    /// The frame whose planner decides about this frame's steps: itself, unless it is a group.
    pub(in crate::run) fn planned_in(&self, frame: FrameId) -> FrameId {
        let group = self[frame].parent.filter(|_| self[frame].kind == RunKind::Group);
        group.map_or(frame, |group| self.planned_in(self[group].frame))
    }

    /// The step that calls the saved plan which a frame is, or is a group of. Its parameters are the frame's inputs.
    pub(in crate::run) fn saved_plan_call(&self, frame: FrameId) -> Option<NodeId> {
        let step = self[frame].parent.filter(|_| self[frame].kind == RunKind::Group)?;
        if self.step(step).group.is_none() { Some(step) } else { self.saved_plan_call(self[step].frame) }
    }

    /// The steps that a frame's plans list, oldest first.
    pub(in crate::run) fn steps_of(&self, frame: FrameId) -> impl Iterator<Item = NodeId> {
        self[frame].plans.iter().flat_map(|plan| {
            let Adoption { first, program, .. } = &self[*plan];
            (first.index()..first.index() + program.len()).map(NodeId::at)
        })
    }

    /// A frame's steps, each followed by its parts.
    pub(in crate::run) fn walk(&self, frame: FrameId, visit: &mut impl FnMut(NodeId)) {
        self.steps_of(frame).for_each(|listed| self.walk_step(listed, visit));
    }

    /// A step, then its instances or the steps of its frame, at any depth.
    pub(in crate::run) fn walk_step(&self, id: NodeId, visit: &mut impl FnMut(NodeId)) {
        visit(id);
        self[id].instances().iter().for_each(|instance| self.walk_step(*instance, visit));
        self[id].child.into_iter().for_each(|child| self.walk(child, visit));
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

    /// The instance of the nearest `for_each` that a step is part of.
    fn nearest_instance(&self, id: NodeId) -> Option<&Instance> {
        self.enclosing(id)
            .find_map(|outer| self[outer].instance.as_ref().filter(|instance| instance.item.is_some()))
    }

    pub(in crate::run) fn item(&self, id: NodeId) -> Option<&Arc<Value>> {
        self.nearest_instance(id)?.item.as_ref()
    }

    /// The instance of `source` that matches the one that `id` is part of, if the two go over the same list.
    pub(in crate::run) fn partner(&self, id: NodeId, source: NodeId) -> Option<NodeId> {
        let Instance { parent, position, item } = self.nearest_instance(id)?;
        let partner =
            *self[source].instances().get(*position as usize).filter(|_| self[source].is_for_each())?;
        // Within one plan, the checker has seen to it that the lists are the same.
        let same = self[source].plan == self[*parent].plan || self[partner].item() == item.as_ref();
        same.then_some(partner)
    }

    /// A step, then its instances, each followed by its rounds.
    pub(in crate::run) fn with_instances(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let with_parts = |id: NodeId| std::iter::once(id).chain(self[id].instances().iter().copied());
        std::iter::once(id).chain(self[id].instances().iter().copied().flat_map(with_parts))
    }

    /// The step that a reference of step `id` leads to.
    pub(in crate::run) fn source_of(&self, id: NodeId, reference: &Reference) -> Option<NodeId> {
        self.part_meant(Some(id), reference, self.named(self[id].plan, reference.source.step()?)?)
    }

    /// The step, instance or round that a reference to `source` means to step `by`.
    pub(in crate::run) fn part_meant(
        &self,
        by: Option<NodeId>,
        reference: &Reference,
        source: NodeId,
    ) -> Option<NodeId> {
        match reference.source {
            Source::Each(_) if self[source].is_expanded() => self.partner(by?, source),
            Source::Last(_) if !self[source].is_absent() => {
                let rounds = self[by.and_then(|id| self.own_loop(id, source)).unwrap_or(source)].instances();
                rounds.iter().copied().rfind(|round| self[*round].is_done())
            }
            _ => Some(source),
        }
    }

    /// The loop of the listed step `source` that `id` is, or is part of.
    pub(in crate::run) fn own_loop(&self, id: NodeId, source: NodeId) -> Option<NodeId> {
        self.enclosing(id).find(|outer| self[*outer].is_loop() && self.listed(*outer) == source)
    }

    /// The `expect` that this node's result must meet, which is either that of each instance or that of the whole.
    pub(in crate::run) fn expectation(&self, id: NodeId) -> Option<&Condition> {
        let (node, step) = (&self[id], self.step(id));
        let applies = || if step.expects_each() { node.item().is_some() } else { node.instance.is_none() };
        step.expect.as_deref().filter(|_| applies())
    }

    /// What gives a step its parameter `name`.
    pub(in crate::run) fn param_source(&self, id: NodeId, name: &str) -> Option<&Expr> {
        let step = self.step(id);
        let with = step.repeat.as_ref().filter(|_| self[id].round() > Some(0)).map(|repeat| &repeat.with);
        with.and_then(|with| with.field(name)).or_else(|| step.params.field(name))
    }

    /// The untrusted text in what a reference of step `id` gives.
    pub(in crate::run) fn taint_behind(&self, id: NodeId, reference: &Reference) -> Taint {
        match &reference.source {
            Source::Item => self.item_taint(id),
            Source::Input(name) if let Some(call) = self.saved_plan_call(self[id].frame) => {
                let mut taint = Taint::default();
                if let Some(param) = self.param_source(call, name) {
                    param.each_reference(&mut |given| taint.add(&self.taint_behind(call, given)));
                }
                taint
            }
            Source::Input(name) => self.input_taint.get(name).cloned().unwrap_or_default(),
            _ => self.source_of(id, reference).map(|source| self[source].taint.clone()).unwrap_or_default(),
        }
    }

    /// The untrusted text in the list that an instance's item is from.
    pub(in crate::run) fn item_taint(&self, id: NodeId) -> Taint {
        let list = self.nearest_instance(id).and_then(|instance| self[instance.parent].fanout.as_ref());
        list.map(|fanout| fanout.item_taint.clone()).unwrap_or_default()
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
        steps.extend(reference.source.step());
    });
    steps
}
