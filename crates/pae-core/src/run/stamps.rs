//! Gives events their numbers and times. Both follow from the journal alone, so every process sees the same.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{
    Record,
    fact::{Fact, Micros},
    micros,
};
use crate::Event;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stamps {
    /// The number of the latest event.
    pub(super) seq: u64,
    /// The latest [`Record::epoch`].
    epoch: Option<Micros>,
}

impl Stamps {
    /// The record of a fact that happened at `at` on the run's clock, and at `time` in the world.
    pub(super) fn record(&self, at: Micros, time: Option<SystemTime>, fact: Fact) -> Record {
        let since_1970 = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let epoch = since_1970.map(|since| micros(since).saturating_sub(at));
        Record { at, epoch: epoch.filter(|_| epoch != self.epoch), fact }
    }

    /// Takes in a record, and stamps the events that it brought.
    pub(super) fn advance(&mut self, record: &Record, events: &mut [Event]) {
        self.epoch = record.epoch.or(self.epoch);
        for event in events {
            self.seq += 1;
            self.stamp(record.at, event);
        }
    }

    pub(super) fn stamp(&self, at: Micros, event: &mut Event) {
        event.seq = self.seq;
        event.time =
            self.epoch.map(|epoch| UNIX_EPOCH + Duration::from_millis(epoch.saturating_add(at) / 1000));
    }
}
