//! What one owner adds to its run in one commit.

use std::collections::BTreeMap;

use pae_core::{JournalError, RequestId, RunKey, RunStatus, run::Record};
use tokio::{sync::oneshot, time::Instant};

use super::statement::unavailable;
use crate::journal::encoding::{CHUNK_BYTES, to_json, write_line};

/// The fencing token of one claim on one run.
pub(super) type Owner = i64;

/// Is told when the statement that succeeded was sent: the lease counts from no earlier. It is dropped on a failure.
pub(super) type Reply = oneshot::Sender<Instant>;

/// An empty one only renews the lease.
#[derive(Default)]
pub(super) struct Write {
    /// From 1 for each owner, and 0 until it is first sent. From then on it must not change, as it may have been taken.
    pub(super) serial: i64,
    pub(super) new_run: Option<NewRun>,
    pub(super) lines: Vec<u8>,
    /// The requests that the records open, as JSON, and those that they close.
    pub(super) requests: BTreeMap<RequestId, Option<String>>,
    pub(super) status: Option<RunStatus>,
    pub(super) usage: Option<String>,
    pub(super) releases: bool,
    pub(super) reply: Option<Reply>,
}

pub(super) struct NewRun {
    pub(super) key: RunKey,
    pub(super) goal: Option<String>,
}

impl Write {
    /// It must not linger: its caller waits for it, or the run's next owner may.
    pub(super) fn is_awaited(&self) -> bool {
        self.reply.is_some() || self.releases
    }

    pub(super) fn is_full(&self) -> bool {
        self.lines.len() >= CHUNK_BYTES
    }

    pub(super) fn add(&mut self, record: &Record) -> Result<(), JournalError> {
        if let Some(request) = record.opened_request() {
            self.requests.insert(request.id.clone(), Some(to_json(&request)));
        } else if let Some(request) = record.closed_request() {
            self.requests.insert(request.clone(), None);
        }
        write_line(&mut self.lines, record).map_err(unavailable)
    }

    /// Takes in a later write of the same owner.
    pub(super) fn merge(&mut self, mut later: Self) {
        self.lines.append(&mut later.lines);
        self.requests.extend(later.requests);
        self.status = later.status.or(self.status);
        self.usage = later.usage.or(self.usage.take());
        self.releases |= later.releases;
        // An earlier reply is one that its caller stopped waiting for.
        self.reply = later.reply.or(self.reply.take());
    }
}
