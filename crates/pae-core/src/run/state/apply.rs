//! Folds a fact into the state.

use super::{FrameId, NodeId, Phase, State, StepState};
use crate::{
    Attempt, Effect, Judgement, Occasion, ProblemKind, Usage, Verdict,
    run::{
        command::Caller,
        fact::{Fact, Micros, Stop},
        pieces::Stored,
        view::millis,
    },
    value::footprint,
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
            Fact::Retried(retried) => self.retry(retried),
            Fact::Warned(message) => self.add_warning(message),
            Fact::ModelCalled(caller) => self.charge(*caller, Usage::CALL),
            Fact::ModelFailed { details, .. } => self.pieces.add(&details.prompt),
            Fact::ModelReplied { caller, digest, reply, details } => {
                self.charge(*caller, Usage::of_reply(reply));
                details.iter().for_each(|details| self.pieces.add(&details.prompt));
                self.spent.known_cost =
                    self.spent.known_cost.saturating_add(reply.cost_usd.unwrap_or_default());
                self.replies.entry(*caller).or_default().push((digest.clone(), (**reply).clone()));
            }

            Fact::Asked { by, request, large_params } => self.ask(*by, request, large_params.as_deref()),
            Fact::Answered { request, answer } => self.answer(request, answer),
            Fact::Withdrawn(request) => drop(self.close_request(request)),

            Fact::Planning { frame, trigger } => {
                self.replans += u32::from(trigger.is_some());
                self.spent.replans += u32::from(trigger.is_some());
                self.enter(*frame, Phase::planning(trigger.clone()));
            }
            Fact::Rejected { frame, rejection, state } => {
                self.keep_planner_state(*frame, state.as_ref());
                if let Phase::Planning { rejected, repairs, sound_draft, .. } = &mut self[*frame].phase {
                    (*rejected, *repairs) = (Some(rejection.clone()), *repairs + 1);
                    if rejection.problems.iter().all(|problem| problem.kind == ProblemKind::Slip) {
                        *sound_draft = Some(rejection.text.clone());
                    }
                }
                self.consulted(*frame);
            }
            Fact::Adopted { adopted, state } => {
                self.keep_planner_state(adopted.frame, state.as_ref());
                self.adopt(adopted);
            }
            Fact::Summarised { frame, summary } => self[*frame].summary = Some(summary.clone()),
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

            Fact::Expanded { step, items, taint } => {
                self.held_bytes += footprint(items);
                self.expand(*step, items, taint);
            }
            Fact::Repeated(step) => self.add_round(*step),
            Fact::Started { step, effect, inputs, key, untrusted } => {
                self.begin(*step, inputs);
                self[*step].call.untrusted |= untrusted;
                self.record_start(*step, *effect, key.as_ref());
                self.set_state(*step, StepState::Running);
            }
            Fact::Opened { step, kind, inputs, plan } => {
                self.begin(*step, inputs);
                self.set_state(*step, StepState::Running);
                // Its frame has a copy of the parameters.
                self.held_bytes += self.params(*step).map_or(0, |params| footprint(&params));
                self.open(*step, *kind, plan.as_ref().map(|saved| &saved.0));
            }
            Fact::Retrying { step, error } => {
                self.taint_output(*step);
                let node = &mut self[*step];
                let started_ms = millis(node.timing.attempt_started);
                node.call.retried.push(Attempt {
                    started_ms,
                    finished_ms: millis(now),
                    error: error.clone(),
                });
                self.set_state(*step, StepState::Retrying);
            }
            Fact::Interrupted(step) => self.set_state(*step, StepState::Ready),
            Fact::Finished { step, result, note } => {
                self[*step].call.note.clone_from(note);
                self.finish(*step, result.clone());
            }
            Fact::Gathered(step) | Fact::Accepted(step) => self.end(*step, StepState::Done),
            Fact::Reused { step, from } => self.reuse(*step, *from),
            Fact::Failed { step, failure } => self.fail(*step, (**failure).clone()),
            Fact::Skipped { step, skip } => self.end(*step, StepState::Skipped(skip.clone())),
        }
    }

    /// Whether losing `fact` in a crash could repeat an effect or a payment, or take back something that a person has seen.
    pub(in crate::run) fn must_sync(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Started { effect, .. } => *effect != Effect::Read,
            Fact::Finished { step, .. } | Fact::Failed { step, .. } | Fact::Retrying { step, .. } => {
                self[*step].call.effect.is_some_and(|effect| effect != Effect::Read)
            }
            Fact::ModelReplied { .. } => true,
            Fact::Asked { .. }
            | Fact::Answered { .. }
            | Fact::Withdrawn(_)
            | Fact::Paused(_)
            | Fact::Retried(_)
            | Fact::Ended => true,
            _ => false,
        }
    }

    pub(super) fn add_warning(&mut self, message: &str) {
        if self.is_new_warning(message) {
            self.warnings.push(message.to_owned());
        }
    }

    pub(in crate::run) fn is_new_warning(&self, warning: &str) -> bool {
        self.warnings.len() < MAX_WARNINGS && !self.warnings.iter().any(|known| known == warning)
    }

    fn charge(&mut self, caller: Caller, more: Usage) {
        (self.usage, self.spent.usage) = (self.usage + more, self.spent.usage + more);
        if let Some(step) = self.step_of(caller) {
            self[step].call.usage = self[step].call.usage + more;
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

    fn keep_planner_state(&mut self, frame: FrameId, planner_state: Option<&Stored>) {
        if let Some(state) = planner_state {
            self.pieces.add_value(state);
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
        self.enter(frame, if acts { Phase::Judged(Box::new(verdict.clone())) } else { Phase::Executing });
    }

    pub(super) fn stop(&mut self, frame: FrameId, stop: Stop) {
        self[frame].stop = Some(stop);
        // Its requests are about to be withdrawn.
        self.paused = None;
        let steps: Vec<NodeId> =
            self.steps_of(frame).flat_map(|listed| self.with_instances(listed)).collect();
        self.touched.nodes.extend(steps);
        self.touched.frames.push_back(frame);
    }
}
