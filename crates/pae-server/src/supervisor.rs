//! Keeps runs going. It has one task for each run that is at work, and nothing at all for one that waits: whether a
//! run has work to do is in the store, and is looked up there after an answer and once a second.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::http::StatusCode;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use pae_core::{EventKind, JournalError, Report, Request, RunId, RunKey, RunStatus, Scope, run::Settings};
use pae_exec::{Canceller, Error, Job, Resume, RunHandle, Runs};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{Instant, sleep, sleep_until},
};

use crate::{Options, metrics::Metrics, problem::Problem, webhook::Webhook};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Requests that come within this time of the first share one message of the webhook.
const REQUEST_BATCH: Duration = Duration::from_millis(500);

/// Ends when a run's task does.
pub(crate) type Completion = Shared<BoxFuture<'static, Result<Arc<Report>, Problem>>>;

pub(crate) struct Supervisor {
    runs: Arc<dyn Runs>,
    resumes: Arc<dyn Fn(&Settings) -> bool + Send + Sync>,
    max_runs: u32,
    slots: Arc<Semaphore>,
    active: Mutex<HashMap<RunKey, Active>>,
    /// Answered runs that are about to be resumed.
    waking: Mutex<HashSet<RunKey>>,
    shutting_down: watch::Sender<bool>,
    webhook: Option<Webhook>,
    metrics: Arc<Metrics>,
}

#[derive(Clone)]
struct Active {
    completion: Completion,
    canceller: Canceller,
    task: tokio::task::Id,
}

impl Supervisor {
    pub(crate) fn new(
        runs: Arc<dyn Runs>,
        options: &Options,
        webhook: Option<Webhook>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let max_runs = options.config.max_runs.get();
        Self {
            runs,
            resumes: options.resumes.clone(),
            max_runs,
            slots: Arc::new(Semaphore::new(max_runs as usize)),
            active: Mutex::default(),
            waking: Mutex::default(),
            shutting_down: watch::Sender::new(false),
            webhook,
            metrics,
        }
    }

    pub(crate) async fn start(
        self: &Arc<Self>,
        scope: &Scope,
        job: Job,
    ) -> Result<(RunId, Completion), Problem> {
        let slot = self.slot()?;
        let handle = self.runs.in_scope(scope.clone()).start(job).await?;
        self.metrics.run_started();
        Ok((handle.id().clone(), self.follow(scope, handle, slot)))
    }

    /// Takes a stored run up with `reopen`, if it is this server's to drive.
    pub(crate) async fn take_up<F>(
        self: &Arc<Self>,
        key: &RunKey,
        reopen: impl FnOnce(Arc<dyn Runs>) -> F,
    ) -> Result<Completion, Problem>
    where
        F: Future<Output = Result<RunHandle, Problem>>,
    {
        let runs = self.runs.in_scope(key.scope.clone());
        if !(self.resumes)(&runs.settings(&key.id).await?) {
            return Err(Problem::conflict(format!(
                "run `{}` was begun with another configuration or model; carry it on with the `pae` command",
                key.id
            )));
        }
        let slot = self.slot()?;
        Ok(self.follow(&key.scope, reopen(runs).await?, slot))
    }

    /// Resumes a run in the background. That takes a replay, which a burst of answers shares.
    pub(crate) fn answered(self: &Arc<Self>, key: RunKey) {
        if lock(&self.waking).insert(key.clone()) {
            let this = self.clone();
            tokio::spawn(async move {
                this.carry_on(&key).await;
                lock(&this.waking).remove(&key);
            });
        }
    }

    /// Sets a run going after an answer or a crash. False if it is not worth trying again.
    pub(crate) async fn carry_on(self: &Arc<Self>, key: &RunKey) -> bool {
        if lock(&self.active).contains_key(key) {
            return true;
        }
        let (resume, mut owned) = (Resume::new(&key.id).unless_cancelled(), false);
        let taken = self.take_up(key, |runs| async {
            let resumed = { runs }.resume(resume).await;
            owned = matches!(resumed, Err(Error::Journal(JournalError::Owned(_))));
            if let Err(error @ Error::Stale(_)) = &resumed {
                tracing::warn!("run `{}`: {error}", key.id);
            }
            Ok(resumed?)
        });
        let passing = [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE];
        taken.await.err().is_none_or(|problem| owned || passing.contains(&problem.status))
    }

    pub(crate) async fn cancel(&self, key: &RunKey) -> Result<Report, Problem> {
        let runs = self.runs.in_scope(key.scope.clone());
        let active = lock(&self.active).get(key).cloned();
        if let Some(active) = active {
            active.canceller.cancel();
            // It may have come to a wait instead, and then it is cancelled in the store.
            if let Some(report) = active.completion.await.ok().filter(|report| report.status.is_stopped()) {
                return Ok(Arc::unwrap_or_clone(report));
            }
        }
        let was_stopped = runs.report(&key.id).await?.status.is_stopped();
        let report = runs.cancel(&key.id).await?;
        if !was_stopped && report.status == RunStatus::Cancelled {
            self.announce_end(key, &report);
        }
        Ok(report)
    }

