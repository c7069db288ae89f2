//! Folds in the facts about one step: it begins, is called, and ends.

use std::sync::Arc;

use serde_json::Value;

use super::{NodeId, State, StepState};
use crate::{
    plan::expr::Expr,
    run::{
        command::Caller,
        fact::{Failure, Inputs},
        pieces::Stored,
        taint::Taint,
    },
    value::{footprint, null},
};

impl State {
    pub(super) fn begin(&mut self, step: NodeId, inputs: &Inputs) {
        match (&inputs.params, &self[step].call.params, &self.step(step).params) {
            (Some(params), ..) => self.keep_params(step, params),
            (_, None, Expr::Literal(params)) => self[step].call.params = Some(Stored::Whole(params.clone())),
            _ => {}
        }
        if self[step].call.attempts == 0 {
            self.note_begun(step);
        }
        let now = self.now;
        let node = &mut self[step];
        node.timing.attempt_started = now;
        node.timing.started.get_or_insert(now);
        node.call.attempts += 1;
        node.call.cut |= inputs.cut;
        node.taint.add(&inputs.taint);
    }

    pub(super) fn keep_params(&mut self, step: NodeId, params: &Stored) {
        let kept = self.pieces.add_params(params);
        self.held_bytes += footprint(&kept.shown());
        (self[step].call.params, self[step].call.large_size) = (Some(kept), params.packed_size());
    }

    pub(super) fn set_result(&mut self, step: NodeId, result: Arc<Value>) {
        self.held_bytes =
            (self.held_bytes + footprint(&result)).saturating_sub(footprint(&self[step].result));
        self[step].result = result;
    }

    fn note_begun(&mut self, step: NodeId) {
        self.begun += 1;
        self[step].timing.start_order = self.begun;
        let mut inner = step;
        while let Some(parent) = self[inner].instance.as_ref().map(|instance| instance.parent) {
            self[parent].fanout.iter_mut().for_each(|fanout| fanout.begun = true);
            inner = parent;
        }
    }

    /// The step's tool has said something, be it a result or an error.
    pub(super) fn taint_output(&mut self, step: NodeId) {
        let node = &mut self[step];
        if node.call.untrusted {
            node.taint.add(&Taint::from_step(&node.name));
        }
    }

    pub(super) fn finish(&mut self, step: NodeId, result: Arc<Value>) {
        self.set_result(step, result);
        self.urls.finished.push(step);
        self.end(step, StepState::Done);
    }

    /// The instance stands for the earlier one from now on, also in the report.
    pub(super) fn reuse(&mut self, step: NodeId, from: NodeId) {
        self.note_begun(step);
        self[from].reused = true;
        let Ok([new, old]) = self.nodes.get_disjoint_mut([step.index(), from.index()]) else { return };
        (new.call, new.taint, new.timing.started) = (old.call.clone(), old.taint.clone(), old.timing.started);
        self.finish(step, self[from].result.clone());
    }

    pub(super) fn fail(&mut self, step: NodeId, failure: Failure) {
        self.record_failure(step, &failure);
        self[step].taint.add(&failure.taint);
        self.end(step, StepState::Failed(Box::new(failure)));
    }

    pub(super) fn end(&mut self, step: NodeId, state: StepState) {
        self.taint_output(step);
        self.gather(step);
        if !self.replies.is_empty() {
            self.replies.remove(&Caller::Step(step));
        }
        let unjudged = matches!(state, StepState::Done)
            && !matches!(self[step].state(), StepState::Returned)
            && self.expectation(step).is_some();
        self.set_state(step, if unjudged { StepState::Returned } else { state });
    }

    /// Tells all that waited for a step that it has ended.
    pub(super) fn count_end(&mut self, step: NodeId) {
        self[step].timing.finished = Some(self.now);
        let (frame, fell_short) = (self[step].frame, self[step].fell_short());
        if fell_short && self[step].is_expanded() && self.was_worked_around(step) {
            self.remove(&[step]);
        }
        let node = &self[step];
        let counts_as_failure = fell_short && node.failure().is_some() && !node.replaced;
        self.any_finished |= self[step].is_done();

        for dependent in std::mem::take(&mut self[step].edges.dependents) {
            self.release(dependent);
        }
        self.release_followers(step);
        if let Some(parent) = self[step].instance.as_ref().map(|instance| instance.parent) {
            if let Some(fanout) = &mut self[parent].fanout {
                fanout.open -= 1;
                fanout.incomplete |= fell_short;
                if fanout.open == 0 {
                    self.touched.nodes.push_back(parent);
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
        self[step].timing.end_order = self[frame].ended;
    }

    /// Whether a `for_each` lacks only what hung on failures that a re-plan worked around while it ran. Had it ended
    /// sooner, that re-plan would have replaced it.
    fn was_worked_around(&self, step: NodeId) -> bool {
        let parts = self[step].instances().iter().map(|id| &self[*id]).filter(|node| node.fell_short());
        std::iter::once(&self[step]).chain(parts).all(|node| match node.state() {
            StepState::Skipped(skip) => skip.culprit.is_some_and(|culprit| self[culprit].replaced),
            _ => false,
        })
    }

    /// Gives a step that has parts what they came to.
    fn gather(&mut self, step: NodeId) {
        let result_of =
            |id: NodeId| if self[id].is_done() { Value::clone(&self[id].result) } else { Value::Null };
        if self[step].is_expanded() {
            let (mut taint, instances) = (self[step].taint.clone(), self[step].instances());
            instances.iter().for_each(|instance| taint.add(&self[*instance].taint));
            let result = Arc::new(instances.iter().copied().map(result_of).collect());
            self[step].taint = taint;
            self.set_result(step, result);
        } else if let Some(child) = self[step].child {
            let group =
                self[child].plans.first().map(|plan| &self[*plan]).filter(|plan| plan.group().is_some());
            let result = if group.is_some_and(|group| group.program.output.is_none()) {
                Arc::new(self.steps_of(child).map(|id| (self.step(id).id.as_str(), result_of(id))).collect())
            } else {
                self[child].conclusion.as_ref().map_or_else(null, |conclusion| conclusion.answer.clone())
            };
            self[step].taint = self.taint_of(child);
            self.set_result(step, result);
        }
    }

    pub(super) fn release_followers(&mut self, step: NodeId) {
        let followers = self[step].fanout.as_mut().map(|fanout| std::mem::take(&mut fanout.followers));
        followers.into_iter().flatten().for_each(|follower| self.release(follower));
    }

    fn release(&mut self, step: NodeId) {
        if let StepState::Blocked { unmet } = *self[step].state() {
            self.set_state(step, StepState::Blocked { unmet: unmet - 1 });
        }
    }
}
