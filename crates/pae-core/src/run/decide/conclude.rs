//! The end of a frame: its status, which code alone decides, and its answer.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    Occasion, RevisionKind, RunKind, RunStatus,
    run::{
        Question, Run, Ticket,
        conclusion::{fit_answer, foreseen_answer, output, shortfall},
        consultations::Topic,
        fact::{Conclusion, Fact},
        questions,
        resolve::Values,
        state::FrameId,
    },
    value::null,
};

impl Run {
    /// Every step of the frame has ended.
    pub(super) fn conclude(&mut self, id: FrameId) {
        let frame = &self.state[id];
        let shortfall = shortfall(&self.state, id);
        let is_root = id == FrameId::ROOT;
        if shortfall.is_some() && !(is_root && self.state.any_finished) {
            // A child run that falls short fails its step, so nobody would read its answer.
            return self.end_with(id, Ok(null()));
        }
        let mut values = Values::new(&self.state, &self.env);
        let given = frame.answer.clone().map(Ok).or_else(|| output(&self.state, &mut values, id));
        let foreseen = || foreseen_answer(&self.state, &self.env, id).filter(|_| shortfall.is_none());
        let given = given.or_else(|| foreseen().map(Ok));
        for warning in values.reader.warnings {
            self.warn(format!("`output`: {warning}"));
        }
        let frame = &self.state[id];
        if frame.kind == RunKind::Group {
            return self.end_with(id, given.unwrap_or_else(|| Ok(null())));
        }
        let given = given.map(|answer| answer.and_then(|answer| fit_answer(&self.state, id, answer)));
        // The author of a saved plan chose its output, and would not want a model's prose in its place.
        let mut later = frame.plans.iter().skip(1).filter_map(|plan| self.state[*plan].revision());
        let binding = is_root && self.state.saved_plan && later.all(|plan| plan.kind == RevisionKind::Retry);
        let any_finished =
            self.state.steps_of(id).any(|step| self.state[step].is_done()) || shortfall.is_some();
        let may_synthesize = self.env.has_synthesizer && any_finished && !self.out_of_time();
        match given {
            Some(Ok(answer)) => self.end_with(id, Ok(answer)),
            Some(Err(error)) if binding || !may_synthesize => self.end_with(id, Err(error)),
            None if self.env.has_synthesizer && any_finished && !may_synthesize => {
                self.end_with(id, Err("there was no time left".into()));
            }
            None if !may_synthesize && frame.answer_schema.is_some() => {
                self.end_with(id, fit_answer(&self.state, id, null()));
            }
            None if !may_synthesize => self.end_with(id, Ok(null())),
            _ => {
                let findings = questions::findings(&self.state, &self.env, id, shortfall);
                self.consult(id, Topic::Synthesize, Question::Synthesize(findings));
            }
        }
    }

    pub(in crate::run) fn on_synthesis(&mut self, ticket: Ticket, answer: Result<Value, String>) {
        let Some((id, ..)) = self.take_consultation(ticket) else { return };
        let answer = answer.and_then(|answer| fit_answer(&self.state, id, Arc::new(answer)));
        self.end_with(id, answer);
    }

    pub(super) fn end_with(&mut self, frame: FrameId, answer: Result<Arc<Value>, String>) {
        let unwritten =
            answer.as_ref().err().map(|error| format!("the answer could not be written: {error}"));
        let reason = shortfall(&self.state, frame).or(unwritten);
        let status = match reason {
            None => RunStatus::Completed,
            Some(_) if self.state.any_finished => RunStatus::Partial,
            Some(_) => RunStatus::Failed,
        };
        let conclusion = Conclusion { status, reason, answer: answer.unwrap_or_else(|_| null()) };
        self.emit(Fact::Concluded { frame, conclusion: Box::new(conclusion) });
    }

    /// After its conclusion, the run itself may still be evaluated.
    pub(super) fn close(&mut self, id: FrameId) {
        if id != FrameId::ROOT || self.state.ended {
            return;
        }
        if self.state.settings.evaluate && !self.state.evaluated && !self.out_of_time() {
            self.ask_monitor(id, Occasion::Outcome);
        } else {
            self.emit(Fact::Ended);
        }
    }
}
