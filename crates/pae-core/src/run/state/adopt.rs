//! The facts that make the graph grow: a plan is adopted, a `for_each` is expanded, a child run is opened.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use serde_json::Value;

use super::{Adoption, Frame, FrameId, Instance, Node, NodeId, Phase, PlanId, State, StepState};
use crate::{
    Revision, RevisionKind, RunKind,
    run::{fact::Adopted, taint::Taint, view::millis},
};

impl State {
    pub(super) fn adopt(&mut self, adopted: &Adopted) {
        let Adopted { frame, plan: program, .. } = adopted;
        let (frame, plan, first) = (*frame, PlanId::at(self.plans.len()), self.nodes.len());
        let parent = self[frame].parent.map(|parent| self[parent].name.clone());
        self.remove(&adopted.removed);

        let mut ids = HashMap::with_capacity(program.steps.len());
        self.nodes.reserve(program.steps.len());
        for (index, (step, draft)) in program.steps.iter().zip(&program.draft.steps).enumerate() {
            let name = parent
                .as_ref()
                .map_or_else(|| step.id.clone(), |parent| format!("{parent}/{}", step.id).into());
            let mut node = Node::new(name, frame, plan, index as u32);
            node.optional = draft.optional;
            node.fanout = step.for_each.is_some().then(Box::default);
            ids.insert(step.id.clone(), NodeId::at(self.nodes.len()));
            self.nodes.push(node);
        }
        for (index, step) in program.steps.iter().enumerate() {
            let id = NodeId::at(first + index);
            let mut unmet = self.find(frame, &step.id).map_or(0, |old| self.succeed(old, id));
            self[id].edges.needs.reserve_exact(step.needs.len());
            for need in &step.needs {
                let Some(source) = ids.get(&need.step).copied().or_else(|| self.find(frame, &need.step))
                else {
                    continue;
                };
                if source.index() < first {
                    ids.insert(need.step.clone(), source);
                }
                self[id].edges.needs.push(source);
                unmet +=
                    if need.is_only_each() { self.follow(id, source) } else { self.wait_for(id, source) };
            }
            self.set_state(id, StepState::Blocked { unmet });
        }
        self.rank(first, &program.order, self[frame].parent.map_or(0, |parent| self[parent].edges.rank));

        let revision = Revision {
            number: self[frame].plans.len() as u32 + 1,
            parent,
            kind: adopted.kind,
            reason: match &self[frame].phase {
                Phase::Planning { trigger, .. } => trigger.clone(),
                _ => None,
            },
            adopted_ms: millis(self.now),
            plan: program.draft.clone(),
            removed: adopted.removed.iter().map(|id| self[*id].name.clone()).collect(),
            untrusted: !adopted.taint.is_empty(),
        };
        let taint = adopted.taint.clone();
        self.plans.push(Adoption {
            program: program.clone(),
            revision,
            first: NodeId::at(first),
            ids,
            constants: Default::default(),
            taint,
        });
        adopted.warnings.iter().for_each(|warning| self.add_warning(warning));

        let state = &mut self[frame];
        state.plans.push(plan);
        state.open += program.steps.len();
        state.extending = adopted.kind == RevisionKind::Extend;
        (state.failures_seen, state.results_seen) = (adopted.seen, adopted.seen);
        for (name, default) in &program.draft.inputs {
            state.inputs.entry(name.clone()).or_insert_with(|| Arc::new(default.clone()));
        }
        self.enter(frame, if adopted.review { Phase::Reviewing } else { Phase::Executing });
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

    fn wait_for(&mut self, id: NodeId, source: NodeId) -> u32 {
        if self[source].has_ended() {
            return 0;
        }
        self[source].edges.dependents.push(id);
        1
    }

    fn follow(&mut self, id: NodeId, source: NodeId) -> u32 {
        let waits = !self[source].has_ended() && !self[source].is_expanded();
        let Some(fanout) = self[source].fanout.as_mut().filter(|_| waits) else { return 0 };
        fanout.followers.push(id);
        1
    }

    fn rank(&mut self, first: usize, order: &[u32], base: u32) {
        for index in order.iter().rev() {
            let id = NodeId::at(first + *index as usize);
            let followers = self[id].fanout.as_ref().map_or(&[][..], |fanout| &fanout.followers);
            let after = self[id].edges.dependents.iter().chain(followers).map(|next| self[*next].edges.rank);
            self[id].edges.rank = after.max().unwrap_or(base) + 1;
        }
    }

    pub(super) fn expand(&mut self, parent: NodeId, items: &Value, taint: &Taint) {
        let items = items.as_array().map_or(&[][..], Vec::as_slice);
        let first = self.nodes.len();
        let needs = self.step(parent).needs.iter().zip(&self[parent].edges.needs);
        let sources: Vec<NodeId> = needs.filter(|(need, _)| need.each).map(|(_, source)| *source).collect();
        self.nodes.reserve(items.len());
        for (position, item) in items.iter().enumerate() {
            let of = &self[parent];
            let mut node = Node::new(format!("{}[{position}]", of.name).into(), of.frame, of.plan, of.index);
            node.instance =
                Some(Instance { parent, position: position as u32, item: Arc::new(item.clone()) });
            (node.optional, node.edges.rank) = (of.optional, of.edges.rank);
            let id = NodeId::at(self.nodes.len());
            self.nodes.push(node);
            let mut wait =
                |source: &NodeId| self.partner(id, *source).map_or(0, |partner| self.wait_for(id, partner));
            let unmet = sources.iter().map(&mut wait).sum();
            self.set_state(id, StepState::Blocked { unmet });
        }
        self.set_state(parent, StepState::Running);
        let now = self.now;
        let node = &mut self[parent];
        node.timing.started = Some(now);
        node.taint.add(taint);
        if let Some(fanout) = &mut node.fanout {
            fanout.instances = Some((first..first + items.len()).map(NodeId::at).collect());
            (fanout.open, fanout.item_taint) = (items.len(), taint.clone());
        }
        self.release_followers(parent);
        self.touched.nodes.push_back(parent);
    }

    /// Opens the child run of a step whose parameters are set.
    pub(super) fn open(&mut self, step: NodeId, kind: RunKind) {
        let node = &self[step];
        let params = node.call.params.clone().unwrap_or_default();
        let mut frame = Frame::new(kind, params["task"].as_str().unwrap_or_default().to_owned());
        (frame.parent, frame.depth) = (Some(step), self[node.frame].depth + 1);
        frame.answer_schema = params.get("schema").cloned();
        frame.taint = node.taint.clone();
        frame.inputs.extend(node.item().map(|item| ("item".to_owned(), item.clone())));
        frame.taint.add(&self.item_taint(step));
        for source in self.sources_shown(step) {
            frame.taint.add(&self[source].taint);
            frame.inputs.insert(self.step(source).id.to_string(), self[source].result.clone());
        }
        let id = FrameId::at(self.frames.len());
        self.frames.push(frame);
        self[step].child = Some(id);
        self.touched.frames.push_back(id);
    }
}
