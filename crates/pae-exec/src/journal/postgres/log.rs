//! The owner's end of a run. It only passes messages to the writer.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use pae_core::{JournalError, Notice, RunKey, RunLog, RunStatus, Usage, run::Record};
use tokio::{sync::oneshot, time::Instant};

use super::{
    random_number,
    statement::unavailable,
    write::{NewRun, Owner, Write},
    writer::{Command, Mailbox},
};
use crate::journal::encoding::to_json;

/// It exists before the run is created or claimed, so that a caller who stops waiting gives the run up by dropping it.
pub(super) struct PostgresLog {
    writer: Mailbox,
    owner: Owner,
    lease: Duration,
    /// Set by the writer once nothing more can be written.
    failure: Arc<OnceLock<JournalError>>,
    usage: Option<Usage>,
    /// What the next records take along.
    next: Write,
    released: bool,
}

impl PostgresLog {
    pub(super) fn new(writer: Mailbox, lease: Duration) -> Self {
        let (owner, failure) = (random_number(), Arc::<OnceLock<_>>::default());
        writer.send(owner, Command::Register(failure.clone()));
        Self { writer, owner, lease, failure, usage: None, next: Write::default(), released: false }
    }

    pub(super) async fn create(&mut self, run: NewRun, records: &[Record]) -> Result<(), JournalError> {
        self.next.new_run = Some(run);
        self.add(records)?;
        self.commit().await.map(drop)
    }

    pub(super) async fn claim(&mut self, key: &RunKey) -> Result<(), JournalError> {
        let (reply, replied) = oneshot::channel();
        self.writer.send(self.owner, Command::Claim(key.clone(), reply));
        replied.await.map_err(|_| self.failure())
    }

    fn add(&mut self, records: &[Record]) -> Result<(), JournalError> {
        for record in records {
            if self.next.is_full() {
                self.send();
            }
            self.next.add(record)?;
        }
        Ok(())
    }

    fn send(&mut self) {
        self.writer.send(self.owner, Command::Write(std::mem::take(&mut self.next)));
    }

    async fn commit(&mut self) -> Result<Instant, JournalError> {
        let (reply, replied) = oneshot::channel();
        self.next.reply = Some(reply);
        self.send();
        replied.await.map_err(|_| self.failure())
    }

    fn failure(&self) -> JournalError {
        self.failure.get().cloned().unwrap_or_else(|| unavailable("its writer has stopped"))
    }
}

#[async_trait]
impl RunLog for PostgresLog {
    fn append(&mut self, records: Vec<Record>, status: RunStatus) -> Result<(), JournalError> {
        self.failure.get().cloned().map_or(Ok(()), Err)?;
        self.add(&records)?;
        self.next.status = Some(status);
        self.send();
        Ok(())
    }

    fn set_usage(&mut self, usage: Usage) {
        if self.usage.replace(usage) != Some(usage) {
            self.next.usage = Some(to_json(&usage));
        }
    }

    fn subscribe(&mut self, notify: Box<dyn Fn(Notice) + Send>) -> bool {
        self.writer.send(self.owner, Command::Subscribe(notify));
        true
    }

    async fn sync(&mut self) -> Result<(), JournalError> {
        // The caller starts a call next. A process that froze while it waited may hold a reply from before the run was
        // taken over, so a reply that is older than the lease is asked for again.
        for _ in 0..3 {
            if self.commit().await?.elapsed() < self.lease {
                return Ok(());
            }
        }
        Err(unavailable("a commit takes longer than `lease_seconds`"))
    }

    async fn close(mut self: Box<Self>) -> Result<(), JournalError> {
        (self.released, self.next.releases) = (true, true);
        self.commit().await.map(drop)
    }
}

impl Drop for PostgresLog {
    fn drop(&mut self) {
        if !self.released {
            self.writer.send(self.owner, Command::Write(Write { releases: true, ..Write::default() }));
        }
    }
}
