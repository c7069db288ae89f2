//! The caller's end of a run in progress.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures::Stream;
use pae_core::{Event, Report, RunId};
use tokio::{sync::mpsc, task::JoinHandle};
use tracing::Instrument;

use crate::{
    Error,
    driver::{self, Channels, Message, Mode, Owned},
};

/// A run in progress, and the [`Stream`] of its events. Dropping it does not stop the run.
#[derive(Debug)]
pub struct RunHandle {
    id: RunId,
    events: mpsc::UnboundedReceiver<Event>,
    canceller: Canceller,
    task: JoinHandle<Result<Report, Error>>,
}

/// Cancels a run from anywhere.
#[derive(Clone, Debug)]
pub struct Canceller(mpsc::UnboundedSender<Message>);

impl Canceller {
    /// Gives up every call under way. The run ends as `cancelled`, and can be resumed.
    pub fn cancel(&self) {
        // A run that is over has nothing to cancel.
        let _ = self.0.send(Message::Cancel);
    }
}

impl RunHandle {
    pub(crate) fn spawn(owned: Owned, mode: Mode) -> Self {
        let id = owned.key.id.clone();
        let span = tracing::info_span!(
            "invoke_agent",
            otel.name = "invoke_agent pae",
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = "pae",
            gen_ai.conversation.id = id.as_str(),
            gen_ai.usage.input_tokens = tracing::field::Empty,
            gen_ai.usage.output_tokens = tracing::field::Empty,
            pae.status = tracing::field::Empty,
        );
        Self::with_task(id, |channels| driver::drive(owned, mode, channels).instrument(span))
    }

    pub(crate) fn with_task<F>(id: RunId, task: impl FnOnce(Channels) -> F) -> Self
    where
        F: Future<Output = Result<Report, Error>> + Send + 'static,
    {
        let (outbox, inbox) = mpsc::unbounded_channel();
        let (publisher, events) = mpsc::unbounded_channel();
        let task = tokio::spawn(task(Channels { inbox, outbox: outbox.clone(), events: publisher }));
        Self { id, events, canceller: Canceller(outbox), task }
    }

    /// The run's name.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The next event, or `None` once the run has ended, was cancelled, or was left waiting.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// A way to cancel the run that outlives this handle.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Undoes [`Job::attended`](crate::Job::attended): the run does all that it can, then ends as `waiting`.
    pub fn unattend(&self) {
        // A run that is over waits for nobody.
        let _ = self.canceller.0.send(Message::Unattend);
    }

    /// Lets the calls under way end, starts no others, and gives the run up as it then stands, for any process to
    /// resume. This is for a service that shuts down.
    pub fn suspend(&self) {
        // A run that is over has no calls.
        let _ = self.canceller.0.send(Message::Suspend);
    }

    /// Waits for the report. Events that were not read are dropped.
    pub async fn finish(self) -> Result<Report, Error> {
        drop(self.events);
        self.task
            .await
            .unwrap_or_else(|lost| Err(Error::Interrupted { run: self.id, cause: lost.to_string() }))
    }

    /// Like [`finish`](Self::finish), but dropping the future cancels the run.
    pub(crate) async fn finish_or_cancel(self) -> Result<Report, Error> {
        struct CancelOnDrop(Canceller);

        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }

        let _guard = CancelOnDrop(self.canceller());
        self.finish().await
    }
}

impl Stream for RunHandle {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_recv(context)
    }
}
