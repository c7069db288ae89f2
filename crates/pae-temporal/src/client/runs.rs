//! [`Runs`] on a cluster. Lists come from Temporal's visibility store, and events from a query to a worker.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use pae_core::{
    Answer, Event, JournalError, OpenRequest, Report, RequestFilter, RequestId, RunFilter, RunId, RunStatus,
    RunSummary, Scope,
    run::{Record, Settings},
};
use pae_exec::{Error, EventStream, Job, Resume, RunHandle, Runs};
use temporalio_client::WorkflowExecution;
use tokio::time::{sleep, timeout};

use super::{Client, FIRST_POLL, LONGEST_POLL, WorkflowState, reply};
use crate::{
    wire::{ClientCommand, EventPage, GOAL_MEMO, PAUSED_MEMO},
    workflow::RunWorkflow,
};

/// A list asks for this many reports at once.
const REPORTS_AT_ONCE: usize = 16;
/// A list does without the report of a run whose worker takes longer.
const LONGEST_LISTED_REPORT: Duration = Duration::from_secs(5);

#[async_trait]
impl Runs for Client {
    fn in_scope(&self, scope: Scope) -> Arc<dyn Runs> {
        Arc::new(self.scoped(scope))
    }

    async fn start(&self, job: Job) -> Result<RunHandle, Error> {
        let attended = job.is_attended();
        Ok(RunHandle::follow(Arc::new(self.clone()), Client::start(self, job).await?, 0, attended))
    }

    async fn resume(&self, mut resume: Resume) -> Result<RunHandle, Error> {
        let (run, attended, mut latest) = (resume.id().clone(), resume.is_attended(), u64::MAX);
        if let Some(rerun) = resume.take_rerun() {
            latest = self.start_retry(resume, rerun).await?;
        } else if let Some(settings) = self.query(&run, || RunWorkflow::settings).await? {
            let (before, restart) = (settings.clone(), resume.restarts_cancelled());
            // A worker of the first release has no events to give.
            let page = self.event_page(&run, u64::MAX).await.unwrap_or_default();
            // A service resumes after an answer, and must hear of what the cluster has made of that already.
            latest = if restart { page.latest } else { page.latest_closed };
            let settings = resume.apply(settings);
            // Any other run carries on by itself.
            if restart
                || (settings != before && Client::report(self, &run).await?.status != RunStatus::Cancelled)
            {
                self.command(&run, ClientCommand::Resume { settings }).await?;
            }
        }
        Ok(RunHandle::follow(Arc::new(self.clone()), run, latest, attended))
    }

    async fn answer(&self, run: &RunId, request: &RequestId, answer: Answer) -> Result<(), Error> {
        Ok(Client::answer(self, run, request, answer).await?)
    }

    async fn cancel(&self, run: &RunId) -> Result<Report, Error> {
        Client::cancel(self, run).await?;
        loop {
            // The memo of a run that was waiting may still say that it is paused.
            match self.follow(run).await? {
                report if report.status == RunStatus::Waiting => Client::cancel(self, run).await?,
                report => return Ok(report),
            }
        }
    }

    async fn report(&self, run: &RunId) -> Result<Report, Error> {
        Ok(Client::report(self, run).await?)
    }

    async fn wait(&self, run: &RunId) -> Result<Report, Error> {
        Ok(self.follow(run).await?)
    }

    async fn settings(&self, run: &RunId) -> Result<Settings, Error> {
        let settings =
            reply(run, self.handle(run).query(RunWorkflow::settings, (), Default::default())).await?;
        settings.ok_or_else(|| {
            JournalError::Unavailable(format!("no worker has accepted run `{run}` yet")).into()
        })
    }

    async fn events(&self, run: &RunId, mut after: u64) -> Result<Vec<Event>, Error> {
        let mut events = Vec::new();
        loop {
            let page = self.event_page(run, after).await?;
            after = page.events.last().map_or(page.latest, |event| event.seq);
            events.extend(page.events);
            if after >= page.latest {
                return Ok(events);
            }
        }
    }

