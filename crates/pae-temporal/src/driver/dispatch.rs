//! From an errand to its activity: whether it fits, when it may start, and on what terms.

use std::{collections::VecDeque, time::Duration};

use pae_core::{ToolError, run::Input};

use super::{
    Activity, ActivityId, Driver, Errand, Flight, LONGEST_WAIT, Order,
    room::{Admission, Purpose},
};
use crate::{
    cut,
    wire::{LARGEST_PAYLOAD, Task, Work, size, too_large},
};

/// The calls under way share this much of the history for their results.
const RESULT_BYTES_AT_ONCE: usize = 32 * LARGEST_PAYLOAD;
/// For what wraps a question, such as the run's settings.
const QUESTION_MARGIN: usize = 16 << 10;
/// A worker enforces a tool's time-out itself. Temporal's own is only for a worker that fails to.
const TIMEOUT_GRACE: Duration = Duration::from_secs(60);
/// Even a run that is out of time gives its last activities this long to find a worker.
const SHORTEST_IN_QUEUE: Duration = Duration::from_secs(5);
const SUMMARY_BYTES: usize = 120;

impl Driver {
    pub(super) fn enqueue(&mut self, mut work: Work) {
        if let Work::Consult(consultation, _) = &mut work
            && let Some(warning) =
                cut::question(&mut consultation.question, LARGEST_PAYLOAD - QUESTION_MARGIN)
        {
            self.feed(Input::Warned(warning));
        }
        let errand = Errand { bytes: size(&work), work, losses: 0 };
        if errand.bytes > LARGEST_PAYLOAD {
            let why = format!("not started: its input takes {}", too_large(errand.bytes, LARGEST_PAYLOAD));
            self.feed(errand.failure(ToolError::failed(why)));
        } else {
            self.backlog_of(&errand.work).push_back(errand);
        }
    }

    pub(super) fn backlog_of(&mut self, work: &Work) -> &mut VecDeque<Errand> {
        if matches!(work, Work::Consult(..)) { &mut self.consultations } else { &mut self.calls }
    }

    /// Starts or fails the next errand. False if none can move now.
    pub(super) fn dispatch(&mut self) -> bool {
        if self.run.is_over() {
            return false;
        }
        // The state machine limits calls, but not the consultations of many child runs.
        let consulting =
            self.flights.values().filter(|flight| matches!(flight.errand.work, Work::Consult(..)));
        let may_consult = !self.consultations.is_empty() && consulting.count() < self.concurrency();
        let backlog = if may_consult { &mut self.consultations } else { &mut self.calls };
        let Some(errand) = backlog.pop_front() else { return false };
        if self.purpose == Purpose::WindingDown && !may_consult {
            self.feed(errand.failure(ToolError::failed("not started: the run's history is nearly full")));
            return true;
        }
        let set_aside = match errand.work {
            Work::Call(_) => LARGEST_PAYLOAD.min(RESULT_BYTES_AT_ONCE / self.concurrency()),
            Work::Consult(..) => LARGEST_PAYLOAD,
            Work::Permit(_) => errand.bytes + 1024,
        };
        match self.room.admit(errand.bytes, set_aside, self.purpose) {
            Admission::Now => self.launch(errand, set_aside),
            Admission::Never(reason) if self.purpose == Purpose::Steps => {
                self.backlog_of(&errand.work).push_front(errand);
                self.wind_down(reason);
            }
            Admission::Never(reason) => self.feed(errand.failure(ToolError::failed(reason))),
            wait @ (Admission::NextTask | Admission::Later) => {
                if wait == Admission::NextTask {
                    self.wake_by(self.now);
                }
                self.backlog_of(&errand.work).push_front(errand);
                return false;
            }
        }
        true
    }

    fn launch(&mut self, errand: Errand, set_aside: usize) {
        let (tool, mut summary, longest_at_work) = match &errand.work {
            Work::Call(call) => (
                Some(&call.tool),
                format!("{}: {}", call.step, call.tool),
                call.timeout.saturating_add(TIMEOUT_GRACE).min(LONGEST_WAIT),
            ),
            Work::Consult(..) => (None, "planner, monitor or synthesizer".to_owned(), LONGEST_WAIT),
            Work::Permit(tool) => (Some(tool), format!("rate limit of {tool}"), LONGEST_WAIT),
        };
        cut::clip(&mut summary, SUMMARY_BYTES);
        let queue = tool.and_then(|tool| self.config.routes.get(&**tool)).cloned();
        // A model step is all but sure to call its model once. Counting that now saves it an update.
        let mut prepaid = false;
        if let Work::Call(call) = &errand.work
            && self.env.tools.get(&call.tool).is_some_and(|spec| spec.uses_model)
        {
            if let Err(spent) = self.count_model_call(call.ticket) {
                self.room.release(set_aside, 0);
                return self.feed(errand.failure(spent.into()));
            }
            prepaid = true;
        }
        let (run, scope, work) = (self.id.clone(), self.scope.clone(), errand.work.clone());
        let activity = Activity {
            task: Task { run, scope, work, room: set_aside, prepaid },
            summary,
            queue,
            longest_in_queue: self.time_left().clamp(SHORTEST_IN_QUEUE, LONGEST_WAIT),
            longest_at_work,
            longest_silence: Duration::from_secs(self.config.heartbeat_seconds),
        };
        self.activities += 1;
        let id = ActivityId(self.activities);
        self.flights.insert(id, Flight { errand, set_aside, abandoned: false });
        self.orders.push(Order::Start(id, Box::new(activity)));
    }
}
