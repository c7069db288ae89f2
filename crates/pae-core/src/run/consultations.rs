//! Which frames wait for a planner, monitor or synthesizer. It is not journaled: a resume asks again.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{Ticket, command::Caller, state::FrameId, taint::Taint};
use crate::Occasion;

/// Each frame has at most one consultation under way.
#[derive(Default)]
pub(super) struct Consultations {
    open: HashMap<FrameId, (Topic, Shown)>,
    /// By frame: the serial of its latest ticket.
    serials: HashMap<FrameId, u32>,
    /// Frames whose planner is to be asked when they are ready.
    deferred: BTreeSet<FrameId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Topic {
    Plan,
    Judge(Occasion),
    Synthesize,
}

/// What was true when a consultation began. The run moves on while it is under way.
#[derive(Default)]
pub(super) struct Shown {
    /// How many of the frame's steps had ended.
    pub(super) seen: u32,
    /// How many of the run's steps had begun.
    pub(super) begun: u32,
    /// The untrusted text that was shown.
    pub(super) taint: Taint,
}

impl Consultations {
    pub(super) fn begin(&mut self, frame: FrameId, topic: Topic, shown: Shown) -> Ticket {
        *self.serials.entry(frame).or_default() += 1;
        self.open.insert(frame, (topic, shown));
        self.ticket(frame)
    }

    /// `None` if the reply is no longer awaited.
    pub(super) fn end(&mut self, ticket: Ticket) -> Option<(FrameId, Topic, Shown)> {
        let Caller::Frame(frame) = ticket.caller else { return None };
        let (topic, shown) = (ticket == self.ticket(frame)).then(|| self.open.remove(&frame))??;
        Some((frame, topic, shown))
    }

    pub(super) fn abort(&mut self, frame: FrameId) -> Option<(Ticket, Topic)> {
        self.open.remove(&frame).map(|(topic, _)| (self.ticket(frame), topic))
    }

    pub(super) fn defer(&mut self, frame: FrameId) {
        self.deferred.insert(frame);
    }

    pub(super) fn take_deferred(&mut self, is_ready: impl Fn(FrameId) -> bool) -> Option<FrameId> {
        self.deferred.extract_if(.., |frame| is_ready(*frame)).next()
    }

    pub(super) fn topic(&self, frame: FrameId) -> Option<Topic> {
        self.open.get(&frame).map(|(topic, _)| *topic)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    fn ticket(&self, frame: FrameId) -> Ticket {
        Ticket { caller: Caller::Frame(frame), serial: self.serials.get(&frame).copied().unwrap_or(0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_ticket_is_answered_and_only_once() {
        let mut consultations = Consultations::default();
        let stale = consultations.begin(FrameId::ROOT, Topic::Plan, Shown::default());
        assert_eq!(consultations.abort(FrameId::ROOT), Some((stale, Topic::Plan)));
        let latest = consultations.begin(FrameId::ROOT, Topic::Synthesize, Shown::default());
        let topics =
            [stale, latest, latest].map(|ticket| consultations.end(ticket).map(|(_, topic, _)| topic));
        assert_eq!(topics, [None, Some(Topic::Synthesize), None]);
        assert!(consultations.is_empty());
    }
}
