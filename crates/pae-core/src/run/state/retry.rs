//! Folds in a retry: a run that had ended carries on, with fresh budgets.
//!
//! What fell short is reopened where it stands, so a `for_each`, a loop, a group or a child run keeps its finished
//! parts. What a person wants run anew comes as new steps, so that the report still tells of the old ones.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::{
    FrameId, NodeId, Origin, Phase, State, StepState,
    node::{CallRecord, EarlierTries},
};
use crate::{
    Attempt, Effect, FailureKind, PlanDraft, Revision, RevisionKind, Usage, Usd,
    run::{
        fact::{Micros, Retried},
        view::millis,
    },
    value::null,
};

/// What counts against the budgets: all since the run's start or its latest retry.
#[derive(Default)]
pub(in crate::run) struct Spent {
    pub usage: Usage,
    /// The cost of those replies whose cost is known.
    pub known_cost: Usd,
    pub replans: u32,
    pub since: Micros,
    /// How many steps there were at that time.
    pub steps_before: usize,
}

/// Set on a step that takes the place of one whose write may have happened.
#[derive(Clone, Default)]
pub(in crate::run) struct Rewrite {
    /// The items for which the old step wrote nothing.
    unwritten_items: HashSet<Arc<Value>>,
}

impl State {
    pub(super) fn retry(&mut self, retried: &Retried) {
        (self.ended, self.evaluated, self.evaluation) = (false, false, None);
        self.spent = Spent { since: self.now, steps_before: self.nodes.len(), ..Spent::default() };
        self.remove(retried.adopted.as_ref().map_or(&[], |adopted| &adopted.removed));
        self.reopen_frame(FrameId::ROOT);
        let Some(adopted) = &retried.adopted else { return self.add_empty_revision(&retried.reason) };

        self.adopt(adopted);
        let root = &mut self[FrameId::ROOT];
        (root.extending, root.answer) = (retried.extending, None);
        if let Some(Origin::Written(revision, _)) = self.plans.last_mut().map(|plan| &mut plan.origin) {
            revision.reason = Some(retried.reason.clone());
        }
        for old in &adopted.removed {
            let new = self.find(FrameId::ROOT, &self.step(*old).id).filter(|new| new != old);
            new.into_iter().for_each(|new| self.run_anew(*old, new, retried.reuses));
        }
    }

    fn add_empty_revision(&mut self, reason: &str) {
        let revision = Revision {
            number: self.next_revision(FrameId::ROOT),
            parent: None,
            kind: RevisionKind::Retry,
            reason: Some(reason.to_owned()),
            adopted_ms: millis(self.now),
            plan: Arc::new(PlanDraft::new([])),
            removed: Vec::new(),
            untrusted: false,
        };
        self.empty_revisions.push(revision);
    }

    pub(super) fn next_revision(&self, frame: FrameId) -> u32 {
        let retries = if frame == FrameId::ROOT { self.empty_revisions.len() } else { 0 };
        (self[frame].plans.len() + retries + 1) as u32
    }

    fn run_anew(&mut self, old: NodeId, new: NodeId, reuses: bool) {
        if let (Some(fanout), false) = (&mut self[new].fanout, reuses) {
            fanout.previous = None;
        }
        for part in self.parts(old) {
            if self[part].is_done() && self[part].call.effect == Some(Effect::Idempotent) {
                self.loosen_key(part);
            }
        }
        let wrote = |id: NodeId| self.parts(id).into_iter().any(|part| self[part].call.has_written());
        // A step that never got as far as asking passes the duty on.
        let asks = |id: NodeId| wrote(id) || self.reruns_write(id);
        if asks(old) {
            let items =
                |ids: Vec<NodeId>| HashSet::from_iter(ids.iter().filter_map(|id| self[*id].item().cloned()));
            let (written, unwritten) = self[old].instances().iter().copied().partition(|id| asks(*id));
            let unwritten_items = &items(unwritten) - &items(written);
            self.rewrites.insert(new, Rewrite { unwritten_items });
        }
    }

    /// A step, its instances, and the steps of their frames.
    fn parts(&self, id: NodeId) -> Vec<NodeId> {
        let mut parts = Vec::new();
        self.walk_step(id, &mut |part| parts.push(part));
        parts
    }

    /// Whether a retry runs the step again after a write of it, or of a step that it is part of, may have happened.
    pub(in crate::run) fn reruns_write(&self, id: NodeId) -> bool {
        // Up to the step of the run's own plan, and the item of its instance.
        let (mut top, mut item) = (id, None);
        while let Some(outer) =
            self[top].instance.as_ref().map(|of| of.parent).or(self[self[top].frame].parent)
        {
            (top, item) = (outer, self[top].item());
        }
        let covers = |rewrite: &Rewrite| item.is_none_or(|item| !rewrite.unwritten_items.contains(item));
        self[id].call.earlier.wrote || self.rewrites.get(&top).is_some_and(covers)
    }

