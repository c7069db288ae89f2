//! What each owner in this process has yet to write, and who is told how that went. It knows no connection.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
};

use foldhash::{HashMap, HashSet};
use pae_core::{JournalError, Notice};
use tokio::time::Instant;

use super::write::{Owner, Write};

/// The limits of one statement. They also keep its result small enough to be sent to a process that is not reading.
const BATCH_WRITES: usize = 1000;
const BATCH_BYTES: usize = 16 << 20;

pub(super) type Batch = Vec<(Owner, Write)>;

#[derive(Default)]
pub(super) struct Queues {
    owners: HashMap<Owner, Queue>,
    /// Those that have something to write, in the order in which they came to.
    due: VecDeque<Owner>,
    /// How many queued writes somebody waits for.
    awaited: usize,
}

#[derive(Default)]
struct Queue {
    writes: VecDeque<Write>,
    last_serial: i64,
    /// The database has made it the run's owner.
    holds_run: bool,
    failure: Arc<OnceLock<JournalError>>,
    subscriber: Option<Box<dyn Fn(Notice) + Send>>,
    /// Those that came before the subscriber.
    notices: Vec<Notice>,
}

fn is_awaited(write: &Write) -> usize {
    usize::from(write.is_awaited())
}

impl Queues {
    pub(super) fn register(&mut self, owner: Owner, failure: Arc<OnceLock<JournalError>>) {
        self.owners.insert(owner, Queue { failure, ..Queue::default() });
    }

    pub(super) fn claimed(&mut self, owner: Owner) {
        self.owners.entry(owner).and_modify(|queue| queue.holds_run = true);
    }

    pub(super) fn contains(&self, owner: Owner) -> bool {
        self.owners.contains_key(&owner)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    pub(super) fn has_writes(&self) -> bool {
        !self.due.is_empty()
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.awaited > 0
    }

    pub(super) fn holders(&self) -> Vec<Owner> {
        self.owners.iter().filter(|(_, queue)| queue.holds_run).map(|(owner, _)| *owner).collect()
    }

    /// The write of an owner that has failed is dropped, and with it its reply.
    pub(super) fn push(&mut self, owner: Owner, write: Write) {
        let Some(queue) = self.owners.get_mut(&owner) else { return };
        match queue.writes.back_mut() {
            Some(last) if last.serial == 0 && !last.is_full() => {
                self.awaited -= is_awaited(last);
                last.merge(write);
                self.awaited += is_awaited(last);
            }
            last => {
                self.due.extend(last.is_none().then_some(owner));
                self.awaited += is_awaited(&write);
                queue.writes.push_back(write);
            }
        }
    }

    /// Has every owner write, so that its lease is renewed.
    pub(super) fn renew(&mut self) {
        for (owner, queue) in &mut self.owners {
            if queue.holds_run && queue.writes.is_empty() {
                queue.writes.push_back(Write::default());
                self.due.push_back(*owner);
            }
        }
    }

    /// The oldest write of each owner, as far as they fit. Nothing may be pushed until it is committed or put back.
    pub(super) fn take_batch(&mut self) -> Batch {
        let (mut batch, mut bytes) = (Batch::new(), 0);
        while batch.len() < BATCH_WRITES
            && bytes < BATCH_BYTES
            && let Some(owner) = self.due.pop_front()
        {
            let Some(queue) = self.owners.get_mut(&owner) else { continue };
            let Some(mut write) = queue.writes.pop_front() else { continue };
            if write.serial == 0 {
                queue.last_serial += 1;
                write.serial = queue.last_serial;
            }
            self.awaited -= is_awaited(&write);
            bytes += write.lines.len();
            batch.push((owner, write));
        }
        batch
    }

    /// For a batch whose outcome is unknown.
    pub(super) fn put_back(&mut self, batch: Batch) {
        for (owner, write) in batch {
            if let Some(queue) = self.owners.get_mut(&owner) {
                self.awaited += is_awaited(&write);
                queue.writes.push_front(write);
                self.due.push_back(owner);
            }
        }
    }

    pub(super) fn committed(&mut self, batch: Batch, taken: &HashSet<Owner>, sent: Instant) {
        for (owner, write) in batch {
            if !taken.contains(&owner) {
                let lost = || JournalError::Unavailable("another process has taken the run over".into());
                self.fail(owner, &write.new_run.map_or_else(lost, |run| JournalError::Exists(run.key.id)));
                continue;
            }
            if write.releases {
                self.owners.remove(&owner);
            } else if let Some(queue) = self.owners.get_mut(&owner) {
                queue.holds_run = true;
                self.due.extend((!queue.writes.is_empty()).then_some(owner));
            }
            // The caller may have stopped waiting.
            let _ = write.reply.map(|reply| reply.send(sent));
        }
    }

    /// Fails those that wait to create or claim a run, and with `holders` also those that wait for a commit.
    pub(super) fn fail_waiting(&mut self, holders: bool, error: &JournalError) {
        let fails = |queue: &Queue| {
            !queue.holds_run || (holders && queue.writes.iter().any(|write| write.reply.is_some()))
        };
        let failed: Vec<Owner> =
            self.owners.iter().filter(|(_, it)| fails(it)).map(|(owner, _)| *owner).collect();
        failed.into_iter().for_each(|owner| self.fail(owner, error));
    }

    /// Forgets an owner, whose lease then runs out. Whoever waits for a reply finds it dropped, and the failure set.
    pub(super) fn fail(&mut self, owner: Owner, error: &JournalError) {
        self.notify(owner, Notice::Lost(error.clone()));
        if let Some(queue) = self.owners.remove(&owner) {
            queue.failure.get_or_init(|| error.clone());
            self.awaited -= queue.writes.iter().map(is_awaited).sum::<usize>();
        }
    }

    pub(super) fn subscribe(&mut self, owner: Owner, notify: Box<dyn Fn(Notice) + Send>) {
        if let Some(queue) = self.owners.get_mut(&owner) {
            queue.notices.drain(..).for_each(&notify);
            queue.subscriber = Some(notify);
        }
    }

    pub(super) fn notify(&mut self, owner: Owner, notice: Notice) {
        match self.owners.get_mut(&owner) {
            Some(Queue { subscriber: Some(notify), .. }) => notify(notice),
            Some(queue) if !queue.notices.contains(&notice) => queue.notices.push(notice),
            _ => {}
        }
    }
}
