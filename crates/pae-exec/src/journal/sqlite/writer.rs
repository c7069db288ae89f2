//! The one thread that writes. Whatever has queued up, from any number of runs, shares one synced commit.

use std::{
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread::JoinHandle,
};

use async_trait::async_trait;
use pae_core::{JournalError, RunLog, RunStatus, Usage, run::Record};
use rusqlite::{Connection, TransactionBehavior, params};
use tokio::sync::oneshot;

use super::{
    SqliteJournal, chunks,
    file::{Fault, StoreFile},
    index,
    owner::Ownership,
};
use crate::journal::{LINGER, encoding::to_json, lock, unix_millis};

/// Told how the commit went.
type Reply = Box<dyn FnOnce(Result<(), JournalError>) + Send>;
/// Runs inside the transaction. An error spoils the whole commit; a refusal is passed to the reply instead.
type Change = Box<dyn FnOnce(&Connection) -> (Result<(), Fault>, Reply) + Send>;

pub(super) struct Writer {
    queue: Arc<Queue>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Queue {
    work: Mutex<Work>,
    arrived: Condvar,
}

#[derive(Default)]
struct Work {
    logs: Vec<Arc<Mutex<Unwritten>>>,
    changes: Vec<(Change, oneshot::Sender<JournalError>)>,
    closing: bool,
}

/// What one run has appended since the last commit.
struct Unwritten {
    run: i64,
    next_chunk: u32,
    records: Vec<Record>,
    /// Its status, if that has changed.
    status: Option<RunStatus>,
    /// Its usage, likewise.
    usage: Option<Usage>,
    /// Records were lost, so no later ones may be written.
    failure: Option<JournalError>,
}

impl Writer {
    pub(super) fn start(mut connection: Connection, file: StoreFile) -> std::io::Result<Self> {
        let queue = Arc::new(Queue::default());
        let shared = queue.clone();
        let thread = std::thread::Builder::new().name("pae-journal".into()).spawn(move || {
            while let Some(work) = shared.next() {
                write(&mut connection, &file, work);
            }
        })?;
        Ok(Self { queue, thread: Some(thread) })
    }

