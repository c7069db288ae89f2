//! A run as its journal tells it.

use super::{
    Record, Settings,
    command::Caller,
    fact::Fact,
    state::{FrameId, NodeId, State},
};
use crate::{Answer, Event, Report, Request, RequestId, RunStatus};

/// The state that a run's facts add up to. Look at it, or give it to [`Run::resume`](super::Run::resume).
pub struct History {
    pub(super) state: State,
}

/// Records that no run could have written.
#[derive(Debug, thiserror::Error)]
#[error("record {0} of the run does not follow from those before it")]
pub struct DamagedHistory(usize);

impl History {
    /// Applies the facts of one run, from its first.
    pub fn replay(records: &[Record]) -> Result<Self, DamagedHistory> {
        Self::replay_into(records, None)
    }

    /// The events of a run, as those who watched it saw them.
    pub fn events(records: &[Record]) -> Result<Vec<Event>, DamagedHistory> {
        let mut events = Vec::new();
        Self::replay_into(records, Some(&mut events))?;
        Ok(events)
    }

    fn replay_into(records: &[Record], mut events: Option<&mut Vec<Event>>) -> Result<Self, DamagedHistory> {
        let Some((Record { fact: first @ Fact::Created(created), .. }, rest)) = records.split_first() else {
            return Err(DamagedHistory(0));
        };
        let mut state = State::new(created);
        events.iter_mut().for_each(|events| state.describe(first, events));
        for (index, Record { at, fact }) in rest.iter().enumerate() {
            if !admits(&state, fact) {
                return Err(DamagedHistory(index + 1));
            }
            let before = state.status();
            state.apply(*at, fact);
            events.iter_mut().for_each(|events| state.describe_change(before, fact, events));
        }
        state.touched = Default::default();
        Ok(Self { state })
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
        let (now, paused) = (self.state.now, self.state.paused);
        for (request, answer) in answers {
            self.state.apply(now, &Fact::Answered { request, answer: Box::new(answer) });
        }
        self.state.paused = paused;
        self.state.report(now)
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
        Fact::Asked { by: Caller::Step(step), .. } => open(step),
        Fact::ModelCalled(caller) | Fact::ModelReplied { caller, .. } | Fact::Asked { by: caller, .. } => {
            match caller {
                Caller::Step(step) => exists(step),
                Caller::Frame(frame) => known(frame),
            }
        }
        Fact::Adopted { adopted, .. } => known(&adopted.frame) && adopted.removed.iter().all(exists),
        Fact::Satisfied { frame, removed, .. } => known(frame) && removed.iter().all(exists),
        Fact::Planning { frame, .. }
        | Fact::Rejected { frame, .. }
        | Fact::Continued { frame, .. }
        | Fact::Judged { frame, .. }
        | Fact::Stopped { frame, .. }
        | Fact::Concluded { frame, .. } => known(frame),
        Fact::Expanded { step, .. } => {
            open(step) && state[*step].fanout.is_some() && !state[*step].is_expanded()
        }
        Fact::Reused { step, from } => open(step) && exists(from),
        Fact::Started { step, .. }
        | Fact::Opened { step, .. }
        | Fact::Retrying { step, .. }
        | Fact::Interrupted(step)
        | Fact::Finished { step, .. }
        | Fact::Gathered(step)
        | Fact::Failed { step, .. }
        | Fact::Skipped { step, .. } => open(step),
    }
}
