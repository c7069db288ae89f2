//! The facts that make the graph grow: a plan is adopted, a `for_each` is expanded, a child run is opened.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};
use serde_json::Value;

use super::{Adoption, Frame, FrameId, Node, NodeId, NodeState, Phase, PlanId, Shape, State};
use crate::{
    Revision, RevisionKind, RunKind, StepId,
    plan::expr::{Expr, Source},
    run::{fact::Adopted, marks::Marks, view::millis},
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
            let shape = if step.for_each.is_some() { Shape::Group(Box::default()) } else { Shape::Single };
            let mut node = Node::new(name, frame, plan, index as u32, shape);
            node.optional = draft.optional;
            let id = NodeId::at(self.nodes.len());
            self.nodes.push(node);
            ids.insert(step.id.clone(), id);
            if let Some(old) = self.find(frame, &step.id) {
                self.succeed(old, id);
            }
        }
        for (index, step) in program.steps.iter().enumerate() {
            let id = NodeId::at(first + index);
            self[id].needs.reserve_exact(step.needs.len());
            for need in &step.needs {
                let Some(source) = ids.get(&need.step).copied().or_else(|| self.find(frame, &need.step))
                else {
                    continue;
                };
                if source.index() < first {
                    ids.insert(need.step.clone(), source);
                }
                self[id].needs.push(source);
                if need.each && !need.listed && !need.result {
                    self.follow(id, source);
                } else {
                    self.wait_for(id, source);
                }
            }
            if self[id].unmet == 0 {
                self.touched.nodes.push_back(id);
            }
        }
        self.rank(first, &program.order, self[frame].parent.map_or(0, |parent| self[parent].rank));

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
            untrusted: !adopted.marks.is_empty(),
        };
        let marks = adopted.marks.clone();
        self.plans.push(Adoption {
            program: program.clone(),
            revision,
            first: NodeId::at(first),
            ids,
            marks,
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
            for id in std::iter::once(*listed).chain(self[*listed].instances()) {
                self[id].replaced = true;
                self.touched.nodes.push_back(id);
            }
        }
    }

    /// `new` takes over the id of `old`.
    fn succeed(&mut self, old: NodeId, new: NodeId) {
        self[old].shadowed = true;
        let previous =
            if self[old].is_expanded() { Some(old) } else { self[old].group().and_then(|g| g.previous) };
        if let (Some(previous), Some(group)) = (previous, self[new].group_mut()) {
            group.previous = Some(previous);
            // Its calls under way must end first, or the new group would make them again.
            self.wait_for(new, previous);
        }
    }

    fn wait_for(&mut self, id: NodeId, source: NodeId) {
        if !self[source].has_ended() {
            self[source].dependents.push(id);
            self[id].unmet += 1;
        }
    }

    fn follow(&mut self, id: NodeId, source: NodeId) {
        let waits = !self[source].has_ended() && !self[source].is_expanded();
        if let Some(group) = self[source].group_mut().filter(|_| waits) {
            group.followers.push(id);
            self[id].unmet += 1;
        }
    }

    fn rank(&mut self, first: usize, order: &[u32], base: u32) {
        for index in order.iter().rev() {
            let id = NodeId::at(first + *index as usize);
            let followers = self[id].group().map_or(&[][..], |group| &group.followers);
            let after = self[id].dependents.iter().chain(followers).map(|next| self[*next].rank).max();
            self[id].rank = after.unwrap_or(base) + 1;
        }
    }

    pub(super) fn expand(&mut self, group: NodeId, items: &Value, marks: &Marks) {
        let items = items.as_array().map_or(&[][..], Vec::as_slice);
        let first = self.nodes.len();
        let needs = self.step(group).needs.iter().zip(&self[group].needs);
        let sources: Vec<NodeId> = needs.filter(|(need, _)| need.each).map(|(_, source)| *source).collect();
        self.nodes.reserve(items.len());
        for (position, item) in items.iter().enumerate() {
            let of = &self[group];
            let shape = Shape::Instance { group, position: position as u32, item: Arc::new(item.clone()) };
            let mut node =
                Node::new(format!("{}[{position}]", of.name).into(), of.frame, of.plan, of.index, shape);
            (node.optional, node.rank) = (of.optional, of.rank);
            let id = NodeId::at(self.nodes.len());
            self.nodes.push(node);
            for source in &sources {
                if let Some(partner) = self.partner(id, *source) {
                    self.wait_for(id, partner);
                }
            }
            if self[id].unmet == 0 {
                self.touched.nodes.push_back(id);
            }
        }
        let now = self.now;
        let node = &mut self[group];
        (node.state, node.started) = (NodeState::Running, Some(now));
        node.marks.add(marks);
        if let Some(state) = node.group_mut() {
            (state.instances, state.open) = (Some(first..first + items.len()), items.len());
            state.item_marks = marks.clone();
        }
        self.release_followers(group);
        self.touched.nodes.push_back(group);
    }

    /// Opens the child run of a step whose parameters are set.
    pub(super) fn open(&mut self, step: NodeId, kind: RunKind) {
        let node = &self[step];
        let params = node.params.clone().unwrap_or_default();
        let mut frame = Frame::new(kind, params["task"].as_str().unwrap_or_default().to_owned());
        (frame.parent, frame.depth) = (Some(step), self[node.frame].depth + 1);
        frame.answer_schema = params.get("schema").cloned();
        frame.marks = node.marks.clone();
        frame.inputs.extend(node.item().map(|item| ("item".to_owned(), item.clone())));
        if let Some(group) = self[self.listed(step)].group() {
            frame.marks.add(&group.item_marks);
        }
        for source in self.sources_shown(step) {
            frame.marks.add(&self[source].marks);
            frame.inputs.insert(self.step(source).id.to_string(), self[source].result.clone());
        }
        let id = FrameId::at(self.frames.len());
        self.frames.push(frame);
        self[step].child = Some(id);
        self.touched.frames.push_back(id);
    }

    /// The steps whose results a model may be shown on behalf of step `id`: those that it lists, or names in its
    /// parameters. An instance is kept to its own item: it is not shown the list, and of another step over the same
    /// list only the matching instance.
    pub(in crate::run) fn sources_shown(&self, id: NodeId) -> Vec<NodeId> {
        let step = self.step(id);
        let named = steps_named(&step.params);
        let list_sources = step.for_each.as_ref().map(steps_named).unwrap_or_default();
        let needs = step.needs.iter().zip(&self[self.listed(id)].needs);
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
