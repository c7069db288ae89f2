//! The end of a frame: its status, which code alone decides, and its answer.

use std::sync::Arc;

use serde_json::Value;

use super::consult::Topic;
use crate::{
    Findings, Occasion, RunStatus, check_value,
    plan::expr::Source,
    run::{
        Question, Run, Ticket,
        fact::{Conclusion, Fact},
        state::{FrameId, NodeId, NodeState},
    },
    value::{limit_passed, null},
};

/// How many failures a reason names, and how much of each error it quotes.
const NAMED: usize = 3;
const QUOTED_BYTES: usize = 300;

impl Run {
    /// Every step of the frame has ended.
    pub(super) fn conclude(&mut self, id: FrameId) {
        let frame = &self.state[id];
        let shortfall = self.shortfall(id);
        let is_root = id == FrameId::ROOT;
        if shortfall.is_some() && !(is_root && self.state.any_finished) {
            // A child run that falls short fails its step, so nobody would read its answer.
            return self.end_with(id, Ok(null()));
        }
        let given = frame.answer.clone().map(Ok).or_else(|| self.output(id));
        let given = given.map(|answer| answer.and_then(|answer| self.fit_answer(id, answer)));
        // The author of a saved plan chose its output, and would not want a model's prose in its place.
        let binding = is_root && self.state.saved_plan && frame.plans.len() == 1;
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
                self.end_with(id, self.fit_answer(id, null()));
            }
            None if !may_synthesize => self.end_with(id, Ok(null())),
            _ => {
                let findings = Findings {
                    goal: frame.goal.clone(),
                    kind: frame.kind,
                    materials: self.materials_of(id),
                    steps: self.state.step_reports(id),
                    shortfall,
                    answer_schema: frame.answer_schema.clone(),
                };
                self.consult(id, Topic::Synthesize, Question::Synthesize(findings));
            }
        }
    }

    pub(in crate::run) fn on_synthesis(&mut self, ticket: Ticket, answer: Result<Value, String>) {
        let Some((id, _)) = self.take_consultation(ticket) else { return };
        let answer = answer.and_then(|answer| self.fit_answer(id, Arc::new(answer)));
        self.end_with(id, answer);
    }

    pub(super) fn end_with(&mut self, frame: FrameId, answer: Result<Arc<Value>, String>) {
        let unwritten =
            answer.as_ref().err().map(|error| format!("the answer could not be written: {error}"));
        let reason = self.shortfall(frame).or(unwritten);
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

    /// Why the frame's work is incomplete, if it is.
    fn shortfall(&self, id: FrameId) -> Option<String> {
        let frame = &self.state[id];
        let stands = |step: &NodeId| self.state[*step].fell_short() && !self.state[*step].replaced;
        let short: Vec<NodeId> = self.state.steps_of(id).filter(stands).collect();
        let unplanned = frame.extending || (frame.plans.is_empty() && frame.answer.is_none());
        let stop = frame.stop.as_ref().filter(|stop| stop.incomplete || unplanned || !short.is_empty());
        if short.is_empty() && stop.is_none() {
            return None;
        }
        let failures =
            short.iter().filter_map(|step| Some((&self.state[*step].name, self.state[*step].failure()?)));
        let failed = failures.clone().count();
        let mut parts: Vec<String> = stop.iter().map(|stop| stop.reason.clone()).collect();
        parts.extend(failures.take(NAMED).map(|(name, failure)| {
            if stop.is_some_and(|stop| failure.error.contains(&stop.reason)) {
                return format!("step `{name}` was cut short");
            }
            let quoted = &failure.error[..failure.error.floor_char_boundary(QUOTED_BYTES)];
            format!(
                "step `{name}` failed: {quoted}{}",
                if quoted.len() < failure.error.len() { "…" } else { "" }
            )
        }));
        if failed > NAMED {
            parts.push(format!("{} more failed", failed - NAMED));
        }
        match (short.len() - failed, parts.is_empty(), short.first().map(|step| &self.state[*step])) {
            (_, true, Some(node)) if let NodeState::Skipped(skip) = &node.state => {
                parts.push(format!("step `{}` was skipped: {}", node.name, skip.reason));
            }
            (0, ..) => {}
            (1, ..) => parts.push("1 step was skipped".into()),
            (skipped, ..) => parts.push(format!("{skipped} steps were skipped")),
        }
        // The error of a child run may have said it already.
        let is_news = |closed: &String| stop.is_none() && !parts.iter().any(|part| part.contains(closed));
        let closed = frame.closed.clone().filter(is_news);
        parts.extend(closed);
        Some(parts.join("; "))
    }

    /// The value of the latest `output` that the frame's plans gave.
    fn output(&self, id: FrameId) -> Option<Result<Arc<Value>, String>> {
        let frame = &self.state[id];
        let output = frame.plans.iter().rev().find_map(|plan| self.state[*plan].program.output.as_ref())?;
        Some(output.evaluate(&mut |reference| {
            let root = match &reference.source {
                Source::Input(name) => frame.inputs.get(name),
                Source::Result(step) => match self.state.find(id, step).map(|step| &self.state[step]) {
                    Some(node) if node.is_absent() => return Ok(null()),
                    Some(node) if node.is_done() || (node.is_expanded() && node.replaced) => {
                        Some(&node.result)
                    }
                    _ => None,
                },
                Source::Each(_) | Source::Item => None,
            };
            let root = root.ok_or_else(|| format!("`output` needs {reference}, which has no value"))?;
            reference.select(root, &*self.env.resolver)
        }))
    }

    /// An answer must fit the schema that was asked for. Without one, a child run answers in text.
    fn fit_answer(&self, id: FrameId, answer: Arc<Value>) -> Result<Arc<Value>, String> {
        if let Some(limit) = limit_passed(&answer) {
            return Err(format!("it {limit}"));
        }
        match &self.state[id].answer_schema {
            Some(schema) => check_value(schema, &answer)
                .map(|()| answer)
                .map_err(|e| format!("it does not fit the schema: {e}")),
            None if id != FrameId::ROOT && !answer.is_string() => Ok(Arc::new(answer.to_string().into())),
            None => Ok(answer),
        }
    }
}
