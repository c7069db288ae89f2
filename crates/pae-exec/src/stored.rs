//! Looking at stored runs, answering their requests, cancelling them and clearing them out. None of this needs their tools.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use pae_core::{
    Answer, Catalog, Event, JournalError, Report, RequestId, RunFilter, RunId, RunStatus, RunSummary,
    run::{History, Settings, check_answer},
};
use serde_json::Value;

use crate::{Engine, Error, journal::unix_millis, seen, shared::CANCEL_POLL};

/// How long a cancel waits for the run's owner to stop.
const CANCEL_WAIT: Duration = Duration::from_secs(15);

impl Engine {
    /// The runs of this scope, newest first.
    pub async fn runs(&self, filter: &RunFilter) -> Result<Vec<RunSummary>, Error> {
        Ok(self.shared.journal.list(&self.scope, filter).await?)
    }

    /// A run as its journal has it, whether it is over, waiting or running in any process.
    pub async fn report(&self, run: impl Into<RunId>) -> Result<Report, Error> {
        let run = run.into();
        let history = self.history(&run).await?;
        Ok(history.into_report(self.shared.journal.answers(&self.key(&run)).await?))
    }

    /// The events of a run so far, from its first. They are the same each time, so a position can be kept.
    pub async fn events(&self, run: impl Into<RunId>) -> Result<Vec<Event>, Error> {
        Ok(History::events(&self.shared.journal.read(&self.key(&run.into())).await?)?)
    }

    /// The settings that a run was started or last resumed with.
    pub async fn settings(&self, run: impl Into<RunId>) -> Result<Settings, Error> {
        Ok(self.history(&run.into()).await?.settings().clone())
    }

    /// Records the one answer to a request. It runs no step: the run's living owner does, or else a resume.
    pub async fn answer(
        &self,
        run: impl Into<RunId>,
        request: impl Into<RequestId>,
        answer: Answer,
    ) -> Result<(), Error> {
        let (run, request) = (run.into(), request.into());
        let (journal, key) = (&self.shared.journal, self.key(&run));
        let (open, is_answered) = match journal.indexed_request(&key, &request).await? {
            Some(open) => (Some(open), false),
            None => (
                self.history(&run).await?.request(&request).cloned(),
                journal.answers(&key).await?.iter().any(|(answered, _)| *answered == request),
            ),
        };
        check_answer(&request, open.as_ref(), is_answered, &answer)
            .map_err(|refusal| Error::refused_answer(&run, refusal))?;
        journal.answer(&key, &request, &answer.at(unix_millis())).await?;
        self.shared.answered.send_replace(());
        Ok(())
    }

    /// Stops a run, whichever process owns it, and gives its report once it has stopped. It can be resumed. A run that
    /// is over stays as it is.
    pub async fn cancel(&self, run: impl Into<RunId>) -> Result<Report, Error> {
        let (journal, key) = (&self.shared.journal, self.key(&run.into()));
        let deadline = tokio::time::Instant::now() + CANCEL_WAIT;
        // The run may change hands meanwhile, so only its owner can be sure that it has stopped.
        let (mut log, records) = loop {
            match journal.claim(&key).await {
                Err(JournalError::Owned(_)) if tokio::time::Instant::now() < deadline => {
                    journal.request_cancel(&key).await?;
                    tokio::time::sleep(CANCEL_POLL).await;
                }
                claimed => break claimed?,
            }
        };
        if let Some(record) = History::replay(&records)?.cancellation(SystemTime::now()) {
            log.append(vec![record], RunStatus::Cancelled)?;
        }
        log.close().await?;
        self.report(key.id).await
    }

    /// Deletes a run that no living process owns.
    pub async fn delete(&self, run: impl Into<RunId>) -> Result<(), Error> {
        Ok(self.shared.journal.delete(&self.key(&run.into())).await?)
    }

    /// Deletes the runs of this scope that have been over for at least `age`, and names them. Runs that can still
    /// be resumed are kept.
    pub async fn prune(&self, age: Duration) -> Result<Vec<RunId>, Error> {
        let cutoff = unix_millis().saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX));
        let runs = self.runs(&RunFilter::default()).await?.into_iter();
        let old = runs.filter(|run| run.status.is_final() && !run.owned && run.updated_at_ms <= cutoff);
        let deletions = old.map(|run| async move {
            match self.delete(&run.run_id).await {
                Ok(()) => Ok(Some(run.run_id)),
                // Another process got there first.
                Err(Error::Journal(JournalError::Unknown(_) | JournalError::Owned(_))) => Ok(None),
                Err(error) => Err(error),
            }
        });
        Ok(futures::future::try_join_all(deletions).await?.into_iter().flatten().collect())
    }

    /// For those of `tools` that declare no result, by name: a JSON Schema of what they have given in this scope.
    /// Untrusted tools are included, though no planner is shown theirs.
    pub async fn seen_results(&self, tools: &Catalog) -> Result<BTreeMap<String, Value>, Error> {
        Ok(seen::load(&*self.shared.journal, &self.scope, tools).await?)
    }

    /// Clears this scope's memory of past runs and of tools' results, and counts the memos. The runs stay.
    pub async fn forget(&self) -> Result<usize, Error> {
        Ok(self.shared.journal.forget(&self.scope).await?)
    }

    pub(crate) async fn history(&self, run: &RunId) -> Result<History, Error> {
        Ok(History::replay(&self.shared.journal.read(&self.key(run)).await?)?)
    }
}
