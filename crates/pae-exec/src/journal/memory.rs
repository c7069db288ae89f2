//! A journal that lasts as long as its process.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use foldhash::HashMap;
use pae_core::{
    Answer, Journal, JournalError, Memo, RequestId, RunFilter, RunKey, RunLog, RunStatus, RunSummary, Scope,
    SeenResult, Usage, run::Record,
};

use super::{lock, unix_millis};

/// Keeps runs in memory: all that can be resumed, and the latest 256 that are over. Clones share their runs.
#[derive(Clone, Default)]
pub struct MemoryJournal(Arc<Mutex<Store>>);

/// A service that never looks back must not grow without end.
const FINISHED_KEPT: usize = 256;

#[derive(Default)]
struct Store {
    runs: HashMap<RunKey, Arc<Mutex<StoredRun>>>,
    finished: VecDeque<(RunKey, u64)>,
    created: u64,
    seen: HashMap<Scope, HashMap<String, SeenResult>>,
    cancel_requests: Vec<RunKey>,
}

struct StoredRun {
    number: u64,
    summary: RunSummary,
    records: Vec<Record>,
    answers: Vec<(RequestId, Answer)>,
    memo: Option<Memo>,
}

impl MemoryJournal {
    fn find(&self, key: &RunKey) -> Result<Arc<Mutex<StoredRun>>, JournalError> {
        lock(&self.0).runs.get(key).cloned().ok_or_else(|| JournalError::Unknown(key.id.clone()))
    }

    fn newest_first(&self, scope: &Scope) -> Vec<Arc<Mutex<StoredRun>>> {
        let store = lock(&self.0);
        let mut runs: Vec<_> =
            store.runs.iter().filter(|(key, _)| key.scope == *scope).map(|(_, run)| run.clone()).collect();
        runs.sort_by_cached_key(|run| std::cmp::Reverse(lock(run).number));
        runs
    }

    fn log(&self, key: &RunKey, run: Arc<Mutex<StoredRun>>) -> Box<dyn RunLog> {
        Box::new(MemoryLog { journal: self.clone(), key: key.clone(), run, ended: false })
    }
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn create(
        &self,
        key: &RunKey,
        goal: Option<&str>,
        records: Vec<Record>,
    ) -> Result<Box<dyn RunLog>, JournalError> {
        let mut store = lock(&self.0);
        if store.runs.contains_key(key) {
            return Err(JournalError::Exists(key.id.clone()));
        }
        store.created += 1;
        store.cancel_requests.retain(|asked| asked != key);
        let summary = RunSummary::new(key.id.clone(), goal.map(str::to_owned), unix_millis());
        let run = Arc::new(Mutex::new(StoredRun {
            number: store.created,
            summary,
            records,
            answers: Vec::new(),
            memo: None,
        }));
        store.runs.insert(key.clone(), run.clone());
        Ok(self.log(key, run))
    }

    async fn claim(&self, key: &RunKey) -> Result<(Box<dyn RunLog>, Vec<Record>), JournalError> {
        let run = self.find(key)?;
        if std::mem::replace(&mut lock(&run).summary.owned, true) {
            return Err(JournalError::Owned(key.id.clone()));
        }
        lock(&self.0).cancel_requests.retain(|asked| asked != key);
        let records = lock(&run).records.clone();
        Ok((self.log(key, run), records))
    }

    async fn read(&self, key: &RunKey) -> Result<Vec<Record>, JournalError> {
        Ok(lock(&*self.find(key)?).records.clone())
    }

    async fn answer(&self, key: &RunKey, request: &RequestId, answer: &Answer) -> Result<(), JournalError> {
        let run = self.find(key)?;
        let answers = &mut lock(&run).answers;
        if answers.iter().any(|(answered, _)| answered == request) {
            return Err(JournalError::Answered(request.clone()));
        }
        answers.push((request.clone(), answer.clone()));
        Ok(())
    }

