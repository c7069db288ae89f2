//! The calls that a server has been sent and has not answered.
//!
//! A server that takes one call at a time keeps the others waiting, and does not say so. That wait is no part of
//! their time-outs: a call's time starts again with each answer, until as many have come as there were calls ahead
//! of it. So a call that hangs still times out, however busy the server stays.

use std::pin::pin;

use pae_core::Context;
use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Backlog(watch::Sender<Counts>);

#[derive(Clone, Copy, Default)]
struct Counts {
    open: u64,
    answered: u64,
}

impl Backlog {
    /// Awaits `call`, and restarts its time-out while it may be waiting behind others.
    pub(super) async fn track<T>(&self, context: &Context, call: impl Future<Output = T>) -> T {
        let mut seen = self.0.subscribe();
        let (mut turn, mut is_behind) = (0, false);
        self.0.send_if_modified(|counts| {
            (turn, is_behind) = (counts.answered + counts.open, counts.open > 0);
            counts.open += 1;
            false
        });
        let _open = Open(self);
        let mut call = pin!(call);
        loop {
            tokio::select! {
                outcome = &mut call => {
                    self.0.send_modify(|counts| counts.answered += 1);
                    return outcome;
                }
                _ = seen.changed(), if is_behind => {
                    context.restart_timeout();
                    is_behind = seen.borrow_and_update().answered < turn;
                }
            }
        }
    }
}

/// Counts a call as open until it ends or is given up.
struct Open<'a>(&'a Backlog);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.0.send_if_modified(|counts| {
            counts.open -= 1;
            false
        });
    }
}