    /// Queues a change at once. It is made after all that was appended before, and the future waits for the disk.
    pub(super) fn commit<T: Send + 'static, F>(
        &self,
        change: F,
    ) -> impl Future<Output = Result<T, JournalError>> + use<T, F>
    where
        F: FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    {
        let ((reply, replied), (abandon, abandoned)) = (oneshot::channel(), oneshot::channel());
        let change: Change = Box::new(move |connection| {
            let (outcome, fault) = match change(connection) {
                Ok(value) => (Some(Ok(value)), Ok(())),
                Err(Fault::Refused(refusal)) => (Some(Err(refusal)), Ok(())),
                Err(fault) => (None, Err(fault)),
            };
            let reply: Reply = Box::new(move |committed| {
                if let Some(outcome) = committed.err().map(Err).or(outcome) {
                    // The caller may have stopped waiting.
                    let _ = reply.send(outcome);
                }
            });
            (fault, reply)
        });
        lock(&self.queue.work).changes.push((change, abandon));
        self.queue.arrived.notify_one();
        async move {
            match replied.await {
                Ok(outcome) => outcome,
                Err(_) => Err(abandoned
                    .await
                    .unwrap_or_else(|_| JournalError::Unavailable("the store's writer has stopped".into()))),
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        lock(&self.queue.work).closing = true;
        self.queue.arrived.notify_one();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Queue {
    /// Waits for something to write. `None` once the store is closed and all is written.
    fn next(&self) -> Option<Work> {
        let unhurried = |work: &mut Work| work.changes.is_empty() && !work.closing;
        let work = self.arrived.wait_while(lock(&self.work), |work| unhurried(work) && work.logs.is_empty());
        let work =
            self.arrived.wait_timeout_while(work.unwrap_or_else(PoisonError::into_inner), LINGER, unhurried);
        let (mut work, _) = work.unwrap_or_else(PoisonError::into_inner);
        let (logs, changes) = (std::mem::take(&mut work.logs), std::mem::take(&mut work.changes));
        (!logs.is_empty() || !changes.is_empty()).then_some(Work { logs, changes, closing: false })
    }
}

fn write(connection: &mut Connection, file: &StoreFile, work: Work) {
    let mut changes = work.changes.into_iter();
    let mut replies = Vec::new();
    let mut attempt = || -> Result<(), Fault> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        work.logs.iter().try_for_each(|log| write_log(&transaction, log))?;
        for (change, _) in changes.by_ref() {
            let (outcome, reply) = change(&transaction);
            replies.push(reply);
            outcome?;
        }
        Ok(transaction.commit()?)
    };
    let outcome = attempt().map_err(|fault| file.explain(&fault));
    if let Err(error) = &outcome {
        work.logs.iter().for_each(|log| lock(log).failure = Some(error.clone()));
        changes.for_each(|(_, abandon)| drop(abandon.send(error.clone())));
    }
    replies.into_iter().for_each(|reply| reply(outcome.clone()));
}

fn write_log(connection: &Connection, log: &Mutex<Unwritten>) -> Result<(), Fault> {
    // The lock is not held while writing, so the run can go on appending.
    let (run, next_chunk, records, status, usage) = match &mut *lock(log) {
        Unwritten { failure: Some(_), .. } => return Ok(()),
        log => {
            (log.run, log.next_chunk, std::mem::take(&mut log.records), log.status.take(), log.usage.take())
        }
    };
    let next_chunk = chunks::write(connection, run, next_chunk, &records)?;
    lock(log).next_chunk = next_chunk;
    index::update(connection, run, &records)?;
    if let Some(usage) = usage {
        let mut update = connection.prepare_cached("UPDATE runs SET usage = ? WHERE number = ?")?;
        update.execute(params![to_json(&usage), run])?;
    }
    if let Some(status) = status {
        let mut update =
            connection.prepare_cached("UPDATE runs SET status = ?, updated_ms = ? WHERE number = ?")?;
        update.execute(params![status.to_string(), unix_millis() as i64, run])?;
    }
    Ok(())
}

/// The owner's end of a run in the store.
pub(super) struct SqliteLog {
    journal: SqliteJournal,
    unwritten: Arc<Mutex<Unwritten>>,
    ownership: Option<Ownership>,
    status: Option<RunStatus>,
    usage: Option<Usage>,
}

impl SqliteLog {
    pub(super) fn new(journal: SqliteJournal, ownership: Ownership, next_chunk: u32) -> Self {
        let unwritten = Unwritten {
            run: ownership.run(),
            next_chunk,
            records: Vec::new(),
            status: None,
            usage: None,
            failure: None,
        };
        Self {
            journal,
            unwritten: Arc::new(Mutex::new(unwritten)),
            ownership: Some(ownership),
            status: None,
            usage: None,
        }
    }

    fn intact(&self) -> Result<(), JournalError> {
        lock(&self.unwritten).failure.clone().map_or(Ok(()), Err)
    }

    /// The hold on the run lasts until its last records are written, so that the next owner reads them all.
    fn release(&mut self) -> Option<impl Future<Output = Result<(), JournalError>> + use<>> {
        let ownership = self.ownership.take()?;
        Some(self.journal.0.writer.commit(move |connection| {
            let mut update =
                connection.prepare_cached("UPDATE runs SET owner = NULL WHERE number = ? AND owner = ?")?;
            update.execute(params![ownership.run(), ownership.token()])?;
            Ok(())
        }))
    }
}

#[async_trait]
impl RunLog for SqliteLog {
    fn append(&mut self, mut records: Vec<Record>, status: RunStatus) -> Result<(), JournalError> {
        let mut unwritten = lock(&self.unwritten);
        unwritten.failure.clone().map_or(Ok(()), Err)?;
        let queued = !unwritten.records.is_empty();
        unwritten.records.append(&mut records);
        if self.status.replace(status) != Some(status) {
            unwritten.status = Some(status);
        }
        drop(unwritten);
        if !queued {
            let queue = &self.journal.0.writer.queue;
            let mut work = lock(&queue.work);
            work.logs.push(self.unwritten.clone());
            if work.logs.len() == 1 {
                queue.arrived.notify_one();
            }
        }
        Ok(())
    }

    fn set_usage(&mut self, usage: Usage) {
        if self.usage.replace(usage) != Some(usage) {
            lock(&self.unwritten).usage = Some(usage);
        }
    }

    async fn sync(&mut self) -> Result<(), JournalError> {
        self.journal.0.writer.commit(|_| Ok(())).await?;
        self.intact()
    }

    async fn close(mut self: Box<Self>) -> Result<(), JournalError> {
        if let Some(released) = self.release() {
            released.await?;
        }
        self.intact()
    }
}

impl Drop for SqliteLog {
    fn drop(&mut self) {
        drop(self.release());
    }
}
