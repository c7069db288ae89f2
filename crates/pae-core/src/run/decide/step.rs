//! A step up to its call: skipped, held, expanded, asked about or queued.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    FailureKind, Request, RequestKind,
    run::{
        Run,
        admission::{Action, Admission, Candidate, admit, explain, tainted_params},
        command::Caller,
        fact::{Fact, LargeParams, Skip, SkipCause},
        pieces::{large_size, summary},
        resolve::{Evaluator, NoResult, Prepared, Work},
        state::{NodeId, StepState},
        taint::Taint,
    },
    value::size_up_to,
};

/// Each approval carries its tool's schema, so a large one would swell the journal.
const LARGEST_SCHEMA: usize = 4096;

impl Run {
    pub(super) fn advance_step(&mut self, id: NodeId) {
        let node = &self.state[id];
        match (node.state(), node.child) {
            (StepState::Done | StepState::Failed(_) | StepState::Skipped(_) | StepState::InDoubt(_), _) => {}
            (StepState::Returned, _) => self.judge_result(id),
            (StepState::Running, Some(child)) => self.follow_child(id, child),
            (StepState::Running, None) if node.is_expanded() => self.follow_instances(id),
            (StepState::Running, None) => {}
            _ if let Some(skip) = self.abandonment(id) => self.abandon(id, skip),
            (StepState::Ready, _) if self.schedule.contains(id) => {}
            (StepState::Ready, _) => self.take_up_if_room(id),
            _ => {}
        }
    }

    fn take_up_if_room(&mut self, id: NodeId) {
        if !(self.env.rules.bounds_open_params() && self.backlog.holds_back(&self.state, id)) {
            self.take_up(id);
        }
    }

    /// Takes a step whose dependencies have ended as far as it can go.
    pub(super) fn take_up(&mut self, id: NodeId) {
        let mut evaluator = Evaluator::new(&self.state, &self.env, id);
        if let Err(no_result) = evaluator.check_sources() {
            return self.end_without_result(id, no_result);
        }
        let work = evaluator.work();
        self.queries += evaluator.queries();
        evaluator.into_warnings().into_iter().for_each(|warning| self.warn(warning));
        let (action, call) = match &work {
            Work::End(_) | Work::Expand(..) | Work::Repeat => (Action::Internal, None),
            Work::Child(_, call) | Work::Question(call) => (Action::Delegate, Some(call)),
            Work::Call(call) => (Action::call(&self.state, &self.env, id, call), Some(call)),
        };
        let admission = self.admission(id, action);
        if let (Some(call), Admission::Ask(_) | Admission::Start) = (call, admission)
            && let Some(from) = self.reusable.take(&self.state, id, &call.params)
        {
            return self.emit(Fact::Reused { step: id, from });
        }
        if !self.is_admitted(id, admission, call) {
            return;
        }
        match work {
            Work::End(no_result) => self.end_without_result(id, no_result),
            Work::Expand(items, taint) => self.expand(id, items, taint),
            Work::Repeat => match crate::run::reuse::finished_loop(&self.state, id) {
                Some(from) => self.emit(Fact::Reused { step: id, from }),
                None => self.add_round(id),
            },
            Work::Child(kind, call) => self.open(id, kind, call),
            Work::Question(call) => {
                let question = call.params["question"].as_str().unwrap_or_default().to_owned();
                self.ask_about(id, RequestKind::Question, question, call.params, &call.taint);
            }
            Work::Call(call) => {
                self.backlog.queued(&self.state.step(id).tool, id, large_size(&call.params));
                self.schedule.push(id, self.state[id].edges.rank, call);
            }
        }
    }

    fn judge_result(&mut self, id: NodeId) {
        let mut evaluator = Evaluator::new(&self.state, &self.env, id);
        let verdict = evaluator.check_expectation();
        evaluator.into_warnings().into_iter().for_each(|warning| self.warn(warning));
        match verdict {
            Ok(()) => self.emit(Fact::Accepted(id)),
            Err(no_result) => self.end_without_result(id, no_result),
        }
    }

