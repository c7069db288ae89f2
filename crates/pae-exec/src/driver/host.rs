//! The driver's side of a call's context. Model calls pass through here, to be metered and journaled.

use std::sync::Arc;

use async_trait::async_trait;
use pae_core::{
    Context, EventKind, Host, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, ModelRole,
    StepDraft, TextSink, run::request_digest,
};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::Message;
use crate::shared::Shared;

pub(super) struct RunHost {
    shared: Arc<Shared>,
    driver: mpsc::UnboundedSender<Message>,
    /// The planners of child runs hold no slot of their own, so model calls are limited here too.
    slots: Semaphore,
}

impl RunHost {
    pub(super) fn new(shared: Arc<Shared>, driver: mpsc::UnboundedSender<Message>, slots: usize) -> Self {
        Self { shared, driver, slots: Semaphore::new(slots.min(Semaphore::MAX_PERMITS)) }
    }

    fn send(&self, message: Message) {
        // A context may be kept after its run is over.
        let _ = self.driver.send(message);
    }
}

#[async_trait]
impl Host for RunHost {
    fn model_profile(&self, role: ModelRole) -> Option<ModelProfile> {
        self.shared.services.model_profile(role)
    }

    async fn complete(
        &self,
        caller: &Context,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let _slot = self.slots.acquire().await;
        let (ticket, digest) = (caller.ticket(), request_digest(request));
        let (grant, granted) = oneshot::channel();
        self.send(Message::ModelCall { ticket, digest: digest.clone(), grant });
        let over = |_| ModelError::new(ModelErrorKind::Invalid, "the run is over");
        if let Some(paid) = granted.await.map_err(over)?? {
            on_text(&paid.text);
            return Ok(paid);
        }
        let on_wait = |event| self.send(Message::Live(Box::new(event)));
        let exchange = Box::new(self.shared.services.call_model(request, on_text, &on_wait).await);
        let outcome = exchange.outcome.clone();
        self.send(Message::ModelCallEnded { ticket, digest, exchange });
        outcome
    }

    fn warn(&self, _: &Context, message: String) {
        self.send(Message::Warn(message));
    }

    // What a child run writes is neither the run's plan nor its answer.

    fn preview_step(&self, caller: &Context, step: StepDraft) {
        if caller.step().is_none() {
            self.send(Message::PreviewStep(Box::new(step)));
        }
    }

    fn preview_answer(&self, caller: &Context, piece: &str) {
        if caller.step().is_none() {
            self.send(Message::Live(Box::new(EventKind::AnswerText { text: piece.to_owned() })));
        }
    }
}
