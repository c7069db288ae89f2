//! A step's life up to its call: skipped, held, expanded, asked about or queued. And the end of a compound step.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;
use serde_json::Value;

use super::resolve::Obstacle;
use crate::{
    Effect, FailureKind, Request, RequestKind, RunKind, RunStatus,
    run::{
        Run,
        command::Caller,
        fact::{Fact, Failure, Inputs, Skip, SkipCause},
        marks::Marks,
        state::{FrameId, NodeId, NodeState, Phase, Shape},
    },
    tool::catalog::{AGENT, ASK_USER, SUBPLAN},
};

/// Finished instances, by their item and parameters.
pub(super) type Reusable = HashMap<(Arc<Value>, Arc<Value>), VecDeque<NodeId>>;

impl Run {
    pub(super) fn advance_step(&mut self, id: NodeId) {
        let node = &self.state[id];
        if node.has_ended() {
            return;
        }
        if let Some(child) = node.child {
            return self.follow_child(id, child);
        }
        if node.is_expanded() {
            return self.end_group(id);
        }
        if matches!(node.state, NodeState::Running | NodeState::InDoubt(_)) {
            return;
        }
        if let Some(skip) = self.called_off(id) {
            return self.call_off(id, skip);
        }
        if !matches!(node.state, NodeState::Pending) || node.unmet > 0 || self.schedule.contains(id) {
            return;
        }
        if let Err(obstacle) = self.ready(id) {
            self.give_way(id, obstacle);
        }
    }

    /// Takes a step whose dependencies have ended as far as it can go.
    pub(super) fn ready(&mut self, id: NodeId) -> Result<(), Obstacle> {
        self.check_sources(id)?;
        if self.awaits_clearance(id) {
            self.hold(id);
            return Ok(());
        }
        if self.state[id].group().is_some() {
            return self.expand(id);
        }
        self.check_conditions(id)?;
        let call = self.prepare(id)?;
        let kind = match &*self.state.step(id).tool {
            SUBPLAN => Some(RunKind::Subplan),
            AGENT => Some(RunKind::Agent),
            _ => None,
        };
        let question = &*self.state.step(id).tool == ASK_USER;
        if (call.effect != Effect::Read || kind.is_some() || question) && self.plan_in_question(id) {
            self.hold(id);
        } else if let Some(from) = self.take_reusable(id, &call.params) {
            self.emit(Fact::Reused { step: id, from });
        } else if let Some(kind) = kind {
            let inputs = Inputs { params: Some(call.params), marks: call.marks, cut: call.cut };
            self.emit(Fact::Opened { step: id, kind, inputs });
        } else if question {
            let question = call.params["question"].as_str().unwrap_or_default().to_owned();
            self.ask_about(id, RequestKind::Question, question, call.params, &call.marks);
        } else if let Some(call) = self.pass_gate(id, call) {
            self.schedule.push(id, self.state[id].rank, call);
        }
        Ok(())
    }

    pub(super) fn give_way(&mut self, step: NodeId, obstacle: Obstacle) {
        self.emit(match obstacle {
            Obstacle::Skip(skip) => Fact::Skipped { step, skip: Box::new(skip) },
            Obstacle::Fail(failure) => Fact::Failed { step, failure: Box::new(failure) },
        });
    }

    pub(super) fn ask_about(
        &mut self,
        id: NodeId,
        kind: RequestKind,
        message: String,
        params: Arc<Value>,
        marks: &Marks,
    ) {
        let request = Request {
            id: self.state.next_request_id(),
            kind,
            step: Some(self.state[id].name.clone()),
            tool: Some(self.state.step(id).tool.clone()),
            params,
            message,
            untrusted_sources: marks.sources().to_vec(),
            plan: None,
        };
        self.emit(Fact::Asked { by: Caller::Step(id), request: Box::new(request) });
    }

    /// Why a step that is not under way is not to be started at all.
    pub(super) fn called_off(&self, id: NodeId) -> Option<Skip> {
        let node = &self.state[id];
        let (cause, reason) = match self.stop_over(node.frame) {
            _ if node.replaced && node.attempts == 0 => {
                (SkipCause::Replan, "replaced by a re-plan".to_owned())
            }
            Some(reason) => (SkipCause::Stop, format!("the run was stopped: {reason}")),
            None => return None,
        };
        Some(Skip { cause, reason, culprit: None })
    }

    /// Why this frame, or one that it is part of, was stopped.
    fn stop_over(&self, frame: FrameId) -> Option<&str> {
        let frame = &self.state[frame];
        match &frame.stop {
            Some(stop) => Some(&stop.reason),
            None => self.stop_over(self.state[frame.parent?].frame),
        }
    }

