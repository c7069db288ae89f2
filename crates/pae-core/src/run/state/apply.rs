//! Folds a fact into the state.

use std::sync::Arc;

use serde_json::Value;

use super::{
    FrameId, NodeId, NodeState, OpenRequest, Phase, PlanId, Shape, State, ledger::CallKey, request_number,
};
use crate::{
    Answer, Attempt, Effect, FailureKind, Judgement, Occasion, Request, RequestId, RequestKind, Usage,
    Verdict,
    expr::Expr,
    run::{
        command::Caller,
        fact::{Fact, Failure, Inputs, Micros, Stop},
        marks::Marks,
        view::millis,
    },
};

/// More warnings than anyone reads; a `for_each` could otherwise give one per item.
const MAX_WARNINGS: usize = 100;

impl State {
    pub(in crate::run) fn apply(&mut self, now: Micros, fact: &Fact) {
        self.now = now;
        match fact {
            Fact::Created(_) => {}
            Fact::Resumed(settings) => (self.settings, self.paused) = ((**settings).clone(), None),
            Fact::Paused(status) => self.paused = Some(*status),
            Fact::Ended => self.ended = true,
            Fact::Warned(message) => self.add_warning(message),
            Fact::ModelCalled(caller) => self.charge(*caller, |usage| usage.model_calls += 1),
            Fact::ModelReplied { caller, digest, reply } => {
                self.charge(*caller, |usage| {
                    usage.input_tokens = usage.input_tokens.saturating_add(reply.tokens.input);
                    usage.output_tokens = usage.output_tokens.saturating_add(reply.tokens.output);
                });
                self.replies.entry(*caller).or_default().push((digest.clone(), (**reply).clone()));
            }

            Fact::Asked { by, request } => self.ask(*by, request),
            Fact::Answered { request, answer } => self.answer(request, answer),
            Fact::Withdrawn(request) => drop(self.close_request(request)),

            Fact::Planning { frame, trigger } => {
                self.replans += u32::from(trigger.is_some());
                self.enter(*frame, Phase::planning(trigger.clone()));
            }
            Fact::Rejected { frame, rejection, state } => {
                self.note(*frame, state.as_ref());
                if let Phase::Planning { rejected, repairs, .. } = &mut self[*frame].phase {
                    (*rejected, *repairs) = (Some(rejection.clone()), *repairs + 1);
                }
                self.consulted(*frame);
            }
            Fact::Adopted { adopted, state } => {
                self.note(adopted.frame, state.as_ref());
                self.adopt(adopted);
            }
            Fact::Satisfied { frame, answer, removed } => {
                self.remove(removed);
                let state = &mut self[*frame];
                (state.extending, state.answer) = (false, answer.clone());
                state.closed = Some("the planner wanted no more steps".into());
                state.results_seen = state.ended;
                self.enter(*frame, Phase::Executing);
            }
            Fact::Continued { frame, closed } => {
                self[*frame].closed = self[*frame].closed.take().or_else(|| closed.clone());
                self.enter(*frame, Phase::Executing);
            }
            Fact::Judged { frame, occasion, verdict, seen } => self.judge(*frame, *occasion, verdict, *seen),
            Fact::Stopped { frame, stop } => self.stop(*frame, stop.clone()),
            Fact::Concluded { frame, conclusion } => {
                self[*frame].conclusion = Some((**conclusion).clone());
                self.touched.nodes.extend(self.frames[frame.index()].parent);
                self.consulted(*frame);
            }

            Fact::Expanded { step, items, marks } => self.expand(*step, items, marks),
            Fact::Started { step, effect, inputs, key, untrusted } => {
                self.begin(*step, inputs);
                self.call(*step, *effect, key.as_ref(), *untrusted);
            }
            Fact::Opened { step, kind, inputs } => {
                self.begin(*step, inputs);
                self.open(*step, *kind);
            }
            Fact::Retrying { step, error } => {
                self.hear(*step);
                let node = &mut self[*step];
                let started_ms = millis(node.attempt_started);
                node.retried.push(Attempt { started_ms, finished_ms: millis(now), error: error.clone() });
                node.state = NodeState::Retrying;
            }
            Fact::Interrupted(step) => self.reset(*step),
            Fact::Finished { step, result } => self.finish(*step, result.clone()),
            Fact::Gathered(step) => self.end(*step, NodeState::Done),
            Fact::Reused { step, from } => self.reuse(*step, *from),
            Fact::Failed { step, failure } => self.fail(*step, (**failure).clone()),
            Fact::Skipped { step, skip } => self.end(*step, NodeState::Skipped(skip.clone())),
        }
    }

