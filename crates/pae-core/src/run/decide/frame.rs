//! A frame's phase: when to ask the planner or the monitor, and what to make of a verdict.

use crate::{
    Judgement, Occasion, Request, RequestKind, Verdict,
    run::{
        Command, Consultation, Question, Run, Ticket,
        command::Caller,
        consultations::{Shown, Topic},
        fact::Fact,
        questions, replan,
        state::{FrameId, Phase},
        taint::Taint,
    },
    value::null,
};

impl Run {
    pub(super) fn advance_frame(&mut self, id: FrameId) {
        if self.state[id].stop.is_some() && self.state[id].conclusion.is_none() {
            self.wind_down(id);
        }
        let consulting = self.consultations.topic(id).is_some();
        let frame = &self.state[id];
        if consulting || frame.request.is_some() {
            return;
        }
        match &frame.phase {
            _ if frame.conclusion.is_some() => self.close(id),
            _ if frame.stop.is_some() && frame.open == 0 => self.conclude(id),
            _ if frame.stop.is_some() => {}
            // Only once every call that can start has started is it known which reads there are to wait for.
            Phase::Planning { trigger: Some(_), .. } if self.env.rules.replan_waits_for_reads() => {
                self.consultations.defer(id)
            }
            Phase::Planning { .. } => self.ask_planner(id),
            Phase::Reviewing => {
                self.ask_person(id, RequestKind::Review, "approve this plan before it runs".into())
            }
            Phase::Judged(verdict) => self.act_on(id, (**verdict).clone()),
            Phase::Executing => self.oversee(id),
        }
    }

    fn oversee(&mut self, id: FrameId) {
        let monitor_wanted = self.schedule.take_monitor_wanted(id);
        let frame = &self.state[id];
        if replan::has_new_failure(&self.state, &self.env, id) {
            self.ask_monitor(id, Occasion::Failure);
        } else if replan::is_adaptive(&self.state, id)
            && frame.ended > frame.results_seen
            && (monitor_wanted || frame.open == 0)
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
        if self.consultations.topic(id).is_some_and(|topic| topic != Topic::Synthesize) {
            self.abort_consultation(id);
        }
        if let Some(request) = self.state[id].request.clone() {
            self.emit(Fact::Withdrawn(request));
        }
    }

    fn act_on(&mut self, frame: FrameId, verdict: Verdict) {
        let replans = self.env.limits.replans;
        let may_replan =
            replan::is_allowed(&self.state, &self.env, frame) && self.state.spent.replans < replans;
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
            (Judgement::NeedsAdjustment, _) if replan::is_allowed(&self.state, &self.env, frame) => {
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
        let taint = latest.map_or_else(|| self.state.taint_of(id), |plan| plan.taint.clone());
        let request = Request {
            id: self.state.next_request_id(),
            kind,
            step: frame.parent.map(|parent| self.state[parent].name.clone()),
            tool: None,
            params: null(),
            message,
            untrusted_sources: taint.sources().to_vec(),
            untrusted_params: Vec::new(),
            schema: None,
            plan: latest.map(|plan| plan.program.draft.clone()),
        };
        self.emit(Fact::Asked { by: Caller::Frame(id), request: Box::new(request), large_params: None });
    }

    /// Asks for a re-plan whose frame has no read under way, so that it sees their results. False if there is none.
    pub(super) fn ask_deferred_planner(&mut self) -> bool {
        let Some(id) = self.consultations.take_deferred(|frame| self.state[frame].reads_under_way == 0)
        else {
            return false;
        };
        if self.state[id].stop.is_none() {
            self.ask_planner(id);
        }
        true
    }

    fn ask_planner(&mut self, id: FrameId) {
        if !self.env.has_planner {
            return self.planning_failed(id, "there is no planner; configure a model".into());
        }
        self.consult(id, Topic::Plan, Question::Plan(questions::plan_request(&self.state, &self.env, id)));
    }

    pub(super) fn ask_monitor(&mut self, id: FrameId, occasion: Occasion) {
        self.consult(
            id,
            Topic::Judge(occasion),
            Question::Judge(questions::observation(&self.state, id, occasion)),
        );
    }

    pub(super) fn consult(&mut self, id: FrameId, topic: Topic, question: Question) {
        let taint = if topic == Topic::Plan { self.state.taint_of(id) } else { Taint::default() };
        let shown = Shown { seen: self.state[id].ended, begun: self.state.begun, taint };
        let ticket = self.consultations.begin(id, topic, shown);
        let step = self.state[id].parent.map(|parent| self.state[parent].name.clone());
        let background = Some(self.state.background.clone());
        self.commands.push_back(Command::Consult(Box::new(Consultation {
            ticket,
            step,
            question,
            background,
        })));
    }

    pub(super) fn take_consultation(&mut self, ticket: Ticket) -> Option<(FrameId, Topic, Shown)> {
        self.consultations.end(ticket).inspect(|(frame, ..)| self.state.touched.frames.push_back(*frame))
    }

    pub(super) fn abort_consultation(&mut self, id: FrameId) -> Option<Topic> {
        let (ticket, topic) = self.consultations.abort(id)?;
        self.commands.push_back(Command::Abort(ticket));
        Some(topic)
    }

    pub(in crate::run) fn on_verdict(&mut self, ticket: Ticket, verdict: Result<Verdict, String>) {
        let Some((frame, Topic::Judge(occasion), shown)) = self.take_consultation(ticket) else { return };
        let verdict = verdict.unwrap_or_else(|error| Verdict::new(Judgement::Unreadable, error));
        if verdict.judgement == Judgement::Unreadable {
            self.warn(format!("the monitor gave no usable verdict: {}", verdict.reason));
        }
        self.emit(Fact::Judged { frame, occasion, verdict: Box::new(verdict), seen: shown.seen });
    }
}
