//! Folds in the facts of a step's life: it begins, is called, and ends.

use std::sync::Arc;

use serde_json::Value;

use super::{NodeId, NodeState, Shape, State, ledger::CallKey};
use crate::{
    Effect, FailureKind,
    plan::expr::Expr,
    run::{
        command::Caller,
        fact::{Failure, Inputs},
        marks::Marks,
    },
};

impl State {
    pub(super) fn reset(&mut self, step: NodeId) {
        self[step].state = NodeState::Pending;
        self.touched.nodes.push_back(step);
    }

    pub(super) fn begin(&mut self, step: NodeId, inputs: &Inputs) {
        let params = match (&inputs.params, &self[step].params, &self.step(step).params) {
            (Some(params), ..) | (_, Some(params), _) | (.., Expr::Literal(params)) => Some(params.clone()),
            _ => None,
        };
        if self[step].attempts == 0 {
            self.note_begun(step);
        }
        let now = self.now;
        let node = &mut self[step];
        (node.state, node.params, node.attempt_started) = (NodeState::Running, params, now);
        node.started.get_or_insert(now);
        node.attempts += 1;
        node.cut |= inputs.cut;
        node.marks.add(&inputs.marks);
    }

    fn note_begun(&mut self, step: NodeId) {
        self.begun += 1;
        self[step].start_order = self.begun;
        let listed = self.listed(step);
        if let Some(group) = self[listed].group_mut() {
            group.begun = true;
        }
    }

    pub(super) fn call(&mut self, step: NodeId, effect: Effect, key: Option<&Arc<str>>, untrusted: bool) {
        let node = &mut self[step];
        let earlier_effect = node.effect.replace(effect);
        node.untrusted |= untrusted;
        if let Some(key) = key {
            let again = node.key.replace(key.clone()).is_some();
            let reused = again || self.ledger.key_taken(&self.call_key(step));
            self[step].key_reused = reused;
        }
        if effect == Effect::Write && earlier_effect != Some(Effect::Write) {
            self.ledger.write_started(self.call_key(step), self[step].plan);
        }
    }

    fn call_key(&self, step: NodeId) -> CallKey {
        (self.step(step).tool.clone(), self[step].params.clone().unwrap_or_default())
    }

    /// The step's tool has said something, be it a result or an error.
    pub(super) fn hear(&mut self, step: NodeId) {
        let node = &mut self[step];
        if node.untrusted {
            node.marks.add(&Marks::from_step(&node.name));
        }
    }

    pub(super) fn finish(&mut self, step: NodeId, result: Arc<Value>) {
        self[step].result = result;
        self.end(step, NodeState::Done);
    }

    /// The instance stands for the earlier one from now on, also in the report.
    pub(super) fn reuse(&mut self, step: NodeId, from: NodeId) {
        self.note_begun(step);
        self[from].reused = true;
        let Ok([new, old]) = self.nodes.get_disjoint_mut([step.index(), from.index()]) else { return };
        (new.params, new.marks, new.retried) = (old.params.clone(), old.marks.clone(), old.retried.clone());
        (new.effect, new.attempts, new.started) = (old.effect, old.attempts, old.started);
        (new.usage, new.cut) = (old.usage, old.cut);
        self.finish(step, self[from].result.clone());
    }

    pub(super) fn fail(&mut self, step: NodeId, failure: Failure) {
        // However the last attempt ended, one before it may have taken effect.
        let unknown = self[step].key_reused
            || matches!(failure.kind, FailureKind::TimedOut | FailureKind::Unknown | FailureKind::Budget);
        match (self[step].effect, self[step].key.clone()) {
            (Some(Effect::Write), _) => self.ledger.write_failed(&self.call_key(step), self[step].plan),
            (_, Some(key)) if unknown => self.ledger.key_loosened(self.call_key(step), key),
            _ => {}
        }
        self[step].marks.add(&failure.marks);
        self.end(step, NodeState::Failed(Box::new(failure)));
    }

    /// The one way in which a step ends. It keeps every counter and queue up to date.
    pub(super) fn end(&mut self, step: NodeId, state: NodeState) {
        self.hear(step);
        self.gather(step);
        if !self.replies.is_empty() {
            self.replies.remove(&Caller::Step(step));
        }
        let now = self.now;
        let node = &mut self[step];
        (node.state, node.finished) = (state, Some(now));
        let (frame, fell_short) = (node.frame, node.fell_short());
        if fell_short && node.is_expanded() && self.was_worked_around(step) {
            self.remove(&[step]);
        }
        let node = &self[step];
        let counts_as_failure = fell_short && node.failure().is_some() && !node.replaced;
        self.any_finished |= self[step].is_done();

        for dependent in std::mem::take(&mut self[step].dependents) {
            self.release(dependent);
        }
        self.release_followers(step);
        if let Shape::Instance { group, .. } = self[step].shape {
            if let Some(state) = self[group].group_mut() {
                state.open -= 1;
                state.spoilt |= fell_short;
                if state.open == 0 {
                    self.touched.nodes.push_back(group);
                }
            }
            return;
        }
        let state = &mut self[frame];
        (state.open, state.ended) = (state.open - 1, state.ended + 1);
        if counts_as_failure {
            state.last_failure = state.ended;
        }
        if counts_as_failure || state.open == 0 {
            self.touched.frames.push_back(frame);
        }
        self[step].order = self[frame].ended;
    }

    /// Whether a `for_each` lacks only what hung on failures that a re-plan worked around while it ran. Had it ended
    /// sooner, that re-plan would have replaced it.
    fn was_worked_around(&self, group: NodeId) -> bool {
        self[group].instances().filter(|id| self[*id].fell_short()).all(|id| match &self[id].state {
            NodeState::Skipped(skip) => skip.culprit.is_some_and(|culprit| self[culprit].replaced),
            _ => false,
        })
    }

    /// Gives a `for_each` or a child run's step what its parts came to.
    fn gather(&mut self, step: NodeId) {
        if self[step].is_expanded() {
            let mut marks = self[step].marks.clone();
            let results = self[step].instances().map(|instance| {
                marks.add(&self[instance].marks);
                Value::clone(&self[instance].result)
            });
            self[step].result = Arc::new(results.collect());
            self[step].marks = marks;
        } else if let Some(child) = self[step].child {
            self[step].marks = self.marks_of(child);
            if let Some(conclusion) = &self[child].conclusion {
                self[step].result = conclusion.answer.clone();
            }
        }
    }

    pub(super) fn release_followers(&mut self, step: NodeId) {
        let followers = self[step].group_mut().map(|group| std::mem::take(&mut group.followers));
        followers.into_iter().flatten().for_each(|follower| self.release(follower));
    }

    fn release(&mut self, step: NodeId) {
        self[step].unmet -= 1;
        if self[step].unmet == 0 {
            self.touched.nodes.push_back(step);
        }
    }
}
