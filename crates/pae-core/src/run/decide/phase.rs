//! A frame's phase: when to ask the planner or the monitor, and what to make of a verdict.

use super::consult::Topic;
use crate::{
    Judgement, Occasion, Request, RequestKind, Verdict,
    run::{
        Run, Ticket,
        command::Caller,
        fact::Fact,
        state::{FrameId, Phase},
    },
    value::null,
};

impl Run {
    pub(super) fn advance_frame(&mut self, id: FrameId) {
        if self.state[id].stop.is_some() && self.state[id].conclusion.is_none() {
            self.wind_down(id);
        }
        let consulting = self.desk(id).consultation.is_some();
        let frame = &self.state[id];
        if consulting || frame.request.is_some() {
            return;
        }
        match &frame.phase {
            _ if frame.conclusion.is_some() => self.close(id),
            _ if frame.stop.is_some() && frame.open == 0 => self.conclude(id),
            _ if frame.stop.is_some() => {}
            Phase::Planning { .. } => self.ask_planner(id),
            Phase::Reviewing => {
                self.ask_person(id, RequestKind::Review, "approve this plan before it runs".into())
            }
            Phase::Weighing(verdict) => self.act_on(id, (**verdict).clone()),
            Phase::Executing => self.oversee(id),
        }
    }

    fn oversee(&mut self, id: FrameId) {
        let wants_look = std::mem::take(&mut self.desk(id).wants_look);
        let frame = &self.state[id];
        if self.has_new_failure(id) {
            self.ask_monitor(id, Occasion::Failure);
        } else if self.is_adaptive(id) && frame.ended > frame.results_seen && (wants_look || frame.open == 0)
        {
            self.ask_monitor(id, Occasion::Checkpoint);
        } else if frame.open == 0 && frame.extending {
            self.emit(Fact::Planning { frame: id, trigger: None });
        } else if frame.open == 0 {
            self.conclude(id);
        }
    }

    /// A stopped frame needs no more plans, verdicts or reviews.
    fn wind_down(&mut self, id: FrameId) {
        if self.desk(id).consultation.as_ref().is_some_and(|pending| pending.topic != Topic::Synthesize) {
            self.abort_consultation(id);
        }
        if let Some(request) = self.state[id].request.clone() {
            self.emit(Fact::Withdrawn(request));
        }
    }

    fn may_replan(&self, id: FrameId) -> bool {
        let pinned = id == FrameId::ROOT && self.state.saved_plan && !self.state.settings.replan;
        self.env.has_planner && !pinned && self.state[id].closed.is_none()
    }

    /// Whether a failure has yet to be put before the failure policy. A planner that extends sees failures anyway.
    pub(super) fn has_new_failure(&self, id: FrameId) -> bool {
        let frame = &self.state[id];
        frame.last_failure > frame.failures_seen && !frame.extending && self.may_replan(id)
    }

    pub(super) fn is_adaptive(&self, id: FrameId) -> bool {
        self.state.settings.adaptive && id == FrameId::ROOT && !self.state[id].extending
    }

    fn act_on(&mut self, frame: FrameId, verdict: Verdict) {
        let replans = self.env.limits.replans;
        let may_replan = self.may_replan(frame) && self.state.replans < replans;
        match (verdict.judgement, verdict.question) {
            (_, Some(question)) if may_replan => self.ask_person(frame, RequestKind::Question, question),
            (Judgement::OffTrack, _) => {
                self.give_up(frame, format!("the monitor judged the run off track: {}", verdict.reason));
            }
            (Judgement::NeedsAdjustment, _) if may_replan => {
                let suggestion =
                    verdict.suggestion.map(|text| format!("\nSuggestion: {text}")).unwrap_or_default();
                self.emit(Fact::Planning { frame, trigger: Some(verdict.reason + &suggestion) });
            }
            (Judgement::NeedsAdjustment, _) if self.may_replan(frame) => {
                self.keep_plan(
                    frame,
                    format!("the limit of {replans} re-plans was reached (`limits.replans`)"),
                );
            }
            _ => self.emit(Fact::Continued { frame, closed: None }),
        }
    }

    /// Goes on with the plan as it is, and asks for no other.
    pub(super) fn keep_plan(&mut self, frame: FrameId, reason: String) {
        if !self.state.steps_of(frame).any(|id| self.state[id].fell_short() && !self.state[id].replaced) {
            // The run may yet complete, and then it has no reason to give.
            self.warn(format!("the plan was not refined: {reason}"));
        }
        self.emit(Fact::Continued { frame, closed: Some(reason) });
    }

    fn ask_person(&mut self, id: FrameId, kind: RequestKind, message: String) {
        let frame = &self.state[id];
        let latest =
            frame.plans.last().map(|plan| &self.state[*plan]).filter(|_| kind == RequestKind::Review);
        let marks = latest.map_or_else(|| self.state.marks_of(id), |plan| plan.marks.clone());
        let request = Request {
            id: self.state.next_request_id(),
            kind,
            step: frame.parent.map(|parent| self.state[parent].name.clone()),
            tool: None,
            params: null(),
            message,
            untrusted_sources: marks.sources().to_vec(),
            plan: latest.map(|plan| plan.program.draft.clone()),
        };
        self.emit(Fact::Asked { by: Caller::Frame(id), request: Box::new(request) });
    }

    pub(in crate::run) fn on_verdict(&mut self, ticket: Ticket, verdict: Result<Verdict, String>) {
        let Some((frame, pending)) = self.take_consultation(ticket) else { return };
        let Topic::Judge(occasion) = pending.topic else { return };
        let verdict = verdict.unwrap_or_else(|error| Verdict::new(Judgement::Unreadable, error));
        if verdict.judgement == Judgement::Unreadable {
            self.warn(format!("the monitor gave no usable verdict: {}", verdict.reason));
        }
        self.emit(Fact::Judged { frame, occasion, verdict: Box::new(verdict), seen: pending.seen });
    }
}