    async fn answers(&self, key: &RunKey) -> Result<Vec<(RequestId, Answer)>, JournalError> {
        Ok(lock(&*self.find(key)?).answers.clone())
    }

    async fn list(&self, scope: &Scope, filter: &RunFilter) -> Result<Vec<RunSummary>, JournalError> {
        Ok(filter.select(self.newest_first(scope).into_iter().map(|run| lock(&run).summary.clone())))
    }

    async fn request_cancel(&self, key: &RunKey) -> Result<(), JournalError> {
        lock(&self.0).cancel_requests.push(key.clone());
        Ok(())
    }

    async fn cancel_requests(&self) -> Result<Vec<RunKey>, JournalError> {
        Ok(lock(&self.0).cancel_requests.clone())
    }

    async fn delete(&self, key: &RunKey) -> Result<(), JournalError> {
        // Taking the ownership first keeps anyone else from claiming it meanwhile.
        if std::mem::replace(&mut lock(&*self.find(key)?).summary.owned, true) {
            return Err(JournalError::Owned(key.id.clone()));
        }
        lock(&self.0).runs.remove(key);
        Ok(())
    }

    async fn remember(&self, key: &RunKey, memo: &Memo) -> Result<(), JournalError> {
        lock(&*self.find(key)?).memo = Some(memo.clone());
        Ok(())
    }

    async fn memos(&self, scope: &Scope, limit: usize) -> Result<Vec<Memo>, JournalError> {
        Ok(self.newest_first(scope).iter().filter_map(|run| lock(run).memo.clone()).take(limit).collect())
    }

    async fn keep_seen_result(&self, scope: &Scope, seen: &SeenResult) -> Result<(), JournalError> {
        lock(&self.0).seen.entry(scope.clone()).or_default().insert(seen.tool.clone(), seen.clone());
        Ok(())
    }

    async fn seen_results(&self, scope: &Scope) -> Result<Vec<SeenResult>, JournalError> {
        Ok(lock(&self.0).seen.get(scope).into_iter().flat_map(HashMap::values).cloned().collect())
    }

    async fn forget(&self, scope: &Scope) -> Result<usize, JournalError> {
        lock(&self.0).seen.remove(scope);
        Ok(self.newest_first(scope).iter().filter_map(|run| lock(run).memo.take()).count())
    }
}

struct MemoryLog {
    journal: MemoryJournal,
    key: RunKey,
    run: Arc<Mutex<StoredRun>>,
    /// The run came to its end under this owner.
    ended: bool,
}

#[async_trait]
impl RunLog for MemoryLog {
    fn append(&mut self, mut records: Vec<Record>, status: RunStatus) -> Result<(), JournalError> {
        // A run that is retried is no longer among those that may be dropped.
        if lock(&self.run).summary.status.is_final() && !status.is_final() {
            lock(&self.journal.0).finished.retain(|(key, _)| *key != self.key);
        }
        let mut run = lock(&self.run);
        run.records.append(&mut records);
        if run.summary.status != status {
            (run.summary.status, run.summary.updated_at_ms) = (status, unix_millis());
        }
        self.ended = status.is_final();
        Ok(())
    }

    fn set_usage(&mut self, usage: Usage) {
        lock(&self.run).summary.usage = Some(usage);
    }

    async fn sync(&mut self) -> Result<(), JournalError> {
        Ok(())
    }

    async fn close(self: Box<Self>) -> Result<(), JournalError> {
        Ok(())
    }
}

impl Drop for MemoryLog {
    fn drop(&mut self) {
        lock(&self.run).summary.owned = false;
        if !self.ended {
            return;
        }
        let mut store = lock(&self.journal.0);
        store.finished.push_back((self.key.clone(), lock(&self.run).number));
        if store.finished.len() > FINISHED_KEPT
            && let Some((oldest, number)) = store.finished.pop_front()
            // Its name may have been deleted and used again.
            && store.runs.get(&oldest).is_some_and(|run| lock(run).number == number)
        {
            store.runs.remove(&oldest);
        }
    }
}