    /// Whether losing `fact` in a crash could repeat an effect or a payment, or take back something that a person has seen.
    pub(in crate::run) fn must_sync(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Started { effect, .. } => *effect != Effect::Read,
            Fact::Finished { step, .. } | Fact::Failed { step, .. } | Fact::Retrying { step, .. } => {
                self[*step].effect.is_some_and(|effect| effect != Effect::Read)
            }
            Fact::ModelReplied { .. } => true,
            Fact::Asked { .. }
            | Fact::Answered { .. }
            | Fact::Withdrawn(_)
            | Fact::Paused(_)
            | Fact::Ended => true,
            _ => false,
        }
    }

    pub(super) fn add_warning(&mut self, message: &str) {
        if self.is_news(message) {
            self.warnings.push(message.to_owned());
        }
    }

    pub(in crate::run) fn is_news(&self, warning: &str) -> bool {
        self.warnings.len() < MAX_WARNINGS && !self.warnings.iter().any(|known| known == warning)
    }

    fn charge(&mut self, caller: Caller, add: impl Fn(&mut Usage)) {
        add(&mut self.usage);
        if let Some(step) = self.step_of(caller) {
            add(&mut self[step].usage);
        }
    }

    /// The step that a caller is, or whose child run it is.
    pub(in crate::run) fn step_of(&self, caller: Caller) -> Option<NodeId> {
        match caller {
            Caller::Step(step) => Some(step),
            Caller::Frame(frame) => self[frame].parent,
        }
    }

    pub(super) fn enter(&mut self, frame: FrameId, phase: Phase) {
        let state = &mut self[frame];
        if matches!(phase, Phase::Executing) {
            state.results_cleared = state.results_seen;
        }
        state.phase = phase;
        self.touched.phases.push(frame);
        self.consulted(frame);
    }

    /// A consultation's outcome is journaled, so its model replies are no longer needed.
    fn consulted(&mut self, frame: FrameId) {
        self.replies.remove(&Caller::Frame(frame));
        self.touched.frames.push_back(frame);
    }

    fn note(&mut self, frame: FrameId, planner_state: Option<&Arc<Value>>) {
        if let Some(state) = planner_state {
            self[frame].planner_state = state.clone();
        }
    }

    fn judge(&mut self, frame: FrameId, occasion: Occasion, verdict: &Verdict, seen: u32) {
        if occasion != Occasion::Failure {
            self.evaluation = Some(verdict.clone());
        }
        match occasion {
            Occasion::Failure => self[frame].failures_seen = seen,
            Occasion::Checkpoint => self[frame].results_seen = seen,
            Occasion::Outcome => {
                self.evaluated = true;
                return self.consulted(frame);
            }
        }
        let carry_on = matches!(verdict.judgement, Judgement::OnTrack | Judgement::Unreadable);
        let acts = !carry_on || verdict.question.is_some();
        self.enter(frame, if acts { Phase::Weighing(Box::new(verdict.clone())) } else { Phase::Executing });
    }

    fn stop(&mut self, frame: FrameId, stop: Stop) {
        self[frame].stop = Some(stop);
        // Its requests are about to be withdrawn.
        self.paused = None;
        let steps: Vec<NodeId> = self.steps_of(frame).collect();
        for listed in steps {
            self.touched.nodes.extend(std::iter::once(listed).chain(self.nodes[listed.index()].instances()));
        }
        self.touched.frames.push_back(frame);
    }

    fn ask(&mut self, by: Caller, request: &Request) {
        self.requests_made += 1;
        self.requests.insert(self.requests_made, OpenRequest { by, request: request.clone() });
        match by {
            Caller::Frame(frame) => self[frame].request = Some(request.id.clone()),
            Caller::Step(step) if request.kind == RequestKind::InDoubt => {
                self.hear(step);
                self[step].state = NodeState::InDoubt(request.id.clone());
                let next_plan = PlanId::at(self.plans.len());
                self.ledger.doubted(self.step(step).tool.clone(), self.requests_made, next_plan);
            }
            Caller::Step(step) => {
                let node = &mut self[step];
                (node.state, node.params) =
                    (NodeState::Asking(request.id.clone()), Some(request.params.clone()));
                request.untrusted_sources.iter().for_each(|source| node.marks.add(&Marks::from_step(source)));
            }
        }
    }

    fn close_request(&mut self, id: &RequestId) -> Option<OpenRequest> {
        let number = request_number(id)?;
        let open = self.requests.remove(&number)?;
        if let Some(tool) = &open.request.tool {
            self.ledger.settled(tool, number);
        }
        self.last_answered = self.step_of(open.by);
        match open.by {
            Caller::Step(step) => self.reset(step),
            Caller::Frame(frame) => {
                self[frame].request = None;
                self.touched.frames.push_back(frame);
            }
        }
        Some(open)
    }

    fn answer(&mut self, id: &RequestId, answer: &Answer) {
        let Some(OpenRequest { by, request }) = self.close_request(id) else { return };
        self.paused = None;
        let step = match by {
            Caller::Step(step) => step,
            Caller::Frame(frame) => return self.answer_frame(frame, &request, answer),
        };
        let tool = self.step(step).tool.clone();
        match answer {
            Answer::Approve | Answer::Retry => self[step].approved = true,
            Answer::Text(text) => self.finish(step, Arc::new(text.as_str().into())),
            Answer::Done(result) => self.finish(step, Arc::new(result.clone())),
            Answer::Failed => {
                self.fail(
                    step,
                    Failure::new(FailureKind::Tool, format!("settled as failed: {}", request.message)),
                );
            }
            Answer::Deny => {
                self.ledger.denied(tool, PlanId::at(self.plans.len()));
                self.fail(step, Failure::new(FailureKind::Denied, "denied by the user"));
            }
        }
    }

    fn answer_frame(&mut self, frame: FrameId, request: &Request, answer: &Answer) {
        match (&mut self[frame].phase, answer) {
            (Phase::Weighing(verdict), answer) => {
                verdict.question = None;
                if let Answer::Text(text) = answer {
                    verdict.judgement = Judgement::NeedsAdjustment;
                    verdict.reason +=
                        &format!("\nThe user was asked: {}\nThe user answered: {text}", request.message);
                }
            }
            (_, Answer::Approve) => self.enter(frame, Phase::Executing),
            _ => self
                .stop(frame, Stop { reason: "the user did not approve the plan".into(), incomplete: true }),
        }
    }

    fn reset(&mut self, step: NodeId) {
        self[step].state = NodeState::Pending;
        self.touched.nodes.push_back(step);
    }

    fn begin(&mut self, step: NodeId, inputs: &Inputs) {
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

    fn call(&mut self, step: NodeId, effect: Effect, key: Option<&Arc<str>>, untrusted: bool) {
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
    fn hear(&mut self, step: NodeId) {
        let node = &mut self[step];
        if node.untrusted {
            node.marks.add(&Marks::from_step(&node.name));
        }
    }

    fn finish(&mut self, step: NodeId, result: Arc<Value>) {
        self[step].result = result;
        self.end(step, NodeState::Done);
    }

    /// The instance stands for the earlier one from now on, also in the report.
    fn reuse(&mut self, step: NodeId, from: NodeId) {
        self.note_begun(step);
        self[from].reused = true;
        let Ok([new, old]) = self.nodes.get_disjoint_mut([step.index(), from.index()]) else { return };
        (new.params, new.marks, new.retried) = (old.params.clone(), old.marks.clone(), old.retried.clone());
        (new.effect, new.attempts, new.started) = (old.effect, old.attempts, old.started);
        (new.usage, new.cut) = (old.usage, old.cut);
        self.finish(step, self[from].result.clone());
    }

    fn fail(&mut self, step: NodeId, failure: Failure) {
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
    fn end(&mut self, step: NodeId, state: NodeState) {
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
