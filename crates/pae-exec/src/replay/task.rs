//! A planner, monitor, synthesizer or model step in a replay. It runs only when told to, and up to its next model call.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use pae_core::{
    Context, Host, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, ModelRole, StepId,
    TextSink,
    run::{Input, Ticket},
};
use tokio::sync::{mpsc, oneshot};

pub(super) type Profiles = Arc<[(ModelRole, ModelProfile)]>;

pub(super) struct Task<'a> {
    pub(super) ticket: Ticket,
    pub(super) step: Option<StepId>,
    work: BoxFuture<'a, Input>,
    pauses: mpsc::UnboundedReceiver<Pause>,
}

/// Why a task has stopped running.
pub(super) enum Pause {
    Finished(Box<Input>),
    ModelCall(Box<PendingCall>),
    Warning(String),
}

pub(super) struct PendingCall {
    pub(super) request: ModelRequest,
    reply: oneshot::Sender<Result<ModelReply, ModelError>>,
}

impl PendingCall {
    pub(super) fn answer(self, outcome: Result<ModelReply, ModelError>) {
        // The task may have given the call up.
        let _ = self.reply.send(outcome);
    }
}

impl<'a> Task<'a> {
    /// `context` is that of the call or consultation.
    pub(super) fn new(
        context: Context,
        profiles: Profiles,
        work: impl FnOnce(Context) -> BoxFuture<'a, Input>,
    ) -> Self {
        let (sender, pauses) = mpsc::unbounded_channel();
        let (ticket, step) = (context.ticket(), context.step().cloned());
        Self {
            ticket,
            step,
            pauses,
            work: work(context.with_host(Arc::new(TaskHost { profiles, pauses: sender }))),
        }
    }

    /// Must not be called again once it has finished.
    pub(super) async fn run(&mut self) -> Pause {
        tokio::select! {
            biased;
            Some(pause) = self.pauses.recv() => pause,
            input = &mut self.work => Pause::Finished(Box::new(input)),
        }
    }
}

struct TaskHost {
    profiles: Profiles,
    pauses: mpsc::UnboundedSender<Pause>,
}

#[async_trait]
impl Host for TaskHost {
    fn model_profile(&self, role: ModelRole) -> Option<ModelProfile> {
        self.profiles.iter().find(|(known, _)| *known == role).map(|(_, profile)| *profile)
    }

    async fn complete(
        &self,
        _: &Context,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let (reply, replied) = oneshot::channel();
        let _ = self.pauses.send(Pause::ModelCall(Box::new(PendingCall { request: request.clone(), reply })));
        let reply =
            replied.await.map_err(|_| ModelError::new(ModelErrorKind::Invalid, "the replay is over"))??;
        on_text(&reply.text);
        Ok(reply)
    }

    fn warn(&self, _: &Context, message: String) {
        let _ = self.pauses.send(Pause::Warning(message));
    }
}
