//! What people ask of a run: answers, a cancel and a resume.

use pae_core::{
    Answer, RequestId,
    run::{History, Input, Run, Settings},
};

use super::{Driver, Errand, Moment, Order, cap_concurrency};
use crate::wire::{Refusal, Wish, size};

impl Driver {
    /// Says why a wish cannot be granted, and changes nothing.
    pub(crate) fn check(&self, wish: &Wish) -> Result<(), Refusal> {
        match wish {
            Wish::Answer { request, .. } if self.answered.contains(request) => {
                Err(Refusal::Answered(request.clone()))
            }
            Wish::Answer { request, answer } => match self.run.requests().find(|open| open.id == *request) {
                Some(open) => open.accepts(answer).map_err(Refusal::WrongAnswer),
                None => Err(Refusal::UnknownRequest(request.clone())),
            },
            Wish::Cancel => Ok(()),
            Wish::Resume { settings } => self.check_resume(settings).map_err(Refusal::Unsupported),
        }
    }

    fn check_resume(&self, settings: &Settings) -> Result<(), String> {
        let id = &self.id;
        if let Some(tool) = settings.allow.iter().find(|tool| self.env.tools.get(tool).is_none()) {
            Err(format!("asked to allow `{tool}`, but run `{id}` has no such tool"))
        } else if settings.concurrency == Some(0) {
            Err("the concurrency must be at least 1".into())
        } else if self.cancelling.is_some() {
            Err(format!("run `{id}` is still being cancelled; resume it when its calls have ended"))
        } else if !self.is_at_rest() && !self.has_ended() && *settings != self.settings {
            Err(format!("run `{id}` is at work; its settings can change only while it waits or is cancelled"))
        } else {
            Ok(())
        }
    }

    /// Its consequences follow at the next [turn](Self::turn).
    pub(crate) fn grant(&mut self, at: Moment, wish: Wish) -> Result<(), Refusal> {
        self.arrive(at);
        self.room.record_update(size(&wish));
        // Two wishes that arrive together may both have passed their check.
        self.check(&wish)?;
        match wish {
            Wish::Answer { request, answer } => self.answer(request, answer),
            Wish::Cancel => self.cancel(),
            Wish::Resume { settings } if self.is_cancelled() || settings != self.settings => {
                self.resume(settings)?
            }
            Wish::Resume { .. } => {}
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
                Some(self.calls.drain(..).filter_map(|errand| Errand::ticket(&errand)).collect());
            self.orders.extend(self.flights.keys().copied().map(Order::Cancel));
        }
    }

    pub(super) fn finish_cancelling(&mut self) {
        if let Some(unstarted) = self.cancelling.take_if(|_| self.flights.is_empty()) {
            self.run.cancel_unstarted(self.clock(), &unstarted);
        }
    }

    /// Opens the run afresh from its facts, as one machine does from its journal.
    fn resume(&mut self, mut settings: Settings) -> Result<(), Refusal> {
        self.records.extend(self.run.take_batch().records);
        let history =
            History::replay(&self.records).map_err(|damage| Refusal::Unsupported(damage.to_string()))?;
        let warning = cap_concurrency(&mut settings, &self.env);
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
