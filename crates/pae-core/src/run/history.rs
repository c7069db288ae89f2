//! A run as its journal tells it.

use std::time::SystemTime;

use super::{
    Record, Settings,
    command::Caller,
    fact::{Adopted, Fact},
    stamps::Stamps,
    state::{FrameId, NodeId, State},
};
use crate::{Answer, Event, Report, Request, RequestId, RunStatus};

/// The state that a run's facts add up to. Look at it, or give it to [`Run::resume`](super::Run::resume).
pub struct History {
    pub(super) state: State,
    pub(super) stamps: Stamps,
    /// How many records it is made of.
    length: usize,
}

/// Records that no run could have written.
#[derive(Debug, thiserror::Error)]
#[error("record {0} of the run does not follow from those before it")]
pub struct DamagedHistory(usize);

impl History {
    /// Applies the facts of one run, from its first.
    pub fn replay(records: &[Record]) -> Result<Self, DamagedHistory> {
        Self::replay_with(records, drop)
    }

    /// The events of a run, as those who watched it saw them.
    pub fn events(records: &[Record]) -> Result<Vec<Event>, DamagedHistory> {
        let mut events = Vec::new();
        Self::replay_with(records, |event| events.push(event))?;
        Ok(events)
    }

    /// Like [`replay`](Self::replay), and passes on each event.
    pub fn replay_with(records: &[Record], mut on_event: impl FnMut(Event)) -> Result<Self, DamagedHistory> {
        let Some((first @ Record { fact: Fact::Created(created), .. }, rest)) = records.split_first() else {
            return Err(DamagedHistory(0));
        };
        let mut history = Self { state: State::new(created), stamps: Stamps::default(), length: 0 };
        history.announce(None, first, &mut on_event);
        history.extend(rest, on_event)?;
        Ok(history)
    }

    /// Applies the records that follow those applied so far, and passes on each of their events.
    pub fn extend(
        &mut self,
        records: &[Record],
        mut on_event: impl FnMut(Event),
    ) -> Result<(), DamagedHistory> {
        for record in records {
            if !admits(&self.state, &record.fact) || !self.state.pieces.can_decode(record.fact.stored_value())
            {
                return Err(DamagedHistory(self.length));
            }
            let before = self.status();
            self.state.apply(record.at, &record.fact);
            self.announce(Some(before), record, &mut on_event);
        }
        self.state.touched = Default::default();
        Ok(())
    }

    fn announce(&mut self, status_before: Option<RunStatus>, record: &Record, on_event: impl FnMut(Event)) {
        let mut events = Vec::new();
        self.state.describe_change(status_before, &record.fact, &mut events);
        self.stamps.advance(record, &mut events);
        events.into_iter().for_each(on_event);
        self.length += 1;
    }

    /// The record that cancels a run which has no owner, unless it is cancelled or over. It needs no tools: calls
    /// that a dead owner left under way are sorted out by the next resume.
    pub fn cancellation(&self, time: SystemTime) -> Option<Record> {
        let cancel = Fact::Paused(RunStatus::Cancelled);
        (!self.status().is_stopped()).then(|| self.stamps.record(self.state.now, Some(time), cancel))
    }

    /// Whether the run has work to do without a person's help, given the `answers` stored for it.
    pub fn is_runnable(&self, answers: &[(RequestId, Answer)]) -> bool {
        match self.status() {
            RunStatus::Waiting => answers.iter().any(|(id, _)| self.request(id).is_some()),
            status => !status.is_stopped(),
        }
    }

    /// Where the run stood at its last record.
    pub fn status(&self) -> RunStatus {
        self.state.status()
    }

    /// The settings that it was started or last resumed with.
    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    /// The open request with this id.
    pub fn request(&self, id: &RequestId) -> Option<&Request> {
        self.state.request(id).map(|open| &open.request)
    }

    /// The run's report, with `answers` that no owner has taken up yet counted in.
    pub fn into_report(mut self, answers: Vec<(RequestId, Answer)>) -> Report {
        self.count_in(answers);
        self.state.report(self.state.now)
    }

    pub(super) fn count_in(&mut self, answers: Vec<(RequestId, Answer)>) {
        let (now, paused) = (self.state.now, self.state.paused);
        for (request, answer) in answers {
            self.state.apply(now, &Fact::Answered { request, answer: Box::new(answer) });
        }
        self.state.paused = paused;
    }
}

/// Whether all that a fact names exists, and has not ended, so that applying it cannot panic.
fn admits(state: &State, fact: &Fact) -> bool {
    let exists = |id: &NodeId| id.index() < state.nodes.len();
    let open = |id: &NodeId| exists(id) && !state[*id].has_ended();
    let known = |id: &FrameId| id.index() < state.frames.len();
    match fact {
        Fact::Created(_) => false,
        Fact::Resumed(_) | Fact::Paused(_) | Fact::Ended | Fact::Warned(_) => true,
        Fact::Answered { .. } | Fact::Withdrawn(_) => true,
        Fact::Retried(retried) => {
            let is_sound =
                |adopted: &Adopted| adopted.frame == FrameId::ROOT && adopted.removed.iter().all(exists);
            state.ended && retried.adopted.as_ref().is_none_or(is_sound)
        }
        Fact::Asked { by: Caller::Step(step), .. } => open(step),
        Fact::ModelCalled(caller)
        | Fact::ModelReplied { caller, .. }
        | Fact::ModelFailed { caller, .. }
        | Fact::Asked { by: caller, .. } => match caller {
            Caller::Step(step) => exists(step),
            Caller::Frame(frame) => known(frame),
        },
        Fact::Adopted { adopted, .. } => known(&adopted.frame) && adopted.removed.iter().all(exists),
        Fact::Satisfied { frame, removed, .. } => known(frame) && removed.iter().all(exists),
        Fact::Planning { frame, .. }
        | Fact::Rejected { frame, .. }
        | Fact::Summarised { frame, .. }
        | Fact::Continued { frame, .. }
        | Fact::Judged { frame, .. }
        | Fact::Stopped { frame, .. }
        | Fact::Concluded { frame, .. } => known(frame),
        Fact::Expanded { step, .. } => {
            open(step) && state[*step].is_for_each() && !state[*step].is_expanded()
        }
        Fact::Repeated(step) => open(step) && state[*step].is_loop(),
        Fact::Reused { step, from } => open(step) && exists(from),
        Fact::Started { step, .. }
        | Fact::Opened { step, .. }
        | Fact::Retrying { step, .. }
        | Fact::Interrupted(step)
        | Fact::Finished { step, .. }
        | Fact::Gathered(step)
        | Fact::Accepted(step)
        | Fact::Failed { step, .. }
        | Fact::Skipped { step, .. } => open(step),
    }
}
