//! Where runs are kept. `pae-exec` has journals in memory, in SQLite and in Postgres.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    Answer, Memo, Request, RequestId, RunId, RunStatus, Scope, SeenResult, Usage,
    run::{History, Record},
};

/// An append-only store of runs, which several processes may share. The crate `pae-journal-suite` tests one.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Stores a new run with its first records, durably, and makes the caller its owner.
    async fn create(
        &self,
        run: &RunKey,
        goal: Option<&str>,
        records: Vec<Record>,
    ) -> Result<Box<dyn RunLog>, JournalError>;

    /// Makes the caller the owner of a run that has no living one, and gives its records.
    async fn claim(&self, run: &RunKey) -> Result<(Box<dyn RunLog>, Vec<Record>), JournalError>;

    /// A run's records so far, whoever owns it.
    async fn read(&self, run: &RunKey) -> Result<Vec<Record>, JournalError>;

    /// Stores the answer to a request, durably, unless it has one. Of two answers at once, exactly one is taken.
    async fn answer(&self, run: &RunKey, request: &RequestId, answer: &Answer) -> Result<(), JournalError>;

    /// Every answer stored for a run, oldest first.
    async fn answers(&self, run: &RunKey) -> Result<Vec<(RequestId, Answer)>, JournalError>;

    /// The runs of a scope that `filter` [selects](RunFilter::select), newest first.
    async fn list(&self, scope: &Scope, filter: &RunFilter) -> Result<Vec<RunSummary>, JournalError>;

    /// Deletes a run that has no living owner, with its answers and its memo.
    async fn delete(&self, run: &RunKey) -> Result<(), JournalError>;

    /// A run's records from `position` on, and the position after them. The first is 0; what the others mean is up to
    /// the journal. By default it reads them all.
    async fn read_from(&self, run: &RunKey, position: u64) -> Result<(Vec<Record>, u64), JournalError> {
        let records = self.read(run).await?;
        let end = records.len() as u64;
        Ok((records.into_iter().skip(position as usize).collect(), end))
    }

    /// Asks a run's present owner to cancel it. The next claim clears the request.
    async fn request_cancel(&self, run: &RunKey) -> Result<(), JournalError> {
        Err(JournalError::Owned(run.id.clone()))
    }

    /// The runs whose owners have been asked to cancel them. Owners call this several times a second, unless their
    /// log takes a [subscriber](RunLog::subscribe).
    async fn cancel_requests(&self) -> Result<Vec<RunKey>, JournalError> {
        Ok(Vec::new())
    }

    /// An unanswered request, if the journal can find it without the run's records. This spares an answer a replay.
    async fn indexed_request(&self, _run: &RunKey, _id: &RequestId) -> Result<Option<Request>, JournalError> {
        Ok(None)
    }

    /// The unanswered requests of a scope that `filter` [selects](RequestFilter::select). By default it replays every
    /// run that is not over.
    async fn requests(
        &self,
        scope: &Scope,
        filter: &RequestFilter,
    ) -> Result<Vec<OpenRequest>, JournalError> {
        let mut open = Vec::new();
        for run in self.list(scope, &RunFilter::default()).await? {
            if let Some((history, answers)) = unfinished(self, scope, &run).await? {
                let requests = history.into_report(answers).requests.into_iter();
                open.extend(requests.map(|request| OpenRequest::new(run.run_id.clone(), request)));
            }
        }
        Ok(filter.select(open))
    }

    /// The runs of a scope that [have work to do](History::is_runnable) and no living owner, oldest first. By default
    /// it replays every run that is not over.
    async fn runnable(&self, scope: &Scope) -> Result<Vec<RunId>, JournalError> {
        let mut runnable = Vec::new();
        for run in self.list(scope, &RunFilter::default()).await?.into_iter().rev().filter(|run| !run.owned) {
            if unfinished(self, scope, &run)
                .await?
                .is_some_and(|(history, answers)| history.is_runnable(&answers))
            {
                runnable.push(run.run_id);
            }
        }
        Ok(runnable)
    }

    /// Keeps a memo of a run. A journal without memory need not.
    async fn remember(&self, _run: &RunKey, _memo: &Memo) -> Result<(), JournalError> {
        Ok(())
    }

    /// At most `limit` memos of a scope, newest first.
    async fn memos(&self, _scope: &Scope, _limit: usize) -> Result<Vec<Memo>, JournalError> {
        Ok(Vec::new())
    }

    /// Keeps what a scope has seen of a tool's results, in place of what it had for that tool. A journal need not.
    async fn keep_seen_result(&self, _scope: &Scope, _seen: &SeenResult) -> Result<(), JournalError> {
        Ok(())
    }

    /// What a scope has seen of each tool's results.
    async fn seen_results(&self, _scope: &Scope) -> Result<Vec<SeenResult>, JournalError> {
        Ok(Vec::new())
    }

    /// Deletes the memos and seen results of a scope, and counts the memos. The runs stay.
    async fn forget(&self, _scope: &Scope) -> Result<usize, JournalError> {
        Ok(0)
    }
}

/// The history and the answers of a run that is neither over nor damaged.
async fn unfinished(
    journal: &(impl Journal + ?Sized),
    scope: &Scope,
    run: &RunSummary,
) -> Result<Option<(History, Vec<(RequestId, Answer)>)>, JournalError> {
    if run.status.is_final() {
        return Ok(None);
    }
    let key = RunKey { scope: scope.clone(), id: run.run_id.clone() };
    let (records, answers) = (journal.read(&key).await?, journal.answers(&key).await?);
    Ok(History::replay(&records).ok().map(|history| (history, answers)))
}

