//! The facts that make the graph grow: a plan is adopted, instances and rounds are made, a frame is opened.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::{
    Adoption, Frame, FrameId, Instance, Node, NodeId, Origin, Phase, PlanId, State, StepState, node::Fanout,
};
use crate::{
    Revision, RevisionKind, RunKind,
    plan::Program,
    run::{fact::Adopted, taint::Taint, view::millis},
};

impl State {
    pub(super) fn adopt(&mut self, adopted: &Adopted) {
        let (frame, draft) = (adopted.frame, &adopted.plan.draft);
        let revision = Revision {
            number: self.next_revision(frame),
            parent: self[frame].parent.map(|parent| self[parent].name.clone()),
            kind: adopted.kind,
            reason: match &self[frame].phase {
                Phase::Planning { trigger, .. } => trigger.clone(),
                _ => None,
            },
            adopted_ms: millis(self.now),
            plan: draft.clone(),
            removed: adopted.removed.iter().map(|id| self[*id].name.clone()).collect(),
            untrusted: !adopted.taint.is_empty(),
        };
        self.remove(&adopted.removed);
        let origin = Origin::Written(Box::new(revision), adopted.placeholders.clone());
        self.add_steps(frame, &adopted.plan, origin, adopted.taint.clone());
        adopted.warnings.iter().for_each(|warning| self.add_warning(warning));

        let state = &mut self[frame];
        state.answer_on_success.clone_from(&adopted.answer_on_success);
        state.summary = None;
        state.extending = adopted.kind == RevisionKind::Extend || draft.continues;
        (state.failures_seen, state.results_seen) = (adopted.seen, adopted.seen);
        for (name, default) in &draft.inputs {
            state.inputs.entry(name.clone()).or_insert_with(|| Arc::new(default.clone()));
        }
        self.enter(frame, if adopted.review { Phase::Reviewing } else { Phase::Executing });
    }

    fn add_steps(&mut self, frame: FrameId, program: &Arc<Program>, origin: Origin, taint: Taint) {
        let (plan, first) = (PlanId::at(self.plans.len()), self.nodes.len());
        let parent = self[frame].parent.map(|parent| (self[parent].name.clone(), self[parent].edges.rank));
        self.nodes.reserve(program.len());
        for ((index, step), height) in (0..).zip(program.steps()).zip(program.heights()) {
            let name = parent
                .as_ref()
                .map_or_else(|| step.id.clone(), |(name, _)| format!("{name}/{}", step.id).into());
            let mut node = Node::new(name, frame, plan, index);
            node.optional = program.draft.steps[index as usize].optional;
            node.edges.rank = parent.as_ref().map_or(0, |(_, rank)| *rank) + height + 1;
            node.fanout = (step.layers() > 0).then(|| Fanout::new(step.for_each.is_none()));
            self.nodes.push(node);
        }
        let (program, earlier, constants) = (program.clone(), HashMap::default(), Default::default());
        self.plans.push(Adoption {
            program: program.clone(),
            origin,
            first: NodeId::at(first),
            earlier,
            taint,
            constants,
        });
        for (id, step) in (first..).map(NodeId::at).zip(program.steps()) {
            let mut unmet = self.find(frame, &step.id).map_or(0, |old| self.succeed(old, id));
            self[id].edges.needs.reserve_exact(step.needs.len());
            for need in &step.needs {
                let source = self.named(plan, &need.step).or_else(|| {
                    let old = self.find(frame, &need.step)?;
                    self[plan].earlier.insert(need.step.clone(), old);
                    Some(old)
                });
                let Some(source) = source else { continue };
                self[id].edges.needs.push(source);
                unmet +=
                    if need.is_only_each() { self.follow(id, source) } else { self.wait_for(id, source) };
            }
            self.set_state(id, StepState::Blocked { unmet });
        }
        self[frame].plans.push(plan);
        self[frame].open += program.len();
    }

    /// Takes steps out of the plan. `decide` then skips those that have not begun.
    pub(super) fn remove(&mut self, steps: &[NodeId]) {
        for listed in steps {
            for id in Vec::from_iter(self.with_instances(*listed)) {
                self[id].replaced = true;
                self.touched.nodes.push_back(id);
            }
        }
    }

    /// `new` takes over the id of `old`. Like the next two, it gives how many more steps must end first.
    fn succeed(&mut self, old: NodeId, new: NodeId) -> u32 {
        self[old].shadowed = true;
        let previous = if self[old].is_expanded() {
            Some(old)
        } else {
            self[old].fanout.as_ref().and_then(|old| old.previous)
        };
        let (Some(previous), Some(fanout)) = (previous, &mut self[new].fanout) else { return 0 };
        fanout.previous = Some(previous);
        // Its calls under way must end first, or the new step would make them again.
        self.wait_for(new, previous)
    }

    pub(super) fn wait_for(&mut self, id: NodeId, source: NodeId) -> u32 {
        if self[source].has_ended() {
            return 0;
        }
        self[source].edges.dependents.push(id);
        1
    }

    pub(super) fn follow(&mut self, id: NodeId, source: NodeId) -> u32 {
        let waits = !self[source].has_ended() && !self[source].is_expanded();
        let Some(fanout) = self[source].fanout.as_mut().filter(|_| waits) else { return 0 };
        fanout.followers.push(id);
        1
    }