    /// Never returns.
    pub(crate) async fn resume_runnable(self: &Arc<Self>, scopes: BTreeSet<Scope>) {
        // Looking at a run means replaying it, so one that is not ours is looked at once while it stays runnable.
        let mut left_alone = HashSet::new();
        loop {
            let before = std::mem::take(&mut left_alone);
            for scope in &scopes {
                let runnable = self.runs.in_scope(scope.clone()).runnable().await;
                for id in runnable.inspect_err(|error| tracing::error!("{error}")).unwrap_or_default() {
                    let key = RunKey { scope: scope.clone(), id };
                    if before.contains(&key)
                        || (self.slots.available_permits() > 0 && !self.carry_on(&key).await)
                    {
                        left_alone.insert(key);
                    }
                }
            }
            sleep(SWEEP_INTERVAL).await;
        }
    }

    pub(crate) fn completion(&self, key: &RunKey) -> Option<Completion> {
        lock(&self.active).get(key).map(|active| active.completion.clone())
    }

    pub(crate) fn active_runs(&self) -> usize {
        lock(&self.active).len()
    }

    /// Returns once a shutdown has begun.
    pub(crate) fn shutting_down(&self) -> impl Future<Output = ()> + use<> {
        let mut flag = self.shutting_down.subscribe();
        async move { drop(flag.wait_for(|shutting_down| *shutting_down).await) }
    }

    /// Suspends every run, and waits until their calls have ended.
    pub(crate) async fn shut_down(&self) {
        self.shutting_down.send_replace(true);
        drop(self.slots.acquire_many(self.max_runs).await);
        if let Some(webhook) = &self.webhook {
            webhook.drain().await;
        }
    }

    fn slot(&self) -> Result<OwnedSemaphorePermit, Problem> {
        if *self.shutting_down.borrow() {
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down"));
        }
        self.slots.clone().try_acquire_owned().map_err(|_| {
            let detail = format!("{} runs are at work (`server.max_runs`)", self.max_runs);
            Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
        })
    }

    fn follow(self: &Arc<Self>, scope: &Scope, handle: RunHandle, slot: OwnedSemaphorePermit) -> Completion {
        let (key, canceller) = (RunKey { scope: scope.clone(), id: handle.id().clone() }, handle.canceller());
        // Held until the task is listed, so that it cannot end and unlist itself before.
        let mut active = lock(&self.active);
        let (this, own_key) = (self.clone(), key.clone());
        let task = tokio::spawn(async move {
            let outcome = this.observe(&own_key, handle).await;
            let mut active = lock(&this.active);
            // The run may have been taken up again already.
            if active.get(&own_key).is_some_and(|active| active.task == tokio::task::id()) {
                active.remove(&own_key);
            }
            drop(slot);
            outcome.map(Arc::new).map_err(Problem::from)
        });
        let (id, lost) = (task.id(), |error| Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error)));
        let completion = task.map(move |joined| joined.unwrap_or_else(lost)).boxed().shared();
        active.insert(key, Active { completion: completion.clone(), canceller, task: id });
        completion
    }

    /// Passes what a run does on to the metrics and the webhook, and suspends it at a shutdown.
    async fn observe(&self, key: &RunKey, mut handle: RunHandle) -> Result<Report, Error> {
        let mut shutdown = std::pin::pin!(self.shutting_down().fuse());
        let (mut asked, mut send_at) = (Vec::<Request>::new(), Instant::now());
        // A run that another server ended just before this one took it up has no events, and has been announced.
        let mut has_events = false;
        loop {
            tokio::select! {
                () = &mut shutdown => handle.suspend(),
                () = async { sleep_until(send_at).await }, if !asked.is_empty() => self.announce_requests(key, &mut asked),
                event = handle.next_event() => match event.inspect(|_| has_events = true).map(|event| event.kind) {
                    None => break,
                    Some(EventKind::Asked { request }) if self.webhook.is_some() => {
                        if asked.is_empty() {
                            send_at = Instant::now() + REQUEST_BATCH;
                        }
                        asked.push(*request);
                    }
                    Some(EventKind::Closed { request }) => asked.retain(|open| open.id != request),
                    Some(EventKind::Step { step }) => self.metrics.step_changed(&step),
                    Some(_) => {}
                },
            }
        }
        self.announce_requests(key, &mut asked);
        let report = handle.finish().await?;
        if has_events && report.status.is_stopped() {
            self.announce_end(key, &report);
        }
        Ok(report)
    }

    fn announce_requests(&self, key: &RunKey, asked: &mut Vec<Request>) {
        if let Some(webhook) = self.webhook.as_ref().filter(|_| !asked.is_empty()) {
            webhook.requests_opened(key, &std::mem::take(asked));
        }
    }

    fn announce_end(&self, key: &RunKey, report: &Report) {
        self.metrics.run_ended(report);
        self.webhook.iter().for_each(|webhook| webhook.run_ended(key, report));
    }
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
