//! The one way to reach runs, wherever they are driven.

mod engine;
mod follow;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use pae_core::{
    Answer, Event, ModelCall, OpenRequest, Report, RequestFilter, RequestId, RunFilter, RunId, RunSummary,
    Scope,
    run::{History, Record, Settings},
};

use crate::{Error, Job, Resume, Retry, RunHandle};

/// The events of a run as they happen. It ends after an error.
pub type EventStream = BoxStream<'static, Result<Event, Error>>;

/// The runs of one scope, by id and from any process. [`Engine`](crate::Engine) implements it, and so does the client
/// of `pae-temporal`. Code that knows only this trait works with either.
#[async_trait]
pub trait Runs: Send + Sync {
    /// The runs of another scope.
    fn in_scope(&self, scope: Scope) -> Arc<dyn Runs>;

    /// Starts a run. Where other processes check the job, [`RunHandle::finish`] may be what refuses it.
    async fn start(&self, job: Job) -> Result<RunHandle, Error>;

    /// Carries on with a run that was waiting, cancelled or killed. The handle's events are those from now on.
    async fn resume(&self, run: Resume) -> Result<RunHandle, Error>;

    /// Carries on with a run that has ended. The handle's events are those from now on.
    async fn retry(&self, run: Retry) -> Result<RunHandle, Error> {
        self.resume(run.into()).await
    }

    /// Records the one answer to a request. The run carries on with it if it has a living owner, or else at a resume.
    async fn answer(&self, run: &RunId, request: &RequestId, answer: Answer) -> Result<(), Error>;

    /// Stops a run, and gives its report once it has stopped. A run that is over stays as it is.
    async fn cancel(&self, run: &RunId) -> Result<Report, Error>;

    /// A run as it stands.
    async fn report(&self, run: &RunId) -> Result<Report, Error>;

    /// Waits until a run is over, is cancelled, or can only wait for a person. It resumes nothing, so give it a
    /// time-out.
    async fn wait(&self, run: &RunId) -> Result<Report, Error>;

    /// The settings that a run was started or last resumed with.
    async fn settings(&self, run: &RunId) -> Result<Settings, Error>;

    /// The events so far whose [number](Event::seq) is above `after`.
    async fn events(&self, run: &RunId, after: u64) -> Result<Vec<Event>, Error>;

    /// Like [`events`](Self::events), and goes on until the run is over or cancelled. A slow reader holds up nothing.
    fn watch(&self, run: &RunId, after: u64) -> EventStream;

    /// What a run has journaled so far. [`Engine::recording_from`](crate::Engine::recording_from) takes it.
    async fn records(&self, run: &RunId) -> Result<Vec<Record>, Error>;

    /// The model calls of a run that have ended, with their prompts and replies.
    async fn model_calls(&self, run: &RunId) -> Result<Vec<ModelCall>, Error> {
        Ok(History::model_calls(&self.records(run).await?)?)
    }

    /// The runs, newest first.
    async fn list(&self, filter: &RunFilter) -> Result<Vec<RunSummary>, Error>;

    /// The requests that have no answer yet, across runs.
    async fn requests(&self, filter: &RequestFilter) -> Result<Vec<OpenRequest>, Error>;

    /// The runs that only lack a resume, oldest first: their owner died, or they were answered while they had none.
    async fn runnable(&self) -> Result<Vec<RunId>, Error>;
}
