//! Retries and follow-ups. Both begin by asking a worker for what the earlier workflow knew, even if that is closed.

use pae_core::{
    JournalError, Report, RunId,
    run::{Handover, Launch, Rerun},
};
use pae_exec::{Resume, Retry, Runs};
use temporalio_client::WorkflowIdReusePolicy;
use temporalio_common::QueryDefinition;
use tokio::time::sleep;

use super::{Client, Definition, FIRST_POLL, WorkflowState, refuse_above, reply};
use crate::{
    Error,
    wire::{Continuation, LARGEST_REPORT, Refusal, Submission, size},
    workflow::RunWorkflow,
};

impl Client {
    /// Carries on with a run that has ended, and [follows](Self::follow) it. See [`Retry`].
    pub async fn retry(&self, run: impl Into<Retry>) -> Result<Report, Error> {
        let handle = Runs::retry(self, run.into()).await?;
        Ok(handle.finish().await?)
    }

    pub(super) async fn handover(&self, run: &RunId) -> Result<Handover, Error> {
        self.ask_accepted(run, || RunWorkflow::handover).await
    }

    /// Gives the number of the last event before the retry.
    pub(super) async fn start_retry(&self, resume: Resume, rerun: Rerun) -> Result<u64, Error> {
        let run = resume.id().clone();
        let not_retryable =
            |reason| Error::Refused(pae_exec::Error::NotRetryable { run: run.clone(), reason });
        let execution = self.execution(&run).await;
        let report = self.report(&run).await?;
        rerun.check(report.status).map_err(not_retryable)?;
        let records = Runs::records(self, &run).await?;
        let latest = self.event_page(&run, u64::MAX).await?.latest;

        let mut launch = Launch::new(run.clone(), "");
        (launch.scope, launch.goal) = (self.scope.clone(), report.goal);
        launch.settings = resume.apply(Runs::settings(self, &run).await?);
        // The worker is asked to accept no change, since it must not refuse: the workflow checks the settings itself.
        let submission = Submission {
            launch,
            change: Some(Default::default()),
            retry: Some(Continuation { records, rerun }),
        };
        refuse_above(LARGEST_REPORT + (64 << 10), size(&submission), "the run, with its new plan,")?;
        // Facts from before another's retry would lack that retry's writes.
        let overtaken = || not_retryable("another retry has begun meanwhile".into());
        if execution.is_none() || self.execution(&run).await != execution {
            return Err(overtaken());
        }
        match self.submit(submission, WorkflowIdReusePolicy::AllowDuplicate).await {
            Err(Error::Refused(pae_exec::Error::Journal(JournalError::Exists(_)))) => return Err(overtaken()),
            submitted => submitted?,
        }
        self.ask_accepted(&run, || RunWorkflow::retry_outcome).await.map(|()| latest)
    }

    /// Temporal's own name for the run's latest workflow.
    async fn execution(&self, run: &RunId) -> Option<String> {
        let description = self.handle(run).describe(Default::default()).await.ok()?;
        Some(description.run_id().to_owned())
    }

    /// Asks a run, open or closed, once a worker has accepted it.
    async fn ask_accepted<Q, T>(&self, run: &RunId, query: impl Fn() -> Q) -> Result<T, Error>
    where
        Q: QueryDefinition<Workflow = Definition, Input = (), Output = Option<Result<T, Refusal>>> + Send,
    {
        loop {
            let is_open = matches!(self.workflow_state(run).await?, Some(WorkflowState::Running));
            match reply(run, self.handle(run).query(query(), (), Default::default())).await? {
                Some(outcome) => return outcome.map_err(|refusal| refusal.into_error(run)),
                None if is_open => sleep(FIRST_POLL).await,
                None => return Err(Error::Refused(JournalError::Unknown(run.clone()).into())),
            }
        }
    }
}