    pub(super) fn expand(&mut self, parent: NodeId, items: &Value, taint: &Taint) {
        let items = items.as_array().map_or(&[][..], Vec::as_slice);
        let needs = self.step(parent).needs.iter().zip(&self[parent].edges.needs);
        let sources: Vec<NodeId> = needs.filter(|(need, _)| need.each).map(|(_, source)| *source).collect();
        self.begin_instances(parent);
        self.nodes.reserve(items.len());
        for item in items {
            let id = self.add_instance(parent, Some(Arc::new(item.clone())));
            self[id].optional = self[parent].optional;
            self[id].fanout = self.step(id).repeat.is_some().then(|| Fanout::new(true));
            let wait =
                |source: &NodeId| self.partner(id, *source).map_or(0, |partner| self.wait_for(id, partner));
            let unmet = sources.iter().map(wait).sum();
            self.set_state(id, StepState::Blocked { unmet });
        }
        let node = &mut self[parent];
        node.taint.add(taint);
        node.fanout.iter_mut().for_each(|fanout| fanout.item_taint = taint.clone());
        self.release_followers(parent);
        self.touched.nodes.push_back(parent);
    }

    pub(super) fn add_round(&mut self, parent: NodeId) {
        self.begin_instances(parent);
        let round = self.add_instance(parent, None);
        self.set_state(round, StepState::Ready);
    }

    fn begin_instances(&mut self, parent: NodeId) {
        self.set_state(parent, StepState::Running);
        let now = self.now;
        let node = &mut self[parent];
        node.timing.started.get_or_insert(now);
        node.fanout.iter_mut().for_each(|fanout| _ = fanout.instances.get_or_insert_default());
    }

    fn add_instance(&mut self, parent: NodeId, item: Option<Arc<Value>>) -> NodeId {
        let (id, of) = (NodeId::at(self.nodes.len()), &self[parent]);
        let position = of.instances().len() as u32;
        let mut node = Node::new(format!("{}[{position}]", of.name).into(), of.frame, of.plan, of.index);
        (node.instance, node.edges.rank) = (Some(Instance { parent, position, item }), of.edges.rank);
        self.nodes.push(node);
        if let Some(fanout) = &mut self[parent].fanout {
            fanout.instances.get_or_insert_default().push(id);
            fanout.open += 1;
        }
        id
    }

    /// Opens the frame of a step whose parameters are set. A group or a `saved` plan comes with its steps; a child run
    /// has yet to ask for them.
    pub(super) fn open(&mut self, step: NodeId, kind: RunKind, saved: Option<&Arc<Program>>) {
        let (id, group) = (FrameId::at(self.frames.len()), self.step(step).group.clone());
        let mut frame = match (&group, saved) {
            (Some(group), _) => self.group_frame(step, group),
            (None, Some(plan)) => self.saved_plan_frame(step, plan),
            (None, None) => self.child_frame(step, kind),
        };
        frame.parent = Some(step);
        self.frames.push(frame);
        self[step].child = Some(id);
        if let Some(group) = group.as_ref().or(saved) {
            self.add_steps(id, group, Origin::Group(step), self[self[step].plan].taint.clone());
            self[id].phase = Phase::Executing;
        }
        self.touched.frames.push_back(id);
    }

    fn group_frame(&self, step: NodeId, group: &Program) -> Frame {
        let (node, outer) = (&self[step], &self[self[step].frame]);
        let mut frame = Frame::new(RunKind::Group, outer.goal.clone());
        (frame.depth, frame.taint) = (outer.depth, node.taint.clone());
        if let Some(output) = &group.output {
            output.each_reference(&mut |reference| frame.taint.add(&self.taint_behind(step, reference)));
        }
        frame
    }

    /// It is a group, so its steps count as written by the plan that calls it, and that plan's planner mends a failure.
    fn saved_plan_frame(&self, step: NodeId, plan: &Program) -> Frame {
        let (node, outer) = (&self[step], &self[self[step].frame]);
        let mut frame =
            Frame::new(RunKind::Group, plan.draft.goal.clone().unwrap_or_else(|| outer.goal.clone()));
        (frame.depth, frame.taint) = (outer.depth, node.taint.clone());
        let params = self.params(step);
        let given = params.as_deref().and_then(Value::as_object).into_iter().flatten();
        let inputs = plan.draft.inputs.iter().chain(given);
        frame.inputs.extend(inputs.map(|(name, value)| (name.clone(), Arc::new(value.clone()))));
        frame
    }

    fn child_frame(&self, step: NodeId, kind: RunKind) -> Frame {
        let node = &self[step];
        let params = self.params(step).unwrap_or_default();
        let mut frame = Frame::new(kind, params["task"].as_str().unwrap_or_default().to_owned());
        (frame.depth, frame.taint) = (self[node.frame].depth + 1, node.taint.clone());
        frame.answer_schema = params.get("schema").cloned();
        frame.inputs.extend(self.item(step).map(|item| ("item".to_owned(), item.clone())));
        frame.taint.add(&self.item_taint(step));
        for source in self.sources_shown(step) {
            frame.taint.add(&self[source].taint);
            frame.inputs.insert(self.step(source).id.to_string(), self[source].value());
        }
        frame
    }
}
