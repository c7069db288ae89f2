//! From queued work to its activity: whether it fits, when it may start, and with which time-outs.

use std::{collections::VecDeque, time::Duration};

use pae_core::{ToolError, run::Input};

use super::{
    Activity, ActivityId, Driver, LONGEST_WAIT, QueuedWork, RunningActivity, WorkflowCommand,
    history_budget::{Admission, Purpose},
};
use crate::{
    truncate,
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
                truncate::question(&mut consultation.question, LARGEST_PAYLOAD - QUESTION_MARGIN)
        {
            self.feed(Input::Warned(warning));
        }
        let queued = QueuedWork { bytes: size(&work), work, losses: 0 };
        if queued.bytes > LARGEST_PAYLOAD {
            let why = format!("not started: its input takes {}", too_large(queued.bytes, LARGEST_PAYLOAD));
            self.feed(queued.failure(ToolError::refused(why)));
        } else {
            self.backlog_of(&queued.work).push_back(queued);
        }
    }

    pub(super) fn backlog_of(&mut self, work: &Work) -> &mut VecDeque<QueuedWork> {
        if matches!(work, Work::Consult(..)) { &mut self.consultations } else { &mut self.calls }
    }

    /// Starts or fails the next work. False if none can move now.
    pub(super) fn dispatch(&mut self) -> bool {
        if self.run.is_over() {
            return false;
        }
        // The state machine limits calls, but not the consultations of many child runs.
        let consulting =
            self.running.values().filter(|running| matches!(running.queued.work, Work::Consult(..)));
        let may_consult = !self.consultations.is_empty() && consulting.count() < self.concurrency();
        let backlog = if may_consult { &mut self.consultations } else { &mut self.calls };
        let Some(queued) = backlog.pop_front() else { return false };
        if self.purpose == Purpose::WindingDown && !may_consult {
            self.feed(queued.failure(ToolError::refused("not started: the run's history is nearly full")));
            return true;
        }
        let reserved = match queued.work {
            Work::Call(_) => LARGEST_PAYLOAD.min(RESULT_BYTES_AT_ONCE / self.concurrency()),
            Work::Consult(..) => LARGEST_PAYLOAD,
            Work::Permit(_) => queued.bytes + 1024,
        };
        match self.budget.admit(queued.bytes, reserved, self.purpose) {
            Admission::Now => self.launch(queued, reserved),
            Admission::Never(reason) if self.purpose == Purpose::Steps => {
                self.backlog_of(&queued.work).push_front(queued);
                self.wind_down(reason);
            }
            Admission::Never(reason) => self.feed(queued.failure(ToolError::refused(reason))),
            wait @ (Admission::NextTask | Admission::Later) => {
                if wait == Admission::NextTask {
                    self.wake_by(self.now);
                }
                self.backlog_of(&queued.work).push_front(queued);
                return false;
            }
        }
        true
    }

    fn launch(&mut self, queued: QueuedWork, reserved: usize) {
        let (tool, mut summary, start_to_close_timeout) = match &queued.work {
            Work::Call(call) => (
                Some(&call.tool),
                format!("{}: {}", call.step, call.tool),
                match self.env.tools.get(&call.tool) {
                    // Nobody knows how long it will wait for its turn on the worker.
                    Some(spec) if !spec.concurrency.is_empty() => LONGEST_WAIT,
                    _ => call.timeout.saturating_add(TIMEOUT_GRACE).min(LONGEST_WAIT),
                },
            ),
            Work::Consult(..) => (None, "planner, monitor or synthesizer".to_owned(), LONGEST_WAIT),
            Work::Permit(tool) => (Some(tool), format!("rate limit of {tool}"), LONGEST_WAIT),
        };
        truncate::clip(&mut summary, SUMMARY_BYTES);
        let queue = tool.and_then(|tool| self.config.routes.get(&**tool)).cloned();
        // A model step is all but sure to call its model once. Counting that now saves it an update.
        let mut prepaid = false;
        if let Work::Call(call) = &queued.work
            && self.env.tools.get(&call.tool).is_some_and(|spec| spec.uses_model)
        {
            if let Err(spent) = self.count_model_call(call.ticket) {
                self.budget.release(reserved, 0);
                return self.feed(queued.failure(spent.into()));
            }
            prepaid = true;
        }
        let (run, scope, work) = (self.id.clone(), self.scope.clone(), queued.work.clone());
        let activity = Activity {
            task: Task {
                run,
                scope,
                work,
                result_limit: reserved,
                prepaid,
                keep_calls: self.budget.has_room_for_model_calls(),
            },
            summary,
            queue,
            schedule_to_start_timeout: self.time_left().clamp(SHORTEST_IN_QUEUE, LONGEST_WAIT),
            start_to_close_timeout,
            heartbeat_timeout: Duration::from_secs(self.config.heartbeat_seconds),
        };
        self.activities += 1;
        let id = ActivityId(self.activities);
        self.running.insert(id, RunningActivity { queued, reserved, abandoned: false });
        self.commands.push(WorkflowCommand::Start(id, Box::new(activity)));
    }
}
