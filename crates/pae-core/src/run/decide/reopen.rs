//! Cutting a run off, and taking it up again: cancellation, the deadline and resumption.

use std::time::Duration;

use crate::{
    Answer, Effect, FailureKind, PlanDraft, Problem, ProblemKind, Problems, RequestId, RequestKind,
    RunStatus,
    check::check_params,
    run::{
        Command, Input, Run, Settings, Ticket,
        admission::Action,
        command::Caller,
        consultations::Topic,
        fact::Fact,
        questions::tools_of,
        resolve::{Evaluator, NoResult},
        state::{FrameId, NodeId, StepState},
    },
};

impl Run {
    fn calls_under_way(&self) -> Vec<NodeId> {
        let is_called = |id: &NodeId| {
            let node = &self.state[*id];
            matches!(node.state(), StepState::Running) && node.call.effect.is_some()
        };
        (0..self.state.nodes.len()).map(NodeId::at).filter(is_called).collect()
    }

    /// The outcome of every call under way is now unknown. Each runs again, unless it is or has become a `write`.
    fn interrupt(&mut self, why: &str) {
        for id in self.calls_under_way() {
            let node = &self.state[id];
            let today = self.env.tools.get(&self.state.step(id).tool).zip(self.state.params(id));
            if node.call.effect.max(today.map(|(spec, params)| spec.effect_of(&params)))
                == Some(Effect::Write)
            {
                self.doubt(id, why);
            } else {
                self.emit(Fact::Interrupted(id));
            }
        }
    }

    /// Like [`Input::Cancel`], where the driver knows that the calls with these tickets never began. Those are not
    /// in doubt, and run after a resume.
    pub fn cancel_unstarted(&mut self, now: Duration, unstarted: &[Ticket]) {
        self.set_clock(now);
        for ticket in unstarted {
            if let Some(step) = self.running(*ticket).filter(|_| !self.is_over()) {
                self.emit(Fact::Interrupted(step));
            }
        }
        self.handle(now, Input::Cancel);
    }

    /// Takes back the commands that the driver has not polled. Their calls are not in doubt, and run after a
    /// resume; until then the run must get no more input.
    pub fn withdraw_commands(&mut self) {
        for command in std::mem::take(&mut self.commands) {
            if let Command::Call(call) = command
                && let Some(step) = self.running(call.ticket)
            {
                self.emit(Fact::Interrupted(step));
            }
        }
    }

    pub(in crate::run) fn cancel(&mut self) {
        self.withdraw_commands();
        self.interrupt("the run was cancelled during the call");
        self.emit(Fact::Paused(RunStatus::Cancelled));
    }

    /// When time runs out, reads and consultations are given up. Other calls may end, so as to leave no doubt.
    pub(super) fn check_deadline(&mut self) {
        if !self.out_of_time() || std::mem::replace(&mut self.timed_out, true) {
            return;
        }
        let reason = self.time_limit_reached();
        self.stop(FrameId::ROOT, reason.clone());
        for id in self.calls_under_way() {
            if self.state[id].call.effect == Some(Effect::Read) {
                let ticket = Ticket { caller: Caller::Step(id), serial: self.state[id].call.attempts };
                self.commands.push_back(Command::Abort(ticket));
                self.schedule.returned(id);
                self.end_without_result(id, NoResult::failed(FailureKind::Budget, reason.clone()));
            }
        }
        for frame in (0..self.state.frames.len()).map(FrameId::at) {
            if self.abort_consultation(frame) == Some(Topic::Synthesize) {
                self.end_with(frame, Err(reason.clone()));
            }
            self.state.touched.frames.push_back(frame);
        }
    }

    pub(in crate::run) fn reopen(
        &mut self,
        settings: Settings,
        answers: Vec<(RequestId, Answer)>,
    ) -> Result<(), Problems> {
        self.emit(Fact::Resumed(Box::new(settings)));
        answers.into_iter().for_each(|(request, answer)| self.on_answer(request, answer));
        self.interrupt("its process ended during the call");
        let frames: Vec<FrameId> = (0..self.state.frames.len()).map(FrameId::at).collect();
        for frame in &frames {
            self.recheck(*frame)?;
        }
        let nodes = (0..self.state.nodes.len()).map(NodeId::at);
        for id in nodes.clone().filter(|id| matches!(self.state[*id].state(), StepState::Retrying)) {
            self.schedule.wake_at(self.now, id);
        }
        self.state.touched.nodes = nodes.collect();
        self.state.touched.frames = frames.into();
        Ok(())
    }

    /// Checks the steps that have yet to run against today's tools.
    fn recheck(&self, frame: FrameId) -> Result<(), Problems> {
        if self.state[frame].conclusion.is_some() || self.state[frame].stop.is_some() {
            return Ok(());
        }
        let tools = tools_of(&self.state, &self.env, frame);
        let state = &self.state;
        let to_run = |id: &NodeId| {
            let node = &state[*id];
            !node.has_ended()
                && !node.replaced
                && node.child.is_none()
                && !matches!(node.state(), StepState::InDoubt(_))
        };
        let steps: Vec<NodeId> = state.steps_of(frame).filter(to_run).collect();
        // Only tools can have changed. A path that finds nothing is its step's failure, as without a resume.
        let draft = PlanDraft::new(steps.iter().map(|id| state.draft(*id).clone()));
        if let Err(problems) = self.check_among(frame, draft, &tools, &|_| true) {
            let about_tools =
                |problem: &&Problem| matches!(problem.kind, ProblemKind::UnknownTool | ProblemKind::Params);
            let stale: Problems = problems.iter().filter(about_tools).cloned().collect();
            if !stale.is_empty() {
                return Err(stale);
            }
        }
        let calls = steps.iter().flat_map(|id| state.with_instances(*id)).filter(to_run);
        let misfit = |id: NodeId| {
            // An edit that does not fit fails its step. It must not keep the whole run from resuming.
            if state[id].call.planned_params.is_some() {
                return None;
            }
            let error = check_params(&tools, &state.step(id).tool, &*state.params(id)?).err()?;
            Some(Problem::new(ProblemKind::Params, error).in_step(&state[id].name))
        };
        let problems: Problems = calls.filter_map(misfit).take(20).collect();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    /// Open approvals that today's settings would not ask for, as after a resume that allows their tool.
    ///
    /// The driver approves them through its journal, so that a person's "no" at the same moment is not lost.
    pub fn needless_approvals(&self) -> Vec<RequestId> {
        let needless = |id: NodeId| {
            let call = Evaluator::new(&self.state, &self.env, id).prepare();
            call.is_ok_and(|call| !Action::call(&self.state, &self.env, id, &call).needs_approval())
        };
        let approvals =
            self.state.requests.values().filter(|open| open.request.kind == RequestKind::Approval);
        let approvals = approvals.filter(|open| self.state.step_of(open.by).is_some_and(needless));
        approvals.map(|open| open.request.id.clone()).collect()
    }
}