/// The owner's end of one run. Dropping it gives up the ownership.
#[async_trait]
pub trait RunLog: Send {
    /// Adds records, to be stored soon and in order, and says where the run now stands. It does not wait.
    fn append(&mut self, records: Vec<Record>, status: RunStatus) -> Result<(), JournalError>;

    /// Says what the run will have cost after the next [`append`](Self::append), for [`RunSummary::usage`].
    fn set_usage(&mut self, _usage: Usage) {}

    /// Has `notify` called with each [`Notice`] since the claim, perhaps more than once. False if the journal cannot do
    /// that; the owner then polls [`Journal::answers`] and [`Journal::cancel_requests`].
    fn subscribe(&mut self, _notify: Box<dyn Fn(Notice) + Send>) -> bool {
        false
    }

    /// Waits until all that was appended would survive a power cut.
    async fn sync(&mut self) -> Result<(), JournalError>;

    /// Syncs, and waits until another may claim the run.
    async fn close(self: Box<Self>) -> Result<(), JournalError>;
}

/// What a journal tells the owner of a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// An open request has been answered.
    Answered(RequestId, Answer),
    /// The owner is asked to cancel the run.
    CancelRequested,
    /// The owner can record nothing more, and must stop.
    Lost(JournalError),
}

/// A run's full name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RunKey {
    /// Whose it is.
    pub scope: Scope,
    /// Its name within that scope.
    pub id: RunId,
}

/// A run in a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// Its name.
    pub run_id: RunId,
    /// What was asked.
    pub goal: Option<String>,
    /// Where it stands.
    pub status: RunStatus,
    /// When it was created, in milliseconds since 1970.
    pub created_at_ms: u64,
    /// When its status last changed, likewise.
    pub updated_at_ms: u64,
    /// A living process owns it.
    pub owned: bool,
    /// What its model calls have cost, if the journal keeps that beside the records.
    #[serde(default)]
    pub usage: Option<Usage>,
}

impl RunSummary {
    /// A run that has just been created, and so is owned.
    pub fn new(run_id: RunId, goal: Option<String>, now_ms: u64) -> Self {
        Self {
            run_id,
            goal,
            status: RunStatus::Created,
            created_at_ms: now_ms,
            updated_at_ms: now_ms,
            owned: true,
            usage: None,
        }
    }
}

/// Which runs to list. The default accepts all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunFilter {
    /// Each of these words is in the run's goal or name, in any letter case.
    pub words: String,
    /// It stands here.
    pub status: Option<RunStatus>,
    /// At most this many.
    pub limit: Option<usize>,
    /// Only those listed after this one: the last of the page before.
    pub after: Option<RunId>,
}

impl RunFilter {
    /// Runs whose goal or name holds each of `words`.
    pub fn search(words: impl Into<String>) -> Self {
        Self { words: words.into(), ..Self::default() }
    }

    /// Whether a run is one of those wanted.
    pub fn accepts(&self, run: &RunSummary) -> bool {
        let text = format!("{} {}", run.run_id, run.goal.as_deref().unwrap_or_default()).to_lowercase();
        self.status.is_none_or(|status| status == run.status)
            && self.words.to_lowercase().split_whitespace().all(|word| text.contains(word))
    }

    /// Those that are wanted of a scope's runs, which come newest first. It takes no more of them than it must.
    pub fn select(&self, mut runs: impl Iterator<Item = RunSummary>) -> Vec<RunSummary> {
        if let Some(after) = &self.after {
            runs.find(|run| run.run_id == *after);
        }
        runs.filter(|run| self.accepts(run)).take(self.limit.unwrap_or(usize::MAX)).collect()
    }
}

/// A request in a list across runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenRequest {
    /// The run that asks.
    pub run_id: RunId,
    /// What it asks.
    #[serde(flatten)]
    pub request: Request,
}

impl OpenRequest {
    /// A request of this run.
    pub fn new(run_id: RunId, request: Request) -> Self {
        Self { run_id, request }
    }
}

/// Which open requests to list. The default accepts all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RequestFilter {
    /// At most this many.
    pub limit: Option<usize>,
    /// Only those listed after this one, which need not be open any more.
    pub after: Option<(RunId, RequestId)>,
}

impl RequestFilter {
    /// Those that are wanted of a scope's requests, by run id and then in the order asked.
    pub fn select(&self, mut requests: Vec<OpenRequest>) -> Vec<OpenRequest> {
        // By length first, so that `q10` follows `q9`.
        let place = |run: &RunId, id: &RequestId| (run.clone(), id.as_str().len(), id.clone());
        let after = self.after.as_ref().map(|(run, id)| place(run, id));
        requests.retain(|open| Some(place(&open.run_id, &open.request.id)) > after);
        requests.sort_by_key(|open| place(&open.run_id, &open.request.id));
        requests.truncate(self.limit.unwrap_or(usize::MAX));
        requests
    }
}

/// Why a journal did not do what it was asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// The scope has no run of this name.
    #[error("there is no run `{0}`")]
    Unknown(RunId),
    /// The scope has a run of this name already.
    #[error("run `{0}` already exists; resume it, or choose another id")]
    Exists(RunId),
    /// A living process owns this run.
    #[error("run `{0}` is owned by a process that is still running")]
    Owned(RunId),
    /// This request has an answer already.
    #[error("request `{0}` has already been answered")]
    Answered(RequestId),
    /// The store is full, locked or out of reach. What it has recorded is safe.
    #[error("{0}")]
    Unavailable(String),
    /// The store is damaged, is no store of runs, or was written by a newer release. It is left as it is.
    #[error("{0}")]
    Unreadable(String),
}
