//! What a driver needs when its calls wait in a queue before another process makes them.

use std::time::Duration;

use super::{Input, Run, Ticket, fact::Fact};

impl Run {
    /// Like [`Input::Cancel`], where the driver knows that the calls with these tickets never began. Those are not
    /// in doubt, and run after a resume.
    pub fn cancel_unstarted(&mut self, now: Duration, unstarted: &[Ticket]) {
        self.set_clock(now);
        for ticket in unstarted {
            if let Some(step) = self.running(*ticket).filter(|_| !self.is_over()) {
                self.emit(Fact::Interrupted(step));
            }
        }
        self.handle(now, Input::Cancel);
    }
}
