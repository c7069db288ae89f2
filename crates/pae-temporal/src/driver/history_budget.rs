//! Keeps a run within its workflow's history: what it holds, what is set aside, and whether more may start.

use crate::{
    Config,
    wire::{LARGEST_PAYLOAD, LARGEST_REPORT},
};

/// An activity's own three events, a request to cancel it, and the workflow task that follows, with one to spare.
const EVENTS_PER_ACTIVITY: usize = 8;
/// A generous guess at an event without its payload. The SDK does not tell a history's size.
const BYTES_PER_EVENT: usize = 400;
/// Temporal accepts 2,000 updates for one workflow. The rest are for settling what is under way.
const MOST_UPDATES: usize = 1800;
/// The inputs scheduled by one workflow task travel in one message of at most 4 MiB.
const BYTES_PER_WORKFLOW_TASK: usize = 2 << 20;

#[derive(Debug)]
pub(super) struct HistoryBudget {
    most_events: usize,
    most_bytes: usize,
    events: usize,
    payload_bytes: usize,
    /// For the results of the activities under way.
    reserved: usize,
    under_way: usize,
    updates: usize,
    scheduled_by_this_task: usize,
}

/// What some work is for. The last of the room is kept for winding down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Steps,
    WindingDown,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Now,
    /// In another workflow task.
    NextTask,
    /// When an activity has ended, and given back what was set aside for it.
    Later,
    /// For this reason.
    Never(String),
}

impl HistoryBudget {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            most_events: config.history_events as usize,
            most_bytes: (config.history_mib as usize) << 20,
            events: 0,
            payload_bytes: 0,
            reserved: 0,
            under_way: 0,
            updates: 0,
            scheduled_by_this_task: 0,
        }
    }

    /// The history's length changes with each workflow task, and only then.
    pub(super) fn observe(&mut self, events: u32) {
        if std::mem::replace(&mut self.events, events as usize) != self.events {
            self.scheduled_by_this_task = 0;
        }
    }

    pub(super) fn record(&mut self, bytes: usize) {
        self.payload_bytes += bytes;
    }

    pub(super) fn record_update(&mut self, bytes: usize) {
        self.updates += 1;
        self.record(bytes);
    }

    /// Takes room for an activity with this much input and at most this much result, if there is any.
    pub(super) fn admit(&mut self, input: usize, result: usize, purpose: Purpose) -> Admission {
        if let Some(reason) = self.shortage(self.under_way + 1, self.reserved + input + result, purpose) {
            return if self.under_way > 0 { Admission::Later } else { Admission::Never(reason) };
        }
        if self.scheduled_by_this_task + input > BYTES_PER_WORKFLOW_TASK {
            return Admission::NextTask;
        }
        self.scheduled_by_this_task += input;
        self.under_way += 1;
        self.reserved += result;
        self.record(input);
        Admission::Now
    }

    pub(super) fn release(&mut self, reserved: usize, used: usize) {
        self.under_way -= 1;
        self.reserved -= reserved;
        self.record(used);
    }

    /// Prompts and replies are only for people to read, so they leave most of the history to the work.
    pub(super) fn has_room_for_model_calls(&self) -> bool {
        self.payload_bytes < self.most_bytes / 4
    }

    /// Why there is no room left even for nothing, if there is none.
    pub(super) fn spent(&self, purpose: Purpose) -> Option<String> {
        self.shortage(0, 0, purpose)
    }

    fn shortage(&self, activities: usize, bytes: usize, purpose: Purpose) -> Option<String> {
        let events = self.events + activities * EVENTS_PER_ACTIVITY;
        let bytes = self.payload_bytes + bytes + events * BYTES_PER_EVENT;
        // Winding down may take a synthesizer's call and a monitor's, and then the report is written.
        let (spare_events, spare_bytes, spare_updates) = match purpose {
            Purpose::Steps => (100 + self.most_events / 20, LARGEST_REPORT + 4 * LARGEST_PAYLOAD, 0),
            Purpose::WindingDown => (30 + self.most_events / 40, LARGEST_REPORT + LARGEST_PAYLOAD / 2, 20),
        };
        let limit = if events + spare_events > self.most_events {
            format!("{} events (`temporal.history_events`)", self.most_events)
        } else if bytes + spare_bytes > self.most_bytes {
            format!("{} MiB (`temporal.history_mib`)", self.most_bytes >> 20)
        } else if self.updates >= MOST_UPDATES + spare_updates {
            "2000 updates, which answers and planners' model calls use".to_owned()
        } else {
            return None;
        };
        Some(format!(
            "the run's history is near Temporal's limit of {limit}; split the work over several runs"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_of_the_largest_size_leave_room_to_wind_down() {
        let mut budget = HistoryBudget::new(&Config::default());
        let mut used = 0;
        let reason = loop {
            match budget.admit(100, LARGEST_PAYLOAD, Purpose::Steps) {
                Admission::Never(reason) => break reason,
                Admission::Later => budget.release(LARGEST_PAYLOAD, LARGEST_PAYLOAD),
                _ => used += 100 + LARGEST_PAYLOAD,
            }
        };
        assert!(reason.contains("50 MiB"), "{reason}");
        assert!((40 << 20..45 << 20).contains(&used), "{used}");
        assert_eq!(budget.admit(LARGEST_PAYLOAD, LARGEST_PAYLOAD, Purpose::WindingDown), Admission::Now);
    }

    #[test]
    fn large_inputs_are_spread_over_workflow_tasks() {
        let mut budget = HistoryBudget::new(&Config::default());
        let admit = |budget: &mut HistoryBudget| budget.admit(900 << 10, 0, Purpose::Steps);
        assert_eq!(
            [(); 3].map(|()| admit(&mut budget)),
            [Admission::Now, Admission::Now, Admission::NextTask]
        );
        budget.observe(9);
        assert_eq!(admit(&mut budget), Admission::Now);
    }

    #[test]
    fn updates_run_out_too() {
        let mut budget = HistoryBudget::new(&Config::default());
        (0..MOST_UPDATES).for_each(|_| budget.record_update(10));
        assert!(budget.spent(Purpose::Steps).unwrap().contains("updates"));
        assert_eq!(budget.spent(Purpose::WindingDown), None);
    }
}
