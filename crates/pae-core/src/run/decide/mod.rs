//! The half of a run that knows policy. It looks at what the latest facts touched and produces the next facts.
//!
//! Every decision is taken from the state alone, so taking it again after a resume does no harm.

mod call;
mod conclude;
mod frame;
mod outcome;
mod parts;
mod reopen;
mod retry;
mod revise;
mod step;

pub use self::retry::Rerun;
use super::{
    Run,
    fact::{Conclusion, Fact, Stop},
    state::{FrameId, StepState},
};
use crate::{Answer, RequestId, RunStatus, value::null};

/// One query can take a good part of a second, and a `for_each` may have one for each item.
const QUERIES_PER_INPUT: usize = 32;

impl Run {
    /// Decides until nothing more follows, or until it [must yield](Self::must_yield).
    pub(super) fn settle(&mut self) {
        self.queries = 0;
        self.check_deadline();
        while let Some(step) = self.schedule.pop_due(self.now) {
            match self.state[step].state() {
                StepState::Retrying => self.take_up(step),
                _ => self.state.touched.nodes.push_back(step),
            }
        }
        // Steps are started last, so that a failure holds back the writes that it might change.
        loop {
            self.check_memory();
            if self.must_yield() {
                return;
            } else if let Some(frame) = self.state.touched.phases.pop() {
                self.state.touched.nodes.extend(self.schedule.release_held(frame));
            } else if let Some(step) = self.state.touched.nodes.pop_front() {
                self.advance_step(step);
            } else if let Some(frame) = self.state.touched.frames.pop_front() {
                self.advance_frame(frame);
            } else if let Some(step) = self.backlog.release(&self.state) {
                self.advance_step(step);
            } else if !self.dispatch() && !self.ask_deferred_planner() {
                break;
            }
        }
        self.pause_if_idle();
    }

    /// Whether the rest is left to the next tick, so that a cancel or the time limit can come in between.
    pub(super) fn must_yield(&self) -> bool {
        self.queries >= QUERIES_PER_INPUT && self.env.rules.yields()
    }

    fn pause_if_idle(&mut self) {
        let idle = self.schedule.is_idle() && self.consultations.is_empty();
        if !idle || self.state.ended || self.state.paused.is_some() {
            return;
        }
        if !self.state.requests.is_empty() {
            return self.emit(Fact::Paused(RunStatus::Waiting));
        }
        debug_assert!(false, "the run has nothing to wait for, and has not ended");
        let reason = Some("the run stalled, which is a bug in pae".to_owned());
        let conclusion = Box::new(Conclusion { status: RunStatus::Failed, reason, answer: null() });
        self.emit(Fact::Concluded { frame: FrameId::ROOT, conclusion });
        self.emit(Fact::Ended);
    }

    pub(super) fn on_answer(&mut self, request: RequestId, answer: Answer) {
        if self.state.request(&request).is_some_and(|open| open.request.accepts(&answer).is_ok()) {
            self.emit(Fact::Answered { request, answer: Box::new(answer) });
        }
    }

    pub(super) fn warn(&mut self, message: String) {
        if self.state.is_new_warning(&message) {
            self.emit(Fact::Warned(message));
        }
    }

    /// Starts no more steps, because something has run out. Work that is all done still counts as complete.
    pub(super) fn stop(&mut self, frame: FrameId, reason: String) {
        self.stop_as(frame, Stop { reason, incomplete: false });
    }

    /// Starts no more steps, because the goal will not be reached.
    fn give_up(&mut self, frame: FrameId, reason: String) {
        self.stop_as(frame, Stop { reason, incomplete: true });
    }

    fn stop_as(&mut self, frame: FrameId, stop: Stop) {
        if self.state[frame].stop.is_none() && self.state[frame].conclusion.is_none() {
            self.emit(Fact::Stopped { frame, stop });
        }
    }
}
