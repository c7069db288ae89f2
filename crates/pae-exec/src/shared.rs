//! What the clones of an engine, and all their runs, have in common.

use std::{sync::Arc, time::Duration};

use pae_core::{Event, Journal, RunKey};
use tokio::{
    sync::{Mutex, broadcast, watch},
    time::Instant,
};

use crate::Services;

/// How often the owner of a run looks whether it has been asked to cancel.
pub(crate) const CANCEL_POLL: Duration = Duration::from_millis(100);
/// A watcher that falls further behind misses pieces of an answer, and still gets the whole in the report.
const LIVE_EVENTS: usize = 256;

pub(crate) struct Shared {
    pub(crate) services: Services,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) memory: bool,
    pub(crate) early_reads: bool,
    /// Tells the runs of this process that an answer was stored, so that they need not wait for their next poll.
    pub(crate) answered: watch::Sender<()>,
    /// The events that are not journaled, for the watchers in this process.
    pub(crate) live_events: broadcast::Sender<(RunKey, Event)>,
    /// When the journal was last asked for them, and what it said.
    cancel_requests: Mutex<Option<(Instant, Vec<RunKey>)>>,
}

impl Shared {
    pub(crate) fn new(
        services: Services,
        journal: Arc<dyn Journal>,
        memory: bool,
        early_reads: bool,
    ) -> Self {
        Self {
            services,
            journal,
            memory,
            early_reads,
            answered: watch::Sender::new(()),
            live_events: broadcast::Sender::new(LIVE_EVENTS),
            cancel_requests: Mutex::default(),
        }
    }

    /// One look at the journal serves all runs for a [`CANCEL_POLL`]. A run first asks that long after it was
    /// claimed, so it never acts on a request that was meant for an earlier owner.
    pub(crate) async fn is_asked_to_cancel(&self, run: &RunKey) -> bool {
        let mut cached = self.cancel_requests.lock().await;
        if cached.as_ref().is_none_or(|(at, _)| at.elapsed() >= CANCEL_POLL) {
            // A journal that cannot be read stops the run at its next write.
            *cached = Some((Instant::now(), self.journal.cancel_requests().await.unwrap_or_default()));
        }
        cached.as_ref().is_some_and(|(_, runs)| runs.contains(run))
    }
}
