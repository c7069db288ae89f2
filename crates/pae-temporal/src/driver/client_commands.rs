//! What people ask of a run: answers, a cancel and a resume.

use pae_core::{
    Answer, RequestId,
    run::{Input, Run, Settings, check_answer},
};

use super::{Driver, HistoryPosition, QueuedWork, WorkflowCommand, cap_concurrency};
use crate::wire::{ClientCommand, Refusal, size};

impl Driver {
    /// Says why a command cannot be executed, and changes nothing.
    pub(crate) fn check(&self, command: &ClientCommand) -> Result<(), Refusal> {
        match command {
            ClientCommand::Answer { request, answer } => {
                let open = self.run.requests().find(|open| open.id == *request);
                check_answer(request, open, self.answered.contains(request), answer).map_err(Refusal::Answer)
            }
            ClientCommand::Cancel => Ok(()),
            ClientCommand::Resume { settings } => self.check_resume(settings).map_err(Refusal::Unsupported),
        }
    }

    fn check_resume(&self, settings: &Settings) -> Result<(), String> {
        let id = &self.id;
        settings.check(&self.settings, &self.env.tools)?;
        if self.cancelling.is_some() {
            Err(format!("run `{id}` is still being cancelled; resume it when its calls have ended"))
        } else if !self.is_paused() && !self.has_ended() && *settings != self.settings {
            Err(format!("run `{id}` is at work; its settings can change only while it waits or is cancelled"))
        } else {
            Ok(())
        }
    }

    /// Its consequences follow at the next [turn](Self::turn).
    pub(crate) fn execute(&mut self, at: HistoryPosition, command: ClientCommand) -> Result<(), Refusal> {
        self.advance_to(at);
        self.budget.record_update(size(&command));
        // Two client commands that arrive together may both have passed their check.
        self.check(&command)?;
        match command {
            ClientCommand::Answer { request, answer } => self.answer(request, answer),
            ClientCommand::Cancel => self.cancel(),
            ClientCommand::Resume { settings } if self.is_cancelled() || settings != self.settings => {
                self.resume(settings)?
            }
            ClientCommand::Resume { .. } => {}
        }
        Ok(())
    }

    fn answer(&mut self, request: RequestId, answer: Answer) {
        self.answered.insert(request.clone());
        if self.is_cancelled() {
            self.held_answers.push((request, answer));
        } else {
            self.feed(Input::Answered(request, answer));
        }
    }

    /// Calls back every activity. The run is told only when all have ended, so that it knows what became of each.
    pub(crate) fn cancel(&mut self) {
        if self.cancelling.is_none() && !self.run.is_over() {
            self.consultations.clear();
            self.cancelling =
                Some(self.calls.drain(..).filter_map(|queued| QueuedWork::ticket(&queued)).collect());
            self.commands.extend(self.running.keys().copied().map(WorkflowCommand::Cancel));
        }
    }

    pub(super) fn finish_cancelling(&mut self) {
        if let Some(unstarted) = self.cancelling.take_if(|_| self.running.is_empty()) {
            self.run.cancel_unstarted(self.clock(), &unstarted);
        }
    }

    /// Opens the run afresh from its facts, as one machine does from its journal.
    fn resume(&mut self, mut settings: Settings) -> Result<(), Refusal> {
        self.collect();
        let history = self.history()?;
        let warning = cap_concurrency(&mut settings, &self.env);
        self.env.clock_origin = self.workflow_start.map(|start| start + self.now);
        self.run = Run::resume(history, settings.clone(), self.held_answers.clone(), self.env.clone())
            .map_err(Refusal::Invalid)?;
        self.held_answers.clear();
        (self.settings, self.epoch) = (settings, self.now);
        for request in self.run.needless_approvals() {
            self.answer(request, Answer::Approve);
        }
        self.feed(warning.map_or(Input::Tick, Input::Warned));
        Ok(())
    }
}