    fn call_off(&mut self, id: NodeId, skip: Skip) {
        if let NodeState::Asking(request) = &self.state[id].state {
            self.emit(Fact::Withdrawn(request.clone()));
        }
        self.schedule.forget_retry(id);
        let node = &self.state[id];
        let obstacle = match node.retried.last() {
            _ if node.attempts == 0 => Obstacle::Skip(skip),
            Some(last) => {
                Obstacle::Fail(Failure::new(FailureKind::Budget, format!("{}; {}", last.error, skip.reason)))
            }
            None => {
                Obstacle::Fail(Failure::new(FailureKind::Unknown, format!("interrupted; {}", skip.reason)))
            }
        };
        self.give_way(id, obstacle);
    }

    pub(super) fn hold(&mut self, id: NodeId) {
        self.desk(self.state[id].frame).held.push(id);
    }

    /// Whether the step must wait for a review, or for the monitor to look at a result that it depends on.
    fn awaits_clearance(&mut self, id: NodeId) -> bool {
        let (node, frame_id) = (&self.state[id], self.state[id].frame);
        let frame = &self.state[frame_id];
        if node.has_begun() {
            return false;
        }
        if matches!(frame.phase, Phase::Reviewing) {
            return true;
        }
        let unseen = |source: &NodeId| {
            self.state[*source].is_done() && self.state[*source].order > frame.results_cleared
        };
        let waits = self.is_adaptive(frame_id) && node.needs.iter().any(unseen);
        if waits {
            self.desk(frame_id).wants_look = true;
            self.state.touched.frames.push_back(frame_id);
        }
        waits
    }

    /// Whether a new plan may be about to replace this step.
    pub(super) fn plan_in_question(&self, id: NodeId) -> bool {
        let node = &self.state[id];
        let settled =
            matches!(self.state[node.frame].phase, Phase::Executing) && !self.has_new_failure(node.frame);
        !settled && node.attempts == 0
    }

    fn expand(&mut self, id: NodeId) -> Result<(), Obstacle> {
        let (items, marks) = self.items(id)?;
        let count = items.as_array().map_or(0, Vec::len);
        if let Some(reason) = self.too_many_steps(count) {
            let error = format!("its list has {count} items, and {reason}");
            self.stop(FrameId::ROOT, reason);
            return Err(Obstacle::Fail(Failure::new(FailureKind::Budget, error)));
        }
        self.emit(Fact::Expanded { step: id, items, marks });
        Ok(())
    }

    fn take_reusable(&mut self, id: NodeId, params: &Arc<Value>) -> Option<NodeId> {
        let Shape::Instance { group, item, .. } = &self.state[id].shape else { return None };
        let previous = self.state[*group].group()?.previous?;
        let (group, frame, key) = (*group, self.state[id].frame, (item.clone(), params.clone()));
        self.desk(frame);
        let state = &self.state;
        let reusable = self.desks[frame.index()].reusable.entry(group).or_insert_with(|| {
            // A group may itself have been replaced before it took over all that it could.
            let groups = std::iter::successors(Some(previous), |old| state[*old].group()?.previous);
            let instances = groups
                .filter(|old| state.step(*old).tool == state.step(id).tool)
                .flat_map(|old| state[old].instances());
            let mut reusable = Reusable::default();
            for old in instances.filter(|old| state[*old].is_done() && !state[*old].reused) {
                if let Some(key) = state[old].item().cloned().zip(state[old].params.clone()) {
                    reusable.entry(key).or_default().push_back(old);
                }
            }
            reusable
        });
        reusable.get_mut(&key)?.pop_front()
    }

    fn end_group(&mut self, id: NodeId) {
        let node = &self.state[id];
        if node.group().is_some_and(|group| group.open > 0) {
            return;
        }
        let short: Vec<NodeId> =
            node.instances().filter(|instance| self.state[*instance].fell_short()).collect();
        let mut failed =
            short.iter().filter_map(|id| Some((&self.state[*id].name, self.state[*id].failure()?)));
        let obstacle = match (failed.next(), short.first().map(|first| &self.state[*first].state)) {
            (Some((name, failure)), _) => {
                let (count, total) = (failed.count() + 1, node.instances().count());
                let error = format!("{count} of {total} instances failed; `{name}`: {}", failure.error);
                Obstacle::Fail(Failure::new(FailureKind::Part, error))
            }
            (None, Some(NodeState::Skipped(skip))) => Obstacle::Skip((**skip).clone()),
            _ => return self.emit(Fact::Gathered(id)),
        };
        self.give_way(id, obstacle);
    }

    fn follow_child(&mut self, id: NodeId, child: FrameId) {
        match &self.state[child].conclusion {
            Some(conclusion) if conclusion.status == RunStatus::Completed => self.emit(Fact::Gathered(id)),
            Some(conclusion) => {
                let error = conclusion.reason.clone().unwrap_or_default();
                self.give_way(id, Obstacle::Fail(Failure::new(FailureKind::Part, error)));
            }
            None => {
                if let Some(reason) = self.stop_over(self.state[id].frame) {
                    self.stop(child, reason.to_owned());
                }
            }
        }
    }
}
