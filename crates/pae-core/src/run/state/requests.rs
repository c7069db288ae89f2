//! Folds in requests to people, and their answers.

use std::sync::Arc;

use serde_json::json;

use super::{FrameId, NodeId, OpenRequest, Phase, PlanId, State, StepState, request_number};
use crate::{
    Answer, AnsweredRequest, FailureKind, Judgement, Problem, ProblemKind, Rejection, Request, RequestId,
    RequestKind,
    run::{
        command::Caller,
        fact::{Failure, LargeParams, Stop},
        pieces::Stored,
        taint::Taint,
    },
};

const NOT_APPROVED: &str = "the user did not approve the plan";

impl State {
    pub(super) fn ask(&mut self, by: Caller, request: &Request, large: Option<&LargeParams>) {
        let params =
            large.map_or_else(|| Stored::Whole(request.params.clone()), |large| large.stored.clone());
        let exact =
            large.and_then(|large| large.live.upgrade()).unwrap_or_else(|| self.pieces.unpack(&params));
        self.requests_made += 1;
        let open = OpenRequest { by, request: Request { params: exact, ..request.clone() } };
        self.requests.insert(self.requests_made, open);
        match by {
            Caller::Frame(frame) => self[frame].request = Some(request.id.clone()),
            Caller::Step(step) if request.kind == RequestKind::InDoubt => {
                self.pieces.add_value(&params);
                self.taint_output(step);
                self.set_state(step, StepState::InDoubt(request.id.clone()));
                let next_plan = PlanId::at(self.plans.len());
                self.ledger.doubted(self.step(step).tool.clone(), self.requests_made, next_plan);
            }
            Caller::Step(step) => {
                self.keep_params(step, &params);
                self.set_state(step, StepState::Asking(request.id.clone()));
                let node = &mut self[step];
                request.untrusted_sources.iter().for_each(|source| node.taint.add(&Taint::from_step(source)));
            }
        }
    }

    pub(super) fn close_request(&mut self, id: &RequestId) -> Option<OpenRequest> {
        let number = request_number(id)?;
        let open = self.requests.remove(&number)?;
        if let Some(tool) = &open.request.tool {
            self.ledger.settled(tool, number);
        }
        self.last_answered = self.step_of(open.by);
        match open.by {
            Caller::Step(step) => self.set_state(step, StepState::Ready),
            Caller::Frame(frame) => {
                self[frame].request = None;
                self.touched.frames.push_back(frame);
            }
        }
        Some(open)
    }

    pub(super) fn answer(&mut self, id: &RequestId, answer: &Answer) {
        let Some(OpenRequest { by, mut request }) = self.close_request(id) else { return };
        if let Caller::Step(step) = by
            && let Some(params) = &self[step].call.params
        {
            request.params = params.shown();
        }
        self.paused = None;
        let given = AnsweredRequest::new(request, answer.clone());
        let frame = match by {
            Caller::Step(step) => {
                self.answer_step(step, &given);
                self[step].frame
            }
            Caller::Frame(frame) => {
                self.answer_frame(frame, &given);
                frame
            }
        };
        self.answers.push((frame, given));
    }

    fn answer_step(&mut self, step: NodeId, given: &AnsweredRequest) {
        match &given.answer {
            Answer::Approve | Answer::Retry => {
                let call = &mut self[step].call;
                call.approved = true;
                if let Some(edited) = &given.params {
                    let asked = call.params.replace(Stored::Whole(edited.clone()));
                    call.planned_params = call.planned_params.take().or(asked);
                }
            }
            Answer::Text(text) => self.finish(step, Arc::new(text.as_str().into())),
            Answer::Done(result) => self.finish(step, Arc::new(result.clone())),
            Answer::Failed => {
                let error = format!("settled as failed: {}", given.request.message);
                self.fail(step, Failure::new(FailureKind::Tool, error));
            }
            Answer::Deny | Answer::Detailed(_) => {
                self.ledger.denied(self.step(step).tool.clone(), PlanId::at(self.plans.len()));
                let why = given.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                self.fail(step, Failure::new(FailureKind::Denied, format!("denied by the user{why}")));
            }
        }
    }

    fn answer_frame(&mut self, frame: FrameId, given: &AnsweredRequest) {
        let is_pinned = frame == FrameId::ROOT && self.saved_plan && !self.settings.replan;
        match (&mut self[frame].phase, &given.answer, &given.reason) {
            (Phase::Judged(verdict), answer, _) => {
                verdict.question = None;
                if let Answer::Text(text) = answer {
                    let question = &given.request.message;
                    verdict.judgement = Judgement::NeedsAdjustment;
                    verdict.reason += &format!("\nThe user was asked: {question}\nThe user answered: {text}");
                }
            }
            (_, Answer::Approve, _) => self.enter(frame, Phase::Executing),
            (.., Some(reason)) if !is_pinned => self.send_back(frame, format!("{NOT_APPROVED}: {reason}")),
            (.., reason) => {
                let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                self.stop(frame, Stop { reason: format!("{NOT_APPROVED}{why}"), incomplete: true });
            }
        }
    }

    /// Sends the revision under review back to its planner. Its steps go first, so that none can run whatever follows.
    fn send_back(&mut self, frame: FrameId, why: String) {
        let Some(plan) = self[frame].plans.last().copied() else { return };
        let steps = Vec::from_iter(self.steps_of(frame).filter(|id| self[*id].plan == plan));
        self.remove(&steps);
        // The work stays incomplete until the planner says what is to follow.
        self[frame].extending = true;
        let text = json!(self[plan].program.draft).to_string();
        let rejection = Rejection::new(text, Problem::new(ProblemKind::Format, why.clone()).into());
        self.enter(
            frame,
            Phase::Planning {
                trigger: Some(why),
                rejected: Some(Box::new(rejection)),
                repairs: 0,
                sound_draft: None,
            },
        );
    }
}
