//! A step that has parts: instances, rounds, or the steps of a frame. It makes them, and ends when they have.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    FailureKind, RunKind, RunStatus,
    plan::Program,
    run::{
        Run,
        fact::{Fact, Inputs, SavedPlan},
        micros,
        resolve::{AfterRound, Evaluator, NoResult, Prepared},
        state::{FrameId, NodeId, StepState},
        taint::Taint,
    },
};

impl Run {
    pub(super) fn expand(&mut self, id: NodeId, items: Arc<Value>, taint: Taint) {
        let count = items.as_array().map_or(0, Vec::len);
        self.grow(
            id,
            count,
            || format!("its list has {count} items"),
            Fact::Expanded { step: id, items, taint },
        );
    }

    pub(super) fn add_round(&mut self, id: NodeId) {
        self.grow(id, 1, || "it needs another round".into(), Fact::Repeated(id));
    }

    pub(super) fn open(&mut self, id: NodeId, kind: RunKind, call: Prepared) {
        let step = self.state.step(id);
        let saved = self.env.tools.get(&step.tool).and_then(|spec| spec.plan.clone());
        let saved = match saved.map(Program::compile).transpose() {
            Ok(program) => program.map(Arc::new),
            Err(problems) => {
                return self
                    .end_without_result(id, NoResult::failed(FailureKind::Part, problems.to_string()));
            }
        };
        let count = step.group.as_ref().or(saved.as_ref()).map_or(0, |group| group.len());
        let inputs =
            Inputs { params: Some(self.state.pieces.pack(call.params)), taint: call.taint, cut: call.cut };
        self.grow(
            id,
            count,
            || format!("its group has {count} steps"),
            Fact::Opened { step: id, kind, inputs, plan: saved.map(SavedPlan) },
        );
    }

    /// Emits a fact that adds `count` steps, if the budget allows.
    fn grow(&mut self, id: NodeId, count: usize, why: impl FnOnce() -> String, fact: Fact) {
        let Some(reason) = self.too_many_steps(count).filter(|_| count > 0) else { return self.emit(fact) };
        let error = format!("{}, and {reason}", why());
        self.stop(FrameId::ROOT, reason);
        self.end_without_result(id, NoResult::failed(FailureKind::Budget, error));
    }

    pub(super) fn follow_instances(&mut self, id: NodeId) {
        let node = &self.state[id];
        if node.fanout.as_ref().is_some_and(|fanout| fanout.open > 0) {
            return;
        }
        // A loop comes here after each round, and must not look at all the earlier ones.
        let is_incomplete = node.fanout.as_ref().is_some_and(|fanout| fanout.incomplete);
        let suspects = if is_incomplete { node.instances() } else { &[] };
        let mut short = suspects.iter().map(|id| &self.state[*id]).filter(|node| node.fell_short());
        let mut failed = short.clone().filter_map(|node| Some((&node.name, node.failure()?)));
        let no_result = match (failed.next(), short.next().map(|first| first.state())) {
            (Some((name, failure)), _) if node.is_loop() => {
                NoResult::failed(FailureKind::Part, format!("round `{name}` failed: {}", failure.error))
            }
            (Some((name, failure)), _) => {
                let (count, total) = (failed.count() + 1, node.instances().len());
                let error = format!("{count} of {total} instances failed; `{name}`: {}", failure.error);
                NoResult::failed(FailureKind::Part, error)
            }
            (None, Some(StepState::Skipped(skip))) => NoResult::Skip((**skip).clone()),
            _ if node.is_loop() => return self.follow_rounds(id),
            _ => return self.emit(Fact::Gathered(id)),
        };
        self.end_without_result(id, no_result);
    }

    /// Every round so far has finished.
    fn follow_rounds(&mut self, id: NodeId) {
        let (node, step) = (&self.state[id], self.state.step(id));
        let (Some(repeat), Some(last)) = (&step.repeat, node.instances().last()) else { return };
        let due = self.state[*last].timing.finished.unwrap_or(0).saturating_add(micros(repeat.wait));
        let mut evaluator = Evaluator::new(&self.state, &self.env, id);
        let next = evaluator.after_round(repeat);
        evaluator.into_warnings().into_iter().for_each(|warning| self.warn(warning));
        match next {
            AfterRound::Finish => self.emit(Fact::Gathered(id)),
            AfterRound::Fail(no_result) => self.end_without_result(id, no_result),
            AfterRound::Another if let Some(skip) = self.abandonment(id) => self.abandon(id, skip),
            AfterRound::Another if due > self.now => self.schedule.wake_at(due, id),
            AfterRound::Another => self.add_round(id),
        }
    }

    pub(super) fn follow_child(&mut self, id: NodeId, child: FrameId) {
        match &self.state[child].conclusion {
            Some(conclusion) if conclusion.status == RunStatus::Completed => self.emit(Fact::Gathered(id)),
            Some(conclusion) => {
                let error = conclusion.reason.clone().unwrap_or_default();
                self.end_without_result(id, NoResult::failed(FailureKind::Part, error));
            }
            None => {
                if let Some(reason) = self.state.stop_reason(self.state[id].frame) {
                    self.stop(child, reason.to_owned());
                }
            }
        }
    }
}
