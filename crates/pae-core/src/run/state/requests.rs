//! Folds in requests to people, and their answers.

use std::sync::Arc;

use super::{FrameId, OpenRequest, Phase, PlanId, State, StepState, request_number};
use crate::{
    Answer, FailureKind, Judgement, Request, RequestId, RequestKind,
    run::{
        command::Caller,
        fact::{Failure, Stop},
        taint::Taint,
    },
};

impl State {
    pub(super) fn ask(&mut self, by: Caller, request: &Request) {
        self.requests_made += 1;
        self.requests.insert(self.requests_made, OpenRequest { by, request: request.clone() });
        match by {
            Caller::Frame(frame) => self[frame].request = Some(request.id.clone()),
            Caller::Step(step) if request.kind == RequestKind::InDoubt => {
                self.taint_output(step);
                self.set_state(step, StepState::InDoubt(request.id.clone()));
                let next_plan = PlanId::at(self.plans.len());
                self.ledger.doubted(self.step(step).tool.clone(), self.requests_made, next_plan);
            }
            Caller::Step(step) => {
                self.set_state(step, StepState::Asking(request.id.clone()));
                let node = &mut self[step];
                node.call.params = Some(request.params.clone());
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
        let Some(OpenRequest { by, request }) = self.close_request(id) else { return };
        self.paused = None;
        let step = match by {
            Caller::Step(step) => step,
            Caller::Frame(frame) => return self.answer_frame(frame, &request, answer),
        };
        let tool = self.step(step).tool.clone();
        match answer {
            Answer::Approve | Answer::Retry => self[step].call.approved = true,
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
            (Phase::Judged(verdict), answer) => {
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
}