    fn reopen_frame(&mut self, id: FrameId) {
        let steps = Vec::from_iter(self.steps_of(id).filter(|step| self.is_retryable(*step)));
        let mut waiting = Vec::new();
        steps.iter().for_each(|step| self.reopen_step(*step, &mut waiting));
        for step in waiting {
            let unmet = self.await_sources(step);
            self.set_state(step, StepState::Blocked { unmet });
        }

        let has_failure =
            |step: NodeId| self[step].fell_short() && self[step].failure().is_some() && !self[step].replaced;
        let failure_stands = self.steps_of(id).any(has_failure);
        let frame = &mut self[id];
        let gave_up = frame.stop.take().is_some_and(|stop| stop.incomplete);
        (frame.conclusion, frame.closed, frame.turns_before) = (None, None, frame.plans.len());
        frame.open += steps.len();
        frame.answer.take_if(|_| !steps.is_empty());
        frame.summary.take_if(|_| !steps.is_empty());
        // The planner may never have got to look at a denial. And the monitor looks again at what it had stopped.
        frame.failures_seen = if failure_stands && !gave_up { 0 } else { frame.ended };
        frame.results_seen = if gave_up { 0 } else { frame.results_seen };
        let needs_plan = steps.is_empty() && (frame.extending || frame.plans.is_empty());
        let phase = match std::mem::replace(&mut frame.phase, Phase::Executing) {
            Phase::Reviewing => Phase::Reviewing,
            Phase::Planning { trigger, rejected, .. } if needs_plan => {
                Phase::Planning { trigger, rejected, repairs: 0, sound_draft: None }
            }
            _ => Phase::Executing,
        };
        self.enter(id, phase);
    }

    /// A denied step stays denied, and so does a `for_each` that lacks nothing else.
    fn is_retryable(&self, id: NodeId) -> bool {
        let node = &self[id];
        let is_denied =
            |id: &NodeId| self[*id].failure().is_some_and(|failure| failure.kind == FailureKind::Denied);
        let mut short = node.instances().iter().filter(|instance| self[**instance].fell_short()).peekable();
        let lacks_only_denied = short.peek().is_some() && short.all(is_denied);
        node.fell_short() && !node.replaced && !is_denied(&id) && !lacks_only_denied
    }

    /// Adds to `waiting` the steps that begin afresh. Their edges can be drawn only once all are reopened.
    fn reopen_step(&mut self, id: NodeId, waiting: &mut Vec<NodeId>) {
        if self[id].is_expanded() {
            let instances = self[id].instances().iter().copied();
            let short = Vec::from_iter(instances.filter(|instance| self.is_retryable(*instance)));
            short.iter().for_each(|instance| self.reopen_step(*instance, waiting));
            let incomplete = self[id].instances().iter().any(|instance| self[*instance].fell_short());
            let finished = self[id].instances().len() - short.len();
            if let Some(fanout) = &mut self[id].fanout {
                (fanout.open, fanout.incomplete, fanout.rounds_before) = (short.len(), incomplete, finished);
            }
            self.set_state(id, StepState::Running);
        } else if let Some(child) = self[id].child {
            self.reopen_frame(child);
            self.set_state(id, StepState::Running);
        } else {
            self.forget_attempts(id);
            self.set_state(id, StepState::Blocked { unmet: 1 });
            waiting.push(id);
        }
        self.set_result(id, null());
        self[id].timing.finished = None;
    }

    /// Leaves the step as one that has yet to begin, but for what it must remember. An approval holds only while
    /// nothing has happened under it.
    fn forget_attempts(&mut self, id: NodeId) {
        let failure = self[id].failure().cloned();
        let node = &mut self[id];
        let (mut old, timing) = (std::mem::take(&mut node.call), std::mem::take(&mut node.timing));
        if let Some(failure) = failure.as_ref().filter(|_| old.attempts as usize > old.retries_used()) {
            let (started_ms, finished_ms) =
                (millis(timing.attempt_started), millis(timing.finished.unwrap_or_default()));
            old.retried.push(Attempt { started_ms, finished_ms, error: failure.error.clone() });
        }
        let earlier = EarlierTries {
            attempts: old.earlier.attempts + old.attempts,
            errors: old.retried.len(),
            effect: old.effect.or(old.earlier.effect),
            wrote: old.has_written(),
        };
        node.call = CallRecord { earlier, retried: old.retried, usage: old.usage, ..CallRecord::default() };
        if earlier.wrote || failure.is_none_or(|failure| failure.kind != FailureKind::BadParams) {
            (node.call.params, node.call.planned_params) = (old.params, old.planned_params);
            node.call.large_size = old.large_size;
            node.call.approved = old.approved && !old.may_have_written;
            node.call.key = old.key.filter(|_| earlier.wrote);
        }
    }

    /// How many steps must end before a reopened one is ready.
    fn await_sources(&mut self, id: NodeId) -> u32 {
        let needs = self.step(id).needs.iter().zip(&self[self.listed(id)].edges.needs);
        let needs = Vec::from_iter(needs.map(|(need, source)| (need.each, need.is_only_each(), *source)));
        let is_instance = self[id].instance.is_some();
        let wait = |(each, only_each, source)| match (is_instance, only_each) {
            (true, _) => {
                self.partner(id, source).filter(|_| each).map_or(0, |partner| self.wait_for(id, partner))
            }
            (false, true) => self.follow(id, source),
            (false, false) => self.wait_for(id, source),
        };
        needs.into_iter().map(wait).sum()
    }
}
