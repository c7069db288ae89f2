//! The tasks that a driver has under way. None outlives it.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures::FutureExt;
use pae_core::run::Ticket;
use tokio::{sync::mpsc, task::JoinHandle};
use tracing::Instrument;

use super::Message;

/// A tool that blocks its thread cannot be stopped, and must not keep a cancelled run from ending.
const STOP_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TaskId {
    Ticket(Ticket),
    Permit(Arc<str>),
    Early(usize),
}

pub(super) struct Tasks {
    running: HashMap<TaskId, JoinHandle<()>>,
    outbox: mpsc::UnboundedSender<Message>,
}

impl Tasks {
    pub(super) fn new(outbox: mpsc::UnboundedSender<Message>) -> Self {
        Self { running: HashMap::default(), outbox }
    }

    pub(super) fn spawn(&mut self, id: TaskId, work: impl Future<Output = Message> + Send + 'static) {
        let outbox = self.outbox.clone();
        // An `async` block around `work` would store it twice.
        let task = work.map(move |message| {
            // The driver may have gone.
            let _ = outbox.send(message);
        });
        self.running.insert(id, tokio::spawn(task.in_current_span()));
    }

    pub(super) fn forget(&mut self, id: &TaskId) {
        self.running.remove(id);
    }

    /// The task stays listed, so that [`stop`](Self::stop) waits for it to be dropped.
    pub(super) fn abort(&mut self, id: &TaskId) {
        self.running.get(id).into_iter().for_each(JoinHandle::abort);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running.values().all(JoinHandle::is_finished)
    }

    /// Aborts every task, and waits until their futures have been dropped.
    pub(super) async fn stop(&mut self) {
        if self.running.is_empty() {
            return;
        }
        self.running.values().for_each(JoinHandle::abort);
        let stopped = futures::future::join_all(self.running.drain().map(|(_, task)| task));
        let _ = tokio::time::timeout(STOP_GRACE, stopped).await;
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.running.values().for_each(JoinHandle::abort);
    }
}