    pub(super) fn admission(&self, id: NodeId, action: Action) -> Admission {
        admit(Candidate::new(&self.state, &self.env, id, action))
    }

    /// Holds the step or asks about its call, if admission says so.
    pub(super) fn is_admitted(&mut self, id: NodeId, admission: Admission, call: Option<&Prepared>) -> bool {
        let frame = self.state.planned_in(self.state[id].frame);
        match (admission, call) {
            (Admission::Start, _) => return true,
            (Admission::Ask(why), Some(call)) => {
                let why = explain(why, &self.state, &self.env, id, call);
                self.ask_about(id, RequestKind::Approval, why, call.params.clone(), &call.taint);
            }
            (Admission::HoldForMonitor, _) => {
                self.schedule.hold(frame, id, true);
                self.state.touched.frames.push_back(frame);
            }
            _ => self.schedule.hold(frame, id, false),
        }
        false
    }

    pub(super) fn end_without_result(&mut self, step: NodeId, no_result: NoResult) {
        self.emit(match no_result {
            NoResult::Skip(skip) => Fact::Skipped { step, skip: Box::new(skip) },
            NoResult::Fail(failure) => Fact::Failed { step, failure: Box::new(failure) },
        });
    }

    pub(super) fn ask_about(
        &mut self,
        id: NodeId,
        kind: RequestKind,
        message: String,
        params: Arc<Value>,
        taint: &Taint,
    ) {
        let spec = self.env.tools.get(&self.state.step(id).tool).filter(|_| kind == RequestKind::Approval);
        let schema = spec.map(|spec| &spec.input_schema);
        let stored = self.state.pieces.pack(params.clone());
        let large_params =
            stored.is_packed().then(|| Box::new(LargeParams { stored, live: Arc::downgrade(&params) }));
        let request = Request {
            id: self.state.next_request_id(),
            untrusted_params: tainted_params(&self.state, &self.env, id, &params),
            schema: schema
                .filter(|schema| size_up_to(schema, LARGEST_SCHEMA) <= LARGEST_SCHEMA)
                .cloned()
                .map(Arc::new),
            kind,
            step: Some(self.state[id].name.clone()),
            tool: Some(self.state.step(id).tool.clone()),
            params: if large_params.is_some() { summary(&params) } else { params.clone() },
            message,
            untrusted_sources: taint.sources().to_vec(),
            plan: None,
        };
        self.emit(Fact::Asked { by: Caller::Step(id), request: Box::new(request), large_params });
    }

    /// Why a step that is not under way is not to be started at all.
    pub(super) fn abandonment(&self, id: NodeId) -> Option<Skip> {
        let node = &self.state[id];
        let (cause, reason) = match self.state.stop_reason(node.frame) {
            _ if node.replaced && node.call.attempts == 0 => {
                (SkipCause::Replan, "replaced by a re-plan".to_owned())
            }
            Some(reason) => (SkipCause::Stop, format!("the run was stopped: {reason}")),
            None => return None,
        };
        Some(Skip { cause, reason, culprit: None })
    }

    pub(super) fn abandon(&mut self, id: NodeId, skip: Skip) {
        if let StepState::Asking(request) = self.state[id].state() {
            self.emit(Fact::Withdrawn(request.clone()));
        }
        self.schedule.cancel_timer(id);
        let call = &self.state[id].call;
        let no_result = match call.retried.last() {
            _ if call.attempts == 0 => NoResult::Skip(skip),
            Some(last) => NoResult::failed(FailureKind::Budget, format!("{}; {}", last.error, skip.reason)),
            None => NoResult::failed(FailureKind::Unknown, format!("interrupted; {}", skip.reason)),
        };
        self.end_without_result(id, no_result);
    }
}