    fn watch(&self, run: &RunId, after: u64) -> EventStream {
        let watcher =
            Watcher { client: self.clone(), run: run.clone(), after, queried_at: None, ended: false };
        stream::try_unfold(watcher, Watcher::next)
            .map_ok(|events| stream::iter(events).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn records(&self, run: &RunId) -> Result<Vec<Record>, Error> {
        let (handle, mut records) = (self.handle(run), Vec::new());
        loop {
            let page =
                reply(run, handle.query(RunWorkflow::records, records.len(), Default::default())).await?;
            if page.is_empty() {
                return Ok(records);
            }
            records.extend(page);
        }
    }

    async fn list(&self, filter: &RunFilter) -> Result<Vec<RunSummary>, Error> {
        let mut by_words = filter.clone();
        (by_words.status, by_words.limit) = (None, None);
        let mut listed: Vec<_> = self.workflows("").try_collect().await?;
        // Temporal lists by the time of closing.
        listed.sort_by_key(|run| std::cmp::Reverse(run.created_at_ms));
        // A run that was retried has had several workflows.
        let mut seen = std::collections::HashSet::new();
        listed.retain(|run| seen.insert(run.run_id.clone()));
        let completed = stream::iter(by_words.select(listed.into_iter())).map(|mut run| async move {
            if let Some(report) = self.listed_report(&run.run_id).await {
                (run.status, run.usage, run.goal) = (report.status, Some(report.usage), report.goal);
            }
            run
        });
        let wanted = completed.buffered(REPORTS_AT_ONCE).filter(|run| ready(filter.accepts(run)));
        Ok(wanted.take(filter.limit.unwrap_or(usize::MAX)).collect().await)
    }

    async fn requests(&self, filter: &RequestFilter) -> Result<Vec<OpenRequest>, Error> {
        let reports = self
            .workflows(" AND ExecutionStatus = 'Running'")
            .map_ok(|run| async move { Ok(self.listed_report(&run.run_id).await) })
            .try_buffer_unordered(REPORTS_AT_ONCE);
        let reports: Vec<Option<Report>> = reports.try_collect().await?;
        let open = reports.into_iter().flatten().flat_map(|Report { run_id, requests, .. }| {
            requests.into_iter().map(move |request| OpenRequest::new(run_id.clone(), request))
        });
        Ok(filter.select(open.collect()))
    }

    /// The cluster sets every run going by itself.
    async fn runnable(&self) -> Result<Vec<RunId>, Error> {
        Ok(Vec::new())
    }
}

impl Client {
    pub(super) async fn event_page(&self, run: &RunId, after: u64) -> Result<EventPage, crate::Error> {
        reply(run, self.handle(run).query(RunWorkflow::events, after, Default::default())).await
    }

    /// The runs of this scope, as far as Temporal knows them without their reports.
    fn workflows(&self, condition: &str) -> impl Stream<Item = Result<RunSummary, Error>> + Send + '_ {
        let query = format!("WorkflowType = 'pae.run'{condition}");
        let listed = self.temporal.list_workflows(query, Default::default());
        listed
            .map_err(|error| crate::Error::temporal("the runs could not be listed", &error).into())
            .try_filter_map(|workflow| ready(Ok(self.summary(&workflow))))
    }

    /// `None` for a run of another scope, and for a job that was refused.
    fn summary(&self, workflow: &WorkflowExecution) -> Option<RunSummary> {
        let run = RunId::from(workflow.id().rsplit('/').next()?.replace("%2F", "/").replace("%25", "%"));
        let (memo, millis) = (workflow.memo(), |time: SystemTime| time.duration_since(UNIX_EPOCH).ok());
        let status = match WorkflowState::new(workflow.status(), memo.get(PAUSED_MEMO).ok().flatten()) {
            _ if self.workflow_id(&run) != workflow.id() => return None,
            WorkflowState::Refused => return None,
            WorkflowState::Running => RunStatus::Executing,
            WorkflowState::Paused => RunStatus::Waiting,
            WorkflowState::Closed => RunStatus::Failed,
        };
        let created = millis(workflow.start_time()?)?.as_millis() as u64;
        let mut summary = RunSummary::new(run, memo.get(GOAL_MEMO).ok().flatten(), created);
        summary.updated_at_ms =
            workflow.close_time().and_then(millis).map_or(created, |at| at.as_millis() as u64);
        (summary.status, summary.owned) = (status, !status.is_final());
        Some(summary)
    }

    async fn listed_report(&self, run: &RunId) -> Option<Report> {
        timeout(LONGEST_LISTED_REPORT, self.report(run)).await.ok()?.ok()
    }
}

struct Watcher {
    client: Client,
    run: RunId,
    after: u64,
    /// The length of the history when all events were last fetched. A worker is not asked again until it grows.
    queried_at: Option<usize>,
    ended: bool,
}

impl Watcher {
    async fn next(mut self) -> Result<Option<(Vec<Event>, Self)>, Error> {
        let mut pause = FIRST_POLL;
        while !self.ended {
            let description = self.client.handle(&self.run).describe(Default::default()).await;
            let length = description.as_ref().ok().map(|workflow| workflow.history_length());
            if length.is_none() || length != self.queried_at {
                let page = match self.client.event_page(&self.run, self.after).await {
                    // The run waits for a worker too.
                    Err(crate::Error::NoWorker(_)) => {
                        sleep(LONGEST_POLL).await;
                        continue;
                    }
                    page => page?,
                };
                self.after = page.events.last().map_or(self.after, |event| event.seq);
                if self.after >= page.latest {
                    let closed = description.is_ok_and(|workflow| workflow.close_time().is_some());
                    (self.queried_at, self.ended) = (length, page.stopped || closed);
                }
                return Ok(Some((page.events, self)));
            }
            sleep(pause).await;
            pause = LONGEST_POLL.min(pause.mul_f64(1.5));
        }
        Ok(None)
    }
}
